"""``view``."""

from contextlib import suppress
from typing import Annotated, Any

from cyclopts import Parameter

import undula
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, say
from undula.viewer.server import ViewOptions


@with_options(ViewOptions)
def view(
    *, no_browser: Annotated[bool, Parameter(help="Only print the address.")] = False, **given: Any
) -> int:
    with undula.view(**given, browser=False) as viewer:
        print(viewer.url, flush=True)
        with suppress(KeyboardInterrupt):
            if no_browser or not viewer.open_in_browser():
                tunnel = f"ssh -L {viewer.port}:127.0.0.1:{viewer.port}"
                say(f"Open that address. From another computer, first connect with `{tunnel} ...`.")
            say("Keep the address to yourself. Edits are saved at once. Press Ctrl-C to stop.")
            viewer.wait()
    if not viewer.tables_are_behind:
        return 0
    say("Bringing the tables and the report up to date with the edits.")
    return conclude(viewer.update_tables(progress=Terminal()), ("Updated", given["results"]))
