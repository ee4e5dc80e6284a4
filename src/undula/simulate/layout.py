"""The layout of the plate: dishes, starting positions and the camera's field of view."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from undula.simulate.rig import Rig
from undula.simulate.schedule import SmoothNoise

_FOLLOWED_ARENA_LENGTHS = 7
_FOLLOWING_LAG_S = 0.7


class Box(NamedTuple):
    """A rectangle with rounded corners, which may be a circle."""

    x: float
    y: float
    half_width: float
    half_height: float
    corner: float

    def scaled(self, factor: float) -> "Box":
        """Return the box in another unit."""
        return Box(*(value * factor for value in self))

    def inset(self, margin: float) -> "Box":
        """Return the box with its edge moved inwards."""
        return Box(self.x, self.y, *(value - margin for value in self[2:]))

    def outside(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return how far points are beyond the edge; negative inside."""
        dx = abs(x - self.x) - self.half_width + self.corner
        dy = abs(y - self.y) - self.half_height + self.corner
        beyond = np.sqrt(np.maximum(dx, 0) ** 2 + np.maximum(dy, 0) ** 2)
        return beyond + np.minimum(np.maximum(dx, dy), 0) - self.corner

    def outline(self) -> np.ndarray:
        """Return the edge as a polygon (64, 2)."""
        angles = (np.arange(64) + 0.5) * 2 * math.pi / 64
        rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        straight = np.array([self.half_width, self.half_height]) - self.corner
        return (self.x, self.y) + np.sign(rays) * straight + rays * self.corner


def border_px(rig: Rig) -> int:
    """Return the width of each black bar."""
    return round(rig.border * rig.size_px[0])


def field_of_view(rig: Rig, *, corner_px: float = 0.0) -> Box:
    """Return the part of the image between the black bars."""
    width, height = rig.size_px
    half_width, half_height = width / 2 - border_px(rig), height / 2
    corner = min(corner_px, half_width, half_height)
    return Box((width - 1) / 2, (height - 1) / 2, half_width, half_height, corner)


def dishes(rig: Rig) -> dict[str, Box]:
    """Return the inside of every dish or well, in pixels, by name and row by row."""
    if not rig.has_rim:
        return {}
    view, (rows, columns) = field_of_view(rig), rig.wells
    pitch = 2 * min(view.half_width / columns, view.half_height / rows)
    half = pitch * (rig.well_width / 2 if rows * columns > 1 else 0.46)
    corner = half if rig.arena == "round" else rig.well_corner * half
    boxes = {}
    for row, column in np.ndindex(rows, columns):
        letters = "A" * (row // 26) + chr(ord("A") + row % 26)
        x = view.x + (column - (columns - 1) / 2) * pitch
        y = view.y + (row - (rows - 1) / 2) * pitch
        boxes[f"{letters}{column + 1}"] = Box(x, y, half, half, corner)
    return boxes


def start_areas(rig: Rig, length_px: float) -> list[Box]:
    """Return the areas over which the worms are distributed: the dishes, or the whole image."""
    return list(dishes(rig).values()) or [field_of_view(rig, corner_px=length_px)]


def boundary(rig: Rig, home: Box, length_px: float) -> Box:
    """Return the boundary that a worm which starts in `home` stays within."""
    if rig.has_rim:
        return home
    if rig.camera == "follow":
        # Bounded, because the whole visited plate is painted in advance.
        reach = max(_FOLLOWED_ARENA_LENGTHS / 2 * length_px, home.half_width, home.half_height)
        return Box(home.x, home.y, reach, reach, reach)
    return Box(home.x, home.y, 1e7, 1e7, 1e7) if rig.arena == "open" else home


def free_position(
    home: Box, taken: np.ndarray, length_px: float, random: np.random.Generator
) -> np.ndarray:
    """Return a random point in `home`, clear of its walls and of `taken` (n, 2) if possible."""
    points = (home.x, home.y) + random.uniform(-1, 1, (200, 2)) * (home[2], home[3])
    points[-1] = home.x, home.y
    squares = (points[:, :1] - taken[:, 0]) ** 2 + (points[:, 1:] - taken[:, 1]) ** 2
    gaps = np.minimum(np.sqrt(squares.min(axis=1, initial=np.inf)), 1.4 * length_px)
    too_near = np.maximum(home.outside(*points.T) + 0.7 * length_px, 0)
    return points[np.argmax(gaps - 10 * too_near)]


def view_offset(
    rig: Rig, time_s: np.ndarray, followed_px: np.ndarray | None, random: np.random.Generator
) -> np.ndarray | None:
    """Return the shift (T, 2) from image to plate, or None for a fixed camera."""
    if rig.camera == "fixed":
        return None
    if rig.camera == "drift" or followed_px is None:
        offset = rig.drift_px * np.stack([SmoothNoise(random, 25)(time_s) for _ in "xy"], axis=-1)
        return offset - offset[0]
    lag = _FOLLOWING_LAG_S * rig.fps
    size = (1, 2 * math.ceil(3 * lag) + 1)
    path = followed_px.astype(float)
    smoothed = cv2.GaussianBlur(path, size, lag, borderType=cv2.BORDER_REPLICATE)
    return smoothed - field_of_view(rig)[:2]
