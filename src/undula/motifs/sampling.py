"""Resample postures from any frame rate to one time step, with NaN in the gaps."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from undula.model.recording import VentralSide
from undula.model.runs import true_runs
from undula.motifs.types import CHANNELS, STEP_S, Postures, PostureSummary
from undula.posture.angles import tangent_angles
from undula.posture.eigenworms import SEGMENTS, built_in_eigenworms

MAX_GAP_S = 0.5
"""Frames that are further apart than this are never joined."""

_CLOCK_ERROR_S = 0.002  # containers round timestamps to the millisecond
# Amplitudes saved to three decimals bend by up to 0.002 rad; a tracked worm's, by 20 times that.
_STRAIGHT_RAD = 0.003
_MOVED_RAD = 0.05
_BATCH_FRAMES = 2000


def window_starts(series: np.ndarray, length: int) -> np.ndarray:
    """Return the starts of all windows of `length` rows of `series` that have no gap."""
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
        If it is known, all worms are mirrored to the same side. Otherwise each track is mirrored
        by its own mean bend, so that a mirror image gives the same postures.
    """
    parts = [(np.empty((0, SEGMENTS), np.float32), np.empty(0, int), np.empty(0))]
    filled = 0
    for ids, index, time_s, shapes in _batches(tracks):
        index, ticks_s, angles = _sample(index, time_s, shapes)
        amplitudes = angles @ built_in_eigenworms().vectors[:, :CHANNELS]
        straight = _is_interpolated(amplitudes)
        angles[straight] = np.nan
        filled += int(straight.sum())
        known = ~np.isnan(angles[:, 0])
        kept = known | np.roll(known, 1)  # each track's last sample is a gap
        bends_back = np.bincount(index[known], amplitudes[known].sum(axis=1), len(ids)) < 0
        mirrored = bends_back[index] if ventral_side == "unknown" else ventral_side == "clockwise"
        np.negative(angles, out=angles, where=np.reshape(mirrored, (-1, 1)))
        parts.append((angles[kept].astype(np.float32), ids[index[kept]], ticks_s[kept]))
    angles, ids, time_s = map(np.concatenate, zip(*parts, strict=True))
    return Postures(angles, ids, time_s, filled * STEP_S)


def _batches(
    tracks: Mapping[int, tuple[np.ndarray, np.ndarray]],
) -> Iterator[tuple[np.ndarray, ...]]:
    """Join short tracks. Yield their ids, and each frame's index into those, time and shape."""
    keys, frames = {}, 0
    for id, (time_s, shapes) in tracks.items():
        frames += len(time_s)
        keys[id] = frames // _BATCH_FRAMES, len(time_s) < _BATCH_FRAMES, shapes.ndim
    for _, batch in groupby(keys, keys.get):
        ids = list(batch)
        times, shapes = zip(*(tracks[id] for id in ids), strict=True)
        index = np.repeat(np.arange(len(ids)), [len(each) for each in times])
        joined = shapes[0] if len(ids) == 1 else np.concatenate(shapes)
        yield np.array(ids), index, np.concatenate(times, dtype=np.float64), joined


def _sample(index: np.ndarray, time_s: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each sample's track index, time and angles. A gap or a track's end is one NaN."""
    rows = np.flatnonzero(np.isfinite(time_s + shapes.sum(axis=tuple(range(1, shapes.ndim)))))
    if not len(rows):
        return index[:0], np.empty(0), np.empty((0, SEGMENTS))
    # Complex numbers are ordered by their real part first: here by track, and then by time.
    keys = index[rows] + 1j * time_s[rows]
    # Of frames with one timestamp, or whose clock stepped back, the first counts.
    is_later = np.diff(np.maximum.accumulate(keys), prepend=-1) != 0
    rows, keys = rows[is_later], keys[is_later]
    seen_s, steps = keys.imag, np.diff(keys, prepend=-1)
    firsts = np.flatnonzero((steps.real > 0) | (steps.imag > MAX_GAP_S + _CLOCK_ERROR_S))
    lasts = np.append(firsts[1:], len(rows)) - 1
    counts = ((seen_s[lasts] - seen_s[firsts] + _CLOCK_ERROR_S) / STEP_S).astype(int) + 2
    ends = np.cumsum(counts)
    run = np.repeat(np.arange(len(firsts)), counts)
    ticks = keys[firsts][run] + 1j * STEP_S * (np.arange(ends[-1]) - (ends - counts)[run])
    before = np.minimum(np.searchsorted(keys, ticks, "right") - 1, lasts[run])
    after = np.minimum(before + 1, lasts[run])
    fraction = (ticks.imag - seen_s[before]) / np.where(after > before, steps.imag[after], np.inf)
    early, late = _angles(shapes[rows[before]]), _angles(shapes[rows[after]])
    angles = early + fraction[:, None] * (late - early)
    angles[ends - 1] = np.nan
    return index[rows[before]], ticks.imag, angles


def _angles(shapes: np.ndarray) -> np.ndarray:
    if shapes.ndim == 3:
        return tangent_angles(shapes)
    return shapes - shapes.mean(axis=1, keepdims=True, dtype=np.float64)


def _is_interpolated(amplitudes: np.ndarray) -> np.ndarray:
    """Find gaps that another program has filled: no worm changes at a perfectly steady rate."""
    first, stop = true_runs(np.abs(np.diff(amplitudes, 2, axis=0)).max(axis=1) < _STRAIGHT_RAD).T
    last = stop + 1
    moved = np.abs(amplitudes[last] - amplitudes[first]).max(axis=1) > _MOVED_RAD
    chosen = moved & ((last - first) * STEP_S > MAX_GAP_S)
    size = len(amplitudes) + 1
    edges = np.bincount(first[chosen], None, size) - np.bincount(last[chosen] + 1, None, size)
    return np.cumsum(edges[:-1]) > 0


def summarise(postures: Postures) -> PostureSummary:
    """Return the summary of a replicate's postures."""
    known = ~np.isnan(postures.angles[:, 0])
    angles = postures.angles[known]
    digest = hashlib.sha256(np.abs(angles).tobytes() + known.tobytes()).hexdigest()[:20]
    precise, runs = angles.astype(np.float64), np.diff(true_runs(known)).ravel()
    return PostureSummary(precise.T @ precise, runs, digest, postures.filled_s)


def amplitudes_of(postures: Postures, eigenworms: np.ndarray) -> np.ndarray:
    """Return the (T, n) float32 amplitudes of `eigenworms` (48, n), in radians."""
    return (postures.angles @ eigenworms.astype(np.float64)).astype(np.float32)
