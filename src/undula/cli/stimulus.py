"""``stimulus``."""

from typing import Annotated

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.analyses import Block, Ignore, Unit, present
from undula.cli.terminal import Terminal

_Words = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]


def stimulus(
    folder: options.Folder,
    /,
    *,
    stimuli: _Words = (),
    by: _Words = (),
    block: Block = (),
    unit: Unit = None,
    ignore: Ignore = (),
    series: _Words = (),
    around_s: float | None = None,
    shuffles: int = 9999,
    seed: options.Seed = 0,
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
    around_s
        The seconds to analyse before and after each pulse.
    shuffles
        The most shuffles for one test.
    """
    found = undula.stimulus(
        folder, stimuli=" ".join(stimuli) or None, control=control, by=by, block=block, unit=unit,
        ignore=ignore, series=series, around_s=around_s, sheet=sheet, fps=fps, um_per_px=um_per_px,
        shuffles=shuffles, seed=seed, jobs=jobs, progress=Terminal(),
    )  # fmt: skip
    return present(found)
