"""Crops of each blob without its neighbours: cutouts to measure, and packed patches to keep.

Patches are smaller copies that stay after the frame is gone, for fitting body models.
"""

import math
from typing import NamedTuple

import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.tracking.detection.blobs import UNSEEN
from undula.tracking.detection.components import (
    AREA,
    CORE,
    LEVEL,
    START,
    STOP,
    Components,
    area_of,
    centre_of,
    connected,
    pixels_in,
    row_and_columns,
)
from undula.tracking.detection.contrast import BLIND, TILE
from undula.tracking.numerics import sample, signed, single, unsigned

OFFSET, ROWS, COLUMNS, FIRST, COUNT, HIDDEN = range(6)
"""Columns of a layout: a crop's start and shape, the start and count of its runs, and whether any
of it is `UNSEEN`.
"""

PATCH_UNIT = 100
"""The byte value of a typical worm's contrast in a patch."""

_UNSEEN_BYTE = 255
_FRINGE = 2


class Cutouts(NamedTuple):
    """The crops of one frame, in one buffer. A blob that is too large has an empty crop.

    `runs` are each blob's pixels within its crop, followed by room for those of its holes. A crop's
    pixel is `scale` pixels of the frame.
    """

    crops: np.ndarray
    runs: np.ndarray
    layout: np.ndarray
    shades: np.ndarray
    scale: float


