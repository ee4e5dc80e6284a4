"""Small tables that people type, such as the study sheet, as rows of text."""

import csv
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import eq
from pathlib import Path
from typing import NamedTuple

from undula.io.tabular.cell_text import tidy
from undula.io.tabular.csv_files import unguard
from undula.io.tabular.grid import Grid, check_distinct, check_quotes, grids, split_rows, text_of
from undula.model.errors import InputError

MAX_BYTES = 50_000_000
MAX_CELLS = 5_000_000
MAX_ROWS = 1_048_576  # as in Excel


@dataclass
class Cells:
    """All the rows of a file, titles too, and the index of the header among them."""

    rows: list[list[str]]
    header: int = 0
    separator: str = ","


class NamedRow(NamedTuple):
    """A row's number as a spreadsheet shows it, and its non-empty cells by column name."""

    line: int
    cells: dict[str, str]


def read_cells(path: Path, is_key: Callable[[str], bool]) -> Cells | None:
    """Read the table whose header has a cell that `is_key` accepts; None if there is none."""
    headers = [
        (sum(map(bool, row)), grid, index)
        for grid in grids(path)
        for index, row in enumerate(grid.head)
        if any(map(is_key, row))
    ]
    if not headers:
        return None
    # A title may use the key word too, but the header is the wider row.
    _, grid, index = max(headers, key=lambda found: found[0])
    return Cells(all_rows(grid), index, grid.separator)


def all_rows(grid: Grid) -> list[list[str]]:
    """Return every row of a file in one layout, unless the file is too large for a sheet."""
    try:
        rows = split_rows(_limited_text(grid), grid.separator) if grid.sheet is None else grid.sheet
        return [[*map(unguard, row)] for row in rows]
    except csv.Error as error:
        raise InputError(grid.path, f"it is not a table ({error})", "Check its quotes") from None


def _limited_text(grid: Grid) -> str:
    if grid.path.stat().st_size <= MAX_BYTES:
        text = text_of(grid.path)
        if text.count("\n") <= MAX_ROWS and text.count(grid.separator) <= MAX_CELLS:
            return text
    raise InputError(
        grid.path,
        f"it is larger than a sheet may be ({MAX_BYTES // 10**6} MB, {MAX_ROWS:,} rows or "
        f"{MAX_CELLS:,} cells)",
        "Check that it is the right file, and delete unused rows and columns",
    )


def named_rows(path: Path, cells: Cells, column_name: Callable[[str], str]) -> list[NamedRow]:
    """Return the non-empty rows below the header."""
    column_name = cache(column_name)  # a file's name is repeated for each of its wells
    names = [column_name(cell) for cell in cells.rows[cells.header]]
    check_distinct(path, names)
    body, rows = cells.rows[cells.header + 1 :], []
    if not names[0] and _numbers_the_rows([row[0] for row in body if any(row)]):
        body = [["", *row[1:]] for row in body]
    for line, row in enumerate(body, cells.header + 2):
        if len(row) >= len(names) and all(map(eq, map(column_name, row), names)):
            continue  # the header again, where sheets were pasted together
        named = {}
        for index, text in enumerate(map(tidy, row)):
            if not text:
                continue
            if index >= len(names) or not names[index]:
                raise InputError(
                    path,
                    f"row {line} has {text!r} in a column without a header",
                    f"Give the column a name, or put quotes around values with {cells.separator!r}",
                )
            check_quotes(path, line, text, cells.separator, len(names))
            named[names[index]] = text
        if named:
            rows.append(NamedRow(line, named))
    return rows


def columns_of(rows: list[NamedRow]) -> dict[str, list[str]]:
    """Return the cells of each column, empty ones too."""
    names = dict.fromkeys(name for row in rows for name in row.cells)
    return {name: [row.cells.get(name, "") for row in rows] for name in names}


def set_columns(rows: list[NamedRow], columns: Mapping[str, Iterable[str]]) -> None:
    """Put the non-empty cells of columns into their rows."""
    for name, cells in columns.items():
        for row, cell in zip(rows, cells, strict=True):
            if cell:
                row.cells[name] = cell


def _numbers_the_rows(column: list[str]) -> bool:
    """Return whether a column is like the one that pandas and R write in front of a table."""
    return all(map(str.isdecimal, column)) and len({*column}) == len(column)
