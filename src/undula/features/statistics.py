"""Summaries that are not the percentiles of one time series: bouts, paths and populations.

Each function returns the values of several names, in the order in which the catalogue lists them.
A value is an array with a number for each of the pool's cuts.
"""

import numpy as np

from undula.features.bouts import bouts_starting_in, find_bouts
from undula.features.pool import Pool
from undula.features.quantities import QUANTITIES, REGION_PREFIX
from undula.features.rows import only
from undula.model.series import Resolved

_CELL_UM = 250.0
_CELL_LENGTHS = 0.25
_PARALYSED_SHARE = 0.95
# Bouts of these labels can be brief enough to fall between frames.
_BRIEF = ("motion_mode", "coiled")

Values = list[np.ndarray]


def tierpsy_bouts(pool: Pool, label: str) -> Values:
    """Return the median duration, the fraction and the frequency of each state."""
    bouts, started = find_bouts(pool, label), bouts_starting_in(pool, label)
    moments, moment = pool.moments
    steps = pool.total(bouts.steps, bouts.first)
    usable = (steps > 0) & (pool.total(~np.isnan(pool["length"])) > 0)
    seconds = np.array([sum(last - first for first, last in cut.spans) for cut in pool.cuts])
    worm_seconds = pool.percentiles(np.bincount(moment), moments, 99)[0] * seconds / pool.fps
    values, whole = [], _if_bouts_seen(pool, label)
    for state in QUANTITIES[label].states:
        share = pool.total(bouts.steps * (bouts.value == state), bouts.first) / steps
        own = started.value == state
        at = started.first[own]
        median = pool.percentiles(started.steps[own], at, 50)[0]
        values += [
            np.where(np.isnan(median) & (share == 0), 0, median / pool.fps) * whole,
            share,
            pool.total(started.began[own], at) / worm_seconds * whole,
        ]
    return list(only(usable, np.array(values)))


def fraction(pool: Pool, label: str, state: int = 1) -> Values:
    """Return the share of the rows with a known label that are in one state."""
    return [pool.total(pool[label] == state) / pool.total(~np.isnan(pool[label]))]


def episodes(pool: Pool, label: str, state: int) -> Values:
    """Return a state's median duration, its fraction, and its onsets per second observed."""
    bouts = bouts_starting_in(pool, label)
    own, observed_s = bouts.value == state, pool.total(~np.isnan(pool[label])) / pool.fps
    at = bouts.first[own]
    duration = pool.percentiles(bouts.steps[own], at, 50)[0] / pool.fps
    frequency, whole = pool.total(bouts.began[own], at) / observed_s, _if_bouts_seen(pool, label)
    return [duration * whole, *fraction(pool, label, state), frequency * whole]


def _if_bouts_seen(pool: Pool, label: str) -> np.ndarray | float:
    if label not in _BRIEF or pool.clock is None:
        return 1.0
    return pool.if_resolved(Resolved.RATES) if pool.clock.sees_brief_bouts else np.nan


def grid(pool: Pool, part: str, normalised: bool) -> Values:
    """Return the coverage, two percentiles of density and two of transit time."""
    side = np.full(len(pool.cuts), _CELL_UM if pool.in_um else np.nan)
    if normalised:
        side = _CELL_LENGTHS * pool.percentiles(pool["length"], slice(None), 50)[0]
        if part == "centroid" and np.isnan(side).any():
            box = _CELL_LENGTHS * pool.percentiles(pool["blob_box_length"], slice(None), 50)[0]
            side = np.where(np.isnan(side), box, side)
    side = side * pool.if_resolved(Resolved.PATH)
    if not (side > 0).any():
        return [side * np.nan] * 5
    position = pool.position(part)
    at = np.flatnonzero(~np.isnan(position) & (side > 0)[pool.cut])
    position, cut = position[at], pool.cut[at]
    middle = pool.mean(position.real, at) + 1j * pool.mean(position.imag, at)
    cell = np.rint((position - middle[cut]) / side[cut])
    first = _changes(cell, pool.rows.track[at])
    stay = np.diff(first, append=len(at))
    order = np.lexsort((cell[first], cut[first]))
    distinct = _changes(cell[first][order], cut[first][order])
    visits, visited = np.add.reduceat(stay[order], distinct), at[first][order][distinct]
    cells = pool.total(visits > 0, visited)
    return [
        only(cells > 0, cells * (1 if normalised else side**2)),
        *pool.percentiles(visits, visited, 50, 95) / pool.total(visits, visited),
        *pool.percentiles(stay, at[first], 50, 95) / pool.fps,
    ]


def _changes(cell: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return where a run of one cell and one owner begins."""
    return np.flatnonzero((np.diff(cell, prepend=np.inf) != 0) | (np.diff(owner, prepend=-1) != 0))


def bend_rate(pool: Pool) -> Values:
    return [fraction(pool, "body_bend")[0] * pool.fps]


def means(pool: Pool, name: str) -> Values:
    """Return a time series' mean, and its mean over each worm's own mean area."""
    values, rows = pool[name].astype(float), pool.rows
    area = rows.mean(pool["blob_area"])
    area = np.where(np.isnan(area), rows.mean(pool["area"]), area)[rows.track]
    return [pool.mean(values), pool.mean(values / area)]


def paralysed(pool: Pool) -> Values:
    """Return the share of paralysed worms. A track counts by its length, so breaks do no harm."""
    rows = pool.rows
    watched = rows.total(~np.isnan(pool["immobile"]))
    still = rows.total(pool["immobile"]) >= _PARALYSED_SHARE * watched
    return [pool.total(watched * still, rows.starts) / pool.total(watched, rows.starts)]


def worm_counts(pool: Pool) -> Values:
    """Return the median and the largest number of worms in view at once."""
    moments, moment = pool.moments
    counts = np.bincount(moment, pool["seen"])
    occupied = np.bincount(pool.cut[moments])
    ticks = np.array([sum(last - first + 1 for first, last in cut.spans) for cut in pool.cuts])
    # Past this many, further empty ticks cannot move the median.
    empty = np.minimum(ticks - occupied, occupied + 1)
    ends = np.repeat(np.cumsum(occupied), empty)
    at = np.insert(moments, ends, moments[ends - 1])
    return list(pool.percentiles(np.insert(counts, ends, 0), at, 50, 100))


def chemotaxis_index(pool: Pool) -> Values:
    test, control = (fraction(pool, REGION_PREFIX + name)[0] for name in ("test", "control"))
    return [test - control]
