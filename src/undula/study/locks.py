"""Locks that keep commands from working in one results folder at the same time.

A command holds the folder's lock from start to end. Only tracking is shared: a run then gives
that lock back, holds one of its own to show that it is at work, and claims each recording as it
comes to it. The system releases every lock when its process ends, however that happens.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from undula.io.atomic import unwritable
from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.model.folders import can_write_in

_POLL_S = 0.2

_held: ContextVar[tuple["FolderLock", ...]] = ContextVar("held", default=())


class FolderLock:
    """One command's lock on a folder."""

    def __init__(self, folder: ResultsFolder, on_wait: Callable[[str], None]) -> None:
        self.folder, self._on_wait, self._has_reported_wait = folder, on_wait, False
        self._lock_folder = folder.path / ".locks"
        self._lock = FileLock(self._lock_folder / "folder")
        self.is_alone = False
        self._edit_stamps: object = None

    def watch_edits(self) -> None:
        """Note the state of the edits, which a viewer writes without this lock."""
        self._edit_stamps = self.folder.edit_stamps()

    def has_new_edits(self) -> bool:
        """Return whether any recording was edited since `watch_edits`."""
        return self._edit_stamps not in (None, self.folder.edit_stamps())

    def _try(self, lock: BaseFileLock, *, wait: bool = False) -> bool:
        try:
            lock.acquire(blocking=wait, poll_interval=_POLL_S)
        except Timeout:
            return False
        except OSError as error:
            raise unwritable(self.folder.given, error) from error
        return True

    def _wait_for(self, lock: BaseFileLock) -> None:
        if self._try(lock):
            return
        if not self._has_reported_wait:
            self._on_wait(f"Waiting for another command that is at work in {self.folder.given}.")
        self._has_reported_wait = True
        self._try(lock, wait=True)

    def other_runs(self) -> list[Path]:
        """Return the locks of the other runs that are tracking now."""
        held = []
        for path in self._lock_folder.glob("tracking-*"):
            if self._try(lock := FileLock(path)):
                _discard(lock)
            else:
                held.append(path)
        return held

    def wait_until_alone(self) -> bool:
        """Wait until no other run is tracking. Return whether there was one."""
        has_waited = False
        while not self.is_alone and (other_runs := self.other_runs()):
            # They need the folder's lock to finish, and more runs may start them meanwhile.
            self._lock.release()
            self._wait_for(other := FileLock(other_runs[0]))
            other.release()
            self._wait_for(self._lock)
            has_waited = True
        if not self.is_alone and is_results_folder(self.folder.path):
            self.folder.clear_leftovers()
            for path in self._lock_folder.glob("recording-*"):
                _discard(FileLock(path))
        self.is_alone = True
        return has_waited

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Let other runs in. Within this block, write only to recordings that are claimed."""
        self._try(presence := FileLock(self._lock_folder / f"tracking-{secrets.token_hex(8)}"))
        self.is_alone = False
        self._lock.release()
        try:
            yield
        finally:
            presence.release()
        self._try(self._lock, wait=True)

    def claim(self, id: str, *, wait: bool = False) -> BaseFileLock | None:
        """Return the lock on a recording, to be released; None if another run has it."""
        lock = FileLock(self._lock_folder / f"recording-{id}")
        return lock if self._try(lock, wait=wait) else None

    @contextmanager
    def _acquired(self) -> Iterator[None]:
        made = [
            path for path in (self._lock_folder, *self._lock_folder.parents) if not path.exists()
        ]
        self._wait_for(self._lock)
        token = _held.set((*_held.get(), self))
        try:
            yield
        finally:
            _held.reset(token)
            if is_results_folder(self.folder.path):
                self._lock.release()
            else:  # a command that was refused leaves nothing behind
                _discard(self._lock)
                with suppress(OSError):
                    for path in made:
                        path.rmdir()


def _discard(lock: BaseFileLock) -> None:
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()


def lock_on(folder: ResultsFolder) -> FolderLock | None:
    """Return the caller's lock on a folder, if it has one."""
    return next((lock for lock in _held.get() if lock.folder.path == folder.path), None)


@contextmanager
def holding(
    folder: ResultsFolder, on_wait: Callable[[str], None] = lambda _: None, *, alone: bool = True
) -> Iterator[None]:
    """Keep other commands out of a folder. A thread that holds it already goes straight on.

    Parameters
    ----------
    on_wait
        Called with a message if there is a wait.
    alone
        Also wait for runs that are tracking. Without that, only add to the folder.
    """
    existing = next(path for path in (folder.path, *folder.path.parents) if os.path.exists(path))  # noqa: PTH110
    if lock_on(folder) or not can_write_in(existing):
        yield  # where nothing can be written, nothing can be lost
        return
    lock = FolderLock(folder, on_wait)
    with lock._acquired():
        if alone:
            lock.wait_until_alone()
        yield
