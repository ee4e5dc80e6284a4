"""The width and the texture of a body: opaque, transparent or fluorescent."""

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.simulate.rig import Rig
from undula.simulate.strain import Strain

_TEXTURE_SHAPE = (160, 17)
_WHIP_WIDTH = 0.2


def width_profile(worm: Strain, random: np.random.Generator) -> np.ndarray:
    """Return widths (49,) in micrometres: a blunt head, a pointed tail, and zero at both."""
    along = np.linspace(0, 1, POINTS)
    head_taper = worm.head_taper + random.uniform(-0.04, 0.04)
    tail_taper = worm.tail_taper + random.uniform(-0.04, 0.04)
    head = (1 - np.clip(1 - along / head_taper, 0, 1) ** 2) ** random.uniform(0.36, 0.46)
    to_tip = 1 - along
    exponent = random.uniform(0.75, 1.0)
    tail = (1 - np.clip(1 - (to_tip - worm.whip) / tail_taper, 0, 1) ** 2.2) ** exponent
    if worm.whip:
        tail = np.maximum(tail, _WHIP_WIDTH * np.sqrt(np.minimum(to_tip / worm.whip, 1)))
    shape = head * tail * (1 - 0.25 * (along - 0.5) ** 2)
    # Limit the width near the ends, so that a thick body does not extend past its tips.
    limit = 1.9 * worm.length_um * np.minimum(along, to_tip)
    return np.minimum(worm.width_um * shape / shape.max(), limit)


def grain(shape: tuple[int, ...], size_px: float, random: np.random.Generator) -> np.ndarray:
    """Return smooth float32 noise of standard deviation 1, with blobs about `size_px` across."""
    step = max(size_px / 2, 1.0)
    coarse = random.standard_normal([int(side / step) + 4 for side in shape], np.float32)
    smooth = cv2.GaussianBlur(coarse, (0, 0), 0.8)
    return cv2.resize(smooth / smooth.std(), shape[::-1], interpolation=cv2.INTER_CUBIC)


def skin(rig: Rig, length_px: float, random: np.random.Generator) -> np.ndarray:
    """Return an opaque body's texture, head to tail by side to side; about 1 at the midbody."""
    along = np.linspace(0, 1, _TEXTURE_SHAPE[0])[:, None]
    across = np.linspace(-1, 1, _TEXTURE_SHAPE[1])

    trunk = np.interp(along, (0.1, 0.22, 0.86, 0.95), (0, 1, 1, 0))
    if rig.head_pallor >= 0:
        pallor = np.interp(along, (0, 0.1, 0.24, 0.86, 1), (1.1, 0.9, 0, 0, 0.7))
    else:
        pallor = np.interp(along, (0, 0.1, 0.2, 0.65, 0.85, 1), (0.3, 0, 0, 0, 0.8, 1.1))
    # The gut changes sides at the vulva, where the gonad leaves a paler patch.
    side = random.choice((-0.35, 0.35))
    gut = trunk * _gaussian(across - side * np.tanh((along - 0.52) * 9), 0.35)
    gonad = 0.2 * _gaussian(along - 0.52, 0.04) * _gaussian(across - side, 0.5)
    pharynx = 0.25 * (_gaussian(along - 0.065, 0.01) + _gaussian(along - 0.12, 0.013))
    organs = 0.3 * (gut - 0.45 * trunk) - gonad + pharynx * _gaussian(across, 0.4)
    # Granules finer than a pixel would only alias.
    granules = grain(_TEXTURE_SHAPE, max(2.5, 2 * _TEXTURE_SHAPE[0] / length_px), random)
    shade = 1 + rig.body_texture * (organs + 0.16 * granules * (0.4 + 0.6 * trunk))
    if rig.mottling:
        shade *= 1 + rig.mottling * grain((_TEXTURE_SHAPE[0], 1), 24, random)
    shade *= 1 - abs(rig.head_pallor) * pallor * (1 - 0.35 * across**2)
    shade *= 1 - rig.centre_line * _gaussian(across, 0.3)
    shade *= 1 - 0.2 * rig.body_texture * across**4
    return np.maximum(shade, 0.05).astype(np.float32)


def as_imaged(
    skin: np.ndarray, rig: Rig, length_px: float, width_px: float, random: np.random.Generator
) -> np.ndarray:
    """Return the texture `skin` with the transparency and fluorescence that `rig` asks for."""
    if not (rig.transparency or rig.pale_stretch or rig.markers):
        return skin
    along = np.linspace(0, 1, skin.shape[0])[:, None]
    across = np.linspace(-1, 1, skin.shape[1])
    if rig.transparency:
        fraction = rig.transparency * random.uniform(0.75, 1)
        skin = skin + fraction * (_clear_body(along, across, random) - skin)
    if rig.pale_stretch:
        stretch = _gaussian(along - random.uniform(0.2, 0.8), random.uniform(0.025, 0.08))
        skin = skin * (1 - rig.pale_stretch * np.minimum(1.5 * stretch, 1))
    if rig.markers:
        skin = rig.body_glow * skin + _markers(along, across, rig.markers, random)
    # Detail that is finer than a pixel would only alias.
    spread_across, spread_along = 0.3 * skin.shape[1] / width_px, 0.3 * skin.shape[0] / length_px
    return cv2.GaussianBlur(skin.astype(np.float32), (0, 0), spread_across, sigmaY=spread_along)


def _gaussian(offset: np.ndarray, spread: float) -> np.ndarray:
    return np.exp(-0.5 * (offset / spread) ** 2)


def _clear_body(along: np.ndarray, across: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the texture of a transparent body, which shows only its outline, gut and eggs."""
    shape = along.size, across.size
    neck, tail_start = random.uniform(0.1, 0.22), random.uniform(0.8, 0.93)
    trunk = np.interp(along, (neck, neck + 0.03, tail_start, tail_start + 0.04), (0, 1, 1, 0))
    gut_offset = random.uniform(-0.5, 0.5) * np.tanh((along - 0.52) * 9)
    gut = trunk * _gaussian(across - gut_offset, random.uniform(0.25, 0.9))
    patches = 1 + random.uniform(0.1, 0.5) * grain(shape, random.uniform(5, 14), random)
    outline = random.uniform(0.3, 1.2) * abs(across) ** random.uniform(2, 5)
    granules = random.uniform(0.03, 0.2) * grain(shape, 3, random)
    fill = random.uniform(-0.15, 0.3)
    shades = fill + outline + random.uniform(0, 1.3) * gut * patches.clip(0) + granules
    return shades / min(max(float(np.percentile(shades, 85)), 0.3), 1)


def _markers(
    along: np.ndarray, across: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    pharynx = _gaussian(along - 0.07, random.uniform(0.02, 0.05))
    spots = np.minimum(1.5 * pharynx * _gaussian(across, random.uniform(0.4, 1.2)), 1)
    for _ in range(count - 1):
        cell = _gaussian(along - random.uniform(0.05, 0.95), random.uniform(0.005, 0.02))
        spots += random.uniform(0.2, 1) * cell * _gaussian(across - random.uniform(-0.7, 0.7), 0.3)
    return spots
