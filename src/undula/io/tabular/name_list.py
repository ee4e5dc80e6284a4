"""A user's list of feature names."""

import re
from collections.abc import Callable
from pathlib import Path

from undula.io.tabular.cell_text import tidy
from undula.io.tabular.cells import read_cells
from undula.model.errors import InputError

_NAME_LIKE = re.compile(r"(?i)(?!.*(feat|name|tierpsy))(?=\w+_\w)\w+")
_STATISTIC = re.compile(r"(?i)([159]0th|iqr|fraction|frequency)$")
_HEADER = re.compile(r"(?i)(feat(ure)?s?[ _]?)?names?|features?")


def read_name_list(path: Path, is_known: Callable[[str], bool]) -> list[str]:
    """Read names from one column of a table, or from its rows. Unknown ones are returned too."""
    for is_name in (is_known, _NAME_LIKE.fullmatch):
        if cells := read_cells(path, lambda cell, test=is_name: bool(test(_bare(cell)))):  # type: ignore[misc]
            break
    else:
        raise InputError(path, "it holds no feature name", "Put one on each line, as speed_50th")
    rows = [[_bare(cell) for cell in row] for row in cells.rows]
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    name_columns = [[index for index, cell in enumerate(row) if is_name(cell)] for row in rows]
    first = next((row for row, found in enumerate(name_columns) if found), len(rows))
    if len({index for found in name_columns for index in found}) == 1:
        column = name_columns[first][0]
        # Names written along one line have no other row; beside a column there may be notes.
        if len(rows) - first > 1 or not all(map(_NAME_LIKE.fullmatch, filter(None, rows[first]))):
            rows = [row[column : column + 1] for row in rows]
    above = [cell for row in rows[:first] for cell in row if cell]
    listed = [cell for row in rows[first:] for cell in row if cell and not _HEADER.fullmatch(cell)]
    # What lies between a header and the first known name is a mistyped name. So is anything that
    # looks like one; the rest is a title.
    headers = [index for index, cell in enumerate(above) if _HEADER.fullmatch(cell)]
    if headers and len(rows[first - 1]) == 1:
        return above[headers[-1] + 1 :] + listed
    return [
        cell for cell in above if _NAME_LIKE.fullmatch(cell) or _STATISTIC.search(cell)
    ] + listed


def _bare(cell: str) -> str:
    return tidy(cell).strip("[]'\"‘’“”,; ")  # noqa: RUF001
