"""From time series to summaries: of all tracks, or by well, track, time window or group."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache, lru_cache
from itertools import compress
from typing import Literal

import numpy as np

from undula.features.catalogue import find_quantity, find_summary, summaries, unknown_names
from undula.features.clock import Clock
from undula.features.pool import ALWAYS, GroupedRows, Pool, Subset, Window, chunks, subsets
from undula.features.quantities import PATH_PARTS, REGION_PREFIX
from undula.features.statistics import Distribution, Group, region_summary
from undula.model.errors import UndulaError
from undula.model.series import TimeSeries

_TRAVELLING_PARTS = (*PATH_PARTS, "centroid")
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
        bases = [position[owner.needs[0]] for owner, _ in filter(None, entries)]
        self._bases = np.array(bases, int)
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
                values = pool.columns(columns[part])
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
        np.add.reduceat(~np.isnan(pool.columns(part)), starts, axis=1, out=known[part])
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


def _clock_for(fps: float | None, purpose: str) -> Clock:
    if fps is None:
        raise UndulaError(f"{purpose} needs a frame rate, and none is known. Give it with --fps.")
    return Clock(fps)


@dataclass(frozen=True, kw_only=True)
class TrackFilter:
    """Limits that a whole track must lie strictly within. Lengths are in the tracks' unit.

    Attributes
    ----------
    min_distance
        The distance travelled by at least one body part or, without midlines, by the centroid.
    min_length, max_length
        The mean length or, without midlines, that of the silhouette's box. Use `min_length` to
        exclude larvae from all summaries, including the counts.
    min_width, max_width
        The mean width of the midbody.
    """

    min_duration_s: float | None = None
    min_distance: float | None = None
    min_length: float | None = None
    max_length: float | None = None
    min_width: float | None = None
    max_width: float | None = None

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if value is not None and not value >= 0:
                raise UndulaError(f"The filter {limit.name} is {value}. Give 0 or more.")
        for size in ("length", "width"):
            low, high = getattr(self, f"min_{size}"), getattr(self, f"max_{size}")
            if low is not None and high is not None and low >= high:
                raise UndulaError(f"No {size} is over {low} and under {high}. Widen the filter.")

    @property
    def needs(self) -> list[str]:
        """The time series to add to the names given to `measure`."""
        names = []
        if self.min_distance is not None:
            names += [f"coord_{axis}_{part}" for part in _TRAVELLING_PARTS for axis in "xy"]
        if (self.min_length, self.max_length) != (None, None):
            names += ["length", "blob_box_length"]
        if (self.min_width, self.max_width) != (None, None):
            names += ["width_midbody"]
        return names

    def apply(self, series: Sequence[TimeSeries], *, fps: float | None) -> list[TimeSeries]:
        """Return the series that pass. A track of unknown size fails any limit on size."""
        if not series:
            return []
        pool = Pool.whole(series, None, self.needs)
        rows = pool.rows
        limits: list[tuple[np.ndarray, float | None, float | None]] = []
        with np.errstate(invalid="ignore"):
            if self.min_duration_s is not None:
                duration = rows.sizes / _clock_for(fps, "A minimum duration").fps
                limits.append((duration, self.min_duration_s, None))
            if self.min_distance is not None:
                steps = (rows.step_lengths(pool.position(part)) for part in _TRAVELLING_PARTS)
                *parts, centroid = map(rows.total, steps)
                furthest = np.max(parts, axis=0)
                limits.append((np.where(furthest > 0, furthest, centroid), self.min_distance, None))
            if "length" in pool.positions:
                length, box = rows.mean(pool["length"]), rows.mean(pool["blob_box_length"])
                length = np.where(np.isnan(length), box, length)
                limits.append((length, self.min_length, self.max_length))
            if "width_midbody" in pool.positions:
                limits.append((rows.mean(pool["width_midbody"]), self.min_width, self.max_width))
        passed = np.ones(len(series), bool)
        for values, low, high in limits:
            passed &= values > (-np.inf if low is None else low)
            passed &= values < (np.inf if high is None else high)
        return [one for one, passes in zip(series, passed, strict=True) if passes]


@dataclass(frozen=True)
class Selection:
    """What one row of a `SummaryTable` describes; None where it was not split that way.

    Attributes
    ----------
    window
        The window's index in the list that was given.
    tracks, midlines
        How many tracks and how many rows with a midline it holds (Tierpsy's ``n_skeletons``).
    worms, worm_seconds
        The largest number of tracks at one time, and the total duration of its tracks.
    """

    well: str | None
    track: int | None
    window: int | None
    tracks: int
    midlines: int
    worms: int
    worm_seconds: float


@dataclass(frozen=True, eq=False)
class SummaryTable:
    """`values` has a row for each of `selections` and a column for each of `names`.

    `thin` lists the time series whose summaries are empty in some row, because too few frames have
    a value.
    """

    selections: list[Selection]
    names: list[str]
    values: np.ndarray
    thin: list[str]


def summarise_by(
    series: Sequence[TimeSeries],
    *,
    fps: float | None,
    by: Literal["recording", "well", "track"] = "recording",
    windows: Sequence[Window] | None = None,
    keep: TrackFilter | None = None,
    wells: Sequence[str] = (),
    names: Sequence[str] | None = None,
) -> SummaryTable:
    """Summarise a recording whole, by well or by track, and perhaps in windows of time.

    Parameters
    ----------
    windows
        In seconds. Each gives its own rows. A track that is absent from a window has no row there;
        a well or a recording has one, with a worm count of 0.
    keep
        Applied to whole tracks, before they are divided into windows.
    wells
        Wells that get a row even if they have no track.

    Returns
    -------
    SummaryTable
        A row for each recording, well or track and each window.

    Examples
    --------
    >>> table = summarise_by([], fps=25, windows=[[(0, 60)], [(60, 120)]], names=["speed_50th"])
    >>> table.values.shape
    (2, 1)
    """
    if by not in ("recording", "well", "track"):
        raise UndulaError(f"Summaries cannot be made by '{by}'. Choose recording, well or track.")
    plan = plan_for(series, names)
    clock = None if fps is None else Clock(fps)
    in_ticks = [ALWAYS] if windows is None else [_in_ticks(window, fps) for window in windows]
    groups: dict[tuple[str | None, int | None], list[TimeSeries]] = {}
    if by == "recording":
        groups[None, None] = []
    elif by == "well":
        groups = {(well, None): [] for well in (*wells, *(one.well for one in series))}
    for one in keep.apply(series, fps=fps) if keep else series:
        key = (None if by == "recording" else one.well, one.track if by == "track" else None)
        groups.setdefault(key, []).append(one)

    starts = np.array([window[0][0] if window else np.inf for window in in_ticks])
    ends = np.array([window[-1][1] if window else -np.inf for window in in_ticks])
    selections, chosen = [], []
    for (well, track), members in groups.items():
        indices = _overlapping(members, starts, ends) if by == "track" else range(len(in_ticks))
        for index, subset in zip(
            indices, subsets(members, [in_ticks[i] for i in indices]), strict=True
        ):
            if subset.size or by != "track":
                window = None if windows is None else index
                counts = len(subset.series), _midlines(subset), _max_simultaneous(subset)
                worm_seconds = subset.size / (fps or np.nan)
                selections.append(Selection(well, track, window, *counts, worm_seconds))
                chosen.append(subset)
    return SummaryTable(selections, list(plan.names), *plan.values(chosen, clock))


def _overlapping(series: Sequence[TimeSeries], starts: np.ndarray, ends: np.ndarray) -> list[int]:
    """Return the indices of the windows that overlap the tracks."""
    first, last = min(one.tick[0] for one in series), max(one.tick[-1] for one in series)
    return np.flatnonzero((starts <= last) & (ends > first)).tolist()


def _midlines(subset: Subset) -> int:
    lengths = (
        one.columns["length"][rows] for one, rows in zip(subset.series, subset.rows, strict=True)
    )
    return subset.size - sum(int(np.count_nonzero(np.isnan(each))) for each in lengths)


def _max_simultaneous(subset: Subset) -> int:
    if len(subset.series) < 2:
        return len(subset.series)
    ticks = (one.tick[rows] for one, rows in zip(subset.series, subset.rows, strict=True))
    starts, ends = np.sort([(each[0], each[-1]) for each in ticks], axis=0).T
    return int((np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)).max())


def _in_ticks(window: Window, fps: float | None) -> Window:
    """Return a window's intervals in ticks, in order, with those that touch joined."""
    rate = _clock_for(fps, "A time window").fps
    joined: list[tuple[float, float]] = []
    for start_s, end_s in sorted(window):
        if not start_s < end_s:
            raise UndulaError(f"The window {start_s:g} to {end_s:g} s must end after its start.")
        start, end = (t if math.isinf(t) else round(t * rate) for t in (start_s, end_s))
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        else:
            joined.append((start, end))
    return joined


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """One measurement in G groups, in order of first appearance. Arrays are (G,)."""

    groups: list[str]
    count: np.ndarray
    mean: np.ndarray
    sem: np.ndarray
    normalised_mean: np.ndarray
    normalised_sem: np.ndarray


def normalised_means(values: Sequence[float] | np.ndarray, groups: Sequence[str]) -> GroupMeans:
    """Compute each group's mean and SEM, also as fractions of the largest mean.

    Each value is one replicate. NaN is left out, and a group of one has no SEM.

    Returns
    -------
    GroupMeans

    Examples
    --------
    >>> normalised_means([1, 3, 4, 4], ["a", "a", "b", "b"]).normalised_mean.tolist()
    [0.5, 1.0]
    """
    indices = {name: index for index, name in enumerate(dict.fromkeys(groups))}
    values = np.asarray(values, float)
    known = ~np.isnan(values)
    values, group = values[known], np.array([indices[name] for name in groups], int)[known]
    count = np.bincount(group, minlength=len(indices))
    with np.errstate(all="ignore"):
        mean = np.bincount(group, values, len(indices)) / count
        squares = np.bincount(group, (values - mean[group]) ** 2, len(indices))
        sem = np.sqrt(squares / (count - 1) / count)
        largest = np.fmax.reduce(np.abs(mean), initial=0)
        return GroupMeans(list(indices), count, mean, sem, mean / largest, sem / largest)
