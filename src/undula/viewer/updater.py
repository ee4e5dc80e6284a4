"""Update the tables and the report in the background, and say what is out of date."""

from collections.abc import Mapping
from contextlib import suppress
from threading import Lock, Thread
from typing import Any

from undula.commands.run import write_report
from undula.io.local_server import sendable
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.track_rows import stamp_of
from undula.model.errors import InputError, UndulaError
from undula.study.locks import holding
from undula.study.places import with_drawn_names
from undula.study.progress import Progress
from undula.study.stages import is_behind
from undula.study.stored_analyses import outdated, outdated_note

_MAX_MESSAGES = 30


def name_drawn_regions(folder: ResultsFolder) -> None:
    """Make the study's list of regions match those that were drawn, so that each gets columns.

    If another command holds the folder, this is skipped, and the next update does it.
    """

    def do_not_wait(_: str) -> None:
        raise BlockingIOError

    with suppress(BlockingIOError), holding(folder, do_not_wait, alone=False):
        settings = folder.read_settings()
        settings.regions = with_drawn_names(settings.regions, folder)
        folder.write_settings(settings)


def update_tables(folder: ResultsFolder, progress: Progress) -> list[InputError]:
    """Measure the edited recordings again. Return the recordings that failed."""
    with holding(folder, progress.doubt):
        name_drawn_regions(folder)
        failures = write_report(folder.path, progress=progress).failures
    for command in outdated(folder):
        progress.doubt(outdated_note(command))
    return failures


class Updater(Progress):
    """Runs one update at a time on a thread, and collects its progress for the page."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder, self._start_lock = folder, Lock()
        self._thread: Thread | None = None
        self._messages: list[str] = []
        self._fractions: dict[str, float] = {}
        self._verdicts: dict[str, tuple[tuple, bool]] = {}
        self._has_failed = False

    @property
    def is_running(self) -> bool:
        """Whether an update is under way."""
        return self._thread is not None and self._thread.is_alive()

    def tables_are_behind(self) -> bool:
        """Return whether any recording was edited since its rows of the tables were made."""
        folder, settings = self._folder, self._folder.read_settings()
        for edits in folder.recordings.glob(f"*/{folder.edits('').name}"):
            id = edits.parent.name
            stamps = tuple(map(stamp_of, (edits, folder.summaries(id), folder.settings)))
            if self._verdicts.get(id, ((), False))[0] != stamps:
                self._verdicts[id] = stamps, is_behind(folder, folder.read_entry(id), settings)
            if self._verdicts[id][1]:
                return True
        return False

    def status(self) -> dict[str, Any]:
        """Return the progress of the update, and what is out of date."""
        is_running, fractions = self.is_running, list(self._fractions.values())
        return {
            "running": is_running,
            "failed": self._has_failed,
            "behind": is_running or self.tables_are_behind(),
            "outdated": outdated(self._folder),
            "fraction": sum(fractions) / max(len(fractions), 1),
            "messages": self._messages[:_MAX_MESSAGES],
        }

    def begin(self) -> None:
        """Start an update, unless one is under way."""
        with self._start_lock:
            if not self.is_running:
                # It counts as failed until it ends well, in case of an unexpected exception.
                self._messages, self._fractions, self._has_failed = [], {}, True
                self._thread = Thread(target=self._run, daemon=True)
                self._thread.start()

    def join(self) -> None:
        """Wait for the update that is under way."""
        while self._thread is not None and self.is_running:
            self._thread.join(0.5)  # with a timeout, Ctrl-C works on Windows too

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
        self._fractions = dict.fromkeys(weights, 0.0)

    def advance(self, name: str, fraction: float) -> None:
        self._fractions[name] = fraction
