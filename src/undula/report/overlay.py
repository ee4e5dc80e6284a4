"""Midlines, heads and track numbers drawn on video frames.

The report and the viewer choose what to draw with the same functions.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undula.model.array_store import record_use
from undula.model.errors import UndulaError
from undula.model.frames import Frame
from undula.model.track import Flag, Track
from undula.model.tracking import Region, Tracking
from undula.report.markup import COLOURS

_SHIFT = 4  # OpenCV takes sub-pixel positions as integers with this many fractional bits.
_BGR = {name: tuple(bytes.fromhex(colour[1:])[::-1]) for name, colour in COLOURS.items()}
_DARK, _WHITE = (32, 32, 32), (255, 255, 255)
_MAX_NUMBERED = 300  # Beyond this, track numbers would hide the worms.


@dataclass(frozen=True, slots=True, eq=False)
class WormInFrame:
    """One worm in one frame. `midline` is (49, 2), head first, or None."""

    track: int
    centroid: np.ndarray
    midline: np.ndarray | None
    flags: Flag

    @property
    def kind(self) -> str:
        """The key of this worm's colour in `COLOURS`."""
        if self.midline is None:
            return "no_midline"
        return "flagged" if self.flags else "midline"


class TrackIndex:
    """Looks up the worms in a frame, without reading the tracks that do not span it."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._tracks = [track for track in tracks if len(track)]
        self._first = np.array([track.frame[0] for track in self._tracks], np.int64)
        self._last = np.array([track.frame[-1] for track in self._tracks], np.int64)

    def worms_in(self, frame: int) -> list[WormInFrame]:
        """Return the worms whose position in `frame` is known."""
        found = []
        for index in np.flatnonzero((self._first <= frame) & (frame <= self._last)):
            track, row = self._tracks[index], frame - self._first[index]
            record_use(track.midline)
            midline = track.midline[row] if np.isfinite(track.midline[row]).all() else None
            centroid = track.centroid[row]
            if np.isfinite(centroid).all():
                found.append(WormInFrame(track.id, centroid, midline, Flag(int(track.flags[row]))))
        return found


def outlines(tracking: Tracking, regions: Sequence[Region] = ()) -> list[tuple[str, Region]]:
    """Return the wells, the lawn and the user's regions, each with the key of its colour."""
    lawn = [] if tracking.lawn is None else [("lawn", Region("lawn", tracking.lawn))]
    named = [("region", region) for region in regions if tracking.position_known]
    return [("well", well) for well in tracking.wells] + lawn + named


def outline_shift(tracking: Tracking, frame: int) -> np.ndarray | None:
    """Return what to add to outlines, which are fixed to the plate, to draw them on `frame`."""
    if tracking.view_offset is None:
        return np.zeros(2)
    shift = -tracking.view_offset[frame]
    return shift if np.isfinite(shift).all() else None


def in_image_coordinates(tracks: Sequence[Track]) -> bool:
    """Return whether `tracks` can be drawn on their frames as they are."""
    return all(track.space == "image" and track.unit == "px" for track in tracks)


def worm_size_px(scene_length_px: float | None, worms: Sequence[WormInFrame]) -> float:
    """Return the length of a typical worm, which sets the size of the symbols drawn on it."""
    if scene_length_px:
        return scene_length_px
    spans = [np.hypot(*np.ptp(worm.midline, axis=0)) for worm in worms if worm.midline is not None]
    return max(float(np.median(spans)), 4.0) if spans else 40.0


def flag_names(flags: Flag) -> str:
    """Return `flags` in words, such as ``"coiled, at edge"``."""
    return ", ".join(str(flag.name).lower().replace("_", " ") for flag in flags)


