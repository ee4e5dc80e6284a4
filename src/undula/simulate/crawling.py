"""The motion of worms that slide along the path that their leading end has taken.

A track is a ring buffer of nodes, one body segment apart. Each holds x, y and the heading of the
segment towards the head. The leading end follows the worm's wave and its turns, and steers away
from walls and bodies, so that it ends up next to them and not inside them.
"""

import math

import numpy as np

from undula.model.track import POINTS
from undula.posture.kernel import kernel
from undula.simulate.schedule import WARM_UP_TICKS

SEGMENTS = POINTS - 1
RING = 128

# Columns of `intent`, which has a row per worm and tick.
TRAVEL, AMPLITUDE, BEND, TURNING, SELF_ATTRACTION, ROOM, ATTRACTION = range(7)
# Columns of `worms`. The arena is a box with rounded corners.
LENGTH, WAVELENGTH, SLIP, X, Y, ARENA_X, ARENA_Y, HALF_WIDTH, HALF_HEIGHT, CORNER = range(10)

_WRAP = RING - 1
# Curvatures are in radians per body length, and distances in body lengths.
_MAX_CURVATURE = 17.0
_MAX_STEERING = 5.0
_LOOK_STEP = 0.035
_REACH = 0.15
# Soft bodies that are pressed together overlap a little.
_CONTACT_FRACTION = 0.88
# Weights in the cost of an arc, relative to its squared difference from the wanted curvature.
_JERK_COST, _OVERLAP_COST, _GAP_COST = 8.0, 6e5, 4e3


@kernel
def _outside(worm: np.ndarray, x: float, y: float) -> float:
    """Return how far a point is beyond the arena's wall, in body lengths; negative inside."""
    dx = max(abs(x - worm[ARENA_X]) - worm[HALF_WIDTH] + worm[CORNER], 0.0)
    dy = max(abs(y - worm[ARENA_Y]) - worm[HALF_HEIGHT] + worm[CORNER], 0.0)
    return (math.sqrt(dx * dx + dy * dy) - worm[CORNER]) / worm[LENGTH]


@kernel
def _best_curvature(
    worm: np.ndarray,
    obstacles: np.ndarray,
    count: np.int64,
    has_walls: bool,
    x: float,
    y: float,
    facing: float,
    wanted: float,
    previous: float,
    pull: float,
    inward: float,
) -> float:
    """Return the curvature near the `wanted` one whose arc has the lowest cost.

    `pull` draws the tip towards attractive obstacles. In a turn, `inward` has the turn's sign. The
    tip may not swerve that way, because it would be trapped inside its own loop.
    """
    length, chosen, lowest = worm[LENGTH], 0.0, math.inf
    for trial in range(41):
        change = (trial + 1) // 2 * (1.0 if trial % 2 else -1.0)
        if change * inward > 1.5:
            continue
        curvature = min(max(wanted + change, -_MAX_CURVATURE), _MAX_CURVATURE)
        jerk = max(abs(curvature - previous) - 3.5, 0.0)
        cost, px, py = change * change + _JERK_COST * jerk * jerk, x, y
        for look in range(4):
            if cost >= lowest:
                break
            towards = facing + curvature * _LOOK_STEP * (look + 0.75)
            px += math.cos(towards) * _LOOK_STEP * length
            py += math.sin(towards) * _LOOK_STEP * length
            overlap, gap = 0.0, _REACH
            for k in range(count):
                dx, dy = obstacles[k, 0] - px, obstacles[k, 1] - py
                clear = (math.sqrt(dx * dx + dy * dy) - obstacles[k, 2]) / length
                overlap = max(overlap, -clear)
                if obstacles[k, 3] > 0:
                    gap = min(gap, max(clear, 0.0))
            # Overlaps further ahead count less, because they can still be avoided.
            overlap = max(overlap - 0.012 * look, 0.0)
            if has_walls:
                overlap += 2 * max(_outside(worm, px, py) + 0.15, 0.0)
            cost += (_OVERLAP_COST * overlap * overlap + _GAP_COST * pull * gap) / (1 + look)
        if cost < lowest:
            chosen, lowest = curvature, cost
    return chosen


