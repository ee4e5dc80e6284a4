"""Recursive elimination of features by loss, down the powers of two (Javer et al. 2018)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undula.stats.classifiers.discriminant import Scatter
from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.classifiers.logistic import Logistic, fit_logistic, fit_logistic_sgd, softmax
from undula.stats.classifiers.model import Classifier, fit_scaling
from undula.stats.classifiers.validation import map_in_threads
from undula.stats.grouping import codes

_MANY_ROWS = 1000
_MAX_CONVERGED_TERMS = 50_000_000
_MAX_EXACT_TERMS = 3_000_000
_FEW_FEATURES = 16
_CHUNK_TERMS = 500_000


@dataclass(frozen=True, eq=False)
class Elimination:
    """Eliminations on several training sets, each scored on the rows that it left out.

    Attributes
    ----------
    sizes
        The numbers of features, falling: all of them, then the powers of two.
    accuracy
        (repeats, sizes).
    orders
        For each repeat, the features from the last to go to the first. The first `size` of them
        are the set of that size. Those that cleaning dropped are absent.
    """

    sizes: np.ndarray
    accuracy: np.ndarray
    orders: list[np.ndarray]

    @property
    def mean(self) -> np.ndarray:
        """The accuracy at each size."""
        return np.asarray(self.accuracy.mean(axis=0))

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation over the repeats at each size; NaN for one repeat."""
        if len(self.accuracy) == 1:
            return np.full(len(self.sizes), np.nan)
        return np.asarray(self.accuracy.std(axis=0, ddof=1))

    @property
    def enough(self) -> int:
        """The smallest size that is within a standard error, or one point, of the best."""
        best = self.mean.argmax()
        margin = np.fmax(self.spread[best] / np.sqrt(len(self.accuracy)), 0.01)
        return int(self.sizes[self.mean >= self.mean[best] - margin].min())

    def kept_share(self, features: np.ndarray, size: int) -> np.ndarray:
        """Return the fraction of the repeats whose set of this size has each of the features."""
        return np.mean([np.isin(features, order[:size]) for order in self.orders], axis=0)


def sizes_from(count: int, keep: int | None = None) -> np.ndarray:
    """Return `count`, and the powers of two and `keep` below it.

    Examples
    --------
    >>> sizes_from(20).tolist()
    [20, 16, 8, 4, 2, 1]
    """
    powers = 2 ** np.arange((count - 1).bit_length())
    return np.unique([count, min(keep or count, count), *powers])[::-1]


def random_splits(
    truth: ArrayLike, *, units: ArrayLike | None = None, repeats: int = 10, seed: int = 0
) -> list[np.ndarray]:
    """Return masks of a fifth of each class, in whole units. Five in a row cover every row."""
    splits: list[np.ndarray] = []
    while len(splits) < repeats:
        folds = make_folds(truth, units=units, seed=seed + len(splits))
        splits += [folds == fold for fold in np.unique(folds)]
    return splits[:repeats]


def eliminate(
    values: ArrayLike,
    truth: ArrayLike,
    splits: Sequence[np.ndarray],
    *,
    order: np.ndarray | None = None,
    keep: int | None = None,
    classifier: Classifier = "discriminant",
    max_missing: float | None = None,
    jobs: int = 1,
    advance: Callable[[float], None] | None = None,
) -> Elimination:
    """Measure accuracy against the number of features, selecting on the training rows alone.

    Parameters
    ----------
    values, truth
        Measurements (rows, features) and each row's class.
    splits
        For each repeat, a mask of the rows to leave out and score on. Rows whose class is then
        absent from training are not scored.
    order
        A ranking made elsewhere, to be scored instead of a new one.
    keep
        A further size to stop at.
    classifier
        The model is always a logistic regression. With ``discriminant`` the features are first
        scaled and weighted as for that; with ``logistic`` they are cleaned as in the paper.

    Returns
    -------
    Elimination
        The accuracy at each size, and the order of the features, for each repeat.
    """
    table, classes = np.ascontiguousarray(values, dtype=float), codes(truth)
    sizes = sizes_from(table.shape[1], keep)

    def repeat(held_out: np.ndarray) -> tuple[list[float], np.ndarray]:
        present, train_classes = np.unique(classes[~held_out], return_inverse=True)
        scored = held_out & np.isin(classes, present)
        columns, train, test = _inputs(
            table[~held_out], train_classes, table[scored], classifier, max_missing
        )
        given = None if order is None else _positions(order, columns)
        accuracy, ranking = [], np.arange(len(columns))
        for remaining, model in _eliminations(train, train_classes, sizes, given):
            ranking[: len(remaining)] = remaining
            predicted = present[model.logits(test[:, remaining]).argmax(axis=1)]
            accuracy.append(float(np.mean(predicted == classes[scored])))
        return accuracy, columns[ranking]

    usable = [held_out for held_out in splits if learnable(classes, held_out)[held_out].any()]
    results = list(map_in_threads(repeat, usable, jobs=jobs, cells=table.size, advance=advance))
    accuracy = np.reshape([curve for curve, _ in results], (len(usable), len(sizes)))
    return Elimination(sizes, accuracy, [ranking for _, ranking in results])


