"""Worms that are hard to see: whole recordings, and the small scenes that train the network."""

import math
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from undula.model.track import POINTS
from undula.posture.angles import as_complex
from undula.simulate.motion import Motion, Role
from undula.simulate.rig import Rig
from undula.simulate.scenarios import Dice, random_crawler, random_optics, random_swimmer
from undula.simulate.shadows import walls_of
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import Strain
from undula.simulate.variety import Irregular, unruly_worm

_RUNS, _RUN_FRAMES = 500, 24
# Dead and mounted worms narrow towards both ends.
_SPINDLE = np.sin(np.linspace(0.01, 0.99, POINTS) * math.pi).astype(np.float32)


def hard_optics(dice: Dice, strain: Strain, length_px: float, size_px: tuple[int, int]) -> Rig:
    """Draw a rig with a few of the things that hide worms or pass for them."""
    rig = random_optics(dice, strain, length_px, size_px)
    pictures = math.prod(size_px) / length_px**2

    def litter(probability: float, densest: float, most: int) -> int:
        return min(math.ceil(dice.sometimes(probability, densest / 10, densest) * pictures), most)

    rig = replace(
        rig,
        contrast=max(rig.contrast * (dice.sometimes(0.15, 0.2, 0.7) or 1), 0.025),
        noise=min(rig.noise * dice.scale(0.25, 1.2), 0.04),
        agar_texture=rig.agar_texture * dice.scale(0.5, 2),
        transparency=dice.chance(0.35) * dice.even(0.3, 1),
        pale_stretch=dice.chance(0.15) * dice.even(0.4, 0.95),
        oblique_light=dice.sometimes(0.2, 0.15, 0.9),
        stains=dice.sometimes(0.12, 0.1, 1),
        pillars=dice.sometimes(0.04, 0.12, 0.6),
        mottling=dice.sometimes(0.4, 0.05, 0.25),
        faint_tracks=litter(0.3, 3, 80),
        clods=litter(0.22, 0.3, 8),
        lint=litter(0.08, 0.1, 3),
        scratches=litter(0.15, 0.8, 25),
        fibres=litter(0.2, 0.25, 6),
        bubbles=litter(0.15, 0.4, 10),
        drops=int(dice.chance(0.1)),
        walls=dice.chance(0.24) * (1 + dice.chance(0.15)),
        gamma=dice.sometimes(0.2, 0.6, 1.5) or 1,
        clock=dice.chance(0.08),
        masked=dice.chance(0.02),
    )
    rig = replace(rig, noise=min(rig.noise, rig.contrast / 7))
    if dice.chance(0.22):
        rig = replace(
            rig,
            tracks=dice.even(0.25, 0.8),
            transparency=0.4 * rig.transparency,
            track_depth=dice.even(0.5, 1) if dice.chance(0.75) else 0,
            track_width=dice.even(0.25, 1.05),
            old_tracks=litter(0.9, 3, 60),
        )
    elif dice.chance(0.25):
        lawn = dice.sometimes(0.5, 0.05, 0.4)
        rig = replace(rig, ripples=dice.scale(0.08, 0.5), lawn=lawn, tracks=dice.even(0.1, 0.4))
    if rig.polarity == "bright" and dice.chance(0.3):
        markers = 1 if dice.chance(0.4) else round(dice.scale(2, 30))
        glow = dice.scale(0.1, 0.7)
        faint = ("tracks", "ripples", "lawn", "agar_texture", "noise")
        rig = replace(rig, **{name: glow * getattr(rig, name) for name in faint})
        rig = replace(rig, markers=markers, body_glow=glow, contrast=max(rig.contrast, 0.3))
    if dice.chance(0.05):
        return replace(rig, dither=dice.even(0.15, 0.7), noise=rig.noise / 2)
    if dice.chance(0.1) and rig.bits == 8:
        return replace(rig, jpeg_quality=round(dice.even(15, 50)))
    return replace(rig, mosaic=dice.sometimes(0.03, 0.05, 0.5))


def _any_body(dice: Dice) -> Strain:
    """Draw a crawler from slender species to dumpy mutants."""
    strain = random_crawler(dice)
    slenderness = dice.scale(0.03, 0.135) if dice.chance(0.4) else dice.scale(0.055, 0.11)
    return replace(
        strain,
        width_um=strain.length_um * slenderness,
        head_taper=dice.even(0.12, 0.36),
        tail_taper=dice.even(0.12, 0.4),
        whip=dice.sometimes(0.2, 0.02, 0.06),
    )


