"""The study that is open in the app: its recordings, its sheet and its results folder."""

import hashlib
import os
from functools import cached_property
from itertools import count
from pathlib import Path

from undula.io.atomic import stamp_of
from undula.io.discovery import Found, find_sources
from undula.io.local_server import page_text
from undula.io.sources import Source
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings, is_results_folder
from undula.io.tabular.sheet import Sheet, read_sheet
from undula.model.errors import InputError
from undula.model.folders import can_write_in
from undula.model.options import PathLike
from undula.study.fingerprints import file_hash
from undula.study.labelling import sheet_in_force, sources_of
from undula.study.stored_analyses import OUTDATED

_USUAL_SHEETS = ("sheet.csv", "sheet.xlsx", "study.csv", "study.xlsx")


class Study:
    """A folder of recordings, or a results folder. Opening it writes nothing.

    Attributes
    ----------
    folder
        The folder that the user chose.
    results
        The results folder, which need not exist yet: `folder` itself if it is one, or else
        ``results`` within it. For a folder that cannot be written, it is in the home folder.
    sheet
        The only sheet that the app writes: ``study.csv`` in the results folder. Once it is
        changed, every command prefers it to the sheet that was given before.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not self.folder.is_dir():
            raise InputError(self.folder, "there is no such folder", "Check the path")
        self.results = _results_for(self.folder)
        self.store = ResultsFolder(self.results)
        self.sheet = self.store.study
        self._stills = False
        self._entries: tuple[object, list[Entry]] = None, []

    @property
    def is_listed_in_sheet(self) -> bool:
        """Whether a results folder was chosen, whose recordings are those that its sheet lists."""
        return self.results == self.folder

    @cached_property
    def found(self) -> Found:
        """What a run would take in."""
        if self.is_listed_in_sheet and (sheet := self.read_sheet()):
            return sources_of(sheet, stills=self._stills)
        return find_sources([self.folder], stills=self._stills)

    @property
    def recordings(self) -> list[Source]:
        """The recordings, as they were at the last `search_again`."""
        return self.found.sources

    def search_again(self) -> None:
        """Forget the recordings, since files may have been added or removed."""
        vars(self).pop("found", None)

    def use_stills(self, stills: bool) -> None:
        """Take each image as a recording of its own, as ``--stills`` does, or no longer."""
        if stills != self._stills:
            self._stills = stills
            self.search_again()

    @property
    def entries(self) -> list[Entry]:
        """The recordings that the results folder knows."""
        # Reading a thousand takes a while, so it is repeated only after a command has written.
        stamps = [*map(stamp_of, (self.store.log, self.store.settings, self.store.table("status")))]
        if stamps != self._entries[0]:
            self._entries = stamps, self.store.read_entries()
        return self._entries[1]

    def entries_of(self, sources: list[Source]) -> dict[Source, Entry]:
        """Return what the results folder knows of those of these recordings that it has."""
        entries = {(each.source, each.part): each for each in self.entries if not each.is_displaced}
        keys = {source: (source.files[0], source.part) for source in sources}
        return {source: entries[key] for source, key in keys.items() if key in entries}

    def name_of(self, source: Source) -> str:
        """Return what the page calls a recording: its file, as seen from the study's folder."""
        name = str(source.files[0]).removeprefix(f"{self.folder}{os.sep}")
        return page_text(f"{name}: {source.part}" if source.part else name)

    def typed_path(self, path: Path) -> str:
        """Return a path as it is given to a command that runs in the study's folder."""
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def read_settings(self) -> Settings:
        """Return the settings of the results folder, or those of a new one."""
        return self.store.read_settings(may_be_new=True)

    def has_changed_sheet(self) -> bool:
        """Return whether ``study.csv``, or the user's own sheet, changed after the last command."""
        settings = self.read_settings()
        is_own_newer = stamp_of(self.results / settings.sheet) > stamp_of(self.store.log)
        is_edited = file_hash(self.sheet) not in ("", settings.study_seen)
        return is_edited or (bool(settings.sheet) and is_own_newer)

    def has_outdated_features(self) -> bool:
        """Return whether a command has set the table of features aside, and written no new one."""
        table = self.store.features
        return not table.exists() and (table.parent / OUTDATED / table.name).exists()

    def read_sheet(self) -> Sheet | None:
        """Return the sheet in force; before there is any, one that lies with the recordings."""
        if sheet := sheet_in_force(self.store, self.read_settings(), None):
            return sheet
        usual = (self.folder / name for name in _USUAL_SHEETS)
        return next(map(read_sheet, filter(Path.is_file, usual)), None)


def key_of(folder: Path) -> str:
    """Return a short name that no other folder has."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:10]


def _results_for(folder: Path) -> Path:
    """Return the results folder, passing over any of that name that holds other things."""
    if is_results_folder(folder):
        return folder
    paths = (folder / ("results" if number == 1 else f"results-{number}") for number in count(1))
    results = next(filter(_is_free, paths))
    if results.exists() or can_write_in(folder):
        return results
    return (Path.home() / "undula-results" / f"{folder.name}-{key_of(folder)}").resolve()


def _is_free(path: Path) -> bool:
    if path.is_symlink() or path.is_file():
        return False
    # The app writes the sheet, copies of it and the preview before the first run.
    others = (
        each for each in path.glob("*") if not each.name.startswith(("study", "preview", "."))
    )
    return is_results_folder(path) or not any(others)
