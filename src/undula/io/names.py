"""What file names say: the kind of file, its order, and the sequence that it belongs to."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

from undula.io.timestamps import read_clock

TIFF_SUFFIXES = frozenset({".tif", ".tiff", ".btf"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".jp2", ".webp"}
MICROSCOPE_SUFFIXES = frozenset({".nd2", ".czi", ".lif"})
VIDEO_SUFFIXES = frozenset(
    {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".wmv", ".asf", ".mpg", ".mpeg", ".mts"}
    | {".m2ts", ".ts", ".flv", ".ogv", ".3gp", ".gif", ".mj2", ".mjpeg", ".mjpg", ".h264"}
    | {".h265", ".hevc", ".y4m", ".nut", ".mxf", ".dv", ".cine"}
)
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"})

LIVE_SUFFIX, LIVE_VIDEO_SUFFIX = ".live", ".mkv"

OVERLAY_COMMENT = "Tracks drawn by Undula"
"""The comment in a video that Undula exported, which is no recording."""

_ADDED_TO_NAMES = re.compile(
    r"(_featuresN|_skeletons|_features|\.analysis|\.wcon|(?<=.)DLC_?(?i:[a-z]+).*shuffle\d.*)$"
)
_NUMBER = re.compile(r"([0-9]+)")
# Names that say that a file is a part of a recording. A first part may have no number.
_PARTS = (
    re.compile(
        r"(?i)(?P<name>.+?)[-_. (]+(part|pt|chunk|segment)[-_ ]?(?P<number>\d+)( ?of ?\d+)?\)?"
    ),
    re.compile(r"(?i)G(OPR|[PHX](?P<number>\d\d))(?P<name>\d{4})"),  # GoPro
    re.compile(r"(?P<name>.*(\d[-_]?){13}\d)-(?P<number>\d{4})"),  # FLIR, after the start time
    re.compile(r"(?P<name>.*(_MMStack|NDTiffStack).*?)(_(?P<number>[1-9]\d*))?(\.ome)?"),
)
# As in worm_t001_z003_c002, where only the first number counts frames.
_TIME_LABEL = re.compile(r"(?i)(^|[^a-z])(t|time)$")
_PLANE_LABEL = re.compile(r"(?i)(^|[^a-z])(z|c|ch|channel|w|s|xy|pos|position)$")
# A longer pause between images that are named by the clock starts another recording.
_MAX_PAUSE_S, _MAX_PAUSE_FRAMES = 10, 20
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"})


def is_hidden(name: str) -> bool:
    """Return whether an operating system, not the user, put this file or folder there."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def recording_stem(name: str) -> str:
    """Return a tracks file's name without its suffix and what its program added to the video's."""
    stem = name.rpartition(".")[0] or name
    if stem.endswith(".analysis"):  # SLEAP writes PROJECT.000_VIDEO.analysis.h5
        stem = re.sub(r"^.*?\.[0-9]{3}_", "", stem)
    if name.lower().endswith(".slp"):  # and VIDEO.mp4.predictions.slp
        video = Path(re.sub(r"(?<=.)(\.\d{6}_\d{6})?\.predictions$", "", stem))
        stem = video.stem if video.suffix.lower() in VIDEO_SUFFIXES else video.name
    return _ADDED_TO_NAMES.sub("", stem) or stem


