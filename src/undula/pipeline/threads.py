"""Recordings run side by side, so libraries must not start threads of their own."""

import os

ONE_THREAD = dict.fromkeys(
    [
        "OPENBLAS_NUM_THREADS",
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ],
    "1",
)
"""Environment variables, which take effect only before those libraries are imported."""


def usable_cores() -> int:
    """Return how many cores this process may use, which a cluster's scheduler may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
