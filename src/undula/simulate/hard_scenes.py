"""Worms that are hard to see: whole recordings, and the small scenes that train the detector."""

import math
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from undula.model.track import POINTS
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths
from undula.simulate.motion import Motion, Role
from undula.simulate.plate import walls_of
from undula.simulate.rig import Rig
from undula.simulate.scenarios import Sampler, random_crawler, random_optics, random_swimmer
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import Strain
from undula.simulate.variety import Irregular, Replay, unruly_worm

_CACHED_WORMS, _SCENE_FRAMES = 500, 24
# Dead and mounted worms narrow towards both ends.
_SPINDLE = np.sin(np.linspace(0.01, 0.99, POINTS) * math.pi).astype(np.float32)


def hard_optics(draw: Sampler, strain: Strain, length_px: float, size_px: tuple[int, int]) -> Rig:
    """Draw a rig with a few of the things that hide worms or look like them."""
    rig = random_optics(draw, strain, length_px, size_px)
    count = partial(draw.count, math.prod(size_px) / length_px**2)
    rig = replace(
        rig,
        contrast=max(rig.contrast * (draw.sometimes(0.15, 0.2, 0.7) or 1), 0.025),
        noise=min(rig.noise * draw.log_uniform(0.25, 1.2), 0.04),
        agar_texture=rig.agar_texture * draw.log_uniform(0.5, 2),
        transparency=draw.chance(0.35) * draw.uniform(0.3, 1),
        pale_stretch=draw.chance(0.15) * draw.uniform(0.4, 0.95),
        oblique_light=draw.sometimes(0.2, 0.15, 0.9),
        stains=draw.sometimes(0.12, 0.1, 1),
        pillars=draw.sometimes(0.04, 0.12, 0.6),
        mottling=draw.sometimes(0.4, 0.05, 0.25),
        faint_tracks=count(0.3, 3, 80),
        clods=count(0.22, 0.3, 8),
        lint=count(0.08, 0.1, 3),
        scratches=count(0.15, 0.8, 25),
        fibres=count(0.2, 0.25, 6),
        bubbles=count(0.15, 0.4, 10),
        drops=int(draw.chance(0.1)),
        walls=draw.chance(0.24) * (2 if draw.chance(0.15) else 1),
        gamma=draw.sometimes(0.2, 0.6, 1.5) or 1,
        clock=draw.chance(0.08),
        masked=draw.chance(0.02),
    )
    rig = replace(rig, noise=min(rig.noise, rig.contrast / 7))
    if draw.chance(0.22):
        rig = replace(
            rig,
            tracks=draw.uniform(0.25, 0.8),
            transparency=0.4 * rig.transparency,
            track_depth=draw.uniform(0.5, 1) if draw.chance(0.75) else 0,
            track_width=draw.uniform(0.25, 1.05),
            old_tracks=count(0.9, 3, 60),
        )
    elif draw.chance(0.25):
        lawn = draw.sometimes(0.5, 0.05, 0.4)
        ripples = draw.log_uniform(0.08, 0.5)
        rig = replace(rig, ripples=ripples, lawn=lawn, tracks=draw.uniform(0.1, 0.4))
    if rig.polarity == "bright" and draw.chance(0.3):
        markers = 1 if draw.chance(0.4) else round(draw.log_uniform(2, 30))
        glow = draw.log_uniform(0.1, 0.7)
        faint = ("tracks", "ripples", "lawn", "agar_texture", "noise")
        rig = replace(rig, **{name: glow * getattr(rig, name) for name in faint})
        rig = replace(rig, markers=markers, body_glow=glow, contrast=max(rig.contrast, 0.3))
    if draw.chance(0.05):
        return replace(rig, dither=draw.uniform(0.15, 0.7), noise=rig.noise / 2)
    if draw.chance(0.1) and rig.bits == 8:
        return replace(rig, jpeg_quality=round(draw.uniform(15, 50)))
    return replace(rig, mosaic=draw.sometimes(0.03, 0.05, 0.5))


def _random_body(draw: Sampler) -> Strain:
    """Draw a crawler of any build, from slender species to dumpy mutants."""
    strain = random_crawler(draw)
    low, high = (0.03, 0.135) if draw.chance(0.4) else (0.055, 0.11)
    slenderness = draw.log_uniform(low, high)
    return replace(
        strain,
        width_um=strain.length_um * slenderness,
        head_taper=draw.uniform(0.12, 0.36),
        tail_taper=draw.uniform(0.12, 0.4),
        whip=draw.sometimes(0.2, 0.02, 0.06),
    )


