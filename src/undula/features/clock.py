"""An even clock for tracks, and the windows in time that the features use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from undula.features.rows import Rows
from undula.model.errors import UndulaError
from undula.model.track import Flag, Track

# Containers round timestamps to the millisecond, which is up to this share of a fast frame.
_JITTER = 0.1
_LAG_TOLERANCE = 0.06
_LEAST_BOUT_FPS = 1.8
_MOST_FPS = 10_000
_MOST_TICKS_PER_FRAME = 100
_MOST_SPARE_TICKS = 100_000


def _odd(count: int) -> int:
    return count | 1


@dataclass(frozen=True)
class Clock:
    """A frame rate, and how many rows each window of the features takes at that rate."""

    fps: float

    def __post_init__(self) -> None:
        if not 0 < self.fps <= _MOST_FPS:
            raise UndulaError(
                f"The frame rate is {self.fps}. Give --fps a number above 0, up to {_MOST_FPS}."
            )

    @property
    def gap(self) -> int:
        """The longest gap that is filled: a quarter of a second."""
        return round(self.fps / 4)

    @property
    def smoothing(self) -> int:
        """The window that smooths coordinates; 1 when it is too short for a cubic."""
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
        """Whether a reversal of a second has two frames or so, and is not missed."""
        return self.fps >= _LEAST_BOUT_FPS

    @property
    def event_window(self) -> int:
        """The window that smooths a signal before it is cut into states: half a second."""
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
    counted = np.arange(len(track))
    if np.abs(elapsed - counted).max() <= _JITTER:
        return track if start == track.frame[0] else replace(track, frame=start + counted)
    if elapsed.max() > _MOST_TICKS_PER_FRAME * len(track) + _MOST_SPARE_TICKS:
        raise UndulaError(
            f"Track {track.id} has {len(track)} frames in {elapsed.max() / clock.fps:g} s, which "
            f"does not fit {clock.fps:g} frames per second. Give the true rate with --fps."
        )
    # Of frames with one timestamp, or whose clock stepped back, the first counts.
    rows = np.flatnonzero(np.append(True, elapsed[1:] > np.maximum.accumulate(elapsed)[:-1]))
    elapsed = elapsed[rows]
    on_ticks = np.abs(elapsed - np.rint(elapsed)).max() <= _JITTER
    ticks = np.arange(math.floor(elapsed[-1] + _JITTER) + 1)
    before = np.searchsorted(elapsed, ticks + _JITTER, side="right") - 1
    late = ticks - elapsed[before]
    after = np.where(late <= _JITTER, before, np.minimum(before + 1, len(rows) - 1))
    span = elapsed[after] - elapsed[before]
    share = np.divide(late, span, out=np.zeros(len(ticks)), where=span > 0)
    share[span > (0 if on_ticks else max(clock.gap + 1, 2) + _JITTER)] = np.nan
    return _interpolated(track, start + ticks, clock, rows[before], rows[after], share)


def _interpolated(
    track: Track,
    ticks: np.ndarray,
    clock: Clock,
    before: np.ndarray,
    after: np.ndarray,
    share: np.ndarray,
) -> Track:
    def mix(values: np.ndarray) -> np.ndarray:
        weight = share.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return values[before] + weight * (values[after] - values[before])

    flags = track.flags[np.where(share > 0.5, after, before)]
    return replace(
        track,
        frame=ticks,
        time_s=ticks / clock.fps,
        centroid=mix(track.centroid),
        midline=mix(track.midline),
        width=mix(track.width),
        flags=np.where(np.isnan(share), np.uint16(Flag.NOT_SEEN), flags),
        quality=mix(track.quality),
        head_confidence=mix(track.head_confidence),
        silhouette=mix(track.silhouette),
        outline=None if track.outline is None else mix(track.outline),
    )
