"""What is written for the whole study: the table of features, and the report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from undula import features, report
from undula.io.atomic import write_bytes
from undula.io.hdf5 import read_about
from undula.io.page_file import read_page
from undula.io.results_folder import Entry, ResultsFolder
from undula.io.sheet import COLUMNS
from undula.io.tables import read_profiles, write_profiles
from undula.model.recording import Recording
from undula.model.wording import some_of
from undula.pipeline.batch import Batch


def _finished(batch: Batch) -> list[Entry]:
    return [entry for entry in batch.entries if entry.status in ("done", "cut")]


def write_features_table(batch: Batch) -> None:
    """Write ``features.csv`` and its glossary, from the summaries stored with each recording."""
    names = features.feature_names(batch.settings.feature_set)
    reserved = {"recording", "length_unit", *features.feature_names()}
    rows, pooled = [], []
    for entry in _finished(batch):
        recording = entry.recording
        wells = read_about(batch.folder.series(entry.id), "features")["wells"]
        if len(recording.well_labels) > 1 and list(wells) == [""]:
            pooled.append(entry.id)
        for well, values in wells.items():
            labels = {
                f"sheet_{name}" if name in reserved else name: text
                for name, text in _labels(recording, well).items()
            }
            unit = "um" if recording.calibration.um_per_px else "px"
            rows.append((labels | {"recording": entry.id, "length_unit": unit}, values))
    if pooled:
        batch.doubt(
            f"The sheet has a plate map for {some_of(pooled)}, but the tracks have no wells. "
            "Each has one row, with only the labels that all its wells share."
        )
    in_pixels = [labels["recording"] for labels, _ in rows if labels["length_unit"] == "px"]
    if 0 < len(in_pixels) < len(rows):
        batch.doubt(
            f"Lengths are in pixels for {some_of(in_pixels)} and in micrometres for the others, "
            "so they cannot be compared. Give um_per_px for all."
        )
    elif in_pixels:
        batch.note("The scale is unknown, so lengths are in pixels. Give it with --um-per-px.")
    units = sorted({labels["length_unit"] for labels, _ in rows}, reverse=True) or ["px"]
    used = dict.fromkeys(name for labels, _ in rows for name in labels)
    ordered = dict.fromkeys([*(name for name in COLUMNS if name in used), *used])
    write_profiles(
        batch.folder.features,
        rows,
        labels={"recording": "The recording's id"}
        | {name: "From the study sheet" for name in ordered if name not in reserved}
        | {"length_unit": "The unit of length in this row: um, or px where the scale is unknown"},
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


def write_report_file(batch: Batch) -> None:
    """Write ``report.html``, from the stored pages and the table of features."""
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
    names = features.feature_names(batch.settings.feature_set)
    html = report.render_report(
        _Pages(folder, _finished(batch)),
        failures=failures,
        profiles=read_profiles(folder.features),
        meanings={name: features.describe(name).meaning for name in names},
        control=batch.settings.control.get("label"),
        title=f"Undula report: {folder.path.name}",
        notes=batch.notes,
    )
    write_bytes(folder.report, html.encode())


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
