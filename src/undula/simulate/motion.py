"""From strains and starting positions to midlines on the plate, in micrometres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.model.track import POINTS
from undula.simulate.anatomy import width_profile
from undula.simulate.crawling import RING, SEGMENTS, crawl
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
            steps *= (
                1 + (worm.light.length - 1) * worm.light.activation(time_s, pulses)[:, None, None]
            )
        points = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
        midline[index] = points + (centres[index] - points.mean(axis=1))[:, None]
        behaviour.append(_behaviour(worm, schedule, time_s, angles[index]))
    return Motion(midline, width, behaviour)
