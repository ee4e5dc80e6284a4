"""Results in the formats of other programs. A new format is one function in `EXPORTERS`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import undula
from undula import features
from undula.commands.export.request import (
    ExportOptions,
    OverwriteGuard,
    Request,
    Written,
    tracking_to_export,
)
from undula.io.names import OVERLAY_COMMENT, recording_stem
from undula.io.sources import is_overlay
from undula.io.stored.results_folder import Entry
from undula.io.tabular.tracks import is_tracks_csv, write_tracks_csv
from undula.io.trackers.file_format import HDF5_SUFFIXES, FileFormat
from undula.io.trackers.tierpsy_summary import SummaryRow, write_summary_pair
from undula.io.trackers.tierpsy_tracks import FEATURES_N
from undula.io.trackers.tierpsy_writer import write_features_n
from undula.io.trackers.wcon.reader import WCON
from undula.io.trackers.wcon.writer import chunk_names, chunk_spans, write_wcon
from undula.io.video.writer import check_video_name, write_video
from undula.model.errors import InputError, UndulaError
from undula.model.frames import Frame
from undula.model.label_names import can_flag, is_flagged
from undula.model.options import takes
from undula.model.plates import IN_PICTURE
from undula.model.recording import Recording
from undula.model.track import Track
from undula.model.tracking import Region
from undula.model.wording import nearest
from undula.report import draw_overlay
from undula.study.execution.jobs import report_progress
from undula.study.feature_config import FeatureConfig
from undula.study.identity import check_source
from undula.study.labelling import labels_of
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import open_tracked_frames

_WCON_ENDING = re.compile(r"(\.wcon)?\.zip$|\.wcon(\.json)?$|\.json$", re.IGNORECASE)
_PLAYBACK_FPS = 10.0


@dataclass(frozen=True)
class Exported:
    """The files that were written, and the recordings that are missing from them or cut short."""

    paths: list[Path]
    failures: list[InputError]


@takes(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write a results folder's tracks in another format.

    Returns
    -------
    Exported
        The ``paths`` that were written, and the ``failures`` of recordings that were not.

    Examples
    --------
    >>> exported = undula.export("results", "worms.wcon", to="wcon", recordings="plate_1")
    >>> [path.name for path in exported.paths]
    ['worms.wcon']
    """
    exporter = EXPORTERS.get(options.to.lower())
    if exporter is None:
        known = nearest(options.to, EXPORTERS)
        raise UndulaError(f"--to is {options.to!r}; the nearest formats are {known}.")
    results, progress = Results(options.results), options.progress or Progress()
    asked = [options.recordings] if isinstance(options.recordings, str) else options.recordings
    ids = list(dict.fromkeys(asked or [each.id for each in results.recordings]))
    sources = {str(results.entry(id).source) for id in ids}
    failures = [error for error in results.failures if not asked or error.source in sources]
    for error in failures:
        progress.failure(error)
    if not ids:
        raise InputError(options.results, "it holds no tracks", "Make them with `undula run`")
    for id in ids:
        for warning in results.edit_warnings(id):
            progress.warn(f"{id}: {warning}")
    request = Request(options, results, ids, Path(options.output).expanduser(), progress, failures)
    return Exported(exporter(request), request.failures)


def _to_csv(request: Request) -> list[Path]:
    """Write one table of all the recordings."""
    output, progress, unit = request.output, request.progress, request.options.units
    request.guard(is_tracks_csv).check(output)
    if output.suffix.lower() not in (".csv", ".txt"):
        remedy = "End the name in .csv, or choose another format with --to"
        raise InputError(output, "a program would not open it as CSV", remedy)
    if unit != "px":
        unit = request.length_unit("export with --units px, or choose with --recording")

    def recordings() -> Iterator[list[Track]]:
        for stored in map(request.results.stored, request.ids):
            tracking, warnings = tracking_to_export(stored, on_plate=unit == "um")
            if any(track.unit != unit for track in tracking.tracks):
                cause = "its tracks came in micrometres on the plate, not in pixels of an image"
                raise InputError(stored.entry.source, cause, "Export it without --units px")
            for warning in warnings:
                progress.warn(warning)
            yield tracking.tracks
            progress.advance(stored.id, 1.0)

    progress.start("Exporting", dict.fromkeys(request.ids, 1.0))
    try:
        write_tracks_csv(output, request.ids, recordings(), unit=unit)
    finally:
        progress.finish()
    return [output]


