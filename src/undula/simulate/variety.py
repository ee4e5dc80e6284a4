"""Worms with a wide variety of bodies and behaviour, for training and testing."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.posture.angles import as_complex
from undula.simulate.motion import Motion, Role
from undula.simulate.rig import Rig
from undula.simulate.scenarios import Sampler, random_crawler, random_optics, random_swimmer
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import Strain

_ALONG = (np.arange(POINTS - 1) + 0.5) / (POINTS - 1)
_MODES = np.arange(1, 9)[:, None]
_SHAPES = np.cos(np.pi * _MODES * _ALONG) / np.maximum(_MODES / 2, 1)
_FINE_FPS = 24
_MAX_BEND_RAD = 0.38


def midlines_from(angles: np.ndarray) -> np.ndarray:
    """Return centred midlines (T, n + 1, 2) of unit length, from their segments' directions."""
    steps = np.stack([np.cos(angles), np.sin(angles)], axis=-1) / angles.shape[1]
    points = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
    return points - points.mean(axis=1, keepdims=True)


def propelled(angles: np.ndarray, drag_ratio: float) -> np.ndarray:
    """Return the midlines (T, n + 1, 2), of unit length, that these changes of shape propel.

    By resistive force theory, the body moves and turns so as to minimise the work against drag.
    Drag is `drag_ratio` times greater across the body than along it: under 2 in water, and far
    more on agar.
    """
    angles = angles - angles.mean(axis=1, keepdims=True)
    points = as_complex(midlines_from(angles))
    middles = (points[:, 1:] + points[:, :-1]) / 2
    halfway, facing = (middles[1:] + middles[:-1]) / 2, np.exp(-0.5j * (angles[1:] + angles[:-1]))
    # How each segment moves along and across itself: by two shifts, a turn, and the bending.
    motions = np.broadcast_arrays(1, 1j, 1j * halfway, np.diff(middles, axis=0))
    moves = facing[..., None] * np.stack(motions, axis=-1)
    along, across = moves.real.copy(), moves.imag.copy()
    work = along.mT @ along + drag_ratio * across.mT @ across
    steps = np.linalg.solve(work[:, :3, :3], -work[:, :3, 3:])[..., 0]
    x, y, turn = np.pad(steps.T, ((0, 0), (1, 0)))
    heading = np.cumsum(turn)
    centre = np.cumsum((x + 1j * y) * np.exp(1j * (heading - turn / 2)))
    points = centre[:, None] + points * np.exp(1j * heading)[:, None]
    return np.stack([points.real, points.imag], axis=-1)


class Replay(Simulation):
    """One worm with given midlines (T, 49, 2), in body lengths from the centre of the image."""

    def __init__(self, midline: np.ndarray, strain: Strain, rig: Rig, *, seed: int) -> None:
        super().__init__([Role(strain=strain)], rig, duration_s=len(midline) / rig.fps, seed=seed)
        self._given = midline

    @cached_property
    def _motion(self) -> Motion:
        # Only the length and the widths of the simulated worm are used.
        own = Simulation(self.roles, self.rig, duration_s=1, seed=self.seed)._motion
        midline = self._given * own.behaviour[0].worm.length_um
        midline += np.array(self.rig.size_px) * self.um_per_px / 2
        return Motion(midline[None].astype(np.float32), own.width, [])


class Irregular(Simulation):
    """One worm whose body deviates from the simulator's regular wave.

    A crawler's track is uneven by about `meander_rad`, and the body follows it, as on agar. The
    body also bends independently of its track, by about `flex_rad`.
    """

    def __init__(
        self,
        strain: Strain,
        rig: Rig,
        *,
        meander_rad: float,
        flex_rad: float,
        duration_s: float,
        seed: int,
    ) -> None:
        super().__init__([Role(strain=strain)], rig, duration_s=duration_s, seed=seed)
        self._meander_rad = meander_rad if strain.gait == "crawl" else 0.0
        self._flex_rad = flex_rad

    @cached_property
    def _motion(self) -> Motion:
        clean = Simulation(self.roles, self.rig, duration_s=self.duration_s, seed=self.seed)._motion
        behaviour, midline = clean.behaviour[0], clean.midline[0]
        length, random = behaviour.worm.length_um, np.random.default_rng([self.seed, 8])
        # The body flexes as the worm travels, and only slowly while it rests.
        progress = np.cumsum(abs(behaviour.speed_um_s) / length + 0.02) / self.fps
        sizes = np.stack(_smooth_noise(progress, 0.2, len(_SHAPES), random), axis=1)

        direction = np.sign(behaviour.speed_um_s)
        pace = direction * behaviour.frequency_hz * behaviour.worm.wavelength / self.fps
        position = (np.cumsum(pace) - pace / 2)[:, None] - _ALONG
        position_from_0 = position - position.min()
        uneven = sum(_smooth_noise(position_from_0, size, 1, random)[0] for size in (0.08, 0.3))
        before = np.angle(np.diff(as_complex(midline)))
        angles = before + 0.7 * self._meander_rad * uneven
        aside = (np.exp(1j * before) - np.exp(1j * angles)).mean(axis=1) * pace
        aside = (np.cumsum(aside) - aside / 2) * length * (1 - behaviour.worm.slip)
        centre = midline.mean(axis=1) + np.column_stack([aside.real, aside.imag])
        deviated = midlines_from(angles + 0.8 * self._flex_rad * sizes @ _SHAPES) * length
        return replace(clean, midline=(deviated + centre[:, None])[None].astype(np.float32))


