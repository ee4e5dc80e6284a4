"""How a body looks when it is not opaque: in transmitted light, or by its fluorescence."""

import cv2
import numpy as np

from undula.simulate.anatomy import grain
from undula.simulate.rig import Rig


def as_imaged(
    skin: np.ndarray, rig: Rig, length_px: float, width_px: float, random: np.random.Generator
) -> np.ndarray:
    """Return the shades of an opaque body, head to tail by side to side, as `rig` shows them."""
    if not (rig.transparency or rig.pale_stretch or rig.markers):
        return skin
    along = np.linspace(0, 1, skin.shape[0])[:, None]
    across = np.linspace(-1, 1, skin.shape[1])
    if rig.transparency:
        share = rig.transparency * random.uniform(0.75, 1)
        skin = skin + share * (_clear_body(along, across, random) - skin)
    if rig.pale_stretch:
        stretch = _bump(along - random.uniform(0.2, 0.8), random.uniform(0.025, 0.08))
        skin = skin * (1 - rig.pale_stretch * np.minimum(1.5 * stretch, 1))
    if rig.markers:
        skin = rig.body_glow * skin + _markers(along, across, rig.markers, random)
    # Detail that is finer than a pixel would only alias.
    spread_across, spread_along = 0.3 * skin.shape[1] / width_px, 0.3 * skin.shape[0] / length_px
    return cv2.GaussianBlur(skin.astype(np.float32), (0, 0), spread_across, sigmaY=spread_along)


def _bump(offset: np.ndarray, spread: float) -> np.ndarray:
    return np.exp(-0.5 * (offset / spread) ** 2)


def _clear_body(along: np.ndarray, across: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a body that shows only by its outline, its gut and its eggs."""
    shape = along.size, across.size
    neck, rump = random.uniform(0.1, 0.22), random.uniform(0.8, 0.93)
    trunk = np.interp(along, (neck, neck + 0.03, rump, rump + 0.04), (0, 1, 1, 0))
    course = random.uniform(-0.5, 0.5) * np.tanh((along - 0.52) * 9)
    gut = trunk * _bump(across - course, random.uniform(0.25, 0.9))
    patches = 1 + random.uniform(0.1, 0.5) * grain(shape, random.uniform(5, 14), random)
    outline = random.uniform(0.3, 1.2) * abs(across) ** random.uniform(2, 5)
    granules = random.uniform(0.03, 0.2) * grain(shape, 3, random)
    fill = random.uniform(-0.15, 0.3)
    shades = fill + outline + random.uniform(0, 1.3) * gut * patches.clip(0) + granules
    return shades / min(max(float(np.percentile(shades, 85)), 0.3), 1)


def _markers(
    along: np.ndarray, across: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    pharynx = _bump(along - 0.07, random.uniform(0.02, 0.05))
    spots = np.minimum(1.5 * pharynx * _bump(across, random.uniform(0.4, 1.2)), 1)
    for _ in range(count - 1):
        cell = _bump(along - random.uniform(0.05, 0.95), random.uniform(0.005, 0.02))
        spots += random.uniform(0.2, 1) * cell * _bump(across - random.uniform(-0.7, 0.7), 0.3)
    return spots
