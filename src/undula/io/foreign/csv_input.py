"""Large tables of numbers, however a spreadsheet saved them."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undula.model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_HEAD_BYTES = 400_000  # room for the header of a table of all features
_HEAD_ROWS = 50
_BETWEEN_WORDS = re.compile(r'[\s"()\[\]_-]+')
_MISSING = ["", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]


@dataclass(frozen=True)
class CsvInput:
    """A table's first rows as text, and which of them is its header."""

    path: Path
    encoding: str
    separator: str
    head: list[list[str]]
    header: int

    @property
    def names(self) -> list[str]:
        """The header's cells, in lower case and with ``_`` between words."""
        return _folded(self.head[self.header])

    def body(
        self, *, header_rows: int = 1, text: Sequence[int] = (), may_be_cut: bool = False
    ) -> pd.DataFrame:
        """Return the rows below the header, indexed by row number, with numbered columns."""
        import pandas as pd

        if not may_be_cut:
            self._check_end()
        skipped = self.header + header_rows
        columns = range(len(self.names))
        has_comma = any("," in cell for row in self.head[skipped:] for cell in row)
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                warnings.simplefilter("error", pd.errors.ParserWarning)
                table = pd.read_csv(
                    self.path,
                    sep=self.separator,
                    decimal="," if has_comma and self.separator != "," else ".",
                    encoding=self.encoding,
                    encoding_errors="replace",
                    compression=None,
                    skiprows=skipped,
                    names=columns,
                    index_col=False,
                    dtype=dict.fromkeys(text, str),
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values={place: [""] if place in text else _MISSING for place in columns},
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            cause = f"its rows do not fit its header ({str(error).strip().rstrip('.')})"
            raise InputError(self.path, cause, "Check the separators and quotes") from None
        table.index += skipped + 1
        return table.dropna(how="all")

    def _check_end(self) -> None:
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - _HEAD_BYTES, 0))
            last = file.read().replace(b"\0", b"").replace(b"\r", b"\n").rpartition(b"\n")[2]
        if last.strip() and last.count(self.separator.encode()) + 1 < len(self.names):
            cause = "the file is cut short in its last row"
            raise InputError(self.path, cause, "Copy it again from its source")

    def numbers(self, body: pd.DataFrame, columns: Sequence[int]) -> np.ndarray:
        """Return these columns as (rows, columns) floats, NaN where a cell is empty."""
        chosen = body[list(columns)]
        mended = {
            place: self._parsed(chosen[place], place)
            for place, kind in chosen.dtypes.items()
            if kind.kind not in "iuf"
        }
        for place, values in mended.items():
            chosen[place] = values
        return chosen.to_numpy(float)

    def _parsed(self, column: pd.Series, place: int) -> pd.Series:
        import pandas as pd

        cells = column.dropna().astype(str).str.strip().str.replace("−", "-")
        cells = cells[~cells.isin(_MISSING)]
        # A comma is a decimal mark only in a column that has no point.
        uses_point = cells.str.contains(".", regex=False).any()
        values = pd.to_numeric(cells if uses_point else cells.str.replace(",", "."), "coerce")
        if len(wrong := cells[values.isna()]):
            raise InputError(
                self.path,
                f"{wrong.iloc[0][:40]!r} in row {wrong.index[0]}, column {place + 1} "
                f"({self.names[place]}) is not a number",
                "Write numbers plainly, with one kind of decimal mark, or leave the cell empty",
            )
        return values.reindex(column.index)


def open_csv(path: Path, is_header: Callable[[list[str]], bool]) -> CsvInput | None:
    """Find the first row whose `CsvInput.names` `is_header` accepts."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        start = file.read(_HEAD_BYTES)
    if len(start) == _HEAD_BYTES and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
        start = start.rpartition(b",")[0] or start  # not in the middle of a character
    decoded = from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        return None
    for separator in ",;\t|":
        lines = io.StringIO(str(decoded), newline="")
        try:
            head = [*islice(csv.reader(lines, delimiter=separator), _HEAD_ROWS)]
        except csv.Error:
            continue
        for place, row in enumerate(head):
            if is_header(_folded(row)):
                return CsvInput(path, decoded.encoding, separator, head, place)
    return None


def _folded(row: list[str]) -> list[str]:
    return [_BETWEEN_WORDS.sub("_", cell.lower()).strip("_") for cell in row]
