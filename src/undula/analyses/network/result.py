"""What `network` returns, and its files."""

import io
import re
from typing import TYPE_CHECKING

import networkx as nx
import pandas as pd

from undula.analyses.base import Result
from undula.analyses.network.groups import NetworkTables
from undula.analyses.network.section import network_blocks, network_section
from undula.model.display import load_xarray

if TYPE_CHECKING:
    import xarray as xr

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


def _graphml(groups: pd.DataFrame, links: pd.DataFrame) -> bytes:
    """Return the groups and links as GraphML, with the columns of their tables as attributes."""
    graph, file = nx.Graph(), io.BytesIO()
    for row in groups.replace(_NOT_IN_XML, " ", regex=True).to_dict("records"):
        if not row["assigned"]:
            del row["support"]
        graph.add_node(row["group"], name=row.pop("group"), **row)
    for row in links.replace(_NOT_IN_XML, " ", regex=True).to_dict("records"):
        graph.add_edge(row.pop("group_a"), row.pop("group_b"), **row)
    nx.write_graphml_xml(graph, file)
    return file.getvalue()
