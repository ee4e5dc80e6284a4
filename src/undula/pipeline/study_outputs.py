"""What is written for the whole study: the table of features, and the report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from undula import features, report
from undula.io.atomic import write_bytes
from undula.io.hdf5 import read_about
from undula.io.page_file import read_page
from undula.io.results_folder import Entry, ResultsFolder
from undula.io.series_file import read_summaries
from undula.io.sheet import COLUMNS
from undula.io.tables import write_profiles
from undula.model.profiles import Profiles
from undula.model.recording import Recording
from undula.model.wording import some_of
from undula.pipeline.batch import Batch


def _finished(batch: Batch) -> list[Entry]:
    return [entry for entry in batch.entries if entry.status in ("done", "cut")]


def _replicates(batch: Batch) -> list[dict[str, str]]:
    """Return the labels of each row of the table: a row per recording, or per well."""
    reserved = {"recording", "length_unit", *features.feature_names()}
    rows = []
    for entry in _finished(batch):
        unit = "um" if entry.recording.calibration.um_per_px else "px"
        for well in read_about(batch.folder.series(entry.id), "features")["wells"]:
            labels = {
                f"sheet_{name}" if name in reserved else name: text
                for name, text in _labels(entry.recording, well).items()
            }
            rows.append(labels | {"recording": entry.id, "length_unit": unit})
    return rows


def _label_columns(rows: list[dict[str, str]]) -> dict[str, str]:
    """Return the label columns in order, with their meanings."""
    used = dict.fromkeys(name for labels in rows for name in labels if name != "length_unit")
    ordered = ["recording", *(name for name in COLUMNS if name in used), *used]
    return dict.fromkeys(ordered, "From the study sheet.") | {
        "recording": "The recording's id.",
        "length_unit": "The unit of length in this row: um, or px where the scale is unknown.",
    }


def _summaries(batch: Batch) -> Iterator[np.ndarray]:
    for entry in _finished(batch):
        yield from read_summaries(batch.folder.series(entry.id))


def write_features_table(batch: Batch) -> None:
    """Write ``features.csv`` and its glossary, from the summaries stored with each recording."""
    rows = _replicates(batch)
    mapped = {entry.id for entry in batch.entries if len(entry.recording.well_labels) > 1}
    pooled = [row["recording"] for row in rows if row["recording"] in mapped and "well" not in row]
    if pooled:
        batch.doubt(
            f"The sheet has a plate map for {some_of(pooled)}, but the tracks have no wells. "
            "Each has one row, with only the labels that all its wells share."
        )
    in_pixels = [labels["recording"] for labels in rows if labels["length_unit"] == "px"]
    if 0 < len(in_pixels) < len(rows):
        batch.doubt(
            f"Lengths are in pixels for {some_of(in_pixels)} and in micrometres for the others, "
            "so they cannot be compared. Give um_per_px for all."
        )
    elif in_pixels:
        batch.note("The scale is unknown, so lengths are in pixels. Give it with --um-per-px.")
    units = sorted({labels["length_unit"] for labels in rows}, reverse=True) or ["px"]
    names = features.feature_names(batch.settings.feature_set)
    write_profiles(
        batch.folder.features,
        rows,
        _summaries(batch),
        label_meanings=_label_columns(rows),
        measurements={name: _glossary_entry(name, units) for name in names},
    )


def _glossary_entry(name: str, length_units: list[Any]) -> tuple[str, str]:
    described = [features.describe(name, length_unit=unit) for unit in length_units]
    return " or ".join(dict.fromkeys(each.unit for each in described)), described[0].meaning


def _labels(recording: Recording, well: str) -> dict[str, str]:
    def plain(name: str) -> str:  # A1 and a01 are one well
        return re.sub(r"(?<![0-9])0+(?=[0-9])", "", name.upper())

    if not well:
        return recording.labels
    mapped = (own for name, own in recording.well_labels.items() if plain(name) == plain(well))
    # What the mapped wells share, such as a strain, need not hold for a well outside the map.
    return next(mapped, {} if recording.well_labels else recording.labels) | {"well": well}


class _Pages(Sequence[report.RecordingPage]):
    """Reads each page when it is needed, so that a large study's pictures are not all held."""

    def __init__(self, folder: ResultsFolder, entries: list[Entry]) -> None:
        self._folder, self._entries = folder, entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[report.RecordingPage]:
        return map(self._read, self._entries)

    def __getitem__(self, place: Any) -> Any:
        chosen = self._entries[place]
        return _Pages(self._folder, chosen) if isinstance(place, slice) else self._read(chosen)

    def _read(self, entry: Entry) -> report.RecordingPage:
        page = report.RecordingPage.from_json(read_page(self._folder.page(entry.id)))
        cut = [f"This recording is incomplete: {entry.cause}."] if entry.status == "cut" else []
        # None of these changes a picture, so the stored page may have older ones.
        return replace(
            page,
            id=entry.id,
            source=self._folder.relative(entry.source),
            labels=entry.recording.labels,
            calibration=asdict(entry.recording.calibration),
            notes=cut + page.notes,
        )


def _key_profiles(batch: Batch) -> Profiles:
    """Return the few features that the report draws."""
    names, rows = features.feature_names(batch.settings.feature_set), _replicates(batch)
    chosen = ["length_50th", "speed_50th", *features.feature_names("tierpsy_16")]
    chosen = [name for name in chosen if name in names]
    places = [names.index(name) for name in chosen]
    values = np.reshape([row[places] for row in _summaries(batch)], (len(rows), len(chosen)))
    return Profiles(
        {name: np.array([row.get(name, "") for row in rows]) for name in _label_columns(rows)},
        dict(zip(chosen, values.T, strict=True)),
        {name: features.describe(name).unit for name in chosen},
    )


def write_report_file(batch: Batch) -> None:
    """Write ``report.html``, from the pages and summaries stored with each recording."""
    folder = batch.folder
    failed = {str(entry.source): entry for entry in batch.entries if entry.status == "failed"}
    known = {str(entry.source) for entry in batch.entries}
    failures = [
        report.Failure(folder.relative(entry.source), f"{_capital(entry.cause)}. {entry.remedy}.")
        for entry in failed.values()
    ] + [
        report.Failure(error.source, f"{_capital(error.cause)}. {error.remedy}.")
        for error in batch.failures
        if error.source not in known
    ]
    profiles = _key_profiles(batch)
    html = report.render_report(
        _Pages(folder, _finished(batch)),
        failures=failures,
        profiles=profiles if _finished(batch) else None,
        key_features=list(profiles.units),
        meanings={name: features.describe(name).meaning for name in profiles.units},
        control=batch.settings.control.get("label"),
        title=f"Undula report: {folder.path.name}",
        notes=batch.notes,
    )
    write_bytes(folder.report, html.encode())


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
