"""One recording as the viewer holds it: an index of its rows, and its edits."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from undula.io.stored.edits import History, read_history
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.track_rows import TrackRows, stamp_of
from undula.model.errors import UndulaError
from undula.model.recording import Recording
from undula.model.track import Track
from undula.model.tracking import Tracking
from undula.study.calibration import calibrated, stated_recording
from undula.study.edits.correcting import Corrected, replay
from undula.study.edits.strands import CONFIRMED, Strand, head_first
from undula.study.recipe import fingerprint

_BLOCK_ROWS = 10_000


def revision_of(folder: ResultsFolder, id: str) -> str:
    """Return a mark that changes with any file behind what is shown of a recording."""
    paths = folder.tracks(id), folder.edits(id), folder.recordings / id / "recording.json"
    return fingerprint([stamp_of(path) for path in (*paths, folder.settings)])


@dataclass(frozen=True, eq=False)
class Opened:
    """A recording at one revision. It never changes, so threads can share it.

    Attributes
    ----------
    about
        The summary of its tracks, with the edits in force.
    digests
        What was worked out from single tracks, by their marks. Later revisions inherit it.
    """

    revision: str
    entry: Entry
    about: dict[str, Any]
    stored: TrackRows
    history: History
    corrected: Corrected
    digests: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: ResultsFolder, id: str, before: "Opened | None") -> "Opened":
        """Return the recording as its files are now, reusing what still holds of `before`."""
        revision = revision_of(folder, id)
        if before and before.revision == revision:
            return before
        if before and before.stored.stamp != stamp_of(folder.tracks(id)):
            before = None
        stored = before.stored if before else TrackRows(folder.tracks(id))
        about = read_about(folder.tracks(id), "tracks")
        history = read_history(folder.edits(id), about.get("to_display"))
        about = about | {"edits": history.active}
        result = replay(history.active, stored, before.corrected if before else None)
        digests = before.digests if before else {}
        return cls(revision, folder.read_entry(id), about, stored, history, result, digests)

    @cached_property
    def recording(self) -> Recording:
        """The recording, with the calibration in force."""
        return stated_recording(self.entry, self.about)

    @cached_property
    def setting(self) -> Tracking:
        """All but the tracks, on the clock in force and in the coordinates of the stored ones."""
        unscaled = self.about | {"in_um": False}
        return calibrated(self.stored.setting, unscaled, self.recording.calibration)

    @cached_property
    def strands(self) -> list[Strand]:
        """The tracks, by rising id."""
        return [strand for _, strand in sorted(self.corrected.strands.items())]

    @cached_property
    def spans(self) -> np.ndarray:
        """The first and last frame of each of `strands`."""
        return np.array([(one.first, one.last) for one in self.strands], np.int64).reshape(-1, 2)

    @cached_property
    def marks(self) -> dict[int, str]:
        """For each track a mark that stays for as long as its number means the same rows."""
        as_stored = f"{hash(self.stored.stamp):x}"
        return {
            one.id: f"{one.id}:{self._content(one) if one.edited_by else as_stored}"
            for one in self.strands
        }

    def _content(self, strand: Strand) -> str:
        return f"{hash((self.stored.stamp, strand.rows.tobytes(), strand.head.tobytes())):x}"

    @property
    def scale(self) -> float | None:
        """Micrometres per unit of the stored tracks."""
        um_per_px = self.recording.calibration.um_per_px
        if not self.about["in_um"]:
            return um_per_px
        return um_per_px / self.about["um_per_px"] if um_per_px and self.about["um_per_px"] else 1

    def strand(self, mark: object) -> Strand:
        """Return the track that the page knows by this mark."""
        for id, own in self.marks.items():
            if own == mark:
                return self.corrected.strands[id]
        raise UndulaError("That track was just changed elsewhere. Look at it again, then repeat.")

    def blocks(self, strand: Strand, margin: int) -> list[tuple[Strand, slice]]:
        """Return a track in parts of bounded size, each with its rows less the margins."""
        parts = []
        for first in range(strand.first, strand.last + 1, _BLOCK_ROWS):
            part = strand.within(first - margin, first + _BLOCK_ROWS - 1 + margin)
            parts.append((part, slice(first - part.first, first - part.first + _BLOCK_ROWS)))
        return parts

    def measures(self, rows: np.ndarray, head: np.ndarray) -> dict[str, Any]:
        """Return the fields of a `Track` that the viewer needs, for any rows."""
        names = "midline width quality head_confidence"
        taken = dict(zip(names.split(), self.stored.take(names, rows), strict=True))
        head_first(taken["midline"], head)
        head_first(taken["width"], head)
        taken["head_confidence"][head & CONFIRMED > 0] = 1
        return taken | {"centroid": self.stored.centroid[rows], "flags": self.stored.flags[rows]}

    def track(self, strand: Strand) -> Track:
        """Return a track without its silhouettes, in the unit of the stored ones."""
        frames = np.arange(strand.first, strand.last + 1)
        blank = Track.blank(strand.id, frames, self.setting.time_s[frames])
        smoothed = all(self.stored.described["smoothed"])
        return replace(blank, smoothed=smoothed, **self.measures(strand.rows, strand.head))

    def on_plate(self, strand: Strand) -> np.ndarray:
        """Return a track's centroids with the camera's movement taken out."""
        offset = self.setting.view_offset
        moved = 0 if offset is None else offset[strand.first : strand.last + 1]
        return self.stored.centroid[strand.rows] + moved
