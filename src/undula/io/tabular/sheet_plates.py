"""How a study sheet describes plates: in grids, in blocks of wells, or as tierpsytools does."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from undula.io.tabular.cell_text import NO_VALUE, cell_error, letters, tidy
from undula.io.tabular.cells import NamedRow, all_rows
from undula.io.tabular.column_roles import columns_meaning
from undula.io.tabular.grid import grids
from undula.io.tabular.sheet_headers import LABELS
from undula.model.errors import InputError
from undula.model.plates import (
    IN_PICTURE,
    ROTATIONS,
    plain_well,
    position_of,
    well_name,
    wells_in_range,
)
from undula.model.wording import counted

MAX_WELL_ROWS = 1_048_576

UNNAMED_GRID = "group"
_CORNERS = frozenset({"", "row", "rows", "well", "wells", "rowcolumn", "rowcol"})
_COLUMN_NUMBER = re.compile(r"0?([1-9]\d?)(\.0)?")
_FILE_NAME = re.compile(r"(?i)\S\.[a-z][a-z\d]{1,3}$")
_PHASE_IN_NAME = re.compile(r"(?<![a-z])(prestim|bluelight|poststim)(?![a-z])")


class PlateGrid(NamedTuple):
    """One label of each well, and the indices of the rows of cells that the grid takes up."""

    label: str
    cells: dict[str, str]
    rows: range


def grids_in(rows: list[list[str]]) -> Iterator[PlateGrid]:
    """Yield the grids among rows of cells: numbers along the top, and letters down the side."""
    # Empty rows and columns only space a grid out.
    filled = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    for position, (top, below) in enumerate(pairwise(filled)):
        for left, letter in enumerate(rows[below][: len(rows[top]) - 1]):
            if position_of(f"{letter.strip()}1") and (
                grid := _grid_at(rows, filled, position, left)
            ):
                yield grid


def _grid_at(
    rows: list[list[str]], filled: list[int], position: int, left: int
) -> PlateGrid | None:
    """Return the grid whose corner is in the column `left` of the row ``filled[position]``."""

    def cell(row: int, column: int) -> str:
        return tidy(rows[row][column]) if row >= 0 and column < len(rows[row]) else ""

    def row_number(row: int) -> int:
        found = position_of(f"{cell(row, left)}1")
        return found[0] if found and cell(row, left).isalpha() else -2

    def column_number(column: int) -> int:
        found = _COLUMN_NUMBER.fullmatch(cell(top, column))
        return int(found[1]) - 1 if found else -2

    top = filled[position]
    if row_number(top) >= 0:
        return None
    first = filled[position + 1]
    right = (at for at in range(left + 1, len(rows[top])) if cell(top, at) or cell(first, at))
    columns = _consecutive(right, column_number)
    lines = _consecutive((filled[at] for at in range(position + 1, len(filled))), row_number)
    if len(columns) < 2 or len(lines) < 2:
        return None
    # Rows that name files are a table's, in which groups A and B may follow plate 1 of day 2.
    if all(any(map(_FILE_NAME.search, rows[row])) for row in (top, *lines)):
        return None
    cells = {
        well_name(row_number(row), column_number(column)): cell(row, column)
        for row in lines
        for column in columns
    }
    label, start = cell(top, left), top
    if letters(label) in _CORNERS:
        title = [text for column in range(left, columns[-1] + 1) if (text := cell(top - 1, column))]
        label, start = (title[0], top - 1) if len(title) == 1 else (UNNAMED_GRID, top)
    label = next((name for name in LABELS if columns_meaning(name, [label])), label)
    return PlateGrid(label, cells, range(start, lines[-1] + 1))


def _consecutive(indices: Iterable[int], number_of: Callable[[int], int]) -> list[int]:
    """Return the first of `indices`, for as long as their numbers count up from 0 or more."""
    found: list[int] = []
    for index in indices:
        if number_of(index) < 0 or (found and number_of(index) != number_of(found[-1]) + 1):
            break
        found.append(index)
    return found


def read_plate_map(path: Path) -> dict[str, dict[str, str]]:
    """Return the cells of each well in all the grids of a file, by the grids' labels."""
    wells: dict[str, dict[str, str]] = defaultdict(dict)
    for layout in grids(path):
        if layout.sheet is None and not any(grids_in(layout.head)):
            continue
        for grid in grids_in(all_rows(layout)):
            for well, text in grid.cells.items():
                if grid.label in wells[well]:
                    cause = f"two grids give `{grid.label}` for well {well}"
                    remedy = (
                        "Type each grid's label in its top left corner. Keep the maps of different "
                        "plates in different files, and name those under `plate_map`"
                    )
                    raise InputError(path, cause, remedy)
                wells[well][grid.label] = text
    return dict(wells)


