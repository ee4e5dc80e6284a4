"""From a study's replicates to the tables of its network."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from undula.analyses.base import activity
from undula.analyses.network.distances import MIN_FREEDOM, GroupMeans, group_means
from undula.analyses.network.gene_sets import compare_sets, find_sets
from undula.analyses.network.graph import GroupNetwork, build_network, link_matrix, place_groups
from undula.analyses.network.options import NetworkMethodOptions
from undula.analyses.network.pairs import compare_pairs, default_pairs, find_pairs
from undula.analyses.network.replicates import Replicates, gather_replicates
from undula.analyses.network.support import groups_differ
from undula.model.amounts import in_order
from undula.model.errors import UndulaError
from undula.model.label_names import usual_control
from undula.model.wording import some_of
from undula.stats.cleaning import MAX_MISSING, clean
from undula.stats.networks.mrmr import mrmr
from undula.study.profiles.source import Source

_FEW_REPLICATES = 3


@dataclass(eq=False, kw_only=True, repr=False)
class NetworkTables:
    """Distances, clusters, links and tests. In every table, groups are ordered by cluster.

    Attributes
    ----------
    distances, frequencies
        Groups by groups: their distance, and the fraction of bootstraps with both in one cluster.
    groups
        A row per group: its replicates, cluster, module, nearest group and position in the drawing.
        A group that is not ``assigned`` has a cluster number to itself, and no ``support``.
    differ
        Whether the groups differ more than shuffled replicates do. If not, none is assigned.
    links, modularity
        A row per link, and how well the links separate into communities.
    sets, set_members
        The test of each named set and of the alleles of one gene, and the groups of each.
    pairs, pair_values
        The test of each pair, and the replicates behind it: ``group``, ``replicate``, ``x``, ``y``.
    pair_choice
        If all tested pairs share one group, a sentence that says why.
    profiles, units
        The groups' mean z-scores, the most informative measurement first; and each one's unit.
    by, control, settings
        The column of the groups, the control's label, and the options that were used.
    offset
        What was added to all squared distances so that they obey the triangle inequality.
    design_notes
        Sentences on how days, plates and repeated animals were treated.
    """

    distances: pd.DataFrame
    frequencies: pd.DataFrame
    groups: pd.DataFrame
    differ: bool
    links: pd.DataFrame
    modularity: float
    sets: pd.DataFrame
    set_members: dict[str, list[str]]
    pairs: pd.DataFrame
    pair_choice: str
    pair_values: list[pd.DataFrame]
    profiles: pd.DataFrame
    units: dict[str, str]
    by: str
    control: str | None
    settings: NetworkMethodOptions
    offset: float
    design_notes: list[str]


def relate_groups(
    source: Source, options: NetworkMethodOptions, by: str, control: str | None, jobs: int
) -> NetworkTables:
    """Build the network of a source's groups, and test sets and pairs in it."""
    options, earlier_notes = options.part(NetworkMethodOptions), len(source.notes)
    reference, by = source.find_control(by, control), source.column(by)
    study = gather_replicates(source, by, block=options.block, unit=options.unit)
    names, sizes = study.names, np.bincount(study.groups)
    control = reference.label if reference and reference.label in names else None
    _check_sizes(source, np.array(names)[sizes < _FEW_REPLICATES].tolist(), options)
    sets = find_sets(options.named_sets(), names, source.warn)
    pairs = find_pairs(options.pairs, names, by)

    fit, columns = _fit_means(source, study)
    differ = groups_differ(fit, options.seed)
    if fit.total_freedom and not differ:
        source.warn(
            "The groups differ no more than shuffled replicates do, so no cluster is shown, and "
            "the distances may be noise."
        )
    if fit.total_freedom < MIN_FREEDOM and options.distance != "euclidean":
        options = replace(options, distance="euclidean")
        source.warn("There are too few replicates for a covariance, so distances are Euclidean.")
    if options.random_measurements:
        shuffled = np.random.default_rng(options.seed).permutation(len(columns))
        chosen = shuffled[: options.max_measurements]
    else:
        chosen = mrmr(fit.adjusted(), fit.groups, options.max_measurements)
    fit = fit.with_measurements(chosen)
    with activity(source.progress, "Clustering") as advance:
        network = build_network(
            fit,
            distance=options.distance,
            bootstraps=options.bootstraps,
            link_share=options.link_share,
            min_support=options.min_support,
            differ=differ,
            seed=options.seed,
            jobs=jobs,
            advance=advance,
        )

    family, pair_choice = len(pairs), ""
    if not pairs:
        against, reason = _reference(names, sizes, control)
        pairs, family = default_pairs(network.distances, names.index(against))
        if family < len(names) * (len(names) - 1) // 2:
            pair_choice = f"Groups were paired with {against}, {reason}."
    tests, pair_values = compare_pairs(study, pairs, family, options, source.warn)
    groups = _groups_table(network, np.array(names, object), sizes)
    order, index = groups.index.to_numpy(), pd.Index(groups["group"])
    a, b = network.links.T
    links = pd.DataFrame({"group_a": np.take(names, a), "group_b": np.take(names, b)})
    return NetworkTables(
        distances=pd.DataFrame(network.distances[np.ix_(order, order)], index, index),
        frequencies=pd.DataFrame(network.frequencies[np.ix_(order, order)], index, index),
        groups=groups.reset_index(drop=True),
        differ=differ,
        links=links.assign(frequency=network.frequencies[a, b], distance=network.distances[a, b]),
        modularity=network.modularity,
        sets=compare_sets(network, sets, names, options.seed),
        set_members={name: [names[at] for at in chain(*parts)] for name, parts in sets.items()},
        pairs=tests,
        pair_values=pair_values,
        pair_choice=pair_choice,
        profiles=pd.DataFrame(
            fit.means[order], index, pd.Index(study.measurements)[columns[chosen]]
        ),
        units=study.measurements,
        by=by,
        control=control,
        settings=options,
        offset=network.offset,
        design_notes=source.notes[earlier_notes:],
    )


