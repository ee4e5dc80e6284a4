"""Whether rows that share a label are more alike than others: an F-test over many features."""

import numpy as np
import scipy

from undula.stats.cleaning import clean
from undula.stats.grouping import codes, means_by, spaced_columns

_MOST_FEATURES = 200
_MOST_ROWS = 1500


def are_alike(
    values: np.ndarray,
    cluster: np.ndarray,
    *,
    given: list[np.ndarray],
    units: np.ndarray,
    clearly: bool = False,
) -> bool | None:
    """Return whether the rows of a `cluster` are alike; None if that cannot be told.

    Parameters
    ----------
    values
        (rows, features).
    given
        Codes of the factors whose effects are allowed for first.
    units
        Codes of the rows that are already known to belong together, which are averaged.
    clearly
        Ask for strong evidence. Otherwise a hint is enough, as it is safer to join rows wrongly
        than to take them for independent.
    """
    units = codes(units, cluster, *given)
    first = np.unique(units, return_index=True)[1]
    kept = np.argsort(cluster[first], kind="stable")[:_MOST_ROWS]
    means = means_by(spaced_columns(values, _MOST_FEATURES), units)[kept]
    scores = clean(means, max_missing=0.25)[0].clip(-4, 4)
    (before, free_before), (after, free) = (
        _unexplained(scores, [codes(factor[first][kept]) for factor in factors])
        for factors in (given, [*given, cluster])
    )
    if free < 1 or free == free_before or not scores.size:
        return None
    ratio = (before - after).clip(0) / (free_before - free) / np.maximum(after / free, 1e-12)
    # Chance gives a mean p-value of a half, the more surely the more features there are.
    limit = np.clip(0.5 - 0.6 / np.sqrt(scores.shape[1]), 0.25, 0.4)
    p = scipy.special.fdtrc(free_before - free, free, ratio).mean()
    return bool(p < (limit**2 if clearly else limit))


def _unexplained(scores: np.ndarray, factors: list[np.ndarray]) -> tuple[np.ndarray, int]:
    """Return each column's sum of squares beyond additive factors, and its degrees of freedom."""
    # Taking out the means of the factor with the most levels leaves only a small system.
    *others, finest = sorted(factors, key=np.max)
    both = np.hstack([scores, *(np.eye(code.max() + 1)[code] for code in others)])
    residuals, dummies = np.split(both - means_by(both, finest)[finest], [scores.shape[1]], axis=1)
    sizes, axes = np.linalg.eigh(dummies.T @ dummies)
    basis = dummies @ (axes[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8]))
    residuals -= basis @ (basis.T @ residuals)
    return (residuals**2).sum(axis=0), len(scores) - int(finest.max()) - 1 - basis.shape[1]
