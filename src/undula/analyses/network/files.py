"""The files of a phenotype network, and the named sets of genes that it tests."""

import re
import unicodedata
from pathlib import Path

from undula.analyses.network.result import PhenotypeNetwork
from undula.io.atomic import replacing
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.cells import read_cells
from undula.io.tabular.column_tables import write_columns
from undula.model.errors import InputError

_SET_COLUMNS = ("set", "pathway", "class")
_GENE_COLUMNS = ("gene", "group", "strain", "genotype")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """Read a sheet with the columns ``set`` and ``gene``, and a row for each gene of each set."""

    def plain(cell: str) -> str:
        return unicodedata.normalize("NFKC", cell).strip().rstrip(".").casefold()

    remedy = "Give it the columns set and gene, and a row for each gene of each set"
    cells = read_cells(path, lambda cell: plain(cell) in _SET_COLUMNS)
    header = [plain(cell) for cell in cells.rows[cells.header]] if cells else []
    places = [
        next((header.index(name) for name in names if name in header), None)
        for names in (_SET_COLUMNS, _GENE_COLUMNS)
    ]
    if cells is None or None in places:
        raise InputError(path, f"it has no column named {'gene' if cells else 'set'}", remedy)
    spellings: dict[str, str] = {}
    sets: dict[str, list[str]] = {}
    for line, row in enumerate(cells.rows[cells.header + 1 :], cells.header + 2):
        name, gene = ((row + [""] * len(header))[place or 0].strip() for place in places)
        if gene and not name:
            raise InputError(path, f"{gene} in row {line} belongs to no set", remedy)
        if gene:
            sets.setdefault(spellings.setdefault(plain(name), name), []).append(gene)
    if not sets:
        raise InputError(path, "it names no gene", remedy)
    return sets


def write_network(folder: ResultsFolder, network: PhenotypeNetwork) -> dict[str, Path]:
    """Write all the tables, empty ones too, so that none is left over. Return the main files."""
    square = {"distances": network.distances, "frequencies": network.frequencies}
    for name, table in (square | {"profiles": network.profiles}).items():
        columns = {"group": table.index, tuple(table.columns): table.to_numpy()}
        write_columns(folder.table(f"group_{name}"), columns)
    listed = {"clusters": network.groups, "links": network.links}
    for name, table in (listed | {"sets": network.sets, "pairs": network.pairs}).items():
        write_columns(folder.table(f"network_{name}"), dict(table))
    _write_graphml(graphml := folder.table("network").with_suffix(".graphml"), network)
    return {"group_distances": folder.table("group_distances"), "network": graphml}


def _write_graphml(path: Path, network: PhenotypeNetwork) -> None:
    """Write the groups and links, with the columns of their tables as attributes."""
    import networkx as nx

    def for_xml(rows: list[dict]) -> list[dict]:
        return [
            {
                key: _NOT_IN_XML.sub(" ", value) if isinstance(value, str) else value
                for key, value in row.items()
            }
            for row in rows
        ]

    graph = nx.Graph()
    for row in for_xml(network.groups.to_dict("records")):
        graph.add_node(row["group"], name=row.pop("group"), **row)
    for row in for_xml(network.links.to_dict("records")):
        graph.add_edge(row.pop("group_a"), row.pop("group_b"), **row)
    with replacing(path) as temporary:
        nx.write_graphml_xml(graph, temporary)
