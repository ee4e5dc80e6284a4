"""Time-by-value histograms, and the Jensen-Shannon divergence between those of groups."""

import numpy as np

from undula.stats.design import Arrangement

VALUE_BINS = 16

_ENOUGH_AS_LARGE = 50
_FIRST_BATCH = 100
_BATCH_CELLS = 100_000
_TIE = 2e-6
_TINY = np.float32(1e-30)


def value_spans(quantiles: np.ndarray) -> np.ndarray:
    """Return (R, M, 2) the central 99 % range of each replicate's values, or NaN."""
    values = np.sort(np.moveaxis(quantiles, 2, 1).reshape(len(quantiles), quantiles.shape[2], -1))
    counts = (~np.isnan(values)).sum(axis=-1, keepdims=True)
    return np.take_along_axis(values, (counts * np.array([0.005, 0.995])).astype(int), axis=-1)


def value_ranges(spans: np.ndarray) -> np.ndarray:
    """Return (M, 2) the range of each measure's bins. It does not depend on any label."""
    ranges = np.tile([0.0, 1.0], (spans.shape[1], 1))
    for limits, span in zip(ranges, np.moveaxis(spans, 1, 0), strict=True):
        if len(known := span[~np.isnan(span[:, 0])]):
            low, high = np.quantile(known[:, 0], 0.05), np.quantile(known[:, 1], 0.95)
            limits[:] = low, high if high > low else low + 1  # as for a rare state
    return ranges


def histograms(quantiles: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Count (R, K, M, T, Q) values into (R, K, M, T, V) bins. The end bins are open."""
    low, high = ranges.T[:, :, None, None]
    bins = ((quantiles - low) / (high - low) * VALUE_BINS).clip(0, VALUE_BINS - 1)
    known, cells = ~np.isnan(bins), bins[..., 0].size
    bins += np.arange(cells).reshape(*bins.shape[:-1], 1) * VALUE_BINS
    counts = np.bincount(bins[known].astype(int), minlength=cells * VALUE_BINS)
    return counts.astype(np.uint8).reshape(*bins.shape[:-1], VALUE_BINS)


def normalised(counts: np.ndarray) -> np.ndarray:
    """Return histograms that sum to 1 over the last axis, or are NaN where they are empty."""
    counts = counts.astype(np.float32, copy=False)
    with np.errstate(invalid="ignore", divide="ignore"):
        return counts / _summed(counts)[..., None]


def _summed(values: np.ndarray) -> np.ndarray:
    """Sum over the short last axis, which a matrix product does many times faster than `sum`."""
    ones = np.ones(values.shape[-1], values.dtype)
    return (values.reshape(-1, len(ones)) @ ones).reshape(values.shape[:-1])


def _entropy(fractions: np.ndarray) -> np.ndarray:
    terms = fractions + _TINY
    np.log2(terms, out=terms)
    terms *= fractions
    return -_summed(terms)


def _over_time(divergences: np.ndarray) -> np.ndarray:
    known = ~np.isnan(divergences)
    with np.errstate(invalid="ignore"):
        return np.where(known, divergences, 0).sum(axis=-1, dtype=float).clip(0) / known.sum(-1)


def divergence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the divergence in bits of (..., T, V) fractions, as the mean over their common times.

    Examples
    --------
    >>> float(divergence(np.array([[1.0, 0.0]]), np.array([[0.0, 1.0]])))
    1.0
    """
    return _over_time(_entropy((first + second) / 2) - (_entropy(first) + _entropy(second)) / 2)


def permutation_test(
    fractions: np.ndarray, arrangement: Arrangement, *, shuffles: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the divergence between two groups in each of M measures, and its p-value.

    Each unit counts equally. Shuffling stops for a measure once 50 shuffles have diverged as much,
    which leaves its p-value valid (Besag and Clifford 1991) and spends the time on small ones.

    Parameters
    ----------
    fractions
        (units, M, T, V) histograms, NaN where a unit was not seen.
    """
    fractions = np.nan_to_num(fractions).clip(0).astype(np.float32)

    def divergences(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
        flat, shape = values.reshape(len(values), -1), (len(groups), *values.shape[1:])
        sums = ((groups == group).astype(np.float32) @ flat for group in (0, 1))
        return divergence(*(normalised(each.reshape(shape)) for each in sums))

    observed = divergences(arrangement.group[None], fractions)[0]
    p, as_large = np.full(len(observed), np.nan), np.zeros(len(observed), int)
    undecided, done = np.flatnonzero(~np.isnan(observed)), 0
    while len(undecided) and done < shuffles:
        remaining = fractions[:, undecided]
        groups = arrangement.permutations(
            min(max(3 * done, _FIRST_BATCH), shuffles - done), seed=random
        )
        # Few units have only a few distinct permutations, each of which is computed once.
        packed = np.ascontiguousarray(np.packbits(groups == 1, axis=1))
        _, firsts, repeats = np.unique(
            packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        parts = np.array_split(
            groups[firsts], min(len(firsts) * remaining[0].size // _BATCH_CELLS + 1, len(firsts))
        )
        shuffled = np.concatenate([divergences(part, remaining) for part in parts])[repeats]
        running = as_large[undecided] + np.cumsum(~(shuffled < observed[undecided] - _TIE), axis=0)
        as_large[undecided], has_enough = running[-1], running[-1] >= _ENOUGH_AS_LARGE
        needed = done + 1 + (running >= _ENOUGH_AS_LARGE).argmax(axis=0)
        p[undecided[has_enough]] = _ENOUGH_AS_LARGE / needed[has_enough]
        undecided, done = undecided[~has_enough], done + len(groups)
    p[undecided] = (as_large[undecided] + 1) / (done + 1)
    return observed, p


def distance_matrix(fractions: np.ndarray) -> np.ndarray:
    """Return (G, G) medians over the measures of the divergence between (G, M, T, V) fractions."""
    entropies, distances = _entropy(fractions), np.zeros((len(fractions), *fractions.shape[:2]))
    for group in range(1, len(fractions)):
        mixed = _entropy((fractions[:group] + fractions[group]) / 2)
        distances[group, :group] = _over_time(mixed - (entropies[:group] + entropies[group]) / 2)
    distances += distances.transpose(1, 0, 2)
    return np.ma.median(np.ma.masked_invalid(distances), axis=-1).filled(np.nan)
