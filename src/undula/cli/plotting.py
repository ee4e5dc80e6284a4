"""``plot``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import undula
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, printable, show
from undula.commands.plot.options import PlotOptions
from undula.model.errors import UndulaError

_LIST = Parameter(name="--list", help="Print the titles of the report's figures, for --figure.")


@with_options(PlotOptions)
def plot(*, lists: Annotated[bool, _LIST] = False, **given: Any) -> int:
    if lists:
        show("\n".join(map(printable, undula.figure_titles(given["source"]))))
        return 0
    if "output" not in given:
        raise UndulaError("Say where to save the figure, as in -o figure.pdf; or give --list.")
    undula.plot(**given, progress=Terminal())
    return conclude([], ("Figure", Path(given["output"])))
