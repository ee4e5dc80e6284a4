"""The rows that summaries describe, pooled over tracks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from undula.features.clock import Clock
from undula.features.percentiles import Groups
from undula.features.quantities import BLOBS, REGION_PREFIX
from undula.features.rows import Rows
from undula.model.array_store import ArrayStore
from undula.model.errors import UndulaError
from undula.model.series import Columns, Resolved, TimeSeries

Window = Sequence[tuple[float, float]]
"""One or more intervals, start <= time < end. An end may be infinite."""

ALWAYS: Window = ((-np.inf, np.inf),)

_CHUNK_VALUES = 1 << 17


def chunks(columns: int, rows: int) -> list[slice]:
    """Split columns for work in the cache: all of a short selection, or a few of a long one."""
    step = max(1, _CHUNK_VALUES // rows)
    return [slice(start, start + step) for start in range(0, columns, step)]


def stored_as(name: str) -> str:
    """Return the time series that `name` is read or, for a blob's derivative, computed from."""
    return (BLOBS[name].derived_from or name) if name in BLOBS else name


class Cut(NamedTuple):
    """The rows that one row of a table describes: at least one of each of `series`.

    Attributes
    ----------
    spans
        The first and the last tick among those rows, in each separate interval of time.
    """

    series: Sequence[TimeSeries]
    rows: Sequence[np.ndarray | slice]
    spans: Sequence[tuple[int, int]]
    size: int


def cuts(series: Sequence[TimeSeries], windows: Iterable[Window] = (ALWAYS,)) -> Iterator[Cut]:
    """Yield the rows of `series` in each window, of separate intervals of ticks in order."""
    first = np.array([one.tick[0] for one in series], np.int64)
    beyond = first + np.array([len(one.tick) for one in series], np.int64)
    for window in windows:
        ranges, spans, size = defaultdict(list), [], 0
        for start, end in window:
            inside = np.flatnonzero((first < end) & (beyond > start) & (start < end))
            if len(inside):
                low = np.maximum(first[inside], start).astype(np.int64)
                high = np.minimum(beyond[inside], end).astype(np.int64)
                spans.append((low.min(), high.max() - 1))
                size += int((high - low).sum())
                own = map(slice, (low - first[inside]).tolist(), (high - first[inside]).tolist())
                for place, rows in zip(inside.tolist(), own, strict=True):
                    ranges[place].append(rows)
        places = sorted(ranges)
        chosen = [
            own[0] if len(own) == 1 else np.r_[*own] for own in map(ranges.__getitem__, places)
        ]
        yield Cut([series[place] for place in places], chosen, spans, size)


