"""Fit a curve to each group, and compare it with the control's."""

from undula.analyses.base import activity, analysis
from undula.analyses.curve.findings import REFERENCES, Summary
from undula.analyses.curve.options import CurveOptions
from undula.analyses.curve.plan import plan_curves
from undula.analyses.curve.result import Curves, fit_study, tables_of
from undula.analyses.curve.section import curve_blocks
from undula.io.stored.results_folder import ResultsFolder
from undula.report.sections import Section, reading_blocks
from undula.study.profiles.source import Source, open_source
from undula.study.progress import Silent

_ORDER = 5
_TITLES = {
    "dose": "Dose response",
    "time": "Time course",
    "age": "Change with age",
    "stimulus": "Habituation",
}


@analysis(CurveOptions, order=_ORDER)
def curve(source: Source, options: CurveOptions) -> Curves:
    """Fit each group's response over dose, time or stimuli, and compare it with the control's.

    Returns
    -------
    Curves
        With ``parameters``, a row per group, feature and parameter; ``changes``; and ``points``.

    Examples
    --------
    >>> table = pd.DataFrame({"plate": np.repeat([1, 2, 3], 5), "dose": [0, 1, 10, 100, 1000] * 3})
    >>> table["speed"] = [201, 183, 98, 20, 3, 190, 171, 104, 15, 1, 212, 190, 101, 22, 2]
    >>> result = undula.curve(table, over="dose", feature="speed")
    >>> result.parameters.set_index("parameter").loc["ec50", ["estimate", "low", "high"]].tolist()
    [10.0..., 7..., 13...]
    """
    return _curve(source, options)


def fit_evident_curves(folder: ResultsFolder, over: str) -> Curves:
    """Fit the table that a run has just written, with the default options."""
    options = CurveOptions(folder.path, over=over)
    table = options.table_in(folder) or "features"
    source = open_source(folder.path, tables=table, refresh=False, progress=Silent())
    result = _curve(source, options)
    result.finish("curve", _ORDER, source, options)
    return result


def _curve(source: Source, options: CurveOptions) -> Curves:
    plan = plan_curves(source, options)
    with activity(source.progress, "Fitting curves") as advance:
        curves = fit_study(source, plan, advance)
    summary = Summary(plan, curves, options.alpha)
    source.doubt(*summary.warnings())
    notes = list(source.notes)
    section = Section(
        title=_TITLES[plan.axis.noun],
        label="Curves",
        findings=summary.findings(),
        methods=summary.methods(),
        references=REFERENCES,
    )
    return Curves(
        tables_of(plan, curves), section, lambda: [*curve_blocks(summary), *reading_blocks(notes)]
    )
