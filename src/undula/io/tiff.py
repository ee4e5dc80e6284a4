"""TIFF stacks, with the frame interval and pixel size that ImageJ and OME files state."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from undula.io.pictures import Pictures
from undula.model.errors import InputError

# Inches and centimetres are left out: they are nearly always a printer's resolution.
_MICROMETRES = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(
    ["um", "µm", "μm", "\\u00B5m", "micron", "microns", "micrometer", "micrometre"], 1.0
)
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}

# The codecs that tifffile calls raise RuntimeError; its own errors are ValueError.
_DAMAGE = (ValueError, RuntimeError, OSError, IndexError, KeyError, struct.error)


class TiffStack(Pictures):
    """The pages of one TIFF file, as frames."""

    def __init__(self, path: Path) -> None:
        try:
            with _open(path) as (tiff, complaints):
                self._describe(path, tiff)
        except (*_DAMAGE, ElementTree.ParseError) as error:
            raise InputError(
                path, f"it cannot be read as a TIFF ({error})", "Copy it again from its source"
            ) from None
        if complaints and not self._contiguous:
            self._cut = f"the file is damaged or cut short after page {self._count}"

    def _describe(self, path: Path, tiff: tifffile.TiffFile) -> None:
        first = tiff.pages.first
        imagej = tiff.imagej_metadata or {}
        # Above 4 GB ImageJ lists only the first page, and the others follow it directly. It
        # lists the others last, so a file that was cut short looks the same.
        self._pages = _full_pages(tiff)
        self._contiguous = first.is_final and imagej.get("images", 1) > len(self._pages)
        super().__init__(path, imagej["images"] if self._contiguous else len(self._pages))
        if tiff.ome_metadata:
            self._read_ome(tiff.ome_metadata)
        elif imagej:
            self._read_imagej(imagej, first)

    def _read_imagej(self, stated: dict[str, Any], first: tifffile.TiffPage) -> None:
        self._check_axes(*(stated.get(axis, 1) for axis in ("channels", "slices", "frames")))
        # ImageJ's own "fps" is the speed of playback, so it is not used.
        self._set_interval(stated.get("finterval", 0) * _SECONDS.get(stated.get("tunit", "s"), 0))
        if "XResolution" in first.tags:
            pixels, units = first.tags["XResolution"].value
            self._set_scale(pixels and units / pixels, stated.get("unit", ""))

    def _read_ome(self, xml: str) -> None:
        images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
        if not images:
            return
        stated = images[0].attrib
        channels = len(images[0].findall("{*}Channel"))
        depth, times = (int(stated.get(axis, 1)) for axis in ("SizeZ", "SizeT"))
        self._check_axes(channels, depth, times)
        if len(images) > 1 and self._count > depth * times:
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
        if len(times_s) == self._count > 1 and (np.diff(times_s) > 0).all():
            self._times_s, self.fps = times_s, float(1 / np.median(np.diff(times_s)))

    def _check_axes(self, channels: int, depth: int, times: int) -> None:
        if channels > 1 or (depth > 1 and times > 1):
            raise InputError(
                self.path,
                f"it has {channels} channels, {depth} slices and {times} time points, "
                "so its pages are not one film",
                "Save one channel and one slice as a stack of its own",
            )

    def _set_interval(self, interval_s: float) -> None:
        if 0 < interval_s < math.inf:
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
            return _grey(page.asarray(maxworkers=1), page)
        page = tiff.pages.first
        assert page.dtype is not None
        tiff.filehandle.seek(page.dataoffsets[0] + position * page.nbytes)
        values = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
        return _grey(values.reshape(page.shape), page)


def count_pages(path: Path) -> int:
    """Return 1 for a single image, more for a stack, and 0 for a file that is no TIFF."""
    try:
        with _open(path) as (tiff, _):
            return max(len(_full_pages(tiff)), (tiff.imagej_metadata or {}).get("images", 1))
    except _DAMAGE:
        return 0


def read_first_page(path: Path) -> np.ndarray | None:
    """Return the grey image of a TIFF in its stored number type, or None if it is damaged."""
    try:
        with _open(path) as (tiff, _):
            return _grey(tiff.pages.first.asarray(maxworkers=1), tiff.pages.first)
    except _DAMAGE:
        return None


def _full_pages(tiff: tifffile.TiffFile) -> list[int]:
    """Return the pages that are not thumbnails."""
    count = len(tiff.pages)
    if count > 1 and tiff.pages[1].aspage().is_reduced:
        return [place for place in range(count) if not tiff.pages[place].aspage().is_reduced]
    return list(range(count))


@contextmanager
def _open(path: Path) -> Iterator[tuple[tifffile.TiffFile, list[str]]]:
    """Open a file, and collect the broken structure that tifffile reports only by logging it."""
    complaints: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and "TiffPages" in record.getMessage():
            complaints.append(record.getMessage())
        return False

    tifffile.logger().addFilter(collect)
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff, complaints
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
