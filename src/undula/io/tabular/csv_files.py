"""Writing CSV files, with text that a spreadsheet does not run as a formula."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import orjson

from undula.io.atomic import replacing, write_bytes

if TYPE_CHECKING:
    import pandas as pd


_CELLS_PER_CHUNK = 500_000
# What a spreadsheet would run, and what looks like the guarded form of that. Numbers are safe.
_FORMULA = re.compile(r"(?!-[0-9.]+(e[-+][0-9]+)?\Z)['\s]*[=+\-@]")


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write a data frame atomically, without its index.

    Floats are written in single precision, except for p and q values, which can be too small
    for it. Missing values are empty cells.
    """
    (header,) = encode_rows([[str(name) for name in frame.columns]])
    # Only the distinct texts and one chunk are encoded at a time, as a table can be gigabytes.
    is_text = [_written_type(str(name), dtype) == "text" for name, dtype in frame.dtypes.items()]
    distinct = (column.drop_duplicates() for _, column in frame.iloc[:, is_text].items())
    texts = [cell for column in distinct for cell in _encode_text(column)]
    rows_per_chunk = _CELLS_PER_CHUNK // max(frame.shape[1], 1) + 1
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(byte_order_mark([header, *texts]) + header + b"\n")
        for start in range(0, len(frame), rows_per_chunk):
            chunks = _column_blocks(frame.iloc[start : start + rows_per_chunk])
            cells = [chunk if chunk.dtype == object else encode_numbers(chunk) for chunk in chunks]
            file.writelines(b",".join(row) + b"\n" for row in zip(*cells, strict=True))


def _column_blocks(frame: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield adjacent numeric columns of one type as one array, and other columns as bytes."""
    types = [_written_type(str(name), dtype) for name, dtype in frame.dtypes.items()]
    for written_type, group in groupby(range(len(types)), types.__getitem__):
        columns = frame.iloc[:, list(group)]
        if written_type == "text":
            yield from (_encode_text(column) for _, column in columns.items())
            continue
        with np.errstate(over="ignore"):
            numbers = columns.to_numpy(written_type)
        yield numbers


def _written_type(name: str, dtype: object) -> str:
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iuf":
        return "text"
    if dtype.kind == "f" and {"p", "q"}.isdisjoint(name.split("_")):
        return "float32"
    return dtype.name


def _encode_text(column: pd.Series) -> np.ndarray:
    import pandas as pd

    codes, distinct = pd.factorize(column)
    # The csv module would quote an empty cell that is alone in its row.
    cells = [line[1:] for line in encode_rows(["", str(value)] for value in distinct)]
    return np.array([*cells, b""], object)[codes]  # a missing value has the code -1


def write_cells(path: Path, rows: Iterable[Sequence[str]], *, separator: str = ",") -> None:
    """Write rows of text atomically. A file that already holds them is left untouched."""
    lines = encode_rows(rows, separator=separator)
    write_bytes(path, byte_order_mark(lines) + b"\n".join(lines) + b"\n")


def guard(text: str) -> str:
    """Return the text with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{text}" if not text[:1].isalnum() and _FORMULA.match(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def encode_rows(rows: Iterable[Sequence[str]], *, separator: str = ",") -> list[bytes]:
    """Return the lines of a CSV file, without their line ends."""
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
    writer.writerows(map(guard, row) for row in rows)
    return [line.removesuffix("\r\n").encode(errors="backslashreplace") for line in lines]


def byte_order_mark(lines: Iterable[bytes]) -> bytes:
    """Return the BOM that Excel needs for non-ASCII text. ASCII gets none, which suits scripts."""
    return b"" if all(map(bytes.isascii, lines)) else codecs.BOM_UTF8


def encode_numbers(values: np.ndarray) -> list[bytes]:
    """Return each row as comma-separated numbers, with empty cells for NaN."""
    # JSON writes numbers as CSV does. At 4,700 columns, orjson is about 9 times as fast as
    # DataFrame.to_csv.
    table = np.ascontiguousarray(values.reshape(len(values), -1))
    text = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].replace(b"null", b"").split(b"],[")
