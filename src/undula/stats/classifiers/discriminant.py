"""The default classifier: an ensemble of shrinkage discriminants, weighted by their accuracy.

Each member uses one of five views of the features (linear or kernel, with different weights) and
one of seven amounts of covariance shrinkage. An inner cross-validation on the training rows sets
each member's weight. In a large table, only the amounts near the best are tried.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import linalg

from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.grouping import rows_by

# The power of the F ratio that weights a feature, and whether a Gaussian kernel is applied.
_VIEWS = ((0.0, False), (0.5, False), (1.0, False), (0.0, True), (0.5, True))
_IS_KERNEL = np.array([is_kernel for _, is_kernel in _VIEWS])
# What is added to the covariance's diagonal, as a multiple of its mean.
_SHRINKAGES = np.array([0.01, 0.1, 0.3, 1, 3, 10, 100])
_UNTUNED = (0, 4)
_MIN_TEST_ROWS = 200
_MAX_TEST_ROWS = 2000
_MAX_LANDMARKS = 500
_FIRST_TRIED = 3
_MIN_WEIGHT = 0.02
_PRIOR_ROWS = 4
_MAX_DIAGONALISED = 400  # up to this size, one eigendecomposition serves all ridges
_PROBES = 32
_MAX_EXCESS_LOSS = -2 * np.log(_MIN_WEIGHT)

View = Callable[[np.ndarray], np.ndarray]


class Scatter:
    """The `means` of the classes of (rows, features), and the `residuals` about them."""

    def __init__(self, scores: np.ndarray, classes: np.ndarray) -> None:
        self.scores, self.classes, self.sizes = scores, classes, np.bincount(classes)
        self.means = np.array([scores[rows].sum(axis=0) / len(rows) for rows in rows_by(classes)])
        self.residuals = self.means[classes]
        np.subtract(scores, self.residuals, out=self.residuals)
        self.squares = np.einsum("ij,ij->j", self.residuals, self.residuals)
        self.df = len(classes) - len(self.sizes)
        self._products: np.ndarray | None = None

    @property
    def products(self) -> np.ndarray:
        """(features, features) sums of products of the residuals."""
        if self._products is None:
            self._products = self.residuals.T @ self.residuals
        return self._products

    def reuse_products(self, part: Self, rows: np.ndarray) -> None:
        """Compute `products` quickly from `part`, the scatter of a mask of `rows`."""
        if part._products is not None:
            moved = (part.means - self.means) * np.sqrt(part.sizes, dtype=np.float32)[:, None]
            rest = np.vstack([self.residuals[~rows], moved])
            self._products = part._products + rest.T @ rest

    def relevance(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's deviation within classes, and its F ratio over their mean."""
        sizes = self.sizes.astype(np.float32)
        # With few rows some variances are tiny by chance, so each is shrunk towards their mean.
        typical = self.squares.mean() / max(self.df, 1) + 1e-6
        within = (self.squares + _PRIOR_ROWS * typical) / (self.df + _PRIOR_ROWS)
        ratio = sizes @ (self.means - sizes @ self.means / sizes.sum()) ** 2 / within + 1e-6
        return np.sqrt(within), ratio / ratio.mean()


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A fitted classifier: a view, weights and offsets for each view that is used."""

    members: list[tuple[View, np.ndarray, np.ndarray]]
    log_prior: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Return (rows, classes) log probabilities, up to a constant for each row."""
        parts = (view(scores) @ weights + offsets for view, weights, offsets in self.members)
        return np.tile(self.log_prior, (len(scores), 1)) + sum(parts)


def fit_discriminant(
    scores: np.ndarray, classes: np.ndarray, *, units: np.ndarray | None = None, seed: int = 0
) -> Discriminant:
    """Fit on `scores` (rows, features), with `classes` numbered from 0 and none skipped.

    Rows of one of the `units` stay together in the folds that weigh the members.
    """
    # Smoothed, because a fold removes training rows from exactly the classes that it tests.
    log_prior = np.log(np.bincount(classes) + 5).astype(np.float32)
    rows = list(_inner_splits(classes, units, seed))
    splits = [(Scatter(scores[train], classes[train]), test) for train, test in rows]
    factors = _member_factors(splits, scores, classes, log_prior)
    whole, members = Scatter(scores, classes), []
    if splits and factors[~_IS_KERNEL].any():
        whole.reuse_products(splits[0][0], rows[0][0])
    for (power, is_kernel), view_factors in zip(_VIEWS, factors, strict=True):
        used = np.flatnonzero(view_factors)
        if used.size:
            view, family = _family(whole, power, is_kernel)
            weights, offsets = family.discriminants(_SHRINKAGES[used])
            members.append(
                (view, np.tensordot(view_factors[used], weights, 1), view_factors[used] @ offsets)
            )
    return Discriminant(members, log_prior)


