"""A source of profiles for an analysis: a results folder, or anyone's table."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import undula
from undula.io.stored.results_folder import OWN_FOLDERS, ResultsFolder, is_results_folder
from undula.io.tabular.csv_files import write_cells
from undula.model.errors import InputError
from undula.model.options import Names, PathLike
from undula.model.profiles import Profiles
from undula.model.study import Control
from undula.stats.design import NONE
from undula.study.filming import filming_of
from undula.study.fingerprints import file_hash
from undula.study.labelled_rows import Labelled, listed
from undula.study.profiles.results_tables import current_tables, join_tables
from undula.study.profiles.units import with_given_units
from undula.study.profiles.user_table import TableRemarks, read_profile_table
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import SHEET, SOURCE, read_sources


@dataclass(eq=False, kw_only=True)
class Source(Labelled):
    """The profiles to analyse, and where the results go.

    The labels always have ``recording``, and ``day``, ``plate``, ``well``, ``worm``, ``track``,
    ``strain``, ``treatment``, ``dose`` and ``age`` wherever the source has them by any usual name.

    Attributes
    ----------
    profiles
        The labels and the measurements as data frames. `labels` and `values` are the same as
        arrays.
    folder, inputs
        Where to write, if anywhere, and the names under which the profiles are known there.
    home
        The results folder that the profiles are from, if any.
    excluded
        The labels of the rows that were left out, such as those of bad wells.
    """

    profiles: Profiles
    folder: ResultsFolder | None
    inputs: list[str]
    home: ResultsFolder | None
    excluded: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def features(self) -> list[str]:
        """The names of the measurements."""
        return self.profiles.values.columns.tolist()

    @cached_property
    def values(self) -> np.ndarray:
        """The measurements, (rows, features)."""
        return np.array(self.profiles.values, float, order="C")

    @cached_property
    def is_incomplete(self) -> np.ndarray:
        """Whether each row is from a recording that could be read only in part."""
        entries = self.home.read_entries() if self.home else []
        cut = [entry.id for entry in entries if entry.status == "cut"]
        return np.isin(self.labels["recording"], cut)

    @property
    def units(self) -> dict[str, str]:
        """The unit of each measurement; empty where it is unknown."""
        return self.profiles.units

    @property
    def meanings(self) -> dict[str, str]:
        """What each measurement is, where that is known."""
        return self.profiles.meanings


def is_written(source: Any, output: PathLike | None) -> bool:
    """Return whether an analysis writes files, as all do but those of a table in memory alone."""
    return output is not None or isinstance(source, str | os.PathLike | Results)


def open_source(
    source: Any,
    output: PathLike | None = None,
    *,
    content: pd.DataFrame | None = None,
    tables: Names = (),
    sheet: PathLike | None = None,
    labels: Sequence[str | None] = (),
    measurements: Names = (),
    measured_in: Names = (),
    ignore: Names = (),
    jobs: int | None = None,
    progress: Progress | None = None,
    refresh: bool = True,
    writes: bool = True,
) -> Source:
    """Read the profiles to analyse, and prepare the folder for the results.

    Parameters
    ----------
    source
        A results folder, `Results`, a table's file, either file of a Tierpsy summary, `Profiles`
        or a data frame.
    output
        Where results go. All but a results folder need it.
    content
        What to take from a single table, if the caller has already read and reshaped it.
    tables
        Which tables of a results folder; by default all the tables of profiles that it has.
    sheet
        More labels.
    labels, measurements
        Columns to take as such, whatever their names and cells suggest. Pass the column of the
        groups among `labels`, since it may hold numbers. None and ``none`` are skipped.
    measured_in
        Units of measurements, each as ``length=um``.
    ignore
        Label columns, or recording conditions such as ``fps``, that the design must not use.
    refresh, jobs
        First bring a results folder's features up to date with its tracks and sheet, on so many
        cores.
    writes
        False if the caller will write nothing, so that no folder is needed or prepared.
    """
    progress, tables = progress or Progress(), listed(tables)
    label_names = [name for name in labels if name and name != NONE]
    if isinstance(source, Results):
        source = source.path
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    name = str(path or "the table")
    if path and not path.exists():
        raise InputError(path, "there is no such file or folder", "Check the path")
    home = ResultsFolder(path) if path and not path.is_file() else None
    is_at_home = home is not None and (output is None or ResultsFolder(output).path == home.path)
    folder = None
    if writes:
        folder = home if is_at_home else output_folder(name, output)

    table, control, remarks = path or source, None, TableRemarks()
    if home is not None:
        tables = current_tables(home, tables, sheet, progress, refresh=refresh, jobs=jobs)
        table = join_tables(home, tables, remarks)
        stored_control = home.read_settings().control
        control = Control(**stored_control) if stored_control else None
    elif tables:
        raise InputError(name, "it is a single table", "Leave out --table")
    own_sheet = Path(sheet).expanduser() if sheet and home is None else None
    profiles = read_profile_table(
        table if content is None else content,
        remarks,
        name=name,
        labels=label_names,
        measurements=listed(measurements),
        sheet=own_sheet,
        fill_down=home is None,
    )
    profiles = with_given_units(name, profiles, listed(measured_in))

    columns = {str(key): np.array(cells.tolist(), str) for key, cells in profiles.labels.items()}
    short_name = path.resolve().name if path else "table"
    if home is not None:
        short_name += "_" + "+".join(sorted(tables))
    hashes = {}
    if folder and not is_at_home:
        hashes[SOURCE + short_name] = _table_hash(table)
        if own_sheet:
            hashes[SHEET + own_sheet.name] = file_hash(own_sheet)
    opened = Source(
        name=name,
        labels=columns,
        filming=filming_of(columns, home),
        ignored=remarks.renamed,
        progress=progress,
        control=control,
        profiles=profiles,
        folder=folder,
        inputs=tables if is_at_home else list(hashes),
        home=home,
        excluded=remarks.excluded,
    )
    opened.columns(label_names)  # which refuses unknown names
    opened.ignore(ignore)
    if folder and not is_at_home:
        if path and path.resolve().parent == folder.table("source").parent:
            cause = "it lies where the results would be written"
            raise InputError(path, cause, "Give another folder as -o")
        _record_source(folder, opened, hashes)
    opened.note(*remarks.notes)
    opened.warn(*remarks.warnings)
    return opened


def _table_hash(table: Path | pd.DataFrame | Profiles) -> str:
    """Return a hash of a table as it was given, whichever of its columns are taken as labels."""
    if isinstance(table, Path):
        return file_hash(table)
    frame = table.to_frame() if isinstance(table, Profiles) else table
    digest = hashlib.sha256(repr(frame.columns.tolist()).encode())
    digest.update(frame.select_dtypes("number").to_numpy(float, na_value=np.nan).tobytes())
    digest.update(frame.select_dtypes(exclude="number").to_csv().encode(errors="replace"))
    return digest.hexdigest()[:20]


def _record_source(folder: ResultsFolder, source: Source, hashes: dict[str, str]) -> None:
    """Make the folder a results folder, and record which table was read and how."""
    settings = folder.read_settings(may_be_new=True)
    folder.write_settings(replace(settings, undula_version=undula.__version__))
    sources = read_sources(folder)
    sources |= {name.removeprefix(SOURCE): digest for name, digest in hashes.items()}
    write_cells(folder.table("source"), [["source", "fingerprint"], *sources.items()])
    roles = dict.fromkeys(source.labels, "label") | dict.fromkeys(source.features, "measurement")
    write_cells(folder.table("columns"), [["column", "role"], *roles.items()])


def output_folder(name: str, output: PathLike | None) -> ResultsFolder:
    """Return the folder for the analysis of a table called `name`."""
    if output is None:
        raise InputError(name, "it is not a results folder", "Say where to write with -o DIR")
    folder = ResultsFolder(output)
    folder.read_settings(may_be_new=True)
    if not is_results_folder(folder.path):
        for own in OWN_FOLDERS:
            if taken := next((folder.path / own).glob("*"), None):
                raise InputError(taken, "Undula did not write it", "Give another folder as -o")
    elif folder.read_entries():
        cause = "it holds the results of a study's recordings"
        raise InputError(folder.given, cause, "Give a new folder as -o, or this one as the source")
    return folder
