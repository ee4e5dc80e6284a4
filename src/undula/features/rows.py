"""Operations in time on concatenated tracks, which never cross from one track to the next."""

from functools import cached_property

import numpy as np


def nan_unless(wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `values` where `wanted`, and NaN elsewhere (in both parts of a complex number)."""
    return values * np.where(wanted, 1.0, np.nan)


def unwrap(angles: np.ndarray) -> np.ndarray:
    """Return `angles` with each within π of the previous known one."""
    known = ~np.isnan(angles)
    result = angles.copy()
    values = angles[known]
    values[1:] -= 2 * np.pi * np.cumsum(np.rint(np.diff(values) / (2 * np.pi)))
    result[known] = values
    return result


def sums(values: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the sum of `values` over each range of rows, ends included. NaN counts as 0."""
    running = np.cumsum(np.where(np.isnan(values), 0, values), axis=0)
    running = np.concatenate([np.zeros((1, *values.shape[1:]), running.dtype), running])
    return running[last + 1] - running[first]


def means(values: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the mean of the known `values` over each range of rows, ends included."""
    return sums(values, first, last) / sums(~np.isnan(values), first, last)


class Rows:
    """Which track each row of the concatenated tracks belongs to.

    Attributes
    ----------
    sizes, starts
        Per track, its number of rows (at least 1) and its first row.
    index, track, first, last
        Per row, its own number, its track, and that track's first and last row.
    """

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = np.asarray(sizes, np.int64)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.track = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.index = np.arange(len(self.track))
        self.first = self.starts[self.track]
        self.last = self.first + self.sizes[self.track] - 1

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def is_track_start(self) -> np.ndarray:
        """Whether each row is the first of its track."""
        return self.index == self.first

    def spans(self) -> list[slice]:
        """Return the rows of each track."""
        return list(map(slice, self.starts.tolist(), (self.starts + self.sizes).tolist()))

    def all_nan(self) -> np.ndarray:
        """Return a column of NaN."""
        return np.full(len(self), np.nan)

    def split(self, before: np.ndarray) -> "Rows":
        """Return the same rows with the tracks also split just before each row of `before`."""
        is_start = self.is_track_start.copy()
        is_start[before] = True
        return Rows(np.diff(np.flatnonzero(is_start), append=len(self)))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the known values of each track."""
        return np.bincount(self.track, np.where(np.isnan(values), 0, values), len(self.sizes))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the known values of each track."""
        return self.total(values) / self.total(~np.isnan(values))

    def median(self, values: np.ndarray) -> np.ndarray:
        """Return the median of the known values of each track."""
        ordered = values[np.lexsort((values, self.track))].astype(np.float64)
        top = np.maximum(self.total(~np.isnan(values)).astype(np.int64) - 1, 0)
        return (ordered[self.starts + top // 2] + ordered[self.starts + (top + 1) // 2]) / 2

    def previous(self, known: np.ndarray) -> np.ndarray:
        """Return the latest `known` row at or before each row in its track, or -1."""
        latest = np.maximum.accumulate(np.where(known, self.index, -1))
        return np.where(latest >= self.first, latest, -1)

    def following(self, known: np.ndarray) -> np.ndarray:
        """Return the earliest `known` row at or after each row in its track, or -1."""
        earliest = np.minimum.accumulate(np.where(known, self.index, len(self))[::-1])[::-1]
        return np.where(earliest <= self.last, earliest, -1)

    def within_gap(self, known: np.ndarray, longest: float = np.inf) -> np.ndarray:
        """Return whether each row is known, or between known rows in a gap of at most `longest`."""
        before, after = self.previous(known), self.following(known)
        return (before >= 0) & (after >= 0) & (after - before - 1 <= longest)

    def neighbours(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the known rows before and after each row, and its fraction of the way between.

        Beyond a track's outermost known row both are that row; with none, both are the row itself.
        """
        before, after = self.previous(known), self.following(known)
        before = np.where(before >= 0, before, np.where(after >= 0, after, self.index))
        after = np.where(after >= 0, after, before)
        gap = after - before
        fraction = np.where(gap > 0, (self.index - before) / np.maximum(gap, 1), 0)
        return before, after, fraction

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with NaN interpolated linearly, and the outermost values repeated."""
        known = ~np.isnan(values)
        if known.all():
            return values
        before, after, fraction = self.neighbours(known)
        return values[before] + fraction * (values[after] - values[before])

    def fill_gaps(self, values: np.ndarray, longest: float) -> np.ndarray:
        """Return `values` with only the gaps of at most `longest` rows filled."""
        return nan_unless(self.within_gap(~np.isnan(values), longest), self.interpolate(values))

    def step_lengths(self, position: np.ndarray) -> np.ndarray:
        """Return the distance of each complex `position` from the one before it in its track."""
        return np.where(self.is_track_start, 0, np.abs(np.diff(position, prepend=0)))

    def window(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and last of `size` rows around each row, kept within its track."""
        first = np.maximum(np.minimum(self.index - size // 2, self.last - size + 1), self.first)
        return first, np.minimum(first + size - 1, self.last)

    def runs(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and last row of each run of one value. Each NaN is a run of its own.

        Unlike `model.runs.true_runs`, this takes any values and ends a run where its track ends.
        """
        is_start = self.is_track_start.copy()
        is_start[1:] |= values[1:] != values[:-1]
        first = np.flatnonzero(is_start)
        return first, np.append(first[1:], len(self))[: len(first)] - 1

    def runs_of(self, condition: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and last row of each run in which `condition` holds."""
        first, last = self.runs(condition)
        return first[condition[first]], last[condition[first]]

    def row_before(self, first: np.ndarray) -> np.ndarray:
        """Return the row before each of `first`, or that row itself at the start of a track."""
        return np.maximum(first - 1, self.first[first])

    def in_ranges(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Return whether each row lies in one of the ranges, ends included."""
        size = len(self) + 1
        edges = np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size)
        return np.cumsum(edges)[:-1] > 0
