"""Nikon's ND2 files, read by the package nd2."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.microscope.planes import MicroscopeFile, Plane, unless_damaged, with_axes
from undula.io.video.frames import grey_of_samples
from undula.model.errors import InputError
from undula.model.limits import check_frame_size


class Nd2File(MicroscopeFile):
    """A plane's address is the index of its frame, which holds all channels, and its channel."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with _open(path) as file:
            if file.is_legacy:
                cause = "it is in the old form of ND2, with JPEG 2000 images"
                raise InputError(path, cause, "Export it as OME-TIFF")
            stated, channels = file.attributes, file.metadata.channels
            check_frame_size(path, stated.widthPx, stated.heightPx)
            frames = math.prod(loop.count for loop in file.experiment)
            self.check_plane_count(frames * len(channels))
            # An acquisition that was stopped early has fewer frames than its loops.
            for index, at in enumerate(file.loop_indices[: stated.sequenceCount]):
                others = tuple(item for item in at.items() if item[0] not in "PZT")
                for number, channel in enumerate(channels):
                    key = (number, others)
                    self.channel_names[key] = with_axes(channel.channel.name, others)
                    position, z, time_point = (at.get(axis, 0) for axis in "PZT")
                    self.planes.append(Plane(position, key, z, time_point, (index, number)))
            for loop in file.experiment:
                if loop.type == "XYPosLoop":
                    names = (point.name or "" for point in loop.parameters.points)
                    self.position_names = dict(enumerate(names))
            if channels[0].volume.axesCalibrated[0]:
                size = channels[0].volume.axesCalibration[0]
                self.um_per_px = dict.fromkeys(self.positions().values(), size)

    def times_s(self, planes: Sequence[Plane]) -> list[float]:
        with _open(self.path) as file:
            try:
                frames = (file.frame_metadata(plane.address[0]) for plane in planes)
                return [frame.channels[0].time.relativeTimeMs / 1000 for frame in frames]
            except IndexError:  # the file has no list of times
                return [math.nan] * len(planes)

    def read(self, planes: Sequence[Plane]) -> Iterator[np.ndarray | None]:
        import nd2

        with nd2.ND2File(self.path) as file:
            for plane in planes:
                yield unless_damaged(_read_plane, file, *plane.address)


def _read_plane(file: Any, index: int, channel: int) -> np.ndarray:
    stated = file.attributes
    shape = (stated.channelCount, stated.heightPx, stated.widthPx, -1)
    # It is copied, because the frame is a view of the open file.
    return grey_of_samples(file.read_frame(index).reshape(shape)[channel].copy())


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import nd2

    # It warns about metadata that it does not know, which users can do nothing about.
    with warnings.catch_warnings(action="ignore"), nd2.ND2File(path) as file:
        yield file
