"""Cut patches of one worm straight from the frames, around where it is known or expected to be."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.model.tracking import Scene
from undula.tracking.detection.background import Pyramid, local_contrast
from undula.tracking.detection.blobs import UNSEEN
from undula.tracking.detection.params import EDGE_FRACTION, DetectionParams
from undula.tracking.numerics import nearest_pixels
from undula.tracking.orientation import unoriented_separation

# The room around the poses, in worm lengths, for a tip that lies elsewhere and for the background.
_MARGIN = 0.35
# Clutter is looked for this many lengths further out, where the worm may go next.
_FURTHER = 0.5
_FRINGE = np.ones((5, 5), np.uint8)
_RIM = 2
# Clutter is learned from this many recent frames too, outside a band of this many body widths.
_RECENT, _CLEARANCE = 4, 2.5
# A video is masked if this fraction of the pixels around a dark worm are zero.
_BLANK = 0.2
# Below this fraction of the worm's contrast, what lies beside it is taken for noise.
_FAINT = 0.2
# Dividing by less light than this would only amplify noise.
_DARKEST = 0.3
# Another track's midline within this many lengths of the expected pose has taken this worm.
_SAME_WORM = 0.06


def _no_others(_: int) -> np.ndarray:
    return np.empty((0, POINTS, 2))


@dataclass(frozen=True)
class Footage:
    """A recording's frames, with what is known of them.

    Attributes
    ----------
    image, others
        Return a frame's image, and the midlines (n, 49, 2) of its other worms.
    view_offset
        As in `Tracking`.
    """

    scene: Scene
    image: Callable[[int], np.ndarray]
    others: Callable[[int], np.ndarray] = _no_others
    view_offset: np.ndarray | None = None

    def shift(self, start: int, end: int) -> np.ndarray:
        """Return how far the plate moves in the picture from one frame to another."""
        if self.view_offset is None:
            return np.zeros(2)
        return np.nan_to_num(self.view_offset[start] - self.view_offset[end])


class Patch(NamedTuple):
    """Contrast in which the worm has about the value 1, and where it lies in the frame."""

    values: np.ndarray
    corner: np.ndarray
    step: float

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        """Return points of the frame in pixels of the patch."""
        return np.ascontiguousarray((points - self.corner) / self.step, float)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Return points of the patch in pixels of the frame."""
        return points * self.step + self.corner

    def covered_by(self, midlines: np.ndarray, width: float) -> np.ndarray:
        """Return which pixels lie under `midlines` (n, points, 2), drawn `width` pixels wide."""
        mask = np.zeros(self.values.shape, np.uint8)
        lines = np.rint(self.from_frame(midlines)).astype(np.int32)
        return cv2.polylines(mask, list(lines), False, 1, max(round(width / self.step), 1)) > 0


