"""The report of the whole study."""

from collections import Counter
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from undula import __version__, features, report
from undula.features.catalogue import display_unit
from undula.features.plain_names import HEADLINES, by_prominence, main_features, plain_name
from undula.io.atomic import write_bytes
from undula.io.stored.edits import read_history
from undula.io.stored.page import read_page
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.model.label_names import is_flagged
from undula.model.plates import plain_well
from undula.model.profiles import Profiles
from undula.study.batch import Batch
from undula.study.edits.correcting import track_edits
from undula.study.feature_config import FOR_REPORT
from undula.study.labelled_rows import read_for_figures
from undula.study.locks import holding
from undula.study.progress import Progress, Silent
from undula.study.stored_analyses import RECORDINGS, StoredAnalyses, record_written, title_of
from undula.study.study_tables import label_columns, row_labels, row_values

_MAX_OWN = 24
_MAX_REGIONS = 6


def _page(folder: ResultsFolder, entry: Entry) -> report.RecordingPage:
    page = report.RecordingPage.from_json(read_page(folder.page(entry.id)))
    names = {plain_well(well): well for well in page.wells}
    # None of these changes a picture, so the stored page may have older ones.
    return replace(
        page,
        id=entry.id,
        source=folder.relative(entry.source),
        labels=entry.recording.labels,
        well_labels={
            names.get(plain_well(well), well): labels
            for well, labels in entry.recording.well_labels.items()
        },
        calibration=asdict(entry.recording.calibration),
        damage=f"This recording is incomplete: {entry.cause}." if entry.status == "cut" else "",
    )


def _key_profiles(batch: Batch) -> tuple[Profiles, list[str]]:
    """Return the few features that the report draws, and the conditions to draw apart."""
    names, rows = batch.config.names, row_labels(batch, "features")
    of_regions = [*map(features.region_summary, batch.config.regions[:_MAX_REGIONS])]
    of_regions += ["chemotaxis_index"] if of_regions else []
    others = by_prominence([*FOR_REPORT, *features.feature_names("tierpsy_16")])
    main = main_features(name for name in names if name in HEADLINES and name != "chemotaxis_index")
    usual = dict.fromkeys([*main, *of_regions, *others])
    chosen = [name for name in usual if name in names]
    if len(names) <= _MAX_OWN:  # a short list of the user's own is all of interest
        chosen += by_prominence(name for name in names if name not in usual)
    columns = [names.index(name) for name in chosen]
    values = np.reshape(
        [row[columns] for row in row_values(batch, "features")], (len(rows), len(chosen))
    )
    by = batch.settings.control.get("column", "strain")
    is_good = [not is_flagged(row) for row in rows]
    if any(is_good):
        rows, values = list(compress(rows, is_good)), values[is_good]
    conditions = read_for_figures(rows, values, by, Silent())[1] if values.size else []
    labels = {
        name: np.array([row.get(name, "") for row in rows])
        for name in label_columns(rows, "features")
    }
    shown = {name: display_unit(name, features.describe(name).unit) for name in chosen}
    values = values * [factor for factor, _ in shown.values()]
    units = {name: unit for name, (_, unit) in shown.items()}
    return Profiles(pd.DataFrame(labels), pd.DataFrame(values, columns=chosen), units), conditions


def _procedure(batch: Batch) -> report.Procedure:
    config, entries = batch.config, batch.finished
    edited = [entry for entry in entries if batch.folder.edits(entry.id).exists()]
    edits = [track_edits(read_history(batch.folder.edits(entry.id)).active) for entry in edited]
    # An area that several recordings share has one id in all of them.
    kinds = {edit.id: edit.kind for own in edits for edit in own}
    return report.Procedure(
        version=__version__,
        overrides=[entry.overrides for entry in entries],
        corrected=sum(map(bool, edits)),
        corrections=Counter(kinds.values()),
        examples=[stored.metadata.learnt for stored in batch.stored(edited)],
        features=len(config.names),
        feature_set=Path(config.options.feature_set).name,
        eigenworms=batch.settings.eigenworms["origin"] if config.uses_eigenworms else "",
        has_older_features=any(name.startswith("yemini_") for name in config.names),
        size_limits=config.options.sizes,
        min_duration_s=config.options.min_duration_s,
        regions=config.regions,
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
    profiles, conditions = _key_profiles(batch)
    html = report.render_report(
        (_page(folder, entry) for entry in batch.finished),
        count=len(batch.finished),
        failures=failures,
        profiles=profiles if batch.finished else None,
        key_features=list(profiles.units),
        meanings={name: features.describe(name).meaning for name in profiles.units},
        plain_names={name: plain_name(name) for name in profiles.units},
        control=batch.settings.control.get("label"),
        conditions=conditions,
        title=title_of(folder),
        notes=batch.notes,
        sections=StoredAnalyses(folder).sections(),
        procedure=_procedure(batch),
    )
    write_bytes(folder.report, html)
    record_written(folder, "report", inputs=["features", RECORDINGS])


def update_report(folder: ResultsFolder, *, jobs: int | None, progress: Progress) -> None:
    """Write the report again if the features have changed since it was written."""
    with holding(folder):
        if folder.report.exists() and StoredAnalyses(folder).is_outdated("report"):
            batch = Batch(folder.path, None, jobs=jobs, progress=progress)
            batch.label()
            batch.work(["check", "measure", "summarise", "draw"])
            write_report_file(batch)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
