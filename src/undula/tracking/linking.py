"""Which objects of one frame became which objects of the next."""

import math

import numpy as np

from undula.posture.kernel import kernel


@kernel
def _nearest_owner(
    points: np.ndarray, others: np.ndarray, owners: np.ndarray, reach: float
) -> np.ndarray:
    """Return for each point the owner of the nearest other point within `reach`, or -1."""
    buckets, per_cell = 16, 1 / reach
    while buckets < len(others):
        buckets *= 2
    first, following = np.empty(buckets, np.int64), np.empty(len(others), np.int64)
    for i in range(buckets):
        first[i] = -1
    for j in range(len(others)):
        bucket = (
            math.floor(others[j, 0] * per_cell) + 1009 * math.floor(others[j, 1] * per_cell)
        ) & (buckets - 1)
        first[bucket], following[j] = j, first[bucket]
    nearest = np.empty(len(points), np.int64)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        column, row = math.floor(x * per_cell), math.floor(y * per_cell)
        best, nearest[i] = reach * reach, -1
        for step in range(9):
            # The point's own cell comes first, and mostly rules the others out.
            across, down = (step + 1) % 3 - 1, (step // 3 + 1) % 3 - 1
            gap_x = abs(x - (column + (across > 0)) * reach) * abs(across)
            gap_y = abs(y - (row + (down > 0)) * reach) * abs(down)
            if gap_x * gap_x + gap_y * gap_y >= best:
                continue
            j = first[(column + across + 1009 * (row + down)) & (buckets - 1)]
            while j >= 0:
                dx, dy = others[j, 0] - x, others[j, 1] - y
                if dx * dx + dy * dy < best:
                    best, nearest[i] = dx * dx + dy * dy, owners[j]
                j = following[j]
    return nearest


@kernel
def _majority(owners: np.ndarray, votes: np.ndarray, count: int) -> np.ndarray:
    """Return what most of each owner's points voted for, or -1. Owners come in order."""
    result, start = np.empty(count, np.int64), 0
    for owner in range(count):
        stop = start
        candidate, lead = -1, 0
        while stop < len(owners) and owners[stop] == owner:
            if votes[stop] >= 0:
                candidate = candidate if lead else votes[stop]
                lead += 1 if votes[stop] == candidate else -1
            stop += 1
        support = 0
        for i in range(start, stop):
            support += votes[i] == candidate
        result[owner] = candidate if 4 * support > stop - start else -1
        start = stop
    return result


def counterparts(
    these: tuple[np.ndarray, np.ndarray],
    those: tuple[np.ndarray, np.ndarray],
    count: int,
    reach: float,
) -> np.ndarray:
    """Return, for each of `count` objects, the one of another frame that most of it is nearest to.

    Each frame is given as points (n, 2) and the object that each belongs to. Nearness, unlike
    overlap, also follows thin swimmers and time-lapse. -1 means that nothing is within `reach`.
    """
    return _majority(these[1], _nearest_owner(these[0], *those, reach), count)