@kernel
def crawl(
    worms: np.ndarray,
    radius: np.ndarray,
    intent: np.ndarray,
    track: np.ndarray,
    frame_tick: np.ndarray,
    obstacles: np.ndarray,
    angles: np.ndarray,
    centres: np.ndarray,
) -> None:
    """Move W worms through every tick, and record their postures in T frames.

    Parameters
    ----------
    radius
        (W, 49) half widths, in the unit of the lengths.
    intent
        (W, ticks, 7), with travel in segments. A negative `ROOM` lets a worm crawl over others.
    track
        (W, RING, 3) filled with the initial straight bodies.
    frame_tick
        (T,) the time of each frame, in ticks.
    obstacles
        (49 W, 4) workspace for the x, y, clearance and attraction of points near a tip.
    angles, centres
        Output: (W, T, 48) headings of the segments, head first, and (W, T, 2) midline centres.
    """
    frame = 0
    for tick in range(intent.shape[1] - 1):
        started, warm_up_ends = tick >= WARM_UP_TICKS, tick == WARM_UP_TICKS - 1
        last_frame = frame
        while last_frame < len(frame_tick) and frame_tick[last_frame] < tick + 1:
            last_frame += 1
        for w in range(len(worms)):
            worm, target, nodes = worms[w], intent[w, tick + 1], track[w]
            length, before, after = worm[LENGTH], intent[w, tick, TRAVEL], target[TRAVEL]
            head, sign = math.floor(before), 1 if after > before else -1
            # Slip shifts the whole track backwards, along the line from head to tail.
            slip = -worm[SLIP] * (after - before) / SEGMENTS
            shift_x = slip * (nodes[head & _WRAP, 0] - nodes[(head - SEGMENTS) & _WRAP, 0])
            shift_y = slip * (nodes[head & _WRAP, 1] - nodes[(head - SEGMENTS) & _WRAP, 1])

            for step in range(abs(math.floor(after) - head)):
                tip = head + 1 + step if sign > 0 else head - SEGMENTS - step
                x, y = nodes[tip & _WRAP, 0], nodes[tip & _WRAP, 1]
                segment = tip - 1 if sign > 0 else tip
                heading = nodes[segment & _WRAP, 2]
                previous = (heading - nodes[(segment - sign) & _WRAP, 2]) * SEGMENTS
                facing = heading if sign > 0 else heading + math.pi
                wave_number = 2 * math.pi / worm[WAVELENGTH]
                phase = wave_number * (tip - sign / 2) / SEGMENTS
                swing = target[AMPLITUDE] * (1 - target[TURNING])
                course = facing - swing * math.sin(phase)
                ahead_x, ahead_y = math.cos(course) * length, math.sin(course) * length
                wave = swing * wave_number * math.cos(wave_number * tip / SEGMENTS)

                # A plain 0 would make Numba compile the search twice, once for that literal.
                count, steer = np.int64(0), 0.0
                for back in range(16, SEGMENTS if target[SELF_ATTRACTION] >= 0 else 0):
                    node = (tip - sign * back) & _WRAP
                    obstacles[count, 0], obstacles[count, 1] = nodes[node, 0], nodes[node, 1]
                    # The radius of the widest body points that will pass these two nodes at once.
                    widest = radius[w, max(SEGMENTS - back - 3, 0) // 2]
                    obstacles[count, 2] = 2 * _CONTACT_FRACTION * widest
                    obstacles[count, 3] = target[SELF_ATTRACTION] if back >= 22 else 0.0
                    count += 1
                look_x, look_y = x + 0.6 * ahead_x, y + 0.6 * ahead_y
                depth = _outside(worm, look_x, look_y)
                if started and depth > -0.25:
                    aside = _outside(worm, look_x - 0.1 * ahead_y, look_y + 0.1 * ahead_x)
                    steer = 12 * (depth + 0.25) * (1 if aside < depth else -1)
                for other in range(len(worms) if started and target[ROOM] >= 0 else 0):
                    nose = math.floor(intent[other, tick, TRAVEL])
                    dx = track[other, (nose - SEGMENTS // 2) & _WRAP, 0] - x
                    dy = track[other, (nose - SEGMENTS // 2) & _WRAP, 1] - y
                    near = 1.5 - math.sqrt(dx * dx + dy * dy) / length
                    if other == w or near < 0 or _outside(worm, x + dx, y + dy) > 0:
                        continue
                    if target[ROOM] > 0 and depth < -0.25 and dx * ahead_x + dy * ahead_y > 0:
                        steer += 4 * near * (1 if ahead_x * dy < ahead_y * dx else -1)
                    for point in range(POINTS):
                        node = (nose - point) & _WRAP
                        both = radius[w, SEGMENTS // 2] + radius[other, point]
                        obstacles[count, 0] = track[other, node, 0]
                        obstacles[count, 1] = track[other, node, 1]
                        obstacles[count, 2] = _CONTACT_FRACTION * both + target[ROOM] * length
                        obstacles[count, 3] = target[ATTRACTION]
                        count += 1
                steer = min(max(steer, -_MAX_STEERING), _MAX_STEERING)
                wanted = sign * (wave + target[BEND]) + steer * (1 - target[TURNING])
                pull = max(target[SELF_ATTRACTION], target[ATTRACTION])
                inward = math.copysign(target[TURNING], sign * target[BEND])
                curvature = _best_curvature(
                    worm, obstacles, count, started, x, y, facing, wanted, previous, pull, inward
                )
                heading += curvature / SEGMENTS
                nodes[(segment + sign) & _WRAP, 2] = heading
                nodes[(tip + sign) & _WRAP, 0] = x + sign * math.cos(heading) * length / SEGMENTS
                nodes[(tip + sign) & _WRAP, 1] = y + sign * math.sin(heading) * length / SEGMENTS

            # At the end of the warm-up, find the body's centre and move it to its start.
            for sample in range(frame, frame + 1 if warm_up_ends else last_frame):
                fraction = 1.0 if warm_up_ends else frame_tick[sample] - tick
                travel = before + fraction * (after - before)
                nose = math.floor(travel)
                part, mean_x, mean_y = travel - nose, 0.0, 0.0
                for point in range(POINTS):
                    node, onward = (nose - point) & _WRAP, (nose - point + 1) & _WRAP
                    mean_x += (nodes[node, 0] + part * (nodes[onward, 0] - nodes[node, 0])) / POINTS
                    mean_y += (nodes[node, 1] + part * (nodes[onward, 1] - nodes[node, 1])) / POINTS
                    if point > 0:
                        turn = nodes[onward, 2] - nodes[node, 2]
                        angles[w, sample, point - 1] = nodes[node, 2] + part * turn
                centres[w, sample, 0] = mean_x + fraction * shift_x
                centres[w, sample, 1] = mean_y + fraction * shift_y
                if warm_up_ends:
                    shift_x, shift_y = worm[X] - mean_x, worm[Y] - mean_y
            for node in range(RING):
                nodes[node, 0] += shift_x
                nodes[node, 1] += shift_y
        frame = last_frame
