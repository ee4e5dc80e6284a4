"""A table of named circles, rectangles and polygons, in pixels of the image."""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from undula.io.tabular.cell_text import (
    NO_VALUE,
    cell_error,
    is_total,
    letters,
    number_in,
    tidy,
    totals_error,
)
from undula.io.tabular.cells import NamedRow, named_rows, read_cells
from undula.model.errors import InputError
from undula.posture.angles import as_complex, cross

LAWN = "lawn"
MAX_CORNERS = 2_000
MAX_NAMES = 400

_NUMBERS = {
    "circle": ("x", "y", "radius"),
    "rectangle": ("x", "y", "width", "height"),
    "polygon": ("x", "y"),
    "none": (),
}
_MEASURES = ("x", "y", "radius", "width", "height")
_SPELLINGS = (
    {name: name for name in ("name", "shape", "file", "part", "recording")}
    | {name + unit: name for name in _MEASURES for unit in ("", "px", "pixels")}
    | {"region": "name", "regionname": "name", "filename": "file", "video": "file", "r": "radius"}
)
_CIRCLE_CORNERS = 180
_MAX_PX = 1e6


@dataclass(frozen=True)
class Shape:
    """One shape of a region.

    Attributes
    ----------
    file
        The recording or folder for which it holds, as typed; empty for all.
    numbers
        What `outline_of` needs; none where the table says that there is no such region.
    """

    name: str
    file: str
    line: int
    kind: str
    numbers: list[float]


def outline_of(kind: str, numbers: list[float]) -> np.ndarray:
    """Return a shape's corners, (n, 2)."""
    if kind == "circle":
        x, y, radius = numbers
        angle = np.linspace(0, 2 * np.pi, _CIRCLE_CORNERS, endpoint=False)
        return np.column_stack([x + radius * np.cos(angle), y + radius * np.sin(angle)])
    if kind == "rectangle":
        x, y, width, height = numbers
        return np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    return np.reshape(numbers, (-1, 2))


def read_regions(path: Path) -> list[Shape]:
    """Read a row per circle or rectangle, and a row per corner of a polygon."""
    cells = read_cells(path, lambda cell: _column_name(cell) == "shape")
    if cells is None:
        remedy = "Give the columns name, shape, x, y, and radius or width and height"
        raise InputError(path, "it has no `shape` column", remedy)
    rows = [_checked(path, row) for row in named_rows(path, cells, _column_name)]
    shapes = []
    for (name, file, kind, _), members in groupby(rows, _identity):
        own = list(members)
        numbers = [_numbers(path, row, kind, cells.separator == ";") for row in own]
        if kind == "polygon":
            _check_polygon(path, own[0].line, np.array(numbers))
            numbers = [[value for corner in numbers for value in corner]]
        shapes += [
            Shape(name, file, row.line, kind, each) for row, each in zip(own, numbers, strict=False)
        ]
    if not shapes:
        raise InputError(path, "it has no region", "Add a row for each below the header")
    if len({shape.name for shape in shapes}) > MAX_NAMES:
        raise InputError(path, f"it names over {MAX_NAMES} regions", "Name fewer")
    return shapes


def _column_name(cell: str) -> str:
    return _SPELLINGS.get(letters(cell), tidy(cell))


def _checked(path: Path, row: NamedRow) -> NamedRow:
    """Return the row with its name as part of a feature's name, and its shape in lower case."""
    kind = row.cells.get("shape", "").casefold()
    if kind not in _NUMBERS:
        first = next(iter(row.cells.values()))
        if is_total(first):
            raise totals_error(path, row.line, first)
        raise cell_error(path, "shape", row.line, kind, "Give circle, rectangle, polygon or none")
    if not (name := region_name(row.cells.get("name", ""))):
        remedy = "Name the region in letters and digits"
        raise cell_error(path, "name", row.line, row.cells.get("name", ""), remedy)
    return NamedRow(row.line, row.cells | {"name": name, "shape": kind})


def region_name(text: str) -> str:
    """Return a name as it appears in a feature's name; empty if it cannot."""
    # A sign would be lost in a column's name, and with it the difference between +NaCl and -NaCl.
    has_sign = re.search(r"[+<>]|^[-−–]|[-−–]$", text)
    return "" if has_sign else re.sub(r"\W+", "_", text.lower()).strip("_")


def _identity(row: NamedRow) -> tuple[str, str, str, str]:
    cells = row.cells
    file = cells.get("file", cells.get("recording", "")).replace("\\", "/")
    file = "" if file.casefold() in NO_VALUE else file
    return cells["name"], file, cells["shape"], cells.get("part", "")


def _numbers(path: Path, row: NamedRow, kind: str, decimal_comma: bool) -> list[float]:
    numbers = []
    for column in _MEASURES:
        text = row.cells.get(column, "").casefold()
        if column not in _NUMBERS[kind]:
            if text not in NO_VALUE | {"0"}:
                remedy = f"Leave it empty where the shape is {kind}"
                raise cell_error(path, column, row.line, text, remedy)
            continue
        value = number_in(path, column, row.line, text, unit="px", decimal_comma=decimal_comma)
        lowest = -_MAX_PX if column in ("x", "y") else 0
        if not lowest < value < _MAX_PX:
            remedy = f"Give a {kind} its {', '.join(_NUMBERS[kind])} in pixels, with sizes above 0"
            raise cell_error(path, column, row.line, text, remedy)
        numbers.append(value)
    return numbers


def sides_cross(corners: np.ndarray) -> bool:
    """Return whether two sides of a polygon cross."""
    start = as_complex(corners)
    ends = cross((np.roll(start, -1) - start)[:, None], start - start[:, None])
    straddles = ends * np.roll(ends, -1, axis=1) < -1e-6
    return bool((straddles & straddles.T).any())


def has_area(corners: np.ndarray) -> bool:
    """Return whether a polygon encloses anything."""
    start = as_complex(corners)
    return bool(abs(cross(start, np.roll(start, -1) - start).sum()) > 1e-6)


def _check_polygon(path: Path, line: int, corners: np.ndarray) -> None:
    what = f"the polygon from row {line}"
    if len(corners) > MAX_CORNERS:
        raise InputError(path, f"{what} has over {MAX_CORNERS:,} corners", "Give fewer")
    if sides_cross(corners):
        remedy = "List its corners in order; give two polygons of one name each its own `part`"
        raise InputError(path, f"the sides of {what} cross", remedy)
    if not has_area(corners):
        remedy = "Give three or more corners, in consecutive rows"
        raise InputError(path, f"{what} encloses nothing", remedy)
