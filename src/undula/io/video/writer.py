"""Write video: H.264 that ordinary players show, or lossless grey."""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from undula.io.atomic import replacing
from undula.model.errors import InputError

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
_TICK = Fraction(1, 90_000)
# With AVX-512, x264 otherwise encodes the same images differently from run to run.
_H264 = {"preset": "veryfast", "crf": "18", "x264-params": "cpu-independent=1"}


def check_video_name(path: Path) -> None:
    """Refuse a name whose suffix is not that of a video which can be written."""
    if path.suffix.lower() not in _CONTAINERS:
        raise InputError(
            path, "no such video can be written", f"End it in {', '.join(_CONTAINERS)}"
        )


def write_video(
    path: Path,
    images: Iterable[np.ndarray],
    *,
    fps: float,
    time_s: np.ndarray | None = None,
    size: tuple[int, int] | None = None,
    lossless: bool = False,
    quick: bool = False,
    comment: str = "",
) -> None:
    """Write grey or BGR images as a video.

    Parameters
    ----------
    time_s
        The time of each image; evenly spaced at `fps` by default.
    size
        Width and height, if later images may be larger than the first. Smaller ones are padded
        on the right and below, so that no point moves.
    lossless
        Keep every level of 8- or 16-bit grey images, as FFV1, which fewer players show.
    quick
        Encode H.264 several times as fast, into a larger file.
    comment
        Stored as the file's tag of that name.
    """
    check_video_name(path)
    images = iter(images)
    first = next(images)
    kind = _CONTAINERS[path.suffix.lower()]
    with replacing(path) as temporary, av.open(f"file:{temporary.absolute()}", "w", kind) as file:
        if comment:
            file.metadata["comment"] = comment
        even = kind == "avi" or time_s is None
        h264 = _H264 | {"preset": "ultrafast"} if quick else _H264
        encoder = _Encoder(file, first, fps, size, even, None if lossless else h264)
        for index, image in enumerate(chain([first], images)):
            encoder.add(image, index / fps if time_s is None else time_s[index])
        encoder.flush()


class GrowingVideo:
    """A Matroska file that takes images as they come, and can be read even after a kill.

    Images like `first` are kept as H.264 or, if `lossless` or 16-bit, as FFV1.
    """

    def __init__(self, path: Path, first: np.ndarray, *, fps: float, lossless: bool) -> None:
        options = {"cluster_time_limit": "500", "flush_packets": "1"}
        self._file = av.open(f"file:{path.absolute()}", "w", "matroska", container_options=options)
        h264 = _H264 | {"preset": "ultrafast", "tune": "zerolatency", "g": str(math.ceil(2 * fps))}
        exact = lossless or first.dtype != np.uint8
        self._encoder = _Encoder(self._file, first, fps, None, False, None if exact else h264)

    def add(self, image: np.ndarray, time_s: float) -> None:
        """Add an image."""
        self._encoder.add(image, time_s)

    def close(self) -> None:
        """End the file."""
        with self._file:
            self._encoder.flush()


class _Encoder:
    """One stream of a file: H.264 with these options, or without any, FFV1."""

    def __init__(
        self,
        file: OutputContainer,
        first: np.ndarray,
        fps: float,
        size: tuple[int, int] | None,
        evenly_timed: bool,
        h264: dict[str, str] | None,
    ) -> None:
        width, height = size or (first.shape[1], first.shape[0])
        rate = Fraction(fps).limit_denominator(1001)
        self._tick, self._stamp = 1 / rate if evenly_timed else _TICK, -1
        self._layout = (
            "bgr24" if first.ndim == 3 else "gray" if first.dtype == np.uint8 else "gray16le"
        )
        if h264 is None:
            stream = file.add_stream("ffv1", rate)
        else:
            stream = file.add_stream("libx264", rate, dict(h264))
            width, height = width + width % 2, height + height % 2  # as 4:2:0 colour needs
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = self._size = width, height
        codec.pix_fmt = self._layout if h264 is None else "yuv420p"
        stream.time_base = codec.time_base = self._tick
        codec.thread_count = 1  # so that the same images give the same bytes
        self._file, self._stream = file, stream

    def add(self, image: np.ndarray, time_s: float) -> None:
        padded = _padded(image, *self._size)
        frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(padded), format=self._layout)
        self._stamp = max(self._stamp + 1, math.floor(time_s / self._tick + 0.5))
        frame.pts, frame.time_base = self._stamp, self._tick
        self._file.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._file.mux(self._stream.encode())


def _padded(image: np.ndarray, width: int, height: int) -> np.ndarray:
    if image.shape[:2] == (height, width):
        return image
    canvas = np.zeros((height, width, *image.shape[2:]), image.dtype)
    canvas[: image.shape[0], : image.shape[1]] = image
    return canvas
