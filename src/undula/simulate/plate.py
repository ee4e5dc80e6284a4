"""The image of the plate without its worms.

It is painted once, as relief: a value of 0 looks like bare agar, and 1 like the middle of a worm.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from undula.simulate.anatomy import grain
from undula.simulate.drawing import paint_worm
from undula.simulate.layout import dishes, start_areas
from undula.simulate.rig import Rig
from undula.simulate.schedule import SmoothNoise

_PROFILE_POINTS = 12
_SHIFT = 4


def lawn_outline(rig: Rig, seed: int) -> np.ndarray | None:
    """Return the edge (96, 2) of the lawn, which lies in the first dish, in plate pixels."""
    if not rig.lawn:
        return None
    random, home = np.random.default_rng([seed, 4]), start_areas(rig, 0)[0]
    angles = np.linspace(0, 2 * math.pi, 96, endpoint=False)
    orders = np.arange(2, 7)
    lobes = np.cos(angles[:, None] * orders + random.uniform(0, 7, 5)) @ (0.08 / orders**1.3)
    half = min(home.half_width, home.half_height)
    radius = half * random.uniform(0.5, 0.75) * (1 + lobes)
    centre = (home.x, home.y) + random.uniform(-0.1, 0.1, 2) * half
    return centre + radius[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=-1)


@dataclass(frozen=True, eq=False)
class Plate:
    """The painted plate, whose top-left pixel lies at `origin` in plate coordinates.

    `grooves` is the relief that the worms will leave, and `groove_frame` says when it appears.
    `transmission` is the fraction of light that passes drops and walls. It also dims worms.
    """

    origin: np.ndarray
    relief: np.ndarray
    grooves: np.ndarray | None
    groove_frame: np.ndarray | None
    transmission: np.ndarray | None

    def view(
        self, frame: int, offset: np.ndarray | None, size: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a new float32 image of the relief in one frame, and the transmission there."""
        corner = np.zeros(2) if offset is None else offset - self.origin
        left, top = np.floor(corner).astype(int)
        window = np.s_[top : top + size[1] + 1, left : left + size[0] + 1]
        centre = tuple(corner % 1 + (np.array(size) - 1) / 2)

        def seen(layer: np.ndarray) -> np.ndarray:
            return layer if offset is None else cv2.getRectSubPix(layer, size, centre)

        relief = self.relief[window].copy()
        if self.grooves is not None and self.groove_frame is not None:
            made = (self.groove_frame[window] <= frame).view(np.uint8)
            cv2.accumulate(self.grooves[window], relief, made)
        return seen(relief), None if self.transmission is None else seen(self.transmission[window])


