"""``fetch``."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import undula
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, say, show
from undula.commands.fetch.command import FetchOptions, NeedsConsent
from undula.commands.fetch.search import SearchOptions
from undula.model.errors import UndulaError
from undula.model.wording import counted

_MAX_LISTED = 30

_OUTPUT = Parameter(name=["--output", "-o"], help="The folder. Without it, nothing is downloaded.")
_SWIMMING = Parameter(negative="--crawling", help="Only worms in liquid, or only those on agar.")
_YES = Parameter(help="Do not ask before downloading more than 1 GB.")


@with_options(SearchOptions, FetchOptions)
def fetch(
    *,
    output: Annotated[Path | None, _OUTPUT] = None,
    swimming: Annotated[bool | None, _SWIMMING] = None,
    yes: Annotated[bool, _YES] = False,
    **given: Any,
) -> int:
    terminal = Terminal()
    names = given.keys() & {each.name for each in fields(SearchOptions)}
    search = {name: given.pop(name) for name in names}
    selection = undula.search_database(**search, swimming=swimming, progress=terminal)
    if not selection:
        raise UndulaError("No recording matches. Check the names, or ask for less.")
    strains = selection.by_strain()
    for name, own in list(strains.items())[:_MAX_LISTED]:
        say(f"{name}: {own.summary()}.")
    show(f"{counted(len(strains), 'strain')}: {selection.summary()}.")
    if output is None:
        say("To download them, add -o FOLDER.")
        return 0
    if yes:
        given.setdefault("max_gb", None)
    try:
        fetched = undula.fetch(selection, output, **given, progress=terminal)
    except NeedsConsent as needed:
        if "max_gb" in given or not sys.stdin.isatty():
            raise
        say(f"Download {needed.size} to {output}? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UndulaError("Nothing was downloaded.") from None
        fetched = undula.fetch(selection, output, **given, max_gb=None, progress=terminal)
    if not fetched.files:
        return conclude(fetched.failures)
    say("The recordings are under CC BY 4.0: credit them by the DOIs in the sheet.")
    say(f'Next: undula run --sheet "{fetched.sheet}" -o results')
    return conclude(fetched.failures, ("Sheet", fetched.sheet))
