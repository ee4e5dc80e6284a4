"""How a study sheet describes plates: in grids, in blocks of wells, or as tierpsytools does."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from undula.io.tabular.cell_text import NO_VALUE, cell_error, letters, tidy
from undula.io.tabular.cells import NamedRow, all_rows, named_rows, read_cells
from undula.io.tabular.column_roles import columns_meaning
from undula.io.tabular.grid import grids
from undula.io.tabular.sheet_headers import LABELS, names_files
from undula.model.errors import InputError
from undula.model.label_names import can_flag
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
_NAME_OF_PLATE = re.compile(
    r"(?i)(plate|p|day|run|rep|replicate|exp|experiment)[\W_]*(\d+|\b[a-z])(\W.*)?"
)
_TOP_OF_GRID = re.compile(r"(?i)^([^,]*,)?(1,2,3|A,B,C)(,|$)")
_GRID_REMEDY = "Type column numbers along the top, and two or more row letters down the left side"
_ONE_PLATE_A_MAP = (
    "Keep the maps of different plates in different files, and name those under `plate_map`"
)
_COLUMN_NUMBER = re.compile(r"0?([1-9]\d?)(\.0)?")
_FILE_NAME = re.compile(r"(?i)\S\.[a-z][a-z\d]{1,3}$")
_PHASE_IN_NAME = re.compile(r"(?<![a-z])(prestim|bluelight|poststim)(?![a-z])")


class PlateGrid(NamedTuple):
    """One label of each well, and the indices of the rows and columns that the grid takes up."""

    label: str
    cells: dict[str, str]
    rows: range
    columns: range
    heading: str


def grids_in(rows: list[list[str]], name: str = "") -> Iterator[PlateGrid]:
    """Yield the grids among rows of cells: numbers along the top, and letters down the side.

    Parameters
    ----------
    name
        The name of the worksheet, which may be that of its grid's label.
    """
    # Empty rows and columns only space a grid out.
    filled = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    found: list[PlateGrid] = []
    for position, (top, below) in enumerate(pairwise(filled)):
        for left, letter in enumerate(rows[below][: len(rows[top]) - 1]):
            # Within a grid, drugs called A and B start no other.
            if _row_number(letter) < 0 or any(top in g.rows and left in g.columns for g in found):
                continue
            if grid := _grid_at(rows, filled, position, left, name):
                found.append(grid)
                yield grid


def _grid_at(
    rows: list[list[str]], filled: list[int], position: int, left: int, name: str
) -> PlateGrid | None:
    """Return the grid whose corner is in the column `left` of the row ``filled[position]``."""

    def cell(row: int, column: int) -> str:
        return tidy(rows[row][column]) if row >= 0 and column < len(rows[row]) else ""

    top, first = filled[position : position + 2]
    if _row_number(cell(top, left)) >= 0:
        return None
    right = (at for at in range(left + 1, len(rows[top])) if cell(top, at) or cell(first, at))
    columns = _counting((at, _column_number(cell(top, at))) for at in right)
    below = (filled[at] for at in range(position + 1, len(filled)))
    lines = _counting((at, _row_number(cell(at, left))) for at in below)
    if len(columns) < 2 or len(lines) < 2:
        return None
    # Rows that name files are a table's, in which groups A and B may follow plate 1 of day 2.
    if all(any(map(_FILE_NAME.search, rows[row])) for row in (top, *lines)):
        return None
    cells = {
        well_name(lines[row], columns[column]): cell(row, column)
        for row in lines
        for column in columns
    }
    width = range(left, max(columns) + 1)
    label, start = cell(top, left), top
    if not _is_label_name(label):
        above = filled[position - 1] if position else -1
        title = [text for column in width if (text := cell(above, column))]
        # A line that stands apart is the grid's name only if it is a usual one.
        if any(map(_usual_label, title[:1])) or (len(title) == 1 and above == top - 1):
            label, start = title[0], above
        if not _is_label_name(label):
            label = name if _usual_label(name) else UNNAMED_GRID
    height = range(start, max(lines) + 1)
    return PlateGrid(_usual_label(label) or label, cells, height, width, label)


def _row_number(cell: str) -> int:
    """Return the row, counted from 0, that a cell such as ``B`` or ``Row B`` names; or -1."""
    letter = cell.strip().casefold().removeprefix("row ")
    found = position_of(f"{letter}1")
    return found[0] if found and letter.isalpha() else -1


def _column_number(cell: str) -> int:
    found = _COLUMN_NUMBER.fullmatch(cell)
    return int(found[1]) - 1 if found else -1


def _counting(numbers: Iterable[tuple[int, int]]) -> dict[int, int]:
    """Return the first indices and numbers, as long as these rise. Only later ones may skip."""
    found: dict[int, int] = {}
    last = -1
    for index, number in numbers:
        if number <= last or (len(found) == 1 and number > last + 1):
            break
        found[index] = last = number
    return found


def _is_label_name(text: str) -> bool:
    """Return whether text beside a grid says what its cells are, and not only of which plate."""
    return letters(text) not in _CORNERS and not _NAME_OF_PLATE.fullmatch(text)


def _usual_label(text: str) -> str:
    """Return the label that a name such as ``Genotype`` or ``Dose map`` stands for, if any."""
    text = re.sub(r"(?i)\b(plate )?(map|layout)\b", "", text).strip(" :")
    usual = (name for name in LABELS if columns_meaning(name, [text, text.removesuffix("s")]))
    return text if can_flag(text) else next(usual, "")


def read_plate_map(path: Path) -> dict[str, dict[str, str]]:
    """Return the cells of each well in all the grids of a file, by the grids' labels."""
    wells: dict[str, dict[str, str]] = defaultdict(dict)
    for layout in grids(path):
        if layout.sheet is None and not any(grids_in(layout.head)):
            continue
        rows = all_rows(layout)
        found = list(grids_in(rows, layout.name))
        if found and not any(names_files(cell) for row in layout.head for cell in row):
            _check_all_are_read(path, rows, found)
        for grid in found:
            for well, text in grid.cells.items():
                if grid.label in wells[well]:
                    cause = f"two grids give `{grid.label}` for well {well}"
                    remedy = f"Type each grid's label in its top left corner. {_ONE_PLATE_A_MAP}"
                    raise InputError(path, cause, remedy)
                wells[well] |= {grid.label: text} | _dose_unit(grid.heading)
    return dict(wells)


