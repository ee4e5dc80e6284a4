"""From time series to one number for each summary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress

import numpy as np

from undula.features.catalogue import (
    find_quantity,
    find_summary,
    summaries,
    unknown_names,
)
from undula.features.clock import Clock
from undula.features.pool import GroupedRows, Pool, Subset, chunks, subsets
from undula.features.quantities import REGION_PREFIX
from undula.features.statistics import Distribution, Group, region_summary
from undula.model.series import TimeSeries

# A pool should about fit the processor's cache. The results of a subset are as large as 50 rows.
_POOLED_ROWS, _ROWS_PER_SUBSET = 16_384, 50
# A time series is summarised only if it is known in this fraction of the rows, or for long enough.
_MIN_KNOWN_FRACTION = 0.05
_ENOUGH_S, _ENOUGH_ROWS = 30.0, 100


class Plan:
    """How to compute a list of summaries, prepared once for any number of subsets."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        entries = [find_summary(name) for name in names]
        if unknown := [name for name, entry in zip(names, entries, strict=True) if not entry]:
            raise unknown_names(unknown)
        # The results of each `Distribution` or `Group` get consecutive slots in one array.
        slots: dict[Distribution | Group, int] = {}
        self._size, self._picks = 0, np.empty(len(names), int)
        for i, (owner, index) in enumerate(filter(None, entries)):
            if owner not in slots:
                slots[owner] = self._size
                self._size += len(owner.entries) if isinstance(owner, Group) else 4
            self._picks[i] = slots[owner] + index
        needs = (name for owner in slots for name in owner.needs)
        self.columns = list(dict.fromkeys(needs))
        self._labels = [name for name in self.columns if _is_label(name)]
        self._groups = {owner: slot for owner, slot in slots.items() if isinstance(owner, Group)}
        position = {name: i for i, name in enumerate(self.columns)}
        # A summary is left empty if the first time series that it needs has too few values.
        self._bases = np.array(
            [position[owner.needs[0]] for owner, _ in filter(None, entries)], int
        )
        by_form = defaultdict(list)
        for owner, slot in slots.items():
            if isinstance(owner, Distribution):
                power = owner.quantity.unit.length if owner.normalised else 0
                key = (owner.state, power, owner.absolute, owner.needs_ventral_side)
                by_form[key].append((position[owner.quantity.name], slot))
        self._by_form = {key: np.array(members).T for key, members in by_form.items()}

    def values(
        self, subsets: Sequence[Subset], clock: Clock | None
    ) -> tuple[np.ndarray, list[str]]:
        """Return (subsets, names) values, and the time series that had too few values."""
        table, sparse = np.empty((len(subsets), len(self.names))), np.zeros(len(self.columns), bool)
        whole_tracks = self._whole_track_pool(subsets, clock)
        for members in _batches_by_size(subsets):
            results = np.full((self._size, len(members)), np.nan)
            batch = [subsets[member] for member in members]
            pool = Pool(batch, clock, self.columns, whole_tracks) if batch[0].size else None
            with np.errstate(all="ignore"):
                for group, slot in self._groups.items():
                    found = group.compute(pool) if pool else group.without_tracks
                    results[slot : slot + len(group.entries)] = found
                if pool:
                    self._distributions(pool, results)
            results[np.isinf(results)] = np.nan
            results = results[self._picks]
            if pool:
                too_few = _known_rows(pool) < _enough_rows(pool)
                withheld = too_few[self._bases] & ~np.isnan(results)
                results[withheld] = np.nan
                sparse[self._bases[withheld.any(axis=1)]] = True
            table[members] = results.T
        return table, list(compress(self.columns, sparse))

    def _whole_track_pool(self, subsets: Sequence[Subset], clock: Clock | None) -> Pool | None:
        """Return the labels of the whole tracks, if any subset leaves out some of their rows."""
        if all(subset.size == sum(len(one.tick) for one in subset.series) for subset in subsets):
            return None
        series = dict.fromkeys(one for subset in subsets for one in subset.series)
        return Pool.whole(list(series), clock, self._labels)

    def _distributions(self, pool: Pool, results: np.ndarray) -> None:
        @cache
        def groups_in(state: tuple[str, int] | None) -> GroupedRows:
            if state is None:
                return GroupedRows(pool.subset, len(pool.subsets))
            inside = pool[state[0]] == state[1]
            # A brief reversal is real, but a brief change of gait is a misclassified cycle.
            if state[0] == "gait":
                inside &= (pool.total(inside) >= _enough_rows(pool))[pool.subset]
            at = np.flatnonzero(inside)
            return GroupedRows(pool.subset[at], len(pool.subsets), at)

        for (state, power, absolute, needs_side), (columns, slots) in self._by_form.items():
            if groups_in(state).is_empty or (needs_side and np.isnan(pool.if_sides_known).all()):
                continue
            scale = (pool.median_length**-power).astype(np.float32) if power else None
            for part in chunks(len(columns), len(pool.rows)):
                values = pool.block[columns[part]]
                if scale is not None:
                    values *= scale
                if absolute:
                    np.abs(values, out=values)
                found = groups_in(state).percentiles(values, (10, 50, 90, 75, 25))
                found[3] -= found[4]
                if needs_side:
                    found *= pool.if_sides_known
                results[slots[part] + np.arange(4)[:, None]] = found[:4]


