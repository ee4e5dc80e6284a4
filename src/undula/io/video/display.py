"""Stretching, turning and mirroring a stored image as a video player would."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np


class Display(NamedTuple):
    """What a player does, in this order: stretch the width, swap the axes, reverse each axis."""

    stretch: float = 1.0
    swaps_axes: bool = False
    reverses_x: bool = False
    reverses_y: bool = False

    def show(self, image: np.ndarray) -> np.ndarray:
        """Return a stored image as it is displayed."""
        if self.stretch != 1:
            size = max(round(image.shape[1] * self.stretch), 1), len(image)
            method = cv2.INTER_CUBIC if self.stretch > 1 else cv2.INTER_AREA
            image = cv2.resize(image, size, interpolation=method)
        if self.swaps_axes:
            image = cv2.transpose(image)
        if self.reverses_x:
            image = cv2.flip(image, 1)
        return cv2.flip(image, 0) if self.reverses_y else image

    def matrix(self, shown_size: tuple[int, int]) -> list[list[float]]:
        """Return the (2, 3) affine map of stored points into an image of this width and height."""
        rows = np.array([[self.stretch, 0, (self.stretch - 1) / 2], [0, 1, 0]])
        rows = rows[::-1] if self.swaps_axes else rows
        for axis, reverses in enumerate([self.reverses_x, self.reverses_y]):
            if reverses:
                rows[axis] = [0, 0, shown_size[axis] - 1] - rows[axis]
        return rows.tolist()


AS_STORED = Display()


def display_of_video(matrix: np.ndarray, stretch: float) -> Display:
    """Return the quarter turn or mirroring that is nearest to a (3, 3) display matrix."""
    (x_to_x, x_to_y), (y_to_x, y_to_y) = matrix[:2, :2].tolist()
    if abs(x_to_y) > abs(x_to_x):
        return Display(stretch, True, y_to_x < 0, x_to_y < 0)
    return Display(stretch, False, x_to_x < 0, y_to_y < 0)


def display_of_photo(encoded: np.ndarray) -> Display:
    """Return what an image file's EXIF tag asks for, which OpenCV applies but does not report."""
    small = cv2.IMREAD_REDUCED_GRAYSCALE_8
    shown, stored = (cv2.imdecode(encoded, small | f) for f in (0, cv2.IMREAD_IGNORE_ORIENTATION))
    if shown is None or stored is None:
        return AS_STORED
    options = (Display(1.0, *steps) for steps in product((False, True), repeat=3))
    return next((each for each in options if np.array_equal(each.show(stored), shown)), AS_STORED)