def _dose_unit(heading: str) -> dict[str, str]:
    """Return a label for the unit in a heading such as ``Dose (nM)``, as maps may differ in it."""
    unit = re.search(r"[(\[](.+)[)\]]", heading)
    return {"dose_unit": unit[1]} if unit and _usual_label(heading) == "dose" else {}


def _check_all_are_read(path: Path, rows: list[list[str]], found: list[PlateGrid]) -> None:
    """Refuse what is headed like a grid but is none, as its wells would lose their label."""
    for index, row in enumerate(rows):
        is_read = any(index in grid.rows for grid in found)
        if not is_read and _TOP_OF_GRID.search(",".join(filter(None, map(tidy, row)))):
            raise InputError(path, f"the grid in row {index + 1} cannot be read", _GRID_REMEDY)


def _listed_wells(path: Path) -> dict[str, dict[str, str]]:
    """Return the cells of each well in a plate map that has a row per well or block."""
    cells = read_cells(path, lambda cell: _usual_label(cell) == "well")
    if cells is None:
        raise InputError(path, "it has no grid of wells and no `well` column", _GRID_REMEDY)
    header = [*map(tidy, cells.rows[cells.header])]
    usual = {alike[0]: name for name in LABELS if (alike := columns_meaning(name, header))}
    unit = _dose_unit(next((cell for cell, name in usual.items() if name == "dose"), ""))
    wells: dict[str, dict[str, str]] = {}
    for line, labels in named_rows(path, cells, lambda cell: usual.get(tidy(cell), tidy(cell))):
        if "well" not in labels:
            raise InputError(path, f"row {line} has labels but no well", "Fill in its `well`")
        labels.update(unit)
        for well in map(plain_well, wells_in_range(labels.pop("well"))):
            if wells.setdefault(well, labels) != labels:
                raise InputError(path, f"several rows describe well {well}", _ONE_PLATE_A_MAP)
    return wells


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
        return read_plate_map(file) or _listed_wells(file)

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
