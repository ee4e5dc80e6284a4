"""Which groups of a study resemble each other."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undula.model.display import Card, Shown, load_xarray
from undula.model.distance import Distance
from undula.model.figures import PALETTE, as_figure, literal
from undula.model.wording import counted

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure

_MOST_NAMED = 60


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

    def _card(self) -> Card:
        counts = (
            counted(len(self.groups), "group"),
            counted(self.groups["cluster"].nunique(), "cluster"),
            counted(len(self.links), "link"),
        )
        more = ".distances, .groups, .links, .sets, .pairs, .plot(), .to_xarray()"
        return Card(f"by {self.settings.by}: {', '.join(counts)}", doubts=self.doubts, more=more)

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
    distance: Distance = "mahalanobis"
    max_measurements: int = 700
    bootstraps: int = 100
    link_share: float = 0.1
    shuffles: int = 999
    seed: int = 0
