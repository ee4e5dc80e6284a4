"""The image pyramid, and what a frame would look like without its worms.

The background comes from each frame alone. So a worm that never moves stays visible, and
neither a moving camera nor a flash of light disturbs it.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.detection.lettering import region_of
from undula.tracking.detection.optics import Optics

# No object narrower than this many worm widths counts as background.
_WIDEST_OBJECT = 5
# The median is taken over 5 × 5 cells of this many worm widths.
_MEDIAN_CELL = 1.6
# Frames with a share of the usual light in this range are brightened to it.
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
    """One layout means one compiled signature, whether a decoder or an array is behind it."""
    image = np.ascontiguousarray(image).view()
    image.setflags(write=False)
    return image


@kernel
def _quartered(image: np.ndarray) -> np.ndarray:
    """Return the means of 4 × 4 pixels, several times as fast as OpenCV halves twice."""
    small = np.empty((image.shape[0] // 4, image.shape[1] // 4), image.dtype)
    for row in range(len(small)):
        for column in range(small.shape[1]):
            total = np.uint32(8)
            for down in range(4):
                for across in range(4):
                    total = np.uint32(total + image[4 * row + down, 4 * column + across])
            small[row, column] = total >> 4
    return small


@dataclass(frozen=True, slots=True)
class Levels:
    """One frame prepared for detection; all but the first are at the coarse reduction.

    Where worms are dark, their contrast is scaled to what it would be at the brightness `light`.
    For bright worms, that is 0.
    """

    fine: np.ndarray
    background: np.ndarray
    difference: np.ndarray
    light: float


def local_contrast(pyramid: Pyramid, optics: Optics) -> Levels:
    """Split a frame into what stands out from its surroundings, and the rest."""
    if optics.blanked:
        pyramid = Pyramid(_fill_blanks(pyramid.at(1), optics))
    elif optics.polarity == "dark":
        share = exposure_of(pyramid.at(optics.coarse)) / optics.exposure
        if _DIMMEST < share < _DIMMED:
            fine = pyramid.at(optics.fine)
            pyramid = Pyramid(cv2.addWeighted(fine, 1 / share, fine, 0, 0), optics.fine)
    coarse = pyramid.at(optics.coarse)
    width = optics.width / optics.coarse
    smooth = cv2.GaussianBlur(coarse, (3, 3), 0 if width >= 2 else 0.6)
    dark = optics.polarity == "dark"
    lighten, darken = (cv2.dilate, cv2.erode) if dark else (cv2.erode, cv2.dilate)

    # A closing follows the edges of rims and borders, but rides on noise and halos; a median
    # does the reverse. Whichever is nearer to the worm's own shade is right.
    reach = max(int(_WIDEST_OBJECT * width / 2), 1)
    # The reduced image blurs an edge; giving way by a pixel keeps its fringe from standing out.
    # Padding lets a border that is cut thin by the picture's edge pass as background.
    padded = cv2.copyMakeBorder(smooth, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    envelope = darken(lighten(padded, _square(reach)), _square(reach + 1))
    (rows, columns), cell = smooth.shape, _MEDIAN_CELL * width
    cells = cv2.resize(smooth, (max(round(columns / cell), 1), max(round(rows / cell), 1)))
    median = cv2.resize(lighten(_median(cells), _square(1)), (columns, rows))
    background = (cv2.min if dark else cv2.max)(envelope[reach:-reach, reach:-reach], median)
    difference = cv2.subtract(background, smooth) if dark else cv2.subtract(smooth, background)
    for caption in optics.lettering:
        difference[region_of(caption, optics.coarse)] = 0
    return Levels(pyramid.at(optics.fine), background, difference, optics.light if dark else 0.0)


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


def _fill_blanks(image: np.ndarray, optics: Optics) -> np.ndarray:
    """Give blanked pixels the brightness of the agar that was kept nearby."""
    box, light = _square(int(_WIDEST_OBJECT * optics.width / 2)), round(optics.light)
    if optics.polarity == "dark":
        nearby = cv2.dilate(cv2.blur(image, (3, 3)), box)
        nearby[nearby < 0.5 * light] = light
    else:
        nearby = cv2.erode(cv2.blur(np.where(image > 0, image, image.max()), (3, 3)), box)
        nearby[nearby > 2 * light] = light
    return np.where(image > 0, image, nearby)
