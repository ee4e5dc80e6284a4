"""``preview``."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import undula
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, say
from undula.commands.preview import PreviewOptions, page_path

_OUTPUT = Parameter(name=["--output", "-o"], help="The page to write. By default, a temporary one.")


@with_options(PreviewOptions)
def preview(*, output: Annotated[Path | None, _OUTPUT] = None, **given: Any) -> int:
    page = output and page_path(output)  # refuses a bad name before any work
    result = undula.preview(**given, progress=Terminal())
    for line in result.lines():
        say(line)
    if not result.recordings:
        return conclude(result.failures)
    page = result.save(page or tempfile.mkdtemp(prefix="undula-"))
    return conclude(result.failures, ("Preview", page))
