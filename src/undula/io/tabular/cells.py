"""Small tables as rows of text, read and written so that text stays text."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from undula.io.tabular.csv_files import (  # noqa: F401
    byte_order_mark,
    encode_numbers,
    encode_rows,
    guard,
    unguard,
    write_cells,
)
from undula.io.tabular.grid import grids, text_of
from undula.model.errors import InputError

MAX_BYTES = 50_000_000
MAX_CELLS = 5_000_000
MAX_ROWS = 1_048_576  # as in Excel


@dataclass
class Cells:
    """The rows of a spreadsheet, and which of them is the header."""

    rows: list[list[str]]
    header: int = 0
    separator: str = ","


def read_cells(path: Path, is_key: Callable[[str], bool]) -> Cells | None:
    """Read the table whose header has a cell that `is_key` accepts; None if there is none."""
    # A title may use the key word too, but the header is the wider row.
    headers = [
        (sum(map(bool, row)), grid, place)
        for grid in grids(path)
        for place, row in enumerate(grid.head)
        if any(map(is_key, row))
    ]
    if not headers:
        return None
    _, grid, place = max(headers, key=lambda found: found[0])
    rows = grid.sheet or grid.rows(_bounded_text(path, grid.separator))
    return Cells([[*map(unguard, row)] for row in rows], place, grid.separator)


def _bounded_text(path: Path, separator: str) -> str:
    if path.stat().st_size <= MAX_BYTES:
        text = str(text_of(path))
        if max(map(text.count, "\r\n")) <= MAX_ROWS and text.count(separator) <= MAX_CELLS:
            return text
    raise InputError(
        path,
        f"it is larger than a sheet may be ({MAX_BYTES // 10**6} MB, {MAX_ROWS:,} rows or "
        f"{MAX_CELLS:,} cells)",
        "Check that it is the right file, and delete unused rows and columns",
    )
