"""Tierpsy's three labels: the motion mode, the food region and turning."""

import numpy as np

from undula.features.batch import Batch
from undula.features.rows import Rows, only, sums
from undula.model.series import Resolved
from undula.posture.kernel import kernel


def three_states(
    batch: Batch, signal: np.ndarray, *, inner: float, outer: float, least_rest_s: float
) -> np.ndarray:
    """Label rows +1, 0 or -1 by a signal in body lengths, with hysteresis.

    A rest is a lasting run within `inner` of zero. Between rests, each row takes the sign with
    which the signal was last beyond `outer`.
    """
    rows, size = batch.rows, batch.clock.event_window
    if batch.resolved < Resolved.RATES:
        # Frames that miss the wave catch its sway at random, so more of them must be averaged.
        size = 2 * size - 1
    known = ~np.isnan(signal)
    before, after, share = rows.neighbours(known)
    nearest = np.where(share <= 0.5, before, after)
    filled = only(rows.within_gap(known), signal[nearest])
    first, last = rows.window(size)
    whole = (first == rows.index - size // 2) & (sums(~np.isnan(filled), first, last) == size)
    level = only(whole, sums(filled, first, last) / size / batch.median_length)

    first, last = rows.runs_of(np.abs(level) < inner)
    rest = last - rows.reach(first) > least_rest_s * batch.clock.fps
    stretches = rows.cut(np.concatenate([first[rest], last[rest]]))
    witness = np.abs(level) > outer
    source = stretches.neighbours(witness)[0]
    labels = np.where(witness[source], np.sign(level[source]), 0)
    # A track that is briefer than the window shows no state, not a rest.
    lasts = (rows.total(whole) > 0)[rows.track]
    return only(lasts & known[nearest] & (np.abs(nearest - rows.index) <= size), labels)


def motion_mode(batch: Batch, signal: np.ndarray) -> np.ndarray:
    return three_states(batch, signal, inner=0.025, outer=0.05, least_rest_s=1 / 3)


def food_region(batch: Batch) -> np.ndarray:
    if batch.setting.food is None:
        return batch.rows.unknown()
    return three_states(batch, batch["dist_from_food_edge"], inner=0.5, outer=1, least_rest_s=1)


def _trailing_maximum(values: np.ndarray, rows: Rows, size: int) -> np.ndarray:
    result, covered = values.copy(), 1
    while covered < size:
        step = min(covered, size - covered)
        result[step:] = np.maximum(result[step:], result[:-step])
        covered += step
    return only(rows.index - rows.first >= size - 1, result)


def turn(batch: Batch) -> np.ndarray:
    rows, size = batch.rows, batch.clock.turn_window
    folding = -_trailing_maximum(batch["head_tail_distance"] / batch["major_axis"] - 1, rows, size)
    spin = _trailing_maximum(np.abs(batch["angular_velocity"]), rows, size)
    usable = rows.sizes >= batch.clock.lag
    for signal in (folding, spin):
        usable &= (rows.total(~np.isnan(signal)) > 3) | (rows.total(batch.has_midline) == 0)
        fill_by_spline(signal, rows.starts, rows.sizes)
    seed = (folding > 0.15) & (spin > 0.75)
    turning = np.zeros(len(rows), bool)
    for condition in (folding > 0.075, spin > 0.35):
        first, last = rows.runs_of(condition)
        first = rows.reach(first)
        seeded = (last > first) & (sums(seed, first, last) > 0)
        turning |= rows.paint(first[seeded], last[seeded])
    return only(usable[rows.track], turning)


@kernel
def fill_by_spline(values: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
    """Fill the inner gaps of each track with the not-a-knot cubic spline through its values.

    SciPy's ``CubicSpline`` gives the same, but importing it costs more than all the features.
    """
    at = np.empty(len(values), np.int64)
    upper, second = np.empty(len(values)), np.empty(len(values))
    for track in range(len(starts)):
        count = 0
        for row in range(starts[track], starts[track] + sizes[track]):
            if not np.isnan(values[row]):
                at[count] = row
                count += 1
        if count < 4 or at[count - 1] - at[0] < count:
            continue
        # Solve for the inner second derivatives, with the end conditions folded into the system.
        upper[0], second[0] = 0.0, 0.0
        for i in range(1, count - 1):
            left, right = float(at[i] - at[i - 1]), float(at[i + 1] - at[i])
            here = values[at[i]]
            bend = 6 * ((values[at[i + 1]] - here) / right - (here - values[at[i - 1]]) / left)
            below, middle, above = left, 2 * (left + right), right
            if i == 1:
                middle += left * (left + right) / right
                below, above = 0.0, right - left * left / right
            if i == count - 2:
                middle += right * (left + right) / left
                below, above = left - right * right / left, 0.0
            pivot = middle - below * upper[i - 1]
            upper[i], second[i] = above / pivot, (bend - below * second[i - 1]) / pivot
        for i in range(count - 3, 0, -1):
            second[i] -= upper[i] * second[i + 1]
        for end, inward in ((0, 1), (count - 1, -1)):
            near, far = end + inward, end + 2 * inward
            ratio = (at[end] - at[near]) / (at[near] - at[far])
            second[end] = second[near] + ratio * (second[near] - second[far])
        for i in range(count - 1):
            step = at[i + 1] - at[i]
            for row in range(at[i] + 1, at[i + 1]):
                b = (row - at[i]) / step
                a = 1 - b
                curve = a * (a * a - 1) * second[i] + b * (b * b - 1) * second[i + 1]
                values[row] = a * values[at[i]] + b * values[at[i + 1]] + curve * step * step / 6
