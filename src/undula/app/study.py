"""The study that is open in the app: its recordings, its sheet and its results folder."""

from functools import cached_property
from itertools import count
from pathlib import Path

from undula.io.discovery import Found, find_sources
from undula.io.sources import Source
from undula.io.stored.results_folder import ResultsFolder, is_results_folder
from undula.io.tabular.sheet import Sheet, read_sheet
from undula.model.errors import InputError
from undula.model.options import PathLike
from undula.study.labelling import sheet_in_force, sources_of

_USUAL_SHEETS = ("sheet.csv", "sheet.xlsx", "study.csv", "study.xlsx")


class Study:
    """A folder of recordings, or a results folder. Opening it writes nothing.

    Attributes
    ----------
    folder
        The folder that the user chose.
    results
        The results folder, which need not exist yet: `folder` itself if it is one, or else
        ``results`` within it.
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

    @cached_property
    def found(self) -> Found:
        """What a run would take in. A results folder has the recordings that its sheet lists."""
        if self.results == self.folder and (sheet := self.read_sheet()):
            return sources_of(sheet, stills=False)
        return find_sources([self.folder])

    @property
    def recordings(self) -> list[Source]:
        """The recordings, as they were at the last `search_again`."""
        return self.found.sources

    def search_again(self) -> None:
        """Forget the recordings, since files may have been added or removed."""
        vars(self).pop("found", None)

    def read_sheet(self) -> Sheet | None:
        """Return the sheet in force; before there is any, one that lies with the recordings."""
        settings = self.store.read_settings(may_be_new=True)
        if sheet := sheet_in_force(self.store, settings, None):
            return sheet
        usual = (self.folder / name for name in _USUAL_SHEETS)
        return next(map(read_sheet, filter(Path.is_file, usual)), None)


def _results_for(folder: Path) -> Path:
    """Return the results folder, passing over any of that name that holds other things."""
    if is_results_folder(folder):
        return folder
    paths = (folder / ("results" if number == 1 else f"results-{number}") for number in count(1))
    return next(filter(_is_free, paths))


def _is_free(path: Path) -> bool:
    if path.is_symlink() or path.is_file():
        return False
    # The app writes the sheet, copies of it and the preview before the first run.
    others = (
        each for each in path.glob("*") if not each.name.startswith(("study", "preview", "."))
    )
    return is_results_folder(path) or not any(others)
