import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import AffinityPropagation

from undula.analyses.network.affinity import affinity_propagation
from undula.analyses.network.distances import group_means
from undula.analyses.network.gene_sets import closeness, groups_of_gene
from undula.analyses.network.graph import (
    build_network,
    draw_counts,
    link_matrix,
    place_groups,
    strongest_links,
)
from undula.analyses.network.support import cluster_support, consensus_clusters, groups_differ


def families(count, size, seed=0, replicates=6):
    random = np.random.default_rng(seed)
    family = np.arange(count * size) % count
    means = 2 * random.normal(size=(count, 20))[family] + 0.4 * random.normal(
        size=(len(family), 20)
    )
    groups = np.arange(replicates * len(family)) % len(family)
    return group_means(means[groups] + random.normal(size=(len(groups), 20)), groups), family


def similarities(seed):
    points = np.random.default_rng(seed).normal(size=(48, 5))
    return 1 / (cdist(points, points) + np.eye(48))


def test_affinity_propagation_agrees_with_scikit_learn():
    for matrix in map(similarities, range(6)):
        found = affinity_propagation(matrix)
        library = AffinityPropagation(
            damping=0.9,
            max_iter=1000,
            convergence_iter=100,
            preference=np.median(matrix[~np.eye(48, dtype=bool)]),
            affinity="precomputed",
            random_state=0,
        ).fit(matrix)
        expected = library.cluster_centers_indices_[library.labels_]
        assert np.array_equal(found[:, None] == found, expected[:, None] == expected)


def test_of_three_groups_the_two_nearest_cluster_in_any_order():
    for places in [0, 1, 5], [5, 0, 1], [1, 5, 0], [0, 1, 2.2]:
        places = np.array(places)
        found = affinity_propagation(1 / (np.abs(places[:, None] - places) + np.eye(3)))
        assert len(set(found)) == 2 and len(set(found[places < 2])) == 1


def test_draws_stay_within_groups_whose_rows_are_mixed():
    groups = np.array([0, 1, 0, 2, 1, 0])
    counts = draw_counts(groups, 500, 0)
    assert all(np.bincount(groups, each).tolist() == [3, 2, 1] for each in counts)
    assert counts.mean(axis=0) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("distance", ["mahalanobis", "euclidean", "pairwise"])
def test_planted_families_become_clusters_links_and_modules(distance):
    fit, family = families(4, 4)
    found = build_network(fit, distance=distance, bootstraps=20)
    together = family[:, None] == family
    assert np.array_equal(found.clusters[:, None] == found.clusters, together)
    assert found.support.min() >= 0.9
    assert np.array_equal(link_matrix(16, found.links), together & ~np.eye(16, dtype=bool))
    assert found.modularity == pytest.approx(0.75)
    drawn = cdist(*[place_groups(found)] * 2)
    assert drawn[together].max() < drawn[~together].min()


def test_a_tenth_of_the_pairs_is_kept_whatever_the_number_of_jobs():
    fit, _ = families(4, 16, replicates=3)
    one, two = (build_network(fit, bootstraps=30, jobs=jobs) for jobs in (1, 2))
    assert len(one.links) == 202
    assert np.array_equal(one.frequencies, two.frequencies)


def test_pairs_that_never_cluster_are_never_linked():
    assert len(strongest_links(np.eye(40), 1 - np.eye(40), 0.1)) == 0


def test_a_group_that_wavers_between_two_clusters_joins_neither():
    # In each bootstrap, the last group sides with one pair or the other.
    found = np.array([[0, 0, 1, 1, 0]] * 12 + [[0, 0, 1, 1, 1]] * 7 + [[0, 2, 1, 1, 1]])
    frequencies = (found[:, :, None] == found[:, None]).mean(axis=0)
    clusters = consensus_clusters(frequencies, 0.95)
    assert clusters[0] == clusters[1] and clusters[2] == clusters[3] and len(set(clusters)) == 3
    support = cluster_support(frequencies, clusters)
    assert support == pytest.approx([0.95, 0.95, 1, 1, np.nan], nan_ok=True)


@pytest.mark.parametrize(("between", "count"), [(0.88, 2), (0.6, 3)])
def test_two_clusters_that_are_seldom_apart_are_one(between, count):
    frequencies = np.full((5, 5), between)
    frequencies[:2, :2] = frequencies[2:4, 2:4] = 0.93
    assert len(set(consensus_clusters(frequencies, 0.9))) == count


def test_equal_groups_seldom_differ_even_if_they_were_recorded_on_other_days():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(4), [3, 4, 8, 9])
    days = (np.arange(24) + 1) // 3
    equal, shifted = [], []
    for seed in range(60):
        values = random.normal(size=(24, 10)) + 2 * random.normal(size=(9, 10))[days]
        equal.append(groups_differ(group_means(values, groups, days), seed))
        values[groups == 2] += 3
        shifted.append(groups_differ(group_means(values, groups, days), seed))
    assert np.mean(equal) <= 0.1 and np.mean(shifted) >= 0.9


def test_a_set_is_tested_against_all_sets_or_a_sample():
    places = np.array([0.0, 0.1, 3, 7, 12])
    assert closeness(np.abs(places[:, None] - places), [1, 0]) == pytest.approx((0.1, 0.1))
    random = np.random.default_rng(0)
    points = random.normal(size=(40, 3))
    distances = cdist(points, points)
    sets = [random.permutation(40)[:6] for _ in range(400)]
    p = np.array([closeness(distances, each, draws=99, seed=n)[1] for n, each in enumerate(sets)])
    assert 0.02 < np.mean(p <= 0.05) < 0.08 and p.min() >= 0.01
    assert closeness(distances, np.argsort(distances[0])[:6])[1] < 0.01


def test_a_gene_names_its_alleles_but_not_a_longer_name():
    groups = ["unc-1(e94)", "unc-10(e102)", "UNC-1 (e1598)", "dop-1(vs100);unc-1(e94)"]
    assert groups_of_gene("unc-1", groups) == [0, 2, 3]
    assert groups_of_gene("unc-1(e94)", groups) == [0]
    assert groups_of_gene("e94", groups) == []
