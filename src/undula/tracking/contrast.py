"""A frame's contrast at full detail, computed only in the tiles around what was found."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.background import Levels
from undula.tracking.lettering import region_of
from undula.tracking.optics import Optics

TILE = 8
"""The side of a tile. The map has a margin of one tile around the image."""

BLIND = -1e6
"""The map's value where no worm could be seen: outside the image, or behind a black border."""

_BLIND_LIGHT = 0.2
# Contrast is scaled for the local light within these limits, since noise is scaled with it.
_LEAST_GAIN, _MOST_GAIN = 0.75, 2.5


class ContrastMap:
    """A reusable map of how much each pixel stands out, positive for worms of either polarity.

    Attributes
    ----------
    values
        float32, with a margin of `TILE`; zero outside the active tiles.
    tiles
        (n, 2) row and column in `values` of each active tile's corner.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        grid = (math.ceil(shape[0] / TILE), math.ceil(shape[1] / TILE))
        self.values = np.full(((grid[0] + 2) * TILE, (grid[1] + 2) * TILE), BLIND, np.float32)
        self.image[:] = 0
        self.tiles = np.empty((0, 2), np.int64)
        self._grid = grid

    @property
    def image(self) -> np.ndarray:
        """The values without the margin."""
        return self.values[TILE : TILE + self.shape[0], TILE : TILE + self.shape[1]]

    def update(self, levels: Levels, optics: Optics, clutter: "Clutter | None" = None) -> None:
        """Replace the contents with those of another frame."""
        ratio = optics.coarse // optics.fine
        difference = levels.difference
        if clutter is not None:
            difference = cv2.subtract(difference, clutter.coarse)
        light = optics.light if optics.polarity == "dark" else 0.0
        width = optics.width / optics.fine
        wanted = np.zeros(self._grid, np.bool_)
        # Reduction and smoothing lower a thin object's contrast.
        least = 0.8 * optics.floor
        _mark_tiles(
            difference, levels.background, light, least, ratio, int(1.5 * width) + 2, wanted
        )
        self.tiles = _fill_tiles(
            levels.fine,
            levels.background,
            _NO_CLUTTER if clutter is None else clutter.fine,
            light,
            ratio,
            min(0.25, 0.05 * width),
            wanted,
            self.tiles,
            self.values,
        )
        for box in optics.lettering:
            self.image[region_of(box, optics.fine)] = BLIND


@dataclass(frozen=True, eq=False)
class Clutter:
    """The contrast of whatever is fixed in the picture and is no worm, to be subtracted."""

    fine: np.ndarray
    coarse: np.ndarray


_NO_CLUTTER = np.zeros((0, 0), np.float32)


@kernel
def _gain(light: float, background: float) -> float:
    if light == 0:
        return 1.0
    return min(max(light / (background + 1e-3), _LEAST_GAIN), _MOST_GAIN)


@kernel
def _mark_tiles(
    difference: np.ndarray,
    background: np.ndarray,
    light: float,
    least: float,
    ratio: int,
    margin: int,
    wanted: np.ndarray,
) -> None:
    surely_too_faint = int(least / (_MOST_GAIN if light else 1.0))
    for row in range(difference.shape[0]):
        line = difference[row]
        for column in range(len(line)):
            if line[column] <= surely_too_faint:
                continue
            if line[column] * _gain(light, float(background[row, column])) < least:
                continue
            y, x = row * ratio + ratio // 2, column * ratio + ratio // 2
            bottom = min((y + margin) // TILE + 1, wanted.shape[0])
            right = min((x + margin) // TILE + 1, wanted.shape[1])
            for i in range(max(y - margin, 0) // TILE, bottom):
                for j in range(max(x - margin, 0) // TILE, right):
                    wanted[i, j] = True


@kernel
def _fill_tiles(
    image: np.ndarray,
    background: np.ndarray,
    clutter: np.ndarray,
    light: float,
    ratio: int,
    blur: float,
    wanted: np.ndarray,
    stale: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    rows, columns = image.shape
    for t in range(len(stale)):
        for y in range(stale[t, 0], min(stale[t, 0] + TILE, rows + TILE)):
            for x in range(stale[t, 1], min(stale[t, 1] + TILE, columns + TILE)):
                values[y, x] = 0
    tiles = np.empty((wanted.size, 2), np.int64)
    count = 0
    side, centre = np.float32(blur), np.float32(1 - 2 * blur)
    across = np.empty((TILE + 2, TILE), np.float32)
    line = np.empty(TILE + 2, np.float32)
    cell, share = np.empty((2, TILE), np.int64), np.empty(TILE, np.float32)
    last_row, last_column = background.shape[0] - 1, background.shape[1] - 1
    for i in range(wanted.shape[0]):
        for j in range(wanted.shape[1]):
            if not wanted[i, j]:
                continue
            top, left = i * TILE, j * TILE
            tiles[count, 0], tiles[count, 1] = top + TILE, left + TILE
            count += 1
            for y in range(TILE + 2):
                source = image[min(max(top + y - 1, 0), rows - 1)]
                for x in range(TILE + 2):
                    line[x] = source[min(max(left + x - 1, 0), columns - 1)]
                for x in range(TILE):
                    across[y, x] = centre * line[x + 1] + side * (line[x] + line[x + 2])
            for x in range(TILE):
                u = min(max((left + x + 0.5) / ratio - 0.5, 0.0), last_column)
                cell[0, x], cell[1, x], share[x] = int(u), min(int(u) + 1, last_column), u - int(u)
            for y in range(min(TILE, rows - top)):
                v = min(max((top + y + 0.5) / ratio - 0.5, 0.0), last_row)
                above, below = background[int(v)], background[min(int(v) + 1, last_row)]
                down = v - int(v)
                for x in range(min(TILE, columns - left)):
                    a, b = cell[0, x], cell[1, x]
                    first = above[a] * (1 - down) + below[a] * down
                    behind = first + share[x] * (above[b] * (1 - down) + below[b] * down - first)
                    value = centre * across[y + 1, x] + side * (across[y, x] + across[y + 2, x])
                    value = (behind - value) * _gain(light, behind) if light else value - behind
                    if len(clutter):
                        value -= clutter[top + y, left + x]
                    if behind < _BLIND_LIGHT * light:
                        value = BLIND
                    values[top + y + TILE, left + x + TILE] = value
    return tiles[:count].copy()
