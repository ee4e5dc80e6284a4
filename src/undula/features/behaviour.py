"""Labels for what the worm is doing: reversing, turning, coiling, roaming or lying still."""

import numpy as np

from undula.features.batch import Batch, in_blocks
from undula.features.motion import centre
from undula.features.rows import means, only, sums
from undula.features.shape import silhouette
from undula.features.states import motion_mode
from undula.features.waves import bends
from undula.model.track import Flag
from undula.posture.angles import as_complex

_LEAST_REVERSAL_LENGTHS, _ADVANCE_LENGTHS_S = 0.05, 0.025
_OMEGA_START_LENGTHS, _OMEGA_DEPTH_LENGTHS = 0.5, 0.4
_OMEGA_S = (0.3, 15.0)
_PIROUETTE_GAP_S = 6.0
_STATE_WINDOW_S = 10.0
_ROAMING_LENGTHS = 0.5
_LEAST_STILL_S = 3.0
_STILL_LENGTHS, _STILL_RADIANS = 0.03, 0.1
_TRUNK_BENDS = slice(3, 7)  # Their chords span the points 12 to 40.


def coiled(batch: Batch) -> np.ndarray:
    if not batch.setting.coils_flagged:
        return batch.rows.unknown()
    coil = batch.flagged(Flag.COILED)
    hidden = Flag.NOT_SEEN | Flag.TOUCHING | Flag.AT_EDGE | Flag.TOO_SMALL | Flag.STAGE_MOVING
    return only(coil | batch.has_midline | ~batch.flagged(hidden), coil)


def sliding_speed(batch: Batch) -> np.ndarray:
    """Return how fast the body slides along itself. Unlike ``speed``, its sign holds in turns."""

    def advance(early: np.ndarray, late: np.ndarray) -> np.ndarray:
        early, late = as_complex(early), as_complex(late)
        headward = -np.diff(early + late)
        shift = late - early
        along = ((shift[:, 1:] + shift[:, :-1]) * headward.conj()).real / 2
        return along.sum(axis=1) / np.abs(headward).sum(axis=1)

    rows, points = batch.rows, batch.midline[:, 8:41:4]
    if len(rows) < 2:
        return rows.unknown()
    steps = only(~rows.opens_track, np.append(np.nan, in_blocks(advance, points[:-1], points[1:])))
    first, last = rows.window(batch.clock.lag + 1)
    return only(batch.has_midline, means(steps, first + 1, last) * batch.clock.fps)


def reversal(batch: Batch) -> np.ndarray:
    rows, speed = batch.rows, batch["sliding_speed"]
    if not batch.clock.sees_brief_bouts:
        return rows.unknown()
    mode = motion_mode(batch, speed)
    # The mode is smoothed over half a second, which hides a brief advance between two reversals.
    first, last = rows.runs_of((mode == -1) & ~(speed > _ADVANCE_LENGTHS_S * batch.median_length))
    backed = -sums(speed, first, last) / batch.clock.fps
    far = backed >= _LEAST_REVERSAL_LENGTHS * batch.median_length[first]
    return only(~np.isnan(mode), rows.paint(first[far], last[far]))


def omega_turn(batch: Batch) -> np.ndarray:
    rows, clock = batch.rows, batch.clock
    opening = batch["head_tail_distance"] / batch.median_length
    # A coil often has no midline; it then counts as closed.
    closed = batch.flagged(Flag.COILED) & ~batch.has_midline & ~np.isnan(batch.median_length)
    opening = rows.bridge_short(np.where(closed, 0, opening), clock.event_window)
    # Other trackers leave a gap with no reason. One with a fold on both sides is the same turn.
    across = rows.bridge_short(opening, _OMEGA_S[1] * clock.fps)
    before, after, _ = rows.neighbours(~np.isnan(opening))
    folded = np.maximum(across[before], across[after]) < _OMEGA_START_LENGTHS
    opening = np.where(folded, across, opening)
    first, last = rows.runs_of((opening < _OMEGA_START_LENGTHS) & (batch["reversal"] != 1))
    duration = (last - first + 1) / clock.fps
    deep = sums(opening < _OMEGA_DEPTH_LENGTHS, first, last) > 0
    turned = deep & (duration >= _OMEGA_S[0]) & (duration <= _OMEGA_S[1])
    return only(~np.isnan(opening), rows.paint(first[turned], last[turned]))


def pirouette(batch: Batch) -> np.ndarray:
    rows, kinds = batch.rows, (batch["reversal"], batch["omega_turn"])
    if not batch.clock.sees_brief_bouts:
        return rows.unknown()
    turning = (kinds[0] == 1) | (kinds[1] == 1)
    first, last = rows.runs_of(rows.within_gap(turning, _PIROUETTE_GAP_S * batch.clock.fps))
    onsets = np.zeros(len(rows))
    for kind in kinds:
        onsets[rows.runs_of(kind == 1)[0]] += 1
    several = sums(onsets, first, last) >= 2
    inside = rows.paint(first[several], last[several])
    return only(inside | ~np.isnan(kinds[0]) | ~np.isnan(kinds[1]), inside)


def roaming(batch: Batch) -> np.ndarray:
    rows, position = batch.rows, centre(batch, "centroid")
    steps = max(1, round(_STATE_WINDOW_S * batch.clock.fps))
    first, last = rows.window(steps + 1)
    path = rows.bridge_short(position, steps // 2)
    progress = np.abs(path[last] - path[first]) / batch.body_size
    known = (last - first == steps) & ~np.isnan(progress) & ~np.isnan(position)
    return only(known, progress * _STATE_WINDOW_S * batch.clock.fps / steps > _ROAMING_LENGTHS)


def _stillness_window(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    return batch.rows.window(max(2, round(_STATE_WINDOW_S * batch.clock.fps)))


def _spread(batch: Batch, values: np.ndarray) -> np.ndarray:
    """Return the standard deviation around each row, where enough of the `values` are known."""
    first, last = _stillness_window(batch)
    values = values - batch.rows.bridge(values)[batch.rows.first]
    variance = means(np.abs(values) ** 2, first, last) - np.abs(means(values, first, last)) ** 2
    watched = sums(~np.isnan(values), first, last) >= max(2, _LEAST_STILL_S * batch.clock.fps)
    return only(watched, np.sqrt(np.maximum(variance, 0)))


def immobile(batch: Batch) -> np.ndarray:
    position, size = centre(batch, "centroid"), batch.body_size
    # The trunk decides, since a paralysed worm may still move its nose.
    drift = _spread(batch, centre(batch, "midbody")) / size
    bending = np.mean([_spread(batch, angle) for angle in bends(batch).T[_TRUNK_BENDS]], axis=0)
    trunk_moves = (drift > _STILL_LENGTHS) | (bending > _STILL_RADIANS)
    # Without midlines, a swimmer that thrashes on the spot shows in its silhouette's box.
    flexing = _spread(batch, silhouette(batch)["box_width"])
    change = np.fmax(_spread(batch, position), flexing) / size
    is_traced = ~np.isnan(drift) & (means(batch.has_midline, *_stillness_window(batch)) > 0.5)
    moves = np.where(is_traced, trunk_moves, change > _STILL_LENGTHS)
    return only(~np.isnan(change) & ~np.isnan(position), ~moves)


def head_movement(batch: Batch) -> np.ndarray:
    return only(batch.has_midline, _spread(batch, bends(batch)[:, 0]))
