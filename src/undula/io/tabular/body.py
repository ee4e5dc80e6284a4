"""The rows below a table's header, read by pandas as numbers and text."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from undula.io.tabular.cell_text import (
    AMBIGUOUS_NUMBER,
    NUMBER,
    ambiguity_remedy,
    cell_error,
    read_numbers,
    tidy,
)
from undula.io.tabular.grid import Grid, check_quotes, text_of
from undula.model.errors import InputError
from undula.model.limits import check_table_size

if TYPE_CHECKING:
    import pandas as pd


_USUAL_MISSING = ("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "#DIV/0!")


@dataclass(frozen=True, eq=False)
class Body:
    """A table's non-empty rows, as data frames indexed by line number and column position.

    Attributes
    ----------
    text
        The columns that were requested as text, or that hold more than plain numbers.
    values
        The columns that were not requested as text. Those that are also in `text` are NaN.
    """

    path: Path
    names: Sequence[str]
    decimal: str
    text: pd.DataFrame
    values: pd.DataFrame

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, text=self.text.iloc[rows], values=self.values.iloc[rows])

    def numbers(
        self, columns: Sequence[int], *, remedy: str = "Write a number, or leave the cell empty"
    ) -> np.ndarray:
        """Return these columns as (rows, columns) floats, and refuse a cell that is no number."""
        values = np.array(self.values.reindex(columns=columns), float, order="C")
        for index in np.flatnonzero(np.isin(columns, self.text.columns)).tolist():
            cells = self.text[columns[index]]
            values[:, index], invalid = read_numbers(cells.tolist(), self.decimal)
            if invalid:
                line, cell = cells.index[invalid[0]], tidy(cells.iloc[invalid[0]])[:40]
                if AMBIGUOUS_NUMBER.fullmatch(cell):
                    remedy = ambiguity_remedy(cell, self.decimal)
                raise cell_error(self.path, self.names[columns[index]], line, cell, remedy)
        return values


def read_body(
    grid: Grid,
    *,
    start: int,
    names: Sequence[str],
    text: Sequence[int],
    decimal: str,
    may_be_cut: bool = False,
) -> Body:
    """Read the rows from index `start` on.

    Parameters
    ----------
    text
        The columns to keep as text.
    decimal
        The decimal separator; empty if it is unknown, so that ``1.200`` is refused.
    may_be_cut
        Accept an incomplete last row.
    """
    import pandas as pd

    content = _numbered_csv(grid, names, may_be_cut=may_be_cut)
    numeric = sorted({*range(len(names))} - {*text})
    parsed = _read_csv(grid, content, start, decimal=decimal or ".", na_values=_USUAL_MISSING)
    is_number = [bool(decimal) and dtype.kind in "iuf" for dtype in parsed.dtypes]
    plain = [column for column in numeric if is_number[column]]
    values = pd.DataFrame(parsed[plain].to_numpy(float), parsed.index, plain, copy=False)
    # The other columns are read again, so that a strain called NA and a dose of 0.10 stay as typed.
    others = parsed.columns.difference(plain).tolist()
    cells = parsed[[]]
    if others:
        cells = _read_csv(grid, content, start, usecols=others, dtype=object, na_filter=False)
    is_filled = values.notna().to_numpy().any(axis=1)
    for column, typed in cells.items():
        is_filled |= np.array([bool(cell.strip()) for cell in typed.tolist()], bool)
        _check_column(grid, names, column, typed)
    cells = cells.loc[:, cells.columns < len(names)]
    return Body(grid.path, names, decimal, cells, values.reindex(columns=numeric))[is_filled]


def _numbered_csv(grid: Grid, names: Sequence[str], *, may_be_cut: bool) -> bytes:
    """Return the file as UTF-8 CSV, below a line that numbers the columns of its widest row."""
    if grid.sheet is None:
        text = text_of(grid.path)
    else:
        csv.writer(buffer := io.StringIO()).writerows(grid.sheet)
        text = buffer.getvalue()
    lines = text.split("\n")
    width = max(len(names), 1 + max(line.count(grid.separator) for line in lines))
    check_table_size(grid.path, rows=len(lines), columns=width, size_bytes=len(text))
    last = lines[-1].split(grid.separator)
    if not may_be_cut and len(last) < sum(map(bool, names)) and any(map(NUMBER.fullmatch, last)):
        cause = "it is cut short in its last row"
        raise InputError(grid.path, cause, "Copy it again from its source")
    header = grid.separator.join(map(str, range(width)))
    return f"{header}\n{text}".encode()


def _read_csv(grid: Grid, content: bytes, start: int, **options: Any) -> pd.DataFrame:
    import pandas as pd

    try:
        # A column that changes type part of the way down is read again as text.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                io.BytesIO(content),
                sep=grid.separator,
                skiprows=range(1, start + 1),
                skipinitialspace=True,
                skip_blank_lines=False,
                index_col=False,
                keep_default_na=False,
                **options,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        detail = str(error).rpartition("error: ")[2].strip(".\n ")
        cause = f"its rows do not fit its header ({detail})"
        raise InputError(grid.path, cause, "Check the separators and quotes") from None
    frame.index, frame.columns = frame.index + start + 1, frame.columns.astype(int)
    return frame


def _check_column(grid: Grid, names: Sequence[str], column: int, cells: pd.Series) -> None:
    """Refuse a quote that is not closed, and any cell to the right of the header."""
    joined = "".join(cells.tolist())
    if grid.sheet is None and "\n" in joined:
        for line, cell in cells.items():
            check_quotes(grid.path, line, cell, grid.separator, sum(map(bool, names)))
    if column >= len(names) and joined.strip():
        raise unnamed_column_error(grid.path, cells)


def unnamed_column_error(path: Path, cells: pd.Series) -> InputError:
    """Return the error for a column that has cells but no header."""
    line, cell = next((line, cell) for line, cell in cells.items() if cell.strip())
    cause = f"row {line} has {cell!r} in a column without a header"
    remedy = "Name every column, also that of R's row names, and check the separators"
    return InputError(path, cause, remedy)
