"""Which recordings the rows of a sheet mean."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from undula.io.names import IMAGE_SUFFIXES, MICROSCOPE_SUFFIXES, VIDEO_SUFFIXES, recording_stem
from undula.io.stored.results_folder import Entry
from undula.io.tabular.sheet import Sheet, SheetEntry, differences, position_in
from undula.model.errors import InputError
from undula.model.profiles import GROUPING_LABELS
from undula.study.fingerprints import hash_of

# A drive, a share, an address such as smb://, or the root of another computer.
_ROOT = re.compile(r"[A-Za-z]+:/|/")


class Match(NamedTuple):
    """A recording that a row may mean.

    Attributes
    ----------
    path
        The one of its paths that the row names; None if only its id does.
    distance
        How many folders lie between that path and what the row names.
    shared
        For a path from another computer, how many names at its end are those of `path`.
    by_id
        Whether the row has its id as the `recording`.
    """

    row: SheetEntry
    entry: Entry
    path: str | None
    distance: int = 0
    shared: int = 0
    by_id: bool = False

    @property
    def is_reused(self) -> bool:
        """Whether the row has only a path to go by, and another video has taken that since."""
        return not self.by_id and self.entry.paths.get(self.path or "") == ""


@dataclass
class Matches:
    """What a sheet means for a study.

    Attributes
    ----------
    rows
        The rows that mean each recording, by its id. The first gives its labels.
    unused
        The rows that mean no recording.
    taken_over
        The ids of recordings whose rows were rewritten for the videos that now have their names.
    withheld
        For the id of each video without a row, the row that names its file but another video.
    renamed
        The ids of videos that keep their rows, though other rows name their files now.
    """

    rows: dict[str, list[SheetEntry]] = field(default_factory=dict)
    unused: list[SheetEntry] = field(default_factory=list)
    taken_over: set[str] = field(default_factory=set)
    withheld: dict[str, Match] = field(default_factory=dict)
    renamed: list[str] = field(default_factory=list)


def match_rows(sheet: Sheet, entries: Sequence[Entry], *, is_own: bool) -> Matches:
    """Return the rows of each recording. A row that is not changed stays with its video."""
    index = RecordingIndex(entries, sheet, trusts_ids=is_own)
    found = [match for row in sheet.entries for match in index.matches_of(row)]
    known = {digest for entry in entries for digest in entry.rows}
    new_lines = {row.line for row in sheet.entries if row_hash(sheet, row) not in known}
    kept = _kept_by_earlier_videos(found, new_lines, sheet)
    earlier_matches = {(match.row.line, match.path): match for match in kept}

    matches, by_entry = Matches(), defaultdict(list)
    for match in kept + [match for match in found if not match.is_reused]:
        earlier_match = earlier_matches.get((match.row.line, match.path))
        if earlier_match is None or match.is_reused or describes(match.row, match.entry):
            by_entry[match.entry.id].append(match)
        elif earlier_match.entry.recording.labels or earlier_match.entry.sheet:
            matches.withheld[match.entry.id] = earlier_match
    exchanged = _exchanged(by_entry, new_lines, sheet)
    for id, own in (by_entry | exchanged).items():
        best, *others = _best_first(sheet, own)
        matches.rows[id] = [match.row for match in (best, *others)]
        if (matches.withheld.pop(id, None) and best.is_reused) or id in exchanged:
            matches.renamed.append(id)
    used = {match.row.line for match in found}
    matches.unused = [row for row in sheet.entries if row.line not in used]
    rewritten = {match.path for match in found if match.row.line in new_lines}
    matches.taken_over = {
        entry.id
        for entry in entries
        if any(not state and path in rewritten for path, state in entry.paths.items())
    }
    return matches


def _kept_by_earlier_videos(found: list[Match], new_lines: set[int], sheet: Sheet) -> list[Match]:
    """Return the rows that still mean a video, though another now lies where they point."""
    current = [match for match in found if not match.is_reused]
    named = {match.entry.id for match in current if match.by_id}
    # The user has followed these videos with new rows, so their old rows are free.
    followed = {
        match.entry.id
        for match in current
        if match.row.line in new_lines and describes(match.row, match.entry)
    }
    # The videos that these rows point to have rows of their own.
    spare = {match.row.line for match in current}
    spare -= {match.row.line for match in current if match.entry.id not in named}

    def is_kept(match: Match) -> bool:
        entry = match.entry
        if entry.id in named or entry.id in followed:
            return False
        if entry.labelled_by is None:
            return describes(match.row, entry)
        is_spare = bool(entry.rows) and match.row.line in spare
        return is_spare or row_hash(sheet, match.row) in entry.rows

    return [match for match in found if match.is_reused and is_kept(match)]


def _exchanged(
    by_entry: Mapping[str, list[Match]], new_lines: set[int], sheet: Sheet
) -> dict[str, list[Match]]:
    """Return the own rows of videos that have each other's names, in a folder new to them."""

    def is_by_known_name(match: Match) -> bool:
        is_old = bool(match.entry.rows) and match.row.line not in new_lines
        return is_old and not (match.distance or match.by_id)

    named = {id: own for id, own in by_entry.items() if all(map(is_by_known_name, own))}
    hashes = {match.row.line: row_hash(sheet, match.row) for own in named.values() for match in own}
    by_hash = {hashes[match.row.line]: match for own in named.values() for match in own}
    exchanged = {}
    for id, own in named.items():
        entry = own[0].entry
        has_own_row = any(hashes[m.row.line] in entry.rows or describes(m.row, entry) for m in own)
        if not has_own_row and (earlier := by_hash.get(entry.rows[0])):
            exchanged[id] = [Match(earlier.row, entry, None)]
    return exchanged


