"""What is done to one recording, and which of it is done already."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from undula import features, report
from undula import tracking as tracker
from undula.io.stored.hdf5 import read_about
from undula.io.stored.page import write_page
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.stored.series import read_series, write_series
from undula.io.stored.summaries import write_summaries
from undula.io.stored.tracks import write_tracks
from undula.io.stored.versions import NewerFormatError
from undula.io.tabular.eigenworms import read_eigenworms
from undula.model.cores import Cores
from undula.model.errors import InputError
from undula.model.recording import Calibration, Recording
from undula.model.series import TimeSeries
from undula.model.tracking import Tracking
from undula.model.wording import some_of
from undula.study.calibration import NO_FRAME_RATE, drawn_scale, stated_recording
from undula.study.choosing import record_of
from undula.study.edits.correcting import track_edits
from undula.study.execution.cores import Processes
from undula.study.places import (
    Shapes,
    out_of_view,
    regions_as_stored,
    regions_on_plate,
    shapes_of,
    with_lawn,
)
from undula.study.recipe import Recipe, fingerprint
from undula.study.sources import make_tracks
from undula.study.stored_tracks import corrected_fingerprint, load_tracks, on_plate, with_edits
from undula.study.summarising import summarise
from undula.tracking.gaps import ASSUMED_FPS

Stage = Literal["track", "check", "measure", "summarise", "draw"]

READING_VERSION = 2
"""Rises when the same file would yield other frames or times."""

# The tracker times gaps and heads only roughly, so a rate that was not far off keeps its tracks.
_TOLERATED_RATE_FACTOR = 3.0


def about_if_whole(path: Path, kind: str) -> dict[str, Any]:
    """Return a file's summary; nothing, if the file must be made again."""
    try:
        return read_about(path, kind)
    except NewerFormatError:
        raise
    except InputError:
        return {}


def _input_fingerprint(entry: Entry) -> str:
    return fingerprint(entry.stamp, entry.content, entry.overrides)


def about_tracks(folder: ResultsFolder, entry: Entry) -> dict[str, Any]:
    """Return the summary of a recording's tracks, with its edits, if the source is unchanged."""
    about = about_if_whole(folder.tracks(entry.id), "tracks")
    is_present = about.get("input") == _input_fingerprint(entry)
    return with_edits(about, folder, entry.id) if is_present else {}


def _tracks_fingerprint(entry: Entry, tracked_fps: float | None) -> str:
    versions = READING_VERSION, tracker.ALGORITHM_VERSION
    return fingerprint(_input_fingerprint(entry), *versions, tracked_fps)


def _are_current(entry: Entry, about: dict[str, Any]) -> bool:
    """Return whether these tracks are as good as those that tracking now would give."""
    then = about.get("tracked_fps")
    if about.get("fingerprint") != _tracks_fingerprint(entry, then):
        return False
    now = entry.given_fps or about["fps"]
    return not (then and now) or max(now / then, then / now) <= _TOLERATED_RATE_FACTOR


def is_tracked(folder: ResultsFolder, entry: Entry) -> bool:
    """Return whether a recording has tracks that need not be made again."""
    try:
        return _are_current(entry, about_if_whole(folder.tracks(entry.id), "tracks"))
    except NewerFormatError:
        return False


def _later_fingerprints(entry: Entry, about: dict[str, Any], recipe: Recipe) -> dict[Stage, str]:
    recording = stated_recording(entry, about)
    shapes = shapes_of(recipe.settings.regions, entry.id, about["edits"])
    basis = corrected_fingerprint(about), recording.calibration.fps, recording.calibration.um_per_px
    body = basis, recording.ventral_side, features.ALGORITHM_VERSION
    measured = fingerprint(body, recipe.series_fingerprint, shapes)
    versions = tracker.ALGORITHM_VERSION, features.ALGORITHM_VERSION
    return {
        "check": fingerprint(basis, *versions, *_edit_notes(entry, about)),
        "measure": measured,
        "summarise": fingerprint(measured, recipe.summaries_fingerprint),
        "draw": fingerprint(body, shapes, recording.stimuli, report.PAGE_VERSION),
    }


def stages_due(
    folder: ResultsFolder, entry: Entry, stages: Sequence[Stage], recipe: Recipe
) -> list[Stage]:
    """Return those of `stages` whose results are missing, or came from other inputs."""
    about = about_tracks(folder, entry)
    if "track" in stages and not _are_current(entry, about):
        return list(stages)
    if not about:
        cause = entry.cause if entry.status == "failed" else "it has no finished tracks"
        raise InputError(entry.source, cause, entry.remedy or "Give it to `undula run` again")
    stored = {
        "check": entry.notes_fingerprint,
        "measure": about_if_whole(folder.series(entry.id), "features").get("fingerprint"),
        "summarise": about_if_whole(folder.summaries(entry.id), "summaries").get("fingerprint"),
        "draw": about_if_whole(folder.page(entry.id), "page").get("fingerprint"),
    }
    wanted = _later_fingerprints(entry, about, recipe)
    return [stage for stage in stages if stage in wanted and stored[stage] != wanted[stage]]


def is_behind(folder: ResultsFolder, entry: Entry, settings: Settings) -> bool:
    """Return whether a recording's rows of the tables came from other edits or settings."""
    try:
        return bool(stages_due(folder, entry, ["summarise"], Recipe(folder, settings)))
    except InputError:  # it has no rows to be wrong
        return False


def has_older_features(folder: ResultsFolder, id: str) -> bool:
    """Return whether a recording's rows of the tables came from an earlier version of the code."""
    about = about_if_whole(folder.summaries(id), "summaries")
    return bool(about) and about.get("features_version", 0) < features.ALGORITHM_VERSION


