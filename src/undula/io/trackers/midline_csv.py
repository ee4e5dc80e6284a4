"""Midlines as CSV: Undula's own export, or just ``frame``, ``track`` and the points."""

import hashlib
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from undula.io.tabular.body import Body
from undula.io.tabular.cell_text import is_total, tidy, totals_error
from undula.io.tabular.csv_files import unguard
from undula.io.trackers.csv_input import CsvInput, header_test, open_csv
from undula.io.trackers.file_format import TABLE_SUFFIXES, FileFormat
from undula.io.trackers.tracks_file import (
    MAX_MAGNITUDE,
    TracksFile,
    as_midlines,
    few_points_note,
    frame_numbers,
    frame_times,
    rows_to_tracks,
    track_numbers,
)
from undula.io.video.timing import unrounded
from undula.model.errors import InputError
from undula.model.track import Flag
from undula.model.tracking import Tracking
from undula.model.wording import some_of

_COORDINATE = re.compile(r"([xy])_?([0-9]{0,4})_?(px|um|µm|μm|mm)?")
TRACK_COLUMNS = ("track", "track_id", "worm", "worm_id", "worm_index", "id")
_MICROMETRES = {"um": 1, "µm": 1, "μm": 1, "mm": 1000}


def _is_header(names: list[str]) -> bool:
    """Return whether a row names the points of a midline."""
    numbered = [found for name in names if (found := _COORDINATE.fullmatch(name)) and found[2]]
    return len(numbered) >= 6 and not {"frame", "time_s"}.isdisjoint(names)


def _open(path: Path) -> CsvInput:
    if (table := open_csv(path, _is_header)) is None:
        raise InputError(path, "it has no header of midlines", "Name them x0_px, y0_px and so on")
    return table


def recordings_in(path: Path) -> dict[str, str]:
    """Return the names in a table's ``recording`` column, each with a checksum of its numbers."""
    if "recording" not in _open(path).names:
        return {}
    body, recordings = _rows(path)
    values = body.values.to_numpy()
    return {
        name: hashlib.sha256(name.encode() + values[rows].tobytes()).hexdigest()[:20]
        for name, rows in recordings.items()
    }


def _rows(path: Path) -> tuple[Body, dict[str, np.ndarray]]:
    """Return a table, and the rows of each recording."""
    state = path.stat()
    return _cached_rows(path, state.st_size, state.st_mtime_ns)


# The recordings of one table are read one after another; each must not cost the whole table.
@lru_cache(maxsize=1)
def _cached_rows(path: Path, *_: int) -> tuple[Body, dict[str, np.ndarray]]:
    table = _open(path)
    text = [
        index for index, name in enumerate(table.names) if name in ("recording", *TRACK_COLUMNS)
    ]
    if not len(body := table.body(text=text)):
        raise InputError(path, "it has a header but no rows", "Export it again")
    if "recording" not in table.names:
        return body, {"": np.arange(len(body))}
    codes, names = _factorize(
        body, "recording", lambda cell: unguard(cell.replace("\xa0", " ").strip())
    )
    if "" in names and len(names) > 1:
        line = body.text.index[np.argmax(codes == names.index(""))]
        raise InputError(path, f"row {line} names no recording", "Fill in every row")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return body, dict(zip(names, rows, strict=True))


def _factorize(
    body: Body, column: str, clean: Callable[[str], str]
) -> tuple[np.ndarray, list[str]]:
    """Return each row's index among a column's distinct values, and those values, cleaned."""
    import pandas as pd

    cells = body.text[body.names.index(column)]
    codes, names = pd.factorize(cells.map({cell: clean(cell) for cell in cells.unique()}))
    return codes, names.tolist()


def read_midline_csv(path: Path, recording: str = "") -> TracksFile:
    """Read a table's only recording, or the one named."""
    body, recordings = _rows(path)
    if len(recordings) == 1:
        _cached_rows.cache_clear()
        recording = recording or next(iter(recordings))
    if recording not in recordings:
        cause = f"it holds the recordings {some_of(list(recordings))}"
        raise InputError(path, cause, "Name one of them as `recording`")
    body, names = body[recordings[recording]] if len(recordings) > 1 else body, body.names

    def column(name: str) -> np.ndarray | None:
        if names.count(name) > 1:
            raise InputError(path, f"it has two columns named {name}", "Rename or delete one")
        return body.numbers([names.index(name)])[:, 0] if name in names else None

    points, centre, unit = _coordinate_columns(body)
    scale = _MICROMETRES.get(unit, 1)
    curves = body.numbers(points).reshape(len(body), -1, 2) * scale
    columns = {"midline": as_midlines(curves)}
    if centre:
        columns["centroid"] = body.numbers(centre) * scale
    if (flags := column("flags")) is not None:
        columns["flags"] = np.where((flags >= 0) & (flags <= sum(Flag)), flags, 0)
    track, notes = read_track_column(body)
    frame, fps, time_s = _clock(path, column("frame"), column("time_s"))
    tracks = rows_to_tracks(
        path,
        columns,
        track=track,
        frame=frame,
        time_s=time_s,
        unit="px" if unit == "px" else "um",
        space="image" if unit == "px" else "plate",
        refuse_repeats=True,
    )
    notes += few_points_note(curves.shape[1])
    return TracksFile(tracking=Tracking(tracks=tracks, time_s=time_s), fps=fps, notes=notes)