def _best_first(sheet: Sheet, matches: list[Match]) -> list[Match]:
    """Order one recording's rows, the most specific first, and refuse a contradiction."""

    def rank(match: Match) -> tuple[bool, int, bool, int]:
        is_elsewhere = match.path not in (None, match.entry.recording.source)
        return not match.by_id, match.distance, is_elsewhere, -match.shared

    best, *others = sorted(matches, key=lambda match: (rank(match), -len(match.row.labels)))
    entry = best.entry
    for other in others:
        differing = differences(best.row, other.row)
        rows = f"rows {best.row.line} and {other.row.line}"
        if differing and rank(other) == rank(best) and other.path == best.path:
            cause = f"{rows} both describe {entry.source}, differently"
            raise InputError(sheet.path, cause, "Keep one of them")
        groups = [name for name in GROUPING_LABELS if name in differing]
        paths = {match.path for match in (best, other) if match.path and not match.is_reused}
        are_copies = len(paths) == 2 and all(Path(path).exists() for path in paths)
        if groups and are_copies and other.distance == best.distance:
            cause = (
                f"{rows} differ in `{groups[0]}`, but {best.path} and {other.path} are one video"
            )
            raise InputError(sheet.path, cause, "Delete the row that is wrong")
    return [best, *others]


def row_hash(sheet: Sheet, row: SheetEntry) -> str:
    """Return a checksum that stays while a row is not changed, wherever it is moved."""
    return hash_of(sheet.path.name, vars(replace(row, line=0)))


def describes(row: SheetEntry, entry: Entry) -> bool:
    """Return whether a recording has the labels of a row already."""
    own = entry.recording
    has_labels = bool(own.labels or own.well_labels)
    given = row.at_position(entry.part).labels_for(entry.id)
    return has_labels and given == (own.labels, own.well_labels)


def recordings_called(
    table: Path, lines: Mapping[str, int], entries: Sequence[Entry]
) -> dict[str, list[tuple[int, str]]]:
    """Return the ids that each file, folder or id in another table means, with their distances."""
    index = RecordingIndex(entries, Sheet(table, []), trusts_ids=True)
    rows = (SheetEntry(file=f, line=line, labels={"recording": f}) for f, line in lines.items())
    return {
        row.file: [
            (match.distance, match.entry.id)
            for match in index.matches_of(row)
            if not match.is_reused
        ]
        for row in rows
    }


def normalised(name: str) -> str:
    """Return a name in lower case, with its accents encoded in one way."""
    return unicodedata.normalize("NFC", name).casefold()


def typed_names(path: Path) -> set[str]:
    """Return the names, as `normalised` gives them, by which people call a file."""
    is_recording = path.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES | MICROSCOPE_SUFFIXES
    return {normalised(path.name), normalised(path.stem if is_recording else path.name)}


def is_from_elsewhere(row: SheetEntry, sheet: Path) -> bool:
    """Return whether a row has a whole path that leads nowhere on this computer."""
    return bool(_ROOT.match(row.file)) and not row.path(sheet).parent.is_dir()


