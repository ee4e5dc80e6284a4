"""Which objects of one frame became which objects of the next."""

import numpy as np

from undula.posture.kernel import kernel


@kernel
def _nearest_owner(
    points: np.ndarray, others: np.ndarray, owners: np.ndarray, reach: float
) -> np.ndarray:
    """Return for each point the owner of the nearest other point within `reach`, or -1."""
    buckets = 4 * len(others) + 1
    first, following = np.empty(buckets, np.int64), np.empty(len(others), np.int64)
    for i in range(buckets):
        first[i] = -1
    for j in range(len(others)):
        bucket = (int(others[j, 0] // reach) + 1009 * int(others[j, 1] // reach)) % buckets
        first[bucket], following[j] = j, first[bucket]
    nearest = np.empty(len(points), np.int64)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        column, row = int(x // reach), int(y // reach)
        best, nearest[i] = reach * reach, -1
        for cell in range(9):
            j = first[(column + cell % 3 - 1 + 1009 * (row + cell // 3 - 1)) % buckets]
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
