"""Refine poses against a patch by Gauss-Newton steps, with priors on length and bending.

The image term needs no rendering. Each node samples the patch along rays, to both sides and around
the tips, and compares the samples with the template. The rays are processed as SIMD lanes.
"""

import math

import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.posture.polyline import arc_length
from undula.tracking.fitting.rendering import (
    GAIN,
    GIRTH,
    NODES,
    PER_BODY,
    RINGS,
    contrast_at,
    showing_through,
)
from undula.tracking.numerics import direction, single, solve_banded, unsigned

LENGTH, SLACK = range(2)
"""Columns of a prior: a body's length in patch pixels, and its uncertainty from 0 to 1."""

MAX_STRETCH = 0.35
"""The fraction by which a body of unknown length may differ from the typical one."""

# Weights of the priors, relative to the image term, in which a clear edge has about 1 per node.
_STRETCH = 8.0
_BEND, _CURL = 0.5, 0.7
_DAMPING = 0.04
_LONGEST_STEP = 1.5
# The step size that counts as converged. It is smaller in a group, where gradients are weak.
_SETTLED, _SETTLED_IN_GROUP = 0.12, 0.05
# A body of unknown length gains less by covering contrast, which may belong to another worm.
_COVERING_IF_UNKNOWN = 0.4

# Each ray's node, and its cosine and sine from the tangent.
_NODE = np.r_[np.arange(NODES).repeat(2), [0] * 3, [NODES - 1] * 3]
_ANGLE = np.pi * np.r_[[1 / 2, -1 / 2] * NODES, 2 / 3, 1, -2 / 3, 1 / 3, 0, -1 / 3]
_FORWARD, _ASIDE = np.cos(_ANGLE), np.sin(_ANGLE)
_RAYS, _LANES = len(_NODE), 64
# A ray is sampled at every other ring, a pixel apart.
_STEPS = RINGS // 2 - 1

# Offsets in the work array, where each quantity has one value per lane (ray).
_PLANES = [unsigned(plane * _LANES) for plane in range(15)]
# The ray's start, direction and strip, and the other part of a body that it crosses.
_X, _Y, _TO_X, _TO_Y, _WIDTH, _SPREAD, _NEAR, _OWN = _PLANES[:8]
# The contrast of the patch, and of that other part, at the current step.
_SEEN, _UNDER = _PLANES[8:10]
# Sums over the steps.
_OUT_PULL, _ALONG_PULL, _OUT_WEIGHT, _ALONG_WEIGHT, _MIXED_WEIGHT = _PLANES[10:]
# Offsets within one step of a profile: the contrast and its two slopes.
_VALUE, _OUTWARD, _LENGTHWISE = _PLANES[:3]
_PER_STEP = 3 * _LANES

WORK_SIZE, PROFILE_SIZE = 15 * _LANES, _STEPS * _PER_STEP
"""The sizes of the float32 arrays that `probe` needs."""

# Rows of a layout, which has the position and the tangent of every node, and each body's spacing.
_AT_X, _AT_Y, _ALONG_X, _ALONG_Y, _PER_SPACING = range(5)
_NOWHERE = -1e3
# A body overlaps itself only where two nodes are this many template radii apart along it.
_APART = 2.5


@inlined
def _kink(pose: np.ndarray, node: int, axis: int) -> float:
    node = 1 if node < 0 else NODES - 4 if node > NODES - 3 else node
    return pose[node, axis] - 2 * pose[node + 1, axis] + pose[node + 2, axis]


