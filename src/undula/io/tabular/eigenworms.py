"""A basis of eigenworms, as a table of numbers or a NumPy array."""

import re
from pathlib import Path
from tokenize import TokenError

import numpy as np

from undula.io.tabular.cell_text import tidy
from undula.io.tabular.cells import read_cells
from undula.io.tabular.csv_files import write_cells
from undula.model.errors import InputError, UndulaError
from undula.posture.eigenworms import SEGMENTS, Eigenworms

_NUMBER = re.compile(r"(?i)[-+]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
_LAYOUT = f"Give a CSV table of {SEGMENTS} rows, one per segment, with a column per eigenworm"


def read_eigenworms(path: Path, *, origin: str) -> Eigenworms:
    """Read a basis with segments in rows or in columns. Headers and numbering are skipped."""
    if path.suffix.lower() == ".mat":
        raise InputError(path, "MATLAB files of eigenworms cannot be read", _LAYOUT)
    with np.errstate(all="ignore"):  # vast numbers are refused as not orthonormal
        values = _array(path) if path.suffix.lower() == ".npy" else _table(path)
        return _basis(path, values, origin)


def _basis(path: Path, values: np.ndarray, origin: str) -> Eigenworms:
    try:
        return Eigenworms.from_array(values, origin=origin)
    except UndulaError as error:
        cause, _, remedy = str(error).removesuffix(".").rpartition(". ")
        raise InputError(
            path, cause.replace(f"The eigenworms ({origin})", "its eigenworms"), remedy
        ) from None


def write_eigenworms(path: Path, eigenworms: Eigenworms) -> None:
    """Write a basis so that `read_eigenworms` gives the very same numbers."""
    header = ["segment", *(f"eigenworm_{n + 1}" for n in range(eigenworms.vectors.shape[1]))]
    rows = (
        [str(segment), *(np.format_float_positional(value, trim="0") for value in row)]
        for segment, row in enumerate(eigenworms.vectors)
    )
    write_cells(path, [header, *rows])


def _array(path: Path) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, "r")
        return np.array(mapped.astype(np.float64, casting="same_kind"))
    except (OSError, ValueError, TypeError, SyntaxError, TokenError):
        raise InputError(path, "it is missing, or not an array of numbers", _LAYOUT) from None


def _words(cell: str) -> list[str]:
    return tidy(cell).replace("−", "-").split()


def _has_fraction(cell: str) -> bool:
    return any(_NUMBER.fullmatch(word) and re.search("[.,]", word) for word in _words(cell))


def _table(path: Path) -> np.ndarray:
    if (cells := read_cells(path, _has_fraction)) is None:
        raise InputError(path, "it holds no table of numbers", _LAYOUT)
    rows = {}
    for line, row in enumerate(cells.rows, 1):
        words = [word for cell in row for word in _words(cell)]
        numbers = [float(word.replace(",", ".")) for word in words if _NUMBER.fullmatch(word)]
        # A header has whole numbers at most, and a title is mostly words.
        if any(map(_has_fraction, words)) and 2 * len(numbers) > len(words):
            rows[line] = numbers
    width = max(map(len, rows.values()), default=0)
    if short := [line for line, numbers in rows.items() if len(numbers) < width]:
        raise InputError(path, f"row {short[0]} has fewer numbers than others", _LAYOUT)
    table = np.reshape(list(rows.values()), (len(rows), width))
    numbering = ~(table % 1).any(axis=0) & (table > 1).any(axis=0)
    if numbering.any():
        table = table[np.argsort(table[:, numbering.argmax()])][:, ~numbering]
    header = cells.rows[min(rows) - 2] if min(rows, default=1) > 1 else []
    order = [int(found[0]) for cell in header if (found := re.search(r"\d{1,9}$", tidy(cell)))]
    return table[:, np.argsort(order)] if len({*order}) == len(order) == table.shape[1] else table