class Overlay:
    """Draws the tracks of one recording on its frames, in any order.

    Parameters
    ----------
    tracking
        Tracks in image coordinates.
    samples
        Images that fix the contrast of 16-bit frames. Without them, the first frame drawn that
        is not blank fixes it. It then stays the same, so that the video does not flicker.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> video = simulate(duration_s=1)
    >>> Overlay(video.truth).draw(video.render(10), 10).ndim
    3
    """

    def __init__(self, tracking: Tracking, *, samples: Sequence[np.ndarray] = ()) -> None:
        if not in_image_coordinates(tracking.tracks):
            raise UndulaError(
                "These tracks are in plate coordinates, so they cannot be drawn on the frames. "
                "Track the video itself to get an overlay."
            )
        self._tracking = tracking
        self._index = TrackIndex(tracking.tracks)
        self._levels = grey_range(samples)
        self._worm_px = tracking.scene.worm_length_px if tracking.scene else None

    def draw(self, image: np.ndarray, index: int) -> np.ndarray:
        """Return a BGR uint8 copy of the grey `image`, with the tracks of frame `index`."""
        canvas = cv2.cvtColor(self._to_uint8(image), cv2.COLOR_GRAY2BGR)
        shift = outline_shift(self._tracking, index)
        if shift is not None:
            for kind, region in outlines(self._tracking):
                _draw_line(canvas, region.outline + shift, kind, closed=True)
        worms = self._index.worms_in(index)
        size_px = worm_size_px(self._worm_px, worms)
        if any(worm.midline is not None for worm in worms):
            self._worm_px = size_px
        if len(worms) <= _MAX_NUMBERED:
            for worm in worms:
                _draw_id(canvas, worm, size_px)
        for worm in worms:
            _draw_worm(canvas, worm, size_px)
        return canvas

    def _to_uint8(self, image: np.ndarray) -> np.ndarray:
        if image.dtype == np.uint8:
            return image
        self._levels = self._levels or grey_range([image])
        return stretch_contrast(image, self._levels)


def draw_overlay(
    tracking: Tracking, frames: Iterable[Frame], *, samples: Sequence[np.ndarray] = ()
) -> Iterator[np.ndarray]:
    """Draw the tracks on each of `frames`. `tracking` and `samples` are as for `Overlay`.

    Returns
    -------
    iterator of ndarray
        A BGR uint8 image of the same size for each frame.
    """
    overlay = Overlay(tracking, samples=samples)
    return (overlay.draw(frame.image, frame.index) for frame in frames)


def stretch_contrast(image: np.ndarray, levels: tuple[float, float] | None) -> np.ndarray:
    """Return a uint8 image in which `levels`, by default those of 16 bits, are black and white."""
    low, high = levels or (0, 65535)
    gain = 255 / (high - low)
    return cv2.addWeighted(image, gain, image, 0, -low * gain, dtype=cv2.CV_8U)


def grey_range(images: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """Return the lowest and the highest grey level of the images; None if all are blank."""
    # Percentiles would clip small worms; a median filter drops only the hot and dead pixels.
    ranges = [cv2.minMaxLoc(cv2.medianBlur(image, 3))[:2] for image in images]
    ranges = [(low, high) for low, high in ranges if high > low]
    if not ranges:
        return None
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _draw_line(
    canvas: np.ndarray, points: np.ndarray, kind: str, *, closed: bool = False, thickness: int = 1
) -> None:
    fixed = np.rint(points * (1 << _SHIFT)).astype(np.int32)
    cv2.polylines(canvas, [fixed], closed, _BGR[kind], thickness, cv2.LINE_AA, _SHIFT)


def _draw_circle(
    canvas: np.ndarray, centre: np.ndarray, radius: float, colour: tuple[int, ...], thickness: int
) -> None:
    x, y, size = (round(value * (1 << _SHIFT)) for value in (*centre.tolist(), radius))
    cv2.circle(canvas, (x, y), size, colour, thickness, cv2.LINE_AA, _SHIFT)


def _draw_worm(canvas: np.ndarray, worm: WormInFrame, size_px: float) -> None:
    thickness = max(1, round(size_px / 90))
    if worm.midline is None:
        _draw_circle(canvas, worm.centroid, max(4, 0.4 * size_px), _BGR[worm.kind], thickness)
        return
    _draw_line(canvas, worm.midline, worm.kind, thickness=thickness)
    radius = max(1.5, size_px / 35)
    # Without a dark rim, yellow is lost on bright agar.
    _draw_circle(canvas, worm.midline[0], radius + 1, _DARK, cv2.FILLED)
    _draw_circle(canvas, worm.midline[0], radius, _BGR["head"], cv2.FILLED)


def _draw_id(canvas: np.ndarray, worm: WormInFrame, size_px: float) -> None:
    text, font = str(worm.track), cv2.FONT_HERSHEY_SIMPLEX
    scale = max(0.35, max(canvas.shape) / 2800)
    (width, height), _ = cv2.getTextSize(text, font, scale, 1)
    # The number is placed by the centroid, so that it does not swing with the head.
    x = int(max(min(worm.centroid[0] + 0.4 * size_px, canvas.shape[1] - width - 2), 2))
    y = int(min(max(worm.centroid[1] - 0.4 * size_px, height + 2), canvas.shape[0] + height))
    cv2.rectangle(canvas, (x - 2, y - height - 1), (x + width + 1, y + 2), _DARK, cv2.FILLED)
    cv2.putText(canvas, text, (x, y), font, scale, _WHITE, 1, cv2.LINE_AA)
