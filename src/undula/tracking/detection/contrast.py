"""A frame's contrast at the fine reduction, computed only in the tiles around objects."""

from dataclasses import dataclass

import cv2
import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.tracking.detection.background import Levels
from undula.tracking.detection.components import pixels_in, row_and_columns
from undula.tracking.detection.lettering import fill_boxes
from undula.tracking.detection.params import DetectionParams
from undula.tracking.numerics import single, unsigned

TILE = 8
"""The side of a tile. The map has a margin of one tile around the image."""

BLIND = -1e6
"""The map's value where no worm could be seen: outside the image, or behind a black border."""

_ONE, _MARGIN = unsigned(1), unsigned(TILE)
_BLIND_LIGHT = single(0.2)
# Contrast is scaled for the local light within these limits, since noise is scaled with it.
_MIN_GAIN, _MAX_GAIN = single(0.75), single(2.5)


class ContrastMap:
    """A reusable map of each pixel's contrast, which is positive for worms of either polarity.

    Attributes
    ----------
    values
        float32, with a margin of `TILE`; zero outside the active tiles.
    active
        The rows of those tiles, as runs in the flattened `values`.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.values = np.zeros((shape[0] + 2 * TILE, shape[1] + 2 * TILE), np.float32)
        self.values[:TILE] = self.values[-TILE:] = BLIND
        self.values[:, :TILE] = self.values[:, -TILE:] = BLIND
        self.active = np.empty((0, 2), np.int32)

    @property
    def image(self) -> np.ndarray:
        """The values without the margin."""
        return self.values[TILE : TILE + self.shape[0], TILE : TILE + self.shape[1]]

    def update(
        self, levels: Levels, params: DetectionParams, clutter: "Clutter | None" = None
    ) -> None:
        """Replace the contents with those of another frame."""
        ratio, width = params.coarse // params.fine, params.width / params.fine
        difference, fixed = levels.difference, _NO_CLUTTER
        if clutter is not None:
            difference, fixed = cv2.subtract(difference, clutter.coarse), clutter.fine
        light, values = float(levels.light), self.values
        # Reduction and smoothing lower a thin object's contrast.
        least, margin, blur = 0.8 * params.floor, int(0.9 * width) + 2, min(0.25, 0.05 * width)
        _clear(self.active, values)
        self.active = _active_runs(
            difference, levels.background, light, least, ratio, margin, *self.shape
        )
        _fill(levels.fine, levels.background, fixed, light, ratio, blur, self.active, values)
        fill_boxes(self.image, params.lettering, params.fine, BLIND)


@dataclass(frozen=True, eq=False)
class Clutter:
    """The contrast of fixed objects other than worms, which is subtracted from every frame."""

    fine: np.ndarray
    coarse: np.ndarray


_NO_CLUTTER = np.zeros((0, 0), np.float32)


@inlined
def _gain(light: float, background: float) -> float:
    return min(max(light / (background + single(1e-3)), _MIN_GAIN), _MAX_GAIN)


@kernel
def _active_runs(
    difference: np.ndarray,
    background: np.ndarray,
    light: float,
    least: float,
    ratio: int,
    margin: int,
    rows: int,
    columns: int,
) -> np.ndarray:
    """Return the tiles within `margin` of where the coarse contrast reaches `least`."""
    # An extra empty column ends the runs of each row.
    wanted = np.zeros((-(-rows // TILE), -(-columns // TILE) + 1), np.bool_)
    surely_too_faint = np.uint16(min(least / (_MAX_GAIN if light else 1.0), 65535))
    for row in range(difference.shape[0]):
        line, strongest = difference[row], np.uint16(0)
        for column in range(len(line)):
            strongest = max(strongest, line[column])
        if strongest <= surely_too_faint:
            continue
        y, done = row * ratio + ratio // 2, 0
        top, bottom = max(y - margin, 0) // TILE, min((y + margin) // TILE + 1, len(wanted))
        for column in range(len(line)):
            if line[column] <= surely_too_faint:
                continue
            gain = _gain(single(light), single(background[row, column])) if light else 1
            if line[column] * gain < least:
                continue
            x = column * ratio + ratio // 2
            right = min((x + margin) // TILE + 1, wanted.shape[1] - 1)
            for j in range(max((x - margin) // TILE, done), right):
                for i in range(top, bottom):
                    wanted[i, j] = True
            done = right
    runs, count = np.empty((TILE * wanted.size // 2, 2), np.int32), 0
    stride = columns + 2 * TILE
    for i in range(len(wanted)):
        first, inside = count, False
        for j in range(wanted.shape[1]):
            if wanted[i, j] != inside:
                runs[count, int(inside)] = (i + 1) * TILE * stride + TILE + min(j * TILE, columns)
                count, inside = count + inside, not inside
        in_row = count - first
        for k in range(count, first + in_row * min(TILE, rows - i * TILE)):
            runs[k, 0], runs[k, 1] = runs[k - in_row, 0] + stride, runs[k - in_row, 1] + stride
            count += 1
    return runs[:count]


@kernel
def _clear(runs: np.ndarray, values: np.ndarray) -> None:
    flat = values.reshape(values.size)
    for i in range(len(runs)):
        for pixel in pixels_in(runs[i]):
            flat[pixel] = 0


@inlined
def _between(fine: int, ratio: int, size: int) -> tuple[int, int, float]:
    """Return the coarse pixels on both sides of a fine one, and the fraction of the second."""
    position = min(max((fine + 0.5) / ratio - 0.5, 0.0), size - 1)
    return int(position), min(int(position) + 1, size - 1), single(position - int(position))


@inlined
def _blurred(
    image: np.ndarray, ys: tuple[int, int, int], xs: tuple[int, int, int], blur: float
) -> float:
    (up, y, down), (left, x, right), keep = ys, xs, single(1) - blur - blur
    corners = np.int32(image[up, left] + image[up, right] + image[down, left] + image[down, right])
    sides = np.int32(image[up, x] + image[down, x] + image[y, left] + image[y, right])
    around = blur * single(corners) + keep * single(sides)
    return blur * around + keep * keep * single(image[y, x])


@inlined
def _contrast(shade: float, behind: float, light: float) -> float:
    value = (behind - shade) * _gain(light, behind) if light else shade - behind
    return single(BLIND) if behind < _BLIND_LIGHT * light else value


@kernel
def _fill(
    image: np.ndarray,
    background: np.ndarray,
    clutter: np.ndarray,
    light_level: float,
    ratio: int,
    blur_fraction: float,
    runs: np.ndarray,
    values: np.ndarray,
) -> None:
    rows, columns = image.shape
    light, blur, last = single(light_level), single(blur_fraction), unsigned(columns - 1)
    cells, fractions = np.empty((columns, 2), np.uint32), np.empty(columns, np.float32)
    for column in range(columns):
        cells[column, 0], cells[column, 1], fractions[column] = _between(
            column, ratio, background.shape[1]
        )
    # The rows of the background that one row of tiles needs, at the full width.
    wide = np.empty((TILE + 2, columns), np.float32)
    for i in range(len(runs)):
        top, left, right = row_and_columns(runs[i], values.shape[1])
        if top % TILE:  # A tile's first run stands for all its rows.
            continue
        top, start, stop = top - TILE, unsigned(left - TILE), unsigned(right - TILE)
        bottom, highest = min(top + TILE, rows), _between(top, ratio, len(background))[0]
        for row in range(highest, _between(bottom - 1, ratio, len(background))[1] + 1):
            coarse, own = unsigned(row), unsigned(row - highest)
            for x in range(start, stop):
                first = single(background[coarse, cells[x, 0]])
                second = single(background[coarse, cells[x, 1]])
                wide[own, x] = first + fractions[x] * (second - first)
        for y in range(top, bottom):
            upper, lower, fraction = _between(y, ratio, len(background))
            above, below = unsigned(upper - highest), unsigned(lower - highest)
            ys = unsigned(max(y - 1, 0)), unsigned(y), unsigned(min(y + 1, rows - 1))
            out = ys[1] + _MARGIN
            # The image's first and last columns are done apart, so that this loop vectorises.
            for x in range(max(start, _ONE), min(stop, last)):
                shade = _blurred(image, ys, (x - _ONE, x, x + _ONE), blur)
                behind = wide[above, x] + fraction * (wide[below, x] - wide[above, x])
                values[out, x + _MARGIN] = _contrast(shade, behind, light)
            for end in range(2):
                x = last * unsigned(end)
                if start <= x < stop:
                    xs = max(x, _ONE) - _ONE, x, min(x + _ONE, last)
                    behind = wide[above, x] + fraction * (wide[below, x] - wide[above, x])
                    shade = _blurred(image, ys, xs, blur)
                    values[out, x + _MARGIN] = _contrast(shade, behind, light)
            for x in range(start, stop if len(clutter) else start):
                values[out, x + _MARGIN] -= clutter[ys[1], x]
