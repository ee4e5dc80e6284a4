"""Connected objects in a contrast map, each cut out at a level that suits its own contrast."""

import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.contrast import TILE
from undula.tracking.optics import EDGE_SHARE

START, STOP, TOP, LEFT, BOTTOM, RIGHT = range(6)
"""Columns of the boxes: an object's span in the pixel list, then its inclusive bounds."""

_VISITED, _CLAIMED = 1, 2
_INNER_SHARE, _MOST_FRINGE = 0.52, 1.9


@kernel
def _flood(
    flat: np.ndarray,
    stride: int,
    state: np.ndarray,
    level: float,
    mark: int,
    pixels: np.ndarray,
    start: int,
) -> int:
    """Append all that is 8-connected to `pixels[start]` above `level`; return the new end."""
    state[pixels[start]] = mark
    stop = start + 1
    while start < stop:
        for row in range(pixels[start] - stride, pixels[start] + stride + 1, stride):
            for pixel in range(row - 1, row + 2):
                if flat[pixel] >= level and state[pixel] == mark - 1:
                    state[pixel] = mark
                    pixels[stop] = pixel
                    stop += 1
        start += 1
    return stop


@kernel
def _core_contrast(flat: np.ndarray, pixels: np.ndarray) -> float:
    """Return the mean of about the strongest quarter of the pixels, without sorting."""
    cut = 0.0
    for _ in range(3):
        total, count = 0.0, 0
        for pixel in pixels:
            if flat[pixel] >= cut:
                total += flat[pixel]
                count += 1
        if count:
            cut = total / count
    return cut


@kernel
def find_components(
    values: np.ndarray,
    tiles: np.ndarray,
    floor: float,
    ceiling: float,
    least_area: int,
    state: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the objects of a contrast map.

    Each is cut at `EDGE_SHARE` of its own contrast, kept between `floor` and `ceiling`.
    `state` is a flat uint8 scratch array of zeros, which is left as it was found.

    Returns
    -------
    pixels
        Flat indices, object after object.
    boxes
        (n, 6) integers; see `START`.
    shades
        (n, 2) each object's contrast, and the level at which it was cut.
    """
    flat, stride = values.reshape(values.size), values.shape[1]
    capacity = len(tiles) * TILE * TILE
    seen, pixels = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    boxes = np.empty((capacity // least_area + 1, 6), np.int64)
    shades = np.empty((len(boxes), 2))
    seen_count = used = count = 0
    for t in range(len(tiles)):
        for offset in range(TILE * TILE):
            seed = (tiles[t, 0] + offset // TILE) * stride + tiles[t, 1] + offset % TILE
            if flat[seed] < floor or state[seed]:
                continue
            first, seen[seen_count] = seen_count, seed
            seen_count = _flood(flat, stride, state, floor, np.int64(_VISITED), seen, first)
            if seen_count - first < least_area:
                continue
            members = seen[first:seen_count]
            core = _core_contrast(flat, members)
            level = min(max(EDGE_SHARE * core, floor), ceiling)
            outer = inner = 0
            for member in members:
                outer += flat[member] >= level
                inner += flat[member] >= _INNER_SHARE * core
            # More fringe than a blurred edge has is something fainter that the object lies on.
            if outer > _MOST_FRINGE * inner:
                level = min(max(_INNER_SHARE * core, floor), ceiling)
            for member in members:
                if flat[member] < level or state[member] == _CLAIMED:
                    continue
                pixels[used] = member
                stop = _flood(flat, stride, state, level, np.int64(_CLAIMED), pixels, used)
                if stop - used < least_area:
                    continue
                top, left, bottom, right = len(values), stride, 0, 0
                for pixel in pixels[used:stop]:
                    row = pixel // stride
                    column = pixel - row * stride
                    top, bottom = min(top, row), max(bottom, row)
                    left, right = min(left, column), max(right, column)
                box = boxes[count]
                box[START], box[STOP], box[TOP], box[LEFT] = used, stop, top, left
                box[BOTTOM], box[RIGHT] = bottom, right
                shades[count, 0], shades[count, 1] = _core_contrast(flat, pixels[used:stop]), level
                used, count = stop, count + 1
    for pixel in seen[:seen_count]:
        state[pixel] = 0
    return pixels[:used], boxes[:count], shades[:count]
