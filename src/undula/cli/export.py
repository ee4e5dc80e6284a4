"""``export``."""

from typing import Any

import undula
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude
from undula.commands.export.request import ExportOptions


@with_options(ExportOptions)
def export(**given: Any) -> int:
    exported = undula.export(**given, progress=Terminal())
    return conclude(exported.failures, *(("Wrote", path) for path in exported.paths))
