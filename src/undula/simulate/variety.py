"""Worms of every kind on every kind of rig, for training and testing."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.posture.angles import as_complex
from undula.simulate.motion import Motion, Role
from undula.simulate.rig import Rig
from undula.simulate.scenarios import Dice, random_crawler, random_optics, random_swimmer
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import Strain

_ALONG = (np.arange(POINTS - 1) + 0.5) / (POINTS - 1)
_MODES = np.arange(1, 9)[:, None]
_SHAPES = np.cos(np.pi * _MODES * _ALONG) / np.maximum(_MODES / 2, 1)
_FINE_FPS = 24
_TIGHTEST_RAD = 0.38


def midlines_from(angles: np.ndarray) -> np.ndarray:
    """Return centred midlines (T, n + 1, 2) of unit length, from their segments' directions."""
    steps = np.stack([np.cos(angles), np.sin(angles)], axis=-1) / angles.shape[1]
    points = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
    return points - points.mean(axis=1, keepdims=True)


def propelled(angles: np.ndarray, drag_ratio: float) -> np.ndarray:
    """Return midlines (T, n + 1, 2) of unit length that move as their changes of shape drive them.

    By resistive force theory, the body moves and turns so as to work least against a drag that is
    `drag_ratio` times greater across it than along it: under 2 in water, and far more on agar.
    """
    angles = angles - angles.mean(axis=1, keepdims=True)
    points = as_complex(midlines_from(angles))
    middles = (points[:, 1:] + points[:, :-1]) / 2
    halfway, facing = (middles[1:] + middles[:-1]) / 2, np.exp(-0.5j * (angles[1:] + angles[:-1]))
    # How each segment moves along and across itself: by two shifts, a turn, and the bending.
    moves = facing[..., None] * np.stack(
        np.broadcast_arrays(1, 1j, 1j * halfway, np.diff(middles, axis=0)), axis=-1
    )
    along, across = moves.real.copy(), moves.imag.copy()
    work = along.mT @ along + drag_ratio * across.mT @ across
    x, y, turn = np.pad(
        np.linalg.solve(work[:, :3, :3], -work[:, :3, 3:])[..., 0].T, ((0, 0), (1, 0))
    )
    heading = np.cumsum(turn)
    centre = np.cumsum((x + 1j * y) * np.exp(1j * (heading - turn / 2)))
    points = centre[:, None] + points * np.exp(1j * heading)[:, None]
    return np.stack([points.real, points.imag], axis=-1)


class Replay(Simulation):
    """One worm that takes given midlines (T, 49, 2), in body lengths from the picture's middle."""

    def __init__(self, midline: np.ndarray, strain: Strain, rig: Rig, *, seed: int) -> None:
        super().__init__([Role(strain=strain)], rig, duration_s=len(midline) / rig.fps, seed=seed)
        self._given = midline

    @cached_property
    def _motion(self) -> Motion:
        # The simulated motion lends only its body: a length and widths.
        own = Simulation(self.roles, self.rig, duration_s=1, seed=self.seed)._motion
        midline = self._given * own.behaviour[0].worm.length_um
        midline += np.array(self.rig.size_px) * self.um_per_px / 2
        return Motion(midline[None].astype(np.float32), own.width, [])


