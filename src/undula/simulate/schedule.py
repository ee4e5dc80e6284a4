"""The schedule of one worm's behaviour, on a fixed time grid that is independent of frame rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from undula.simulate.strain import Pulses, Strain

TICK_S = 0.05
WARM_UP_TICKS = 60
"""Ticks before time zero, in which the worm moves into its first posture."""

EventKind = Literal["reversal", "omega", "delta", "coil", "pause"]
Script = Sequence[tuple[float, EventKind]]

_WARM_UP_LENGTHS = 1.2
# Ranges of a turn's curvature (radians per body length) and of its whole angle (radians).
_TURNS = {"omega": ((9.5, 12.5), (4.05, 4.45)), "delta": ((9.0, 12.5), (5.0, 5.7))}
_TURN_RAMP = 0.1
_OVERTONES = np.geomspace(0.5, 2, 4)


@dataclass(frozen=True)
class Event:
    """One thing that a worm did. It may end after the recording does."""

    kind: EventKind
    start_s: float
    end_s: float


class SmoothNoise:
    """A smooth random function of time, with mean 0 and standard deviation 1."""

    def __init__(self, random: np.random.Generator, period_s: float) -> None:
        self._rates = 2 * math.pi / period_s * _OVERTONES * random.uniform(0.8, 1.2, 4)
        self._phases = random.uniform(0, 2 * math.pi, 4)

    def __call__(self, time_s: np.ndarray) -> np.ndarray:
        return np.sin(time_s[:, None] * self._rates + self._phases).sum(axis=1) / math.sqrt(2)


@dataclass(frozen=True, eq=False)
class Schedule:
    """One worm's intended motion at every tick, including the warm-up.

    Attributes
    ----------
    travel
        Where the head is along the worm's own track, in body lengths.
    amplitude
        The amplitude of the wave in the track, in radians.
    bend, turning
        Curvature to add to the wave, and the fraction of the wave that a turn has replaced.
    hugging
        How strongly the leading end is drawn to its own body; -1 while it may crawl over it.
    own_time_s
        The worm's clock, which runs fast or slow with its pace.
    """

    time_s: np.ndarray
    own_time_s: np.ndarray
    travel: np.ndarray
    amplitude: np.ndarray
    bend: np.ndarray
    turning: np.ndarray
    self_attraction: np.ndarray
    events: list[Event]


@dataclass(frozen=True)
class _Turn:
    """A part of the track that curls to one `side`, ending with a `radius` in body lengths.

    With a `pitch` it is a spiral, which winds inwards by that much in a full circle.
    """

    side: int
    radius: float
    pitch: float
    arc: float
    crosses: bool
    start: float = 0.0
    start_s: float = -math.inf
    end_s: float = math.inf


class _Planner:
    """Joins bouts into a piecewise linear curve of distance against the worm's own time."""

    def __init__(self, worm: Strain, random: np.random.Generator) -> None:
        self.worm, self.random = worm, random
        self.direction = -1 if worm.backward else 1
        self.pace = worm.frequency_hz * worm.wavelength
        if worm.gait != "crawl":
            self.pace = worm.speed_um_s / worm.length_um
        self.times, self.travel = [0.0], [random.uniform(0, worm.wavelength)]
        self.side = random.choice((-1, 1))
        self.events: list[Event] = []
        self.turns: list[_Turn] = []

    def move(self, duration_s: float, pace: float) -> None:
        self.times.append(self.times[-1] + duration_s)
        self.travel.append(self.travel[-1] + self.direction * self.pace * pace * duration_s)

    def random_duration(self, mean_s: float) -> float:
        return mean_s * (0.4 + self.random.gamma(3, 0.2))

    def perform(self, kind: EventKind) -> None:
        if kind in ("omega", "delta", "coil"):
            self.turn(kind)
            return
        start_s = self.times[-1]
        if kind == "reversal":
            self.move(self.random_duration(self.worm.reversal_s), -1)
        else:
            self.move(self.random_duration(self.worm.pause_s), 0)
        self.events.append(Event(kind, start_s, self.times[-1]))

    def shape(self, kind: EventKind) -> _Turn:
        random, relative_width = self.random, self.worm.width_um / self.worm.length_um
        side = self.side if random.random() < 0.85 else -self.side
        if kind == "coil" and random.random() < 0.6:
            radius = max(random.uniform(0.08, 0.11), 1.1 * relative_width)
            arc = random.uniform(1.0, 1.15)
            return _Turn(side, radius, 0.55 * relative_width, arc, crosses=True)
        # The other coils are turns in which the worm comes to rest.
        like = kind if kind != "coil" else "omega" if random.random() < 0.7 else "delta"
        curvature, angle = (random.uniform(*limits) for limits in _TURNS[like])
        radius = max(1 / curvature, relative_width)  # a stout body cannot bend as tightly
        return _Turn(side, radius, 0.0, angle * radius + _TURN_RAMP, crosses=like == "delta")

    def turn(self, kind: EventKind, *, under_way: bool = False) -> None:
        turn = self.shape(kind)
        closed = turn.arc - _TURN_RAMP if turn.pitch else turn.arc + self.random.uniform(0.1, 0.25)
        if under_way:
            turn = replace(turn, start=self.travel[-1] - self.direction * closed)
        else:
            # A turn continues a swing of the head, so it starts when the wave bends that way.
            phase = (self.travel[-1] - self.worm.backward) / self.worm.wavelength
            wait = (-turn.side / 4 - self.direction * phase) % 1
            self.move(wait / self.worm.frequency_hz, 1)
            turn = replace(turn, start=self.travel[-1], start_s=self.times[-1])
            self.move(closed / self.pace, 1)
        if kind == "coil":
            rest_s = self.random_duration(self.worm.coil_s)
            shuffles = math.ceil(rest_s)
            for _ in range(shuffles):
                behind = self.direction * (turn.start - self.travel[-1]) + closed
                shuffle = behind + self.random.uniform(-0.03, 0.03)
                self.move(rest_s / shuffles, shuffle * shuffles / rest_s / self.pace)
        # The way out of a spiral is backwards, or over the body.
        backs_out = turn.pitch and self.random.random() < 0.5
        if not backs_out:
            self.move((0.6 if turn.pitch else 0.3) / self.pace, 1)
        self.turns.append(replace(turn, end_s=self.times[-1]))
        self.events.append(Event(kind, max(turn.start_s, 0.0), self.times[-1]))
        if backs_out:
            self.move(0.8 / self.pace, -1)
            self.events.append(Event("reversal", *self.times[-2:]))

    def fill(self, duration_s: float, script: Script) -> None:
        worm = self.worm
        if worm.gait != "crawl":
            self.move(duration_s, 1)
            return
        if worm.starts_coiled:
            self.turn("coil", under_way=True)
        # Up to half of the omega turns end a reversal; the total rate stays as asked.
        after_reversal = min(worm.omegas_per_min, worm.reversals_per_min) / 2
        rates: dict[EventKind, float] = {
            "reversal": worm.reversals_per_min,
            "omega": worm.omegas_per_min - after_reversal,
            "delta": worm.deltas_per_min,
            "coil": worm.coils_per_min,
            "pause": worm.pauses_per_min,
        }
        waiting = sorted(script)
        while self.times[-1] < duration_s:
            waits = {
                kind: 60 / rate * self.random.exponential() if rate else math.inf
                for kind, rate in rates.items()
            }
            kind = min(waits, key=waits.__getitem__)
            if waiting and waiting[0][0] <= self.times[-1] + waits[kind]:
                due_s, kind = waiting.pop(0)
                self.move(max(due_s - self.times[-1], 0), 1)
                self.perform(kind)
            elif math.isinf(waits[kind]):
                self.move(duration_s, 1)
            else:
                self.move(waits[kind], 1)
                self.perform(kind)
                if kind == "reversal" and self.random.random() * rates[kind] < after_reversal:
                    self.perform("omega")


