"""Pulses of light in a recording's brightness, and the kinds of pulse in a study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

Pulses = Sequence[tuple[float, float]]

TRAIN_GAP_S = 1.0
"""Flashes with less darkness than this between them are one stimulus."""
TAP_S = 1.0
"""Time series are aligned to a stimulus without a duration as to a pulse of this length."""
MAX_KINDS = 6

_SCALES_S = (0.0, 0.25, 1.0)
_SIGNIFICANCE = 7.0
_SHORTEST_S = 0.15
_FEWEST_FRAMES = 3
_LONGEST_SHORT_S = 20.0


@dataclass(frozen=True)
class FoundPulses:
    """Pulses in seconds; and the times of steps in brightness that belong to no pulse."""

    pulses: list[tuple[float, float]]
    is_darker: bool = False
    stray_steps_s: tuple[float, ...] = ()


@dataclass(frozen=True)
class PulseKind:
    """Pulses of about one length, and how much time around them is analysed."""

    name: str
    longest_s: float
    duration_s: float
    before_s: float
    after_s: float


def find_pulses(
    time_s: np.ndarray, brightness: np.ndarray, *, min_step: float = 0.01
) -> FoundPulses:
    """Find where the image turns abruptly brighter, or darker, and later changes back.

    Parameters
    ----------
    time_s, brightness
        (N,) the time and the mean grey level of each frame.
    min_step
        The smallest change that counts, as a fraction of the darker level.

    Examples
    --------
    >>> time_s = np.arange(300) / 10
    >>> find_pulses(time_s, np.where((time_s >= 5) & (time_s < 9), 120.0, 100.0)).pulses
    [(5.0, 9.0)]
    """
    known = np.isfinite(brightness) & np.isfinite(time_s)
    time_s, brightness = time_s[known], brightness[known]
    if len(time_s) < 20 or not (interval_s := np.median(np.diff(time_s))) > 0:
        return FoundPulses([])
    widths = sorted({max(round(scale_s / interval_s), 2) for scale_s in _SCALES_S})
    smoothed = median_filter(brightness, 3, mode="mirror")  # removes single odd frames, not steps
    frames, sizes = _steps(smoothed, widths, min_step)
    candidates = []
    for sign in (1, -1):
        pairs = _paired(sizes * sign)
        flashes = time_s[frames[pairs]].tolist()
        shortest_s = max(_SHORTEST_S, _FEWEST_FRAMES * interval_s) - interval_s / 2
        pulses = [(on, off) for on, off in joined_trains(flashes) if off - on >= shortest_s]
        stray = tuple(np.delete(time_s[frames], pairs.ravel()).tolist())
        candidates.append(FoundPulses(pulses, sign < 0, stray))
    # The gaps between pulses also form pairs, but leave more steps unpaired, or else last longer.
    return min(candidates, key=lambda each: (len(each.stray_steps_s), np.diff(each.pulses).sum()))


def _rises(values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Compare the `width` frames from each one on with those before it.

    Returns the differences beyond drift, the darker of the two levels, and the noise level.
    """
    sums = np.concatenate([[0], np.cumsum(np.pad(values, width, "symmetric"))])
    means = (sums[width:] - sums[:-width]) / width
    before, after = means[: len(values)], means[width : width + len(values)]
    rises = after - before - np.median(after - before)
    # Measured at the same time scale, the noise includes flicker and the worms' own movement.
    return rises, np.minimum(before, after), float(np.quantile(np.abs(rises), 0.68))


