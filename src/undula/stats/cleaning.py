"""The cleaning of Javer et al. (2018): drop what is often missing, fill the rest, and z-score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_MISSING = 0.025
"""The paper drops a feature that is missing in more than this share of the replicates."""


@dataclass(frozen=True, eq=False)
class Cleaning:
    """What was learnt from some rows, to be applied to any.

    Attributes
    ----------
    columns
        Indices of the features that are kept.
    mean, spread
        The mean and standard deviation of each kept feature.
    """

    columns: NDArray[np.intp]
    mean: NDArray[np.float64]
    spread: NDArray[np.float64]

    def apply(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return z-scores (rows, kept features) of `values` (rows, all features); missing is 0."""
        scores = np.asarray(values, dtype=float).take(self.columns, axis=1)
        scores -= self.mean
        scores /= self.spread
        scores[~np.isfinite(scores)] = 0
        return scores


def fit_cleaning(values: ArrayLike, *, max_missing: float = MAX_MISSING) -> Cleaning:
    """Learn which features to keep, and their means and standard deviations.

    Parameters
    ----------
    values
        (rows, features). NaN and infinities count as missing.
    max_missing
        Features missing in a larger share of the rows are dropped, as are constant ones.
        None may be left.
    """
    values = np.asarray(values, dtype=float)
    known = np.isfinite(values)
    counts = known.sum(axis=0)
    divisor = np.maximum(counts, 1)
    mean = np.sum(values, axis=0, where=known) / divisor
    offsets = np.subtract(values, mean, out=np.zeros_like(values), where=known)
    spread = np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / divisor)
    # The mean of equal numbers is off by rounding, which must not pass for variation.
    varies = spread > 1e-11 * np.abs(mean)
    columns = np.flatnonzero(varies & (len(values) - counts <= max_missing * len(values)))
    return Cleaning(columns, mean[columns], spread[columns])


def clean(
    values: ArrayLike, *, max_missing: float = MAX_MISSING
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Fit and apply on the same rows; return the z-scores and the indices of the kept features."""
    cleaning = fit_cleaning(values, max_missing=max_missing)
    return cleaning.apply(values), cleaning.columns