@inlined
def _add_priors(pose: np.ndarray, spacing: float, band: np.ndarray, pull: np.ndarray) -> None:
    for node in range(NODES - 1):
        ux, uy = direction(pose, node, node + 1)
        dx, dy = pose[node + 1, 0] - pose[node, 0], pose[node + 1, 1] - pose[node, 1]
        stretch = dx * ux + dy * uy
        slope = (-ux, -uy, ux, uy)
        for i in range(4):
            pull[2 * node + i, 0] -= _STRETCH * slope[i] * (stretch - spacing)
            for j in range(i, 4):
                band[2 * node + i, j - i] += _STRETCH * slope[i] * slope[j]
    # Closer nodes see fewer pixels each, and need more help from their neighbours.
    bend = _BEND * max(2.5 / spacing, 1.0) ** 2
    stencil = (1.0, -2.0, 1.0)
    for i in range(2 * NODES):
        band[i, 0] += _DAMPING
        node, axis = i // 2, i % 2
        if node + 2 < NODES:
            # Where the image says nothing, the body keeps curving rather than running straight.
            neighbours = _kink(pose, node - 1, axis) + _kink(pose, node + 1, axis)
            kink = _kink(pose, node, axis) - _CURL * neighbours / 2
            for a in range(3):
                pull[i + 2 * a, 0] -= bend * stencil[a] * kink
                for b in range(a, 3):
                    band[i + 2 * a, 2 * (b - a)] += bend * stencil[a] * stencil[b]


@kernel
def fit(
    patch: np.ndarray,
    poses: np.ndarray,
    templates: np.ndarray,
    priors: np.ndarray,
    scalings: np.ndarray,
    first: int,
    stop: int,
    rounds: int,
) -> np.ndarray:
    """Improve trials of `poses` (trials, n, `NODES`, 2) and `scalings` in place.

    Only the bodies from `first` up to `stop` move, until they converge or for `rounds` rounds.
    Returns for each trial the approximate error that the last of them adds.
    """
    patch, count, errors = sharpened(patch), len(templates), np.zeros(len(poses))
    layout, work = empty_layout(count), np.empty(WORK_SIZE, np.float32)
    band, pull = np.empty((2 * NODES, 5)), np.empty((2 * NODES, 1))
    profiles = np.zeros((count, PROFILE_SIZE), np.float32)
    steps, spacings = np.zeros(count), np.zeros(count)
    for body in range(first, stop):
        steps[body] = fill_profile(templates[body], profiles[body])
    for trial in range(len(poses)):
        scaling = scalings[trial]
        for body in range(count):
            spacings[body] = lay_out(poses[trial, body], layout, body)
        for _ in range(rounds):
            moved = 0.0
            for body in range(first, stop):
                slack, band[:], pull[:] = priors[body, SLACK], 0.0, 0.0
                covering = _COVERING_IF_UNKNOWN if slack else 1.0
                profile, reach = profiles[body], int(steps[body])
                errors[trial], darker, wider = probe(
                    patch,
                    layout,
                    templates,
                    scaling,
                    body,
                    profile,
                    reach,
                    covering,
                    work,
                    band,
                    pull,
                )
                spacing, pose = priors[body, LENGTH] / (NODES - 1), poses[trial, body]
                stretch = min(max(spacings[body] / spacing - 1, -MAX_STRETCH), MAX_STRETCH)
                spacing *= 1 + slack * stretch
                _add_priors(pose, spacing, band, pull)
                solve_banded(band, pull)
                moved = max(moved, _take_step(pose, pull))
                gain = scaling[body, GAIN] * (1 + 0.7 * darker)
                girth = scaling[body, GIRTH] * (1 + 0.5 * wider)
                scaling[body, GAIN] = min(max(gain, 0.75 - 0.25 * slack), 1.3 + 0.5 * slack)
                scaling[body, GIRTH] = min(max(girth, 0.96 - 0.19 * slack), 1.04 + 0.25 * slack)
            # The layout is updated after all bodies have moved, so that their order does not
            # matter.
            for body in range(first, stop):
                spacings[body] = lay_out(poses[trial, body], layout, body)
            if moved < (_SETTLED if stop - first == 1 else _SETTLED_IN_GROUP):
                break
    return errors


@inlined
def _take_step(pose: np.ndarray, step: np.ndarray) -> float:
    """Move each node, but not too far, and return the longest step that was asked for."""
    longest = 0.0
    for node in range(NODES):
        dx, dy = step[2 * node, 0], step[2 * node + 1, 0]
        size = math.sqrt(dx * dx + dy * dy)
        longest, fraction = max(longest, size), min(_LONGEST_STEP / (size + 1e-9), 1.0)
        pose[node, 0] += fraction * dx
        pose[node, 1] += fraction * dy
    return longest


