"""Download recordings of the Open Worm Movement Database, and write their study sheet."""

import shutil
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from undula.commands.fetch.search import Selection, sheet_labels, size_text
from undula.io.database.connection import Connection, Unreachable
from undula.io.database.download import download, has_checksum, partial_of, size_of
from undula.io.database.records import Record, RemoteFile
from undula.io.tabular.sheet import read_sheet, write_sheet
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, PathLike, option, takes
from undula.model.wording import counted, some_of
from undula.study.options import ProgressOptions
from undula.study.progress import Progress

_MAX_CONNECTIONS = 8
_FAILURES_TO_GIVE_UP = 5


class NeedsConsent(UndulaError):
    """The download is larger than the caller allowed. Nothing was downloaded."""

    def __init__(self, size_bytes: int) -> None:
        self.size = size_text(size_bytes)
        super().__init__(
            f"That would download {self.size}. Allow it with --max-gb or `undula fetch --yes`, "
            "or take less with --tracks-only or --per-strain."
        )


@dataclass(frozen=True, repr=False)
class Fetched:
    """The selection's files that are now on the disk, their sheet, and what failed."""

    files: list[Path]
    sheet: Path
    failures: list[InputError] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = counted(len(self.files), "file"), counted(len(self.failures), "failure")
        return f"<Fetched: {', '.join(counts)}; sheet {self.sheet}>"


@dataclass(eq=False)
class _Item:
    record: Record
    file: RemoteFile
    target: Path
    is_complete: bool = False
    size: int = 0

    def set_size(self, size: int) -> None:
        self.size = size


@dataclass(frozen=True)
class FetchOptions(ProgressOptions):
    """The options of `fetch`."""

    selection: Selection = option(REQUIRED, "What `search_database` found.", python_only=True)
    output: PathLike = option(REQUIRED, "The folder to download to.", python_only=True)
    _: KW_ONLY
    tracks_only: bool = option(False, "Take the database's midlines, and not its large videos.")
    max_gb: float | None = option(1.0, "Download up to this much unasked, and refuse more.", low=0)
    verify: bool = option(
        False, "Check the files from earlier runs, and replace those with a wrong checksum."
    )
    jobs: int | None = option(None, "Files to download at once: 3 by default, 8 at most.", low=1)
    token: str | None = option(None, "An access token for Zenodo.", python_only=True)


@takes(FetchOptions)
def fetch(options: FetchOptions) -> Fetched:
    """Download what `search_database` found. Complete files are kept, and partial ones resumed.

    Returns
    -------
    Fetched
        The ``files``, the study ``sheet`` that labels them, and any ``failures``.

    Raises
    ------
    NeedsConsent
        If more than `max_gb` remains to be downloaded. ``max_gb=None`` allows any size.

    Examples
    --------
    >>> found = undula.search_database(strains=["N2", "DA609"], per_strain=5)  # doctest: +SKIP
    >>> sheet = undula.fetch(found, "data", tracks_only=True).sheet  # doctest: +SKIP
    >>> undula.run([], "results", sheet=sheet, control="N2")  # doctest: +SKIP
    """
    progress, folder = options.progress or Progress(), Path(options.output).expanduser()
    selection, tracks_only, verify = options.selection, options.tracks_only, options.verify
    kind = "tracks" if tracks_only else "videos"
    sheet = folder / f"study_{kind}.csv"
    items = _items(selection, folder / kind, tracks_only, progress)
    for item in items:
        item.is_complete = size_of(item.target) == item.file.size
        if verify and item.is_complete and not has_checksum(item.target, item.file):
            progress.warn(f"{item.target} does not have the published checksum.")
            item.is_complete = False
    # Downloads never leave such a file, so it may hold a person's or another program's work.
    altered = {item for item in items if not (verify or item.is_complete) and size_of(item.target)}
    due = [item for item in items if not (item.is_complete or item in altered)]
    _check_room(due, folder, options.max_gb)
    if here := sum(item.is_complete for item in items):
        progress.note(f"Already here: {here:,} of {counted(len(items), 'file')}.")
    cause = "it has another size than the database's file, and was left as it is"
    failures = [
        InputError(item.target, cause, "To replace it, give --verify")
        for item in items
        if item in altered
    ]
    for error in failures:
        progress.failure(error)
    notes: deque[str] = deque()
    connection = Connection(selection.server, token=options.token, on_wait=notes.append)
    with connection.session, _locked(folder / kind):
        _listed(sheet)  # a sheet that cannot be added to is refused before the long wait
        try:
            threads = min(options.jobs or 3, _MAX_CONNECTIONS)
            failures += _download_all(connection, due, threads, notes, progress)
        finally:
            _add_rows(sheet, [item for item in items if item.is_complete])
    return Fetched([item.target for item in items if item.is_complete], sheet, failures)


