"""Summaries that are not the percentiles of one time series: bouts, paths and populations.

Each function returns the values of several names, in the order in which the catalogue lists them.
"""

from collections.abc import Sequence

import numpy as np

from undula.features.bouts import find_bouts
from undula.features.pool import Pool
from undula.features.quantities import QUANTITIES, REGION_PREFIX
from undula.features.rows import Rows

_CELL_UM = 250.0
_CELL_LENGTHS = 0.25
_PARALYSED_SHARE = 0.95


def percentiles(values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Return (C, levels) percentiles of the known values in each row of `values` (C, T).

    The rows are sorted in place. ``numpy.nanpercentile`` gives the same, a row at a time in Python.
    """
    if not values.shape[1]:
        return np.full((len(values), len(levels)), np.nan)
    values.sort(axis=1)
    top = np.maximum(values.shape[1] - 1 - np.isnan(values).sum(axis=1, dtype=np.int32), 0)[:, None]
    position = top * (np.asarray(levels) / 100)
    low, each = position.astype(np.int64), np.arange(len(values))[:, None]
    below = values[each, low].astype(np.float64)
    return below + (position - low) * (values[each, np.minimum(low + 1, top)] - below)


def _percentile(values: np.ndarray, *levels: float) -> np.ndarray:
    return percentiles(values[None].copy(), levels)[0]


def tierpsy_bouts(pool: Pool, label: str) -> list[float]:
    """Return the median duration, the fraction and the frequency of each state."""
    bouts, states = find_bouts(pool, label), QUANTITIES[label].states
    if not len(bouts.value) or np.isnan(pool["length"]).all():
        return [np.nan] * 3 * len(states)
    seconds = sum(last - first for first, last in pool.spans) / pool.fps
    worm_seconds = _percentile(pool.rows_per_tick, 99)[0] * seconds
    values = []
    for state in states:
        steps, began = bouts.steps[bouts.value == state], bouts.began[bouts.value == state]
        duration = _percentile(steps, 50)[0] / pool.fps if len(steps) else 0.0
        values += [duration, steps.sum() / bouts.steps.sum(), began.sum() / worm_seconds]
    return values


def fraction(pool: Pool, label: str, state: int = 1) -> list[float]:
    """Return the share of the rows with a known label that are in one state."""
    return [(pool[label] == state).sum() / (~np.isnan(pool[label])).sum()]


def episodes(pool: Pool, label: str, state: int) -> list[float]:
    """Return a state's median duration, its fraction, and its onsets per second observed."""
    bouts = find_bouts(pool, label)
    chosen, observed = bouts.value == state, (~np.isnan(pool[label])).sum() / pool.fps
    duration = _percentile(bouts.steps[chosen], 50)[0] / pool.fps
    return [duration, *fraction(pool, label, state), bouts.began[chosen].sum() / observed]


def grid(pool: Pool, part: str, normalised: bool) -> list[float]:
    """Return the coverage, two percentiles of density and two of transit time."""
    position = pool.position(part)
    known = ~np.isnan(position)
    side = _CELL_UM if pool.in_um else np.nan
    if normalised:
        side = _CELL_LENGTHS * _percentile(pool["length"], 50)[0]
        if np.isnan(side) and part == "centroid":
            side = _CELL_LENGTHS * _percentile(pool["blob_box_length"], 50)[0]
    if not known.any() or not side > 0:
        return [np.nan] * 5
    cell = np.rint((position[known] - position[known].mean()) / side)
    sizes = pool.rows.total(known)
    first, last = Rows(sizes[sizes > 0]).runs(cell)
    stay = last - first + 1
    visits = np.bincount(np.unique(cell[first], return_inverse=True)[1], stay)
    return [
        len(visits) * (1 if normalised else side**2),
        *_percentile(visits, 50, 95) / len(cell),
        *_percentile(stay, 50, 95) / pool.fps,
    ]


def bend_rate(pool: Pool) -> list[float]:
    return [fraction(pool, "body_bend")[0] * pool.fps]


def means(pool: Pool, name: str) -> list[float]:
    """Return a time series' mean, and its mean over each worm's own mean area."""
    values, rows = pool[name].astype(float), pool.rows
    area = rows.mean(pool["blob_area"])
    area = np.where(np.isnan(area), rows.mean(pool["area"]), area)[rows.track]
    return [np.nansum(each) / np.sum(~np.isnan(each)) for each in (values, values / area)]


def paralysed(pool: Pool) -> list[float]:
    """Return the share of paralysed worms. A track counts by its length, so breaks do no harm."""
    watched = pool.rows.total(~np.isnan(pool["immobile"]))
    still = pool.rows.total(pool["immobile"]) >= _PARALYSED_SHARE * watched
    return [watched[still].sum() / watched.sum()]


def worm_counts(pool: Pool) -> list[float]:
    """Return the median and the largest number of worms in view at once."""
    _, tick = np.unique(pool.tick, return_inverse=True)
    counts = np.bincount(tick, pool["seen"])
    empty = sum(last - first + 1 for first, last in pool.spans) - len(counts)
    # Past this many, further empty ticks cannot move the median.
    counts = np.append(counts, np.zeros(min(empty, len(counts) + 1)))
    return list(_percentile(counts, 50, 100))


def chemotaxis_index(pool: Pool) -> list[float]:
    test, control = (fraction(pool, REGION_PREFIX + name)[0] for name in ("test", "control"))
    return [test - control]
