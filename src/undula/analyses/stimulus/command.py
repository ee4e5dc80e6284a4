"""Align time series to stimuli, and test the responses."""

from undula.analyses.base import analysis
from undula.analyses.recordings import Recordings
from undula.analyses.stimulus.figures import response_blocks
from undula.analyses.stimulus.findings import findings_of, methods_of, overview_of
from undula.analyses.stimulus.options import StimulusOptions, split_names
from undula.analyses.stimulus.replicates import align_recordings
from undula.analyses.stimulus.responses import (
    ResponseAnalysis,
    Responses,
    analyse,
    grouping_columns,
)
from undula.analyses.stimulus.result import StimulusResults, responses_table, tables_of
from undula.features.catalogue import find_summary
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import Section, reading_blocks


@analysis(StimulusOptions, order=30)
def stimulus(source: Recordings, options: StimulusOptions) -> StimulusResults:
    """Align time series to stimuli, test the responses against a control, and add to the report.

    Returns
    -------
    StimulusResults
        With ``responses``, a row per replicate, and with a control the ``tests``.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from undula.simulate import WILD_TYPE, LightResponse, simulate
    >>> worm = replace(WILD_TYPE, light=LightResponse(length=0.9, lag_s=0.05))
    >>> tracking = simulate(worm, duration_s=12, pulses=[(4, 8)]).truth
    >>> found = undula.stimulus(tracking, stimuli="4-8", series="length")
    >>> found.responses["length_ratio"].round(2).tolist()
    [0.9]
    """
    responses, timings = align_recordings(source, options)
    tested = _test_groups(source, options, responses)
    source.warn(*tested.warnings)
    section = Section(
        title="Responses to stimuli",
        label="Stimuli",
        findings=[overview_of(responses.kinds, timings), *findings_of(tested)],
        methods=methods_of(tested, options.shuffles, options.seed),
        references=[FEATURES_PAPER],
    )
    tables = tables_of(tested, timings) | {"responses": responses_table(source, responses)}
    result = StimulusResults(
        tables, section, lambda: [*response_blocks(tested), *reading_blocks(source.notes)]
    )
    result.failures = source.failures
    return result


def _test_groups(
    source: Recordings, options: StimulusOptions, responses: Responses
) -> ResponseAnalysis:
    control = source.control
    if control and control.label not in source.labels.get(control.column, ()):
        source.warn(f"No recording of the control, {control.label}, has a stimulus.")
        control = None
    source.ignore("duration_s")  # only the time around each pulse is used
    rows, by = source.usable_rows(responses.values), [*map(source.column, split_names(options.by))]
    responses = responses.only(rows)
    compared, within = grouping_columns(responses.labels, by, control)
    design = source.design(
        compared, responses.values, within=within, block=options.block, unit=options.unit, rows=rows
    )
    features = [_feature_of(measure.name) for measure in responses.measures]
    return analyse(
        responses,
        by=by,
        control=control,
        design=design,
        withheld=~source.comparable(features, design, rows, needs_some=False),
        shuffles=options.shuffles,
        seed=options.seed,
        jobs=options.cores,
    )


def _feature_of(series: str) -> str:
    """Return the feature that stands for a time series: its median, or a state's fraction."""
    return f"{series}_50th" if find_summary(f"{series}_50th") else f"{series}_fraction"
