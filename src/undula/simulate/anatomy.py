"""The shape of a body and the shades within it."""

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.simulate.rig import Rig
from undula.simulate.strain import Strain

_SKIN_SHAPE = (160, 17)
_WHIP_WIDTH = 0.2


def width_profile(worm: Strain, random: np.random.Generator) -> np.ndarray:
    """Return widths (49,) in micrometres: a blunt head, a pointed tail, and zero at both."""
    along = np.linspace(0, 1, POINTS)
    neck = worm.head_taper + random.uniform(-0.04, 0.04)
    rump = worm.tail_taper + random.uniform(-0.04, 0.04)
    head = (1 - np.clip(1 - along / neck, 0, 1) ** 2) ** random.uniform(0.36, 0.46)
    to_tip = 1 - along
    tail = (1 - np.clip(1 - (to_tip - worm.whip) / rump, 0, 1) ** 2.2) ** random.uniform(0.75, 1.0)
    if worm.whip:
        tail = np.maximum(tail, _WHIP_WIDTH * np.sqrt(np.minimum(to_tip / worm.whip, 1)))
    shape = head * tail * (1 - 0.25 * (along - 0.5) ** 2)
    # No part of a stout body may bulge past a tip.
    limit = 1.9 * worm.length_um * np.minimum(along, to_tip)
    return np.minimum(worm.width_um * shape / shape.max(), limit)


def grain(shape: tuple[int, ...], size_px: float, random: np.random.Generator) -> np.ndarray:
    """Return smooth float32 noise of standard deviation 1, with blobs about `size_px` across."""
    step = max(size_px / 2, 1.0)
    coarse = random.standard_normal([int(side / step) + 4 for side in shape], np.float32)
    smooth = cv2.GaussianBlur(coarse, (0, 0), 0.8)
    return cv2.resize(smooth / smooth.std(), shape[::-1], interpolation=cv2.INTER_CUBIC)


def skin(rig: Rig, length_px: float, random: np.random.Generator) -> np.ndarray:
    """Return a worm's shades, from head to tail by side to side; the midbody's is about 1."""
    along = np.linspace(0, 1, _SKIN_SHAPE[0])[:, None]
    across = np.linspace(-1, 1, _SKIN_SHAPE[1])

    def bump(offset: np.ndarray, spread: float) -> np.ndarray:
        return np.exp(-0.5 * (offset / spread) ** 2)

    trunk = np.interp(along, (0.1, 0.22, 0.86, 0.95), (0, 1, 1, 0))
    if rig.head_pallor >= 0:
        pallor = np.interp(along, (0, 0.1, 0.24, 0.86, 1), (1.1, 0.9, 0, 0, 0.7))
    else:
        pallor = np.interp(along, (0, 0.1, 0.2, 0.65, 0.85, 1), (0.3, 0, 0, 0, 0.8, 1.1))
    # The gut changes sides at the vulva, where the gonad leaves a paler patch.
    side = random.choice((-0.35, 0.35))
    gut = trunk * bump(across - side * np.tanh((along - 0.52) * 9), 0.35)
    organs = 0.3 * (gut - 0.45 * trunk) - 0.2 * bump(along - 0.52, 0.04) * bump(across - side, 0.5)
    organs += 0.25 * (bump(along - 0.065, 0.01) + bump(along - 0.12, 0.013)) * bump(across, 0.4)
    # Granules finer than a pixel would only alias.
    granules = grain(_SKIN_SHAPE, max(2.5, 2 * _SKIN_SHAPE[0] / length_px), random)
    shade = 1 + rig.body_texture * (organs + 0.16 * granules * (0.4 + 0.6 * trunk))
    if rig.mottling:
        shade *= 1 + rig.mottling * grain((_SKIN_SHAPE[0], 1), 24, random)
    shade *= 1 - abs(rig.head_pallor) * pallor * (1 - 0.35 * across**2)
    shade *= 1 - rig.centre_line * bump(across, 0.3)
    shade *= 1 - 0.2 * rig.body_texture * across**4
    return np.maximum(shade, 0.05).astype(np.float32)
