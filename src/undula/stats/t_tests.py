"""The t-tests that stand in where a rank test is too coarse, or is misled by unequal spread.

Each function takes `units`, an array (units, features) with NaN for missing values, and the
`Arrangement` that gives each unit's group and block.
"""

import numpy as np
import scipy

from undula.stats.design import Arrangement
from undula.stats.grouping import means_by, rows_by, spaced_columns

LEAST_UNITS = 3
"""With fewer on a side, real data give far too many small p-values."""

_WIDE_RANGE = 3  # within a narrower one, logarithms hardly change a test
_CLEARLY_LIKELIER = 3  # in log-likelihood
_SIMILAR_SIZES = 1.5
_MOST_FEATURES = 500
_SPREAD_ALPHA = 0.01
_VARIANCE_ALPHA = 0.1


def has_similar_sizes(arranged: Arrangement) -> bool:
    """Return whether two groups are of about one size, which makes a t-test robust."""
    sizes = np.bincount(arranged.group)
    return len(sizes) == 2 and sizes.max() <= _SIMILAR_SIZES * sizes.min()


def student_p(units: np.ndarray, arranged: Arrangement) -> np.ndarray:
    """Return the two-sided p of the group in a linear model with an intercept per block.

    With one block that is Student's t-test, and with blocks of two units the paired t-test.
    """
    slope, information, variance, freedom = _regression(units, arranged)
    return 2 * scipy.special.stdtr(freedom, -abs(slope) * np.sqrt(information / variance))


def welch_p(units: np.ndarray, arranged: Arrangement, *, hsu: bool = False) -> np.ndarray:
    """Return the p of Welch's test, after subtracting the larger group's mean in each block.

    With `hsu`, the degrees of freedom are the smaller group's (Hsu 1938). Unlike Welch's own, those
    are safe for any sizes and any ratio of the variances.
    """
    is_larger = arranged.group == np.bincount(arranged.group).argmax()
    reference = means_by(np.where(is_larger[:, None], units, np.nan), arranged.block)
    centred = units - reference[arranged.block]
    means = means_by(centred, arranged.group)
    squares = means_by((centred - means[arranged.group]) ** 2, arranged.group)
    freedom = np.array([_count(centred[arranged.group == side]) - 1 for side in (0, 1)])
    parts = squares / freedom
    variance = np.where(parts.sum(axis=0) > 0, parts.sum(axis=0), np.nan)
    freedom = freedom.min(axis=0) if hsu else variance**2 / (parts**2 / freedom).sum(axis=0)
    return 2 * scipy.special.stdtr(freedom, -abs(means[1] - means[0]) / np.sqrt(variance))


def suits_logarithms(units: np.ndarray, arranged: Arrangement) -> np.ndarray:
    """Return which features are positive and span a wide range, as skewed ones do.

    A feature is excepted if its plain values are clearly the more normal, by the likelihood of
    Box and Cox (1964).
    """
    lowest, highest = np.fmin.reduce(units), np.fmax.reduce(units)
    logs = np.log(units)
    ratio = _regression(logs, arranged)[2] / _regression(units, arranged)[2]
    gain_of_plain = _count(units) / 2 * np.log(ratio) + np.nansum(logs, axis=0)
    return (lowest > 0) & (highest > _WIDE_RANGE * lowest) & (gain_of_plain < _CLEARLY_LIKELIER)


def has_floor_or_ceiling(units: np.ndarray) -> np.ndarray:
    """Return which features repeat their lowest or highest value, as a rate of zero does."""
    at_ends = [(units == end.reduce(units)).sum(axis=0) for end in (np.fmin, np.fmax)]
    return np.maximum(*at_ends) > 1


def has_unequal_variances(units: np.ndarray, arranged: Arrangement) -> np.ndarray:
    """Return which features fail the two-sided F-test of two groups' variances, in one block."""
    means = means_by(units, arranged.group)
    squares = (units - means[arranged.group]) ** 2
    sides = [squares[arranged.group == side] for side in (0, 1)]
    freedom = [_count(own) - 1 for own in sides]
    first, second = (np.nansum(own, axis=0) / n for own, n in zip(sides, freedom, strict=True))
    tail = scipy.special.fdtrc(*freedom, first / second)
    return 2 * np.minimum(tail, 1 - tail) < _VARIANCE_ALPHA


def has_unequal_spread(values: np.ndarray, arranged: Arrangement) -> bool:
    """Return whether a group varies more than one that is about as large, or larger.

    `values` is the whole table. A few units say little about the spread of one feature, so this
    counts, over all features, how often the group has both a block's lowest value and a block's
    highest. No shift makes that more frequent, and its chance does not depend on the distribution.
    """
    units = arranged.means(spaced_columns(values, _MOST_FEATURES))
    for side in (0, 1):
        is_own = arranged.group == side
        if is_own.sum() > _SIMILAR_SIZES * (~is_own).sum():
            continue
        counts = [_extremes(units[rows], is_own[rows]) for rows in rows_by(arranged.block)]
        lowest, highest, share, share_of_both = np.swapaxes(counts, 0, 1)
        in_one_block = (lowest * highest).sum(), share_of_both.sum()
        # With one unit in each block, only different blocks can show it.
        across = (share.sum(axis=0) ** 2 - (share**2).sum(axis=0)).sum()
        in_any = lowest.sum(axis=0) @ highest.sum(axis=0), share_of_both.sum() + across
        for seen, expected in (in_one_block, in_any):
            if seen > 2 * expected and scipy.special.pdtrc(seen - 1, expected) < _SPREAD_ALPHA:
                return True
    return False


def _extremes(block: np.ndarray, is_own: np.ndarray) -> list[np.ndarray]:
    """Return whether a group has the lowest and the highest value; the chance of one, and both."""
    own, other = block[is_own], block[~is_own]
    count, total = _count(own) * (_count(other) > 0), np.maximum(_count(block), 2)
    return [
        np.fmin.reduce(own) < np.fmin.reduce(other),
        np.fmax.reduce(own) > np.fmax.reduce(other),
        count / total,
        count * (count - 1) / (total * (total - 1)),
    ]


def _count(units: np.ndarray) -> np.ndarray:
    return (~np.isnan(units)).sum(axis=0)


def _regression(units: np.ndarray, arranged: Arrangement) -> tuple[np.ndarray, ...]:
    """Return the slope on the group, its information, the residual variance and its freedom."""
    block = arranged.block
    levels = np.where(np.isnan(units), np.nan, arranged.group[:, None])
    block_means = means_by(units, block)
    x, y = levels - means_by(levels, block)[block], units - block_means[block]
    information = np.nansum(x * x, axis=0)
    slope = np.nansum(x * y, axis=0) / information
    residual = np.nansum((y - slope * x) ** 2, axis=0)
    freedom = _count(units) - _count(block_means) - 1
    has_spread = (freedom > 1) & (residual > 1e-14 * np.nansum(y * y, axis=0))
    return slope, information, np.where(has_spread, residual / freedom, np.nan), freedom
