"""The options of `curve`, and how it chooses and reshapes the table to read."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from undula.analyses.base import DesignOptions, ProfileOptions
from undula.analyses.curve.axis import WINDOW, amount_in_header, candidate_columns, kind_named
from undula.analyses.curve.fitted import MIN_LEVELS, Kind
from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.io.tabular.cell_text import letters
from undula.io.tabular.column_roles import MEANINGS, without_window
from undula.io.tabular.user_table import column_names
from undula.model.errors import InputError
from undula.model.options import Names, option
from undula.model.profiles import Profiles
from undula.stats.multiple import ALPHA
from undula.study.labelled_rows import listed
from undula.study.options import ControlOptions
from undula.study.profiles.source import Source
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import StoredAnalyses

WINDOW_TABLE = "features_by_window"
STIMULUS_TABLE = "responses_by_stimulus"


@dataclass(frozen=True, kw_only=True)
class CurveOptions(ProfileOptions, DesignOptions, ControlOptions):
    """Which curves to fit."""

    over: str | None = option(
        None,
        "The column of the doses, times, ages or stimulus numbers; or window, for the time windows "
        "of --window-s. By default, whichever of them the source has.",
    )
    by: str | None = option(
        None,
        "The column of the groups, each of which gets a curve. By default, the one that has the "
        "control's label, or else the strain or treatment.",
        is_column=True,
    )
    feature: Names = option(
        (),
        "A measurement to fit. By default speed, paralysis, bending and length; over stimuli, the "
        "reversals; or all measurements of a small table.",
    )
    within: Names = option(
        (),
        "Fit separately at each level of this column. By default, whichever of strain, treatment, "
        "dose, age and time vary; none pools them.",
        is_column=True,
    )
    kind: Kind | None = option(
        None, "What --over holds, if its name does not say. An age is a time."
    )
    alpha: float = option(ALPHA, "The false discovery rate.", above=0, below=1)

    def open(self, progress: Progress) -> Source:
        """Read the table that has the doses, times or stimuli, with a row for each of them."""
        source = self.source.path if isinstance(self.source, Results) else self.source
        if isinstance(source, str | os.PathLike):
            source = Path(source).expanduser()
        if isinstance(source, Path) and is_results_folder(source):
            tables = self.tables or self.table_in(ResultsFolder(source))
            return ProfileOptions.open(replace(self, tables=tables), progress)

        header = _header_of(source)
        over = [name for name in header if letters(name) == letters(self.over or "")]
        wide = _wide_columns(header) if self.over and not over else {}
        labels, measurements = [*listed(self.labels), *over], listed(self.measurements)
        if wide:
            labels += [name for name in header if name not in wide]
            measurements = list(wide)
        else:
            measurements += [name for name in listed(self.feature) if name in header]
        opened = ProfileOptions.open(
            replace(self, labels=labels, measurements=measurements), progress
        )
        return self._lengthened(opened, wide) if wide else opened

    def table_in(self, folder: ResultsFolder) -> Names:
        """Return the table of a results folder that has the column `over`."""
        # A feature that is named may also be a motif or an embedding.
        usual = () if self.feature else "features"
        if not self.over:
            return usual
        kind, labels = self.kind or kind_named(self.over), label_values(folder)
        if self.sheet or letters(self.over) in map(letters, labels) or kind in (None, "dose"):
            return usual
        kinds = [kind_named(name) for name in candidate_columns(labels, ())]
        if kind == "stimulus":
            table, command = STIMULUS_TABLE, "`undula stimulus`"
        elif WINDOW in self.over.casefold() or "time" not in kinds:
            table, command = WINDOW_TABLE, "`undula features --window-s 30`"
        else:
            return usual
        if not StoredAnalyses(folder).path_of(table).exists():
            cause = f"it has no column {self.over!r}, and no {table}.csv"
            raise InputError(folder.given, cause, f"Add the column to the sheet, or run {command}")
        return table

    def _lengthened(self, source: Source, wide: dict[str, tuple[str, str]]) -> Source:
        """Return a table that has a column for each dose or time with a row for each instead."""
        index = pd.MultiIndex.from_tuples([wide[name] for name in wide])
        values = source.profiles.values[list(wide)].set_axis(index, axis=1).stack()
        values = values.rename(columns={"": "response"})
        rows, amounts = (values.index.get_level_values(level) for level in (0, 1))
        # The other columns of such a table are mostly results of its rows, and not its design.
        named = [self.by, self.unit, *listed(self.within), *listed(self.block), *MEANINGS]
        kept = [
            name for name in source.labels if letters(name) in map(letters, filter(None, named))
        ]
        labels = source.profiles.labels.loc[rows, kept].reset_index(drop=True)
        labels[self.over] = amounts
        source.note(f"The {self.over} is read from the names of {len(wide):,} columns.")
        return replace(
            source,
            profiles=Profiles(labels, values.reset_index(drop=True), dict.fromkeys(values, "")),
            labels={str(name): np.array(cells.tolist(), str) for name, cells in labels.items()},
            filming={name: own[rows] for name, own in source.filming.items()},
        )


def label_values(folder: ResultsFolder) -> dict[str, set[str]]:
    """Return the distinct labels in each column of a results folder's sheet."""
    found = defaultdict(set)
    for entry in folder.read_entries():
        for labels in (entry.recording.labels, *entry.recording.well_labels.values()):
            for name, label in labels.items():
                found[name].add(label)
    return found


def _header_of(source: object) -> list[str]:
    if isinstance(source, Path):
        return column_names(source) if source.is_file() else []
    return [*map(str, source.columns)] if isinstance(source, pd.DataFrame) else []


def _wide_columns(header: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Return the measurement and the amount of each column that is part of a series."""
    series: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for name in header:
        parts = amount_in_header(name)
        if parts and without_window(name) == name:
            series[parts[0]][name] = parts
    return {
        name: parts
        for columns in series.values()
        if len(columns) >= MIN_LEVELS
        for name, parts in columns.items()
    }
