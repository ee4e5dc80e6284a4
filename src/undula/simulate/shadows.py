"""The transmission of light through the plate, which walls, drops, stains and pillars reduce."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from undula.simulate.anatomy import grain
from undula.simulate.rig import Rig

_PROFILE_POINTS = 12


class Wall(NamedTuple):
    """The inner edge of a rim: a circle on the plate, in pixels."""

    centre: np.ndarray
    radius: float


def walls_of(rig: Rig, length_px: float, seed: int) -> list[Wall]:
    """Return the walls of a rig. Each crosses the image and leaves most of it free."""
    random, size = np.random.default_rng([seed, 30]), np.array(rig.size_px)
    walls = []
    for _ in range(rig.walls):
        radius = max(length_px * math.exp(random.uniform(0, 3.5)), 0.35 * size.min())
        angle = random.uniform(0, 2 * math.pi)
        outwards = np.array([math.cos(angle), math.sin(angle)])
        on_wall = size / 2 + outwards * size * random.uniform(0.1, 0.45)
        walls.append(Wall(on_wall - radius * outwards, radius))
    return walls


def transmission(
    rig: Rig, origin: np.ndarray, shape: tuple[int, int], length_px: float, seed: int
) -> np.ndarray | None:
    """Return the fraction of the light that passes each pixel of the plate; None if all does."""
    if not (rig.walls or rig.drops or rig.stains or rig.pillars):
        return None
    random = np.random.default_rng([seed, 31])
    x = (np.arange(shape[1]) + origin[0]).astype(np.float32)
    y = (np.arange(shape[0])[:, None] + origin[1]).astype(np.float32)
    light = np.ones(shape, np.float32)
    for wall in walls_of(rig, length_px, seed):
        beyond = np.hypot(x - wall.centre[0], y - wall.centre[1]) - wall.radius
        light *= _wall(beyond, length_px, rig.polarity == "bright", random)
    for centre in origin + random.uniform(0, shape[::-1], (rig.drops, 2)):
        light *= _drop(x - centre[0], y - centre[1], length_px, random)
    if rig.stains:
        patches = grain(shape, length_px * random.uniform(0.25, 1.5), random)
        light *= 1 - 0.6 * rig.stains * np.clip(patches - random.uniform(0, 1.2), -0.2, 1)
    if rig.pillars:
        light *= 1 - rig.pillars * _pillars(x, y, length_px, random)
    return cv2.GaussianBlur(light, (0, 0), max(rig.blur_px, 0.4))


def _wall(
    beyond: np.ndarray, length_px: float, glows: bool, random: np.random.Generator
) -> np.ndarray:
    """Return the transmission of a meniscus, followed by a thin line, a step or a set of bands."""
    kind = random.choice(("line", "step", "bands"), p=(0.25, 0.25, 0.5))
    levels = random.uniform(0.05, 1.15, _PROFILE_POINTS)
    steps = length_px * math.exp(random.uniform(-3.2, -1)) * random.lognormal(0, 0.7, len(levels))
    if kind == "line":
        levels[0], levels[1:] = random.uniform(0.3, 0.9), random.uniform(0.8, 1.1)
        steps[:] = length_px * random.uniform(0.02, 0.09)
    elif kind == "step":
        levels[:] = random.choice((0.02, 0.1, 0.5))
    if glows and random.random() < 0.7:
        levels = 1 / np.maximum(levels, 0.15)
    if random.random() < 0.4:  # Worn plastic is not smooth.
        roughness = steps[0] * random.uniform(0, 0.5)
        size_px = length_px * random.uniform(0.05, 0.6)
        beyond = beyond + roughness * grain(beyond.shape, size_px, random)
    profile = np.interp(beyond, np.r_[0, np.cumsum(steps)], np.r_[1, levels])
    reach = length_px * random.uniform(0.05, 1)
    return profile * (1 - random.uniform(0, 0.65) * np.exp(-abs(beyond) / reach))


def _drop(
    x: np.ndarray, y: np.ndarray, length_px: float, random: np.random.Generator
) -> np.ndarray:
    """Return the transmission of a drop of liquid, whose edge is dark and of uneven thickness."""
    radius = length_px * math.exp(random.uniform(-1, 1.2))
    lobes = grain((y.size, x.size), radius * random.uniform(0.4, 2), random)
    beyond = np.hypot(x, y) - radius * (1 + random.uniform(0, 0.12) * lobes)
    tilt = (x * random.normal() + y * random.normal()) / radius
    thickness = radius * random.uniform(0.02, 0.25) * np.clip(1 + 0.5 * tilt, 0.15, 2)
    inside, within = np.clip(0.5 - beyond, 0, 1), np.clip(0.5 - beyond - thickness, 0, 1)
    lens = random.uniform(0.6, 1.05) * np.clip(1 + 0.15 * tilt, 0.5, 1.3)
    return 1 - inside + (inside - within) * random.uniform(0.1, 0.7) + within * lens


def _pillars(
    x: np.ndarray, y: np.ndarray, length_px: float, random: np.random.Generator
) -> np.ndarray:
    """Return the outlines of posts on a square or staggered lattice, from 0 to 1."""
    pitch, angle = length_px * random.uniform(0.15, 0.6), random.uniform(0, math.pi)
    u = (x * math.cos(angle) + y * math.sin(angle)) / pitch
    v = (y * math.cos(angle) - x * math.sin(angle)) / pitch
    u += random.choice((0, 0.5)) * np.round(v)
    distance = np.hypot(u - np.round(u), v - np.round(v)) * pitch
    radius = pitch * random.uniform(0.15, 0.38)
    hole = radius * random.uniform(0, 0.85)
    return np.clip(radius - distance + 0.5, 0, 1) - np.clip(hole - distance + 0.5, 0, 1)
