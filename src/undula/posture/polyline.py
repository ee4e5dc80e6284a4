"""Lengths and even spacing along open curves."""

import math

import numpy as np

from undula.posture.kernel import kernel


@kernel
def arc_length(points: np.ndarray) -> float:
    """Return the length of one (n, 2) polyline."""
    total = 0.0
    for i in range(1, len(points)):
        dx, dy = points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1]
        total += math.sqrt(dx * dx + dy * dy)
    return total


@kernel
def resample_into(points: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (m, c) with even steps along `points` (n, c), both ends included.

    The first two columns are x and y. Further ones, such as width, are interpolated with them.
    """
    spacing = arc_length(points) / (len(out) - 1)
    segment, start, size = -1, 0.0, 0.0
    for j in range(len(out)):
        while segment < 0 or (start + size < j * spacing and segment < len(points) - 2):
            segment += 1
            start += size
            dx = points[segment + 1, 0] - points[segment, 0]
            dy = points[segment + 1, 1] - points[segment, 1]
            size = math.sqrt(dx * dx + dy * dy)
        fraction = min((j * spacing - start) / size, 1.0) if size > 0 else 0.0
        for column in range(out.shape[1]):
            first = points[segment, column]
            out[j, column] = first + fraction * (points[segment + 1, column] - first)


@kernel
def _resample_all(curves: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(curves)):
        resample_into(curves[row], out[row])


def resample(curves: np.ndarray, count: int) -> np.ndarray:
    """Return `curves` (..., n, c) with `count` evenly spaced points each, as float64."""
    flat = np.require(curves.reshape(-1, *curves.shape[-2:]), np.float64, ["C", "W"])
    out = np.empty((len(flat), count, flat.shape[2]))
    _resample_all(flat, out)
    return out.reshape(*curves.shape[:-2], count, flat.shape[2])


def lengths(curves: np.ndarray) -> np.ndarray:
    """Return the length of each of `curves` (..., n, 2)."""
    steps = np.diff(curves, axis=-2)
    return np.sqrt(steps[..., 0] ** 2 + steps[..., 1] ** 2).sum(axis=-1)
