"""The stages as users call them."""

import re
from collections.abc import Iterable
from typing import Any

from undula.model.errors import UndulaError
from undula.model.tracking import Overrides
from undula.model.wording import typed
from undula.study.batch import Batch, PathLike
from undula.study.feature_options import FeatureOptions
from undula.study.journal import command
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import is_outdated
from undula.study.study_outputs import write_report_file
from undula.study.study_tables import write_tables

Inputs = PathLike | Iterable[PathLike]

_OPTION_OF_COMPARE = re.compile(r"--(?:unit|ignore|within|block|by|trend|test)\b")


@command("run", tracks=True)
def run(
    inputs: Inputs = (),
    output: PathLike = "results",
    *,
    sheet: PathLike | None = None,
    control: str | None = None,
    fps: float | None = None,
    um_per_px: float | None = None,
    stills: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Results:
    """Track recordings, measure them, compare the groups and write the report.

    Only what has changed is redone. A bad file does not stop the others: it is logged, and listed
    in `Results.failures`.

    Parameters
    ----------
    inputs
        Files and folders. With a sheet they may be left out.
    output
        The results folder.
    sheet
        A study sheet. By default the one last given, or ``study.csv`` in the results folder.
    control
        The control group's label, as ``N2`` or ``strain=N2``. With one, the other groups are
        tested against it, as by `compare`.
    fps, um_per_px
        Frames per second and micrometres per pixel, in place of the sheet's and the files' own.
    stills
        Take each image as a recording of its own, not as a frame of a numbered sequence.
    jobs
        How many cores to use; by default all. `undula.cluster` spreads the work further.
    **options
        The command's other options. ``polarity``, ``worm_length_px``, ``threshold`` and ``wells``
        replace what the tracker would infer. The rest say what to measure, as
        ``feature_set="tierpsy_16"`` or ``per_track=True``.

    Examples
    --------
    >>> results = undula.run("videos", "results", um_per_px=12.5)  # doctest: +SKIP
    >>> results.features[["recording", "length_50th"]]  # doctest: +SKIP
    """
    tracker = {name: options.pop(name) for name in vars(Overrides()) if name in options}
    overrides, measuring = Overrides(**tracker), FeatureOptions(**options)
    batch = Batch(output, sheet, jobs=jobs, progress=progress, may_be_new=True)
    batch.take_in(inputs, stills=stills, overrides=overrides)
    batch.label(fps=fps, um_per_px=um_per_px, control=control)
    batch.choose(measuring)
    if batch.work(["track", "check", "measure", "summarise", "draw"]):
        write_tables(batch)
        _compare(batch, is_asked=control is not None)
        write_report_file(batch)
    return Results(output, batch.failures)


@command("track", tracks=True)
def track(
    inputs: Inputs = (),
    output: PathLike = "results",
    *,
    sheet: PathLike | None = None,
    control: str | None = None,
    fps: float | None = None,
    um_per_px: float | None = None,
    stills: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Results:
    """Track recordings, and stop there. See `run` for the parameters and the tracker's options."""
    overrides = Overrides(**options)
    batch = Batch(output, sheet, jobs=jobs, progress=progress, may_be_new=True)
    batch.take_in(inputs, stills=stills, overrides=overrides)
    batch.label(fps=fps, um_per_px=um_per_px, control=control)
    batch.work(["track", "check"])
    return Results(output, batch.failures)


@command("features")
def measure(
    results: PathLike,
    *,
    sheet: PathLike | None = None,
    control: str | None = None,
    fps: float | None = None,
    um_per_px: float | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Results:
    """Write the features of a folder's tracks, without the videos. See `run` for the parameters."""
    measuring = FeatureOptions(**options)
    batch = Batch(results, sheet, jobs=jobs, progress=progress)
    batch.label(fps=fps, um_per_px=um_per_px, control=control)
    batch.choose(measuring)
    batch.work(["check", "measure", "summarise"])
    write_tables(batch)
    _compare(batch, is_asked=control is not None)
    return Results(results, batch.failures)


@command("report")
def write_report(
    results: PathLike,
    *,
    sheet: PathLike | None = None,
    control: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Results:
    """Write a folder's report, after updating its features. See `run` for the parameters."""
    batch = Batch(results, sheet, jobs=jobs, progress=progress)
    batch.label(control=control)
    batch.work(["check", "measure", "summarise", "draw"])
    write_tables(batch)
    _compare(batch, is_asked=control is not None)
    write_report_file(batch)
    return Results(results, batch.failures)


def _compare(batch: Batch, *, is_asked: bool) -> None:
    """Test the groups against the folder's control, if it has one. A design may allow no test."""
    folder = batch.folder
    if not batch.settings.control or not batch.finished:
        return
    if not is_asked and folder.analysis("compare").exists() and not is_outdated(folder, "compare"):
        return  # it may have been made with options of the user's own
    from undula.analyses.compare.command import compare_as_it_stands

    try:
        advice = compare_as_it_stands(folder, batch.progress, jobs=batch.jobs)
    except UndulaError as error:
        advice = [f"The groups were not compared. {error}"]
        batch.doubt(*advice)
    if options := dict.fromkeys(_OPTION_OF_COMPARE.findall(" ".join(advice))):
        batch.note(
            f"To give {' or '.join(options)}, run `undula compare {typed(str(folder.given))}` with "
            "it. Nothing is tracked again."
        )