def with_a_row_per_well(
    path: Path, rows: list[NamedRow], own_map: dict[str, dict[str, str]]
) -> list[NamedRow]:
    """Expand blocks such as ``E5-H8``, and add the labels of each row's plate map.

    Parameters
    ----------
    own_map
        The grids in the sheet itself, which apply to the rows that name no `plate_map`.
    """

    @cache
    def named_map(name: str) -> dict[str, dict[str, str]]:
        file = path.parent / name.strip('"').replace("\\", "/")
        if not (wells := read_plate_map(file)):
            remedy = "Type column numbers along the top, and row letters down the left side"
            raise InputError(file, "it has no grid of wells", remedy)
        return wells

    files_with_wells = {row.cells["file"] for row in rows if "well" in row.cells}
    expanded = []
    for line, cells in rows:
        plate_map = named_map(cells.pop("plate_map")) if "plate_map" in cells else own_map
        if "well" in cells:
            wells = wells_in_range(cells["well"])
        else:
            wells = [] if cells["file"] in files_with_wells else list(plate_map)
        for well in wells:
            mapped = {
                name: text for name, text in plate_map.get(plain_well(well), {}).items() if text
            }
            expanded.append(NamedRow(line, cells | mapped | {"well": well}))
        if not wells:
            expanded.append(NamedRow(line, cells))
        if len(expanded) > MAX_WELL_ROWS:
            cause = f"it describes over {MAX_WELL_ROWS:,} wells"
            raise InputError(path, cause, "Split the study")
    return expanded


def take_printed_names(rows: list[NamedRow]) -> None:
    """Where a sheet names wells both in the picture and on the plate, put the latter in `well`."""
    names = {name for row in rows for name in row.cells}
    column = next((name for name in names if letters(name) == "wellname"), None)
    if column is None or IN_PICTURE in names:
        return
    both = [row.cells for row in rows if "well" in row.cells and column in row.cells]
    positions = [(position_of(cells["well"]), position_of(cells[column])) for cells in both]
    if all(map(all, positions)) and any(seen != printed for seen, printed in positions):
        for cells in both:
            cells[IN_PICTURE], cells["well"] = cells["well"], cells[column]


def check_rotations(path: Path, rows: list[NamedRow]) -> None:
    """Give all the wells of a file the one `rotation` that any of them states."""
    stated: dict[str, str] = {}
    wells = [row for row in rows if "well" in row.cells]
    for line, cells in wells:
        text = cells.pop("rotation", "")
        if text.casefold() in NO_VALUE:
            continue
        degrees = ROTATIONS.get(re.sub(r"(\.0+)? ?(°|deg(rees)?)?$", "", text, count=1))
        if degrees is None:
            remedy = "Give 0, 90, 180 or 270: how far the plate is turned clockwise in the picture"
            raise cell_error(path, "rotation", line, text, remedy)
        if stated.setdefault(cells["file"], str(degrees)) != str(degrees):
            cause = f"the rows of {cells['file']} differ in `rotation`"
            raise InputError(path, cause, "Make them the same")
    for _, cells in wells:
        if cells["file"] in stated:
            cells["rotation"] = stated[cells["file"]]


def without_unrecorded_wells(path: Path, rows: list[NamedRow]) -> tuple[list[NamedRow], list[str]]:
    """Leave out the rows for which tierpsytools found no video, with a warning."""
    kept = [row for row in rows if row.cells.get("file", "").casefold() not in NO_VALUE]
    if len(kept) == len(rows):
        return rows, []
    skipped = counted(len(rows) - len(kept), "row")
    return kept, [f"{path.name}: skipped {skipped} without an `imgstore_name`."]


def add_phases(rows: list[NamedRow], *, from_names: bool) -> None:
    """Give rows a `phase` from tierpsytools' `bluelight` column, or else from the stores' names."""
    if any("phase" in row.cells for row in rows):
        return
    for _, cells in rows:
        in_name = _PHASE_IN_NAME.findall(cells["file"]) if from_names else []
        if _PHASE_IN_NAME.fullmatch(cells.get("bluelight", "")):
            cells["phase"] = cells["bluelight"]
        elif in_name:
            cells["phase"] = in_name[-1]
