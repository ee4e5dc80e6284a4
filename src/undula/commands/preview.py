"""`preview`: what a run would infer and find, from a few seconds of work."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from html import escape
from itertools import islice
from pathlib import Path

import numpy as np

from undula import features, report
from undula import tracking as tracker
from undula.commands.run_options import InputOptions
from undula.io.atomic import write_bytes
from undula.io.names import LIVE_SUFFIX
from undula.io.readers import frames_near
from undula.io.stored.metadata import TracksMetadata
from undula.io.stored.results_folder import Entry
from undula.io.trackers.formats import holds_tracks
from undula.io.video.frames import FileFrames, spread
from undula.io.video.timing import true_rate
from undula.model.errors import InputError
from undula.model.frames import Frame
from undula.model.options import PathLike, option, takes
from undula.model.plates import place_wells, with_well_names
from undula.model.tracking import Overrides, Tracking
from undula.model.wording import counted, some_of, with_keywords
from undula.report.preview import PREVIEW_TITLE, RecordingPreview, join_pages, render_preview
from undula.report.quantities import rough_size, rough_time
from undula.study.batch import Batch
from undula.study.calibration import calibration_in_force
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job, begin_reading, report_progress
from undula.study.execution.process import usable_cores
from undula.study.options import JobOptions
from undula.study.track_step import frames_of

# A clip must be long enough to tell worms from debris, and heads from tails.
_CLIP_FRAMES = (30, 100)
_CLIP_PIXELS = 80_000_000
_FIXED_BYTES = 600_000  # of a recording's images, summaries and rows of tables


@dataclass(frozen=True)
class PreviewOptions(InputOptions, JobOptions):
    """The options of `preview`."""

    _: KW_ONLY
    count: int = option(4, "How many recordings to sample, spread over the inputs.", low=1)


@dataclass(frozen=True, eq=False, repr=False)
class Preview:
    """What `preview` found. A notebook shows it as a page.

    Attributes
    ----------
    recordings
        What was found in each sampled recording, by id.
    notes
        Sentences on all recordings, with the time and disk space that a run will take.
    failures
        The inputs that cannot be opened or are cut short, whether or not they were sampled.
    """

    recordings: dict[str, RecordingPreview]
    notes: list[str]
    failures: list[InputError]

    def lines(self) -> list[str]:
        """Return the summary as lines of text."""
        lines = []
        for id, each in self.recordings.items():
            lines += [id, *(f"  {name + ':':<12}{text}" for name, text in each.facts())]
            lines += [f"  Note: {text}" for text in each.all_warnings()]
        return lines + self.notes

    def __repr__(self) -> str:
        lines = [*self.lines(), *(f"Error: {error.message}" for error in self.failures)]
        return "\n".join(map(with_keywords, lines))

    def to_html(self) -> str:
        """Return the page, with its images embedded."""
        errors = [error.message for error in self.failures]
        return render_preview(self.recordings.values(), self.notes, errors)

    def _repr_html_(self) -> str:
        # An iframe keeps the page's styles and script apart from the notebook's.
        size = 'style="width:100%;height:760px;border:0"'
        return f'<iframe sandbox="allow-scripts" {size} srcdoc="{escape(self.to_html())}"></iframe>'

    def save(self, path: PathLike) -> Path:
        """Write the page to an HTML file, or into a folder, and return its path."""
        target = page_path(path)
        write_bytes(target, self.to_html().encode())
        return target


def page_path(given: PathLike) -> Path:
    """Return the page's path. An existing file is refused, unless it is an earlier preview."""
    path = Path(given).expanduser()
    if path.is_dir() or not path.suffix:
        path /= "preview.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(path, "a preview is a web page", "Give a name that ends in .html")
    if path.is_file():
        with path.open("rb") as file:
            if f"<title>{PREVIEW_TITLE}</title>".encode() not in file.read(1000):
                raise InputError(path, "it is not an earlier preview", "Give another name")
    return path


