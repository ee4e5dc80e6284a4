"""``run``, and its stages ``track``, ``features`` and ``report``."""

from pathlib import Path

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, list_tracks


@options.spreading
def run(
    *inputs: options.Inputs,
    output: options.Output,
    control: options.Control = None,
    footage: options.Footage = options.USUAL_FOOTAGE,
    measuring: options.Features = options.USUAL_FEATURES,
    jobs: options.Jobs = None,
) -> int:
    """Track recordings, measure them, compare them with any control, and write the report."""
    given = vars(footage) | vars(measuring)
    results = undula.run(inputs, output, control=control, jobs=jobs, progress=Terminal(), **given)
    list_tracks(results)
    # A task of a job array may leave the report to another.
    written = [("Report", results.report_path)] * results.report_path.exists()
    return conclude(results.failures, *_tables(results), *written)


@options.spreading
def track(
    *inputs: options.Inputs,
    output: options.Output,
    control: options.Control = None,
    footage: options.Footage = options.USUAL_FOOTAGE,
    jobs: options.Jobs = None,
) -> int:
    """Find the worms and their midlines, and stop there."""
    results = undula.track(
        inputs, output, control=control, jobs=jobs, progress=Terminal(), **vars(footage)
    )
    list_tracks(results)
    return conclude(results.failures, ("Tracks", results.path / "recordings"))


@options.spreading
def features(
    folder: options.Folder,
    /,
    *,
    sheet: options.Sheet = None,
    control: options.Control = None,
    fps: options.Fps = None,
    um_per_px: options.UmPerPx = None,
    measuring: options.Features = options.USUAL_FEATURES,
    jobs: options.Jobs = None,
) -> int:
    """Measure the tracks in a results folder, and write the tables of features and events."""
    results = undula.measure(
        folder,
        sheet=sheet,
        control=control,
        fps=fps,
        um_per_px=um_per_px,
        jobs=jobs,
        progress=Terminal(),
        **vars(measuring),
    )
    return conclude(results.failures, *_tables(results))


@options.spreading
def report(
    folder: options.Folder,
    /,
    *,
    sheet: options.Sheet = None,
    control: options.Control = None,
    jobs: options.Jobs = None,
) -> int:
    """Write the report of a results folder."""
    results = undula.write_report(
        folder, sheet=sheet, control=control, jobs=jobs, progress=Terminal()
    )
    return conclude(results.failures, ("Report", results.report_path))


def _tables(results: "undula.Results") -> list[tuple[str, Path]]:
    """Return the title and the path of each table of features, and of a comparison that holds."""
    from undula.io.stored.results_folder import TABLES, ResultsFolder
    from undula.study.stored_analyses import is_outdated

    folder = ResultsFolder(results.path)
    is_compared = results.study.control and not is_outdated(folder, "compare")
    paths = map(folder.table, [*TABLES, "comparisons"] if is_compared else TABLES)
    return [(path.stem.replace("_", " ").capitalize(), path) for path in paths if path.exists()]
