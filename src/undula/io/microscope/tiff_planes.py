"""What the pages of ImageJ's hyperstacks and of OME-TIFF files show, and when."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from undula.io.microscope.planes import MicroscopeFile, Plane, calibrated
from undula.io.names import TIFF_SUFFIXES
from undula.io.video.tiff import TiffStack, imagej_number
from undula.model.errors import InputError

# Inches and centimetres are left out: they are nearly always a printer's resolution.
_MICROMETRES = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(
    ["um", "µm", "μm", "\\u00B5m", "micron", "microns", "micrometer", "micrometre"], 1.0
)
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}
_SECONDS |= {"µs": 1e-6, "ns": 1e-9}
_MAX_CHANNELS = 7  # as many as ImageJ shows together
_MAX_COMPANION_BYTES = 200_000_000

Sizes = dict[str, int]
"""The number of channels, slices and time points, as C, Z and T. The first varies fastest."""


class TiffPlanes(MicroscopeFile):
    """Planes in one stack or several. The address of each is its stack's index and its page."""

    def __init__(self, stacks: Sequence[TiffStack]) -> None:
        super().__init__(stacks[0].path)
        self.stacks = stacks
        self.cut = next(filter(None, map(TiffStack.known_cut, stacks)), None)
        self._times_s: dict[tuple[object, ...], float] = {}

    def times_s(self, planes: Sequence[Plane]) -> list[float]:
        return [self._times_s.get(plane[:4], math.nan) for plane in planes]

    def pages_of(self, planes: Sequence[Plane]) -> Iterator[tuple[TiffStack, list[int]]]:
        """Yield each run of planes in one stack, as that stack and their pages."""
        for index, run in groupby(planes, key=lambda plane: plane.address[0]):
            yield self.stacks[index], [plane.address[1] for plane in run]

    def read(self, planes: Sequence[Plane]) -> Iterator[np.ndarray | None]:
        for stack, pages in self.pages_of(planes):
            yield from stack.read_pages(pages)


class ImageJFile(TiffPlanes):
    """A stack or hyperstack of ImageJ."""

    def __init__(self, stack: TiffStack) -> None:
        super().__init__([stack])
        stated = stack.imagej
        sizes = {
            axis: max(int(imagej_number(stated, name, 1)), 1)
            for axis, name in (("C", "channels"), ("Z", "slices"), ("T", "frames"))
        }
        if math.prod(sizes.values()) < stack.page_count:
            sizes["T"] = stack.page_count
        self.planes = [
            Plane(0, *_as_video(_coordinates(page, sizes), sizes), (0, page))
            for page in range(stack.page_count)
        ]
        # ImageJ's own "fps" is the speed of playback, so it is not used.
        unit_s = _SECONDS.get(stated.get("tunit", "s"), 0)
        self.interval_s[0] = imagej_number(stated, "finterval", 0) * unit_s
        unit_um = _MICROMETRES.get(stated.get("unit", ""), 0)
        self.um_per_px[0] = calibrated(stack.pixel_size, unit_um)


