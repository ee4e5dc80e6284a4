"""Integer codes for groups of rows, and operations on the groups."""

import math
from typing import Any

import numpy as np
import scipy


def codes(*columns: Any) -> np.ndarray:
    """Number the distinct combinations of these columns from 0, in sorted order."""
    combined = _column_codes(np.asarray(columns[0]))
    for column in columns[1:]:
        code = _column_codes(np.asarray(column))
        combined = _column_codes(combined * (code.max(initial=0) + 1) + code)
    return combined


def _column_codes(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "bi" and column.size and column.min() >= 0:
        integers = column.astype(np.intp, copy=False)
        if integers.max() < 8 * integers.size + 1000:  # small integers need no sorting
            return (np.cumsum(np.bincount(integers) > 0) - 1)[integers]
    if column.dtype.kind == "U" and column.ndim == 1:  # sorting every cell would take far longer
        cells = column.tolist()
        numbers = {label: number for number, label in enumerate(sorted({*cells}))}
        return np.fromiter(map(numbers.__getitem__, cells), np.intp, len(cells))
    return np.unique(column, return_inverse=True)[1]


def rows_by(code: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the rows with code 0, 1, 2 and so on."""
    return np.split(np.argsort(code, kind="stable"), np.cumsum(np.bincount(code))[:-1])


def varies_within(cluster: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Return for each row whether its cluster (a code from 0) has more than one value."""
    example = np.zeros(cluster.max(initial=0) + 1, value.dtype)
    example[cluster] = value
    return np.bincount(cluster, value != example[cluster])[cluster] > 0


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Return whether all rows with one code of `inner` have the same value of `outer`."""
    return not varies_within(inner, outer).any()


def linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the connected components of the rows, where equal codes of either kind connect."""
    # The graph has a node for each row and then one for each code.
    rows = np.arange(len(first))
    code_nodes = len(rows) + np.concatenate([first, first.max(initial=0) + 1 + second])
    size = code_nodes.max(initial=0) + 1
    edges = np.ones(len(code_nodes)), (np.tile(rows, 2), code_nodes)
    graph = scipy.sparse.coo_array(edges, shape=(size, size))
    return codes(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][rows])


def spaced_columns(values: np.ndarray, limit: int) -> np.ndarray:
    """Return at most `limit` evenly spaced columns of (rows, columns)."""
    return values[:, :: max(math.ceil(values.shape[1] / limit), 1)]


def means_by(values: np.ndarray, code: np.ndarray) -> np.ndarray:
    """Return the mean of (rows, columns) for each code from 0, ignoring NaN."""
    order = np.argsort(code, kind="stable")
    starts = np.flatnonzero(np.diff(code[order], prepend=-1))
    values = values[order]
    if len(starts) == len(code):
        return values
    known = ~np.isnan(values)
    values[~known] = 0
    means = np.empty((len(starts), *values.shape[1:]))
    with np.errstate(invalid="ignore"):
        # On wide tables this is 3 to 5 times as fast as pandas' groupby.
        for index, (start, end) in enumerate(zip(starts, [*starts[1:], len(code)], strict=True)):
            means[index] = values[start:end].sum(axis=0) / known[start:end].sum(axis=0)
    return means


def doubled_ranks(ordered: np.ndarray) -> np.ndarray:
    """Return twice the ranks from 0 of each sorted row. Ties share the mean of their ranks.

    On tables of features this is 4 times as fast as `scipy.stats.rankdata`, sorting included.
    """
    index = np.arange(ordered.shape[1], dtype=np.uint32)
    ranks = np.tile(2 * index, (len(ordered), 1))
    is_new = np.ones((len(ordered), len(index) + 1), bool)
    is_new[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    tied = ~is_new.all(axis=1)
    first = np.maximum.accumulate(index * is_new[tied, :-1], axis=1)
    ends = np.where(is_new[tied, 1:], index, len(index))
    ranks[tied] = first + np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    return ranks