def _smooth_noise(
    at: np.ndarray, size: float, count: int, random: np.random.Generator
) -> list[np.ndarray]:
    """Return `count` random functions, of deviation 1 and smoothed over `size`, at `at` >= 0."""
    at = at / size * 4
    noise = random.standard_normal((count, int(at.max()) + 42)).T.copy()
    smooth = cv2.GaussianBlur(noise, (1, 0), 1e-3, sigmaY=4) * 3.8
    return [np.interp(at + 20, range(len(smooth)), row) for row in smooth.T]


def close_up(strain: Strain, *, fps: float, seed: int) -> Rig:
    """Draw a rig that follows one worm, with random polarity, light, blur, noise and debris."""
    draw = Sampler(seed, 20)
    length_px = draw.log_uniform(28, 130)
    side = 2 * round(max(0.9 * length_px, 32))
    return replace(random_optics(draw, strain, length_px, (side, side)), fps=fps, camera="follow")


def _random_strain(draw: Sampler) -> Strain:
    strain = random_crawler(draw)
    strain = replace(
        strain,
        width_um=strain.length_um * draw.log_uniform(0.045, 0.135),
        backward=draw.chance(0.03),
        frequency_hz=draw.log_uniform(0.06, 0.25)
        if draw.chance(0.2)
        else draw.log_uniform(0.2, 0.9),
        wavelength=draw.log_uniform(0.48, 1.15),
        amplitude_rad=draw.uniform(0.3, 1.25),
        slip=draw.log_uniform(0.02, 0.45),
        reversals_per_min=draw.log_uniform(1, 14),
        omegas_per_min=draw.log_uniform(0.5, 6),
        deltas_per_min=draw.log_uniform(0.1, 3),
        coils_per_min=draw.sometimes(0.25, 1, 12),
        pauses_per_min=draw.log_uniform(0.5, 8),
        reversal_s=draw.log_uniform(1.2, 6),
        pause_s=draw.log_uniform(1.5, 8),
        foraging_rad=draw.uniform(0.1, 0.8),
        wander=draw.log_uniform(0.3, 2),
        unsteadiness=draw.uniform(0.08, 0.35),
    )
    if draw.chance(0.07):
        return replace(random_swimmer(draw, strain), frequency_hz=draw.uniform(0.6, 2.5))
    return replace(strain, gait="paralysed") if draw.chance(0.02) else strain


def any_worm(seed: int, *, fps: float, duration_s: float) -> Simulation:
    """Draw one animal from a far wider range of bodies and behaviour than one strain has."""
    draw = Sampler(seed, 21)
    strain = _random_strain(draw)
    rig, deviation_rad = close_up(strain, fps=fps, seed=seed), draw.log_uniform(0.04, 0.3)
    return Irregular(
        strain,
        rig,
        meander_rad=deviation_rad,
        flex_rad=deviation_rad / 5,
        duration_s=duration_s,
        seed=draw.seed(),
    )


def any_ends(
    seed: int,
    *,
    length_px: float,
    fps: float,
    duration_s: float,
    behaviour: Mapping[str, Any] | None = None,
) -> Simulation:
    """Draw three worms whose heads and tails differ in any of the ways that real ones do.

    `behaviour` replaces fields of their strain, such as ``backward`` or ``gait``.
    """
    draw = Sampler(seed, 23)
    strain = random_crawler(draw)
    if draw.chance(0.15) and not behaviour:
        strain = random_swimmer(draw, strain)
    strains = [
        replace(
            strain,
            head_taper=draw.uniform(0.18, 0.38),
            tail_taper=draw.uniform(0.16, 0.42),
            whip=draw.sometimes(0.6, 0.02, 0.08),
            **(behaviour or {}),
        )
        for _ in range(3)
    ]
    side = 2 * round(max(1.6 * length_px, 60))
    rig = random_optics(draw, strain, length_px, (side, side))
    rig = replace(
        rig,
        fps=fps,
        mottling=draw.uniform(0, 0.15),
        blur_px=max(rig.blur_px, length_px * draw.sometimes(0.3, 0.005, 0.025)),
    )
    return simulate(strains, rig, worms=3, duration_s=duration_s, seed=draw.seed())


