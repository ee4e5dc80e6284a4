"""``demo`` and ``simulate``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import undula
from undula.cli.generated import with_options
from undula.cli.run import Output, list_tracks
from undula.cli.terminal import Terminal, conclude
from undula.commands.simulation import VideoOptions
from undula.model.errors import UndulaError
from undula.simulate import STUDIES
from undula.study.options import JobOptions

_Video = Annotated[
    Path | None,
    Parameter(
        name=["--output", "-o"],
        help="The video, by default simulated.mp4, or a folder. .mkv and .avi are lossless.",
    ),
]
_Study = Annotated[
    str | None, Parameter(help=f"Write a small study and its sheet: {', '.join(STUDIES)}.")
]


@with_options(JobOptions)
def demo(*, output: Output = Path("undula-demo"), **given: Any) -> int:
    results = undula.demo(output, **given, progress=Terminal())
    list_tracks(results)
    return conclude(results.failures, ("Report", results.report_path))


@with_options(VideoOptions, JobOptions)
def simulate(*, output: _Video = None, study: _Study = None, **given: Any) -> int:
    jobs = given.pop("jobs", None)
    if study is None:
        paths = undula.simulate_video(output or "simulated.mp4", **given, progress=Terminal())
        return conclude([], *zip(["Video", "Truth", "Truth", "Sheet"], paths, strict=True))
    if given:
        raise UndulaError("--study has its own worms and camera; give only -o and --jobs.")
    sheet = undula.simulate_study(study, output or study, jobs=jobs, progress=Terminal())
    return conclude([], ("Sheet", sheet))