@inlined
def crop_of(cutouts: Cutouts, index: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return one blob's crop, its runs and its threshold."""
    entry = cutouts.layout[index]
    crop = cutouts.crops[entry[OFFSET] : entry[OFFSET] + entry[ROWS] * entry[COLUMNS]]
    runs = cutouts.runs[entry[FIRST] : entry[FIRST] + entry[COUNT]]
    return crop.reshape(entry[ROWS], entry[COLUMNS]), runs, cutouts.shades[index, LEVEL]


@inlined
def in_frame(position: float, scale: float) -> float:
    """Return where a row or column of the contrast map lies in the frame."""
    return (position - (TILE - 0.5)) * scale - 0.5


@inlined
def _touches_blind(flat: np.ndarray, runs: np.ndarray, stride: int) -> bool:
    touches, row = False, unsigned(stride)
    for i in range(len(runs)):
        touches |= (flat[runs[i, 0] - 1] <= BLIND) | (flat[runs[i, 1]] <= BLIND)
        for pixel in pixels_in(runs[i]):
            touches |= (flat[pixel - row] <= BLIND) | (flat[pixel + row] <= BLIND)
    return touches


@inlined
def _copy_around(values: np.ndarray, top: int, left: int, level: float, crop: np.ndarray) -> bool:
    """Copy the pixels below `level`, and return whether any is outside the visible area."""
    rows, columns = crop.shape
    first, stop = max(left, 0), min(left + columns, values.shape[1])
    hidden = top < 0 or top + rows > len(values) or stop - first < columns
    if hidden:
        for row in range(rows):
            for column in range(columns):
                crop[row, column] = UNSEEN
    zero, blind, unseen = single(0), single(BLIND), single(UNSEEN)
    for y in range(max(top, 0), min(top + rows, len(values))):
        source, target = values[y, first:stop], crop[y - top, first - left :]
        for x in range(len(source)):
            value = source[x]
            hidden |= value <= blind
            faint = value if (value > zero) & (value < level) else zero
            target[x] = unseen if value <= blind else faint
    return hidden


@kernel
def cut_out(
    values: np.ndarray,
    found: Components,
    margin: int,
    largest: float,
    scale: float,
    blobs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the crops, runs and layout of `Cutouts`, for blobs no longer than `largest`.

    Sets each blob's `centre`, `area`, `contrast`, `at_edge` and `patch_origin`.
    """
    flat, stride = values.reshape(values.size), values.shape[1]
    layout, corners = np.zeros((len(blobs), 6), np.int64), np.empty((len(blobs), 2), np.int64)
    pixels = room = 0
    for index in range(len(blobs)):
        own, entry = found.runs[found.spans[index, START] : found.spans[index, STOP]], layout[index]
        top, left, right = row_and_columns(own[0], stride)
        for i in range(len(own)):
            bottom, start, stop = row_and_columns(own[i], stride)
            left, right = min(left, start), max(right, stop)
        if max(bottom + 1 - top, right - left) <= largest:
            entry[ROWS], entry[COLUMNS] = bottom + 1 - top + 2 * margin, right - left + 2 * margin
            entry[OFFSET], entry[FIRST], entry[COUNT] = pixels, room, len(own)
            pixels, room = pixels + entry[ROWS] * entry[COLUMNS], room + 2 * len(own)
        corners[index, 0], corners[index, 1] = left - margin, top - margin

    crops, runs = np.empty(pixels, np.float32), np.empty((room, 2), np.int32)
    for index in range(len(blobs)):
        own, blob = found.runs[found.spans[index, START] : found.spans[index, STOP]], blobs[index]
        crop, local, level = crop_of(Cutouts(crops, runs, layout, found.shades, scale), index)
        left, top = corners[index, 0], corners[index, 1]
        hidden = _copy_around(values, top, left, level, crop)
        layout[index, HIDDEN] = hidden
        for i in range(len(local)):
            y, start, stop = row_and_columns(own[i], stride)
            local[i, 0] = (y - top) * crop.shape[1] + start - left
            local[i, 1] = local[i, 0] + stop - start
            source, target = values[y, start:stop], crop[y - top, start - left :]
            for x in range(len(source)):
                target[x] = max(source[x], single(1.001) * level)
        mean_x, mean_y = centre_of(own, stride)
        blob.centre[0], blob.centre[1] = in_frame(mean_x, scale), in_frame(mean_y, scale)
        blob.patch_origin[0], blob.patch_origin[1] = in_frame(left, scale), in_frame(top, scale)
        blob.area = found.spans[index, AREA] * scale * scale
        blob.contrast = found.shades[index, CORE]
        blob.at_edge = (hidden or not len(local)) and _touches_blind(flat, own, stride)
    return crops, runs, layout


@kernel
def fill_holes(cutouts: Cutouts, blobs: np.ndarray) -> None:
    """Fill the holes of each blob, so that a transparent gut does not split the body.

    Sets each blob's `hole_area`.
    """
    for index in range(len(blobs)):
        image, runs, level = crop_of(cutouts, index)
        if not len(runs):
            continue
        gaps = np.empty((len(runs) + 1, 2), np.int32)
        gaps[0, 0], gaps[-1, 1] = 0, image.size
        for i in range(len(runs)):
            gaps[i, 1], gaps[i + 1, 0] = runs[i, 0], runs[i, 1]
        gaps, bounds = connected(gaps, image.shape[1], signed(0))
        # The first group of gaps is the outside.
        holes, flat, entry = gaps[bounds[1] :], image.reshape(image.size), cutouts.layout[index]
        for i in range(len(holes)):
            for pixel in pixels_in(holes[i]):
                flat[pixel] = 1.5 * level
            last = cutouts.runs[entry[FIRST] + entry[COUNT]]
            last[0], last[1], entry[COUNT] = holes[i, 0], holes[i, 1], entry[COUNT] + 1
        blobs[index].hole_area = area_of(holes) * cutouts.scale * cutouts.scale


@inlined
def _near(
    runs: np.ndarray, stride: int, step: float, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of a patch's pixels on or near the blob, and each row's span of them."""
    mask, extents = np.zeros((rows, columns), np.uint8), np.empty((rows, 2), np.uint64)
    for row in range(rows):
        extents[row, 0], extents[row, 1] = columns, 0
    for i in range(len(runs)):
        y, left, right = row_and_columns(runs[i], stride)
        row = math.ceil((y - 0.5) / step)
        first, stop = math.ceil((left - 0.5) / step), math.ceil((right - 0.5) / step)
        if row * step < y + 0.5 and first < stop:
            start, end = unsigned(max(first - _FRINGE, 0)), unsigned(min(stop + _FRINGE, columns))
            for near in range(max(row - _FRINGE, 0), min(row + _FRINGE + 1, rows)):
                extents[near, 0] = min(extents[near, 0], start)
                extents[near, 1] = max(extents[near, 1], end)
                for column in range(start, end):
                    mask[near, column] = 1
    return mask, extents


@kernel
def pack_patches(cutouts: Cutouts, step: float, contrast: float, blobs: np.ndarray) -> np.ndarray:
    """Reduce each crop by `step` and pack it: a zero byte is followed by a count of zeros.

    Only the object and its fringe are kept. Sets each blob's `patch_shape`, `patch_start` and
    `patch_size`.
    """
    out, size, gain = np.empty(2 * len(cutouts.crops), np.uint8), 0, PATCH_UNIT / contrast
    for index in range(len(blobs)):
        (image, runs, _), blob = crop_of(cutouts, index), blobs[index]
        rows, columns = int(image.shape[0] / step), int(image.shape[1] / step)
        mask, extents = _near(runs, image.shape[1], step, rows, columns)
        for row in range(rows if cutouts.layout[index, HIDDEN] else 0):
            extents[row, 0], extents[row, 1] = 0, columns
            for column in range(columns):
                if image[int(row * step + 0.5), int(column * step + 0.5)] < 0:
                    mask[row, column] = _UNSEEN_BYTE
        blob.patch_shape[0], blob.patch_shape[1], blob.patch_start, done = rows, columns, size, 0
        for row in range(rows):
            for column in range(signed(extents[row, 0]), signed(extents[row, 1])):
                byte = signed(mask[row, unsigned(column)])
                if byte == 1:
                    value = sample(image, column * step, row * step)
                    byte = min(int(value * gain + 0.5), _UNSEEN_BYTE - 1)
                if byte > 0:
                    if row * columns + column > done:
                        size = _zeros(row * columns + column - done, out, size)
                    out[unsigned(size)], size, done = byte, size + 1, row * columns + column + 1
        size = _zeros(rows * columns - done, out, size)
        blob.patch_size = size - blob.patch_start
    return out[:size]


def set_patch_starts(blobs: np.ndarray) -> None:
    """Set each blob's `patch_start`, for patches that are stored one after another."""
    blobs["patch_start"] = np.cumsum(blobs["patch_size"], dtype=np.int64) - blobs["patch_size"]


@inlined
def _zeros(count: int, out: np.ndarray, size: int) -> int:
    while count > 0:
        out[size], out[size + 1] = 0, min(count, 255)
        size, count = size + 2, count - 255
    return size


@kernel
def unpack_patch(packed: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return the patch as an image in which a typical worm has the value 1."""
    patch = np.zeros(rows * columns, np.float32)
    position = i = 0
    while position < len(patch):
        if packed[i]:
            patch[position] = UNSEEN if packed[i] == _UNSEEN_BYTE else packed[i] / PATCH_UNIT
            position, i = position + 1, i + 1
        else:
            position, i = position + packed[i + 1], i + 2
    return patch.reshape(rows, columns)
