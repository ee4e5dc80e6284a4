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
    count: Annotated[int, Parameter(help="The most recordings to look at.")] = 4,
    footage: options.Footage = options.USUAL_FOOTAGE,
    jobs: options.Jobs = None,
) -> int:
    """Show in seconds what a run would infer and find, and how long it would take."""
    from undula.commands.preview import page_path

    page = output and page_path(output)
    seen = undula.preview(inputs, count=count, jobs=jobs, progress=Terminal(), **vars(footage))
    for line in seen.lines():
        say(line)
    if not seen.glimpses:
        return conclude(seen.failures)
    page = seen.save(page or tempfile.mkdtemp(prefix="undula-"))
    return conclude(seen.failures, ("Preview", page))
