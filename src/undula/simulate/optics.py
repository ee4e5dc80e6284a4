"""The camera: from the relief of a scene to pixel values."""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undula.simulate.anatomy import grain
from undula.simulate.layout import border_px
from undula.simulate.rig import Rig
from undula.simulate.strain import Pulses

_NOISE_SAMPLES = 2**19
_DITHER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) / 16
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def _caption(time_s: float) -> str:
    minutes, seconds = divmod(time_s, 60)
    return f"Plate 07  {int(minutes):02d}:{seconds:05.2f}"


def _font_scale(rig: Rig) -> float:
    return max(rig.size_px[0] / 1300, 0.3)


def caption_corner(rig: Rig) -> tuple[int, int]:
    """Return the bottom right corner of the part of the image that the caption may hide."""
    (width, height), _ = cv2.getTextSize(_caption(0), _FONT, _font_scale(rig), 1)
    return border_px(rig) + width + 10, height + 10


class Optics:
    """The light, lens and sensor of a rig. An exposure depends only on its frame's index."""

    def __init__(self, rig: Rig, *, pulses: Pulses, width_px: float, seed: int) -> None:
        self._pulses = pulses
        self._rig, self._seed, self._width_px = rig, seed, width_px
        self._mask_size = 2 * math.ceil(1.2 * width_px) + 1
        random = np.random.default_rng([seed, 6])
        width, height = rig.size_px
        diagonal = math.hypot(width, height)
        x = np.linspace(-1, 1, width, dtype=np.float32) * width / diagonal
        y = np.linspace(-1, 1, height, dtype=np.float32)[:, None] * height / diagonal
        towards, (lamp_x, lamp_y) = random.uniform(0, 7), random.uniform(-0.1, 0.1, 2).tolist()
        shadow = x * math.cos(towards) + y * math.sin(towards)
        shadow += 0.3 * grain((height, width), max(width, height) / 2, random)
        light = 1 - rig.uneven_light * (shadow - shadow.min()) / np.ptp(shadow)
        off_axis = (x - lamp_x) ** 2 + (y - lamp_y) ** 2
        light *= 1 - rig.vignetting * off_axis / off_axis.max()
        light[:, : border_px(rig)] = light[:, width - border_px(rig) :] = 0
        self._full_scale = 2**rig.bits - 1
        light = light.astype(np.float32) * self._full_scale
        self._agar = light * rig.agar_level
        self._slope = light * (rig.contrast if rig.polarity == "bright" else -rig.contrast)
        # Shot noise: dim parts of the field are quieter.
        self._noise_gain = np.sqrt(light * self._full_scale) * rig.noise
        # Each row takes a random slice of one long series. That is far cheaper than new numbers
        # and, unlike a shifted noise image, leaves no pattern to match between frames.
        series = random.standard_normal(_NOISE_SAMPLES + width, np.float32)
        self._noise_rows = sliding_window_view(series, width)
        self._light_from = math.cos(towards), math.sin(towards)

    def expose(
        self, relief: np.ndarray, cover: np.ndarray, transmission: np.ndarray | None, index: int
    ) -> np.ndarray:
        """Return frame `index`. `relief` is overwritten, and `cover` shows where worms are."""
        rig, time_s = self._rig, index / self._rig.fps
        random = np.random.default_rng([self._seed, 7, index])
        if rig.oblique_light:
            relief += rig.oblique_light * self._slopes(cover)
        if rig.blur_px:
            size = 2 * math.ceil(2.8 * rig.blur_px) + 1
            cv2.GaussianBlur(relief, (size, size), rig.blur_px, dst=relief)
        relief *= self._slope
        relief += self._agar
        if transmission is not None:
            relief *= transmission
        if rig.mosaic:
            relief[::2, ::2] *= 1 - rig.mosaic
            relief[1::2, 1::2] *= 1 - 0.5 * rig.mosaic
        if rig.gamma != 1:
            relief = self._full_scale * (relief.clip(0) / self._full_scale) ** rig.gamma
        gain = max(1 + rig.flicker * random.normal(), 0)
        if any(start_s <= time_s < end_s for start_s, end_s in self._pulses):
            gain *= rig.pulse_gain
        noise = self._noise_rows[random.integers(0, _NOISE_SAMPLES, len(relief))]
        noise *= self._noise_gain
        depth = cv2.CV_8U if rig.bits == 8 else cv2.CV_16U
        image = cv2.addWeighted(relief, gain, noise, 1, 0, dtype=depth)
        if rig.dither:
            image = self._dithered(image)
        if rig.bits not in (8, 16):
            np.minimum(image, self._full_scale, out=image)
        if rig.masked:
            around = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (self._mask_size,) * 2)
            image[cv2.dilate((cover > 0).view(np.uint8), around) == 0] = 0
        if rig.clock:
            self._draw_caption(image, time_s)
        if rig.jpeg_quality is not None:
            _, data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, rig.jpeg_quality))
            image = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))
        return image

    def _slopes(self, cover: np.ndarray) -> np.ndarray:
        """Return the shading of round bodies that are lit from one side."""
        spread = 0.3 + 0.22 * self._width_px
        height, (across, down) = cv2.GaussianBlur(cover, (0, 0), spread), self._light_from
        slope = across * cv2.Sobel(height, -1, 1, 0) + down * cv2.Sobel(height, -1, 0, 1)
        return slope * (0.6 * spread) * (0.3 + 0.7 * cover)

    def _dithered(self, image: np.ndarray) -> np.ndarray:
        step = self._rig.dither * self._rig.contrast * self._full_scale
        rows, columns = (np.arange(side) % 4 for side in image.shape)
        levels = np.floor(image / step + _DITHER[rows[:, None], columns]) * step
        return levels.clip(0, self._full_scale).astype(image.dtype)

    def _draw_caption(self, image: np.ndarray, time_s: float) -> None:
        rig = self._rig
        right, bottom = caption_corner(rig)
        corner = image[:bottom, :right]
        text = np.zeros(corner.shape, np.uint8)
        start = (border_px(rig) + 5, bottom - 5)
        cv2.putText(text, _caption(time_s), start, _FONT, _font_scale(rig), 255, 1, cv2.LINE_AA)
        level = 0.0 if rig.agar_level > 0.5 else float(self._full_scale)
        corner[:] = corner + text / 255 * (level - corner)
