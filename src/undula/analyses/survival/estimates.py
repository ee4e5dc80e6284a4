"""Kaplan–Meier curves, their medians and the log-rank test, for animals that share plates.

`time` is when each animal died or was censored, and `event` is True if it died.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from undula.stats.design import Arrangement
from undula.stats.grouping import codes, means_by, rows_by

_UPPER_QUANTILE = 0.975
_HALF = 0.5 + 1e-9  # a product that is exactly one half may be rounded up


@dataclass(frozen=True, eq=False)
class Curve:
    """A Kaplan–Meier estimate, with an entry for each distinct time.

    Attributes
    ----------
    at_risk
        The animals that were alive and followed just before that time.
    survival, low, high
        The fraction that outlived that time, and its 95% confidence interval.
    """

    time: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def median(self) -> float:
        """The first time at which at most half survive; NaN if that is never reached."""
        return self._half_time(self.survival)

    def median_interval(self, checks: np.ndarray | None = None) -> tuple[float, float]:
        """Return the times at which the confidence band reaches one half (Brookmeyer–Crowley).

        An animal dies before the check at which it is found dead. Given the sorted times of the
        `checks`, the lower limit allows for that: it is interpolated from the check before.
        """
        low, high = self._half_time(self.low), self._half_time(self.high)
        if checks is not None and low > checks[0]:
            index = np.searchsorted(self.time, low)
            band = [self.low[index], self.low[index - 1] if index else 1]
            low = float(np.interp(0.5, band, [low, checks[checks < low][-1]]))
        return low, high

    def at_risk_at(self, times: np.ndarray) -> np.ndarray:
        """Return how many animals were alive and followed just before any `times`."""
        return np.append(self.at_risk, 0)[np.searchsorted(self.time, times)]

    def _half_time(self, fractions: np.ndarray) -> float:
        return float(next(iter(self.time[fractions <= _HALF]), math.nan))


def kaplan_meier(time: np.ndarray, event: np.ndarray, cluster: np.ndarray | None = None) -> Curve:
    """Estimate a survival curve.

    Without a `cluster` for each animal, the band is Greenwood's on the log-log scale. With
    clusters it is a t interval of the leave-one-cluster-out jackknife, and never narrower than
    Greenwood's plain interval.

    Examples
    --------
    >>> curve = kaplan_meier(np.array([2.0, 3, 5, 8]), np.array([True, False, True, True]))
    >>> curve.survival.tolist(), curve.median
    ([0.75, 0.75, 0.375, 0.0], 5.0)
    """
    times, index = np.unique(time, return_inverse=True)
    events, at_risk = _life_table(index, event, len(times))
    survival = _product_limit(events, at_risk)
    # Greenwood's standard error of log(survival), times the normal quantile.
    variance = np.cumsum(events / (at_risk * np.maximum(at_risk - events, 1)))
    log_margin = scipy.special.ndtri(_UPPER_QUANTILE) * np.sqrt(variance)
    if cluster is None:
        is_inside = (survival > 0) & (survival < 1)
        power = np.exp(-log_margin / np.log(np.where(is_inside, survival, 0.5)))
        low, high = survival**power, survival ** (1 / power)
    else:
        clusters, squares = rows_by(codes(cluster)), np.zeros(len(times))
        for rows in clusters:
            own_events, own_at_risk = _life_table(index[rows], event[rows], len(times))
            squares += (_product_limit(events - own_events, at_risk - own_at_risk) - survival) ** 2
        df = len(clusters) - 1
        margin = scipy.special.stdtrit(df, _UPPER_QUANTILE) * np.sqrt(squares * df / (df + 1))
        margin = np.maximum(margin, survival * log_margin)
        low, high = (survival - margin).clip(0), (survival + margin).clip(max=1)
    return Curve(times, at_risk, events, np.bincount(index) - events, survival, low, high)


def _life_table(index: np.ndarray, event: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the events and the animals at risk at `size` times, given each animal's `index`."""
    leaving = np.bincount(index, minlength=size)
    return np.bincount(index[event], minlength=size), leaving[::-1].cumsum()[::-1]


def _product_limit(events: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    return np.cumprod(1 - events / np.maximum(at_risk, 1))


@dataclass(frozen=True)
class LogRank:
    """A comparison of a group with its control. NaN stands for what cannot be calculated.

    Attributes
    ----------
    observed, expected
        The group's events, and how many it would have had if it were like the control.
    p_animals
        The p-value of the log-rank test, which takes all animals of a block as independent.
    t, df
        The t-test of the replicates' mean log-rank scores, if replicates hold several animals.
    p
        The larger p-value of the two tests.
    """

    observed: int = 0
    expected: float = math.nan
    p_animals: float = math.nan
    t: float = math.nan
    df: float = math.nan
    p: float = math.nan


def log_rank(time: np.ndarray, event: np.ndarray, arranged: Arrangement) -> LogRank:
    """Test group 1 of an arrangement against group 0, stratified by its blocks."""
    if not len(arranged.rows):
        return LogRank()
    time, event, unit = time[arranged.rows], event[arranged.rows], arranged.unit_of_row
    is_group = arranged.group[unit] == 1
    # An animal's log-rank score is its event less the Nelson–Aalen cumulative hazard at its time.
    scores, variance = np.zeros(len(time)), 0.0
    for rows in rows_by(arranged.block[unit]):
        times, index = np.unique(time[rows], return_inverse=True)
        events, at_risk = _life_table(index, event[rows], len(times))
        own = is_group[rows]
        fraction = _life_table(index[own], event[rows][own], len(times))[1] / at_risk
        scores[rows] = event[rows] - np.cumsum(events / at_risk)[index]
        ties = (at_risk - events) / np.maximum(at_risk - 1, 1)
        variance += np.sum(events * fraction * (1 - fraction) * ties)
    observed, excess = int(event[is_group].sum()), float(scores[is_group].sum())
    p_animals = float(scipy.special.chdtrc(1, excess**2 / variance)) if variance else math.nan
    if len(arranged.group) == len(time):
        return LogRank(observed, observed - excess, p_animals, p=p_animals)
    t, df = _t_statistic(means_by(scores[:, None], unit)[:, 0], arranged)
    # A few plates may agree by chance, but never give more evidence than independent animals.
    p = float(np.maximum(2 * scipy.special.stdtr(df, -abs(t)), p_animals))
    return LogRank(observed, observed - excess, p_animals, t, df, p)


def _t_statistic(scores: np.ndarray, arranged: Arrangement) -> tuple[float, int]:
    """Return t and its degrees of freedom for the group in the model ``score ~ block + group``."""
    df = len(scores) - int(arranged.block.max()) - 2
    if df < 1:
        return math.nan, 0
    both = np.column_stack([arranged.group, scores])
    x, y = (both - means_by(both, arranged.block)[arranged.block]).T
    slope = x @ y / (x @ x)
    error = np.sqrt(np.sum((y - slope * x) ** 2) / df / (x @ x))
    return float(slope / max(error, 1e-12)), df
