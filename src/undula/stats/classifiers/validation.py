"""Cross-validation: each row is classified by a model trained without it or its unit."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.classifiers.model import Classifier, fit_classifier
from undula.stats.grouping import codes

_Z = 1.96
_CELLS_WORTH_THREADS = 100_000
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Score:
    """The fraction of rows classified correctly.

    Attributes
    ----------
    low, high
        Its 95 % interval.
    chance
        The accuracy of always predicting the largest class.
    balanced
        The mean over the classes of their own accuracy; by chance it is one over `classes`.
    """

    accuracy: float
    low: float
    high: float
    chance: float
    balanced: float
    rows: int
    classes: int

    @property
    def beats_chance(self) -> bool:
        """Whether the whole interval lies above chance."""
        return self.low > self.chance


@dataclass(frozen=True, eq=False)
class Validation:
    """Predictions out of fold, an entry per row.

    Attributes
    ----------
    confidence
        The probability given to the predicted class.
    testable
        False where the row's class occurs only in its own fold, so that it cannot be right.
    """

    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    folds: np.ndarray
    units: np.ndarray
    testable: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        """Whether each row was classified correctly."""
        return np.asarray(self.predicted == self.truth)

    @property
    def accuracy(self) -> float:
        """The fraction of all rows that were classified correctly."""
        return float(self.correct.mean())

    def score(self, rows: np.ndarray | slice = slice(None)) -> Score:
        """Return the accuracy on all or some rows, with its interval and what chance would give."""
        correct, classes = self.correct[rows], codes(self.truth[rows])
        sizes = np.bincount(classes)
        accuracy, margin = _mean_and_margin(correct, self.units[rows])
        # Wilson's interval for n, the number of independent rows that would give this margin.
        n = float(len(np.unique(self.units[rows])))
        if margin > 0:
            n = float(np.clip(accuracy * (1 - accuracy) * (_Z / margin) ** 2, n, len(correct)))
        middle = (accuracy * n + _Z**2 / 2) / (n + _Z**2)
        half = _Z * float(np.sqrt(n * accuracy * (1 - accuracy) + _Z**2 / 4)) / (n + _Z**2)
        return Score(
            accuracy=accuracy,
            low=max(middle - half, 0.0),
            high=min(middle + half, 1.0),
            chance=float(sizes.max() / len(classes)),
            balanced=float(np.mean(np.bincount(classes, correct) / sizes)),
            rows=len(classes),
            classes=len(sizes),
        )

    def gain_over(
        self, other: "Validation", rows: np.ndarray | slice = slice(None)
    ) -> tuple[float, float, float]:
        """Return how much more accurate this is on the same rows, and the 95 % interval of that."""
        gain, margin = _mean_and_margin(
            (1.0 * self.correct - other.correct)[rows], self.units[rows]
        )
        return gain, gain - margin, gain + margin


def _mean_and_margin(values: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """Return the mean and half its 95 % interval, given that the rows of a unit go together."""
    mean = float(np.mean(values))
    sums = np.bincount(codes(units), values - mean)
    df = max(len(sums) - 1, 1)
    error = np.sqrt(sums @ sums * len(sums) / df) / len(values)
    return mean, float(stdtrit(df, 0.975) * error)


def cross_validate(
    values: ArrayLike,
    truth: ArrayLike,
    *,
    folds: ArrayLike | None = None,
    units: ArrayLike | None = None,
    classifier: Classifier = "discriminant",
    max_missing: float | None = None,
    seed: int = 0,
    jobs: int = 1,
    advance: Callable[[float], None] | None = None,
) -> Validation:
    """Predict each row's class from the other folds. Cleaning and tuning see only those.

    Parameters
    ----------
    values, truth
        Measurements (rows, features), which may be missing, and each row's class.
    folds
        Each row's fold, under any labels. By default five stratified folds that keep units whole.
    units
        Each row's animal, plate or day, if rows are not independent.
    classifier
        ``discriminant``, or the ``logistic`` regression of Javer et al. (2018).
    max_missing
        The fraction of training rows in which a feature may be missing; by default a half for the
        discriminant and the paper's 2.5 % for the regression.
    advance
        Called with the fraction that is done.

    Returns
    -------
    Validation
        Each row's prediction, with `accuracy` and `score`.

    Examples
    --------
    >>> lengths = [[1.0], [1.1], [1.2], [0.5], [0.6], [0.7]]
    >>> cross_validate(lengths, ["N2"] * 3 + ["dpy-5"] * 3).accuracy
    1.0
    """
    table, labels = np.ascontiguousarray(values, dtype=float), np.asarray(truth)
    names, classes = np.unique(labels, return_inverse=True)
    unit = np.arange(len(labels)) if units is None else codes(units)
    fold_of = make_folds(classes, units=unit, seed=seed) if folds is None else np.asarray(folds)
    masks = [fold_of == fold for fold in np.unique(fold_of)]
    if len(masks) < 2:
        raise ValueError("Cross-validation needs at least two folds.")

    def predict(test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fitted = fit_classifier(
            table[~test],
            classes[~test],
            units=unit[~test],
            classifier=classifier,
            max_missing=max_missing,
            seed=seed,
        )
        probabilities = fitted.predict_proba(table[test])
        return fitted.classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)

    predicted, confidence = np.empty_like(classes), np.empty(len(classes))
    results = map_in_threads(predict, masks, jobs=jobs, cells=table.size, advance=advance)
    for held_out, result in zip(masks, results, strict=True):
        predicted[held_out], confidence[held_out] = result
    testable = learnable(classes, fold_of)
    return Validation(labels, names[predicted], confidence, fold_of, unit, testable)


def map_in_threads(
    work: Callable[[_Task], _Result],
    tasks: Iterable[_Task],
    *,
    jobs: int,
    cells: int,
    advance: Callable[[float], None] | None,
) -> Iterator[_Result]:
    """Yield each task's result in order, using threads if the table has enough `cells`."""
    tasks = list(tasks)
    pool = ThreadPoolExecutor(jobs)
    try:
        results = (pool.map if jobs > 1 and cells > _CELLS_WORTH_THREADS else map)(work, tasks)
        for done, result in enumerate(results, 1):
            if advance:
                advance(done / len(tasks))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
