"""Whole recordings drawn at random from wide ranges, for tests and benchmarks."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from undula.model.checks import require_one_of
from undula.model.errors import UndulaError
from undula.model.track import Flag
from undula.simulate import layout
from undula.simulate.motion import Role
from undula.simulate.rig import Arena, Rig
from undula.simulate.schedule import EventKind
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import Strain

Contact = Literal["touch", "cross", "alongside"]

_MAX_PIXELS = 1_000_000
_MAX_STRAINS, _MAX_STARTS = 20, 30


class Sampler:
    """Draws random settings. Each `stream` gives independent numbers for the same `seed`."""

    def __init__(self, seed: int, stream: int) -> None:
        if seed < 0:
            raise UndulaError(f"seed is {seed}; give 0 or more.")
        self.random = np.random.default_rng([seed, stream])

    def uniform(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def chance(self, probability: float) -> bool:
        return self.uniform(0, 1) < probability

    def sign(self) -> int:
        return -1 if self.chance(0.5) else 1

    def sometimes(self, probability: float, low: float, high: float) -> float:
        """Return a `log_uniform` value with this probability, and otherwise 0."""
        happens, value = self.chance(probability), self.log_uniform(low, high)
        return value if happens else 0.0

    def count(self, area: float, probability: float, max_density: float, limit: int) -> int:
        """Return a number of objects in `area` with this probability, and otherwise 0."""
        density = self.sometimes(probability, max_density / 10, max_density)
        return min(math.ceil(density * area), limit)

    def seed(self) -> int:
        return int(self.random.integers(2**31))


def random_crawler(draw: Sampler) -> Strain:
    length = draw.uniform(700, 1250)
    return Strain(
        name="crawler",
        length_um=length,
        width_um=length * draw.log_uniform(0.05, 0.105),
        frequency_hz=draw.log_uniform(0.18, 0.7),
        wavelength=draw.uniform(0.55, 0.9),
        amplitude_rad=draw.uniform(0.5, 1.0),
        slip=draw.uniform(0.02, 0.2),
        reversals_per_min=draw.log_uniform(1, 10),
        omegas_per_min=draw.log_uniform(0.3, 3),
        pauses_per_min=draw.log_uniform(0.5, 5),
        foraging_rad=draw.uniform(0.2, 0.6),
        variation=draw.uniform(0.04, 0.16),
    )


def random_swimmer(draw: Sampler, body: Strain) -> Strain:
    return replace(
        body,
        name="swimmer",
        gait="swim",
        frequency_hz=draw.uniform(1, 3),
        wavelength=draw.uniform(1.3, 2),
        amplitude_rad=draw.uniform(0.9, 1.35),
        slip=draw.uniform(0.95, 0.985),
    )


def _frame_size(draw: Sampler, length_px: float, lengths_across: float) -> tuple[int, int]:
    aspect = float(draw.random.choice((1, 4 / 3, 4 / 3, 16 / 9)))
    height = max(length_px * lengths_across, 120)
    aspect = min(aspect, max(_MAX_PIXELS / (1.6 * length_px) ** 2, 1))
    height = min(height, math.sqrt(_MAX_PIXELS / aspect))
    return 2 * int(height * aspect / 2), 2 * int(height / 2)


def random_optics(draw: Sampler, strain: Strain, length_px: float, size_px: tuple[int, int]) -> Rig:
    """Draw a rig with a bare arena, in which worms have far more contrast than noise and marks."""
    width_px = length_px * strain.width_um / strain.length_um
    bits = int(draw.random.choice((8, 12, 16), p=(0.8, 0.1, 0.1)))
    bright = draw.chance(0.3)
    if bright:
        background, contrast = draw.log_uniform(0.02, 0.25), draw.log_uniform(0.15, 0.9)
    else:
        background = draw.uniform(0.35, 0.88)
        contrast = background * draw.log_uniform(0.22, 0.9)
    blur = min(draw.log_uniform(0.4, 1.2) * max(width_px / 12, 1), 0.4 * width_px)
    # A thin worm loses contrast to blur, and has few pixels over which to average the noise.
    visibility = width_px / math.hypot(width_px, 2.5 * blur + 0.7)
    count = partial(draw.count, math.prod(size_px) / length_px**2)
    return Rig(
        size_px=size_px,
        um_per_px=strain.length_um / length_px,
        fps=float(draw.random.choice((10, 15, 20, 25, 30))),
        polarity="bright" if bright else "dark",
        background=background,
        contrast=contrast,
        blur_px=blur,
        noise=min(contrast * visibility / draw.log_uniform(8, 80), 0.03),
        bits=bits,
        jpeg_quality=round(draw.uniform(45, 95)) if draw.chance(0.4) and bits == 8 else None,
        vignetting=draw.sometimes(0.7, 0.05, 0.55),
        uneven_light=draw.sometimes(0.7, 0.03, 0.35),
        flicker=draw.sometimes(0.25, 0.003, 0.03),
        body_texture=draw.uniform(0.2, 1),
        head_pallor=draw.uniform(-0.5, 0.5),
        centre_line=draw.sometimes(0.5, 0.1, 0.6),
        halo=0.0 if bright else draw.sometimes(0.3, 0.04, 0.2),
        agar_texture=visibility * draw.sometimes(0.8, 0.008, 0.06),
        tracks=visibility * draw.sometimes(0.5, 0.05, 0.3) * (strain.gait != "swim"),
        old_tracks=count(0.7, 0.6, 60),
        debris=count(0.7, 2, 150),
        eggs=count(0.3, 1.5, 60),
        fibres=count(0.2, 0.08, 4),
        bubbles=count(0.15, 0.1, 6),
    )


def _surroundings(draw: Sampler, rig: Rig, length_px: float) -> Rig:
    """Add what there is room for: dishes or wells, a lawn, borders, a caption, camera movement."""
    across = rig.size_px[1] / length_px
    pulse_start = draw.uniform(0.3, 1.5)
    rig = replace(
        rig,
        clock=draw.chance(0.2),
        border=draw.sometimes(0.15, 0.03, 0.12) * (across > 2.5),
        lawn=draw.sometimes(0.25, 0.08, 0.3) * (across > 4),
        pulse_s=(pulse_start, pulse_start + draw.uniform(0.5, 3)) if draw.chance(0.1) else None,
        pulse_gain=draw.uniform(1.05, min(max(0.98 / rig.agar_level, 1.06), 1.4)),
        drift_px=length_px * draw.log_uniform(0.05, 0.4),
    )
    if across < 2.5 or (across < 6 and draw.chance(0.25)):
        return replace(rig, camera="follow", agar_texture=max(rig.agar_texture, 0.02))
    if draw.chance(0.1):
        rig = replace(rig, camera="drift")
    shape: Arena = "round" if draw.chance(0.65) else "square"
    if across > 8 and draw.chance(0.2):
        rows = min(int(across / 4), 3)
        view = layout.field_of_view(rig)
        columns = max(int(rows * view.half_width / view.half_height), 1)
        return replace(rig, arena=shape, wells=(rows, columns), lawn=0.0)
    if across > 4 and draw.chance(0.35):
        return replace(rig, arena=shape)
    return replace(rig, arena="open" if draw.chance(0.25) else "frame")


def random_rig(
    seed: int, *, worms: int | None = None, duration_s: float | None = None
) -> Simulation:
    """Draw a whole recording in which a person could see the worms.

    Parameters
    ----------
    worms
        By default 1 to 25, as room allows. With 0, the same rig records an empty plate.
    duration_s
        By default, as long as 60 frames.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> len(random_rig(1, worms=2).truth.tracks)
    2
    """
    draw = Sampler(seed, 10)
    strain = random_crawler(draw)
    if draw.chance(0.15):
        strain = random_swimmer(draw, strain)
    length_px = draw.log_uniform(20, 600) if draw.chance(0.6) else draw.log_uniform(35, 160)
    size_px = _frame_size(draw, length_px, draw.log_uniform(3, 14) * (80 / length_px) ** 0.4)
    rig = _surroundings(draw, random_optics(draw, strain, length_px, size_px), length_px)
    if strain.gait == "swim":
        rig = replace(rig, fps=max(rig.fps, 20), lawn=0.0)
    homes = layout.start_areas(rig, length_px)
    area = sum(4 * home.half_width * home.half_height for home in homes)
    room = 1 if rig.camera == "follow" else min(max(area / length_px**2 / 4, 1), 25)
    drawn = max(round(room ** draw.uniform(0.2, 1)), 1)
    bend = draw.uniform(0.2, 0.7)
    still = replace(strain, name="paralysed", gait="paralysed", amplitude_rad=bend, wavelength=0.9)
    strains = [strain]
    if draw.chance(0.25):
        strains = [still] if draw.chance(0.3) else [strain, still, strain]
    return simulate(
        strains,
        rig,
        worms=drawn if worms is None else worms,
        duration_s=60 / rig.fps if duration_s is None else duration_s,
        seed=draw.seed(),
        keep_apart=draw.chance(0.7),
    )


def coiling(seed: int, *, duration_s: float = 12.0) -> Simulation:
    """Draw a clip of one worm, 60 to 250 px long, that keeps turning and coiling.

    About one in four is coiled from the first frame; the others crawl plainly at first.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> coiling(1).behaviour[0].events[0].kind in ("omega", "delta", "coil")
    True
    """
    draw = Sampler(seed, 11)
    strain = replace(
        random_crawler(draw).without_events(),
        frequency_hz=draw.uniform(0.35, 0.6),
        coil_s=draw.uniform(1, 4),
        starts_coiled=draw.chance(0.25),
    )
    length_px = draw.log_uniform(60, 250)
    follows = draw.chance(0.4)
    size_px = _frame_size(draw, length_px, 1.8 if follows else 3)
    rig = random_optics(draw, strain, length_px, size_px)
    rig = replace(rig, camera="follow" if follows else "fixed", fps=max(rig.fps, 15))
    kinds: list[EventKind] = ["omega", "delta", "coil"]
    first_s = draw.uniform(0.7, 1.5)
    script = [(float(at), kinds[draw.seed() % 3]) for at in np.arange(first_s, duration_s, 4.5)]
    return simulate(strain, rig, duration_s=duration_s, seed=draw.seed(), script=script)


def _converging_roles(
    draw: Sampler, kind: Contact, strain: Strain, rig: Rig, duration_s: float
) -> list[Role]:
    """Aim two worms at the middle of the image."""
    run_px = strain.speed_um_s * duration_s / rig.um_per_px
    length_px = strain.length_um / rig.um_per_px
    lowest, highest = {"touch": (0.7, 3.1), "cross": (0.8, 2.4), "alongside": (0.35, 0.7)}[kind]
    course = draw.uniform(0, 2 * math.pi)
    angle = draw.uniform(lowest, highest) * (1 if draw.chance(0.5) else -1)
    centre = np.array(layout.field_of_view(rig)[:2])

    def role(heading: float, behind_px: float) -> Role:
        x, y = centre - behind_px * np.array([math.cos(heading), math.sin(heading)])
        return Role(strain=strain, start_px=(x, y), heading_rad=heading, room=None)

    first = role(course, 0.4 * run_px)
    second = role(course + angle, 0.4 * run_px + draw.uniform(0.1, 0.45) * length_px)
    if kind == "touch":
        first, second = replace(first, room=0.0), replace(second, room=0.0)
    elif kind == "alongside":
        second = replace(second, room=0.12, clings_s=(0, duration_s * draw.uniform(0.45, 0.6)))
    return [first, second]


def _has_encounter(kind: Contact, recording: Simulation) -> bool:
    """Return whether two worms start apart, meet as `kind` says, and part, all within view."""
    first, second = recording.truth.tracks
    touching = (first.flags & Flag.TOUCHING) > 0
    margin = math.ceil(0.1 * len(touching))
    if touching[:margin].any() or touching[-margin:].any() or touching.mean() < 0.06:
        return False
    if ((first.flags | second.flags) & Flag.AT_EDGE).any():
        return False
    gaps = first.midline[touching, 4:-4, None] - second.midline[touching, None, 4:-4]
    widths_apart = np.linalg.norm(gaps, axis=-1).min(axis=-1) / first.width.max()
    if kind == "cross":
        return bool(widths_apart.min() < 0.25)
    beside = (widths_apart < 1.3).mean(axis=1).max()
    return bool(widths_apart.min() > 0.4 and (beside > 0.5) == (kind == "alongside"))


def encounter(seed: int, *, kind: Contact | None = None) -> Simulation:
    """Draw a clip in which two worms, 50 to 160 px long, start apart, meet, and part.

    Parameters
    ----------
    kind
        They ``touch``, ``cross`` or lie ``alongside`` each other. By default the seed, modulo 3,
        picks one of these in that order.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> len(encounter(0, kind="cross").truth.tracks)
    2
    """
    kind = kind or get_args(Contact)[seed % 3]
    require_one_of("kind", kind, get_args(Contact))
    draw = Sampler(seed, 12)
    for _ in range(_MAX_STRAINS):
        body = random_crawler(draw).without_events()
        strain = replace(body, frequency_hz=draw.uniform(0.4, 0.65), slip=0.03, wander=0.2)
        length_px = draw.log_uniform(50, 160)
        side = 2 * round(2.4 * length_px)
        rig = replace(random_optics(draw, strain, length_px, (side, side)), arena="open", fps=15.0)
        duration_s = (3.2 if kind == "alongside" else 2.7) * strain.length_um / strain.speed_um_s
        for _ in range(_MAX_STARTS):
            roles = _converging_roles(draw, kind, strain, rig, duration_s)
            recording = Simulation(roles, rig, duration_s=duration_s, seed=draw.seed())
            if _has_encounter(kind, recording):
                return recording
    raise UndulaError(f"No encounter of kind {kind!r} was found with seed {seed}; try another.")
