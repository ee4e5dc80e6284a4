"""Fit a curve to each group, and compare it with the control's."""

from undula.analyses.base import activity, analysis
from undula.analyses.curve.axis import candidate_columns
from undula.analyses.curve.findings import REFERENCES, Summary
from undula.analyses.curve.fitted import MIN_LEVELS
from undula.analyses.curve.options import CurveOptions, label_values
from undula.analyses.curve.plan import plan_curves
from undula.analyses.curve.result import Curves, fit_study, tables_of
from undula.analyses.curve.section import curve_blocks
from undula.model.errors import UndulaError
from undula.report.sections import Section, reading_blocks
from undula.study.batch import Batch
from undula.study.profiles.source import Source, open_source
from undula.study.progress import Silent
from undula.study.stored_analyses import StoredAnalyses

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
    >>> result.parameters.set_index("parameter")["estimate"].round().to_dict()
    {'ec50': 10.0, 'hill': 1.0, 'top': 201.0, 'bottom': 0.0}
    """
    return _curve(source, options)


def fit_evident_curves(batch: Batch, *, is_asked: bool) -> None:
    """Fit the curves of a run whose sheet has a series of doses, times or stimuli.

    Current curves may have been fitted with the user's own options, so they are kept unless a
    control `is_asked` for.
    """
    folder = batch.folder
    columns = candidate_columns(label_values(folder), ())
    if any(len(entry.recording.stimuli) >= MIN_LEVELS for entry in batch.finished):
        columns.append("stimulus")
    if not columns or not batch.finished:
        return
    if not is_asked and not StoredAnalyses(folder).is_due("curve"):
        return
    options = CurveOptions(folder.path, over=columns[0])
    try:
        table = options.table_in(folder)
        source = open_source(folder.path, tables=table, refresh=False, progress=Silent())
        result = _curve(source, options)
    except UndulaError as error:
        batch.note(f"No curve was fitted. {error.message} See `undula curve --help`.")
        return
    result.finish("curve", _ORDER, source, options)
    for text in result.doubts:
        batch.progress.warn(text)
    for text in result.findings:
        batch.progress.note(text)


def _curve(source: Source, options: CurveOptions) -> Curves:
    plan = plan_curves(source, options)
    with activity(source.progress, "Fitting curves") as advance:
        curves = fit_study(source, plan, advance)
    summary = Summary(plan, curves, options.alpha)
    source.warn(*summary.warnings())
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
