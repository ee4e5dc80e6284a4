"""Join pieces of track across the frames in which a worm was hidden or cut in two.

In time-lapse, a worm that has moved keeps its identity only if no other could have got there.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from undula.model.array_store import ArrayStore, array_fields
from undula.model.track import Flag, Track
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings

ASSUMED_FPS = 15.0
"""Movements are judged by this rate when a recording states none. No result is timed by it."""

_LONGEST_GAP_S = 1.0
_LEAST_GAP_FRAMES = 3
# A joint is made only if every other candidate for either end is this many times farther.
_CLEARLY = 2.0
# In body lengths: how far a centre may shift without travel, and a brisk crawl in one second.
_SLACK, _BRISK = 0.4, 0.35
# Over a step of the first time, a worm may get too far for its outline to be linked. Over one of
# the second, another worm may have taken its place.
_LONG_STEP_S, _UNCERTAIN_STEP_S = 1.5, 4.0
# A worm that is found within this many lengths after such a step has stayed where it was.
_STAYED = 0.2
# Columns of `_ends`.
_FRAME, _PLACE, _AREA, _IN_GROUP = 0, slice(1, 3), 3, 4


def true_times(time_s: np.ndarray, fps: float | None) -> np.ndarray:
    """Return when each frame was taken: the file's times, with any pauses, at the true rate."""
    steps = np.diff(time_s)
    if fps and len(steps) and (steps > 0).all():
        return time_s / (np.median(steps) * fps)
    return np.arange(len(time_s)) / (fps or ASSUMED_FPS)


def usual_step_s(time_s: np.ndarray) -> float:
    """Return the median time between frames."""
    return float(np.median(np.diff(time_s))) if len(time_s) > 1 else 1 / ASSUMED_FPS


def has_long_steps(time_s: np.ndarray) -> bool:
    """Say whether a worm may get so far between some frames that its outline is not linked."""
    return bool(np.diff(time_s).max(initial=0) > _LONG_STEP_S)


def join_gaps(pieces: list[Piece], sightings: Sightings, time_s: np.ndarray) -> list[Piece]:
    """Return `pieces`, with those joined that can only be the same animal."""
    if has_long_steps(time_s):
        pieces = [part for piece in pieces for part in _cut_at_moves(piece, sightings, time_s)]
        pieces = _joined(pieces, _across_long_steps, sightings, time_s)
    return _joined(pieces, _across_gaps, sightings, time_s)


def _joined(
    pieces: list[Piece],
    pair: Callable[[list[Piece], Sightings, np.ndarray], dict[int, int]],
    sightings: Sightings,
    time_s: np.ndarray,
) -> list[Piece]:
    """Join each piece to the one that `pair` says follows it."""
    if len(pieces) < 2:
        return pieces
    pieces = sorted(pieces, key=lambda piece: piece.track.frame[0])
    following = pair(pieces, sightings, time_s)
    joined, continued, store = [], set(following.values()), ArrayStore(len(sightings.blobs))
    for index in range(len(pieces)):
        if index not in continued:
            run = [index]
            while run[-1] in following:
                run.append(following[run[-1]])
            joined.append(_concatenate([pieces[member] for member in run]).put_in(store))
    return joined


def _cut_at_moves(piece: Piece, sightings: Sightings, time_s: np.ndarray) -> list[Piece]:
    """Cut a piece wherever it moved during so long a step that it may be another worm."""
    moved = _step_sizes(piece, sightings) > _STAYED * sightings.optics.length
    cuts = np.flatnonzero(moved & (np.diff(time_s[piece.track.frame]) > _UNCERTAIN_STEP_S)) + 1
    parts = []
    for start, stop in pairwise([0, *cuts.tolist(), len(piece.track)]):
        arrays: dict[str, Any] = {
            name: values[start:stop] for name, values in array_fields(piece.track).items()
        }
        meets = piece.meets[0] and not start, piece.meets[1] and stop == len(piece.track)
        rows = piece.blobs[start:stop], piece.traced[start:stop]
        parts.append(Piece(replace(piece.track, **arrays), *rows, meets))
    return parts


