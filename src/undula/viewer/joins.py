"""Whether two tracks can be one worm. Suggested joins and requested ones follow the same rule."""

import numpy as np

from undula.model.errors import UndulaError
from undula.model.wording import counted
from undula.study.edits.edited_tracks import EditedTrack
from undula.viewer.open_recording import OpenRecording

# In worm lengths: how far a centroid may shift without travel, as when half of a worm is hidden,
# and how far a worm may get unseen before it could as well be another.
_SLACK, _NEARBY = 1.0, 2.0
# No worm exceeds this many lengths a second, or this multiple of its recording's fast pace.
_TOP_SPEED, _TOP_PACE = 1.0, 3
_LONGEST_GAP_S, _MIN_GAP_FRAMES, _USUAL_FPS = 10, 3, 25


class DoubtfulJoinError(UndulaError):
    """Two tracks may be one worm, but that is unlikely enough to ask first."""


def check_join(
    opened: OpenRecording, earlier: EditedTrack, later: EditedTrack, *, is_confirmed: bool
) -> None:
    """Refuse a join that is impossible, and one that is unlikely unless it is confirmed."""
    both = f"Tracks {earlier.id} and {later.id}"
    if later.first <= earlier.last:
        raise UndulaError(
            f"{both} are seen at the same time, in frames {later.first}–"
            f"{min(earlier.last, later.last)}, so they are two worms. "
            "If one is only a fragment there, exclude it in those frames first."
        )
    frames = later.first - earlier.last
    distance = float(np.hypot(*_place(opened, later, 0) - _place(opened, earlier, -1)))
    apart = f"{both} are {distance:.1f} worm lengths and {counted(frames, 'frame')} apart."
    fps = opened.recording.calibration.fps or _USUAL_FPS
    if distance > _NEARBY + frames * max(_TOP_SPEED / fps, _TOP_PACE * opened.fast_pace):
        raise UndulaError(f"{apart} No worm is that fast, so they are two worms.")
    if not is_confirmed and (frames > _longest_gap(opened) or distance > _reach(opened, frames)):
        raise DoubtfulJoinError(f"{apart} The second could be another worm.")


def likely_joins(opened: OpenRecording) -> dict[int, list[int]]:
    """Return for each track id those that may continue it, the likeliest first."""
    tracks = opened.tracks
    starts = np.array([_place(opened, track, 0) for track in tracks])
    order = np.argsort(opened.spans[:, 0], kind="stable")
    firsts, longest_gap = opened.spans[order, 0], _longest_gap(opened)
    successors = {}
    for track in tracks:
        window = np.searchsorted(firsts, [track.last, track.last + longest_gap], "right")
        later = order[slice(*window)]
        frames = opened.spans[later, 0] - track.last
        distance = np.hypot(*(starts[later] - _place(opened, track, -1)).T)
        near = np.flatnonzero(distance <= _reach(opened, frames))
        cost = (distance + frames * opened.fast_pace)[near]
        successors[track.id] = [
            tracks[index].id
            for index in later[near[np.argsort(cost, kind="stable")]]
            if len({track.well, tracks[index].well} - {None}) < 2
        ]
    return successors


def _place(opened: OpenRecording, track: EditedTrack, end: int) -> np.ndarray:
    """Return where on the plate a track starts (0) or ends (-1), in worm lengths."""
    frame = track.last if end else track.first
    return opened.on_plate(track.within(frame, frame))[0] / opened.stored.worm_size


def _longest_gap(opened: OpenRecording) -> float:
    fps = opened.recording.calibration.fps or _USUAL_FPS
    return max(_LONGEST_GAP_S * fps, _MIN_GAP_FRAMES)


def _reach(opened: OpenRecording, frames: np.ndarray | int) -> np.ndarray:
    return np.minimum(_SLACK + frames * opened.fast_pace, _NEARBY)
