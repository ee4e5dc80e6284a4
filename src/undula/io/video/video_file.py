"""A video file as a recording, with true timestamps."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from undula.io.video.decoder import MP4, STAMPED, Decoder, plan_runs, sample_by_seeking, sample_runs
from undula.io.video.display import AS_STORED, Display, display_of_video
from undula.io.video.frames import FileFrames
from undula.model.errors import InputError
from undula.model.frames import Frame
from undula.model.limits import MAX_FRAMES, MAX_PIXELS, check_length

_CHEAP_BYTES = 256_000_000
# No camera's pixels are further from square, so a header that says so is wrong.
_MAX_STRETCH = 4


class _Timeline(NamedTuple):
    """The rising stamps of all frames, and of those from which decoding can start."""

    stamps: np.ndarray
    keys: np.ndarray


class Video(FileFrames):
    """A video file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._container = ""
        self._pixels: int | None = None
        self._reorder_depth: int | None = None
        with self.open(AS_STORED) as decoder:
            self._container, self.fps = decoder.container, decoder.fps
            self._pixels = decoder.codec.width * decoder.codec.height
            if decoder.container in STAMPED:
                self._reorder_depth = decoder.reorder_depth
            self._duration_s = (decoder.file.duration or 0) / av.time_base
            count = decoder.stream.frames or round(self._duration_s * (self.fps or 0))
            self.expected_count = count if 0 < count <= MAX_FRAMES else None  # it may be wrong

    @cached_property
    def display(self) -> Display:
        """What the file's rotation tag and the shape of its pixels ask for."""
        with self.open(AS_STORED) as decoder:
            stretch = float(decoder.stream.sample_aspect_ratio or 1)
            if abs(stretch - 1) < 0.01 or not 1 / _MAX_STRETCH <= stretch <= _MAX_STRETCH:
                stretch = 1.0
            # PyAV shows the tag only on a decoded frame.
            frames = decoder.decode(decoder.packets()) if self._container in STAMPED else ()
            for frame in islice(frames, 1):
                if tag := frame.side_data.get("DISPLAYMATRIX"):
                    matrix = np.frombuffer(bytes(tag), np.int32).reshape(3, 3)
                    return display_of_video(matrix, stretch)
        return Display(stretch)

    def open(self, display: Display | None = None) -> Decoder:
        """Return a decoder at the start of the file, which the caller closes."""
        try:
            return Decoder(
                self.path, reorder_depth=self._reorder_depth, display=display or self.display
            )
        except OSError as error:
            cause = f"it cannot be opened ({error.strerror})"
            raise InputError(self.path, cause, "Check the file") from None
        except av.FFmpegError:
            raise self._unreadable() from None

    def _unreadable(self) -> InputError:
        with self.path.open("rb") as file:
            container = MP4 if file.read(8).endswith(b"ftyp") else self._container
        cause = "it is not a video, or it is damaged"
        if self._pixels == 0:  # FFmpeg forgets a size that is over the limit
            cause = f"its frames have no size, or are over the limit of {MAX_PIXELS:,} pixels"
        return InputError(
            self.path,
            f"no frame can be read: {truncation(self.path, container) or cause}",
            "Copy it again from its source, or check that it plays in a video player",
        )

    def known_cut(self) -> str | None:
        return truncation(self.path, self._container)

    def __iter__(self) -> Iterator[Frame]:
        index, time_s, origin_s = -1, math.nan, None
        step_s = 1 / self.fps if self.fps else math.nan
        with self.open() as decoder:
            for index, (frame, stamp_s) in enumerate(decoder.timed()):
                expected_s = time_s + step_s if index else 0.0
                if stamp_s is None:
                    time_s = expected_s if self.fps else math.nan
                else:
                    # A clock that jumps back, as in joined files, starts again from here.
                    if origin_s is None or stamp_s - origin_s < time_s - 1:
                        origin_s = stamp_s - expected_s
                    # Times must rise, but a repeated stamp must not delay every later frame.
                    rises = not stamp_s - origin_s <= time_s
                    time_s = stamp_s - origin_s if rises else time_s + step_s / 2
                yield Frame(index, time_s, decoder.grey(frame))
        if index < 0:
            raise self._unreadable()
        self.damage = self.known_cut()
        if decoder.faults and not self.damage:
            self.damage = f"the file is damaged or cut short ({decoder.faults[0]})"

    @property
    def seekable_count(self) -> int | None:
        """How many frames the file lists, if each has a stamp of its own."""
        return None if self._timeline is None else len(self._timeline.stamps)

    @cached_property
    def _timeline(self) -> _Timeline | None:
        if self._container not in ("avi", *STAMPED) or self.known_cut():
            return None
        listed: list[tuple[int | None, bool]]
        with self.open() as lister, self.open() as decoder:
            entries, reorders = lister.index_entries, lister.codec.has_b_frames
            check_length(self.path, len(entries))
            if reorders and self._container == "avi":
                return None
            if not reorders and len(entries) == lister.stream.frames > 0:
                # The header lists every frame, so the file need not be read.
                listed = [(entry.timestamp, entry.is_keyframe) for entry in entries if entry.size]
            else:
                listed = self._list_packets(lister)
            first = next(decoder.decode(decoder.packets()), None)
        if lister.faults or decoder.faults or first is None or any(s is None for s, _ in listed):
            return None
        stamps = np.unique([stamp for stamp, _ in listed])
        keys = np.array([stamp for stamp, is_key in listed if is_key])
        regular = len(stamps) == len(listed) and len(keys) and (np.diff(keys) > 0).all()
        return _Timeline(stamps, keys) if regular and first.pts == stamps[0] == keys[0] else None

    def _list_packets(self, decoder: Decoder) -> list[tuple[int | None, bool]]:
        """Return each packet's stamp, and whether it is a keyframe."""
        packets = islice(decoder.packets(), MAX_FRAMES + 1)
        listed = [(packet.pts, packet.is_keyframe) for packet in packets]
        check_length(self.path, len(listed))
        return listed

    def _after_seek(self, index: int) -> Iterator[Frame]:
        assert self._timeline is not None
        stamps, keys = self._timeline
        wanted = range(stamps[index], 2**63)
        key = int(keys[np.searchsorted(keys, wanted.start, side="right") - 1])
        with self.open() as decoder, suppress(av.FFmpegError):
            decoder.seek(key)
            origin_s, faults = decoder.seconds(int(stamps[0])), decoder.faults
            packets = dropwhile(lambda packet: packet.pts != key, decoder.packets())
            for frame in decoder.decode(decoder.skipping(packets, wanted)):
                if frame.pts is not None and frame.pts < wanted.start:
                    faults.clear()  # these may depend on frames before the keyframe
                elif faults or index == len(stamps) or frame.pts != stamps[index]:
                    break
                else:
                    time_s = decoder.seconds(int(stamps[index])) - origin_s
                    yield Frame(index, time_s, decoder.grey(frame))
                    index += 1
            else:
                if index == len(stamps) and not faults:
                    return
        # The file is not as it is listed, so only a full pass can number the rest.
        self.damage = self.damage or next(iter(decoder.faults), None)
        yield from islice(self, index, None)

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images, for at most about a fifth of a long video's decoding."""
        images = []
        if self.path.stat().st_size > _CHEAP_BYTES:
            with self.open() as decoder:
                images = sample_by_seeking(decoder, count, self._duration_s)
        if len(images) <= count // 2:
            with self.open() as decoder:
                listed = self._list_packets(decoder)
            runs = plan_runs([is_key for _, is_key in listed], count, self._pixels or 0)
            with self.open() as decoder:
                images = sample_runs(decoder, runs, [stamp for stamp, _ in listed])
        if not images:
            raise self._unreadable()
        return images


