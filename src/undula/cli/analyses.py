"""What the commands that analyse groups share: some options, and their closing lines."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from undula.cli import options
from undula.cli.terminal import conclude, show

if TYPE_CHECKING:
    from undula.analyses.base import Tabulated

Block = Annotated[
    options.Names,
    Parameter(
        help="A column to shuffle within, in place of the day; none ignores days and plates."
    ),
]
Unit = Annotated[
    str | None,
    Parameter(help="The column of independent replicates, in place of the plate, well or animal."),
]
Ignore = Annotated[
    options.Names,
    Parameter(
        help="A label column that says nothing of the design; or um_per_px, fps, duration_s or "
        "found_fraction, to compare groups that differ in it."
    ),
]


def present(found: Tabulated) -> int:
    """Print the findings and the files on standard output, and return the exit status."""
    for finding in found.findings:
        show("".join(each if each.isprintable() else "?" for each in finding))
    written = [(name.replace("_", " ").capitalize(), path) for name, path in found.paths.items()]
    report = [("Report", found.report_path)] if found.report_path else []
    return conclude(found.failures, *written, *report)
