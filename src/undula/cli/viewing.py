"""``app`` and ``view``."""

from contextlib import suppress
from typing import Annotated, Any

from cyclopts import Parameter

import undula
from undula.app.server import App, AppOptions
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, say
from undula.viewer.server import Viewer, ViewOptions

_NoBrowser = Annotated[bool, Parameter(help="Only print the address.")]


@with_options(AppOptions)
def app(*, no_browser: _NoBrowser = False, **given: Any) -> int:
    with undula.open_app(**given, browser=False) as server:
        _serve(server, no_browser)
    return 0


@with_options(ViewOptions)
def view(*, no_browser: _NoBrowser = False, **given: Any) -> int:
    with undula.view(**given, browser=False) as viewer:
        _serve(viewer, no_browser)
    if not viewer.tables_are_behind:
        return 0
    say("Bringing the tables and the report up to date with the edits.")
    return conclude(viewer.update_tables(progress=Terminal()), ("Updated", given["results"]))


def _serve(server: App | Viewer, no_browser: bool) -> None:
    print(server.url, flush=True)
    with suppress(KeyboardInterrupt):
        if no_browser or not server.open_in_browser():
            tunnel = f"ssh -L {server.port}:127.0.0.1:{server.port}"
            say(f"Open that address. From another computer, first connect with `{tunnel} ...`.")
        say("Keep the address to yourself. Edits are saved at once. Press Ctrl-C to stop.")
        server.wait()
