"""`preview`: what a run would infer and find, from a few seconds of work."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from undula.io.atomic import write_bytes
from undula.io.footage.file_frames import spread
from undula.io.foreign.formats import holds_tracks
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.results_folder import Entry
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.tracking import Overrides
from undula.model.wording import counted, some_of
from undula.report import RecordingPage
from undula.report.preview import PREVIEW_TITLE, RecordingPreview, render_preview
from undula.report.quantities import rough_size, rough_time
from undula.study.batch import Batch
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.execution.process import usable_cores
from undula.study.progress import Progress


@dataclass(frozen=True, eq=False, repr=False)
class Preview:
    """What `preview` saw. A notebook shows its page.

    Attributes
    ----------
    glimpses
        What was found in each recording that was looked at, by id.
    notes
        Sentences on the whole batch, with the time and disk that it will take.
    failures
        The inputs that could not be read.
    """

    glimpses: dict[str, RecordingPreview]
    notes: list[str]
    failures: list[InputError]

    def lines(self) -> list[str]:
        """Return all but the pictures, as lines of text."""
        lines = []
        for id, each in self.glimpses.items():
            lines += [id, *(f"  {name + ':':<12}{text}" for name, text in each.facts())]
            lines += [f"  Note: {text}" for text in each.all_warnings()]
        return lines + self.notes

    def __repr__(self) -> str:
        return "\n".join([*self.lines(), *(f"Error: {error}" for error in self.failures)])

    def to_html(self) -> str:
        """Return the page, which holds its own pictures."""
        return render_preview([*self.glimpses.values()], self.notes, [*map(str, self.failures)])

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        size = 'style="width:100%;height:760px;border:0"'
        return f'<iframe sandbox="allow-scripts" {size} srcdoc="{escape(self.to_html())}"></iframe>'

    def save(self, path: PathLike) -> Path:
        """Write the page to an HTML file, or into a folder, and return its path."""
        target = page_path(path)
        write_bytes(target, self.to_html().encode())
        return target


def page_path(given: PathLike) -> Path:
    """Return the file that `given` means, unless it is one that a preview must not replace."""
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


def preview(
    inputs: PathLike | Iterable[PathLike] = (),
    *,
    sheet: PathLike | None = None,
    fps: float | None = None,
    um_per_px: float | None = None,
    stills: bool = False,
    count: int = 4,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Preview:
    """Calibrate as `run` would, and track a stretch at the start, the middle and the end.

    It takes seconds however long the recordings are, and writes nothing.

    Parameters
    ----------
    inputs, sheet, fps, um_per_px, stills, jobs, **options
        As for `track`.
    count
        The most recordings to look at. They are spread over the inputs.

    Examples
    --------
    >>> undula.preview("plate.mp4", um_per_px=12.5).save("preview.html")  # doctest: +SKIP
    """
    if count < 1:
        raise UndulaError(f"--count is {count}; give 1 or more.")
    with tempfile.TemporaryDirectory() as unused:  # a batch that does no work writes nothing
        batch = Batch(unused, sheet, jobs=jobs, progress=progress, may_be_new=True)
        batch.take_in(inputs, stills=stills, overrides=Overrides(**options))
        batch.label(fps=fps, um_per_px=um_per_px)
    filmed = [entry for entry in batch.entries if _is_filmed(entry)]
    if not filmed:
        cause = "it holds tracks already, so there is nothing to infer"
        raise InputError(batch.entries[0].source, cause, "Give it to `undula run`")
    chosen = [filmed[place] for place in spread(len(filmed), count)]
    found, failures = {}, list(batch.failures)

    def on_outcome(job: Job, outcome: Outcome) -> None:
        if outcome.error:
            failures.append(InputError(*outcome.error))
            batch.progress.failure(failures[-1])
        else:
            page = RecordingPage(**outcome.value["page"])
            found[job.name] = RecordingPreview(**outcome.value | {"page": page})

    looks = [*map(_job, chosen)]
    execute(looks, on_outcome, activity="Looking", jobs=jobs, progress=batch.progress, guarded=True)
    glimpses = {entry.id: found[entry.id] for entry in chosen if entry.id in found}
    notes = []
    if len(chosen) < len(filmed):
        notes.append(f"These are {len(chosen)} of {len(filmed):,}; --count shows more.")
    if tracked := [entry.id for entry in batch.entries if not _is_filmed(entry)]:
        notes.append(f"Files of tracks need no preview: {some_of(tracked)}.")
    return Preview(glimpses, notes + _estimate(filmed, glimpses, jobs or usable_cores()), failures)


def _is_filmed(entry: Entry) -> bool:
    try:
        return entry.source.suffix != LIVE_SUFFIX and not holds_tracks(entry.source)
    except InputError:  # opening it will say what is wrong
        return True


def _job(entry: Entry) -> Job:
    arguments = {name: getattr(entry, name) for name in ("id", "overrides", "options", "sheet")}
    arguments["files"] = [*map(str, entry.files)]
    task = "undula.commands.preview_clips:glimpse"
    return Job(entry.id, str(entry.source), task, arguments, entry.rough_bytes)


def _estimate(
    entries: Sequence[Entry], glimpses: dict[str, RecordingPreview], cores: int
) -> list[str]:
    """Return a sentence on the whole batch. Files that were not seen count by their size."""
    sizes = {entry.id: entry.rough_bytes for entry in entries}
    known = {id: each for id, each in glimpses.items() if each.cpu_s}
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
