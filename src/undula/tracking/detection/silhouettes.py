"""Measure each blob's silhouette and its surroundings. Both exist even without a good midline."""

import math

import numpy as np

from undula.model.track import POINTS, SILHOUETTE_DIMENSIONS
from undula.posture.hull import convex_hull, smallest_rectangle
from undula.posture.kernel import inlined, kernel
from undula.posture.polyline import arc_length
from undula.tracking.detection.blobs import WIDTH, X, Y
from undula.tracking.detection.components import area_of, centre_of, row_and_columns
from undula.tracking.detection.cutouts import Cutouts, crop_of
from undula.tracking.numerics import direction, signed, unsigned

# Distances from the midline, in widths.
_ACROSS = (-1.3, 1.3, -2.1, 2.1, -3.0, 3.0)
_BEYOND = (0.7, 1.4)
_SECTIONS = 8
_BLACK = 0.35


@inlined
def _outline(image: np.ndarray, runs: np.ndarray, level: float) -> np.ndarray:
    """Return the blob's closed sub-pixel contour at `level`."""
    flat, stride = image.reshape(image.size), image.shape[1]
    pixel, (row, column, _) = signed(runs[0, 0]), row_and_columns(runs[0], stride)
    out_x, out_y = 0, -1
    points, count = np.empty((4 * area_of(runs) + 1, 2)), 0
    while count < len(points):
        outwards, onwards = out_y * stride + out_x, out_x * stride - out_y
        inside, outside = flat[unsigned(pixel)], flat[unsigned(pixel + outwards)]
        fraction = (inside - level) / (inside - outside)
        points[count, 0], points[count, 1] = column + fraction * out_x, row + fraction * out_y
        count += 1
        if count > 1 and pixel == runs[0, 0] and out_y == -1:
            break
        # The contour turns out, goes straight or turns in. A branch here would often be
        # mispredicted, so the step is computed arithmetically.
        turns_out = signed(flat[unsigned(pixel + onwards + outwards)] >= level)
        goes_on = turns_out | signed(flat[unsigned(pixel + onwards)] >= level)
        step_x, step_y = turns_out * out_x - goes_on * out_y, turns_out * out_y + goes_on * out_x
        pixel += goes_on * onwards + turns_out * outwards
        row, column = row + step_y, column + step_x
        straight, turn = goes_on - turns_out, 1 - goes_on - turns_out
        out_x, out_y = straight * out_x - turn * out_y, straight * out_y + turn * out_x
    return points[:count]


@inlined
def _corners(outline: np.ndarray) -> np.ndarray:
    """Drop concave points, which cannot be on the hull, so that fewer need sorting."""
    kept, count = np.empty((len(outline), 2)), 0
    for i in range(len(outline)):
        x, y = outline[i, 0], outline[i, 1]
        while count >= 2:
            ax, ay = kept[count - 2, 0], kept[count - 2, 1]
            ux, uy, vx, vy = kept[count - 1, 0] - ax, kept[count - 1, 1] - ay, x - ax, y - ay
            # Only short steps: across a long one the outline may wind around the point.
            if ux * vy - uy * vx > 0 or vx * vx + vy * vy > 100:
                break
            count -= 1
        kept[count, 0], kept[count, 1] = x, y
        count += 1
    return kept[:count]


@inlined
def _area(polygon: np.ndarray) -> float:
    total = 0.0
    for i in range(len(polygon)):
        total += polygon[i - 1, 0] * polygon[i, 1] - polygon[i, 0] * polygon[i - 1, 1]
    return abs(total) / 2


@kernel
def measure_silhouettes(cutouts: Cutouts, blobs: np.ndarray) -> None:
    """Set the `silhouette` of each blob, whose holes must have been filled."""
    out = np.empty(len(SILHOUETTE_DIMENSIONS))
    for index in range(len(blobs)):
        image, runs, level = crop_of(cutouts, index)
        if len(runs):
            outline = _outline(image, runs, level)
            hull = convex_hull(_corners(outline))
            out[0], out[1] = _area(outline), arc_length(outline)
            out[2], out[3] = smallest_rectangle(hull)
            out[4] = out[0] / _area(hull)
            _hu_moments(runs, image.shape[1], out[5:])
        for i in range(len(out)):
            in_frame = out[i] * cutouts.scale ** SILHOUETTE_DIMENSIONS[i]
            blobs[index].silhouette[i] = in_frame if len(runs) else np.nan