def rank_features(
    values: ArrayLike,
    truth: ArrayLike,
    *,
    keep: int | None = None,
    classifier: Classifier = "discriminant",
    max_missing: float | None = None,
) -> np.ndarray:
    """Eliminate on all the rows; return the features from the last to go to the first."""
    table, classes = np.ascontiguousarray(values, dtype=float), codes(truth)
    columns, scores, _ = _inputs(table, classes, table[:0], classifier, max_missing)
    ranking = np.arange(len(columns))
    for remaining, _ in _eliminations(scores, classes, sizes_from(table.shape[1], keep)):
        ranking[: len(remaining)] = remaining
    return columns[ranking]


def loss_without_each(model: Logistic, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return how much the summed cross-entropy rises if each feature is taken out of the model.

    Where that would take too long there are many features, each with a small part in the logits,
    and the rise is expanded to second order.
    """
    weights, rows = model.weights[:-1], np.arange(len(classes))
    logits = np.ascontiguousarray(model.logits(scores))
    probabilities, normaliser = softmax(logits)
    true_logit_terms = np.einsum("ij,ij->j", scores, np.ascontiguousarray(weights.T)[classes])
    terms = scores.size * weights.shape[1]
    if terms > _MAX_EXACT_TERMS and len(weights) > _FEW_FEATURES:
        expected = probabilities @ weights.T
        slope = true_logit_terms - np.einsum("ij,ij->j", scores, expected)
        variance = probabilities @ (weights**2).T
        variance -= np.square(expected, out=expected)
        return np.asarray(slope + np.einsum("ij,ij,ij->j", scores, scores, variance) / 2)
    rise = true_logit_terms.astype(float)
    log_probabilities = (logits - normaliser[:, None]).T
    for part in np.array_split(rows, 1 + terms // _CHUNK_TERMS):
        # (classes, features, rows): sums over the first axis are the quick ones.
        odds = log_probabilities[:, None, part] - weights.T[:, :, None] * scores[part].T.copy()
        rise += np.log(np.exp(odds.clip(-60, 60, out=odds), out=odds).sum(axis=0)).sum(axis=1)
    return np.asarray(rise)


def _inputs(
    train: np.ndarray,
    classes: np.ndarray,
    test: np.ndarray,
    classifier: Classifier,
    max_missing: float | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the usable columns, and both tables scaled by what was fitted on `train`."""
    scaling = fit_scaling(train, classifier, max_missing)
    columns = scaling.columns
    train, test = scaling.apply(train, np.float32), scaling.apply(test, np.float32)
    if classifier == "logistic" or not len(columns):
        return columns, train, test
    # A feature with a larger scale is penalised less, which favours those that differ by class.
    ratio, centre = Scatter(train, classes).relevance()[1], train.mean(axis=0)
    train -= centre
    scale = np.sqrt(ratio) / (2 * np.sqrt(np.einsum("ij,ij->j", train, train) / len(train)) + 1e-6)
    train *= scale
    return columns, train, (test - centre) * scale


def _positions(order: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the indices into `columns` that follow `order`, and then those that it lacks."""
    values = np.searchsorted(columns, order[np.isin(order, columns)])
    return np.concatenate([values, np.flatnonzero(~np.isin(columns, order))])


def _eliminations(
    scores: np.ndarray, classes: np.ndarray, sizes: np.ndarray, order: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, Logistic]]:
    """Yield for each size the features that are left, the most needed first, and their model."""
    remaining = np.arange(scores.shape[1]) if order is None else order
    model: Logistic | None = None
    # A ranking settles long before the last digits of the loss do, and sooner with many rows.
    has_many_rows = len(classes) > _MANY_ROWS
    tolerance = 0.01 if has_many_rows else 0.001
    for size in sizes:
        if model is None or size < len(remaining):
            remaining = remaining[:size]
            subset = scores.take(remaining, axis=1)
            start = model.select(np.arange(len(remaining))) if model else None
            if has_many_rows and subset.size * (classes.max() + 1) > _MAX_CONVERGED_TERMS:
                model = fit_logistic_sgd(subset, classes, start=start)
            else:
                model = fit_logistic(subset, classes, start=start, tolerance=tolerance)
            if order is None:
                by_importance = np.argsort(
                    -loss_without_each(model, subset, classes), kind="stable"
                )
                remaining, model = remaining[by_importance], model.select(by_importance)
        yield remaining, model