@kernel
def predict_pose(pose: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Predict the next pose of a body that went from `before` to `pose`.

    Sliding along the body continues in full, and any other motion at half its rate.
    """
    spacing, slide = arc_length(pose) / (NODES - 1) + 1e-9, 0.0
    for node in range(NODES):
        ux, uy = direction(pose, node - 1, node + 1)
        dx, dy = pose[node, 0] - before[node, 0], pose[node, 1] - before[node, 1]
        slide += (dx * ux + dy * uy) / NODES
    ahead = np.empty((NODES, 2))
    for node in range(NODES):
        position = node + min(max(slide / spacing, -5.0), 5.0)
        first = min(max(math.floor(position), 0), NODES - 2)
        fraction = position - first
        for axis in range(2):
            slid = pose[first, axis] + fraction * (pose[first + 1, axis] - pose[first, axis])
            expected = before[first, axis] + fraction * (
                before[first + 1, axis] - before[first, axis]
            )
            ahead[node, axis] = slid + 0.5 * (pose[node, axis] - expected)
    return ahead


@inlined
def sharpened(patch: np.ndarray) -> np.ndarray:
    """Return a patch sharpened to offset the blur of bilinear interpolation."""
    sharp = np.empty(patch.shape, np.float32)
    rows, columns = patch.shape
    for y in range(rows):
        above, row, below = patch[max(y - 1, 0)], patch[y], patch[min(y + 1, rows - 1)]
        sharp[y, 0], sharp[y, -1] = row[0], row[-1]
        for x in range(columns - 2):
            own, around = row[x + 1], above[x + 1] + below[x + 1] + row[x] + row[x + 2]
            value = own + (single(4) * own - around) / single(12)
            sharp[y, x + 1] = value if (value > 0) & (own > 0) else min(own, single(0))
    return sharp


@inlined
def empty_layout(bodies: int) -> np.ndarray:
    """Return a layout without any body."""
    return np.full((5, bodies * PER_BODY), _NOWHERE, np.float32)


@inlined
def lay_out(pose: np.ndarray, layout: np.ndarray, body: int) -> float:
    """Enter the pose of one body in a layout, and return the mean spacing of its nodes."""
    spacing = arc_length(pose) / (NODES - 1) + 1e-3
    for node in range(NODES):
        at = unsigned(body * PER_BODY + node)
        layout[_AT_X, at], layout[_AT_Y, at] = pose[node, 0], pose[node, 1]
        layout[_ALONG_X, at], layout[_ALONG_Y, at] = direction(pose, node - 1, node + 1)
        layout[_PER_SPACING, at] = 1 / spacing
    return spacing


@inlined
def fill_profile(template: np.ndarray, profile: np.ndarray) -> int:
    """Enter the contrast and its slopes at each step of each ray. Return the number of steps."""
    steps = 0
    for ray in range(_RAYS):
        node = int(_NODE[ray])
        before, after = max(node - 1, 0), min(node + 1, NODES - 1)
        own = min(int(template[node, RINGS] + 0.5), _STEPS)
        steps, per_node = max(steps, own), (ray < 2 * NODES) / (after - before)
        for step in range(own):
            at, ring = unsigned(step * _PER_STEP + ray), 2 * step + 1
            profile[at + _VALUE] = template[node, ring] + 1e-6
            profile[at + _OUTWARD] = template[node, ring - 1] - template[node, ring + 1]
            profile[at + _LENGTHWISE] = (template[before, ring] - template[after, ring]) * per_node
    return steps


@inlined
def _nearest_node(layout: np.ndarray, x: float, y: float, low: int, high: int, limit: float) -> int:
    """Return the nearest node within `limit` of a point, except `low` to `high`; or -1."""
    # The node is kept in the low bits of the distance, so that a plain minimum finds both.
    best = none = np.int32(2**30)
    for node in range(layout.shape[1]):
        dx, dy = layout[_AT_X, node] - single(x), layout[_AT_Y, node] - single(y)
        square = dx * dx + dy * dy
        counts = (square < single(limit * limit)) & ((node < low) | (node > high))
        key = np.int32(np.int32(square * single(32)) * 8192 + node) if counts else none
        best = min(best, key)
    return int(best % 8192) if best < none else -1


@inlined
def _aim(
    layout: np.ndarray, templates: np.ndarray, girth: float, body: int, work: np.ndarray
) -> None:
    """Set up the rays of one body, and find the other part of a body that each may cross."""
    first, widest = body * PER_BODY, templates[body, NODES // 2, RINGS] * girth
    spacing = 1 / layout[_PER_SPACING, first]
    own = int(_APART * widest / spacing + 0.5)
    for ray in range(_RAYS):
        node, lane = int(_NODE[ray]), unsigned(ray)
        at = unsigned(first + node)
        before = unsigned(first + max(node - 1, 0))
        after = unsigned(first + min(node + 1, NODES - 1))
        x, y = layout[_AT_X, at], layout[_AT_Y, at]
        tx, ty = layout[_ALONG_X, at], layout[_ALONG_Y, at]
        ux, uy = _FORWARD[ray] * tx - _ASIDE[ray] * ty, _FORWARD[ray] * ty + _ASIDE[ray] * tx
        turn = tx * (layout[_ALONG_Y, after] - layout[_ALONG_Y, before])
        turn -= ty * (layout[_ALONG_X, after] - layout[_ALONG_X, before])
        # A ray stands for a strip that widens on the outside of a bend, or for a wedge of a tip.
        width, spread = spacing * (after - before) / 2, -_ASIDE[ray] * turn / 2
        work[lane + _WIDTH] = width if ray < 2 * NODES else 0.0
        work[lane + _SPREAD] = spread if ray < 2 * NODES else math.pi / 3
        work[lane + _X], work[lane + _Y], work[lane + _TO_X], work[lane + _TO_Y] = x, y, ux, uy
        half = templates[body, node, RINGS] * girth / 2
        low, high = first + max(node - own, 0), first + min(node + own, NODES)
        near = _nearest_node(layout, x + half * ux, y + half * uy, low, high, half + widest)
        work[lane + _NEAR], work[lane + _OWN] = near, first <= near < first + NODES


@inlined
def _sample_rays(
    patch: np.ndarray,
    layout: np.ndarray,
    templates: np.ndarray,
    scalings: np.ndarray,
    distance: float,
    work: np.ndarray,
) -> None:
    """Sample the patch, and the other body part that each ray crosses, at one distance."""
    zero, one = single(0), unsigned(1)
    right, bottom = single(patch.shape[1] - 1.01), single(patch.shape[0] - 1.01)
    for lane in range(unsigned(_RAYS)):
        x = work[lane + _X] + distance * work[lane + _TO_X]
        y = work[lane + _Y] + distance * work[lane + _TO_Y]
        # A patch's rim is empty, like all beyond it.
        px, py = x if x > zero else zero, y if y > zero else zero
        px, py = px if px < right else right, py if py < bottom else bottom
        i, j = unsigned(np.int32(py)), unsigned(np.int32(px))
        px, py = px - single(np.int32(px)), py - single(np.int32(py))
        above = patch[i, j] + px * (patch[i, j + one] - patch[i, j])
        below = patch[i + one, j] + px * (patch[i + one, j + one] - patch[i + one, j])
        work[lane + _SEEN], work[lane + _UNDER] = above + py * (below - above), zero
        if work[lane + _NEAR] < 0:
            continue
        at = np.uint32(work[lane + _NEAR])
        body, node = at // np.uint32(PER_BODY), at % np.uint32(PER_BODY)
        along = (x - layout[_AT_X, at]) * layout[_ALONG_X, at]
        along += (y - layout[_AT_Y, at]) * layout[_ALONG_Y, at]
        position = node + along * layout[_PER_SPACING, at]
        node = np.uint32(min(max(int(position + 0.5), 0), NODES - 1))
        at = np.uint32(body * PER_BODY + node)
        dx, dy = x - layout[_AT_X, at], y - layout[_AT_Y, at]
        apart = abs(dx * layout[_ALONG_Y, at] - dy * layout[_ALONG_X, at])
        if not 0 < position < NODES - 1:
            apart = single(math.sqrt(dx * dx + dy * dy))
        position = min(max(position, 0.0), NODES - 1.001)
        work[lane + _UNDER] = contrast_at(templates, scalings, body, position, apart)


@inlined
def probe(
    patch: np.ndarray,
    layout: np.ndarray,
    templates: np.ndarray,
    scalings: np.ndarray,
    body: int,
    profile: np.ndarray,
    steps: int,
    covering: float,
    work: np.ndarray,
    band: np.ndarray,
    pull: np.ndarray,
) -> tuple[float, float, float]:
    """Add the image term of one body to its Gauss-Newton system over x0, y0, x1, ...

    Returns the squared error under the body, less `covering` times what it would be without it;
    and by what fractions the body's gain and girth should change.
    """
    gain, girth = single(scalings[body, GAIN]), single(scalings[body, GIRTH])
    per_out, per_along = gain / girth, gain * layout[_PER_SPACING, body * PER_BODY]
    work[:] = 0
    _aim(layout, templates, scalings[body, GIRTH], body, work)
    zero, one, tiny = single(0), single(1), single(1e-3)
    added = gain_pull = gain_weight = girth_pull = girth_weight = zero
    for step in range(steps):
        distance, start = single(step + 0.5) * girth, unsigned(step * _PER_STEP)
        _sample_rays(patch, layout, templates, scalings, distance, work)
        for lane in range(unsigned(_LANES)):
            seen, under = work[lane + _SEEN], work[lane + _UNDER]
            value, own = gain * profile[start + lane + _VALUE], work[lane + _OWN]
            area = (work[lane + _WIDTH] + work[lane + _SPREAD] * distance) * girth
            area = area if (area > zero) & (value > zero) & (seen >= zero) else zero
            through = showing_through(value, under)
            value, fraction = value * through, (value + tiny) / (value + own * under + tiny)
            error, without = seen - under - value, seen - (one - own) * under
            added += area * fraction * (error * error - single(covering) * without * without)
            outward = through * per_out * profile[start + lane + _OUTWARD]
            lengthwise = through * per_along * profile[start + lane + _LENGTHWISE]
            work[lane + _OUT_PULL] += area * error * outward
            work[lane + _ALONG_PULL] += area * error * lengthwise
            work[lane + _OUT_WEIGHT] += area * outward * outward
            work[lane + _ALONG_WEIGHT] += area * lengthwise * lengthwise
            work[lane + _MIXED_WEIGHT] += area * outward * lengthwise
            gain_pull += area * error * value
            gain_weight += area * value * value
            girth_pull += area * error * outward * distance
            girth_weight += area * outward * distance * outward * distance
    for lane in range(unsigned(_RAYS)):
        at = unsigned(body * PER_BODY + _NODE[lane])
        ux, uy = work[lane + _TO_X], work[lane + _TO_Y]
        tx, ty = layout[_ALONG_X, at], layout[_ALONG_Y, at]
        out, along = work[lane + _OUT_WEIGHT], work[lane + _ALONG_WEIGHT]
        mixed, x = work[lane + _MIXED_WEIGHT], unsigned(2 * _NODE[lane])
        y = x + unsigned(1)
        pull[x, 0] += work[lane + _OUT_PULL] * ux + work[lane + _ALONG_PULL] * tx
        pull[y, 0] += work[lane + _OUT_PULL] * uy + work[lane + _ALONG_PULL] * ty
        band[x, 0] += out * ux * ux + mixed * (ux * tx + ux * tx) + along * tx * tx
        band[x, 1] += out * ux * uy + mixed * (ux * ty + uy * tx) + along * tx * ty
        band[y, 0] += out * uy * uy + mixed * (uy * ty + uy * ty) + along * ty * ty
    return added, gain_pull / (gain_weight + 1), girth_pull / (girth_weight + 1)
