"""What the points of one group determine about its curve: an estimate, a bound, or nothing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import scipy

from undula.analyses.curve import models
from undula.analyses.curve.models import Fit, fit_model
from undula.analyses.curve.points import Pairing, Points
from undula.analyses.curve.variance import Estimate, Linear
from undula.stats.grouping import codes

Kind = Literal["dose", "time", "stimulus"]

MIN_LEVELS = 4
"""How many doses, times or stimuli a curve needs."""
PARAMETERS: dict[Kind, tuple[str, ...]] = {
    "dose": ("ec50", "hill", "top", "bottom"),
    "time": ("half_time", "initial", "final"),
    "stimulus": ("initial", "final", "rate"),
}
MIDPOINTS: dict[Kind, str] = {"dose": "ec50", "time": "half_time", "stimulus": "rate"}
"""The parameter that says where along x the response takes place."""
RATIOS = (*MIDPOINTS.values(), "hill")
"""The parameters that are compared as ratios. All others are in the unit of the response."""
CHANGE = "change"
"""The observed mean at the end of the series, minus that at its start."""

_MODELS = {
    "dose": [models.FOUR_PARAMETER],
    "time": [models.WEIBULL, models.LOG_LOGISTIC, models.LOGISTIC],
    "stimulus": [models.EXPONENTIAL],
}
_FLAT_ALPHA = 0.01  # stricter than usual, as the fit can put a step wherever the noise suggests
_NEAR_PLATEAU = 0.2  # a plateau is seen if the data come within this fraction of the change
_ON_SLOPE = 0.03  # a point is on the slope if it is this fraction of the change from both plateaus
_STEP = 0.1  # a curve is a step if every point is within this fraction of the change of a plateau
_NEAR_ZERO = 0.05  # of the initial level
_LAST_STIMULI = 3


@dataclass(frozen=True)
class Scale:
    """The values that a feature can take.

    Attributes
    ----------
    half
        For a fraction of animals over time, the level that defines the half-time. None if that is
        halfway between the curve's own plateaus.
    halves
        Whether the half-time is when the response has fallen to half of its start.
    """

    floor: float = -math.inf
    ceiling: float = math.inf
    half: float | None = None
    halves: bool = False

    def half_level(self, start: float) -> float | None:
        """Return the level that defines the half-time, if the curve's own end does not."""
        return start / 2 if self.halves else self.half


@dataclass(frozen=True, eq=False)
class Parameter:
    """An estimate and its 95% interval. Without an estimate, `low` and `high` are bounds.

    Attributes
    ----------
    linear, offset
        For comparisons: `offset` plus `linear` is the estimate, or its logarithm if `is_ratio`.
    """

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan
    linear: Linear | None = None
    offset: float = 0.0
    is_ratio: bool = False


