"""Commands take turns at a results folder.

A command holds the folder's lock from start to end. Only tracking is shared: a run then gives
that lock back, holds one of its own to show that it is at work, and claims each recording as it
comes to it. The system lifts every lock when its process ends, however that happens.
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

_POLL_S = 0.2

_turns: ContextVar[tuple["Turn", ...]] = ContextVar("turns", default=())


class Turn:
    """One command's hold on a folder."""

    def __init__(self, folder: ResultsFolder, tell: Callable[[str], None]) -> None:
        self.folder, self._tell, self._has_told = folder, tell, False
        self._place = folder.path / ".locks"
        self._lock = FileLock(self._place / "folder")
        self.is_alone = False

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
        if not self._has_told:
            self._tell(f"Waiting for another command that is at work in {self.folder.given}.")
        self._has_told = True
        self._try(lock, wait=True)

    def others(self) -> list[Path]:
        """Return the locks of the other runs that are tracking now."""
        held = []
        for path in self._place.glob("tracking-*"):
            if self._try(lock := FileLock(path)):
                _discard(lock)
            else:
                held.append(path)
        return held

    def be_alone(self) -> bool:
        """Wait until no other run is tracking. Return whether there was one."""
        has_waited = False
        while not self.is_alone and (others := self.others()):
            # They need the folder's lock to finish, and others may join them meanwhile.
            self._lock.release()
            self._wait_for(other := FileLock(others[0]))
            other.release()
            self._wait_for(self._lock)
            has_waited = True
        if not self.is_alone and is_results_folder(self.folder.path):
            self.folder.clear_leftovers()
            for path in self._place.glob("recording-*"):
                _discard(FileLock(path))
        self.is_alone = True
        return has_waited

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Let other runs in. Within this block, write only to recordings that are claimed."""
        self._try(presence := FileLock(self._place / f"tracking-{secrets.token_hex(8)}"))
        self.is_alone = False
        self._lock.release()
        try:
            yield
        finally:
            presence.release()
        self._try(self._lock, wait=True)

    def claim(self, id: str, *, wait: bool = False) -> BaseFileLock | None:
        """Return the lock on a recording, to be released; None if another run has it."""
        lock = FileLock(self._place / f"recording-{id}")
        return lock if self._try(lock, wait=wait) else None

    @contextmanager
    def _taken(self) -> Iterator[None]:
        made = [path for path in (self._place, *self._place.parents) if not path.exists()]
        self._wait_for(self._lock)
        token = _turns.set((*_turns.get(), self))
        try:
            yield
        finally:
            _turns.reset(token)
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


def turn_at(folder: ResultsFolder) -> Turn | None:
    """Return the caller's hold on a folder, if it has one."""
    return next((turn for turn in _turns.get() if turn.folder.path == folder.path), None)


@contextmanager
def holding(
    folder: ResultsFolder, tell: Callable[[str], None] = lambda _: None, *, alone: bool = True
) -> Iterator[None]:
    """Keep other commands out of a folder. A thread that holds it already goes straight on.

    Parameters
    ----------
    tell
        Takes a sentence if there is a wait.
    alone
        Also wait for runs that are tracking. Without that, only add to the folder.
    """
    existing = next(path for path in (folder.path, *folder.path.parents) if os.path.exists(path))  # noqa: PTH110
    if turn_at(folder) or not (existing.is_dir() and os.access(existing, os.W_OK)):
        yield  # where nothing can be written, nothing can be lost
        return
    turn = Turn(folder, tell)
    with turn._taken():
        if alone:
            turn.be_alone()
        yield