class Pool:
    """Some columns of one or more cuts, end to end. A summary gives a value for each cut.

    Attributes
    ----------
    rows
        The piece of a track that each row belongs to.
    cut
        (T,) the cut that each row belongs to.
    uncut
        If the cuts are windows in time, the labels of their whole tracks.
    bouts
        Those that `find_bouts` has found, by label.
    """

    def __init__(
        self,
        cuts: Sequence[Cut],
        clock: Clock | None,
        names: Sequence[str],
        uncut: "Pool | None" = None,
    ) -> None:
        self.cuts, self.clock, self.uncut = cuts, clock, uncut
        self.bouts: dict[str, Any] = {}
        self.series = [one for cut in cuts for one in cut.series]
        if len({one.unit for one in self.series}) > 1:
            raise UndulaError("Tracks in pixels and in micrometres cannot be summarised together.")
        self.in_um = self.series[0].unit == "um"
        self.positions = {name: position for position, name in enumerate(names)}
        taken = [rows for cut in cuts for rows in cut.rows]
        ticks = [one.tick[rows] for one, rows in zip(self.series, taken, strict=True)]
        self.tick = np.concatenate(ticks)
        self.rows = Rows(np.array([len(tick) for tick in ticks]))
        self.cut = np.repeat(np.arange(len(cuts)), [cut.size for cut in cuts])
        self.block = ArrayStore(len(self.rows)).empty((len(names), len(self.rows)), np.float32)
        stored = [stored_as(name) for name in names]
        layout, source, target, absent = None, *np.empty((3, 0), int)
        for one, rows, place in zip(self.series, taken, self.rows.spans(), strict=True):
            columns = Columns.of(one.columns)
            if columns.positions is not layout:
                layout = columns.positions
                source, target, absent = _matched(stored, layout)
            values = columns.block[:, rows]
            if len(absent):
                self.block[absent, place] = np.nan
            for part in chunks(len(source), place.stop - place.start):
                self.block[target[part], place] = values[source[part]]
        rates = [i for i, name in enumerate(names) if name != stored[i]]
        rate = clock.rate_along(self.rows) if clock and rates else None
        for own in (rates[part] for part in chunks(len(rates), len(self.rows))):
            self.block[own] = rate(self.block[own]) if rate else np.nan

    @classmethod
    def whole(
        cls, series: Sequence[TimeSeries], clock: Clock | None, names: Sequence[str]
    ) -> "Pool":
        """Return all rows of `series` as one cut."""
        return cls(list(cuts(series)), clock, names)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.block[self.positions[name]]

    @property
    def fps(self) -> float:
        """The frame rate, or NaN, which leaves every timed value empty."""
        return self.clock.fps if self.clock else np.nan

    def position(self, part: str) -> np.ndarray:
        """Return where a part is, as complex numbers."""
        return self[f"coord_x_{part}"] + 1j * self[f"coord_y_{part}"].astype(np.float64)

    def total(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each cut's sum of the known `values`, which belong to the rows `at`."""
        if values.dtype == bool and len(self.cuts) == 1:  # the usual case, ten times as fast
            return np.array([np.count_nonzero(values)], float)
        return np.bincount(self.cut[at], np.where(np.isnan(values), 0, values), len(self.cuts))

    def mean(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each cut's mean of the same."""
        return self.total(values, at) / self.total(~np.isnan(values), at)

    def percentiles(self, values: np.ndarray, at: np.ndarray | slice, *levels: float) -> np.ndarray:
        """Return (levels, cuts) percentiles of the same. `at` goes from cut to cut in order."""
        groups = Groups(self.cut[at], len(self.cuts))
        return groups.percentiles(values[None].astype(np.float64), levels)[:, 0]

    @cached_property
    def if_sides_known(self) -> np.ndarray:
        """For each cut 1 if the ventral side of all its tracks is known, and else NaN."""
        known = (all(one.ventral_side != "unknown" for one in cut.series) for cut in self.cuts)
        return np.where(list(known), 1, np.nan)

    def if_resolved(self, level: Resolved) -> np.ndarray:
        """Return for each cut 1 if most of its rows resolve that much, and else NaN."""
        enough = np.array([one.resolved >= level for one in self.series])
        share = self.total(enough * self.rows.sizes, self.rows.starts) / np.bincount(self.cut)
        return np.where(share > 0.5, 1, np.nan)

    @cached_property
    def median_length(self) -> np.ndarray:
        """(T,) the median length of each row's track, over the chosen rows."""
        return self.rows.median(self["length"])[self.rows.track]

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """A row for each tick that occurs in a cut, and which of those each row shares."""
        tick = self.tick - self.tick.min()
        key = self.cut * (tick.max() + 1) + tick
        return np.unique(key, return_index=True, return_inverse=True)[1:]

    @cached_property
    def first_rows(self) -> dict[TimeSeries, int]:
        """The row at which each series starts, in a pool of whole tracks."""
        return dict(zip(self.series, self.rows.starts.tolist(), strict=True))

    @cached_property
    def uncut_rows(self) -> np.ndarray:
        """(T,) where each row is in `uncut`."""
        assert self.uncut is not None
        shifts = np.array([self.uncut.first_rows[one] - one.tick[0] for one in self.series])
        return self.tick + shifts[self.rows.track]

    @cached_property
    def unbroken(self) -> Rows:
        """The rows, with the tracks also cut where they skip from one interval to another."""
        return self.rows.cut(np.flatnonzero(np.diff(self.tick, prepend=0) != 1))


def _matched(wanted: Sequence[str], layout: dict[str, int]) -> tuple[np.ndarray, ...]:
    """Return where the wanted columns are in a series and in the pool, and which it lacks."""
    for name in wanted:
        if name not in layout and not name.startswith(REGION_PREFIX):
            raise UndulaError(
                f"The time series '{name}' was not measured. Measure the tracks again, with the "
                "names of everything that is to be summarised or filtered on."
            )
    target = [i for i, name in enumerate(wanted) if name in layout]
    absent = [i for i, name in enumerate(wanted) if name not in layout]
    return tuple(
        np.array(each, int) for each in ([layout[wanted[i]] for i in target], target, absent)
    )
