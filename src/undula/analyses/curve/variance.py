"""Standard errors that respect plates and days.

They are cluster-robust, with the CR2 correction and the Satterthwaite degrees of freedom of Bell
and McCaffrey (2002). For clusters of one layout, that is the t-test of the clusters' own estimates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from undula.stats.grouping import codes


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and degrees of freedom. NaN stands for unknown."""

    value: float = math.nan
    error: float = math.nan
    df: float = math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval. Replicates that do not vary at all give none."""
        margin = scipy.special.stdtrit(self.df, 0.975) * (self.error or math.nan)
        return self.value - margin, self.value + margin

    @property
    def p(self) -> float:
        """The two-sided p-value for a true value of 0."""
        if self.error:
            return float(2 * scipy.special.stdtr(self.df, -abs(self.value) / self.error))
        # Identical replicates leave only the exact test of their signs.
        return 0.5**self.df if abs(self.value) > 1e-12 else math.nan


@dataclass(frozen=True, eq=False)
class Linear:
    """A quantity as ``gradient @ b``, where b are the coefficients of `response` on `columns`.

    That is exact for a mean, and the delta method for a function of a fitted curve.
    """

    columns: np.ndarray
    response: np.ndarray
    gradient: np.ndarray

    def __getitem__(self, points: np.ndarray) -> "Linear":
        return Linear(self.columns[points], self.response[points], self.gradient)

    def minus(self, other: "Linear") -> "Linear":
        """Return the difference from a quantity of other points, which follow this one's."""
        return Linear(
            scipy.linalg.block_diag(self.columns, other.columns),
            np.concatenate([self.response, other.response]),
            np.concatenate([self.gradient, -other.gradient]),
        )

    def _orthonormal(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a basis of the columns and the gradient in it; NaN if it cannot be estimated."""
        norms = np.linalg.norm(self.columns, axis=0)
        norms[norms == 0] = 1
        basis, sizes, axes = np.linalg.svd(self.columns / norms, full_matrices=False)
        is_kept, gradient = sizes > 1e-9, self.gradient / norms
        basis, sizes, axes = basis[:, is_kept], sizes[is_kept], axes[is_kept]
        lost = np.linalg.norm(gradient - axes.T @ axes @ gradient) > 1e-6 * np.linalg.norm(gradient)
        return basis, axes @ gradient / (np.nan if lost else sizes)

    def classical(self, variance: float = math.nan, df: float = math.nan) -> Estimate:
        """Return the estimate for independent points of a known residual variance."""
        basis, gradient = self._orthonormal()
        error = np.sqrt(variance * gradient @ gradient)
        return Estimate(float(gradient @ basis.T @ self.response), float(error), df)

    def clustered(self, clusters: np.ndarray) -> Estimate | None:
        """Return the estimate with its cluster-robust error; None if the clusters cannot give one.

        Examples
        --------
        >>> mean = Linear(np.ones((4, 1)), np.array([1.0, 3.0, 5.0, 7.0]), np.ones(1))
        >>> estimate = mean.clustered(np.array([0, 0, 1, 1]))
        >>> np.round([estimate.value, estimate.error, estimate.df], 6)
        array([4., 2., 1.])
        """
        basis, gradient = self._orthonormal()
        if not np.isfinite(gradient).all() or not gradient.any():
            return None
        coefficients = basis.T @ self.response
        residuals = self.response - basis @ coefficients
        cluster, size = codes(clusters), len(gradient)
        leverage = np.zeros((cluster.max() + 1, size, size))
        np.add.at(leverage, cluster, basis[:, :, None] * basis[:, None, :])
        # A cluster's residuals are too small by the square root of one minus its leverage.
        own, axes = np.linalg.eigh(leverage)
        inflation = np.where(own < 1 - 1e-9, np.maximum(1 - own, 1e-9) ** -0.5, 0)
        weights = np.einsum("gij,gj->gi", axes, inflation * (gradient @ axes))
        scores = np.bincount(cluster, (basis * weights[cluster]).sum(axis=1) * residuals)

        # The covariance of the scores, for independent points, is diag(total) - shared @ shared.T.
        shared = np.einsum("gij,gj->gi", leverage, weights)
        total, lost = (shared * weights).sum(axis=1), (shared**2).sum(axis=1)
        trace = (total - lost).sum()
        if trace < 0.9 * gradient @ gradient:  # part of the estimate rests on a single cluster
            return None
        squared_norm = ((total - lost) ** 2 - lost**2).sum() + ((shared.T @ shared) ** 2).sum()
        error = float(np.linalg.norm(scores))
        is_exact = error <= 1e-10 * np.linalg.norm(gradient) * np.abs(self.response).max()
        df = max(float(trace**2 / squared_norm), 1)
        return Estimate(float(gradient @ coefficients), 0 if is_exact else error, df)


def weighted_mean(estimates: Sequence[Estimate], weights: np.ndarray) -> Estimate:
    """Return the mean of independent estimates whose weights are their expected precisions."""
    value, error, df = np.transpose([(each.value, each.error, each.df) for each in estimates])
    weights = weights / weights.sum()
    return Estimate(
        weights @ value, float(np.linalg.norm(weights * error)), 1 / (weights**2 @ (1 / df))
    )


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Return the difference of independent estimates, with Welch's degrees of freedom."""
    variance = first.error**2 + second.error**2
    df = first.df + second.df
    if variance:
        df = variance**2 / (first.error**4 / first.df + second.error**4 / second.df)
    return Estimate(first.value - second.value, math.sqrt(variance), df)
