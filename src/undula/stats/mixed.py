"""A linear mixed model with a random intercept per block.

Unlike statsmodels, it fits all features at once and gives p-values for small samples.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from undula.stats.cells import BlockSums

_GOLDEN = (5**0.5 - 1) / 2
_LOG_RATIO_LIMIT = 14.0
_NEGLIGIBLE = 1e-4
_MAX_EXCESS_DEVIANCE = 60  # over the lowest; this is a likelihood ratio of 1e-13
_CHUNK_RATIOS = 4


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


def _moments(sums: BlockSums) -> tuple[list[np.ndarray], np.ndarray]:
    """Return y, xy and yy of the blocks' means with y centred, and the mean of y."""
    centre = np.einsum("bf,bf->f", sums.size, sums.y) / sums.units
    y = sums.y - centre
    return [y, sums.x * y, y * y], centre


def _design_moments(sums: BlockSums) -> list[np.ndarray]:
    return [np.ones_like(sums.x), sums.x, sums.x * sums.x]


def _fit(
    sums: BlockSums, weighted: Sequence[np.ndarray], centre: np.ndarray, log_inflation: np.ndarray
) -> Fit:
    """Solve the model, given the weighted sums over the blocks of 1, x, xx, y, xy and yy."""
    df, (total, x, xx, y, xy, yy) = sums.units - 2, weighted
    mean_x, mean_y = x / total, y / total
    xx, xy = sums.xx + xx - x * mean_x, sums.xy + xy - x * mean_y
    slope = xy / xx
    residual = np.maximum(sums.yy + yy - y * mean_y - slope * xy, 0)
    deviance = df * np.log(residual) + log_inflation + np.log(total * xx)
    return Fit(deviance, centre + mean_y - mean_x * slope, slope, residual / df, xx)


def mixed_p_values(sums: BlockSums) -> np.ndarray:
    """Return two-sided p-values of the group's coefficient, by restricted maximum likelihood.

    They are from Student's t with the degrees of freedom within blocks, since the usual normal
    approximation is too liberal for small studies. With one block this is the pooled t-test.
    """

    moments, centre = _moments(sums)
    moments = _design_moments(sums) + moments

    def fit(log_ratio: np.ndarray) -> Fit:
        inflation = 1 + sums.size * np.exp(log_ratio)
        weights = sums.size / inflation
        weighted = [np.einsum("bf,bf->f", weights, moment) for moment in moments]
        return _fit(sums, weighted, centre, np.log(inflation).sum(axis=0))

    low, width = np.full(len(sums.xx), -_LOG_RATIO_LIMIT), 2 * _LOG_RATIO_LIMIT
    if len(sums.size) > 1:  # a golden-section search, which keeps one of its two points each time
        point = low + _GOLDEN * width
        lowest = fit(point).deviance
        for _ in range(20):
            other = 2 * low + width - point
            deviance = fit(other).deviance
            is_better = deviance < lowest
            worse = np.where(is_better, point, other)
            point, lowest = np.where(is_better, other, point), np.fmin(deviance, lowest)
            low, width = np.where(worse < point, worse, low), _GOLDEN * width
    t = fit(low + width / 2).t
    # A feature with no residual variance cannot be tested.
    return np.where((sums.df > 0) & (abs(t) < 1e6), 2 * stdtr(sums.df, -abs(t)), np.nan)


class AveragedFits:
    """The model averaged over the variance of blocks, for groups that are also compared between.

    A few days say little about how much days vary, and their best estimate is often zero, which
    would treat a day's replicates as independent. So each ratio is weighted by its likelihood. The
    prior is Jeffreys's, under which equal blocks that vary much give the t-test of their means.
    """

    def __init__(self, sums: BlockSums, typical_size: float) -> None:
        self.df, features = sums.units - 2, len(sums.xx)
        # Blocks of one size have one weight, so a ratio costs one small matrix product.
        size = sums.size.astype(int)
        self._bins = None
        if (size == size[:, :1]).all():
            self._sizes = size[:, 0]
        else:
            occurs = np.bincount(size.ravel()) > 0
            self._sizes = np.flatnonzero(occurs)
            self._bins = ((np.cumsum(occurs) - 1)[size] * features + np.arange(features)).ravel()
        self._design = [*map(self._by_size, _design_moments(sums))]
        step = min(1, 2 / len(size) ** 0.5)  # near the likelihood's width, which is enough
        self._ratios = np.expm1(np.arange(step / 2, _LOG_RATIO_LIMIT, step)) / typical_size
        self._fit_all(sums)

    def refitted(self, sums: BlockSums) -> Self:
        """Return the fits of other values of the same units."""
        other = copy(self)
        other._fit_all(sums)
        return other

    def _by_size(self, values: np.ndarray) -> np.ndarray:
        if self._bins is None:
            return values
        shape = len(self._sizes), values.shape[1]
        return np.bincount(self._bins, values.ravel(), shape[0] * shape[1]).reshape(shape)

    def _fit_all(self, sums: BlockSums) -> None:
        (moments, centre), sizes, ratios = _moments(sums), self._sizes, self._ratios
        by_size = [*self._design, *map(self._by_size, moments)]
        fits: list[Fit] = []
        lowest = np.full(len(centre), np.inf)
        for start in range(0, len(ratios), _CHUNK_RATIOS):
            inflation = 1 + np.outer(ratios[start : start + _CHUNK_RATIOS], sizes)
            weighted = [(sizes / inflation) @ moment for moment in by_size]
            fits.append(_fit(sums, weighted, centre, np.log(inflation) @ by_size[0]))
            lowest = np.fmin(lowest, np.fmin.reduce(fits[-1].deviance))
            if not (fits[-1].deviance[-1] - lowest < _MAX_EXCESS_DEVIANCE).any():
                break
        self.fits = Fit(*map(np.concatenate, zip(*fits, strict=True)))
        # Without any spread, the likelihood is infinite at every ratio.
        likelihood = np.exp(np.fmin(lowest - self.fits.deviance, 0) / 2)
        self._weights = likelihood / likelihood.sum(axis=0)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average (ratios, features) over the ratios."""
        return np.einsum("rf,rf->f", self._weights, values)

    def p_values(self) -> np.ndarray:
        """Return twice the posterior probability that the slope has the opposite sign."""

        t = self.fits.t
        t *= -np.sign(self.mean(t))
        # Student's distribution is slow, so unlikely ratios are left out unless p is small.
        tails, used = np.zeros(t.shape), self._weights > _NEGLIGIBLE
        df = np.broadcast_to(self.df, t.shape)
        tails[used] = stdtr(df[used], t[used])
        used = ~used & (self._weights > _NEGLIGIBLE * self.mean(tails))
        tails[used] = stdtr(df[used], t[used])
        is_tested = (self.df > 0) & (abs(t[0]) < 1e6)
        return np.where(is_tested, (2 * self.mean(tails)).clip(1e-300, 1), np.nan)
