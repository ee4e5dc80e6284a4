"""What is done to one recording, and which of it is done already."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from undula import features, report
from undula import tracking as tracker
from undula.io.hdf5 import read_about
from undula.io.page_file import write_page
from undula.io.results_folder import Entry, ResultsFolder
from undula.io.series_file import read_series, write_series
from undula.io.tracks_file import read_tracks, write_tracks
from undula.io.versions import NewerFormatError
from undula.model.errors import InputError
from undula.model.recording import Calibration, Recording
from undula.model.series import TimeSeries
from undula.model.tracking import Tracking
from undula.pipeline.calibration import NO_FRAME_RATE, calibration_of, on_clock
from undula.pipeline.sources import make_tracks

Stage = Literal["track", "check", "measure", "draw"]

READING_VERSION = 1
"""Rises when the same file would yield other frames or times."""

_FOR_REPORT = ("length_50th", "speed_50th")


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def _about(path: Path, kind: str) -> dict[str, Any]:
    """Return a file's summary; nothing, if the file must be made again."""
    try:
        return read_about(path, kind)
    except NewerFormatError:
        raise
    except InputError:
        return {}


def _input_fingerprint(entry: Entry) -> str:
    return _fingerprint(entry.stamp, entry.content, entry.overrides)


def about_tracks(folder: ResultsFolder, entry: Entry) -> dict[str, Any]:
    """Return the summary of a recording's tracks, if they are of its present source."""
    about = _about(folder.tracks(entry.id), "tracks")
    return about if about.get("input") == _input_fingerprint(entry) else {}


def _tracks_fingerprint(entry: Entry) -> str:
    return _fingerprint(_input_fingerprint(entry), READING_VERSION, tracker.ALGORITHM_VERSION)


@cache
def _names_fingerprint(feature_set: str) -> str:
    return _fingerprint(features.feature_names(feature_set))


def _later_fingerprints(entry: Entry, about: dict[str, Any], feature_set: str) -> dict[Stage, str]:
    calibration, recording = calibration_of(entry, about), entry.recording
    basis = about["fingerprint"], calibration.fps, calibration.um_per_px
    names = _names_fingerprint(feature_set)
    measured = _fingerprint(basis, recording.ventral_side, names, features.ALGORITHM_VERSION)
    return {
        "check": _fingerprint(basis, tracker.ALGORITHM_VERSION),
        "measure": measured,
        "draw": _fingerprint(measured, recording.stimuli, report.PAGE_VERSION),
    }


def stages_due(
    folder: ResultsFolder, entry: Entry, stages: Sequence[Stage], feature_set: str
) -> list[Stage]:
    """Return those of `stages` whose results are missing, or came from other inputs."""
    about = about_tracks(folder, entry)
    if "track" in stages and about.get("fingerprint") != _tracks_fingerprint(entry):
        return list(stages)
    if not about:
        cause = entry.cause if entry.status == "failed" else "it has no finished tracks"
        raise InputError(entry.source, cause, entry.remedy or "Give it to `undula run` again")
    stored = {
        "check": entry.notes_fingerprint,
        "measure": _about(folder.series(entry.id), "features").get("fingerprint"),
        "draw": _about(folder.page(entry.id), "page").get("fingerprint"),
    }
    wanted = _later_fingerprints(entry, about, feature_set)
    return [stage for stage in stages if stage in wanted and stored[stage] != wanted[stage]]


def process(
    *,
    results: str,
    id: str,
    stages: Collection[Stage],
    feature_set: str,
    on_share: Callable[[float], None],
) -> dict[str, Any]:
    """Do these stages for one recording. Return the notes on it, with their fingerprint."""
    folder = ResultsFolder(results)
    entry = folder.read_entry(id)
    tracking = _track(folder, entry, on_share) if "track" in stages else None
    about = read_about(folder.tracks(id), "tracks")
    calibration = calibration_of(entry, about)
    recording = replace(entry.recording, calibration=calibration)
    tracking = on_clock(tracking or read_tracks(folder.tracks(id)), about, calibration.fps)
    fingerprints = _later_fingerprints(entry, about, feature_set)
    notes = about["notes"] + _notes(tracking, calibration)
    series = None
    if "measure" in stages:
        path = folder.series(id)
        series = _measure(path, tracking, recording, feature_set, fingerprints["measure"])
    if "draw" in stages:
        series = read_series(folder.series(id)) if series is None else series
        page = report.build_page(recording, tracking, series, notes)
        write_page(folder.page(id), page.to_json(), {"fingerprint": fingerprints["draw"]})
    return {"notes": notes, "fingerprint": fingerprints["check"]}


def _track(folder: ResultsFolder, entry: Entry, on_share: Callable[[float], None]) -> Tracking:
    tracking, about = make_tracks(entry, on_share)
    about |= {"input": _input_fingerprint(entry), "fingerprint": _tracks_fingerprint(entry)}
    write_tracks(folder.tracks(entry.id), tracking, about)
    return tracking


def _notes(tracking: Tracking, calibration: Calibration) -> list[str]:
    notes = [*tracking.notes, *tracker.doubts(tracking, calibration)]
    if not tracking.tracks:
        emptied = next((step for step in tracking.steps if step.lost and not step.kept), None)
        why = f": at the step “{emptied.name}”, {emptied.why_lost}" if emptied else ""
        return notes if tracking.notes else [f"No worm was tracked{why.rstrip('.')}.", *notes]
    if calibration.fps is None and len(tracking.time_s) > 1:
        notes.append(NO_FRAME_RATE)
    return notes


def _measure(
    path: Path, tracking: Tracking, recording: Recording, feature_set: str, fingerprint: str
) -> list[TimeSeries]:
    """Write the time series, with a summary for each well or else one for the plate."""
    fps, names = recording.calibration.fps, features.feature_names(feature_set)
    on_plate = tracking.on_plate(recording.calibration.um_per_px)
    series = features.measure(
        on_plate, fps=fps, ventral_side=recording.ventral_side, names=[*names, *_FOR_REPORT]
    )
    table = features.summarise_by(
        series,
        fps=fps,
        by="well" if tracking.wells or any(each.well for each in series) else "recording",
        wells=[well.name for well in tracking.wells],
        names=names,
    )
    about = {"fingerprint": fingerprint, "wells": [row.well or "" for row in table.selections]}
    write_series(path, series, about, names=names, summaries=table.values)
    return series
