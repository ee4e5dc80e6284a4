"""Bring the tables and the report up to date, while the page goes on."""

from collections.abc import Mapping
from contextlib import suppress
from threading import Lock, Thread
from typing import Any

import undula
from undula.io.local_server import sendable
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.track_rows import stamp_of
from undula.model.errors import InputError, UndulaError
from undula.study.locks import holding
from undula.study.places import with_drawn_names
from undula.study.progress import Progress

_MOST_MESSAGES = 30


def name_drawn_regions(folder: ResultsFolder) -> None:
    """Give the study's tables a column for each region that was drawn, and for no other.

    The page must not wait for another command; the next update then does this.
    """

    def give_way(_: str) -> None:
        raise BlockingIOError

    with suppress(BlockingIOError), holding(folder, give_way, alone=False):
        settings = folder.read_settings()
        settings.regions = with_drawn_names(settings.regions, folder)
        folder.write_settings(settings)


def update_tables(folder: ResultsFolder, progress: Progress) -> list[InputError]:
    """Redo what the edits have changed. Return the recordings that failed."""
    from undula.study.stored_analyses import outdated, outdated_note

    with holding(folder, progress.doubt):
        name_drawn_regions(folder)
        failures = undula.write_report(folder.path, progress=progress).failures
    for command in outdated(folder):
        progress.doubt(outdated_note(command))
    return failures


class Updater(Progress):
    """Runs one update at a time, and keeps its news for the page."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder, self._starting = folder, Lock()
        self._thread: Thread | None = None
        self._messages: list[str] = []
        self._shares: dict[str, float] = {}
        self._verdicts: dict[str, tuple[tuple, bool]] = {}
        self._has_failed = False

    @property
    def is_running(self) -> bool:
        """Whether an update is under way."""
        return self._thread is not None and self._thread.is_alive()

    def is_due(self) -> bool:
        """Return whether any recording was edited since its rows of the tables were made."""
        from undula.study.stages import is_behind

        folder, settings = self._folder, self._folder.read_settings()
        for edits in folder.recordings.glob(f"*/{folder.edits('').name}"):
            id = edits.parent.name
            stamps = tuple(map(stamp_of, (edits, folder.summaries(id), folder.settings)))
            if self._verdicts.get(id, ((), False))[0] != stamps:
                self._verdicts[id] = stamps, is_behind(folder, folder.read_entry(id), settings)
            if self._verdicts[id][1]:
                return True
        return False

    def news(self) -> dict[str, Any]:
        """Return how things stand."""
        is_running, shares = self.is_running, list(self._shares.values())
        return {
            "running": is_running,
            "due": is_running or self._has_failed or self.is_due(),
            "failed": self._has_failed,
            "share": sum(shares) / max(len(shares), 1),
            "messages": self._messages[:_MOST_MESSAGES],
        }

    def begin(self) -> None:
        """Start an update, unless one is under way."""
        with self._starting:
            if not self.is_running:
                self._messages, self._shares, self._has_failed = [], {}, True
                self._thread = Thread(target=self._run, daemon=True)
                self._thread.start()

    def join(self) -> None:
        """Wait for the update that is under way."""
        while self._thread is not None and self.is_running:
            self._thread.join(0.5)

    def _run(self) -> None:
        try:
            self._has_failed = bool(update_tables(self._folder, self))
        except (UndulaError, OSError) as error:
            self._messages.insert(0, sendable(error))

    def doubt(self, text: str) -> None:
        self._messages.append(sendable(text))

    def failure(self, error: InputError) -> None:
        self._messages.insert(0, sendable(error))

    def start(self, activity: str, weights: Mapping[str, float]) -> None:
        self._shares = dict.fromkeys(weights, 0.0)

    def advance(self, name: str, share: float) -> None:
        self._shares[name] = share
