"""The options of `export`, and what the writers of all its formats share."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undula.io.stored.results_folder import TABLES, ResultsFolder
from undula.io.trackers.tierpsy_summary import SummaryRow
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, Names, PathLike, option
from undula.model.track import Flag, LengthUnit
from undula.model.tracking import Tracking
from undula.model.wording import some_of
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job
from undula.study.options import JobOptions
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_recording import StoredRecording


@dataclass(frozen=True)
class ExportOptions(JobOptions):
    """The options of `export`."""

    results: PathLike = option(REQUIRED, "A results folder.", argument="DIR")
    output: PathLike = option(
        REQUIRED,
        "The file to write; for wcon and tierpsy also a folder. A name that ends in .zip gives "
        "zipped WCON. Except in csv, several recordings get their ids added to the name.",
    )
    _: KW_ONLY
    to: str = option(
        "csv",
        "csv, a row per track and frame; wcon; tierpsy, _featuresN files and a pair of summary "
        "tables; or overlay, a video with the midlines drawn.",
    )
    recordings: Names = option((), "Export only the recording with this id. It may be repeated.")
    units: LengthUnit | None = option(
        None, "For csv: pixels of the image, or by default micrometres if the scale is known."
    )
    chunk_frames: int | None = option(
        None, "For wcon: the frames in each chunk. By default only huge files are split.", low=1
    )
    layout: Literal["flat", "stores"] | None = option(
        None,
        "For tierpsy: flat writes ID_featuresN.hdf5, and stores DAY/STORE/metadata_featuresN.hdf5, "
        "which tierpsytools needs. By default stores, if the sheet is a tierpsytools table.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.units and self.to.lower() != "csv":
            raise UndulaError(f"--units is for csv, not for {self.to}. Leave it out.")
        if self.chunk_frames and self.to.lower() != "wcon":
            raise UndulaError(f"--chunk-frames is for wcon, not for {self.to}. Leave it out.")
        if self.layout and self.to.lower() != "tierpsy":
            raise UndulaError(f"--layout is for tierpsy, not for {self.to}. Leave it out.")


@dataclass
class Written:
    """What was written for one recording. `summaries` are rows of Tierpsy's summary table."""

    paths: list[Path]
    warnings: list[str] = field(default_factory=list)
    summaries: list[SummaryRow] = field(default_factory=list)


class OverwriteGuard:
    """Refuses to replace any file but an earlier export that the study does not need."""

    def __init__(self, folder: ResultsFolder, is_export: Callable[[Path], object]) -> None:
        needed = [folder.study, folder.settings, folder.report, *map(folder.table, TABLES)]
        needed.append(folder.path / folder.read_settings().sheet)
        needed += [file for entry in folder.read_entries() for file in entry.files]
        self._needed = {_file_id(file) for file in needed if file.exists()}
        self._recordings, self._is_export = folder.recordings, is_export

    def check(self, *paths: Path) -> None:
        """Raise an error if any of these must not be written."""
        for path in paths:
            if path.is_dir():
                raise InputError(path, "it is a folder", "Give the name of a file as -o")
            is_needed = path.exists() and _file_id(path) in self._needed
            if is_needed or path.resolve().is_relative_to(self._recordings):
                raise InputError(path, "the study needs this file", "Give another name as -o")
            if path.is_file() and path.stat().st_size and not self._is_export(path):
                cause = "it exists, and is not an earlier export in this format"
                raise InputError(path, cause, "Give another name as -o, or delete the file")


def _file_id(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino


@dataclass(frozen=True)
class Request:
    """The recordings to export. Those that cannot be are added to `failures`."""

    options: ExportOptions
    results: Results
    ids: list[str]
    output: Path
    progress: Progress
    failures: list[InputError]

    def guard(self, is_export: Callable[[Path], object]) -> OverwriteGuard:
        """Return the guard for a format, given how to recognise Undula's own files of it."""
        return OverwriteGuard(ResultsFolder(self.results.path), is_export)

    def length_unit(self, remedy: str) -> LengthUnit:
        """Return the unit that all the tracks have, or refuse a mixture."""
        ids = [id for id in self.ids if self.results.counts(id)["tracks"]] or self.ids
        unscaled = [id for id in ids if self.results.length_unit(id) == "px"]
        if unscaled and (unscaled != ids or self.options.units == "um"):
            raise UndulaError(
                f"The scale of {some_of(unscaled)} is unknown, and one table cannot mix units. "
                f"Give it with `undula features --um-per-px` or the sheet, or {remedy}."
            )
        return "px" if unscaled else "um"

    def write_each(
        self, write: Callable[..., Written], paths: Mapping[str, Path], row_s: float, **extra: Any
    ) -> list[Written]:
        """Call ``write(stored, path, **extra)`` for each recording, perhaps in other processes.

        `row_s` is roughly how long it takes for each row of tracks.
        """
        batch = [
            Job(
                id,
                str(self.results.entry(id).source),
                write,
                {"stored": self.results.stored(id), "path": path.absolute(), **extra},
                seconds=row_s * (self.results.counts(id)["rows"] + 1),
            )
            for id, path in paths.items()
        ]
        values, errors = run_jobs(
            batch, activity="Exporting", jobs=self.options.jobs, progress=self.progress
        )
        for error in errors.values():
            self.failures.append(error)
            self.progress.failure(error)
        for id, written in values.items():
            written.paths = [paths[id].with_name(path.name) for path in written.paths]
            for warning in written.warnings:
                self.progress.warn(warning)
        return list(values.values())


def tracking_to_export(stored: StoredRecording, *, on_plate: bool) -> tuple[Tracking, list[str]]:
    """Return a recording's tracks, flagged and with a warning if their positions are unknown."""
    tracking = stored.load_tracking()
    if on_plate:
        tracking = tracking.on_plate(stored.calibration.um_per_px)
    if tracking.position_known and not _view_moves(tracking):
        return tracking, []
    remedy = "Use them for posture only"
    if tracking.position_known:
        remedy = "For those, export in micrometres or as wcon"
    warning = (
        f"{stored.id}: the camera follows the worm, so x and y are not positions on the plate, "
        f"and every row has flag {Flag.POSITION_UNKNOWN:d}. {remedy}."
    )
    return tracking.with_position_flag(), [warning]


def _view_moves(tracking: Tracking) -> bool:
    """Return whether the view moves over the plate by more than a shake or a drift."""
    if tracking.view_offset is None:
        return False
    known = tracking.view_offset[~np.isnan(tracking.view_offset[:, 0])]
    shake_px = tracking.scene.worm_length_px / 2 if tracking.scene else 0
    return bool(np.abs(known - known[:1]).max(initial=0) > shake_px)