class RecordingIndex:
    """Looks recordings up by the ways in which people name them.

    Parameters
    ----------
    trusts_ids
        Whether an id in the `recording` column means that recording, whatever the row's file.
    """

    def __init__(self, entries: Sequence[Entry], sheet: Sheet, *, trusts_ids: bool) -> None:
        self._sheet = sheet.path
        videos = {row.path(sheet.path) for row in sheet.entries}
        self._videos = Counter(normalised(path.stem) for path in videos)
        # An id that stands on several rows was copied with its row, or joins files.
        uses = Counter(row.labels.get("recording") for row in sheet.entries)
        self._by_id = {entry.id: entry for entry in entries if trusts_ids and uses[entry.id] <= 1}
        self._by_path: dict[Path, dict[tuple[str, str], tuple[Entry, str, int]]] = defaultdict(dict)
        self._by_video: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if (stem := recording_stem(entry.source.name)) != entry.source.stem:
                self._by_video[normalised(stem)].append(entry)
            files = {Path(own): own for own in entry.all_paths}
            files |= dict.fromkeys(entry.parts, entry.recording.source)
            for file, own in files.items():
                for distance, path in [(0, file.resolve()), *enumerate([file, *file.parents])]:
                    self._by_path[path].setdefault((entry.id, own), (entry, own, distance))
        self._by_name: dict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
        for path in self._by_path:
            folders = [*map(normalised, path.parent.parts[::-1])]
            for name in typed_names(path):
                self._by_name[name].append((path, folders))

    def matches_of(self, row: SheetEntry) -> list[Match]:
        """Return the recordings that lie, or once lay, where a row points."""
        name = row.labels.get("recording", "")
        if entry := self._by_id.get(name):
            return [Match(row, entry, None, by_id=True)]
        path = row.path(self._sheet)
        if path not in self._by_path and (entry := self._made_from(path)):
            return [Match(row, entry, entry.recording.source)]
        is_known = path in self._by_path or path.exists()
        matches = self._at(row, path) if is_known else self._by_ending(row)
        if position := position_in(row.labels, row.file).casefold():
            matches = [each for each in matches if each.entry.part.casefold() in ("", position)]
        elif row.well_labels:
            matches = [each for each in matches if row.at_position(each.entry.part).well_labels]
        # A table holds many recordings, and a reused name several, which `recording` tells apart.
        named = [each for each in matches if name and name in (each.entry.id, each.entry.part)]
        return [each._replace(by_id=True) for each in named[:1]] or matches

    def _at(self, row: SheetEntry, path: Path, shared: int = 0) -> list[Match]:
        return [Match(row, *found, shared) for found in self._by_path.get(path, {}).values()]

    def _made_from(self, video: Path) -> Entry | None:
        """Return another tracker's file that is named after a video, in a folder like its own."""
        made = (
            self._by_video.get(normalised(video.stem), [])
            if video.suffix.lower() in VIDEO_SUFFIXES
            else []
        )
        near = [entry for entry in made if entry.source.parent.name == video.parent.name]
        own = near or (made if self._videos[normalised(video.stem)] == 1 else [])
        return own[0] if len(own) == 1 else None

    def _by_ending(self, row: SheetEntry) -> list[Match]:
        """Match a row of a sheet that was kept apart from the videos, or on another computer."""
        options = sorted(
            (self._at(row, path, shared) for path, shared in self._endings(row)),
            key=lambda matches: (-matches[0].shared, min(match.distance for match in matches)),
        )
        if not options:
            return []
        best, ids = options[0], {match.entry.id for match in options[0]}
        for other in options[1:]:
            alternatives = [match for match in other if match.entry.id not in ids]
            is_as_near = alternatives and alternatives[0].distance <= best[0].distance
            if is_as_near and other[0].shared == best[0].shared:
                paths = f"{best[0].path} or {alternatives[0].path}"
                cause = f"{row.file} in row {row.line} could be {paths}"
                raise InputError(self._sheet, cause, "Give its path from the sheet's folder")
        return best

    def _endings(self, row: SheetEntry) -> Iterator[tuple[Path, int]]:
        """Yield the known paths that end as a row's does, with the count of names in common."""
        name, *folders = [
            normalised(p) for p in PurePosixPath(row.file).parts[::-1] if p != ".."
        ] or [""]
        is_foreign = is_from_elsewhere(row, self._sheet)
        for path, own in self._by_name.get(name, ()):
            same = sum(takewhile(bool, map(eq, folders, own)))
            # Where a foreign path parts from ours, it must not name another folder of the study.
            if same == len(folders) or (
                is_foreign and (folders[same] in own or folders[same] not in self._by_name)
            ):
                yield path, 1 + same
