"""Which groups resemble each other: ``undula.network``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from undula.analyses.network.distance_names import Distance
from undula.analyses.network.files import read_gene_sets, write_network
from undula.analyses.network.gene_sets import GeneSets
from undula.analyses.network.groups import relate_groups
from undula.analyses.network.replicates import Replicates, gather_replicates
from undula.analyses.network.result import NetworkSettings, PhenotypeNetwork
from undula.analyses.network.section import network_section
from undula.model.errors import UndulaError
from undula.stats.grouping import codes, is_nested
from undula.study.execution.executor import check_jobs
from undula.study.execution.process import usable_cores
from undula.study.journal import command
from undula.study.profiles.chosen_features import discarded_by_selection
from undula.study.profiles.labelled import Names, listed
from undula.study.profiles.source import PathLike, Source, open_source
from undula.study.progress import Progress
from undula.study.stored_analyses import publish


@command("network")
def network(
    source: Any,
    output: PathLike | None = None,
    *,
    by: str = "strain",
    tables: Names = (),
    control: str | None = None,
    gene_sets: GeneSets | PathLike | None = None,
    pairs: Sequence[tuple[str, str]] = (),
    distance: Distance = "mahalanobis",
    max_measurements: int = 700,
    random_measurements: bool = False,
    bootstraps: int = 100,
    link_share: float = 0.1,
    shuffles: int = 999,
    block: Names = (),
    unit: str | None = None,
    ignore: Names = (),
    sheet: PathLike | None = None,
    labels: Names = (),
    measurements: Names = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> PhenotypeNetwork:
    """Find which groups are alike, write the tables and GraphML, and add to the report.

    Parameters
    ----------
    source, output
        A results folder; or a table, `Profiles` or a data frame, and a folder to write to.
    by
        The label column of the groups.
    tables
        Which of a results folder's ``features``, ``motifs`` and ``embeddings``. By default, all.
    control
        The group to mark and to test others against. By default, the study's.
    gene_sets
        Genes or groups by the name of their set, or a sheet with the columns ``set`` and ``gene``.
        Each set is tested for lying closer than chance, as are the alleles of one gene.
    pairs
        Groups whose two most distinguishing measurements are wanted. By default up to ten pairs.
    distance
        ``mahalanobis`` pools one covariance, ``pairwise`` has one for each pair as in Brown et al.
        (2013), and ``euclidean`` has none.
    max_measurements, random_measurements
        How many measurements mRMR keeps; and whether to draw them at random instead, as a baseline.
    link_share
        The share of all pairs of groups that become links.
    block, unit
        Label columns in place of the day (or ``none``), and of the independent unit.
    ignore
        Label columns, or aspects of the filming such as ``fps``, that the design must not use.
    sheet, labels, measurements
        More labels, and columns of a table to take as labels or as measurements.

    Examples
    --------
    >>> found = network("results", by="strain", tables=["motifs"])  # doctest: +SKIP
    >>> found.distances["unc-63"].sort_values()  # doctest: +SKIP
    """
    progress = progress or Progress()
    settings = NetworkSettings(
        by=by,
        distance=distance,
        max_measurements=max_measurements,
        random_measurements=random_measurements,
        bootstraps=bootstraps,
        link_share=link_share,
        shuffles=shuffles,
        seed=seed,
    )
    check_jobs(jobs)
    if gene_sets is not None and not isinstance(gene_sets, Mapping):
        gene_sets = read_gene_sets(Path(gene_sets).expanduser())
    opened = open_source(
        source,
        output,
        tables=tables,
        sheet=sheet,
        labels=[by, unit, *listed(block), *listed(labels)],
        measurements=measurements,
        ignore=ignore,
        progress=progress,
    )
    if discarded_by_selection(opened, None, len(opened.features)):
        raise UndulaError(
            "These features were selected to tell these very replicates apart, which would inflate "
            "the distances and void the tests. Run `undula features --feature-set all` first."
        )
    by, reference = opened.column(by), opened.find_control(by, control)
    study = gather_replicates(
        opened.labels,
        opened.values,
        by,
        lambda rows, values: opened.design(by, values, block=block, unit=unit, rows=rows),
    )
    study, units = _comparable(opened, study)
    control = reference.label if reference and reference.label in study.names else None

    progress.start("Clustering", {"network": 1})
    try:
        found = relate_groups(
            study,
            units,
            replace(settings, by=by, control=control),
            gene_sets=gene_sets or {},
            pairs=pairs,
            jobs=jobs or usable_cores(),
            advance=lambda share: progress.advance("network", share),
        )
    finally:
        progress.finish()
    opened.note(*(text for text in found.handling if text not in opened.notes))
    opened.doubt(*found.doubts)
    found, folder = replace(found, doubts=opened.doubts), opened.folder
    assert folder
    paths, section = write_network(folder, found), network_section(found)
    publish(folder, section, tables=opened.inputs)
    return replace(found, findings=section.findings, paths=paths, report_path=folder.report)


def _comparable(opened: Source, study: Replicates) -> tuple[Replicates, dict[str, str]]:
    """Return the replicates with the measurements to use, and the unit of each by its name.

    A replicate that was measured under several conditions has a set of measurements for each.
    """
    is_kept = opened.comparable(opened.features, study.design, study.places)
    units = {name: opened.units[name] for name in compress(opened.features, is_kept)}
    labels = {name: opened.labels[name][study.places] for name in study.design.conditions}
    varying = {n: own for n, own in labels.items() if not is_nested(study.row_units, codes(own))}
    levels = codes(np.zeros(len(study.places)), *varying.values())
    if varying:
        firsts = np.unique(levels, return_index=True)[1]
        endings = [
            ", ".join(f"{name}={own[row]}" for name, own in varying.items()) for row in firsts
        ]
        units = {f"{name} ({ending})": unit for ending in endings for name, unit in units.items()}
        opened.note(f"Each {' and '.join(varying)} gives measurements of its own.")
    return study.measuring(is_kept, levels), units
