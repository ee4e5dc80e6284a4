"""Feature selection by minimum redundancy and maximum relevance (mRMR)."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from undula.stats.cleaning import clean
from undula.stats.grouping import doubled_ranks

_LEVELS = 10
_EPSILON_BITS = 0.01  # Added to the redundancy, so that the quotient is finite.
_TIE = 1e-9
_CHUNK = 128  # Measurements at a time, to stay in the cache.

Information = tuple[np.ndarray, Callable[[int], np.ndarray]]
"""The mutual information of each column with the group, and a function for that with a column."""


def mrmr(
    values: ArrayLike,
    groups: ArrayLike,
    count: int,
    *,
    estimator: Literal["ranks", "levels"] = "ranks",
) -> NDArray[np.intp]:
    """Return the indices of the `count` best columns, the best first (Peng et al. 2005).

    The first holds most information about the group. Each later one has the largest quotient of
    that information and the mean information that it shares with those before it.

    Parameters
    ----------
    values
        (replicates, measurements). A missing value counts as the mean. Constant columns are never
        chosen, so fewer than `count` may be returned.
    groups
        The group of each replicate, as names or numbers.
    estimator
        ``ranks`` estimates information from normal scores (a Gaussian copula), less what chance
        gives. ``levels`` counts in ten levels as Brown et al. (2013) did, which credits noise
        with much information when groups are small.

    Returns
    -------
    numpy.ndarray
        Column indices, in the order of selection.

    Examples
    --------
    >>> mrmr([[0, 1], [1, 2], [1, 8], [0, 9]], ["N2", "N2", "unc-1", "unc-1"], 1).tolist()
    [1]
    """
    scores, columns = clean(values, max_missing=1)
    codes = np.unique(np.asarray(groups), return_inverse=True)[1]
    count = min(count, len(columns))
    if count < 1:
        return columns[:0]
    relevance, shared_with = (
        _level_information(scores, codes)
        if estimator == "levels"
        else _rank_information(scores, codes, count)
    )
    chosen = [int(first_best(relevance))]
    redundancy = np.zeros(len(columns))
    while len(chosen) < count:
        redundancy += shared_with(chosen[-1])
        merit = relevance / (redundancy / len(chosen) + _EPSILON_BITS)
        merit[chosen] = -np.inf
        chosen.append(int(first_best(merit)))
    return columns[chosen]


def first_best(merit: np.ndarray) -> np.ndarray:
    """Return the index of the maximum on the last axis. Rounding errors never decide a tie."""
    best = merit.max(axis=-1, keepdims=True)
    return np.argmax(merit >= best - _TIE * np.abs(best), axis=-1)


def _unexplained_bits(fraction: np.ndarray) -> np.ndarray:
    """Return the information in a normal variable whose variance is reduced to this fraction."""
    return -0.5 * np.log2(np.maximum(fraction, 1e-12))


def _rank_information(scores: np.ndarray, codes: np.ndarray, count: int) -> Information:
    rows, width = scores.shape
    normal = _normal_scores(scores)
    sizes = np.bincount(codes)
    by_group = np.argsort(codes, kind="stable")
    sums = np.add.reduceat(normal[:, by_group], np.cumsum(sizes) - sizes, axis=1)
    raw = _unexplained_bits(1 - (sums**2 / sizes).sum(axis=1))
    by_chance = _unexplained_bits(np.array(max(rows - len(sizes), 1) / (rows - 1)))
    # Those below chance come last, but still in their order.
    relevance = np.maximum(raw - by_chance, 1e-3 * raw)
    if width < min(rows, 30 * count):  # One product of matrices beats this many of vectors.
        return relevance, _unexplained_bits(1 - (normal @ normal.T) ** 2).__getitem__
    return relevance, lambda column: _unexplained_bits(1 - (normal @ normal[column]) ** 2)


def _normal_scores(scores: np.ndarray) -> np.ndarray:
    """Return (measurements, replicates) normal quantiles of mid-ranks, centred, of length 1."""
    rows = len(scores)
    quantiles = ndtri((np.arange(2 * rows) / 2 + 1) / (rows + 1))
    normal = scores.T.copy()
    for start in range(0, len(normal), _CHUNK):
        part = normal[start : start + _CHUNK]
        order = np.argsort(part, axis=1)
        ranked = quantiles[doubled_ranks(np.take_along_axis(part, order, axis=1))]
        ranked -= ranked.mean(axis=1, keepdims=True)
        ranked /= np.linalg.norm(ranked, axis=1, keepdims=True)
        np.put_along_axis(part, order, ranked, axis=1)
    return normal


def _level_information(scores: np.ndarray, codes: np.ndarray) -> Information:
    rows = len(scores)
    deciles = ndtri(np.arange(1, _LEVELS) / _LEVELS)
    levels = np.searchsorted(deciles, scores.T * np.sqrt(1 - 1 / rows)).astype(np.uint8)
    fractions = np.arange(rows + 1) / rows
    entropy_terms = -fractions * np.log2(np.maximum(fractions, 1 / rows))

    def joint_entropy(other: np.ndarray) -> np.ndarray:
        cells = _LEVELS * (int(other.max()) + 1)
        entropies = []
        for start in range(0, len(levels), _CHUNK):
            part = levels[start : start + _CHUNK]
            cell = part + (_LEVELS * other.astype(np.intp) + cells * np.arange(len(part))[:, None])
            counts = np.bincount(cell.ravel(), minlength=cells * len(part))
            entropies.append(entropy_terms[counts].reshape(-1, cells).sum(axis=1))
        return np.concatenate(entropies)

    marginal_entropy = joint_entropy(np.zeros(rows, np.intp))

    def information(other: np.ndarray) -> np.ndarray:
        return marginal_entropy + entropy_terms[np.bincount(other)].sum() - joint_entropy(other)

    return information(codes), lambda column: information(levels[column])
