"""The command line: parse, call, print. Nothing heavy is imported before a command runs."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from undula.io.watched import exit_with_watcher, is_watched
from undula.model.errors import UndulaError
from undula.study.execution.process import tune_process


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with 0 only if every input was processed."""
    if arguments is None:
        tune_process()
        arguments = sys.argv[1:]
        if is_watched():
            exit_with_watcher()
    try:
        status = _run(arguments)
    except BrokenPipeError:  # as after `undula names all | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except (UndulaError, OSError) as error:
        message = error.message if isinstance(error, UndulaError) else error
        print(f"Error: {message}", file=sys.stderr)
        status = 1
    sys.exit(status or 0)


def _run(arguments: Sequence[str]) -> int | None:
    with ExitStack() as stack:
        if len(arguments) > 1 and arguments[0] in ("run", "track") and "--help" not in arguments:
            from undula.study.execution.workers import early_worker

            stack.enter_context(early_worker())
        from undula.cli.commands import app_for

        return app_for(arguments)(arguments)