def _across_long_steps(
    pieces: list[Piece], sightings: Sightings, time_s: np.ndarray
) -> dict[int, int]:
    """Pair a worm that is lost in time-lapse with one that appears, if no other could be meant."""
    starts, ends = _ends(pieces, sightings)
    by_end = np.argsort(ends[:, _FRAME])
    following: dict[int, int] = {}
    frames, firsts = np.unique(ends[by_end, _FRAME].astype(int), return_index=True)
    for frame, lost in zip(frames, np.split(by_end, firsts[1:]), strict=True):
        found = np.arange(*np.searchsorted(starts[:, _FRAME], [frame + 1, frame + 2]))
        if not len(found) or (step_s := time_s[frame + 1] - time_s[frame]) <= _LONG_STEP_S:
            continue
        distance = np.linalg.norm(ends[lost, None, _PLACE] - starts[found, _PLACE], axis=-1)
        near = distance < (_SLACK + _BRISK * step_s) * sightings.optics.length
        sole = near & (near.sum(axis=0) == 1) & (near.sum(axis=1, keepdims=True) == 1)
        sole &= _are_alike(ends[lost, None, _AREA], starts[found, _AREA])
        sole &= (ends[lost, None, _IN_GROUP] + starts[found, _IN_GROUP]) == 0
        following |= {int(lost[i]): int(found[j]) for i, j in np.argwhere(sole)}
    return following


def _across_gaps(pieces: list[Piece], sightings: Sightings, time_s: np.ndarray) -> dict[int, int]:
    """Pair the pieces on either side of a few frames in which a worm was hidden."""
    step_s = usual_step_s(time_s)
    longest = max(round(_LONGEST_GAP_S / step_s), _LEAST_GAP_FRAMES)
    starts, ends = _ends(pieces, sightings)
    slack = (_STAYED if step_s > _UNCERTAIN_STEP_S else _SLACK) * sightings.optics.length
    pace = _usual_pace(pieces, sightings, time_s)
    start_s, end_s = (time_s[each[:, _FRAME].astype(int)] for each in (starts, ends))
    options = []
    for earlier, end in enumerate(ends):
        first, last = np.searchsorted(
            start_s, end_s[earlier] + [0, (longest + 1.5) * step_s], "right"
        )
        later = starts[first:last]
        distance = np.linalg.norm(later[:, _PLACE] - end[_PLACE], axis=1)
        within = distance / (slack + pace * (start_s[first:last] - end_s[earlier]))
        for index in np.flatnonzero(within < _CLEARLY).tolist():
            alike = _are_alike(later[index, _AREA], end[_AREA])
            options.append((within[index], earlier, int(first + index), alike))

    nearest: dict[tuple[int, int], list[float]] = {}
    for within, earlier, later_index, _ in sorted(options):
        nearest.setdefault((0, earlier), []).append(within)
        nearest.setdefault((1, later_index), []).append(within)
    following = _across_obstacles(pieces, sightings, longest)
    spoken_for = set(following.values())
    for within, earlier, later_index, alike in options:
        rivals = (nearest[0, earlier], nearest[1, later_index])
        clear = all(
            found[0] == within and (len(found) < 2 or found[1] > _CLEARLY * within + 0.2)
            for found in rivals
        )
        # A worm that vanished into a group may not be the one that comes out. If only one end
        # is in a group, the other must lie right on it.
        in_groups = int(ends[earlier, _IN_GROUP] + starts[later_index, _IN_GROUP])
        free = earlier not in following and later_index not in spoken_for
        if within < (1, 0.45, 0)[in_groups] and alike and clear and free:
            following[earlier] = later_index
    return following


