"""Track again in the background when the examples have changed."""

from collections.abc import Mapping
from contextlib import suppress
from threading import Lock, Thread
from typing import Any

from undula.io.local_server import page_text
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import UndulaError
from undula.study.locks import holding
from undula.study.progress import Silent
from undula.study.retracking import track_with_examples


class _Interrupted(BaseException):
    """Ends a job, which would catch a mere `Exception` and report it as its own failure."""


class Retracker(Silent):
    """Tracks the recordings whose examples have changed, on a thread, and keeps the progress."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder, self._lock = folder, Lock()
        self._thread: Thread | None = None
        self._first: str | None = None
        self._is_closed = False
        self._fractions: dict[str, float] = {}
        self._errors: list[str] = []

    def begin(self, first: str) -> None:
        """Start, with the recording `first`. Any run under way has old examples, and is ended."""
        with self._lock:
            self._first, self._fractions, self._errors = first, {}, []
            if self._thread is None:
                self._thread = Thread(target=self._run, daemon=True)
                self._thread.start()

    def close(self) -> None:
        """End any run. A recording that was being tracked keeps the tracks that it had."""
        self._is_closed = True
        while thread := self._thread:
            thread.join(0.5)  # with a timeout, Ctrl-C works on Windows too

    def status(self) -> dict[str, Any]:
        """Return the progress, and why any recording could not be tracked."""
        fractions = list(self._fractions.values())
        return {
            "running": self._thread is not None,
            "fraction": sum(fractions) / max(len(fractions), 1),
            "recordings": len(fractions),
            "errors": self._errors[:3],
        }

    def _run(self) -> None:
        try:
            while first := self._take_request():
                with suppress(_Interrupted):
                    self._track(first)
        except BaseException:
            self._errors, self._thread = ["Tracking failed; see the terminal."], None
            raise

    def _take_request(self) -> str | None:
        with self._lock:
            first, self._first = None if self._is_closed else self._first, None
            if first is None:
                self._thread = None
            return first

    def _track(self, first: str) -> None:
        try:
            with holding(self._folder):
                errors = track_with_examples(self._folder, self, first=first)
            self._errors = list(map(page_text, errors.values()))
        except (UndulaError, OSError) as error:
            self._errors = [page_text(error)]

    def start(self, activity: str, weights: Mapping[str, float]) -> None:
        self._fractions = dict.fromkeys(weights, 0.0)

    def advance(self, name: str, fraction: float) -> None:
        if self._first or self._is_closed:
            raise _Interrupted
        self._fractions[name] = fraction
