"""From a study's recordings to the aligned series of all its replicates."""

from collections import defaultdict

import numpy as np

from undula import features
from undula.analyses.recordings import AnyRecording, Recordings, row_labels
from undula.analyses.stimulus.alignment import Aligned, measures_called
from undula.analyses.stimulus.divergence import histograms, value_ranges, value_spans
from undula.analyses.stimulus.options import StimulusOptions
from undula.analyses.stimulus.pulses import Pulses, pulse_kinds
from undula.analyses.stimulus.responses import Responses
from undula.analyses.stimulus.reversal_results import Reversals
from undula.analyses.stimulus.reversals import COLUMNS, response_windows
from undula.analyses.stimulus.step import AlignStep
from undula.analyses.stimulus.times import Timing, timing_of
from undula.model.errors import InputError
from undula.model.profiles import replicate_names
from undula.model.track import LengthUnit
from undula.model.wording import some_of
from undula.study.feature_steps import wells_of
from undula.study.stored_recording import StoredRecording


def align_recordings(
    source: Recordings, options: StimulusOptions
) -> tuple[Responses, Reversals, dict[str, Timing]]:
    """Return the responses and reversals of all replicates, and each recording's pulses by id."""
    given, measures = options.pulses(), measures_called(options.series_names(), "px")
    config = source.load_features()
    timings = _timings(source, given)
    _require_recordings(source)
    if not timings:
        remedy = "Give the times in seconds with --stimuli 5-15, or in the sheet's stimuli column"
        raise InputError(source.name, "no recording has a stimulus to analyse", remedy)
    source.recordings = [each for each in source.recordings if each.id in timings]
    durations_s = np.concatenate([timing.durations_s for timing in timings.values()])
    room_s = np.concatenate([timing.room_s for timing in timings.values()])
    kinds = pulse_kinds(durations_s, room_s=room_s, around_s=options.around_s)
    step = AlignStep(config, given, kinds, measures, options.response_s)
    if source.batch:
        source.run_steps([step])
        _require_recordings(source)
    return *_gather(source, step, timings), timings


def _timings(source: Recordings, given: Pulses) -> dict[str, Timing]:
    timings, ids_by_warning = {}, defaultdict(list)
    for recording in source.recordings:
        try:
            timing, warnings = timing_of(recording, given)
        except InputError as error:
            source.fail(recording.id, error)
            continue
        if timing.pulses:
            timings[recording.id] = timing
        for warning in warnings:
            ids_by_warning[warning].append(recording.id)
    source.warn(*(f"{some_of(ids)}: {warning}." for warning, ids in ids_by_warning.items()))
    counts = {len(timing.pulses) for timing in timings.values() if timing.was_found}
    if len(counts) > 1:
        source.warn(
            f"From {min(counts)} to {max(counts)} pulses were found in a recording. If all had "
            "the same protocol, check stimulus_pulses.csv and give the times with --stimuli."
        )
    return timings


def _require_recordings(source: Recordings) -> None:
    if not source.recordings:
        remedy = "Correct the errors above" if source.failures else "Run `undula run` first"
        raise InputError(source.name, "no recording could be used", remedy)


def _gather(
    source: Recordings, step: AlignStep, timings: dict[str, Timing]
) -> tuple[Responses, Reversals]:
    recordings = source.recordings
    source.set_rows([row_labels(each, well) for each in recordings for well in wells_of(each)])
    units = {recording.length_unit for recording in recordings}
    unit: LengthUnit = "um" if "um" in units else "px"
    measures = measures_called([measure.name for measure in step.measures], unit)
    has_length = np.array(["um" in features.describe(each.series).unit for each in measures])
    is_absolute_length = has_length & [not measure.is_relative for measure in measures]
    max_stimuli = max(len(timings[each.id].pulses) for each in recordings)
    in_memory = {} if source.batch else {each.id: step.align(each) for each in recordings}

    def aligned(recording: AnyRecording) -> tuple[Aligned, np.ndarray]:
        if isinstance(recording, StoredRecording):
            arrays, scores = step.read(recording)
        else:
            arrays, scores = in_memory[recording.id]
        if recording.length_unit != unit:
            arrays.phases[:, :, has_length] = np.nan
            arrays.curves[:, :, is_absolute_length] = np.nan
            arrays.quantiles[:, :, is_absolute_length] = np.nan
            scores[..., COLUMNS.index("reversal_distance")] = np.nan
        lacking = max_stimuli - scores.shape[1]
        return arrays, np.pad(scores, [(0, 0), (0, lacking), (0, 0)], constant_values=np.nan)

    # The quantiles of a large study would fill the memory, so they are read twice.
    parts = [
        (arrays.phases, arrays.curves, value_spans(arrays.quantiles), scores)
        for arrays, scores in map(aligned, recordings)
    ]
    phases, curves, spans, scores = map(np.concatenate, zip(*parts, strict=True))
    ranges = value_ranges(spans)
    counts = np.concatenate([histograms(aligned(each)[0].quantiles, ranges) for each in recordings])
    is_empty = np.isnan(phases[..., 1]).all(axis=(1, 2))
    if is_empty.any():
        names = some_of(replicate_names(source.labels)[is_empty].tolist())
        source.warn(f"No worm was measured both before and during a pulse in {names}.")
    if len(units) > 1:
        source.warn(
            "Lengths and speeds are left empty for the recordings without a scale, because the "
            "others have one. Give um_per_px for all."
        )
    windows_s = [response_windows(timing.pulses, step.response_s) for timing in timings.values()]
    return (
        Responses(source.labels, step.kinds, measures, phases, curves, counts, ranges),
        Reversals(scores, unit, np.unique(np.concatenate(windows_s).round(1)).tolist()),
    )
