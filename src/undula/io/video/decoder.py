"""Decoding a video with PyAV: its packets, its grey images, and cheap samples of them."""

import heapq
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.lib.stride_tricks import as_strided

from undula.io.video.display import AS_STORED, Display
from undula.io.video.frames import spread
from undula.model.errors import InputError
from undula.model.limits import MAX_PIXELS, check_frame_size

MP4 = "mov,mp4,m4a,3gp,3g2,mj2"
STAMPED = (MP4, "matroska,webm", "nut")
"""FFmpeg's names of the containers that store when each frame is shown."""

# FFmpeg picks a reader by content, and its readers of playlists open whatever those name. Only
# self-contained formats are allowed.
_CONTAINERS = "avi,mov,matroska,asf,mpeg,mpegts,flv,ogg,gif,yuv4mpegpipe,nut,mxf,dv,cine"
_BARE_STREAMS = ("h264", "hevc", "mjpeg", "jpeg_pipe", "m4v", "mpegvideo")

# FFmpeg assumes 25 frames a second for a bare stream. Offering it this rate instead shows
# whether the stream states one.
_UNSTATED_RATE = Fraction(1009, 101)

_OPENING = {
    "format_whitelist": ",".join([_CONTAINERS, *_BARE_STREAMS]),
    "protocol_whitelist": "file",
}
# A frame may be larger than the header says.
_DECODING = {"max_pixels": str(MAX_PIXELS)}
# So many pixels decode quickly enough to sample from every frame.
_CHEAP_PIXELS = 400_000_000

_PYAV_VERSION = int(av.__version__.split(".")[0])
# Before version 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV_VERSION < 19 else {}
# From version 17, it converts pixels on every core unless it is told otherwise.
_ONE_THREAD: dict[str, Any] = {"threads": 1} if _PYAV_VERSION >= 17 else {}


