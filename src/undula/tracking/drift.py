"""Whether the camera followed a worm over a plate too bare to show it."""

import numpy as np

from undula.model.track import Track
from undula.posture.polyline import lengths
from undula.tracking.head_cues import bends, wave_advance

_LAG_S = 0.2
# In body lengths a second: slower is noise, and faster is swimming, which always slips.
_CRAWLING = (0.04, 1.0)
_LEAST_ADVANCE = 0.4
# On agar the body slides by nine tenths of its wave.
_LEAST_GRIP = 0.55


def crawls_in_place(track: Track, view_offset: np.ndarray, fps: float) -> bool:
    """Say whether waves ran along the worm without carrying it over the plate."""
    lag = max(round(_LAG_S * fps), 1)
    midline = track.midline[::lag] + view_offset[track.frame[::lag], None]
    before, after = midline[:-1], midline[1:]
    wave = wave_advance(bends(before), bends(after))
    pace = abs(wave) * fps / lag
    crawling = (pace > _CRAWLING[0]) & (pace < _CRAWLING[1])
    advance = abs(wave[crawling]).sum()
    if advance < _LEAST_ADVANCE or _swims(track):
        return False
    before, after = before[crawling], after[crawling]
    forwards = (before + after)[:, 4:-8:4] - (before + after)[:, 8:-4:4]
    forwards /= np.linalg.norm(forwards, axis=2, keepdims=True)
    slide = ((after - before)[:, 6:-6:4] * forwards).sum(axis=2).mean(axis=1) / lengths(before)
    return bool(slide @ np.sign(wave[crawling]) < _LEAST_GRIP * advance)


def _swims(track: Track) -> bool:
    """Say whether the body makes one arc, as in liquid, and not the S of crawling."""
    angles = bends(track.midline[track.has_midline][::5])[:, 1:-1]
    return bool(abs(angles.sum(axis=1)).mean() > 0.65 * abs(angles).sum(axis=1).mean())
