"""Whether the alleles of a gene, or a named set of genes, lie closer together than chance."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, combinations
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from undula.analyses.network.graph import GroupNetwork, link_matrix
from undula.io.tabular.cells import read_cells
from undula.model.amounts import in_order
from undula.model.errors import InputError
from undula.model.wording import some_of
from undula.stats.multiple import ALPHA, benjamini_hochberg

GeneSets = Mapping[str, Sequence[str]]
Parts = list[list[int]]
"""The groups of a set. Only pairs within a part count; a named set has one part."""

ALLELES = "alleles of one gene"

_ALLELE = re.compile(r"\([^)]*\)")
_ONE_MUTATION = re.compile(r"\s*([a-z]{3,4}-[\d.]+)\s*\(\s*[a-z]+\d+[a-z\d]*\s*\)[\sivx]*")
_BETWEEN_GENES = re.compile(r"[\s;,+/]+")
_BATCH_VALUES = 2_000_000
_SET_COLUMNS = ("set", "pathway", "class")
_GENE_COLUMNS = ("gene", "group", "strain", "genotype")


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """Read a sheet with the columns ``set`` and ``gene``, and a row for each gene of each set."""

    def plain(cell: str) -> str:
        return unicodedata.normalize("NFKC", cell).strip().rstrip(".").casefold()

    remedy = "Give it the columns set and gene, and a row for each gene of each set"
    cells = read_cells(path, lambda cell: plain(cell) in _SET_COLUMNS)
    header = [plain(cell) for cell in cells.rows[cells.header]] if cells else []
    columns = [header.index(name) for name in _SET_COLUMNS if name in header][:1]
    columns += [header.index(name) for name in _GENE_COLUMNS if name in header][:1]
    if cells is None or len(columns) < 2:
        raise InputError(path, f"it has no column named {'gene' if cells else 'set'}", remedy)
    spellings: dict[str, str] = {}
    sets: dict[str, list[str]] = {}
    for line, row in enumerate(cells.rows[cells.header + 1 :], cells.header + 2):
        name, gene = (row[column].strip() if column < len(row) else "" for column in columns)
        if gene and not name:
            raise InputError(path, f"{gene} in row {line} belongs to no set", remedy)
        if gene:
            sets.setdefault(spellings.setdefault(plain(name), name), []).append(gene)
    if not sets:
        raise InputError(path, "it names no gene", remedy)
    return sets


def groups_of_gene(gene: str, groups: Sequence[str]) -> list[int]:
    """Return the group of this name, or else the groups that contain the gene.

    Examples
    --------
    >>> groups_of_gene("DOP-1", ["dop-1(vs101)", "dop-10", "dop-1(vs100); dop-2(vs105)"])
    [0, 2]
    """
    if gene in groups:
        return [groups.index(gene)]
    wanted = gene.strip().casefold()
    return [
        index
        for index, group in enumerate(name.strip().casefold() for name in groups)
        if wanted in (group, *_BETWEEN_GENES.split(_ALLELE.sub(" ", group)))
    ]


def find_sets(
    gene_sets: GeneSets, names: list[str], warn: Callable[[str], None]
) -> dict[str, Parts]:
    """Return the groups of each named set, then any `ALLELES`. Warn of what cannot be tested."""
    groups = {gene: groups_of_gene(gene, names) for genes in gene_sets.values() for gene in genes}
    members = {
        name: sorted({group for gene in genes for group in groups[gene]})
        for name, genes in gene_sets.items()
    }
    if absent := sorted(gene for gene in groups if not groups[gene]):
        warn(f"These genes of the named sets match no group: {some_of(absent, 8)}.")
    tested = [name for name in members if 2 <= len(members[name]) < len(names)]
    if untested := [name for name in members if name not in tested]:
        warn(f"Sets with fewer than two groups, or with all, were not tested: {some_of(untested)}.")
    if weak := [name for name in tested if comb(len(names), len(members[name])) < 1 / ALPHA]:
        warn(f"Among so few groups, p cannot reach {ALPHA} for the sets {some_of(weak)}.")
    sets, by_gene = {name: [members[name]] for name in members}, defaultdict(list)
    for index, name in enumerate(names):
        if mutation := _ONE_MUTATION.fullmatch(name.casefold()):
            by_gene[mutation[1]].append(index)
    if alleles := [part for part in by_gene.values() if 2 <= len(part) < len(names)]:
        sets.setdefault(ALLELES, alleles)
    return sets


def compare_sets(
    network: GroupNetwork, sets: Mapping[str, Parts], names: list[str], seed: int
) -> pd.DataFrame:
    """Return a row per set. One with fewer than two groups, or with all, has no p."""
    steps = shortest_path(link_matrix(len(names), network.links), unweighted=True)
    means = np.full((len(sets), 3), np.nan)
    for row, parts in enumerate(sets.values()):
        if 2 <= len(parts[0]) < len(names):
            means[row] = (
                *closeness(network.distances, *parts, seed=seed),
                _mean_within(steps, parts),
            )
    mean_distance, p, mean_steps = means.T
    members = [in_order(sorted(names[at] for at in chain(*parts))) for parts in sets.values()]
    everyone = [list(range(len(names)))]
    columns = {
        "set": list(sets),
        "groups": [len(groups) for groups in members],
        "mean_distance": mean_distance,
        "chance_distance": _mean_within(network.distances, everyone),
        "mean_steps": mean_steps,
        "chance_steps": _mean_within(steps, everyone),
        "p": p,
        "q": benjamini_hochberg(p),
        "members": ["; ".join(groups) for groups in members],
    }
    return pd.DataFrame(columns)


def _mean_within(matrix: np.ndarray, parts: Parts) -> float:
    blocks = (matrix[np.ix_(part, part)] for part in parts)
    pairs = np.concatenate([each[~np.tri(len(each), dtype=bool)] for each in blocks])
    return float(pairs[np.isfinite(pairs)].mean()) if np.isfinite(pairs).any() else np.nan


def closeness(
    distances: np.ndarray, *parts: Sequence[int], draws: int = 9999, seed: int = 0
) -> tuple[float, float]:
    """Return the mean distance within `parts`, and the fraction of random ones that are as close.

    Whole sets are drawn, because the pairs within one are not independent: a rank-sum test on
    them gives too many false positives. For one part, all sets are tried if they are few enough.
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
    """Return random orders of the groups, which all sets share."""
    orders = np.tile(np.arange(groups, dtype=np.int16), (draws, 1))
    return np.random.default_rng(seed).permuted(orders, axis=1)
