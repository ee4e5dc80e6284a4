"""The little that the app remembers, and that the sheet and the results do not say.

All of it may be lost without harm, so a file that is damaged or cannot be written is passed over.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any

import orjson
from platformdirs import user_state_path

from undula.app.forms import Values
from undula.app.tasks import Task
from undula.io.atomic import write_bytes
from undula.model.errors import InputError

_MAX_RECENT = 8

_lock = RLock()


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(orjson.loads(path.read_bytes()))
    return {}


def _write(path: Path, content: dict[str, Any]) -> None:
    with suppress(InputError, orjson.JSONEncodeError):
        write_bytes(path, orjson.dumps(content))


def _recent_path() -> Path:
    return user_state_path("undula", appauthor=False) / "recent.json"


def recent_studies() -> dict[str, str]:
    """Return the folders that this user opened, the latest first, with the step last seen."""
    return _read(_recent_path())


def remember_study(folder: Path, step: str) -> None:
    """Put a folder first among the recent ones."""
    with _lock:
        others = [each for each in recent_studies().items() if each[0] != str(folder)]
        _write(_recent_path(), dict([(str(folder), step), *others][:_MAX_RECENT]))


class StudyMemory:
    """``.app.json`` in a results folder.

    Attributes
    ----------
    drafts
        By command, the values of a form with which it has not finished yet.
    tasks
        The last task of each command.
    previewed
        Hashes of the last preview's file, and of each thing that it was made from.
    """

    def __init__(self, results: Path) -> None:
        self._path = results / ".app.json"
        self.drafts: dict[str, Values] = {}
        self.tasks: dict[str, Task] = {}
        self.previewed: dict[str, str] = {}
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            stored = _read(self._path)
            self.drafts = {name: dict(values) for name, values in stored["drafts"].items()}
            for name, fields in stored["tasks"].items():
                task = Task(**fields)
                is_cut_off = task.outcome == "running"
                self.tasks[name] = replace(task, outcome="interrupted") if is_cut_off else task
            self.previewed = dict(stored["previewed"])

    def save(self) -> None:
        """Write the file."""
        with _lock:
            content = {"drafts": self.drafts, "tasks": self.tasks, "previewed": self.previewed}
            _write(self._path, content)
