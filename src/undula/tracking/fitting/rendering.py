"""Render body models over a patch, and measure the residuals.

A body has a pose, a chain of `NODES` points, and a template: its contrast by node and by distance
from the midline. A pixel may lie under two body parts, of one worm or of two.
"""

import math
from typing import Any

import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.tracking.numerics import single, unsigned

NODES = 25
RINGS = 20
RING_STEP = 0.5
"""A template is (`NODES`, `RINGS` + 1): rings this many patch pixels apart, then the radius."""

GAIN, GIRTH = range(2)
"""Columns of a scaling: the factors by which a body is darker and wider than its template."""

SUMS = 5
ERROR, ENERGY, AGREEMENT, HIDDEN, EXCESS = range(SUMS)
"""Columns of the sums that `compare` gives for each body."""

PER_BODY = 32
"""Nodes are numbered with a gap between bodies, so that two bodies never seem contiguous."""

# Layers of contrast a and b give a + b - OVERLAP a b: blurred edges add, and bodies saturate.
_OVERLAP = 0.8
# A pixel with this much more contrast than was drawn holds something else as well.
_CLEARLY_MORE = 0.3
# A block of the cover holds the positions on two layers, their distances, and the last segment.
_LANES = 16
_UNDER, _FAR, _LATEST = (unsigned(plane * _LANES) for plane in (1, 2, 4))
_BLOCK = 5 * _LANES


@inlined
def showing_through(own: Any, other: Any) -> Any:
    """Return the fraction of a layer's contrast that adds to that of another layer."""
    one = single(1)
    most = own if own > other else other
    return one - single(_OVERLAP) * other / (most if most > one else one)


@inlined
def _cover(
    rows: int, columns: int, poses: np.ndarray, templates: np.ndarray, scalings: np.ndarray
) -> np.ndarray:
    """Return for each pixel and layer the nearest position on a body, and its squared distance.

    A position is the number of a node, plus one, plus the fraction of the way to the next.
    Each row is stored in blocks of `_LANES` pixels, which the processor works on as one.
    """
    blocks = (columns + _LANES - 1) // _LANES
    cover = np.zeros(rows * blocks * _BLOCK, np.float32)
    zero, one = single(0), single(1)
    for body in range(len(poses)):
        pose, template = poses[body], templates[body]
        for node in range(NODES - 1):
            segment = single(body * PER_BODY + node + 1)
            x0, y0, x1, y1 = pose[node, 0], pose[node, 1], pose[node + 1, 0], pose[node + 1, 1]
            dx, dy = single(x1 - x0), single(y1 - y0)
            inverse = one / (dx * dx + dy * dy + single(1e-9))
            reach = max(template[node, RINGS], template[node + 1, RINGS]) * scalings[body, GIRTH]
            limit, first = single(reach * reach), max(int(min(x0, x1) - reach) + 1, 0) // _LANES
            stop = min(int(max(x0, x1) + reach) // _LANES + 1, blocks)
            for y in range(
                max(int(min(y0, y1) - reach) + 1, 0), min(int(max(y0, y1) + reach) + 1, rows)
            ):
                down = single(y - y0)
                for block in range(first, stop):
                    start, left = (y * blocks + block) * _BLOCK, single(block * _LANES - x0)
                    for lane in range(_LANES):
                        at, across = unsigned(start + lane), left + single(lane)
                        along = (across * dx + down * dy) * inverse
                        along = along if along > zero else zero
                        along = along if along < one else one
                        ex, ey = across - along * dx, down - along * dy
                        distance = ex * ex + ey * ey
                        top, under, latest = cover[at], cover[at + _UNDER], cover[at + _LATEST]
                        nearest, next_nearest = cover[at + _FAR], cover[at + _FAR + _UNDER]
                        within = distance < limit
                        same = (latest > zero) & (segment - latest <= single(2))
                        sinks = within & (latest > zero) & ~same
                        sinks &= (under == zero) | (nearest < next_nearest)
                        takes = within & (~same | (distance < nearest))
                        cover[at + _LATEST] = segment if within else latest
                        cover[at + _UNDER] = top if sinks else under
                        cover[at + _FAR + _UNDER] = nearest if sinks else next_nearest
                        cover[at] = segment + single(0.999) * along if takes else top
                        cover[at + _FAR] = distance if takes else nearest
    return cover


@inlined
def contrast_at(
    templates: np.ndarray, scalings: np.ndarray, body: np.uint32, position: float, distance: float
) -> float:
    """Return a body's contrast at a distance from its midline, at a position between two nodes."""
    out = min(distance / (RING_STEP * scalings[body, GIRTH]), RINGS - 1.001)
    node, ring = np.uint32(position), np.uint32(out)
    ahead, outer, along = np.uint32(node + 1), np.uint32(ring + 1), position - node
    inside = templates[body, node, ring] + along * (
        templates[body, ahead, ring] - templates[body, node, ring]
    )
    beyond = templates[body, node, outer]
    beyond += along * (templates[body, ahead, outer] - beyond)
    return scalings[body, GAIN] * (inside + (out - ring) * (beyond - inside))


@inlined
def _layer(
    cover: np.ndarray, at: int, templates: np.ndarray, scalings: np.ndarray
) -> tuple[np.uint32, float]:
    """Return the body that is at one position of the cover, and its contrast there."""
    body = np.uint32(np.uint32(cover[at] - 1) // PER_BODY)
    position = cover[at] - 1 - body * PER_BODY
    return body, contrast_at(templates, scalings, body, position, math.sqrt(cover[at + _FAR]))


@kernel
def compare(
    patch: np.ndarray, poses: np.ndarray, templates: np.ndarray, scalings: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Render bodies. Return their sums, the uncovered squared contrast, and the rendering."""
    rows, columns = patch.shape
    cover = _cover(rows, columns, poses, templates, scalings)
    sums, drawn = np.zeros((len(poses), SUMS)), np.zeros((rows, columns), np.float32)
    uncovered = 0.0
    for y in range(rows):
        start = y * ((columns + _LANES - 1) // _LANES)
        for x in range(columns):
            at, seen = unsigned((start + x // _LANES) * _BLOCK + x % _LANES), patch[y, x]
            if not cover[at] or seen < 0:
                uncovered += seen * seen
                continue
            body, top = _layer(cover, at, templates, scalings)
            both, fraction = top, 1.0
            if cover[at + _UNDER]:
                other, under = _layer(cover, at + _UNDER, templates, scalings)
                both = under + top * showing_through(top, under)
                fraction = (top + 1e-3) / (top + under + 2e-3)
                _count(sums, other, under, seen - both, 1 - fraction)
                sums[body, HIDDEN] += top * under
                sums[other, HIDDEN] += top * under
            _count(sums, body, top, seen - both, fraction)
            drawn[y, x] = both
    return sums, uncovered, drawn


@inlined
def _count(sums: np.ndarray, body: np.uint32, value: float, error: float, fraction: float) -> None:
    sums[body, ERROR] += fraction * error * error
    sums[body, EXCESS] += fraction * error * error * (error > _CLEARLY_MORE)
    sums[body, ENERGY] += value * value
    sums[body, AGREEMENT] += value * error
