"""Which clusters the data support. Affinity propagation by itself finds some even in noise."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from undula.analyses.network.distances import GroupMeans
from undula.stats.multiple import ALPHA

_FEWEST_SHUFFLES, _MOST_SHUFFLES = 19, 199
_MULTIPLICATIONS = 2e10  # about a second of shuffles
MERGING_MARGIN = 0.1
"""Clusters that miss the support by less than this are merged: they are too seldom apart."""


def groups_differ(fit: GroupMeans, seed: int) -> bool:
    """Test whether the means spread more than those of shuffled replicates do (PERMANOVA).

    `fit` must hold all measurements. Those that mRMR chose differ even in noise, and in the same
    way in every bootstrap.
    """
    if not fit.total_freedom:
        return False
    # The replicates as they were made independent, less the mean that all groups would share.
    precision = np.linalg.inv(fit.weights @ fit.weights.T)
    shared = precision.sum(axis=0) @ fit.means / precision.sum()
    design = (fit.weights.T @ precision).astype(np.float32)
    values = design @ (fit.means - shared).astype(np.float32)
    values += fit.residuals
    values /= np.linalg.norm(values, axis=0)
    basis = np.linalg.qr(design)[0]

    def explained(rows: np.ndarray) -> float:
        return float(np.square(rows.T @ values).sum())

    cost = basis.size * values.shape[1]
    shuffles = int(np.clip(_MULTIPLICATIONS / cost, _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    random, observed = np.random.default_rng(seed), explained(basis) * (1 - 1e-5)
    as_large = sum(explained(random.permutation(basis)) >= observed for _ in range(shuffles))
    return (as_large + 1) / (shuffles + 1) <= ALPHA


def consensus_clusters(frequencies: np.ndarray, min_support: float) -> np.ndarray:
    """Return a cluster for each group, numbered from 0 so that related ones are neighbours.

    Groups are joined by average linkage while they are together in `min_support` of the bootstraps
    (Monti et al. 2003). A group that joins no other has a number to itself.
    """
    clusters = _average_linkage(frequencies, min_support)
    assigned = np.flatnonzero(np.bincount(clusters)[clusters] > 1)
    if len(assigned):
        # A cluster whose support is near the limit would otherwise be cut at random.
        among = frequencies[np.ix_(assigned, assigned)]
        clusters[assigned] = len(clusters) + _average_linkage(among, min_support - MERGING_MARGIN)
    return np.unique(clusters, return_inverse=True)[1]


def _average_linkage(frequencies: np.ndarray, least: float) -> np.ndarray:
    tree = hierarchy.linkage(squareform(1 - frequencies, checks=False), "average")
    return hierarchy.fcluster(tree, 1 - least + 1e-9, "distance")


def cluster_support(frequencies: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return for each group the mean frequency of the pairs in its cluster; NaN if it is alone."""
    sizes = np.bincount(clusters)
    others = np.sum(frequencies, axis=1, where=clusters[:, None] == clusters) - np.diag(frequencies)
    pairs = np.where(sizes > 1, sizes * (sizes - 1), np.nan)
    return (np.bincount(clusters, others) / pairs)[clusters]
