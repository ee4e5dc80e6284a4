"""The sigmoid and exponential curves, and their least-squares fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from undula.stats.grouping import codes

LOG_2 = float(np.log(2))

# No data can show that a curve goes from 1% to 99% of its change between two adjacent points.
_MAX_STEP = 2 * np.log(99)
_SHORTEST_HALF_LIFE = 0.25  # in stimuli; a faster decay is over by the second stimulus
_MIDPOINTS, _SLOPES = 33, 10  # the size of the grid of starting values


def _weibull(z: np.ndarray) -> np.ndarray:
    return -np.expm1(-LOG_2 * np.exp(np.minimum(z, 30)))


def _logistic(z: np.ndarray) -> np.ndarray:
    return scipy.special.expit(z)


@dataclass(frozen=True)
class Model:
    """The curve ``start + (end - start) * sigmoid(slope * (u - midpoint))``; u is x or log(x).

    Its parameters are in the order start, end, midpoint, log(slope). Without `has_slope`, the
    slope is 1. `origin` is the x at which a logarithmic curve starts.
    """

    name: str
    sigmoid: Callable[[np.ndarray], np.ndarray]
    is_logarithmic: bool = True
    has_slope: bool = True
    origin: float = 0

    @property
    def count(self) -> int:
        """How many parameters are estimated."""
        return 4 if self.has_slope else 3

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """Return u. A logarithmic curve is at its start until x passes the origin."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x - self.origin, 0)) if self.is_logarithmic else x

    def progress(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the fraction of the change from start to end that has taken place at `x`."""
        return self.sigmoid(np.exp(parameters[3]) * (self.scaled(x) - parameters[2]))

    def predict(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the response at `x`."""
        start, end = parameters[:2]
        return start + (end - start) * self.progress(parameters, x)

    def jacobian(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return (x, count), the derivatives of the response by the parameters."""
        start, end, midpoint, log_slope = parameters
        z = np.clip(np.exp(log_slope) * (self.scaled(x) - midpoint), -700, 700)
        progress = self.sigmoid(z)
        by_z = (end - start) * (self.sigmoid(z + 1e-5) - self.sigmoid(z - 1e-5)) / 2e-5
        columns = [1 - progress, progress, -np.exp(log_slope) * by_z, z * by_z]
        return np.column_stack(columns[: self.count])


FOUR_PARAMETER = Model("four-parameter logistic", _logistic)
LOG_LOGISTIC = Model("log-logistic", _logistic)
WEIBULL = Model("Weibull", _weibull)
LOGISTIC = Model("logistic", _logistic, is_logarithmic=False)
EXPONENTIAL = Model("exponential", _weibull, has_slope=False, origin=1)


@dataclass(frozen=True, eq=False)
class Fit:
    """A model that was fitted to points.

    Attributes
    ----------
    squares
        The residual sum of squares.
    edge_squares
        The least such sum for a midpoint at or below the tested range, and at or above it.
    edges
        The tested range, as values of u.
    """

    model: Model
    parameters: np.ndarray
    squares: float
    edge_squares: tuple[float, float]
    edges: tuple[float, float]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return the fitted response at `x`."""
        return self.model.predict(self.parameters, x)

    def progress(self, x: np.ndarray) -> np.ndarray:
        """Return the fraction of the fitted change that has taken place at `x`."""
        return self.model.progress(self.parameters, x)


def fit_model(model: Model, x: np.ndarray, y: np.ndarray, limits: tuple[float, float]) -> Fit:
    """Fit by least squares, with both plateaus within `limits`, from the best point of a grid.

    Examples
    --------
    >>> dose = np.array([0, 1, 3, 10, 30, 100.0])
    >>> fit = fit_model(FOUR_PARAMETER, dose, 200 / (1 + dose / 8), (0, np.inf))
    >>> np.exp(fit.parameters[2]).round(2)
    np.float64(8.0)
    """
    level = codes(x)
    levels, counts = np.unique(x), np.bincount(level)
    means = np.bincount(level, y) / counts
    pure_error = float(((y - means[level]) ** 2).sum())
    # The solver's tolerances suit responses of the order of 1.
    centre, scale = means.mean(), np.ptp(means) or 1.0
    means, (floor, ceiling) = (means - centre) / scale, (np.array(limits) - centre) / scale

    u = model.scaled(levels)
    tested = u[np.isfinite(u)]
    first = tested[0] if model.has_slope else np.log(_SHORTEST_HALF_LIFE)
    last, span = tested[-1], tested[-1] - first
    log_slopes = np.zeros(1)
    if model.has_slope:
        log_slopes = np.linspace(-np.log(span), np.log(_MAX_STEP / np.diff(tested).min()), _SLOPES)
    beyond = span * np.array([0.05, 0.12, 0.25, 0.5])
    midpoints = np.r_[first - beyond[::-1], np.linspace(first, last, _MIDPOINTS), last + beyond]
    progress = model.sigmoid(np.exp(log_slopes)[:, None] * (u - midpoints[:, None, None]))
    start, end, squares = _best_plateaus(progress, means, counts, floor, ceiling)

    best = np.unravel_index(squares.argmin(), squares.shape)
    parameters = np.array([start[best], end[best], midpoints[best[0]], log_slopes[best[1]]])
    count, weights = model.count, np.sqrt(counts)
    lower = np.array([floor, floor, midpoints[0], log_slopes[0]])[:count]
    upper = np.array([ceiling, ceiling, midpoints[-1], log_slopes[-1]])[:count]

    def completed(free: np.ndarray) -> np.ndarray:
        return np.concatenate([free, parameters[count:]])

    solution = scipy.optimize.least_squares(
        lambda free: weights * (model.predict(completed(free), levels) - means),
        parameters[:count].clip(lower, upper),
        lambda free: weights[:, None] * model.jacobian(completed(free), levels),
        bounds=(lower, upper),
        ftol=1e-6,
        max_nfev=40,
    )
    parameters = completed(solution.x)
    parameters[:2] = (centre + scale * parameters[:2]).clip(*limits)
    profile = pure_error + scale**2 * squares.min(axis=1)
    return Fit(
        model,
        parameters,
        squares=pure_error + scale**2 * 2 * solution.cost,
        edge_squares=(profile[midpoints <= first].min(), profile[midpoints >= last].min()),
        edges=(first, last),
    )


def _best_plateaus(
    progress: np.ndarray, means: np.ndarray, counts: np.ndarray, floor: float, ceiling: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start, the end and the sum of squares for each curve of (..., levels) progress."""
    rest = 1 - progress
    rest_rest, rest_progress = (rest * rest) @ counts + 1e-12, (rest * progress) @ counts
    progress_progress = (progress * progress) @ counts + 1e-12
    rest_y, progress_y = rest @ (counts * means), progress @ (counts * means)
    determinant = np.maximum(rest_rest * progress_progress - rest_progress**2, 1e-18)
    start = (rest_y * progress_progress - progress_y * rest_progress) / determinant
    # Each plateau in turn is put within the limits, and the other is fitted to suit it.
    start = start.clip(floor, ceiling)
    end = ((progress_y - start * rest_progress) / progress_progress).clip(floor, ceiling)
    start = ((rest_y - end * rest_progress) / rest_rest).clip(floor, ceiling)
    residuals = start[..., None] * rest + end[..., None] * progress - means
    return start, end, residuals**2 @ counts
