"""Labels for what the worm is doing, such as moving forwards, turning, roaming or lying still."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undula.features.batch import Batch, in_blocks
from undula.features.motion import centre
from undula.features.rows import Rows, means, nan_unless, sums
from undula.features.shape import silhouette
from undula.features.waves import bends
from undula.model.series import Resolved
from undula.model.track import Flag
from undula.posture.angles import as_complex
from undula.posture.kernel import kernel

_MIN_REVERSAL_LENGTHS, _ADVANCE_LENGTHS_S = 0.05, 0.025
_OMEGA_START_LENGTHS, _OMEGA_DEPTH_LENGTHS = 0.5, 0.4
_OMEGA_S = (0.3, 15.0)
_PIROUETTE_GAP_S = 6.0
_STATE_WINDOW_S = 10.0
_ROAMING_LENGTHS = 0.5
_MIN_STILL_S = 3.0
_STILL_LENGTHS, _STILL_RADIANS = 0.03, 0.1
_TRUNK_BENDS = slice(3, 7)  # Their chords span the points 12 to 40.


def three_states(
    batch: Batch, signal: np.ndarray, *, inner: float, outer: float, min_rest_s: float
) -> np.ndarray:
    """Label rows +1, 0 or -1 by a signal in body lengths, with hysteresis.

    A rest (0) is a run of over `min_rest_s` within `inner` of zero. Between rests, each row takes
    the sign that the signal had when it was last beyond `outer`.
    """
    rows, size = batch.rows, batch.clock.event_window
    if batch.resolved < Resolved.RATES:
        # Frames that are far apart sample the sideways swing at random, so average more of them.
        size = 2 * size - 1
    known = ~np.isnan(signal)
    before, after, fraction = rows.neighbours(known)
    nearest = np.where(fraction <= 0.5, before, after)
    filled = nan_unless(rows.within_gap(known), signal[nearest])
    first, last = rows.window(size)
    whole = (first == rows.index - size // 2) & (sums(~np.isnan(filled), first, last) == size)
    level = nan_unless(whole, sums(filled, first, last) / size / batch.median_length)

    first, last = rows.runs_of(np.abs(level) < inner)
    rest = last - rows.row_before(first) > min_rest_s * batch.clock.fps
    segments = rows.split(np.concatenate([first[rest], last[rest]]))
    is_clear = np.abs(level) > outer
    source = segments.neighbours(is_clear)[0]
    labels = np.where(is_clear[source], np.sign(level[source]), 0)
    # A track that is shorter than the window gets NaN, not a rest.
    long_enough = (rows.total(whole) > 0)[rows.track]
    return nan_unless(long_enough & known[nearest] & (np.abs(nearest - rows.index) <= size), labels)


def motion_mode(batch: Batch, signal: np.ndarray) -> np.ndarray:
    return three_states(batch, signal, inner=0.025, outer=0.05, min_rest_s=1 / 3)


def food_region(batch: Batch) -> np.ndarray:
    if batch.context.food is None:
        return batch.rows.all_nan()
    return three_states(batch, batch["dist_from_food_edge"], inner=0.5, outer=1, min_rest_s=1)


def _trailing_maximum(values: np.ndarray, rows: Rows, size: int) -> np.ndarray:
    windows = sliding_window_view(np.pad(values, (size - 1, 0)), len(values))
    return nan_unless(rows.index - rows.first >= size - 1, windows.max(axis=0))


def turn(batch: Batch) -> np.ndarray:
    """Return Tierpsy's label of turns: the body folds or rotates, and at some point does both."""
    rows, size = batch.rows, batch.clock.turn_window
    folding = -_trailing_maximum(batch["head_tail_distance"] / batch["major_axis"] - 1, rows, size)
    rotation = _trailing_maximum(np.abs(batch["angular_velocity"]), rows, size)
    usable = rows.sizes >= batch.clock.lag
    for signal in (folding, rotation):
        usable &= (rows.total(~np.isnan(signal)) > 3) | (rows.total(batch.has_midline) == 0)
        fill_by_spline(signal, rows.starts, rows.sizes)
    seed = (folding > 0.15) & (rotation > 0.75)
    turning = np.zeros(len(rows), bool)
    for condition in (folding > 0.075, rotation > 0.35):
        first, last = rows.runs_of(condition)
        first = rows.row_before(first)
        seeded = (last > first) & (sums(seed, first, last) > 0)
        turning |= rows.in_ranges(first[seeded], last[seeded])
    return nan_unless(usable[rows.track], turning)


