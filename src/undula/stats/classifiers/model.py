"""A classifier with its preprocessing, fitted on some rows to label others."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from undula.stats import cleaning
from undula.stats.classifiers.discriminant import Discriminant, fit_discriminant
from undula.stats.classifiers.logistic import Logistic, fit_logistic, softmax
from undula.stats.cleaning import Cleaning, fit_cleaning, row_chunks
from undula.stats.grouping import codes

Classifier = Literal["discriminant", "logistic"]

MAX_MISSING = {"discriminant": 0.5, "logistic": cleaning.MAX_MISSING}
"""The default limits. With under 40 rows, the paper's drops a feature for one missing value."""

_MAX_ROWS = 2000
_DECILES_IN_DEVIATIONS = 2.563
_LIMIT_IN_DEVIATIONS = 2
_SATURATED = 20


@dataclass(frozen=True, eq=False)
class RobustScaling:
    """Maps features smoothly into -1 to 1, so that no outlier can decide a class.

    This is 8 to 30 times as fast as scikit-learn's `RobustScaler`, which has no such bound.
    """

    columns: np.ndarray
    median: np.ndarray
    scale: np.ndarray

    def apply(self, values: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Return (rows, kept features), with the median in place of what is missing."""
        scores = np.empty((len(values), len(self.columns)), dtype)
        for rows in row_chunks(values):
            offsets = values[rows].take(self.columns, axis=1)
            offsets -= self.median
            offsets[~np.isfinite(offsets)] = 0
            offsets /= self.scale
            scores[rows] = offsets.clip(-_SATURATED, _SATURATED, out=offsets)
        return np.tanh(scores, out=scores)


def fit_robust_scaling(values: np.ndarray, max_missing: float) -> RobustScaling:
    """Learn each feature's median and its spread between the first and the last decile."""
    fitted = fit_cleaning(values, max_missing=max_missing)
    ordered = values[:: -(-len(values) // _MAX_ROWS)].T[fitted.columns]
    known = np.isfinite(ordered)
    ordered[~known] = np.nan
    ordered.sort(axis=1)
    # NumPy's nanquantile would loop over the features in Python.
    positions = np.maximum(known.sum(axis=1, keepdims=True) - 1, 0) * np.array([0.1, 0.5, 0.9])
    below, above = (
        np.take_along_axis(ordered, side(positions).astype(int), axis=1)
        for side in (np.floor, np.ceil)
    )
    low, median, high = (below + positions % 1 * (above - below)).T
    spread = np.where(high > low, (high - low) / _DECILES_IN_DEVIATIONS, fitted.spread)
    return RobustScaling(fitted.columns, median, _LIMIT_IN_DEVIATIONS * spread)


def fit_scaling(
    values: np.ndarray, classifier: Classifier, max_missing: float | None
) -> Cleaning | RobustScaling:
    """Fit the choice and the scaling of features that this kind of classifier uses."""
    limit = MAX_MISSING[classifier] if max_missing is None else max_missing
    if classifier == "logistic":
        return fit_cleaning(values, max_missing=limit)
    return fit_robust_scaling(values, limit)


@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """What `fit_classifier` returns. `classes` are the training labels, sorted.

    New rows must have the columns of the training table, in the same order. Values may be missing.
    """

    classes: np.ndarray
    feature_count: int
    scaling: Cleaning | RobustScaling
    model: Discriminant | Logistic

    @property
    def columns(self) -> np.ndarray:
        """The indices of the features that are used."""
        return self.scaling.columns

    def predict_proba(self, values: ArrayLike) -> np.ndarray:
        """Return the probability of each of `classes`, as (rows, classes)."""
        table = np.asarray(values, dtype=float)
        if table.shape[1:] != (self.feature_count,):
            raise ValueError(f"Expected (rows, {self.feature_count}) values, not {table.shape}.")
        return softmax(self.model.logits(self.scaling.apply(table, np.float32)))[0]

    def predict(self, values: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row."""
        return self.classes[self.predict_proba(values).argmax(axis=1)]


def fit_classifier(
    values: ArrayLike,
    truth: ArrayLike,
    *,
    units: ArrayLike | None = None,
    classifier: Classifier = "discriminant",
    max_missing: float | None = None,
    seed: int = 0,
) -> FittedClassifier:
    """Fit the cleaning, scaling and classifier on all rows, as each fold of `cross_validate` does.

    The parameters are those of `undula.stats.classifiers.validation.cross_validate`.

    Returns
    -------
    FittedClassifier
        With `predict` and `predict_proba` for new rows.

    Examples
    --------
    >>> lengths = [[1.0], [1.1], [1.2], [0.5], [0.6], [0.7]]
    >>> fit_classifier(lengths, ["N2"] * 3 + ["dpy-5"] * 3).predict([[0.55], [1.3]]).tolist()
    ['dpy-5', 'N2']
    """
    table = np.ascontiguousarray(values, dtype=float)
    names, classes = np.unique(np.asarray(truth), return_inverse=True)
    scaling = fit_scaling(table, classifier, max_missing)
    scores = scaling.apply(table, np.float32)
    model: Discriminant | Logistic
    if not scores.shape[1] or len(names) == 1:  # only the classes' frequencies can be learnt
        model = Discriminant([], np.log(np.bincount(classes)))
    elif classifier == "logistic":
        model = fit_logistic(scores, classes)
    else:
        unit = None if units is None else codes(units)
        model = fit_discriminant(scores, classes, units=unit, seed=seed)
    return FittedClassifier(names, table.shape[1], scaling, model)
