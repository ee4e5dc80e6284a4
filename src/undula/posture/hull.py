"""Convex hulls and the smallest rectangle around a curve."""

import math

import numpy as np

from undula.posture.kernel import kernel


@kernel
def convex_hull(points: np.ndarray) -> np.ndarray:
    """Return the corners (h, 2) of the hull of `points` (n, 2), by Andrew's monotone chain."""
    count = len(points)
    order = np.empty(count, np.int64)
    for i in range(count):
        order[i] = i
    # Shell sort: fast on the nearly ordered points of a curve, and quick to compile.
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(gap, count):
            moved, j = order[i], i
            x, y = points[moved, 0], points[moved, 1]
            while j >= gap:
                before = order[j - gap]
                if points[before, 0] < x or (points[before, 0] == x and points[before, 1] <= y):
                    break
                order[j] = before
                j -= gap
            order[j] = moved
        gap //= 3
    hull = np.empty((2 * count, 2))
    size, floor = 0, 2
    for step in range(2 * count - 1):
        if step == count:
            floor = size + 1
        index = order[step if step < count else 2 * count - 2 - step]
        x, y = points[index, 0], points[index, 1]
        while size >= floor:
            ax, ay = hull[size - 2, 0], hull[size - 2, 1]
            if (hull[size - 1, 0] - ax) * (y - ay) - (hull[size - 1, 1] - ay) * (x - ax) > 0:
                break
            size -= 1
        hull[size, 0], hull[size, 1] = x, y
        size += 1
    return hull[: max(size - 1, 1)]


@kernel
def smallest_rectangle(hull: np.ndarray) -> tuple[float, float]:
    """Return the longer and the shorter side of the least-area rectangle around a convex hull."""
    least, longer, shorter = np.inf, 0.0, 0.0
    for i in range(len(hull)):
        ux, uy = hull[i, 0] - hull[i - 1, 0], hull[i, 1] - hull[i - 1, 1]
        squared = ux * ux + uy * uy
        if squared == 0:
            continue
        low, high, depth = 0.0, 0.0, 0.0
        for j in range(len(hull)):
            dx, dy = hull[j, 0] - hull[i, 0], hull[j, 1] - hull[i, 1]
            along = dx * ux + dy * uy
            low, high, depth = min(low, along), max(high, along), max(depth, abs(dx * uy - dy * ux))
        area = (high - low) * depth / squared
        if area < least:
            size = math.sqrt(squared)
            least = area
            longer, shorter = max(high - low, depth) / size, min(high - low, depth) / size
    return longer, shorter