def hard_rig(seed: int, *, worms: int | None = None, frames: int = 40) -> Simulation:
    """Draw a short recording with a hard background, clear bodies or mixed stages.

    Parameters
    ----------
    worms
        By default 1 to 20, as room allows. With 0, the same rig films an empty plate.
    """
    dice = Dice(seed, 13)
    strain = _any_body(dice)
    if dice.chance(0.2):
        strain = random_swimmer(dice, strain)
    length_px = max(dice.scale(22, 220), 1.5 * strain.length_um / strain.width_um)
    lengths_across = dice.scale(2.5, 7) * (80 / length_px) ** 0.5
    side = 2 * round(max(lengths_across * length_px, 96) / 2)
    rig = hard_optics(dice, strain, length_px, (side, side))
    follows = lengths_across < 3.5 and not rig.walls and dice.chance(0.4)
    rig = replace(
        rig,
        fps=dice.sometimes(0.25, 0.3, 8) or rig.fps,
        camera="follow" if follows else "fixed",
        arena="open" if dice.chance(0.3) else "frame",
    )
    strains = [strain]
    if dice.chance(0.3):
        still = replace(strain, gait="paralysed", amplitude_rad=dice.even(0.05, 0.8))
        strains = [still] if dice.chance(0.25) else [strain, still]
    if dice.chance(0.25) and length_px > 45:
        older, share = strains[-1], dice.even(max(0.3, 20 / length_px), 0.7)
        larva = replace(older, length_um=older.length_um * share, width_um=older.width_um * share)
        strains.append(larva)
    drawn = 1 if follows else round(min(lengths_across**2 / 3, 20) ** dice.even(0.2, 1))
    return simulate(
        strains,
        rig,
        worms=drawn if worms is None else worms,
        duration_s=frames / rig.fps,
        seed=dice.seed(),
        keep_apart=dice.chance(0.5),
    )