class OmeFile(TiffPlanes):
    """OME-TIFF. Each of its images is a position, and may go on in further files."""

    def __init__(self, stacks: Sequence[TiffStack]) -> None:
        super().__init__(stacks)
        roots: dict[str, Element] = {}  # every file repeats the description of all of them
        pages_before = 0
        for index, stack in enumerate(stacks):
            if stack.ome not in roots:
                roots[stack.ome] = ElementTree.fromstring(stack.ome)
            own = roots[stack.ome]
            images = _with_companion(stack.path, own).findall("{*}Image[{*}Pixels]")
            sizes = [self._describe(number, image, stack) for number, image in enumerate(images)]
            pages = _listed_pages(stack, own.get("UUID"), images, sizes)
            # Pages may have been appended to a file after its description was written.
            has_grown = len(sizes) == 1 and math.prod(sizes[0].values()) == 1 < stack.page_count
            if has_grown or not pages:
                pages = _unlisted_pages(stack, sizes, pages_before)
            for page, (number, plane) in sorted(pages.items()):
                at = _as_video(_coordinates(plane, sizes[number]), sizes[number])
                self.planes.append(Plane(number, (number, at[0]), *at[1:], (index, page)))
            pages_before += stack.page_count

    def _describe(self, number: int, image: Element, stack: TiffStack) -> Sizes:
        """Keep an image's names, scale and times, and return its sizes."""
        (pixels, *_) = image.findall("{*}Pixels")
        channels = pixels.findall("{*}Channel")
        stated = {axis: max(int(pixels.get(f"Size{axis}", 1)), 1) for axis in "CZT"}
        # SizeC counts each sample of a colour pixel, and channels need not all be listed.
        stated["C"] = max(len(channels), stated["C"] // stack.samples, 1)
        order = pixels.get("DimensionOrder", "XYCZT")
        sizes = {axis: stated[axis] for axis in sorted(stated, key=order.index)}
        self.position_names[number] = image.get("Name", "")
        for index, channel in enumerate(channels):
            self.channel_names[number, index] = channel.get("Name", "")
        unit_um = _MICROMETRES.get(pixels.get("PhysicalSizeXUnit", "um"), 0)
        self.um_per_px[number] = calibrated(float(pixels.get("PhysicalSizeX", 0)), unit_um)
        self.interval_s[number] = _ome_seconds(pixels, "TimeIncrement")
        self.time_points[number] = sizes["T"]
        for index, plane in enumerate(pixels.findall("{*}Plane")):
            in_order = _coordinates(index, sizes)
            at = {axis: int(plane.get(f"The{axis}", in_order[axis])) for axis in sizes}
            channel_index, z, time_point = _as_video(at, sizes)
            key = number, (number, channel_index), z, time_point
            self._times_s[key] = _ome_seconds(plane, "DeltaT")
        return sizes


def _coordinates(index: int, sizes: Sizes) -> dict[str, int]:
    """Return where on each axis a plane lies, given its index in the order of `sizes`."""
    coordinates = {}
    for axis, size in sizes.items():
        index, coordinates[axis] = divmod(index, size)
    return coordinates


def _as_video(at: dict[str, int], sizes: Sizes) -> tuple[int, int, int]:
    """Return a plane's channel, z plane and time point.

    Unless told otherwise, ImageJ calls a video's frames slices, and tifffile calls them channels.
    """
    if sizes["T"] > 1:
        return at["C"], at["Z"], at["T"]
    if sizes["Z"] == 1 and sizes["C"] > _MAX_CHANNELS:
        return 0, 0, at["C"]
    return at["C"], 0, at["Z"]


def _with_companion(path: Path, root: Element) -> Element:
    """Return the description of the images, which a file may leave to another in its folder."""
    pointer = root.find("{*}BinaryOnly")
    if pointer is None:
        return root
    companion = path.with_name(PureWindowsPath(pointer.get("MetadataFile", "")).name)
    if not companion.is_file():
        cause = f"{companion.name} describes its channels and times, and is not beside it"
        raise InputError(path, cause, "Copy that file into the same folder")
    if companion.suffix.lower() in TIFF_SUFFIXES:
        return ElementTree.fromstring(TiffStack(companion).ome)
    with companion.open("rb") as file:
        return ElementTree.fromstring(file.read(_MAX_COMPANION_BYTES))


def _listed_pages(
    stack: TiffStack, uuid: str | None, images: list[Element], sizes: list[Sizes]
) -> dict[int, tuple[int, int]]:
    """Return the image and the index within it of each page that the TiffData elements list."""
    blocks = [
        (number, block, block.find("{*}UUID"))
        for number, image in enumerate(images)
        for block in image.iterfind("{*}Pixels/{*}TiffData")
    ]
    # The UUID outlasts a renaming, but not every program writes one for the file itself.
    own = [each for each in blocks if each[2] is None or (uuid and each[2].text == uuid)]
    own = own or [
        (number, block, file)
        for number, block, file in blocks
        if file is not None and file.get("FileName") == stack.path.name
    ]
    pages: dict[int, tuple[int, int]] = {}
    for number, block, _ in own:
        start, stride = 0, 1
        for axis, size in sizes[number].items():
            start += stride * int(block.get(f"First{axis}", 0))
            stride *= size
        first = max(int(block.get("IFD", 0)), 0)
        count = int(block.get("PlaneCount", 1 if "IFD" in block.attrib else stack.page_count))
        # A page shows one plane, which also bounds the work for blocks that overlap.
        count = min(count, stride - start, stack.page_count - first, stack.page_count - len(pages))
        if first not in pages:
            pages |= {first + step: (number, start + step) for step in range(count)}
    return pages


def _unlisted_pages(
    stack: TiffStack, sizes: list[Sizes], pages_before: int
) -> dict[int, tuple[int, int]]:
    """Return the same for a file that is not listed, taking its pages to be in order."""
    if len(sizes) > 1:
        cause = f"it describes {len(sizes)} positions, but not which of them this file holds"
        raise InputError(stack.path, cause, "If it was renamed, give it its original name")
    if not sizes:
        sizes.append({"C": 1, "Z": 1, "T": 1})
    if math.prod(sizes[0].values()) < stack.page_count:
        sizes[0]["T"] = stack.page_count
    is_continued = pages_before + stack.page_count <= math.prod(sizes[0].values())
    start = pages_before if is_continued else 0
    return {page: (0, start + page) for page in range(stack.page_count)}


def _ome_seconds(element: Element, name: str) -> float:
    unit = _SECONDS.get(element.get(f"{name}Unit", "s"), math.nan)
    return float(element.get(name, math.nan)) * unit
