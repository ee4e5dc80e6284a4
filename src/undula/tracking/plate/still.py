"""A small image of the static parts of a recording, in which wells and lawns are sought."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undula.posture.angles import as_points
from undula.tracking.detection.background import Pyramid


@dataclass(frozen=True, eq=False)
class Still:
    """A reduced image without the worms that moved.

    Attributes
    ----------
    shade
        The logarithm of brightness, in which a step is the same in dim and in full light.
    reduction
        Pixels of the frame per pixel of `shade`.
    """

    shade: np.ndarray
    reduction: int

    @classmethod
    def of(cls, images: Sequence[np.ndarray], *, longest_px: int) -> "Still":
        """Take the median of the first, middle and last image, halved to `longest_px` or less."""
        reduction = 1
        while max(images[0].shape) > longest_px * reduction:
            reduction *= 2
        chosen = (0, len(images) // 2, len(images) - 1)
        reduced = {index: Pyramid(images[index]).at(reduction) for index in set(chosen)}
        first, middle, last = (reduced[index] for index in chosen)
        median = np.maximum(np.minimum(first, middle), np.minimum(np.maximum(first, middle), last))
        # The floor keeps the noise of black parts from counting as contrast.
        floor = 0.1 * float(np.percentile(median[::4, ::4], 99)) + 4
        return cls(np.log(median.astype(np.float32) + floor), reduction)

    def in_frame(self, points: np.ndarray) -> np.ndarray:
        """Return points x + iy of the still as (..., 2) pixels of the frame."""
        return (as_points(points) + 0.5) * self.reduction - 0.5


def values_at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate an image at points x + iy, of any shape. Its border is repeated outwards."""
    positions = np.ascontiguousarray(points, np.complex64).view(np.float32)
    positions = positions.reshape(-1, points.shape[-1], 2)
    values = cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(points.shape)


def in_view(image: np.ndarray, points: np.ndarray, *, margin_px: float = 0.0) -> np.ndarray:
    """Return which of the points x + iy lie in an image."""
    y, x = ((side - 1) / 2 for side in image.shape)
    return (abs(points.real - x) <= x - margin_px) & (abs(points.imag - y) <= y - margin_px)
