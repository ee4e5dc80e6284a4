"""What an exporter is given, and what it returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from undula.io.results_folder import TABLES, Entry, ResultsFolder
from undula.model.errors import InputError
from undula.model.track import Flag, LengthUnit
from undula.model.tracking import Tracking
from undula.pipeline.progress import Progress
from undula.pipeline.results import Results


@dataclass(frozen=True, kw_only=True)
class Request:
    """What an exporter is to write."""

    results: Results
    entries: list[Entry]
    output: Path
    units: LengthUnit | None
    chunk_frames: int | None
    jobs: int | None
    progress: Progress

    def check_targets(self, *paths: Path, is_export: Callable[[Path], object]) -> None:
        """Refuse to write over anything but an earlier export that the study does not need."""
        folder = ResultsFolder(self.results.path)
        kept = [folder.study, folder.settings, folder.report, *map(folder.table, TABLES)]
        kept.append(folder.path / folder.read_settings().sheet)
        kept += [file for entry in folder.read_entries() for file in entry.files]
        for path in paths:
            target = path.resolve()
            if path.is_dir():
                raise InputError(path, "it is a folder", "Give the name of a file as -o")
            if target.is_relative_to(folder.recordings) or (
                target.exists() and any(file.exists() and file.samefile(target) for file in kept)
            ):
                raise InputError(path, "the study needs this file", "Give another name as -o")
            if path.is_file() and path.stat().st_size and not is_export(path):
                cause = "it exists, and is no such export of Undula's"
                raise InputError(path, cause, "Give another name as -o, or delete the file")

    def length_unit(self) -> tuple[LengthUnit, list[str]]:
        """Return ``um`` if any tracks have a scale, and the ids of those that lack one."""
        tracked = [each.id for each in self.entries if self.results.counts(each.id)["tracks"]]
        ids = tracked or [each.id for each in self.entries]
        unscaled = [id for id in ids if self.results.length_unit(id) == "px"]
        return "px" if len(unscaled) == len(ids) else "um", unscaled

    def tracking(self, entry: Entry, *, on_plate: bool = True) -> Tracking:
        """Return a recording's tracks. Positions that are not the plate's are flagged, and told."""
        tracking = self.results.tracking(entry.id, on_plate=on_plate)
        if not tracking.position_known:
            self.progress.doubt(
                f"{entry.id}: the picture follows the worm, so x and y are not places on the "
                f"plate. Use them for posture only. Every row has flag {Flag.POSITION_UNKNOWN:d}."
            )
        return tracking.with_position_flag()

    def each_entry(self) -> Iterator[Entry]:
        """Yield the recordings, and show the progress through them."""
        self.progress.start("Exporting", {entry.id: 1.0 for entry in self.entries})
        try:
            for entry in self.entries:
                yield entry
                self.progress.advance(entry.id, 1.0)
        finally:
            self.progress.finish()


@dataclass(frozen=True)
class Exported:
    """The files that were written, and the recordings that are missing from them or cut."""

    paths: list[Path]
    failures: list[InputError]
