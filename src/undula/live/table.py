"""``live.csv``: a row for each frame of every live run in a results folder."""

import codecs
import mmap
import os
from pathlib import Path

import numpy as np

from undula.io.tabular.csv_files import encode_numbers, encode_rows
from undula.model.errors import InputError
from undula.model.track import Flag

_COUNTS = ("frame", "flags", "stage_moving", "light", "dropped")
_POSITIONS = ("x_um", "y_um", "x_px", "y_px", "stage_x_um", "stage_y_um")
_MEASURES = ("speed_um_s", "amplitude_um", "length_um", "area_um2")
_TIMINGS = ("waited_ms", "latency_ms", "cpu_ms")
COLUMNS = ("recording", *_COUNTS, "time_s", *_POSITIONS, *_MEASURES, *_TIMINGS)
_HEADER = ",".join(COLUMNS).encode()
_LONGEST_LINE = 4096


def has_rows_of(path: Path, recording: str) -> bool:
    """Return whether the table, if there is one, has rows under this name."""
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"\n%s," % encode_rows([[recording]])[0]) >= 0


class LiveTable:
    """Adds one run's rows below those of earlier runs."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("a+b")
        except OSError as error:
            cause = f"it cannot be written ({error.strerror})"
            raise InputError(path, cause, "Close it in other programs") from None
        self._file.seek(0)
        header = self._file.readline(_LONGEST_LINE).removeprefix(codecs.BOM_UTF8).rstrip()
        if header not in (b"", _HEADER):
            self._file.close()
            raise InputError(
                path, "its columns are not as Undula wrote them", "Give it another name"
            )
        # Remove any unfinished last row, which a killed run may have left.
        start = self._file.seek(max(self._file.seek(0, os.SEEK_END) - _LONGEST_LINE, 0))
        if not self._file.truncate(start + self._file.read().rfind(b"\n") + 1):
            self._file.write(_HEADER + b"\n")
        self._file.flush()

    def add(self, recording: str, first: int, rows: np.ndarray, um_per_px: float) -> None:
        """Add the `ROW`s of consecutive frames."""
        flags, centre = rows["flags"], rows["centre_px"]
        counts = [first + np.arange(len(rows)), flags, flags & Flag.STAGE_MOVING > 0]
        whole = np.column_stack([*counts, rows["light"], rows["dropped"]]).astype(np.int64)
        positions = [rows["origin_um"] + centre * um_per_px, centre, rows["stage_um"]]
        others = [rows[name] for name in (*_MEASURES, *_TIMINGS)]
        rounded = np.column_stack(positions + others).round(3)
        real = np.column_stack([rows["time_s"].round(6), rounded])
        (name,) = encode_rows([[recording]])
        parts = zip(encode_numbers(whole), encode_numbers(real), strict=True)
        self._file.write(b"".join(b"%s,%s,%s\n" % (name, *each) for each in parts))
        self._file.flush()

    def close(self) -> None:
        """Close the file."""
        self._file.close()
