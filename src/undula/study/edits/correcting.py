"""Apply a person's edits to stored tracks.

An edit states how things are, not what to change: where the head is, which worm goes on as which.
So it does nothing to new tracks that already agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undula.io.stored.edits import (
    TRACK_EDITS,
    Edit,
    ExampleEdit,
    Mend,
    Reshape,
    SharedExamples,
    Trajectory,
)
from undula.io.stored.track_rows import TrackRows
from undula.model.tracking import Tracking
from undula.model.wording import counted, some_of
from undula.study.edits.areas import without_area
from undula.study.edits.edited_tracks import (
    CONFIRMED,
    EditedTrack,
    EditedTracks,
    as_stored,
    as_tracks,
)
from undula.study.edits.frame_numbers import renumbered
from undula.study.edits.postures import mended_frames, with_mended, without_postures
from undula.study.edits.trajectories import follow, tail_first

Outcome = Literal["applied", "needless", "lost"]

_MIN_FOUND_FRACTION = 0.5
_NAMES = {"mend": "mended midline", "drop": "dropped posture"}


@dataclass(frozen=True)
class Corrected:
    """The tracks after some edits, and the outcome of each edit by its id, in order."""

    tracks: EditedTracks
    outcomes: dict[str, Outcome] = field(default_factory=dict)


def track_edits(edits: Sequence[Edit]) -> list[Edit]:
    """Return the edits that change tracks."""
    return [edit for edit in edits if edit.kind in TRACK_EDITS]


def replay(edits: Sequence[Edit], stored: TrackRows, known: Corrected | None = None) -> Corrected:
    """Apply edits in order, continuing from `known` if that is the result of the first ones."""
    edits = track_edits(edits)
    if known is None or [*known.outcomes] != [edit.id for edit in edits[: len(known.outcomes)]]:
        known = Corrected(as_stored(stored))
    tracks, outcomes = known.tracks, dict(known.outcomes)
    for edit in edits[len(outcomes) :]:
        change = _Change(renumbered(edit, stored), tracks, stored)
        outcomes[edit.id] = change.apply()
        tracks = tracks if outcomes[edit.id] == "lost" else change.tracks
    return Corrected(tracks, outcomes)


def corrected(tracking: Tracking, path: Path, edits: Sequence[Edit]) -> tuple[Tracking, list[str]]:
    """Return `tracking`, the content of `path`, after `edits`; and a warning if any was lost."""
    if not track_edits(edits):
        return tracking, []
    stored = TrackRows(path)
    result = replay(edits, stored)
    tracking = replace(tracking, tracks=as_tracks(result.tracks, tracking, stored))
    return tracking, lost_edit_warnings(edits, result)


def lost_edit_warnings(edits: Sequence[Edit], result: Corrected) -> list[str]:
    """Return a warning about the edits whose worms are no longer there, if there are any."""
    lost = [describe(edit) for edit in edits if result.outcomes.get(edit.id) == "lost"]
    if not lost:
        return []
    return [
        f"No worm is now at the place of {counted(len(lost), 'correction')}, kept but not "
        f"applied: {some_of(lost)}. Check with `undula view`."
    ]


def describe(edit: Edit) -> str:
    """Return an edit in a few words. Track numbers are left out, as they may have changed."""
    if edit.kind == "scale":
        return f"scale of {edit.um_per_px:.4g} µm per pixel"
    if edit.kind == "region":
        return f"no {edit.name}" if edit.shape == "none" else f"{edit.shape} “{edit.name}”"
    if isinstance(edit, ExampleEdit):
        return f"{'a' if edit.is_worm else 'no'} worm in frame {edit.first}"
    if isinstance(edit, SharedExamples):
        return f"{counted(len(edit.worms + edit.others), 'example')} from {edit.name}"
    if isinstance(edit, Reshape):
        return f"{'outline' if edit.parts else 'delete'} “{edit.name}”"
    if edit.kind == "area":
        return f"excluded {edit.shape}"
    text = f"{_NAMES.get(edit.kind, edit.kind)} {_frames(edit.first, edit.last)}"
    if isinstance(edit, Mend) and edit.moves_head:
        return f"{text}, with the head set {_frames(edit.trail[0][0], edit.trail[-1][0])}"
    return text


def _frames(first: float, last: float) -> str:
    return f"in frames {first:.0f}–{last:.0f}" if last > first else f"at frame {first:.0f}"


class _Change:
    """One edit, carried out on a copy of the tracks so that it happens wholly or not at all."""

    def __init__(self, edit: Edit, tracks: EditedTracks, stored: TrackRows) -> None:
        self.edit, self.tracks, self.stored = edit, dict(tracks), stored

    def apply(self) -> Outcome:
        if self.edit.kind == "area":
            # It stays in force where no worm is inside.
            for id, left in without_area(self.edit, self.tracks, self.stored).items():
                self._put(id, left)
            return "applied"
        if self.edit.joints:
            changes = [self._at_joint(joint) for joint in self.edit.joints]
        else:
            parts = self._follow(self.edit.trail)
            found = sum(len(part.seen(self.stored)) for part in parts)
            if not parts or found < _MIN_FOUND_FRACTION * self.edit.seen:
                return "lost"
            actions = {
                "flip": self._flip,
                "exclude": self._exclude,
                "mend": self._mend,
                "drop": self._drop,
            }
            changes = list(map(actions[self.edit.kind], parts))
        if None in changes:
            return "lost"
        return "applied" if any(changes) else "needless"

    def _follow(
        self, trajectory: Trajectory, preferred: list[int] | None = None
    ) -> list[EditedTrack]:
        edit = self.edit
        return follow(trajectory, self.tracks, self.stored, edit.size, preferred or edit.tracks)

    def _put(self, id: int, edited: EditedTrack | None) -> None:
        if edited is None:
            self.tracks.pop(id, None)
        else:
            self.tracks[id] = replace(edited, id=id, edited_by=self.edit.id)

    def _put_part(self, part: EditedTrack) -> None:
        self._put(part.id, self.tracks[part.id].with_part(part))

    def _flip(self, part: EditedTrack) -> bool:
        wrong = tail_first(self.edit.trail, part, self.stored, self.edit.size)
        self._put_part(replace(part, head=part.head ^ wrong | CONFIRMED))
        return bool(wrong.any())

    def _mend(self, part: EditedTrack) -> bool:
        assert isinstance(self.edit, Mend)
        # The heads around the new midlines are judged by continuity with those, not the old ones.
        mended = with_mended(self.edit, part, self.stored)
        wrong = tail_first(self.edit.trail, mended, self.stored, self.edit.size)
        wrong[np.isin(np.arange(part.first, part.last + 1), mended_frames(self.edit))] = False
        self._put_part(replace(mended, head=mended.head ^ wrong | CONFIRMED))
        return True

    def _drop(self, part: EditedTrack) -> bool:
        self._put_part(without_postures(part, self.stored))
        return True

    def _exclude(self, part: EditedTrack) -> bool:
        if whole := self.tracks.get(part.id):
            frames = np.arange(whole.first, whole.last + 1)
            is_excluded = (frames >= part.first) & (frames <= part.last)
            self._put(part.id, whole.without(is_excluded, self.stored))
        return True

    def _at_joint(self, joint: dict[str, Any]) -> bool | None:
        """Cut or link; return whether that changed anything, or None if a worm is missing."""
        before = self._follow(joint["before"], self.edit.tracks[:1])
        after = self._follow(joint["after"], self.edit.tracks[-1:])
        if not (before and after):
            return None
        earlier, later = self.tracks[before[0].id], self.tracks[after[0].id]
        if (earlier is later) != (self.edit.kind == "split"):
            return False
        spare = max(*self.tracks, *self.stored.ids) + 1
        frame = min(max(joint["frame"], later.first), earlier.last + 1)
        (kept, left), (other, taken) = self._cut(earlier, frame), self._cut(later, frame)
        if kept is None or taken is None:
            return None
        if earlier is later:
            self._put(earlier.id, kept)
            self._put(spare, taken)
        else:
            self._put(earlier.id, kept.followed_by(taken))
            self._put(later.id, other or left)
            self._put(spare, other and left)
        return True

    def _cut(
        self, edited: EditedTrack, frame: int
    ) -> tuple[EditedTrack | None, EditedTrack | None]:
        before, after = edited.within(edited.first, frame - 1), edited.within(frame, edited.last)
        return before.trimmed(self.stored), after.trimmed(self.stored)
