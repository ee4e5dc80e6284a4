"""Zeiss's CZI files, read by the package czifile."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from undula.io.microscope.planes import MicroscopeFile, Plane, calibrated, unless_damaged, with_axes
from undula.io.video.frames import grey_of_samples
from undula.model.errors import InputError
from undula.model.limits import check_frame_size

_ACQUISITION_TIME = re.compile(r"<AcquisitionTime>(.*?)</AcquisitionTime>")
_OTHER_AXES = {"R": "rotation", "I": "illumination", "H": "phase", "V": "view"}
_COMPRESSIONS_OF_2019 = (0, 1, 4)  # none, JPEG and JPEG XR


class _Subblock:
    """One stored image. Python 3.11 has only the czifile of 2019, whose names are different."""

    def __init__(self, file: Any, entry: Any) -> None:
        self._file, self._entry = file, entry
        self.is_of_2019 = hasattr(entry, "axes")
        if self.is_of_2019:
            axes, self.tile = entry.axes[:-1], entry.mosaic_index or 0
        else:
            axes, self.tile = entry.dims[:-1], max(entry.mosaic_index, 0)
        self.start = dict(zip(axes, entry.start[:-1], strict=True))
        self.sizes = dict(zip(axes, entry.shape[:-1], strict=True))
        self.scene = self.start.get("S", 0) if self.is_of_2019 else max(entry.scene_index, 0)

    def _segment(self) -> Any:
        entry = self._entry
        return entry.data_segment() if self.is_of_2019 else entry.read_segment_data(self._file)

    def time_s(self) -> float:
        segment = self._segment()
        xml = segment.metadata(raw=True) if self.is_of_2019 else segment.metadata()
        found = _ACQUISITION_TIME.search(xml or "")
        return datetime.fromisoformat(found[1]).timestamp() if found else math.nan

    def image(self) -> np.ndarray:
        return grey_of_samples(self._segment().data().reshape(self.sizes["Y"], self.sizes["X"], -1))


class CziFile(MicroscopeFile):
    """Each scene, or each of its tiles, is a position. An address is an index in the directory."""

    def __init__(self, path: Path) -> None:
        import czifile

        super().__init__(path)
        with warnings.catch_warnings(action="ignore"), czifile.CziFile(path) as file:
            self.check_plane_count(len(file.subblock_directory))
            for index, entry in enumerate(file.subblock_directory):
                if entry.stored_shape == entry.shape:  # the others are smaller copies
                    self.planes.append(self._plane(index, entry, _Subblock(file, entry)))
            self._read_names_and_scale(ElementTree.fromstring(file.metadata() or "<none/>"))

    def _plane(self, index: int, entry: Any, block: _Subblock) -> Plane:
        width, height = block.sizes["X"], block.sizes["Y"]
        check_frame_size(self.path, width, height)
        if entry.file_part or math.prod(block.sizes.values()) != width * height:
            cause = "it is a line scan, or is spread over several files"
            raise InputError(self.path, cause, "Export it as OME-TIFF")
        if block.is_of_2019 and entry.compression not in _COMPRESSIONS_OF_2019:
            cause = "its compression, such as Zstandard, needs a newer czifile"
            remedy = "Use Python 3.12 or later, or save it uncompressed"
            raise InputError(self.path, cause, remedy)
        channel, z, time_point = (block.start.get(axis, 0) for axis in "CZT")
        others = tuple(
            (name, block.start[axis]) for axis, name in _OTHER_AXES.items() if block.start.get(axis)
        )
        position = block.scene, block.start.get("B", 0), block.tile
        return Plane(position, (channel, others), z, time_point, index)

    def _read_names_and_scale(self, root: ElementTree.Element) -> None:
        axes = "Metadata/Information/Image/Dimensions"
        scenes = {each.get("Index"): each for each in root.iterfind(f"{axes}/S/Scenes/Scene")}
        channels = dict(enumerate(root.iterfind(f"{axes}/Channels/Channel")))
        metres = root.findtext("Metadata/Scaling/Items/Distance[@Id='X']/Value") or 0
        positions: set[Any] = {plane.position for plane in self.planes}
        tiled_scenes = {scene for scene, _, tile in positions if tile}
        for position in positions:
            scene, _, tile = position
            name = scenes[str(scene)].get("Name", "") if str(scene) in scenes else ""
            tiles = [("tile", tile + 1)] if scene in tiled_scenes else []
            self.position_names[position] = with_axes(name, tiles)
            self.um_per_px[position] = calibrated(float(metres) * 1e6, 1)
        keys: set[Any] = {plane.channel for plane in self.planes}
        for number, others in keys:
            name = channels[number].get("Name", "") if number in channels else ""
            self.channel_names[number, others] = with_axes(name, others)

    def times_s(self, planes: Sequence[Plane]) -> list[float]:
        import czifile

        with warnings.catch_warnings(action="ignore"), czifile.CziFile(self.path) as file:
            entries = (file.subblock_directory[plane.address] for plane in planes)
            times_s = [unless_damaged(_Subblock(file, each).time_s) or math.nan for each in entries]
            if not np.isnan(times_s).any():
                return times_s
            # Confocal microscopes list only the start of each time point.
            for attachment in file.attachments():
                if attachment.attachment_entry.name == "TimeStamps":
                    stamps = attachment.data()
                    if len(stamps) == 1 + max(plane.time_point for plane in self.planes):
                        return [float(stamps[plane.time_point]) for plane in planes]
        return times_s

    def read(self, planes: Sequence[Plane]) -> Iterator[np.ndarray | None]:
        import czifile

        with czifile.CziFile(self.path) as file:
            for plane in planes:
                yield unless_damaged(_Subblock(file, file.subblock_directory[plane.address]).image)
