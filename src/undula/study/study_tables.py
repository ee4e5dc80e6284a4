"""The tables of the whole study, from the rows that are stored with each recording."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from undula import features
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import TABLES, ResultsFolder
from undula.io.stored.summaries import read_keys, read_values
from undula.io.tabular.profiles import remove_profiles, write_profiles
from undula.io.tabular.sheet_headers import COLUMNS
from undula.model.profiles import SAME_WORMS
from undula.model.wording import counted, some_of
from undula.study.batch import Batch, PathLike
from undula.study.labelling import plain_well, replicate_labels
from undula.study.locks import holding
from undula.study.progress import Progress
from undula.study.summarising import EVENT_MEASURES, EVIDENCE_MEASURES

_KEY_MEANINGS = {
    "track": "The track's id within its recording. Tracks of one plate are not replicates.",
    **{name: meaning for name, (_, meaning) in EVIDENCE_MEASURES.items()},
    "window": "The time window as it was asked for, in seconds.",
    "window_start_s": "When the recorded part of the window starts.",
    "window_end_s": "When the recorded part of the window ends.",
    "kind": "reversal, omega_turn or pirouette.",
    "complete": "Whether both ends were seen; if not, the event may have lasted longer.",
    "length_unit": "The unit of length in this row: um, or px where the scale is unknown.",
}
_FOUND_LABELS = {
    "well": "The well's name.",
    SAME_WORMS: "Recordings that share this id show the very same worms, and are one replicate.",
}
_OWN_MEASURES = {"events": EVENT_MEASURES, "evidence": EVIDENCE_MEASURES}


def row_labels(batch: Batch, table: str) -> list[dict[str, str]]:
    """Return the labels of each row of a table."""
    reserved = {"recording", "length_unit", *TABLES[table], *batch.recipe.names}
    reserved.update(_OWN_MEASURES.get(table) or features.feature_names())
    rows = []
    for entry in batch.finished:
        path = batch.folder.summaries(entry.id)
        own = {"recording": entry.id, "length_unit": read_about(path, "summaries")["unit"]}
        keys = read_keys(path, table)
        labels = {
            well: {
                f"sheet_{name}" if name in reserved else name: text
                for name, text in replicate_labels(entry, well).items()
            }
            for well in {row["well"] for row in keys}
        }
        rows += [
            labels[row["well"]] | own | {key: row[key] for key in TABLES[table]} for row in keys
        ]
    return rows


def label_columns(rows: list[dict[str, str]], table: str) -> dict[str, str]:
    """Return the label columns in order, with their meanings."""
    last = {name: _KEY_MEANINGS[name] for name in (*TABLES[table], "length_unit")}
    used = dict.fromkeys(name for labels in rows for name in labels if name not in last)
    ordered = ["recording", *(name for name in COLUMNS if name in used), *used]
    meanings = dict.fromkeys(ordered, "From the study sheet.") | {
        "recording": "The recording's id."
    }
    return meanings | {name: text for name, text in _FOUND_LABELS.items() if name in used} | last


def row_values(batch: Batch, table: str) -> Iterator[np.ndarray]:
    """Yield the numbers of each row of a table."""
    for entry in batch.finished:
        yield from read_values(batch.folder.summaries(entry.id), table)


def write_tables(batch: Batch) -> None:
    """Write the tables that are asked for, each with its glossary, and remove the others."""
    for table in TABLES.keys() - batch.recipe.tables:
        if remove_profiles(batch.folder.table(table)):
            batch.progress.note(f"{table}.csv is no longer asked for, and was removed.")
    replicates = row_labels(batch, "features")
    _check_wells(batch)
    _check_units(batch, replicates)
    _check_summaries(batch)
    units = sorted({labels["length_unit"] for labels in replicates}, reverse=True) or ["px"]
    basis = batch.settings.eigenworms["origin"]
    of_features = _glossary(tuple(batch.recipe.names), tuple(units), basis)
    for table in batch.recipe.tables:
        own_measures = {
            name: (unit.format(length=" or ".join(units)), meaning)
            for name, (unit, meaning) in _OWN_MEASURES.get(table, {}).items()
        }
        rows = replicates if table == "features" else row_labels(batch, table)
        write_profiles(
            batch.folder.table(table),
            rows,
            row_values(batch, table),
            label_meanings=label_columns(rows, table),
            measurements=own_measures or of_features,
        )


@lru_cache(maxsize=2)
def _glossary(
    names: tuple[str, ...], length_units: tuple[str, ...], basis: str
) -> dict[str, tuple[str, str]]:
    """Return each name's unit and meaning, in a study with lengths in one unit or in two."""
    each = [features.glossary(names, length_unit=unit) for unit in length_units]
    return {
        name: (
            unit if unit == other.unit else f"{unit} or {other.unit}",
            f"{meaning} Basis: {basis}." if "eigen_projection" in name else meaning,
        )
        for (name, unit, meaning), other in zip(each[0], each[-1], strict=True)
    }


def _check_wells(batch: Batch) -> None:
    pooled = []
    for entry in batch.finished:
        if not (mapped := entry.recording.well_labels):
            continue
        keys = read_keys(batch.folder.summaries(entry.id), "features")
        found = {plain_well(row["well"]) for row in keys if row["well"]}
        if not found and len(mapped) > 1:
            pooled.append(entry.id)
        elif found and (absent := [well for well in mapped if plain_well(well) not in found]):
            batch.doubt(
                f"The plate map of {entry.id} has wells that the picture lacks: {some_of(absent)}. "
                "A1 is the top left well in view; check the names in the report, or give --wells."
            )
    if pooled:
        batch.doubt(
            f"The sheet has a plate map for {some_of(pooled)}, but the tracks have no wells. "
            "Each has one row, with only the labels that all its wells share. Give --wells."
        )


def _check_units(batch: Batch, rows: list[dict[str, str]]) -> None:
    in_pixels = [labels["recording"] for labels in rows if labels["length_unit"] == "px"]
    if 0 < len(in_pixels) < len(rows):
        batch.doubt(
            f"Lengths are in pixels for {some_of(list(dict.fromkeys(in_pixels)))} and in "
            "micrometres for the others, so they cannot be compared. Give um_per_px for all."
        )
    elif in_pixels:
        batch.note("The scale is unknown, so lengths are in pixels. Give it with --um-per-px.")


def _check_summaries(batch: Batch) -> None:
    holders, tracks, kept = defaultdict(list), 0, 0
    for entry in batch.finished:
        about = read_about(batch.folder.summaries(entry.id), "summaries")
        tracks, kept = tracks + about["tracks"], kept + about["kept"]
        for text in about["doubts"]:
            holders[text].append(entry.id)
    for text, ids in holders.items():
        batch.doubt(f"{some_of(ids)}: {text}")
    recipe = batch.recipe
    if recipe.options.sizes or recipe.options.min_duration_s:
        batch.note(f"The filters keep {kept:,} of {counted(tracks, 'track')} in the tables.")
    if recipe.regions and not {"test", "control"} <= {*recipe.regions}:
        batch.progress.note("A chemotaxis index needs regions called test and control.")
    if recipe.uses_eigenworms and "mark" in recipe.settings.eigenworms:
        batch.note(f"Eigenworms: {recipe.settings.eigenworms['origin']}.")


def update_features(
    results: PathLike,
    *,
    sheet: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Bring a folder's tables up to date with its tracks and sheet, keeping its feature options."""
    with holding(ResultsFolder(results)):
        batch = Batch(results, sheet, jobs=jobs, progress=progress)
        batch.label()
        batch.work(["check", "measure", "summarise"])
        write_tables(batch)