def _across_obstacles(pieces: list[Piece], sightings: Sightings, longest: int) -> dict[int, int]:
    """Pair each piece that dwindles to a stump with the one that the rest of its worm began.

    Debris or a fibre cuts a worm in two as it crawls over, and the stump finally flows into
    the part that is already across.
    """
    firsts, claims = np.array([piece.track.frame[0] for piece in pieces]), []
    for earlier, piece in enumerate(pieces):
        track, stump = piece.track, piece.blobs[-1]
        whole = track.frame[track.has_midline]
        if (
            not len(whole)
            or track.has_midline[-1]
            or sightings.blobs["area"][stump] > 0.5 * sightings.optics.area
        ):
            continue
        heirs = [sightings.heir[stump]]
        while heirs[-1] >= 0 and len(heirs) <= longest:
            heirs.append(sightings.heir[heirs[-1]])
        after = track.frame[-1] + 1
        window = np.searchsorted(
            firsts, [max(whole[-1] - longest, firsts[earlier] + 1), after + len(heirs) - 1]
        )
        for later in range(*window):
            frame, blobs = max(firsts[later], after), pieces[later].blobs
            if (
                frame - firsts[later] < len(blobs)
                and blobs[frame - firsts[later]] == heirs[frame - after]
            ):
                claims.append((earlier, later))
    stumps, successors = (Counter(claim[end] for claim in claims) for end in (0, 1))
    return {
        earlier: later for earlier, later in claims if stumps[earlier] == successors[later] == 1
    }


def _ends(pieces: list[Piece], sightings: Sightings) -> list[np.ndarray]:
    """Return a row for the start of each piece, and one for its end."""
    return [np.array([_end(piece, row, sightings) for piece in pieces]) for row in (0, -1)]


def _end(piece: Piece, row: int, sightings: Sightings) -> tuple[float, ...]:
    track, record = piece.track, sightings.blobs[piece.blobs[row]]
    touching = bool(track.flags[row] & Flag.TOUCHING)
    centre = track.centroid[row] if touching and track.has_midline[row] else record["centre"]
    x, y = centre + sightings.view_offset[track.frame[row]]
    area = np.nan if record["at_edge"] or touching else record["area"]
    return track.frame[row], x, y, area, piece.meets[row]


def _are_alike(area: np.ndarray, other_area: np.ndarray) -> np.ndarray:
    """Say whether two areas may be of one worm, as they may if either is unknown."""
    return ~(abs(np.log(area / other_area)) > 0.4)


def _step_sizes(piece: Piece, sightings: Sightings) -> np.ndarray:
    path = piece.track.centroid + sightings.view_offset[piece.track.frame]
    return np.hypot(*np.diff(path, axis=0).T)


def _usual_pace(pieces: list[Piece], sightings: Sightings, time_s: np.ndarray) -> float:
    """Return how far a brisk worm moves in a second; 0 in time-lapse, where it may be anywhere."""
    sizes = np.concatenate([_step_sizes(piece, sightings) for piece in pieces])
    steps_s = np.concatenate([np.diff(time_s[piece.track.frame]) for piece in pieces])
    speeds = (sizes / steps_s)[~np.isnan(sizes) & (steps_s <= _UNCERTAIN_STEP_S)]
    return 1.5 * float(np.percentile(speeds, 90)) if len(speeds) else 0.0


def _concatenate(pieces: list[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    frames = np.arange(pieces[0].track.frame[0], pieces[-1].track.frame[-1] + 1)
    track = Track.blank(0, frames, np.full(len(frames), np.nan))
    track.flags[:] = Flag.NOT_SEEN
    blobs, traced = np.full(len(frames), -1), np.zeros(len(frames), bool)
    for piece in pieces:
        # Where pieces overlap, the later one replaces the stump of the earlier.
        rows = piece.track.frame - frames[0]
        blobs[rows], traced[rows] = piece.blobs, piece.traced
        for name, values in array_fields(piece.track).items():
            getattr(track, name)[rows] = values
    return Piece(track, blobs, traced, (pieces[0].meets[0], pieces[-1].meets[1]))
