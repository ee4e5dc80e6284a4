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
TRAVEL, AMPLITUDE, BEND, TURNING, CROSSING, SHYNESS, CLINGING = range(7)
# Columns of `worms`. The arena is a box with rounded corners.
LENGTH, WAVELENGTH, SLIP, X, Y, ARENA_X, ARENA_Y, HALF_WIDTH, HALF_HEIGHT, CORNER = range(10)

_WRAP = RING - 1
_TIGHTEST = 17.0
_LOOK_STEP = 0.04
# Soft bodies that are pressed together overlap a little.
_SQUEEZE = 0.88


@kernel
def _outside(worm: np.ndarray, x: float, y: float) -> float:
    """Return how far a point is beyond the arena's wall, in body lengths; negative inside."""
    dx = max(abs(x - worm[ARENA_X]) - worm[HALF_WIDTH] + worm[CORNER], 0.0)
    dy = max(abs(y - worm[ARENA_Y]) - worm[HALF_HEIGHT] + worm[CORNER], 0.0)
    return (math.sqrt(dx * dx + dy * dy) - worm[CORNER]) / worm[LENGTH]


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
        (W, ticks, 7), with travel in segments. Shyness is the room left to other worms, in body
        lengths; a worm with a negative one crawls over them.
    track
        (W, RING, 3) with the first, straight bodies laid in.
    frame_tick
        (T,) rising moments, in ticks.
    obstacles
        (49 W, 4) room to work in.
    angles, centres
        (W, T, 48) headings of the segments, head first, and (W, T, 2) means of the midlines.
    """
    count, frame = len(worms), 0
    for tick in range(intent.shape[1] - 1):
        placed = tick >= WARM_UP_TICKS
        last_frame = frame
        while last_frame < len(frame_tick) and frame_tick[last_frame] < tick + 1:
            last_frame += 1
        for w in range(count):
            worm, want, own = worms[w], intent[w, tick + 1], track[w]
            length = worm[LENGTH]
            before, after = intent[w, tick, TRAVEL], want[TRAVEL]
            head = math.floor(before)
            chord_x = own[head & _WRAP, 0] - own[(head - SEGMENTS) & _WRAP, 0]
            chord_y = own[head & _WRAP, 1] - own[(head - SEGMENTS) & _WRAP, 1]
            sign = 1 if after > before else -1
            for laid in range(abs(math.floor(after) - head)):
                tip = head + 1 + laid if sign > 0 else head - SEGMENTS - laid
                x, y = own[tip & _WRAP, 0], own[tip & _WRAP, 1]
                segment = tip - 1 if sign > 0 else tip
                heading = own[segment & _WRAP, 2]
                previous = (heading - own[(segment - sign) & _WRAP, 2]) * SEGMENTS
                facing = heading if sign > 0 else heading + math.pi

                wave_number = 2 * math.pi / worm[WAVELENGTH]
                phase = wave_number * tip / SEGMENTS
                swing = want[AMPLITUDE] * (1 - want[TURNING])
                wanted = sign * (swing * wave_number * math.cos(phase) + want[BEND])
                course = facing - swing * math.sin(phase)
                ahead_x, ahead_y = math.cos(course) * length, math.sin(course) * length

                # What the tip could run into: x, y, the clearance, and whether to cling to it.
                found = 0
                if want[CROSSING] == 0:
                    for back in range(16, SEGMENTS):
                        node = (tip - sign * back) & _WRAP
                        # The widest two points of the body that will pass these two places.
                        room = 2 * _SQUEEZE * radius[w, max(SEGMENTS - back - 3, 0) // 2]
                        obstacles[found, 0], obstacles[found, 1] = own[node, 0], own[node, 1]
                        obstacles[found, 2], obstacles[found, 3] = room, 0.0
                        found += 1
                steer = 0.0
                if placed:
                    look_x, look_y = x + 0.6 * ahead_x, y + 0.6 * ahead_y
                    depth = _outside(worm, look_x, look_y)
                    if depth > -0.25:
                        left = _outside(worm, look_x - 0.1 * ahead_y, look_y + 0.1 * ahead_x)
                        steer = min(12 * (depth + 0.25), 5.0) * (1 if left < depth else -1)
                    for other in range(count if want[SHYNESS] >= 0 else 0):
                        nose = math.floor(intent[other, tick, TRAVEL])
                        dx = track[other, (nose - SEGMENTS // 2) & _WRAP, 0] - x
                        dy = track[other, (nose - SEGMENTS // 2) & _WRAP, 1] - y
                        near = 1.5 - math.sqrt(dx * dx + dy * dy) / length
                        if other == w or near < 0 or worms[other, ARENA_X] != worm[ARENA_X]:
                            continue
                        if want[SHYNESS] > 0 and dx * ahead_x + dy * ahead_y > 0:
                            steer += 4 * near * (1 if ahead_x * dy < ahead_y * dx else -1)
                        for point in range(POINTS):
                            node = (nose - point) & _WRAP
                            room = _SQUEEZE * (radius[w, SEGMENTS // 2] + radius[other, point])
                            obstacles[found, 0] = track[other, node, 0]
                            obstacles[found, 1] = track[other, node, 1]
                            obstacles[found, 2] = room + want[SHYNESS] * length
                            obstacles[found, 3] = want[CLINGING]
                            found += 1
                wanted += min(max(steer, -5.0), 5.0) * (1 - want[TURNING])

                # Try arcs on either side of the wanted one, and keep the one that costs least.
                chosen, least = 0.0, math.inf
                for trial in range(41):
                    change = (trial + 1) // 2 * (1.0 if trial % 2 else -1.0)
                    curvature = min(max(wanted + change, -_TIGHTEST), _TIGHTEST)
                    cost = change * change + 8 * max(abs(curvature - previous) - 3.5, 0.0) ** 2
                    px, py = x, y
                    for look in range(4):
                        if cost >= least:
                            break
                        towards = facing + curvature * _LOOK_STEP * (look + 0.75)
                        px += math.cos(towards) * _LOOK_STEP * length
                        py += math.sin(towards) * _LOOK_STEP * length
                        gap, clinging = 0.15 * length, 0.0
                        for k in range(found):
                            dx, dy = obstacles[k, 0] - px, obstacles[k, 1] - py
                            clear = math.sqrt(dx * dx + dy * dy) - obstacles[k, 2]
                            if clear < gap:
                                gap, clinging = clear, obstacles[k, 3]
                        miss = want[CLINGING] * 0.15 if clinging == 0 else clinging * gap / length
                        pressed = -gap / length
                        if placed:
                            pressed = max(pressed, _outside(worm, px, py) + 0.08)
                        cost += (6e5 * max(pressed, 0.0) ** 2 + 4e3 * max(miss, 0.0)) / (1 + look)
                    if cost < least:
                        chosen, least = curvature, cost
                heading += chosen / SEGMENTS
                own[(segment + sign) & _WRAP, 2] = heading
                own[(tip + sign) & _WRAP, 0] = x + sign * math.cos(heading) * length / SEGMENTS
                own[(tip + sign) & _WRAP, 1] = y + sign * math.sin(heading) * length / SEGMENTS

            lost = -worm[SLIP] * (after - before) / SEGMENTS
            shift_x, shift_y = lost * chord_x, lost * chord_y
            placing = tick == WARM_UP_TICKS - 1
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
