"""Recognise each recording by its content, and give a new one an id that no other has."""

import hashlib
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from undula.io.checksums import (
    begins_with,
    checksum_of,
    content_mark,
    disk_state,
    sampled_checksums,
    size_in,
    stamp_mark,
)
from undula.io.sources import Source
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.tracks import read_tracks as read_stored_tracks
from undula.io.trackers.formats import holds_tracks
from undula.model.errors import InputError
from undula.model.recording import Recording
from undula.study.imported_tracks import import_tracks
from undula.study.same_worms import show_same_film

_MAX_BYTES = 100
_WINDOWS_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")

_Sampler = Callable[[tuple[Path, ...]], dict[Path, str]]


@dataclass(frozen=True, eq=False)
class _Input:
    """A source, with the state of its files on disk and the checksum of its film."""

    source: Source
    state: str
    checksum: str

    @property
    def path(self) -> str:
        return str(self.source.files[0])


@dataclass
class Intake:
    """What a command's inputs turned out to be.

    Attributes
    ----------
    entries
        Their recordings, old or new.
    copies
        Each file that is only a copy, with the id of its recording.
    displaced
        The id of each earlier recording whose file is now another film, with that film's id.
    regrouped
        The ids of earlier recordings whose files are unchanged, but now grouped in another way.
    """

    entries: list[Entry] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    copies: dict[Path, str] = field(default_factory=dict)
    displaced: dict[str, str] = field(default_factory=dict)
    regrouped: set[str] = field(default_factory=set)


def admit(folder: ResultsFolder, known: Sequence[Entry], sources: Sequence[Source]) -> Intake:
    """Find the recording of each source among those `known`, or make a new one."""
    intake = Intake()
    sample = cache(sampled_checksums)  # one table may hold thousands of recordings
    inputs = _read(sources, known, sample, intake.errors)
    owners = _recognised(inputs, known)
    recognised = {entry.id for entry in owners.values()}
    unseen: dict[Path, list[Entry]] = defaultdict(list)
    for entry in known:
        for file in entry.files if entry.id not in recognised else ():
            unseen[file].append(entry)

    new_films = defaultdict(list)
    for each in inputs:
        if each not in owners:
            new_films[each.checksum].append(each)
    without_entry = []
    for copies in new_films.values():
        for each, entry in _sharing_files(copies, unseen):
            if entry.id not in recognised and _is_continued(folder, entry, each.source):
                recognised.add(entry.id)
                owners |= dict.fromkeys(copies, entry)
                break
        else:
            without_entry.append(copies)
    intake.regrouped = {
        entry.id
        for _, entry in _sharing_files(inputs, unseen)
        if entry.id not in recognised and is_unchanged(entry)
    }

    # Ids must differ on disks that ignore letter case too.
    taken = {entry.id.casefold() for entry in known if entry.id not in intake.regrouped}
    originals = [_original(copies).source for copies in without_entry]
    names = Counter(_safe(source.name).casefold() for source in originals)
    for copies, source in zip(without_entry, originals, strict=True):
        ids = _candidates(source, plain=names[_safe(source.name).casefold()] == 1)
        id = next(id for id in ids if id.casefold() not in taken)
        taken.add(id.casefold())
        recording = Recording(id=id, source=str(source.files[0]))
        owners |= dict.fromkeys(copies, Entry(recording=recording, part=source.part))

    copies_of = defaultdict(list)
    for each in inputs:
        copies_of[owners[each].id].append(each)
    for copies in copies_of.values():
        entry = owners[copies[0]]
        original = _original(copies, entry.recording.source)
        _update(entry, original, sample)
        entry.paths |= {each.path: each.state for each in copies}
        intake.entries.append(entry)
        intake.copies |= {Path(each.path): entry.id for each in copies if each is not original}

    holders = defaultdict(list)
    for each in inputs:
        holders[each.path].append(owners[each].id)
    new = {owners[copies[0]].id for copies in without_entry}
    for entry in (entry for entry in known if entry.id not in intake.regrouped):
        for path in holders.keys() & entry.all_paths:
            if entry.id not in holders[path]:
                entry.paths[path] = ""
                if entry.is_displaced and holders[path][0] in new:
                    intake.displaced[entry.id] = holders[path][0]
    return intake


