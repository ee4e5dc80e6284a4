"""``run``, and its stages ``track``, ``features`` and ``report``."""

from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, cast

from cyclopts import Parameter

import undula
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, say
from undula.commands.run_options import MeasureOptions, ReportOptions, RunOptions, TrackOptions
from undula.io.stored.results_folder import TABLES, ResultsFolder
from undula.model.wording import counted

_MAX_LISTED = 20

# Python has a default, but a command should not fill a folder that the user did not name.
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The results folder.")]


@with_options(RunOptions)
def run(*, output: Output, **given: Any) -> int:
    results = undula.run(output=output, **given, progress=Terminal())
    list_tracks(results)
    written = _tables(results)
    if results.report_path.exists():  # a task of a job array may leave it to another
        written.append(("Report", results.report_path))
    return conclude(results.failures, *written)


@with_options(TrackOptions)
def track(*, output: Output, **given: Any) -> int:
    results = undula.track(output=output, **given, progress=Terminal())
    list_tracks(results)
    return conclude(results.failures, ("Tracks", results.path / "recordings"))


@with_options(MeasureOptions)
def features(**given: Any) -> int:
    results = cast("undula.Results", undula.measure(**given, progress=Terminal()))
    return conclude(results.failures, *_tables(results))


@with_options(ReportOptions)
def report(**given: Any) -> int:
    results = undula.write_report(**given, progress=Terminal())
    return conclude(results.failures, ("Report", results.report_path))


def _tables(results: "undula.Results") -> list[tuple[str, Path]]:
    """Return the title and the path of each table of features, and of the comparison."""
    paths = map(ResultsFolder(results.path).table, [*TABLES, "comparisons"])
    return [(path.stem.replace("_", " ").capitalize(), path) for path in paths if path.exists()]


def list_tracks(results: "undula.Results") -> None:
    """Say what was found in each recording, or in all together if they are many."""
    ids = [recording.id for recording in results.recordings]
    if len(ids) > _MAX_LISTED:
        _describe_tracks(counted(len(ids), "recording"), ids, results)
    else:
        for id in ids:
            _describe_tracks(id, [id], results)


def _describe_tracks(name: str, ids: list[str], results: "undula.Results") -> None:
    counts: Counter[str] = Counter()
    for id in ids:
        counts.update(results.counts(id))
    text = f"{name}: {counted(counts['tracks'], 'track')} in {counted(counts['frames'], 'frame')}"
    if counts["rows"]:
        text += f", with a midline in {100 * counts['midlines'] // counts['rows']}% of worm-frames"
    fractions = [results.entry(id).found_fraction for id in ids]
    if known := [fraction for fraction in fractions if fraction is not None]:
        text += f". About {fmean(known):.0%} of the worms in view were found"
    say(f"{text}.")
