"""The network of groups that cluster together when their replicates are resampled."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from undula.analyses.network.affinity import affinity_propagation
from undula.analyses.network.distance_names import Distance
from undula.analyses.network.distances import (
    GroupMeans,
    PairwiseDistances,
    PooledDistances,
    as_metric,
)

FEW_GROUPS = 30
"""Up to here a tenth of the pairs is too few links, and more are kept if most bootstraps agree."""
_LINKS_PER_GROUP = 1.5  # What a tenth of the pairs comes to at 31 groups.


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupNetwork:
    """Groups are numbered as in the fit that this was built from.

    Attributes
    ----------
    distances, frequencies
        (groups, groups): distances, and the share of bootstraps with both in one cluster.
    offset
        What was added to every squared distance for the triangle inequality.
    intensity
        The shrinkage of the correlations.
    exemplars
        The group in the middle of each group's cluster, from all the replicates.
    links
        (links, 2), the most frequent first.
    modules, modularity
        The community of each group in the network of `links`, and how well they are separated.
    """

    distances: np.ndarray
    frequencies: np.ndarray
    offset: float
    intensity: float
    exemplars: np.ndarray
    links: np.ndarray
    modules: np.ndarray
    modularity: float


def build_network(
    fit: GroupMeans,
    *,
    distance: Distance = "mahalanobis",
    bootstraps: int = 100,
    link_share: float = 0.1,
    seed: int = 0,
    jobs: int = 1,
    advance: Callable[[float], None] = lambda share: None,
) -> GroupNetwork:
    """Cluster the groups in each bootstrap, and link the pairs that are most often together.

    Parameters
    ----------
    fit
        Of replicates and groups in an order that does not depend on names, since draws and ties
        follow it.
    link_share
        The share of all pairs of groups to keep as links.
    advance
        Told the share of the bootstraps that is done.
    """
    measure = (
        PairwiseDistances(fit)
        if distance == "pairwise"
        else PooledDistances(fit, euclidean=distance == "euclidean")
    )
    groups = len(fit.means)
    distances, offset = (
        (np.sqrt(np.maximum(measure.squared, 0)), 0.0)
        if distance == "pairwise"
        else as_metric(measure.squared)
    )
    # Groups closer than noise can tell are equally alike, not infinitely so.
    floor = max(measure.floor, 1e-6 * float(np.mean(distances**2)), 1e-30)

    def cluster(counts: np.ndarray) -> np.ndarray:
        return affinity_propagation(1 / np.sqrt(np.maximum(measure.resampled(counts), 0) + floor))

    exemplars = cluster(np.ones(len(fit.groups)))
    together = np.zeros((groups, groups), np.int32)
    with ThreadPoolExecutor(jobs) as pool:
        for done, found in enumerate(pool.map(cluster, draw_counts(fit.groups, bootstraps, seed))):
            together += found[:, None] == found
            advance((done + 1) / bootstraps)
    frequencies = together / bootstraps
    links = strongest_links(frequencies, distances, link_share)
    modules, modularity = find_modules(groups, links, seed)
    return GroupNetwork(
        distances=distances,
        frequencies=frequencies,
        offset=offset,
        intensity=measure.intensity,
        exemplars=exemplars,
        links=links,
        modules=modules,
        modularity=modularity,
    )


def draw_counts(groups: np.ndarray, bootstraps: int, seed: int) -> np.ndarray:
    """Return how often each replicate is drawn, (bootstraps, replicates), within its group."""
    sizes = np.bincount(groups)
    starts, members = np.cumsum(sizes) - sizes, np.argsort(groups, kind="stable")
    places = np.random.default_rng(seed).integers(sizes[groups], size=(bootstraps, len(groups)))
    return np.array(
        [np.bincount(rows, minlength=len(groups)) for rows in members[starts[groups] + places]]
    )


def strongest_links(frequencies: np.ndarray, distances: np.ndarray, share: float) -> np.ndarray:
    """Return the most frequent `share` of the pairs; of equally frequent ones, the nearer."""
    pairs = np.triu_indices(len(frequencies), 1)
    frequency = frequencies[pairs]
    count = min(int(np.ceil(share * len(frequency) - 1e-9)), np.count_nonzero(frequency))
    if len(frequencies) <= FEW_GROUPS:
        usual = np.count_nonzero(frequency >= 0.5)
        count = max(count, min(usual, int(_LINKS_PER_GROUP * len(frequencies))))
    return np.transpose(pairs)[np.lexsort((distances[pairs], -frequency))[:count]]


def find_modules(groups: int, links: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Return each group's community (Louvain), the largest first, and Newman's modularity."""
    if not len(links):
        return np.arange(groups), np.nan
    import networkx as nx

    graph = nx.empty_graph(groups)
    graph.add_edges_from(links.tolist())
    communities = nx.community.louvain_communities(graph, seed=seed)
    modules = np.empty(groups, np.intp)
    for number, members in enumerate(sorted(communities, key=lambda c: (-len(c), min(c)))):
        modules[list(members)] = number
    return modules, nx.community.modularity(graph, communities)


def shortest_paths(lengths: np.ndarray) -> np.ndarray:
    """Return the shortest way between all pairs, given each direct one, infinite where none."""
    paths = lengths.astype(np.float32)
    np.fill_diagonal(paths, 0)
    for middle in range(len(paths)):
        np.minimum(paths, paths[:, middle, None] + paths[middle], out=paths)
    return paths


def link_matrix(groups: int, links: np.ndarray) -> np.ndarray:
    """Return whether each pair of groups is linked."""
    linked = np.zeros((groups, groups), bool)
    linked[links[:, 0], links[:, 1]] = True
    return linked | linked.T
