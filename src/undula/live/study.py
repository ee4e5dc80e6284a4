"""Live runs as recordings of a results folder, and the means of each strain."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock, Timeout

import undula
from undula import features
from undula.commands.run import track, write_report
from undula.io.atomic import unwritable
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.live import read_live
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.tabular.cells import unguard
from undula.io.tabular.column_tables import write_columns
from undula.live.section import strain_section
from undula.model.errors import InputError, UndulaError
from undula.model.recording import Recording
from undula.study.identity import is_unchanged
from undula.study.journal import command
from undula.study.locks import holding
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import publish

if TYPE_CHECKING:
    import pandas as pd

MEASURES = (
    "moving_speed_per_area",
    "sinusoidal_amplitude_per_area",
    "moving_speed_mean",
    "sinusoidal_amplitude_mean",
)
_STATISTICS = ("mean", "sem", "normalised_mean", "normalised_sem")
_UNFINISHED = "this live run has not been analysed yet"
# Another command holds a run's lock for a moment to see whether it is free.
_LOCK_WAIT_S = 0.5


def run_path(folder: ResultsFolder, name: str) -> Path:
    """Return the file of a run. It is not under ``recordings``, all of which can be made again."""
    return folder.path / "live" / f"{name}{LIVE_SUFFIX}"


def _lock_path(folder: ResultsFolder, name: str) -> Path:
    return folder.path / ".locks" / f"live-{name}"


def _under_way(folder: ResultsFolder) -> set[str]:
    """Return the names of the runs that are being recorded now."""
    names = set()
    for path in _lock_path(folder, "").parent.glob(_lock_path(folder, "*").name):
        try:
            FileLock(path).acquire(blocking=False).lock.release()
        except Timeout:
            names.add(path.name.partition("-")[2])
    return names


def check_idle(folder: ResultsFolder, own: str = "") -> None:
    """Refuse a second run at the same time, whose rows would cut into those of the first."""
    if others := _under_way(folder) - {own}:
        cause = f"{min(others)} is being recorded into it now"
        raise InputError(folder.given, cause, "Wait for that run, or give each rig its own -o")


@contextmanager
def running(folder: ResultsFolder, name: str) -> Iterator[None]:
    """Show that a run is being recorded. Other commands can use the folder meanwhile."""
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
            raise InputError(folder.given, f"another run has just become {name}", "Start again")
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


def register(
    folder: ResultsFolder, name: str, labels: dict[str, str], stimuli: Sequence[tuple[float, float]]
) -> None:
    """Enter a run that is starting, so that its labels outlast a kill.

    A worm will not wait for the folder's lock, and no other command knows this entry yet.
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


class _Quiet(Progress):
    """Passes on compilation and the progress of jobs, and no words."""

    def __init__(self, progress: Progress) -> None:
        for name in ("compiling", "start", "advance", "finish"):
            setattr(self, name, getattr(progress, name))

    def note(self, text: str) -> None:
        pass

    doubt = note

    def failure(self, error: InputError) -> None:
        pass


@command("live")
def finish(
    output: str | os.PathLike[str],
    *,
    control: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Results:
    """Analyse the runs that were killed or left for later, and write the tables and the report.

    It also writes ``tables/strain_means.csv``, for a folder of recorded video too.

    Examples
    --------
    >>> from undula import live
    >>> live.finish("results").features["moving_speed_mean"]  # doctest: +SKIP
    """
    folder, progress = ResultsFolder(output), progress or Progress()
    folder.read_settings()
    # In this order, so that a run which starts meanwhile is not taken for a killed one.
    entries, under_way = folder.read_entries(), _under_way(folder)
    runs = [entry for entry in entries if entry.id not in under_way and _is_due(entry)]
    for entry in runs:
        _note_pulses(folder, entry)
    if runs:
        track([entry.source for entry in runs], output, jobs=jobs, progress=_Quiet(progress))
    results = write_report(output, control=control, jobs=jobs, progress=progress)
    _write_strain_means(folder, results, progress)
    return results


def _is_due(entry: Entry) -> bool:
    """Return whether this is a run without tracks, or one that has grown since it got them."""
    return (
        entry.source.suffix == LIVE_SUFFIX
        and entry.source.exists()
        and (entry.status != "done" or not is_unchanged(entry))
    )


def _note_pulses(folder: ResultsFolder, entry: Entry) -> None:
    """Give a run the times at which its light was truly on as its stimuli."""
    try:
        rows = read_live(entry.source, rows_only=True).rows
    except InputError:
        return  # tracking it says so
    # The light is switched while the frame before is handled.
    edges = np.flatnonzero(np.diff(rows["light"], prepend=False, append=False)) - 1
    spans = rows["time_s"][edges.clip(0)].round(3).reshape(-1, 2).tolist()
    entry.recording = _with_stimuli(entry.recording, [(a, b) for a, b in spans if a < b])
    folder.write_entry(entry)


def _with_stimuli(recording: Recording, spans: Sequence[tuple[float, float]]) -> Recording:
    labels = {name: text for name, text in recording.labels.items() if name != "stimuli"}
    if spans:
        labels["stimuli"] = " ".join(f"{start:.10g}-{end:.10g}" for start, end in spans)
    return replace(recording, labels=labels, stimuli=tuple(spans))


def _write_strain_means(folder: ResultsFolder, results: Results, progress: Progress) -> None:
    from undula.stats.design_reading import read_design
    from undula.stats.grouping import codes, means_by

    path = folder.table("strain_means")
    profiles = results.profiles if results.recordings else None
    names = [name for name in MEASURES if profiles and name in profiles.units]
    if profiles is None or not names or profiles.labels["length_unit"].nunique() > 1:
        path.unlink(missing_ok=True)
        if profiles is not None:
            why = "their features are not in the set" if not names else "only some have a scale"
            progress.doubt(f"The strains' speed and amplitude are not compared: {why}.")
        return
    labels = profiles.labels
    labels = labels.assign(strain=labels.get("strain", ""))
    # An animal that was followed twice counts once, and so does a plate of a single strain.
    try:
        design = read_design(labels, "strain", profiles.values.to_numpy(float))
    except UndulaError as error:
        path.unlink(missing_ok=True)
        progress.doubt(f"The strains' speed and amplitude are not compared. {error}")
        return
    for text in design.notes:
        progress.note(text)
    units = codes(design.units, labels["strain"].to_numpy(str))
    firsts = np.unique(units, return_index=True)[1]
    order = np.argsort(firsts)
    values = means_by(profiles.values[names].to_numpy(float), units)[order]
    strains = labels["strain"].to_numpy()[firsts[order]].tolist()
    means = {
        name: features.normalised_means(column, strains)
        for name, column in zip(names, values.T, strict=True)
    }
    unit = labels["length_unit"].iloc[0]
    shown = {name: features.describe(name, length_unit=unit).unit for name in names}
    rows = [
        [strain, name, shown[name], *(getattr(each, key)[place] for key in ("count", *_STATISTICS))]
        for name, each in means.items()
        for place, strain in enumerate(each.groups)
    ]
    header = ["strain", "feature", "unit", "replicates", *_STATISTICS]
    write_columns(path, dict(zip(header, zip(*rows, strict=True), strict=True)))
    section = strain_section({name: vars(each) for name, each in means.items()}, shown)
    publish(folder, section, tables=["features"])


def read_strain_means(folder: ResultsFolder) -> pd.DataFrame:
    """Return ``tables/strain_means.csv``."""
    import pandas as pd

    return pd.read_csv(folder.table("strain_means"), converters={"strain": unguard})