def process(
    *,
    results: str,
    id: str,
    stages: Collection[Stage],
    cores: int = 1,
    on_share: Callable[[float], None],
) -> dict[str, Any]:
    """Do these stages for one recording. Return the notes on it, with their fingerprint."""
    with closing(Processes(cores)) as processes:
        return _process(ResultsFolder(results), id, stages, processes, on_share)


def _process(
    folder: ResultsFolder,
    id: str,
    stages: Collection[Stage],
    cores: Cores,
    on_share: Callable[[float], None],
) -> dict[str, Any]:
    entry = folder.read_entry(id)
    tracking = _track(folder, entry, cores, on_share) if "track" in stages else None
    about = with_edits(read_about(folder.tracks(id), "tracks"), folder, id)
    recording, recipe = stated_recording(entry, about), Recipe(folder, folder.read_settings())
    calibration, shapes = (
        recording.calibration,
        shapes_of(recipe.settings.regions, id, about["edits"]),
    )
    tracking, unapplied = load_tracks(folder, entry, about, tracking)
    fingerprints = _later_fingerprints(entry, about, recipe)
    notes = about["notes"] + _edit_notes(entry, about) + unapplied
    notes += _notes(tracking, calibration, is_emptied=bool(about["tracks"] and not tracking.tracks))
    series = []
    if "measure" in stages or "draw" in stages:
        tracking = with_lawn(tracking, shapes, calibration.um_per_px)
    if "measure" in stages:
        series = _measure(folder, tracking, recording, recipe, shapes, cores)
        write_series(folder.series(id), series, {"fingerprint": fingerprints["measure"]})
    elif "summarise" in stages or "draw" in stages:
        series = read_series(folder.series(id))
    if "summarise" in stages:
        tables, summary = summarise(series, tracking, calibration, recipe)
        if unseen := out_of_view(tracking, shapes):
            summary["doubts"] += [f"Regions lie outside the picture: {some_of(unseen)}."]
        summary["fingerprint"] = fingerprints["summarise"]
        summary["features_version"] = features.ALGORITHM_VERSION
        write_summaries(folder.summaries(id), tables, summary)
    if "draw" in stages:
        regions = regions_as_stored(tracking, shapes, calibration.um_per_px)
        page = report.build_page(recording, tracking, series, notes, regions=regions)
        write_page(folder.page(id), page.to_json(), {"fingerprint": fingerprints["draw"]})
    return {"notes": notes, "fingerprint": fingerprints["check"]}


def _track(
    folder: ResultsFolder, entry: Entry, cores: Cores, on_share: Callable[[float], None]
) -> Tracking:
    tracking, about = make_tracks(entry, on_share, cores)
    fps = (entry.given_fps or about["fps"] or ASSUMED_FPS) if tracking.scene else None
    about |= {
        "input": _input_fingerprint(entry),
        "tracked_fps": fps,
        "fingerprint": _tracks_fingerprint(entry, fps),
    }
    write_tracks(folder.tracks(entry.id), tracking, about)
    return tracking


def _edit_notes(entry: Entry, about: dict[str, Any]) -> list[str]:
    edits, notes = about["edits"], []
    if track_edits(edits):
        notes.append("The tracks were corrected in `undula view`; edits.jsonl lists how.")
    if any(edit.kind == "scale" for edit in edits) and not drawn_scale(entry, edits):
        notes.append("The scale from the sheet or --um-per-px replaces one that was drawn earlier.")
    return notes


def _notes(tracking: Tracking, calibration: Calibration, *, is_emptied: bool) -> list[str]:
    if is_emptied:
        return ["Every track was excluded in `undula view`."]
    notes = [*tracking.notes, *tracker.calibration_warnings(tracking, calibration)]
    if not tracking.tracks:
        emptied = next((step for step in tracking.steps if step.lost and not step.kept), None)
        why = f": at the step “{emptied.name}”, {emptied.why_lost}" if emptied else ""
        return notes if tracking.notes else [f"No worm was tracked{why.rstrip('.')}.", *notes]
    if tracking.scene is None and not tracking.position_known:
        notes.append(
            "The file's flags say that the picture followed the worm, so speed, path and reversals "
            "are left empty, and posture is measured."
        )
    if calibration.fps is None and len(tracking.time_s) > 1:
        notes.append(NO_FRAME_RATE)
    return notes + features.time_step_notes(tracking, calibration.fps)


def _measure(
    folder: ResultsFolder,
    tracking: Tracking,
    recording: Recording,
    recipe: Recipe,
    shapes: Shapes,
    cores: Cores,
) -> list[TimeSeries]:
    um_per_px = recording.calibration.um_per_px
    regions = regions_on_plate(tracking, shapes, um_per_px)
    return features.measure(
        on_plate(tracking, um_per_px),
        fps=recording.calibration.fps,
        ventral_side=recording.ventral_side,
        names=[*recipe.columns, *(features.region_summary(region.name) for region in regions)],
        eigenworms=saved_basis(folder, recipe.settings.eigenworms)
        if recipe.uses_eigenworms
        else None,
        regions=regions,
        cores=cores,
    )


def saved_basis(folder: ResultsFolder, record: dict[str, str]) -> features.Eigenworms | None:
    """Return the basis that the folder's settings record; None for the built-in one."""
    if "mark" not in record:
        return None
    if folder.eigenworms.exists():
        basis = read_eigenworms(folder.eigenworms, origin=record["origin"])
        if record_of(basis)["mark"] == record["mark"]:
            return basis
    remedy = "Run `undula features` with --eigenworms again"
    raise InputError(folder.eigenworms, "it is missing or was changed", remedy)
