"""The tables of the whole study, from the rows that are stored with each recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from undula import features
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.metadata import SummariesMetadata, metadata_from
from undula.io.stored.results_folder import TABLES, Entry, ResultsFolder
from undula.io.stored.summaries import read_keys, read_values
from undula.io.tabular.profiles import glossary_of, remove_profiles, write_profiles
from undula.io.tabular.sheet_headers import COLUMNS
from undula.model.options import PathLike
from undula.model.plates import plain_well
from undula.model.profiles import SAME_WORMS
from undula.model.wording import counted, some_of
from undula.study.batch import Batch
from undula.study.feature_config import FeatureConfig
from undula.study.labelling import labels_in_table, replicate_labels
from undula.study.locks import holding
from undula.study.progress import Progress
from undula.study.stored_analyses import RECORDINGS, record_written
from undula.study.summaries import EVENT_MEASURES, EVIDENCE_MEASURES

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
    "well": "The well's name: on the plate if the sheet gives that, and else in the picture.",
    SAME_WORMS: "Recordings that share this id show the very same worms, and are one replicate.",
}
_OWN_MEASURES = {"events": EVENT_MEASURES, "evidence": EVIDENCE_MEASURES}


def row_labels(batch: Batch, table: str) -> list[dict[str, str]]:
    """Return the labels of each row of a table."""
    rows = []
    for entry in batch.finished:
        keys = read_keys(batch.folder.summaries(entry.id), table)
        rows += labelled_rows(entry, table, keys, _metadata(batch, entry).unit, batch.config)
    return rows


def labelled_rows(
    entry: Entry, table: str, keys: list[dict[str, str]], unit: str, config: FeatureConfig
) -> list[dict[str, str]]:
    """Return the labels of one recording's rows of a table, given the `keys` of those rows."""
    reserved = _reserved_columns(table, config)
    by_well = {
        well: labels_in_table(entry.id, replicate_labels(entry, well), reserved=reserved)
        for well in {row["well"] for row in keys}
    }
    return [
        by_well[row["well"]] | {"length_unit": unit} | {key: row[key] for key in TABLES[table]}
        for row in keys
    ]


@lru_cache(maxsize=2)
def _reserved_columns(table: str, config: FeatureConfig) -> set[str]:
    measures = _OWN_MEASURES.get(table) or features.feature_names()
    return {*TABLES[table], *config.names, *measures}


def _metadata(batch: Batch, entry: Entry) -> SummariesMetadata:
    values = read_metadata(batch.folder.summaries(entry.id), "summaries")
    return metadata_from(values, SummariesMetadata)


def label_columns(rows: list[dict[str, str]], table: str) -> dict[str, str]:
    """Return the label columns in order, with their meanings."""
    last = {name: _KEY_MEANINGS[name] for name in (*TABLES[table], "length_unit")}
    used = dict.fromkeys(name for labels in rows for name in labels if name not in last)
    ordered = ["recording", *(name for name in (*COLUMNS, "phase") if name in used), *used]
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
    folder, config = batch.folder, batch.config
    _record_version_1_report(batch)
    for table in TABLES.keys() - config.tables:
        if remove_profiles(folder.table(table)):
            batch.progress.note(f"{table}.csv is no longer asked for, and was removed.")
    replicates = row_labels(batch, "features")
    _check_wells(batch)
    _check_units(batch, replicates)
    _check_summaries(batch)
    units = sorted({labels["length_unit"] for labels in replicates}, reverse=True) or ["px"]
    of_features = glossary(config.names, units, batch.settings.eigenworms["origin"])
    files = []
    for table in config.tables:
        own_measures = {
            name: (unit.format(length=" or ".join(units)), meaning)
            for name, (unit, meaning) in _OWN_MEASURES.get(table, {}).items()
        }
        rows = replicates if table == "features" else row_labels(batch, table)
        path = folder.table(table)
        write_profiles(
            path,
            rows,
            row_values(batch, table),
            label_meanings=label_columns(rows, table),
            measurements=own_measures or of_features,
        )
        files += [path.name, glossary_of(path).name]
    record_written(folder, "features", inputs=[RECORDINGS], files=files)