@takes(PreviewOptions)
def preview(options: PreviewOptions) -> Preview:
    """Estimate the settings as `run` would, and track a clip at the start, the middle and the end.

    It takes seconds however long the recordings are, and writes nothing. Every file is opened,
    also those that are not sampled.

    Returns
    -------
    Preview
        Print it for a summary, or `save` it as a page with sample frames.

    Examples
    --------
    >>> _ = undula.simulate_video("plate.mp4", worms=1, duration_s=2, size_px=(300, 240))
    >>> preview = undula.preview("plate.mp4", um_per_px=10)
    >>> preview.recordings
    {'plate': <RecordingPreview of plate: 1 worm>}
    >>> preview.save("preview.html").name
    'preview.html'
    """
    jobs = options.jobs
    with tempfile.TemporaryDirectory() as unused:  # a batch that does no work writes nothing
        batch = Batch(unused, options.sheet, jobs=jobs, progress=options.progress, may_be_new=True)
        batch.take_in(options.inputs, stills=options.stills, overrides=options.part(Overrides))
        batch.label(fps=options.fps, um_per_px=options.um_per_px)
        batch.choose_planes(options.channel, options.z_plane)
    videos = list(filter(_has_images, batch.entries))
    if not videos:
        cause = "it holds tracks already, so there is nothing to preview"
        raise InputError(batch.entries[0].source, cause, "Give it to `undula run`")
    sampled = [videos[index] for index in spread(len(videos), options.count)]
    work = [
        Job(each.id, str(each.source), _preview_of, {"entry": each}, video_bytes=each.rough_bytes)
        for each in sampled
    ]
    recordings, errors = run_jobs(work, activity="Previewing", jobs=jobs, progress=batch.progress)
    checks = [
        Job(each.id, str(each.source), _check_file, {"entry": each})
        for each in videos
        if each.id not in errors
    ]
    errors |= run_jobs(checks, activity="Checking the files", jobs=jobs, progress=batch.progress)[1]
    for error in errors.values():
        batch.progress.failure(error)
    notes = []
    if len(sampled) < len(videos):
        notes.append(f"These are {len(sampled)} of {len(videos):,} recordings; --count shows more.")
    tracked = [entry.id for entry in batch.entries if not _has_images(entry)]
    if tracked:
        notes.append(f"Files of tracks need no preview: {some_of(tracked)}.")
    notes += _estimate(videos, recordings, jobs or usable_cores())
    return Preview(recordings, notes, [*batch.failures, *errors.values()])


def _has_images(entry: Entry) -> bool:
    try:
        return entry.source.suffix != LIVE_SUFFIX and not holds_tracks(entry.source)
    except InputError:  # opening it reports the error
        return True


def _check_file(entry: Entry) -> None:
    """Raise an error if a recording cannot be opened, or its size shows that it is cut short."""
    if cut := frames_of(entry).known_cut():
        raise InputError(entry.source, cut, "Copy it again from its source")


def _estimate(
    entries: Sequence[Entry], recordings: dict[str, RecordingPreview], cores: int
) -> list[str]:
    """Estimate time and disk space for all recordings, in proportion to their file sizes."""
    sizes = {entry.id: entry.rough_bytes for entry in entries}
    known = {id: each for id, each in recordings.items() if each.cpu_s}
    if len(entries) == 1 or not known:
        return []
    ratio = sum(sizes.values()) / sum(sizes[id] for id in known)
    cpu_s = ratio * sum(each.cpu_s or 0 for each in known.values())
    disk_bytes = ratio * sum(each.disk_bytes or 0 for each in known.values())
    cores = min(cores, len(entries))
    return [
        f"All {len(entries):,} recordings will take about {rough_time(cpu_s / cores)} on "
        f"{counted(cores, 'core')}, and {rough_size(disk_bytes)} of disk."
    ]


