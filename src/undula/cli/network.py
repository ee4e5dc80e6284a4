"""``network``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

import undula
from undula.analyses.network.distance_names import Distance
from undula.cli import options
from undula.cli.analyses import Block, Ignore, Unit, present
from undula.cli.terminal import Terminal
from undula.model.errors import UndulaError


@Parameter(name="*", group=Group("Network", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Method:
    """How a network is made and tested.

    Parameters
    ----------
    gene_set
        Test whether genes lie closer than chance, as AChR=unc-38,unc-63. May be repeated.
    gene_sets
        Many such sets: a .csv or .xlsx with the columns set and gene.
    pair
        Two groups whose most distinguishing measurements to find and test. May be repeated.
    shuffles
        For the test of each pair.
    distance
        One pooled covariance, none, or one for each pair as in Brown et al. (2013).
    max_measurements
        How many measurements mRMR keeps.
    random_measurements
        Draw the measurements at random instead, as a baseline.
    bootstraps
        How often the replicates are resampled and the groups clustered.
    link_share
        The share of all pairs that become links.
    """

    gene_set: options.Names = ()
    gene_sets: Path | None = None
    pair: Annotated[list[tuple[str, str]] | None, Parameter(consume_multiple=False)] = None
    shuffles: int = 999
    distance: Distance = "mahalanobis"
    max_measurements: int = 700
    random_measurements: bool = False
    bootstraps: int = 100
    link_share: float = 0.1
    block: Block = ()
    unit: Unit = None
    ignore: Ignore = ()

    def keywords(self) -> dict[str, Any]:
        """Return those that differ from the defaults, as `undula.network` takes them."""
        given = {key: own for key, own in vars(self).items() if own != getattr(Method, key)}
        if given.pop("gene_set", None) or self.gene_sets:
            given["gene_sets"] = self._named_sets()
        return {"pairs" if key == "pair" else key: own for key, own in given.items()}

    def _named_sets(self) -> dict[str, list[str]]:
        from undula.analyses.network.files import read_gene_sets

        named = read_gene_sets(self.gene_sets.expanduser()) if self.gene_sets else {}
        for text in self.gene_set:
            name, _, listed = text.rpartition("=")
            if not (genes := [gene.strip() for gene in listed.split(",") if gene.strip()]):
                raise UndulaError(f"--gene-set {text!r} names no gene. Give AChR=unc-38,unc-63.")
            named.setdefault(name.strip() or ", ".join(genes), []).extend(genes)
        return named


USUAL_METHOD = Method()


def network(
    source: options.Source,
    /,
    *,
    output: options.AnalysisOutput = None,
    by: str = "strain",
    control: str | None = None,
    method: Method = USUAL_METHOD,
    table: options.Tables = (),
    sheet: options.LabelSheet = None,
    label: options.Labels = (),
    measurement: options.Measurements = (),
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> int:
    """Find which groups are alike: distances, clusters and a network.

    Parameters
    ----------
    by
        The label column of the groups.
    control
        The group to mark, and to test others against. By default, the study's.
    """
    found = undula.network(
        source,
        output,
        by=by,
        control=control,
        tables=table,
        sheet=sheet,
        labels=label,
        measurements=measurement,
        seed=seed,
        jobs=jobs,
        progress=Terminal(),
        **method.keywords(),
    )
    return present(found)
