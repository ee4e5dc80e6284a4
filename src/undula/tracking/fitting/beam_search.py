"""Propose poses in a tangle by growing a body node by node, in a beam search."""

import math

import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.tracking.fitting.rendering import NODES
from undula.tracking.numerics import single, unsigned

_BEAM = 16
_TURNS = np.array([0.0, 0.2, -0.2, 0.45, -0.45, 0.8, -0.8])
_COSINES, _SINES = np.cos(_TURNS), np.sin(_TURNS)
_FIRST_HEADINGS = 14
_RING = np.exp(2j * np.pi * np.arange(24) / 24) * np.tile([1.0, 0.5], 12)
_RING_X, _RING_Y = _RING.real.copy(), _RING.imag.copy()
# A step onto uncovered contrast scores the body's width. These scores are fractions of that.
_OUTSIDE, _COVERED_TWICE, _ALONG_EDGE, _BENDING = -1.2, -0.1, 0.15, 0.6
# A step shorter than this many pixels sees nothing new, so two nodes are laid at once.
_SHORTEST_STEP = 1.6
_DROPPED = single(-1e9)


@inlined
def _pixel(rows: int, columns: int, x: float, y: float) -> int:
    """Return the flat index of the nearest pixel. A patch's rim is empty, like all beyond it."""
    return unsigned(
        min(max(int(y + 0.5), 0), rows - 1) * columns + min(max(int(x + 0.5), 0), columns - 1)
    )


@kernel
def grow(
    body: np.ndarray,
    taken: np.ndarray,
    start: np.ndarray,
    spacing: float,
    radii: np.ndarray,
    shades: np.ndarray,
    wanted: int,
) -> np.ndarray:
    """Continue the nodes `start` to a whole body, and return the best few distinct ways.

    A path scores by covering `body` where it is neither `taken` nor under the path itself. `radii`
    and `shades` are the half-width and the contrast at each node. `start` has an odd number of
    nodes.
    """
    rows, columns = body.shape
    seen, covered = body.reshape(body.size), taken.reshape(taken.size)
    stride = 2 if spacing < _SHORTEST_STEP else 1
    step, widest = stride * spacing, 0.0
    for node in range(NODES):
        widest = max(widest, radii[node])
    # Two generations of paths, and of each path's score and heading.
    paths, states, now = np.zeros((2, _BEAM, NODES, 2)), np.zeros((2, _BEAM, 3)), 0
    count = 1 if len(start) > 1 else _FIRST_HEADINGS
    for beam in range(count):
        for node in range(len(start)):
            paths[0, beam, node, 0], paths[0, beam, node, 1] = start[node, 0], start[node, 1]
        heading = 2 * math.pi * beam / _FIRST_HEADINGS
        if len(start) > 1:
            heading = math.atan2(start[-1, 1] - start[-2, 1], start[-1, 0] - start[-2, 0])
        states[0, beam, 1], states[0, beam, 2] = math.cos(heading), math.sin(heading)
    # Score, x, y and heading of every continuation; x, y and squared radius of nodes nearby.
    options, nearby = np.empty((5, _BEAM * len(_TURNS)), np.float32), np.empty((NODES, 3))
    for node in range(len(start) - 1 + stride, NODES, stride):
        radius, per_shade, offered = radii[node], 1 / shades[node], 0
        for beam in range(count):
            x0, y0 = paths[now, beam, node - stride, 0], paths[now, beam, node - stride, 1]
            close, limit = 0, step + 2 * widest
            for other in range(node - stride - int(1.6 * widest / spacing)):
                x, y = paths[now, beam, other, 0], paths[now, beam, other, 1]
                if (x - x0) * (x - x0) + (y - y0) * (y - y0) < limit * limit:
                    nearby[close, 0], nearby[close, 1] = x, y
                    nearby[close, 2] = 1.15 * radii[other] * radii[other]
                    close += 1
            for turn in range(len(_TURNS)):
                dx = states[now, beam, 1] * _COSINES[turn] - states[now, beam, 2] * _SINES[turn]
                dy = states[now, beam, 2] * _COSINES[turn] + states[now, beam, 1] * _SINES[turn]
                x, y, gain = x0 + step * dx, y0 + step * dy, 0.0
                for side in range(-1, 2):
                    px, py = x - 0.7 * side * radius * dy, y + 0.7 * side * radius * dx
                    pixel = _pixel(rows, columns, px, py)
                    inside = min(max(seen[pixel] * per_shade * 2.5 - 0.5, 0.0), 1.0)
                    fresh = 1 - min(covered[pixel] * 2, 1.0)
                    for other in range(close):
                        ex, ey = px - nearby[other, 0], py - nearby[other, 1]
                        if ex * ex + ey * ey < nearby[other, 2]:
                            fresh = 0.0
                    reward = (
                        inside * (fresh + _COVERED_TWICE * (1 - fresh)) + (1 - inside) * _OUTSIDE
                    )
                    gain += reward / 3
                across_x, across_y = (radius + 1.2) * dy, (radius + 1.2) * dx
                beside = min(
                    seen[_pixel(rows, columns, x - across_x, y + across_y)],
                    seen[_pixel(rows, columns, x + across_x, y - across_y)],
                )
                gain = (gain + _ALONG_EDGE * max(1 - 2 * beside * per_shade, 0.0)) * (radius + 0.7)
                bending = _BENDING * _TURNS[turn] * _TURNS[turn] * widest
                options[0, offered] = states[now, beam, 0] + gain - bending
                options[1, offered], options[2, offered] = x, y
                options[3, offered], options[4, offered] = dx, dy
                offered += 1
        # Of paths that end at a similar position and heading, only the best is kept.
        final, count = node == NODES - 1, 0
        apart = single(1.6 * widest if final else 0.3 * step)
        alike = single(0.1 if final else 0.92)
        while count < (wanted if final else _BEAM):
            best, score = 0, _DROPPED
            for i in range(offered):
                if options[0, i] > score:
                    best, score = i, options[0, i]
            if score == _DROPPED:
                break
            at_x, at_y = options[1, best], options[2, best]
            to_x, to_y = options[3, best], options[4, best]
            last, parent = node - stride, best // len(_TURNS)
            for axis in range(2):
                for i in range(last + 1):
                    paths[1 - now, count, i, axis] = paths[now, parent, i, axis]
                paths[1 - now, count, last + 1, axis] = (
                    paths[now, parent, last, axis] + options[1 + axis, best]
                ) / 2
                paths[1 - now, count, node, axis] = options[1 + axis, best]
            states[1 - now, count, 0] = score
            states[1 - now, count, 1], states[1 - now, count, 2] = to_x, to_y
            count += 1
            for i in range(offered):
                near = (abs(options[1, i] - at_x) < apart) & (abs(options[2, i] - at_y) < apart)
                parallel = options[3, i] * to_x + options[4, i] * to_y > alike
                options[0, i] = _DROPPED if near & parallel else options[0, i]
        now = 1 - now
    return paths[now, :count]


