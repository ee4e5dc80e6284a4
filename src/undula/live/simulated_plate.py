"""Renders the simulated camera's images, fast enough for real time."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undula import simulate
from undula.simulate.anatomy import grain, skin
from undula.simulate.drawing import paint_worm
from undula.simulate.layout import Box
from undula.simulate.motion import Motion, move

# Half the side of the square that keeps the worms in.
_ARENA_UM = 10_000.0
_POSE_HZ = 30.0
_AGAR, _CONTRAST, _NOISE, _GRAIN, _PULSE = 190, 110, 2.0, 2.0, 25
_TILE = 1024


class SimulatedPlate:
    """Worms on agar, and their images.

    Attributes
    ----------
    motion
        The truth, in micrometres on the plate, 30 times a second.
    """

    def __init__(
        self,
        roles: Sequence[simulate.Role],
        *,
        size_px: tuple[int, int],
        um_per_px: float,
        duration_s: float,
        seed: int,
    ) -> None:
        self._scale, self._size = um_per_px, np.array(size_px)
        random = np.random.default_rng([seed, 20])
        middle = (self._size - 1) / 2
        starts = np.empty((len(roles), 2))
        for index, role in enumerate(roles):
            angle, distance = random.uniform(0, 2 * math.pi), 1500 * math.sqrt(index) / self._scale
            around = middle + distance * np.array([math.cos(angle), math.sin(angle)])
            starts[index] = role.start_px or around
        x, y = middle * self._scale
        arena = Box(x, y, _ARENA_UM, _ARENA_UM, 0.3 * _ARENA_UM)
        self.motion: Motion = move(
            roles,
            [arena] * len(roles),
            starts * self._scale,
            np.arange(round(duration_s * _POSE_HZ)) / _POSE_HZ,
            duration_s=duration_s,
            seed=seed,
        )
        # Wide worms are painted at half the size and enlarged, which is also the lens's blur.
        self._coarse = 2 if self.motion.width.max(initial=0) > 12 * self._scale else 1
        step = self._coarse * self._scale
        self._radii = (self.motion.width / (2 * step)).astype(np.float32)
        self._skins = [skin(simulate.Rig(), role.strain.length_um / step, random) for role in roles]
        width, height = size_px
        tile = cv2.convertScaleAbs(grain((_TILE, _TILE), 5, random), None, _GRAIN, _AGAR - 8)
        self._tiles = np.pad(tile, ((0, height + 1), (0, width + 1)), "wrap")
        # Each row takes a random part of one series, so noise is uncorrelated between images.
        noise = (random.normal(8, _NOISE, 2**18).clip(0, 16) + 0.5).astype(np.uint8)
        self._noise, self._random = sliding_window_view(noise, width), random
        self._origin = np.full(2, np.nan)
        self._agar: np.ndarray = np.empty(0, np.uint8)

    def midlines(self, time_s: float) -> np.ndarray:
        """Return the true midlines (W, 49, 2) at a moment. In the end the worms lie still."""
        poses = self.motion.midline
        index = min(time_s * _POSE_HZ, poses.shape[1] - 1.001)
        before, after = poses[:, int(index)], poses[:, int(index) + 1]
        return before + np.float32(index % 1) * (after - before)

    def render(self, time_s: float, origin: np.ndarray, blur: np.ndarray, lit: bool) -> np.ndarray:
        """Return the image whose (0, 0) lies at `origin`, blurred by `blur`, both in pixels."""
        if (origin != self._origin).any():
            middle = origin % _TILE + (self._size - 1) / 2
            self._origin = origin
            self._agar = cv2.getRectSubPix(self._tiles, self._size.tolist(), middle.tolist())
        image = self._agar.copy()
        lines = self.midlines(time_s) / np.float32(self._scale) - origin.astype(np.float32)
        for line, radius, shades in zip(lines, self._radii, self._skins, strict=True):
            self._paint(image, line, radius, shades)
        if abs(blur).max() >= 1.5:
            image = cv2.blur(image, [2 * int(side / 2 + 0.25) + 1 for side in abs(blur)])
        noise = self._noise[self._random.integers(len(self._noise), size=len(image))]
        if lit:
            return cv2.addWeighted(image, 1 + _PULSE / _AGAR, noise, 1, 0)
        return cv2.add(image, noise, image)

    def _paint(
        self, image: np.ndarray, line: np.ndarray, radius: np.ndarray, shades: np.ndarray
    ) -> None:
        coarse = self._coarse
        margin = coarse * (int(radius.max()) + 3)
        x, y, wide, high = cv2.boundingRect(line)
        left, right = max(x - margin, 0), min(x + wide + margin, image.shape[1])
        top, bottom = max(y - margin, 0), min(y + high + margin, image.shape[0])
        if right <= left or bottom <= top:
            return
        shape = (math.ceil((bottom - top) / coarse), math.ceil((right - left) / coarse))
        relief, cover = np.zeros((2, *shape), np.float32)
        local = (line - np.array([left - 0.5, top - 0.5], np.float32)) / coarse - 0.5
        paint_worm(relief, cover, local, radius, shades, halo=0, overlap=0.35)
        # A body absorbs a fraction of the light that reaches it, so crossings are darker.
        passed = cv2.convertScaleAbs(relief, alpha=-255 * _CONTRAST / _AGAR, beta=255)
        passed = cv2.resize(passed, None, fx=coarse, fy=coarse)[: bottom - top, : right - left]
        part = image[top:bottom, left:right]
        part[:] = cv2.multiply(part, passed, scale=1 / 255)
