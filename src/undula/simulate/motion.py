"""From strains and starting positions to midlines on the plate, in micrometres.

A worm slides along the track that its leading end lays down. The track is a ring buffer of nodes,
one body segment apart, each with x, y and the heading towards the head. The leading end follows
the worm's wave and its turns, and steers away from walls and bodies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.model.track import POINTS
from undula.posture.kernel import kernel
from undula.simulate.anatomy import width_profile
from undula.simulate.layout import Box
from undula.simulate.schedule import (
    TICK_S,
    WARM_UP_TICKS,
    Event,
    Schedule,
    Script,
    SmoothNoise,
    plan,
)
from undula.simulate.strain import Pulses, Strain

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
_ALONG = (np.arange(SEGMENTS) + 0.5) / SEGMENTS


@dataclass(frozen=True, kw_only=True)
class Role:
    """The settings of one worm in a recording.

    Parameters
    ----------
    strain
        The strain from which the animal is drawn.
    start_px, heading_rad
        Where the middle of the worm starts and where its head points; drawn at random if None.
    script
        Events to perform besides the spontaneous ones, as (seconds, kind). An event waits until
        the previous one has ended, and a turn until the head swings to its side.
    room
        The distance that it tries to keep from other worms, in body lengths. With 0 it slides
        along those it meets, and with None it crawls over them.
    clings_s
        Start and end of a time in which it presses itself against any worm that it meets.
    """

    strain: Strain
    start_px: tuple[float, float] | None = None
    heading_rad: float | None = None
    script: Script = ()
    room: float | None = 0.12
    clings_s: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Behaviour:
    """The true behaviour of one worm over T frames.

    Attributes
    ----------
    worm
        The animal's own length, width, frequency and so on.
    state
        (T,) "forward", "backward", "pause", "omega", "delta", "coil", "swim" or "paralysed".
    speed_um_s
        (T,) speed of the body's centre on the plate; negative tail first.
    frequency_hz, wavelength
        (T,) of the body wave; the wavelength is in body lengths, and NaN in a turn or coil.
    """

    worm: Strain
    state: np.ndarray
    speed_um_s: np.ndarray
    frequency_hz: np.ndarray
    wavelength: np.ndarray
    events: list[Event]


@dataclass(frozen=True, eq=False)
class Motion:
    """Midlines (W, T, 49, 2) and widths (W, 49) of W worms, in micrometres on the plate."""

    midline: np.ndarray
    width: np.ndarray
    behaviour: list[Behaviour]


def _intent(role: Role, worm: Strain, schedule: Schedule) -> np.ndarray:
    """Return the columns that `crawl` reads. A swimmer's track has no wave."""
    swims = worm.gait == "swim"
    start_s, end_s = role.clings_s
    clinging = (schedule.time_s >= start_s) & (schedule.time_s < end_s)
    room = -1.0 if role.room is None else role.room * (2 if swims else 1)
    columns = [
        schedule.travel * SEGMENTS,
        np.where(swims, 0, schedule.amplitude),
        schedule.bend,
        schedule.turning,
        schedule.self_attraction,
        np.where(clinging, 0, room),
        clinging,
    ]
    return np.stack(columns, axis=-1)


def _straight_track(worm: Strain, intent: np.ndarray, heading_rad: float) -> np.ndarray:
    """Return an initial track from which the worm sets off towards `heading_rad`, on average."""
    travel, amplitude = intent[0, :2]
    lead = math.floor(travel) + (0.5 - SEGMENTS if worm.backward else 0.5)
    heading = heading_rad + amplitude * math.sin(2 * math.pi * lead / SEGMENTS / worm.wavelength)
    nodes = math.floor(travel) + np.arange(-SEGMENTS - 2, 3)
    along = nodes * worm.length_um / SEGMENTS
    track = np.zeros((RING, 3))
    track[nodes % RING, :2] = np.outer(along, (math.cos(heading), math.sin(heading)))
    track[:, 2] = heading
    return track


