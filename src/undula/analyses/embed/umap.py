"""A simplified UMAP (McInnes, Healy and Melville 2018) for a few thousand vectors.

The umap-learn package preserves neighbours no better, and compiles itself at every start. With it,
the two maps would take longer than all the rest of `undula embed` on a small study.
"""

import numpy as np

from undula.analyses.embed.profiles import squared_distances
from undula.posture.kernel import kernel

NEIGHBOURS, MIN_DIST, DIMENSIONS, SEED = 30, 0.25, 3, 42

CURVE = (1.1214, 1.0575)
"""The a and b of the similarity 1 / (1 + a d^2b) that best fits `MIN_DIST`."""

_EPOCHS, _NEGATIVE_SAMPLES = 200, 5


def fuzzy_graph(vectors: np.ndarray) -> np.ndarray:
    """Return the symmetric memberships (n, n) of each vector's exact nearest neighbours."""
    squared = squared_distances(vectors, vectors)
    np.fill_diagonal(squared, np.inf)
    # A vector counts as one of its own neighbours.
    count = min(NEIGHBOURS, len(vectors)) - 1
    near = np.argpartition(squared, count - 1, axis=1)[:, :count]
    beyond = np.sqrt(np.take_along_axis(squared, near, axis=1))
    beyond -= beyond.min(axis=1, keepdims=True)
    # Bisect, on a log scale, for the sigma at which a vector's memberships sum to log2(k).
    sigma = (beyond.mean(axis=1, keepdims=True) + 1e-12) / 32
    for halving in range(14):
        too_many = np.exp(-beyond / sigma).sum(axis=1, keepdims=True) > np.log2(count + 1)
        sigma = sigma * 2 ** (np.where(too_many, -4, 4) / 2**halving)
    graph = np.zeros(squared.shape, np.float32)
    np.put_along_axis(graph, near, np.exp(-beyond / sigma), axis=1)
    return graph + graph.T - graph * graph.T


def umap(vectors: np.ndarray) -> np.ndarray:
    """Return coordinates (n, 3) for two or more vectors, starting from principal components."""
    graph, random = fuzzy_graph(vectors), np.random.default_rng(SEED)
    centred = vectors - vectors.mean(axis=0)
    start = centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -DIMENSIONS - 1 : -1]
    start = 10 * start / (np.ptp(start) + 1e-12) + random.normal(0, 1e-3, start.shape)
    points = np.ascontiguousarray(start, np.float32)
    edges = random.permutation(np.argwhere(graph >= 1 / _EPOCHS))
    negatives = random.integers(len(points), size=100_003)
    _optimise(points, edges, graph[edges[:, 0], edges[:, 1]], negatives)
    return points


@kernel
def _optimise(
    points: np.ndarray, edges: np.ndarray, weights: np.ndarray, negatives: np.ndarray
) -> None:
    a, b, drawn = np.float32(CURVE[0]), np.float32(CURVE[1]), 0
    for epoch in range(_EPOCHS):
        rate = 1 - epoch / _EPOCHS
        for edge in range(len(edges)):
            # An edge is used in a fraction of the epochs that equals its weight.
            if int((epoch + 1) * weights[edge]) == int(epoch * weights[edge]):
                continue
            own, other = edges[edge, 0], edges[edge, 1]
            for sample in range(_NEGATIVE_SAMPLES + 1):
                if sample:
                    other = negatives[drawn]
                    drawn = drawn + 1 if drawn + 1 < len(negatives) else 0
                squared = np.float32(1e-12)
                for axis in range(DIMENSIONS):
                    squared += (points[own, axis] - points[other, axis]) ** 2
                power = a * squared**b
                slope = 1 / (0.001 + squared) if sample else -power / squared
                force = 2 * b / (1 + power) * slope
                for axis in range(DIMENSIONS):
                    move = rate * min(max(force * (points[own, axis] - points[other, axis]), -4), 4)
                    points[own, axis] += move
                    if not sample:
                        points[other, axis] -= move
