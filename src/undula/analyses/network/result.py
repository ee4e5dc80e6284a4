"""Which groups of a study resemble each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, get_args

import numpy as np

from undula.analyses.network.distance_names import Distance
from undula.model.display import Card, Shown, load_xarray
from undula.model.errors import InputError, UndulaError
from undula.model.figures import PALETTE, as_figure, literal
from undula.model.wording import counted

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure

_MOST_NAMED = 60
_RANGES = {
    "max_measurements": (1, 10_000),
    "bootstraps": (1, 10_000),
    "link_share": (0, 1),
    "shuffles": (19, 1_000_000),
    "seed": (0, 2**63),
}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PhenotypeNetwork(Shown):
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
        The test of each named set and of the alleles of one gene, and the groups of each.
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
    findings, doubts
        The result in a few sentences, and reasons not to trust it.
    paths, report_path
        The main files, by name, and the report.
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
    findings: Sequence[str] = ()
    paths: dict[str, Path] = field(default_factory=dict)
    report_path: Path | None = None
    failures: ClassVar[Sequence[InputError]] = ()

    def _card(self) -> Card:
        counts = (
            counted(len(self.groups), "group"),
            counted(self.groups["cluster"].nunique(), "cluster"),
            counted(len(self.links), "link"),
        )
        more = ".distances, .groups, .links, .sets, .pairs, .plot(), .to_xarray()"
        return Card(f"by {self.settings.by}: {', '.join(counts)}", self.findings, self.doubts, more)

    def _shown_table(self) -> pd.DataFrame:
        return self.groups

    def to_frame(self) -> pd.DataFrame:
        """Return `groups`."""
        return self.groups

    def to_xarray(self) -> xr.Dataset:
        """Return the distances and frequencies, along ``group`` and ``other``."""
        names, both = self.distances.index.to_numpy(str), ("group", "other")
        tables = {"distance": self.distances, "frequency": self.frequencies}
        values = {name: (both, table.to_numpy()) for name, table in tables.items()}
        return load_xarray().Dataset(values, dict.fromkeys(both, names))

    def plot(self) -> Figure:
        """Return a plotly figure of the groups, coloured by cluster, and their links."""
        places = self.groups.set_index("group")[["x", "y"]]
        ends = [places.loc[self.links[end]].to_numpy(float) for end in ("group_a", "group_b")]
        x, y = np.stack([*ends, ends[0] * np.nan], axis=1).reshape(-1, 2).T
        links = {"x": x, "y": y, "mode": "lines", "line": {"color": "#aab2ba", "width": 1}}
        colours = np.take(PALETTE, self.groups["cluster"].to_numpy(int), mode="wrap")
        dots = places.to_dict("list") | {
            "mode": "markers+text" if len(places) <= _MOST_NAMED else "markers",
            "text": [*map(literal, places.index)],
            "textposition": "top center",
            "hoverinfo": "text",
            "marker": {"color": colours, "size": 11},
        }
        layout = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "scaleanchor": "x"}}
        title = f"Which groups are alike, by {self.settings.by}"
        return as_figure(title, [links | {"hoverinfo": "skip"}, dots], layout | {"height": 480})


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The options of `undula.network`, with names spelt as the study spells them."""

    by: str
    control: str | None = None
    distance: Distance
    max_measurements: int
    random_measurements: bool
    bootstraps: int
    link_share: float
    shuffles: int
    seed: int

    def __post_init__(self) -> None:
        if self.distance not in get_args(Distance):
            choices = ", ".join(get_args(Distance))
            raise UndulaError(f"--distance is {self.distance!r}; give one of {choices}.")
        for name, (least, most) in _RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                option = name.replace("_", "-")
                raise UndulaError(f"--{option} is {value}; give a number from {least} to {most:,}.")
