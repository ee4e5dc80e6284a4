"""Each recording's series around its pulses, kept until what they came from changes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from undula import features
from undula.analyses.stimulus.alignment import ALGORITHM_VERSION, Measure, align
from undula.analyses.stimulus.divergence import histograms, value_ranges, value_spans
from undula.analyses.stimulus.files import aligned_fingerprint, read_aligned, write_aligned
from undula.analyses.stimulus.pulses import PulseKind
from undula.analyses.stimulus.responses import Responses
from undula.analyses.stimulus.times import Timing
from undula.features.catalogue import find_quantity, unknown_names
from undula.features.quantities import QUANTITIES
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.series import read_series
from undula.io.stored.summaries import read_keys
from undula.model.errors import InputError, UndulaError
from undula.model.recording import Calibration
from undula.model.series import TimeSeries
from undula.model.track import LengthUnit
from undula.study.batch import Batch
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.feature_config import FeatureConfig
from undula.study.fingerprints import hash_of as fingerprint
from undula.study.results import Results
from undula.study.study_tables import label_columns, row_labels
from undula.study.summaries import kept_tracks

MEASURES = (
    "length", "width_midbody", "speed", "centroid_speed", "reversal", "omega_turn",
    "curvature_head_abs", "curvature_midbody_abs", "angular_velocity_abs", "quirkiness",
)  # fmt: skip
"""What is followed unless other time series are named."""
MAX_MEASURES = 100

# Starting a worker takes as long as aligning series of about this size.
_BYTES_FOR_WORKERS = 2 * 10**9


def measures_called(names: Sequence[str], unit: LengthUnit) -> list[Measure]:
    """Return time series by name; with ``_abs`` added, without their sign."""
    if len(names := list(dict.fromkeys(names))) > MAX_MEASURES:
        raise UndulaError(f"--series has {len(names)} names; give at most {MAX_MEASURES}.")
    stems = [name.removesuffix("_abs") for name in names]
    if unknown := [stem for stem in stems if find_quantity(stem) is None]:
        raise unknown_names(unknown, QUANTITIES)
    described = (features.describe(stem, length_unit=unit) for stem in stems)
    return [
        Measure(
            name=name,
            series=about.name,
            is_absolute=name != about.name,
            is_relative=about.name in QUANTITIES and QUANTITIES[about.name].is_size,
            unit=about.unit,
            meaning=about.meaning.removesuffix(".") + ", without its sign" * (name != about.name),
        )
        for name, about in zip(names, described, strict=True)
    ]


def align_recording(
    *,
    results: str,
    id: str,
    request: dict[str, Any],
    mark: str,
    calibration: dict[str, Any],
    on_share: Callable[[float], None],
) -> None:
    """Align one recording, and store that. It has the rows that it has in the features table."""
    folder = ResultsFolder(results)
    recipe = FeatureConfig(folder, folder.read_settings())
    measures = [Measure(**each) for each in request["measures"]]
    series = _series(folder, id, recipe, {measure.series for measure in measures})
    if series:
        series = list(
            kept_tracks(series, recipe.options, Calibration(**calibration), series[0].unit)
        )
    wells = [row["well"] or None for row in read_keys(folder.summaries(id), "features")]
    aligned = align(
        series,
        {well: place for place, well in enumerate(wells)},
        request["pulses"],
        [PulseKind(**each) for each in request["kinds"]],
        measures,
    )
    arrays = aligned._asdict() | {"spans": value_spans(aligned.quantiles)}
    write_aligned(folder.stimulus(id), arrays, mark)


def _series(
    folder: ResultsFolder, id: str, recipe: FeatureConfig, names: set[str]
) -> list[TimeSeries]:
    """Read the stored series, or measure the tracks again if a small feature set left some out."""
    wanted = (
        names | {*features.TrackFilter(min_length=0, min_width=0).needs}
        if recipe.options.sizes
        else names
    )
    series = read_series(folder.series(id), names=wanted)
    if not series or names <= series[0].columns.keys():
        return series
    if regions := [
        name for name in names if name not in QUANTITIES and name not in series[0].columns
    ]:
        raise InputError(id, f"it has no series {regions[0]}", "Check the names of the regions")
    results = Results(folder.path)
    recording = results.recording(id)
    more = features.measure(
        results.tracking(id, on_plate=True),
        fps=recording.calibration.fps,
        ventral_side=recording.ventral_side,
        names=sorted(names - series[0].columns.keys()),
        eigenworms=recipe.eigenworms,
    )
    return [
        replace(each, columns={**each.columns, **added.columns})
        for each, added in zip(series, more, strict=True)
    ]


def responses_of(
    batch: Batch,
    timings: Mapping[str, Timing],
    kinds: Sequence[PulseKind],
    names: Sequence[str],
    jobs: int | None,
) -> tuple[Responses | None, list[InputError]]:
    """Align the recordings that need it. Return all the replicates, and what failed."""
    folder, rows = batch.folder, row_labels(batch, "features")
    failures = _align(batch, timings, kinds, measures_called(names, "px"), jobs)
    by_id = defaultdict(list)
    for row in rows:
        if row["recording"] in timings and row["recording"] not in failures:
            by_id[row["recording"]].append(row)
    if not (rows := [row for own in by_id.values() for row in own]):
        return None, list(failures.values())
    unit: LengthUnit = "um" if any(row["length_unit"] == "um" for row in rows) else "px"
    measures = measures_called(names, unit)
    has_length = np.array([_has_length(measure) for measure in measures])
    is_raw = has_length & ~np.array([measure.is_relative for measure in measures])

    def read(id: str, name: str) -> np.ndarray:
        (values,) = read_aligned(folder.stimulus(id), name)
        if by_id[id][0]["length_unit"] != unit:  # pixels never meet micrometres
            measure_axis = 1 if name == "spans" else 2
            np.moveaxis(values, measure_axis, 0)[has_length if name == "phases" else is_raw] = (
                np.nan
            )
        return values

    phases, curves, spans = (
        np.concatenate([read(id, name) for id in by_id]) for name in ("phases", "curves", "spans")
    )
    ranges = value_ranges(spans)
    responses = Responses(
        labels={
            name: np.array([row.get(name, "") for row in rows])
            for name in label_columns(rows, "features")
        },
        kinds=kinds,
        measures=measures,
        phases=phases,
        curves=curves,
        counts=np.concatenate([histograms(read(id, "quantiles"), ranges) for id in by_id]),
        ranges=ranges,
    )
    return responses, list(failures.values())


def _has_length(measure: Measure) -> bool:
    return "um" in features.describe(measure.series).unit


def _align(
    batch: Batch,
    timings: Mapping[str, Timing],
    kinds: Sequence[PulseKind],
    measures: Sequence[Measure],
    jobs: int | None,
) -> dict[str, InputError]:
    folder, failures = batch.folder, {}
    shared = {"kinds": [*map(asdict, kinds)], "measures": [*map(asdict, measures)]}

    def job_for(entry: Entry) -> Job | None:
        request = shared | {"pulses": timings[entry.id].pulses}
        measured = read_about(folder.summaries(entry.id), "summaries")["fingerprint"]
        mark = fingerprint(request, measured, ALGORITHM_VERSION)
        if aligned_fingerprint(folder.stimulus(entry.id)) == mark:
            return None
        arguments = {"results": str(folder.path), "id": entry.id, "request": request, "mark": mark}
        arguments["calibration"] = asdict(entry.recording.calibration)
        size = folder.series(entry.id).stat().st_size
        return Job(entry.id, str(entry.source), f"{__name__}:align_recording", arguments, size)

    def on_outcome(job: Job, outcome: Outcome) -> None:
        if outcome.error:
            failures[job.name] = InputError(*outcome.error)

    due = [job for entry in batch.finished if entry.id in timings and (job := job_for(entry))]
    is_small = len(due) < 200 and sum(job.weight for job in due) < _BYTES_FOR_WORKERS
    execute(
        due, on_outcome, activity="Aligning", jobs=1 if is_small else jobs, progress=batch.progress
    )
    return failures
