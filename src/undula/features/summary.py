"""From time series to one number per name."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from undula.features.catalogue import (
    Distribution,
    Group,
    find_summary,
    region_summary,
    summaries,
    unknown_names,
)
from undula.features.clock import Clock
from undula.features.pool import Pool, chunks
from undula.features.quantities import REGION_PREFIX
from undula.features.statistics import percentiles
from undula.model.series import TimeSeries


class Plan:
    """How to compute a list of summaries, worked out once for any number of selections."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        entries = [find_summary(name) for name in names]
        if unknown := [name for name, entry in zip(names, entries, strict=True) if not entry]:
            raise unknown_names(unknown, summaries())
        # Each owner's results get consecutive slots in one array, from which the names pick.
        slots: dict[Distribution | Group, int] = {}
        self._size, self._picks = 0, np.empty(len(names), int)
        for i, (owner, place) in enumerate(filter(None, entries)):
            if owner not in slots:
                slots[owner] = self._size
                self._size += len(owner.names)
            self._picks[i] = slots[owner] + place
        self.columns = list(dict.fromkeys(name for owner in slots for name in owner.needs))
        self._groups = {owner: slot for owner, slot in slots.items() if isinstance(owner, Group)}
        position = {name: i for i, name in enumerate(self.columns)}
        alike = defaultdict(list)
        for owner, slot in slots.items():
            if isinstance(owner, Distribution):
                power = owner.quantity.unit.length if owner.normalised else 0
                key = (owner.state, power, owner.absolute, owner.needs_ventral_side)
                alike[key].append((position[owner.quantity.name], slot))
        self._alike = {key: np.array(members).T for key, members in alike.items()}

    def values(self, pool: Pool | None) -> np.ndarray:
        """Return the value of each name; `pool` is None for a selection without rows."""
        results = np.full(self._size, np.nan)
        with np.errstate(all="ignore"):
            for group, slot in self._groups.items():
                found = group.compute(pool) if pool else group.without_tracks
                results[slot : slot + len(group.entries)] = found
            if pool:
                self._distributions(pool, results)
        results[np.isinf(results)] = np.nan
        return results[self._picks]

    def _distributions(self, pool: Pool, results: np.ndarray) -> None:
        for (state, power, absolute, needs_side), (columns, slots) in self._alike.items():
            chosen = np.flatnonzero(pool[state[0]] == state[1]) if state else pool.rows.index
            if not len(chosen) or (needs_side and not pool.sides_known):
                continue
            scale = (pool.median_length**-power).astype(np.float32) if power else None
            for part in chunks(len(columns), len(pool.rows)):
                values = pool.block[columns[part]]
                if state:
                    values = values.take(chosen, axis=1)
                if scale is not None:
                    values *= scale
                if absolute:
                    np.abs(values, out=values)
                found = percentiles(values, (10, 50, 90, 75, 25))
                found[:, 3] -= found[:, 4]
                results[slots[part, None] + np.arange(4)] = found[:, :4]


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
    values = plan.values(Pool(series, clock, plan.columns) if series else None)
    return dict(zip(plan.names, values.tolist(), strict=True))
