"""The rows that summaries describe, pooled over tracks, and their percentiles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from undula.features.clock import Clock
from undula.features.quantities import BLOBS, REGION_PREFIX
from undula.features.rows import Rows
from undula.model.array_store import ArrayStore, record_use
from undula.model.errors import UndulaError
from undula.model.series import Columns, Resolved, TimeSeries

Window = Sequence[tuple[float, float]]
"""One or more intervals, start <= time < end. An end may be infinite."""

ALWAYS: Window = ((-np.inf, np.inf),)

_CHUNK_VALUES = 1 << 17


class GroupedRows:
    """Percentiles of many columns in many groups of rows, with one sort.

    The groups are padded to the size of the largest, so they should be of similar sizes.
    ``numpy.nanpercentile`` gives the same values, but takes 27 times as long on 200 columns
    of 750 rows, because it loops over the columns in Python.

    Parameters
    ----------
    owner
        The group of each value, ascending, from 0 to `count` - 1.
    at
        The rows of a column that hold those values; by default all rows.
    """

    def __init__(self, owner: np.ndarray, count: int, at: np.ndarray | None = None) -> None:
        self.count, self.is_empty = count, not len(owner)
        self._at, self._padding = at, None
        if count > 1 and len(owner):
            sizes = np.bincount(owner, minlength=count)[:, None]
            steps = np.arange(sizes.max())
            indices = np.minimum(np.cumsum(sizes)[:, None] - sizes + steps, len(owner) - 1).ravel()
            self._at = indices if at is None else at[indices]
            self._padding = np.where(steps < sizes, 0, np.nan).astype(np.float32).ravel()

    def percentiles(self, columns: np.ndarray, levels: Sequence[float]) -> np.ndarray:
        """Return (levels, C, groups) percentiles of `columns` (C, T), which may be overwritten."""
        shape = len(levels), len(columns), self.count
        if self.is_empty:
            return np.full(shape, np.nan)
        values = columns if self._at is None else columns.take(self._at, axis=1)
        if self._padding is not None:
            values += self._padding
        values = values.reshape(len(columns) * self.count, -1)
        values.sort(axis=1)
        # NaN sorts last.
        known = np.where(np.isnan(values[:, -1]), np.isnan(values).argmax(axis=1), values.shape[1])
        top = np.maximum(known - 1, 0)
        position = np.multiply.outer(np.divide(levels, 100), top)
        low, starts = position.astype(np.int64), np.arange(0, values.size, values.shape[1])
        below = values.take(low + starts).astype(np.float64)
        above = values.take(np.minimum(low + 1, top) + starts)
        return (below + (position - low) * (above - below)).reshape(shape)


def chunks(columns: int, rows: int) -> list[slice]:
    """Split the columns into chunks that fit the processor's cache."""
    step = max(1, _CHUNK_VALUES // rows)
    return [slice(start, start + step) for start in range(0, columns, step)]


def stored_as(name: str) -> str:
    """Return `name` or, for a silhouette's derivative, the series that it is computed from."""
    return (BLOBS[name].derived_from or name) if name in BLOBS else name


class Subset(NamedTuple):
    """The rows of `series` that one row of a table describes: at least one row of each.

    Attributes
    ----------
    spans
        The first and the last tick among those rows, in each separate interval of time.
    """

    series: Sequence[TimeSeries]
    rows: Sequence[np.ndarray | slice]
    spans: Sequence[tuple[int, int]]
    size: int

    @property
    def intervals(self) -> int:
        """The number of frame intervals within the spans."""
        return sum(last - first for first, last in self.spans)


def subsets(
    series: Sequence[TimeSeries], windows: Iterable[Window] = (ALWAYS,)
) -> Iterator[Subset]:
    """Yield the rows of `series` in each window of sorted, disjoint intervals of ticks."""
    first = np.array([one.tick[0] for one in series], np.int64)
    stop = first + np.array([len(one.tick) for one in series], np.int64)
    for window in windows:
        ranges, spans, size = defaultdict(list), [], 0
        for start, end in window:
            inside = np.flatnonzero((first < end) & (stop > start) & (start < end))
            if len(inside):
                low = np.maximum(first[inside], start).astype(np.int64)
                high = np.minimum(stop[inside], end).astype(np.int64)
                spans.append((low.min(), high.max() - 1))
                size += int((high - low).sum())
                slices = map(slice, (low - first[inside]).tolist(), (high - first[inside]).tolist())
                for index, rows in zip(inside.tolist(), slices, strict=True):
                    ranges[index].append(rows)
        indices = sorted(ranges)
        chosen = [ranges[i][0] if len(ranges[i]) == 1 else np.r_[*ranges[i]] for i in indices]
        yield Subset([series[index] for index in indices], chosen, spans, size)


class Pool:
    """Some columns of one or more subsets, concatenated. A summary gives a value for each subset.

    Attributes
    ----------
    rows
        The piece of a track that each row belongs to.
    subset
        (T,) the subset that each row belongs to.
    whole_tracks
        If the subsets are windows in time, a pool of the labels of their whole tracks.
    bouts
        The cache of `find_bouts`, by label.
    """

    def __init__(
        self,
        subsets: Sequence[Subset],
        clock: Clock | None,
        names: Sequence[str],
        whole_tracks: "Pool | None" = None,
    ) -> None:
        self.subsets, self.clock, self.whole_tracks = subsets, clock, whole_tracks
        self.bouts: dict[str, Any] = {}
        self.series = [one for subset in subsets for one in subset.series]
        if len({one.unit for one in self.series}) > 1:
            raise UndulaError("Tracks in pixels and in micrometres cannot be summarised together.")
        self.in_um = self.series[0].unit == "um"
        self.positions = {name: position for position, name in enumerate(names)}
        taken = [rows for subset in subsets for rows in subset.rows]
        ticks = [one.tick[rows] for one, rows in zip(self.series, taken, strict=True)]
        self.tick = np.concatenate(ticks)
        self.rows = Rows(np.array([len(tick) for tick in ticks]))
        self.subset = np.repeat(np.arange(len(subsets)), [subset.size for subset in subsets])
        self.block = ArrayStore(len(self.rows)).empty((len(names), len(self.rows)), np.float32)
        stored = [stored_as(name) for name in names]
        layout = None
        for one, rows, span in zip(self.series, taken, self.rows.spans(), strict=True):
            columns = Columns.of(one.columns)
            if columns.positions is not layout:
                layout = columns.positions
                source, target, absent = _matched(stored, layout)
            values = columns.block[:, rows]
            if len(absent):
                self.block[absent, span] = np.nan
            for part in chunks(len(source), span.stop - span.start):
                self.block[target[part], span] = values[source[part]]
            record_use(values)
        rates = [i for i, name in enumerate(names) if name != stored[i]]
        rate = clock.rate_along(self.rows) if clock and rates else None
        for chunk in (rates[part] for part in chunks(len(rates), len(self.rows))):
            self.block[chunk] = rate(self.columns(chunk)) if rate else np.nan

    @classmethod
    def whole(
        cls, series: Sequence[TimeSeries], clock: Clock | None, names: Sequence[str]
    ) -> "Pool":
        """Return all rows of `series` as one subset."""
        return cls(list(subsets(series)), clock, names)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns(self.positions[name])

    def columns(self, positions: int | slice | list[int] | np.ndarray) -> np.ndarray:
        """Return the columns at these positions of `block`."""
        values = self.block[positions]
        record_use(values)
        return values

    @property
    def fps(self) -> float:
        """The frame rate, or NaN, which leaves every timed value empty."""
        return self.clock.fps if self.clock else np.nan

    def position(self, part: str) -> np.ndarray:
        """Return where a part is, as complex numbers."""
        return self[f"coord_x_{part}"] + 1j * self[f"coord_y_{part}"].astype(np.float64)

    def total(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each subset's sum of the known `values`, which belong to the rows `at`."""
        if values.dtype == bool and len(self.subsets) == 1:  # the usual case, ten times as fast
            return np.array([np.count_nonzero(values)], float)
        known = np.where(np.isnan(values), 0, values)
        return np.bincount(self.subset[at], known, len(self.subsets))

    def mean(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each subset's mean of the known `values`, which belong to the rows `at`."""
        return self.total(values, at) / self.total(~np.isnan(values), at)

    def percentiles(self, values: np.ndarray, at: np.ndarray | slice, *levels: float) -> np.ndarray:
        """Return (levels, subsets) percentiles of `values`. `at` must be ordered by subset."""
        groups = GroupedRows(self.subset[at], len(self.subsets))
        return groups.percentiles(values[None].astype(np.float64), levels)[:, 0]

    @cached_property
    def if_sides_known(self) -> np.ndarray:
        """For each subset 1 if the ventral side of all its tracks is known, and else NaN."""
        known = [all(one.ventral_side != "unknown" for one in each.series) for each in self.subsets]
        return np.where(known, 1, np.nan)

    def if_resolved(self, level: Resolved) -> np.ndarray:
        """Return for each subset 1 if most of its rows resolve that much, and else NaN."""
        enough = np.array([one.resolved >= level for one in self.series])
        fraction = self.total(enough * self.rows.sizes, self.rows.starts) / np.bincount(self.subset)
        return np.where(fraction > 0.5, 1, np.nan)

    @cached_property
    def median_length(self) -> np.ndarray:
        """(T,) the median length of each row's track, over the chosen rows."""
        return self.rows.median(self["length"])[self.rows.track]

    @cached_property
    def distinct_ticks(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each distinct tick in each subset, and the index of each row's tick."""
        tick = self.tick - self.tick.min()
        key = self.subset * (tick.max() + 1) + tick
        return np.unique(key, return_index=True, return_inverse=True)[1:]

    @cached_property
    def first_rows(self) -> dict[TimeSeries, int]:
        """The row at which each series starts, in a pool of whole tracks."""
        return dict(zip(self.series, self.rows.starts.tolist(), strict=True))

    @cached_property
    def whole_track_rows(self) -> np.ndarray:
        """(T,) where each row is in `whole_tracks`."""
        assert self.whole_tracks is not None
        shifts = np.array([self.whole_tracks.first_rows[one] - one.tick[0] for one in self.series])
        return self.tick + shifts[self.rows.track]

    @cached_property
    def continuous(self) -> Rows:
        """The rows, with the tracks also split where they skip from one interval to another."""
        return self.rows.split(np.flatnonzero(np.diff(self.tick, prepend=0) != 1))


def _matched(wanted: Sequence[str], layout: dict[str, int]) -> tuple[np.ndarray, ...]:
    """Return the wanted columns' indices in a series and in the pool, and the missing ones."""
    for name in wanted:
        if name not in layout and not name.startswith(REGION_PREFIX):
            raise UndulaError(
                f"The time series '{name}' was not measured. Measure the tracks again, with the "
                "names of everything that is to be summarised or filtered on."
            )
    target = [i for i, name in enumerate(wanted) if name in layout]
    absent = [i for i, name in enumerate(wanted) if name not in layout]
    source = [layout[wanted[i]] for i in target]
    return np.array(source, int), np.array(target, int), np.array(absent, int)
