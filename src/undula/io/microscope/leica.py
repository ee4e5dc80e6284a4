"""Leica's LIF files, read by the package liffile."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.microscope.planes import MicroscopeFile, Plane, calibrated, unless_damaged, with_axes
from undula.io.video.frames import grey_of_samples
from undula.model.limits import check_frame_size

_DESCRIPTION = "Data/Image/ImageDescription"


class LifFile(MicroscopeFile):
    """Each series, or each of its tiles, is a position.

    A plane's address is the index of its series, and its own index in that.
    """

    def __init__(self, path: Path) -> None:
        import liffile

        super().__init__(path)
        self._times_s: dict[int, np.ndarray] = {}
        with liffile.LifFile(path) as file:
            for number, image in enumerate(file.images):
                # Lifetime histograms and vertical sections show no plate.
                if not image.is_flim and [a for a in image.sizes if a != "S"][-2:] == ["Y", "X"]:
                    self._add(number, image)

    def _add(self, number: int, image: Any) -> None:
        sizes = _frame_axes(image)
        check_frame_size(self.path, image.sizes["X"], image.sizes["Y"])
        self.check_plane_count(len(self.planes) + math.prod(sizes.values()))
        colours, um_per_px = _channel_colours(image), _um_per_px(image)
        for index, values in enumerate(product(*map(range, sizes.values()))):
            at = dict(zip(sizes, values, strict=True))
            tile, channel, z, time_point = (at.pop(axis, 0) for axis in "MCZT")
            position, key = (number, tile), (number, channel, *at.values())
            self.planes.append(Plane(position, key, z, time_point, (number, index)))
            if not (z or time_point):
                tiles = [("tile", tile + 1)] if "M" in sizes else []
                others = [(axis, value + 1) for axis, value in at.items()]
                self.position_names[position] = with_axes(image.name, tiles)
                self.channel_names[key] = with_axes(colours.get(channel, ""), others)
                self.um_per_px[position] = um_per_px
                if "T" in image.coords:
                    self.interval_s[position] = float(np.diff(image.coords["T"][:2])[0])
        stamps = image.timestamps
        if stamps is not None and len(stamps) == math.prod(sizes.values()):
            self._times_s[number] = (stamps - stamps[0]) / np.timedelta64(1, "s")

    def times_s(self, planes: Sequence[Plane]) -> list[float]:
        return [
            float(self._times_s[number][index]) if number in self._times_s else math.nan
            for number, index in (plane.address for plane in planes)
        ]

    def read(self, planes: Sequence[Plane]) -> Iterator[np.ndarray | None]:
        import liffile

        with liffile.LifFile(self.path) as file:
            for number, index in (plane.address for plane in planes):
                yield unless_damaged(_read_frame, file.images[number], index)


def _frame_axes(image: Any) -> dict[str, int]:
    return {axis: size for axis, size in image.sizes.items() if axis not in ("Y", "X", "S")}


def _read_frame(image: Any, index: int) -> np.ndarray:
    sizes = _frame_axes(image)
    at = map(int, np.unravel_index(index, tuple(sizes.values())))
    frame = image.frame(**dict(zip(sizes, at, strict=True)))
    return grey_of_samples(np.atleast_3d(frame))


def _channel_colours(image: Any) -> dict[int, str]:
    """Return the colour in which each channel is shown, which is how LAS X names it."""
    if "S" in image.sizes:
        return {}
    channels = image.xml_element.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc")))
    return {index: channel.get("LUTName", "") for index, channel in enumerate(channels)}


def _um_per_px(image: Any) -> float | None:
    x = image.xml_element.find(f"{_DESCRIPTION}/Dimensions/DimensionDescription[@DimID='1']")
    # The length is measured between the centres of the first and last pixel.
    metres = abs(float(x.get("Length"))) / (image.sizes["X"] - 1)
    return calibrated(metres * 1e6, 1) if x.get("Unit") == "m" else None
