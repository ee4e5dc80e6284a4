"""Drawing bodies as chains of tapered capsules, and finding where they touch."""

import math
from typing import Any

import cv2
import numpy as np

from undula.posture.kernel import kernel

# Stored for each pixel: the last segment near it (plus one) and, at the closest point so far, the
# position along the body, the signed distance and the half width.
_LAST, _ALONG, _OFFSET, _HALF = range(4)


@kernel
def _nearest(
    midline: np.ndarray, segment: int, x: np.float32, y: np.float32
) -> tuple[float, float]:
    """Return how far along a segment a point lies, from 0 to 1, and its signed distance."""
    ux = midline[segment + 1, 0] - midline[segment, 0]
    uy = midline[segment + 1, 1] - midline[segment, 1]
    dx, dy = x - midline[segment, 0], y - midline[segment, 1]
    fraction = min(max((dx * ux + dy * uy) / (ux * ux + uy * uy), 0.0), 1.0)
    distance = math.sqrt((dx - fraction * ux) ** 2 + (dy - fraction * uy) ** 2)
    return fraction, math.copysign(distance, ux * dy - uy * dx)


@kernel
def _paint(
    relief: np.ndarray,
    cover: np.ndarray,
    midline: np.ndarray,
    radius: np.ndarray,
    skin: np.ndarray,
    found: np.ndarray,
    left: int,
    top: int,
    halo: float,
    halo_px: float,
    overlap: float,
) -> None:
    # A pixel is painted once for each run of consecutive segments near it, so twice at a crossing.
    # Even steps search a segment. Odd steps paint the runs that ended at the segment before it.
    segments, reach = len(midline) - 1, 0.5 + halo_px
    bottom, right = top + len(found), left + found.shape[1]
    for step in range(2 * segments + 2):
        closing = step % 2
        segment = step // 2 - closing
        if not 0 <= segment < segments:
            continue
        ax, ay, a_half = midline[segment, 0], midline[segment, 1], radius[segment]
        bx, by, b_half = midline[segment + 1, 0], midline[segment + 1, 1], radius[segment + 1]
        extent = max(a_half, b_half) + reach
        first_x, last_x = max(int(min(ax, bx) - extent), left), int(max(ax, bx) + extent)
        first_y, last_y = max(int(min(ay, by) - extent), top), int(max(ay, by) + extent)
        for y in range(first_y, min(last_y + 1, bottom)):
            for x in range(first_x, min(last_x + 1, right)):
                # Numba skips the check for negative indices if they are unsigned.
                row, column = np.uint32(y - top), np.uint32(x - left)
                last = found[row, column, _LAST]
                if not closing:
                    fraction, offset = _nearest(midline, segment, np.float32(x), np.float32(y))
                    half = a_half + fraction * (b_half - a_half)
                    if abs(offset) - half >= reach:
                        continue
                    closest = abs(found[row, column, _OFFSET]) - found[row, column, _HALF]
                    if not last or abs(offset) - half < closest:
                        found[row, column, _ALONG] = (segment + fraction) / segments
                        found[row, column, _OFFSET], found[row, column, _HALF] = offset, half
                    found[row, column, _LAST] = segment + 1
                elif last == segment + 1:
                    found[row, column, _LAST] = 0
                    distance, half = abs(found[row, column, _OFFSET]), found[row, column, _HALF]
                    if distance > half:
                        out = (distance - half) / reach
                        relief[y, x] -= halo * 6.75 * out * (1 - out) ** 2 * (1 - cover[y, x])
                    along = found[row, column, _ALONG] * (len(skin) - 1.001)
                    across = min(max(found[row, column, _OFFSET] / (half + 0.25), -1.0), 1.0)
                    across = (across + 1) / 2 * (skin.shape[1] - 1.001)
                    i, j = int(along), int(across)
                    shade = skin[i, j] + (across - j) * (skin[i, j + 1] - skin[i, j])
                    later = skin[i + 1, j] + (across - j) * (skin[i + 1, j + 1] - skin[i + 1, j])
                    shade += (along - i) * (later - shade)
                    covered = max(min(distance + 0.5, half) - max(distance - 0.5, -half), 0.0)
                    free = min(covered, 1 - cover[y, x])
                    if cover[y, x] == 0:
                        # Marks on the agar show through the body only faintly.
                        relief[y, x] *= 1 - 0.7 * covered
                    relief[y, x] += shade * (free + overlap * (covered - free))
                    cover[y, x] += free


