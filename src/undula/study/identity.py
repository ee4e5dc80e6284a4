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
    content_hash,
    disk_state,
    sampled_checksums,
    size_in,
    stamp_hash,
)
from undula.io.sources import Source
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.tracks import read_tracks as read_stored_tracks
from undula.io.trackers.formats import holds_tracks
from undula.model.errors import InputError
from undula.model.recording import Recording
from undula.study.imported_tracks import import_tracks
from undula.study.same_worms import show_same_video

_MAX_BYTES = 100
_WINDOWS_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")

_Sampler = Callable[[tuple[Path, ...]], dict[Path, str]]


@dataclass(frozen=True, eq=False)
class _Input:
    """A source, with the state of its files on disk and the checksum of its video."""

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
        The id of each earlier recording whose file is now another video, with that video's id.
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
    entry_of = _recognised(inputs, known)
    entry_of |= _continued(folder, inputs, known, entry_of)
    intake.regrouped = _regrouped(inputs, known, entry_of)
    remaining = [entry for entry in known if entry.id not in intake.regrouped]
    new = _new_entries([each for each in inputs if each not in entry_of], remaining)
    entry_of |= new
    for copies in _grouped(inputs, key=lambda each: entry_of[each].id):
        entry = entry_of[copies[0]]
        original = _original(copies, entry.recording.source)
        _update(entry, original, sample)
        entry.paths |= {each.path: each.state for each in copies}
        intake.entries.append(entry)
        intake.copies |= {Path(each.path): entry.id for each in copies if each is not original}
    displaced = _release_paths(remaining, inputs, entry_of)
    new_ids = {entry.id for entry in new.values()}
    intake.displaced = {id: other for id, other in displaced if other in new_ids}
    return intake


def _grouped(inputs: Sequence[_Input], key: Callable[[_Input], str]) -> list[list[_Input]]:
    groups = defaultdict(list)
    for each in inputs:
        groups[key(each)].append(each)
    return list(groups.values())


def _unmatched_by_file(
    known: Sequence[Entry], entry_of: dict[_Input, Entry]
) -> dict[Path, list[Entry]]:
    """Return the entries that no input has been matched to, under each of their files."""
    matched = {entry.id for entry in entry_of.values()}
    by_file = defaultdict(list)
    for entry in known:
        if entry.id not in matched:
            for file in entry.files:
                by_file[file].append(entry)
    return by_file


def _continued(
    folder: ResultsFolder,
    inputs: Sequence[_Input],
    known: Sequence[Entry],
    entry_of: dict[_Input, Entry],
) -> dict[_Input, Entry]:
    """Return the entries of the inputs whose files have changed, but still hold the same video."""
    unmatched = _unmatched_by_file(known, entry_of)
    changed = [each for each in inputs if each not in entry_of]
    continued: dict[_Input, Entry] = {}
    taken = set()
    for copies in _grouped(changed, key=lambda each: each.checksum):
        for each, entry in _sharing_files(copies, unmatched):
            if entry.id not in taken and _is_continued(folder, entry, each.source):
                taken.add(entry.id)
                continued |= dict.fromkeys(copies, entry)
                break
    return continued


def _regrouped(
    inputs: Sequence[_Input], known: Sequence[Entry], entry_of: dict[_Input, Entry]
) -> set[str]:
    """Return the ids of the entries whose unchanged files now belong to other recordings."""
    sharing = _sharing_files(inputs, _unmatched_by_file(known, entry_of))
    return {entry.id for _, entry in sharing if is_unchanged(entry)}


def _new_entries(inputs: Sequence[_Input], known: Sequence[Entry]) -> dict[_Input, Entry]:
    """Return a new entry for each input, with an id of its own. Copies share one."""
    # Ids must differ on disks that ignore letter case too.
    taken = {entry.id.casefold() for entry in known}
    videos = _grouped(inputs, key=lambda each: each.checksum)
    originals = [_original(copies).source for copies in videos]
    names = Counter(_safe(source.name).casefold() for source in originals)
    entries: dict[_Input, Entry] = {}
    for copies, source in zip(videos, originals, strict=True):
        ids = _candidates(source, plain=names[_safe(source.name).casefold()] == 1)
        id = next(id for id in ids if id.casefold() not in taken)
        taken.add(id.casefold())
        recording = Recording(id=id, source=str(source.files[0]))
        entries |= dict.fromkeys(copies, Entry(recording=recording, part=source.part))
    return entries


