"""The `file` column of a study sheet, and rows that name no file."""

import os
import re
from pathlib import Path

from undula.io.tabular.cell_text import NO_VALUE, cell_error, is_total, letters, totals_error
from undula.io.tabular.cells import NamedRow
from undula.model.errors import InputError

_ANY_UNIT = re.compile(
    r"(?i)[nuµμm][mgl](/\w+)?|px/\w+|(frames|1)/s|fps|hz|m?s|sec(onds)?|min(utes)?|h(ours)?"
    r"|d(ays)?|°c|%|units?|\(.+\)|\[.+\]"
)
_IN_PLACE_OF_A_FILE = NO_VALUE | {"unit", "units", "name", "path", "text"}
_FOLDER_HEADERS = frozenset({"folder", "foldername", "subfolder", "directory", "dir"})
_MAX_NAME = 255


def check_files(path: Path, rows: list[NamedRow]) -> None:
    """Make sure that each row has a file. The wells of a plate may share one that is typed once."""
    above: dict[str, str] = {}
    for row in rows:
        first, file = next(iter(row.cells.values())), row.cells.get("file")
        # A video may itself be called "total", and a sheet may leave out its suffix.
        if is_total(first) and file in (None, first) and not _lies_beside(path, file):
            raise totals_error(path, row.line, first)
        if file is None and "well" in row.cells and "well" in above:
            file = above["file"]
        if row is rows[0] and _holds_units(row):
            cause = f"row {row.line} holds the columns' units, and no recording"
            remedy = "Delete it, and put the units in the headers, as in `dose (mM)`"
            raise InputError(path, cause, remedy)
        if file is None:
            raise InputError(path, f"row {row.line} has labels but no file", "Fill in its `file`")
        if "\0" in file or max(map(len, re.split(r"[/\\]", file))) > _MAX_NAME:
            raise cell_error(path, "file", row.line, file[:60], "Give the path of a file")
        # Windows puts quotes around a path that is copied.
        row.cells["file"] = file.strip('"').replace("\\", "/")
        above = row.cells


def join_folders(path: Path, rows: list[NamedRow]) -> None:
    """Put each file in the folder that another column names, if it is there or its name recurs."""
    names = dict.fromkeys(name for row in rows for name in row.cells)
    if not (column := next((name for name in names if letters(name) in _FOLDER_HEADERS), None)):
        return
    locations = {(row.cells["file"], row.cells.get(column)) for row in rows}
    names_recur = len(locations) > len({file for file, _ in locations})
    for row in (each for each in rows if column in each.cells and "/" not in each.cells["file"]):
        folder = row.cells[column].strip('"').replace("\\", "/").rstrip("/")
        file = f"{folder}/{row.cells['file']}"
        if "\0" not in file and (names_recur or os.path.exists(path.parent / file)):  # noqa: PTH110
            row.cells["file"] = file


def _holds_units(row: NamedRow) -> bool:
    """Return whether a row has a unit such as ``(mM)``, and neither a number nor a file's name."""
    cells = [text.strip("()[] ") for text in row.cells.values()]
    has_file = row.cells.get("file", "").strip("()[] ").casefold() not in _IN_PLACE_OF_A_FILE
    has_number = any(text[:1].isdigit() for text in cells)
    return not (has_file or has_number) and any(map(_ANY_UNIT.fullmatch, row.cells.values()))


def _lies_beside(sheet: Path, name: str | None) -> bool:
    others = (path for path in sheet.parent.iterdir() if path != sheet)
    return name is not None and any(path.stem.casefold() == name.casefold() for path in others)
