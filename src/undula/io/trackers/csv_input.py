"""Other programs' tables, recognised by the names in their header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from undula.io.tabular.body import Body, read_body
from undula.io.tabular.cell_text import AMBIGUOUS_NUMBER, decimal_separator, is_word
from undula.io.tabular.grid import Grid, grids
from undula.model.errors import InputError

_BETWEEN_WORDS = re.compile(r'[\s"()\[\]_-]+')


@dataclass(frozen=True)
class CsvInput:
    """A table, the index of its header, and that row in lower case with ``_`` between words."""

    grid: Grid
    header: int
    names: list[str]

    def body(
        self, *, header_rows: int = 1, text: Sequence[int] = (), may_be_cut: bool = False
    ) -> Body:
        """Return the rows below the header, with the columns `text` as text."""
        grid, start = self.grid, self.header + header_rows
        rows = grid.head[start:]
        cells = [cell for row in rows for index, cell in enumerate(row[:200]) if index not in text]
        # Programs do not group thousands, so 12,345 has three decimals.
        has_comma = any("," in cell and AMBIGUOUS_NUMBER.fullmatch(cell) for cell in cells)
        decimal = decimal_separator(cells, grid.separator) or ("," if has_comma else ".")
        return read_body(
            grid, start=start, names=self.names, text=text, decimal=decimal, may_be_cut=may_be_cut
        )


def open_csv(path: Path, is_header: Callable[[list[str]], bool]) -> CsvInput | None:
    """Find the first row whose `CsvInput.names` are accepted by `is_header`."""
    state = path.stat()
    candidates = _possible_headers(path, state.st_size, state.st_mtime_ns)
    return next((table for table in candidates if is_header(table.names)), None)


def header_test(is_header: Callable[[list[str]], bool]) -> Callable[[Path], bool]:
    """Return a `FileFormat.matches` for the tables that have such a header."""
    return lambda path: open_csv(path, is_header) is not None


# Cached, because a table is opened for each format that it may be, and each of its recordings.
@lru_cache(maxsize=2)
def _possible_headers(path: Path, *_: int) -> list[CsvInput]:
    try:
        layouts = grids(path)
    except InputError:  # it is not text
        return []
    return [
        CsvInput(grid, index, [_BETWEEN_WORDS.sub("_", cell.lower()).strip("_") for cell in row])
        for grid in layouts
        for index, row in enumerate(grid.head)
        if any(map(is_word, row[:20]))
    ]