def _steps(values: np.ndarray, widths: list[int], min_step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the first frame after each abrupt step, and its size. Wide windows find faint ones."""
    found: dict[int, float] = {}
    is_taken = np.zeros(len(values), bool)
    fast_rises, _, jitter = _rises(values, widths[0])
    for width in (each for each in widths if 8 * each <= len(values)):
        rises, level, noise = _rises(values, width)
        size = np.abs(rises)
        threshold = np.maximum(_SIGNIFICANCE * noise, min_step * level + 0.25)
        candidates = np.flatnonzero(size > threshold)
        for frame in candidates[np.argsort(-size[candidates], kind="stable")].tolist():
            near, sign = slice(max(frame - width + 1, 0), frame + width), np.sign(rises[frame])
            if is_taken[near].any() or (sign * rises[near]).max() > size[frame]:
                continue
            # A shadow or a dimmer changes gradually, and goes on changing on either side.
            beside = sign * rises.take([frame - width, frame + width], mode="clip")
            # Only the narrowest window can tell a brief flash from a passing shadow.
            drift = (beside.clip(0) if width == widths[0] else np.abs(beside)).sum()
            sudden = (sign * fast_rises[near]).max() + 2 * jitter
            if drift < 0.3 * size[frame] + noise and sudden > 0.6 * size[frame]:
                found[frame], is_taken[frame] = rises[frame], True
    frames = np.array(sorted(found), int)
    return frames, np.array([found[frame] for frame in frames.tolist()])


def _paired(sizes: np.ndarray) -> np.ndarray:
    """Return (n, 2) indices of a rise and of the fall that reverses it."""
    pairs, start, height = [], None, 0.0
    for index, size in enumerate(sizes.tolist()):
        if size > 0 and (start is None or size > height / 2):
            start, height = index, size
        elif start is not None and -size > height / 2:
            if -size < 2 * height:
                pairs.append((start, index))
            start = None
    return np.array(pairs, int).reshape(-1, 2)


def joined_trains(pulses: Pulses) -> list[tuple[float, float]]:
    """Return the pulses in order, with those that overlap or nearly touch as one."""
    joined: list[tuple[float, float]] = []
    for start_s, end_s in sorted(pulses):
        if joined and start_s - joined[-1][1] < TRAIN_GAP_S:
            start_s, earlier_end_s = joined.pop()
            end_s = max(end_s, earlier_end_s)
        joined.append((float(start_s), float(end_s)))
    return joined


def with_durations(pulses: Pulses) -> list[tuple[float, float]]:
    """Return the pulses, with each tap lasting `TAP_S`."""
    return [(start_s, end_s if end_s > start_s else start_s + TAP_S) for start_s, end_s in pulses]


def room_around(pulses: Pulses, first_s: float, last_s: float) -> np.ndarray:
    """Return (P, 2) the seconds before and after each pulse that are nearest to it."""
    starts, ends = np.reshape(pulses, (-1, 2)).T
    halves = (starts[1:] - ends[:-1]) / 2
    before, after = [*starts[:1] - first_s, *halves], [*halves, *last_s - ends[-1:]]
    return np.column_stack([before, after])


def pulse_kinds(
    durations_s: np.ndarray, *, room_s: np.ndarray | None = None, around_s: float | None = None
) -> list[PulseKind]:
    """Group a study's pulses by their length, shortest first.

    Parameters
    ----------
    room_s
        (P, 2) from `room_around`. No window is longer than most of its pulses have room for.
    around_s
        The time before and after each pulse, in place of one that suits its length.

    Examples
    --------
    >>> [kind.name for kind in pulse_kinds(np.array([5, 5.04, 90]))]
    ['short', 'long']
    """
    ordered = np.sort(durations_s)
    groups = np.split(ordered, np.flatnonzero(ordered[1:] > 1.25 * ordered[:-1] + 0.15) + 1)
    if len(groups) > MAX_KINDS:
        is_short = ordered <= _LONGEST_SHORT_S
        groups = [each for each in (ordered[is_short], ordered[~is_short]) if len(each)]
    durations = [round(float(np.median(group)), 3) for group in groups]
    by_length = [f"{round(duration_s, 1):g}s" for duration_s in durations]
    names = {1: ["all"], 2: ["short", "long"]}.get(len(groups), by_length)
    kinds = []
    for name, group, duration_s in zip(names, groups, durations, strict=True):
        windows_s = np.clip([duration_s, 2 * duration_s], [5, 10], 30)
        if room_s is not None:
            room = np.median(room_s[(durations_s >= group[0]) & (durations_s <= group[-1])], axis=0)
            windows_s = np.minimum(windows_s, room.round(3).clip(min=TRAIN_GAP_S / 2))
        before_s, after_s = [around_s] * 2 if around_s else windows_s.tolist()
        kinds.append(PulseKind(name, float(group[-1]), duration_s, before_s, after_s))
    return kinds


def kind_of(durations_s: np.ndarray, kinds: Sequence[PulseKind]) -> np.ndarray:
    """Return the index of each pulse's kind."""
    return np.searchsorted([kind.longest_s for kind in kinds[:-1]], durations_s)