def _file_for_each(request: Request, stem: str, ending: str) -> dict[str, Path]:
    """Return the output itself for one recording, or else a name with each recording's id."""
    if len(request.ids) == 1:
        return {request.ids[0]: request.output}
    return {id: request.output.with_name(f"{stem}_{id}{ending}") for id in request.ids}


def _is_export(file_format: FileFormat, path: Path) -> bool:
    """Tell Undula's file from another program's, which has the very name that an export gets."""
    try:
        return bool(file_format.exported_id(path))
    except InputError:
        return False


def _to_wcon(request: Request) -> list[Path]:
    """Write a WCON file, archive or chain of chunks for each recording."""
    if ending := _WCON_ENDING.search(request.output.name):
        paths = _file_for_each(request, request.output.name[: ending.start()], ending[0])
    else:
        paths = {id: request.output / f"{id}.wcon" for id in request.ids}
    guard = request.guard(partial(_is_export, WCON))
    guard.check(*paths.values())
    chunk_frames = request.options.chunk_frames
    written = request.write_each(_write_wcon, paths, 5e-6, guard=guard, chunk_frames=chunk_frames)
    return [path for each in written for path in each.paths]


def _write_wcon(
    stored: StoredRecording, path: Path, guard: OverwriteGuard, chunk_frames: int | None
) -> Written:
    tracking, warnings = tracking_to_export(stored, on_plate=True)
    spans = chunk_spans(tracking, chunk_frames)
    if path.suffix.lower() != ".zip":
        guard.check(*map(path.with_name, chunk_names(path, len(spans))[1:]))
    paths = write_wcon(path, stored.recording, tracking, spans=spans, version=undula.__version__)
    return Written(paths, warnings)


def _to_tierpsy(request: Request) -> list[Path]:
    """Write a ``_featuresN`` file for each recording, and one pair of summary tables."""
    output, ending = request.output, "_featuresN.hdf5"
    unit = request.length_unit("choose with --recording")
    entries = [*map(request.results.entry, request.ids)]
    is_file = output.suffix.lower() in HDF5_SUFFIXES
    if is_file and request.options.layout == "stores":
        raise InputError(output, "--layout stores makes folders", "Give a folder as -o")
    if is_file:
        paths = _file_for_each(request, output.stem.removesuffix("_featuresN"), ending)
    elif _keeps_stores(request, entries):
        paths = _paths_by_store(output, entries)
    else:
        paths = {id: output / f"{id}{ending}" for id in request.ids}
    request.guard(partial(_is_export, FEATURES_N)).check(*paths.values())
    names = features.feature_names("tierpsy_all")
    wells = {well for each in request.results.recordings for well in each.well_labels}
    written = request.write_each(_write_tierpsy, paths, 3e-5, names=names, plate_wells=wells)
    files = [each.paths[0] for each in written]
    if not files:
        return []
    summaries = [each.summaries for each in written]
    folder = output.parent if is_file else output
    pair = write_summary_pair(files, summaries, folder=folder, names=names, length_unit=unit)
    return files + pair


def _keeps_stores(request: Request, entries: list[Entry]) -> bool:
    """Return whether each file goes in the folders of its Loopbio store."""
    if request.options.layout:
        return request.options.layout == "stores"
    if any(recording_stem(entry.source.name) != "metadata" for entry in entries):
        return False
    rows = [row for entry in entries for row in entry.recording.well_labels.values()]
    if rows and all("imaging_plate_id" in row and IN_PICTURE not in row for row in rows):
        return True
    request.progress.note("To match these files with tierpsytools' metadata, give --layout stores.")
    return False


