"""The step that aligns one recording, and keeps the result in ``stimulus.h5``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from undula import features
from undula.analyses.stimulus.alignment import Aligned, Measure, align
from undula.analyses.stimulus.pulses import PulseKind, Pulses
from undula.analyses.stimulus.times import timing_of
from undula.io.stored.hdf5 import reading, writing
from undula.io.stored.summaries import read_keys
from undula.study.feature_config import FeatureConfig
from undula.study.feature_steps import SummariseStep, series_of
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording, TrackedRecording
from undula.study.summaries import kept_tracks


def wells_of(recording: TrackedRecording) -> list[str]:
    """Return the well of each of a recording's rows in the features table; empty without wells."""
    if isinstance(recording, StoredRecording):
        keys = read_keys(recording.folder.summaries(recording.id), "features")
        return [row["well"] for row in keys]
    return list(recording.tracking.tracks_by_well())


@dataclass(frozen=True)
class AlignStep(Step):
    """Writes ``stimulus.h5``. `given` are the pulses of the option, if any."""

    config: FeatureConfig
    given: Pulses
    kinds: Sequence[PulseKind]
    measures: Sequence[Measure]

    name = "stimulus"
    activity = "Aligning"
    code = (
        "undula.analyses.stimulus.alignment",
        "undula.analyses.stimulus.pulses",
        "undula.analyses.stimulus.times",
        *SummariseStep.all_code(),
    )

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.stimulus(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        measured = SummariseStep(self.config).inputs(stored)
        return measured, self.given, stored.recording.stimuli, self.kinds, self.measures

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        aligned = self.align(stored)
        with writing(self.path(stored), self.name, {"fingerprint": fingerprint}) as file:
            file.update(aligned._asdict())

    def read(self, stored: StoredRecording) -> Aligned:
        """Return what `compute` stored."""
        with reading(self.path(stored), self.name) as file:
            return Aligned(*(file[name][()] for name in Aligned._fields))

    def align(self, recording: TrackedRecording) -> Aligned:
        """Align the tracks that pass the study's filters."""
        options, names = self.config.options, {measure.series for measure in self.measures}
        names.update(features.TrackFilter(**dict.fromkeys(options.sizes, 0)).needs)
        series = series_of(recording, sorted(names))
        kept = kept_tracks(series, options, recording.calibration, recording.length_unit)
        wells = {well or None: index for index, well in enumerate(wells_of(recording))}
        timing, _ = timing_of(recording, self.given)
        return align(kept, wells, timing.pulses, self.kinds, self.measures)
