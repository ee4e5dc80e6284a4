"""Progress on standard error, and the closing lines of a command."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from undula.io.watched import is_watched, send_progress
from undula.model.errors import InputError
from undula.model.wording import counted
from undula.study.progress import Progress

if TYPE_CHECKING:
    import pandas as pd
    import rich.progress

    from undula.analyses.base import Result

_LOG_INTERVAL_S = 10.0
_SEND_INTERVAL_S = 0.1


def printable(text: str) -> str:
    """A file's name or a label must not send the terminal commands."""
    return "".join(character if character.isprintable() else "?" for character in text)


def say(text: str) -> None:
    """Print a line on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Print a result on standard output, in whatever characters that can take."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def show_table(table: pd.DataFrame) -> None:
    """Print a table as CSV on standard output, with numbers to three decimals."""
    from undula.io.tabular.csv_files import encode_rows

    cells = table.round(3).fillna("").map(str).to_numpy().tolist()
    show(b"\n".join(encode_rows([list(table.columns), *cells])).decode())


class Terminal(Progress):
    """Shows a bar with the time left; in a log file, a line now and then."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._done = 0.0
        self._interval_s = _SEND_INTERVAL_S if is_watched() else _LOG_INTERVAL_S

    def note(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        say(f"Note: {text}")

    def failure(self, error: InputError) -> None:
        say(f"Error: {error.message}")

    def compiling(self) -> None:
        super().compiling()
        self._restart_clock()

    def _restart_clock(self) -> None:
        """Leave compilation out of the pace from which the time left is predicted."""
        self._started_s, self._done_at_start = time.monotonic(), self._done

    def start(self, activity: str, weights: Mapping[str, float]) -> None:
        total = sum(weights.values()) or 1
        self._activity = activity
        self._weights = {name: weight / total for name, weight in weights.items()}
        self._fractions: dict[str, float] = {}
        self._done, self._finished, self._logged_s = 0.0, 0, time.monotonic()
        self._restart_clock()
        if is_watched():
            send_progress(activity, 0, self._status())
            return
        if not sys.stderr.isatty():
            say(f"{activity}...")
            return
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            activity,
            progress.BarColumn(),
            "{task.description}",
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task(self._status(), total=1)
        self._bar.start()

    def advance(self, name: str, fraction: float) -> None:
        before = self._fractions.get(name, 0.0)
        self._done += (fraction - before) * self._weights[name]
        self._finished += before < 1 <= fraction
        self._fractions[name] = fraction
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done, description=self._status())
        elif time.monotonic() - self._logged_s > self._interval_s:
            self._logged_s = time.monotonic()
            if is_watched():
                send_progress(self._activity, self._done, self._status())
            else:
                say(f"{self._activity}: {self._status()}")

    def _status(self) -> str:
        status = f"{self._done:.0%}, {self._finished} of {len(self._weights)} done"
        elapsed_s, gained = time.monotonic() - self._started_s, self._done - self._done_at_start
        if elapsed_s < 1 or gained <= 0:
            return status
        minutes, seconds = divmod(round(max(1 - self._done, 0) * elapsed_s / gained), 60)
        return f"{status}, {minutes // 60}:{minutes % 60:02}:{seconds:02} left"

    def finish(self) -> None:
        if is_watched():
            send_progress("", None, "")
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def present(result: Result) -> int:
    """Print an analysis's findings and files on standard output, and return the exit status."""
    for finding in result.findings:
        show(printable(finding))
    written = [(name.replace("_", " ").capitalize(), path) for name, path in result.paths.items()]
    if result.report_path:
        written.append(("Report", result.report_path))
    return conclude(result.failures, *written)


def conclude(failures: Sequence[InputError], *written: tuple[str, Path]) -> int:
    """Say where the results are, on standard output, and return the exit status."""
    for what, where in written:
        show(f"{what}: {where}")
    if failures:
        say(f"{counted(len(failures), 'input')} failed or could be read only in part; see above.")
    return 1 if failures else 0
