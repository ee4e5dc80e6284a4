"""What `network` returns, and its files."""

import io
import re
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from undula.analyses.base import Result
from undula.analyses.network.groups import NetworkTables
from undula.analyses.network.section import cluster_colours, network_blocks, network_section
from undula.model.display import load_xarray
from undula.model.figures import as_figure, literal

if TYPE_CHECKING:
    import xarray as xr
    from plotly.graph_objects import Figure

_MAX_LABELLED = 60
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class PhenotypeNetwork(NetworkTables, Result):
    """Distances, clusters, links and tests, with the attributes of `NetworkTables`."""

    def __init__(self, tables: NetworkTables) -> None:
        NetworkTables.__init__(self, **vars(tables))
        outputs = {
            "network_clusters": self.groups,
            "network_links": self.links,
            "network_sets": self.sets,
            "network_pairs": self.pairs,
            "group_distances": self.distances.reset_index(allow_duplicates=True),
            "group_frequencies": self.frequencies.reset_index(allow_duplicates=True),
            "group_profiles": self.profiles.reset_index(allow_duplicates=True),
            "network.graphml": _graphml(self.groups, self.links),
        }
        Result.__init__(self, outputs, network_section(tables), lambda: network_blocks(tables))

    def _shown_table(self) -> pd.DataFrame:
        return self.groups

    def to_xarray(self) -> "xr.Dataset":
        """Return the distances and frequencies, along ``group`` and ``other``."""
        names, dimensions = self.distances.index.to_numpy(str), ("group", "other")
        tables = {"distance": self.distances, "frequency": self.frequencies}
        values = {name: (dimensions, table.to_numpy()) for name, table in tables.items()}
        return load_xarray().Dataset(values, dict.fromkeys(dimensions, names))

    def plot(self, title: str | None = None) -> "Figure":
        """Return a plotly figure of the groups and their links, or else one of the `figures`."""
        if title:
            return super().plot(title)
        positions = self.groups.set_index("group")[["x", "y"]]
        starts, ends = (positions.loc[self.links[end]] for end in ("group_a", "group_b"))
        x, y = np.stack([starts, ends, starts * np.nan], axis=1).reshape(-1, 2).T
        links = {"x": x, "y": y, "mode": "lines", "line": {"color": "#aab2ba", "width": 1}}
        dots = positions.to_dict("list") | {
            "mode": "markers+text" if len(positions) <= _MAX_LABELLED else "markers",
            "text": [*map(literal, positions.index)],
            "textposition": "top center",
            "hoverinfo": "text",
            "marker": {"color": cluster_colours(self.groups), "size": 11},
        }
        axes = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "scaleanchor": "x"}}
        traces = [links | {"hoverinfo": "skip"}, dots]
        return as_figure(self._summary.title, traces, axes | {"height": 480})


def _graphml(groups: pd.DataFrame, links: pd.DataFrame) -> bytes:
    """Return the groups and links as GraphML, with the columns of their tables as attributes."""
    graph, file = nx.Graph(), io.BytesIO()
    for row in groups.replace(_NOT_IN_XML, " ", regex=True).to_dict("records"):
        graph.add_node(row["group"], name=row.pop("group"), **row)
    for row in links.replace(_NOT_IN_XML, " ", regex=True).to_dict("records"):
        graph.add_edge(row.pop("group_a"), row.pop("group_b"), **row)
    nx.write_graphml_xml(graph, file)
    return file.getvalue()
