"""Kaplan–Meier curves, medians and tests, from a table or from repeated recordings."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from undula.analyses.base import Result, analysis
from undula.analyses.survival.animals import Animals
from undula.analyses.survival.calls import CALLS, call_animals, describe_calls
from undula.analyses.survival.groups import compare_groups, tables_of
from undula.analyses.survival.options import SurvivalSettings
from undula.analyses.survival.section import REFERENCES, blocks_of, findings_of, methods_of
from undula.analyses.survival.table import read_animals
from undula.report.sections import Section
from undula.study.progress import Progress


@dataclass(frozen=True)
class SurvivalOptions(SurvivalSettings):
    """The settings, and how they open either kind of source."""

    def open(self, progress: Progress) -> Animals:  # type: ignore[override]
        """Read the animals of a table, or call those of recordings."""
        is_path = isinstance(self.source, str | os.PathLike)
        is_file = is_path and not Path(str(self.source)).expanduser().is_dir()
        if is_file or isinstance(self.source, pd.DataFrame):
            return read_animals(self, progress)
        return call_animals(super().open(progress), self)


class Survival(Result):
    """The survival of each group, and how it differs from the control's."""

    @property
    def medians(self) -> pd.DataFrame:
        """A row per group, as in ``survival.csv``."""
        return self.table("survival")

    @property
    def curves(self) -> pd.DataFrame:
        """A row per group and time, with the animals at risk and the fraction that survives."""
        return self.table("survival_curves")

    @property
    def calls(self) -> pd.DataFrame:
        """A row per recorded animal, with its call and the reason for it."""
        return self.table(CALLS)


@analysis(SurvivalOptions, order=8)
def survival(source: Animals, options: SurvivalOptions) -> Survival:
    """Estimate each group's survival, test it against the control, and add to the report.

    Returns
    -------
    Survival
        With ``medians``, a row per group; ``curves``; and for recordings the ``calls``.

    Examples
    --------
    >>> table = pd.DataFrame({"strain": ["N2"] * 5 + ["daf-2"] * 5, "event": 1})
    >>> table["time"] = [12, 14, 16, 16, 20, 24, 30, 34, 36, 40]
    >>> undula.survival(table, by="strain", control="N2").medians[["group", "median", "q"]].round(3)
       group  median      q
    0     N2    16.0    NaN
    1  daf-2    34.0  0.002
    """
    found = compare_groups(source, options)
    tables = tables_of(source, found)
    section = Section(
        title="Survival" if source.outcome == "death" else "Time to paralysis",
        label="Survival",
        findings=findings_of(source, found, options.alpha),
        warnings=describe_calls(source.calls[CALLS]) if source.calls else [],
        methods=methods_of(source, found),
        references=REFERENCES,
    )
    return Survival(tables, section, lambda: blocks_of(source, found, tables))