def hard_rig(seed: int, *, worms: int | None = None, frames: int = 40) -> Simulation:
    """Draw a short recording with a hard background, clear bodies or mixed stages.

    Parameters
    ----------
    worms
        By default 1 to 20, as room allows. With 0, the same rig records an empty plate.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> hard_rig(1, frames=5).expected_count
    5
    """
    draw = Sampler(seed, 13)
    strain = _random_body(draw)
    if draw.chance(0.2):
        strain = random_swimmer(draw, strain)
    length_px = max(draw.log_uniform(22, 220), 1.5 * strain.length_um / strain.width_um)
    lengths_across = draw.log_uniform(2.5, 7) * (80 / length_px) ** 0.5
    side = 2 * round(max(lengths_across * length_px, 96) / 2)
    rig = hard_optics(draw, strain, length_px, (side, side))
    follows = lengths_across < 3.5 and not rig.walls and draw.chance(0.4)
    rig = replace(
        rig,
        fps=draw.sometimes(0.25, 0.3, 8) or rig.fps,
        camera="follow" if follows else "fixed",
        arena="open" if draw.chance(0.3) else "frame",
    )
    strains = [strain]
    if draw.chance(0.3):
        still = replace(strain, gait="paralysed", amplitude_rad=draw.uniform(0.05, 0.8))
        strains = [still] if draw.chance(0.25) else [strain, still]
    if draw.chance(0.25) and length_px > 45:
        older, fraction = strains[-1], draw.uniform(max(0.3, 20 / length_px), 0.7)
        length_um, width_um = older.length_um * fraction, older.width_um * fraction
        larva = replace(older, length_um=length_um, width_um=width_um)
        strains.append(larva)
    drawn = 1 if follows else round(min(lengths_across**2 / 3, 20) ** draw.uniform(0.2, 1))
    return simulate(
        strains,
        rig,
        worms=drawn if worms is None else worms,
        duration_s=frames / rig.fps,
        seed=draw.seed(),
        keep_apart=draw.chance(0.5),
    )


def hard_close_up(simulation: Simulation) -> Simulation:
    """Film the postures of a recording's first worm again, with any body and on a hard rig."""
    draw = Sampler(simulation.seed, 18)
    strain = replace(_random_body(draw), gait=simulation.roles[0].strain.gait)
    length_px = max(draw.log_uniform(24, 130), 2 * strain.length_um / strain.width_um)
    side = 2 * round(max(0.75 * length_px, 32))
    rig = hard_optics(draw, strain, length_px, (side, side))
    rig = replace(rig, fps=simulation.fps, camera="follow", walls=0, clock=False)
    midline = simulation._motion.midline[0]
    return Replay(midline / lengths(midline).mean(), strain, rig, seed=draw.seed())