class Irregular(Simulation):
    """One worm whose body strays from the simulator's clean wave.

    By about `meander_rad`, the track that a crawler lays is uneven, and the body follows it, as on
    agar. By about `flex_rad`, the body bends regardless of its track.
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
        self._meander_rad, self._flex_rad = meander_rad * (strain.gait == "crawl"), flex_rad

    @cached_property
    def _motion(self) -> Motion:
        clean = Simulation(self.roles, self.rig, duration_s=self.duration_s, seed=self.seed)._motion
        did, midline = clean.behaviour[0], clean.midline[0]
        length, random = did.worm.length_um, np.random.default_rng([self.seed, 8])
        # The body flexes as the worm travels, and only slowly while it rests.
        progress = np.cumsum(abs(did.speed_um_s) / length + 0.02) / self.fps
        sizes = np.stack(_smooth_noise(progress, 0.2, len(_SHAPES), random), axis=1)

        pace = np.sign(did.speed_um_s) * did.frequency_hz * did.worm.wavelength / self.fps
        place = (np.cumsum(pace) - pace / 2)[:, None] - _ALONG
        uneven = sum(_smooth_noise(place - place.min(), size, 1, random)[0] for size in (0.08, 0.3))
        before = np.angle(np.diff(as_complex(midline)))
        angles = before + 0.7 * self._meander_rad * uneven
        aside = (np.exp(1j * before) - np.exp(1j * angles)).mean(axis=1) * pace
        aside = (np.cumsum(aside) - aside / 2) * length * (1 - did.worm.slip)
        centre = midline.mean(axis=1) + np.column_stack([aside.real, aside.imag])
        strayed = midlines_from(angles + 0.8 * self._flex_rad * sizes @ _SHAPES) * length
        return replace(clean, midline=(strayed + centre[:, None])[None].astype(np.float32))


def _smooth_noise(
    at: np.ndarray, size: float, count: int, random: np.random.Generator
) -> list[np.ndarray]:
    """Return `count` random functions of deviation 1, blurred by `size`, at places from 0."""
    at = at / size * 4
    noise = random.standard_normal((count, int(at.max()) + 42)).T.copy()
    smooth = cv2.GaussianBlur(noise, (1, 0), 1e-3, sigmaY=4) * 3.8
    return [np.interp(at + 20, range(len(smooth)), row) for row in smooth.T]


def close_up(strain: Strain, *, fps: float, seed: int) -> Rig:
    """Draw a rig that follows one worm: any polarity, light, blur, noise, litter and size."""
    dice = Dice(seed, 20)
    length_px = dice.scale(28, 130)
    side = 2 * round(max(0.9 * length_px, 32))
    return replace(random_optics(dice, strain, length_px, (side, side)), fps=fps, camera="follow")


def _any_strain(dice: Dice) -> Strain:
    strain = random_crawler(dice)
    strain = replace(
        strain,
        width_um=strain.length_um * dice.scale(0.045, 0.135),
        backward=dice.chance(0.03),
        frequency_hz=dice.scale(0.06, 0.25) if dice.chance(0.2) else dice.scale(0.2, 0.9),
        wavelength=dice.scale(0.48, 1.15),
        amplitude_rad=dice.even(0.3, 1.25),
        slip=dice.scale(0.02, 0.45),
        reversals_per_min=dice.scale(1, 14),
        omegas_per_min=dice.scale(0.5, 6),
        deltas_per_min=dice.scale(0.1, 3),
        coils_per_min=dice.sometimes(0.25, 1, 12),
        pauses_per_min=dice.scale(0.5, 8),
        reversal_s=dice.scale(1.2, 6),
        pause_s=dice.scale(1.5, 8),
        foraging_rad=dice.even(0.1, 0.8),
        wander=dice.scale(0.3, 2),
        unsteadiness=dice.even(0.08, 0.35),
    )
    if dice.chance(0.07):
        return replace(random_swimmer(dice, strain), frequency_hz=dice.even(0.6, 2.5))
    return replace(strain, gait="paralysed") if dice.chance(0.02) else strain


def any_worm(seed: int, *, fps: float, duration_s: float) -> Simulation:
    """Draw one animal from a far wider range of bodies and behaviour than one strain has."""
    dice = Dice(seed, 21)
    strain = _any_strain(dice)
    rig, stray_rad = close_up(strain, fps=fps, seed=seed), dice.scale(0.04, 0.3)
    return Irregular(
        strain,
        rig,
        meander_rad=stray_rad,
        flex_rad=stray_rad / 5,
        duration_s=duration_s,
        seed=dice.seed(),
    )


def any_ends(
    seed: int, *, length_px: float, fps: float, duration_s: float, **behaviour: Any
) -> Simulation:
    """Draw three worms whose heads and tails differ in any of the ways that real ones do.

    `behaviour` replaces fields of their strain, such as ``backward`` or ``gait``.
    """
    dice = Dice(seed, 23)
    strain = random_crawler(dice)
    if dice.chance(0.15) and not behaviour:
        strain = random_swimmer(dice, strain)
    strains = [
        replace(
            strain,
            head_taper=dice.even(0.18, 0.38),
            tail_taper=dice.even(0.16, 0.42),
            whip=dice.sometimes(0.6, 0.02, 0.08),
            **behaviour,
        )
        for _ in range(3)
    ]
    side = 2 * round(max(1.6 * length_px, 60))
    rig = random_optics(dice, strain, length_px, (side, side))
    rig = replace(
        rig,
        fps=fps,
        mottling=dice.even(0, 0.15),
        blur_px=max(rig.blur_px, length_px * dice.sometimes(0.3, 0.005, 0.025)),
    )
    return simulate(strains, rig, worms=3, duration_s=duration_s, seed=dice.seed())


def unruly_worm(seed: int, *, fps: float, duration_s: float) -> Simulation:
    """Draw an animal that hesitates, rocks, writhes and casts its head about, at any tempo.

    It has no true states. Its path follows from its shapes, by `propelled`.
    """
    dice = Dice(seed, 22)
    strain = _any_strain(dice)
    if dice.chance(0.15):
        strain = replace(random_swimmer(dice, strain), wavelength=dice.scale(0.8, 2.2))
    rig, swims = close_up(strain, fps=fps, seed=seed), strain.gait == "swim"
    every = math.ceil(_FINE_FPS / fps)
    time_s = np.arange(round(duration_s * fps) * every) / (fps * every)

    def noise(size_s: float, count: int = 1) -> np.ndarray:
        return np.stack(_smooth_noise(time_s, size_s, count, dice.random), axis=1)

    # A time-lapse, or a wrong frame rate, makes a crawler as quick as a swimmer.
    tempo = dice.even(1, 3) / max(strain.frequency_hz, 0.4) if dice.chance(0.15) else 1
    haste = np.exp(dice.scale(0.05, 0.3 if swims else 0.9) * noise(dice.scale(0.2, 1.5))[:, 0])
    own_s = np.cumsum(haste / haste.mean()) * (1 if swims else tempo) / (fps * every)
    own_s += dice.sometimes(0.3 * (not swims), 0.1, 1) * noise(dice.scale(0.4, 1.5))[:, 0]
    own_s -= own_s.min()
    steady = Irregular(
        strain,
        replace(rig, fps=_FINE_FPS),
        meander_rad=dice.scale(0.05, 0.6),
        flex_rad=dice.scale(0.01, 0.15),
        duration_s=own_s.max() + 1,
        seed=dice.seed(),
    )
    angles = np.unwrap(np.angle(np.diff(as_complex(steady._motion.midline[0]))))
    bends, (before, share) = np.diff(angles), np.divmod(own_s * _FINE_FPS, 1)
    first, second = bends[before.astype(int)], bends[before.astype(int) + 1]
    bends = first + share[:, None] * (second - first)

    sizes = noise(dice.scale(0.15, 1.2), len(_SHAPES)) * np.exp(0.6 * noise(1.5))
    sizes = dice.scale(0.02, 0.3) * (sizes + 0.5 * dice.random.standard_normal(len(_SHAPES)))
    head = np.clip(1 - _ALONG / dice.even(0.15, 0.45), 0, 1) ** 1.5
    bends += np.diff(sizes @ _SHAPES + dice.scale(0.05, 0.6) * noise(dice.scale(0.1, 0.5)) * head)
    angles = np.pad(bends.clip(-_TIGHTEST_RAD, _TIGHTEST_RAD).cumsum(axis=1), ((0, 0), (1, 0)))
    midline = propelled(angles, dice.scale(1.3, 4) if swims else dice.scale(5, 200))[::every]
    cos, sin = math.cos(heading := dice.even(0, 2 * math.pi)), math.sin(heading)
    return Replay(midline @ [[cos, sin], [-sin, cos]], strain, rig, seed=seed)


def aged(strain: Strain, day: float) -> Strain:
    """Return a caricature of ageing over 20 days: ever slower, with fewer turns and more rest."""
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
