"""Small steps on arrays that several stages of tracking take."""

from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from typing import TypeVar

import numpy as np

Run = TypeVar("Run", bound=Sized)

flatten = chain.from_iterable


def middle(values: np.ndarray) -> float:
    """Return the upper median, which is one of `values`. On few, it is faster than `np.median`."""
    return float(np.sort(values)[len(values) // 2])


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the value below which half of the weight lies."""
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(total, total[-1] / 2)])


def runs_of(mask: np.ndarray) -> np.ndarray:
    """Return the start and stop (n, 2) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def nearest_pixels(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `image` at `points` (..., 2), given as (x, y). Its border is repeated outwards."""
    x, y = np.moveaxis(np.rint(points).astype(int), -1, 0)
    return image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)]


def in_groups(items: Iterable[Run], size: int) -> Iterator[list[Run]]:
    """Yield successive items in groups whose lengths add up to `size` or just over."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + len(item)) >= size:
            yield group
            group, total = [], 0
    if group:
        yield group
