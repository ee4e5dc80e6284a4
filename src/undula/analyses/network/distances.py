"""Distances between the mean profiles of groups, corrected for the noise in those means."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from undula.posture.kernel import kernel
from undula.stats.grouping import codes, means_by

Distance = Literal["mahalanobis", "euclidean", "pairwise"]

MIN_FREEDOM = 3
"""Replicates beyond one per group that are needed to estimate a covariance."""
_MAX_BLOCK_VARIANCE = 1e4
_MIN_SHRINKAGE = 1e-3  # Keeps every covariance invertible.


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """Mean profiles by generalised least squares, with a random offset for each block.

    Attributes
    ----------
    groups
        The group of each replicate, from 0.
    means, residuals
        (groups, measurements), and (replicates, measurements). The replicates were first made
        independent, by subtracting a part of their block's mean.
    weights
        (groups, replicates): the weight of each replicate in each mean.
    freedom
        The degree of freedom that is left in each residual, from 0 to 1.
    block_variance
        The ratio of the variance between blocks to that of replicates within a group and block.
    """

    groups: np.ndarray
    means: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray
    freedom: np.ndarray
    block_variance: float = 0.0

    @property
    def total_freedom(self) -> int:
        """The residual degrees of freedom."""
        return len(self.groups) - len(self.means)

    def with_measurements(self, columns: np.ndarray) -> "GroupMeans":
        """Return the fit of some of the measurements."""
        return replace(self, means=self.means[:, columns], residuals=self.residuals[:, columns])

    def adjusted(self) -> np.ndarray:
        """Return the replicates without the offsets of their blocks."""
        shift = self.means - means_by(self.residuals, self.groups)
        return shift[self.groups] + self.residuals


def group_means(
    values: np.ndarray, groups: np.ndarray, blocks: np.ndarray | None = None
) -> GroupMeans:
    """Fit the means of `values` (replicates, measurements); groups and blocks count from 0.

    Offsets of blocks are removed as far as the data show them. Fixed offsets would pass the noise
    of one replicate on to whole groups, wherever that replicate alone joins two days.
    """
    sizes = np.bincount(groups)
    design = (groups[:, None] == np.arange(len(sizes))).astype(float)
    variance = 0.0 if blocks is None else _block_variance(values, design, groups, blocks)
    if blocks is None or not variance:
        means = means_by(values, groups)
        freedom = 1 - 1 / sizes[groups]
        return GroupMeans(groups, means, values - means[groups], (design / sizes).T, freedom)
    part = (1 - 1 / np.sqrt(1 + variance * np.bincount(blocks)))[:, None]
    values, design = (each - (part * means_by(each, blocks))[blocks] for each in (values, design))
    weights = np.linalg.inv(design.T @ design) @ design.T
    means = weights @ values
    values -= design @ means
    freedom = np.maximum(1 - np.einsum("ij,ji->i", design, weights), 0)
    return GroupMeans(groups, means, values, weights, freedom, variance)


def _block_variance(
    values: np.ndarray, design: np.ndarray, groups: np.ndarray, blocks: np.ndarray
) -> float:
    """Return one ratio of variances for all measurements, by Henderson's third method."""

    def within(code: np.ndarray) -> float:
        between = np.bincount(code) @ (means_by(values, code) ** 2).sum(axis=1)
        return float(np.vdot(values, values) - between)

    contrasts = design - means_by(design, blocks)[blocks]
    eigenvalues, eigenvectors = np.linalg.eigh(contrasts.T @ contrasts)
    known = eigenvalues > 1e-8
    explained = (eigenvectors[:, known] / np.sqrt(eigenvalues[known])).T @ (contrasts.T @ values)
    residual_sum = within(blocks) - np.vdot(explained, explained)
    fitted = blocks.max() + 1 + known.sum()
    offsets, freedom = fitted - design.shape[1], len(values) - fitted
    if offsets < 1 or freedom < 1:
        return 0.0
    cells = codes(blocks, groups)
    exposure = len(values) - (np.bincount(cells)[cells] / np.bincount(groups)[groups]).sum()
    residual = max(residual_sum / freedom, 1e-12)
    variance = (within(groups) - residual_sum - offsets * residual) / exposure
    return float(np.clip(variance / residual, 0, _MAX_BLOCK_VARIANCE))