def _read(
    sources: Sequence[Source], known: Sequence[Entry], sample: _Sampler, errors: list[InputError]
) -> list[_Input]:
    """Return the sources that can be read. Files that are as they were last time are not opened."""
    remembered = {
        (path, entry.part, state): entry.checksum
        for entry in known
        for path, state in entry.paths.items()
    }
    inputs = []
    for source in sources:
        first = source.files[0]
        try:
            files = source.film_files()
            state = f"{disk_state([first])} {disk_state(files + source.companions)}"
            checksum = remembered.get((str(first), source.part, state)) or source.part_checksum
            if not checksum:
                sizes = [file.stat().st_size for file in files]
                # Empty files are no copies of each other: each is a fault of its own.
                checksum = checksum_of(sizes if any(sizes) else str(first), *sample(files).values())
        except OSError as error:
            cause = f"it cannot be read ({error.strerror})"
            errors.append(InputError(first, cause, "Check the file"))
        else:
            inputs.append(_Input(source, state, checksum))
    return inputs


def _recognised(inputs: Sequence[_Input], known: Sequence[Entry]) -> dict[_Input, Entry]:
    """Return the entries of the inputs whose films are known."""
    at_path = {(entry.recording.source, entry.checksum): entry for entry in known if entry.checksum}
    owners = {
        each: at_path[key] for each in inputs if (key := (each.path, each.checksum)) in at_path
    }
    by_checksum = {entry.checksum: entry for entry in known if entry.checksum}
    for each, entry in _recognised_by_content_mark(inputs, known, set(by_checksum)).items():
        owners[each] = by_checksum[each.checksum] = entry
    return {
        each: by_checksum[each.checksum] for each in inputs if each.checksum in by_checksum
    } | owners


def _recognised_by_content_mark(
    inputs: Sequence[_Input], known: Sequence[Entry], settled: set[str]
) -> dict[_Input, Entry]:
    """Recognise the entries of format version 1, which have no checksum yet."""
    waiting = defaultdict(list)
    for entry in known:
        if not entry.checksum:
            waiting[entry.content].append(entry)
    if not waiting:
        return {}

    def is_in_place(each: _Input, entry: Entry) -> bool:
        return entry.recording.source == each.path

    def is_moved_or_copied(each: _Input, entry: Entry) -> bool:
        if each.checksum in settled:
            return False
        return not is_unchanged(entry) or [*sampled_checksums(entry.files).values()] == [
            *sampled_checksums(each.source.files).values()
        ]

    marks = {each: content_mark(each.source.files) + each.source.part for each in inputs}
    owners: dict[_Input, Entry] = {}
    for fits in (is_in_place, is_moved_or_copied):
        for each, mark in marks.items():
            if owner := next((entry for entry in waiting[mark] if fits(each, entry)), None):
                waiting[mark].remove(owner)
                settled.add(each.checksum)
                owners[each] = owner
    return owners


def _sharing_files(
    inputs: Sequence[_Input], by_file: dict[Path, list[Entry]]
) -> Iterator[tuple[_Input, Entry]]:
    """Yield each input with each entry that had one of its files."""
    for each in inputs:
        entries = {entry.id: entry for file in each.source.files for entry in by_file.get(file, ())}
        yield from ((each, entry) for entry in entries.values() if entry.part == each.source.part)


def _is_continued(folder: ResultsFolder, entry: Entry, source: Source) -> bool:
    """Return whether changed files still hold an entry's film: grown, mended or tracked anew."""
    if not folder.tracks(entry.id).exists():
        return not folder.edits(entry.id).exists()
    if _is_tracked_anew(folder, entry, source):
        return True
    if not entry.checksum:
        return not entry.is_displaced and entry.status in ("cut", "failed")
    files = set(source.film_files())
    samples = {file: own for file, own in _samples_at(entry, entry.source).items() if file in files}
    has_same_sizes = len(samples) == len(entry.samples) and all(
        file.stat().st_size == size_in(checksum) for file, checksum in samples.items()
    )
    if entry.status == "cut":
        unchanged = sum(begins_with(file, checksum) for file, checksum in samples.items())
        return has_same_sizes or 2 * unchanged > len(entry.samples)
    return _agree(entry, samples)


def _is_tracked_anew(folder: ResultsFolder, entry: Entry, source: Source) -> bool:
    """Return whether another program's file now holds other tracks of the same worms."""
    try:
        return holds_tracks(file := source.files[0]) and show_same_film(
            read_stored_tracks(folder.tracks(entry.id)),
            import_tracks(file, source.part).tracking,
        )
    except (InputError, OSError):
        return False


def _samples_at(entry: Entry, path: Path) -> dict[Path, str]:
    """Return the files that an entry's samples would be, if its first file were `path`."""
    return {
        path if name == entry.source.name else Path(os.path.normpath(path.parent / name)): checksum
        for name, checksum in entry.samples.items()
    }


