"""The candidate layouts of a table's file: one per separator, or one per sheet of a workbook."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from undula.io.names import WORKBOOK_SUFFIXES
from undula.io.tabular.workbook import worksheets
from undula.io.text import decoded
from undula.model.errors import InputError

SEPARATORS = ",;\t|"
HEAD_BYTES = 2_000_000
_HEAD_ROWS = 100

# The code fences and rules that come along when a table is copied from Markdown.
_MARKDOWN = re.compile(r"(?m)^([ \t]*(```|~~~)\w*[ \t,;]*|\|?( ?:?-{3,}:? ?\|)+( ?:?-{3,}:?)? *)$")


@dataclass(frozen=True, eq=False)
class Grid:
    """A file split into cells in one way, in which a header can be looked for.

    Attributes
    ----------
    head
        The first rows.
    sheet, name
        All the rows and the name on the tab, if the file is a workbook.
    """

    path: Path
    separator: str
    head: list[list[str]]
    sheet: list[list[str]] | None = None
    name: str = ""


def grids(path: Path) -> list[Grid]:
    """Return every candidate layout of a file. Of a text file, only the start is read."""
    try:
        with path.open("rb") as file:
            start, rest_of_line = file.read(HEAD_BYTES), file.readline(HEAD_BYTES)
    except OSError as error:
        cause = f"it cannot be opened ({error.strerror})"
        raise InputError(path, cause, "Check the path") from None
    if start.startswith(b"PK\3\4") or path.suffix.lower() in WORKBOOK_SUFFIXES:
        sheets = worksheets(path).items()
        return [Grid(path, ",", rows[:_HEAD_ROWS], rows, name) for name, rows in sheets]
    # Whole lines, and an even number of bytes, so that no character is cut in two.
    text = text_of(path, start + rest_of_line[: len(rest_of_line) & ~1])
    found = []
    for separator in (each for each in SEPARATORS if each == "," or each in text):
        with suppress(csv.Error):  # under the wrong separator, a wide row is one oversized cell
            found.append(Grid(path, separator, [*islice(split_rows(text, separator), _HEAD_ROWS)]))
    return found


def text_of(path: Path, content: bytes | None = None) -> str:
    """Return the text of a table, or of this part of it, with Unix line ends."""
    text = decoded(path.read_bytes() if content is None else content)
    if text is None:
        cause = "it is not text in a known encoding"
        raise InputError(path, cause, "Save it as CSV UTF-8 or .xlsx")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "```" in text or "~~~" in text or "---" in text:  # much faster than the pattern
        return _MARKDOWN.sub("", text)
    return text


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    """Yield the rows of CSV text as they were typed, each with its own number of cells."""
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def check_distinct(path: Path, names: list[str]) -> None:
    """Refuse a header that has a name twice."""
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(path, f"two columns are called `{name}`", "Rename one of them")


def check_quotes(path: Path, line: int, cell: str, separator: str, width: int) -> None:
    """Refuse a cell that contains whole rows, as one does after a quote that is never closed."""
    lines = cell.splitlines()
    inner = lines if cell.endswith("\n") else lines[1:]
    if any(part.count(separator) >= max(width - 1, 1) for part in inner):
        raise InputError(path, f"a quote in row {line} is not closed", "Close or remove it")
