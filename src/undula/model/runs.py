"""Runs of consecutive true values."""

import numpy as np


def true_runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and the exclusive stop (n, 2) of each run of true values in `mask`.

    >>> true_runs(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