class _Clip:
    """Some consecutive frames, as a recording of their own.

    Attributes
    ----------
    indices
        The index of each frame in the whole recording.
    cpu_s
        The process's CPU time at the first frame, after seeking.
    """

    def __init__(self, frames: FileFrames, first: int, count: int) -> None:
        self.fps, self.expected_count, self.sample = frames.fps, count, frames.sample
        self._frames, self._first = frames, first
        self.indices: list[int] = []
        self.cpu_s = 0.0

    def __iter__(self) -> Iterator[Frame]:
        self.indices = []
        for frame in islice(frames_near(self._frames, self._first), self.expected_count):
            self.cpu_s = self.cpu_s or time.process_time()
            self.indices.append(frame.index)
            yield replace(frame, index=len(self.indices) - 1)


def _preview_of(entry: Entry) -> RecordingPreview:
    """Track clips at the start, the middle and the end of a recording."""
    begin_reading(entry.rough_bytes)
    frames, given = frames_of(entry), Overrides(**entry.overrides)
    prepared = tracker.prepare(frames, given)
    total = frames.expected_count
    count = int(np.clip(_CLIP_PIXELS // prepared.pixels, *_CLIP_FRAMES))
    starts = [0, (total - count) // 2, total - count] if total and total > 3 * count else [0]
    if total and len(starts) == 1:
        count = total

    found: dict[int, tuple[Tracking, list[int]]] = {}
    costs_s = []
    for number, first in enumerate(starts):
        # A container may state more frames than it has, and the first ones were read already.
        if number > 0 and next(frames_near(frames, first), None) is None:
            continue
        clip = _Clip(frames, first, count)
        tracking = tracker.track_frames(clip, fps=entry.given_fps, prepared=prepared)
        costs_s.append((time.process_time() - clip.cpu_s) / len(clip.indices))
        if frames.wells and not given.wells:
            tracking = replace(tracking, wells=frames.wells)
        tracking = with_well_names(tracking, place_wells(entry.recording, tracking).names)
        found[clip.indices[0]] = tracking, clip.indices
        report_progress((number + 1) / len(starts))

    trackings = [tracking for tracking, _ in found.values()]
    stated = TracksMetadata(
        fps=true_rate(trackings[0].time_s, frames.fps), um_per_px=frames.um_per_px
    )
    calibration = calibration_in_force(entry, stated)
    recording = replace(entry.recording, calibration=calibration)
    fps, pages = calibration.fps, []
    for tracking, indices in found.values():
        if fps:
            tracking = tracking.with_times(np.array(indices) / fps)
        notes = frames.notes + tracker.calibration_warnings(tracking, calibration)
        pages.append(report.build_page(recording, tracking, notes=notes))
    indices_seen = [indices for _, indices in found.values()]
    page = join_pages(pages, indices_seen)

    warnings, damage = [], frames.damage or frames.known_cut()
    if damage:
        warnings.append(f"It cannot be read in full: {damage}.")
    elif not total or indices_seen[-1][-1] < 0.9 * total - count:
        warnings.append(
            f"No frame after {indices_seen[-1][-1]:,} could be reached quickly, so the end was "
            "not previewed. A run reads every frame."
        )
    # The first clip also pays for loading or compiling the kernels.
    frame_s = float(np.mean(costs_s[1:] or costs_s))
    frame_bytes = sum(map(_stored_bytes, trackings)) / page.frames
    return RecordingPreview(
        page=replace(page, damage=damage or ""),
        expected_frames=total,
        in_view=[each.worms for each in pages],
        given=list(entry.overrides),
        has_lawn=any(tracking.lawn is not None for tracking in trackings),
        warnings=warnings,
        cpu_s=total and total * frame_s,
        disk_bytes=total and round(_FIXED_BYTES + total * frame_bytes),
    )


def _stored_bytes(tracking: Tracking) -> int:
    """Return the size of these tracks and of all their time series, which are not compressed."""
    row_bytes = 4 * len(features.series_behind(features.feature_names("all"))) + 16
    return sum(
        row_bytes * len(track)
        + sum(each.nbytes for each in vars(track).values() if isinstance(each, np.ndarray))
        for track in tracking.tracks
    )
