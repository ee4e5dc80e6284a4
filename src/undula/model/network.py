"""Which groups of a study resemble each other."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from undula.model.wording import counted

if TYPE_CHECKING:
    import pandas as pd

Distance = Literal["mahalanobis", "euclidean", "pairwise"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PhenotypeNetwork:
    """Distances, clusters, links and tests. Groups come cluster by cluster in every table.

    Attributes
    ----------
    distances, frequencies
        Groups by groups: their distance, and the share of bootstraps with both in one cluster.
    groups
        A row per group: its replicates, cluster, module, nearest group and place in the drawing.
    links
        A row per link: ``group_a``, ``group_b``, ``frequency`` and ``distance``.
    sets, set_members
        The test of each named set, and its groups.
    pairs, pair_values
        The test of each pair, and the replicates behind it: ``group``, ``replicate``, ``x``, ``y``.
    profiles
        Groups by the measurements that were used, the most telling first, as mean z-scores.
    units
        The unit of each measurement.
    shrinkage, offset
        How far correlations were shrunk, and what was added to all squared distances so that they
        obey the triangle inequality.
    handling
        Sentences on how days, plates and repeated animals were treated.
    doubts
        Reasons not to trust the result.
    path
        The results folder.
    """

    distances: pd.DataFrame
    frequencies: pd.DataFrame
    groups: pd.DataFrame
    links: pd.DataFrame
    modularity: float
    sets: pd.DataFrame
    set_members: dict[str, list[str]]
    pairs: pd.DataFrame
    pair_values: list[pd.DataFrame]
    profiles: pd.DataFrame
    units: dict[str, str]
    settings: NetworkSettings
    shrinkage: float
    offset: float
    handling: list[str]
    doubts: list[str]
    path: Path | None = None

    def __repr__(self) -> str:
        counts = (
            counted(len(self.groups), "group"),
            counted(self.groups["cluster"].nunique(), "cluster"),
            counted(len(self.links), "link"),
        )
        return (
            f"<PhenotypeNetwork by {self.settings.by}: {', '.join(counts)}; "
            "see .distances, .groups, .links, .sets and .pairs>"
        )


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The options of `undula.network`, with names spelt as the study spells them."""

    by: str
    control: str | None = None
    distance: Distance = "mahalanobis"
    max_measurements: int = 700
    bootstraps: int = 100
    link_share: float = 0.1
    shuffles: int = 999
    seed: int = 0