def paint_worm(
    relief: np.ndarray,
    cover: np.ndarray,
    midline: np.ndarray,
    radius: np.ndarray,
    skin: np.ndarray,
    *,
    halo: float,
    overlap: float,
) -> None:
    """Add one body to `relief`, and the fraction of each pixel that it covers to `cover`.

    All arrays are float32. A second layer of body adds `overlap` times its shade.
    """
    widest = float(radius.max())
    halo_px = max(widest, 1.0) if halo else 0.0
    margin, (x, y, width, height) = int(widest + halo_px) + 3, cv2.boundingRect(midline)
    left, right = max(x - margin, 0), min(x + width + margin, relief.shape[1])
    top, bottom = max(y - margin, 0), min(y + height + margin, relief.shape[0])
    if right <= left or bottom <= top:
        return
    found = np.zeros((bottom - top, right - left, 4), np.float32)
    _paint(relief, cover, midline, radius, skin, found, left, top, float(halo), halo_px, overlap)


def paint_crops(midline: np.ndarray, radius: np.ndarray, size_px: int) -> np.ndarray:
    """Return a square image of a plain body for each `midline` (n, m, 2) and `radius` (n, m)."""
    relief = np.zeros((len(midline), size_px, size_px), np.float32)
    _paint_each(relief, midline.astype(np.float32, order="C"), radius.astype(np.float32, order="C"))
    return relief


@kernel
def _paint_each(relief: np.ndarray, midline: np.ndarray, radius: np.ndarray) -> None:
    rows, columns = relief.shape[1:]
    skin, found = np.ones((2, 2), np.float32), np.zeros((rows, columns, 4), np.float32)
    # A plain 0 would make Numba compile the painter once more, for that literal.
    corner: Any = np.int64(0)
    for i in range(len(relief)):
        cover = np.zeros((rows, columns), np.float32)
        _paint(relief[i], cover, midline[i], radius[i], skin, found, corner, corner, 0.0, 0.0, 0.3)


@kernel
def find_contacts(
    midline: np.ndarray, radius: np.ndarray, bounds: np.ndarray, gap: float, touching: np.ndarray
) -> None:
    """Set `touching` (W, T, 2) where a body is within `gap` of itself, and of another body.

    `midline` is (W, T, n, 2), `radius` (W, n), and `bounds` (W, T, 2, 2) holds the lowest and the
    highest corner of a box around each body and the gap.
    """
    count, frames, points, _ = midline.shape
    for frame in range(frames):
        for a in range(count):
            body = midline[a, frame]
            spacing = math.sqrt((body[1, 0] - body[0, 0]) ** 2 + (body[1, 1] - body[0, 1]) ** 2)
            for b in range(count):
                apart = False
                for axis in range(2):
                    apart |= bounds[a, frame, 0, axis] > bounds[b, frame, 1, axis]
                    apart |= bounds[b, frame, 0, axis] > bounds[a, frame, 1, axis]
                kind = 0 if a == b else 1
                for point in range(0 if apart else points):
                    if touching[a, frame, kind] and touching[b, frame, kind]:
                        break
                    x, y = midline[b, frame, point, 0], midline[b, frame, point, 1]
                    for segment in range(points - 1):
                        far = radius[b, point] + gap + radius[a, segment] + 3 * spacing
                        if abs(x - body[segment, 0]) > far or abs(y - body[segment, 1]) > far:
                            continue
                        fraction, offset = _nearest(body, segment, x, y)
                        limit = radius[b, point] + gap + radius[a, segment]
                        limit += fraction * (radius[a, segment + 1] - radius[a, segment])
                        # Points that are close along one body do not count as a contact.
                        bent_back = abs(segment + fraction - point) * spacing > 1.7 * limit
                        if abs(offset) < limit and (a != b or bent_back):
                            touching[a, frame, kind] = touching[b, frame, kind] = True