def _items(
    selection: Selection, folder: Path, tracks_only: bool, progress: Progress
) -> list[_Item]:
    files = [(record, record.file(tracks_only=tracks_only)) for record in selection.records]
    if lacking := [str(record.id) for record, file in files if not file]:
        progress.warn(f"These records have no {folder.name}: {some_of(lacking)}.")
    items = [_Item(each, file, folder / each.file_name(file)) for each, file in files if file]
    if not items:
        raise UndulaError("There is nothing to download. Check the names, or ask for less.")
    return items


def _check_room(due: list[_Item], folder: Path, max_gb: float | None) -> None:
    size = sum(max(each.file.size - size_of(partial_of(each.target, each.file)), 0) for each in due)
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(existing, "it is a file", "Give a folder as -o")
    free = shutil.disk_usage(existing).free
    if size > free:
        cause = f"it has {size_text(free)} free, and the download needs {size_text(size)}"
        remedy = "Take less with --tracks-only or --per-strain, or make room"
        raise InputError(folder, cause, remedy)
    if max_gb is not None and size > max_gb * 1e9:
        raise NeedsConsent(size)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", blocking=False):
            yield
    except Timeout:
        raise InputError(folder, "another fetch is writing to it", "Wait for that to end") from None


def _download_all(
    connection: Connection, due: list[_Item], threads: int, notes: deque[str], progress: Progress
) -> list[InputError]:
    if not due:
        return []
    failures: list[InputError] = []
    waiting, unreachable = deque(due), 0
    running: dict[Future[None], _Item] = {}

    def download_item(item: _Item) -> None:
        try:
            download(connection, item.record.id, item.file, item.target, item.set_size)
        except OSError as error:
            cause = f"it cannot be written ({error.strerror})"
            remedy = "Check the folder's permissions and free space, then give the command again"
            raise UndulaError(f"{item.target}: {cause}. {remedy}.") from None
        item.is_complete = True

    progress.start("Downloading", {item.target.name: item.file.size for item in due})
    pool = ThreadPoolExecutor(threads)
    try:
        while running or (waiting and unreachable < _FAILURES_TO_GIVE_UP):
            while waiting and len(running) < threads and unreachable < _FAILURES_TO_GIVE_UP:
                item = waiting.popleft()
                running[pool.submit(download_item, item)] = item
            done = wait(running, timeout=0.25, return_when=FIRST_COMPLETED).done
            while notes:
                progress.note(notes.popleft())
            for future, item in running.items():
                fraction = 1 if future in done else min(item.size / item.file.size, 0.99)
                progress.advance(item.target.name, fraction)
            for future in done:
                del running[future]
                try:
                    future.result()
                    unreachable = 0
                except InputError as error:
                    if isinstance(error, Unreachable):
                        unreachable += 1
                    failures.append(error)
                    progress.failure(error)
    finally:
        connection.stop.set()
        pool.shutdown()
        progress.finish()
    if waiting:
        cause = f"it keeps failing, so {counted(len(waiting), 'more file')} had to wait"
        failures.append(InputError(connection.server, cause, "Give the same command again later"))
        progress.failure(failures[-1])
    return failures


def _listed(sheet: Path) -> set[Path]:
    return {row.path(sheet) for row in read_sheet(sheet).entries} if sheet.exists() else set()


def _add_rows(sheet: Path, items: list[_Item]) -> None:
    """Add the files that the sheet lacks, and leave what is in it as the user made it."""
    listed = _listed(sheet)
    rows = [
        {"file": item.target.relative_to(sheet.parent).as_posix()} | sheet_labels(item.record)
        for item in items
        if item.target.resolve() not in listed
    ]
    if rows:
        write_sheet(sheet, rows, append=sheet.exists())