def _flexing(
    worm: Strain, schedule: Schedule, time_s: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return the angles (T, 48) by which the body deviates from its track."""
    nose, tail, arch, twist = (SmoothNoise(random, period)(time_s) for period in (1.1, 3, 5, 3))
    if worm.gait == "paralysed":
        return np.zeros((len(time_s), SEGMENTS))
    swims = worm.gait == "swim"
    flexibility = worm.unsteadiness * (1.3 if swims else 0.3)
    angles = (
        np.outer(nose, 0.7 * worm.foraging_rad * np.clip(1 - _ALONG / 0.2, 0, 1) ** 1.5)
        + np.outer(tail, worm.unsteadiness * np.clip(_ALONG / 0.2 - 4, 0, 1) ** 1.5)
        + np.outer(arch, flexibility * np.cos(math.pi * _ALONG))
    )
    if not swims:
        angles += np.outer(twist, flexibility * np.cos(3 * math.pi * _ALONG))
    else:
        beats = worm.frequency_hz * np.interp(time_s, schedule.time_s, schedule.own_time_s)
        phase = (-1 if worm.backward else 1) * beats[:, None] - _ALONG / worm.wavelength
        stroke = np.sin(2 * math.pi * (phase + random.random()))
        stroke *= np.interp(time_s, schedule.time_s, schedule.amplitude)[:, None]
        # A swimmer does not follow a track, and a stroke hardly rotates its body.
        angles += stroke - 0.8 * stroke.mean(axis=1, keepdims=True)
    return angles


def _behaviour(
    worm: Strain, schedule: Schedule, time_s: np.ndarray, track_angles: np.ndarray
) -> Behaviour:
    def rate(values: np.ndarray) -> np.ndarray:
        moving = slice(WARM_UP_TICKS, None)
        return np.interp(time_s, schedule.time_s[moving], np.gradient(values[moving], TICK_S))

    pace = rate(schedule.travel)
    straightness = np.hypot(np.cos(track_angles).mean(axis=1), np.sin(track_angles).mean(axis=1))
    speed = pace * straightness * worm.length_um
    run, reverse = ("backward", "forward") if worm.backward else ("forward", "backward")
    state = np.full(len(time_s), run if worm.gait == "crawl" else worm.gait, "U9")
    for event in schedule.events:
        during = slice(*np.searchsorted(time_s, (event.start_s, event.end_s)))
        state[during] = reverse if event.kind == "reversal" else event.kind
    if worm.gait == "swim":
        frequency = worm.frequency_hz * rate(schedule.own_time_s)
    else:
        frequency, speed = abs(pace) / worm.wavelength, speed * (1 - worm.slip)
    wavelength = np.where(np.isin(state, ("omega", "delta", "coil")), np.nan, worm.wavelength)
    return Behaviour(worm, state, speed, frequency, wavelength, schedule.events)


def move(
    roles: Sequence[Role],
    arenas: Sequence[Box],
    starts_um: np.ndarray,
    time_s: np.ndarray,
    *,
    duration_s: float,
    seed: int,
    pulses: Pulses = (),
) -> Motion:
    """Move each worm in its arena from `starts_um` (W, 2), and sample the motion at `time_s`."""
    midline = np.empty((len(roles), len(time_s), POINTS, 2), np.float32)
    if not roles:
        return Motion(midline, np.empty((0, POINTS)), [])
    streams = [np.random.default_rng([seed, 1, index]).spawn(3) for index in range(len(roles))]
    worms, schedules, intents, tracks, rows = [], [], [], [], []
    for role, arena, start, (body, events, _) in zip(
        roles, arenas, starts_um, streams, strict=True
    ):
        worm = role.strain.individual(body)
        schedule = plan(worm, duration_s, role.script, events, pulses)
        heading = body.uniform(0, 2 * math.pi) if role.heading_rad is None else role.heading_rad
        worms.append(worm)
        schedules.append(schedule)
        intents.append(_intent(role, worm, schedule))
        tracks.append(_straight_track(worm, intents[-1], heading))
        slip = worm.slip if worm.gait == "crawl" else 0
        if worm.gait == "swim":
            arena = arena.inset(min(0.15 * worm.length_um, arena.corner / 2))
        rows.append([worm.length_um, worm.wavelength, slip, *start, *arena])
    width = np.array([width_profile(worm, s[0]) for worm, s in zip(worms, streams, strict=True)])
    angles = np.empty((len(roles), len(time_s), SEGMENTS))
    centres = np.empty((len(roles), len(time_s), 2))
    crawl(
        np.array(rows, float),
        width / 2,
        np.array(intents),
        np.array(tracks),
        WARM_UP_TICKS + time_s / TICK_S,
        np.empty((POINTS * len(roles), 4)),
        angles,
        centres,
    )
    behaviour = []
    for index, (worm, schedule) in enumerate(zip(worms, schedules, strict=True)):
        flexed = angles[index] + _flexing(worm, schedule, time_s, streams[index][2])
        steps = np.stack([np.cos(flexed), np.sin(flexed)], axis=-1) * (-worm.length_um / SEGMENTS)
        if worm.light:
            activation = worm.light.activation(time_s, pulses)[:, None, None]
            steps *= 1 + (worm.light.length - 1) * activation
        points = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
        midline[index] = points + (centres[index] - points.mean(axis=1))[:, None]
        behaviour.append(_behaviour(worm, schedule, time_s, angles[index]))
    return Motion(midline, width, behaviour)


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
