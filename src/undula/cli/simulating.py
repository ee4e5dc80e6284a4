"""``demo`` and ``simulate``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.run import list_tracks
from undula.cli.terminal import Terminal, conclude
from undula.model.errors import UndulaError

_DURATION_S = 10.0


def demo(*, output: options.Output = Path("undula-demo"), jobs: options.Jobs = None) -> int:
    """Simulate a small study, run it, and say where the report is."""
    results = undula.demo(output, jobs=jobs, progress=Terminal())
    list_tracks(results)
    return conclude(results.failures, ("Report", results.report_path))


def simulate(
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    study: str | None = None,
    strain: str | None = None,
    worms: int | None = None,
    duration: float = _DURATION_S,
    fps: float | None = None,
    um_per_px: float | None = None,
    size_px: tuple[int, int] | None = None,
    random: bool = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> int:
    """Write a video of simulated worms, with their true midlines, or the videos of a whole study.

    Parameters
    ----------
    output
        The video, by default simulated.mp4, or a folder. A name in .mkv or .avi is lossless.
    study
        Write a small study and its sheet: mutants, wells, light, swimming or ageing.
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
    """
    if study is not None:
        if any((strain, worms, fps, um_per_px, size_px, random, seed, duration != _DURATION_S)):
            raise UndulaError("--study has its own worms and camera; give only -o and --jobs.")
        sheet = undula.simulate_study(study, output or study, jobs=jobs, progress=Terminal())
        return conclude([], ("Sheet", sheet))
    paths = undula.simulate_video(
        output or "simulated.mp4",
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
