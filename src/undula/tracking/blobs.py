"""The objects of one frame, each measured by itself."""

import numpy as np

from undula.model.track import POINTS, SILHOUETTE_MEASURES
from undula.posture.kernel import kernel
from undula.tracking.components import BOTTOM, LEFT, RIGHT, START, STOP, TOP
from undula.tracking.contrast import BLIND, TILE
from undula.tracking.numerics import direction, sample
from undula.tracking.patches import pack_patch
from undula.tracking.silhouettes import measure_silhouette
from undula.tracking.tracing import WIDTH, X, Y, trace_midline

BLOB = np.dtype(
    [
        ("frame", np.int32),
        ("centre", np.float32, 2),
        ("area", np.float32),
        ("hole_area", np.float32),
        ("contrast", np.float32),
        ("level", np.float32),
        # The mean contrast beside the midline and beyond its tips.
        ("beside", np.float32),
        ("beyond", np.float32),
        # How much fixed clutter surrounds it, as a share of a worm's contrast.
        ("busy", np.float32),
        ("at_edge", np.bool_),
        ("silhouette", np.float32, len(SILHOUETTE_MEASURES)),
        ("trace", np.float32, (POINTS, 4)),
        ("patch_origin", np.float32, 2),
        ("patch_shape", np.int32, 2),
        ("patch_size", np.int32),
        ("patch_start", np.int64),
    ],
    align=True,
)
"""What is known of one object in one frame, in pixels of the frame. NaN where not measured."""


