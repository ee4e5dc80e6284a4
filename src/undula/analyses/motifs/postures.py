"""Sample a recording's postures, and keep them in its ``motifs.h5``."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.analyses.motifs.files import write_postures
from undula.io.trackers.tracks_file import UNKNOWN_HEAD
from undula.model.errors import UndulaError
from undula.model.recording import Recording
from undula.model.tracking import Tracking
from undula.motifs.sampling import MAX_GAP_S, pool_tracks
from undula.motifs.types import Postures
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording


def checked_rate(fps: float | None) -> float:
    """Return a frame rate, if motifs can be found at it."""
    if fps is None:
        raise UndulaError(
            "its frame rate is unknown, and motifs are measured in seconds. "
            "Give it with --fps or in the sheet's fps column"
        )
    if not fps * MAX_GAP_S > 0.997:
        raise UndulaError(
            f"it has {fps:g} frames per second, too few to follow a worm's bends. "
            f"Motifs need {1 / MAX_GAP_S:g} or more; if that rate is wrong, give --fps"
        )
    return fps


def sample_postures(tracking: Tracking, recording: Recording) -> tuple[dict[str, Postures], bool]:
    """Return the postures of each well, and whether the head is unknown in most midlines."""
    checked_rate(recording.calibration.fps)
    wells = {}
    for well, tracks in tracking.tracks_by_well().items():
        midlines = {track.id: (track.time_s, track.midline) for track in tracks}
        wells[well] = pool_tracks(midlines, ventral_side=recording.ventral_side)
    confidences = [track.head_confidence[track.has_midline] for track in tracking.tracks]
    is_unknown = np.concatenate([np.empty(0, np.float32), *confidences]) <= UNKNOWN_HEAD
    return wells, bool(is_unknown.sum() > len(is_unknown) / 2)


@dataclass(frozen=True)
class PosturesStep(Step):
    """Writes ``motifs.h5``."""

    name = "motifs"
    activity = "Reading postures"
    code = ("undula.analyses.motifs.files", "undula.io.trackers.tracks_file", "undula.motifs")

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.motifs(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        return stored.tracks_hash, stored.calibration.fps, stored.recording.ventral_side

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        wells, head_unknown = sample_postures(stored.tracking, stored.recording)
        metadata = {"fingerprint": fingerprint, "head_unknown": head_unknown}
        write_postures(self.path(stored), wells, metadata)

    def seconds(self, stored: StoredRecording) -> float:
        return 3e-6 * (stored.metadata.rows + 1000)