@cache
def _cached_midlines(number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one worm's midlines as complex numbers, in body lengths, and its relative widths."""
    draw = Sampler(number, 14)
    strain, kind = _random_body(draw), draw.uniform(0, 1)
    if kind < 0.2:
        worm = unruly_worm(number, fps=2, duration_s=_SCENE_FRAMES / 2)
    else:
        if kind < 0.35:
            strain = replace(random_swimmer(draw, strain), amplitude_rad=draw.uniform(0.4, 1.35))
        elif kind < 0.55:
            bend, wave = draw.log_uniform(0.02, 0.9), draw.uniform(0.7, 2.5)
            strain = replace(strain, gait="paralysed", amplitude_rad=bend, wavelength=wave)
        else:
            strain = replace(strain, omegas_per_min=3, coils_per_min=draw.sometimes(0.3, 2, 10))
        deviation = draw.log_uniform(0.03, 0.3)
        worm = Irregular(
            strain,
            Rig(fps=2, arena="open"),
            meander_rad=deviation,
            flex_rad=deviation / 3,
            duration_s=_SCENE_FRAMES / 2,
            seed=number,
        )
    midline, width = as_complex(worm._motion.midline[0].astype(float)), worm._motion.width[0]
    return midline / abs(np.diff(midline[0])).sum(), width / width.max()


class Scene(Simulation):
    """Worms that are arranged in the last frame: apart, crossed, side by side or along a wall.

    The earlier frames show each worm moving to that position, or lying still.
    """

    def __init__(self, strain: Strain, rig: Rig, *, worms: int, seed: int) -> None:
        roles = [Role(strain=strain)] * worms
        super().__init__(roles, rig, duration_s=_SCENE_FRAMES / rig.fps, seed=seed)
        self.worm_length_px = strain.length_um / rig.um_per_px
        self._slenderness = strain.width_um / strain.length_um

    @cached_property
    def _motion(self) -> Motion:
        midlines: list[np.ndarray] = []
        draw, widths = Sampler(self.seed, 15), []
        mixed, crowding = draw.chance(0.25), draw.sometimes(0.6, 0.1, 0.6)
        tapering = draw.sometimes(0.35, 0.1, 0.6)
        for _ in self.roles:
            poses, profile = _cached_midlines(draw.seed() % _CACHED_WORMS)
            fraction = draw.uniform(0.3, 1.2) if mixed else draw.uniform(0.85, 1.15)
            length = self.worm_length_px * fraction
            # The worm lies along the real axis in the last frame.
            axis = poses[-1, -1] - poses[-1, 0]
            poses = (poses - poses[-1].mean()) * length * abs(axis) / axis * draw.sign()
            poses = poses.conj() if draw.chance(0.5) else poses
            poses = poses[np.full(len(poses), -1)] if draw.chance(0.1) else poses
            width = length * self._slenderness * draw.uniform(0.85, 1.15)
            if midlines and draw.chance(crowding):
                midlines.append(self._near(poses, midlines[-1], width, draw))
            else:
                midlines.append(self._anywhere(poses, width, draw))
            widths.append(width * profile ** draw.uniform(0.7, 1.3) * _SPINDLE**tapering)
        points = np.array(midlines, np.complex64).reshape(-1, _SCENE_FRAMES, POINTS, 1)
        scale = np.float32(self.um_per_px)
        return Motion(points.view(np.float32) * scale, np.reshape(widths, (-1, POINTS)) * scale, [])

    @cached_property
    def _skins(self) -> list[np.ndarray]:
        draw = Sampler(self.seed, 17)
        return [skin * draw.log_uniform(0.7, 1.25) for skin in super()._skins]

    def _anywhere(self, poses: np.ndarray, width: float, draw: Sampler) -> np.ndarray:
        walls = walls_of(self.rig, self.worm_length_px, self.seed)
        position = complex(*(draw.uniform(0.05, 0.95) * side for side in self.rig.size_px))
        if not (walls and draw.chance(0.4)):
            return position + poses * np.exp(1j * draw.uniform(0, 2 * math.pi))
        centre, radius = complex(*walls[0].centre), walls[0].radius
        poses = poses - 1j * (poses[-1].imag.max() + width * draw.uniform(0, 1))
        outwards = (position - centre) / abs(position - centre)
        return centre + outwards * (radius + poses.imag) * np.exp(1j * poses.real / radius)

    def _near(
        self, poses: np.ndarray, other: np.ndarray, width: float, draw: Sampler
    ) -> np.ndarray:
        axis = other[-1, -1] - other[-1, 0]
        axis /= abs(axis)
        if draw.chance(0.5):
            turn = np.exp(1j * draw.uniform(0, 2 * math.pi))
            crossing = other[-1, draw.seed() % POINTS]
            return crossing + (poses - poses[-1, draw.seed() % POINTS]) * turn
        # A neighbour that lies alongside has nearly the same bends.
        sideways = np.gradient(other, axis=1) * 1j * draw.sign()
        parallel = other + sideways / abs(sideways) * width * draw.uniform(0.85, 1.3)
        if draw.chance(0.5) and abs(np.diff(np.unwrap(np.angle(sideways[-1])))).max() < 0.15:
            return parallel[:, :: draw.sign()] + axis * width * draw.uniform(-3, 3)
        along = axis * self.worm_length_px * draw.uniform(-0.7, 0.7)
        return parallel[-1].mean() + along + poses * axis * np.exp(1j * draw.uniform(-0.3, 0.3))


def training_scene(seed: int, side_px: int) -> Scene:
    """Draw a small square scene whose worms are mostly 1.3 to 9 px wide."""
    draw = Sampler(seed, 16)
    strain, kind = _random_body(draw), draw.uniform(0, 1)
    # Include worms that are far too wide, which the detector must learn to reject.
    if kind < 0.07:
        width_px = draw.log_uniform(17, 50)
    else:
        width_px = draw.log_uniform(1.3, 9.5) if kind < 0.5 else draw.log_uniform(2.6, 8)
    length_px = max(width_px * strain.length_um / strain.width_um, 15)
    rig = hard_optics(draw, strain, length_px, (side_px, side_px))
    # A large image that has been scaled down is sharp and has little noise.
    if width_px > 2.5 and draw.chance(0.35):
        rig = replace(rig, blur_px=draw.uniform(0, 0.5), noise=rig.noise / 3, jpeg_quality=None)
    elif draw.chance(0.15):
        rig = replace(rig, blur_px=min(width_px * draw.uniform(0.2, 0.5), 20))
    if width_px < 2.5:  # So few pixels show no outline, and a clear body would vanish.
        rig = replace(rig, transparency=0.0, pale_stretch=0.0)
    room = min(3 * side_px**2 / length_px**2 + 1, 30)
    worms = 0 if draw.chance(0.1) else round(room ** draw.uniform(0.15, 1))
    return Scene(strain, rig, worms=worms, seed=draw.seed())
