"""Checksums that tell videos apart, at a cost that does not grow with their size."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

_BLOCK_BYTES = 1 << 16
_ENOUGH_DETAIL_BYTES = 1 << 24
_MAX_BLOCKS = 2048
_MAX_FILES = 8
# Steps of a large prime visit every block once, and keep in step with no size of frame.
_STRIDE = 2_654_435_761
# A whole number of pixels, whether they take 1, 2, 3, 4 or 6 bytes.
_PIXEL_PERIOD = 12


def checksum_of(*values: object) -> str:
    """Return a short checksum of plain values."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


def file_checksum(path: Path, size: int | None = None) -> str:
    """Return the size of a file, or of its first `size` bytes, with a checksum of its blocks.

    Blocks from all over the file are read until they have shown 16 MB of detail, which for
    compressed or noisy video is little more than 16 MB. A flat background has no detail and tells
    nothing apart, so up to 128 MB are read of such a video.
    """
    size = path.stat().st_size if size is None else size
    count = -(-size // _BLOCK_BYTES)
    digest, detail = hashlib.sha256(), 0
    with path.open("rb") as file:
        for step in range(min(count, _MAX_BLOCKS)):
            start = file.seek(step * _STRIDE % count * _BLOCK_BYTES)
            block = np.frombuffer(file.read(min(_BLOCK_BYTES, size - start)), np.uint8)
            digest.update(block.data)
            detail += int(np.count_nonzero(block[_PIXEL_PERIOD:] != block[:-_PIXEL_PERIOD]))
            if detail >= _ENOUGH_DETAIL_BYTES:
                break
    return f"{size}-{digest.hexdigest()[:20]}"


def size_in(checksum: str) -> int:
    """Return the size that a `file_checksum` covers."""
    return int(checksum.partition("-")[0])


def begins_with(path: Path, checksum: str) -> bool:
    """Return whether a file has this `file_checksum`, or had it before it grew."""
    size = size_in(checksum)
    return path.stat().st_size >= size and file_checksum(path, size) == checksum


def sampled_checksums(files: Sequence[Path]) -> dict[Path, str]:
    """Return the `file_checksum` of a few files, spread from the first to the last."""
    indices = np.linspace(0, len(files) - 1, min(len(files), _MAX_FILES)).round().astype(int)
    return {files[index]: file_checksum(files[index]) for index in indices}


def disk_state(files: Sequence[Path]) -> str:
    """Return a checksum that changes when a file is written or replaced. It reads none of them."""
    states = map(Path.stat, files)
    return checksum_of([(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in states])


def stamp_hash(files: Sequence[Path]) -> str:
    """Return a checksum of the files' sizes and times of modification."""
    states = [(state.st_size, state.st_mtime_ns) for state in map(Path.stat, files)]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:20]


def content_hash(files: Sequence[Path]) -> str:
    """Return a checksum of three blocks of the first and last file. Two videos may share it."""
    digest = hashlib.sha256(b"%d" % len(files))
    for path in dict.fromkeys([files[0], files[-1]]):
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in (0, size // 2, max(0, size - _BLOCK_BYTES)):
                digest.update(b"%d" % file.seek(start) + file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:20]
