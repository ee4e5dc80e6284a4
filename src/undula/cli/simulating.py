"""``demo`` and ``simulate``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, list_tracks


def demo(*, output: options.Output = Path("undula-demo"), jobs: options.Jobs = None) -> int:
    """Simulate a small study, run it, and say where the report is."""
    results = undula.demo(output, jobs=jobs, progress=Terminal())
    list_tracks(results)
    return conclude(results.failures, ("Report", results.report_path))


def simulate(
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("simulated.mp4"),
    strain: str | None = None,
    worms: int | None = None,
    duration: float = 10.0,
    fps: float | None = None,
    um_per_px: float | None = None,
    size_px: tuple[int, int] | None = None,
    random: bool = False,
    seed: int = 0,
) -> int:
    """Write a video of simulated worms, with their true midlines.

    Parameters
    ----------
    output
        The video, or a folder for it. A name in .mkv or .avi gives lossless video.
    strain
        One of the simulator's strains; by default the wild type.
    worms
        How many worms: 3 by default, or with --random as many as there is room for.
    duration
        In seconds.
    fps
        Frames per second.
    um_per_px
        Micrometres per pixel.
    size_px
        The width and the height.
    random
        Draw the worms, optics and plate from wide ranges.
    seed
        The same seed gives the same video.
    """
    paths = undula.simulate_video(
        output,
        strain=strain,
        worms=worms,
        duration_s=duration,
        fps=fps,
        um_per_px=um_per_px,
        size_px=size_px,
        random=random,
        seed=seed,
        progress=Terminal(),
    )
    return conclude([], *zip(["Video", "Truth", "Truth", "Sheet"], paths, strict=True))
