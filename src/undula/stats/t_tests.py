"""The t-tests that replace a rank test with too few units, or with unequal variances.

Each function takes `units`, an array (units, features) with NaN for missing values, and the
`Arrangement` that gives each unit's group and block.
"""

import numpy as np
import scipy

from undula.stats.design import Arrangement
from undula.stats.grouping import means_by, rows_by, spaced_columns

MIN_UNITS = 3
"""With fewer units in a group, real data give far too many small p-values."""

_WIDE_RANGE = 3  # highest over lowest value; below this, logarithms hardly change a test
_MIN_LOG_LIKELIHOOD_GAIN = 3
_SIMILAR_SIZES = 1.5
_MAX_FEATURES = 500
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
    slope, information, variance, df = _regression(units, arranged)
    return 2 * scipy.special.stdtr(df, -abs(slope) * np.sqrt(information / variance))


def welch_p(units: np.ndarray, arranged: Arrangement, *, hsu: bool = False) -> np.ndarray:
    """Return the two-sided p of `welch_difference`."""
    difference, error, df = welch_difference(units, arranged, hsu=hsu)
    return 2 * scipy.special.stdtr(df, -abs(difference) / error)


def welch_difference(
    units: np.ndarray, arranged: Arrangement, *, hsu: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the difference of Welch's test, its standard error and its degrees of freedom.

    The larger group's mean is first subtracted in each block. With `hsu`, the degrees of freedom
    are the smaller group's (Hsu 1938). Unlike Welch's own, those are safe for any sizes and any
    ratio of the variances.
    """
    is_larger = arranged.group == np.bincount(arranged.group).argmax()
    reference = means_by(np.where(is_larger[:, None], units, np.nan), arranged.block)
    centred = units - reference[arranged.block]
    means = means_by(centred, arranged.group)
    squares = means_by((centred - means[arranged.group]) ** 2, arranged.group)
    df = np.array([_count(centred[arranged.group == side]) - 1 for side in (0, 1)])
    parts = squares / df
    variance = np.where(parts.sum(axis=0) > 0, parts.sum(axis=0), np.nan)
    df = df.min(axis=0) if hsu else variance**2 / (parts**2 / df).sum(axis=0)
    return means[1] - means[0], np.sqrt(variance), df


def suits_logarithms(units: np.ndarray, arranged: Arrangement) -> np.ndarray:
    """Return which features are positive and span a wide range, as skewed ones do.

    A feature is left out if its raw values are clearly closer to normal, by the likelihood of
    Box and Cox (1964).
    """
    lowest, highest = np.fmin.reduce(units), np.fmax.reduce(units)
    logs = np.log(units)
    ratio = _regression(logs, arranged)[2] / _regression(units, arranged)[2]
    gain_of_plain = _count(units) / 2 * np.log(ratio) + np.nansum(logs, axis=0)
    return (
        (lowest > 0) & (highest > _WIDE_RANGE * lowest) & (gain_of_plain < _MIN_LOG_LIKELIHOOD_GAIN)
    )


def has_floor_or_ceiling(units: np.ndarray) -> np.ndarray:
    """Return which features repeat their lowest or highest value, as a rate of zero does."""
    at_ends = [(units == end.reduce(units)).sum(axis=0) for end in (np.fmin, np.fmax)]
    return np.maximum(*at_ends) > 1


def has_unequal_variances(units: np.ndarray, arranged: Arrangement) -> np.ndarray:
    """Return which features fail the two-sided F-test of two groups' variances, in one block."""
    means = means_by(units, arranged.group)
    squares = (units - means[arranged.group]) ** 2
    sides = [squares[arranged.group == side] for side in (0, 1)]
    df = [_count(side_squares) - 1 for side_squares in sides]
    first, second = (
        np.nansum(side_squares, axis=0) / n for side_squares, n in zip(sides, df, strict=True)
    )
    tail = scipy.special.fdtrc(*df, first / second)
    return 2 * np.minimum(tail, 1 - tail) < _VARIANCE_ALPHA


def has_unequal_spread(values: np.ndarray, arranged: Arrangement) -> bool:
    """Return whether a group varies more than another that is about as large, or larger.

    `values` is the whole table. A few units say little about the spread of one feature, so this
    counts over all features how often the group has both the lowest and the highest value of a
    block. A shift of the mean cannot raise that count, and its probability is distribution-free.
    """
    units = arranged.means(spaced_columns(values, _MAX_FEATURES))
    for side in (0, 1):
        in_group = arranged.group == side
        if in_group.sum() > _SIMILAR_SIZES * (~in_group).sum():
            continue
        counts = [_extremes(units[rows], in_group[rows]) for rows in rows_by(arranged.block)]
        lowest, highest, chance, chance_of_both = np.swapaxes(counts, 0, 1)
        in_one_block = (lowest * highest).sum(), chance_of_both.sum()
        # With one unit in each block, only different blocks can show it.
        across = (chance.sum(axis=0) ** 2 - (chance**2).sum(axis=0)).sum()
        in_any = lowest.sum(axis=0) @ highest.sum(axis=0), chance_of_both.sum() + across
        for observed, expected in (in_one_block, in_any):
            if (
                observed > 2 * expected
                and scipy.special.pdtrc(observed - 1, expected) < _SPREAD_ALPHA
            ):
                return True
    return False


def _extremes(block: np.ndarray, in_group: np.ndarray) -> list[np.ndarray]:
    """Return if the group has the lowest value, and the highest; the chance of one, and both."""
    group, other = block[in_group], block[~in_group]
    count, total = _count(group) * (_count(other) > 0), np.maximum(_count(block), 2)
    return [
        np.fmin.reduce(group) < np.fmin.reduce(other),
        np.fmax.reduce(group) > np.fmax.reduce(other),
        count / total,
        count * (count - 1) / (total * (total - 1)),
    ]


def _count(units: np.ndarray) -> np.ndarray:
    return (~np.isnan(units)).sum(axis=0)


def _regression(units: np.ndarray, arranged: Arrangement) -> tuple[np.ndarray, ...]:
    """Return the group's slope, its information, the residual variance and degrees of freedom."""
    block = arranged.block
    levels = np.where(np.isnan(units), np.nan, arranged.group[:, None])
    block_means = means_by(units, block)
    x, y = levels - means_by(levels, block)[block], units - block_means[block]
    information = np.nansum(x * x, axis=0)
    slope = np.nansum(x * y, axis=0) / information
    residual = np.nansum((y - slope * x) ** 2, axis=0)
    df = _count(units) - _count(block_means) - 1
    has_spread = (df > 1) & (residual > 1e-14 * np.nansum(y * y, axis=0))
    return slope, information, np.where(has_spread, residual / df, np.nan), df
