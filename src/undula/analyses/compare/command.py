"""Compare each group with its control."""

from __future__ import annotations

from typing import Any, get_args

from undula.analyses.base import save_tables
from undula.analyses.compare.differences import compare_profiles, find_differences
from undula.analyses.compare.figures import Replicates
from undula.analyses.compare.findings import Account
from undula.analyses.compare.plan import Plan, plan_of
from undula.analyses.compare.result import FIRST_COLUMNS, Comparison, tables_of
from undula.analyses.compare.section import comparison_section
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError, UndulaError
from undula.model.profiles import replicate_names
from undula.report.sections import Section
from undula.stats.contrasts import spoken
from undula.stats.feature_tests import Test
from undula.stats.multiple import ALPHA
from undula.study.execution.executor import check_jobs
from undula.study.execution.process import usable_cores
from undula.study.journal import command
from undula.study.locks import holding
from undula.study.profiles.chosen_features import discarded_by_selection, in_set
from undula.study.profiles.labelled import Names, listed
from undula.study.profiles.source import PathLike, Source, is_written, open_source
from undula.study.progress import Progress, Silent
from undula.study.stored_analyses import publish

_MOST_TESTS = 50_000_000


@command("compare")
def compare(
    source: Any,
    output: PathLike | None = None,
    *,
    by: str | None = None,
    control: str | None = None,
    within: Names = (),
    block: Names = (),
    unit: str | None = None,
    ignore: Names = (),
    trend: Names = (),
    test: Test = "auto",
    alpha: float = ALPHA,
    feature_set: PathLike | None = None,
    tables: Names = (),
    sheet: PathLike | None = None,
    labels: Names = (),
    measurements: Names = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Test how each group differs from the control, and write the tables and the report.

    Parameters
    ----------
    source, output
        A results folder, a table's file, `Results`, `Profiles` or a data frame, and where to
        write. A file needs `output`; for a table in memory, nothing is written without it.
    by, control
        The column of the groups, and the control's label. By default, those of the results
        folder; `by` may be left out if only one column has that label.
    within
        Second factors, at each level of which groups are compared separately. By default
        whichever of strain, treatment, dose and age vary; ``"none"`` pools them.
    block
        Columns within which to permute, in place of the day; ``"none"`` ignores days and plates.
    unit
        The column of independent replicates, in place of the plate, well or animal.
    ignore
        Label columns, or aspects of the filming such as ``fps``, that the design must not use.
    trend
        Columns of amounts to test for trends: by default dose and age, or ``"none"``.
    test
        By default an exact test of ranks, or a t-test where replicates are few. ``permutation`` is
        the test of ranks alone, and ``mixed`` a linear mixed model.
    alpha
        The false discovery rate.
    feature_set
        A named set or a file of names, to test only those.
    tables, sheet, labels, measurements
        How to read the source; see `undula.study.profiles.source.open_source`.
    seed
        For the multivariate test, the only part that is random.

    Examples
    --------
    >>> found = undula.compare("results", by="strain", control="N2")  # doctest: +SKIP
    >>> found.tests.query("q < 0.05")  # doctest: +SKIP
    """
    check_jobs(jobs)
    if test not in get_args(Test):
        raise UndulaError(f"--test is {test!r}; give auto, permutation or mixed.")
    if not 0 < alpha < 1 or seed < 0:
        raise UndulaError("--alpha must lie between 0 and 1, and --seed must not be negative.")
    writes = is_written(source, output)
    named = [by, unit, *(name for own in (within, block, trend, labels) for name in listed(own))]
    opened = open_source(
        source, output, tables=tables, sheet=sheet, labels=named, measurements=measurements,
        ignore=ignore, jobs=jobs, progress=progress, writes=writes,
    )  # fmt: skip
    plan = plan_of(
        opened, by=by, control=control, within=within, block=block, unit=unit, trend=trend,
        feature_set=feature_set,
    )  # fmt: skip
    discarded = discarded_by_selection(opened, feature_set, len(plan.features))
    return _compared(
        opened, plan, discarded, writes=writes, test=test, alpha=alpha, seed=seed,
        jobs=jobs,
    )  # fmt: skip


def compare_as_it_stands(
    folder: ResultsFolder, progress: Progress, *, jobs: int | None = None
) -> list[str]:
    """Compare the features that a run has just written. Return what `progress` was advised."""
    with holding(folder):
        opened = open_source(folder.path, tables="features", refresh=False, progress=Silent())
        opened.progress = progress  # how Undula's own table was read is no news
        for text in opened.doubts:
            progress.doubt(text)
        plan = plan_of(opened)
        discarded = discarded_by_selection(opened, None, len(plan.features))
        found = _compared(opened, plan, discarded, shows=False, jobs=jobs)
    for text in found.findings:
        progress.note(text)
    return found.notes + found.doubts


def _compared(
    opened: Source,
    plan: Plan,
    discarded: int,
    *,
    writes: bool = True,
    shows: bool = True,
    test: Test = "auto",
    alpha: float = ALPHA,
    seed: int = 0,
    jobs: int | None,
) -> Comparison:
    control, features, values = plan.control, plan.features, plan.values
    if len(plan.contrasts) * len(features) > _MOST_TESTS:
        cause = f"`{control.column}` gives more than {_MOST_TESTS:,} tests"
        raise InputError(opened.name, cause, "Check --by, or choose features with --feature-set")
    found = find_differences(
        values, plan.contrasts, whole_table=opened.values, withheld=plan.withheld, test=test,
        alpha=alpha, discarded=discarded, jobs=jobs or usable_cores(),
    )  # fmt: skip
    overall = compare_profiles(values, plan.design, found, seed=seed)
    account = Account(
        found, overall, features, opened.meanings, by=control.column,
        control=spoken(control.column, control.label), day=plan.design.names["day"],
        within=plan.within, seed=seed,
    )  # fmt: skip
    notes = list(opened.notes)
    opened.note(*account.design())
    opened.doubt(*account.doubts())

    def draw() -> Section:
        rows = Replicates(values, replicate_names(opened.labels), plan.design.units, opened.units)
        key = in_set(features, "tierpsy_8")[:8]
        return comparison_section(
            account, rows, key_features=key, notes=notes, doubts=opened.doubts
        )

    tables = tables_of(account)
    result = Comparison(
        tables, draw, findings=account.findings(), doubts=opened.doubts, notes=opened.notes
    )
    if writes:
        result.paths = save_tables(opened.folder, tables, replaces=FIRST_COLUMNS)
        publish(opened.folder, result.section, tables=opened.tables, shows=shows)
        result.report_path = opened.folder.report
    return result
