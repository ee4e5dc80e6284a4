"""The motif analysis of a study, as users call it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import undula
from undula.analyses.motifs.arrays import Arrays, replicates_of
from undula.analyses.motifs.basis import fitted_basis, given_basis
from undula.analyses.motifs.files import read_dictionary, write_dictionary
from undula.analyses.motifs.jobs import Passes
from undula.analyses.motifs.replicates import sample_postures
from undula.analyses.motifs.result import MotifStudy
from undula.analyses.motifs.search import DICTIONARY, Search, fingerprints, own_dictionary, suited
from undula.analyses.motifs.showing import section_of, with_distinguishing_motifs
from undula.analyses.network.result import PhenotypeNetwork
from undula.io.stored.results_folder import ResultsFolder, Settings, is_results_folder
from undula.io.tabular.named_rows import letters
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.recording import Recording
from undula.model.study import Control, Study
from undula.model.wording import nearest
from undula.motifs.types import Dictionary
from undula.posture.eigenworms import Eigenworms, built_in_eigenworms
from undula.study.batch import Batch
from undula.study.execution.executor import check_jobs
from undula.study.journal import command
from undula.study.profiles.source import output_folder
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import publish

if TYPE_CHECKING:
    import pandas as pd


@command("motifs")
def find_motifs(
    source: PathLike | Results | Arrays,
    output: PathLike | None = None,
    *,
    by: str | None = None,
    control: str | None = None,
    sheet: PathLike | pd.DataFrame | None = None,
    fps: float | None = None,
    eigenworms: PathLike | np.ndarray | Eigenworms | None = None,
    dictionary: PathLike | Dictionary | None = None,
    lengths_s: Sequence[float] = (),
    stretches: int | None = None,
    span_s: float | None = None,
    random_clips: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    **network_options: Any,
) -> MotifStudy:
    """Find the behaviours that worms repeat, and profile each replicate by them.

    The method is that of Brown et al. (2013). Only what has changed is redone.

    Parameters
    ----------
    source
        A results folder with tracks. Or a dict of arrays by recording, each with a row per frame
        and NaN in gaps: amplitudes (T, 4 or more), tangent angles (T, 48) in radians, or midlines
        (T, 49, 2). A list of arrays stands for several worms in one recording.
    output
        For arrays, a folder for the tables and the report.
    by, **network_options
        The label whose groups are compared in a network, and options for `undula.network`.
    control
        The group on which eigenworms are fitted, as ``N2``. Without one, all are used.
    sheet, fps
        As for `undula.run`. For arrays, the sheet is a data frame with a ``recording`` column.
    eigenworms
        A basis in place of the fitted one: ``"built-in"``, a file or an array. Amplitudes are
        taken to be of this basis, or else of the built-in one.
    dictionary
        Motifs to use in place of finding any: a `MotifStudy.dictionary`, its file or its folder.
    lengths_s
        The lengths of the motifs; by default nine, from 1.6 to 32 s.
    stretches
        How many stretches of each replicate are searched. The paper has 1; the default is more in
        small studies.
    span_s
        How much of a recording one best match is chosen from: by default 60 s. 0 is all of it, as
        in the paper, which makes longer recordings seem closer to every motif.
    random_clips
        Use clips drawn at random in place of motifs, as a baseline.

    Examples
    --------
    >>> study = undula.find_motifs("results", by="strain", control="N2")  # doctest: +SKIP
    >>> undula.find_motifs({"a": angles_a, "b": angles_b}, fps=25).to_frame()  # doctest: +SKIP
    """
    check_jobs(jobs)
    progress = progress or Progress()
    search = Search(
        lengths_s=tuple(lengths_s),
        stretches=stretches,
        span_s=span_s,
        random_clips=random_clips,
        seed=seed,
    )
    saved, basis = _saved(dictionary, search), given_basis(eigenworms)
    if network_options and by is None:
        named = ", ".join(f"--{name.replace('_', '-')}" for name in network_options)
        raise UndulaError(f"Only a network takes {named}. Give --by for one.")
    if isinstance(source, Mapping):
        folder, failures = _folder_for_arrays(output), []
        vectors = (basis or built_in_eigenworms()).vectors
        replicates = replicates_of(source, sheet, fps=fps, eigenworms=vectors)
        study = Study([Recording(id=one.name, source="", labels=one.labels) for one in replicates])
        study = replace(study, control=study.find_control(control) if control else None)
        column, doubts = _column(by, study), []
        if by is not None and output is None:
            raise UndulaError("A network needs a folder for its files. Give `output`.")
    else:
        if output is not None or not isinstance(sheet, str | os.PathLike | None):
            raise UndulaError("`output`, and a data frame as `sheet`, are for arrays alone.")
        if saved and basis:
            raise UndulaError("A --dictionary has its own eigenworms. Leave out --eigenworms.")
        path = source.path if isinstance(source, Results) else source
        batch = Batch(path, sheet, jobs=jobs, progress=progress)
        batch.label(fps=fps, control=control)
        chosen = Control(**batch.settings.control) if batch.settings.control else None
        study = Study([entry.recording for entry in batch.entries], chosen)
        column = _column(by, study)
        batch.work(["check"])
        replicates = sample_postures(batch, jobs=jobs)
        folder, failures, doubts = batch.folder, batch.failures, batch.notes
    if not replicates:
        raise UndulaError("No recording has postures in which to find motifs.")

    def doubt(text: str) -> None:
        doubts.append(text)
        progress.doubt(text)

    if folder and not is_results_folder(folder.path):
        folder.write_settings(Settings(undula_version=undula.__version__))
    passes = Passes(jobs, progress)
    if saved is None:
        basis = basis or fitted_basis(replicates, study.control, doubt)
        used, made_from = own_dictionary(replicates, basis, search, passes, folder)
    else:
        used, made_from = suited(saved, replicates, span_s, doubt), ""
    values = fingerprints(replicates, used, passes, folder)
    draw = partial(section_of, seed=seed)
    found = MotifStudy(
        replicates, used, values, by=column, control=study.control, draw=draw, progress=progress
    )
    doubts += found.doubts
    found.doubts = doubts + [f"Left out, or cut short: {error}" for error in failures[:5]]
    found.failures, found.findings = failures, list(found.section.findings)
    if folder is None:
        return found
    write_dictionary(folder.models / DICTIONARY, used, made_from=made_from)
    found.write_tables(folder)
    shown = partial(publish, folder, tables=["motifs"], recordings=not isinstance(source, Mapping))
    shown(found.section)  # first, or the network would take the table for an outdated one
    found.paths = {"motifs": folder.table("motifs"), "dictionary": folder.models / DICTIONARY}
    found.report_path = folder.report
    if by is not None:
        options = {"seed": seed, "jobs": jobs} | network_options
        found.network = _network(found, folder, progress, options)
    if found.network:
        found.section = with_distinguishing_motifs(found, found.network)
        found.findings += found.network.findings
        found.paths |= found.network.paths
        shown(found.section)
    return found


def _network(
    study: MotifStudy, folder: ResultsFolder, progress: Progress, options: dict[str, Any]
) -> PhenotypeNetwork | None:
    """Return the network of the groups. If none can be made, the profiles still stand."""
    options = {"by": study.by, "control": study.control} | options
    try:
        return undula.network(folder.path, tables=["motifs"], progress=progress, **options)
    except UndulaError as error:
        cause = "the profiles were written, but no network can be made of them"
        failure = InputError(folder.table("motifs"), cause, str(error).removesuffix("."))
        study.failures.append(failure)
        progress.failure(failure)
        return None


def _saved(dictionary: PathLike | Dictionary | None, search: Search) -> Dictionary | None:
    if dictionary is not None and (search.lengths_s or search.stretches or search.random_clips):
        raise UndulaError(
            "A --dictionary is used as it is. Leave out --lengths-s, --stretches, --random-clips."
        )
    if dictionary is None or isinstance(dictionary, Dictionary):
        return dictionary
    path = Path(dictionary).expanduser()
    return read_dictionary(ResultsFolder(path).models / DICTIONARY if path.is_dir() else path)


def _folder_for_arrays(output: PathLike | None) -> ResultsFolder | None:
    folder = None if output is None else output_folder("the arrays", output)
    if folder and folder.table("source").exists():
        raise InputError(folder.given, "it holds the analysis of a table", "Give another folder")
    return folder


def _column(by: str | None, study: Study) -> str | None:
    """Return the label that makes the groups: the one asked for, or else the likeliest."""
    known = list(dict.fromkeys(group.column for group in study.groups()))
    if by is None:
        usual = (name for name in ("strain", "treatment") if name in known)
        return study.control.column if study.control else next(usual, None)
    alike = [name for name in (*known, "recording", "well") if letters(name) == letters(by)]
    if not alike:
        remedy = f"The nearest are {nearest(by, known)}" if known else "Give labels with --sheet"
        raise UndulaError(f"--by is {by!r}, but no recording has that label. {remedy}.")
    return by if by in alike else alike[0]
