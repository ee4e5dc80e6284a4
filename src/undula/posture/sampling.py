"""Whether a track's frames are close enough in time to follow its body wave."""

from typing import NamedTuple

import numpy as np

from undula.posture.angles import bend_angles
from undula.posture.polyline import lengths

# A track is tested on evenly spread runs of a few steps each.
_STEPS, _MAX_STRETCHES = 6, 40
# The change of posture in a step is about 1 - cos(the wave's advance in phase). Noise stays under
# the first limit. The second is reached at four frames a cycle, and by unrelated postures.
_BENDING, _TOO_FAST = 0.05, 0.9
_NOISE_RAD2 = 0.03
# A wave that advances by nearly a whole cycle is aliased and looks slow. A crawler reveals this by
# the distance covered, in body lengths. A swimmer does not, so it needs a frame rate above any
# stroke rate.
_FARTHEST_STEP = 0.22
_MIN_SWIMMING_FPS = 4.4
# Bends a sixth of the body apart correlate this well in a wave that is longer than the body.
_SWIMMING_CORRELATION = 0.62
_TOLERATED_FRACTION_OF_BENDING, _TOLERATED_FRACTION = 0.2, 0.1


class WaveSampling(NamedTuple):
    """The numbers of `frames` in which the worm bends, bends too fast to follow, and swims."""

    frames: float
    bending: float
    too_fast: float
    swimming: float

    @property
    def is_undersampled(self) -> bool:
        """Whether so much of the bending is too fast that the rest is not representative."""
        tolerated = _TOLERATED_FRACTION_OF_BENDING * self.bending, _TOLERATED_FRACTION * self.frames
        return self.too_fast > max(tolerated)

    @property
    def swims(self) -> bool:
        """Whether much of the bending is swimming."""
        return self.swimming > _TOLERATED_FRACTION_OF_BENDING * self.bending


def wave_sampling(
    midline: np.ndarray, has_midline: np.ndarray, position: np.ndarray, fps: float
) -> WaveSampling:
    """Test one track, given its midlines (T, 49, 2) and its positions (T, 2) on the plate."""
    steps = np.flatnonzero(has_midline[:-1] & has_midline[1:])
    if not len(steps):
        return WaveSampling(0, 0, 0, 0)
    size = min(_STEPS, len(steps))
    starts = np.linspace(0, len(steps) - size, min(len(steps) // size, _MAX_STRETCHES))
    rows = steps[starts.astype(int)[:, None] + np.arange(size)]
    before, after = (bend_angles(midline[own], arm=8, step=4) for own in (rows, rows + 1))
    change = after - before
    power = (before**2 + after**2).mean(axis=(1, 2)) + _NOISE_RAD2
    relative_change = (change**2).mean(axis=(1, 2)) / power
    bending = relative_change > _BENDING
    travel = np.linalg.norm(position[rows + 1] - position[rows], axis=-1).mean(axis=1)
    near, far = change[bending, :, :-2], change[bending, :, 2:]
    swims = 2 * (near * far).sum() > _SWIMMING_CORRELATION * (near**2 + far**2).sum()
    too_fast = bending & (
        (relative_change > _TOO_FAST)
        | (travel > _FARTHEST_STEP * lengths(midline[rows[:, 0]]))
        | (swims and fps < _MIN_SWIMMING_FPS)
    )
    fractions = 1, bending.mean(), too_fast.mean(), bending.mean() * swims
    return WaveSampling(*(float(fraction * len(steps)) for fraction in fractions))