def _check_sizes(source: Source, small_groups: list[str], options: NetworkMethodOptions) -> None:
    names = some_of(in_order(small_groups))
    if small_groups and options.distance == "pairwise":
        raise UndulaError(
            f"A covariance for each group needs {_FEW_REPLICATES} independent replicates, which "
            f"these lack: {names}. Leave out --distance to pool it."
        )
    if small_groups:
        source.warn(
            f"With fewer than {_FEW_REPLICATES} independent replicates, resampling says little "
            f"about these groups: {names}. With one, a group is left unassigned. With two, its "
            "cluster looks more certain than it is."
        )


def _fit_means(source: Source, study: Replicates) -> tuple[GroupMeans, np.ndarray]:
    """Return the means of the z-scores of the usable measurements, and the indices of those."""
    # In a small study, one empty cell must not cost a whole measurement.
    scores, columns = clean(study.values, max_missing=max(MAX_MISSING, 1.5 / len(study.values)))
    fit = group_means(scores, study.groups, study.blocks)
    # A column that never varies within a group is really a label, and makes distances infinite.
    varies = ((fit.residuals**2).sum(axis=0) > 1e-12) | (not fit.total_freedom)
    cause = f"constant within the groups, or missing in over {MAX_MISSING:.1%} of the replicates"
    if not varies.any():
        raise UndulaError(f"Every measurement is {cause}. Remove the rows with many empty cells.")
    fit, columns, total = fit.with_measurements(varies), columns[varies], len(study.measurements)
    if len(columns) < total:
        source.note(f"Of {total:,} measurements, {total - len(columns):,} were dropped as {cause}.")
    if fit.block_variance:
        source.note(
            f"Each {study.block_name} was given a random offset, with {fit.block_variance:.2g} "
            "times the variance of a replicate."
        )
    elif study.blocks is not None:
        source.note(f"No effect of the {study.block_name} could be seen within the groups.")
    return fit, columns


def _reference(names: list[str], sizes: np.ndarray, control: str | None) -> tuple[str, str]:
    """Return the group with which the others are paired by default, and the reason."""
    if control:
        return control, "the control"
    if usual := usual_control(names):
        return usual, "because no control was named and that is a usual name for one"
    return names[sizes.argmax()], "because no control was named and no group has more replicates"


def _groups_table(network: GroupNetwork, names: np.ndarray, sizes: np.ndarray) -> pd.DataFrame:
    """Return a row per group, indexed by its number, with the largest cluster first."""
    clusters, numbers = network.clusters, np.arange(len(names))
    is_together = clusters[:, None] == clusters
    from_others = np.sum(network.distances, axis=1, where=is_together)
    exemplars = np.where(is_together, from_others, np.inf).argmin(axis=1)
    order = np.lexsort((network.distances[numbers, exemplars], clusters, -is_together.sum(axis=1)))
    nearest = (network.distances + np.diag(np.full(len(names), np.inf))).argmin(axis=1)
    x, y = place_groups(network).T.round(4)
    columns = {
        "group": names,
        "replicates": sizes,
        "assigned": ~np.isnan(network.support),
        "support": network.support,
        "exemplar": names[exemplars],
        "module": network.modules + 1,
        "links": link_matrix(len(names), network.links).sum(axis=1),
        "nearest": names[nearest],
        "nearest_distance": network.distances[numbers, nearest],
    }
    groups = pd.DataFrame(columns).assign(x=x, y=y).iloc[order]
    groups.insert(2, "cluster", pd.factorize(groups["exemplar"])[0] + 1)
    return groups
