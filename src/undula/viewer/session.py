"""The viewer's session: the open recordings, their frame caches, and changes to their edits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import Any

from undula.io.local_server import page_text
from undula.io.stored.checks import Checks, read_checks, write_checks
from undula.io.stored.edits import Edit, add_edit, holding, read_history, set_undone
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.track_rows import frame_size_of
from undula.io.trackers.formats import holds_tracks
from undula.model.errors import InputError, UndulaError
from undula.model.wording import nearest
from undula.study.calibration import given_scales
from undula.study.edits.correcting import describe, track_edits
from undula.study.fingerprints import hash_of
from undula.study.identity import check_source
from undula.study.track_step import open_tracked_frames
from undula.viewer.edits import make_edit
from undula.viewer.frame_cache import FrameCache
from undula.viewer.joins import DoubtfulJoinError
from undula.viewer.open_recording import OpenRecording
from undula.viewer.review import CheckedItems, every_item, requested_item, review
from undula.viewer.updater import name_drawn_regions

EditMaker = Callable[[dict[str, Any], OpenRecording], Edit]

_MAX_OPEN = 2


def _well_labels(wells: dict[str, dict[str, str]]) -> list[str]:
    """Return each different set of a plate's labels as text to search, such as ``strain=N2``."""
    texts = (
        " ".join(f"{name}={text}" for name, text in labels.items() if name != "well")
        for labels in wells.values()
    )
    return list(dict.fromkeys(texts))


