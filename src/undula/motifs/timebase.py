"""From frames at any rate to postures on one clock, with the gaps marked."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from undula.model.recording import VentralSide
from undula.motifs.types import CHANNELS, STEP_S, Postures, Survey
from undula.posture.angles import tangent_angles
from undula.posture.eigenworms import SEGMENTS, built_in_eigenworms

MAX_GAP_S = 0.5
"""Frames that are further apart than this are never joined."""

_CLOCK_ERROR_S = 0.002  # containers round timestamps to the millisecond
# Amplitudes saved to three decimals bend by up to 0.002 rad; a tracked worm's, by 20 times that.
_STRAIGHT_RAD = 0.003
_MOVED_RAD = 0.05
_BATCH_FRAMES = 2000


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
    parts = [(np.empty((0, SEGMENTS), np.float32), np.empty(0, int), np.empty(0))]
    filled = 0
    for ids, place, time_s, shapes in _batches(tracks):
        place, ticks_s, angles = _sample(place, time_s, shapes)
        amplitudes = angles @ built_in_eigenworms().vectors[:, :CHANNELS]
        straight = _filled_by_lines(amplitudes)
        angles[straight] = np.nan
        filled += int(straight.sum())
        known = ~np.isnan(angles[:, 0])
        kept = known | np.roll(known, 1)  # each track's last sample is a gap
        bends_back = np.bincount(place[known], amplitudes[known].sum(axis=1), len(ids)) < 0
        turned = bends_back[place] if ventral_side == "unknown" else ventral_side == "clockwise"
        np.negative(angles, out=angles, where=np.reshape(turned, (-1, 1)))
        parts.append((angles[kept].astype(np.float32), ids[place[kept]], ticks_s[kept]))
    angles, ids, time_s = map(np.concatenate, zip(*parts, strict=True))
    return Postures(angles, ids, time_s, filled * STEP_S)


def _batches(
    tracks: Mapping[int, tuple[np.ndarray, np.ndarray]],
) -> Iterator[tuple[np.ndarray, ...]]:
    """Join short tracks. Yield their ids, and each frame's place among those, time and shape."""
    keys, frames = {}, 0
    for id, (time_s, shapes) in tracks.items():
        frames += len(time_s)
        keys[id] = frames // _BATCH_FRAMES, len(time_s) < _BATCH_FRAMES, shapes.ndim
    for _, batch in groupby(keys, keys.get):
        ids = list(batch)
        times, shapes = zip(*(tracks[id] for id in ids), strict=True)
        place = np.repeat(np.arange(len(ids)), [len(each) for each in times])
        joined = shapes[0] if len(ids) == 1 else np.concatenate(shapes)
        yield np.array(ids), place, np.concatenate(times, dtype=np.float64), joined


def _sample(place: np.ndarray, time_s: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each sample's place, time and angles. A gap, or a track's end, gets one sample."""
    rows = np.flatnonzero(np.isfinite(time_s + shapes.sum(axis=tuple(range(1, shapes.ndim)))))
    if not len(rows):
        return place[:0], np.empty(0), np.empty((0, SEGMENTS))
    # Complex numbers are ordered by their real part first: here by track, and then by time.
    moments = place[rows] + 1j * time_s[rows]
    # Of frames with one timestamp, or whose clock stepped back, the first counts.
    is_later = np.diff(np.maximum.accumulate(moments), prepend=-1) != 0
    rows, moments = rows[is_later], moments[is_later]
    seen_s, steps = moments.imag, np.diff(moments, prepend=-1)
    opens = np.flatnonzero((steps.real > 0) | (steps.imag > MAX_GAP_S + _CLOCK_ERROR_S))
    closes = np.append(opens[1:], len(rows)) - 1
    counts = ((seen_s[closes] - seen_s[opens] + _CLOCK_ERROR_S) / STEP_S).astype(int) + 2
    ends = np.cumsum(counts)
    run = np.repeat(np.arange(len(opens)), counts)
    ticks = moments[opens][run] + 1j * STEP_S * (np.arange(ends[-1]) - (ends - counts)[run])
    before = np.minimum(np.searchsorted(moments, ticks, "right") - 1, closes[run])
    after = np.minimum(before + 1, closes[run])
    share = (ticks.imag - seen_s[before]) / np.where(after > before, steps.imag[after], np.inf)
    early, late = (_angles(shapes[rows[at]]) for at in (before, after))
    angles = early + share[:, None] * (late - early)
    angles[ends - 1] = np.nan
    return place[rows[before]], ticks.imag, angles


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
