"""A recording that is open in the viewer: an index of its rows, and its edits."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from undula.io.atomic import stamp_of
from undula.io.stored.edits import History
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.track_rows import TrackRows
from undula.model.errors import UndulaError
from undula.model.plates import with_well_names
from undula.model.recording import Recording
from undula.model.runs import true_runs
from undula.model.track import Track
from undula.model.tracking import Tracking
from undula.study.calibration import apply_calibration
from undula.study.edits.correcting import Corrected, replay
from undula.study.edits.edited_tracks import CONFIRMED, EditedTrack, as_stored, head_first, left_out
from undula.study.fingerprints import hash_of
from undula.study.stored_recording import StoredRecording

_BLOCK_ROWS = 10_000


def revision_of(folder: ResultsFolder, id: str) -> str:
    """Return a hash that changes when any of the files that the viewer shows changes."""
    paths = folder.tracks(id), folder.edits(id), folder.recordings / id / "recording.json"
    return hash_of([stamp_of(path) for path in (*paths, folder.settings)])


@dataclass(frozen=True, eq=False)
class OpenRecording:
    """A recording at one revision. It never changes, so threads can share it.

    Attributes
    ----------
    results
        Its metadata and calibration, with the edits in force.
    review_cache
        The review of each track, by its key. Later revisions of the recording reuse it.
    """

    revision: str
    entry: Entry
    results: StoredRecording
    stored: TrackRows
    history: History
    corrected: Corrected
    review_cache: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(
        cls, folder: ResultsFolder, id: str, before: "OpenRecording | None"
    ) -> "OpenRecording":
        """Return the recording as its files are now, reusing what is unchanged in `before`."""
        revision = revision_of(folder, id)
        if before and before.revision == revision:
            return before
        if before and before.stored.stamp != stamp_of(folder.tracks(id)):
            before = None
        stored = before.stored if before else TrackRows(folder.tracks(id))
        results = StoredRecording(folder, folder.read_entry(id))
        history = results.history
        result = replay(history.active, stored, before.corrected if before else None)
        review_cache = before.review_cache if before else {}
        return cls(revision, results.entry, results, stored, history, result, review_cache)

    @cached_property
    def recording(self) -> Recording:
        """The recording, with its current calibration."""
        return self.results.recording

    @cached_property
    def tracking(self) -> Tracking:
        """The tracking without its tracks, at the current frame rate, in stored coordinates."""
        unscaled = replace(self.results.metadata, in_um=False)
        named = with_well_names(self.stored.without_tracks, self.results.well_names)
        return apply_calibration(named, unscaled, self.recording.calibration)

    @cached_property
    def tracks(self) -> list[EditedTrack]:
        """The edited tracks, sorted by id."""
        return [track for _, track in sorted(self.corrected.tracks.items())]

    @cached_property
    def spans(self) -> np.ndarray:
        """The first and last frame of each of `tracks`."""
        spans = [(track.first, track.last) for track in self.tracks]
        return np.array(spans, np.int64).reshape(-1, 2)

    @cached_property
    def track_keys(self) -> dict[int, str]:
        """A key for each track id, which changes when an edit changes that track's rows."""
        as_stored = f"{hash(self.stored.stamp):x}"
        return {
            track.id: f"{track.id}:{self._hash(track) if track.edited_by else as_stored}"
            for track in self.tracks
        }

    def _hash(self, track: EditedTrack) -> str:
        return f"{hash((self.stored.stamp, track.rows.tobytes(), track.head.tobytes())):x}"

    @property
    def scale(self) -> float | None:
        """Micrometres per unit of the stored tracks."""
        um_per_px = self.recording.calibration.um_per_px
        metadata = self.results.metadata
        if not metadata.in_um:
            return um_per_px
        return um_per_px / metadata.um_per_px if um_per_px and metadata.um_per_px else 1

    @cached_property
    def fast_pace(self) -> float:
        """How far the fastest worms move from one frame to the next, in worm lengths."""
        steps = np.hypot(*np.diff(self.stored.centroid[: self.stored.starts[-1] + 1], axis=0).T)
        steps[self.stored.starts[1:] - 1] = np.nan  # from one track to the next
        steps = steps[~np.isnan(steps)]
        return float(np.percentile(steps, 95)) / self.stored.worm_size if len(steps) else 0.0

    @cached_property
    def excluded(self) -> list[EditedTrack]:
        """The parts of the stored tracks that edits have taken out."""
        if not self.corrected.outcomes:
            return []
        is_left_out = left_out(self.corrected.tracks, self.stored)
        return [
            track.within(track.first + start, track.first + end - 1)
            for track in as_stored(self.stored).values()
            for start, end in true_runs(is_left_out[track.rows]).tolist()
        ]

    def find_track(self, key: object) -> EditedTrack:
        """Return the track with one of the `track_keys`."""
        for id, current_key in self.track_keys.items():
            if current_key == key:
                return self.corrected.tracks[id]
        raise UndulaError("That track was just changed elsewhere. Check it, then try again.")

    def blocks(self, track: EditedTrack, margin: int) -> list[tuple[EditedTrack, slice]]:
        """Split a track into overlapping blocks, each with the slice that omits its margins."""
        parts = []
        for first in range(track.first, track.last + 1, _BLOCK_ROWS):
            part = track.within(first - margin, first + _BLOCK_ROWS - 1 + margin)
            parts.append((part, slice(first - part.first, first - part.first + _BLOCK_ROWS)))
        return parts

    def columns(self, rows: np.ndarray, head: np.ndarray) -> dict[str, Any]:
        """Return the fields of a `Track` that the viewer needs, for any rows."""
        names = "midline width quality head_confidence"
        values = dict(zip(names.split(), self.stored.take(names, rows), strict=True))
        head_first(values["midline"], head)
        head_first(values["width"], head)
        values["head_confidence"][head & CONFIRMED > 0] = 1
        return values | {"centroid": self.stored.centroid[rows], "flags": self.stored.flags[rows]}

    def load_track(self, track: EditedTrack) -> Track:
        """Return a track without its silhouettes, in the unit of the stored ones."""
        frames = np.arange(track.first, track.last + 1)
        blank = Track.blank(track.id, frames, self.tracking.time_s[frames])
        smoothed = all(self.stored.track_fields["smoothed"])
        return replace(blank, smoothed=smoothed, **self.columns(track.rows, track.head))

    def on_plate(self, track: EditedTrack) -> np.ndarray:
        """Return a track's centroids with the camera's movement removed."""
        return track.on_plate(self.stored)