class Session:
    """A results folder that is open in the viewer. Its methods are thread-safe."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder, self._lock = folder, Lock()
        self._opened: dict[str, OpenRecording] = {}
        self._caches: dict[str, tuple[tuple, FrameCache]] = {}
        self._ids: set[str] = set()

    def close(self) -> None:
        """Close the recordings and free their frames."""
        with self._lock:
            self._opened.clear()
            while self._caches:
                self._caches.popitem()[1][1].close()

    def listing(self) -> list[dict[str, Any]]:
        """Return a row for each recording, for the page's list."""
        listing: list[dict[str, Any]] = []
        for entry in self.folder.read_entries():
            has_tracks = self.folder.tracks(entry.id).exists()
            cause = entry.cause or ("" if has_tracks else "it has not been tracked yet")
            listing.append(
                {
                    "id": entry.id,
                    "labels": entry.recording.labels,
                    "notes": len(entry.notes) + bool(entry.cause),
                    "wells": _well_labels(entry.recording.well_labels),
                    **self._progress(entry.id),
                    "failure": "" if has_tracks else page_text(cause),
                }
            )
        self._ids = {row["id"] for row in listing if not row["failure"]}
        return listing

    def _progress(self, id: str) -> dict[str, bool]:
        with suppress(InputError):  # opening the recording names a damaged file
            finished = read_checks(self.folder.checks(id)).finished
            edits = read_history(self.folder.edits(id)).active
            return {
                "is_edited": bool(edits),
                "is_checked": bool(finished) and finished == self._stamp(id, edits),
            }
        return {"is_edited": True, "is_checked": False}

    def _stamp(self, id: str, edits: list[Edit]) -> str:
        """Return a hash of what a review was of. A scale or a region is no reason to repeat it."""
        tracked = read_metadata(self.folder.tracks(id), "tracks").get("fingerprint")
        return hash_of(tracked, [edit.id for edit in track_edits(edits)])

    def check_id(self, id: object) -> str:
        """Return the id of a tracked recording. Only such an id may become part of a path."""
        if str(id) not in self._ids:
            self.listing()
        if str(id) not in self._ids:
            remedy = f"Give an id such as {nearest(str(id), self._ids)}"
            raise InputError(self.folder.given, f"it has no tracked recording {id!r}", remedy)
        return str(id)

    def open(self, id: object) -> OpenRecording:
        """Return a recording as its files are now."""
        id = self.check_id(id)
        with self._lock:
            opened = self._opened[id] = OpenRecording.read(
                self.folder, id, self._opened.pop(id, None)
            )
            for old in list(self._opened)[:-_MAX_OPEN]:
                del self._opened[old]
            for old in self._caches.keys() - self._opened.keys():
                self._caches.pop(old)[1].close()
        return opened

    def frames(self, opened: OpenRecording, *, retry: bool = False) -> FrameCache:
        """Return a recording's frames, or raise an error that says why there are none."""
        entry, metadata = opened.entry, opened.results.metadata
        with self._lock:
            stamp, cache = self._caches.get(entry.id, ((), None))
            if cache is None or stamp != opened.stored.stamp or (retry and cache.has_failed):
                if cache is not None:
                    self._caches.pop(entry.id)[1].close()
                check_source(entry)
                if holds_tracks(entry.source):
                    raise UndulaError("The tracks were imported, or recorded live without --video.")
                if not opened.results.has_tracks:
                    raise UndulaError("The video has changed since it was tracked.")
                cache = FrameCache(
                    open_tracked_frames(opened.results), metadata.frames, metadata.damage
                )
                self._caches[entry.id] = opened.stored.stamp, cache
        return cache

    def edit(
        self, id: object, request: dict[str, Any], make: EditMaker = make_edit
    ) -> dict[str, Any]:
        """Save an edit. Return its description, and which recordings got it and which did not.

        A doubtful edit is not saved. A ``question`` is returned, to be answered by ``confirmed``.
        """
        others = request.get("also") or []
        if not isinstance(others, list):
            raise UndulaError("There is no such edit. Reload the page.")
        id = self.check_id(id)
        others = [other for other in dict.fromkeys(map(self.check_id, others)) if other != id]
        with holding(self.folder.edits(id)):
            opened = self.open(id)
            try:
                edit = make(request, opened)
            except DoubtfulJoinError as doubt:
                return {"question": str(doubt)}
            alike = [other for other in others if not edit.tracks and self._is_like(other, opened)]
            edit = replace(edit, shared=bool(alike))
            self._add(id, edit)
        for other in alike:
            given = given_scales(self.folder.read_entry(other)) if edit.kind == "scale" else []
            with holding(self.folder.edits(other)):
                self._add(other, replace(edit, replaces=given))
        self._update_regions(edit)
        skipped = sorted({*others} - {*alike}, key=others.index)
        return {"text": describe(edit), "recordings": 1 + len(alike), "skipped": skipped}

    def review(self, opened: OpenRecording) -> dict[str, Any]:
        """Return a recording's items to check, with those that were checked marked."""
        return review(opened, read_checks(self.folder.checks(opened.entry.id)).items)

    def set_checked(self, id: object, items: object, is_checked: bool) -> None:
        """Mark items as checked or not, and note whether that leaves any.

        `items` is a list, or the kind of which all are meant. An empty kind means every item.
        """
        id = self.check_id(id)
        with holding(self.folder.edits(id)):
            opened, path = self.open(id), self.folder.checks(id)
            checked = CheckedItems(opened, read_checks(path).items)
            if isinstance(items, list):
                marked = [requested_item(item, opened) for item in items]
            else:
                marked = every_item(opened, str(items))
            for item in marked:
                checked.mark(item, is_checked)
            counts = review(opened, checked.all())["counts"].values()
            is_left = any(count["left"] for count in counts)
            finished = "" if is_left else self._stamp(id, opened.history.active)
            write_checks(path, Checks(checked.all(), finished))

    def _add(self, id: str, edit: Edit) -> None:
        is_displayed = "to_display" in read_metadata(self.folder.tracks(id), "tracks")
        add_edit(self.folder.edits(id), replace(edit, as_displayed=is_displayed))

    def _is_like(self, id: str, opened: OpenRecording) -> bool:
        """Return whether two recordings could come from the same camera."""
        path = self.folder.tracks(id)
        same_unit = read_metadata(path, "tracks")["in_um"] == opened.results.metadata.in_um
        return same_unit and frame_size_of(path) == opened.tracking.frame_size

    def set_undone(self, id: object, edit_id: object, undone: bool) -> None:
        """Undo or redo one edit, in every recording that got it."""
        opened = self.open(id)
        edit = next((edit for edit in opened.history.edits if edit.id == edit_id), None)
        if edit is None:
            raise UndulaError("There is no such edit. Reload the page.")
        ids = sorted(self._ids) if edit.shared else [opened.entry.id]
        for path in map(self.folder.edits, ids):
            if path.exists() and edit.id.encode() in path.read_bytes():
                with holding(path):
                    if (edit.id in read_history(path).undone) != undone:
                        set_undone(path, edit.id, undone)
        self._update_regions(edit)

    def _update_regions(self, edit: Edit) -> None:
        if edit.kind in ("region", "reshape"):
            with self._lock:
                name_drawn_regions(self.folder)
