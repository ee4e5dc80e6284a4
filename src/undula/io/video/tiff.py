"""TIFF stacks, with the frame interval and pixel size that ImageJ and OME files state."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import tifffile

from undula.io.video.frames import IndexedImages, JoinedFrames
from undula.io.video.timing import unrounded
from undula.model.errors import InputError
from undula.model.limits import MAX_PIXELS, check_frame_size, check_length

# Inches and centimetres are left out: they are nearly always a printer's resolution.
_MICROMETRES = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(
    ["um", "µm", "μm", "\\u00B5m", "micron", "microns", "micrometer", "micrometre"], 1.0
)
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}
_SECONDS |= {"µs": 1e-6, "ns": 1e-9}
_MAX_CHANNELS = 7  # as many as ImageJ shows together

# The codecs that tifffile calls raise RuntimeError, and its own errors are ValueError. It computes
# with the values of tags as they come, so a wrong type or count of them raises the rest.
_DAMAGE = (ValueError, RuntimeError, OSError, LookupError, TypeError, ArithmeticError, struct.error)


class TiffStack(IndexedImages):
    """The pages of one TIFF file, as frames.

    Attributes
    ----------
    plane_times_s
        The times that an OME file lists, which may include those of later files.
    """

    def __init__(self, path: Path) -> None:
        self.plane_times_s = np.zeros(0)
        try:
            with _open(path) as (tiff, problems):
                self._describe(path, tiff)
        except (*_DAMAGE, ElementTree.ParseError) as error:
            raise InputError(
                path, f"it cannot be read as a TIFF ({error})", "Copy it again from its source"
            ) from None
        if problems and not self._is_unlisted:
            self._cut = f"the file is damaged or cut short after page {self._count}"

    def _describe(self, path: Path, tiff: tifffile.TiffFile) -> None:
        first = tiff.pages.first
        imagej = tiff.imagej_metadata or {}
        # Above 4 GB ImageJ lists only the first page, and the others follow it directly. It
        # lists the others last, so a file that was cut short looks the same.
        self._pages = _full_pages(tiff)
        _check_size(path, first)
        stated = _stated_images(tiff)
        self._is_unlisted = first.is_final and stated > len(self._pages)
        self._contiguous = self._is_unlisted or _is_one_block(tiff, len(self._pages))
        count = len(self._pages)
        if self._is_unlisted:
            check_length(path, stated)
            count = min(stated, (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes)
        if count < 1:
            raise ValueError("it is cut short in its first page")
        super().__init__(path, count)
        if self._is_unlisted and count < stated:
            self._cut = f"the file is cut short: it has {count:,} of {stated:,} images"
        if tiff.ome_metadata:
            self._read_ome(tiff.ome_metadata, first.samplesperpixel)
        elif imagej:
            self._read_imagej(imagej, first)

    def _read_imagej(self, stated: dict[str, Any], first: tifffile.TiffPage) -> None:
        self._check_axes(
            *(int(_number(stated, axis, 1)) for axis in ("channels", "slices", "frames"))
        )
        # ImageJ's own "fps" is the speed of playback, so it is not used.
        unit_s = _SECONDS.get(stated.get("tunit", "s"), 0)
        self._set_interval(_number(stated, "finterval", 0) * unit_s)
        if "XResolution" in first.tags:
            pixels, units = first.tags["XResolution"].value
            self._set_scale(pixels and units / pixels, stated.get("unit", ""))

    def _read_ome(self, xml: str, samples: int) -> None:
        images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
        if not images:
            return
        stated = images[0].attrib
        # Channels need not be listed, and SizeC counts each sample of a colour pixel.
        channels = len(images[0].findall("{*}Channel")) or int(stated.get("SizeC", 1)) // samples
        depth, times = (int(stated.get(axis, 1)) for axis in ("SizeZ", "SizeT"))
        self._check_axes(channels, depth, times)
        if len(images) > 1 and self._count > channels * depth * times:
            raise InputError(
                self.path,
                f"it holds {len(images)} separate series",
                "Save each series as a stack of its own",
            )
        self._set_scale(
            float(stated.get("PhysicalSizeX", 0)), stated.get("PhysicalSizeXUnit", "um")
        )
        self._set_interval(_ome_seconds(stated, "TimeIncrement"))
        planes = images[0].findall("{*}Plane")
        times_s = np.array([_ome_seconds(plane.attrib, "DeltaT") for plane in planes])
        if len(times_s) >= self._count > 1 and (np.diff(times_s) > 0).all():
            self.fps, times_s = unrounded(times_s)
            self.plane_times_s = times_s
            # Which of a longer recording's times are this file's is not known, but their rate is.
            is_whole = len(times_s) == self._count
            self._times_s = times_s if is_whole else np.arange(self._count) / (self.fps or 1)

    def _check_axes(self, channels: int, depth: int, times: int) -> None:
        # Unless told otherwise, tifffile and other writers call a video's only axis channels.
        is_video = channels > _MAX_CHANNELS and depth == times == 1
        if (channels > 1 and not is_video) or (depth > 1 and times > 1):
            raise InputError(
                self.path,
                f"it has {channels} channels, {depth} slices and {times} time points, "
                "so its pages are not one video",
                "Save one channel and one slice as a stack of its own",
            )

    def _set_interval(self, interval_s: float) -> None:
        if 1e-6 <= interval_s <= 1e6:
            self.fps, self._times_s = 1 / interval_s, np.arange(self._count) * float(interval_s)

    def _set_scale(self, size: float, unit: str) -> None:
        # Exactly one unit per pixel is what programs write when nobody calibrated them.
        if 0 < size < math.inf and size != 1 and unit in _MICROMETRES:
            self.um_per_px = size * _MICROMETRES[unit]

    def _name(self, position: int) -> str:
        return f"page {position + 1}"

    def _read(self, positions: list[int]) -> Iterator[np.ndarray | None]:
        with _open(self.path) as (tiff, _):
            for position in positions:
                try:
                    image = self._read_page(tiff, position)
                except _DAMAGE:
                    image = None
                yield image

    def _read_page(self, tiff: tifffile.TiffFile, position: int) -> np.ndarray:
        if not self._contiguous:
            page = tiff.pages[self._pages[position]].aspage()
            return _decoded(self.path, page)
        page = tiff.pages.first
        assert page.dtype is not None
        tiff.filehandle.seek(page.dataoffsets[0] + position * page.nbytes)
        values = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
        return _grey(values.reshape(page.shape), page)


def joined_stacks(files: list[Path]) -> JoinedFrames:
    """Return stacks as one recording, timed by the list of all planes if one of them has it."""
    stacks = [*map(TiffStack, files)]
    count = sum(stack.expected_count or 0 for stack in stacks)
    listed = (stack.plane_times_s for stack in stacks if len(stack.plane_times_s) == count)
    return JoinedFrames(stacks, next(listed, None))


def count_pages(path: Path) -> int:
    """Return 1 for a single image, more for a stack, and 0 for a file that is no TIFF."""
    try:
        with _open(path) as (tiff, _):
            return max(len(_full_pages(tiff)), _stated_images(tiff))
    except _DAMAGE:
        return 0


def read_first_page(path: Path) -> np.ndarray | None:
    """Return the grey image of a TIFF in its stored number type, or None if it is damaged."""
    try:
        with _open(path) as (tiff, _):
            return _decoded(path, tiff.pages.first)
    except _DAMAGE:
        return None


def _stated_images(tiff: tifffile.TiffFile) -> int:
    return int(_number(tiff.imagej_metadata or {}, "images", 1))


def _number(stated: dict[str, Any], name: str, default: float) -> float:
    """Return a number of ImageJ's description, which tifffile leaves as text if it is none."""
    value = stated.get(name)
    return value if isinstance(value, int | float) and abs(value) < 2**63 else default


