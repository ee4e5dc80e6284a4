"""The first look at every frame, in parts that any core can take.

Each part begins with the last frame of the one before, which links their objects and views. The
parts are the same however many cores there are, and so are the tracks.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from undula.model.cores import Cores
from undula.model.errors import UndulaError
from undula.model.frames import Frame, Frames
from undula.model.limits import check_length
from undula.model.tracking import Snapshot
from undula.tracking.audit import Search, frames_to_search, search
from undula.tracking.detection.background import exposure_of
from undula.tracking.detection.calibration import Setup
from undula.tracking.detection.optics import Optics
from undula.tracking.snapshots import snapshot_indices, take_snapshot
from undula.tracking.stream import Sightings, Tracker, joined

# The usual distance between the keyframes of H.264, so that a leap often wastes no decoding.
PART = 250
_MOST_PARTS_PER_LEAP = 4


@runtime_checkable
class Seekable(Protocol):
    """Frames that another process can open, and read from the middle."""

    damage: str | None

    @property
    def seekable_count(self) -> int | None:
        """How many frames there are, if any can be reached quickly."""

    def starting_at(self, index: int) -> Iterator[Frame]:
        """Yield the frames from this one on."""


@dataclass
class Log:
    """What is kept of every frame, whatever it shows."""

    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    searches: dict[int, Search] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)
    brightness: list[float] = field(default_factory=list)
    sizes: set[tuple[int, ...]] = field(default_factory=set)
    has_stage: bool = False

    def add(self, frame: Frame, *, pictured: bool) -> None:
        """Take the next frame."""
        if pictured:
            self.snapshots[frame.index] = take_snapshot(frame)
        self.times.append(frame.time_s)
        self.brightness.append(exposure_of(frame.image))
        self.sizes.add(frame.image.shape)
        self.has_stage |= frame.stage_um is not None

    def extend(self, later: "Log") -> None:
        """Take the log of the next part."""
        self.snapshots |= later.snapshots
        self.searches |= later.searches
        self.times[-1:] = later.times
        self.brightness[-1:] = later.brightness
        self.sizes |= later.sizes
        self.has_stage |= later.has_stage


class _Extras(NamedTuple):
    """The frames that are kept as pictures, and those that get a second search."""

    pictured: set[int]
    searched: set[int]


@dataclass(frozen=True, eq=False)
class _Part:
    log: Log
    sightings: Sightings | None
    ends: tuple[int, int]


class _NotAsListedError(Exception):
    """The file has damage or irregular stamps, which only a pass from its start can count."""


def work_s(frames: Frames, pixels: int, optics: Optics | None = None) -> float:
    """Return roughly how long the first look takes on one core."""
    network = 1.5e-7 / optics.fine**2 if optics and optics.foreground == "network" else 0
    return (frames.expected_count or 0) * (5e-4 + (1.5e-9 + network) * pixels)


def look_through(
    frames: Frames, setup: Setup, cores: Cores, pixels: int, on_frame: Callable[[int], None]
) -> tuple[Log, Sightings | None]:
    """Return the log of all frames and, if `setup` knows of worms, all the objects in them."""
    count, seconds = frames.expected_count, work_s(frames, pixels, setup.optics)
    searched = frames_to_search(count, pixels, setup.scenery)
    extras = _Extras(snapshot_indices(count), searched)
    if cores.pay_off(seconds) and isinstance(frames, Seekable) and frames.seekable_count:
        tasks = ((frames, *span, setup, extras) for span in _spans(frames, cores.count))
        try:
            return _join(chain.from_iterable(cores.map(_leap, tasks, work_s=seconds)), on_frame)
        except _NotAsListedError:
            pass
    return _join(_parts(frames, setup, extras, on_frame), lambda _: None)


def _spans(frames: Seekable, cores: int) -> Iterator[tuple[int, int]]:
    """Yield first and last frames. Spans shorten, so that all the cores finish together."""
    first, last = 0, (frames.seekable_count or 1) - 1
    while True:
        parts = np.clip((last - first) // (3 * cores * PART), 1, _MOST_PARTS_PER_LEAP)
        yield first, (first := min(first + int(parts) * PART, last))
        if first == last:
            return


def _leap(frames: Seekable, first: int, last: int, setup: Setup, extras: _Extras) -> list[_Part]:
    # The last span reads on, in case there are more frames than listed.
    count, is_last = last + 1 - first, last + 1 == frames.seekable_count
    try:
        span = islice(frames.starting_at(first), None if is_last else count)
        parts = list(_parts(span, setup, extras, lambda _: None))
    except UndulaError:
        raise _NotAsListedError from None
    if frames.damage or 1 + sum(len(part.log.times) - 1 for part in parts) != count or not parts:
        raise _NotAsListedError
    return parts


def _parts(
    frames: Iterable[Frame], setup: Setup, extras: _Extras, on_frame: Callable[[int], None]
) -> Iterator[_Part]:
    frames = iter(frames)
    opening, told = list(islice(frames, 2)), 0
    while opening:
        log, tracker = Log(), setup.optics and Tracker(setup.optics, setup.scenery)
        for frame in chain(opening, islice(frames, PART - 1)):
            check_length("The recording", frame.index + 1)
            log.add(frame, pictured=frame.index in extras.pictured)
            if tracker:
                tracker.step(frame)
                if frame.index in extras.searched:
                    log.searches[frame.index] = search(
                        frame, tracker.optics, setup.scenery, is_single=len(opening) == 1
                    )
            if frame.index >= told:
                on_frame(frame.index)
                told = frame.index + 1
        yield _Part(log, tracker.finish() if tracker else None, (_mark(opening[0]), _mark(frame)))
        opening = [each for following in islice(frames, 1) for each in (frame, following)]


def _mark(frame: Frame) -> int:
    time = np.float64(frame.time_s).tobytes()
    return zlib.crc32(np.ascontiguousarray(frame.image).data, zlib.crc32(time))


def _join(parts: Iterable[_Part], on_frame: Callable[[int], None]) -> tuple[Log, Sightings | None]:
    log = Log()

    def seen() -> Iterator[Sightings]:
        seam = None
        for part in parts:
            if seam not in (None, part.ends[0]):
                raise _NotAsListedError
            seam = part.ends[1]
            log.extend(part.log)
            on_frame(len(log.times) - 1)
            if part.sightings:
                yield part.sightings

    return log, joined(seen())
