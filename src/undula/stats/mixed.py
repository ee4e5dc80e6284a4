"""A linear mixed model with a random intercept per block, fitted to every feature at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

_GOLDEN = (5**0.5 - 1) / 2
_LOG_RATIO_LIMIT = 14.0
_NEGLIGIBLE = 1e-4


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


class Fit(NamedTuple):
    """The model of each feature, at one ratio of the variance of blocks to that of units.

    Attributes
    ----------
    deviance
        Minus twice the logarithm of the restricted likelihood.
    base, slope
        The mean of group 0, and the change from one group to the next.
    variance, information
        The variance of a unit within its block, and its multiple of the slope's variance.
    """

    deviance: np.ndarray
    base: np.ndarray
    slope: np.ndarray
    variance: np.ndarray
    information: np.ndarray

    @property
    def t(self) -> np.ndarray:
        """The slope in standard errors."""
        return self.slope * np.sqrt(self.information / self.variance)


def _fit(sums: BlockSums, ratio: np.ndarray) -> Fit:
    freedom = sums.size.sum(axis=0) - 2
    inflation = 1 + sums.size * ratio
    weight = sums.size / inflation
    total = weight.sum(axis=0)
    mean_x, mean_y = (np.einsum("bf,bf->f", weight, each) / total for each in (sums.x, sums.y))
    x, y = sums.x - mean_x, sums.y - mean_y
    xx = sums.xx + np.einsum("bf,bf,bf->f", weight, x, x)
    xy = sums.xy + np.einsum("bf,bf,bf->f", weight, x, y)
    residual = np.maximum(sums.yy + np.einsum("bf,bf,bf->f", weight, y, y) - xy**2 / xx, 0)
    deviance = freedom * np.log(residual) + np.log(inflation).sum(axis=0) + np.log(total * xx)
    return Fit(deviance, mean_y - mean_x * xy / xx, xy / xx, residual / freedom, xx)


def mixed_p_values(sums: BlockSums) -> np.ndarray:
    """Return two-sided p-values of the group's coefficient, by restricted maximum likelihood.

    They are from Student's t with the degrees of freedom within blocks, since the usual normal
    approximation is too hopeful for small studies. With one block this is the pooled t-test.
    """
    low, high = np.full((2, len(sums.xx)), [[-_LOG_RATIO_LIMIT], [_LOG_RATIO_LIMIT]])
    for _ in range(20 if len(sums.size) > 1 else 0):
        left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
        is_left = _fit(sums, np.exp(left)).deviance < _fit(sums, np.exp(right)).deviance
        low, high = np.where(is_left, low, left), np.where(is_left, right, high)
    t = _fit(sums, np.exp((low + high) / 2)).t
    # Without any spread, the model has nothing to measure a difference against.
    return np.where((sums.freedom > 0) & (abs(t) < 1e6), 2 * stdtr(sums.freedom, -abs(t)), np.nan)


class AveragedFits:
    """The model averaged over the variance of blocks, for groups that are also compared between.

    A few days say little about how much days vary, and their best estimate is often zero, which
    would pass a day's replicates off as independent. So every ratio counts by its likelihood. The
    prior is Jeffreys's, under which equal blocks that vary much give the t-test of their means.
    """

    def __init__(self, sums: BlockSums) -> None:
        units = sums.size.sum(axis=0)
        step = min(1, 2 / len(sums.size) ** 0.5)  # near the likelihood's width, which is enough
        per_block = units / (sums.size > 0).sum(axis=0)
        self.freedom = units - 2
        fits: list[Fit] = []
        least = np.full(len(units), np.inf)
        for log_inflation in np.arange(step / 2, _LOG_RATIO_LIMIT, step):
            fits.append(_fit(sums, np.expm1(log_inflation) / per_block))
            least = np.fmin(least, fits[-1].deviance)
            if not (fits[-1].deviance - least < 60).any():
                break
        self.fits = Fit(*np.stack(fits, axis=1))
        # Without any spread, the likelihood is infinite at every ratio.
        likelihood = np.exp(-np.nan_to_num(self.fits.deviance - least) / 2)
        self._weights = likelihood / likelihood.sum(axis=0)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average (ratios, features) over the ratios."""
        return (self._weights * values).sum(axis=0)

    def p_values(self) -> np.ndarray:
        """Return twice the chance that the slope has the other sign."""
        t = self.fits.t
        t *= -np.sign(self.mean(t))
        # Student's distribution is slow, so unlikely ratios are left out unless p is small.
        tails, used = np.zeros(t.shape), self._weights > _NEGLIGIBLE
        freedom = np.broadcast_to(self.freedom, t.shape)
        tails[used] = stdtr(freedom[used], t[used])
        used = ~used & (self._weights > _NEGLIGIBLE * self.mean(tails))
        tails[used] = stdtr(freedom[used], t[used])
        is_tested = (self.freedom > 0) & (abs(t[0]) < 1e6)
        return np.where(is_tested, (2 * self.mean(tails)).clip(1e-300, 1), np.nan)
