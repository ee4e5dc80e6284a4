"""How often the network's tests cry wolf, and how well it finds what was planted.

``python -m benchmarks.network`` gives rates on simulated truth, and ``--table FILE`` how often half
of a real strain finds its other half.
"""

import argparse
from itertools import product

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from undula.analyses.network.distances import PairwiseDistances, PooledDistances, group_means
from undula.analyses.network.gene_sets import closeness
from undula.analyses.network.graph import build_network
from undula.analyses.network.pairs import distinguish
from undula.analyses.network.replicates import gather_replicates
from undula.stats.cleaning import clean
from undula.stats.networks.mrmr import mrmr
from undula.study.profiles.source import open_source

MOTIFS, CHOSEN = 2223, 700


def study(random, groups, rows, width, *, family_size=10, effect=1.0, aligned=True):
    """Return correlated profiles of groups in families, each row's group, each group's family.

    If `aligned`, groups differ along the very directions in which their replicates vary.
    """
    group = np.r_[np.arange(3 * groups) % groups, random.integers(groups, size=rows - 3 * groups)]
    family = np.arange(groups) // family_size
    traits = random.normal(size=(family.max() + 1, 30))[family]
    traits = effect * (traits + 0.5 * random.normal(size=traits.shape))
    loadings = random.normal(size=(2, 30, width))
    values = traits[group] @ loadings[0] + random.normal(size=(rows, 30)) @ loadings[1 - aligned]
    return stats.zscore(values + 4 * random.normal(size=values.shape)), group, family


def papers_p(values, is_second, shuffles):
    """Choose two measurements once, and shuffle the labels afterwards."""
    pair = values[:, mrmr(values, is_second, 2, estimator="levels")]
    basis = np.linalg.qr(pair - pair.mean(axis=0))[0]
    explained = ((np.vstack([is_second, shuffles]) @ basis) ** 2).sum(axis=1)  # rises with T²
    return np.mean(explained[1:] >= explained[0])


def rate(p):
    interval = stats.binomtest(int(np.sum(np.array(p) <= 0.05)), len(p)).proportion_ci()
    return f"{np.mean(np.array(p) <= 0.05):.1%} ({interval.low:.1%} to {interval.high:.1%})"


def accuracy(trials):
    random = np.random.default_rng(0)
    is_second = np.arange(40) >= 20
    ours, papers = [], []
    for _ in range(trials):
        values = random.normal(size=(40, MOTIFS))
        shuffles = random.permuted(np.tile(is_second, (199, 1)), axis=1)
        ours.append(distinguish(values, is_second, shuffles).p)
        papers.append(papers_p(values, is_second, shuffles))
    print(f"Pair test, p <= 0.05 on noise: {rate(ours)}; the paper's recipe {rate(papers)}")

    ours, papers = [], []
    for seed in range(trials):
        between = pdist(random.normal(size=(100, 10)))
        distances, members = squareform(between), np.arange(10)
        ours.append(closeness(distances, members, draws=199, seed=seed)[1])
        within = squareform(distances[:10, :10])
        papers.append(stats.ranksums(within, between, alternative="less").pvalue)
    print(f"Set test, p <= 0.05 on random sets: {rate(ours)}; rank-sum on pairs {rate(papers)}")

    group = np.repeat(np.arange(8), [5] * 4 + [40] * 4)
    for measure in PooledDistances, PairwiseDistances:
        fits = (group_means(study(random, 1, 180, 200, effect=0)[0], group) for _ in range(50))
        squared = np.mean([measure(fit).squared for fit in fits], axis=0)
        small, large = squared[:4, :4].sum() / 12, squared[4:, 4:].sum() / 12
        print(f"{measure.__name__}, squared, true 0: {small:.1f} (n = 5), {large:.1f} (n = 40)")

    for aligned, distance in product((False, True), ("mahalanobis", "pairwise", "euclidean")):
        true, options = [], {"family_size": 5, "effect": 0.3, "aligned": aligned}
        for seed in range(4):
            values, group, family = study(np.random.default_rng(seed), 40, 400, 100, **options)
            links = build_network(group_means(values, group), distance=distance).links
            true.append(np.mean(family[links[:, 0]] == family[links[:, 1]]))
        print(f"Links within a family (chance 10%), {aligned=}, {distance}: {np.mean(true):.0%}")


def selection():
    random = np.random.default_rng(0)
    ways = {
        "mRMR": lambda values, group: mrmr(values, group, CHOSEN),
        "at random": lambda values, group: random.permutation(MOTIFS)[:CHOSEN],
        "all": lambda values, group: np.arange(MOTIFS),
    }
    for (way, choose), (telling, effect) in product(ways.items(), [(MOTIFS, 0.12), (111, 0.45)]):
        true, options = [], {"family_size": 5, "effect": effect, "aligned": False}
        for own in map(np.random.default_rng, range(4)):
            values, group, family = study(own, 40, 300, MOTIFS, **options)
            values[:, telling:] = study(own, 40, 300, MOTIFS, effect=0)[0][:, telling:]
            links = build_network(group_means(values[:, choose(values, group)], group)).links
            true.append(np.mean(family[links[:, 0]] == family[links[:, 1]]))
        print(f"Links within a family, {telling} measurements differ, {way}: {np.mean(true):.0%}")
    group, squared = np.repeat(np.arange(8), [5] * 4 + [20] * 4), np.zeros((8, 8))
    for _ in range(10):
        values = study(random, 1, len(group), MOTIFS, effect=0)[0]
        squared += PooledDistances(
            group_means(values[:, mrmr(values, group, CHOSEN)], group)
        ).squared
    small, large = np.sqrt([squared[:4, :4].sum() / 120, squared[4:, 4:].sum() / 120])
    print(f"Distance of equal groups after mRMR: {small:.1f} (n = 5), {large:.1f} (n = 20)")


def halves(table):
    real = gather_replicates(open_source(table, writes=False), "strain")
    scores, random, found = clean(real.values)[0], np.random.default_rng(0), []
    for _ in range(50):
        half = 2 * real.groups
        for strain in range(len(real.names)):
            half[random.permutation(np.flatnonzero(real.groups == strain))[::2]] += 1
        fit, each = group_means(scores, half, real.blocks), np.arange(half.max() + 1)
        ways = PooledDistances(fit), PairwiseDistances(fit), PooledDistances(fit, euclidean=True)
        others = [np.where(each == each[:, None], np.inf, way.squared) for way in ways]
        found.append(np.mean(np.argmin(others, axis=2) == each ^ 1, axis=1))
    for name, share in zip(
        ("mahalanobis", "pairwise", "euclidean"), np.mean(found, 0), strict=True
    ):
        print(f"Half of a strain is nearest to its other half, {name}: {share:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--table", help="a table of profiles with a strain column")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.table:
            halves(arguments.table)
        else:
            accuracy(arguments.trials)
            selection()