def _check_size(path: Path, page: tifffile.TiffPage) -> None:
    check_frame_size(path, int(page.imagewidth), int(page.imagelength))
    # Samples, depth and tiles multiply what is set aside for a page.
    if not 0 < page.size <= 4 * MAX_PIXELS or math.prod(page.chunks) > 4 * MAX_PIXELS:
        raise ValueError(f"a page has the shape {page.shape}, in parts of {page.chunks}")


def _decoded(path: Path, page: tifffile.TiffPage) -> np.ndarray:
    _check_size(path, page)
    # tifffile fills a missing strip with zeros, which would look like an image.
    if not any(page.databytecounts) or max(page.databytecounts) > page.parent.filehandle.size:
        raise ValueError("a page has no data")
    return _grey(page.asarray(maxworkers=1), page)


def _is_one_block(tiff: tifffile.TiffFile, count: int) -> bool:
    """Return whether the pixels lie end to end, so that no page's tags need to be parsed."""
    first = tiff.pages.first
    return (
        first.is_final
        and len(tiff.pages) == count
        and all(
            (page := tiff.pages[index].aspage()).hash == first.hash
            and page.dataoffsets[0] == first.dataoffsets[0] + index * first.nbytes
            for index in (count // 2, count - 1)
        )
    )


def _full_pages(tiff: tifffile.TiffFile) -> list[int]:
    """Return the pages that are not thumbnails."""
    count = len(tiff.pages)
    if count > 1 and tiff.pages.first.is_reduced != tiff.pages[1].aspage().is_reduced:
        return [index for index in range(count) if not tiff.pages[index].aspage().is_reduced]
    return list(range(count))


@contextmanager
def _open(path: Path) -> Iterator[tuple[tifffile.TiffFile, list[str]]]:
    """Open a file, and collect the broken structure that tifffile reports only by logging it."""
    problems: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and "TiffPages" in record.getMessage():
            problems.append(record.getMessage())
        return False

    tifffile.logger().addFilter(collect)
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff, problems
    finally:
        tifffile.logger().removeFilter(collect)


def _ome_seconds(attributes: dict[str, str], name: str) -> float:
    unit = _SECONDS.get(attributes.get(f"{name}Unit", "s"), math.nan)
    return float(attributes.get(name, math.nan)) * unit


def _grey(image: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    weights = np.array([0.299, 0.587, 0.114], np.float32)
    if "S" in page.axes:
        samples = np.moveaxis(image, page.axes.index("S"), -1)
        if samples.shape[-1] < 3:
            image = np.ascontiguousarray(samples[..., 0])
        elif image.dtype in (np.uint8, np.uint16):
            image = cv2.cvtColor(samples[..., :3], cv2.COLOR_RGB2GRAY)
        else:
            luma = samples[..., :3] @ weights
            image = (luma if image.dtype.kind == "f" else luma.round()).astype(image.dtype)
    if image.ndim != 2:
        raise ValueError("a page is a volume")
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and image.dtype.kind in "ub":
        return ~image
    # ImageJ's palettes are false colour for display; the stored values are the measurement.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not page.parent.is_imagej:
        return (weights @ np.asarray(page.colormap)).astype(np.uint16)[image]
    return image