@inlined
def _hu_moments(runs: np.ndarray, stride: int, out: np.ndarray) -> None:
    area, (mean_x, mean_y) = area_of(runs), centre_of(runs, stride)
    xx = xy = yy = xxx = xxy = xyy = yyy = 0.0
    unit = 1 / math.sqrt(area)
    for i in range(len(runs)):
        row, left, right = row_and_columns(runs[i], stride)
        x, y, size = ((left + right - 1) / 2 - mean_x) * unit, (row - mean_y) * unit, right - left
        fraction, spread = size / area, (size * size - 1) / (12 * area)
        xx, xy, yy = xx + fraction * (x * x + spread), xy + fraction * x * y, yy + fraction * y * y
        xxx, xxy = xxx + fraction * x * (x * x + 3 * spread), xxy + fraction * (x * x + spread) * y
        xyy, yyy = xyy + fraction * x * y * y, yyy + fraction * y * y * y
    a, b, c, d = xxx + xyy, xxy + yyy, xxx - 3 * xyy, 3 * xxy - yyy
    out[0] = xx + yy
    out[1] = (xx - yy) * (xx - yy) + 4 * xy * xy
    out[2] = c * c + d * d
    out[3] = a * a + b * b
    out[4] = c * a * (a * a - 3 * b * b) + d * b * (3 * a * a - b * b)
    out[5] = (xx - yy) * (a * a - b * b) + 4 * xy * a * b
    out[6] = d * a * (a * a - 3 * b * b) - c * b * (3 * a * a - b * b)


@inlined
def _shade(image: np.ndarray, scale: float, x: float, y: float, width: float) -> float:
    """Return the image near a point. Noise that is far finer than the worm is averaged out."""
    row, column, reach = int((y + 0.5) / scale), int((x + 0.5) / scale), int(width / scale / 8)
    total = 0.0
    for down in (-reach, reach):
        for across in (-reach, reach):
            i = min(max(row + down, 0), image.shape[0] - 1)
            j = min(max(column + across, 0), image.shape[1] - 1)
            total += image[i, j]
    return total / 4


@kernel
def measure_surroundings(image: np.ndarray, scale: float, blobs: np.ndarray) -> None:
    """Set each blob's `roughness` of the background beside it, and the ridge `beyond` its tips.

    Both are fractions of the blob's contrast, and are low for a worm on smooth agar. `cut_off` says
    whether a tip runs into a black region, which may hide more of the body. A pixel of `image` is
    `scale` pixels of a trace.
    """
    spreads = np.empty(_SECTIONS)
    for index in range(len(blobs)):
        blob = blobs[index]
        trace, agar = blob.trace, 0.0
        blob.roughness = blob.beyond = 1
        if math.isnan(trace[0, X]):
            continue
        width = max((trace[18, WIDTH] + trace[24, WIDTH] + trace[30, WIDTH]) / 3, 2.0 * scale)
        sections, contrast = 0, 0.0
        for i in range(3, POINTS, 6):
            dx, dy = direction(trace, i - 2, i + 2)
            # A line is fitted across the body, so that uneven light is not roughness.
            n = su = suu = sv = suv = svv = 0.0
            for u in _ACROSS:
                x, y = trace[i, X] - u * width * dy, trace[i, Y] + u * width * dx
                nearest = np.inf
                for j in range(0, POINTS, 3):
                    ex, ey = trace[j, X] - x, trace[j, Y] - y
                    nearest = min(nearest, ex * ex + ey * ey)
                if nearest > width * width:
                    v = _shade(image, scale, x, y, width)
                    n, su, suu = n + 1, su + u, suu + u * u
                    sv, suv, svv = sv + v, suv + u * v, svv + v * v
            if n < 3:
                continue
            slope = (n * suv - su * sv) / (n * suu - su * su)
            level = (sv - slope * su) / n
            spread = math.sqrt(max(svv - level * sv - slope * suv, 0.0) / (n - 2))
            contrast += _shade(image, scale, trace[i, X], trace[i, Y], width) - level
            slot, agar = sections, agar + level
            while slot and spreads[slot - 1] > spread:
                spreads[slot] = spreads[slot - 1]
                slot -= 1
            spreads[slot], sections = spread, sections + 1
        if not sections or contrast == 0:
            continue
        contrast, beyond, other_end = contrast / sections, 0.0, 0.0
        # A blunt end's last stretch may swerve, so its direction is taken over a whole width.
        spacing = math.hypot(trace[24, X] - trace[25, X], trace[24, Y] - trace[25, Y])
        back = min(max(int(width / (spacing + 1e-6)), 4), 12)
        for inner, tip in ((back, 0), (POINTS - 1 - back, POINTS - 1)):
            dx, dy = direction(trace, inner, tip)
            beyond, other_end = 0.0, beyond
            for reach in _BEYOND:
                x, y = trace[tip, X] + reach * width * dx, trace[tip, Y] + reach * width * dy
                ridge = brightest = _shade(image, scale, x, y, width)
                for u in _ACROSS[:2]:
                    beside = _shade(image, scale, x - u * width * dy, y + u * width * dx, width)
                    ridge, brightest = ridge - beside / 2, max(brightest, beside)
                if brightest + 0.03 * abs(contrast) < _BLACK * agar / sections:
                    blob.cut_off = blob.at_edge = True
                beyond += min(max(ridge / contrast, 0.0), 1.0) / len(_BEYOND)
        # The median section and mainly the clearer tip are used, so that one neighbour does not
        # count.
        blob.beyond = 0.8 * min(beyond, other_end) + 0.2 * max(beyond, other_end)
        blob.roughness = spreads[sections // 2] / abs(contrast)
