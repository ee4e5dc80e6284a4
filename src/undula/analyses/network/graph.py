"""The network of groups that cluster together when their replicates are resampled."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist

from undula.analyses.network.affinity import affinity_propagation
from undula.analyses.network.distances import (
    Distance,
    GroupMeans,
    PairwiseDistances,
    PooledDistances,
    as_metric,
)
from undula.analyses.network.support import cluster_support, consensus_clusters

MIN_SUPPORT = 0.9
"""The default fraction of bootstraps in which groups must be together to be shown so."""
FEW_GROUPS = 30
"""With so few groups a tenth of the pairs is too few links, so all supported pairs are linked."""
_LAYOUT_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class GroupNetwork:
    """Groups are numbered as in the fit that this was built from.

    Attributes
    ----------
    distances, frequencies
        (groups, groups): distances, and the fraction of bootstraps with both in one cluster.
    offset
        What was added to every squared distance for the triangle inequality.
    clusters, support
        Each group's cluster, and how often its pairs are together. A group in no supported cluster
        has a number to itself, and NaN.
    links
        (links, 2), the most frequent first.
    modules, modularity
        The community of each group in the network of `links`, and how well they are separated.
    """

    distances: np.ndarray
    frequencies: np.ndarray
    offset: float
    clusters: np.ndarray
    support: np.ndarray
    links: np.ndarray
    modules: np.ndarray
    modularity: float


def build_network(
    fit: GroupMeans,
    *,
    distance: Distance = "mahalanobis",
    bootstraps: int = 100,
    link_share: float = 0.1,
    min_support: float = MIN_SUPPORT,
    differ: bool = True,
    seed: int = 0,
    jobs: int = 1,
    advance: Callable[[float], None] = lambda fraction: None,
) -> GroupNetwork:
    """Cluster the groups in each bootstrap, and keep the clusters and links that recur.

    Parameters
    ----------
    fit
        Of replicates and groups in an order that does not depend on names, since draws and ties
        follow it.
    link_share
        The largest fraction of all pairs of groups to keep as links.
    differ
        Whether the groups differ beyond chance. If not, nothing is supported.
    advance
        Called with the fraction of the bootstraps that is done.
    """
    measure: PairwiseDistances | PooledDistances
    if distance == "pairwise":
        measure = PairwiseDistances(fit)
        distances, offset = np.sqrt(np.maximum(measure.squared, 0)), 0.0
    else:
        measure = PooledDistances(fit, euclidean=distance == "euclidean")
        distances, offset = as_metric(measure.squared)
    groups = len(fit.means)
    # Without a floor, groups that are closer than the noise would be infinitely similar.
    floor = max(measure.floor, 1e-6 * float(np.mean(distances**2)), 1e-30)

    def cluster(counts: np.ndarray) -> np.ndarray:
        return affinity_propagation(1 / np.sqrt(np.maximum(measure.resampled(counts), 0) + floor))

    together = np.zeros((groups, groups), np.int32)
    with ThreadPoolExecutor(jobs) as pool:
        for done, found in enumerate(pool.map(cluster, draw_counts(fit.groups, bootstraps, seed))):
            together += found[:, None] == found
            advance((done + 1) / bootstraps)
    frequencies = together / bootstraps
    # A single replicate is the same in every bootstrap, so its frequencies are no evidence.
    is_judged = (np.bincount(fit.groups) > 1) & differ
    evidence = frequencies * np.outer(is_judged, is_judged)
    clusters = consensus_clusters(evidence, min_support)
    is_supported = (evidence >= min_support) & (clusters[:, None] == clusters)
    links = strongest_links(frequencies * is_supported, distances, link_share)
    support = cluster_support(frequencies, clusters)
    return GroupNetwork(
        distances, frequencies, offset, clusters, support, links, *find_modules(groups, links, seed)
    )


def draw_counts(groups: np.ndarray, bootstraps: int, seed: int) -> np.ndarray:
    """Return how often each replicate is drawn, (bootstraps, replicates), within its group."""
    sizes = np.bincount(groups)
    starts, members = np.cumsum(sizes) - sizes, np.argsort(groups, kind="stable")
    drawn = np.random.default_rng(seed).integers(sizes[groups], size=(bootstraps, len(groups)))
    return np.array(
        [np.bincount(rows, minlength=len(groups)) for rows in members[starts[groups] + drawn]]
    )


def strongest_links(frequencies: np.ndarray, distances: np.ndarray, fraction: float) -> np.ndarray:
    """Return the most frequent `fraction` of the pairs; of equally frequent ones, the nearer."""
    pairs = np.triu_indices(len(frequencies), 1)
    frequency = frequencies[pairs]
    count = int(np.count_nonzero(frequency))
    if len(frequencies) > FEW_GROUPS:
        count = min(count, int(np.ceil(fraction * len(frequency) - 1e-9)))
    return np.transpose(pairs)[np.lexsort((distances[pairs], -frequency))[:count]]


def find_modules(groups: int, links: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Return each group's community (Louvain), the largest first, and Newman's modularity."""
    if not len(links):
        return np.arange(groups), np.nan
    graph = nx.empty_graph(groups)
    graph.add_edges_from(links.tolist())
    communities = nx.community.louvain_communities(graph, seed=seed)
    modules = np.empty(groups, np.intp)
    for number, members in enumerate(sorted(communities, key=lambda c: (-len(c), min(c)))):
        modules[list(members)] = number
    return modules, nx.community.modularity(graph, communities)


def link_matrix(groups: int, links: np.ndarray) -> np.ndarray:
    """Return whether each pair of groups is linked."""
    linked = np.zeros((groups, groups), bool)
    linked[links[:, 0], links[:, 1]] = True
    return linked | linked.T


def place_groups(network: GroupNetwork) -> np.ndarray:
    """Return (groups, 2) positions within -1 to 1, by stress majorisation.

    Unlike a spring layout, this also puts unlinked groups beside those that they are most like.
    """
    groups = len(network.distances)
    is_pair = ~np.eye(groups, dtype=bool)
    typical = np.median(network.distances[is_pair]) or 1
    # The logarithm keeps one extreme mutant from compressing the rest. The constant parts twins.
    lengths = np.log1p(2 * network.distances / typical) + 0.1
    # Groups that cluster are drawn closer, and more so when many clusters must fit on the page.
    pull = np.interp(groups, [10, 200], [0.4, 0.85])
    is_together = network.clusters[:, None] == network.clusters
    wanted = floyd_warshall(lengths * (1 - pull * network.frequencies * is_together))

    # Start from classical scaling, with fixed signs, and with a spiral to separate equal points.
    centring = np.eye(groups) - 1 / groups
    eigenvalues, axes = np.linalg.eigh(-0.5 * centring @ wanted**2 @ centring)
    points = axes[:, :-3:-1] * np.sqrt(np.maximum(eigenvalues[:-3:-1], 0))
    points *= np.where(points[np.abs(points).argmax(axis=0), [0, 1]] < 0, -1, 1)
    angles = 2.4 * np.arange(groups)
    points += 1e-3 * np.column_stack([np.cos(angles), np.sin(angles)])

    weights = np.divide(1, wanted**2, out=np.zeros(is_pair.shape), where=is_pair)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1)
    for _ in range(_LAYOUT_ITERATIONS):
        push = weights * wanted / np.maximum(cdist(points, points), 1e-9)
        points = inverse @ (push.sum(axis=1)[:, None] * points - push @ points)
    return points / np.abs(points).max()
