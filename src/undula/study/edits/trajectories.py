"""Record where a worm was, and find it there again in tracks that may have been made anew.

Distances are in worm lengths.
"""

import math

import numpy as np

from undula.io.stored.edits import Trajectory
from undula.io.stored.track_rows import TrackRows
from undula.model.runs import true_runs
from undula.study.edits.edited_tracks import EditedTrack, EditedTracks, reverses

# In rows. It bounds the rounds of refinement, which a regular swimmer could make thousands.
_LONGEST_STRIDE = 256
_TOLERANCE = np.array([0.04, 0.04, 0.2, 0.2])
# Two trackings of one worm differ by a few hundredths; an omega turn or a contact adds more.
_CLOSE, _REACH = 0.12, 0.35
# A worm that merely crosses the trajectory is close for about a third of its time within reach.
_MIN_CLOSE_FRACTION = 0.6
# The product of two steps from tail to head, below which a coil hides which end is which.
_DECISIVE = 0.15


def simplified_trajectory(
    frames: np.ndarray, values: np.ndarray, size: float, *, exact: bool
) -> Trajectory:
    """Return those rows of `values` from which all can be interpolated; all if `exact`."""
    kept = np.full(len(frames), exact)
    kept[::_LONGEST_STRIDE] = kept[-1] = True
    while True:
        errors = np.abs(_interpolate(frames[kept], values[kept], frames) - values)
        errors = (errors / (_TOLERANCE[: values.shape[1]] * size)).max(axis=1)
        stretch = np.cumsum(kept) - 1
        worst = np.maximum.reduceat(errors, np.flatnonzero(kept))[stretch]
        if not (added := (errors > 1) & (errors == worst)).any():
            break
        kept |= added
    rounded = values[kept].astype(float).round(3 - math.floor(math.log10(size)))
    return [[f, *row] for f, row in zip(frames[kept].tolist(), rounded.tolist(), strict=True)]


def _interpolate(known: np.ndarray, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(frames, known, column) for column in values.T])


def follow(
    trajectory: Trajectory,
    tracks: EditedTracks,
    stored: TrackRows,
    size: float,
    preferred: list[int],
) -> list[EditedTrack]:
    """Return the parts of `tracks` that lie on a trajectory, the longest first. No frame is in two.

    Where worms in contact share one position throughout, those with `preferred` numbers are taken.
    """
    points = np.array(trajectory, float)
    first, last = int(points[0, 0]), int(points[-1, 0])
    positions = _interpolate(points[:, 0], points[:, 1:3], np.arange(first, last + 1)).astype(
        np.float32
    )
    claims = []
    for edited, distance in _near(tracks, first, positions, stored, size):
        part = edited.within(first, last)
        for start, end in true_runs(~(distance > _REACH)).tolist():
            near = distance[start:end]
            close = np.flatnonzero(near < _CLOSE)
            if len(close) > _MIN_CLOSE_FRACTION * np.count_nonzero(~np.isnan(near)):
                rank = -len(close), round(float(near[close].mean()), 3), edited.id not in preferred
                # Where it comes from another worm or leaves for one, only what is close counts.
                low = start + int(close[0]) if start else 0
                high = start + int(close[-1]) if end < len(distance) else end - 1
                claims.append((rank, part.within(part.first + low, part.first + high)))
    free, found = np.ones(len(positions), bool), []
    for _, part in sorted(claims, key=lambda claim: claim[0]):
        span = free[part.first - first : part.last - first + 1]
        found += [
            part.within(part.first + a, part.first + b - 1) for a, b in true_runs(span).tolist()
        ]
        span[:] = False
    return found


def _near(
    tracks: EditedTracks, first: int, positions: np.ndarray, stored: TrackRows, size: float
) -> list[tuple[EditedTrack, np.ndarray]]:
    """Return the tracks that come close to `positions`, one a frame, with their distances."""
    last = first + len(positions) - 1
    present = [each for each in tracks.values() if each.first <= last and each.last >= first]
    if not present:
        return []
    rows = [each.rows[max(first - each.first, 0) : last + 1 - each.first] for each in present]
    own = [positions[max(each.first - first, 0) : each.last + 1 - first] for each in present]
    distance = np.hypot(*(stored.centroid[np.concatenate(rows)] - np.concatenate(own)).T) / size
    starts = np.cumsum([0, *map(len, rows)])
    close = np.flatnonzero(np.logical_or.reduceat(distance < _CLOSE, starts[:-1]))
    return [(present[at], distance[starts[at] : starts[at + 1]]) for at in close]


def tail_first(
    trajectory: Trajectory, part: EditedTrack, stored: TrackRows, size: float
) -> np.ndarray:
    """Return for each frame of `part` whether the trajectory has the head at the other end."""
    points, bodies = np.array(trajectory, float), part.bodies(stored)
    wrong = np.zeros(len(bodies), bool)
    if len(traced := np.flatnonzero(~np.isnan(bodies[:, 0, 0]))):
        bodies = bodies[traced]
        wanted = _interpolate(points[:, 0], points[:, 3:], part.first + traced)
        agreement = (wanted * (bodies[:, 0] - bodies[:, -1])).sum(axis=1) / size**2
        # A coiled frame goes with the decisive ones to which its midline is continuous.
        decisive = np.flatnonzero(np.abs(agreement) > _DECISIVE)
        starts = np.append(True, reverses(bodies))
        starts[decisive[1:][np.diff(agreement[decisive] > 0)]] = True
        stretch = np.cumsum(starts) - 1
        wrong[traced] = np.bincount(stretch, agreement)[stretch] < 0
    return wrong
