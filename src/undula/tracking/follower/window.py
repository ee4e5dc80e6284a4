"""The part of a picture around one worm, and its background."""

import math

import cv2
import numpy as np

from undula.tracking.detection.background import Levels, Pyramid
from undula.tracking.detection.foregrounds import separate
from undula.tracking.detection.optics import Optics

_SIDE_LENGTHS = 1.35
# The fastest worm needs longer than this to reach the window's edge.
_HOLD_S = 0.18
# The light may change by this share of the least contrast before the background is renewed.
_STEADY = 0.05


class Window:
    """Stays put for a moment at a time, during which the agar under it needs estimating once."""

    def __init__(self, optics: Optics, shape: tuple[int, ...], length_px: float) -> None:
        self._optics, self._shape, grid = optics, shape, optics.coarse
        side = grid * math.ceil(_SIDE_LENGTHS * length_px / grid + 4)
        self._rows, self._columns = (min(side, size - size % grid) for size in shape)
        self._until_s, self._origin, self._light = -math.inf, [math.nan] * 2, math.nan
        self._background: np.ndarray | None = None

    def look(
        self, image: np.ndarray, centre: np.ndarray, origin: np.ndarray, time_s: float
    ) -> tuple[Levels, np.ndarray]:
        """Return the levels around `centre`, on the plate, and the window's corner in `image`."""
        optics = self._optics
        if time_s > self._until_s or origin.tolist() != self._origin:
            self._place(*(centre - origin).tolist())
            self._until_s, self._origin, self._background = time_s + _HOLD_S, origin.tolist(), None
        pyramid = Pyramid(image[self._region])
        coarse, fine = pyramid.at(optics.coarse), pyramid.at(optics.fine)
        light, background = cv2.mean(coarse)[0], self._background
        if background is None or abs(light - self._light) > _STEADY * optics.floor:
            levels = separate(pyramid, optics)
            # A picture that was brightened or drawn anew has a background that fits no other.
            self._background = levels.background if levels.fine is fine else None
            self._light = light
            return levels, self._corner
        if optics.polarity == "dark":
            levels = Levels(fine, background, cv2.subtract(background, coarse), optics.light)
        else:
            levels = Levels(fine, background, cv2.subtract(coarse, background), 0.0)
        return levels, self._corner

    def _place(self, x: float, y: float) -> None:
        # On the pyramid's grid, so that the result does not jitter as the window moves.
        rows, columns, grid = self._rows, self._columns, self._optics.coarse
        left = int(min(max(x - columns / 2, 0), self._shape[1] - columns)) // grid * grid
        top = int(min(max(y - rows / 2, 0), self._shape[0] - rows)) // grid * grid
        self._region = slice(top, top + rows), slice(left, left + columns)
        self._corner = np.array([left, top], float)