@kernel
def _cut_out(
    values: np.ndarray, pixels: np.ndarray, box: np.ndarray, margin: int, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the object's surroundings without other objects, and its flat indices in them."""
    top, left = box[TOP] - margin, box[LEFT] - margin
    rows, columns = box[BOTTOM] + margin + 1 - top, box[RIGHT] + margin + 1 - left
    image = np.zeros((rows, columns), np.float32)
    for y in range(max(top, 0), min(top + rows, values.shape[0])):
        for x in range(max(left, 0), min(left + columns, values.shape[1])):
            value = values[y, x]
            image[y - top, x - left] = value if 0 < value < level else 0
    local = np.empty(rows * columns, np.int64)
    for i, pixel in enumerate(pixels):
        y = pixel // values.shape[1]
        x = pixel - y * values.shape[1]
        image[y - top, x - left] = max(values[y, x], 1.001 * level)
        local[i] = (y - top) * columns + x - left
    return image, local


@kernel
def _fill_holes(image: np.ndarray, local: np.ndarray, count: int, level: float) -> int:
    """Raise enclosed pixels above `level` and append them to `local`; return the new count."""
    flat, stride = image.reshape(image.size), image.shape[1]
    # Euler's number, from the 2 × 2 patterns along the edge, spares most objects the flood.
    corners = 0
    for pixel in local[:count]:
        for across, down in ((1, stride), (-1, stride), (1, -stride), (-1, -stride)):
            beside, below = flat[pixel + across] >= level, flat[pixel + down] >= level
            opposite = flat[pixel + across + down] >= level
            if beside == below and beside == opposite:
                corners += 0 if beside else 1
            elif beside == below:
                corners -= 1
    if corners == 4:
        return count
    outside = np.zeros(len(flat), np.bool_)
    stack, size = np.zeros(len(flat), np.int64), 1
    while size:
        size -= 1
        pixel = stack[size]
        for other in (pixel + 1, pixel - 1, pixel + stride, pixel - stride):
            if 0 < other < len(flat) and not outside[other] and flat[other] < level:
                outside[other], stack[size] = True, other
                size += 1
    for pixel in range(1, len(flat)):
        if flat[pixel] < level and not outside[pixel]:
            flat[pixel], local[count] = 1.5 * level, pixel
            count += 1
    return count


@kernel
def _surroundings(values: np.ndarray, trace: np.ndarray) -> tuple[float, float]:
    width = max(trace[POINTS // 2, WIDTH], 2.0)
    beside = beyond = 0.0
    for i in range(4, POINTS, 8):
        dx, dy = direction(trace, i - 2, i + 2)
        for reach in (-1.3 * width, 1.3 * width):
            beside += (
                max(sample(values, trace[i, X] - reach * dy, trace[i, Y] + reach * dx), 0) / 12
            )
    for inner, tip in ((4, 0), (POINTS - 5, POINTS - 1)):
        dx, dy = direction(trace, inner, tip)
        for reach in (0.6 * width, 1.2 * width):
            beyond += (
                max(sample(values, trace[tip, X] + reach * dx, trace[tip, Y] + reach * dy), 0) / 4
            )
    return beside, beyond


@kernel
def measure_blobs(
    values: np.ndarray,
    pixels: np.ndarray,
    boxes: np.ndarray,
    shades: np.ndarray,
    scale: float,
    width: float,
    noise: float,
    largest: float,
    patch_step: float,
    contrast: float,
    blobs: np.ndarray,
) -> np.ndarray:
    """Fill `blobs` for the components of a contrast map, and return their packed patches.

    A pixel of the map covers `scale` pixels of the frame; `width`, `patch_step` and `largest`
    (the longest side that gets a midline and a patch) are in pixels of the map.
    """
    flat, stride = values.reshape(values.size), values.shape[1]
    margin = int(width + 3 * patch_step)
    origin = (scale - 1) / 2 - TILE * scale
    packed, used = np.empty(16 * len(pixels) + 400 * len(blobs), np.uint8), 0
    trace, measures = np.empty((POINTS, 4)), np.empty(len(SILHOUETTE_MEASURES))
    for index in range(len(blobs)):
        blob, box, level = blobs[index], boxes[index], shades[index, 1]
        own = pixels[box[START] : box[STOP]]
        x = y = 0.0
        for pixel in own:
            x, y = x + pixel % stride, y + pixel // stride
            if (
                min(flat[pixel - 1], flat[pixel + 1], flat[pixel - stride], flat[pixel + stride])
                <= BLIND
            ):
                blob["at_edge"] = True
        blob["centre"][0] = x / len(own) * scale + origin
        blob["centre"][1] = y / len(own) * scale + origin
        blob["area"], blob["contrast"], blob["level"] = (
            len(own) * scale * scale,
            shades[index, 0],
            level,
        )
        if max(box[BOTTOM] - box[TOP], box[RIGHT] - box[LEFT]) > largest:
            continue
        image, local = _cut_out(values, own, box, margin, level)
        left, top = box[LEFT] - margin, box[TOP] - margin
        if contrast > 0 and used + 2 * image.size / (patch_step * patch_step) > len(packed):
            grown = np.empty(2 * (len(packed) + image.size), np.uint8)
            for i in range(used):
                grown[i] = packed[i]
            packed = grown
        if contrast > 0:
            rows, columns, size = pack_patch(image, level, patch_step, contrast, packed[used:])
            blob["patch_origin"][0], blob["patch_origin"][1] = (
                left * scale + origin,
                top * scale + origin,
            )
            blob["patch_shape"][0], blob["patch_shape"][1] = rows, columns
            blob["patch_start"], blob["patch_size"] = used, size
            used += size
        filled = local[: _fill_holes(image, local, len(own), level)]
        blob["hole_area"] = (len(filled) - len(own)) * scale * scale
        measure_silhouette(image, filled, level, measures)
        for i in range(len(measures)):
            blob["silhouette"][i] = measures[i] * (scale if i < 4 else 1) * (scale if i == 0 else 1)
        if not trace_midline(image, filled, level, max(0.4 * level, 2.5 * noise), trace):
            continue
        for i in range(POINTS):
            trace[i, X], trace[i, Y] = trace[i, X] + left, trace[i, Y] + top
            for column in range(4):
                blob["trace"][i, column] = trace[i, column] * (scale if column <= WIDTH else 1) + (
                    origin if column <= Y else 0
                )
        blob["beside"], blob["beyond"] = _surroundings(values, trace)
    return packed[:used]


def blank_blobs(count: int) -> np.ndarray:
    """Return `count` blobs of which nothing is known."""
    blobs = np.zeros(count, BLOB)
    blobs["trace"] = blobs["silhouette"] = np.nan
    return blobs
