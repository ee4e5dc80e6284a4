"""From one frame to its measured objects."""

from dataclasses import dataclass

import numpy as np

from undula.tracking.background import Levels
from undula.tracking.blobs import blank_blobs, measure_blobs
from undula.tracking.components import START, STOP, find_components
from undula.tracking.contrast import TILE, Clutter, ContrastMap
from undula.tracking.optics import EDGE_SHARE, Optics

SMALLEST_AREA = 0.08
"""Objects below this share of a typical worm's area are specks, and are not measured."""

LARGEST_SIDE = 6
"""Objects that span more worm lengths than this get only a centre and an area."""


@dataclass(frozen=True, slots=True)
class Detections:
    """The objects of one frame.

    Attributes
    ----------
    blobs
        (n,) records of type `BLOB`.
    patches
        Their packed patches.
    pixels, boxes
        Their pixels, as `find_components` gives them, in a map of `stride` columns.
    """

    blobs: np.ndarray
    patches: np.ndarray
    pixels: np.ndarray
    boxes: np.ndarray
    stride: int
    scale: int

    def points(self, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return every so-manieth pixel as (x, y) in the frame, and the blob that it is part of."""
        picked = np.arange(0, len(self.pixels), every)
        rows, columns = np.divmod(self.pixels[picked], self.stride)
        points = (np.stack([columns, rows], axis=1) - TILE + 0.5) * self.scale - 0.5
        return points, np.searchsorted(self.boxes[:, STOP], picked, side="right")

    def map_indices(self, blob: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of one blob in `ContrastMap.image`."""
        rows, columns = np.divmod(
            self.pixels[self.boxes[blob, START] : self.boxes[blob, STOP]], self.stride
        )
        return rows - TILE, columns - TILE


class Detector:
    """Finds objects on a reduced image, and measures each in its own region at full detail."""

    def __init__(self, optics: Optics, clutter: Clutter | None = None) -> None:
        self.optics, self.clutter = optics, clutter
        self.map = ContrastMap((0, 0))
        self._state = np.zeros(0, np.uint8)

    def look(self, levels: Levels) -> None:
        """Fill the contrast map from a frame."""
        shape = levels.fine.shape
        if shape != self.map.shape:
            self.map = ContrastMap(shape)
            self._state = np.zeros(self.map.values.size, np.uint8)
        fits = self.clutter is not None and self.clutter.fine.shape == shape
        self.map.update(levels, self.optics, self.clutter if fits else None)

    def cut(self, floor: float, ceiling: float, least_area: float) -> tuple[np.ndarray, ...]:
        """Return the components of the contrast map, cut between two levels."""
        least = max(int(least_area / self.optics.fine**2), 4)
        return find_components(
            self.map.values, self.map.tiles, float(floor), float(ceiling), least, self._state
        )

    def measure(self, components: tuple[np.ndarray, ...], *, in_full: bool) -> Detections:
        """Measure components; `in_full` adds their patches."""
        optics, fine = self.optics, self.optics.fine
        pixels, boxes, shades = components
        blobs = blank_blobs(len(boxes))
        patches = measure_blobs(
            self.map.values,
            pixels,
            boxes,
            shades,
            float(fine),
            optics.width / fine,
            float(optics.noise),
            LARGEST_SIDE * optics.length / fine,
            optics.patch_step / fine,
            float(optics.contrast) if in_full else 0.0,
            blobs,
        )
        if self.clutter is not None:
            x, y = (blobs["centre"].T / optics.coarse).astype(int)
            busy = self.clutter.busy
            blobs["busy"] = busy[y.clip(0, busy.shape[0] - 1), x.clip(0, busy.shape[1] - 1)]
        return Detections(blobs, patches, pixels, boxes, self.map.values.shape[1], fine)

    def detect(self, levels: Levels, *, in_full: bool = True) -> Detections:
        """Return the objects of a frame."""
        optics = self.optics
        self.look(levels)
        ceiling = max(optics.floor, 1.4 * EDGE_SHARE * optics.contrast)
        components = self.cut(optics.floor, ceiling, SMALLEST_AREA * optics.area)
        return self.measure(components, in_full=in_full)
