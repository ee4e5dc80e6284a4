"""The permutation distribution of a rank statistic summed over blocks, without shuffling.

Within a block, the number of pairs in which one of `n` units beats one of `m` others has the
Gaussian binomial coefficient as its generating function. Blocks are independent, so the product
counts every arrangement, and a p-value of 1e-12 costs no more than one of 0.05.
"""

import math
from functools import lru_cache

import numpy as np
import scipy

from undula.stats.grouping import codes, rows_by

Strata = tuple[tuple[int, int, int], ...]
"""The smaller size, the larger size and the weight of each stratum."""

# Beyond these the normal approximation is close, and conservative because its tails are heavier.
_MAX_FACTORS = 100
_MAX_VALUES = 200_000
# Each pattern of missing values has its own distribution. With many, only borderline p are exact.
_MAX_PATTERNS = 1000
_MAX_FACTORS_WITH_GAPS = 30
_BORDERLINE_P = (1e-6, 0.01)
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
    if sum(sum(groups) - max(groups) for groups in blocks) > _MAX_FACTORS:
        scale = _FINEST_SCALE  # the normal approximation will be used
    return np.rint(min(math.lcm(*sizes), scale) / np.array(sizes)).astype(int)


def p_values(
    excess: np.ndarray,
    n: np.ndarray,
    m: np.ndarray,
    weights: np.ndarray,
    is_complete: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's two-sided p-value, and whether that is exact or from the normal curve.

    Parameters
    ----------
    excess
        (features,): the weighted Mann-Whitney U minus its mean. A tie counts a half.
    n, m
        (strata, features): how many units have a value on either side.
    weights
        (strata,): whole numbers.
    is_complete
        (features,): whether every unit has a value.
    """
    distance, pairs = np.abs(excess), n * m
    max_factors = np.where(is_complete, _MAX_FACTORS, _MAX_FACTORS_WITH_GAPS)
    is_exact = (np.minimum(n, m).sum(axis=0) <= max_factors) & (weights @ pairs <= _MAX_VALUES)
    spread = np.sqrt(weights**2 @ (pairs * (n + m + 1.0)) / 12)
    continuity = 0.5 if len(weights) == 1 else 0
    scaled = (distance - continuity) / (math.sqrt(2) * np.maximum(spread, 0.1))
    p = scipy.special.erfc(scaled).clip(1e-300, 1)
    if math.prod(pairs.max(axis=1).clip(1).tolist()) > _MAX_PATTERNS:
        is_exact &= is_complete | ((p > _BORDERLINE_P[0]) & (p < _BORDERLINE_P[1]))
    exact = np.flatnonzero(is_exact & pairs.any(axis=0))
    with_gaps = exact[~is_complete[exact]]
    patterns = [exact[is_complete[exact]]]
    if len(with_gaps):
        patterns += [
            with_gaps[features] for features in rows_by(codes(*n[:, with_gaps], *m[:, with_gaps]))
        ]
    for features in filter(len, patterns):
        strata = _strata(n[:, features[0]], m[:, features[0]], weights)
        p[features] = _exact_p(distance[features], strata)
    return np.where(pairs.any(axis=0), p, np.nan), is_exact


def _strata(n: np.ndarray, m: np.ndarray, weights: np.ndarray) -> Strata:
    sizes = zip(np.minimum(n, m).tolist(), np.maximum(n, m).tolist(), weights.tolist(), strict=True)
    return tuple(sorted(stratum for stratum in sizes if stratum[0]))


def _exact_p(distance: np.ndarray, strata: Strata) -> np.ndarray:
    top = sum(n * m * weight for n, m, weight in strata)
    tail = _two_tails(strata)
    # Between two possible values, as after ties, the less extreme one counts.
    return tail.take(np.ceil(top / 2 - 1e-6 - distance).astype(int), mode="clip")


@lru_cache(maxsize=512)
def _two_tails(strata: Strata) -> np.ndarray:
    """Return twice the cumulative probability of each value, up to the middle."""
    size = sum(n * m * weight for n, m, weight in strata) // 2 + 2
    padded = np.zeros(size + max(n * weight for n, _, weight in strata))
    series = padded[:size]
    series[0] = 1
    for n, m, weight in strata:
        for i in range(1, n + 1):
            # Divide the power series in q by 1 - q^stride, and multiply it by 1 - q^shift.
            stride, shift = weight * i, weight * (m + i)
            folded = padded[: math.ceil(size / stride) * stride].reshape(-1, stride)
            np.add.accumulate(folded, out=folded)
            series[shift:] -= series[:-shift]
            series *= i / (m + i)
    return (2 * np.cumsum(series)).clip(1e-300, 1)