class Decoder:
    """An open video, decoded on one thread. Damage is skipped and noted in `faults`.

    Parameters
    ----------
    reorder_depth
        As an earlier opening of a `STAMPED` file found it. Otherwise FFmpeg decodes up to seven
        frames to learn it.
    display
        What `grey` does to each image.
    """

    def __init__(
        self, path: Path, *, reorder_depth: int | None = None, display: Display = AS_STORED
    ) -> None:
        probing = _DECODING if reorder_depth is None else _DECODING | {"skip_frame": "all"}
        self.file = _open(path, probing)
        try:
            stream = self.file.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                cause = "it holds no video that can be decoded"
                raise InputError(path, cause, "Export it as MP4 or AVI")
            check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
        except InputError:
            self.file.close()
            raise
        self.stream, self.codec = stream, stream.codec_context
        self.codec.thread_count, self.codec.options = 1, dict(_DECODING)
        if reorder_depth is not None:
            self.codec.reorder_depth = reorder_depth
        self.container: str = self.file.format.name
        self.has_clock = bool(stream.time_base) and self.container not in _BARE_STREAMS
        self.faults: list[str] = []
        tick_s = stream.time_base or Fraction(1)
        self._tick_s = tick_s.numerator, tick_s.denominator
        self._lacks_palette = self.codec.pix_fmt == "pal8"
        self._reformatter, self._display = VideoReformatter(), display

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def fps(self) -> float | None:
        """The rate that the file states."""
        if self.container in _BARE_STREAMS:
            own = self.codec.framerate
            return float(own) if own and own != _UNSTATED_RATE else None
        # Dropped frames lower the average, and a variable rate can make the nominal one absurd.
        nominal, average = self.stream.guessed_rate, self.stream.average_rate
        rate = nominal if nominal and (not average or nominal < 1.9 * average) else average
        return float(rate) if rate else None

    @property
    def reorder_depth(self) -> int | None:
        """How many frames the codec holds back; None in older versions of PyAV."""
        return getattr(self.codec, "reorder_depth", None)

    @property
    def index_entries(self) -> Sequence[Any]:
        """The frames that the file's header lists; none in older versions of PyAV."""
        return getattr(self.stream, "index_entries", ())

    def seconds(self, stamp: int) -> float:
        """Return the time of one of the stream's stamps."""
        return stamp * self._tick_s[0] / self._tick_s[1]

    def seek(self, stamp: int) -> None:
        """Go to the last keyframe that is not after a stamp."""
        if self._lacks_palette:  # which comes only with the first packet
            self._lacks_palette = False
            list(self.decode(islice(self.packets(), 1)))
        self.file.seek(stamp, stream=self.stream)

    def packets(self) -> Iterator[av.Packet]:
        """Yield the coded frames from here on, in the order of storage."""
        try:
            for packet in self.file.demux(self.stream):
                if packet.is_corrupt:
                    self.faults.append("a frame is incomplete")
                elif packet.size:
                    yield packet
        except av.FFmpegError as error:
            self.faults.append(error.strerror or "it cannot be read to its end")

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        """Decode a run of packets to its end."""
        for group in (packets, [None]):
            for packet in group:
                try:
                    frames = self.codec.decode(packet)
                except av.FFmpegError:
                    self.faults.append("a frame cannot be decoded")
                    continue
                for frame in frames:
                    if frame.is_corrupt:
                        self.faults.append("a frame was decoded with errors")
                yield from frames
        self.codec.flush_buffers()

    def skipping(self, packets: Iterable[av.Packet], wanted: Container[int]) -> Iterator[av.Packet]:
        """Pass packets on to `decode`, which then skips those that no wanted stamp can need."""
        for packet in packets:
            is_unwanted = packet.pts is not None and packet.pts not in wanted
            self.codec.skip_frame = "NONREF" if is_unwanted else "DEFAULT"
            yield packet

    def timed(self) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Yield the frames from here on, with their stamps in seconds."""
        # AVI stamps frames in the order of storage, which reordering codecs do not show them in.
        by_storage = self.container == "avi" and self.codec.has_b_frames
        stored: list[int] = []

        def noted() -> Iterator[av.Packet]:
            for packet in self.packets():
                if packet.dts is not None:
                    heapq.heappush(stored, packet.dts)
                yield packet

        for frame in self.decode(noted() if by_storage else self.packets()):
            stamp = heapq.heappop(stored) if stored else frame.pts
            yield frame, self.seconds(stamp) if self.has_clock and stamp is not None else None

    def grey(self, frame: av.VideoFrame) -> np.ndarray:
        """Return a frame's grey image as displayed: a view of the luma plane wherever it can be."""
        return self._display.show(self._stored_grey(frame))

    def _stored_grey(self, frame: av.VideoFrame) -> np.ndarray:
        layout = frame.format
        if layout.has_palette:
            colours = np.frombuffer(cast(bytes, frame.planes[1]), np.uint8).reshape(256, 4)
            levels = (colours[:, :3] @ [0.114, 0.587, 0.299]).round().astype(np.uint8)
            indices = _first_plane(frame, np.uint8)
            return indices if (levels == np.arange(256)).all() else levels[indices]
        is_deep, has_plane = _luma_of(layout.name)
        if not has_plane:
            target = "gray16le" if is_deep else "gray"
            frame = self._reformatter.reformat(frame, format=target, **_ONE_THREAD)
        return _first_plane(frame, np.uint16 if is_deep else np.uint8)


def _open(path: Path, probing: dict[str, str]) -> InputContainer:
    def open_with(options: dict[str, str]) -> InputContainer:
        # The prefix stops a name with a colon from being taken for a URL.
        name = f"file:{path.absolute()}"
        return av.open(name, "r", options=probing, container_options=options, **_ANY_TAGS)

    file = open_with(_OPENING)
    if file.format.name not in _BARE_STREAMS:
        return file
    file.close()
    # Only the readers of bare streams take a rate. PyAV warns if the others are given one.
    return open_with(_OPENING | {"framerate": str(_UNSTATED_RATE)})


@cache
def _luma_of(name: str) -> tuple[bool, bool]:
    """Return whether a pixel format is deeper than 8 bits, and has a usable plane of luma."""
    layout = av.VideoFormat(name)
    luma, *others = layout.components
    alone = luma.is_luma and all(other.plane for other in others)
    return luma.bits > 8, alone and 8 <= luma.bits <= 16 and not layout.is_big_endian


