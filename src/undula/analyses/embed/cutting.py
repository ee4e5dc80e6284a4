"""From the objects of a contrast map to upright crops that each show one worm alone."""

import math

import numpy as np

from undula.analyses.embed.crops import BACKGROUND, CONTRAST
from undula.posture.kernel import kernel, part

_OWN = -1
# Contrast below this share of the worm's is the agar's own grain.
_FAINTEST = 0.1
# In worm widths: how far beyond its outline a body's blur and its clear parts are kept, and how
# far from the outline that the midline implies a pixel may be, unless another worm touches.
_FRINGE, _SLACK = 0.25, 0.6
# In crop sides: how far from the track's centroid the centre of its object may be.
_FURTHEST = 0.2


@part
def _own_pixels(
    labels: np.ndarray,
    pixels: np.ndarray,
    spans: np.ndarray,
    centres: np.ndarray,
    centroid: np.ndarray,
    body: np.ndarray,
    slack: float,
    side: float,
    own: np.ndarray,
) -> tuple[int, int]:
    """List a worm's pixels in `own`. Return their count, and the object that has most of them."""
    rows, columns = labels.shape
    votes, traced = np.zeros(len(spans) + 1, np.int64), not np.isnan(body[0, 0])
    if traced:
        for point in range(len(body)):
            x, y = int(body[point, 0] + 0.5), int(body[point, 1] + 0.5)
            if 0 <= x < columns and 0 <= y < rows:
                votes[labels[y, x]] += 1
    else:
        nearest, least = 0, _FURTHEST * side
        for index in range(len(spans)):
            distance = math.hypot(centres[index, 0] - centroid[0], centres[index, 1] - centroid[1])
            if distance < least:
                nearest, least = index + 1, distance
        votes[nearest] = 1
    count, main = 0, 0
    for index in range(len(spans)):
        if not votes[index + 1]:
            continue
        if votes[index + 1] > votes[main + 1]:
            main = index
        point = 0
        for pixel in pixels[spans[index, 0] : spans[index, 1]]:
            y = pixel // columns
            x, near = pixel - y * columns, not traced
            # The point that was near the last pixel is probably near this one.
            for _ in range(0 if near else len(body)):
                reach = body[point, 2] + slack
                near = (body[point, 0] - x) ** 2 + (body[point, 1] - y) ** 2 <= reach * reach
                if near:
                    break
                point = point + 1 if point + 1 < len(body) else 0
            if near:
                own[count, 0], own[count, 1], own[count, 2] = x, y, labels[y, x]
                labels[y, x] = _OWN
                count += 1
    return count, main


@part
def _centre_and_axis(own: np.ndarray) -> tuple[float, float, float]:
    x = y = xx = xy = yy = 0.0
    for i in range(len(own)):
        x, y = x + own[i, 0] / len(own), y + own[i, 1] / len(own)
    for i in range(len(own)):
        dx, dy = own[i, 0] - x, own[i, 1] - y
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    return x, y, math.atan2(2 * xy, xx - yy) / 2


@part
def _sample(values: np.ndarray, labels: np.ndarray, x: float, y: float) -> float:
    """Return the contrast at a point, were no other object there."""
    if not (0 <= x < values.shape[1] - 1 and 0 <= y < values.shape[0] - 1):
        return 0.0
    left, top, total = int(x), int(y), 0.0
    for corner in range(4):
        column, row = left + corner % 2, top + corner // 2
        if labels[row, column] <= 0:
            total += max(values[row, column], 0) * (1 - abs(x - column)) * (1 - abs(y - row))
    return total


@kernel
def cut_crops(
    values: np.ndarray,
    labels: np.ndarray,
    pixels: np.ndarray,
    spans: np.ndarray,
    contrasts: np.ndarray,
    width: float,
    bodies: np.ndarray,
    touching: np.ndarray,
    places: np.ndarray,
    crops: np.ndarray,
) -> None:
    """Cut n worms out of one contrast map. All lengths are in its pixels.

    Parameters
    ----------
    values, labels
        The map, and int32 zeros of its shape, which are left as they were found.
    pixels, spans, contrasts
        The flat indices of all objects; each one's start and stop among them; its contrast.
    width
        Of a typical worm.
    bodies, touching
        As in `Plan`.
    places
        (n, 4) x and y of the centroid, the angle or NaN, and the side. The first three become
        those of the crop, or NaN if the worm is not there.
    crops
        (n, size, size) uint8, filled with the background.
    """
    columns, size = values.shape[1], crops.shape[1]
    flat, centres = labels.reshape(labels.size), np.zeros((len(spans), 2))
    for index in range(len(spans)):
        area = spans[index, 1] - spans[index, 0]
        for pixel in pixels[spans[index, 0] : spans[index, 1]]:
            flat[pixel] = index + 1
            centres[index, 0] += pixel % columns / area
            centres[index, 1] += pixel // columns / area
    own, wanted = np.empty((len(pixels), 3), np.int32), np.zeros((size, size), np.bool_)
    middle = (size - 1) / 2
    for worm in range(len(crops)):
        place, slack = places[worm], 1 + (0.1 if touching[worm] else _SLACK) * width
        count, main = _own_pixels(
            labels, pixels, spans, centres, place, bodies[worm], slack, place[3], own
        )
        if count < 4:
            place[0] = place[1] = place[2] = np.nan
        else:
            x, y, axis = _centre_and_axis(own[:count])
            angle, step = axis if np.isnan(place[2]) else place[2], place[3] / size
            place[0], place[1], place[2] = x, y, angle
            # One pixel to the right in the crop, as a step in the map.
            right_x, right_y = -math.sin(angle) * step, math.cos(angle) * step
            reach = (1 + _FRINGE * width) / step + 0.5
            for i in range(count):
                dx, dy = (own[i, 0] - x) / step**2, (own[i, 1] - y) / step**2
                u, v = middle + dx * right_x + dy * right_y, middle - dx * right_y + dy * right_x
                for row in range(max(int(v - reach + 1), 0), min(int(v + reach + 1), size)):
                    for column in range(max(int(u - reach + 1), 0), min(int(u + reach + 1), size)):
                        wanted[row, column] = True
            # Several samples in each pixel of the crop keep a reduced worm from aliasing.
            fine = min(int(step + 0.75), 4) if step > 1 else 1
            for row in range(size):
                for column in range(size):
                    if not wanted[row, column]:
                        continue
                    wanted[row, column], total = False, 0.0
                    for i in range(fine * fine):
                        u = column - middle + (i % fine + 0.5) / fine - 0.5
                        v = row - middle + (i // fine + 0.5) / fine - 0.5
                        at_x, at_y = x + u * right_x - v * right_y, y + u * right_y + v * right_x
                        total += _sample(values, labels, at_x, at_y)
                    shade = (total / (fine * fine * contrasts[main]) - _FAINTEST) / (1 - _FAINTEST)
                    crops[worm, row, column] = max(BACKGROUND + 0.5 - CONTRAST * max(shade, 0), 0)
        for i in range(count):
            labels[own[i, 1], own[i, 0]] = own[i, 2]
    for pixel in pixels:
        flat[pixel] = 0
