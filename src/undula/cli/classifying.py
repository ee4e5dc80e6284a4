"""``classify``."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

import undula
from undula.analyses.classify.options import ClassifyOptions
from undula.cli import options
from undula.cli.analyses import Ignore, present
from undula.cli.terminal import Terminal


@dataclass(frozen=True, kw_only=True)
class _Choices(ClassifyOptions):
    __doc__ = ClassifyOptions.__doc__
    only: options.Names = ()
    without: options.Names = ()
    select_on: options.Names = ()
    feature_set: str | None = None
    curves: Annotated[options.Names, Parameter(name="--curve")] = ()


def classify(
    source: options.Source,
    /,
    *,
    by: str = "strain",
    output: options.AnalysisOutput = None,
    choices: Annotated[_Choices | None, Parameter(name="*", group="Classification")] = None,
    table: options.Tables = (),
    sheet: options.LabelSheet = None,
    label: options.Labels = (),
    measurement: options.Measurements = (),
    ignore: Ignore = (),
    jobs: options.Jobs = None,
) -> int:
    """Find how well groups can be told apart, and by which features.

    Parameters
    ----------
    by
        The label to predict.
    """
    result = undula.classify(
        source,
        output,
        by=by,
        tables=table,
        sheet=sheet,
        labels=label,
        measurements=measurement,
        ignore=ignore,
        jobs=jobs,
        progress=Terminal(),
        **vars(choices or _Choices()),
    )
    return present(result)
