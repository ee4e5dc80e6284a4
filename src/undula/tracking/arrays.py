"""Small steps on arrays that several stages of tracking take."""

import numpy as np


def middle(values: np.ndarray) -> float:
    """Return the upper median, which is one of `values`. On few, it is faster than `np.median`."""
    return float(np.sort(values)[len(values) // 2])


def runs_of(mask: np.ndarray) -> np.ndarray:
    """Return the start and stop (n, 2) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def nearest_pixels(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `image` at `points` (..., 2), given as (x, y). Its border is repeated outwards."""
    x, y = np.moveaxis(np.rint(points).astype(int), -1, 0)
    return image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)]
