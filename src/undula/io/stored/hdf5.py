"""What Undula's HDF5 files share: the format's name, metadata as JSON, and concatenated tracks."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from undula.io.atomic import replacing
from undula.io.stored.versions import check_format, format_of
from undula.model.array_store import ArrayStore, record_use
from undula.model.errors import InputError
from undula.model.limits import MAX_HDF5_COMPRESSION

_BLOCK_ROWS = 20_000

# What h5py raises for damaged bytes, and Python where an entry is of another kind than was written.
_DAMAGE = (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError, OverflowError)


class _DeferredErrorFile(io.FileIO):
    """A file that raises the error of a failed write only when it is closed.

    HDF5 does not survive one, as on a full disk: it ignores some, and crashes after others.
    """

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        try:
            while left and not self._error:
                left = left[super().write(left) :]
        except OSError as error:
            self._error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = error
            return 0

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        if self._error:
            raise self._error


@contextmanager
def writing(path: Path, kind: str, metadata: dict[str, Any]) -> Iterator[h5py.File]:
    """Create a file of this kind, with its `metadata`."""
    with (
        replacing(path) as temporary,
        _DeferredErrorFile(temporary, "w+") as disk,
        h5py.File(disk, "w") as file,
    ):
        file.attrs.update(format_of(kind))
        file["about"] = json.dumps(metadata)
        yield file


@contextmanager
def reading(path: Path, kind: str, *, arrays: bool = True) -> Iterator[h5py.File]:
    """Open a file of this kind. `arrays` says whether to check the sizes of all of them."""
    try:
        with h5py.File(path, "r") as file:
            check_format(path, kind, file.attrs)
            if arrays:
                _check_sizes(file)
            yield file
    except _DAMAGE as error:
        cause = "it is damaged, or not HDF5" if path.exists() else "there is no such file"
        raise InputError(path, cause, "Run `undula run` again to make it") from error


def _check_sizes(file: h5py.File) -> None:
    most = MAX_HDF5_COMPRESSION * file.id.get_filesize()

    def check(name: bytes) -> None:
        node = h5py.h5o.open(file.id, name)
        if isinstance(node, h5py.h5d.DatasetID) and math.prod(node.shape) > most:
            raise ValueError(f"{name!r} claims more than the file holds")

    h5py.h5o.visit(file.id, check)


def read_metadata(path: Path, kind: str) -> dict[str, Any]:
    """Return a file's metadata, without reading its arrays."""
    return json.loads(read_text(path, kind, "about"))


def read_text(path: Path, kind: str, name: str) -> bytes:
    """Return a small text. A command asks for the same ones many times, so they are cached."""
    stamp = None
    with suppress(OSError):
        status = path.stat()
        stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return _text(path, stamp, kind, name)


@lru_cache(maxsize=1 << 17)
def _text(path: Path, stamp: object, kind: str, name: str) -> bytes:
    with reading(path, kind, arrays=False) as file:
        if file[name].shape != ():
            raise ValueError(f"{name} is no text")
        return bytes.strip(file[name][()])


def write_joined(group: h5py.Group, name: str, parts: Sequence[np.ndarray]) -> None:
    """Store arrays end to end as one dataset, copying only a block at a time."""
    ends = np.cumsum([len(part) for part in parts])
    if ends[-1] <= _BLOCK_ROWS:
        group[name] = np.concatenate(parts)
        return
    dataset = group.create_dataset(name, (ends[-1], *parts[0].shape[1:]), parts[0].dtype)
    first = start = 0
    for last, end in enumerate(ends, 1):
        if end - start >= _BLOCK_ROWS or last == len(parts):
            dataset[start:end] = block = np.concatenate(parts[first:last])
            record_use(block)
            first, start = last, end


def read_split(dataset: h5py.Dataset, lengths: Sequence[int]) -> list[np.ndarray]:
    """Return the arrays that `write_joined` stored, as views of one block."""
    counts = np.asarray(lengths)
    if counts.dtype.kind != "i" or (counts < 0).any() or counts.sum() != len(dataset):
        raise ValueError(f"{dataset.name} does not fit its lengths")
    if (store := ArrayStore(len(dataset))).on_disk:
        joined = store.empty(dataset.shape, dataset.dtype)
        for start in range(0, len(joined), _BLOCK_ROWS):
            joined[start : start + _BLOCK_ROWS] = block = dataset[start : start + _BLOCK_ROWS]
            record_use(block)
    else:
        joined = dataset[()]
    return np.split(joined, np.cumsum(lengths[:-1], dtype=int))
