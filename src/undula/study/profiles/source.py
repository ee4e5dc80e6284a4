"""A source of profiles for an analysis: a results folder, or anyone's table."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

import undula
from undula import features
from undula.features.catalogue import find_summary
from undula.io.foreign.tierpsy_summary import is_summary_pair
from undula.io.stored.results_folder import OWN_FOLDERS, ResultsFolder, is_results_folder
from undula.io.tabular.any_table import AnyTable, read_any_table
from undula.io.tabular.cells import write_cells
from undula.io.tabular.column_roles import without_window
from undula.io.tabular.named_rows import letters
from undula.model.errors import InputError, UndulaError
from undula.model.profiles import Profiles
from undula.model.study import Control
from undula.model.wording import counted, nearest, some_of
from undula.stats.design import NONE
from undula.stats.exclusions import excluded_rows
from undula.study.profiles import foreign
from undula.study.profiles.filming import filming_of
from undula.study.profiles.foreign import Labels, Roles
from undula.study.profiles.labelled import Labelled, Names, listed
from undula.study.profiles.own import current_tables, joined_tables
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import SOURCE, read_sources

PathLike = str | os.PathLike[str]

_LENGTH = re.compile(r"\b(um|px|length)\b")


@dataclass(eq=False, kw_only=True)
class Source(Labelled):
    """Profiles as arrays, and where their analysis goes.

    The labels always have ``recording``, and ``day``, ``plate``, ``well``, ``worm``, ``track``,
    ``strain``, ``treatment``, ``dose`` and ``age`` wherever the source has them by any usual name.

    Attributes
    ----------
    features, values, units, meanings
        The measurements' names, their (rows, features) numbers, and what is known of each.
    folder, inputs
        Where to write, if anywhere, and the names under which the profiles are known there.
    home
        The results folder that the profiles are from, if any.
    """

    features: list[str]
    values: np.ndarray
    units: dict[str, str]
    meanings: dict[str, str]
    folder: ResultsFolder | None
    inputs: list[str]
    home: ResultsFolder | None

    @cached_property
    def profiles(self) -> Profiles:
        """The same as data frames."""
        import pandas as pd

        values = pd.DataFrame(self.values, columns=self.features, copy=False)
        return Profiles(pd.DataFrame(self.labels, dtype=str), values, self.units, self.meanings)


def is_written(source: Any, output: PathLike | None) -> bool:
    """Return whether an analysis writes files, as all do but those of a table in memory alone."""
    return output is not None or isinstance(source, str | os.PathLike | Results)


def open_source(
    source: Any,
    output: PathLike | None = None,
    *,
    tables: Names = (),
    sheet: PathLike | None = None,
    labels: Sequence[str | None] = (),
    measurements: Names = (),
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
    tables
        Which tables of a results folder; by default all the tables of profiles that it has.
    sheet
        More labels.
    labels, measurements
        Columns to take as such, whatever their names and cells suggest. Pass the column of the
        groups among `labels`, since it may hold numbers. None and ``none`` are skipped.
    ignore
        Label columns, or aspects of the filming such as ``fps``, that the design must not use.
    refresh, jobs
        First bring a results folder's features up to date with its tracks and sheet, on so many
        cores.
    writes
        False if the caller will write nothing, so that no folder is needed or prepared.
    """
    progress, tables = progress or Progress(), listed(tables)
    roles = Roles([name for name in labels if name and name != NONE], listed(measurements))
    source = source.path if isinstance(source, Results) else source
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    name = str(path or "the table")
    if path and not path.exists():
        raise InputError(path, "there is no such file or folder", "Check the path")
    home = ResultsFolder(path) if path and not path.is_file() else None
    is_at_home = home is not None and (output is None or ResultsFolder(output).path == home.path)
    is_elsewhere = writes and not is_at_home
    folder = home if writes else None
    if is_elsewhere:
        folder = output_folder(name, output)
    control = None
    if home is not None:
        tables = current_tables(home, tables, sheet, progress, refresh=refresh, jobs=jobs)
        table = foreign.with_labels_apart(joined_tables(home, tables, roles), roles)
        stated = home.read_settings().control
        control, sheet = Control(**stated) if stated else None, None
    elif tables:
        raise InputError(name, "it is a single table", "Leave out --table")
    else:
        table = _read(path or source, roles)
    text, measured, values = _sorted_out(name, table, sheet, roles, is_typed=home is None)
    columns = {column: np.array(cells, str) for column, cells in text.items()}
    found = Source(
        name=name,
        labels=columns,
        filming=filming_of(columns, home),
        ignored=roles.renamed,
        progress=progress,
        control=control,
        features=measured,
        values=np.ascontiguousarray(values, float),
        units={each: roles.units[each] for each in measured},
        meanings=roles.meanings,
        folder=folder,
        inputs=tables if is_at_home else [SOURCE + _short_name(path)],
        home=home,
    )
    found.columns(roles.labels)
    found.ignore(ignore)
    known = {*map(letters, measured)} if roles.measurements else set()
    if unknown := [each for each in roles.measurements if letters(each) not in known]:
        remedy = f"The nearest are {nearest(unknown[0], measured)}"
        raise InputError(name, f"it has no column of numbers {unknown[0]!r}", remedy)
    if folder and is_elsewhere:
        _claim(folder, found, path, table)
    found.note(*roles.notes)
    found.doubt(*roles.doubts)
    return found


