"""The permutation distribution of a rank statistic summed over blocks, without shuffling.

Within a block, the number of pairs in which one of `n` units beats one of `m` others has the
Gaussian binomial coefficient as its generating function. Blocks are independent, so the product
counts every arrangement, and a p-value of 1e-12 costs no more than one of 0.05.
"""

import math
from functools import lru_cache

import numpy as np

from undula.stats.grouping import codes, rows_by

Strata = tuple[tuple[int, int, int], ...]
"""The smaller size, the larger size and the weight of each stratum."""

# Beyond these, the normal curve is close, and errs on the safe side: its tails are the heavier.
_MOST_FACTORS = 100
_MOST_VALUES = 200_000
# Each pattern of gaps needs its own distribution, so with many, only a decisive p is made exact.
_MOST_PATTERNS = 1000
_MOST_FACTORS_WITH_GAPS = 30
_DECISIVE = (1e-6, 0.01)
_PATTERNS_FOR_NUMBA = 800
_VALUES_FOR_WEIGHTS = 20_000
_FINEST_SCALE = 1_000_000


def van_elteren_weights(blocks: list[list[int]]) -> np.ndarray:
    """Return whole numbers in proportion to 1 / (N + 1), given the groups' sizes in each block.

    They are rounded where the exact ratios would give the statistic too many values to count.

    Examples
    --------
    >>> van_elteren_weights([[2, 3], [4, 4]]).tolist()
    [3, 2]
    """
    sizes = [sum(groups) + 1 for groups in blocks]
    pairs = [(sum(groups) ** 2 - sum(n * n for n in groups)) / 2 for groups in blocks]
    scale = max(_VALUES_FOR_WEIGHTS / np.divide(pairs, sizes).sum(), *sizes)
    if sum(sum(groups) - max(groups) for groups in blocks) > _MOST_FACTORS:
        scale = _FINEST_SCALE  # nothing is counted
    return np.rint(min(math.lcm(*sizes), scale) / np.array(sizes)).astype(int)


def p_values(
    excess: np.ndarray,
    n: np.ndarray,
    m: np.ndarray,
    weights: np.ndarray,
    is_whole: np.ndarray,
    *,
    comparisons: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's two-sided p-value, and whether that is exact or from the normal curve.

    Parameters
    ----------
    excess
        (features,): the weighted count of pairs won, less its mean. A tie counts a half.
    n, m
        (strata, features): how many units have a value on either side.
    weights
        (strata,): whole numbers.
    is_whole
        (features,): whether every unit has a value.
    comparisons
        How many such calls there will be, which decides whether loading Numba pays.
    """
    distance, pairs = np.abs(excess), n * m
    most_factors = np.where(is_whole, _MOST_FACTORS, _MOST_FACTORS_WITH_GAPS)
    is_exact = (np.minimum(n, m).sum(axis=0) <= most_factors) & (weights @ pairs <= _MOST_VALUES)
    spread = np.sqrt(weights**2 @ (pairs * (n + m + 1.0)) / 12)
    continuity = 0.5 * (len(weights) == 1)
    scaled = (distance - continuity) / (math.sqrt(2) * np.maximum(spread, 0.1))
    p = np.fromiter(map(math.erfc, scaled.tolist()), float).clip(1e-300, 1)
    if math.prod(pairs.max(axis=1).clip(1).tolist()) > _MOST_PATTERNS:
        is_exact &= is_whole | ((p > _DECISIVE[0]) & (p < _DECISIVE[1]))
    exact = np.flatnonzero(is_exact & pairs.any(axis=0))
    with_gaps = exact[~is_whole[exact]]
    patterns = [exact[is_whole[exact]]]
    if len(with_gaps):
        patterns += [with_gaps[own] for own in rows_by(codes(*n[:, with_gaps], *m[:, with_gaps]))]
    is_compiled = len(weights) > 1 and comparisons * (len(patterns) - 1) > _PATTERNS_FOR_NUMBA
    for own in filter(len, patterns):
        p[own] = _exact_p(distance[own], _strata(n[:, own[0]], m[:, own[0]], weights), is_compiled)
    return np.where(pairs.any(axis=0), p, np.nan), is_exact


def _strata(n: np.ndarray, m: np.ndarray, weights: np.ndarray) -> Strata:
    sizes = zip(np.minimum(n, m).tolist(), np.maximum(n, m).tolist(), weights.tolist(), strict=True)
    return tuple(sorted(each for each in sizes if each[0]))


def _exact_p(distance: np.ndarray, strata: Strata, is_compiled: bool) -> np.ndarray:
    top = sum(n * m * weight for n, m, weight in strata)
    tail = _two_tails(strata, is_compiled)
    # Between two possible values, as after ties, the less extreme one counts.
    return tail.take(np.ceil(top / 2 - 1e-6 - distance).astype(int), mode="clip")


@lru_cache(maxsize=512)
def _two_tails(strata: Strata, is_compiled: bool) -> np.ndarray:
    """Return twice the chance of each value or less, up to the middle."""
    if is_compiled:
        from undula.stats.rank_search import apply_factor
    else:
        apply_factor = _apply_factor
    size = sum(n * m * weight for n, m, weight in strata) // 2 + 2
    chances = np.zeros(size)
    chances[0] = 1
    for n, m, weight in strata:
        for i in range(1, n + 1):
            apply_factor(chances, weight * i, weight * (m + i), i / (m + i))
    return (2 * np.cumsum(chances)).clip(1e-300, 1)


def _apply_factor(chances: np.ndarray, stride: int, shift: int, scale: float) -> None:
    """Divide a power series in q by 1 - q^stride, and multiply it by scale * (1 - q^shift)."""
    folded = np.append(chances, np.zeros(-len(chances) % stride)).reshape(-1, stride)
    chances[:] = folded.cumsum(axis=0).ravel()[: len(chances)]
    chances[shift:] -= chances[:-shift].copy()
    chances *= scale
