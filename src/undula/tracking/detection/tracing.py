"""Trace the midline of a blob that does not touch itself, with sub-pixel accuracy.

Pixels are ordered by their geodesic distance from the blob's two farthest ends. The resulting rough
line is centred between the edges, and then extended along the ridge to the tips.
"""

import math

import numpy as np

from undula.model.track import POINTS
from undula.posture.kernel import inlined, kernel
from undula.posture.polyline import arc_length, resample_into
from undula.tracking.detection.blobs import SHADE, WIDTH, X, Y
from undula.tracking.detection.components import area_of, row_and_columns
from undula.tracking.detection.cutouts import Cutouts, crop_of
from undula.tracking.numerics import direction, sample, signed, smooth_curve, unsigned

# Further columns of a ray, after its start.
_DX, _DY, _LEVEL, _LAST, _REACHED = range(2, 7)
_STRAIGHT, _DIAGONAL = 5, 7
_FAR = 1 << 30
_STEP = 0.5
_ROUGH_POINTS = POINTS // 2 + 1


@inlined
def _spread(distance: np.ndarray, stride: int, cells: np.ndarray, origin: int) -> int:
    """Fill `distance` with the geodesic distance from `origin`, and return the farthest cell."""
    for i in range(len(cells)):
        distance[cells[i]] = _FAR
    distance[origin] = 0
    queue = np.empty(4 * len(cells) + 8, np.uint32)
    queue[0], head, tail = origin, 0, 1
    while head < tail and tail + 8 <= len(queue):
        cell = queue[unsigned(head)]
        head += 1
        here = distance[cell]
        for down in range(-1, 2):
            for across in range(-1, 2):
                if down or across:
                    other = np.uint32(cell + down * stride + across)
                    there = here + (_DIAGONAL if down and across else _STRAIGHT)
                    before = distance[other]
                    # A cell is queued again only if its distance fell by more than one step.
                    queue[unsigned(tail)], distance[other] = other, min(there, before)
                    tail += there + _STRAIGHT < before
    farthest, longest = origin, 0
    for i in range(len(cells)):
        if _FAR > distance[cells[i]] > longest:
            farthest, longest = cells[i], distance[cells[i]]
    return farthest


@inlined
def _rough_line(image: np.ndarray, runs: np.ndarray, area: int, halved: int) -> np.ndarray:
    """Return a line through the object, from its pixels or, if `halved` is 1, a quarter of them."""
    stride, count, end, darkest = (image.shape[1] >> halved) + 1, 0, signed(0), 0.0
    cells, spots = np.empty(area, np.uint32), np.empty((area, 3), np.float32)
    for i in range(len(runs)):
        row, left, right = row_and_columns(runs[i], image.shape[1])
        if row & halved:
            continue
        for column in range((left + halved) >> halved, (right + halved) >> halved):
            x, cells[count] = column << halved, (row >> halved) * stride + column
            spots[count, 0], spots[count, 1], spots[count, 2] = x, row, image[row, x]
            if spots[count, 2] > darkest:
                end, darkest = signed(cells[count]), spots[count, 2]
            count += 1
    if not count:
        return np.empty((0, 2))
    distances = np.zeros((2, stride * ((len(image) >> halved) + 1)), np.int32)
    # The farthest pixel from anywhere is one end, and the farthest from that is the other.
    span = 0.0
    for attempt in range(3):
        end = _spread(distances[attempt % 2], stride, cells[:count], end)
        span = distances[1, end] + 1.0 if attempt == 1 else span
    length = span * (1 + halved) / _STRAIGHT
    bins = min(max(int(length / max(1.5, 0.5 * area / length)), 3), POINTS)
    sums = np.zeros((bins, 3))
    for i in range(count):
        from_end, from_start = distances[0, cells[i]], distances[1, cells[i]]
        if from_start < _FAR:
            along = (from_start - from_end + span) / (2 * span)
            slot, weight = np.uint32(min(max(int(along * bins), 0), bins - 1)), spots[i, 2]
            sums[slot, 0] += weight * spots[i, 0]
            sums[slot, 1] += weight * spots[i, 1]
            sums[slot, 2] += weight
    line, count = np.empty((bins, 2)), 0
    for i in range(bins):
        if sums[i, 2] > 0:
            line[count, 0], line[count, 1] = sums[i, 0] / sums[i, 2], sums[i, 1] / sums[i, 2]
            count += 1
    return line[:count]


