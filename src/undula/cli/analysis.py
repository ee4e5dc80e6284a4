"""``run``, and its stages ``track``, ``features`` and ``report``."""

from pathlib import Path

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, list_tables, list_tracks


@options.spreading
def run(
    *inputs: options.Inputs,
    output: options.Output,
    sheet: options.Sheet = None,
    control: options.Control = None,
    fps: options.Fps = None,
    um_per_px: options.UmPerPx = None,
    stills: options.Stills = False,
    measuring: options.Features = None,
    jobs: options.Jobs = None,
    polarity: options.Polarity = None,
    worm_length_px: options.WormLengthPx = None,
    threshold: options.Threshold = None,
    wells: options.Wells = None,
) -> int:
    """Track recordings, measure them, compare them with any control, and write the report."""
    results = undula.run(
        inputs,
        output,
        sheet=sheet,
        control=control,
        fps=fps,
        um_per_px=um_per_px,
        stills=stills,
        overrides=undula.Overrides(
            polarity=polarity, worm_length_px=worm_length_px, threshold=threshold, wells=wells
        ),
        features=measuring,
        jobs=jobs,
        progress=Terminal(),
    )
    list_tracks(results)
    # A task of a job array may leave the report to another.
    written = [("Report", results.report_path)] * results.report_path.exists()
    return conclude(results.failures, *_tables(results), *written)


@options.spreading
def track(
    *inputs: options.Inputs,
    output: options.Output,
    sheet: options.Sheet = None,
    control: options.Control = None,
    fps: options.Fps = None,
    um_per_px: options.UmPerPx = None,
    stills: options.Stills = False,
    jobs: options.Jobs = None,
    polarity: options.Polarity = None,
    worm_length_px: options.WormLengthPx = None,
    threshold: options.Threshold = None,
    wells: options.Wells = None,
) -> int:
    """Find the worms and their midlines, and stop there."""
    results = undula.track(
        inputs,
        output,
        sheet=sheet,
        control=control,
        fps=fps,
        um_per_px=um_per_px,
        stills=stills,
        overrides=undula.Overrides(
            polarity=polarity, worm_length_px=worm_length_px, threshold=threshold, wells=wells
        ),
        jobs=jobs,
        progress=Terminal(),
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
    measuring: options.Features = None,
    jobs: options.Jobs = None,
) -> int:
    """Measure the tracks in a results folder, and write the tables of features and events."""
    results = undula.measure(
        folder,
        sheet=sheet,
        control=control,
        fps=fps,
        um_per_px=um_per_px,
        features=measuring,
        jobs=jobs,
        progress=Terminal(),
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
    comparisons = results.features_path.with_name("comparisons.csv")
    is_compared = results.study.control is not None and comparisons.exists()
    return list_tables(results) + [("Comparisons", comparisons)] * is_compared
