"""The list of commands. Only the one that is asked for is imported."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from cyclopts import App, Parameter

import undula
from undula.analyses.listing import analysis_names, function_of, summary_of
from undula.cli.generated import Command, with_options
from undula.cli.terminal import Terminal, present, show_table
from undula.model.errors import UndulaError
from undula.model.options import declarations
from undula.model.wording import flag

# Each command that is not an analysis, with its module and what it does.
_COMMANDS = {
    "app": ("viewing", "Go from a folder of videos to a figure in a browser."),
    "demo": ("simulating", "Simulate a small study, run it, and say where the report is."),
    "run": ("run", "Track, measure, compare with any control, and write the report."),
    "preview": ("previewing", "Show in seconds what a run would find, and how long it would take."),
    "view": ("viewing", "Play the recordings with their tracks in a browser, and correct them."),
    "track": ("run", "Find the worms and their midlines, and stop there."),
    "features": ("run", "Measure the tracks in a results folder, and write the tables."),
    "report": ("run", "Write the report of a results folder."),
    "plot": ("plotting", "Save a measurement by group, or a figure of the report, for a paper."),
    "explain": ("naming", "Say what a feature means, and give its unit."),
    "names": ("naming", "List the sets of features, or the names in one."),
    "export": ("export", "Write tracks for other programs, or draw them on the video."),
    "live": ("live", "Follow a worm with a camera and a motorised stage."),
    "fetch": ("fetch", "Search the Open Worm Movement Database, and download recordings."),
    "simulate": ("simulating", "Write videos of simulated worms, with their true midlines."),
}


def command_names() -> list[str]:
    """Return every command."""
    return [*_COMMANDS, *analysis_names()]


def app_for(arguments: Sequence[str]) -> App:
    """Return a parser that lists all commands, and can run the one that the arguments name."""
    app = App(
        name="undula",
        help="From video of C. elegans to midlines, features and a report.",
        version=undula.__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for index, name in enumerate(command_names()):
        if name in _COMMANDS:
            group, summary = "Commands", _COMMANDS[name][1]
        else:
            group, summary = "Further analyses", summary_of(name)
        command = _load(name) if name in arguments[:1] else _not_loaded
        app.command(command, name=name, help=summary, group=group, sort_key=index)
    return app


def _not_loaded() -> int:
    """Stands for a command that is only listed."""
    return 2


def _load(name: str) -> Command:
    if name in _COMMANDS:
        return getattr(import_module(f"undula.cli.{_COMMANDS[name][0]}"), name)
    module = import_module(f"undula.analyses.{name}.command")
    function = function_of(name)

    @with_options(function.options)
    def analyse(**given: Any) -> int:
        return present(function(**given, progress=Terminal()))

    return _with_lookup(function, module.LOOKUP) if "LOOKUP" in vars(module) else analyse


def _with_lookup(function: Any, lookup: Any) -> Command:
    """Add the options of a function that reads stored results. With them, its table is printed."""
    analysis_options = {option.name for option in declarations(function.options)}

    @with_options(function.options, lookup.options)
    def analyse_or_look_up(**given: Any) -> int:
        if given.keys() <= analysis_options:
            return present(function(**given, progress=Terminal()))
        given.pop("jobs", None)
        if unused := sorted(given.keys() & analysis_options - {"source"}):
            flags = ", ".join(map(flag, unused))
            raise UndulaError(f"A search only reads stored results. Leave out {flags}.")
        show_table(lookup(**given, progress=Terminal()))
        return 0

    return analyse_or_look_up
