"""The tables of profiles in a results folder: brought up to date, and put side by side."""

from collections.abc import Sequence

import pandas as pd

from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.profiles import glossary_of, read_profiles
from undula.model.errors import InputError
from undula.model.options import PathLike
from undula.model.profiles import Profiles, replicate_names
from undula.model.wording import some_of
from undula.study.profiles.user_table import TableRemarks
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import StoredAnalyses
from undula.study.study_outputs import update_report
from undula.study.study_tables import update_features

PROFILE_TABLES = {"features": "features", "motifs": "motifs", "embeddings": "embed"}
"""The tables with a row per replicate, and the command that writes each."""


def current_tables(
    folder: ResultsFolder,
    asked: Sequence[str],
    sheet: PathLike | None,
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
    if refresh and (sheet or has_features) and folder.read_entries():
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


def join_tables(folder: ResultsFolder, names: list[str], remarks: TableRemarks) -> Profiles:
    """Read tables as one, with a row for each replicate that any of them has."""
    tables = {name: read_profiles(folder.table(name)) for name in names}
    if len(tables) == 1:
        return tables[names[0]]
    keys = {name: pd.Index(replicate_names(table.labels)) for name, table in tables.items()}

    def join(frames: list[pd.DataFrame]) -> pd.DataFrame:
        indexed = [frame.set_axis(key) for frame, key in zip(frames, keys.values(), strict=True)]
        return pd.concat(indexed).groupby(level=0, sort=False).first()

    labels = join([table.labels for table in tables.values()]).fillna("")
    values = join([table.values for table in tables.values()])
    units: dict[str, str] = {}
    meanings: dict[str, str] = {}
    for name, table in tables.items():
        if keys[name].has_duplicates:
            cause = "it has several rows per replicate, so it cannot be joined to another table"
            raise InputError(folder.table(name), cause, "Name it alone")
        if absent := labels.index.difference(keys[name], sort=False).tolist():
            remarks.warnings.append(f"{name}.csv has no row for {some_of(absent)}.")
        units |= table.units
        meanings |= table.meanings
    remarks.notes.append(f"The profiles are those of {', '.join(f'{n}.csv' for n in names)}.")
    return Profiles(labels.reset_index(drop=True), values.reset_index(drop=True), units, meanings)
