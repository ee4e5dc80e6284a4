"""Temporary files for the data of very long recordings, which need not fit in memory."""

import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from undula.model.errors import UndulaError

Record = TypeVar("Record")

MAX_ROWS_IN_MEMORY = 250_000
"""The arrays of a recording with more worm-frames than this are kept on disk."""

_MIN_FILE_BYTES, _ALIGNMENT = 16 << 20, 64
_MAX_NARROW_ROW_BYTES = 16
_BUFFER_MEMORY_BYTES = 4 << 20
_BYTES_PER_RELEASE = 32 << 20

_maps: weakref.WeakValueDictionary[int, mmap.mmap] = weakref.WeakValueDictionary()
_bytes_since_release = 0


class _MappedFiles:
    """A few growing files that many arrays share, because each map holds a file descriptor."""

    def __init__(self) -> None:
        self._free, self._used_bytes = np.empty(0, np.uint8), 0

    def take(self, size: int) -> np.ndarray:
        if size > len(self._free):
            self._free = _mapped_bytes(max(size, _MIN_FILE_BYTES, self._used_bytes // 4))
        taken, self._free = self._free[:size], self._free[size + -size % _ALIGNMENT :]
        self._used_bytes += size
        return taken


class ArrayStore:
    """Allocates the arrays of a recording of `rows` worm-frames: in mapped files if they are many.

    Code that goes through such arrays calls `record_use` for each track or block.
    """

    def __init__(self, rows: int) -> None:
        self.on_disk = rows > MAX_ROWS_IN_MEMORY
        # Narrow arrays are kept apart, so that a pass over all flags or times loads no midlines.
        self._narrow, self._wide = _MappedFiles(), _MappedFiles()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Return an uninitialised array."""
        size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
        if not (self.on_disk and size):
            return np.empty(shape, dtype)
        files = self._wide if size > _MAX_NARROW_ROW_BYTES * shape[0] else self._narrow
        return files.take(size).view(dtype).reshape(shape)

    def put(self, array: np.ndarray) -> np.ndarray:
        """Return the array itself, or a copy on disk."""
        if not self.on_disk or is_mapped(array):
            return array
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        record_use(copy)
        return copy

    def put_fields(self, record: Record) -> Record:
        """Return a dataclass after `put` of each of its arrays."""
        if not self.on_disk:
            return record
        arrays = {name: self.put(array) for name, array in array_fields(record).items()}
        return replace(record, **arrays)  # type: ignore[type-var]


def record_use(array: np.ndarray) -> None:
    """Count the bytes of `array` as used. Every 32 MB, drop the loaded pages of all mapped files.

    The system would keep them until memory is short, and a scheduler counts them against the job.
    The files keep their content, which is loaded again when it is needed.
    """
    global _bytes_since_release
    _bytes_since_release += array.nbytes
    # Windows has no such call, and drops unused pages by itself.
    if _bytes_since_release > _BYTES_PER_RELEASE and hasattr(mmap, "MADV_DONTNEED"):
        _bytes_since_release = 0
        for reference in _maps.valuerefs():
            if (mapped := reference()) is not None:
                mapped.madvise(mmap.MADV_DONTNEED)


def array_fields(record: Any) -> dict[str, Any]:
    """Return the attributes of `record` that are arrays, by name."""
    return {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}


def is_mapped(array: Any) -> bool:
    """Return whether an array is a view of a mapped file."""
    return array is not None and (
        isinstance(array, mmap.mmap) or is_mapped(getattr(array, "base", None))
    )


def _mapped_bytes(size: int) -> np.ndarray:
    with _explaining_full_disk(), tempfile.TemporaryFile() as file:
        # Reserving the space turns a full disk into an error here, and not a crash later.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        mapped = mmap.mmap(file.fileno(), size)
    _maps[id(mapped)] = mapped
    return np.ndarray(size, np.uint8, mapped)


class TemporaryBuffer:
    """A growing sequence of bytes, which moves to a temporary file once it is large."""

    def __init__(self, data: np.ndarray | None = None) -> None:
        # Data that is in memory already may stay there.
        limit = max(_BUFFER_MEMORY_BYTES, 0 if data is None else data.nbytes)
        self._file = tempfile.SpooledTemporaryFile(limit)  # noqa: SIM115
        self._size = 0
        self.close = weakref.finalize(self, self._file.close)
        if data is not None:
            self.append(data)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return TemporaryBuffer, (self.as_array(np.dtype(np.uint8)),)

    def append(self, data: np.ndarray) -> int:
        """Store `data` and return the offset at which it starts."""
        start = self._size
        with _explaining_full_disk():
            self._file.seek(start)
            self._size += self._file.write(data.tobytes())
        return start

    def read(self, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the bytes of the given spans, concatenated."""
        spans = bytearray()
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            self._file.seek(start)
            spans += self._file.read(size)
        return np.frombuffer(spans, np.uint8)

    def overwrite(self, starts: np.ndarray, rows: np.ndarray) -> None:
        """Write each of `rows` at its offset in `starts`."""
        for start, row in zip(starts.tolist(), rows, strict=True):
            self._file.seek(start)
            self._file.write(row.tobytes())

    def as_array(self, dtype: np.dtype) -> np.ndarray:
        """Return a copy of the whole content."""
        array = np.empty(self._size // dtype.itemsize, dtype)
        self._file.seek(0)
        self._file.readinto(array.view(np.uint8).data)
        return array


@contextmanager
def _explaining_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UndulaError(
            f"there is no room for its working files in {tempfile.gettempdir()} "
            f"({error.strerror}). Free some space there, or set TMPDIR to a larger local disk."
        ) from error
