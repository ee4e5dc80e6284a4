"""``preview``."""

import tempfile
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, say

_Page = Annotated[
    Path | None,
    Parameter(name=["--output", "-o"], help="The page to write. By default, a temporary file."),
]


def preview(
    *inputs: options.Inputs,
    output: _Page = None,
    recordings: Annotated[int, Parameter(help="The most recordings to look at.")] = 4,
    sheet: options.Sheet = None,
    fps: options.Fps = None,
    um_per_px: options.UmPerPx = None,
    stills: options.Stills = False,
    jobs: options.Jobs = None,
    polarity: options.Polarity = None,
    worm_length_px: options.WormLengthPx = None,
    threshold: options.Threshold = None,
    wells: options.Wells = None,
) -> int:
    """Show in seconds what a run would infer and find, and how long it would take."""
    from undula.pipeline.previewing import page_path

    page = output and page_path(output)
    overrides = undula.Overrides(
        polarity=polarity, worm_length_px=worm_length_px, threshold=threshold, wells=wells
    )
    seen = undula.preview(
        inputs,
        sheet=sheet,
        fps=fps,
        um_per_px=um_per_px,
        stills=stills,
        overrides=overrides,
        recordings=recordings,
        jobs=jobs,
        progress=Terminal(),
    )
    for line in seen.lines():
        say(line)
    if not seen.glimpses:
        return conclude(seen.failures)
    page = seen.save(page or tempfile.mkdtemp(prefix="undula-"))
    return conclude(seen.failures, ("Preview", page))
