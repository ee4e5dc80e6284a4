"""Runs Undula's commands as child processes, so that they can be stopped and can crash alone."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread
from typing import IO, Any, Literal

from undula.io import watched
from undula.io.local_server import page_text
from undula.model.errors import UndulaError

_MAX_MESSAGES = 200
_LAST_LINES_S = 2.0

Outcome = Literal["running", "finished", "failed", "stopped", "interrupted"]


@dataclass(kw_only=True)
class Task:
    """One run of a command, as the page shows it.

    Attributes
    ----------
    outcome
        A command is finished if it wrote its results, even if some of its inputs failed. It is
        interrupted if the app ended first.
    progress
        What `undula.io.watched.send_progress` last sent.
    left_out
        How many messages there were beyond those that are kept.
    """

    arguments: list[str]
    outcome: Outcome = "running"
    progress: dict[str, Any] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: int = 0

    def take_line(self, line: str) -> None:
        """Take a line that the command wrote on standard error."""
        line = line.replace(watched.HEARTBEAT, "").rstrip()
        if line.startswith(watched.PROGRESS_MARK):
            with suppress(ValueError):  # a worker's output may have run into it
                self.progress = json.loads(line[1:])
            return
        kind, _, text = line.partition(": ")
        messages = {"Error": self.errors, "Note": self.warnings}.get(kind, self.notes)
        if not line:
            return
        if len(messages) >= _MAX_MESSAGES:  # the latest is kept, as it may say why it failed
            messages.pop()
            self.left_out += 1
        messages.append(line if messages is self.notes else text)


class Runner:
    """Runs one command at a time, and calls `on_change` when one starts or ends."""

    def __init__(self, on_change: Callable[[Task], None]) -> None:
        self._on_change, self._lock = on_change, Lock()
        self._current: tuple[Task, subprocess.Popen, Thread] | None = None
        self._outcome_if_killed: Outcome | None = None

    def check_idle(self) -> None:
        """Refuse further work while a command is running."""
        if self._current and self._current[0].outcome == "running":
            raise UndulaError("Undula is still at work. Wait until it has finished, or stop it.")

    def start(self, arguments: Sequence[str], folder: Path) -> None:
        """Start ``undula`` with these arguments in a folder, and return at once."""
        with self._lock:
            self.check_idle()
            output = tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(
                # With -P, a file among the user's recordings is never imported.
                [sys.executable, "-P", "-m", "undula", *arguments],
                cwd=folder,
                env=os.environ | {watched.VARIABLE: "1", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                process_group=0,  # Ctrl-C is for the app, which then ends the command
            )
            task = Task(arguments=[*map(page_text, arguments)])
            thread = Thread(target=self._follow, args=(task, process, output), daemon=True)
            self._current, self._outcome_if_killed = (task, process, thread), None
            thread.start()
            self._on_change(task)

    def stop(self, outcome: Outcome = "stopped") -> None:
        """Kill the command. Its workers end with it, and every file that it wrote is whole."""
        with self._lock:
            if self._current is None:
                return
            _, process, thread = self._current
            self._outcome_if_killed = outcome
            process.kill()
        thread.join()

    def _follow(self, task: Task, process: subprocess.Popen, output: IO[bytes]) -> None:
        reader = Thread(target=self._read, args=(task, process.stderr), daemon=True)
        reader.start()
        status = process.wait()
        reader.join(_LAST_LINES_S)  # a worker that waits for a lost disk keeps the pipe open
        with output:
            # A command ends by naming what it wrote. Its status is 1 if any input failed.
            has_written = output.seek(0, os.SEEK_END) > 0
        with self._lock:
            if status in (0, 1) and has_written:
                task.outcome = "finished"
            else:
                task.outcome = self._outcome_if_killed or "failed"
            if task.outcome == "failed" and (status not in (1, 2) or not task.errors):
                task.errors.append(f"The command ended unexpectedly, with status {status}.")
            self._on_change(task)

    def _read(self, task: Task, stream: IO[str]) -> None:
        with stream:
            for line in stream:
                if self._outcome_if_killed is None:
                    task.take_line(line)


def shell_command(arguments: Sequence[str], folder: Path, *, system: str = os.name) -> str:
    """Return the lines that run a command in a folder: in a POSIX shell, or in PowerShell.

    Examples
    --------
    >>> print(shell_command(["run", ".", "--control", "Bob's"], Path("day 1"), system="nt"))
    cd -LiteralPath 'day 1'
    undula run . --control 'Bob''s'
    """
    quote, change = (_for_powershell, "cd -LiteralPath") if system == "nt" else (shlex.quote, "cd")
    return page_text(f"{change} {quote(str(folder))}\nundula {' '.join(map(quote, arguments))}")


def _for_powershell(text: str) -> str:
    if re.fullmatch(r"[\w.][\w./\\:=-]*|--?[a-z][a-z-]*", text):
        return text
    # PowerShell also takes curly quotation marks for quotes.
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"