def _member_factors(
    splits: list[tuple[Scatter, np.ndarray]],
    scores: np.ndarray,
    classes: np.ndarray,
    log_prior: np.ndarray,
) -> np.ndarray:
    """Return (views, shrinkages): the factor with which each member's logits are added."""
    calibration = np.zeros((len(_VIEWS), len(_SHRINKAGES)), np.float32)
    if not splits:
        calibration[_UNTUNED] = 1 / np.sqrt(scores.shape[1])
        return calibration
    loss = np.full(calibration.shape, np.inf)
    truth = classes[np.concatenate([test for _, test in splits])]
    viewed, pending = [], []
    for index, (power, is_kernel) in enumerate(_VIEWS):
        families = [(*_family(training, power, is_kernel), test) for training, test in splits]
        viewed.append([(family, view(scores[test])) for view, family, test in families])
        is_costly = any(family.is_costly for family, _ in viewed[-1])
        pending.append((index, [_FIRST_TRIED] if is_costly else [*range(len(_SHRINKAGES))]))
    while pending:
        for index, tried in pending:
            logits = []
            for family, features in viewed[index]:
                weights, offsets = family.discriminants(_SHRINKAGES[tried])
                logits.append(features @ weights + offsets[:, None])
            calibration[index, tried], loss[index, tried] = _calibrate(
                np.concatenate(logits, axis=1), truth, log_prior
            )
        pending = list(_worth_trying(loss))
    # The square root of the likelihood, because the splits share training rows.
    weight = np.exp((loss.min() - loss) / 2)
    weight[weight < _MIN_WEIGHT] = 0
    return (calibration * weight / weight.sum()).astype(np.float32)


