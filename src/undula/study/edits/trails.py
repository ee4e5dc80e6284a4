"""Record where a worm was, and find it there again in tracks that may have been made anew.

Distances are in worm lengths.
"""

import math

import numpy as np

from undula.io.stored.edits import Trail
from undula.io.stored.track_rows import TrackRows
from undula.study.edits.strands import Strand, Strands, runs, turns_round

# In rows. It bounds the rounds of refinement, which a regular swimmer could make thousands.
_LONGEST_STRIDE = 256
_SLACK = np.array([0.04, 0.04, 0.2, 0.2])
# Two trackings of one worm differ by a few hundredths; an omega turn or a contact adds more.
_CLOSE, _REACH = 0.12, 0.35
# A worm that merely crosses the trail is close for about a third of its time within reach.
_LEAST_CLOSE_SHARE = 0.6
# The product of two steps from tail to head, below which a coil hides which end is which.
_DECISIVE = 0.15


def trail_of(frames: np.ndarray, values: np.ndarray, size: float, *, exact: bool) -> Trail:
    """Return those rows of `values` from which all can be interpolated; all if `exact`."""
    kept = np.full(len(frames), exact)
    kept[::_LONGEST_STRIDE] = kept[-1] = True
    while True:
        errors = np.abs(_along(frames[kept], values[kept], frames) - values)
        errors = (errors / (_SLACK[: values.shape[1]] * size)).max(axis=1)
        stretch = np.cumsum(kept) - 1
        worst = np.maximum.reduceat(errors, np.flatnonzero(kept))[stretch]
        if not (added := (errors > 1) & (errors == worst)).any():
            break
        kept |= added
    rounded = values[kept].astype(float).round(3 - math.floor(math.log10(size)))
    return [[f, *row] for f, row in zip(frames[kept].tolist(), rounded.tolist(), strict=True)]


def _along(known: np.ndarray, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(frames, known, column) for column in values.T])


def follow(
    trail: Trail, strands: Strands, stored: TrackRows, size: float, favoured: list[int]
) -> list[Strand]:
    """Return the parts of `strands` that lie on a trail, the longest first. No frame is in two.

    Where worms in contact share one place throughout, those with `favoured` numbers are taken.
    """
    points = np.array(trail, float)
    first, last = int(points[0, 0]), int(points[-1, 0])
    places = _along(points[:, 0], points[:, 1:3], np.arange(first, last + 1)).astype(np.float32)
    claims = []
    for strand, distance in _near(strands, first, places, stored, size):
        part = strand.within(first, last)
        for start, end in runs(~(distance > _REACH)).tolist():
            near = distance[start:end]
            close = np.flatnonzero(near < _CLOSE)
            if len(close) > _LEAST_CLOSE_SHARE * np.count_nonzero(~np.isnan(near)):
                rank = -len(close), round(float(near[close].mean()), 3), strand.id not in favoured
                # Where it comes from another worm or leaves for one, only what is close counts.
                low = start + int(close[0]) if start else 0
                high = start + int(close[-1]) if end < len(distance) else end - 1
                claims.append((rank, part.within(part.first + low, part.first + high)))
    free, found = np.ones(len(places), bool), []
    for _, part in sorted(claims, key=lambda claim: claim[0]):
        span = free[part.first - first : part.last - first + 1]
        found += [part.within(part.first + a, part.first + b - 1) for a, b in runs(span).tolist()]
        span[:] = False
    return found


def _near(
    strands: Strands, first: int, places: np.ndarray, stored: TrackRows, size: float
) -> list[tuple[Strand, np.ndarray]]:
    """Return the strands that come close to `places`, one a frame, with their distances."""
    last = first + len(places) - 1
    present = [each for each in strands.values() if each.first <= last and each.last >= first]
    if not present:
        return []
    rows = [each.rows[max(first - each.first, 0) : last + 1 - each.first] for each in present]
    own = [places[max(each.first - first, 0) : each.last + 1 - first] for each in present]
    distance = np.hypot(*(stored.centroid[np.concatenate(rows)] - np.concatenate(own)).T) / size
    starts = np.cumsum([0, *map(len, rows)])
    close = np.flatnonzero(np.logical_or.reduceat(distance < _CLOSE, starts[:-1]))
    return [(present[at], distance[starts[at] : starts[at + 1]]) for at in close]


def tail_first(trail: Trail, part: Strand, stored: TrackRows, size: float) -> np.ndarray:
    """Return for each frame of `part` whether its head is at the other end than the trail says."""
    points, bodies = np.array(trail, float), part.bodies(stored)
    wrong = np.zeros(len(bodies), bool)
    if len(traced := np.flatnonzero(~np.isnan(bodies[:, 0, 0]))):
        bodies = bodies[traced]
        wanted = _along(points[:, 0], points[:, 3:], part.first + traced)
        agreement = (wanted * (bodies[:, 0] - bodies[:, -1])).sum(axis=1) / size**2
        # A coiled frame goes with the decisive ones to which its midline is continuous.
        decisive = np.flatnonzero(np.abs(agreement) > _DECISIVE)
        starts = np.append(True, turns_round(bodies))
        starts[decisive[1:][np.diff(agreement[decisive] > 0)]] = True
        stretch = np.cumsum(starts) - 1
        wrong[traced] = np.bincount(stretch, agreement)[stretch] < 0
    return wrong
