"""The step that aligns one recording, and keeps the result in ``stimulus.h5``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.analyses.stimulus.alignment import Aligned, Measure, align
from undula.analyses.stimulus.pulses import PulseKind, Pulses, with_durations
from undula.analyses.stimulus.reversals import score_reversals
from undula.analyses.stimulus.times import timing_of
from undula.features.bouts import EVENT_COLUMNS
from undula.io.stored.hdf5 import reading, writing
from undula.study.feature_config import FeatureConfig
from undula.study.feature_steps import SummariseStep, kept_series, wells_of
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording, TrackedRecording


@dataclass(frozen=True)
class AlignStep(Step):
    """Writes ``stimulus.h5``. `given` are the pulses of the option, if any."""

    config: FeatureConfig
    given: Pulses
    kinds: Sequence[PulseKind]
    measures: Sequence[Measure]
    response_s: float | None

    name = "stimulus"
    activity = "Aligning"
    code = (
        "undula.analyses.stimulus.alignment",
        "undula.analyses.stimulus.pulses",
        "undula.analyses.stimulus.reversals",
        "undula.analyses.stimulus.times",
        *SummariseStep.all_code(),
    )

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.stimulus(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        measured = SummariseStep(self.config).inputs(stored)
        pulses = self.given, stored.recording.stimuli, self.kinds
        return measured, pulses, self.measures, self.response_s

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        aligned, reversals = self.align(stored)
        with writing(self.path(stored), self.name, {"fingerprint": fingerprint}) as file:
            file.update(aligned._asdict(), reversals=reversals)

    def read(self, stored: StoredRecording) -> tuple[Aligned, np.ndarray]:
        """Return what `compute` stored."""
        with reading(self.path(stored), self.name) as file:
            return Aligned(*(file[name][()] for name in Aligned._fields)), file["reversals"][()]

    def align(self, recording: TrackedRecording) -> tuple[Aligned, np.ndarray]:
        """Align the tracks that pass the study's filters, and score their reversals."""
        names = [*EVENT_COLUMNS, *(measure.series for measure in self.measures)]
        kept = kept_series(recording, self.config, names)
        wells = {well or None: index for index, well in enumerate(wells_of(recording))}
        timing, _ = timing_of(recording, self.given)
        fps = recording.calibration.fps
        assert fps is not None  # `timing_of` has checked
        return (
            align(kept, wells, with_durations(timing.pulses), self.kinds, self.measures),
            score_reversals(kept, wells, timing.pulses, fps=fps, response_s=self.response_s),
        )
