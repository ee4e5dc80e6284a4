"""A linear mixed model with a random intercept per block, fitted to every feature at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr

_GOLDEN = (5**0.5 - 1) / 2
_LOG_RATIO_LIMIT = 14.0


@dataclass(frozen=True, eq=False)
class BlockSums:
    """All that a regression of the values ``y`` on the group ``x`` needs.

    Attributes
    ----------
    size, x, y
        (blocks, features): the number of units, and their means.
    xx, xy, yy
        (features,): sums of products about the means of the blocks.
    """

    size: np.ndarray
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @cached_property
    def freedom(self) -> np.ndarray:
        """The degrees of freedom that are left within blocks."""
        return (self.size.sum(axis=0) - (self.size > 0).sum(axis=0) - 1).astype(int)


def mixed_p_values(sums: BlockSums) -> np.ndarray:
    """Return two-sided p-values of the group's coefficient, by restricted maximum likelihood.

    They are from Student's t with the degrees of freedom within blocks, since the usual normal
    approximation is too hopeful for small studies. With one block this is the pooled t-test.
    """
    units = sums.size.sum(axis=0)

    def fit(log_ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the deviance and t for a ratio of the variance of blocks to that of units."""
        inflation = 1 + sums.size * np.exp(log_ratio)
        weight = sums.size / inflation
        total = weight.sum(axis=0)
        x, y = (each - (weight * each).sum(axis=0) / total for each in (sums.x, sums.y))
        xx = sums.xx + (weight * x * x).sum(axis=0)
        xy = sums.xy + (weight * x * y).sum(axis=0)
        residual = np.maximum(sums.yy + (weight * y * y).sum(axis=0) - xy**2 / xx, 0)
        deviance = (units - 2) * np.log(residual) + np.log(inflation).sum(0) + np.log(total * xx)
        return deviance, xy / np.sqrt(xx * residual / (units - 2))

    low, high = np.full((2, len(units)), [[-_LOG_RATIO_LIMIT], [_LOG_RATIO_LIMIT]])
    for _ in range(20 if len(sums.size) > 1 else 0):
        left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
        is_left = fit(left)[0] < fit(right)[0]
        low, high = np.where(is_left, low, left), np.where(is_left, right, high)
    t = fit((low + high) / 2)[1]
    # Without any spread, the model has nothing to measure a difference against.
    return np.where((sums.freedom > 0) & (abs(t) < 1e6), 2 * stdtr(sums.freedom, -abs(t)), np.nan)
