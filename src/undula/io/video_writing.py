"""Write video: H.264 that ordinary players show, or lossless grey."""

import math
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from undula.io.atomic import replacing
from undula.model.errors import InputError

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
_TICK = Fraction(1, 90_000)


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
    comment
        Stored as the file's tag of that name.
    """
    check_video_name(path)
    images = iter(images)
    first = next(images)
    width, height = size or (first.shape[1], first.shape[0])
    kind = _CONTAINERS[path.suffix.lower()]
    rate = Fraction(fps).limit_denominator(1001)
    tick = 1 / rate if kind == "avi" or time_s is None else _TICK
    layout = "bgr24" if first.ndim == 3 else "gray" if first.dtype == np.uint8 else "gray16le"
    with replacing(path) as temporary, av.open(f"file:{temporary.absolute()}", "w", kind) as file:
        if comment:
            file.metadata["comment"] = comment
        if lossless:
            stream = file.add_stream("ffv1", rate)
        else:
            stream = file.add_stream("libx264", rate, {"preset": "veryfast", "crf": "18"})
            width, height = width + width % 2, height + height % 2  # as 4:2:0 colour needs
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = width, height
        stream.pix_fmt = layout if lossless else "yuv420p"
        stream.time_base = stream.codec_context.time_base = tick
        stream.codec_context.thread_count = 1  # so that the same images give the same bytes
        stamp = -1
        for index, image in enumerate(chain([first], images)):
            frame = av.VideoFrame.from_ndarray(_padded(image, width, height), format=layout)
            seconds = index / fps if time_s is None else time_s[index]
            stamp = max(stamp + 1, math.floor(seconds / tick + 0.5))
            frame.pts, frame.time_base = stamp, tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def _padded(image: np.ndarray, width: int, height: int) -> np.ndarray:
    if image.shape[:2] == (height, width):
        return image
    canvas = np.zeros((height, width, *image.shape[2:]), image.dtype)
    canvas[: image.shape[0], : image.shape[1]] = image
    return canvas
