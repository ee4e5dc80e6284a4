"""The cleaning of Javer et al. (2018): drop what is often missing, fill the rest, and z-score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

MAX_MISSING = 0.025
"""The paper drops a feature that is missing in more than this fraction of the replicates."""

_CHUNK_VALUES = 60_000
_MAX_SCORE = 1e6


@dataclass(frozen=True, eq=False)
class Cleaning:
    """The cleaning fitted on some rows, which can be applied to others.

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

    def apply(self, values: ArrayLike, dtype: DTypeLike = float) -> np.ndarray:
        """Return z-scores (rows, kept features) of `values` (rows, all features); missing is 0."""
        values = np.asarray(values, dtype=float)
        scores = np.empty((len(values), len(self.columns)), dtype)
        for rows in row_chunks(values):
            chunk = values[rows].take(self.columns, axis=1)
            chunk -= self.mean
            chunk /= self.spread
            chunk[~np.isfinite(chunk)] = 0
            # A value may lie any distance from the fitted rows, but must fit single precision.
            scores[rows] = chunk.clip(-_MAX_SCORE, _MAX_SCORE, out=chunk)
        return scores


def row_chunks(values: np.ndarray) -> list[slice]:
    """Return slices of rows that are small enough for the processor's cache."""
    count = max(_CHUNK_VALUES // max(values.shape[1], 1), 8)
    return [slice(start, start + count) for start in range(0, len(values), count)]


def fit_cleaning(values: ArrayLike, *, max_missing: float = MAX_MISSING) -> Cleaning:
    """Learn which features to keep, and their means and standard deviations.

    Parameters
    ----------
    values
        (rows, features). NaN and infinities count as missing.
    max_missing
        Features missing in a larger fraction of the rows are dropped, as are constant ones.
        None may be left.
    """
    values = np.asarray(values, dtype=float)
    chunks = row_chunks(values)
    missing, total, squares = np.zeros((3, values.shape[1]))
    for rows in chunks:
        chunk = values[rows]
        gaps = ~np.isfinite(chunk)
        if gaps.any():
            missing += gaps.sum(axis=0)
            chunk = np.where(gaps, 0, chunk)
        total += chunk.sum(axis=0)
    divisor = np.maximum(len(values) - missing, 1)
    mean = total / divisor
    for rows in chunks:
        offsets = values[rows] - mean
        if missing.any():
            offsets[~np.isfinite(offsets)] = 0
        squares += np.einsum("ij,ij->j", offsets, offsets)
    spread = np.sqrt(squares / divisor)
    # Rounding in the mean gives a constant feature a tiny spread.
    varies = spread > 1e-11 * np.abs(mean)
    columns = np.flatnonzero(varies & (missing <= max_missing * len(values)))
    return Cleaning(columns, mean[columns], spread[columns])


def clean(
    values: ArrayLike, *, max_missing: float = MAX_MISSING
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Fit and apply on the same rows; return the z-scores and the indices of the kept features."""
    cleaning = fit_cleaning(values, max_missing=max_missing)
    return cleaning.apply(values), cleaning.columns