def _release_paths(
    known: Sequence[Entry], inputs: Sequence[_Input], entry_of: dict[_Input, Entry]
) -> list[tuple[str, str]]:
    """Record which paths now hold another video.

    Returns the id of each entry that has lost its source, with the id of that other video.
    """
    ids_at = defaultdict(list)
    for each in inputs:
        ids_at[each.path].append(entry_of[each].id)
    displaced = []
    for entry in known:
        for path in ids_at.keys() & entry.all_paths:
            if entry.id not in ids_at[path]:
                entry.paths[path] = ""
                if entry.is_displaced:
                    displaced.append((entry.id, ids_at[path][0]))
    return displaced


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
            files = source.data_files()
            state = f"{disk_state([first])} {disk_state(files + source.companions)}"
            checksum = remembered.get((str(first), source.part, state)) or source.part_checksum
            if not checksum:
                sizes = [file.stat().st_size for file in files]
                # Empty files are no copies of each other: each is a fault of its own.
                checksum = checksum_of(sizes if any(sizes) else str(first), *sample(files).values())
                if source.part:
                    checksum = checksum_of(checksum, source.part)
        except OSError as error:
            cause = f"it cannot be read ({error.strerror})"
            errors.append(InputError(first, cause, "Check the file"))
        else:
            inputs.append(_Input(source, state, checksum))
    return inputs


def _recognised(inputs: Sequence[_Input], known: Sequence[Entry]) -> dict[_Input, Entry]:
    """Return the entries of the inputs whose videos are known."""
    at_path = {(entry.recording.source, entry.checksum): entry for entry in known if entry.checksum}
    owners = {
        each: at_path[key] for each in inputs if (key := (each.path, each.checksum)) in at_path
    }
    by_checksum = {entry.checksum: entry for entry in known if entry.checksum}
    for each, entry in _recognised_by_content_hash(inputs, known, set(by_checksum)).items():
        owners[each] = by_checksum[each.checksum] = entry
    return {
        each: by_checksum[each.checksum] for each in inputs if each.checksum in by_checksum
    } | owners


def _recognised_by_content_hash(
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
        if not is_unchanged(entry):
            return True
        stored, given = sampled_checksums(entry.files), sampled_checksums(each.source.files)
        return list(stored.values()) == list(given.values())

    hashes = {each: content_hash(each.source.files) + each.source.part for each in inputs}
    owners: dict[_Input, Entry] = {}
    for fits in (is_in_place, is_moved_or_copied):
        for each, digest in hashes.items():
            if owner := next((entry for entry in waiting[digest] if fits(each, entry)), None):
                waiting[digest].remove(owner)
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
    """Return whether changed files still hold an entry's video: grown, repaired or tracked anew."""
    if not folder.tracks(entry.id).exists():
        return not folder.edits(entry.id).exists()
    if _is_tracked_anew(folder, entry, source):
        return True
    if not entry.checksum:
        return not entry.is_displaced and entry.status in ("cut", "failed")
    files = set(source.data_files())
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
        return holds_tracks(file := source.files[0]) and show_same_video(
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
    """Return whether these of an entry's samples show its video. One image alone may be blank."""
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
    stamp = stamp_hash(source.files + source.companions)
    content = content_hash(source.files) + source.part
    companions = checksum_of(*sample(tuple(filter(Path.is_file, source.companions))).values())
    # Damage may have been repaired where the checksum does not look.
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
    entry.samples = {name_of(file): own for file, own in sample(source.data_files()).items()}


def is_unchanged(entry: Entry) -> bool:
    """Return whether a recording's files are there, and hold what was tracked."""
    if not all(file.exists() for file in entry.files):
        return False
    if not entry.checksum:
        return content_hash(entry.files) + entry.part == entry.content
    return all(
        file.exists() and file.stat().st_size == size_in(checksum) and begins_with(file, checksum)
        for file, checksum in _samples_at(entry, entry.source).items()
    )


def check_source(entry: Entry) -> None:
    """Refuse a recording whose frames may not be those of its tracks."""
    if not is_unchanged(entry):
        cause = "it has been moved or changed since it was tracked"
        raise InputError(entry.source, cause, "Give it to `undula run` again")


def note_reused_paths(entry: Entry) -> None:
    """Record which of a recording's paths now hold another video, though it was not given."""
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
        paths = {own for path in map(Path, entry.all_paths) for own in (path, *path.parents)}
        named = missing.keys() & paths
        if named and entry.status in ("done", "cut"):
            entries.append(entry)
            explained |= {missing[path].source for path in named}
    return entries, [error for error in errors if error.source not in explained]


def _candidates(source: Source, *, plain: bool) -> Iterator[str]:
    """Yield ever more specific ids: the name, then with its folders, then with a hash."""
    name, called = source.name, source.name_path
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
