"""Frame differencing: find moving objects under a fixed camera, whatever their shape."""

from itertools import compress

import cv2
import numpy as np

from undula.model.tracking import Overrides, Polarity
from undula.posture.angles import as_complex
from undula.tracking.detection.background import exposure_of
from undula.tracking.detection.params import EDGE_FRACTION, DetectionParams
from undula.tracking.detection.size_search import Samples

X, Y, AREA, CONTRAST = range(4)
"""Columns of the objects that `FrameDifference.new_objects` returns."""

# In standard deviations of the difference between frames: the faintest object and spot.
_FAINTEST, _FAINTEST_SPOT = 6.0, 12.0
_MAX_PIXELS = 1_500_000
# A frame is blank if its grey levels span less than this fraction of the usual range.
_BLANK = 0.2


class FrameDifference:
    """The differences between one frame and several `others` of a fixed camera."""

    def __init__(self, image: np.ndarray, others: list[np.ndarray], min_contrast: float) -> None:
        differences = [cv2.subtract(image, other, dtype=cv2.CV_32F) for other in others]
        # Subtracting the local mean removes changes of the illumination.
        self._changes = [
            cv2.GaussianBlur(d, (3, 3), 0) - cv2.blur(d, (41, 41)) for d in differences
        ]
        self.noise = max(1.48 * float(np.median(abs(self._changes[-1][::3, ::3]))), 0.3)
        self._threshold = max(_FAINTEST * self.noise, min_contrast)

    def new_objects(self, polarity: Polarity) -> np.ndarray:
        """Return a row for each object that is in this frame and in none of the others."""
        changes = self._changes
        excess = np.min(changes, axis=0) if polarity == "bright" else -np.max(changes, axis=0)
        mask = (excess > self._threshold).view(np.uint8)
        count, numbers, _, centres = cv2.connectedComponentsWithStats(mask)
        labels = np.asarray(numbers, np.int32)
        peaks, inside = np.zeros(count), labels > 0
        np.maximum.at(peaks, labels[inside], excess[inside])
        strong = inside & (excess > EDGE_FRACTION * peaks[labels])
        areas = np.bincount(labels[strong], minlength=count)
        return np.column_stack([centres, areas, peaks])[1:]

    def changed_areas(self, gap: float) -> np.ndarray:
        """Return at each pixel the area of the connected region that differs from all others.

        Regions join across a `gap` in pixels, so a moving clump of worms is one large region.
        """
        changed = (np.abs(self._changes).min(axis=0) > self._threshold).view(np.uint8)
        square = np.ones((2 * round(gap / 2) + 1,) * 2, np.uint8)
        joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, square)
        labels = np.asarray(cv2.connectedComponents(joined)[1], np.int32)
        return np.where(labels, np.bincount(labels.ravel())[labels], 0)


def find_spots(samples: Samples, overrides: Overrides) -> DetectionParams | None:
    """Return parameters for worms without a visible body: fluorescent markers, or tiny specks."""
    if not samples.are_aligned:
        return None
    first, reduction = samples.pyramids[0], 1
    while first.at(reduction).size > _MAX_PIXELS:
        reduction *= 2
    images = [pyramid.at(reduction) for pyramid in samples.pyramids]
    # A frame taken with the light off shows no spots, so it is left out.
    spans = np.array([np.ptp(image) for image in images])
    images = list(compress(images, spans >= _BLANK * np.median(spans)))
    half, candidates = len(images) // 2, []
    for polarity in (overrides.polarity,) if overrides.polarity else ("dark", "bright"):
        spots = []
        for index in (0, half // 2, half):
            others = [images[(index + half + step) % len(images)] for step in (-1, 1)]
            difference = FrameDifference(images[index], others, 0)
            found, noise = difference.new_objects(polarity), difference.noise
            found = found[(found[:, AREA] >= 3) & (found[:, CONTRAST] > _FAINTEST_SPOT * noise)]
            spots.append(found[found[:, CONTRAST] > found[:, CONTRAST].max(initial=0) / 2])
        if all(map(len, spots)) and not _move_as_one(spots[0], spots[1]):
            area, contrast = np.median(np.concatenate(spots), axis=0)[[AREA, CONTRAST]].tolist()
            candidates.append((contrast, area, noise, polarity))
    if not candidates:
        return None
    contrast, area, noise, polarity = max(candidates)
    width, light = max(reduction * area**0.5, 2.0), max(float(np.median(images[0])), 1.0)
    return DetectionParams(
        polarity=polarity,
        light=light,
        body_level=light + (contrast if polarity == "bright" else -contrast),
        exposure=max(*map(exposure_of, images), 1.0),
        length=overrides.worm_length_px or 1.25 * width,
        width=width,
        contrast=contrast,
        floor=(overrides.threshold or EDGE_FRACTION) * contrast,
        noise=noise,
        shapeless=True,
    )


def _move_as_one(earlier: np.ndarray, later: np.ndarray) -> bool:
    """Return whether several spots made the same move, as specks do under a drifting camera."""
    moves = (as_complex(later[:30, None, :2]) - as_complex(earlier[:30, :2])).ravel()
    shared = (abs(moves[:, None] - moves) < 1).sum(axis=1).max()
    return bool(shared >= max(min(len(earlier), len(later), 30) / 2, 3))
