"""What one file stands for, and which of several files of one recording to use."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from undula.io.microscope.files import position_names
from undula.io.names import (
    LIVE_SUFFIX,
    LIVE_VIDEO_SUFFIX,
    OVERLAY_COMMENT,
    VIDEO_SUFFIXES,
    is_before_tracking,
    is_hidden,
    recording_stem,
    stage_files,
    store_chunks,
)
from undula.io.trackers import deeplabcut, formats, sleap_project
from undula.io.trackers.file_format import FileFormat
from undula.io.trackers.loopbio import STORE
from undula.io.trackers.midline_csv import MIDLINE_TABLE, recordings_in
from undula.io.trackers.own_tracks import OWN_TRACKS
from undula.io.trackers.wcon.chunks import chunk_files
from undula.io.trackers.wcon.reader import WCON
from undula.model.errors import InputError

DAMAGED = "damaged file"
LIVE_RUN = "live run"
MICROSCOPE_FILE = "microscope file"
JOINABLE = ("video", "TIFF stack", "image sequence")
"""The kinds of source that can be the parts of one recording."""

_TIERPSY_FOLDERS = ("RawVideos", "MaskedVideos", "Results")
# A Loopbio store is ranked and named as a plain video is.
_RANKED_KINDS = (*(each.name for each in formats.FORMATS if each is not STORE), DAMAGED)
# What Tierpsy, Worm Tracker 2 and DeepLabCut draw from a recording, beside it.
_DERIVED_VIDEOS = ("_subsample", "_seg", "_labeled")
_DEEPLABCUT_KINDS = (deeplabcut.CSV.name, deeplabcut.HDF5.name)
_SLEAP_TRAINING_FILES = ("labels_gt", "labels_pr", "labels_train", "labels_val")
_TAG_SEARCH_BYTES = 65536


@dataclass(frozen=True)
class Source:
    """The file, or the images, of one recording.

    Attributes
    ----------
    name_path
        The path that names it: the file, or for a sequence its folder if that holds nothing
        else, and otherwise the common start of its names.
    companions
        Further files that are read with it: chunks, or a stage's log.
    part, part_checksum
        Its name within a file of several recordings, and in a table a checksum of its rows.
    exported_from
        The id that it had, if Undula exported it.
    joined, given_name
        If it is a recording in parts: the first file of each later part, and its name.
    """

    kind: str
    files: tuple[Path, ...]
    name_path: Path
    companions: tuple[Path, ...] = ()
    part: str = ""
    part_checksum: str = ""
    exported_from: str | None = None
    joined: tuple[Path, ...] = ()
    given_name: str = ""

    @cached_property
    def name(self) -> str:
        """The recording's name, without what a program added to its file's."""
        if self.given_name:
            return self.given_name
        if self.part or self.name_path == self.files[0].parent:
            return self.part or self.name_path.name
        if self.kind in _RANKED_KINDS:
            return recording_stem(self.name_path.name)
        return self.name_path.stem.removesuffix(".ome")

    def data_files(self) -> tuple[Path, ...]:
        """Return the files that hold its frames or tracks."""
        if self.kind == STORE.name and self.companions:
            chunks = (
                sorted(each.iterdir()) if each.is_dir() else [each] for each in self.companions
            )
            return tuple(file for chunk in chunks for file in chunk if not is_hidden(file.name))
        return self.files + self.companions if self.kind == WCON.name else self.files

    def parts(self) -> list["Source"]:
        """Return each video or stack of a split recording as a source of its own."""
        return [Source(self.kind, (file,), file) for file in self.files] if self.joined else [self]


def joined_source(parts: Sequence[Source], name: str) -> Source:
    """Return the source of a recording that has these parts."""
    files = tuple(file for part in parts for file in part.files)
    joined = tuple(part.files[0] for part in parts[1:])
    return replace(parts[0], files=files, joined=joined, given_name=name)


def by_position(source: Source) -> list[Source]:
    """Return a source for each stage position or series in a stack or a microscope file."""
    names = position_names(source.files) if source.kind in ("TIFF stack", MICROSCOPE_FILE) else []
    return [
        Source(
            "position",
            source.files,
            source.name_path,
            part=name,
            given_name=f"{source.name}_{'position' if name.isdecimal() else ''}{name}",
        )
        for name in names
    ] or [source]


def live_run_of(video: Path) -> Path | None:
    """Return the file of the live run in which a video was recorded, if it lies beside it."""
    run = video.with_suffix(LIVE_SUFFIX)
    return run if video.suffix == LIVE_VIDEO_SUFFIX and run.is_file() else None


def video_source(path: Path) -> Source:
    """Return the source of a live run, or of a video with the files of its stage."""
    if path.suffix == LIVE_SUFFIX:
        return Source(LIVE_RUN, (path,), path)
    if run := live_run_of(path):
        return Source("video", (path,), path, (run,))
    stage = tuple(filter(None, stage_files(path)))
    return Source("Worm Tracker 2 video" if stage else "video", (path,), path, stage)


def is_overlay(path: Path) -> bool:
    """Return whether Undula drew this video. Containers keep their tags near one end."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return False
    try:
        with path.open("rb") as file:
            start = file.read(_TAG_SEARCH_BYTES)
            file.seek(max(file.seek(0, os.SEEK_END) - _TAG_SEARCH_BYTES, 0))
            return any(OVERLAY_COMMENT.encode() in end for end in (start, file.read()))
    except OSError:
        return False


