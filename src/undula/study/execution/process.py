"""Settings for processes that are Undula's own: the command line and its workers."""

import atexit
import gc
import os
import time
from threading import Thread

_THREAD_COUNTS = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_COLLECTION_THRESHOLD = 500_000
_is_tuned = False


def tune_process() -> None:
    """Prepare this process for batch work. It must be called before NumPy is imported."""
    global _is_tuned
    _is_tuned = True
    # Recordings run side by side, so libraries must not start threads of their own.
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    # Imports and Numba make very many lasting objects. Searching them for cycles again and again,
    # and once more on exit, would take a good part of a short run.
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


def is_tuned() -> bool:
    """Return whether this process is Undula's own, and not a user's script or notebook."""
    return _is_tuned


def end_with_parent(parent: int) -> None:
    """End this process when its parent is gone, so that nothing works on behind a killed run."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def usable_cores() -> int:
    """Return how many cores this process may use, which a cluster's scheduler may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