def unruly_worm(seed: int, *, fps: float, duration_s: float) -> Simulation:
    """Draw an animal that hesitates, rocks, writhes and swings its head, at any speed.

    It has no true states. Its path follows from its shapes, by `propelled`.
    """
    draw = Sampler(seed, 22)
    strain = _random_strain(draw)
    if draw.chance(0.15):
        strain = replace(random_swimmer(draw, strain), wavelength=draw.log_uniform(0.8, 2.2))
    rig, swims = close_up(strain, fps=fps, seed=seed), strain.gait == "swim"
    every = math.ceil(_FINE_FPS / fps)
    time_s = np.arange(round(duration_s * fps) * every) / (fps * every)

    def noise(size_s: float, count: int = 1) -> np.ndarray:
        return np.stack(_smooth_noise(time_s, size_s, count, draw.random), axis=1)

    # A time-lapse, or a wrong frame rate, makes a crawler as fast as a swimmer.
    tempo = draw.uniform(1, 3) / max(strain.frequency_hz, 0.4) if draw.chance(0.15) else 1
    unsteadiness = draw.log_uniform(0.05, 0.3 if swims else 0.9)
    pace = np.exp(unsteadiness * noise(draw.log_uniform(0.2, 1.5))[:, 0])
    own_s = np.cumsum(pace / pace.mean()) * (1 if swims else tempo) / (fps * every)
    own_s += draw.sometimes(0 if swims else 0.3, 0.1, 1) * noise(draw.log_uniform(0.4, 1.5))[:, 0]
    own_s -= own_s.min()
    steady = Irregular(
        strain,
        replace(rig, fps=_FINE_FPS),
        meander_rad=draw.log_uniform(0.05, 0.6),
        flex_rad=draw.log_uniform(0.01, 0.15),
        duration_s=own_s.max() + 1,
        seed=draw.seed(),
    )
    angles = np.unwrap(np.angle(np.diff(as_complex(steady._motion.midline[0]))))
    bends, (before, fraction) = np.diff(angles), np.divmod(own_s * _FINE_FPS, 1)
    first, second = bends[before.astype(int)], bends[before.astype(int) + 1]
    bends = first + fraction[:, None] * (second - first)

    sizes = noise(draw.log_uniform(0.15, 1.2), len(_SHAPES)) * np.exp(0.6 * noise(1.5))
    sizes = draw.log_uniform(0.02, 0.3) * (sizes + 0.5 * draw.random.standard_normal(len(_SHAPES)))
    head = np.clip(1 - _ALONG / draw.uniform(0.15, 0.45), 0, 1) ** 1.5
    head_swing = draw.log_uniform(0.05, 0.6) * noise(draw.log_uniform(0.1, 0.5))
    bends += np.diff(sizes @ _SHAPES + head_swing * head)
    angles = np.pad(bends.clip(-_MAX_BEND_RAD, _MAX_BEND_RAD).cumsum(axis=1), ((0, 0), (1, 0)))
    drag_ratio = draw.log_uniform(1.3, 4) if swims else draw.log_uniform(5, 200)
    midline = propelled(angles, drag_ratio)[::every]
    heading = draw.uniform(0, 2 * math.pi)
    cos, sin = math.cos(heading), math.sin(heading)
    return Replay(midline @ [[cos, sin], [-sin, cos]], strain, rig, seed=seed)


def aged(strain: Strain, day: float) -> Strain:
    """Return a simple model of ageing over 20 days: slower, with fewer turns and more pauses."""
    vigour = 1 / (1 + (day / 9) ** 3)
    return replace(
        strain,
        frequency_hz=strain.frequency_hz * max(vigour, 0.05),
        amplitude_rad=strain.amplitude_rad * (0.6 + 0.4 * vigour),
        reversals_per_min=strain.reversals_per_min * vigour,
        omegas_per_min=strain.omegas_per_min * vigour**2,
        deltas_per_min=strain.deltas_per_min * vigour**2,
        pauses_per_min=strain.pauses_per_min / vigour**0.7,
        pause_s=strain.pause_s / vigour**0.7,
        foraging_rad=strain.foraging_rad * (0.3 + 0.7 * vigour),
    )
