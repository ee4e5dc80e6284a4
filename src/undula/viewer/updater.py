"""Update the tables and the report in the background, and say what is out of date."""

from collections.abc import Mapping
from contextlib import suppress
from threading import Lock, Thread
from typing import Any

from undula.commands.run import write_report
from undula.io.atomic import stamp_of
from undula.io.local_server import page_text
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError, UndulaError
from undula.study.feature_steps import outdated_recordings
from undula.study.locks import holding
from undula.study.progress import Progress
from undula.study.regions import with_drawn_names
from undula.study.retracking import lacking_examples, track_with_examples
from undula.study.stored_analyses import StoredAnalyses, outdated_note, refresh

_MAX_MESSAGES = 30


def _do_not_wait(_: str) -> None:
    raise BlockingIOError


def name_drawn_regions(folder: ResultsFolder) -> None:
    """Make the study's list of regions match those that were drawn, so that each gets columns.

    If another command holds the folder, this is skipped, and the next update does it.
    """
    with suppress(BlockingIOError), holding(folder, _do_not_wait, alone=False):
        settings = folder.read_settings()
        settings.regions = with_drawn_names(settings.regions, folder)
        folder.write_settings(settings)


def mark_outdated(folder: ResultsFolder) -> None:
    """Mark what the edits have outdated. A command that holds the folder does so when it ends."""
    try:
        with suppress(BlockingIOError), holding(folder, _do_not_wait):
            refresh(folder)
    except InputError as error:  # Excel locks a table that it has open
        Progress().warn(error.message)


def update_tables(folder: ResultsFolder, progress: Progress) -> list[InputError]:
    """Measure the edited recordings again. Return the recordings that failed."""
    with holding(folder, progress.warn):
        included = None
        # An edit that is made during one pass is included by another.
        while (edits := folder.edit_stamps()) != included:
            name_drawn_regions(folder)
            failures = list(track_with_examples(folder, progress).values())
            for error in failures:
                progress.failure(error)
            failures += write_report(folder.path, progress=progress).failures
            included = edits
    for command in StoredAnalyses(folder).outdated():
        progress.warn(outdated_note(command))
    return failures


def tables_are_behind(folder: ResultsFolder) -> bool:
    """Return whether any recording was edited since its rows of the tables were made."""
    edited = folder.edit_stamps()
    if not edited:
        return False
    # The latest edit nearly always settles it, without reading every recording.
    return bool(
        outdated_recordings(folder, [max(edited, key=edited.__getitem__)])
        or StoredAnalyses(folder).is_outdated("features")
        or outdated_recordings(folder, edited)
        or lacking_examples(folder)
    )


class Updater(Progress):
    """Runs one update at a time on a thread, and collects its progress for the page."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder, self._start_lock = folder, Lock()
        self._thread: Thread | None = None
        self._messages: list[str] = []
        self._fractions: dict[str, float] = {}
        self._last_check: tuple[tuple, dict[str, Any]] = (), {}
        self._has_failed = False

    @property
    def is_running(self) -> bool:
        """Whether an update is under way."""
        return self._thread is not None and self._thread.is_alive()

    def status(self) -> dict[str, Any]:
        """Return the progress of the update, and what is out of date."""
        is_running, fractions = self.is_running, list(self._fractions.values())
        return {
            "running": is_running,
            "failed": self._has_failed,
            "fraction": sum(fractions) / max(len(fractions), 1),
            "messages": list(dict.fromkeys(self._messages))[:_MAX_MESSAGES],
            **({"behind": True} if is_running else self._out_of_date()),
        }

    def _out_of_date(self) -> dict[str, Any]:
        # Checking reads every recording, so it is repeated only after an edit or a command.
        folder = self._folder
        stamps = folder.edit_stamps(), stamp_of(folder.log)
        checked_stamps, result = self._last_check
        if stamps != checked_stamps:
            # Analyses are named once the tables that they need are up to date.
            is_behind = tables_are_behind(folder)
            outdated = [] if is_behind else StoredAnalyses(folder).outdated()
            result = {"behind": is_behind, "outdated": outdated}
            self._last_check = stamps, result
        return result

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
            self._messages.insert(0, page_text(error))

    def warn(self, text: str) -> None:
        self._messages.append(page_text(text))

    def failure(self, error: InputError) -> None:
        self._messages.insert(0, page_text(error))

    def start(self, activity: str, weights: Mapping[str, float]) -> None:
        self._fractions = dict.fromkeys(weights, 0.0)

    def advance(self, name: str, fraction: float) -> None:
        self._fractions[name] = fraction
