"""What an exporter is given, and what it returns."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from undula.io.stored.results_folder import TABLES, Entry, ResultsFolder
from undula.model.errors import InputError
from undula.model.track import Flag, LengthUnit
from undula.model.tracking import Tracking
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.progress import Progress
from undula.study.results import Results

# Less work than this is done before other processes have started.
_WORTH_PROCESSES_S = 2


@dataclass(frozen=True)
class Exported:
    """The files that were written, and the recordings that are missing from them or cut."""

    paths: list[Path]
    failures: list[InputError]


@dataclass(frozen=True)
class Origin:
    """The results that are exported, and the doubts about them that remain to be told."""

    results: Results
    doubts: list[str] = field(default_factory=list)

    def check_targets(self, *paths: Path, is_export: Callable[[Path], object]) -> None:
        """Refuse to write over anything but an earlier export that the study does not need."""
        recordings = ResultsFolder(self.results.path).recordings
        for path in paths:
            if path.is_dir():
                raise InputError(path, "it is a folder", "Give the name of a file as -o")
            if path.resolve().is_relative_to(recordings) or (
                path.exists() and _identity(path) in self._needed
            ):
                raise InputError(path, "the study needs this file", "Give another name as -o")
            if path.is_file() and path.stat().st_size and not is_export(path):
                cause = "it exists, and is no such export of Undula's"
                raise InputError(path, cause, "Give another name as -o, or delete the file")

    @cached_property
    def _needed(self) -> set[tuple[int, int]]:
        folder = ResultsFolder(self.results.path)
        kept = [folder.study, folder.settings, folder.report, *map(folder.table, TABLES)]
        kept.append(folder.path / folder.read_settings().sheet)
        kept += [file for entry in folder.read_entries() for file in entry.files]
        return {_identity(file) for file in kept if file.exists()}

    def tracking(self, id: str, *, on_plate: bool = True) -> Tracking:
        """Return a recording's tracks. Positions that are not the plate's are flagged, and told."""
        tracking = self.results.tracking(id, on_plate=on_plate)
        if tracking.position_known and not _view_travels(tracking):
            return tracking
        remedy = "Use them for posture only"
        if tracking.position_known:
            remedy = "For those, export in micrometres or as wcon"
        self.doubts.append(
            f"{id}: the picture follows the worm, so x and y are not places on the plate, "
            f"and every row has flag {Flag.POSITION_UNKNOWN:d}. {remedy}."
        )
        return tracking.with_position_flag()


@dataclass(frozen=True, kw_only=True)
class Request(Origin):
    """What an exporter is to write."""

    entries: list[Entry]
    output: Path
    units: LengthUnit | None
    chunk_frames: int | None
    jobs: int | None
    progress: Progress

    def length_unit(self) -> tuple[LengthUnit, list[str]]:
        """Return ``um`` if any tracks have a scale, and the ids of those that lack one."""
        tracked = [each.id for each in self.entries if self.results.counts(each.id)["tracks"]]
        ids = tracked or [each.id for each in self.entries]
        unscaled = [id for id in ids if self.results.length_unit(id) == "px"]
        return "px" if len(unscaled) == len(ids) else "um", unscaled

    def each_entry(self) -> Iterator[Entry]:
        """Yield the recordings, and show the progress through them."""
        self.progress.start("Exporting", {entry.id: 1.0 for entry in self.entries})
        try:
            for entry in self.entries:
                yield entry
                self.progress.advance(entry.id, 1.0)
        finally:
            self.progress.finish()

    def write_each(
        self, write: Callable[..., Any], paths: Mapping[str, Path], *, row_s: float, **options: Any
    ) -> tuple[dict[str, Any], list[InputError]]:
        """Return what `write` gave for each id, in order, and the failures of the other ids.

        `write` takes an `Origin`, the `id`, its `path`, the `options` and `on_share`, perhaps in
        another process. `row_s` is roughly how long it takes for each row of tracks.
        """
        options |= {"write": f"{write.__module__}:{write.__name__}", "batch": secrets.token_hex(8)}
        options["results"] = str(self.results.path)
        batch = [
            Job(
                entry.id,
                str(entry.source),
                f"{__name__}:write_one",
                options | {"id": entry.id, "path": str(paths[entry.id].absolute())},
                row_s * (self.results.counts(entry.id)["rows"] + 1),
            )
            for entry in self.entries
        ]
        values, failures = {}, []

        def on_outcome(job: Job, outcome: Outcome) -> None:
            if outcome.error:
                failures.append(InputError(*outcome.error))
                self.progress.failure(failures[-1])
            else:
                values[job.name], doubts = outcome.value
                self.doubts.extend(doubts)

        jobs = self.jobs if sum(job.weight for job in batch) > _WORTH_PROCESSES_S else 1
        execute(batch, on_outcome, activity="Exporting", jobs=jobs, progress=self.progress)
        _origin.cache_clear()
        return {id: values[id] for id in paths if id in values}, failures


def write_one(*, write: str, batch: str, results: str, path: str, **rest: Any) -> tuple[Any, list]:
    """Do a job of `Request.write_each`, and return its value with its doubts."""
    origin = _origin(results, batch)
    origin.doubts.clear()
    return resolve_name(write)(origin, path=Path(path), **rest), list(origin.doubts)


# Opening a folder reads about every recording, so a process does that once for a batch.
@lru_cache(maxsize=1)
def _origin(results: str, _: str) -> Origin:
    return Origin(Results(results))


def _identity(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino


def _view_travels(tracking: Tracking) -> bool:
    """Return whether the picture moves over the plate, and by more than a shake or a drift."""
    if tracking.view_offset is None:
        return False
    known = tracking.view_offset[~np.isnan(tracking.view_offset[:, 0])]
    shake_px = tracking.scene.worm_length_px / 2 if tracking.scene else 0
    return bool(np.abs(known - known[:1]).max(initial=0) > shake_px)
