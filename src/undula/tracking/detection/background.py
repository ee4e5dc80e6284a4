"""The image pyramid, and background estimation within one frame.

Because an estimate comes from a single frame, a worm that never moves stays visible, and neither a
moving camera nor a flash of light disturbs it. It serves a few more frames if only objects move.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.detection.lettering import fill_boxes
from undula.tracking.detection.params import DetectionParams

# No object narrower than this many worm widths counts as background.
_WIDEST_OBJECT = 5
# The median is taken over 5 × 5 cells of this many worm widths.
_MEDIAN_CELL = 1.6
# A frame whose brightness is within these fractions of the usual one is scaled up to it.
_DIMMEST, _DIMMED = 0.08, 0.6
_VECTOR_BYTES = 64
# An estimate holds until a pixel away from objects changes by the first fraction of the threshold,
# or the mean by the second fraction of a worm's contrast.
_PIXEL_TOLERANCE, _MEAN_TOLERANCE = 0.5, 0.01


class Pyramid:
    """One image at successive halvings, each made when it is first asked for.

    The image may already be reduced, and then has no finer levels.
    """

    def __init__(self, image: np.ndarray, reduction: int = 1) -> None:
        self.shape = tuple(side * reduction for side in image.shape)
        self._finest, self._levels = reduction, {reduction: _uniform(image)}

    def at(self, reduction: int) -> np.ndarray:
        """Return the image reduced by a power of two."""
        if reduction not in self._levels:
            if 4 * self._finest <= reduction <= min(self.shape):
                level = _quartered(self.at(reduction // 4))
            else:
                larger = self.at(reduction // 2)
                rows, columns = (max(size // 2, 1) for size in larger.shape)
                whole = larger[: 2 * rows, : 2 * columns]
                level = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
            self._levels[reduction] = _uniform(level)
        return self._levels[reduction]


def _uniform(image: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, so that kernels are compiled for one layout only."""
    image = np.ascontiguousarray(image).view()
    image.setflags(write=False)
    return image


