"""What surrounds every command that writes to a results folder: lock, log and provenance."""

import os
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from typing import Any

import undula
from undula.io.stored.provenance import add_to_log, record_command
from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.study.execution.cluster import cluster
from undula.study.locks import holding, lock_on
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import refresh

_LIBRARIES = ("numpy", "numba", "av", "opencv-python-headless", "h5py", "scipy", "pandas")
_EXTRA_LIBRARIES = {"embed": ("torch",)}
_LONGEST_LOGGED = 2000

_journal: ContextVar["_Journal | None"] = ContextVar("journal", default=None)


class _Journal(Progress):
    """Passes messages on, and writes them to the folder's log."""

    def __init__(self, folder: ResultsFolder, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._lines: list[str] = []
        self._is_results_folder = False
        for name in ("compiling", "start", "advance", "finish"):
            setattr(self, name, getattr(progress, name))

    def write(self, kind: str, text: str) -> None:
        """Add a line, or hold it until the folder is known to be a results folder."""
        self._lines.append(f"{time.strftime('%Y-%m-%d %H:%M:%S%z')} {os.getpid()} {kind}: {text}")
        self._is_results_folder = self._is_results_folder or is_results_folder(self._folder.path)
        if self._is_results_folder:
            lines, self._lines = self._lines, []
            with suppress(OSError):  # a full disk is reported where results are written
                add_to_log(self._folder.log, lines)

    def note(self, text: str) -> None:
        self.write("note", text)
        self._progress.note(text)

    def warn(self, text: str) -> None:
        self.write("warning", text)
        self._progress.warn(text)

    def failure(self, error: InputError) -> None:
        self.write("error", error.message)
        self._progress.failure(error)


def log(kind: str, text: str) -> None:
    """Add a line to the log of the command that is running, without showing it."""
    if journal := _journal.get():
        journal.write(kind, text)


@contextmanager
def journalled(
    command: str,
    options: Any,
    *,
    source: Any = None,
    output: PathLike | None = None,
    shares_tracking: bool = False,
) -> Iterator[Progress]:
    """Lock a command's results folders, log its messages, and record its options.

    On leaving, whatever the command has made outdated is marked as such.

    Parameters
    ----------
    options
        The command's `Options`. Their ``progress`` and ``cluster`` are used, if there are any.
    source, output
        What is read, which is locked if it is a results folder, and the folder to write to.
    shares_tracking
        Other runs may track in the folder at the same time.

    Yields
    ------
    Progress
        For the command to report to.
    """
    given = vars(options) | {"progress": None}
    progress = options.progress or Progress()
    folders = _folders(source, output)
    record = {"options": _plain(given), "versions": _versions(command)}
    with ExitStack() as stack:
        stack.enter_context(cluster(given.get("cluster"), jobs=given.get("jobs")))
        if folders and _journal.get() is None:
            progress = stack.enter_context(_logged(folders[-1], progress, command, record))
        # With a fixed order, two commands cannot deadlock.
        for folder in sorted(folders, key=lambda folder: folder.path):
            is_outermost = lock_on(folder) is None
            stack.enter_context(holding(folder, progress.note, alone=not shares_tracking))
            if is_outermost:
                stack.callback(_warn_of_new_edits, folder, progress)
            stack.callback(_refresh, folder, progress)
        yield progress
        if folders and is_results_folder(folders[-1].path):
            record_command(folders[-1].provenance, command, record)


def _warn_of_new_edits(folder: ResultsFolder, progress: Progress) -> None:
    lock = lock_on(folder)
    if lock and lock.has_new_edits():
        progress.warn("Recordings were edited meanwhile. Run this again to include the edits.")


def _refresh(folder: ResultsFolder, progress: Progress) -> None:
    lock = lock_on(folder)
    if lock and lock.is_alone and is_results_folder(folder.path):
        try:
            refresh(folder)
        except InputError as error:  # Excel locks a table that it has open
            progress.warn(error.message)


def _folders(source: Any, output: PathLike | None) -> list[ResultsFolder]:
    """Return the results folder that is read, if any, and then the one that is written."""
    if isinstance(source, Results):
        source = source.path
    folders = []
    if isinstance(source, str | os.PathLike) and is_results_folder(ResultsFolder(source).path):
        folders.append(ResultsFolder(source))
    if output is not None:
        folders.append(ResultsFolder(output))
    return folders


@contextmanager
def _logged(
    folder: ResultsFolder, progress: Progress, name: str, record: dict[str, Any]
) -> Iterator[Progress]:
    journal = _Journal(folder, progress)
    token = _journal.set(journal)
    journal.write("start", f"{name} on {platform.node()}, {record['options']}"[:_LONGEST_LOGGED])
    journal.write("versions", ", ".join(map(" ".join, record["versions"].items())))
    try:
        yield journal
    except BaseException as error:
        reason = error.message if isinstance(error, UndulaError) else str(error)
        journal.write("stopped", f"{name}: {reason or type(error).__name__}")
        raise
    else:
        journal.write("end", name)
    finally:
        _journal.reset(token)


@cache
def _versions(command: str) -> dict[str, str]:
    versions = {"undula": undula.__version__, "python": platform.python_version()}
    for library in (*_LIBRARIES, *_EXTRA_LIBRARIES.get(command, ())):
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _plain(value: Any) -> Any:
    """Return an option as TOML can hold it. Of data, only the kind is kept."""
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.item() if getattr(value, "shape", None) == () else f"<{type(value).__name__}>"
