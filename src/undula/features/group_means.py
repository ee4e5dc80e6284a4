"""Means with their standard errors for each group, on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """One measurement in G groups, in the order in which they first occur. Arrays are (G,)."""

    groups: list[str]
    count: np.ndarray
    mean: np.ndarray
    sem: np.ndarray
    normalised_mean: np.ndarray
    normalised_sem: np.ndarray


def normalised_means(values: Sequence[float] | np.ndarray, groups: Sequence[str]) -> GroupMeans:
    """Return each group's mean and SEM, also as shares of the largest mean.

    Each value is one replicate. NaN is left out, and a group of one has no SEM.

    Examples
    --------
    >>> normalised_means([1, 3, 4, 4], ["a", "a", "b", "b"]).normalised_mean.tolist()
    [0.5, 1.0]
    """
    places = {name: place for place, name in enumerate(dict.fromkeys(groups))}
    values = np.asarray(values, float)
    known = ~np.isnan(values)
    values, group = values[known], np.array([places[name] for name in groups], int)[known]
    count = np.bincount(group, minlength=len(places))
    with np.errstate(all="ignore"):
        mean = np.bincount(group, values, len(places)) / count
        squares = np.bincount(group, (values - mean[group]) ** 2, len(places))
        sem = np.sqrt(squares / (count - 1) / count)
        largest = np.fmax.reduce(np.abs(mean), initial=0)
        return GroupMeans(list(places), count, mean, sem, mean / largest, sem / largest)
