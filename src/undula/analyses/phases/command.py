"""Test each group's change between phases, and whether it differs from the control's."""

from dataclasses import dataclass, replace

import pandas as pd

from undula.analyses.base import DesignOptions, ProfileOptions, Result, analysis
from undula.analyses.compare.command import compare_groups
from undula.analyses.compare.options import CompareOptions
from undula.analyses.phases.changes import changes_from, date_by_baseline
from undula.model.errors import InputError, UndulaError
from undula.model.options import Names, PathLike, option
from undula.model.plates import baseline_phase
from undula.model.study import Study
from undula.model.wording import some_of
from undula.stats.design import NONE
from undula.stats.multiple import ALPHA
from undula.study.batch import Batch
from undula.study.options import ControlOptions, SeedOptions
from undula.study.profiles.source import Source, open_source
from undula.study.progress import Silent
from undula.study.stored_analyses import StoredAnalyses

_ORDER = 12


@dataclass(frozen=True, kw_only=True)
class PhaseOptions(ProfileOptions, DesignOptions, ControlOptions, SeedOptions):
    """Which phases and groups to compare."""

    phase: str = option("phase", "The column of the phases.", is_column=True)
    baseline: str | None = option(
        None, "The phase that the others are compared with. By default prestim, before or baseline."
    )
    by: str | None = option(
        None,
        "The column of the groups. By default, the one that has the control's label.",
        is_column=True,
    )
    within: Names = option(
        (),
        "Another column whose levels are kept apart, such as dose. Strains always are.",
        is_column=True,
    )
    alpha: float = option(ALPHA, "The false discovery rate.", above=0, below=1)
    feature_set: PathLike | None = option(
        None,
        "Test only these features: a set such as tierpsy_8, or a file of names.",
        typed_as=str,
    )


class PhaseComparison(Result):
    """How each group changes from its baseline, and how that differs from the control's change."""

    @property
    def tests(self) -> pd.DataFrame:
        """The paired tests: a row per phase, group and feature."""
        return self.table("phase_comparisons")

    @property
    def changes(self) -> pd.DataFrame:
        """A row per replicate and later phase, with each feature less its baseline."""
        return self.table("phase_changes")

    @property
    def interactions(self) -> pd.DataFrame:
        """The tests of each group's change against the control's. They need several groups."""
        return self.table("phase_interactions")

    def _shown_table(self) -> pd.DataFrame:
        return self.table("phase_hits")


@analysis(PhaseOptions, order=_ORDER)
def phases(source: Source, options: PhaseOptions) -> PhaseComparison:
    """Compare each phase with the baseline of the same wells, plates or animals.

    Returns
    -------
    PhaseComparison
        With the paired ``tests``, each replicate's ``changes``, and with several groups the
        ``interactions``.

    Examples
    --------
    >>> table = pd.DataFrame({"plate": [1, 2, 3, 4] * 2, "phase": ["before"] * 4 + ["during"] * 4})
    >>> table["speed"] = [100.5, 180.5, 140.5, 220.5, 121.5, 199.5, 162.5, 238.5]
    >>> undula.phases(table).tests.query("q < 0.05")[["group", "feature", "difference"]].round()
        group feature  difference
    0  during   speed        20.0
    """
    return _phases(source, options)


def compare_evident_phases(batch: Batch, *, is_asked: bool) -> None:
    """Compare the phases of a run whose sheet has a baseline and another `phase`.

    A current result may have the user's own options, so it is kept unless a control `is_asked` for.
    """
    groups = Study([entry.recording for entry in batch.finished]).groups()
    names = {group.label for group in groups if group.column == "phase"}
    if len(names) < 2 or baseline_phase(names) is None:
        return
    if not is_asked and not StoredAnalyses(batch.folder).is_due("phases"):
        return
    options = PhaseOptions(batch.folder.path, jobs=batch.jobs)
    try:
        source = open_source(batch.folder.path, tables="features", refresh=False, progress=Silent())
        result = _phases(source, options)
    except UndulaError as error:
        batch.warn(f"The phases were not compared. {error.message}")
        return
    result.finish("phases", _ORDER, source, options)
    for text in result.findings:
        batch.progress.note(text)


def _phases(source: Source, options: PhaseOptions) -> PhaseComparison:
    column = source.column(options.phase)
    baseline = options.baseline or baseline_phase(source.groups(column))
    if baseline not in source.groups(column):
        cause = f"the baseline is not known among the phases {some_of(source.groups(column), 8)}"
        raise InputError(source.name, cause, "Name one of them with --baseline")
    date_by_baseline(source, column, baseline)
    changes = changes_from(source, column, baseline)
    control = source.control = source.find_control(options.by, options.control)
    by = control.column if control else source.column(options.by) if options.by else "strain"

    def varying(names: list[str]) -> list[str]:
        present = (name for name in dict.fromkeys(names) if name in source.labels)
        return [name for name in present if name != column and len(source.groups(name)) > 1]

    apart = varying([by, "strain", *source.columns(options.within)])
    paired = compare_groups(
        source,
        CompareOptions(
            options.source,
            by=column,
            control=baseline,
            within=apart or NONE,
            trend=NONE,
            **vars(options.part(DesignOptions)),
            **{name: getattr(options, name) for name in ("alpha", "feature_set", "seed", "jobs")},
        ),
        prefix="phase_",
    )
    findings = paired.findings
    if pooled := [name for name in varying(["treatment", "dose", "age"]) if name not in apart]:
        findings.append(
            f"The changes are pooled over each {' and '.join(pooled)}. To keep those apart, give "
            f"`undula phases --within {pooled[-1]}`."
        )
    tables = {f"phase_{name}": table for name, table in paired.outputs.items()}
    title = f"Changes from {baseline}"
    section = replace(paired.section, title=title, label="Phases", findings=findings)
    return PhaseComparison(tables | {"phase_changes": changes}, section)
