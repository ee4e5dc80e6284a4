"""``NAME.live``: all that a live run saw, written as it goes, so that a kill loses little.

A line of JSON and two empty ``.npy`` arrays, whose types are those of the rows and of the tracker's
records, are followed by blocks. Each block has a tag, a size and a CRC-32, and one that is cut
short ends the file.
"""

import json
import os
import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError
from undula.model.tracking import Snapshot

ROW = np.dtype(
    [
        ("time_s", "<f8"),
        ("origin_um", "<f8", 2),
        ("stage_um", "<f8", 2),
        ("centre_px", "<f8", 2),
        ("speed_um_s", "<f4"),
        ("amplitude_um", "<f4"),
        ("length_um", "<f4"),
        ("area_um2", "<f4"),
        ("brightness", "<f4"),
        ("waited_ms", "<f4"),
        ("latency_ms", "<f4"),
        ("cpu_ms", "<f4"),
        ("dropped", "<u4"),
        ("flags", "<u2"),
        ("light", "?"),
        ("filmed", "?"),
    ]
)
"""One frame. ``origin_um`` is where the picture's (0, 0) lies on the plate; NaN during a move."""

_BLOCK, _SHOT = struct.Struct("<4sII"), struct.Struct("<qd")
_LONGEST_HEADER = 1 << 20


class LiveWriter:
    """Starts a new file, and adds to it. What a call has written is on the disk."""

    def __init__(self, path: Path, metadata: dict[str, Any], record_type: np.dtype) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")
        self._file.write(json.dumps(format_of("live") | metadata).encode() + b"\n")
        for kind in (ROW, record_type):
            np.save(self._file, np.empty(0, kind), allow_pickle=False)
        self._add()

    def add_frames(self, rows: np.ndarray, records: bytes, patches: bytes) -> None:
        """Add frames: a `ROW` and a record of the tracker for each, and their patches."""
        self._add(PTCH=patches, RCRD=records, ROWS=rows.tobytes())

    def add_snapshot(self, snapshot: Snapshot) -> None:
        """Add a picture for the report."""
        self._add(SHOT=_SHOT.pack(snapshot.frame, snapshot.scale) + snapshot.jpeg)

    def add_ending(self, notes: list[str]) -> None:
        """Record that the run has ended, with sentences about what went wrong in it."""
        self._add(DONE=json.dumps(notes).encode())

    def _add(self, **blocks: bytes) -> None:
        for tag, content in blocks.items():
            self._file.write(_BLOCK.pack(tag.encode(), len(content), zlib.crc32(content)) + content)
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the file."""
        self._file.close()


@dataclass(frozen=True, eq=False)
class LiveRun:
    """The content of a file. `notes` is None if the run was killed, or is still going."""

    metadata: dict[str, Any]
    rows: np.ndarray
    records: np.ndarray
    patches: np.ndarray
    snapshots: list[Snapshot]
    notes: list[str] | None


def read_live(path: Path, *, rows_only: bool = False) -> LiveRun:
    """Read every whole block of a file; with `rows_only`, not the tracker's records."""
    skipped = (b"PTCH", b"RCRD") if rows_only else ()
    try:
        with path.open("rb") as file:
            metadata = json.loads(file.readline(_LONGEST_HEADER))
            check_format(path, "live", metadata)
            row_type, record_type = (np.lib.format.read_array(file).dtype for _ in range(2))
            if row_type != ROW:
                cause = f"Undula {metadata['undula_version']} recorded it, with other columns"
                raise InputError(path, cause, "Use that version")
            blocks = _blocks(file, path.stat().st_size, skipped)
        rows = np.frombuffer(b"".join(blocks[b"ROWS"]), ROW)
        records = np.frombuffer(b"".join(blocks[b"RCRD"]), record_type)[: len(rows)]
    except OSError as error:
        raise InputError(path, f"it cannot be read ({error.strerror})", "Check the file") from None
    except (ValueError, AttributeError, KeyError):
        raise InputError(
            path, "it is no live run, or is damaged", "Copy it again from its source"
        ) from None
    shots = map(_snapshot, blocks[b"SHOT"])
    return LiveRun(
        metadata,
        rows,
        records,
        np.frombuffer(b"".join(blocks[b"PTCH"]), np.uint8),
        [shot for shot in shots if shot.frame < len(rows)],
        json.loads(blocks[b"DONE"][0]) if blocks[b"DONE"] else None,
    )


def _snapshot(block: bytes) -> Snapshot:
    frame, scale = _SHOT.unpack_from(block)
    return Snapshot(frame, scale, block[_SHOT.size :])


def _blocks(file: BinaryIO, total: int, skipped: tuple[bytes, ...]) -> dict[bytes, list[bytes]]:
    blocks = defaultdict(list)
    while len(start := file.read(_BLOCK.size)) == _BLOCK.size:
        tag, size, check = _BLOCK.unpack(start)
        if file.tell() + size > total:
            break
        if tag in skipped:
            file.seek(size, os.SEEK_CUR)
        elif zlib.crc32(content := file.read(size)) == check:
            blocks[tag].append(content)
        else:
            break
    return blocks
