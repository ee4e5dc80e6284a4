"""Results in the formats of other programs. A new format is one function in `EXPORTERS`."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from undula.commands.export.foreign import to_tierpsy, to_wcon
from undula.commands.export.request import Exported, Origin, Request
from undula.io.names import OVERLAY_MARK
from undula.io.sources import is_overlay
from undula.io.stored.results_folder import Entry
from undula.io.tabular.tracks import is_tracks_csv, write_tracks_csv
from undula.model.errors import InputError, UndulaError
from undula.model.frames import Frame
from undula.model.track import LengthUnit, Track
from undula.model.wording import nearest, some_of
from undula.study.execution.executor import check_jobs
from undula.study.identity import is_unchanged
from undula.study.progress import Progress
from undula.study.results import Results

_PLAYBACK_FPS = 10.0


def export(
    results: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    to: str = "csv",
    recordings: Sequence[str] = (),
    units: LengthUnit | None = None,
    chunk_frames: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Exported:
    """Write a folder's tracks in another format.

    Parameters
    ----------
    output
        The file to write. For several recordings, all formats but ``csv`` write a file each, with
        the id added to its name. ``wcon`` and ``tierpsy`` also take a folder.
    to
        ``csv``, a row per track and frame; ``wcon``, zipped if `output` ends in ``.zip``;
        ``tierpsy``, ``_featuresN`` files and a pair of summary tables; or ``overlay``, a video
        with the midlines drawn.
    recordings
        The ids of those to export; all by default.
    units
        For ``csv``: ``px`` for pixels of the image, or ``um`` for micrometres on the plate, which
        is the default where the scale is known.
    chunk_frames
        For ``wcon``: the frames in each chunk. By default only very large recordings are split.
    """
    if (to := to.lower()) not in EXPORTERS:
        raise UndulaError(f"--to is {to!r}; the nearest formats are {nearest(to, EXPORTERS)}.")
    if units not in (None, "px", "um"):
        raise UndulaError(f"--units is {units!r}; give px or um.")
    if units and to != "csv":
        raise UndulaError(f"--units is for csv, not for {to}. Leave it out.")
    if chunk_frames is not None and (to != "wcon" or chunk_frames < 1):
        raise UndulaError("--chunk-frames is for --to wcon, and must be 1 or more.")
    check_jobs(jobs)
    loaded, progress = Results(results), progress or Progress()
    ids = [recordings] if isinstance(recordings, str) else list(dict.fromkeys(recordings))
    entries = [loaded.entry(id) for id in ids or (each.id for each in loaded.recordings)]
    sources = {str(entry.source) for entry in entries}
    failures = [error for error in loaded.failures if not ids or error.source in sources]
    for error in failures:
        progress.failure(error)
    if not entries:
        raise InputError(results, "it holds no tracks", "Make them with `undula run`")
    for entry in entries:
        for doubt in loaded.edit_warnings(entry.id):
            progress.doubt(f"{entry.id}: {doubt}")
    request = Request(
        results=loaded,
        entries=entries,
        output=Path(output).expanduser(),
        units=units,
        chunk_frames=chunk_frames,
        jobs=jobs,
        progress=progress,
    )
    written = EXPORTERS[to](request)
    for doubt in request.doubts:
        progress.doubt(doubt)
    return Exported(written.paths, failures + written.failures)


def _to_csv(request: Request) -> Exported:
    output = request.output
    request.check_targets(output, is_export=is_tracks_csv)
    if output.suffix.lower() not in (".csv", ".txt"):
        raise InputError(output, "a program would not open it as CSV", "End the name in .csv")
    known, unscaled = request.length_unit()
    unit = request.units or known
    if unit == "um" and unscaled:
        raise UndulaError(
            f"The scale of {some_of(unscaled)} is unknown, and one table cannot mix units. Export "
            "with --units px, choose with --recording, or give the scale with `undula features "
            "--um-per-px` or the sheet."
        )

    def recordings() -> Iterator[list[Track]]:
        for entry in request.each_entry():
            tracks = request.tracking(entry.id, on_plate=unit == "um").tracks
            if any(track.unit != unit for track in tracks):
                cause = "its tracks came in micrometres on the plate, not in pixels of an image"
                raise InputError(entry.source, cause, "Export it without --units px")
            yield tracks

    write_tracks_csv(output, [entry.id for entry in request.entries], recordings(), unit=unit)
    return Exported([output], [])


def _to_overlay(request: Request) -> Exported:
    from undula.io.video.writer import check_video_name

    output, ids = request.output, [entry.id for entry in request.entries]
    check_video_name(output)
    paths = {id: output.with_stem(f"{output.stem}_{id}") if ids[1:] else output for id in ids}
    request.check_targets(*paths.values(), is_export=is_overlay)
    drawn, failures = request.write_each(write_overlay, paths, row_s=2e-3)
    return Exported([paths[id] for id in drawn], failures)


def check_source(entry: Entry) -> None:
    """Refuse a recording whose frames may not be those of its tracks."""
    if not is_unchanged(entry):
        cause = "it has been moved or changed since it was tracked"
        raise InputError(entry.source, cause, "Give it to `undula run` again")


def write_overlay(
    origin: Origin, *, id: str, path: Path, on_share: Callable[[float], None]
) -> None:
    """Write one recording's frames with its tracks drawn on them."""
    from undula.io.video.writer import write_video
    from undula.report import draw_overlay
    from undula.study.track_step import open_tracked_frames

    entry, tracking = origin.results.entry(id), origin.results.tracking(id)
    check_source(entry)
    frames, count = open_tracked_frames(origin.results.stored(id)), len(tracking.time_s)

    def counted_frames() -> Iterator[Frame]:
        for frame in islice(frames, count):
            on_share(frame.index / count)
            yield frame

    is_deep = next(iter(frames)).image.dtype != np.uint8
    images = draw_overlay(tracking, counted_frames(), samples=frames.sample(5) if is_deep else ())
    # A time-lapse is sped up, and a high-speed film slowed down, to rates that players show.
    fps = entry.recording.calibration.fps
    playback = min(fps, 120.0) if fps and fps >= 1 else _PLAYBACK_FPS
    time_s = tracking.time_s * (fps / playback) if fps else None
    write_video(
        path,
        images,
        fps=playback,
        time_s=time_s,
        size=tracking.frame_size,
        comment=OVERLAY_MARK,
    )


EXPORTERS: dict[str, Callable[[Request], Exported]] = {
    "csv": _to_csv,
    "wcon": to_wcon,
    "tierpsy": to_tierpsy,
    "overlay": _to_overlay,
}
