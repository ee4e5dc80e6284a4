"""Single worms of every kind on every kind of rig, for training and testing embeddings."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from undula.posture.angles import as_complex
from undula.simulate.motion import Motion, Role
from undula.simulate.rig import Rig
from undula.simulate.scenarios import Dice, random_crawler, random_optics, random_swimmer
from undula.simulate.simulation import Simulation
from undula.simulate.strain import Strain

_MODES = np.arange(1, 9)


def midlines_from(angles: np.ndarray) -> np.ndarray:
    """Return centred midlines (T, n + 1, 2) of unit length, from their segments' directions."""
    steps = np.stack([np.cos(angles), np.sin(angles)], axis=-1) / angles.shape[1]
    points = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
    return points - points.mean(axis=1, keepdims=True)


class Replay(Simulation):
    """One worm that takes given postures, (T, 48) directions of its segments, on the spot."""

    def __init__(self, angles: np.ndarray, strain: Strain, rig: Rig, *, seed: int) -> None:
        super().__init__([Role(strain=strain)], rig, duration_s=len(angles) / rig.fps, seed=seed)
        self._angles = angles

    @cached_property
    def _motion(self) -> Motion:
        # The simulated motion lends only its body: a length and widths.
        own = Simulation(self.roles, self.rig, duration_s=1, seed=self.seed)._motion
        midline = midlines_from(self._angles) * own.behaviour[0].worm.length_um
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
        along = (np.arange(midline.shape[1] - 1) + 0.5) / (midline.shape[1] - 1)
        # The body flexes as the worm travels, and only slowly while it rests.
        progress = np.cumsum(abs(did.speed_um_s) / length + 0.02) / self.fps
        sizes = np.stack(_smooth_noise(progress, 0.2, len(_MODES), random), axis=1)
        shapes = np.cos(np.pi * _MODES[:, None] * along) / np.maximum(_MODES[:, None] / 2, 1)

        pace = np.sign(did.speed_um_s) * did.frequency_hz * did.worm.wavelength / self.fps
        place = (np.cumsum(pace) - pace / 2)[:, None] - along
        uneven = sum(_smooth_noise(place - place.min(), size, 1, random)[0] for size in (0.08, 0.3))
        before = np.angle(np.diff(as_complex(midline)))
        angles = before + 0.7 * self._meander_rad * uneven
        aside = (np.exp(1j * before) - np.exp(1j * angles)).mean(axis=1) * pace
        aside = (np.cumsum(aside) - aside / 2) * length * (1 - did.worm.slip)
        centre = midline.mean(axis=1) + np.column_stack([aside.real, aside.imag])
        strayed = midlines_from(angles + 0.8 * self._flex_rad * sizes @ shapes) * length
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


def any_worm(seed: int, *, fps: float, duration_s: float, contorted: bool = False) -> Simulation:
    """Draw one animal from a far wider range of bodies and behaviour than one strain has.

    A `contorted` one takes more varied poses, at the price of movements that no crawler makes.
    """
    dice = Dice(seed, 21)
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
        strain = replace(random_swimmer(dice, strain), frequency_hz=dice.even(0.6, 2.5))
    elif dice.chance(0.02):
        strain = replace(strain, gait="paralysed")
    rig = close_up(strain, fps=fps, seed=seed)
    stray_rad = dice.scale(0.04, 0.3)
    return Irregular(
        strain,
        rig,
        meander_rad=0 if contorted else stray_rad,
        flex_rad=stray_rad if contorted else stray_rad / 5,
        duration_s=duration_s,
        seed=dice.seed(),
    )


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
