"""From a study's replicates to its phenotype network, with names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from undula.analyses.network.bootstrap import GroupNetwork, build_network, link_matrix
from undula.analyses.network.distances import LEAST_FREEDOM, GroupMeans, group_means
from undula.analyses.network.gene_sets import GeneSets, compare_sets, find_sets
from undula.analyses.network.layout import place_groups
from undula.analyses.network.pairs import compare_pairs, find_pairs, usual_pairs
from undula.analyses.network.replicates import Replicates
from undula.analyses.network.result import NetworkSettings, PhenotypeNetwork
from undula.model.errors import UndulaError
from undula.model.wording import some_of
from undula.stats.cleaning import MAX_MISSING, clean
from undula.stats.networks.mrmr import mrmr

MOST_GROUPS = 1500
_FEW_REPLICATES = 3


def relate_groups(
    study: Replicates,
    units: Mapping[str, str],
    settings: NetworkSettings,
    *,
    gene_sets: GeneSets,
    pairs: Sequence[tuple[str, str]],
    jobs: int = 1,
    advance: Callable[[float], None] = lambda share: None,
) -> PhenotypeNetwork:
    """Build the network of `study`, whose columns `units` names, and test sets and pairs in it."""
    names, measurements, sizes = study.names, list(units), np.bincount(study.groups)
    _check_sizes(study, settings)
    sets, untested = find_sets(gene_sets, names)
    asked = find_pairs(pairs, names, settings.by)
    fit, columns = _fit(study)
    handling, doubts = list(study.handling), study.doubts + _doubts(study, fit)
    if len(columns) < len(measurements):
        handling.append(
            f"Of {len(measurements):,} measurements, {len(measurements) - len(columns):,} were "
            f"left out as constant within groups or missing in over {MAX_MISSING:.1%} of the rows."
        )
    if study.blocks is not None:
        handling.append(
            f"Each {study.block_name} was given a random offset, with {fit.block_variance:.2g} "
            "times the variance of a replicate."
            if fit.block_variance
            else f"No effect of the {study.block_name} could be seen within the groups."
        )
    if fit.total_freedom < LEAST_FREEDOM and settings.distance != "euclidean":
        settings = replace(settings, distance="euclidean")
        doubts.append("There are too few replicates for a covariance, so distances are Euclidean.")
    if settings.random_measurements:
        shuffled = np.random.default_rng(settings.seed).permutation(len(columns))
        chosen = shuffled[: settings.max_measurements]
    else:
        chosen = mrmr(fit.adjusted(), fit.groups, settings.max_measurements)
    fit = replace(fit, means=fit.means[:, chosen], residuals=fit.residuals[:, chosen])
    network = build_network(
        fit,
        distance=settings.distance,
        bootstraps=settings.bootstraps,
        link_share=settings.link_share,
        seed=settings.seed,
        jobs=jobs,
        advance=advance,
    )

    family = len(asked)
    if not asked:
        reference = names.index(settings.control) if settings.control else int(sizes.argmax())
        asked, family = usual_pairs(network.distances, reference)
    tested, scatters, too_few = compare_pairs(
        study, measurements, asked, family=family, shuffles=settings.shuffles, seed=settings.seed
    )
    groups = _describe_groups(network, np.array(names, object), sizes)
    order, index = groups.index.to_numpy(), pd.Index(groups["group"])
    used = [measurements[column] for column in columns[chosen]]
    a, b = network.links.T
    links = {"group_a": [names[at] for at in a], "group_b": [names[at] for at in b]}
    return PhenotypeNetwork(
        distances=pd.DataFrame(network.distances[np.ix_(order, order)], index, index),
        frequencies=pd.DataFrame(network.frequencies[np.ix_(order, order)], index, index),
        groups=groups.reset_index(drop=True),
        links=pd.DataFrame(links).assign(
            frequency=network.frequencies[a, b], distance=network.distances[a, b]
        ),
        modularity=network.modularity,
        sets=compare_sets(network, sets, names, settings.seed),
        set_members={name: [names[at] for at in chain(*parts)] for name, parts in sets.items()},
        pairs=tested,
        pair_values=scatters,
        profiles=pd.DataFrame(fit.means[order], index, used),
        units=dict(units),
        settings=settings,
        shrinkage=network.intensity,
        offset=network.offset,
        handling=handling,
        doubts=doubts + too_few + untested,
    )


def _few(study: Replicates) -> list[str]:
    sizes = np.bincount(study.groups)
    return sorted(study.names[group] for group in np.flatnonzero(sizes < _FEW_REPLICATES))


def _check_sizes(study: Replicates, settings: NetworkSettings) -> None:
    if len(study.names) > MOST_GROUPS:
        raise UndulaError(
            f"`{settings.by}` has {len(study.names):,} groups, and a network takes up to "
            f"{MOST_GROUPS:,}. Check that --by names the right column."
        )
    if settings.distance == "pairwise" and _few(study):
        raise UndulaError(
            f"A covariance for each group needs {_FEW_REPLICATES} independent replicates, which "
            f"these lack: {some_of(_few(study))}. Leave out --distance to pool it."
        )


def _fit(study: Replicates) -> tuple[GroupMeans, np.ndarray]:
    """Return the means of the z-scores of the usable measurements, and which those are."""
    # In a small study, one empty cell must not cost a whole measurement.
    scores, columns = clean(study.values, max_missing=max(MAX_MISSING, 1.5 / len(study.values)))
    fit = group_means(scores, study.groups, study.blocks)
    # What never varies within a group is a label in disguise, and infinitely far.
    varies = (np.einsum("ij,ij->j", fit.residuals, fit.residuals) > 1e-12) | (not fit.total_freedom)
    if not varies.any():
        raise UndulaError(
            "No measurement is left: each is constant within the groups, or missing in more than "
            f"{MAX_MISSING:.1%} of the replicates. Remove the rows with many empty cells."
        )
    kept = replace(fit, means=fit.means[:, varies], residuals=fit.residuals[:, varies])
    return kept, columns[varies]


def _doubts(study: Replicates, fit: GroupMeans) -> list[str]:
    doubts = []
    if few := _few(study):
        doubts.append(
            f"With fewer than {_FEW_REPLICATES} independent replicates, resampling says little, so "
            f"the links of these groups look surer than they are: {some_of(few)}."
        )
    if fit.total_freedom > 2:
        # Each measurement's F ratio, scaled so that noise gives 1 on average.
        contrasts = fit.weights - fit.weights.mean(axis=0)
        noise = (fit.residuals**2).sum(axis=0) / (fit.total_freedom - 2) * (contrasts**2).sum()
        if (((fit.means - fit.means.mean(axis=0)) ** 2).sum(axis=0) / noise).mean() < 1.5:
            doubts.append(
                "The groups differ little more than replicates of one group do. Clusters are found "
                "even in noise, so do not read much into these."
            )
    return doubts


def _describe_groups(network: GroupNetwork, names: np.ndarray, sizes: np.ndarray) -> pd.DataFrame:
    """Return a row per group, indexed by its number: the largest cluster first."""
    exemplars, each = network.exemplars, np.arange(len(names))
    from_exemplar = network.distances[each, exemplars]
    order = np.lexsort((from_exemplar, exemplars, -np.bincount(exemplars)[exemplars]))
    nearest = (network.distances + np.diag(np.full(len(names), np.inf))).argmin(axis=1)
    x, y = place_groups(network).T.round(4)
    groups = pd.DataFrame(
        {
            "group": names,
            "replicates": sizes,
            "cluster": 0,
            "exemplar": names[exemplars],
            "module": network.modules + 1,
            "links": link_matrix(len(names), network.links).sum(axis=1),
            "nearest": names[nearest],
            "nearest_distance": network.distances[each, nearest],
            "x": x,
            "y": y,
        }
    ).iloc[order]
    return groups.assign(cluster=pd.factorize(exemplars[order])[0] + 1)
