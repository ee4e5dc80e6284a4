"""Settings for Undula's own processes: the command line and its workers."""

import atexit
import gc
import os
import signal
from contextlib import suppress
from threading import Thread
from typing import Any

ENVIRONMENT = {
    # Recordings run side by side, so libraries must not start threads of their own.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # From the start, glibc keeps freed images for reuse, up to the limits that it would learn.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # Keeps the user's current folder, which may hold any file, off a new process's import path.
    "PYTHONSAFEPATH": "1",
}
_COLLECTION_THRESHOLD = 500_000
_is_tuned = False


def tune_process() -> None:
    """Prepare this process for batch work. It must be called before NumPy is imported."""
    global _is_tuned
    _is_tuned = True
    os.environ.update(ENVIRONMENT)
    # Imports and Numba make very many lasting objects. Searching them for cycles again and again,
    # and once more on exit, would take a good part of a short run.
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


def is_tuned() -> bool:
    """Return whether this process is Undula's own, and not a user's script or notebook."""
    return _is_tuned


def tune_worker(from_parent: Any) -> None:
    """Prepare a worker process. It ignores Ctrl-C, which its parent handles, and ends with it.

    `from_parent` is a pipe that only the parent holds open. The parent's id would not show its
    end, because on Windows that id never changes.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tune_process()

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            from_parent.recv_bytes()
        os._exit(1)

    Thread(target=exit_with_parent, daemon=True).start()


def usable_cores() -> int:
    """Return how many cores this process may use, which a cluster's scheduler may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
