"""``compare``."""

from typing import Literal

import undula
from undula.cli import options
from undula.cli.analyses import Block, Ignore, Unit, present
from undula.cli.terminal import Terminal


def compare(
    source: options.Source,
    /,
    *,
    output: options.AnalysisOutput = None,
    by: str | None = None,
    control: str | None = None,
    within: options.Names = (),
    block: Block = (),
    unit: Unit = None,
    ignore: Ignore = (),
    trend: options.Names = (),
    test: Literal["auto", "permutation", "mixed"] = "auto",
    alpha: float = 0.05,
    feature_set: str | None = None,
    table: options.Tables = (),
    sheet: options.LabelSheet = None,
    label: options.Labels = (),
    measurement: options.Measurements = (),
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> int:
    """Test how each group differs from the control.

    Parameters
    ----------
    by
        The column of the groups, such as strain or treatment.
    control
        The control's label. By default, the one that the results folder has.
    within
        Compare at each level of this column. By default strain, treatment, dose and age; or none.
    trend
        A column of amounts to test for a trend. By default dose and age; none for no trend.
    test
        auto is an exact test of ranks, or a t-test where replicates are few. permutation is the
        test of ranks alone, and mixed a linear mixed model.
    alpha
        The false discovery rate.
    feature_set
        Test only these features: a set such as tierpsy_8, or a file of names.
    """
    found = undula.compare(
        source,
        output,
        by=by,
        control=control,
        within=within,
        block=block,
        unit=unit,
        ignore=ignore,
        trend=trend,
        test=test,
        alpha=alpha,
        feature_set=feature_set,
        tables=table,
        sheet=sheet,
        labels=label,
        measurements=measurement,
        seed=seed,
        jobs=jobs,
        progress=Terminal(),
    )
    return present(found)
