"""A user's table with a row per replicate, as a data frame of text labels and float numbers."""

from collections.abc import Callable
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from undula.io.tabular.body import Body, read_body, unnamed_column_error
from undula.io.tabular.cell_text import (
    AMBIGUOUS_NUMBER,
    MISSING,
    NUMBER,
    decimal_separator,
    is_total,
    is_word,
    read_numbers,
    tidy,
    totals_error,
)
from undula.io.tabular.csv_files import unguard
from undula.io.tabular.grid import Grid, check_distinct, grids
from undula.model.errors import InputError


def read_user_table(path: Path, is_label: Callable[[str], bool]) -> pd.DataFrame:
    """Read CSV from any locale, or the widest table of a workbook.

    Returns
    -------
    pandas.DataFrame
        Indexed by the row numbers that a spreadsheet shows. Columns that `is_label` accepts by
        name, or that hold words, are text as typed. The others are floats.
    """
    grid, top = _find_header(path)
    header = [unguard(tidy(cell)) for cell in grid.head[top]]
    check_distinct(path, header)
    names = [name or f"unnamed {column + 1}" for column, name in enumerate(header)]
    named = {column for column, name in enumerate(names) if is_label(name)}
    rows = [row[: len(names)] for row in grid.head[top + 1 :] if any(row)]
    text = named | {column for row in rows[:1] for column, cell in enumerate(row) if is_word(cell)}
    sample = (cell for row in rows for column, cell in enumerate(row[:200]) if column not in text)
    decimal = decimal_separator(sample, grid.separator) or ("." if grid.separator == "," else "")
    body = read_body(grid, start=top + 1, names=header, text=sorted(text), decimal=decimal)
    body = body[_is_data(body)]
    if not len(body):
        raise InputError(path, "it has no rows below its header", "Give a row per replicate")
    labels = [column for column in body.text if column in named or _is_mostly_words(body, column)]
    filled = [column for column in labels if header[column] or any(map(tidy, body.text[column]))]
    if not header[-1] and len(header) - 1 in filled:
        raise unnamed_column_error(path, body.text[len(header) - 1])
    measured = sorted({*range(len(names))} - {*labels})
    remedy = "Write a number, leave the cell empty, or give the column's name as --label"
    values = pd.DataFrame(body.numbers(measured, remedy=remedy), body.text.index, measured)
    table = _joined(body.text[filled].map(unguard), values).sort_index(axis=1)
    return table.rename(columns=names.__getitem__)


def column_names(path: Path) -> list[str]:
    """Return the names that `read_user_table` would give the columns that have one."""
    grid, top = _find_header(path)
    return [name for cell in grid.head[top] if (name := unguard(tidy(cell)))]


def as_user_table(frame: pd.DataFrame, is_label: Callable[[str], bool]) -> pd.DataFrame:
    """Return a data frame as `read_user_table` would. A named index becomes columns."""
    if any(frame.index.names):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns.tolist()]
    if len(set(names)) < len(names):
        raise InputError("the table", "two columns have one name", "Rename one of them")
    lines = pd.RangeIndex(1, len(frame) + 1)
    frame = frame.set_axis(names, axis=1).set_axis(lines).infer_objects()
    labels = [
        name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf" or is_label(name)
    ]
    text = pd.DataFrame({name: as_text(frame[name]) for name in labels}, lines)
    numbers = frame.drop(columns=labels)
    values = pd.DataFrame(numbers.to_numpy(float, na_value=np.nan), lines, numbers.columns)
    return _joined(text, values)[names]


def as_text(column: pd.Series) -> pd.Series:
    """Return a column as labels: whole numbers have no decimals, and missing values are empty."""
    cells = column.astype(object).where(column.notna(), "").tolist()
    texts = [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells]
    return pd.Series(texts, column.index, str)


def _joined(labels: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([labels.astype(str), values.mask(np.isinf(values))], axis=1)


def _find_header(path: Path) -> tuple[Grid, int]:
    """Return the first row with the most words: neither a title nor a row of data has as many."""
    best, found = (0, 0), None
    for grid in grids(path):
        last_rows = [row for row in grid.head if any(row)][-10:]
        if not last_rows:
            continue
        # Commas cut a title or a remark into more cells than the table has columns.
        width = median_low(map(len, last_rows))
        has_numbers = any(map(NUMBER.fullmatch, last_rows[-1]))
        scores = [
            (_count_words(row[:width]), has_numbers and not any(row[width:]))
            if sum(map(bool, row)) > 1
            else (0, False)
            for row in grid.head
        ]
        top = scores.index(max(scores))
        words, cells = scores[top][0], sum(map(bool, grid.head[top]))
        if words and (words, cells) > best:
            best, found = (words, cells), (grid, top)
    if found is None:
        remedy = "Give a table with a row of column names, then a row per replicate"
        raise InputError(path, "it has no header with several columns", remedy)
    return found


def _count_words(row: list[str]) -> int:
    # Nearly all cells are numbers, and this excludes them quickly.
    candidates = (cell for cell in row[:300] if cell.strip("0123456789.,-"))
    words = sum(any(map(str.isalpha, cell)) and is_word(cell) for cell in candidates)
    # Over numbered columns, pandas leaves the cell above its row names empty.
    is_numbered = not row[0] and all(row[1:]) and row[-1].isdecimal()
    return words + int(is_numbered)


def _is_mostly_words(body: Body, column: int) -> bool:
    cells = body.text[column].tolist()
    numbers, invalid = read_numbers(cells, body.decimal)
    words = sum(not AMBIGUOUS_NUMBER.fullmatch(tidy(cells[row])) for row in invalid)
    return 2 * words >= max(len(invalid) + np.sum(~np.isnan(numbers)), 1)


def _is_data(body: Body) -> np.ndarray:
    """Return which rows are not a remark, units or the header again. Refuse a row of totals."""
    is_data = body.values.notna().to_numpy().any(axis=1)
    header, text = [body.names[column] for column in body.text], body.text.to_numpy()
    for row in np.flatnonzero(~is_data):
        cells = [tidy(cell) for cell in text[row]]
        is_header = cells == header or (row == 0 and _starts_with_units(text))
        is_data[row] = sum(cell.casefold() not in MISSING for cell in cells) > 1 and not is_header
    for row in np.flatnonzero(is_data)[-5:]:
        first = next(filter(None, map(str.strip, text[row])), "")
        if is_total(first):
            raise totals_error(body.path, body.text.index[row], first)
    return is_data


def _starts_with_units(text: np.ndarray) -> bool:
    """Return whether the first row has no number, but words above the numbers of the next."""
    if len(text) < 2 or any(NUMBER.fullmatch(tidy(cell)) for cell in text[0]):
        return False
    pairs = zip(text[0], text[1], strict=True)
    return sum(is_word(top) and bool(NUMBER.fullmatch(tidy(below))) for top, below in pairs) > 1
