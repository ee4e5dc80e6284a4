"""Live runs in a results folder: their names, files, locks and entries."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from filelock import FileLock, Timeout

import undula
from undula.io.atomic import unwritable
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.live import read_live
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.live.table import has_rows_of
from undula.model.errors import InputError, UndulaError
from undula.model.recording import Recording
from undula.study.identity import is_unchanged
from undula.study.labelling import sheet_in_force
from undula.study.locks import holding

_UNFINISHED = "this live run has not been analysed yet"
# Another command holds a run's lock for a moment to see whether it is free.
_LOCK_WAIT_S = 0.5


def run_path(folder: ResultsFolder, name: str) -> Path:
    """Return the file of a run. It is raw data, so it is kept apart from ``recordings``."""
    return folder.path / "live" / f"{name}{LIVE_SUFFIX}"


def new_name(folder: ResultsFolder, name: str | None, labels: Mapping[str, str]) -> str:
    """Return a name that the folder has never had, in any letter case.

    A deleted run leaves rows in the sheet and in ``live.csv``, which a new run must not inherit.
    """
    paths = [*folder.recordings.glob("*"), *(folder.path / "live").glob("*")]
    taken = {each.casefold() for path in paths for each in (path.name, path.stem)}
    sheet = sheet_in_force(folder, folder.read_settings(may_be_new=True), None)
    rows = sheet.entries if sheet else []
    listed = {PurePosixPath(row.file).stem.casefold(): row for row in rows}

    def is_used(each: str) -> bool:
        return each.casefold() in taken or has_rows_of(folder.path / "live.csv", each)

    if name is None:
        names = (f"worm_{number:03}" for number in itertools.count(1))
        return next(each for each in names if each not in listed and not is_used(each))
    if is_used(name):
        raise UndulaError(f"{folder.given} has had a run {name!r} already. Give another --name.")
    # The sheet may have a row for the run already, if that agrees with the labels given now.
    row = listed.get(name.casefold())
    if sheet and row and labels.items() - row.labels.items():
        raise UndulaError(
            f"Row {row.line} of {sheet.path} gives {name!r} other labels. Correct that row, give "
            "no labels, or give another --name."
        )
    return name


def _lock_path(folder: ResultsFolder, name: str) -> Path:
    return folder.path / ".locks" / f"live-{name}"


def _active_runs(folder: ResultsFolder) -> set[str]:
    """Return the names of the runs that are being recorded now."""
    names = set()
    for path in _lock_path(folder, "").parent.glob(_lock_path(folder, "*").name):
        try:
            FileLock(path).acquire(blocking=False).lock.release()
        except Timeout:
            names.add(path.name.partition("-")[2])
    return names


def check_idle(folder: ResultsFolder, own: str = "") -> None:
    """Refuse a second run at the same time, whose rows would be mixed with those of the first."""
    if others := _active_runs(folder) - {own}:
        cause = f"{min(others)} is being recorded into it now"
        raise InputError(folder.given, cause, "Wait for that run, or give each rig its own -o")


@contextmanager
def running(folder: ResultsFolder, name: str) -> Iterator[None]:
    """Lock a run while it is being recorded. Other commands can use the folder meanwhile."""
    lock = FileLock(path := _lock_path(folder, name))
    try:
        lock.acquire(timeout=_LOCK_WAIT_S)
    except Timeout:
        check_idle(folder)
        lock.acquire()
    except OSError as error:
        raise unwritable(folder.given, error) from error
    try:
        check_idle(folder, name)
        if run_path(folder, name).exists():
            raise InputError(folder.given, f"another run was just named {name}", "Start again")
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


def register(
    folder: ResultsFolder, name: str, labels: dict[str, str], stimuli: Sequence[tuple[float, float]]
) -> None:
    """Add a starting run to the folder, so that its labels are kept if the process is killed.

    It does not wait for the folder's lock, since no other command knows this entry yet.
    """
    if not folder.settings.exists():
        with holding(folder, alone=False):
            settings = folder.read_settings(may_be_new=True)
            folder.write_settings(replace(settings, undula_version=undula.__version__))
    recording = Recording(id=name, source=str(run_path(folder, name)), labels=labels)
    recording = _with_stimuli(recording, stimuli)
    remedy = f'Once it has ended, run `undula live --finish -o "{folder.given}"`'
    folder.write_entry(
        Entry(recording=recording, status="failed", cause=_UNFINISHED, remedy=remedy)
    )


def untracked_runs(folder: ResultsFolder) -> list[Entry]:
    """Return the ended runs that have no tracks, or have grown since they were tracked."""
    # In this order, a run that starts meanwhile is not mistaken for a killed one.
    entries, active = folder.read_entries(), _active_runs(folder)
    return [entry for entry in entries if entry.id not in active and _needs_tracking(entry)]


def _needs_tracking(entry: Entry) -> bool:
    return (
        entry.source.suffix == LIVE_SUFFIX
        and entry.source.exists()
        and (entry.status != "done" or not is_unchanged(entry))
    )


def store_actual_stimuli(folder: ResultsFolder, entry: Entry) -> None:
    """Replace a run's planned stimuli by the times at which its light was on."""
    try:
        rows = read_live(entry.source, rows_only=True).rows
    except InputError:
        return  # tracking reports the error
    # The light is switched while the previous frame is processed.
    edges = np.flatnonzero(np.diff(rows["light"], prepend=False, append=False)) - 1
    spans = rows["time_s"][edges.clip(0)].round(3).reshape(-1, 2).tolist()
    entry.recording = _with_stimuli(entry.recording, [(a, b) for a, b in spans if a < b])
    folder.write_entry(entry)


def _with_stimuli(recording: Recording, spans: Sequence[tuple[float, float]]) -> Recording:
    labels = {name: text for name, text in recording.labels.items() if name != "stimuli"}
    if spans:
        labels["stimuli"] = " ".join(f"{start:.10g}-{end:.10g}" for start, end in spans)
    return replace(recording, labels=labels, stimuli=tuple(spans))