def _is_label(name: str) -> bool:
    quantity = find_quantity(name)
    return bool(quantity and quantity.states)


def _enough_rows(pool: Pool) -> np.ndarray:
    """Return for each subset the minimum number of known rows that a summary needs."""
    sizes = np.array([subset.size for subset in pool.subsets])
    return np.minimum(_MIN_KNOWN_FRACTION * sizes, np.fmax(_ENOUGH_S * pool.fps, _ENOUGH_ROWS))


def _known_rows(pool: Pool) -> np.ndarray:
    """Return (columns, subsets) the number of rows in which each time series is known."""
    starts = np.flatnonzero(np.diff(pool.subset, prepend=-1))
    known = np.empty((len(pool.block), len(pool.subsets)), np.int32)
    for part in chunks(len(pool.block), len(pool.rows)):
        np.add.reduceat(~np.isnan(pool.block[part]), starts, axis=1, out=known[part])
    return known


def _batches_by_size(subsets: Sequence[Subset]) -> Iterator[list[int]]:
    """Yield the indices of subsets of similar size, which are much faster to summarise together."""
    members: list[int] = []
    for index in sorted(range(len(subsets)), key=lambda index: -subsets[index].size):
        if members:
            largest = subsets[members[0]].size
            is_full = (len(members) + 1) * (largest + _ROWS_PER_SUBSET) > _POOLED_ROWS
            if is_full or (largest and not subsets[index].size):
                yield members
                members = []
        members.append(index)
    if members:
        yield members


_cached_plan = lru_cache(maxsize=4)(Plan)


def plan_for(series: Sequence[TimeSeries], names: Sequence[str] | None) -> Plan:
    """Return the plan for `names`, or for the whole catalogue and every region in `series`."""
    if names is None:
        layouts = {id(getattr(one.columns, "positions", one.columns)): one for one in series}
        columns = dict.fromkeys(name for one in layouts.values() for name in one.columns)
        regions = [name for name in columns if name.startswith(REGION_PREFIX)]
        names = [*summaries(), *(region_summary(r.removeprefix(REGION_PREFIX)) for r in regions)]
    return _cached_plan(tuple(names))


def summarise(
    series: Sequence[TimeSeries], *, fps: float | None, names: Sequence[str] | None = None
) -> dict[str, float]:
    """Pool the frames of all `series` and return each summary; NaN where it cannot be known.

    Every frame has the same weight, whichever animal it belongs to. Summaries whose sign refers
    to the ventral side are NaN unless that side is known for every series.

    Parameters
    ----------
    names
        The summaries, in the order wanted. By default, the set ``all``.

    Returns
    -------
    dict
        The value of each summary, by name.

    Examples
    --------
    >>> from undula.features import measure
    >>> from undula.simulate import simulate
    >>> tracking = simulate(worms=2, duration_s=4).truth.on_plate(um_per_px=11)
    >>> values = summarise(measure(tracking, fps=25), fps=25, names=["length_50th"])
    >>> 900 < values["length_50th"] < 1200
    True
    """
    plan = plan_for(series, names)
    clock = None if fps is None else Clock(fps)
    (values,), _ = plan.values(list(subsets(series)), clock)
    return dict(zip(plan.names, values.tolist(), strict=True))
