"""Join pieces of track across the few frames in which a worm was hidden or cut in two."""

from collections import Counter
from dataclasses import fields

import numpy as np

from undula.model.shelf import Shelf
from undula.model.track import Flag, Track
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings

_LONGEST_GAP_S = 1.0
_LEAST_GAP_FRAMES = 3
# A joint is made only if every other candidate for either end is this many times farther.
_CLEARLY = 2.0


def join_gaps(pieces: list[Piece], sightings: Sightings, fps: float | None) -> list[Piece]:
    """Return `pieces`, with those joined that can only be the same animal."""
    if len(pieces) < 2:
        return pieces
    pieces = sorted(pieces, key=lambda piece: piece.track.frame[0])
    longest = max(round(_LONGEST_GAP_S * (fps or 0)), _LEAST_GAP_FRAMES)
    starts, ends = (np.array([_end(piece, row, sightings) for piece in pieces]) for row in (0, -1))
    length = sightings.optics.length
    pace = _usual_pace(pieces, sightings)
    options = []
    for earlier, (frame, x, y, area, _) in enumerate(ends):
        first, last = np.searchsorted(starts[:, 0], [frame + 1, frame + longest + 2])
        later = starts[first:last]
        distance = np.hypot(later[:, 1] - x, later[:, 2] - y)
        within = distance / (0.4 * length + pace * (later[:, 0] - frame))
        for index in np.flatnonzero(within < _CLEARLY).tolist():
            alike = not abs(np.log(later[index, 3] / area)) > 0.4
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
        in_groups = int(ends[earlier, 4] + starts[later_index, 4])
        free = earlier not in following and later_index not in spoken_for
        if within < (1, 0.45, 0)[in_groups] and alike and clear and free:
            following[earlier] = later_index

    joined, continued, shelf = [], set(following.values()), Shelf(len(sightings.blobs))
    for index in range(len(pieces)):
        if index not in continued:
            run = [index]
            while run[-1] in following:
                run.append(following[run[-1]])
            joined.append(_concatenate([pieces[member] for member in run]).on(shelf))
    return joined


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


def _end(piece: Piece, row: int, sightings: Sightings) -> tuple[float, ...]:
    track, record = piece.track, sightings.blobs[piece.blobs[row]]
    touching = bool(track.flags[row] & Flag.TOUCHING)
    centre = track.centroid[row] if touching and track.has_midline[row] else record["centre"]
    x, y = centre + sightings.view_offset[track.frame[row]]
    area = np.nan if record["at_edge"] or touching else record["area"]
    return track.frame[row], x, y, area, piece.meets[row]


def _usual_pace(pieces: list[Piece], sightings: Sightings) -> float:
    """Return how far a brisk worm moves in one frame."""
    paths = (piece.track.centroid + sightings.view_offset[piece.track.frame] for piece in pieces)
    sizes = np.concatenate([np.hypot(*np.diff(path, axis=0).T) for path in paths])
    sizes = sizes[~np.isnan(sizes)]
    return 1.5 * float(np.percentile(sizes, 90)) if len(sizes) else sightings.optics.length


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
        for field in fields(Track):
            if isinstance(values := getattr(piece.track, field.name), np.ndarray):
                getattr(track, field.name)[rows] = values
    return Piece(track, blobs, traced, (pieces[0].meets[0], pieces[-1].meets[1]))