def read_track_column(body: Body) -> tuple[np.ndarray, list[str]]:
    """Return each row's track, and notes. Without a ``track`` column there is one animal."""
    column = next((name for name in TRACK_COLUMNS if name in body.names), None)
    if column is None:
        return np.ones(len(body), int), []
    codes, names = _factorize(
        body, column, lambda cell: re.sub(r"(?<=[0-9])[.,]0+$", "", tidy(cell))
    )
    for code, name in enumerate(names):
        if is_total(name):
            raise totals_error(body.path, body.text.index[np.argmax(codes == code)], name)
    numbers, notes = track_numbers(names)
    return numbers[codes], notes


def _coordinate_columns(table: Body) -> tuple[list[int], list[int], str]:
    """Return the columns of the points' x and y in turn, those of the centroid, and their unit."""
    found = [
        (int(match[2] or -1), match[1], match[3], index)
        for index, name in enumerate(table.names)
        if (match := _COORDINATE.fullmatch(name))
    ]
    units = {unit for _, _, unit, _ in found}
    if None in units or len(units) > 1:
        cause = "its coordinates have " + ("several units" if len(units) > 1 else "no unit")
        raise InputError(table.path, cause, "End all their names in _px, _um or _mm, as x0_px")
    column_of = {(point, axis): index for point, axis, _, index in found}
    if len(column_of) < len(found):
        raise InputError(table.path, "it names a coordinate twice", "Delete one of the columns")
    numbers = [point for point, _ in column_of if point >= 0]
    wanted = [(point, axis) for point in range(min(*numbers, 1), max(numbers) + 1) for axis in "xy"]
    if absent := [f"{axis}{point}" for point, axis in wanted if (point, axis) not in column_of]:
        cause = f"it has no column for {some_of(absent)}"
        raise InputError(table.path, cause, "Give x and y of every point")
    centre = [column_of[-1, axis] for axis in "xy" if (-1, axis) in column_of]
    return [column_of[key] for key in wanted], centre if len(centre) == 2 else [], units.pop()


def _clock(
    path: Path, frames: np.ndarray | None, times: np.ndarray | None
) -> tuple[np.ndarray, float | None, np.ndarray]:
    """Return each row's frame, the frame rate, and the time of every frame."""
    if times is not None and (abs(times) > MAX_MAGNITUDE).any():
        raise InputError(path, "a time is impossibly large", "Give time_s in seconds")
    if frames is None:
        if times is None or not np.isfinite(times).all():
            raise InputError(path, "a row has neither a frame nor a time", "Fill in time_s")
        distinct, frame = np.unique(times, return_inverse=True)
        return frame, *unrounded(distinct)
    frame = frame_numbers(path, frames)
    if times is None:
        return frame, None, frame_times(frame, None)
    timed = np.isfinite(times)
    known, rows = np.unique(frame[timed], return_index=True)
    stated = times[timed][rows]
    if len(known) < 2:
        return frame, None, frame_times(frame, None)
    if (still := np.diff(stated) <= 0).any():
        cause = f"time_s does not rise after frame {known[:-1][still][0]}"
        raise InputError(path, cause, "Give times with more decimals, or delete the column")
    filled = np.interp(np.arange(known[0], known[-1] + 1), known, stated)
    fps, even = unrounded(filled)
    assert fps is not None
    time_s = frame_times(frame, fps)
    time_s[: known[0]] += even[0] - time_s[known[0]]
    time_s[known[-1] :] += even[-1] - time_s[known[-1]]
    time_s[known[0] : known[-1] + 1] = even
    return frame, fps, time_s


MIDLINE_TABLE = FileFormat(
    "midline table", TABLE_SUFFIXES, header_test(_is_header), read_midline_csv
)
