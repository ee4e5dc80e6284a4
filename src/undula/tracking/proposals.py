"""Guesses at how a body could lie in a tangle, by growing it node by node (a beam search)."""

import math

import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.numerics import sample
from undula.tracking.rendering import NODES

_BEAM = 24
_TURNS = (0.0, 0.2, -0.2, 0.45, -0.45, 0.8, -0.8)
_HEADINGS = 14
# Scores are in body areas: a step over fresh body earns its width.
_OUTSIDE, _RETRODDEN, _ALONG_EDGE, _BENDING = -1.2, -0.1, 0.15, 0.6


@kernel
def _step_score(
    body: np.ndarray,
    taken: np.ndarray,
    path: np.ndarray,
    node: int,
    radii: np.ndarray,
    shade: float,
    x: float,
    y: float,
    dx: float,
    dy: float,
    nearby: np.ndarray,
) -> float:
    radius, score = radii[node], 0.0
    for side in (-0.7, 0.0, 0.7):
        px, py = x - side * radius * dy, y + side * radius * dx
        inside = min(max(sample(body, px, py) / shade * 2.5 - 0.5, 0.0), 1.0)
        fresh = 1 - min(sample(taken, px, py) * 2, 1.0)
        for other in nearby:
            ex, ey = px - path[other, 0], py - path[other, 1]
            if ex * ex + ey * ey < radii[other] * radii[other] * 1.15:
                fresh = 0.0
        score += (inside * (fresh + _RETRODDEN * (1 - fresh)) + (1 - inside) * _OUTSIDE) / 3
    reach = radius + 1.2
    beside = min(
        sample(body, x - reach * dy, y + reach * dx), sample(body, x + reach * dy, y - reach * dx)
    )
    return (score + _ALONG_EDGE * max(1 - 2 * beside / shade, 0.0)) * (radius + 0.7)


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

    A path earns by covering `body` where it is neither `taken` nor under the path itself.
    `radii` and `shades` are the body's half-width and contrast at each node.
    """
    paths, grown = np.zeros((_BEAM, NODES, 2)), np.zeros((_BEAM, NODES, 2))
    scores, headings, count = np.zeros(_BEAM), np.zeros(_BEAM), 1 if len(start) > 1 else _HEADINGS
    for beam in range(count):
        for node in range(len(start)):
            paths[beam, node, 0], paths[beam, node, 1] = start[node, 0], start[node, 1]
        headings[beam] = 2 * math.pi * beam / _HEADINGS
    if len(start) > 1:
        headings[0] = math.atan2(start[-1, 1] - start[-2, 1], start[-1, 0] - start[-2, 0])
    widest = 0.0
    for radius in radii:
        widest = max(widest, radius)
    behind = int(1.6 * widest / spacing) + 1
    # Score, parent, heading, x and y of every continuation.
    options, nearby = np.empty((_BEAM * len(_TURNS), 5)), np.empty(NODES, np.int64)
    for node in range(len(start), NODES):
        for beam in range(count):
            path, close = paths[beam], 0
            x, y = path[node - 1, 0], path[node - 1, 1]
            for other in range(node - behind):
                ex, ey = path[other, 0] - x, path[other, 1] - y
                if ex * ex + ey * ey < (spacing + 2 * widest) * (spacing + 2 * widest):
                    nearby[close] = other
                    close += 1
            for k, turn in enumerate(_TURNS):
                heading = headings[beam] + turn
                dx, dy = math.cos(heading), math.sin(heading)
                nx, ny = x + spacing * dx, y + spacing * dy
                gain = _step_score(
                    body, taken, path, node, radii, shades[node], nx, ny, dx, dy, nearby[:close]
                )
                option = options[beam * len(_TURNS) + k]
                option[0] = scores[beam] + gain - _BENDING * turn * turn * widest
                option[1], option[2], option[3], option[4] = beam, heading, nx, ny
        # Paths that arrive alike have the same future, so only the best of them stays.
        final = node == NODES - 1
        apart, offered, count = 1.6 * widest if final else 0.3 * spacing, count * len(_TURNS), 0
        while count < (wanted if final else _BEAM):
            best = 0
            for i in range(offered):
                if options[i, 0] > options[best, 0]:
                    best = i
            score, parent, heading, x, y = (
                options[best, 0],
                int(options[best, 1]),
                options[best, 2],
                options[best, 3],
                options[best, 4],
            )
            if score < -1e8:
                break
            for i in range(node):
                grown[count, i, 0], grown[count, i, 1] = paths[parent, i, 0], paths[parent, i, 1]
            grown[count, node, 0], grown[count, node, 1] = x, y
            scores[count], headings[count] = score, heading
            count += 1
            for i in range(offered):
                alike = abs(options[i, 2] - heading) < (1.5 if final else 0.4)
                if alike and abs(options[i, 3] - x) < apart and abs(options[i, 4] - y) < apart:
                    options[i, 0] = -1e9
        paths, grown = grown, paths
    return paths[:count]


@kernel
def find_tips(body: np.ndarray, taken: np.ndarray, width: float, wanted: int) -> np.ndarray:
    """Return the points (n, 2) of `body` that stick out most and are not `taken`."""
    rows, columns = body.shape
    sharpness = np.zeros((rows, columns))
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            if body[y, x] < 0.25 or taken[y, x] > 0.15:
                continue
            if min(body[y - 1, x], body[y + 1, x], body[y, x - 1], body[y, x + 1]) >= 0.25:
                continue
            sharpness[y, x] = 1
            for k in range(24):
                reach, angle = (width + 1) * (0.5 if k % 2 else 1.0), 2 * math.pi * k / 24
                px, py = x + reach * math.cos(angle), y + reach * math.sin(angle)
                sharpness[y, x] -= min(sample(body, px, py) * 2, 1.0) / 25
    tips, count = np.empty((wanted, 2)), 0
    while count < wanted:
        best = 0.0
        for y in range(rows):
            for x in range(columns):
                if (
                    count
                    and (x - tips[count - 1, 0]) ** 2 + (y - tips[count - 1, 1]) ** 2
                    < 2 * width * width
                ):
                    sharpness[y, x] = 0
                if sharpness[y, x] > best:
                    best, tips[count, 0], tips[count, 1] = sharpness[y, x], x, y
        if best == 0:
            break
        count += 1
    return tips[:count]