def _first_plane(frame: av.VideoFrame, dtype: type) -> np.ndarray:
    plane = frame.planes[0]
    values: np.ndarray = np.frombuffer(cast(bytes, plane), dtype)
    image = values.reshape(frame.height, -1)[:, : frame.width]
    if plane.line_size < 0:  # uncompressed AVI is stored from the bottom up
        if _PYAV_VERSION < 18:  # whose buffer starts at the row that is stored last
            image = as_strided(image, strides=(plane.line_size, image.itemsize))
        else:
            image = image[::-1]
        image = np.ascontiguousarray(image)
    image.flags.writeable = False  # the decoder predicts later frames from this buffer
    return image


def sample_by_seeking(decoder: Decoder, count: int, duration_s: float) -> list[np.ndarray]:
    """Return the keyframes nearest to evenly spaced times, without reading the whole file."""
    images: dict[int | None, np.ndarray] = {}
    with suppress(av.FFmpegError):
        for time_s in np.linspace(0, duration_s, count, endpoint=False):
            decoder.seek((decoder.stream.start_time or 0) + int(time_s / decoder.seconds(1)))
            keyframes = (packet for packet in decoder.packets() if packet.is_keyframe)
            for packet in islice(keyframes, 1):
                if packet.pos not in images:
                    for frame in decoder.decode([packet]):
                        images[packet.pos] = decoder.grey(frame).copy()
    return list(images.values())


def sample_runs(
    decoder: Decoder, runs: list[tuple[int, list[int]]], stamps: list[int | None]
) -> list[np.ndarray]:
    """Return the images that `plan_runs` chose, given the stamp of every packet."""
    images, position, packets = [], 0, decoder.packets()
    for (start, wanted), (end, _) in pairwise([*runs, (len(stamps), [])]):
        # In an open group, the first frames after the keyframe are shown before it, and depend on
        # the group before.
        key, early = stamps[start] or 0, 0
        while start + early + 1 < end and (stamps[start + early + 1] or key) < key:
            early += 1
        stop = min(start + early + wanted[-1] + 1, end)
        run, position = islice(packets, start - position, stop - position), stop
        shown = sorted({stamp for stamp in stamps[start:stop] if stamp is not None})
        if decoder.container in STAMPED and len(shown) == stop - start:
            kept = {shown[min(early + offset, len(shown) - 1)] for offset in wanted}
            frames = (f for f in decoder.decode(decoder.skipping(run, kept)) if f.pts in kept)
        else:
            decoder.codec.skip_frame = "DEFAULT"
            frames = (f for offset, f in enumerate(decoder.decode(run)) if offset in wanted)
        # Copies, because a view would pin the decoder's colour planes and side data too.
        images += [decoder.grey(frame).copy() for frame in frames]
    return images


def plan_runs(is_key: list[bool], count: int, pixels: int) -> list[tuple[int, list[int]]]:
    """Return keyframes to decode from, each with the offsets of the frames to keep."""
    total = len(is_key)
    if not total or count < 1:
        return []
    keys = np.flatnonzero(is_key) if any(is_key) else np.array([0])
    if total * pixels <= _CHEAP_PIXELS and len(keys) < min(total, 3 * count):
        return [(int(keys[0]), spread(total - keys[0], count))]
    if len(keys) >= count:
        wanted = keys[spread(len(keys), count)]
    else:
        # Go equally far from each keyframe, as far as the budget allows. Keyframes and a
        # decoder's first frames cost extra, so a tenth of the frames is a fifth of the work.
        reach = max(total // 10, count) / len(keys)
        ends = np.minimum(np.append(keys[1:], total), keys + math.ceil(reach))
        within = np.concatenate([np.arange(*run) for run in zip(keys, ends, strict=True)])
        wanted = within[spread(len(within), count)]
    starts = keys[np.searchsorted(keys, wanted, side="right") - 1]
    return [(int(key), (wanted[starts == key] - key).tolist()) for key in np.unique(starts)]
