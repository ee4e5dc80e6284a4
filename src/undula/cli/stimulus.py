"""``stimulus``."""

from typing import Annotated

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, say

_Words = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]


def stimulus(
    folder: options.Folder,
    /,
    *,
    stimuli: _Words = (),
    by: _Words = (),
    series: _Words = (),
    window_s: float | None = None,
    permutations: int = 9999,
    seed: int = 0,
    control: options.Control = None,
    sheet: options.Sheet = None,
    fps: options.Fps = None,
    um_per_px: options.UmPerPx = None,
    jobs: options.Jobs = None,
) -> int:
    """Align time series to stimuli, and test the responses against a control.

    Parameters
    ----------
    stimuli
        Starts and ends in seconds for every recording, as 5-15 45-55. Otherwise they come from the
        sheet's stimuli column, or else from the brightness of the frames.
    by
        The label columns that make the groups. By default strain, treatment, dose and age.
    series
        The time series to follow, as length speed curvature_neck_abs.
    window_s
        The seconds to analyse before and after each pulse.
    permutations
        The most shuffles for one test.
    seed
        The same seed gives the same p-values.
    """
    found = undula.stimulus(
        folder, stimuli=" ".join(stimuli) or None, control=control, by=by, series=series,
        window_s=window_s, sheet=sheet, fps=fps, um_per_px=um_per_px, permutations=permutations,
        seed=seed, jobs=jobs, progress=Terminal(),
    )  # fmt: skip
    for finding in found.findings:
        say(finding)
    tables = ((name.replace("_", ", ").capitalize(), path) for name, path in found.paths.items())
    return conclude(found.failures, *tables, ("Report", found.report_path))