def shrinkage(standard: np.ndarray, freedom: int, gram: np.ndarray | None = None) -> float:
    """Return how far to shrink correlations towards zero (Schäfer and Strimmer 2005).

    `standard` holds residuals whose columns have variance 1 or 0, and `gram` its product with its
    own transpose, in either order. No matrix of measurements by measurements is needed.
    """
    rows = len(standard)
    gram = _smaller_gram(standard) if gram is None else gram
    squares = standard**2
    products = (squares.sum(axis=1) ** 2).sum() - np.vdot(squares, squares)
    covariances = np.vdot(gram, gram) - (squares.sum(axis=0) ** 2).sum()
    if covariances <= 1e-9 * freedom**2:
        return 1.0
    intensity = rows / freedom * (products - covariances / rows) / covariances
    return float(np.clip(intensity, _MIN_SHRINKAGE, 1))


def _smaller_gram(matrix: np.ndarray) -> np.ndarray:
    return matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix


class PooledDistances:
    """Distances under one covariance for all groups, or Euclidean ones.

    Noise in the means adds to a squared distance, and most for small groups. What it is expected
    to add is subtracted.

    Attributes
    ----------
    squared
        (groups, groups) unbiased squared distances, which may be negative.
    floor
        What noise adds to the squared distance of two typical groups.
    intensity
        The shrinkage of the correlations; 1 for Euclidean distances.
    """

    def __init__(self, fit: GroupMeans, *, euclidean: bool = False) -> None:
        means, residuals, freedom = fit.means - fit.means.mean(axis=0), fit.residuals, fit.freedom
        if euclidean:
            self.intensity, solved, bias = 1.0, means, 1.0
            lengths = np.einsum("ij,ij->i", residuals, residuals)
        else:
            spread = np.sqrt(np.einsum("ij,ij->j", residuals, residuals) / fit.total_freedom)
            means, residuals = means / spread, residuals / spread
            solved, lengths, bias = self._whiten(means, residuals, fit.total_freedom)
        free = freedom > 1e-9
        typical = lengths.sum() / max(fit.total_freedom, 1)
        variances = np.divide(lengths, freedom, out=np.full(len(free), typical), where=free)
        noise = (fit.weights * (variances * bias)) @ fit.weights.T
        self._products = means @ solved.T - noise
        self.squared = _squared_from(self._products)
        self.floor = 2 * float(np.median(np.diag(noise)))
        scale = np.divide(bias, np.sqrt(freedom), out=np.zeros(len(free)), where=free)
        self._influence = ((residuals @ solved.T) * scale[:, None]).astype(np.float32)
        self._weights = fit.weights.astype(np.float32)

    def _whiten(
        self, means: np.ndarray, residuals: np.ndarray, freedom: int
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the whitened means, the squared residual lengths, and a factor for their bias."""
        gram = _smaller_gram(residuals)
        self.intensity = diagonal = shrinkage(residuals, freedom, gram)
        low_rank = (1 - diagonal) / freedom
        inverse = np.linalg.inv(low_rank * gram + diagonal * np.eye(len(gram)))
        if len(residuals) < residuals.shape[1]:  # Woodbury's identity
            solved = (means - low_rank * (means @ residuals.T) @ inverse @ residuals) / diagonal
            lengths = np.einsum("ij,ij->i", inverse, gram)
        else:
            solved = means @ inverse
            lengths = np.einsum("ij,ij->i", residuals @ inverse, residuals)
        # Residuals are too short under a covariance that was fitted to them. The leverage corrects
        # that for the correlations (generalised cross-validation), and the rest for the variances.
        leverage = low_rank * lengths.sum() / freedom
        return solved, lengths, freedom / (freedom - 2) / (1 - leverage)

    def resampled(self, counts: np.ndarray) -> np.ndarray:
        """Return `squared` when each replicate is drawn `counts` times, to first order.

        The second-order term is resampling noise, which would inflate small groups' distances.
        """
        shift = (self._weights * (counts - 1).astype(np.float32)) @ self._influence
        return _squared_from(self._products + shift + shift.T)


def _squared_from(products: np.ndarray) -> np.ndarray:
    norms = np.diag(products)
    return norms[:, None] + norms - (products + products.T)


def as_metric(squared: np.ndarray) -> tuple[np.ndarray, float]:
    """Return distances that obey the triangle inequality, and what was added to their squares.

    The same amount is added to every pair, and no more than is needed, so their order stays.
    """
    is_pair = ~np.eye(len(squared), dtype=bool)
    needed = np.full(len(squared), max(0.0, -squared[is_pair].min()))
    _flatten_triangles(np.ascontiguousarray(squared, np.float64), needed)
    offset = float(needed.max())
    return np.sqrt(np.where(is_pair, squared + offset, 0)), offset


@kernel
def _flatten_triangles(squared: np.ndarray, needed: np.ndarray) -> None:
    """Raise each group's `needed` to the offset that its triangles with earlier groups need."""
    for i in range(len(squared)):
        for j in range(i + 1, len(squared)):
            a, from_i, from_j = squared[i, j], squared[i, j + 1 :], squared[j, j + 1 :]
            later = needed[j + 1 :]
            for k in range(len(later)):
                b, c = from_i[k], from_j[k]
                # The root of Heron's formula: with this much added, the triangle has no area.
                root = np.sqrt(2 * ((a - b) ** 2 + (a - c) ** 2 + (b - c) ** 2))
                later[k] = max(later[k], (root - (a + b + c)) / 3)


class PairwiseDistances:
    """The distances of Brown et al. (2013): a covariance for each pair, and no correction.

    A pair's covariance is a diagonal plus the low rank of its replicates, so that only a matrix of
    replicates by replicates is solved. Attributes are those of `PooledDistances`.
    """

    floor = 0.0
    _BATCH_VALUES = 200_000

    def __init__(self, fit: GroupMeans) -> None:
        self._values = fit.adjusted()
        self._members = [np.flatnonzero(fit.groups == group) for group in range(len(fit.means))]
        # A measurement can be constant within both groups of a pair, above all in a resample.
        self._min_variance = 1e-3 * (fit.residuals**2).sum(axis=0) / fit.total_freedom
        self._intensities = []
        for rows in self._members:
            centred = self._values[rows] - self._values[rows].mean(axis=0)
            spread = centred.std(axis=0, ddof=1)
            standard = centred / np.where(spread > 1e-12, spread, np.inf)
            self._intensities.append(shrinkage(standard, len(rows) - 1))
        self.intensity = float(np.median(self._intensities))
        self.squared = self.resampled(np.ones(len(fit.groups)))

    def resampled(self, counts: np.ndarray) -> np.ndarray:
        """Return `squared` when each replicate is drawn `counts` times.

        The shrinkage stays that of the real replicates, since copies would distort it.
        """
        means, diagonals, factors = zip(
            *(self._scatter(group, counts) for group in range(len(self._members))), strict=True
        )
        mean, diagonal = np.array(means), np.array(diagonals)
        freedom = np.array([len(rows) - 1 for rows in self._members])
        ranks = np.array([len(factor) for factor in factors])
        squared = np.zeros((len(ranks), len(ranks)))
        for rank in np.unique(ranks):
            alike = np.flatnonzero(ranks == rank)
            stack = np.array([factors[group] for group in alike])
            for one, factor in enumerate(factors):
                step = max(1, self._BATCH_VALUES // (factor.size + stack[0].size))
                for start in range(np.searchsorted(alike, one, "right"), len(alike), step):
                    others = alike[start : start + step]
                    forms = _inverse_forms(
                        mean[others] - mean[one],
                        diagonal[others] + diagonal[one],
                        factor,
                        stack[start : start + step],
                    )
                    squared[one, others] = forms * (freedom[others] + freedom[one])
        return squared + squared.T

    def _scatter(self, group: int, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return a group's mean, and its shrunk scatter matrix as a diagonal and a factor."""
        members, intensity = self._members[group], self._intensities[group]
        rows = members[counts[members] > 0]
        mean = counts[rows] @ self._values[rows] / len(members)
        factor = (self._values[rows] - mean) * np.sqrt(counts[rows])[:, None]
        variances = np.maximum((factor**2).sum(axis=0), (len(members) - 1) * self._min_variance)
        if len(factor) > factor.shape[1]:
            factor = np.linalg.qr(factor, mode="r")
        return mean, intensity * variances, np.sqrt(1 - intensity) * factor


def _inverse_forms(
    vectors: np.ndarray, diagonals: np.ndarray, shared: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """Return each vector's quadratic form in the inverse of diagonal + shared² + own²."""
    scale = 1 / np.sqrt(diagonals)[:, None]
    rows = np.empty((len(own), len(shared) + own.shape[1] + 1, own.shape[2]))
    np.multiply(shared, scale, out=rows[:, : len(shared)])
    np.multiply(own, scale, out=rows[:, len(shared) : -1])
    np.multiply(vectors[:, None], scale, out=rows[:, -1:])
    gram = rows @ rows.mT
    gram += np.eye(gram.shape[1])
    # Woodbury's identity is the Schur complement of the last row, so Cholesky's factor gives it.
    return np.linalg.cholesky(gram)[:, -1, -1] ** 2 - 1