def truncation(path: Path, container: str) -> str | None:
    """Return why the file is known to be cut short, given FFmpeg's name for its container."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if container == "gif":
            file.seek(max(0, size - 1024))
            whole = file.read().rstrip(b"\0").endswith(b"\0;")
            return None if whole else "the file is cut short: its end marker is missing"
        measure = _STATED_SIZE.get(container.split(",")[0])
        stated = measure(file) if measure else 0
    if stated <= size + 1:  # some writers leave out a final padding byte
        return None
    return f"the file is cut short: it has {size:,} of at least {stated:,} bytes"


def _riff(file: BinaryIO) -> int:
    end = 0
    while len(header := file.read(8)) == 8 and header[:4] == b"RIFF":
        length = int.from_bytes(header[4:], "little")
        if length in (0, 0xFFFFFFFF):  # written to a pipe, so never filled in
            break
        end = file.seek(end + 8 + length + length % 2)
    return end


def _boxes(file: BinaryIO) -> int:
    end = 0
    while len(header := file.read(16)) >= 8 and header[4:8].isalnum():
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if not 8 <= length < 1 << 43:
            break
        end = file.seek(end + length)
    return end


def _matroska(file: BinaryIO) -> int:
    head = file.read(256)
    start = head.find(b"\x18\x53\x80\x67") + 4  # the segment, which holds everything else
    if not 4 <= start < len(head):
        return 0
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[start : start + width]) & unknown
    return 0 if length == unknown else start + width + length


def _asf(file: BinaryIO) -> int:
    head = file.read(1 << 16)
    start = head.find(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"))  # file properties
    if start < 0 or int.from_bytes(head[start + 88 : start + 89]) & 1:  # a broadcast has no size
        return 0
    return int.from_bytes(head[start + 40 : start + 48], "little")


_STATED_SIZE = {"avi": _riff, "mov": _boxes, "matroska": _matroska, "asf": _asf}
