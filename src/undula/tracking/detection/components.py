"""Connected components of a contrast map, each thresholded relative to its own contrast.

Sets of pixels are run-length encoded: (n, 2) int32 starts and stops in the flattened image, in
ascending order. A worm has a tenth as many runs as pixels. The image needs an empty margin.
"""

from typing import NamedTuple

import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.tracking.detection.params import EDGE_FRACTION
from undula.tracking.numerics import signed, single, unsigned

START, STOP, AREA = range(3)
"""Columns of the spans: a component's range of runs, and its number of pixels."""

CORE, LEVEL = range(2)
"""Columns of the shades: a component's contrast, and its threshold."""

_INNER_FRACTION, _MAX_FRINGE = 0.52, 1.9


@inlined
def pixels_in(run: np.ndarray) -> range:
    """Return the indices of one run, unsigned so that loops over them vectorise."""
    return range(unsigned(run[0]), unsigned(run[1]))


@inlined
def row_and_columns(run: np.ndarray, stride: int) -> tuple[int, int, int]:
    """Return a run's row, its first column and the column after its last."""
    row = signed(np.uint32(np.uint32(run[0]) // np.uint32(stride)))
    return row, run[0] - row * stride, run[1] - row * stride


@inlined
def area_of(runs: np.ndarray) -> int:
    """Return the number of pixels."""
    area = 0
    for i in range(len(runs)):
        area += runs[i, 1] - runs[i, 0]
    return area


@inlined
def centre_of(runs: np.ndarray, stride: int) -> tuple[float, float]:
    """Return the mean x and y of the pixels."""
    area = twice_x = y = 0
    for i in range(len(runs)):
        row, left, right = row_and_columns(runs[i], stride)
        size = right - left
        area, twice_x, y = area + size, twice_x + size * (left + right - 1), y + size * row
    return twice_x / (2 * area), y / area


@kernel
def runs_above(flat: np.ndarray, within: np.ndarray, level: float) -> np.ndarray:
    """Return the parts of the runs `within` where an image reaches `level`."""
    edges, count = np.empty(area_of(within) + len(within) + 1, np.int32), unsigned(0)
    for i in range(len(within)):
        inside = False
        for pixel in pixels_in(within[i]):
            # Written at every pixel and kept only at an edge, which avoids a branch.
            edges[count], above = pixel, flat[pixel] >= level
            count, inside = count + unsigned(above != inside), above
        edges[count] = within[i, 1]
        count += unsigned(inside)
    return edges[: signed(count)].reshape(signed(count) // 2, 2)


@kernel
def connected(runs: np.ndarray, stride: int, corners: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort runs into connected groups, and return them with each group's start and the last stop.

    `corners` is 1 if pixels that share only a corner are connected, and otherwise 0. Groups come
    in the order of their first pixels.
    """
    parent, above = np.empty(len(runs), np.uint32), 0
    for i in range(len(runs)):
        parent[i] = own = np.uint32(i)
        while runs[above, 1] + stride + corners <= runs[i, 0]:
            above += 1
        for j in range(above, i):
            if runs[j, 0] + stride >= runs[i, 1] + corners:
                break
            other = parent[j]
            while parent[other] != other:
                parent[other] = other = parent[parent[other]]
            parent[max(own, other)] = parent[i] = min(own, other)
            own = parent[i]
    bounds, groups = np.zeros(len(runs) + 2, np.int64), 0
    for i in range(len(runs)):
        # A parent comes before its children, so it already holds its group's number.
        is_first = parent[i] == i
        parent[i] = groups if is_first else parent[parent[i]]
        groups += is_first
        bounds[parent[i] + 2] += 1
    for group in range(groups):
        bounds[group + 2] += bounds[group + 1]
    grouped = np.empty((len(runs), 2), np.int32)
    for i in range(len(runs)):
        slot = bounds[parent[i] + 1]
        grouped[slot, 0], grouped[slot, 1] = runs[i, 0], runs[i, 1]
        bounds[parent[i] + 1] = slot + 1
    return grouped, bounds[: groups + 1]


class Components(NamedTuple):
    """The runs of all objects in the flattened map, and each one's span and shades."""

    runs: np.ndarray
    spans: np.ndarray
    shades: np.ndarray

    def only(self, rows: np.ndarray) -> "Components":
        """Return some of the objects."""
        return Components(self.runs, self.spans[rows], self.shades[rows])

    def as_pixels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all flat indices, each object's start and stop among them, and its contrast."""
        sizes = self.runs[:, 1] - self.runs[:, 0]
        before = np.concatenate([[0], np.cumsum(sizes)])
        pixels = np.arange(before[-1]) + np.repeat(self.runs[:, 0] - before[:-1], sizes)
        return pixels, before[self.spans[:, :AREA]], self.shades[:, CORE].astype(float)


@inlined
def _gathered(flat: np.ndarray, runs: np.ndarray, space: np.ndarray) -> np.ndarray:
    count = unsigned(0)
    for i in range(len(runs)):
        for pixel in pixels_in(runs[i]):
            space[count] = flat[pixel]
            count += unsigned(1)
    return space[: signed(count)]


@kernel
def _reaching(values: np.ndarray, level: float) -> tuple[float, float]:
    """Return how many values reach a level, and their mean."""
    total = count = single(0)
    for i in range(len(values)):
        counts = single(values[i] >= level)
        total, count = total + counts * values[i], count + counts
    return count, total / count if count else level


@inlined
def _core_contrast(values: np.ndarray) -> float:
    """Return the mean of about the strongest quarter of the values, without sorting."""
    cut = single(0)
    for _ in range(3):
        cut = single(_reaching(values, cut)[1])
    return cut


@kernel
def find_components(
    values: np.ndarray, active: np.ndarray, floor: float, ceiling: float, least_area: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Components` for the `active` runs of a contrast map.

    Each is thresholded at `EDGE_FRACTION` of its own contrast, between `floor` and `ceiling`.
    """
    flat, stride, corners = values.reshape(values.size), values.shape[1], signed(1)
    regions, starts = connected(runs_above(flat, active, single(floor)), stride, corners)
    capacity = area_of(regions)
    runs, space = np.empty((capacity, 2), np.int32), np.empty(capacity, np.float32)
    spans = np.empty((capacity // least_area, 3), np.int64)
    shades, used, count = np.empty((len(spans), 2), np.float32), 0, 0
    for region in range(len(starts) - 1):
        members = regions[starts[region] : starts[region + 1]]
        if area_of(members) < least_area:
            continue
        own = _gathered(flat, members, space)
        core, level = _core_contrast(own), single(floor)
        parts, bounds = regions, starts[region : region + 2]
        if ceiling > floor:
            level = single(min(max(EDGE_FRACTION * core, floor), ceiling))
            inner = single(_INNER_FRACTION * core)
            # A fringe wider than a blurred edge is a fainter object underneath, so the threshold
            # rises.
            if _reaching(own, level)[0] > _MAX_FRINGE * _reaching(own, inner)[0]:
                level = single(min(max(inner, floor), ceiling))
            parts, bounds = connected(runs_above(flat, members, level), stride, corners)
        for each in range(len(bounds) - 1):
            piece = parts[bounds[each] : bounds[each + 1]]
            area = area_of(piece)
            if area < least_area:
                continue
            for i in range(len(piece)):
                runs[used + i, 0], runs[used + i, 1] = piece[i, 0], piece[i, 1]
            spans[count, START], spans[count, STOP] = used, used + len(piece)
            spans[count, AREA], shades[count, LEVEL] = area, level
            shades[count, CORE] = core
            if area < len(own):
                shades[count, CORE] = _core_contrast(_gathered(flat, piece, space))
            used, count = used + len(piece), count + 1
    return runs[:used], spans[:count], shades[:count]
