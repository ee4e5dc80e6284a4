"""Make a screen's tables and its section of the report."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from undula.analyses.base import DesignOptions, ProfileOptions, Result, analysis
from undula.analyses.compare.differences import Differences, find_differences
from undula.analyses.compare.options import CompareOptions
from undula.analyses.compare.plan import Plan, plan_comparisons
from undula.analyses.screen.figures import screen_blocks
from undula.analyses.screen.findings import Comparison, Screen
from undula.analyses.screen.hits import Scores, hit_tables, score_wells
from undula.analyses.screen.quality import MIN_CONTROL_WELLS, edge_effects, separation
from undula.analyses.screen.wells import TIMES, Wells, find_wells
from undula.features.plain_names import by_prominence, main_features
from undula.model.display import one_of
from undula.model.errors import InputError, UndulaError
from undula.model.label_names import usual_control, words_of
from undula.model.options import Names, option
from undula.model.study import Control
from undula.report.sections import reading_blocks
from undula.stats.contrasts import spoken
from undula.stats.design import NONE
from undula.stats.multiple import ALPHA
from undula.study.batch import Batch
from undula.study.labelled_rows import listed
from undula.study.options import ControlOptions
from undula.study.profiles.chosen_features import in_set
from undula.study.profiles.source import Source, open_source
from undula.study.progress import Silent
from undula.study.stored_analyses import StoredAnalyses

_ORDER = 11
_MAX_FEATURES = 24
_USUAL_GROUPS = ("treatment", "strain")
_POSITIVE = re.compile(r"pos(itive)?( ?(control|ctrl|ctl|con))?")


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(ProfileOptions, DesignOptions, ControlOptions):
    """The controls of a screen, and the features to show."""

    by: str | None = option(
        None,
        "The column of the groups. By default, the one that has the control's label.",
        is_column=True,
    )
    positive: str | None = option(
        None,
        "The positive control, as levamisole or role=positive. By default a label such as "
        "positive control; without one, the strongest group takes its place.",
    )
    feature: Names = option(
        (), "A feature to map and rank by. It may be repeated. By default, the key features."
    )
    plate_size: int | None = option(
        None, "The wells of a whole plate, such as 96. By default, the fewest that fit.", low=6
    )
    alpha: float = option(ALPHA, "The false discovery rate.", above=0, below=1)


@analysis(ScreenOptions, order=_ORDER)
def screen(source: Source, options: ScreenOptions) -> Result:
    """Map each plate of a screen, check its edges and controls, and rank its hits.

    Returns
    -------
    Result
        With the tables ``screen_wells`` and, as far as the layout and the controls allow,
        ``screen_hits``, ``screen_tests``, ``screen_controls`` and ``screen_edges``.

    Examples
    --------
    >>> table = pd.DataFrame({"plate": "P1", "well": ["A1", "A2", "A3", "B1", "B2", "B3"]})
    >>> table["treatment"] = ["DMSO"] * 3 + ["levamisole"] * 3
    >>> table["speed"] = [190.5, 200.5, 210.5, 15.5, 20.5, 25.5]
    >>> found = undula.screen(table, control="DMSO", positive="levamisole")
    >>> found.table("screen_controls")["z_prime"].round(2).tolist()
    [0.75]
    """
    return _screen(source, options)


def analyse_screen(batch: Batch, *, is_asked: bool) -> None:
    """Analyse a run whose wells have positions on a plate.

    A current result may have the user's own options, so it is kept unless a control `is_asked` for.
    """
    if not is_asked and not StoredAnalyses(batch.folder).is_due("screen"):
        return
    options = ScreenOptions(batch.folder.path, jobs=batch.jobs)
    try:
        source = open_source(batch.folder.path, tables="features", refresh=False, progress=Silent())
        result = _screen(source, options)
    except UndulaError as error:
        batch.warn(f"The plates were not mapped. {error.message}")
        return
    result.finish("screen", _ORDER, source, options)
    for text in result.findings:
        batch.progress.note(text)


def _screen(source: Source, options: ScreenOptions) -> Result:
    features = _features(source, options.feature)
    control = _negative_control(source, options)
    plan, by = None, options.by and source.column(options.by)
    if control and len(source.groups(control.column)) > 1:
        chosen = CompareOptions(
            options.source,
            by=control.column,
            control=control.label,
            trend=NONE,
            **vars(options.part(DesignOptions)),
        )
        plan = plan_comparisons(source, chosen)
        by, conditions = plan.by, plan.design.conditions
    elif options.positive:
        cause = "a positive control needs a negative one, and another group"
        raise InputError(source.name, cause, "Name the negative control with --control")
    else:
        conditions = source.design(by or "strain", source.values, block=options.block).conditions
    wells = find_wells(
        source, features, by=by, conditions=conditions, plate_size=options.plate_size
    )
    comparison = _compare(source, plan, wells, options) if plan else None
    edges = edge_effects(wells) if wells.is_shape_known else pd.DataFrame()
    found = Screen(wells, edges, comparison, options.alpha)
    notes = list(source.notes)
    return Result(
        found.tables(), found.section(), lambda: [*screen_blocks(found), *reading_blocks(notes)]
    )


def _features(source: Source, asked: Names) -> list[str]:
    """Return the features asked for; or the key features, which are all of a small table's."""
    if names := listed(asked):
        return list(dict.fromkeys(one_of(name, source.features, "feature") for name in names))
    is_measured = dict(zip(source.features, np.isfinite(source.values).any(axis=0), strict=True))
    measured = [name for name in source.features if is_measured[name]]
    if not measured:
        raise InputError(source.name, "no well has a measurement", "Check that worms were found")
    key = [*main_features(measured), *by_prominence(in_set(measured, "tierpsy_16"))]
    if len(measured) <= _MAX_FEATURES or not key:
        key += by_prominence(measured)
    return list(dict.fromkeys(key))[:_MAX_FEATURES]


