"""Signs of which end of a worm is its head, as log odds that the first end is."""

import json
from functools import cache
from importlib.resources import files

import numpy as np

from undula.posture.angles import as_complex, bend_angles
from undula.posture.polyline import lengths
from undula.posture.sampling import wave_sampling
from undula.tracking.detection.shapes import TRUNK
from undula.tracking.gaps import usual_step_s

AHEAD, DISTANCE, FIRST_SWING, LAST_SWING, SWINGING_S = range(5)
"""Columns of `movements`."""

_END_POINTS = 16
# Blur leaves a worm as wide near its tips as in the middle, and its looks then say little. They
# count in full from this much narrowing on.
_NEAR_TIPS, _SHARP_NARROWING, _LEAST_TRUST = np.r_[2:6, -6:-2], 0.22, 0.1
_MOST_LOOKS_ODDS = 9.0

_WAVE_S, _SWING_S = 0.07, 0.25
_LONGEST_SWING_S = 0.7
# Bends change by this many radians, and a still worm moves this many lengths, through noise alone.
_JITTER, _NOISE_LENGTHS = 0.05, 0.2
# A short move may be a reversal, as one in six are. Few worms back up for several lengths.
_SHORT_MOVE_ODDS, _LONG_MOVE_ODDS, _LONG_MOVE_LENGTHS = 1.5, 3.5, 4.5
_CLEAR_DIRECTION = 0.4
_SWING_ODDS, _CLEAR_SWING = 1.5, 0.3


def sum_by_part(values: np.ndarray, part: np.ndarray, parts: int) -> np.ndarray:
    """Sum the rows of `values` within each of `parts`; `part` does not decrease."""
    sums = np.zeros((parts, *values.shape[1:]))
    if len(values):
        firsts = np.flatnonzero(np.diff(part, prepend=-1))
        sums[part[firsts]] = np.add.reduceat(values, firsts, dtype=float)
    return sums


def relative_to_trunk(profiles: np.ndarray) -> np.ndarray:
    """Return `profiles` (n, 49, 2) of width and shade, with the trunk's as 1."""
    return profiles / (profiles[:, TRUNK].mean(axis=1, keepdims=True) + 1e-9)


def looks_inputs(profiles: np.ndarray, length_px: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return what the network sees of mean `profiles` (n, 49, 2), each of so many `frames`."""
    relative = relative_to_trunk(profiles)
    ends = np.hstack([relative[:, :_END_POINTS], relative[:, ::-1][:, :_END_POINTS]])
    width_px = profiles[:, TRUNK, 0].mean(axis=1)
    sizes = np.log1p(length_px), np.log1p(width_px), np.maximum(frames, 1) ** -0.5
    return np.column_stack([ends.reshape(len(ends), -1), *sizes])


@cache
def _network() -> list[np.ndarray]:
    """Return the weights that ``scripts/fit_heads.py`` fitted on simulated worms."""
    stored = json.loads(files("undula.tracking").joinpath("head_looks.json").read_bytes())
    return [np.array(stored[name]) for name in ("hidden", "bias", "output")]


def looks_odds(profiles: np.ndarray, length_px: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Judge by how the ends taper and fade: a head is blunt, and a tail runs out to a point."""
    hidden, bias, output = _network()
    first, last = (
        np.tanh(looks_inputs(each, length_px, frames) @ hidden + bias) @ output
        for each in (profiles, profiles[:, ::-1])
    )
    narrowing = 1 - relative_to_trunk(profiles)[:, _NEAR_TIPS, 0].mean(axis=1)
    trust = np.clip(narrowing / _SHARP_NARROWING, 0, 1) ** 2
    odds = np.clip((first - last) / 2, -_MOST_LOOKS_ODDS, _MOST_LOOKS_ODDS)
    return odds * np.maximum(trust, _LEAST_TRUST)


def movements(midline: np.ndarray, time_s: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Return for each part the sums that `movement_odds` needs.

    `midline` (n, 49, 2) lies on the plate, and starts at the same end throughout each `part`.
    """
    parts = part[-1] + 1
    sums = np.zeros((parts, 5))
    if len(midline) < 2:
        return sums
    step_s = usual_step_s(time_s)
    angles = bend_angles(midline, arm=4, step=4)

    def pairs(seconds: float) -> tuple[np.ndarray, int]:
        """Return the rows that are followed, without a break, by one about `seconds` later."""
        lag = max(round(seconds / step_s), 1)
        unbroken = time_s[lag:] - time_s[:-lag] < (lag + 0.5) * step_s
        return np.flatnonzero(unbroken & (part[lag:] == part[:-lag])), lag

    centre = midline[:, ::4].mean(axis=1)
    if wave_sampling(midline, np.ones(len(midline), bool), centre, 1 / step_s).is_undersampled:
        rows, advance = np.arange(len(midline)), _travel(midline, centre)
    else:
        rows, lag = pairs(_WAVE_S)
        advance = _wave_advance(angles[rows], angles[rows + lag]) / lag
    # Noise adds to the distance but not to the direction, so a still worm says nothing.
    sums[:, [AHEAD, DISTANCE]] = sum_by_part(np.c_[advance, abs(advance)], part[rows], parts)
    if step_s < _LONGEST_SWING_S:
        rows, lag = pairs(_SWING_S)
        swings = abs(angles[rows + lag] - angles[rows])[:, [0, -1]] + _JITTER
        sums[:, FIRST_SWING:] = step_s * sum_by_part(
            np.c_[swings, np.ones(len(rows))], part[rows], parts
        )
    return sums


def movement_odds(sums: np.ndarray) -> np.ndarray:
    """Judge by `movements`: a worm mostly goes head first, and its head swings more."""
    ahead, distance, first_swing, last_swing, swinging_s = sums.T
    far = np.tanh(distance / _LONG_MOVE_LENGTHS)
    weight = _SHORT_MOVE_ODDS + (_LONG_MOVE_ODDS - _SHORT_MOVE_ODDS) * far
    direction = ahead / (distance + _NOISE_LENGTHS)
    swing = np.log((first_swing + 1e-9) / (last_swing + 1e-9)) * swinging_s / (swinging_s + 1)
    return weight * np.tanh(direction / _CLEAR_DIRECTION) + _SWING_ODDS * np.tanh(
        swing / _CLEAR_SWING
    )


def _wave_advance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return how far the pattern of bends moved towards the last end, in body lengths."""
    middle = (before + after) / 2
    slope = (middle[:, 2:] - middle[:, :-2]) * 6
    return -((after - before)[:, 1:-1] * slope).sum(axis=1) / ((slope**2).sum(axis=1) + 3)


def _travel(midline: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return how far each midline moves towards its first end, in body lengths.

    It is compared with the places before and after it, so the other midlines' ends do not matter.
    """
    axis = as_complex(midline[:, 4] - midline[:, -5])
    return (np.gradient(as_complex(centre)) * axis.conj()).real / lengths(midline[:, ::4]) ** 2