@cache
def _run(number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one worm's midlines as complex numbers, in body lengths, and its relative widths."""
    dice = Dice(number, 14)
    strain, kind = _any_body(dice), dice.even(0, 1)
    if kind < 0.2:
        worm = unruly_worm(number, fps=2, duration_s=_RUN_FRAMES / 2)
    else:
        if kind < 0.35:
            strain = replace(random_swimmer(dice, strain), amplitude_rad=dice.even(0.4, 1.35))
        elif kind < 0.55:
            bend, wave = dice.scale(0.02, 0.9), dice.even(0.7, 2.5)
            strain = replace(strain, gait="paralysed", amplitude_rad=bend, wavelength=wave)
        else:
            strain = replace(strain, omegas_per_min=3, coils_per_min=dice.sometimes(0.3, 2, 10))
        stray = dice.scale(0.03, 0.3)
        worm = Irregular(
            strain,
            Rig(fps=2, arena="open"),
            meander_rad=stray,
            flex_rad=stray / 3,
            duration_s=_RUN_FRAMES / 2,
            seed=number,
        )
    midline, width = as_complex(worm._motion.midline[0].astype(float)), worm._motion.width[0]
    return midline / abs(np.diff(midline[0])).sum(), width / width.max()


class Scene(Simulation):
    """Worms placed at will in the last frame: apart, crossed, side by side or along a wall.

    The frames before show how each came there, or that it never moved.
    """

    def __init__(self, strain: Strain, rig: Rig, *, worms: int, seed: int) -> None:
        roles = [Role(strain=strain)] * worms
        super().__init__(roles, rig, duration_s=_RUN_FRAMES / rig.fps, seed=seed)
        self.worm_length_px = strain.length_um / rig.um_per_px
        self._slenderness = strain.width_um / strain.length_um

    @cached_property
    def _motion(self) -> Motion:
        midlines: list[np.ndarray] = []
        dice, widths = Dice(self.seed, 15), []
        mixed, crowding = dice.chance(0.25), dice.sometimes(0.6, 0.1, 0.6)
        tapering = dice.sometimes(0.35, 0.1, 0.6)
        for _ in self.roles:
            run, profile = _run(dice.seed() % _RUNS)
            share = dice.even(0.3, 1.2) if mixed else dice.even(0.85, 1.15)
            length = self.worm_length_px * share
            # The worm lies along the real axis in the last frame.
            axis = run[-1, -1] - run[-1, 0]
            run = (run - run[-1].mean()) * length * abs(axis) / axis * (-1) ** dice.chance(0.5)
            run = run.conj() if dice.chance(0.5) else run
            run = run[np.full(len(run), -1)] if dice.chance(0.1) else run
            width = length * self._slenderness * dice.even(0.85, 1.15)
            if midlines and dice.chance(crowding):
                midlines.append(self._near(run, midlines[-1], width, dice))
            else:
                midlines.append(self._anywhere(run, width, dice))
            widths.append(width * profile ** dice.even(0.7, 1.3) * _SPINDLE**tapering)
        points = np.array(midlines, np.complex64).reshape(-1, _RUN_FRAMES, POINTS, 1)
        scale = np.float32(self.um_per_px)
        return Motion(points.view(np.float32) * scale, np.reshape(widths, (-1, POINTS)) * scale, [])

    @cached_property
    def _skins(self) -> list[np.ndarray]:
        dice = Dice(self.seed, 17)
        return [skin * dice.scale(0.7, 1.25) for skin in super()._skins]

    def _anywhere(self, run: np.ndarray, width: float, dice: Dice) -> np.ndarray:
        walls = walls_of(self.rig, self.worm_length_px, self.seed)
        place = complex(*(dice.even(0.05, 0.95) * side for side in self.rig.size_px))
        if not (walls and dice.chance(0.4)):
            return place + run * np.exp(1j * dice.even(0, 2 * math.pi))
        centre, radius = complex(*walls[0].centre), walls[0].radius
        run = run - 1j * (run[-1].imag.max() + width * dice.even(0, 1))
        outwards = (place - centre) / abs(place - centre)
        return centre + outwards * (radius + run.imag) * np.exp(1j * run.real / radius)

    def _near(self, run: np.ndarray, other: np.ndarray, width: float, dice: Dice) -> np.ndarray:
        axis = other[-1, -1] - other[-1, 0]
        axis /= abs(axis)
        if dice.chance(0.5):
            turn = np.exp(1j * dice.even(0, 2 * math.pi))
            return other[-1, dice.seed() % POINTS] + (run - run[-1, dice.seed() % POINTS]) * turn
        # A neighbour that lies alongside takes much the same bends.
        sideways = np.gradient(other, axis=1) * 1j * (-1) ** dice.chance(0.5)
        twin = other + sideways / abs(sideways) * width * dice.even(0.85, 1.3)
        if dice.chance(0.5) and abs(np.diff(np.unwrap(np.angle(sideways[-1])))).max() < 0.15:
            return twin[:, :: (-1) ** dice.chance(0.5)] + axis * width * dice.even(-3, 3)
        along = axis * self.worm_length_px * dice.even(-0.7, 0.7)
        return twin[-1].mean() + along + run * axis * np.exp(1j * dice.even(-0.3, 0.3))


def training_scene(seed: int, side_px: int) -> Scene:
    """Draw a small square scene whose worms are mostly 1.3 to 9 px wide."""
    dice = Dice(seed, 16)
    strain, kind = _any_body(dice), dice.even(0, 1)
    # Pictures at the wrong magnification must not seem to hold worms of the right one.
    if kind < 0.07:
        width_px = dice.scale(17, 50)
    else:
        width_px = dice.scale(1.3, 9.5) if kind < 0.5 else dice.scale(2.6, 8)
    length_px = max(width_px * strain.length_um / strain.width_um, 15)
    rig = hard_optics(dice, strain, length_px, (side_px, side_px))
    # A large picture that has been reduced is sharp and quiet.
    if width_px > 2.5 and dice.chance(0.35):
        rig = replace(rig, blur_px=dice.even(0, 0.5), noise=rig.noise / 3, jpeg_quality=None)
    elif dice.chance(0.15):
        rig = replace(rig, blur_px=min(width_px * dice.even(0.2, 0.5), 20))
    if width_px < 2.5:  # So few pixels show no outline, and a clear body would vanish.
        rig = replace(rig, transparency=0.0, pale_stretch=0.0)
    room = min(3 * side_px**2 / length_px**2 + 1, 30)
    worms = 0 if dice.chance(0.1) else round(room ** dice.even(0.15, 1))
    return Scene(strain, rig, worms=worms, seed=dice.seed())
