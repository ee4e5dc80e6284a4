"""Tables of results as arrays by column, which become CSV files or data frames."""

# DELETE when unused: csv_files.write_table takes data frames.

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.io.atomic import replacing
from undula.io.tabular.csv_files import byte_order_mark, encode_numbers, encode_rows

if TYPE_CHECKING:
    import pandas as pd

Table = Mapping[Any, Any]
"""Arrays or lists by their name. Several names, as a tuple, hold (rows, columns) of numbers."""

_CELLS_AT_ONCE = 100_000


def write_columns(path: Path, table: Table) -> None:
    """Write text as text, and numbers in single precision; ``p`` and ``q`` may need double."""
    names = [_names(key) for key in table]
    columns = [np.asarray(column) for column in table.values()]
    (header,) = encode_rows([[name for own in names for name in own]])
    spellings = [{} if each.dtype.kind in "iuf" else _spellings(each) for each in columns]
    is_exact = [not {"p", "q"}.isdisjoint("_".join(own).split("_")) for own in names]
    at_once = _CELLS_AT_ONCE // sum(map(len, names)) + 1
    with replacing(path) as temporary, temporary.open("wb") as file:
        texts = [header, *(text for own in spellings for text in own.values())]
        file.write(byte_order_mark(texts) + header + b"\n")
        for start in range(0, len(columns[0]), at_once):
            parts = map(
                _encoded, (c[start : start + at_once] for c in columns), spellings, is_exact
            )
            file.write(b"\n".join(map(b",".join, zip(*parts, strict=True))) + b"\n")


def frame_of(table: Table) -> pd.DataFrame:
    """Return the table as a data frame."""
    import pandas as pd

    parts = (pd.DataFrame(np.asarray(own), columns=_names(key)) for key, own in table.items())
    return pd.concat(parts, axis=1)


def repeated(texts: Any, each: Any = 1, times: int = 1) -> np.ndarray:
    """Return a long column with `each` of the texts so often, and all that so many `times`."""
    return np.tile(np.array(texts, object).repeat(each), times)


def _names(key: str | tuple[str, ...]) -> list[str]:
    return [key] if isinstance(key, str) else list(key)


def _spellings(column: np.ndarray) -> dict[object, bytes]:
    distinct = list(set(column.tolist()))
    texts = ("" if each is None or each != each else str(each) for each in distinct)
    lines = encode_rows(["", text] for text in texts)  # a lone empty cell would be quoted
    return {each: line[1:] for each, line in zip(distinct, lines, strict=True)}


def _encoded(part: np.ndarray, spellings: dict[object, bytes], is_exact: bool) -> list[bytes]:
    if spellings:
        return list(map(spellings.__getitem__, part.tolist()))
    with np.errstate(over="ignore"):
        is_rounded = part.dtype.kind == "f" and not is_exact
        return encode_numbers(part.astype(np.float32) if is_rounded else part)
