"""Tierpsy's summary tables: a file of features, and a partner that names the recordings."""

import csv
import datetime
import io
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from undula.io.atomic import write_bytes
from undula.io.names import recording_stem
from undula.io.tabular.cell_text import MISSING, tidy
from undula.io.tabular.csv_files import encode_numbers, encode_rows
from undula.io.tabular.grid import text_of
from undula.io.trackers.csv_input import CsvInput, open_csv
from undula.model.errors import InputError
from undula.model.profiles import Profiles

_LABELS = {
    "file_id": "file_id",
    "i_fold": "fold",
    "worm_index": "track",
    "n_skeletons": "midlines",
    "well_name": "well",
    "is_good_well": "is_good_well",
}
_FULL_WORDS = {"vel": "velocity", "ang": "angular", "rel": "relative", "iqr": "IQR"}
_UNIT_COMMENT = "# LENGTH UNIT"


class SummaryRow(NamedTuple):
    """The features of one well, or of a whole recording if `well` is None."""

    midlines: int
    well: str | None
    values: np.ndarray
    is_good: bool = True


def _is_header(names: list[str]) -> bool:
    """Return whether a row is the header of either file of a pair."""
    return "file_id" in names


def _pair(path: Path) -> tuple[Path, Path]:
    # The partner's path in the comments is that of the computer which wrote it.
    features = path.with_name(path.name.replace("filenames_", "features_", 1))
    filenames = path.with_name(path.name.replace("features_", "filenames_", 1))
    if "filenames_" in path.name:
        filenames = path
    if features == filenames:
        cause = "its name has neither features_ nor filenames_, so its partner is unknown"
        raise InputError(path, cause, "Give both files their original names")
    for needed in (path, features, filenames):
        if not needed.is_file():
            raise InputError(needed, "there is no such file", "Keep the pair in one folder")
    return features, filenames


def is_summary_pair(path: Path) -> bool:
    """Return whether a file is named as one of a pair, and its partner lies beside it."""
    try:
        return open_csv(_pair(path)[1], _is_header) is not None
    except InputError:
        return False


def _open(path: Path) -> CsvInput:
    if (table := open_csv(path, _is_header)) is None:
        cause = "it has no file_id column: it is no Tierpsy summary, or no video gave any rows"
        raise InputError(path, cause, "Make the summary again in Tierpsy")
    return table


def read_summary_pair(path: Path) -> Profiles:
    """Read a pair, given either file. Units are left for the catalogue to fill in."""
    features, filenames = map(_open, _pair(path))
    names = features.names
    labelled = {label: names.index(name) for name, label in _LABELS.items() if name in names}
    body = features.body(text=list(labelled.values()))
    others = [index for index, name in enumerate(names) if name and name not in _LABELS]
    # A column of words that someone added, such as a strain, is a label too.
    added = [index for index in others if index in body.text and _is_text(body.text[index])]
    measured = sorted({*others} - {*added})
    labels = pd.DataFrame({label: body.text[index] for label, index in labelled.items()})
    labels = labels.map(lambda cell: re.sub(r"[.,]0+$", "", cell.strip()))
    if "midlines" in labelled:
        counts = body.numbers([labelled["midlines"]])[:, 0]
        labels["midlines"] = [f"{count:.0f}" if np.isfinite(count) else "" for count in counts]
    for index in added:
        labels[names[index]] = body.text[index]
    files = _files(filenames)
    if unlisted := sorted(set(labels["file_id"]) - set(files)):
        cause = f"it does not list the file_id {unlisted[0]!r} of {features.grid.path.name}"
        raise InputError(filenames.grid.path, cause, "Give the two files of one summary")
    ids = _recording_ids({key: file for key, (file, _) in files.items()})
    labels = labels.drop(columns=["recording", "file"], errors="ignore")
    labels.insert(0, "recording", labels["file_id"].map(ids))
    labels.insert(1, "file", [files[key][0] for key in labels["file_id"]])
    comments = {row[0].strip(): row[1:] for row in filenames.grid.head[: filenames.header] if row}
    if interval := comments.get("# TIME WINDOW INTERVAL(S) [START END]"):
        window = [", ".join(filter(None, interval)), *comments.get("# TIME UNITS", [])[:1]]
        labels["window"] = " ".join(window)
    labels["is_good"] = [files[key][1] for key in labels["file_id"]]
    labels["length_unit"] = (comments.get(_UNIT_COMMENT) or ["unknown"])[0]
    columns = [
        "_".join(_FULL_WORDS.get(word, word) for word in names[index].split("_"))
        for index in measured
    ]
    values = pd.DataFrame(body.numbers(measured), columns=columns, copy=False)
    return Profiles(labels.astype(str).reset_index(drop=True), values, {})


