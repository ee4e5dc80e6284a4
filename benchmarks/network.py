"""How often the network's tests cry wolf, and how well it finds what was planted.

``python -m benchmarks.network [accuracy|selection|support ...]`` gives rates on simulated truth.
``--table FILE`` gives how often half of a real strain finds its other half, the table's clusters,
and how often there are any when its strains are shuffled.
"""

import argparse
import logging
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

import undula
from undula.analyses.network.distances import PairwiseDistances, PooledDistances, group_means
from undula.analyses.network.gene_sets import closeness
from undula.analyses.network.graph import MIN_SUPPORT, build_network, strongest_links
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


def within_families(network, family):
    """Return how many of the tenth of all pairs that are most often together are of one family."""
    pairs = strongest_links(network.frequencies, network.distances, 0.1)
    return np.mean(family[pairs[:, 0]] == family[pairs[:, 1]])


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
            network = build_network(group_means(values, group), distance=distance)
            true.append(within_families(network, family))
        print(f"Pairs within a family (chance 10%), {aligned=}, {distance}: {np.mean(true):.0%}")


def selection(trials):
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
            network = build_network(group_means(values[:, choose(values, group)], group))
            true.append(within_families(network, family))
        print(f"Pairs within a family, {telling} measurements differ, {way}: {np.mean(true):.0%}")
    group, squared = np.repeat(np.arange(8), [5] * 4 + [20] * 4), np.zeros((8, 8))
    for _ in range(10):
        values = study(random, 1, len(group), MOTIFS, effect=0)[0]
        squared += PooledDistances(
            group_means(values[:, mrmr(values, group, CHOSEN)], group)
        ).squared
    small, large = np.sqrt([squared[:4, :4].sum() / 120, squared[4:, 4:].sum() / 120])
    print(f"Distance of equal groups after mRMR: {small:.1f} (n = 5), {large:.1f} (n = 20)")


def network_of(table, **options):
    """Return the command's network, with one brief test of a pair in place of the usual ten."""
    pair = tuple(table["strain"].unique()[:2])
    options = {"pairs": [pair], "shuffles": 19, "jobs": 1, "progress": False} | options
    return undula.network(table, by="strain", **options)


def table_of(values, group):
    return pd.DataFrame(values).add_prefix("m").assign(strain=[f"g{each}" for each in group])


def noise_study(random):
    """Return equal groups of unequal sizes. Some studies have heavy tails, and some have days."""
    sizes = random.integers(2, random.choice([5, 10, 30]), random.choice([3, 5, 10, 20, 40]))
    group, width = np.repeat(np.arange(len(sizes)), sizes), random.choice([3, 30, 300])
    values = study(random, 1, len(group), width, effect=0)[0]
    if random.random() < 0.5:
        values *= random.lognormal(0, 0.5, (len(group), 1))
    if random.random() < 0.5:
        return table_of(values, group)
    day = random.integers(4, size=len(group))
    values += random.normal(size=(4, width))[day]
    return table_of(values, group).assign(day=[f"2024-01-0{each + 1}" for each in day])


def support(trials):
    random, found, stable = np.random.default_rng(0), [], []
    for _ in range(trials // 4):
        table = noise_study(random)
        # mRMR keeps a third, as it does of the paper's motifs.
        network = network_of(table, max_measurements=table.shape[1] // 3 + 1)
        found.append(network.groups["assigned"].any())
        stable.append(squareform(network.frequencies, checks=False).max() >= MIN_SUPPORT)
    print(
        f"Of {len(found)} studies of noise, {np.mean(found):.1%} have a cluster; "
        f"{np.mean(stable):.1%} would without the test that the groups differ"
    )
    for (groups, size), effect in product([(6, 2), (40, 5)], [0.15, 0.3, 0.6]):
        counts, options = np.zeros(3), {"family_size": size, "effect": effect, "aligned": False}
        for _ in range(10):
            values, group, family = study(random, groups, 10 * groups, 100, **options)
            clusters = network_of(table_of(values, group)).groups.set_index("group")["cluster"]
            cluster = clusters[[f"g{each}" for each in range(groups)]].to_numpy()
            shown, true = (pdist(each[:, None]) == 0 for each in (cluster, family))
            counts += (shown & true).sum(), true.sum(), shown.sum()
        print(
            f"{groups} groups in families of {size}, {effect=}: {counts[0] / counts[1]:.0%} of the "
            f"true pairs are shown, and {counts[0]:.0f} of the {counts[2]:.0f} shown are true"
        )


def real_clusters(table, trials):
    print(*network_of(pd.read_csv(table)).findings[:-1], sep="\n")
    real = gather_replicates(open_source(table, writes=False), "strain")
    random = np.random.default_rng(0)
    shuffled = (table_of(real.values, random.permutation(real.groups)) for _ in range(trials // 25))
    found = [network_of(each).groups["assigned"].any() for each in shuffled]
    print(f"With the strains shuffled, {sum(found)} of {len(found)} studies have a cluster")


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
    parts = {part.__name__: part for part in (accuracy, selection, support)}
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--table", help="a table of profiles with a strain column")
    arguments = parser.parse_args()
    logging.getLogger("undula").setLevel(logging.ERROR)
    with threadpool_limits(1):
        if arguments.table:
            halves(arguments.table)
            real_clusters(arguments.table, arguments.trials)
        else:
            for name in arguments.parts:
                parts[name](arguments.trials)
