"""The steps from a recording's tracks to its time series, and on to its rows of the tables."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from undula import features
from undula.io.stored.results_folder import ResultsFolder, Settings
from undula.io.stored.series import read_series, write_series
from undula.io.stored.summaries import read_keys, write_summaries
from undula.model.errors import InputError
from undula.model.plates import bad_wells
from undula.model.series import TimeSeries
from undula.study.feature_config import FeatureConfig
from undula.study.fingerprints import State
from undula.study.steps import Step, job_cores
from undula.study.stored_recording import StoredRecording, TrackedRecording
from undula.study.summaries import kept_tracks, measure_series, summarise


def measured_inputs(stored: StoredRecording) -> object:
    """Return all about a recording that its time series depend on."""
    calibration, side = stored.calibration, stored.recording.ventral_side
    return stored.tracks_hash, calibration.fps, calibration.um_per_px, side, stored.shapes


@dataclass(frozen=True)
class MeasureStep(Step):
    """Writes ``features.h5``."""

    config: FeatureConfig

    name = "features"
    code = (
        "undula.features",
        "undula.study.feature_config",
        "undula.study.feature_options",
        "undula.study.summaries",
    )

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.series(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        return measured_inputs(stored), self.config.series_hash

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        stored.series = measure_series(stored, self.config, cores=job_cores())
        write_series(self.path(stored), stored.series, {"fingerprint": fingerprint})


@dataclass(frozen=True)
class SummariseStep(Step):
    """Writes ``summaries.h5``. It follows `MeasureStep`."""

    config: FeatureConfig

    name = "summaries"
    code = MeasureStep.code

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.summaries(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        inputs = MeasureStep(self.config).inputs(stored), self.config.summaries_hash
        # Only the row that pools a recording's wells depends on which of them are bad.
        is_pooled = self.config.options.per_recording
        return (*inputs, bad_wells(stored.recording)) if is_pooled else inputs

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        tables, metadata = summarise(stored, stored.series, self.config)
        metadata = replace(metadata, fingerprint=fingerprint)
        write_summaries(self.path(stored), tables, asdict(metadata))


def series_of(
    recording: TrackedRecording, names: Collection[str] | None = None
) -> list[TimeSeries]:
    """Return a recording's time series with their units: all that are stored, or those named.

    The tracks are measured again if they have changed, or if a series that is named was not stored.
    """
    series, config = None, FeatureConfig(None, Settings())
    if isinstance(recording, StoredRecording):
        config = FeatureConfig(recording.folder, recording.settings)
        if MeasureStep(config).state(recording) in (State.CURRENT, State.OTHER_CODE):
            series = read_series(recording.folder.series(recording.id), names=names)
    if series is None or (series and not series[0].columns.keys() >= set(names or ())):
        series = measure_series(recording, config, names=names)
    if not series:
        return []
    unit = series[0].unit
    units = {name: features.describe(name, length_unit=unit).unit for name in series[0].columns}
    return [replace(each, units=units) for each in series]


def kept_series(
    recording: TrackedRecording, config: FeatureConfig, names: Collection[str]
) -> Sequence[TimeSeries]:
    """Return the named time series of the tracks that pass the study's filters."""
    needs = features.TrackFilter(**dict.fromkeys(config.options.sizes, 0)).needs
    series = series_of(recording, sorted({*names, *needs}))
    return kept_tracks(series, config.options, recording.calibration, recording.length_unit)


def wells_of(recording: TrackedRecording) -> list[str]:
    """Return the well of each of a recording's rows in the features table; empty without wells."""
    if isinstance(recording, StoredRecording):
        keys = read_keys(recording.folder.summaries(recording.id), "features")
        return [row["well"] for row in keys]
    return list(recording.tracking.tracks_by_well())


def feature_states(folder: ResultsFolder, ids: Iterable[str] | None = None) -> dict[str, State]:
    """Return the state of the tables' rows of these recordings, or else of all that have tracks."""
    settings, states = folder.read_settings(), {}
    step = SummariseStep(FeatureConfig(folder, settings))
    for entry in folder.read_entries() if ids is None else map(folder.read_entry, ids):
        stored = StoredRecording(folder, entry, settings)
        try:
            if stored.has_tracks:
                states[entry.id] = step.state(stored)
        except InputError:  # its edits are damaged, so it fails and has no rows
            continue
    return states


def outdated_recordings(folder: ResultsFolder, ids: Iterable[str] | None = None) -> list[str]:
    """Return the recordings whose rows of the tables are behind their edits, settings or code.

    Parameters
    ----------
    ids
        The recordings to check; by default all.
    """
    return [id for id, state in feature_states(folder, ids).items() if state is not State.CURRENT]
