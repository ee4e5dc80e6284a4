"""Worms that slide along tracks which their leading ends lay down as they go.

A track is a ring buffer of nodes, one segment of the body apart, each with x, y and the heading
of the segment towards the head. The leading end follows the worm's wave and its turns, steers off
walls, and dodges bodies, so that it comes to lie against them and not inside them.
"""

import math

import numpy as np

from undula.model.track import POINTS
from undula.posture.kernel import kernel
from undula.simulate.schedule import WARM_UP_TICKS

SEGMENTS = POINTS - 1
RING = 128

# Columns of `intent`, which has a row per worm and tick.
TRAVEL, AMPLITUDE, BEND, TURNING, HUGGING, ROOM, CLINGING = range(7)
# Columns of `worms`. The arena is a box with rounded corners.
LENGTH, WAVELENGTH, SLIP, X, Y, ARENA_X, ARENA_Y, HALF_WIDTH, HALF_HEIGHT, CORNER = range(10)

_WRAP = RING - 1
# Curvatures are in radians per body length, and distances in body lengths.
_TIGHTEST = 17.0
_HARDEST_STEERING = 5.0
_LOOK_STEP = 0.035
_REACH = 0.15
# Soft bodies that are pressed together overlap a little.
_SQUEEZE = 0.88
# Costs of an arc, beside the square of its departure from the wanted curvature.
_JERK_COST, _OVERLAP_COST, _GAP_COST = 8.0, 6e5, 4e3


@kernel
def _outside(worm: np.ndarray, x: float, y: float) -> float:
    """Return how far a point is beyond the arena's wall, in body lengths; negative inside."""
    dx = max(abs(x - worm[ARENA_X]) - worm[HALF_WIDTH] + worm[CORNER], 0.0)
    dy = max(abs(y - worm[ARENA_Y]) - worm[HALF_HEIGHT] + worm[CORNER], 0.0)
    return (math.sqrt(dx * dx + dy * dy) - worm[CORNER]) / worm[LENGTH]