@inlined
def _walk_rays(image: np.ndarray, rays: np.ndarray, limit: float) -> None:
    """Store in each ray the distance at which the image falls below its level, at most `limit`.

    All rays advance together, which avoids a mispredicted branch at the end of each.
    """
    step, travelled = max(_STEP, limit / 10), 0.0
    going, count = np.empty(len(rays), np.uint32), 0
    for ray in range(len(rays)):
        going[count], rays[ray, _REACHED] = ray, 0.0
        count += rays[ray, _LAST] >= rays[ray, _LEVEL]
    while count and travelled < limit:
        still, ahead = 0, travelled + step
        for i in range(count):
            ray = going[i]
            x, y = rays[ray, X] + ahead * rays[ray, _DX], rays[ray, Y] + ahead * rays[ray, _DY]
            value, before, level = sample(image, x, y), rays[ray, _LAST], rays[ray, _LEVEL]
            fraction = (before - level) / (before - min(value, level) + 1e-12)
            rays[ray, _REACHED], rays[ray, _LAST] = travelled + step * fraction, value
            going[unsigned(still)] = ray
            still += value >= level
        count, travelled = still, ahead
    for i in range(count):
        rays[going[i], _REACHED] = limit


@inlined
def _centre(
    image: np.ndarray,
    line: np.ndarray,
    level: float,
    width: float,
    trace: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put `line`, moved midway between the edges, in `out`; and widths and shades in `trace`."""
    count, spacing = len(line), arc_length(line) / (POINTS - 1) + 1e-9
    reach = max(min(0.4 * width / spacing, 1.6), 0.7 / spacing) * (count - 1) / (POINTS - 1)
    rays, moved, weights = np.empty((2 * count, 7)), np.empty((count, 2)), np.empty(count)
    for i in range(count):
        trace[i, SHADE] = sample(image, line[i, 0], line[i, 1])
    trunk = 1e-9
    for i in range(4, 13):
        trunk += max(trace[i * (count - 1) // 16, SHADE], level) / 9
    limit, span = 1.2 * width + 1.5, max(int(reach), 1)
    for i in range(count):
        (dx, dy), shade = direction(line, i - span, i + span), trace[i, SHADE]
        # A pale end needs a lower threshold than the trunk, or it would seem too thin.
        cut = min(max(level * shade / trunk, 0.45 * level), level, 0.6 * shade)
        for side in range(2):
            ray, sign = 2 * i + side, 1 - 2 * side
            rays[ray, X], rays[ray, Y] = line[i, 0], line[i, 1]
            rays[ray, _DX], rays[ray, _DY] = -sign * dy, sign * dx
            rays[ray, _LEVEL], rays[ray, _LAST] = cut, shade
    _walk_rays(image, rays, limit)
    for i in range(count):
        left, right, shade = rays[2 * i, _REACHED], rays[2 * i + 1, _REACHED], trace[i, SHADE]
        found = max(left, right) < limit and shade > 0.2 * level
        shift = (left - right) / 2 if found else 0.0
        moved[i, 0] = line[i, 0] + shift * rays[2 * i, _DX]
        moved[i, 1] = line[i, 1] + shift * rays[2 * i, _DY]
        # The thin ends bend more sharply than the trunk, and are smoothed less.
        weights[i] = min(max(width / (left + right + 1e-9), 1.0), 2.0) ** 2 if found else 0.1
        trace[i, WIDTH] = (left + right) * min(max(shade / level, 0.0), 1.0)
    smooth_curve(moved, weights, reach)
    resample_into(moved, out)


@inlined
def _extend_tip(
    image: np.ndarray, line: np.ndarray, level: float, noise: float, width: float
) -> np.ndarray:
    """Return `line` reversed, with its last stretch replaced by a walk along the ridge."""
    spacing = arc_length(line) / (POINTS - 1) + 1e-9
    last = POINTS - 1 - min(int(0.3 * width / spacing), 8)
    x, y = line[last, 0], line[last, 1]
    dx, dy = direction(line, last - max(int(max(0.6 * width, 1.5) / spacing), 1), last)
    before = sample(image, x, y)
    # Blur takes more from the tips of a worm that is only a few pixels wide.
    fraction = min(max(0.1 + 0.04 * width, 0.3), 0.45)
    stop = min(max(fraction * max(before, level), 2.5 * noise), level)
    steps = int((2 * width + 3) / _STEP)
    walk = np.empty((steps + last + 1, 2))
    count, inside, side = 0, 0, max(0.25 * width, 0.8)
    while count < steps and before >= stop:
        x, y = x + _STEP * dx, y + _STEP * dy
        value = sample(image, x, y)
        if value < stop:
            back = _STEP * (stop - value) / (before - value)
            x, y = x - back * dx, y - back * dy
        else:
            left = max(sample(image, x - side * dy, y + side * dx), 0.0)
            right = max(sample(image, x + side * dy, y - side * dx), 0.0)
            lean = (left - right) / (left + right + value)
            x, y = x - 0.3 * lean * dy, y + 0.3 * lean * dx
            turn = 0.4 * lean / side
            size = math.sqrt(1 + turn * turn)
            dx, dy = (dx - turn * dy) / size, (dy + turn * dx) / size
        count += 1
        walk[steps - count, 0], walk[steps - count, 1] = x, y
        before = value
        if value >= level:
            inside = count
    # A ridge that does not fade is a trail in the agar, not a tail.
    if before >= stop:
        count = inside
    for i in range(last + 1):
        walk[steps + i, 0], walk[steps + i, 1] = line[last - i, 0], line[last - i, 1]
    return walk[steps - count :]


@kernel
def trace_midlines(cutouts: Cutouts, noise: float, sparse_from: float, blobs: np.ndarray) -> None:
    """Set the `trace` of each blob. It is NaN for a blob under two pixels long.

    A blob of more than `sparse_from` pixels is subsampled by two for the rough line.
    """
    trace, line, scale = np.zeros((POINTS, 4)), np.zeros((POINTS, 2)), cutouts.scale
    for index in range(len(blobs)):
        image, runs, level = crop_of(cutouts, index)
        area, blob = area_of(runs), blobs[index]
        rough = _rough_line(image, runs, area, signed(area > sparse_from))
        length = arc_length(rough)
        if length >= 2:
            width = min(1.15 * area / length, length)
            # Half the points suffice until the tips are known.
            resample_into(rough, line[:_ROUGH_POINTS])
            # Centre twice, extend each tip, and centre again. In a loop, each function is inlined
            # once.
            for step in range(5):
                if 2 <= step < 4:
                    resample_into(_extend_tip(image, line, level, noise, width), line)
                else:
                    given = _ROUGH_POINTS if step < 2 else POINTS
                    wanted = _ROUGH_POINTS if step < 1 else POINTS
                    _centre(image, line[:given], level, width, trace, line[:wanted])
        known = 1.0 if length >= 2 else np.nan
        for i in range(POINTS):
            blob.trace[i, X] = known * line[i, 0] * scale + blob.patch_origin[0]
            blob.trace[i, Y] = known * line[i, 1] * scale + blob.patch_origin[1]
            blob.trace[i, WIDTH] = known * trace[i, WIDTH] * scale
            blob.trace[i, SHADE] = known * trace[i, SHADE]
