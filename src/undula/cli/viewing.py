"""``view``."""

from contextlib import suppress

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, say


def view(
    folder: options.Folder,
    /,
    *,
    recording: str | None = None,
    port: int = 0,
    no_browser: bool = False,
) -> int:
    """Play the recordings with their tracks in a browser, and correct them.

    Parameters
    ----------
    recording
        The id of the one to show first.
    port
        The port on 127.0.0.1, as for an SSH tunnel. 0 takes any that is free.
    no_browser
        Only print the address.
    """
    with undula.view(folder, recording=recording, port=port, browser=False) as viewer:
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
    return conclude(viewer.update_tables(progress=Terminal()), ("Updated", folder))