class PatchCutter:
    """Cuts patches of one worm, without the debris around it and without other worms.

    Parameters
    ----------
    known
        The worm's true midline in some frames. The first sets the scale of the contrast. What lies
        beside the worm in all of them is clutter.
    """

    def __init__(self, footage: Footage, known: Mapping[int, np.ndarray]) -> None:
        self._footage, scene = footage, footage.scene
        self._margin = _MARGIN * scene.worm_length_px
        first, midline = next(iter(known.items()))
        crop, _ = self._crop(first, midline)
        self.params = DetectionParams(
            polarity=scene.polarity,
            light=float(np.median(crop[crop > 0])) if crop.any() else 1.0,
            length=scene.worm_length_px,
            width=scene.worm_width_px,
            blanked=scene.polarity == "dark" and np.mean(crop == 0) > _BLANK,
        )
        patch = self._contrast(first, midline)
        along = nearest_pixels(patch.values, patch.from_frame(midline))
        self._unit = np.float32(max(np.percentile(along, 65), 1e-3))
        self._known = [self._surroundings(frame, own[::2]) for frame, own in known.items()]
        self._recent: deque[tuple[int, Patch]] = deque(maxlen=_RECENT)

    def note(self, frame: int, pose: np.ndarray) -> None:
        """Learn the clutter around a pose that fits well, since the worm moves on to new ground."""
        self._recent.append(self._surroundings(frame, pose))

    def _surroundings(self, frame: int, pose: np.ndarray) -> tuple[int, Patch]:
        """Return the frame's number, and its contrast with NaN on and beside every worm."""
        reach = _FURTHER * self.params.length
        patch = self._contrast(frame, np.array([pose - reach, pose + reach]))
        worms = np.concatenate([pose[None], self._footage.others(frame)[:, ::2]])
        patch.values[patch.covered_by(worms, _CLEARANCE * self.params.width)] = np.nan
        return frame, patch

    def cut(self, frame: int, poses: np.ndarray) -> Patch:
        """Return the objects on which `poses` (n, `NODES`, 2) lie. The first is the likeliest."""
        whole = self._contrast(frame, poses)
        clutter = self._clutter(frame, whole)
        values = np.maximum(whole.values - clutter, 0) / self._unit
        if self.params.polarity == "dark":  # a worm absorbs only the light that clutter lets pass
            values /= np.maximum(1 - clutter, _DARKEST)
        others = self._footage.others(frame)[:, ::2]
        others = others[unoriented_separation(others, poses[0]) > _SAME_WORM * self.params.length]
        is_hidden = whole.covered_by(others, 1.2 * self.params.width)
        _, labels = cv2.connectedComponents(((values > EDGE_FRACTION) & ~is_hidden).view(np.uint8))
        under = labels[whole.covered_by(poses, self.params.width)]
        values *= cv2.dilate(np.isin(labels, under[under > 0]).view(np.uint8), _FRINGE)
        values[is_hidden] = UNSEEN
        # The fit repeats a patch's rim outwards, and nothing is known of what lies beyond.
        values = np.pad(values, _RIM, constant_values=UNSEEN)
        return Patch(values, whole.corner - _RIM * whole.step, whole.step)

    def _clutter(self, frame: int, patch: Patch) -> np.ndarray:
        """Return the least contrast that each pixel had where no worm lay on it."""
        least = np.full(patch.values.shape, np.nan, np.float32)
        for other, surroundings in (*self._known, *self._recent):
            x, y = patch.from_frame(surroundings.corner + self._footage.shift(other, frame))
            moved = cv2.warpAffine(
                surroundings.values,
                np.array([[1, 0, x], [0, 1, y]]),
                least.shape[::-1],
                borderValue=(np.nan,),
            )
            least = np.fmin(least, moved)
        return np.where(least > _FAINT * self._unit, least, np.float32(0))

    def _crop(self, frame: int, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        image, points = self._footage.image(frame), poses.reshape(-1, 2)
        furthest = np.maximum(np.array(image.shape[::-1]) - self._margin, 0)
        low = (points.min(axis=0) - self._margin).clip(0, furthest)
        high = (points.max(axis=0) + self._margin).clip(self._margin, None)
        (left, top), (right, bottom) = low.astype(int), high.astype(int) + 1
        return image[top:bottom, left:right], np.array([left, top])

    def _contrast(self, frame: int, poses: np.ndarray) -> Patch:
        params, (crop, corner) = self.params, self._crop(frame, poses)
        levels = local_contrast(Pyramid(crop), params)
        zoom = params.coarse // params.fine
        background = cv2.resize(levels.background.astype(np.float32), None, fx=zoom, fy=zoom)
        fine = levels.fine[: background.shape[0], : background.shape[1]]
        if params.polarity == "dark":
            contrast = 1 - fine / np.maximum(background, 1)
        else:
            contrast = fine - background
        stride = params.patch_step / params.fine
        rows, columns = (max(int(side / stride), 1) for side in contrast.shape)
        reduced = cv2.warpAffine(
            contrast,
            np.diag([stride, stride, 1])[:2],
            (columns, rows),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        return Patch(np.maximum(reduced, 0), corner + (params.fine - 1) / 2, params.patch_step)
