"""The pages of TIFF files. What their metadata means is left to `undula.io.microscope`."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from undula.io.video.frames import LUMA, IndexedImages, grey_of_samples
from undula.model.errors import InputError
from undula.model.limits import MAX_PIXELS, check_frame_size, check_length

# The codecs that tifffile calls raise RuntimeError, and its own errors are ValueError. It computes
# with the values of tags as they come, so a wrong type or count of them raises the rest.
_DAMAGE = (ValueError, RuntimeError, OSError, LookupError, TypeError, ArithmeticError, struct.error)


class TiffStack(IndexedImages):
    """The pages of one TIFF file, as frames.

    Attributes
    ----------
    imagej, ome, is_micro_manager
        The descriptions that the file has, and whether its pages have Micro-Manager's tag.
    samples, pixel_size
        The first page's samples in a pixel, and its pixel's width in an unstated unit, or else 0.
    """

    def __init__(self, path: Path) -> None:
        try:
            with open_tiff(path) as (tiff, problems):
                self._describe(path, tiff)
        except _DAMAGE as error:
            raise InputError(
                path, f"it cannot be read as a TIFF ({error})", "Copy it again from its source"
            ) from None
        if problems and not self._is_unlisted:
            self._cut = f"the file is damaged or cut short after page {self._count}"

    def _describe(self, path: Path, tiff: tifffile.TiffFile) -> None:
        first = tiff.pages.first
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
        self.page_count, self.samples = count, first.samplesperpixel
        self.imagej, self.ome = tiff.imagej_metadata or {}, tiff.ome_metadata or ""
        self.is_micro_manager = first.is_micromanager
        pixels, units = first.tags.valueof("XResolution", (0, 0)) if self.imagej else (0, 0)
        self.pixel_size = pixels and units / pixels

    def _name(self, position: int) -> str:
        return f"page {position + 1}"

    def _read(self, positions: list[int]) -> Iterator[np.ndarray | None]:
        return self.read_pages(positions)

    def read_pages(self, positions: list[int]) -> Iterator[np.ndarray | None]:
        """Yield these pages, grey but in their stored type; None for an unreadable one."""
        with open_tiff(self.path) as (tiff, _):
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


def count_pages(path: Path) -> int:
    """Return 1 for a single image, more for a stack, and 0 for a file that is no TIFF."""
    try:
        with open_tiff(path) as (tiff, _):
            return max(len(_full_pages(tiff)), _stated_images(tiff))
    except _DAMAGE:
        return 0


def read_first_page(path: Path) -> np.ndarray | None:
    """Return the grey image of a TIFF in its stored number type, or None if it is damaged."""
    try:
        with open_tiff(path) as (tiff, _):
            return _decoded(path, tiff.pages.first)
    except _DAMAGE:
        return None


def _stated_images(tiff: tifffile.TiffFile) -> int:
    return int(imagej_number(tiff.imagej_metadata or {}, "images", 1))


def imagej_number(stated: dict[str, Any], name: str, default: float) -> float:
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
def open_tiff(path: Path) -> Iterator[tuple[tifffile.TiffFile, list[str]]]:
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


def _grey(image: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if "S" in page.axes:
        image = grey_of_samples(np.moveaxis(image, page.axes.index("S"), -1))
    if image.ndim != 2:
        raise ValueError("a page is a volume")
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and image.dtype.kind in "ub":
        return ~image
    # ImageJ's palettes are false colour for display; the stored values are the measurement.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not page.parent.is_imagej:
        return (LUMA @ np.asarray(page.colormap)).astype(np.uint16)[image]
    return image
