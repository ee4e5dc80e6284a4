"""``compare``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, say


def compare(
    source: options.Source,
    /,
    *,
    output: options.AnalysisOutput = None,
    by: str | None = None,
    control: str | None = None,
    within: options.Names = (),
    block: options.Names = (),
    unit: str | None = None,
    trend: options.Names = (),
    test: Literal["permutation", "mixed"] = "permutation",
    alpha: float = 0.05,
    feature_set: Annotated[Path | None, Parameter(name="--set")] = None,
    table: options.Tables = (),
    sheet: options.LabelSheet = None,
    label: options.Labels = (),
    measurement: options.Measurements = (),
    seed: int = 0,
    jobs: int | None = None,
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
    block
        A column within which to permute, in place of the day; none ignores days and plates.
    unit
        The column of independent replicates, in place of the plate, well or animal.
    trend
        A column of amounts to test for a trend. By default dose and age; none for no trend.
    test
        An exact permutation test of ranks, or a linear mixed model.
    alpha
        The false discovery rate.
    feature_set
        Test only these features: a set such as tierpsy_8, or a file of names.
    seed
        For the multivariate test.
    jobs
        Threads. By default, one per core.
    """
    found = undula.compare(
        source,
        output,
        by=by,
        control=control,
        within=within,
        block=block,
        unit=unit,
        trend=trend,
        test=test,
        alpha=alpha,
        feature_set=feature_set and str(feature_set),
        tables=table,
        sheet=sheet,
        labels=label,
        measurements=measurement,
        seed=seed,
        jobs=jobs,
        progress=Terminal(),
    )
    for text in found.findings:
        say(text)
    return conclude([], *((name.capitalize(), path) for name, path in found.paths.items()))