def _agree(entry: Entry, samples: dict[Path, str]) -> bool:
    """Return whether these of an entry's samples show its film. One image alone may be blank."""
    is_enough = len(samples) >= min(len(entry.samples), 2)
    return is_enough and all(begins_with(file, checksum) for file, checksum in samples.items())


def _original(copies: Sequence[_Input], current: str = "") -> _Input:
    """Return the copy to read: the one in use, or else the most complete and plainly named."""
    return min(
        copies,
        key=lambda each: (each.path != current, -len(each.source.companions), len(each.path)),
    )


def _update(entry: Entry, found: _Input, sample: _Sampler) -> None:
    """Point an entry at its files, and have it tracked again if what they hold has changed."""
    source, first = found.source, found.source.files[0]
    if (entry.recording.source, entry.paths.get(found.path)) == (found.path, found.state):
        return
    stamp = stamp_mark(source.files + source.companions)
    content = content_mark(source.files) + source.part
    companions = checksum_of(*sample(tuple(filter(Path.is_file, source.companions))).values())
    # Damage may have been mended where the checksum does not look.
    if entry.checksum and entry.status != "cut":
        has_changed = (entry.checksum, entry.companions) != (found.checksum, companions)
    elif entry.checksum or entry.recording.source == found.path:
        has_changed = (entry.stamp, entry.content) != (stamp, content)
    else:
        has_changed = False
    if has_changed or not entry.stamp:
        entry.stamp, entry.content, entry.status = stamp, content, "waiting"
    if entry.checksum != found.checksum:  # its copies are as it was before
        entry.paths = {path: state and "outdated" for path, state in entry.paths.items()}
    entry.paths.setdefault(entry.recording.source, "outdated")
    entry.recording = replace(entry.recording, source=found.path)
    entry.checksum, entry.companions = found.checksum, companions

    def name_of(file: Path) -> str:
        is_beside = file.parent == first.parent
        return file.name if is_beside else Path(os.path.relpath(file, first.parent)).as_posix()

    entry.images = [*map(name_of, source.files)] if len(source.files) > 1 else []
    entry.joined = [*map(name_of, source.joined)]
    entry.samples = {name_of(file): own for file, own in sample(source.film_files()).items()}


def is_unchanged(entry: Entry) -> bool:
    """Return whether a recording's files are there, and hold what was tracked."""
    if not all(file.exists() for file in entry.files):
        return False
    if not entry.checksum:
        return content_mark(entry.files) + entry.part == entry.content
    return all(
        file.exists() and file.stat().st_size == size_in(checksum) and begins_with(file, checksum)
        for file, checksum in _samples_at(entry, entry.source).items()
    )


def note_reused_paths(entry: Entry) -> None:
    """Record which of a recording's paths now hold another film, though it was not given."""
    for name, state in entry.paths.items() if entry.checksum and not entry.part else ():
        with suppress(OSError):
            if state and not state.startswith(now := disk_state([Path(name)])):
                samples = _samples_at(entry, Path(name))
                present = {file: checksum for file, checksum in samples.items() if file.exists()}
                entry.paths[name] = now if _agree(entry, present) else ""


def offline(
    known: Sequence[Entry], errors: Sequence[InputError]
) -> tuple[list[Entry], list[InputError]]:
    """Return the finished recordings that missing inputs stand for, and the other errors."""
    missing = {Path(error.source).expanduser().resolve(): error for error in errors}
    missing = {path: error for path, error in missing.items() if not path.exists()}
    entries, explained = [], set()
    for entry in known if missing else ():
        places = {place for path in map(Path, entry.all_paths) for place in (path, *path.parents)}
        named = missing.keys() & places
        if named and entry.status in ("done", "cut"):
            entries.append(entry)
            explained |= {missing[path].source for path in named}
    return entries, [error for error in errors if error.source not in explained]


def _candidates(source: Source, *, plain: bool) -> Iterator[str]:
    """Yield ever more particular ids: the name, then with its folders, then with a hash."""
    name, called = source.name, source.called
    if plain:
        yield _safe(name)
    for depth in (1, 2, 3):
        yield _safe("_".join([*called.parent.parts[1:][-depth:], name]))
    digest = hashlib.sha256(bytes(source.files[0])).hexdigest()
    for length in range(6, len(digest)):
        yield f"{_safe(name)}_{digest[:length]}"


def _safe(name: str) -> str:
    """Return a name that any system takes for a folder, and no spreadsheet for a formula."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", unicodedata.normalize("NFC", name))
    name = name.encode()[-_MAX_BYTES:].decode(errors="ignore").lstrip(" .=+-@'").rstrip(" .")
    return f"_{name}" if _WINDOWS_DEVICES.match(name) else name or "recording"
