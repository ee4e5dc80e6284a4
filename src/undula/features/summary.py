"""From time series to one number per name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress

import numpy as np

from undula.features.catalogue import (
    find_quantity,
    find_summary,
    region_summary,
    summaries,
    unknown_names,
)
from undula.features.clock import Clock
from undula.features.entries import Distribution, Group
from undula.features.percentiles import Groups
from undula.features.pool import Cut, Pool, chunks, cuts
from undula.features.quantities import REGION_PREFIX
from undula.model.series import TimeSeries

# A pool stays near the cache. The results of a cut take as much room as some 50 rows.
_POOLED_ROWS, _ROWS_PER_CUT = 16_384, 50
# A time series is too thin to summarise if it is known in less than this share of the rows,
# unless that is ample all the same.
_THIN_SHARE = 0.05
_AMPLE_S, _AMPLE_ROWS = 30.0, 100


class Plan:
    """How to compute a list of summaries, worked out once for any number of selections."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        entries = [find_summary(name) for name in names]
        if unknown := [name for name, entry in zip(names, entries, strict=True) if not entry]:
            raise unknown_names(unknown)
        # Each owner's results get consecutive slots in one array, from which the names pick.
        slots: dict[Distribution | Group, int] = {}
        self._size, self._picks = 0, np.empty(len(names), int)
        for i, (owner, place) in enumerate(filter(None, entries)):
            if owner not in slots:
                slots[owner] = self._size
                self._size += len(owner.entries) if isinstance(owner, Group) else 4
            self._picks[i] = slots[owner] + place
        needs = (name for owner in slots for name in owner.needs)
        self.columns = list(dict.fromkeys(needs))
        self._labels = [name for name in self.columns if _is_label(name)]
        self._groups = {owner: slot for owner, slot in slots.items() if isinstance(owner, Group)}
        position = {name: i for i, name in enumerate(self.columns)}
        # Every summary rests on the first of the time series that it needs.
        self._bases = np.array(
            [position[owner.needs[0]] for owner, _ in filter(None, entries)], int
        )
        alike = defaultdict(list)
        for owner, slot in slots.items():
            if isinstance(owner, Distribution):
                power = owner.quantity.unit.length if owner.normalised else 0
                key = (owner.state, power, owner.absolute, owner.needs_ventral_side)
                alike[key].append((position[owner.quantity.name], slot))
        self._alike = {key: np.array(members).T for key, members in alike.items()}

    def values(self, cuts: Sequence[Cut], clock: Clock | None) -> tuple[np.ndarray, list[str]]:
        """Return (cuts, names) values, and the time series that were too thin in some cut."""
        table, thin = np.empty((len(cuts), len(self.names))), np.zeros(len(self.columns), bool)
        uncut = self._whole_tracks(cuts, clock)
        for members in _alike_in_size(cuts):
            results = np.full((self._size, len(members)), np.nan)
            own = [cuts[member] for member in members]
            pool = Pool(own, clock, self.columns, uncut) if own[0].size else None
            with np.errstate(all="ignore"):
                for group, slot in self._groups.items():
                    found = group.compute(pool) if pool else group.without_tracks
                    results[slot : slot + len(group.entries)] = found
                if pool:
                    self._distributions(pool, results)
            results[np.isinf(results)] = np.nan
            results = results[self._picks]
            if pool:
                is_thin = _known_rows(pool) < _enough_rows(pool)
                withheld = is_thin[self._bases] & ~np.isnan(results)
                results[withheld] = np.nan
                thin[self._bases[withheld.any(axis=1)]] = True
            table[members] = results.T
        return table, list(compress(self.columns, thin))

    def _whole_tracks(self, cuts: Sequence[Cut], clock: Clock | None) -> Pool | None:
        """Return the labels of all the tracks, if any of the cuts leaves out some of their rows."""
        if all(cut.size == sum(len(one.tick) for one in cut.series) for cut in cuts):
            return None
        series = dict.fromkeys(one for cut in cuts for one in cut.series)
        return Pool.whole(list(series), clock, self._labels)

    def _distributions(self, pool: Pool, results: np.ndarray) -> None:
        @cache
        def groups_in(state: tuple[str, int] | None) -> Groups:
            if state is None:
                return Groups(pool.cut, len(pool.cuts))
            inside = pool[state[0]] == state[1]
            # A brief reversal is real, but a brief change of gait is a misjudged cycle.
            if state[0] == "gait":
                inside &= (pool.total(inside) >= _enough_rows(pool))[pool.cut]
            at = np.flatnonzero(inside)
            return Groups(pool.cut[at], len(pool.cuts), at)

        for (state, power, absolute, needs_side), (columns, slots) in self._alike.items():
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
    """Return for each cut the number of rows that a summary must rest on."""
    sizes = np.array([cut.size for cut in pool.cuts])
    return np.minimum(_THIN_SHARE * sizes, np.fmax(_AMPLE_S * pool.fps, _AMPLE_ROWS))


def _known_rows(pool: Pool) -> np.ndarray:
    """Return (columns, cuts) the number of rows in which each time series is known."""
    starts = np.flatnonzero(np.diff(pool.cut, prepend=-1))
    known = np.empty((len(pool.block), len(pool.cuts)), np.int32)
    for part in chunks(len(pool.block), len(pool.rows)):
        np.add.reduceat(~np.isnan(pool.block[part]), starts, axis=1, out=known[part])
    return known


def _alike_in_size(cuts: Sequence[Cut]) -> Iterator[list[int]]:
    """Yield the places of cuts to summarise together, since one alone costs a thousand calls."""
    members: list[int] = []
    for place in sorted(range(len(cuts)), key=lambda place: -cuts[place].size):
        if members:
            largest = cuts[members[0]].size
            is_full = (len(members) + 1) * (largest + _ROWS_PER_CUT) > _POOLED_ROWS
            if is_full or (largest and not cuts[place].size):
                yield members
                members = []
        members.append(place)
    if members:
        yield members


_remembered_plan = lru_cache(maxsize=4)(Plan)


def plan_for(series: Sequence[TimeSeries], names: Sequence[str] | None) -> Plan:
    """Return the plan for `names`, or for the whole catalogue and every region in `series`."""
    if names is None:
        layouts = {id(getattr(one.columns, "positions", one.columns)): one for one in series}
        columns = dict.fromkeys(name for one in layouts.values() for name in one.columns)
        regions = [name for name in columns if name.startswith(REGION_PREFIX)]
        names = [*summaries(), *(region_summary(r.removeprefix(REGION_PREFIX)) for r in regions)]
    return _remembered_plan(tuple(names))


def summarise(
    series: Sequence[TimeSeries], *, fps: float | None, names: Sequence[str] | None = None
) -> dict[str, float]:
    """Pool the frames of all `series` and return each summary; NaN where it cannot be known.

    Every frame has the same weight, whichever animal it belongs to. Summaries whose sign refers
    to the ventral side are NaN unless that side is known for every series.

    Parameters
    ----------
    names
        The summaries, in the order wanted. None is the whole catalogue.
    """
    plan = plan_for(series, names)
    clock = None if fps is None else Clock(fps)
    (values,), _ = plan.values(list(cuts(series)), clock)
    return dict(zip(plan.names, values.tolist(), strict=True))
