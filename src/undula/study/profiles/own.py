"""The tables of profiles in a results folder: brought up to date, and put side by side."""

import os
from collections.abc import Sequence
from itertools import chain

import numpy as np

from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.any_table import AnyTable
from undula.io.tabular.profiles import glossary_of, read_profile_arrays
from undula.model.errors import InputError
from undula.model.profiles import replicate_names
from undula.model.wording import some_of
from undula.study.profiles.foreign import Labels, Roles
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import StoredAnalyses

PROFILE_TABLES = {"features": "features", "motifs": "motifs", "embeddings": "embed"}
"""The tables with a row per replicate, and the command that writes each."""


def current_tables(
    folder: ResultsFolder,
    asked: Sequence[str],
    sheet: str | os.PathLike[str] | None,
    progress: Progress,
    *,
    refresh: bool,
    jobs: int | None,
) -> list[str]:
    """Return the tables to read, all of them up to date."""
    folder.read_settings()
    if not folder.read_entries() and folder.table("source").exists():
        raise InputError(folder.given, "it holds no recordings", "Give the table as the source")
    names = [name.strip().casefold().removesuffix(".csv") for name in asked]
    stored = StoredAnalyses(folder)
    present = [name for name in PROFILE_TABLES if stored.path_of(name).exists()]
    names = list(dict.fromkeys(names)) or present or ["features"]
    has_features = any(name.startswith("features") for name in names)
    if refresh and (sheet or has_features):
        from undula.study.study_outputs import update_report
        from undula.study.study_tables import update_features

        if folder.read_entries():
            update_features(folder.path, sheet=sheet, jobs=jobs, progress=progress)
            update_report(folder, jobs=jobs, progress=progress)
    if has_features and (behind := Results(folder.path).behind_edits()):
        cause = f"its features lack the latest corrections of {some_of(behind)}"
        raise InputError(folder.given, cause, "Run `undula report`")
    stored = StoredAnalyses(folder)
    for name in names:
        if not glossary_of(stored.path_of(name)).exists():
            command = PROFILE_TABLES.get(name)
            remedy = f"Run `undula {command}`" if command else f"Give {', '.join(present)}"
            raise InputError(folder.given, f"it has no table of profiles {name!r}", remedy)
        owner = stored.owner_of(name)
        if owner and stored.is_outdated(owner):
            remedy = f"Run `undula {owner}` again, or leave it out with --table features"
            raise InputError(stored.path_of(name), "the study has changed since", remedy)
    stored.move_outdated_tables()  # which also brings back those that are current again
    return names


def joined_tables(folder: ResultsFolder, names: list[str], roles: Roles) -> AnyTable:
    """Read tables as one, by replicate, and tell `roles` what their glossaries say."""
    labels, values, units, meanings = zip(
        *(read_profile_arrays(folder.table(name)) for name in names), strict=True
    )
    for own_units, own_meanings in zip(units, meanings, strict=True):
        roles.describe(own_units, own_meanings)
    text, measured, numbers = labels[0], [*units[0]], values[0]
    if len(names) > 1:
        text, places = _joined_labels(folder, names, labels, roles)
        measured = [*roles.units]
        column_of = {name: place for place, name in enumerate(measured)}
        numbers = np.full((len(text["recording"]), len(measured)), np.nan)
        for rows, own, columns in reversed([*zip(places, values, units, strict=True)]):
            numbers[np.ix_(rows, [column_of[name] for name in columns])] = own
        roles.notes.append(f"The profiles are those of {', '.join(f'{n}.csv' for n in names)}.")
    return AnyTable([*text, *measured], text, measured, numbers, np.arange(len(numbers)) + 1)


def _joined_labels(
    folder: ResultsFolder, names: list[str], labels: Sequence[Labels], roles: Roles
) -> tuple[Labels, list[list[int]]]:
    """Return the labels of every replicate, and the place among those of each table's rows."""
    keys = [replicate_names(own).tolist() for own in labels]
    every = {key: place for place, key in enumerate(dict.fromkeys(chain(*keys)))}
    for name, own in zip(names, keys, strict=True):
        if len(known := set(own)) < len(own):
            cause = "it has several rows per replicate, so it cannot be joined to another table"
            raise InputError(folder.table(name), cause, "Name it alone")
        if absent := [key for key in every if key not in known]:
            roles.doubts.append(f"{name}.csv has no row for {some_of(absent)}.")
    places = [[every[key] for key in own] for own in keys]
    joined = {name: np.full(len(every), "", object) for name in chain(*labels)}
    for rows, columns in reversed([*zip(places, labels, strict=True)]):
        for name, cells in columns.items():
            joined[name][rows] = cells
    return {name: cells.tolist() for name, cells in joined.items()}, places
