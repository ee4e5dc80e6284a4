"""Resampling tracks at evenly spaced times (ticks), and the time windows of the features."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from undula.features.rows import Rows
from undula.model.errors import UndulaError
from undula.model.track import Flag, Track

# Video files round timestamps to the millisecond: up to this fraction of a frame interval.
_JITTER = 0.1
_LAG_TOLERANCE = 0.06
_MIN_BOUT_FPS = 1.8
_MAX_FPS = 10_000
_MAX_TICKS_PER_FRAME = 100
_MAX_SPARE_TICKS = 100_000


def _odd(count: int) -> int:
    return count | 1


@dataclass(frozen=True)
class Clock:
    """A frame rate, and how many rows each window of the features takes at that rate."""

    fps: float

    def __post_init__(self) -> None:
        if not 0 < self.fps <= _MAX_FPS:
            raise UndulaError(
                f"The frame rate is {self.fps}. Give --fps a number above 0, up to {_MAX_FPS}."
            )

    @property
    def gap(self) -> int:
        """The longest gap that is filled: a quarter of a second."""
        return round(self.fps / 4)

    @property
    def smoothing(self) -> int:
        """The window that smooths coordinates; 1 if it is too short to fit a cubic."""
        return _odd(self.gap) if self.gap > 3 else 1

    @property
    def lag(self) -> int:
        """The lag of derivatives: a third of a second."""
        return max(1, round(self.fps / 3))

    @property
    def lags_with_weights(self) -> list[tuple[int, float]]:
        """`lag` or, if that is far from a third of a second, the two lags on either side of it."""
        exact = self.fps / 3
        if exact < 1 or abs(self.lag / exact - 1) < _LAG_TOLERANCE:
            return [(self.lag, 1.0)]
        return [(math.floor(exact), 1 - exact % 1), (math.ceil(exact), exact % 1)]

    @property
    def sees_brief_bouts(self) -> bool:
        """Whether a reversal of one second spans about two frames or more."""
        return self.fps >= _MIN_BOUT_FPS

    @property
    def event_window(self) -> int:
        """The window that smooths a signal before it is divided into states: half a second."""
        return _odd(round(self.fps / 2))

    @property
    def turn_window(self) -> int:
        """The trailing window of turns: half a second, rounded down."""
        return _odd(math.floor(self.fps / 2))

    def rate_along(self, rows: Rows, lag: int | None = None) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from values (..., T) to their change per second, within each track."""
        lag = lag or self.lag
        ahead, behind = lag - lag // 2, lag // 2
        inside = (rows.index + ahead <= rows.last) & (rows.index - behind >= rows.first)
        factor = np.where(inside, self.fps / lag, np.nan)

        def rate(values: np.ndarray) -> np.ndarray:
            change = np.zeros_like(values)
            if len(rows) > lag:
                change[..., behind:-ahead] = values[..., lag:] - values[..., :-lag]
            return change * factor

        return rate


def on_even_clock(track: Track, clock: Clock | None) -> Track:
    """Return `track` with one row per tick of `clock`, and the ticks in place of frame numbers.

    Dropped frames become missing rows. Frames that fall between ticks are interpolated.
    """
    if clock is None or not np.isfinite(track.time_s).all():
        return track
    position = track.time_s.astype(np.float64) * clock.fps
    elapsed, start = position - position[0], round(position[0])
    consecutive = np.arange(len(track))
    if np.abs(elapsed - consecutive).max() <= _JITTER:
        return track if start == track.frame[0] else replace(track, frame=start + consecutive)
    if elapsed.max() > _MAX_TICKS_PER_FRAME * len(track) + _MAX_SPARE_TICKS:
        raise UndulaError(
            f"Track {track.id} has {len(track)} frames in {elapsed.max() / clock.fps:g} s, which "
            f"does not fit {clock.fps:g} frames per second. Give the true rate with --fps."
        )
    # Skip each frame whose timestamp is not later than all before it.
    rows = np.flatnonzero(np.append(True, elapsed[1:] > np.maximum.accumulate(elapsed)[:-1]))
    elapsed = elapsed[rows]
    on_ticks = np.abs(elapsed - np.rint(elapsed)).max() <= _JITTER
    ticks = np.arange(math.floor(elapsed[-1] + _JITTER) + 1)
    before = np.searchsorted(elapsed, ticks + _JITTER, side="right") - 1
    delay = ticks - elapsed[before]
    after = np.where(delay <= _JITTER, before, np.minimum(before + 1, len(rows) - 1))
    span = elapsed[after] - elapsed[before]
    fraction = np.divide(delay, span, out=np.zeros(len(ticks)), where=span > 0)
    fraction[span > (0 if on_ticks else max(clock.gap + 1, 2) + _JITTER)] = np.nan
    return _interpolated(track, start + ticks, clock, rows[before], rows[after], fraction)


def _interpolated(
    track: Track,
    ticks: np.ndarray,
    clock: Clock,
    before: np.ndarray,
    after: np.ndarray,
    fraction: np.ndarray,
) -> Track:
    def interpolate(values: np.ndarray) -> np.ndarray:
        weight = fraction.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return values[before] + weight * (values[after] - values[before])

    flags = track.flags[np.where(fraction > 0.5, after, before)]
    return replace(
        track,
        frame=ticks,
        time_s=ticks / clock.fps,
        centroid=interpolate(track.centroid),
        midline=interpolate(track.midline),
        width=interpolate(track.width),
        flags=np.where(np.isnan(fraction), np.uint16(Flag.NOT_SEEN), flags),
        quality=interpolate(track.quality),
        head_confidence=interpolate(track.head_confidence),
        silhouette=interpolate(track.silhouette),
        outline=None if track.outline is None else interpolate(track.outline),
    )
