"""Speed and sinusoidal amplitude, frame by frame, by the definitions of the feature catalogue."""

import math
from collections import deque

import numpy as np

from undula.features.clock import Clock
from undula.features.sinusoid import MOVING_UM_S, is_sinusoidal
from undula.model.track import Flag
from undula.posture.hull import convex_hull, smallest_rectangle
from undula.tracking.follower.following import Observation


def amplitude_of(midline: np.ndarray) -> float:
    """Return the width of the smallest rectangle around a midline; NaN if not sinusoidal."""
    width = smallest_rectangle(convex_hull(midline))[1]
    return width if is_sinusoidal(midline[None])[0] else math.nan


class OnlineFeatures:
    """Measures one worm, and keeps running means.

    The stage moves when the worm runs, so leaving its moves out would make the worm seem slow.
    Speed is therefore measured across a move, and weighted by the move's duration.

    Parameters
    ----------
    as_paper
        Take the speed from successive frames at rest, and the amplitude wherever it is not zero.

    Attributes
    ----------
    speed_px_s
        The last speed that could be measured.
    """

    def __init__(self, um_per_px: float, fps: float, *, as_paper: bool) -> None:
        self._scale, self._as_paper, self.speed_px_s = um_per_px, as_paper, 0.0
        self._lag_s = 0.0 if as_paper else (Clock(fps).lag - 0.5) / fps
        self._recent: deque[tuple[float, np.ndarray]] = deque()
        self._sums, self._weights = [0.0] * 3, [0.0] * 3

    def measure(
        self, observation: Observation, origin: np.ndarray, time_s: float
    ) -> tuple[float, float, float, float]:
        """Return speed, amplitude, length and area in micrometres; NaN where there is none."""
        recent, scale = self._recent, self._scale
        if observation.centre is None or observation.flags not in (Flag(0), Flag.COILED):
            if self._as_paper or observation.flags != Flag.STAGE_MOVING:
                recent.clear()
            return math.nan, math.nan, math.nan, math.nan
        position, area = observation.centre + origin, float(observation.blob["area"][0]) * scale**2
        speed = amplitude = math.nan
        while len(recent) > 1 and time_s - recent[1][0] > self._lag_s:
            recent.popleft()
        if recent and (elapsed_s := time_s - recent[0][0]) > self._lag_s:
            self.speed_px_s = math.dist(recent[0][1], position) / elapsed_s
            speed = self.speed_px_s * scale
        if observation.midline is not None and speed > (0 if self._as_paper else MOVING_UM_S):
            amplitude = amplitude_of(observation.midline) * scale
        moving_speed = speed if speed > MOVING_UM_S else math.nan
        for index, value in enumerate((moving_speed, amplitude, area)):
            if recent and not math.isnan(value):
                weight = time_s - recent[-1][0]
                self._sums[index] += value * weight
                self._weights[index] += weight
        recent.append((time_s, position))
        return speed, amplitude, observation.length * scale, area

    @property
    def means(self) -> dict[str, float]:
        """The means so far, by feature name."""
        speed, amplitude, area = (
            total / weight if weight else math.nan
            for total, weight in zip(self._sums, self._weights, strict=True)
        )
        return {
            "moving_speed_mean": speed,
            "moving_speed_per_area": speed / area,
            "sinusoidal_amplitude_mean": amplitude,
            "sinusoidal_amplitude_per_area": amplitude / area,
        }
