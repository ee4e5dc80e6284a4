"""The two measurements that best tell two groups apart, and whether they do so beyond chance."""

from dataclasses import dataclass

import numpy as np

from undula.stats.networks.mrmr import first_best

_BATCH_VALUES = 50_000
_RIDGE = 1e-9  # For measurements that are constant within both groups.


@dataclass(frozen=True)
class Distinction:
    """Two columns, their Hotelling T², and its p from shuffles that each chose their own two."""

    columns: tuple[int, int]
    t2: float
    p: float


def distinguish(values: np.ndarray, is_second: np.ndarray, shuffles: np.ndarray) -> Distinction:
    """Choose two measurements and test them, choosing again inside every shuffle.

    The first holds most information about the group. The second holds most after subtracting
    what it shares with the first within the groups. With one measurement, both are that one.

    Parameters
    ----------
    values
        (replicates, measurements), none missing or constant.
    is_second
        (replicates,): whether each is of the second group.
    shuffles
        (shuffles, replicates): `is_second` as it might have been.
    """
    centred = values - values.mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=0)
    labels = np.vstack([is_second, shuffles])
    step = max(1, _BATCH_VALUES // unit.shape[1], len(unit) // 8)
    found = [_choose(unit, labels[at : at + step]) for at in range(0, len(labels), step)]
    first, second, t2 = (np.concatenate(each) for each in zip(*found, strict=True))
    p = np.mean(t2 >= t2[0] * (1 - 1e-6))
    return Distinction((int(first[0]), int(second[0])), float(t2[0]), float(p))


def _choose(unit: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both columns and T² for each labelling. Columns of `unit` have length 1."""
    contrasts = labels - labels.mean(axis=1, keepdims=True)
    contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
    between = contrasts @ unit
    within = np.maximum(1 - between**2, _RIDGE)
    each = np.arange(len(labels))
    first = first_best(-within)
    own_between, own_within = between[each, first], within[each, first]
    covariance = (unit.T[first] - own_between[:, None] * contrasts) @ unit
    slope = covariance / own_within[:, None]
    left = np.maximum(within - slope * covariance, _RIDGE * within)
    # Relevance less redundancy is half the logarithm of this.
    merit = left / within**2
    merit[each, first] = 0
    second = first_best(merit)
    at = each, second
    added = (between[at] - slope[at] * own_between) ** 2 / left[at] * (second != first)
    return first, second, (len(unit) - 2) * (own_between**2 / own_within + added)
