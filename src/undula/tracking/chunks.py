"""Run detection and linking on every frame, in chunks that can be processed in parallel.

Each chunk starts with the last frame of the one before, which links their blobs and camera offsets.
The chunks, and so the tracks, do not depend on the number of cores.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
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
from undula.tracking.detection.params import DetectionParams
from undula.tracking.linking import LinkedBlobs, Linker, join_chunks
from undula.tracking.snapshots import snapshot_indices, take_snapshot

# The usual distance between the keyframes of H.264, so that a seek often wastes no decoding.
CHUNK_FRAMES = 250
_MAX_CHUNKS_PER_SEEK = 4
# Frames are read ahead in batches of about this size, since each change of thread takes time.
_PIXELS_AHEAD = 10_000_000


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
class FrameLog:
    """The times, brightness and sizes of all frames, with the snapshots and audit searches."""

    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    searches: dict[int, Search] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)
    brightness: list[float] = field(default_factory=list)
    sizes: set[tuple[int, ...]] = field(default_factory=set)
    has_stage: bool = False

    def add(self, frame: Frame, *, snapshot: bool) -> None:
        """Add the next frame."""
        if snapshot:
            self.snapshots[frame.index] = take_snapshot(frame)
        self.times.append(frame.time_s)
        self.brightness.append(exposure_of(frame.image))
        self.sizes.add(frame.image.shape)
        self.has_stage |= frame.stage_um is not None

    def extend(self, later: "FrameLog") -> None:
        """Append the log of the next chunk."""
        self.snapshots |= later.snapshots
        self.searches |= later.searches
        self.times[-1:] = later.times
        self.brightness[-1:] = later.brightness
        self.sizes |= later.sizes
        self.has_stage |= later.has_stage


class _Extras(NamedTuple):
    """The indices of the frames that are kept as snapshots, and of those that are audited."""

    snapshot: set[int]
    searched: set[int]


@dataclass(frozen=True, eq=False)
class _Chunk:
    log: FrameLog
    linked: LinkedBlobs | None
    ends: tuple[int, int]


class _UnseekableError(Exception):
    """The file is damaged or has irregular timestamps, so it must be read from its start."""


def work_s(frames: Frames, pixels: int, params: DetectionParams | None = None) -> float:
    """Return a rough estimate of the seconds that detection takes on one core."""
    network = 1.5e-7 / params.fine**2 if params and params.foreground == "network" else 0
    return (frames.expected_count or 0) * (5e-4 + (1.5e-9 + network) * pixels)


def detect_and_link(
    frames: Frames, setup: Setup, cores: Cores, pixels: int, on_frame: Callable[[int], None]
) -> tuple[FrameLog, LinkedBlobs | None]:
    """Return the log of all frames and, if calibration found worms, the linked blobs."""
    count, seconds = frames.expected_count, work_s(frames, pixels, setup.params)
    searched = frames_to_search(count, pixels, setup.static)
    extras = _Extras(snapshot_indices(count), searched)
    if cores.pay_off(seconds) and isinstance(frames, Seekable) and frames.seekable_count:
        tasks = ((copy(frames), *span, setup, extras) for span in _spans(frames, cores.count))
        try:
            return _join(
                chain.from_iterable(cores.map(_process_span, tasks, work_s=seconds)), on_frame
            )
        except _UnseekableError:
            pass
    in_order = _read_ahead(frames, _PIXELS_AHEAD // pixels + 1) if cores.count > 1 else frames
    return _join(_chunks(in_order, setup, extras, on_frame), lambda _: None)


def _read_ahead(frames: Frames, count: int) -> Iterator[Frame]:
    """Yield the frames, while a second thread decodes the next `count`."""
    source = iter(frames)
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(list, islice(source, count))
        while batch := ahead.result():
            ahead = reader.submit(list, islice(source, count))
            yield from batch


def _spans(frames: Seekable, cores: int) -> Iterator[tuple[int, int]]:
    """Yield first and last frames. Spans shorten, so that all the cores finish together."""
    first, last = 0, (frames.seekable_count or 1) - 1
    while True:
        chunks = np.clip((last - first) // (3 * cores * CHUNK_FRAMES), 1, _MAX_CHUNKS_PER_SEEK)
        stop = min(first + int(chunks) * CHUNK_FRAMES, last)
        yield first, stop
        if stop == last:
            return
        first = stop


def _process_span(
    frames: Seekable, first: int, last: int, setup: Setup, extras: _Extras
) -> list[_Chunk]:
    # The last span reads on, in case there are more frames than listed.
    count, is_last = last + 1 - first, last + 1 == frames.seekable_count
    try:
        span = islice(frames.starting_at(first), None if is_last else count)
        chunks = list(_chunks(span, setup, extras, lambda _: None))
    except UndulaError:
        raise _UnseekableError from None
    if (
        frames.damage
        or 1 + sum(len(chunk.log.times) - 1 for chunk in chunks) != count
        or not chunks
    ):
        raise _UnseekableError
    return chunks


def _chunks(
    frames: Iterable[Frame], setup: Setup, extras: _Extras, on_frame: Callable[[int], None]
) -> Iterator[_Chunk]:
    frames = iter(frames)
    opening, reported = list(islice(frames, 2)), 0
    while opening:
        log, linker = FrameLog(), setup.params and Linker(setup.params, setup.static)
        for frame in chain(opening, islice(frames, CHUNK_FRAMES - 1)):
            check_length("The recording", frame.index + 1)
            log.add(frame, snapshot=frame.index in extras.snapshot)
            if linker:
                linker.step(frame)
                if frame.index in extras.searched:
                    log.searches[frame.index] = search(frame, setup, is_single=len(opening) == 1)
            if frame.index >= reported:
                on_frame(frame.index)
                reported = frame.index + 1
        yield _Chunk(
            log, linker.finish() if linker else None, (_checksum(opening[0]), _checksum(frame))
        )
        following = next(frames, None)
        opening = [] if following is None else [frame, following]


def _checksum(frame: Frame) -> int:
    time = np.float64(frame.time_s).tobytes()
    return zlib.crc32(np.ascontiguousarray(frame.image).data, zlib.crc32(time))


def _join(
    chunks: Iterable[_Chunk], on_frame: Callable[[int], None]
) -> tuple[FrameLog, LinkedBlobs | None]:
    log = FrameLog()

    def seen() -> Iterator[LinkedBlobs]:
        overlap = None
        for chunk in chunks:
            if overlap not in (None, chunk.ends[0]):
                raise _UnseekableError
            overlap = chunk.ends[1]
            log.extend(chunk.log)
            on_frame(len(log.times) - 1)
            if chunk.linked:
                yield chunk.linked

    return log, join_chunks(seen())