def tracker_sources(paths: Iterable[Path], *, named: bool) -> list[Source]:
    """Return the recordings in other programs' files.

    A damaged file is a source, so that it fails with its cause as a damaged video does. So is a
    file of another kind that the user `named`.
    """
    sources: list[Source] = []
    taken: set[Path] = set()
    for path in paths:
        if path in taken or not (named or _is_likely(path)):
            continue
        try:
            sources += _sources_in(path, formats.recognise(path), named)
        except (InputError, OSError) as error:
            if named or not isinstance(error, formats.NotARecording):
                sources.append(Source(DAMAGED, (path,), path))
        if sources:
            taken.update(sources[-1].companions)
    return sources


def _is_likely(path: Path) -> bool:
    """Return whether a file in a folder is worth a look. Many programs write these suffixes."""
    name = path.name.lower()
    endings = {".mat": "features.mat", ".json": ".wcon.json", ".yaml": "metadata.yaml"}
    if name.startswith(_SLEAP_TRAINING_FILES) and name.endswith(".slp"):
        return False
    return name.endswith(endings.get(path.suffix.lower(), "")) and not name.endswith(".txt")


def _sources_in(path: Path, found: FileFormat, named: bool) -> list[Source]:
    kind = found.name
    # Loopbio's cameras call every recording "metadata", and so does Tierpsy after them.
    name_path = path.parent if recording_stem(path.name) == "metadata" else path
    companions: list[Path] = []
    if found is OWN_TRACKS:
        in_results = path.name == "tracks.h5" and path.with_name("recording.json").exists()
        return [Source(kind, (path,), path.parent if in_results else path)] if named else []
    if found is MIDLINE_TABLE:
        parts = {name: checksum for name, checksum in recordings_in(path).items() if name}
        if parts:
            return [
                Source(kind, (path,), path, part=name, part_checksum=checksum, exported_from=name)
                for name, checksum in parts.items()
            ]
    elif found is sleap_project.PROJECT:
        videos = sleap_project.videos_in(path)
        if len(videos) > 1 or not (videos or named):
            return [Source(kind, (path,), path, part=video) for video in videos]
    elif found is STORE:
        companions = store_chunks(path) + sorted(path.parent.glob("[0-9]" * 6 + ".npz"))
    elif found is WCON:
        # Whichever chunk was named, the same one stands for the recording.
        path, *companions = sorted(chunk_files(path), key=lambda file: (len(file.name), file.name))
        name_path = path
    origin = found.exported_id(path)
    return [Source(kind, (path,), name_path, tuple(companions), exported_from=origin)]


