"""Arrays of a very long recording, kept on disk and not in memory.

A shelved array is an ordinary one whose memory is a nameless temporary file. A thread keeps handing
its pages back to the system, which reads them again when they are used. So code that goes through
a recording track by track needs memory only for the track that it is at.
"""

import math
import mmap
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np

from undula.model.errors import UndulaError

Record = TypeVar("Record")

MOST_ROWS_IN_MEMORY = 250_000
"""A recording with more worm-frames than this is shelved."""

_LEAST_FILE_BYTES, _ALIGNMENT = 16 << 20, 64
_HANDING_BACK_S = 0.01

_maps: WeakSet[mmap.mmap] = WeakSet()
_maps_lock = threading.Lock()
_keeper: threading.Thread | None = None


class Shelf:
    """Holds arrays for a recording of `rows` worm-frames. If they are few, it is plain memory."""

    def __init__(self, rows: int) -> None:
        self.is_used = rows > MOST_ROWS_IN_MEMORY
        self._map: mmap.mmap | None = None
        self._end = self._total = 0

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Return an array to fill in."""
        size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
        if not (self.is_used and size):
            return np.empty(shape, dtype)
        if self._map is None or self._end + size > len(self._map):
            # Files grow with the total, since each takes one of the process's few descriptors.
            self._map, self._end = _new_map(max(size, _LEAST_FILE_BYTES, self._total // 4)), 0
        array: np.ndarray = np.ndarray(shape, dtype, self._map, self._end)
        self._end += size + -size % _ALIGNMENT
        self._total += size
        return array

    def put(self, array: np.ndarray) -> np.ndarray:
        """Return an array with the same values, on the shelf."""
        if not self.is_used or _is_shelved(array):
            return array
        kept = self.empty(array.shape, array.dtype)
        kept[...] = array
        return kept

    def keep(self, record: Record) -> Record:
        """Return a dataclass with its arrays on the shelf."""
        if not self.is_used:
            return record
        fields: Any = record
        arrays = {name: each for name, each in vars(fields).items() if isinstance(each, np.ndarray)}
        return replace(fields, **{name: self.put(each) for name, each in arrays.items()})


def _is_shelved(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def done_with(array: np.ndarray) -> None:
    """Hand pages back now, after a look at an array that was too quick for the thread."""
    if _is_shelved(array):
        _hand_back()


@contextmanager
def temporary_space() -> Iterator[None]:
    """Blame the temporary folder, and not the recording, if a write fails."""
    try:
        yield
    except OSError as error:
        raise UndulaError(
            f"there is no room for its working files in {tempfile.gettempdir()} "
            f"({error.strerror}). Free some space there, or set TMPDIR to a larger local disk."
        ) from error


def _new_map(size: int) -> mmap.mmap:
    global _keeper
    with temporary_space(), tempfile.TemporaryFile() as file:
        if hasattr(
            os, "posix_fallocate"
        ):  # so that a full disk is an error here, not a crash later
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        new = mmap.mmap(file.fileno(), size)
    # Windows has no such advice, and takes unused pages back by itself.
    if hasattr(mmap, "MADV_DONTNEED"):
        with _maps_lock:
            _maps.add(new)
            if _keeper is None or not _keeper.is_alive():
                _keeper = threading.Thread(target=_keep_handing_back, daemon=True)
                _keeper.start()
    return new


def _keep_handing_back() -> None:
    global _keeper
    while True:
        time.sleep(_HANDING_BACK_S)
        _hand_back()
        with _maps_lock:
            if not _maps:
                _keeper = None
                return


def _hand_back() -> None:
    with _maps_lock:
        for each in _maps:
            each.madvise(mmap.MADV_DONTNEED)  # the file keeps what was written
