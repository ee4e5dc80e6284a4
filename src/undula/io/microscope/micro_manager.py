"""Micro-Manager's image stacks and NDTiff, in which each page has a tag of its own metadata."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import tifffile

from undula.io.microscope.planes import Plane, unless_damaged, with_axes
from undula.io.microscope.tiff_planes import TiffPlanes
from undula.io.video.tiff import TiffStack, open_tiff
from undula.model.errors import InputError

# The names in a stack's page, in the order of the columns of its index map.
_STACK_AXES = {
    "channel": "ChannelIndex",
    "z": "SliceIndex",
    "time": "FrameIndex",
    "position": "PositionIndex",
}
_POSITION_AXES = ("position", "row", "column")

Axes = dict[str, Any]
"""A plane's value on each axis, under NDTiff's names. A value is a number or a name."""


class MicroManagerFile(TiffPlanes):
    """One stack, or the several into which a long recording is split."""

    def __init__(self, stacks: Sequence[TiffStack]) -> None:
        super().__init__(stacks)
        for index, stack in enumerate(stacks):
            pages = _axes_of_pages(stack)
            if len(pages) < stack.page_count:
                self.cut = f"the file is damaged or cut short after page {len(pages)}"
            for page, axes in enumerate(pages):
                # Any axis of the user's own, such as a camera, tells images apart as channels do.
                others = sorted(axes.keys() - {*_POSITION_AXES, "z", "time"})
                position = tuple((axis, axes[axis]) for axis in _POSITION_AXES if axis in axes)
                channel = tuple((axis, axes[axis]) for axis in others)
                z, time_point = (int(axes.get(axis, 0)) for axis in ("z", "time"))
                self.planes.append(Plane(position, channel, z, time_point, (index, page)))
        firsts = list({plane[:2]: plane for plane in reversed(self.planes)}.values())
        for plane, tag in zip(firsts, self._tags(firsts), strict=True):
            self.position_names[plane.position] = _name(plane.position, "position", tag)
            self.channel_names[plane.channel] = _name(plane.channel, "channel", tag)
            # Without a calibration Micro-Manager writes 0, so 1 is a real scale here.
            size = float(tag.get("PixelSizeUm") or tag.get("PixelSize_um") or 0)
            self.um_per_px[plane.position] = size if 0 < size < math.inf else None

    def _tags(self, planes: Sequence[Plane]) -> Iterator[dict[str, Any]]:
        for stack, pages in self.pages_of(planes):
            yield from _tags_of(stack, pages)

    def times_s(self, planes: Sequence[Plane]) -> list[float]:
        return [float(tag.get("ElapsedTime-ms", math.nan)) / 1000 for tag in self._tags(planes)]


def _tags_of(stack: TiffStack, pages: Iterable[int]) -> Iterator[dict[str, Any]]:
    """Yield the metadata of these pages; none for a damaged one."""
    with open_tiff(stack.path) as (tiff, _):
        for page in pages:
            tag = unless_damaged(_tag_of, tiff, page)
            yield tag if isinstance(tag, dict) else {}


def _tag_of(tiff: tifffile.TiffFile, page: int) -> Any:
    return tiff.pages[page].aspage().tags.valueof("MicroManagerMetadata")


def _axes_of_pages(stack: TiffStack) -> list[Axes]:
    """Return each page's axes: from the index, or from the pages if that is lost or incomplete."""
    index = stack.path.with_name("NDTiff.index")
    listed: list[Axes] = []
    with open_tiff(stack.path) as (tiff, _):
        header = tifffile.read_micromanager_metadata(tiff.filehandle, {"IndexMap"})
        if "IndexMap" in header:
            # The last column is the page's offset, which is 0 in rows that are still unused.
            rows = sorted(header["IndexMap"].tolist(), key=lambda row: row[-1])
            listed = [dict(zip(_STACK_AXES, row[:-1], strict=True)) for row in rows if row[-1]]
        elif index.is_file():
            entries = tifffile.read_ndtiff_index(index)
            listed = [axes for axes, name, *_ in entries if name == stack.path.name]
    if len(listed) >= stack.page_count:
        return listed[: stack.page_count]
    tags = takewhile(bool, _tags_of(stack, range(stack.page_count)))
    return [_axes_in_tag(tag, stack) for tag in tags]


def _axes_in_tag(tag: dict[str, Any], stack: TiffStack) -> Axes:
    if stack.page_count > 1 and not tag.keys() & {"Axes", *_STACK_AXES.values()}:
        cause = "its pages do not say which channel and time point they show"
        raise InputError(stack.path, cause, "Copy its NDTiff.index into the same folder")
    return tag.get("Axes") or {axis: tag.get(name, 0) for axis, name in _STACK_AXES.items()}


def _name(key: Any, axis: str, tag: dict[str, Any]) -> str:
    """Return the name of a position or channel: its value if that is text, or else its page's."""
    axes = dict(key)
    value = axes.pop(axis, None)
    if isinstance(value, int):
        value = tag.get("PositionName" if axis == "position" else "Channel")
    return with_axes(str(value or ""), axes.items())
