"""Extract single worms from the network's maps by ridge following, also where they cross.

A walk follows the midline map from its strongest point to both ends. At a crossing, the direction
map shows which way is straight on.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.posture.angles import as_complex
from undula.posture.kernel import inlined, kernel
from undula.posture.polyline import lengths, resample
from undula.tracking.detection.blobs import ramp
from undula.tracking.detection.network import BODY_LEVEL, DIRECTIONS, Maps
from undula.tracking.numerics import nearest_pixels, sample

# Values of the map of midlines at which a walk may start, and at which it ends.
_START, _END = 0.25, 0.12
# The maximum steps of a walk, and the lag after which its points are marked as taken.
_MAX_STEPS, _LAG = 200, 5
# The sharpest turn of one step in radians, the number of turns tried, and their usual size.
_SHARPEST, _TURNS, _USUAL_TURN = 0.75, 15, 0.7
# The direction map supports a step from this value on, and the support rises with this slope.
_NO_DIRECTION, _SURE_DIRECTION = 0.12, 2.5
# In body widths. Anything shorter is a speck.
_SHORTEST = 2.5
# The last columns of a path, after x and y. A point is fresh if no other midline passes it.
_HEADING, _FRESH = 2, 3


class NetworkWorms(NamedTuple):
    """The n worms, or parts of worms, that the network detects in one image.

    Attributes
    ----------
    midline, width
        (n, 49, 2) from either end, and (n,) at the widest, in pixels.
    score
        (n,) from 0 to 1: how sure the network is that these pixels belong to a worm.
    tips
        (n,) from 0 to 1: how clearly the less clear end is a head or a tail.
    is_cut
        (n,) whether it runs into the edge of the image.
    moved
        (n,) from 0 to 1: how clearly it is absent from the median image; 0 if unknown.
    """

    midline: np.ndarray
    width: np.ndarray
    score: np.ndarray
    tips: np.ndarray
    is_cut: np.ndarray
    moved: np.ndarray

    def only(self, rows: np.ndarray) -> "NetworkWorms":
        """Return some of the worms."""
        return NetworkWorms(*(values[rows] for values in self))

    def enlarged(self, factor: float) -> "NetworkWorms":
        """Return the worms in an image that is `factor` times as large."""
        return self._replace(midline=(self.midline + 0.5) * factor - 0.5, width=self.width * factor)

    @property
    def length(self) -> np.ndarray:
        """(n,) in pixels."""
        return lengths(self.midline)

    @property
    def confidence(self) -> np.ndarray:
        """(n,) from 0 to 1 that it is a whole, slender worm. Movement offsets a weak score."""
        slenderness = self.length / self.width
        # A coil hides its tips, but a ring as slender as a dish's rim is not a coil.
        is_coil = self.touches_itself & (slenderness < 20)
        whole = ramp(np.maximum(self.tips + 0.25 * self.moved, 0.25 * is_coil), -0.05, 0.55)
        slender = ramp(slenderness, 4, 7) * ramp(slenderness, 40, 24)
        return self.score ** (2 - self.moved) * whole * slender

    @property
    def touches_itself(self) -> np.ndarray:
        """(n,) whether parts of a body that are far apart along it come close."""
        points = as_complex(self.midline[:, ::4])
        first, second = np.triu_indices(points.shape[1], 4)
        gaps = abs(points[:, first] - points[:, second]).min(axis=1)
        return gaps < np.minimum(1.5 * self.width, 0.25 * self.length)

    @property
    def touches_another(self) -> np.ndarray:
        """(n,) whether each body comes within a width of another's midline."""
        points, touches = as_complex(self.midline[:, ::2]), np.zeros(len(self.score), bool)
        middles, reach = points[:, points.shape[1] // 2], self.length / 2 + self.width
        for index, own in enumerate(points):
            near = abs(middles - middles[index]) < reach + reach[index]
            near[index] = False
            gap = abs(points[near, :, None] - own).min(initial=np.inf)
            touches[index] = gap < 1.2 * self.width[index] + 1
        return touches

    def at(self, position: tuple[float, float]) -> np.ndarray:
        """(n,) whether each worm lies at a position (x, y), give or take its width."""
        return abs(as_complex(self.midline) - complex(*position)).min(axis=1) < 1.5 * self.width + 1

    def labels(self, shape: tuple[int, ...], *, margin: float) -> np.ndarray:
        """Return a label image of the best worm within `margin` of each pixel, or -1."""
        labels = np.full(shape, -1, np.int32)
        for index in np.argsort(self.score).tolist():
            thickness = max(round(self.width[index] + 2 * margin), 1)
            points = np.rint(self.midline[index, ::2]).astype(np.int32)
            cv2.polylines(labels, [points], False, index, thickness)
        return labels


def follow_ridges(maps: Maps) -> NetworkWorms:
    """Return the worms of `maps`, the clearest first. Two that lie end to end may come as one."""
    starts = np.flatnonzero(maps.centre > _START)
    starts = starts[np.argsort(-maps.centre.ravel()[starts], kind="stable")]
    return measured(walk(maps, starts), maps)


def walk(maps: Maps, starts: np.ndarray) -> np.ndarray:
    """Return (n, 49, 2) midlines through the `starts`, flat indices that are tried in order."""
    points, stops = _walk_all(maps.centre, maps.direction, maps.width, starts)
    lines = [resample(line, POINTS) for line in np.split(points, stops)[:-1]]
    return np.reshape(lines, (-1, POINTS, 2))


def measured(midline: np.ndarray, maps: Maps) -> NetworkWorms:
    """Return the worms with these midlines, measured on the network's maps."""
    halved, trunk = (midline - 0.5) / 2, slice(6, -6)
    body = np.minimum(nearest_pixels(maps.body, midline[:, trunk]) / (0.95 * BODY_LEVEL), 1)
    width = np.median(nearest_pixels(maps.width, halved[:, trunk]), axis=1)
    # A walk may run a little past a tip.
    tip = nearest_pixels(maps.tip, halved)
    tips = np.minimum(tip[:, :5].max(axis=1), tip[:, -5:].max(axis=1))
    is_cut = (to_edge(midline, maps) < 0.3 * width[:, None] + 1).any(axis=1)
    return NetworkWorms(midline, width, body.mean(axis=1), tips, is_cut, np.zeros(len(tips)))


def to_edge(points: np.ndarray, maps: Maps) -> np.ndarray:
    """Return how far each point (x, y) lies from the edge of the image."""
    return np.minimum(points, np.subtract(maps.body.shape[::-1], 1) - points).min(axis=-1)


@inlined
def _support(
    centre: np.ndarray, direction: np.ndarray, taken: np.ndarray, x: float, y: float, heading: float
) -> float:
    """Return how likely a midline that is not yet taken passes a point with this heading."""
    value = sample(centre, x, y)
    if value == 0:
        return 0.0
    position = heading / math.pi * DIRECTIONS % DIRECTIONS
    first, fraction = int(position) % DIRECTIONS, position - int(position)
    if taken[int(y + 0.5), int(x + 0.5)] >> (int(position + 0.5) % DIRECTIONS) & 1:
        return 0.0
    row, column = int(y + 0.5) // 2, int(x + 0.5) // 2
    agrees = (1 - fraction) * direction[first, row, column]
    agrees += fraction * direction[(first + 1) % DIRECTIONS, row, column]
    # The flank of a ridge is not a second midline.
    dx, dy = -1.2 * math.sin(heading), 1.2 * math.cos(heading)
    crest = value / max(value, sample(centre, x + dx, y + dy), sample(centre, x - dx, y - dy))
    return value * crest**3 * min(max(_SURE_DIRECTION * (agrees - _NO_DIRECTION), 0.0), 1.0)


@inlined
def _take(taken: np.ndarray, point: np.ndarray, width: float) -> None:
    """Mark the pixels around a point (x, y, heading) as taken, in the nearest directions."""
    x, y, position = point[0], point[1], point[_HEADING] / math.pi * DIRECTIONS % DIRECTIONS
    nearest, bits, reach = int(position + 0.5) + DIRECTIONS, 0, max(0.55 * width, 1.4)
    for k in range(nearest - 1, nearest + 2):
        bits |= 1 << (k % DIRECTIONS)
    for row in range(max(int(y - reach), 0), min(int(y + reach) + 2, taken.shape[0])):
        for column in range(max(int(x - reach), 0), min(int(x + reach) + 2, taken.shape[1])):
            if (column - x) * (column - x) + (row - y) * (row - y) <= reach * reach:
                taken[row, column] |= bits


@inlined
def _walk(
    centre: np.ndarray, direction: np.ndarray, taken: np.ndarray, width: float, path: np.ndarray
) -> int:
    """Continue `path` from its first row, and return how many rows it has."""
    step, count, seen = max(0.35 * width, 1.0), 1, 1
    while count < len(path) and (count - seen) * step < 0.6 * width + 1:
        x, y, heading = path[count - 1, 0], path[count - 1, 1], path[count - 1, _HEADING]
        best, best_turn, best_near = -1.0, 0.0, 0.0
        for option in range(_TURNS):
            turn = _SHARPEST * (2 * option / (_TURNS - 1) - 1)
            ahead_x, ahead_y, total, near = x, y, 1e-3, 0.0
            for ahead in range(3):
                bearing = heading + turn * (1 + 0.25 * ahead)
                ahead_x += step * math.cos(bearing)
                ahead_y += step * math.sin(bearing)
                support = _support(centre, direction, taken, ahead_x, ahead_y, bearing)
                total += support / (1 + ahead)
                if ahead == 0:
                    near = support
            total *= math.exp(-0.25 * turn * turn / (_USUAL_TURN * _USUAL_TURN))
            if total > best:
                best, best_turn, best_near = total, turn, near
        heading += best_turn
        path[count, 0], path[count, 1] = x + step * math.cos(heading), y + step * math.sin(heading)
        path[count, _HEADING] = heading
        count += 1
        if best_near > _END:
            seen = count
        # A walk may leave the image for a step or two, and come back.
        row, column = int(y + 0.5), int(x + 0.5)
        is_inside = 0 <= row < taken.shape[0] and 0 <= column < taken.shape[1]
        path[count - 1, _FRESH] = best_near > 0 and is_inside and taken[row, column] == 0
        if seen > 2 * _LAG:  # A coil must not be walked round twice.
            _take(taken, path[seen - _LAG], width)
    return seen


@kernel
def _walk_all(
    centre: np.ndarray, direction: np.ndarray, widths: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points (x, y) of all midlines, and where each one stops among them."""
    taken, paths = np.zeros(centre.shape, np.uint8), np.ones((2, _MAX_STEPS, 4))
    points = np.empty((4 * len(starts) + 2 * _MAX_STEPS, 2))
    stops = np.empty(len(starts), np.int64)
    counts, used, lines = np.empty(2, np.int64), 0, 0
    for start in starts:
        row, column = start // centre.shape[1], start % centre.shape[1]
        if taken[row, column] or used + 2 * _MAX_STEPS > len(points):
            continue
        width, across, down = widths[row // 2, column // 2], 0.0, 0.0
        for k in range(DIRECTIONS):
            weight = direction[k, row // 2, column // 2]
            across += weight * weight * math.cos(2 * math.pi * k / DIRECTIONS)
            down += weight * weight * math.sin(2 * math.pi * k / DIRECTIONS)
        for way in range(2):
            paths[way, 0, 0], paths[way, 0, 1] = column, row
            paths[way, 0, _HEADING] = math.atan2(down, across) / 2 + way * math.pi
            counts[way] = _walk(centre, direction, taken, width, paths[way])
        total, fresh = counts[0] + counts[1] - 1, 0.0
        for i in range(total):
            point = paths[int(i >= counts[0]), abs(counts[0] - 1 - i)]
            points[used + i, 0], points[used + i, 1] = point[0], point[1]
            fresh += point[_FRESH]
            _take(taken, point, width)
        if (fresh - 1) * max(0.35 * width, 1.0) >= _SHORTEST * max(width, 2.5):
            used += total
            stops[lines] = used
            lines += 1
    return points[:used], stops[:lines]