class FittedCurve:
    """One feature of one group, with its fitted model."""

    def __init__(self, points: Points, kind: Kind, scale: Scale, fit: Fit) -> None:
        self.points, self.kind, self.scale, self.fit = points, kind, scale, fit
        levels = points.levels
        is_long = kind == "stimulus" and len(levels) >= 3 * _LAST_STIMULI
        self._first, self._last = levels[:1], levels[-_LAST_STIMULI if is_long else -1 :]
        self._residuals = points.y - fit.predict(points.x)
        self._progress = fit.progress(levels)
        self._is_rising = bool(fit.parameters[1] > fit.parameters[0])
        self._clusterings = points.clusterings()

    @property
    def model(self) -> str:
        """The name of the model, for the table."""
        return self.fit.model.name if self.responds else "flat"

    @property
    def clustered_by(self) -> str:
        """What the intervals take as independent: ``day``, ``plate``, ``unit`` or ``point``."""
        return next(iter(self._clusterings), "point")

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return the fitted response, which for a flat curve is the mean."""
        return self.fit.predict(x) if self.responds else np.full(len(x), self.points.y.mean())

    def estimated(self, linear: Linear, *, with_days: bool = True) -> Estimate:
        """Return a quantity with the error that the largest usable clusters give."""
        for name, clusters in self._clusterings.items():
            if (with_days or name != "day") and (estimate := linear.clustered(clusters)):
                return estimate
        df = len(self.points.x) - self.fit.model.count
        return linear.classical(self.fit.squares / df, df) if df > 0 else linear.classical()

    @cached_property
    def _noise(self) -> tuple[float, float, int]:
        """The sums of squares of a flat line and of the fit, and the degrees of freedom left.

        Each plate or day that has a series has its own level in both.
        """
        points = self.points
        series = [
            each for each in (points.unit, points.plate, points.day) if points.has_series(each)
        ]
        level = codes(series[0]) if series else np.zeros(len(points.x), int)

        def squares(values: np.ndarray) -> float:
            means = np.bincount(level, values) / np.bincount(level)
            return float(((values - means[level]) ** 2).sum())

        return (
            squares(points.y),
            squares(self._residuals),
            len(level) - level.max() - self.fit.model.count,
        )

    def _is_worse(self, extra_squares: float, parameters: int, alpha: float) -> bool:
        """Return whether a simpler curve fits significantly worse, by the F-test."""
        _, squares, df = self._noise
        if df < 1:
            return False
        return extra_squares / parameters > squares / df * scipy.special.fdtri(
            parameters, df, 1 - alpha
        )

    @cached_property
    def responds(self) -> bool:
        """Whether the response changes along x."""
        flat, fitted, _ = self._noise
        if flat <= 1e-20 * (self.points.y**2).sum():
            return False
        if not self._is_worse(flat - fitted, self.fit.model.count - 1, _FLAT_ALPHA):
            return False
        # Plates that drift each their own way pass the F-test too, so they must agree as well.
        progress = self.fit.progress(self.points.x)
        line = Linear(
            np.column_stack([np.ones_like(progress), progress]), self.points.y, np.r_[0, 1.0]
        )
        agreement = self.estimated(line, with_days=False)
        return not (agreement.df > 2.5 and agreement.error and agreement.p > 0.05)

    @cached_property
    def is_irregular(self) -> bool:
        """Whether the response differs between values of x although it follows no curve."""
        points = self.points
        sizes = np.unique(points.x, return_counts=True)[1]
        if self.responds or sizes.min() < 2:
            return False
        level = codes(points.x)
        means = np.bincount(level, points.y) / sizes
        between = sizes @ (means - points.y.mean()) ** 2 / (len(sizes) - 1)
        df = len(level) - len(sizes)
        within = ((points.y - means[level]) ** 2).sum() / df
        critical = scipy.special.fdtri(len(sizes) - 1, df, 1 - _FLAT_ALPHA)
        return bool(np.ptp(points.y) and between > within * critical)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """The most extreme start and end that the feature's scale allows."""
        limits = self.scale.floor, self.scale.ceiling
        return limits if self._is_rising else limits[::-1]

    @cached_property
    def _is_inside(self) -> list[bool]:
        """Whether the profile of the sum of squares puts the midpoint inside each end of x."""
        fit = self.fit
        sides = (fit.parameters[2] > fit.edges[0], fit.parameters[2] < fit.edges[1])
        return [
            bool(is_inside and self._is_worse(squares - fit.squares, 1, 0.05))
            for is_inside, squares in zip(sides, fit.edge_squares, strict=True)
        ]

    @cached_property
    def _is_seen(self) -> list[bool]:
        """Whether the data show the plateau at the start, and that at the end."""
        first, second, *_, next_to_last, last = self._progress
        has_zero = self.fit.model.is_logarithmic and self.points.levels[0] <= self.fit.model.origin
        return [
            bool(has_zero or (self._is_inside[0] and second < 0.5 and first < _NEAR_PLATEAU)),
            bool(self._is_inside[1] and next_to_last > 0.5 and last > 1 - _NEAR_PLATEAU),
        ]

    @property
    def shows_start(self) -> bool:
        """Whether the data show the plateau at the start."""
        return self._is_seen[0]

    @property
    def end_fraction(self) -> float:
        """The plateau at the end as a fraction of that at the start; NaN if it is not seen."""
        start, end = self.fit.parameters[:2]
        return end / start if self._is_seen[1] and start > 0 else math.nan

    @cached_property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """For each tested x, the p-values of a midpoint above it, and of one below it.

        They come from observed means, and hold wherever an unseen plateau lies.
        """
        return self._sides(with_days=False)

    def _sides(self, *, with_days: bool) -> tuple[np.ndarray, np.ndarray]:
        levels = self.points.levels
        start = self.points.y[self.points.x == levels[0]].mean()
        half = self.scale.half_level(start)
        above, below = np.ones((2, len(levels)))
        if self.scale.half is None and not self.responds:
            return above, below
        direction = 1 if (self._is_rising if half is None else start < half) else -1

        def p_beyond(x: float, ends: Sequence[np.ndarray | float], sign: int) -> float:
            """Test the mean at x against the average of two ends: observed means, or numbers."""
            known = sum(end for end in ends if not isinstance(end, np.ndarray))
            if not math.isfinite(known):
                return 1
            observed = [(-0.5, end) for end in ends if isinstance(end, np.ndarray)]
            linear = self.points.mean_contrast((1, np.array([x])), *observed)
            found = self.estimated(linear, with_days=with_days)
            found = replace(found, value=found.value - known / 2)
            if sign * direction * found.value <= 0:
                return 1
            return found.p if found.error else 0

        earliest: list[np.ndarray | float] = [self._first, self._last]
        latest = list(earliest)
        if half is not None:
            earliest = latest = [self._first, 0.0] if self.scale.halves else [half, half]
        else:
            if not self._is_seen[0]:
                earliest[0] = self._limits[0]
            if not self._is_seen[1]:
                latest[1] = self._limits[1]
        for index, x in enumerate(levels):
            above[index], below[index] = p_beyond(x, earliest, -1), p_beyond(x, latest, 1)
        return above, below

    def _bounds(self, above: np.ndarray, below: np.ndarray) -> tuple[float, float]:
        """Return the tested values, from the origin, between which the midpoint lies, or NaN."""
        levels = self.points.levels - self.fit.model.origin
        before, after = levels[(above < 0.05) & (levels > 0)], levels[below < 0.05]
        high = after.min() if len(after) else math.nan
        before = before[~(before >= high)]
        return before.max() if len(before) else math.nan, high

    def _count_on_slope(self, parameters: np.ndarray) -> int:
        progress = self.fit.model.progress(parameters, self.points.levels)
        return int((abs(progress - 0.5) < 0.5 - _ON_SLOPE).sum())

    @cached_property
    def _resolved(self) -> np.ndarray:
        """The parameters for the delta method, which needs two tested values on the slope."""
        parameters = self.fit.parameters.copy()
        while self.fit.model.has_slope and self._count_on_slope(parameters) < 2:
            parameters[3] -= 0.1
        return parameters

    def _of_fit(self, function: Callable[[np.ndarray], float], *, is_ratio: bool) -> Parameter:
        """Return a function of the fitted parameters, which is a logarithm if `is_ratio`."""
        fit = self.fit
        span = abs(fit.parameters[1] - fit.parameters[0])
        steps = 1e-6 * np.array([span, span, np.exp(-fit.parameters[3]), 1])
        gradient = scipy.optimize.approx_fprime(self._resolved, function, steps)
        columns = fit.model.jacobian(self._resolved, self.points.x)
        linear = Linear(columns, self._residuals, gradient[: fit.model.count])
        found, value = self.estimated(linear), function(fit.parameters)
        numbers = np.array([value, *replace(found, value=value).interval])
        if is_ratio:
            numbers = np.exp(np.where(abs(numbers) < 100, numbers, np.nan))
        else:
            numbers = numbers.clip(self.scale.floor, self.scale.ceiling)
        estimate, low, high = numbers
        return Parameter(estimate, low, high, linear, value - found.value, is_ratio)

    def _mean(self, levels: np.ndarray) -> Parameter:
        linear = self.points.mean_contrast((1, levels))
        found = self.estimated(linear)
        low, high = found.interval
        if self.scale.floor <= found.value <= self.scale.ceiling:
            low, high = np.clip([low, high], self.scale.floor, self.scale.ceiling)
        return Parameter(found.value, low, high, linear)

    def _log_crossing(self, parameters: np.ndarray) -> float:
        """Return the logarithm of the x at which the curve is halfway, or at the scale's half."""
        start, end, u, log_slope = parameters
        model, half = self.fit.model, self.scale.half_level(start)
        if half is not None:
            progress = (half - start) / (end - start)
            z = scipy.optimize.brentq(lambda z: model.sigmoid(z) - progress, -40, 40, xtol=1e-14)
            u += z / np.exp(log_slope)
        return float(u if model.is_logarithmic else np.log(u))

    def _has_midpoint(self) -> bool:
        """Return whether the midpoint can be read off between tested values of x."""
        tested = self.points.levels
        first, last = self.fit.predict(tested[[0, -1]])
        half = self.scale.half_level(self.fit.parameters[0])
        if half is not None:
            earliest = self.fit.predict(tested[tested > 0][:1])[0]
            return bool((earliest - half) * (last - half) < 0)
        # An unseen plateau matters little if the data come more than halfway to its limit.
        is_near = [
            abs(limit - level) < abs(last - first)
            for limit, level in zip(self._limits, (first, last), strict=True)
        ]
        is_known = all(seen or near for seen, near in zip(self._is_seen, is_near, strict=True))
        return all(self._is_inside) and (is_known or self.kind == "stimulus")

    def _midpoint(self) -> Parameter:
        """Return the EC50, the half-time, or the half-life in stimuli."""
        if not (self.responds and self._has_midpoint()):
            return Parameter(math.nan, *self._bounds(*self.sides), is_ratio=True)
        if self.kind != "stimulus" and (abs(self._progress - 0.5) > 0.5 - _STEP).all():
            # The whole change lies between two tested values, and could be anywhere between them.
            index = np.diff(self._progress).argmax()
            before, after = self.points.levels[index : index + 2]
            middle = math.sqrt(before * after) if self.kind == "dose" else (before + after) / 2
            return Parameter(middle, *self._bounds(*self.sides), is_ratio=True)
        found = self._of_fit(self._log_crossing, is_ratio=True)
        is_firm = self.scale.half is not None or self.scale.halves or all(self._is_seen)
        if is_firm or self.kind == "stimulus":
            return found
        # The delta method overstates how far a poorly known plateau can move the midpoint.
        low, high = self._bounds(*self._sides(with_days=True))
        return replace(
            found,
            low=np.fmax(found.low, low) if low < found.estimate else found.low,
            high=np.fmin(found.high, high) if high > found.estimate else found.high,
        )

    def _plateau(self, index: int) -> Parameter:
        """Return the start or the end of a curve over dose; for an unseen one, a bound."""
        if self._is_seen[index]:
            return self._of_fit(lambda parameters: parameters[index], is_ratio=False)
        nearest = self._mean((self._first, self._last)[index])
        is_top = self._is_rising == bool(index)
        return Parameter(low=nearest.low) if is_top else Parameter(high=nearest.high)

    def _over_dose(self, ec50: Parameter) -> tuple[Parameter, ...]:
        if not self.responds:
            level = self._mean(self.points.levels)
            return ec50, Parameter(), Parameter(low=level.low), Parameter(high=level.high)
        hill = Parameter()
        if math.isfinite(ec50.estimate) and self._count_on_slope(self.fit.parameters) > 1:
            hill = self._of_fit(lambda parameters: parameters[3], is_ratio=True)
        top = int(self._is_rising)
        return ec50, hill, self._plateau(top), self._plateau(1 - top)

    def _over_stimuli(self, half_life: Parameter) -> tuple[Parameter, ...]:
        estimate, high, low = models.LOG_2 / np.array(
            [half_life.estimate, half_life.low, half_life.high]
        )
        linear = half_life.linear and replace(half_life.linear, gradient=-half_life.linear.gradient)
        rate = Parameter(
            estimate, low, high, linear, np.log(models.LOG_2) - half_life.offset, is_ratio=True
        )
        if not self.responds:
            return self._mean(self._first), self._mean(self._last), rate

        def level_at(x: np.ndarray) -> Parameter:
            predict = self.fit.model.predict
            return self._of_fit(lambda parameters: predict(parameters, x)[0], is_ratio=False)

        return level_at(self._first), level_at(self._last[-1:]), rate

    def _change(self) -> Parameter:
        linear = self.points.mean_contrast((1, self._last), (-1, self._first))
        found = self.estimated(linear)
        return Parameter(found.value, *found.interval, linear)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The `PARAMETERS` of its kind, and `CHANGE`."""
        midpoint = self._midpoint()
        if self.kind == "dose":
            found = self._over_dose(midpoint)
        elif self.kind == "time":
            found = midpoint, self._mean(self._first), self._mean(self._last)
        else:
            found = self._over_stimuli(midpoint)
        return dict(zip(PARAMETERS[self.kind], found, strict=True)) | {CHANGE: self._change()}


def fit_curves(groups: Sequence[Points], kind: Kind, scale: Scale) -> list[FittedCurve]:
    """Fit one feature of all groups, with the one model of its kind that fits them best."""
    limits = scale.floor, scale.ceiling
    candidates = []
    for model in _MODELS[kind]:
        curves = [
            FittedCurve(each, kind, scale, fit_model(model, each.x, each.y, limits))
            for each in groups
        ]
        # In linear time a curve may begin before the assay does, which would shift its midpoint.
        if model.is_logarithmic or not any(map(_is_under_way, curves)):
            candidates.append(curves)
    curves = min(candidates, key=lambda curves: sum(curve.fit.squares for curve in curves))
    if kind == "time" and scale.floor == 0 and scale.half is None and _fall_to_zero(curves):
        scale = replace(scale, halves=True)
        return [FittedCurve(curve.points, kind, scale, curve.fit) for curve in curves]
    return curves


def _fall_to_zero(curves: Sequence[FittedCurve]) -> bool:
    """Return whether some curve falls by half, and none is seen to level off above zero."""
    responding = [curve for curve in curves if curve.responds]
    ends = [curve.fit.predict(curve.points.levels[[0, -1]]) for curve in responding]
    return (
        all(curve.shows_start for curve in responding)
        and any(last < first / 2 for first, last in ends)
        and not any(curve.end_fraction > _NEAR_ZERO for curve in responding)
    )


def _is_under_way(curve: FittedCurve) -> bool:
    return curve.responds and curve.fit.progress(curve.points.levels[:1])[0] > _NEAR_PLATEAU / 2


@dataclass(frozen=True)
class Contrast:
    """A parameter against the control's: their ratio or difference, its interval, and p."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


def contrast(name: str, curve: FittedCurve, control: FittedCurve, pairing: Pairing) -> Contrast:
    """Compare a parameter with the control's. A midpoint that is only bounded gives a bound."""
    own, other = curve.parameters[name], control.parameters[name]
    if own.linear and other.linear:
        found = pairing.difference(own.linear, other.linear)
        found = replace(found, value=found.value + own.offset - other.offset)
        numbers = np.array([found.value, *found.interval])
        if own.is_ratio:
            numbers = np.exp(np.where(abs(numbers) < 100, numbers, np.nan))
        value, low, high = numbers
        return Contrast(value, low, high, found.p)
    if name != MIDPOINTS[curve.kind] or not pairing.is_possible:
        return Contrast()
    # An intersection-union test: some tested x lies above one midpoint and below the other.
    _, here, there = np.intersect1d(curve.points.levels, control.points.levels, return_indices=True)
    later = np.maximum(curve.sides[0][here], control.sides[1][there])
    earlier = np.maximum(curve.sides[1][here], control.sides[0][there])
    p = min(later.min(initial=1), earlier.min(initial=1))
    ratios = own.estimate / other.estimate, own.low / other.high, own.high / other.low
    return Contrast(*ratios, p if p < 1 else math.nan)
