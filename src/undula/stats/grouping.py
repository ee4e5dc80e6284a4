"""Sets of rows as whole-number codes, and means over them."""

from typing import Any

import numpy as np


def codes(*columns: Any) -> np.ndarray:
    """Number the distinct combinations of these columns from 0, in sorted order."""
    combined = _numbered(np.asarray(columns[0]))
    for column in columns[1:]:
        own = _numbered(np.asarray(column))
        combined = _numbered(combined * (own.max(initial=0) + 1) + own)
    return combined


def _numbered(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "bi" and column.size and column.min() >= 0:
        whole = column.astype(np.intp, copy=False)
        if whole.max() < 8 * whole.size + 1000:  # as for codes, which need no sorting
            return (np.cumsum(np.bincount(whole) > 0) - 1)[whole]
    if column.dtype.kind == "U" and column.ndim == 1:  # sorting every cell would take far longer
        cells = column.tolist()
        numbers = {label: number for number, label in enumerate(sorted({*cells}))}
        return np.fromiter(map(numbers.__getitem__, cells), np.intp, len(cells))
    return np.unique(column, return_inverse=True)[1]


def rows_by(code: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each code from 0, in order."""
    return np.split(np.argsort(code, kind="stable"), np.cumsum(np.bincount(code))[:-1])


def varies_within(cluster: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Return for each row whether its cluster, a code from 0, holds more than one value."""
    some = np.zeros(cluster.max(initial=0) + 1, value.dtype)
    some[cluster] = value
    return np.bincount(cluster, value != some[cluster])[cluster] > 0


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Return whether all rows with one code of `inner` have the same value of `outer`."""
    return not varies_within(inner, outer).any()


def linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are joined, however indirectly, by either code."""
    joined = np.arange(len(first))
    while True:
        before = joined
        for code in (first, second):
            lowest = np.full(code.max(initial=0) + 1, len(code))
            np.minimum.at(lowest, code, joined)
            joined = lowest[code]
        joined = joined[joined]
        if np.array_equal(joined, before):
            return codes(joined)


def spaced_columns(values: np.ndarray, most: int) -> np.ndarray:
    """Return at most so many columns of (rows, columns), evenly spaced."""
    return values[:, :: max(-(-values.shape[1] // most), 1)]


def means_by(values: np.ndarray, code: np.ndarray) -> np.ndarray:
    """Return the mean of the known values (rows, columns) for each code from 0."""
    order = np.argsort(code, kind="stable")
    starts = np.flatnonzero(np.diff(code[order], prepend=-1))
    values = values[order]
    if len(starts) == len(code):
        return values
    known = ~np.isnan(values)
    values[~known] = 0
    means = np.empty((len(starts), *values.shape[1:]))
    with np.errstate(invalid="ignore"):
        # Several times faster than `reduceat`, which walks down one column at a time.
        for place, (start, end) in enumerate(zip(starts, [*starts[1:], len(code)], strict=True)):
            means[place] = values[start:end].sum(axis=0) / known[start:end].sum(axis=0)
    return means
