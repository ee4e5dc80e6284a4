"""What surrounds every command that writes to a results folder: its turn, its log, its record."""

import inspect
import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from importlib import metadata
from typing import Any, TypeVar, cast

import undula
from undula.io.stored.provenance import add_to_log, record_command
from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.model.errors import InputError
from undula.study.locks import holding
from undula.study.progress import Progress
from undula.study.results import Results

Function = TypeVar("Function", bound=Callable)

_LIBRARIES = ("numpy", "numba", "av", "opencv-python-headless", "h5py", "scipy", "pandas")
_FURTHER = {"embed": ("torch",)}
_LONGEST_LOGGED = 2000

_journal: ContextVar["_Journal | None"] = ContextVar("journal", default=None)


class _Journal(Progress):
    """Passes news on, and keeps its words in the folder's log."""

    def __init__(self, folder: ResultsFolder, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._lines: list[str] = []
        self._is_ours = False
        for name in ("compiling", "start", "advance", "finish"):
            setattr(self, name, getattr(progress, name))

    def write(self, kind: str, text: str) -> None:
        """Add a line, or keep it back until the folder is known to be one of results."""
        self._lines.append(f"{time.strftime('%Y-%m-%d %H:%M:%S%z')} {os.getpid()} {kind}: {text}")
        self._is_ours = self._is_ours or is_results_folder(self._folder.path)
        if self._is_ours:
            lines, self._lines = self._lines, []
            with suppress(OSError):  # a full disk is told of where results are written
                add_to_log(self._folder.log, lines)

    def note(self, text: str) -> None:
        self.write("note", text)
        self._progress.note(text)

    def doubt(self, text: str) -> None:
        self.write("doubt", text)
        self._progress.doubt(text)

    def failure(self, error: InputError) -> None:
        self.write("error", str(error))
        self._progress.failure(error)


def log(kind: str, text: str) -> None:
    """Add a line to the log of the command that is running, without showing it."""
    if journal := _journal.get():
        journal.write(kind, text)


def command(name: str, *, tracks: bool = False) -> Callable[[Function], Function]:
    """Make a public function wait for its turn at its folders, and log and record it.

    It must take `progress`. It writes to its `output`, or else to the results folder that is its
    first argument.

    Parameters
    ----------
    tracks
        Its first argument names recordings, and it can share their tracking with other runs.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            call = signature.bind(*arguments, **keywords)
            call.apply_defaults()
            given = call.arguments
            folders = _folders(None if tracks else next(iter(given.values())), given.get("output"))
            if not folders:
                return function(*arguments, **keywords)
            options = dict(zip(given, call.args, strict=False)) | call.kwargs | {"progress": None}
            record = {"options": _plain(options), "versions": _versions(name)}
            with ExitStack() as ending:
                progress = given["progress"] = given["progress"] or Progress()
                if _journal.get() is None:
                    journal = _logged(folders[-1], progress, name, record)
                    given["progress"] = ending.enter_context(journal)
                for folder in sorted(folders, key=lambda each: each.path):  # so none can deadlock
                    ending.enter_context(holding(folder, progress.note, alone=not tracks))
                result = function(*call.args, **call.kwargs)
                if is_results_folder(folders[-1].path):
                    record_command(folders[-1].provenance, name, record)
                return result

        return cast("Function", guarded)

    return decorate


def _folders(source: Any, output: Any) -> list[ResultsFolder]:
    """Return the results folder that is read, if any, and then the one that is written."""
    source = source.path if isinstance(source, Results) else source
    read = ResultsFolder(source) if isinstance(source, str | os.PathLike) else None
    folders = [read] if read and is_results_folder(read.path) else []
    return folders if output is None else [*folders, ResultsFolder(output)]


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
        journal.write("stopped", f"{name}: {str(error) or type(error).__name__}")
        raise
    else:
        journal.write("end", name)
    finally:
        _journal.reset(token)


@cache
def _versions(command: str) -> dict[str, str]:
    versions = {"undula": undula.__version__, "python": platform.python_version()}
    for library in (*_LIBRARIES, *_FURTHER.get(command, ())):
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
