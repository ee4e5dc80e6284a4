"""The options of `network`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from undula.analyses.base import DesignOptions, ProfileOptions
from undula.analyses.network.distances import Distance
from undula.analyses.network.gene_sets import GeneSets, read_gene_sets
from undula.analyses.network.graph import FEW_GROUPS, MIN_SUPPORT
from undula.model.errors import UndulaError
from undula.model.options import Names, PathLike, option
from undula.study.labelled_rows import listed
from undula.study.options import ControlOptions, SeedOptions


@dataclass(frozen=True, kw_only=True)
class NetworkMethodOptions(DesignOptions, SeedOptions):
    """How a network is made and tested."""

    gene_set: Names = option(
        (), "Test whether these genes lie closer than chance, as AChR=unc-38,unc-63."
    )
    gene_sets: GeneSets | PathLike | None = option(
        None, "Many such sets: a .csv or .xlsx with the columns set and gene, or in Python a dict."
    )
    pairs: Sequence[tuple[str, str]] = option(
        (), "Two groups whose most distinguishing measurements to test. By default, up to 10 pairs."
    )
    shuffles: int = option(999, "How many shuffles test each pair.", low=19, high=1_000_000)
    distance: Distance = option(
        "mahalanobis",
        "mahalanobis pools one covariance, euclidean uses none, and pairwise has one for each pair "
        "as in Brown et al. (2013).",
    )
    max_measurements: int = option(700, "How many measurements mRMR keeps.", low=1, high=10_000)
    random_measurements: bool = option(False, "Draw the measurements at random, as a baseline.")
    bootstraps: int = option(
        100, "How often the replicates are resampled and the groups clustered.", low=1, high=10_000
    )
    min_support: float = option(
        MIN_SUPPORT,
        "The fraction of bootstraps in which groups must be together to form a cluster or a link.",
        low=0.5,
        high=1,
    )
    link_share: float = option(
        0.1,
        f"The largest fraction of all pairs that become links, with over {FEW_GROUPS} groups.",
        low=0,
        high=1,
    )

    def named_sets(self) -> dict[str, list[str]]:
        """Return the genes of each set, from `gene_sets` and then `gene_set`."""
        sets = {}
        if isinstance(self.gene_sets, Mapping):
            sets = {name: listed(genes) for name, genes in self.gene_sets.items()}
        elif self.gene_sets is not None:
            sets = read_gene_sets(Path(self.gene_sets).expanduser())
        for text in listed(self.gene_set):
            name, _, members = text.rpartition("=")
            genes = [gene.strip() for gene in members.split(",") if gene.strip()]
            if not genes:
                raise UndulaError(f"--gene-set {text!r} names no gene. Give AChR=unc-38,unc-63.")
            sets.setdefault(name.strip() or ", ".join(genes), []).extend(genes)
        return sets


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(ProfileOptions, NetworkMethodOptions, ControlOptions):
    """Which groups to relate, and how."""

    by: str = option("strain", "The column of the groups.", is_column=True)