@kernel
def fill_by_spline(values: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
    """Fill the inner gaps of each track with the not-a-knot cubic spline through its values.

    SciPy's ``CubicSpline`` gives the same values, but takes 80 times as long on tracks of 250
    frames, because it needs a call for each track.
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


def coiled(batch: Batch) -> np.ndarray:
    if not batch.context.coils_flagged:
        return batch.rows.all_nan()
    coil = batch.flagged(Flag.COILED)
    hidden = Flag.NOT_SEEN | Flag.TOUCHING | Flag.AT_EDGE | Flag.TOO_SMALL | Flag.STAGE_MOVING
    return nan_unless(coil | batch.has_midline | ~batch.flagged(hidden), coil)


def sliding_speed(batch: Batch) -> np.ndarray:
    """Return how fast the body slides along itself. Its sign is also right in turns."""

    def advance(early: np.ndarray, late: np.ndarray) -> np.ndarray:
        early, late = as_complex(early), as_complex(late)
        headward = -np.diff(early + late)
        shift = late - early
        along = ((shift[:, 1:] + shift[:, :-1]) * headward.conj()).real / 2
        return along.sum(axis=1) / np.abs(headward).sum(axis=1)

    rows, points = batch.rows, batch.midline[:, 8:41:4]
    if len(rows) < 2:
        return rows.all_nan()
    steps = np.append(np.nan, in_blocks(advance, points[:-1], points[1:]))
    steps = nan_unless(~rows.is_track_start, steps)
    first, last = rows.window(batch.clock.lag + 1)
    return nan_unless(batch.has_midline, means(steps, first + 1, last) * batch.clock.fps)


def reversal(batch: Batch) -> np.ndarray:
    rows, speed = batch.rows, batch["sliding_speed"]
    if not batch.clock.sees_brief_bouts:
        return rows.all_nan()
    mode = motion_mode(batch, speed)
    # The mode is smoothed over half a second, which would merge two reversals around a brief
    # advance.
    first, last = rows.runs_of((mode == -1) & ~(speed > _ADVANCE_LENGTHS_S * batch.median_length))
    distance = -sums(speed, first, last) / batch.clock.fps
    far = distance >= _MIN_REVERSAL_LENGTHS * batch.median_length[first]
    return nan_unless(~np.isnan(mode), rows.in_ranges(first[far], last[far]))


def omega_turn(batch: Batch) -> np.ndarray:
    rows, clock = batch.rows, batch.clock
    end_distance = batch["head_tail_distance"] / batch.median_length
    # A coil often has no midline. Its head and tail then count as touching.
    closed = batch.flagged(Flag.COILED) & ~batch.has_midline & ~np.isnan(batch.median_length)
    end_distance = rows.fill_gaps(np.where(closed, 0, end_distance), clock.event_window)
    # Other trackers do not flag coils. A gap with a deep bend on both sides is part of one turn.
    across = rows.fill_gaps(end_distance, _OMEGA_S[1] * clock.fps)
    before, after, _ = rows.neighbours(~np.isnan(end_distance))
    folded = np.maximum(across[before], across[after]) < _OMEGA_START_LENGTHS
    end_distance = np.where(folded, across, end_distance)
    first, last = rows.runs_of((end_distance < _OMEGA_START_LENGTHS) & (batch["reversal"] != 1))
    duration = (last - first + 1) / clock.fps
    deep = sums(end_distance < _OMEGA_DEPTH_LENGTHS, first, last) > 0
    turned = deep & (duration >= _OMEGA_S[0]) & (duration <= _OMEGA_S[1])
    return nan_unless(~np.isnan(end_distance), rows.in_ranges(first[turned], last[turned]))


def pirouette(batch: Batch) -> np.ndarray:
    rows, reversals, omegas = batch.rows, batch["reversal"], batch["omega_turn"]
    if not batch.clock.sees_brief_bouts:
        return rows.all_nan()
    turning = (reversals == 1) | (omegas == 1)
    first, last = rows.runs_of(rows.within_gap(turning, _PIROUETTE_GAP_S * batch.clock.fps))
    onsets = np.zeros(len(rows))
    for kind in (reversals, omegas):
        onsets[rows.runs_of(kind == 1)[0]] += 1
    several = sums(onsets, first, last) >= 2
    inside = rows.in_ranges(first[several], last[several])
    return nan_unless(inside | ~np.isnan(reversals) | ~np.isnan(omegas), inside)


def roaming(batch: Batch) -> np.ndarray:
    rows, position = batch.rows, centre(batch, "centroid")
    steps = max(1, round(_STATE_WINDOW_S * batch.clock.fps))
    first, last = rows.window(steps + 1)
    path = rows.fill_gaps(position, steps // 2)
    progress = np.abs(path[last] - path[first]) / batch.body_size
    known = (last - first == steps) & ~np.isnan(progress) & ~np.isnan(position)
    per_window = progress * _STATE_WINDOW_S * batch.clock.fps / steps
    return nan_unless(known, per_window > _ROAMING_LENGTHS)


def _stillness_window(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    return batch.rows.window(max(2, round(_STATE_WINDOW_S * batch.clock.fps)))


def _rolling_std(batch: Batch, values: np.ndarray) -> np.ndarray:
    """Return the standard deviation in a window around each row, if enough `values` are known."""
    first, last = _stillness_window(batch)
    values = values - batch.rows.interpolate(values)[batch.rows.first]
    variance = means(np.abs(values) ** 2, first, last) - np.abs(means(values, first, last)) ** 2
    observed = sums(~np.isnan(values), first, last) >= max(2, _MIN_STILL_S * batch.clock.fps)
    return nan_unless(observed, np.sqrt(np.maximum(variance, 0)))


def immobile(batch: Batch) -> np.ndarray:
    position, size = centre(batch, "centroid"), batch.body_size
    # Judge by the trunk only, since a paralysed worm may still move its nose.
    drift = _rolling_std(batch, centre(batch, "midbody")) / size
    trunk_angles = bends(batch).T[_TRUNK_BENDS]
    bending = np.mean([_rolling_std(batch, angle) for angle in trunk_angles], axis=0)
    trunk_moves = (drift > _STILL_LENGTHS) | (bending > _STILL_RADIANS)
    # Without midlines, thrashing on the spot shows as changes in the silhouette's width.
    flexing = _rolling_std(batch, silhouette(batch)["box_width"])
    change = np.fmax(_rolling_std(batch, position), flexing) / size
    has_midlines = ~np.isnan(drift) & (means(batch.has_midline, *_stillness_window(batch)) > 0.5)
    moves = np.where(has_midlines, trunk_moves, change > _STILL_LENGTHS)
    return nan_unless(~np.isnan(change) & ~np.isnan(position), ~moves)


def head_movement(batch: Batch) -> np.ndarray:
    return nan_unless(batch.has_midline, _rolling_std(batch, bends(batch)[:, 0]))