@kernel
def _cheapest_curvature(
    worm: np.ndarray,
    obstacles: np.ndarray,
    found: np.int64,
    walled: bool,
    x: float,
    y: float,
    facing: float,
    wanted: float,
    previous: float,
    pull: float,
    inward: float,
) -> float:
    """Try arcs on either side of the wanted one.

    `pull` draws the tip towards appealing obstacles. In a turn, `inward` has the turn's sign: the
    tip may not dodge that way, into a loop that has no way out.
    """
    length, chosen, least = worm[LENGTH], 0.0, math.inf
    for trial in range(41):
        change = (trial + 1) // 2 * (1.0 if trial % 2 else -1.0)
        if change * inward > 1.5:
            continue
        curvature = min(max(wanted + change, -_TIGHTEST), _TIGHTEST)
        jerk = max(abs(curvature - previous) - 3.5, 0.0)
        cost, px, py = change * change + _JERK_COST * jerk * jerk, x, y
        for look in range(4):
            if cost >= least:
                break
            towards = facing + curvature * _LOOK_STEP * (look + 0.75)
            px += math.cos(towards) * _LOOK_STEP * length
            py += math.sin(towards) * _LOOK_STEP * length
            overlap, gap = 0.0, _REACH
            for k in range(found):
                dx, dy = obstacles[k, 0] - px, obstacles[k, 1] - py
                clear = (math.sqrt(dx * dx + dy * dy) - obstacles[k, 2]) / length
                overlap = max(overlap, -clear)
                if obstacles[k, 3] > 0:
                    gap = min(gap, max(clear, 0.0))
            # What lies further ahead can still be dodged later.
            overlap = max(overlap - 0.012 * look, 0.0)
            if walled:
                overlap += 2 * max(_outside(worm, px, py) + 0.15, 0.0)
            cost += (_OVERLAP_COST * overlap * overlap + _GAP_COST * pull * gap) / (1 + look)
        if cost < least:
            chosen, least = curvature, cost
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
    """Move W worms through every tick, and note their postures at T moments.

    Parameters
    ----------
    radius
        (W, 49) half widths, in the unit of the lengths.
    intent
        (W, ticks, 7), with travel in segments. A negative room lets a worm crawl over others.
    track
        (W, RING, 3) with the first, straight bodies laid in.
    frame_tick
        (T,) rising moments, in ticks.
    obstacles
        (49 W, 4) to work in: x, y, clearance and appeal of what a tip could run into.
    angles, centres
        (W, T, 48) headings of the segments, head first, and (W, T, 2) means of the midlines.
    """
    frame = 0
    for tick in range(intent.shape[1] - 1):
        placed, placing = tick >= WARM_UP_TICKS, tick == WARM_UP_TICKS - 1
        last_frame = frame
        while last_frame < len(frame_tick) and frame_tick[last_frame] < tick + 1:
            last_frame += 1
        for w in range(len(worms)):
            worm, want, own = worms[w], intent[w, tick + 1], track[w]
            length, before, after = worm[LENGTH], intent[w, tick, TRAVEL], want[TRAVEL]
            head, sign = math.floor(before), 1 if after > before else -1
            # Slip carries the whole track back along the line from head to tail.
            lost = -worm[SLIP] * (after - before) / SEGMENTS
            shift_x = lost * (own[head & _WRAP, 0] - own[(head - SEGMENTS) & _WRAP, 0])
            shift_y = lost * (own[head & _WRAP, 1] - own[(head - SEGMENTS) & _WRAP, 1])

            for laid in range(abs(math.floor(after) - head)):
                tip = head + 1 + laid if sign > 0 else head - SEGMENTS - laid
                x, y = own[tip & _WRAP, 0], own[tip & _WRAP, 1]
                segment = tip - 1 if sign > 0 else tip
                heading = own[segment & _WRAP, 2]
                previous = (heading - own[(segment - sign) & _WRAP, 2]) * SEGMENTS
                facing = heading if sign > 0 else heading + math.pi
                wave_number = 2 * math.pi / worm[WAVELENGTH]
                phase = wave_number * (tip - sign / 2) / SEGMENTS
                swing = want[AMPLITUDE] * (1 - want[TURNING])
                course = facing - swing * math.sin(phase)
                ahead_x, ahead_y = math.cos(course) * length, math.sin(course) * length
                wave = swing * wave_number * math.cos(wave_number * tip / SEGMENTS)

                # A plain 0 would make Numba compile the search twice, once for that literal.
                found, steer = np.int64(0), 0.0
                for back in range(16, SEGMENTS if want[HUGGING] >= 0 else 0):
                    node = (tip - sign * back) & _WRAP
                    obstacles[found, 0], obstacles[found, 1] = own[node, 0], own[node, 1]
                    # The widest two points of the body that will pass these two places at once.
                    widest = radius[w, max(SEGMENTS - back - 3, 0) // 2]
                    obstacles[found, 2] = 2 * _SQUEEZE * widest
                    obstacles[found, 3] = want[HUGGING] if back >= 22 else 0.0
                    found += 1
                look_x, look_y = x + 0.6 * ahead_x, y + 0.6 * ahead_y
                depth = _outside(worm, look_x, look_y)
                if placed and depth > -0.25:
                    aside = _outside(worm, look_x - 0.1 * ahead_y, look_y + 0.1 * ahead_x)
                    steer = 12 * (depth + 0.25) * (1 if aside < depth else -1)
                for other in range(len(worms) if placed and want[ROOM] >= 0 else 0):
                    nose = math.floor(intent[other, tick, TRAVEL])
                    dx = track[other, (nose - SEGMENTS // 2) & _WRAP, 0] - x
                    dy = track[other, (nose - SEGMENTS // 2) & _WRAP, 1] - y
                    near = 1.5 - math.sqrt(dx * dx + dy * dy) / length
                    if other == w or near < 0 or _outside(worm, x + dx, y + dy) > 0:
                        continue
                    if want[ROOM] > 0 and depth < -0.25 and dx * ahead_x + dy * ahead_y > 0:
                        steer += 4 * near * (1 if ahead_x * dy < ahead_y * dx else -1)
                    for point in range(POINTS):
                        node = (nose - point) & _WRAP
                        both = radius[w, SEGMENTS // 2] + radius[other, point]
                        obstacles[found, 0] = track[other, node, 0]
                        obstacles[found, 1] = track[other, node, 1]
                        obstacles[found, 2] = _SQUEEZE * both + want[ROOM] * length
                        obstacles[found, 3] = want[CLINGING]
                        found += 1
                steer = min(max(steer, -_HARDEST_STEERING), _HARDEST_STEERING)
                wanted = sign * (wave + want[BEND]) + steer * (1 - want[TURNING])
                pull = max(want[HUGGING], want[CLINGING])
                inward = math.copysign(want[TURNING], sign * want[BEND])
                curvature = _cheapest_curvature(
                    worm, obstacles, found, placed, x, y, facing, wanted, previous, pull, inward
                )
                heading += curvature / SEGMENTS
                own[(segment + sign) & _WRAP, 2] = heading
                own[(tip + sign) & _WRAP, 0] = x + sign * math.cos(heading) * length / SEGMENTS
                own[(tip + sign) & _WRAP, 1] = y + sign * math.sin(heading) * length / SEGMENTS

            # The warm-up ends by measuring the body once, to carry it to its starting place.
            for moment in range(frame, frame + 1 if placing else last_frame):
                share = 1.0 if placing else frame_tick[moment] - tick
                travel = before + share * (after - before)
                nose = math.floor(travel)
                part, mean_x, mean_y = travel - nose, 0.0, 0.0
                for point in range(POINTS):
                    node, onward = (nose - point) & _WRAP, (nose - point + 1) & _WRAP
                    mean_x += (own[node, 0] + part * (own[onward, 0] - own[node, 0])) / POINTS
                    mean_y += (own[node, 1] + part * (own[onward, 1] - own[node, 1])) / POINTS
                    if point > 0:
                        turn = own[onward, 2] - own[node, 2]
                        angles[w, moment, point - 1] = own[node, 2] + part * turn
                centres[w, moment, 0] = mean_x + share * shift_x
                centres[w, moment, 1] = mean_y + share * shift_y
                if placing:
                    shift_x, shift_y = worm[X] - mean_x, worm[Y] - mean_y
            for node in range(RING):
                own[node, 0] += shift_x
                own[node, 1] += shift_y
        frame = last_frame