def is_before_tracking(name: str) -> bool:
    """Return whether a name is DeepLabCut's, without the ending that one of its trackers adds."""
    is_deeplabcut = re.search(r"DLC.*shuffle\d", name)
    return bool(is_deeplabcut) and not re.search(r"_(el|bx|sk|ctd)(_tr)?(_filtered)?\.\w+$", name)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return names that differ. Empty ones become their numbers, and repeated ones gain them."""
    counts = Counter(name.casefold() for name in names)
    return [
        name if name and counts[name.casefold()] == 1 else f"{name} {number}".lstrip()
        for number, name in enumerate(names, 1)
    ]


def stage_files(video: Path) -> list[Path | None]:
    """Return the settings and the log that Worm Tracker 2 wrote for a video, if they are there."""
    # As text, because making paths would take longer than looking for them.
    folder, stem = os.path.dirname(video), video.stem  # noqa: PTH120
    candidates = [
        [os.path.join(folder, below, stem + ending) for below in ("", ".data")]  # noqa: PTH118
        for ending in (".info.xml", ".log.csv")
    ]
    return [next(map(Path, filter(os.path.isfile, paths)), None) for paths in candidates]


def store_chunks(metadata: Path) -> list[Path]:
    """Return the videos, or the folders of images, of the Loopbio store with this metadata."""
    numbered = sorted(metadata.parent.glob("[0-9]" * 6 + "*"))
    return [
        path
        for path in numbered
        if path.stem.isdecimal() and (path.suffix.lower() in VIDEO_SUFFIXES or path.is_dir())
    ]


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Return a sort key that puts ``frame2`` before ``frame10``."""
    parts = _NUMBER.split(name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def split_recordings(files: Iterable[Path]) -> list[tuple[str, list[Path]]]:
    """Return the name and the parts of each recording in a folder that a camera split."""
    recordings: dict[tuple[int, str, str], list[tuple[int, Path]]] = defaultdict(list)
    for file in files:
        if file.suffix.lower() in VIDEO_SUFFIXES | TIFF_SUFFIXES:
            for kind, pattern in enumerate(_PARTS):
                if found := pattern.fullmatch(file.stem):
                    number = int(found["number"] or 0)
                    recordings[kind, found["name"], file.suffix.lower()].append((number, file))
                    break
    whole = []
    for (kind, name, _), numbered in recordings.items():
        numbers, parts = zip(*sorted(numbered), strict=True)
        # Without a first file of no number, Micro-Manager's numbers are those of positions.
        latest_start = 1 if kind < 2 else 0
        is_unbroken = all(later - earlier == 1 for earlier, later in pairwise(numbers))
        if len(parts) > 1 and numbers[0] <= latest_start and is_unbroken:
            whole.append((parts[0].stem if kind == 1 else name, list(parts)))
    return whole


def numbered_sequences(images: Iterable[Path]) -> list[list[Path]]:
    """Group one folder's images into sequences whose names differ only by a counter or a clock.

    Where several numbers vary, as in ``plate2_0017.png``, the counter is the last one that runs
    through at least four values. An image that joins no sequence stands alone.
    """
    families: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for image in sorted(images, key=lambda image: natural_key(image.name)):
        families[(*_NUMBER.split(image.stem)[::2], image.suffix.lower())].append(image)
    return [sequence for family in families.values() for sequence in _split_family(family)]


def _split_family(family: list[Path]) -> list[list[Path]]:
    numbers = [_NUMBER.findall(image.stem) for image in family]
    varying = [
        index for index, column in enumerate(zip(*numbers, strict=True)) if len({*column}) > 1
    ]
    if not varying:
        return [[image] for image in family]
    if by_clock := _split_by_clock(family):
        return by_clock
    before = _NUMBER.split(family[0].stem)[::2]
    if any(_TIME_LABEL.search(before[index]) for index in varying):
        varying = [index for index in varying if not _PLANE_LABEL.search(before[index])]

    def without(index: int) -> list[list[Path]]:
        groups = defaultdict(list)
        for image, own in zip(family, numbers, strict=True):
            groups[(*own[:index], *own[index + 1 :])].append(image)
        return list(groups.values())

    # The last number wins unless it cannot be a counter: twelve plates of ten frames each must
    # not become ten sequences of twelve plates.
    options = [without(index) for index in reversed(varying)]
    long_enough = (groups for groups in options if len(family) >= 4 * len(groups))
    if chosen := next(long_enough, None):
        return chosen
    # Some cameras put the time beside the counter, so that no two names share the other numbers.
    counter = counters(family)
    is_one = len(counter) >= 4 and max(counter) - min(counter) < 1.1 * len(counter)
    return [family] if is_one else options[0]


def _split_by_clock(family: list[Path]) -> list[list[Path]]:
    """Return the sequences among images that are named by the clock; none, if they are not."""
    clock = read_clock(family)
    if clock is None:
        return []
    times, others = clock.time_s.tolist(), [_NUMBER.findall(rest) for rest in clock.rest]
    # The other numbers name the plate or the camera, except for a counter of frames.
    for counter in (None, *reversed(range(len(others[0])))):
        groups = defaultdict(list)
        for index in sorted(range(len(family)), key=times.__getitem__):
            groups[tuple(n for i, n in enumerate(others[index]) if i != counter)].append(index)
        if len(family) >= min(4, len(family)) * len(groups):
            break
    recordings: list[list[Path]] = []
    for indices in groups.values():
        steps = [times[later] - times[earlier] for earlier, later in pairwise(indices)]
        longest = max(_MAX_PAUSE_S, _MAX_PAUSE_FRAMES * median(steps or [0]))
        for index, step in zip(indices, [math.inf, *steps], strict=True):
            if step > longest:
                recordings.append([])
            recordings[-1].append(family[index])
    return recordings


def counters(sequence: list[Path]) -> list[int]:
    """Return the counter in each name of a sequence; nothing, if no number tells them all apart."""
    numbers = ([*map(int, _NUMBER.findall(image.stem))] for image in sequence)
    distinct = [list(each) for each in zip(*numbers, strict=False) if len({*each}) == len(sequence)]
    return min(distinct, key=lambda column: max(column) - min(column), default=[])
