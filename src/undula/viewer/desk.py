"""The few recordings that are open, and every change to their edits."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from threading import Lock
from typing import Any

from undula.commands.export.exporting import check_source
from undula.io.foreign.formats import holds_tracks
from undula.io.local_server import sendable
from undula.io.stored.edits import Edit, add_edit, holding, read_history, set_undone
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.track_rows import frame_size_of
from undula.model.errors import InputError, UndulaError
from undula.model.wording import nearest
from undula.study.calibration import given_scales
from undula.study.edits.correcting import describe
from undula.study.sources import frames_of
from undula.study.stages import about_tracks
from undula.viewer.editing import make_edit
from undula.viewer.opened import Opened
from undula.viewer.reel import Reel
from undula.viewer.updating import name_drawn_regions

_MOST_OPEN = 2


class Desk:
    """A results folder as the viewer works on it. Any thread may call."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder, self._lock = folder, Lock()
        self._opened: dict[str, Opened] = {}
        self._reels: dict[str, tuple[tuple, Reel]] = {}
        self._ids: set[str] = set()

    def close(self) -> None:
        """Free what is held."""
        with self._lock:
            self._opened.clear()
            while self._reels:
                self._reels.popitem()[1][1].close()

    def listing(self) -> list[dict[str, Any]]:
        """Return a line on each recording."""
        listing: list[dict[str, Any]] = []
        for entry in self.folder.read_entries():
            has_tracks = self.folder.tracks(entry.id).exists()
            cause = entry.cause or ("" if has_tracks else "it has not been tracked yet")
            listing.append(
                {
                    "id": entry.id,
                    "labels": entry.recording.labels,
                    "doubts": len(entry.notes) + bool(entry.cause),
                    "is_edited": self.folder.edits(entry.id).exists(),
                    "failure": "" if has_tracks else sendable(cause),
                }
            )
        self._ids = {each["id"] for each in listing if not each["failure"]}
        return listing

    def checked(self, id: object) -> str:
        """Return the id of a tracked recording. Nothing else ever becomes part of a path."""
        if str(id) not in self._ids:
            self.listing()
        if str(id) not in self._ids:
            remedy = f"Give an id such as {nearest(str(id), self._ids)}"
            raise InputError(self.folder.given, f"it has no tracked recording {id!r}", remedy)
        return str(id)

    def opened(self, id: object) -> Opened:
        """Return a recording as its files are now."""
        id = self.checked(id)
        with self._lock:
            opened = self._opened[id] = Opened.read(self.folder, id, self._opened.pop(id, None))
            for old in list(self._opened)[:-_MOST_OPEN]:
                del self._opened[old]
            for old in self._reels.keys() - self._opened.keys():
                self._reels.pop(old)[1].close()
        return opened

    def reel(self, opened: Opened, *, anew: bool = False) -> Reel:
        """Return a recording's frames, or say why there are none."""
        entry, about = opened.entry, opened.about
        with self._lock:
            stamp, reel = self._reels.get(entry.id, ((), None))
            if reel is None or stamp != opened.stored.stamp or (anew and reel.has_failed):
                if reel is not None:
                    self._reels.pop(entry.id)[1].close()
                check_source(entry)
                if holds_tracks(entry.source):
                    raise UndulaError("They were imported, or followed live without --video.")
                if not about_tracks(self.folder, entry):
                    raise UndulaError("The video has changed since it was tracked.")
                reel = Reel(frames_of(entry, about), about["frames"], about["damage"])
                self._reels[entry.id] = opened.stored.stamp, reel
        return reel

    def edit(self, id: object, asked: dict[str, Any]) -> dict[str, Any]:
        """Make an edit. Return it in words, and how many recordings got it."""
        others = asked.get("also") or []
        if not isinstance(others, list):
            raise UndulaError("There is no such edit. Reload the page.")
        id = self.checked(id)
        others = [other for other in dict.fromkeys(map(self.checked, others)) if other != id]
        with holding(self.folder.edits(id)):
            opened = self.opened(id)
            edit = make_edit(asked, opened)
            alike = list(filter(self._is_like(opened), others)) if not edit.tracks else []
            edit = replace(edit, shared=bool(alike))
            self._add(id, edit)
        for other in alike:
            given = given_scales(self.folder.read_entry(other)) if edit.kind == "scale" else []
            with holding(self.folder.edits(other)):
                self._add(other, replace(edit, replaces=given))
        self._after(edit)
        return {"text": describe(edit), "recordings": 1 + len(alike)}

    def _add(self, id: str, edit: Edit) -> None:
        is_displayed = "to_display" in read_about(self.folder.tracks(id), "tracks")
        add_edit(self.folder.edits(id), replace(edit, as_displayed=is_displayed))

    def _is_like(self, opened: Opened) -> Callable[[str], bool]:
        """Return a test for recordings that may be from the same camera."""

        def is_like(id: str) -> bool:
            path = self.folder.tracks(id)
            same_unit = read_about(path, "tracks")["in_um"] == opened.about["in_um"]
            return same_unit and frame_size_of(path) == opened.setting.frame_size

        return is_like

    def set_undone(self, id: object, edit_id: object, undone: bool) -> None:
        """Undo or redo one edit, in every recording that got it."""
        opened = self.opened(id)
        edit = next((each for each in opened.history.edits if each.id == edit_id), None)
        if edit is None:
            raise UndulaError("There is no such edit. Reload the page.")
        holders: Iterable[str] = sorted(self._ids) if edit.shared else [opened.entry.id]
        for path in map(self.folder.edits, holders):
            if path.exists() and edit.id.encode() in path.read_bytes():
                with holding(path):
                    if (edit.id in read_history(path).undone) != undone:
                        set_undone(path, edit.id, undone)
        self._after(edit)

    def _after(self, edit: Edit) -> None:
        if edit.kind == "region":
            with self._lock:
                name_drawn_regions(self.folder)