class _Painter:
    def __init__(
        self, rig: Rig, origin: np.ndarray, shape: tuple[int, int], length_px: float, seed: int
    ) -> None:
        self.rig, self.origin, self.shape = rig, origin, shape
        self.length, self.width = length_px, max(0.075 * length_px, 1.2)
        self.random = np.random.default_rng([seed, 5])
        self.relief = np.zeros(shape, np.float32)
        self.light_from = self.random.uniform(0, 2 * math.pi)

    @property
    def lengths_squared(self) -> float:
        """The area of one image, in square worm lengths."""
        return math.prod(self.rig.size_px) / self.length**2

    def positions(self, per_image: int) -> np.ndarray:
        """Return random positions on the plate, about `per_image` in each field of view."""
        count = round(per_image * math.prod(self.shape) / math.prod(self.rig.size_px))
        return self.random.uniform(0, self.shape[::-1], (count, 2))

    def patch(
        self, position: np.ndarray, reach: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the relief around `position`, and its pixels' x and y relative to that."""
        left, top = np.clip(position - reach - 1, 0, self.shape[::-1]).astype(int)
        right, bottom = np.clip(position + reach + 2, 0, self.shape[::-1]).astype(int)
        x, y = np.arange(left, right) - position[0], np.arange(top, bottom)[:, None] - position[1]
        return self.relief[top:bottom, left:right], x.astype(np.float32), y.astype(np.float32)

    def embossed(self, height: np.ndarray, size_px: float) -> np.ndarray:
        """Return how a surface with features of `size_px` looks in slightly oblique light."""
        slope = math.cos(self.light_from) * cv2.Sobel(height, -1, 1, 0)
        slope += math.sin(self.light_from) * cv2.Sobel(height, -1, 0, 1)
        # In dark field every slope scatters light into the lens.
        return (abs(slope) if self.rig.polarity == "bright" else slope) * (size_px / 8)

    def lines(self, curves: list[np.ndarray], thickness: float) -> np.ndarray:
        """Return smooth lines that peak at about 1."""
        canvas = np.zeros(self.shape, np.uint8)
        fixed = [np.round(curve * 2**_SHIFT).astype(np.int32) for curve in curves]
        cv2.polylines(canvas, fixed, False, 255, max(round(thickness), 1), cv2.LINE_AA, _SHIFT)
        return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (0, 0), 0.3 + 0.25 * thickness)

    def grooves(self, curves: list[np.ndarray]) -> np.ndarray:
        thickness = self.rig.track_width * self.width
        depth = self.lines(curves, thickness)
        shading = self.embossed(depth, 0.45 * self.width + 1) + 0.3 * depth
        if self.rig.track_depth:
            # A groove's walls bend the light away, and its floor may let it through.
            floor = self.lines(curves, 0.3 * thickness) * self.random.uniform(0, 0.9)
            unevenness = 1 + 0.2 * grain(self.shape, self.length / 4, self.random)
            shading += self.rig.track_depth * ((depth - floor) * unevenness - shading)
        patchiness = 0.8 + 0.2 * grain(self.shape, self.length / 3, self.random)
        return self.rig.tracks * shading * patchiness

    def meander(
        self, position: np.ndarray, length: float, wave: float, wander: float
    ) -> np.ndarray:
        """Return a wavy random path around `position`, `length` worm lengths long."""
        along = np.arange(0, length, 0.03)
        drift = np.cumsum(wander * 0.03 * SmoothNoise(self.random, 4)(along))
        angles = self.random.uniform(0, 7) + drift + wave * np.sin(along * 2 * math.pi / 0.65)
        path = np.cumsum(np.stack([np.cos(angles), np.sin(angles)], axis=-1), axis=0)
        return position + (path - path.mean(axis=0)) * 0.03 * self.length

    def agar(self, lawn: np.ndarray | None) -> None:
        rig, random = self.rig, self.random
        if rig.agar_texture:
            size = self.width * random.uniform(0.15, 0.55)
            bumps = self.embossed(grain(self.shape, size, random), max(size, 2) * 0.7)
            patches = grain(self.shape, 3 * self.length, random)
            self.relief += rig.agar_texture * (bumps * (1 + 0.3 * patches) + 0.3 * patches)
        softness = np.ones(self.shape, np.float32)
        if lawn is not None:
            edge = lawn - self.origin
            filled = np.zeros(self.shape, np.uint8)
            corners = np.round(edge * 2**_SHIFT).astype(np.int32)
            cv2.fillPoly(filled, [corners], 255, cv2.LINE_8, _SHIFT)
            inside = cv2.GaussianBlur(filled.astype(np.float32) / 255, (0, 0), 0.3 * self.width)
            mottle = 0.6 + 0.08 * grain(self.shape, self.width, random)
            ridge = self.lines([np.vstack([edge, edge[:1]])], 1.5 * self.width)
            self.relief += rig.lawn * (inside * mottle + 0.5 * ridge * inside)
            softness += 0.5 * inside
        if rig.ripples:
            self.ripples(None if lawn is None else inside)
        if rig.tracks and rig.old_tracks:
            positions = self.positions(rig.old_tracks)
            if lawn is not None:
                # Worms spend most of their time on food, and leave deeper tracks there.
                spots = random.choice(edge, (2, rig.old_tracks // 2))
                on_food = 0.4 * spots.sum(axis=0) + 0.2 * edge.mean(axis=0)
                positions = np.vstack([positions, on_food])
            curves = [self.meander(at, random.uniform(3, 12), 0.75, 0.9) for at in positions]
            for layer in range(2):
                self.relief += (0.7 - 0.3 * layer) * softness * self.grooves(curves[layer::2])

    def ripples(self, lawn: np.ndarray | None) -> None:
        """Paint food that is covered in old tracks, most deeply at the edge of the `lawn`."""
        random, width = self.random, self.width
        if random.random() < 0.5:
            size = width * random.uniform(0.6, 2.5)
            height = 0.5 * grain(self.shape, size, random)
            height = 0.8 - 1.6 * abs(height) if random.random() < 0.5 else height
        else:
            size = width * random.uniform(0.4, 1.1)
            positions = self.positions(round(random.uniform(2, 6) * self.lengths_squared))
            curves = [self.meander(at, random.uniform(0.5, 2.5), 0.75, 0.9) for at in positions]
            height = 0.5 * np.sum([self.lines(curves[k::3], size) for k in range(3)], axis=0)
            height -= height.mean()
        shading = self.embossed(height, max(size, 2)) + random.uniform(-0.4, 0.7) * height
        shading *= 1 + 0.25 * grain(self.shape, 2 * self.length, random)
        if lawn is not None:
            inside = cv2.GaussianBlur(lawn, (0, 0), width * random.uniform(1, 3))
            edge = 4 * inside * (1 - inside)
            shading = shading * (inside + edge * random.uniform(0, 1.5))
            shading = shading + edge * random.uniform(0, 2)
        self.relief += self.rig.ripples * shading

    def blob(
        self, position: np.ndarray, long: float, short: float, soft: float, shade: float
    ) -> None:
        relief, x, y = self.patch(position, long + 2 * soft)
        if not relief.size:
            return
        angle = self.random.uniform(0, math.pi)
        u = x * math.cos(angle) + y * math.sin(angle)
        v = y * math.cos(angle) - x * math.sin(angle)
        inside = np.clip(0.5 + (short - np.hypot(u * short / long, v)) / soft, 0, 1)
        mottle = 1 + 0.12 * grain(relief.shape, max(short / 2, soft), self.random)
        relief += inside**2 * (3 - 2 * inside) * np.maximum(shade * mottle - relief, 0)

    def debris(self) -> None:
        """Paint debris, eggs, bubbles and fibres."""
        rig, random, width = self.rig, self.random, self.width
        for position in self.positions(rig.debris):
            size = width * min(random.lognormal(-1.3, 0.7), 1.6)
            if random.random() < 0.2:  # dust on the lid, far out of focus
                self.blob(position, 3.5 * size, 3 * size, 5 * size, random.uniform(0.1, 0.4))
                continue
            shade = random.uniform(0.3, 1.3)
            for lump in random.normal(0, 0.6 * size, (random.integers(1, 5), 2)):
                long = size * random.uniform(0.6, 1.2)
                self.blob(position + lump, long, long * random.uniform(0.5, 1), 1.2, shade)
        position = np.zeros(2)
        for index, scattered in enumerate(self.positions(rig.eggs)):
            clutch = index > 0 and random.random() < 0.5
            position = position + random.normal(0, 0.8 * width, 2) if clutch else scattered
            self.blob(position, 0.34 * width, 0.2 * width, 1.0, random.uniform(0.6, 0.95))
        for position in self.positions(rig.bubbles):
            radius = width * random.uniform(0.7, 3)
            relief, x, y = self.patch(position, radius + 1)
            distance = np.hypot(x, y)
            ring = np.clip(radius - distance + 0.5, 0, 1) * (1.3 * (distance / radius) ** 4 - 0.1)
            relief += random.uniform(0.6, 1) * ring
        for position in self.positions(rig.fibres):
            curve = self.meander(position, random.uniform(0.5, 3.5), 0, 1.5)
            thickness = width * random.uniform(0.12, 0.4)
            shade = random.uniform(0.3, 1) * min(thickness, 1)
            self.relief += shade * self.lines([curve], thickness)

    def lookalikes(self) -> None:
        """Paint objects that are easily mistaken for worms."""
        rig, random, width = self.rig, self.random, self.width
        for position in self.positions(rig.clods):
            size, shade = width * random.uniform(0.4, 1.8), random.uniform(0.4, 1.5)
            steps = random.normal(0, 0.7 * size, (random.integers(3, 12), 2))
            steps += random.normal(0, 0.5 * size, 2)
            for lump in position + np.cumsum(steps, axis=0):
                long = size * random.uniform(0.4, 1.4)
                self.blob(lump, long, long * random.uniform(0.4, 1), random.uniform(1, 2), shade)
        for position in self.positions(rig.lint):
            curve = self.meander(position, random.uniform(0.5, 1.8), 0, random.uniform(0, 0.6))
            curve = _bowed(curve, random.uniform(-0.25, 0.25)).astype(np.float32)
            taper = np.sin(np.linspace(0.02, 0.98, len(curve)) * math.pi) ** random.uniform(0, 0.8)
            radius = (taper * width * random.uniform(0.15, 0.5)).astype(np.float32)
            even = np.full((2, 2), random.uniform(0.4, 1.3), np.float32)
            cover = np.zeros_like(self.relief)
            paint_worm(self.relief, cover, curve, radius, even, halo=0.0, overlap=0.3)
        for layer in range(2 if rig.faint_tracks else 0):
            size, bends = random.uniform(0.3, 1.1), random.uniform(0.3, 1)
            curves = [
                at + size * self.meander(np.zeros(2), random.uniform(1, 10), bends, 1.2)
                for at in self.positions(rig.faint_tracks)[layer::2]
            ]
            lines = self.lines(curves, width * size * random.uniform(0.2, 0.8))
            shading = lines + random.uniform(0, 2) * self.embossed(lines, width * size / 2)
            patches = grain(self.shape, self.length * random.uniform(0.1, 0.6), random)
            self.relief += random.uniform(0.06, 0.4) * shading * np.clip(0.8 + 0.4 * patches, 0, 2)
        if rig.scratches:
            curves = [
                self.meander(position, random.uniform(0.3, 6), 0, random.uniform(0, 0.3))
                for position in self.positions(rig.scratches)
            ]
            lines = self.lines(curves, width * random.uniform(0.1, 0.7))
            shading = self.embossed(lines, width / 2) if random.random() < 0.4 else lines
            broken = np.clip(0.7 + 0.5 * grain(self.shape, self.length / 2, random), 0, None)
            self.relief += random.uniform(-0.4, 0.9) * shading * broken

    def rims(self) -> None:
        boxes = list(dishes(self.rig).values())
        if not boxes:
            return
        rig, random, half = self.rig, self.random, boxes[0].half_width
        outside = np.full(self.shape, half, np.float32)
        rows, columns = (np.arange(side, dtype=np.float32) for side in self.shape)
        for box in boxes:
            centre = (box.x, box.y) - self.origin
            left, top = np.maximum(centre - 1.4 * half, 0).astype(int)
            right, bottom = np.maximum(centre + 1.4 * half, 0).astype(int)
            x, y = columns[left:right] + self.origin[0], rows[top:bottom, None] + self.origin[1]
            window = outside[top:bottom, left:right]
            np.minimum(window, box.outside(x, y), out=window)
        wall = np.clip(outside + 0.5, 0, 1)
        thickness = half * random.uniform(0.04, 0.14)
        band = np.clip(thickness - outside, 0, 1)
        ridges = np.cos(outside * (2 * math.pi * random.uniform(1, 2.5) / thickness))
        rim = 1 + 0.2 * ridges + 0.1 * grain(self.shape, thickness, random)
        black = rig.agar_level / rig.contrast
        if rig.polarity == "dark":
            rim *= black * random.uniform(0.45, 0.85)
            beyond = black * random.choice((0.1, 0.4, 0.9))
        else:
            rim *= random.uniform(0.7, 2)
            beyond = black * random.uniform(-0.8, 0.3)
        meniscus = np.exp(np.minimum(outside, 0) / (half * random.uniform(0.02, 0.12)))
        self.relief += meniscus * random.uniform(0.05, 0.4)
        self.relief += wall * (band * rim + (1 - band) * beyond - self.relief)


def _bowed(curve: np.ndarray, bow: float) -> np.ndarray:
    """Return `curve` with its middle pushed aside by `bow` times the distance between its ends."""
    dx, dy = curve[-1] - curve[0]
    return curve + bow * np.outer(1 - np.linspace(-1, 1, len(curve)) ** 2, (-dy, dx))


def paint_plate(
    rig: Rig,
    *,
    length_px: float,
    view_offset: np.ndarray | None,
    lawn: np.ndarray | None,
    trails: list[np.ndarray],
    seed: int,
) -> Plate:
    """Paint as much of the plate as the camera will see.

    `trails` holds, for each crawler, the path (T, 2) of the rear of its body on the plate.
    """
    origin, extra = np.zeros(2), np.zeros(2, int)
    if view_offset is not None:
        origin = np.floor(view_offset.min(axis=0))
        extra = np.ceil(view_offset.max(axis=0) - origin).astype(int) + 2
    width, height = (int(side) for side in rig.size_px + extra)
    painter = _Painter(rig, origin, (height, width), length_px, seed)
    painter.agar(lawn)
    painter.debris()
    painter.lookalikes()
    painter.rims()
    light = transmission(rig, origin, painter.shape, length_px, seed)
    if not (rig.tracks and trails):
        return Plate(origin, painter.relief, None, None, light)
    paths = [trail - origin for trail in trails]
    # Each pixel of a groove appears when the nearest point of a path is first reached.
    frames = len(paths[0])
    steps = np.linspace(0, frames - 1, min(8 * frames, 200_000))
    reached = np.full((height, width), frames, np.float32)
    for path in paths:
        x, y = (np.interp(steps, np.arange(frames), axis).round().astype(int) for axis in path.T)
        seen = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        np.minimum.at(reached, (y[seen], x[seen]), np.ceil(steps[seen]))
    reach = 2 * math.ceil(max(0.7, rig.track_width) * painter.width) + 3
    groove_frame = cv2.erode(reached, np.ones((reach, reach), np.uint8))
    # NumPy scalars in the rig would make this float64, which OpenCV rejects.
    grooves = painter.grooves(paths).astype(np.float32)
    return Plate(origin, painter.relief, grooves, groove_frame, light)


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