def _record_version_1_report(batch: Batch) -> None:
    """Record that a report of the first release shows the features as they are now."""
    folder = batch.folder
    is_unrecorded = folder.report.exists() and not folder.analysis("report").exists()
    if is_unrecorded and any(folder.page(entry.id).exists() for entry in batch.finished):
        record_written(folder, "report", inputs=["features", RECORDINGS])


def glossary(
    names: Sequence[str], length_units: Iterable[str], eigenworms: str
) -> dict[str, tuple[str, str]]:
    """Return each feature's unit and meaning, in a study with lengths in one unit or in two."""
    units = sorted(set(length_units), reverse=True)
    by_unit = [features.glossary(names, length_unit=unit) for unit in units]
    described = {}
    for (name, unit, meaning), other in zip(by_unit[0], by_unit[-1], strict=True):
        described[name] = (
            unit if unit == other.unit else f"{unit} or {other.unit}",
            f"{meaning} Basis: {eigenworms}." if "eigen_projection" in name else meaning,
        )
    return described


def _check_wells(batch: Batch) -> None:
    pooled, assumed, turned, unmatched = [], [], [], defaultdict(list)
    for stored in batch.stored():
        if not (mapped := stored.entry.recording.well_labels):
            continue
        keys = read_keys(batch.folder.summaries(stored.id), "features")
        found = {plain_well(row["well"]) for row in keys if row["well"]}
        if not found and len(mapped) > 1:
            pooled.append(stored.id)
        elif found and (absent := [well for well in mapped if plain_well(well) not in found]):
            unmatched[some_of(absent)].append(stored.id)
        elif stored.placement.is_assumed:
            assumed.append(stored.id)
        if stored.placement.rotation and "rotation" not in stored.entry.recording.labels:
            turned.append(stored.id)
    if turned:
        batch.note(
            "On a Hydra rig the cameras over the upper half of the plate are upside down, so the "
            f"wells of {some_of(turned)} are named accordingly. A `rotation` column overrules that."
        )
    for absent_names, ids in unmatched.items():
        batch.warn(
            f"The plate map of {some_of(ids)} has wells that the picture lacks: {absent_names}. "
            "Check the names in the report. List for each file only the wells in view, give its "
            "`rotation` if the plate is turned, or give --wells if the wrong grid was found."
        )
    if assumed:
        batch.warn(
            f"The sheet lists too few wells of {some_of(assumed)} to tell which block of the plate "
            "is in view, so the cameras are taken to see equal blocks side by side. To be sure, "
            "list every well in view, even an empty one."
        )
    if pooled:
        batch.warn(
            f"The sheet has a plate map for {some_of(pooled)}, but the tracks have no wells. "
            "Each has one row, with only the labels that all its wells share. Give --wells."
        )


def _check_units(batch: Batch, rows: list[dict[str, str]]) -> None:
    in_pixels = [labels["recording"] for labels in rows if labels["length_unit"] == "px"]
    if 0 < len(in_pixels) < len(rows):
        batch.warn(
            f"Lengths are in pixels for {some_of(list(dict.fromkeys(in_pixels)))} and in "
            "micrometres for the others, so they cannot be compared. Give um_per_px for all."
        )
    elif in_pixels:
        batch.note("The scale is unknown, so lengths are in pixels. Give it with --um-per-px.")


def _check_summaries(batch: Batch) -> None:
    ids_by_warning, tracks, kept = defaultdict(list), 0, 0
    for entry in batch.finished:
        metadata = _metadata(batch, entry)
        tracks += metadata.tracks
        kept += metadata.kept
        for text in metadata.doubts:
            ids_by_warning[text].append(entry.id)
    for text, ids in ids_by_warning.items():
        batch.warn(f"{some_of(ids)}: {text}")
    config = batch.config
    if config.options.sizes or config.options.min_duration_s:
        batch.note(f"The filters keep {kept:,} of {counted(tracks, 'track')} in the tables.")
    if config.regions and not {"test", "control"} <= {*config.regions}:
        batch.progress.note("A chemotaxis index needs regions called test and control.")
    if config.uses_eigenworms and "mark" in config.settings.eigenworms:
        batch.note(f"Eigenworms: {config.settings.eigenworms['origin']}.")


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