def _read(source: Any, roles: Roles) -> AnyTable:
    if isinstance(source, Path):
        if not is_summary_pair(source):
            return read_any_table(source, roles.is_label)
        source = undula.read_tierpsy_summary(source)
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        return foreign.table_of_frame(source, roles.is_label)
    if not isinstance(source, Profiles):
        raise UndulaError(f"A {type(source).__name__} is not a source. Give a folder or a table.")
    roles.describe(source.units, source.meanings)
    given = foreign.table_of_frame(pd.DataFrame(source.labels), lambda name: True)
    rest = foreign.table_of_frame(pd.DataFrame(source.values), roles.is_label)
    return replace(rest, names=given.names + rest.names, text=given.text | rest.text)


def _sorted_out(
    name: str, table: AnyTable, sheet: PathLike | None, roles: Roles, *, is_typed: bool
) -> tuple[Labels, list[str], np.ndarray]:
    """Return the labels with their meanings, and the measurements that can be compared."""
    labels, measured, values = foreign.split_columns(table, roles)
    if not measured or not len(values):
        cause = "it has no column of measurements" if len(values) else "it has no rows"
        raise InputError(name, cause, "Give a table of numbers, or name some with --measurement")
    roles.notes.insert(
        0,
        f"{counted(len(values), 'row')}, {counted(len(measured), 'measurement')}. Labels and "
        f"bookkeeping, not analysed: {some_of(list(labels), 30) or 'none'}."
        + " To change that, give --label or --measurement."
        * (not roles.meanings),
    )
    if is_typed:
        labels = foreign.with_blocks_filled(labels, roles)
    if sheet is not None:
        labels = foreign.with_sheet(labels, Path(sheet).expanduser(), roles)
    labels = foreign.with_meanings(labels, table.lines.tolist(), roles)
    is_excluded, reasons = excluded_rows({n: np.array(own) for n, own in labels.items()}, values)
    roles.doubts += reasons
    if reasons:
        labels = {name: [*compress(cells, ~is_excluded)] for name, cells in labels.items()}
        values = values[~is_excluded]
    units = _described(measured, labels, roles)
    stated = {each.casefold().replace("μ", "u") for each in labels.get("length_unit", ())} - {""}
    if len(stated) > 1:
        kept = [at for at, each in enumerate(measured) if not _LENGTH.search(units[each] or "px")]
        cause = f"some lengths are in {' and others in '.join(sorted(stated))}"
        if not kept:
            raise InputError(name, cause, "Give the scale of every recording (um_per_px)")
        roles.doubts.append(
            f"{cause.capitalize()}, so {counted(len(measured) - len(kept), 'measurement')} that "
            "may depend on the unit are left out. Give the scale of every recording (um_per_px)."
        )
        measured, values = [measured[at] for at in kept], values.take(kept, axis=1)
    return labels, measured, values


def _described(measured: list[str], labels: Labels, roles: Roles) -> dict[str, str]:
    """Fill in the catalogue's unit and meaning where the source has none; return the units."""
    stated = {*labels.get("length_unit", ())}
    length_unit = stated.pop() if stated in ({"um"}, {"px"}) else "length"
    for name in measured:
        if name not in roles.meanings and find_summary(without_window(name)):
            description = features.describe(without_window(name), length_unit=length_unit)
            roles.meanings[name] = description.meaning
            roles.units.setdefault(name, description.unit)
        roles.units.setdefault(name, "")
    return roles.units


def _short_name(path: Path | None) -> str:
    return path.resolve().name if path else "table"


def _claim(folder: ResultsFolder, source: Source, path: Path | None, table: AnyTable) -> None:
    """Mark the folder as Undula's, and record which table it is about and how that was read."""
    settings = folder.read_settings(may_be_new=True)
    if path and path.resolve().parent == folder.table("source").parent:
        cause = "it lies where the results would be written"
        raise InputError(path, cause, "Give another folder as -o")
    folder.write_settings(replace(settings, undula_version=undula.__version__))
    if path and path.is_file():
        with path.open("rb") as file:
            mark = hashlib.file_digest(file, "sha256")
    else:  # of the rows and columns, and a sample of the numbers that every command keeps
        mark = hashlib.sha256(repr((table.names, len(table.lines))).encode())
        mark.update(table.values[:, -1:].tobytes())
    sources = read_sources(folder) | {_short_name(path): mark.hexdigest()[:20]}
    write_cells(folder.table("source"), [["source", "fingerprint"], *sources.items()])
    write_cells(
        folder.table("columns"),
        [
            ["column", "role"],
            *([name, "label"] for name in source.labels),
            *([name, "measurement"] for name in source.features),
        ],
    )


def output_folder(name: str, output: str | os.PathLike[str] | None) -> ResultsFolder:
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