def _negative_control(source: Source, options: ScreenOptions) -> Control | None:
    """Return the control that was named, or else one with a usual name such as DMSO."""
    control = source.find_control(options.by, options.control)
    # A baseline is no control for a screen, whose wells are compared within one recording time.
    if control and control.column not in TIMES:
        return control
    for column in [source.column(options.by)] if options.by and not control else _USUAL_GROUPS:
        groups = source.groups(column) if column in source.labels else []
        if len(groups) > 1 and (label := usual_control(groups)):
            source.note(f"The screen's control is taken to be the `{column}` {label}.")
            return Control(column, label)
    return None


def _positive_control(source: Source, text: str | None) -> Control | None:
    if text is None:
        named = (
            Control(column, label)
            for column, cells in source.labels.items()
            for label in sorted({*cells.tolist()})
            if _POSITIVE.fullmatch(" ".join(words_of(label)))
        )
        return next(named, None)
    try:
        return source.find_control(None, text)
    except UndulaError as error:
        raise UndulaError(error.message.replace("--control", "--positive")) from error


def _compare(source: Source, plan: Plan, wells: Wells, options: ScreenOptions) -> Comparison:
    columns = [plan.features.index(measure.name) for measure in wells.measures]
    differences = find_differences(
        plan.values[:, columns],
        plan.contrasts,
        whole_table=source.values,
        withheld=plan.withheld[:, columns],
        alpha=options.alpha,
        jobs=options.cores,
    )
    scores = score_wells(wells, differences)
    hits, tests = hit_tables(wells, differences, scores)
    if positive := _positive_control(source, options.positive):
        is_named = source.labels[positive.column] == positive.label
        named = wells.wells_of(np.flatnonzero(is_named))
        references = {index: own[np.isin(own, named)] for index, own in enumerate(scores.wells)}
        references = {index: own for index, own in references.items() if len(own)}
        if not references and options.positive:
            cause = f"no good well of {positive.label} is compared with {plan.control.label}"
            raise InputError(source.name, cause, "Give another group as --positive")
        hits["is_positive_control"] = hits.index.isin(references)
    else:
        references = _strongest_group(wells, scores, hits)
    return Comparison(
        differences,
        scores,
        hits,
        tests,
        _separations(wells, differences, scores, references),
        control=spoken(plan.control.column, plan.control.label),
        positive=positive.label if positive else None,
    )


def _strongest_group(wells: Wells, scores: Scores, hits: pd.DataFrame) -> dict[int, np.ndarray]:
    """Return the wells of the first hit that has enough on one plate, by its contrast."""
    for index in hits.index[hits["differs"]]:
        own = scores.wells[index]
        if np.bincount(wells.plates[own], minlength=1).max() >= MIN_CONTROL_WELLS:
            return {index: own}
    return {}


def _separations(
    wells: Wells, differences: Differences, scores: Scores, references: dict[int, np.ndarray]
) -> pd.DataFrame:
    parts = []
    for index, own in references.items():
        part = separation(wells, own, scores.controls[index])
        part.insert(2, "group", differences.contrasts[index].name)
        parts.append(part)
    return pd.concat(parts, ignore_index=True).dropna(subset="ssmd") if parts else pd.DataFrame()
