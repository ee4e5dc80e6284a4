"""From frames at any rate to postures on one clock, with the gaps marked."""

import hashlib
from collections.abc import Mapping

import numpy as np

from undula.model.motifs import CHANNELS, STEP_S, Postures, Survey
from undula.model.recording import VentralSide
from undula.posture.angles import tangent_angles
from undula.posture.eigenworms import SEGMENTS, built_in_eigenworms

MAX_GAP_S = 0.5
"""Frames that are further apart than this are never joined."""

_CLOCK_ERROR_S = 0.002  # containers round timestamps to the millisecond
# Amplitudes saved to three decimals bend by up to 0.002 rad; a tracked worm's, by 20 times that.
_STRAIGHT_RAD = 0.003
_MOVED_RAD = 0.05


def runs_of(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the length of each run of true values."""
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
    return edges[::2], edges[1::2] - edges[::2]


def window_starts(series: np.ndarray, length: int) -> np.ndarray:
    """Return where `length` rows of `series` (T, channels) follow each other without a gap."""
    gaps = np.concatenate([[0], np.cumsum(~np.isfinite(series.sum(axis=1)))])
    return np.flatnonzero(gaps[length:] == gaps[:-length])


def pool_tracks(
    tracks: Mapping[int, tuple[np.ndarray, np.ndarray]], *, ventral_side: VentralSide = "unknown"
) -> Postures:
    """Sample the tracks of one replicate every 0.16 s, and lay them end to end.

    Parameters
    ----------
    tracks
        By id, the times (T,) in seconds and the shapes: midlines (T, 49, 2) or tangent angles
        (T, 48), head first, with NaN where they are missing.
    ventral_side
        A known side turns all worms the same way up. Otherwise each track is turned by its own
        mean bend, so that a mirror image gives the same postures.
    """
    angles, ids, times = [np.empty((0, SEGMENTS), np.float32)], [np.empty(0, int)], [np.empty(0)]
    filled = 0
    for id, (time_s, shapes) in tracks.items():
        ticks_s, own = _sample(time_s, shapes)
        amplitudes = own @ built_in_eigenworms().vectors[:, :CHANNELS]
        straight = _filled_by_lines(amplitudes)
        own[straight] = np.nan
        filled += int(straight.sum())
        known = ~np.isnan(own[:, 0])
        kept = known | np.roll(known, 1)  # the last sample is always a gap
        bends_back = amplitudes[known].sum() < 0
        turned = bends_back if ventral_side == "unknown" else ventral_side == "clockwise"
        angles.append((-own if turned else own)[kept].astype(np.float32))
        ids.append(np.full(kept.sum(), id))
        times.append(ticks_s[kept])
    track, time_s = np.concatenate(ids), np.concatenate(times)
    return Postures(np.concatenate(angles), track, time_s, filled * STEP_S)


def _sample(time_s: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return times and angles, ending with a gap. A long gap gets one sample, however long."""
    rows = np.flatnonzero(np.isfinite(time_s + shapes.sum(axis=tuple(range(1, shapes.ndim)))))
    if not len(rows):
        return np.empty(0), np.empty((0, SEGMENTS))
    # Of frames with one timestamp, or whose clock stepped back, the first counts.
    rows = rows[np.diff(np.maximum.accumulate(time_s[rows]), prepend=-np.inf) > 0]
    seen_s = time_s[rows].astype(np.float64)
    opens = np.flatnonzero(np.diff(seen_s, prepend=-np.inf) > MAX_GAP_S + _CLOCK_ERROR_S)
    closes = np.append(opens[1:], len(rows)) - 1
    counts = ((seen_s[closes] - seen_s[opens] + _CLOCK_ERROR_S) / STEP_S).astype(int) + 2
    ends = np.cumsum(counts)
    run = np.repeat(np.arange(len(opens)), counts)
    ticks_s = seen_s[opens][run] + (np.arange(ends[-1]) - (ends - counts)[run]) * STEP_S
    place = np.minimum(np.interp(ticks_s, seen_s, np.arange(len(rows))), closes[run])
    before = place.astype(int)
    early, late = (
        _angles(shapes[rows[at]]) for at in (before, np.minimum(before + 1, closes[run]))
    )
    angles = early + (place - before)[:, None] * (late - early)
    angles[ends - 1] = np.nan
    return ticks_s, angles


def _angles(shapes: np.ndarray) -> np.ndarray:
    if shapes.ndim == 3:
        return tangent_angles(shapes)
    return shapes - shapes.mean(axis=1, keepdims=True, dtype=np.float64)


def _filled_by_lines(amplitudes: np.ndarray) -> np.ndarray:
    """Find gaps that another program has filled: no worm changes at a perfectly steady rate."""
    first, count = runs_of(np.abs(np.diff(amplitudes, 2, axis=0)).max(axis=1) < _STRAIGHT_RAD)
    last = first + count + 1
    moved = np.abs(amplitudes[last] - amplitudes[first]).max(axis=1) > _MOVED_RAD
    chosen = moved & ((count + 1) * STEP_S > MAX_GAP_S)
    size = len(amplitudes) + 1
    edges = np.bincount(first[chosen], None, size) - np.bincount(last[chosen] + 1, None, size)
    return np.cumsum(edges[:-1]) > 0


def survey(postures: Postures) -> Survey:
    """Sum up a replicate's postures."""
    known = ~np.isnan(postures.angles[:, 0])
    angles = postures.angles[known]
    mark = hashlib.sha256(np.abs(angles).tobytes() + known.tobytes()).hexdigest()[:20]
    precise = angles.astype(np.float64)
    return Survey(precise.T @ precise, runs_of(known)[1], mark, postures.filled_s)


def amplitudes_of(postures: Postures, eigenworms: np.ndarray) -> np.ndarray:
    """Return the (T, n) float32 amplitudes of `eigenworms` (48, n), in radians."""
    return (postures.angles @ eigenworms.astype(np.float64)).astype(np.float32)