def one_per_recording(sources: list[Source], *, named: bool) -> tuple[list[Source], list[str]]:
    """Leave out further files of a recording, and say which was used.

    Of files that the user `named`, only Tierpsy's own family counts as one recording.
    """
    # A live run knows which worm was followed, so it stands for its video too.
    runs = {source.files[0]: source for source in sources if source.kind == LIVE_RUN}
    instead = {each: runs[file] for each in sources for file in each.companions if file in runs}
    companions = {file for each in sources if each not in instead for file in each.companions}
    sources = [source for source in sources if source.files[0] not in companions]
    groups = defaultdict(list)
    for source in sources:
        # An image with a recording's name is a thumbnail or a background, and cannot replace it.
        if source.kind.startswith("Tierpsy") or not (named or source.kind == "single image"):
            groups[_key(source)].append(source)
    for group in (group for group in groups.values() if len(group) > 1):
        best = min(group, key=_rank)
        instead |= {each: best for each in group if each != best and _rank(each)[0]}
    if named:
        instead |= _before_tracking(sources)
    else:
        for source in sources:
            stem = source.files[0].stem
            if source.kind == "video" and stem.endswith(_DERIVED_VIDEOS):
                name = recording_stem(stem.rpartition("_")[0] + ".h5").casefold()
                if originals := groups.get((_key(source)[0], name)):
                    instead[source] = min(originals, key=_rank)
        instead |= _exports([source for source in sources if source not in instead])
    return [source for source in sources if source not in instead], _choice_notes(instead)


def _key(source: Source) -> tuple[tuple[str, ...], str]:
    """Return what files of one recording share: a name, in one folder or in Tierpsy's mirrors."""
    folders = tuple(part for part in source.name_path.parent.parts if part not in _TIERPSY_FOLDERS)
    return folders, source.name.casefold()


def _before_tracking(sources: list[Source]) -> dict[Source, Source]:
    """Return DeepLabCut's files of detections whose tracked files are among `sources` too."""
    own = [source for source in sources if source.kind in _DEEPLABCUT_KINDS]
    early = [source for source in own if is_before_tracking(source.files[0].name)]
    tracked = {_key(source): source for source in sorted({*own} - {*early}, key=_rank)[::-1]}
    return {source: tracked[_key(source)] for source in early if _key(source) in tracked}


def _rank(source: Source) -> tuple[int, bool, bool, bool, str]:
    """Images come first, so that a study is tracked one way even if only part of it was before."""
    # Whether DeepLabCut has tracked a file matters more than its format.
    kind = _DEEPLABCUT_KINDS[0] if source.kind in _DEEPLABCUT_KINDS else source.kind
    rank = _RANKED_KINDS.index(kind) + 1 if kind in _RANKED_KINDS else 0
    if source.exported_from:
        rank += len(_RANKED_KINDS)
    name = source.files[0].name
    return rank, is_before_tracking(name), kind != source.kind, "filtered" in name, name


def _exports(sources: list[Source]) -> dict[Source, Source]:
    """Return Undula's exports of recordings that are among `sources` themselves."""
    if all(source.exported_from is None for source in sources):
        return {}
    originals = [s for s in sources if s.exported_from is None and s.kind != "single image"]
    ids = {}
    for depth in (3, 2, 1, 0):  # an id starts with folders if the name alone was taken
        for source in originals:
            folders = source.name_path.parent.parts
            ids["_".join([*folders[len(folders) - depth :], source.name])] = source
    instead = {}
    beside: dict[tuple[Path, str], Source] = {}
    for source in sorted(sources, key=_rank):
        if source.exported_from is not None:
            first = beside.setdefault((source.files[0].parent, source.exported_from), source)
            original = ids.get(source.exported_from, first)
            if original != source:
                instead[source] = original
    return instead


def _choice_notes(instead: dict[Source, Source]) -> list[str]:
    """Return a sentence for each combination of kinds, with its first recording as the example."""
    left_out = defaultdict(list)
    for source, used in instead.items():
        left_out[used].append(source)
    alike = defaultdict(list)
    for used, others in left_out.items():
        alike[used.kind, frozenset(other.kind for other in others)].append((used, others))
    notes = []
    for (used, others), *more in alike.values():
        names = " and ".join(sorted({other.files[0].name for other in others}))
        likewise = f", and likewise for {len(more):,} more" if more else ""
        file = os.path.join(*used.files[0].parts[-2:])  # noqa: PTH118
        notes.append(
            f"{used.name} is one recording: {file} was used, not {names}{likewise}. "
            "To use another of its files, name only that."
        )
    return notes
