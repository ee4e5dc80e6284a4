"""Whether the camera followed a worm over a plate too bare to show it."""

import numpy as np

from undula.model.track import Track
from undula.posture.polyline import lengths
from undula.tracking.head_cues import bends, wave_advance

# A wave is measured over the fewest frames in which it advances by this many body lengths,
# and counts where it advances within these limits. So no frame rate is needed.
_STRIDE, _COUNTED = 0.03, (0.008, 0.2)
_LEAST_ADVANCE = 0.4
# On agar the body slides by nine tenths of its wave.
_LEAST_GRIP = 0.55


def follows_a_worm(
    tracks: list[Track], view_offset: np.ndarray, frame_size: tuple[int, int]
) -> bool:
    """Say whether a worm that the camera could be following crawls without getting anywhere."""
    if sum(map(len, tracks)) >= 1.5 * len(view_offset):
        tracks = [
            track
            for track in tracks
            if len(track) > 0.8 * len(view_offset) and _is_central(track, frame_size)
        ]
    return bool(tracks) and _crawls_in_place(max(tracks, key=len), view_offset)


def _is_central(track: Track, frame_size: tuple[int, int]) -> bool:
    return bool(np.mean(abs(track.centroid / frame_size - 0.5).max(axis=1) < 0.15) > 0.8)


def _crawls_in_place(track: Track, view_offset: np.ndarray) -> bool:
    if not track.has_midline.any() or _swims(track):
        return False
    angles = bends(track.midline)
    for lag in (1, 2, 4, 8, 16):
        wave = np.nan_to_num(wave_advance(angles[:-lag:lag], angles[lag::lag]))
        if not len(wave) or np.percentile(abs(wave), 70) > _STRIDE:
            break
    crawling = (abs(wave) > _COUNTED[0]) & (abs(wave) < _COUNTED[1])
    # Noise goes to and fro; a wave keeps its direction.
    crawling[1:] &= wave[1:] * wave[:-1] > 0
    advance = abs(wave[crawling]).sum()
    if advance < _LEAST_ADVANCE:
        return False
    midline = track.midline[::lag] + view_offset[track.frame[::lag], None]
    before, after = midline[:-1][crawling], midline[1:][crawling]
    forwards = (before + after)[:, 4:-8:4] - (before + after)[:, 8:-4:4]
    forwards /= np.linalg.norm(forwards, axis=2, keepdims=True)
    slide = ((after - before)[:, 6:-6:4] * forwards).sum(axis=2).mean(axis=1) / lengths(before)
    return bool(slide @ np.sign(wave[crawling]) < _LEAST_GRIP * advance)


def _swims(track: Track) -> bool:
    """Say whether the body makes one arc, as in liquid, and not the S of crawling."""
    angles = bends(track.midline[track.has_midline][::5])[:, 1:-1]
    return bool(abs(angles.sum(axis=1)).mean() > 0.65 * abs(angles).sum(axis=1).mean())
