"""Small numerical functions and kernels that several stages of tracking use."""

import math
from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from typing import TypeVar, cast

import numpy as np

from undula.posture.kernel import inlined

Run = TypeVar("Run", bound=Sized)

flatten = chain.from_iterable

# Kernels need numbers of a stated size. The casts make a type checker treat them as plain ones.
single = cast("type[float]", np.float32)
signed, unsigned = cast("type[int]", np.int64), cast("type[int]", np.uint64)


def middle(values: np.ndarray) -> float:
    """Return the upper median, which is one of `values`. On few, it is faster than `np.median`."""
    return float(np.sort(values)[len(values) // 2])


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the value below which half of the weight lies."""
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(total, total[-1] / 2)])


def nearest_pixels(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `image` at `points` (..., 2), given as (x, y). Its border is repeated outwards."""
    x, y = np.moveaxis(np.rint(points).astype(int), -1, 0)
    return image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)]


def batched_by_length(items: Iterable[Run], size: int) -> Iterator[list[Run]]:
    """Yield successive items in batches whose lengths add up to `size` or just over."""
    group, total = [], 0
    for item in items:
        group.append(item)
        total += len(item)
        if total >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


@inlined
def sample(image: np.ndarray, x: float, y: float) -> float:
    """Interpolate `image` linearly at (x, y); zero outside."""
    if not (0 <= x < image.shape[1] - 1 and 0 <= y < image.shape[0] - 1):
        return 0.0
    left, top = int(x), int(y)
    across, down = single(x - left), single(y - top)
    column, row, one = unsigned(left), unsigned(top), unsigned(1)
    above, below = image[row, column], image[row + one, column]
    above += across * (image[row, column + one] - above)
    below += across * (image[row + one, column + one] - below)
    return np.float64(above + down * (below - above))


@inlined
def direction(points: np.ndarray, start: int, end: int) -> tuple[float, float]:
    """Return the unit vector from one point of a curve to another; indices are clamped."""
    start, end = min(max(start, 0), len(points) - 1), min(max(end, 0), len(points) - 1)
    dx, dy = points[end, 0] - points[start, 0], points[end, 1] - points[start, 1]
    size = math.sqrt(dx * dx + dy * dy) + 1e-12
    return dx / size, dy / size


@inlined
def solve_banded(band: np.ndarray, values: np.ndarray) -> None:
    """Solve a positive definite system in place, for every column of `values` (n, m).

    `band[i, k]` holds element (i, i + k), and is overwritten.
    """
    count, reach = band.shape
    for i in range(count):
        inverse = band[i, 0] = 1 / band[i, 0]
        for k in range(1, min(reach, count - i)):
            factor = band[i, k] * inverse
            for j in range(k, reach):
                band[i + k, j - k] -= factor * band[i, j]
            for column in range(values.shape[1]):
                values[i + k, column] -= factor * values[i, column]
    for i in range(count - 1, -1, -1):
        for column in range(values.shape[1]):
            total = values[i, column]
            for k in range(1, min(reach, count - i)):
                total -= band[i, k] * values[i + k, column]
            values[i, column] = total * band[i, 0]


@inlined
def smooth_curve(points: np.ndarray, weights: np.ndarray, reach: float) -> None:
    """Smooth the columns of `points` in place over about `reach` points (Whittaker's method)."""
    stiffness = reach * reach * reach * reach
    band = np.zeros((len(points), 3))
    for i in range(len(points)):
        band[i, 0] += weights[i]
        for column in range(points.shape[1]):
            points[i, column] *= weights[i]
        if i + 2 < len(points):
            band[i, 0] += stiffness
            band[i, 1] -= 2 * stiffness
            band[i, 2] += stiffness
            band[i + 1, 0] += 4 * stiffness
            band[i + 1, 1] -= 2 * stiffness
            band[i + 2, 0] += stiffness
    solve_banded(band, points)