def _quartered(image: np.ndarray) -> np.ndarray:
    """Return the means of 4 × 4 pixels, several times as fast as OpenCV halves twice."""
    small = np.empty((image.shape[0] // 4, image.shape[1] // 4), image.dtype)
    words = _uniform(image[:, : 4 * small.shape[1]]).view(f"u{4 * image.itemsize}")
    _mean_of_words(words, small)
    return small


@kernel
def _mean_of_words(words: np.ndarray, small: np.ndarray) -> None:
    """Fill `small` from integers that each hold four pixels, which are added two at a time."""
    # A cached kernel that used `np.iinfo` would import SciPy's linear algebra.
    word, white = words.dtype.type, np.int64(small.dtype.type(-1))
    bits = 8 if white == 255 else 16
    alternate = word(white * (1 + (1 << 2 * bits)))
    for row in range(len(small)):
        for column in range(small.shape[1]):
            sums = word(8)
            for down in range(4):
                four = words[4 * row + down, column]
                sums = word(sums + (four & alternate) + (word(four >> word(bits)) & alternate))
            small[row, column] = word(sums + word(sums >> word(2 * bits))) >> word(4)


@dataclass(frozen=True, slots=True)
class Levels:
    """A segmented frame: the image at the fine reduction, and two maps at the coarse one.

    Where worms are dark, their contrast is scaled to what it would be at the brightness `light`.
    For bright worms, that is 0.
    """

    fine: np.ndarray
    background: np.ndarray
    difference: np.ndarray
    light: float


class RecentBackground:
    """The background of a few successive frames, which is estimated again only when it may differ."""

    def __init__(self) -> None:
        self._background: np.ndarray = np.empty((0, 0))
        self._may_last, self._has_lasted = True, True

    def of(self, smooth: np.ndarray, params: DetectionParams) -> np.ndarray:
        """Return the background of the next frame, given at the coarse reduction."""
        if self._may_last and self._still_holds(smooth, params):
            self._has_lasted = True
            return self._background
        # In noisy video or time-lapse no estimate lasts, so its limits would be wasted work.
        self._may_last, self._has_lasted = self._has_lasted, False
        self._background = _estimate(smooth, params)
        if self._may_last:
            self._set_limits(smooth, params)
        return self._background

    def _still_holds(self, smooth: np.ndarray, params: DetectionParams) -> bool:
        return (
            smooth.shape == self._background.shape
            and abs(cv2.mean(smooth)[0] - self._mean) < _MEAN_TOLERANCE * params.contrast
            and cv2.countNonZero(cv2.inRange(smooth, self._low, self._high)) == smooth.size
        )

    def _set_limits(self, smooth: np.ndarray, params: DetectionParams) -> None:
        """Near an object, a pixel may take any grey level on the worms' side of the background."""
        white = np.iinfo(smooth.dtype).max
        tolerance = min(int(_PIXEL_TOLERANCE * params.floor), white)
        objects = _difference(smooth, self._background, params) > tolerance
        near = cv2.dilate(objects.view(np.uint8), _square(_reach(params))).view(bool)
        low, high = cv2.min(smooth, self._background), cv2.max(smooth, self._background)
        self._low = np.maximum(low, tolerance) - tolerance
        self._high = np.minimum(high, white - tolerance) + tolerance
        if params.polarity == "dark":
            self._low[near] = 0
        else:
            self._high[near] = white
        self._mean = cv2.mean(smooth)[0]


def local_contrast(
    pyramid: Pyramid, params: DetectionParams, recent: RecentBackground | None = None
) -> Levels:
    """Estimate the background of a frame from its local grey levels, and subtract it."""
    if params.blanked:
        pyramid = Pyramid(_fill_blanks(pyramid.at(1), params))
    elif params.polarity == "dark":
        fraction = exposure_of(pyramid.at(params.coarse)) / params.exposure
        if _DIMMEST < fraction < _DIMMED:
            fine = pyramid.at(params.fine)
            pyramid = Pyramid(cv2.addWeighted(fine, 1 / fraction, fine, 0, 0), params.fine)
    coarse = pyramid.at(params.coarse)
    smooth = cv2.GaussianBlur(coarse, (3, 3), 0 if params.width >= 2 * params.coarse else 0.6)
    # The filled part of a masked video moves with the worms.
    estimate = recent.of if recent and not params.blanked else _estimate
    background = estimate(smooth, params)
    difference = _difference(smooth, background, params)
    fill_boxes(difference, params.lettering, params.coarse, 0)
    light = params.light if params.polarity == "dark" else 0.0
    return Levels(pyramid.at(params.fine), background, difference, light)


def _difference(smooth: np.ndarray, background: np.ndarray, params: DetectionParams) -> np.ndarray:
    is_dark = params.polarity == "dark"
    return cv2.subtract(background, smooth) if is_dark else cv2.subtract(smooth, background)


def _reach(params: DetectionParams) -> int:
    """Return half the width of the widest object, in coarse pixels."""
    return max(int(_WIDEST_OBJECT * (params.width / params.coarse) / 2), 1)


def _estimate(smooth: np.ndarray, params: DetectionParams) -> np.ndarray:
    width, reach = params.width / params.coarse, _reach(params)
    dark = params.polarity == "dark"
    lighten, darken = (cv2.dilate, cv2.erode) if dark else (cv2.erode, cv2.dilate)

    # A morphological closing follows rims and borders but is biased by noise and halos. A median
    # does the reverse. The estimate that is nearer to the worm's grey level is taken.
    # Reduction blurs edges, so the second operation is a pixel larger, which removes their fringe.
    # Padding makes a thin border at the image's edge count as background.
    padded = cv2.copyMakeBorder(smooth, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    envelope = darken(lighten(padded, _square(reach)), _square(reach + 1))
    (rows, columns), cell = smooth.shape, _MEDIAN_CELL * width
    cells = cv2.resize(smooth, (max(round(columns / cell), 1), max(round(rows / cell), 1)))
    median = cv2.resize(lighten(_median(cells), _square(1)), (columns, rows))
    return (cv2.min if dark else cv2.max)(envelope[reach:-reach, reach:-reach], median)


def exposure_of(image: np.ndarray) -> float:
    """Return the mean grey level, from a few dozen rows."""
    return cv2.mean(image[:: max(len(image) // 32, 1)])[0]


def _median(image: np.ndarray) -> np.ndarray:
    # OpenCV is ten times slower on rows that are too short for its vector instructions.
    missing = max(_VECTOR_BYTES + 4 - image.shape[1], 0)
    widened = cv2.copyMakeBorder(image, 0, 0, 0, missing, cv2.BORDER_REPLICATE)
    return cv2.medianBlur(widened, 5)[:, : image.shape[1]]


@lru_cache
def _square(reach: int) -> np.ndarray:
    return np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)


def _fill_blanks(image: np.ndarray, params: DetectionParams) -> np.ndarray:
    """Fill the zeroed pixels of a masked video with the brightness of the agar nearby."""
    box, light = _square(int(_WIDEST_OBJECT * params.width / 2)), round(params.light)
    if params.polarity == "dark":
        nearby = cv2.dilate(cv2.blur(image, (3, 3)), box)
        nearby[nearby < 0.5 * light] = light
    else:
        nearby = cv2.erode(cv2.blur(np.where(image > 0, image, image.max()), (3, 3)), box)
        nearby[nearby > 2 * light] = light
    return np.where(image > 0, image, nearby)