def _is_text(cells: pd.Series) -> bool:
    words = [cell for cell in set(cells) if tidy(cell).casefold() not in MISSING]
    return bool(words) and all(re.match(r"\s*[^\W\d]", cell) for cell in words)


def _files(table: CsvInput) -> dict[str, tuple[str, str]]:
    """Return the path and ``is_good`` of each ``file_id``."""
    separator, text = table.grid.separator, io.StringIO(text_of(table.grid.path))
    rows = list(csv.reader(text, delimiter=separator))[table.header + 1 :]
    files = {}
    for row in rows:
        while row and not row[-1].strip():
            row.pop()
        # Paths are not quoted, so one with a comma takes several cells.
        if len(row) >= 3:
            path = separator.join(row[1:-1]).strip()
            files[row[0].strip()] = path, row[-1].strip().capitalize()
    return files


def _recording_ids(files: dict[str, str]) -> dict[str, str]:
    """Name recordings after their files, with as many folders as tell them all apart."""
    parts = {}
    for key, file in files.items():
        path = PureWindowsPath(file)  # which understands both kinds of slash
        stem = recording_stem(path.name)
        folders = [name for name in path.parent.parts[bool(path.anchor) :] if name != "Results"]
        parts[key] = folders if stem == "metadata" and folders else [*folders, stem]
    for depth in range(1, 5):
        ids = {key: "_".join(own[-depth:]) for key, own in parts.items()}
        if len(set(ids.values())) == len(ids):
            return ids
    return {key: f"{own[-1]}_{key}" for key, own in parts.items()}


def write_summary_pair(
    files: Sequence[Path],
    summaries: Sequence[Sequence[SummaryRow]],
    *,
    folder: Path,
    names: Sequence[str],
    length_unit: str,
) -> list[Path]:
    """Write a pair into `folder`, given the rows of each of the `files`."""
    ending = f"summary_tierpsy_plate_{datetime.datetime.now():%Y%m%d_%H%M%S}.csv"
    features, filenames = (folder / f"{kind}_{ending}" for kind in ("features", "filenames"))
    rows = [(index, row) for index, own in enumerate(summaries) for row in own]
    width = 4 if any(row.well for _, row in rows) else 2
    header = [*["file_id", "n_skeletons", "well_name", "is_good_well"][:width], *names]
    labels = (
        [str(index), f"{row.midlines}.0", row.well or "n/a", str(row.is_good)]
        for index, row in rows
    )
    starts = encode_rows(row[:width] for row in labels)
    numbers = encode_numbers(np.array([row.values for _, row in rows], np.float32)) if rows else []
    lines = encode_rows([["# FILENAMES SUMMARY FILE", str(filenames.resolve())], header])
    lines += map(b",".join, zip(starts, numbers, strict=True))
    write_bytes(features, b"\n".join(lines) + b"\n")
    listing = [
        ["# FEATURE SUMMARIES FILE", str(features.resolve())],
        ["# TIERPSY_VERSION", "undula"],
        ["# SUMMARY_TYPE", "tierpsy_plate"],
        ["# SELECTED FEATURES", "all"],
        [_UNIT_COMMENT, length_unit],
        ["file_id", "filename", "is_good"],
    ]
    # Scripts read these tables with "#" as the start of a comment, which only quotes switch off.
    quoted = (str(file.resolve()).replace('"', '""') for file in files)
    lines = encode_rows(listing)
    lines += [
        f'{index},"{file}",True'.encode(errors="replace") for index, file in enumerate(quoted)
    ]
    write_bytes(filenames, b"\n".join(lines) + b"\n")
    return [features, filenames]
