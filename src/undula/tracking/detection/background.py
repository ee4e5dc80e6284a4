"""The image pyramid, and background estimation within one frame.

Because no other frame is used, a worm that never moves stays visible, and neither a moving camera
nor a flash of light disturbs the estimate.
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
    word, bits = words.dtype.type, np.iinfo(small.dtype).bits
    alternate = word(np.iinfo(small.dtype).max * (1 + (1 << 2 * bits)))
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


def local_contrast(pyramid: Pyramid, params: DetectionParams) -> Levels:
    """Estimate the background of a frame from its local grey levels, and subtract it."""
    if params.blanked:
        pyramid = Pyramid(_fill_blanks(pyramid.at(1), params))
    elif params.polarity == "dark":
        fraction = exposure_of(pyramid.at(params.coarse)) / params.exposure
        if _DIMMEST < fraction < _DIMMED:
            fine = pyramid.at(params.fine)
            pyramid = Pyramid(cv2.addWeighted(fine, 1 / fraction, fine, 0, 0), params.fine)
    coarse = pyramid.at(params.coarse)
    width = params.width / params.coarse
    smooth = cv2.GaussianBlur(coarse, (3, 3), 0 if width >= 2 else 0.6)
    dark = params.polarity == "dark"
    lighten, darken = (cv2.dilate, cv2.erode) if dark else (cv2.erode, cv2.dilate)

    # A morphological closing follows rims and borders but is biased by noise and halos. A median
    # does the reverse. The estimate that is nearer to the worm's grey level is taken.
    reach = max(int(_WIDEST_OBJECT * width / 2), 1)
    # Reduction blurs edges, so the second operation is a pixel larger, which removes their fringe.
    # Padding makes a thin border at the image's edge count as background.
    padded = cv2.copyMakeBorder(smooth, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    envelope = darken(lighten(padded, _square(reach)), _square(reach + 1))
    (rows, columns), cell = smooth.shape, _MEDIAN_CELL * width
    cells = cv2.resize(smooth, (max(round(columns / cell), 1), max(round(rows / cell), 1)))
    median = cv2.resize(lighten(_median(cells), _square(1)), (columns, rows))
    background = (cv2.min if dark else cv2.max)(envelope[reach:-reach, reach:-reach], median)
    difference = cv2.subtract(background, smooth) if dark else cv2.subtract(smooth, background)
    fill_boxes(difference, params.lettering, params.coarse, 0)
    return Levels(pyramid.at(params.fine), background, difference, params.light if dark else 0.0)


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
