"""Align time series to stimuli, and test the responses."""

from dataclasses import replace

from undula.analyses.base import analysis
from undula.analyses.recordings import Recordings, analyse_in_run
from undula.analyses.stimulus.figures import response_blocks
from undula.analyses.stimulus.findings import findings_of, methods_of, overview_of
from undula.analyses.stimulus.options import StimulusOptions
from undula.analyses.stimulus.replicates import align_recordings
from undula.analyses.stimulus.responses import (
    analyse,
)
from undula.analyses.stimulus.result import StimulusResults, responses_table, tables_of
from undula.analyses.stimulus.reversal_results import (
    reversal_blocks,
    reversal_findings,
    reversal_methods,
)
from undula.features.catalogue import find_summary
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import Block, Section, heading, reading_blocks
from undula.study.batch import Batch

_ORDER = 30


@analysis(StimulusOptions, order=_ORDER)
def stimulus(source: Recordings, options: StimulusOptions) -> StimulusResults:
    """Score the reversals at each stimulus, align time series, and test both against a control.

    Returns
    -------
    StimulusResults
        With ``responses``, a row per replicate; ``by_stimulus``, a row per replicate and stimulus;
        and with a control the ``tests``.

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
    return _stimulus(source, options)


def analyse_stimuli(batch: Batch) -> None:
    """Analyse the stimuli of a run's sheet with the default options."""
    options = StimulusOptions(batch.folder.path, jobs=batch.jobs)
    analyse_in_run(batch, "stimulus", _ORDER, _stimulus, options)


def _stimulus(source: Recordings, options: StimulusOptions) -> StimulusResults:
    responses, reversals, timings = align_recordings(source, options)
    source.ignore("duration_s")  # only the time around each pulse is used
    features = [*(_feature_of(each.name) for each in responses.measures), "reversal_frequency"]
    rows, groups, withheld = options.groups(source, responses.values, features)
    tested = analyse(
        responses.only(rows),
        grouping=groups,
        withheld=withheld[:-1],
        shuffles=options.shuffles,
        seed=options.seed,
        jobs=options.cores,
    )
    source.warn(*(text for text in tested.warnings if text not in groups.warnings))
    usable = replace(reversals, scores=reversals.scores[rows])
    means = groups.table(usable.by_replicate(), withheld[-1])
    section = Section(
        title="Responses to stimuli",
        label="Stimuli",
        findings=[
            overview_of(responses.kinds, timings),
            *reversal_findings(usable, groups, means),
            *findings_of(tested),
        ],
        methods=reversal_methods(usable, groups, means)
        + methods_of(tested, options.shuffles, options.seed),
        references=[FEATURES_PAPER],
    )
    tables = tables_of(tested, timings) | {
        "responses": responses_table(source, responses),
        "responses_by_stimulus": reversals.by_stimulus(source),
        "stimulus_reversals": means,
    }

    def draw() -> list[Block]:
        parts = [
            [heading("Time series around the stimuli"), *response_blocks(tested)],
            reversal_blocks(usable, groups, means),
        ]
        if all(timing.are_taps for timing in timings.values()):
            parts.reverse()
        return [*parts[0], *parts[1], *reading_blocks(source.notes)]

    result = StimulusResults(tables, section, draw)
    result.failures = source.failures
    return result


def _feature_of(series: str) -> str:
    """Return the feature that stands for a time series: its median, or a state's fraction."""
    return f"{series}_50th" if find_summary(f"{series}_50th") else f"{series}_fraction"