def _paths_by_store(output: Path, entries: list[Entry]) -> dict[str, Path]:
    """Return Tierpsy's own paths, since tierpsytools knows a video by its two parent folders."""
    ids: dict[Path, str] = {}
    for entry in entries:
        store, name = entry.source.parent, f"{recording_stem(entry.source.name)}_featuresN.hdf5"
        path = output / store.parent.name / store.name / name
        if ids.setdefault(path, entry.id) != entry.id:
            cause = f"both {ids[path]} and {entry.id} would be written there"
            raise InputError(path, cause, "Give --layout flat, or choose with --recording")
    return {id: path for path, id in ids.items()}


def _judged_wells(recording: Recording, wells: list[Region]) -> dict[str, bool]:
    """Return whether each well is good, if the sheet has a column that says so."""
    labels = {well.name: labels_of(recording, well.name) for well in wells}
    return {well: not is_flagged(own) for well, own in labels.items() if any(map(can_flag, own))}


def _write_tierpsy(
    stored: StoredRecording, path: Path, names: list[str], plate_wells: set[str]
) -> Written:
    tracking, warnings = tracking_to_export(stored, on_plate=True)
    fps, all_series = stored.calibration.fps, features.series_names()
    columns = all_series[: all_series.index("turn") + 1]  # Undula's own come after Tierpsy's
    series = features.measure(
        tracking,
        fps=fps,
        ventral_side=stored.recording.ventral_side,
        names=[*names, *columns],
        eigenworms=FeatureConfig(stored.folder, stored.settings).eigenworms,
    )
    if in_wells := [each for each in series if each.well]:
        table = features.summarise_by(in_wells, fps=fps, names=names, by="well")
    else:
        table = features.summarise_by(series, fps=fps, names=names)
    is_good = _judged_wells(stored.recording, tracking.wells)
    rows = [
        SummaryRow(row.midlines, row.well, values, is_good.get(row.well or "", True))
        for row, values in zip(table.selections, table.values, strict=True)
    ]
    write_features_n(
        path,
        stored.recording,
        replace(tracking, tracks=features.smooth_tracks(tracking, fps=fps)),
        unit=stored.length_unit,
        series=series,
        series_names=columns,
        summary_names=names,
        summaries={row.well: row.values for row in rows},
        is_good_well=is_good,
        plate_wells=plate_wells,
    )
    return Written([path], warnings, rows)


def _to_overlay(request: Request) -> list[Path]:
    """Write each recording's frames with its tracks drawn on them."""
    check_video_name(request.output)
    paths = _file_for_each(request, request.output.stem, request.output.suffix)
    request.guard(is_overlay).check(*paths.values())
    return [each.paths[0] for each in request.write_each(_write_overlay, paths, 2e-3)]


def _write_overlay(stored: StoredRecording, path: Path) -> Written:
    check_source(stored.entry)
    tracking, frames = stored.load_tracking(), open_tracked_frames(stored)

    def counted_frames() -> Iterator[Frame]:
        for frame in islice(frames, len(tracking.time_s)):
            report_progress(frame.index / len(tracking.time_s))
            yield frame

    is_deep = next(iter(frames)).image.dtype != np.uint8
    images = draw_overlay(tracking, counted_frames(), samples=frames.sample(5) if is_deep else ())
    # A time-lapse is sped up, and high-speed video slowed down, to rates that players show.
    fps = stored.calibration.fps
    playback = min(fps, 120.0) if fps and fps >= 1 else _PLAYBACK_FPS
    time_s = tracking.time_s * (fps / playback) if fps else None
    size = tracking.frame_size
    write_video(path, images, fps=playback, time_s=time_s, size=size, comment=OVERLAY_COMMENT)
    return Written([path])


EXPORTERS: dict[str, Callable[[Request], list[Path]]] = {
    "csv": _to_csv,
    "wcon": _to_wcon,
    "tierpsy": _to_tierpsy,
    "overlay": _to_overlay,
}