def _ramp(fraction: np.ndarray) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(math.pi * np.clip(fraction, 0, 1))


def plan(
    worm: Strain,
    duration_s: float,
    script: Script,
    random: np.random.Generator,
    pulses: Pulses = (),
) -> Schedule:
    """Draw a worm's events and return its schedule. A longer one starts like a shorter one."""
    pace, depth, course = SmoothNoise(random, 5), SmoothNoise(random, 3), SmoothNoise(random, 8)
    time_s = np.arange(-WARM_UP_TICKS, math.ceil(duration_s / TICK_S) + 10) * TICK_S
    clock_rate = np.maximum(1 + worm.unsteadiness * pace(time_s), 0.1)
    if worm.light:
        clock_rate *= 1 + (worm.light.pace - 1) * worm.light.activation(time_s, pulses)
    own_time_s = np.cumsum(clock_rate) * TICK_S
    own_time_s -= own_time_s[WARM_UP_TICKS]
    if worm.light:
        # A separate random stream keeps the worm's other draws the same as without light.
        startled = random.spawn(1)[0].random(len(pulses)) < worm.light.reverses
        onsets = np.interp([start_s for start_s, _ in pulses], time_s, own_time_s)
        script = [*script, *((float(onset), "reversal") for onset in onsets[startled])]
    planner = _Planner(worm, random)
    planner.fill(own_time_s[-1] + TICK_S, script)

    # Worms take about a third of a second to stop or to change direction.
    steps = np.diff(np.interp(own_time_s[WARM_UP_TICKS:], planner.times, planner.travel))
    window = np.hanning(9)
    steps = np.convolve(np.pad(steps, 4, "edge"), window / window.sum(), "valid")
    warm_up = np.linspace(-planner.direction * _WARM_UP_LENGTHS, 0, WARM_UP_TICKS + 1)
    travel = planner.travel[0] + np.concatenate([warm_up, np.cumsum(steps)])

    bend = worm.wander * course(time_s) * (3 if worm.gait == "paralysed" else 1)
    turning, self_attraction = np.zeros((2, len(time_s)))
    for turn in planner.turns:
        during = slice(*np.searchsorted(own_time_s, (turn.start_s, turn.end_s)))
        covered = planner.direction * (travel[during] - turn.start)
        left, begun = turn.arc - covered, _ramp(covered / _TURN_RAMP)
        radius = np.sqrt(turn.radius**2 + turn.pitch * np.maximum(left, 0) / math.pi)
        turning[during] = begun * _ramp(left / _TURN_RAMP)
        bend[during] += turning[during] * planner.direction * turn.side / radius
        if turn.crosses:
            # The head goes straight on until it is clear of the body that it crosses.
            turning[during] = begun * _ramp((left + 0.3) / 0.15)
            self_attraction[during] = np.where(left > (0.05 if turn.pitch else math.inf), 0, -1)
        else:
            closing = _ramp((covered - 3 * turn.radius) / _TURN_RAMP)
            self_attraction[during] = 0.3 * closing * _ramp((left + 0.25) / _TURN_RAMP)
    amplitude = worm.amplitude_rad * np.maximum(1 + worm.unsteadiness * depth(time_s), 0.2)

    def in_real_time(own_s: float) -> float:
        return float(np.interp(own_s, own_time_s, time_s) + max(own_s - own_time_s[-1], 0))

    events = [Event(e.kind, in_real_time(e.start_s), in_real_time(e.end_s)) for e in planner.events]
    events = [event for event in events if event.start_s < duration_s]
    return Schedule(time_s, own_time_s, travel, amplitude, bend, turning, self_attraction, events)
