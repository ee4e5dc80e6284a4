"""Where an analysis writes, and its tables there. Nothing that is someone else's is replaced."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.column_tables import Table, frame_of, write_columns
from undula.model.display import one_of
from undula.model.errors import InputError
from undula.report.sections import Section
from undula.study.analysis_views import Analysed

if TYPE_CHECKING:
    import pandas as pd


def save_tables(
    folder: ResultsFolder, tables: Mapping[str, Table], *, replaces: Mapping[str, str]
) -> dict[str, Path]:
    """Write tables, and remove those of an earlier call that would pass for this one's.

    `replaces` has the first column of each table that the command can write, by a name that may
    hold a ``*``. A file of such a name that starts otherwise is the user's.
    """
    paths = {name: folder.table(name) for name in tables}
    earlier = []
    for pattern, first in replaces.items():
        for path in folder.table(pattern).parent.glob(folder.table(pattern).name):
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                is_ours = re.match(rf'"?{first}"?(\W|$)', file.readline(100))
            if is_ours:
                earlier.append(path)
            elif path in paths.values():
                raise InputError(path, "Undula did not write it", "Move it elsewhere")
    for name, table in tables.items():
        write_columns(paths[name], table)
    for path in {*earlier} - {*paths.values()}:
        path.unlink()
    return paths


class Tabulated(Analysed):
    """What an analysis found.

    Attributes
    ----------
    findings, doubts, notes
        The answer in words, reasons not to trust it, and how the source was read.
    paths, report_path
        The tables that were written, by name, and the report; None if nothing was written.
    failures
        The recordings that could not be used.
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        draw: Callable[[], Section],
        *,
        findings: Sequence[str],
        doubts: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        self._tables, self._draw = tables, draw
        self.findings, self.doubts, self.notes = list(findings), list(doubts), list(notes)
        self.paths: dict[str, Path] = {}
        self.report_path: Path | None = None
        self.failures: list[InputError] = []

    @cached_property
    def section(self) -> Section:  # type: ignore[override]
        """Its part of the report, which is drawn only when it is needed."""
        return self._draw()

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes, the main one first."""
        return list(self._tables)

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the `tables`, as in the CSV file of that name."""
        return frame_of(self._tables[one_of(name, self._tables, "table")])

    def to_frame(self) -> pd.DataFrame:
        """Return the main table."""
        return self.table(self.tables[0])
