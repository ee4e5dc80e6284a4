"""Find the recordings in the files and folders that the user names."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import digits

from undula.io.names import (
    IMAGE_SUFFIXES,
    LIVE_SUFFIX,
    MICROSCOPE_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
    WORKBOOK_SUFFIXES,
    is_hidden,
    natural_key,
    numbered_sequences,
    split_recordings,
)
from undula.io.sources import (
    MICROSCOPE_FILE,
    Source,
    by_position,
    is_overlay,
    joined_source,
    one_per_recording,
    tracker_sources,
    video_source,
)
from undula.io.stored.results_folder import OWN_FOLDERS, is_results_folder
from undula.io.trackers import formats
from undula.io.video.tiff import count_pages
from undula.model.errors import InputError
from undula.model.wording import counted, some_of

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | MICROSCOPE_SUFFIXES | formats.SUFFIXES | {LIVE_SUFFIX}


@dataclass
class Found:
    """Recordings, inputs that gave none, and sentences that say how folders were read."""

    sources: list[Source] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_sources(inputs: Iterable[str | os.PathLike[str]], *, stills: bool = False) -> Found:
    """Find recordings in files, and in folders with all their subfolders.

    Parameters
    ----------
    stills
        Take each image as a recording of its own, not as a frame of a numbered sequence.
    """
    found = Found()
    named, overlay_files = defaultdict(list), []
    for path in (path for given in inputs for path in _expand(Path(given))):
        if path.is_dir():
            _search(path, found, stills)
        elif not path.is_file():
            found.errors.append(
                InputError(path, "there is no such file or folder", "Check the path")
            )
        elif path.suffix.lower() in WORKBOOK_SUFFIXES:
            cause = "it is a workbook, not a recording"
            found.errors.append(InputError(path, cause, "Give a study sheet as --sheet"))
        elif is_overlay(path):  # as `videos/*.mp4` names them too
            overlay_files.append(path)
        elif not path.name.startswith("._"):
            named[path.parent.resolve()].append(path.name)
    sources = [
        source
        for folder, names in named.items()
        for source in _group(_with_other_parts(folder, names), stills, named=True)
    ]
    found.notes += _sequence_notes(sources)
    # Files of one recording may have come from several inputs, such as MaskedVideos and Results.
    found.sources, notes = one_per_recording(found.sources + sources, named=True)
    found.notes += notes
    # A file that is reached twice, by a link or by two inputs, is one recording.
    unique: dict[tuple[Path, str], Source] = {}
    for source in found.sources:
        file = source.files[0]  # its folder is resolved already
        unique.setdefault((file.resolve() if file.is_symlink() else file, source.part), source)
    found.sources = list(unique.values())
    if overlay_files and found.sources:
        names = some_of([path.name for path in overlay_files])
        found.notes.append(f"Skipped {counted(len(overlay_files), 'exported overlay')}: {names}.")
    elif overlay_files:
        cause = "it is an overlay that Undula drew, not a recording"
        found.errors.append(InputError(overlay_files[0], cause, "Name the original video"))
    return found


def _with_other_parts(folder: Path, names: list[str]) -> list[Path]:
    """Return the named files of a folder. Any part of a recording stands for all of it."""
    files = dict.fromkeys(folder / name for name in names)
    with suppress(OSError):
        for _, parts in _split_recordings([*folder.iterdir()]):
            if not files.keys().isdisjoint(parts):
                files |= dict.fromkeys(parts)
    return list(files)


def _split_recordings(files: list[Path]) -> list[tuple[str, list[Path]]]:
    """Return the recordings in several videos or stacks. TIFFs of one page are only frames."""
    return [
        (name, parts)
        for name, parts in split_recordings(file for file in files if not is_hidden(file.name))
        if parts[0].suffix.lower() in VIDEO_SUFFIXES or _stacks(parts[:1])
    ]


def _expand(path: Path) -> list[Path]:
    """Expand ``*.mp4``, which the shells of Windows leave to the program."""
    if path.exists():
        return [path]
    return [Path(match) for match in sorted(glob.glob(str(path.expanduser())))] or [path]  # noqa: PTH207


def _search(top: Path, found: Found, stills: bool) -> None:
    sources: list[Source] = []
    others: Counter[str] = Counter()
    seen: set[Path] = set()
    results: list[str] = []
    overlays = 0

    def unreadable(error: OSError) -> None:
        cause = f"it cannot be listed ({error.strerror})"
        found.errors.append(InputError(error.filename, cause, "Check its permissions"))

    for location, subfolders, names in os.walk(top, onerror=unreadable, followlinks=True):
        folder = Path(location).resolve()
        is_results = is_results_folder(folder)
        if folder in seen or (is_results and seen):
            if folder not in seen:
                results.append(location)
            subfolders.clear()
            continue
        seen.add(folder)
        subfolders[:] = [
            name
            for name in sorted(subfolders, key=natural_key)
            if not is_hidden(name) and not (is_results and name in OWN_FOLDERS)
        ]
        if "Full resolution" in subfolders:  # NDTiff keeps smaller copies beside that
            subfolders[:] = [name for name in subfolders if not name.startswith("Downsampled_x")]
        files = [folder / name for name in names if not is_hidden(name)]
        store = tracker_sources(filter(Path.is_file, [folder / "metadata.yaml"]), named=False)
        chunks = {chunk for source in store for chunk in source.companions}
        subfolders[:] = [name for name in subfolders if folder / name not in chunks]
        overlay_files = {*filter(is_overlay, files)}
        usable = [file for file in files if file.suffix.lower() in _SUFFIXES and file not in chunks]
        own = _group([file for file in usable if file not in overlay_files], stills, named=False)
        used = {file for source in own for file in (*source.files, *source.companions)}
        others.update(
            file.suffix.lower() or file.name for file in {*files}.difference(used, overlay_files)
        )
        overlays += len(overlay_files)
        sources += own

    sources, choices = one_per_recording(sources, named=False)
    skipped = [f"the results in {location}" for location in results]
    if overlays:
        skipped.insert(0, counted(overlays, "exported overlay"))
    if others:
        kinds = ", ".join(suffix for suffix, _ in sorted(others.most_common(6)))
        skipped.insert(0, f"{counted(others.total(), 'other file')} ({kinds})")
    skipped_text = f"; skipped {', '.join(skipped)}" if skipped else ""
    if not sources:
        cause = f"the folder holds no videos, images or tracks{skipped_text}"
        found.errors.append(InputError(top, cause, "Name the folder that has the recordings"))
        return
    counts = Counter(source.kind for source in sources)
    listed = ", ".join(counted(count, kind) for kind, count in counts.items())
    found.notes += [f"{top}: {listed}{skipped_text}.", *choices, *_sequence_notes(sources)]
    found.sources += sources


def _sequence_notes(sources: list[Source]) -> list[str]:
    sequences = [source.files for source in sources if source.kind == "image sequence"]
    return [
        f"{files[0].name} to {files[-1].name} are the {len(files)} frames of one recording"
        f"{', and so on' if len(sequences) > 1 else ''}; --stills takes each image alone."
        for files in sequences[:1]
    ]


def _group(files: list[Path], stills: bool, *, named: bool) -> list[Source]:
    """Sort files of one folder into recordings."""
    sources = []
    for name, parts in _split_recordings(files):
        kind = "video" if parts[0].suffix.lower() in VIDEO_SUFFIXES else "TIFF stack"
        sources.append(joined_source([Source(kind, (part,), part) for part in parts], name))
    in_parts = {file for source in sources for file in source.files}
    files = [file for file in files if file not in in_parts]
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    stacks = {stack for family in numbered_sequences(images) for stack in _stacks(family)}
    singles = [image for image in images if image not in stacks]
    tracker_files = sorted(file for file in files if file.suffix.lower() in formats.SUFFIXES)
    microscope_files = [file for file in files if file.suffix.lower() in MICROSCOPE_SUFFIXES]
    sources += [Source(MICROSCOPE_FILE, (file,), file) for file in microscope_files]
    sources += map(video_source, {*files}.difference(images, tracker_files, microscope_files))
    sources += tracker_sources(tracker_files, named=named)
    file_count = len(images) + len(sources)
    sources += [Source("TIFF stack", (stack,), stack) for stack in stacks]
    for run in [[image] for image in singles] if stills else numbered_sequences(singles):
        if len(run) == 1:
            sources.append(Source("single image", (run[0],), run[0]))
            continue
        stem = os.path.commonprefix([run[0].stem, run[-1].stem]).rstrip(digits)  # noqa: RUF071
        alone = len(run) == file_count or not stem.strip("_-. (")
        name_path = run[0].parent if alone else run[0].with_stem(stem.rstrip("_-. ("))
        sources.append(Source("image sequence", tuple(run), name_path))
    sources.sort(key=lambda source: natural_key(source.files[0].name))
    return [position for source in sources for position in by_position(source)]


def _stacks(family: list[Path]) -> list[Path]:
    """Return the TIFFs with several pages, without opening each of thousands of frames."""
    if family[0].suffix.lower() not in TIFF_SUFFIXES:
        return []
    sizes = {path: path.stat().st_size if path.exists() else 0 for path in family}
    if count_pages(max(family, key=sizes.__getitem__)) == 1 and count_pages(family[0]) <= 1:
        return []
    return [path for path in family if count_pages(path) != 1]