@kernel
def find_tips(body: np.ndarray, taken: np.ndarray, width: float, wanted: int) -> np.ndarray:
    """Return the points (x, y) of `body` that stick out most and are not `taken`."""
    rows, columns = body.shape
    seen, rim, count = body.reshape(body.size), np.empty((body.size, 3)), 0
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            least = min(body[y - 1, x], body[y + 1, x], body[y, x - 1], body[y, x + 1])
            if least < 0.25 <= body[y, x] and taken[y, x] <= 0.15:
                around = 0.0
                for i in range(len(_RING_X)):
                    at_x, at_y = x + (width + 1) * _RING_X[i], y + (width + 1) * _RING_Y[i]
                    around += min(seen[_pixel(rows, columns, at_x, at_y)], 0.5)
                rim[count, 0], rim[count, 1], rim[count, 2] = x, y, around
                count += 1
    tips = np.empty((wanted, 2))
    for tip in range(wanted):
        best, least_around = -1, np.inf
        for i in range(count):
            if rim[i, 2] < least_around:
                best, least_around = i, rim[i, 2]
        if best < 0:
            return tips[:tip]
        tips[tip, 0], tips[tip, 1] = rim[best, 0], rim[best, 1]
        for i in range(count):
            dx, dy = rim[i, 0] - tips[tip, 0], rim[i, 1] - tips[tip, 1]
            if dx * dx + dy * dy <= 2 * width * width:
                rim[i, 2] = np.inf
    return tips