def _worth_trying(loss: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """Yield untried shrinkages next to a member that has weight, or is the best of its kind."""
    for index, losses in enumerate(loss):
        limit = max(loss[_IS_KERNEL[index] == _IS_KERNEL].min(), loss.min() + _MAX_EXCESS_LOSS)
        low, high = np.flatnonzero(losses != np.inf)[[0, -1]].tolist()
        for end, beyond in ((high, high + 1), (low, low - 1)):
            if 0 <= beyond < len(losses) and losses[end] <= limit:
                yield index, [beyond]
                break


def _inner_splits(
    classes: np.ndarray, units: np.ndarray | None, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a mask of training rows and indices of test rows. Training has every class."""
    folds = make_folds(classes, units=units, seed=seed)
    testable = learnable(classes, folds)
    if testable.mean() < 0.5:
        folds = make_folds(classes, seed=seed)
        testable = learnable(classes, folds)
    total = 0
    for fold in np.unique(folds[testable]):
        held_out = testable & (folds == fold)
        if np.count_nonzero(~held_out) > classes.max() + 1:
            test = np.flatnonzero(held_out)
            yield ~held_out, test[:: -(-len(test) // _MAX_TEST_ROWS)]
            total += len(test)
            if total >= _MIN_TEST_ROWS:
                return


def _calibrate(logits: np.ndarray, truth: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """Return the factor that best turns each member's logits into probabilities, and its loss."""
    logits = np.ascontiguousarray(logits.transpose(0, 2, 1))
    logits -= logits.mean(axis=1, keepdims=True)
    size = logits.std(axis=(1, 2)) + 1e-20
    logits /= size[:, None, None]
    # As in Platt scaling, the targets are smoothed, so few rows never give certainty.
    right = logits[:, truth, np.arange(len(truth))].sum(axis=1) * (1 - 1 / (len(truth) + 2))
    exponent = np.ones(len(logits), np.float32)
    for step in 3 * 0.5 ** np.arange(8, dtype=np.float32):
        factor = 2**exponent
        odds = factor[:, None, None] * logits + log_prior[:, None]
        top = odds.max(axis=1, keepdims=True)
        odds -= top
        total = np.exp(np.maximum(odds, -60, out=odds), out=odds).sum(axis=1)
        expected = (np.einsum("mkn,mkn->mn", odds, logits) / total).sum(axis=1)
        exponent += step * np.sign(right - expected)
    loss = (np.log(total) + top[:, 0]).sum(axis=1) - factor * right
    return np.array([factor / size, loss])


def _family(training: Scatter, power: float, is_kernel: bool) -> tuple[View, "_Family"]:
    spread, ratio = training.relevance()
    scale = ratio**power / spread
    if not is_kernel:
        return partial(np.multiply, scale), _Family(training, scale)
    view = _kernel_view(training.scores, scale)
    seen = Scatter(view(training.scores), training.classes)
    return view, _Family(seen, np.ones_like(seen.squares))


def _kernel_view(scores: np.ndarray, scale: np.ndarray) -> View:
    """Return a Nyström feature map of a Gaussian kernel on the weighted features."""
    chosen = np.linspace(0, len(scores) - 1, min(len(scores), _MAX_LANDMARKS)).astype(int)
    landmarks = scores[chosen]
    # The kernel of a typical pair of rows is exp(-1.5).
    weights = scale**2 * (0.75 / (landmarks.var(axis=0) @ scale**2 + 1e-6))
    # The jitter keeps the matrix positive definite when rows are identical.
    identity = np.eye(len(landmarks))
    root = linalg.cholesky(_kernel(landmarks, weights, landmarks) + 3e-3 * identity)
    whitening = linalg.solve_triangular(root, identity).astype(np.float32)
    return partial(_kernel_features, landmarks, weights, whitening)


def _kernel(landmarks: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    weighted = landmarks * weights
    squares = (np.square(rows) @ weights)[:, None] + np.einsum("ij,ij->i", landmarks, weighted)
    return np.exp(-np.clip(squares - 2 * (rows @ weighted.T), 0, 30))


def _kernel_features(
    landmarks: np.ndarray, weights: np.ndarray, whitening: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return _kernel(landmarks, weights, rows) @ whitening


class _Family:
    """The discriminants of some rows at any shrinkage, with each feature multiplied by `scale`."""

    def __init__(self, training: Scatter, scale: np.ndarray) -> None:
        self._training, self._means = training, training.means * scale
        self._scatter = float(training.squares @ scale**2) + 1e-3
        if len(scale) <= len(training.classes):
            self._residuals, self._targets = None, self._means.T
            self._matrix = training.products * scale
            self._matrix *= scale[:, None]
        else:
            # The dual form. Residuals sum to zero in each class, so those directions get a large
            # eigenvalue, which is later subtracted from the effective degrees of freedom.
            self._residuals = exact = np.multiply(training.residuals, scale, dtype=float)
            mean_of = (training.classes[:, None] == training.classes) / training.sizes[
                training.classes
            ]
            self._matrix = exact @ exact.T + self._scatter * mean_of
            self._targets = exact @ self._means.T
        self.is_costly = len(self._matrix) > _MAX_DIAGONALISED

    def discriminants(self, shrinkages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return weights (shrinkages, features, classes) and offsets (shrinkages, classes)."""
        means, sizes, scatter = self._means, self._training.sizes, self._scatter
        df, ridges = max(self._training.df, 1), shrinkages * scatter / means.shape[1]
        weights, unused = _solve_ridges(self._matrix, self._targets, ridges)
        fitted = len(self._matrix) - unused
        if self._residuals is not None:
            stacked = weights.transpose(0, 2, 1).reshape(-1, len(self._residuals))
            explained = (stacked @ self._residuals).reshape(len(ridges), *means.shape)
            weights = ((means - explained) / ridges[:, None, None]).astype(np.float32)
            weights = weights.transpose(0, 2, 1)
            fitted = fitted - len(sizes) * scatter / (scatter + ridges)
        weights *= df
        # Noise in a class's mean makes it look further from every new row, the more so the
        # smaller the class. This is the expected squared distance that it adds.
        leverage = np.clip(fitted / df, 0, 1 - 1e-9)
        noise = (df * leverage / (1 - leverage))[:, None] * (1 / sizes - np.mean(1 / sizes))
        offsets = (noise - np.einsum("spk,kp->sk", weights, means)) / 2
        return weights, offsets.astype(np.float32)


def _solve_ridges(
    matrix: np.ndarray, targets: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (matrix + ridge) x = targets for each ridge; also give ridge * trace of the inverse."""
    ridges = np.asarray(ridges, matrix.dtype)
    if len(matrix) <= _MAX_DIAGONALISED:
        values, vectors = np.linalg.eigh(matrix)
        inverses = 1 / (np.maximum(values, 0) + ridges[:, None])
        solutions = vectors @ (inverses[..., None] * (vectors.T @ targets))
        return solutions, ridges * inverses.sum(axis=1)
    # Random signs estimate the trace of so large a matrix to about a per cent (Hutchinson).
    probes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (len(matrix), _PROBES))
    identity, right = np.eye(len(matrix), dtype=matrix.dtype), np.hstack([probes, targets])
    factors = (linalg.cho_factor(matrix + ridge * identity, check_finite=False) for ridge in ridges)
    solved = np.array([linalg.cho_solve(factor, right, check_finite=False) for factor in factors])
    traces = np.einsum("rij,ij->r", solved[..., :_PROBES], probes) / _PROBES
    return solved[..., _PROBES:], ridges * traces
