"""Average-linkage clustering of the few hundred rows of a figure, without importing SciPy."""

from typing import NamedTuple

import numpy as np


class Tree(NamedTuple):
    """The leaves in the `order` in which to draw them, and how they were joined.

    Join `i` makes node `len(order) + i` of the two nodes `joins[i]`, at the distance `heights[i]`.
    """

    order: np.ndarray
    joins: list[tuple[int, int]]
    heights: list[float]


def average_linkage(distances: np.ndarray) -> Tree:  # DELETE when unused
    """Cluster by a square matrix. Branches are turned so that their nearest ends meet."""
    count, joins, heights = len(distances), [], []
    apart = distances + np.diag(np.full(count, np.inf))
    leaves, node = [[leaf] for leaf in range(count)], list(range(count))
    for joined in range(count, 2 * count - 1):
        kept, gone = sorted(divmod(int(apart.argmin()), count))
        joins.append((node[kept], node[gone]))
        heights.append(float(apart[kept, gone]))
        left, right = leaves[kept], leaves[gone]
        mean = (len(left) * apart[kept] + len(right) * apart[gone]) / (len(left) + len(right))
        apart[kept] = apart[:, kept] = mean
        apart[gone] = apart[:, gone] = np.inf
        ways = [(first, second) for first in (left, left[::-1]) for second in (right, right[::-1])]
        left, right = min(ways, key=lambda way: distances[way[0][-1], way[1][0]])
        leaves[kept], node[kept] = left + right, joined
    return Tree(np.array(leaves[0]), joins, heights)
