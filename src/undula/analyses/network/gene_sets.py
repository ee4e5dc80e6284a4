"""Whether the alleles of a gene, or a named set of genes, lie closer together than chance."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from undula.analyses.network.bootstrap import GroupNetwork, link_matrix, shortest_paths
from undula.model.errors import UndulaError
from undula.model.wording import nearest, some_of
from undula.stats.multiple import ALPHA, benjamini_hochberg

GeneSets = Mapping[str, Sequence[str]]
Parts = list[list[int]]
"""The groups of a set. Only pairs within a part count; a named set has one part."""

ALLELES = "alleles of one gene"

_ALLELE = re.compile(r"\([^)]*\)")
_ONE_MUTATION = re.compile(r"\s*([a-z]{3,4}-[\d.]+)\s*\(\s*[a-z]+\d+[a-z\d]*\s*\)[\sivx]*")
_BETWEEN_GENES = re.compile(r"[\s;,+/]+")
_BATCH_VALUES = 2_000_000
_COLUMNS = [
    "set", "groups", "mean_distance", "chance_distance", "mean_steps", "chance_steps", "p", "q",
    "members",
]  # fmt: skip


def groups_of_gene(gene: str, groups: Sequence[str]) -> list[int]:
    """Return the groups that a name stands for: that very group, or else those that contain it.

    Examples
    --------
    >>> groups_of_gene("DOP-1", ["dop-1(vs101)", "dop-10", "dop-1(vs100); dop-2(vs105)"])
    [0, 2]
    """
    if gene in groups:
        return [groups.index(gene)]
    wanted = gene.strip().casefold()
    return [
        place
        for place, group in enumerate(name.strip().casefold() for name in groups)
        if wanted in (group, *_BETWEEN_GENES.split(_ALLELE.sub(" ", group)))
    ]


def find_group(name: str, names: list[str], by: str) -> int:
    """Return the place of the one group that `name` stands for."""
    found = groups_of_gene(name, names)
    if len(found) > 1:
        choices = some_of(sorted(names[at] for at in found))
        raise UndulaError(f"{name!r} could be any of {choices}. Give one in full.")
    if not found:
        raise UndulaError(f"`{by}` has no group {name!r}. The nearest are {nearest(name, names)}.")
    return found[0]


def find_sets(gene_sets: GeneSets, names: list[str]) -> tuple[dict[str, Parts], list[str]]:
    """Return the named sets, then any `ALLELES`; and doubts about what cannot be tested."""
    listed = {name: [own] if isinstance(own, str) else own for name, own in gene_sets.items()}
    groups = {gene: groups_of_gene(gene, names) for each in listed.values() for gene in each}
    members = {
        name: sorted({group for gene in each for group in groups[gene]})
        for name, each in listed.items()
    }
    doubts = []
    if absent := sorted(gene for gene in groups if not groups[gene]):
        doubts.append(f"These genes of the named sets match no group: {some_of(absent, 8)}.")
    if untested := [name for name, each in members.items() if not 2 <= len(each) < len(names)]:
        doubts.append(
            f"A set needs two groups, and not all, so these were not tested: {some_of(untested)}."
        )
    tested = [name for name in members if name not in untested]
    if weak := [name for name in tested if comb(len(names), len(members[name])) < 1 / ALPHA]:
        doubts.append(f"Among so few groups, p cannot reach {ALPHA} for the sets {some_of(weak)}.")
    sets, of_gene = {name: [each] for name, each in members.items()}, defaultdict(list)
    for place, name in enumerate(names):
        if mutation := _ONE_MUTATION.fullmatch(name.casefold()):
            of_gene[mutation[1]].append(place)
    if alleles := [each for each in of_gene.values() if 2 <= len(each) < len(names)]:
        sets.setdefault(ALLELES, alleles)
    return sets, doubts


def compare_sets(
    network: GroupNetwork, sets: Mapping[str, Parts], names: list[str], seed: int
) -> pd.DataFrame:
    """Return a row per set. One with fewer than two groups, or with all, has no p."""
    rows, everyone = [], [list(range(len(names)))]
    if sets:
        steps = shortest_paths(np.where(link_matrix(len(names), network.links), 1, np.inf))
        chance = {"chance_distance": _mean_within(network.distances, everyone)}
        chance["chance_steps"] = _mean_within(steps, everyone)
    for name, parts in sets.items():
        members = sorted(names[member] for part in parts for member in part)
        row = {"set": name, "groups": len(members), "members": "; ".join(members), **chance}
        if 2 <= len(parts[0]) < len(names):
            row["mean_distance"], row["p"] = closeness(network.distances, *parts, seed=seed)
            row["mean_steps"] = _mean_within(steps, parts)
        rows.append(row)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(q=benjamini_hochberg(table["p"].to_numpy(float)))


def _mean_within(matrix: np.ndarray, parts: Parts) -> float:
    blocks = (matrix[np.ix_(own, own)] for own in parts)
    pairs = np.concatenate([each[~np.tri(len(each), dtype=bool)] for each in blocks])
    return float(pairs[np.isfinite(pairs)].mean()) if np.isfinite(pairs).any() else np.nan


def closeness(
    distances: np.ndarray, *parts: Sequence[int], draws: int = 9999, seed: int = 0
) -> tuple[float, float]:
    """Return the mean distance within `parts`, and the share of random ones that are as close.

    Whole sets are drawn, because the pairs within one are not independent: a rank-sum test on
    them finds far too much. For one part, all sets are tried if there are no more than `draws`.
    """
    groups, members = len(distances), np.concatenate([np.sort(part) for part in parts])
    part = np.repeat(np.arange(len(parts)), [len(each) for each in parts])
    one, other = np.nonzero(np.triu(part[:, None] == part, 1))

    def mean_within(sets: np.ndarray) -> np.ndarray:
        return distances[sets[:, one], sets[:, other]].mean(axis=1)

    observed = float(mean_within(members[None])[0])
    if len(parts) == 1 and comb(groups, len(members)) <= draws:
        sets = np.array(list(combinations(range(groups), len(members))))
    else:
        sets = np.vstack([members, _orders(groups, draws, seed)[:, : len(members)]])
    step = max(1, _BATCH_VALUES // len(one))
    means = np.concatenate([mean_within(sets[at : at + step]) for at in range(0, len(sets), step)])
    return observed, float(np.mean(means <= observed * (1 + 1e-9)))


@lru_cache(maxsize=1)
def _orders(groups: int, draws: int, seed: int) -> np.ndarray:
    """Return random orders of the groups, which serve every set."""
    orders = np.tile(np.arange(groups, dtype=np.int16), (draws, 1))
    return np.random.default_rng(seed).permuted(orders, axis=1)
