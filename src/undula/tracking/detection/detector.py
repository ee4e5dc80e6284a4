"""From one frame to its measured objects."""

from typing import NamedTuple

import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.detection.background import Levels, Pyramid
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.components import AREA, START, STOP, Components, find_components
from undula.tracking.detection.contrast import TILE, ContrastMap
from undula.tracking.detection.cutouts import Cutouts, cut_out, fill_holes, in_frame
from undula.tracking.detection.foregrounds import NO_SCENERY, Scenery, separate
from undula.tracking.detection.judge import appearance, in_context, log_odds, probability
from undula.tracking.detection.optics import Optics
from undula.tracking.detection.patches import pack_patches
from undula.tracking.detection.runs import place_of
from undula.tracking.detection.silhouettes import measure_silhouettes
from undula.tracking.detection.surroundings import measure_surroundings
from undula.tracking.detection.tracing import trace_midlines

SMALLEST_AREA = 0.08
"""Objects below this share of a typical worm's area are specks, and are not measured."""

LARGEST_SIDE = 6
"""Objects that span more worm lengths than this get only a centre and an area."""

_NO_PATCHES = np.empty(0, np.uint8)


class Detections(NamedTuple):
    """The objects of one frame.

    Attributes
    ----------
    blobs
        (n,) records of type `BLOB`.
    patches
        Their packed patches.
    components
        Their pixels, in a map of `stride` columns whose pixel is `scale` pixels of the frame.
    """

    blobs: np.ndarray
    patches: np.ndarray
    components: Components
    stride: int
    scale: float

    def points(self, *, every: int = 1, each: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return (x, y) in the frame of one in `every` pixels, and the blob that it is part of.

        With `each`, there are that many of every blob.
        """
        return _spread_points(self.components, self.stride, self.scale, every, each)

    def points_of(self, index: int) -> np.ndarray:
        """Return (x, y) in the frame of all the pixels of one blob."""
        one = self.components.only(np.array([index]))
        return _spread_points(one, self.stride, self.scale, 1, 0)[0]

    def owners_at(self, points: np.ndarray) -> np.ndarray:
        """Return the blob at each of `points` (..., 2) in the frame, or -1."""
        runs, spans = self.components.runs, self.components.spans
        if not len(spans):
            return np.full(points.shape[:-1], -1)
        owners = np.repeat(np.arange(len(spans)), spans[:, STOP] - spans[:, START])
        column, row = np.moveaxis(((points + 0.5) / self.scale).astype(int) + TILE, -1, 0)
        order, pixel = np.argsort(runs[:, 0]), row * self.stride + column
        run = order[np.searchsorted(runs[order, 0], pixel, side="right") - 1]
        return np.where((runs[run, 0] <= pixel) & (pixel < runs[run, 1]), owners[run], -1)


@kernel
def _spread_points(
    found: Components, stride: int, scale: float, every: int, each: int
) -> tuple[np.ndarray, np.ndarray]:
    runs, spans, total = found.runs, found.spans, 0
    for owner in range(len(spans)):
        total += each or -(-spans[owner, AREA] // every)
    points, owners, done = np.empty((total, 2)), np.empty(total, np.int64), 0
    for owner in range(len(spans)):
        count = each or -(-spans[owner, AREA] // every)
        run, passed, step = spans[owner, START], 0, spans[owner, AREA] / count
        for i in range(count):
            pixel = int((i + 0.5) * step)
            while run + 1 < spans[owner, STOP] and pixel - passed >= runs[run, 1] - runs[run, 0]:
                run, passed = run + 1, passed + runs[run, 1] - runs[run, 0]
            row, left, _ = place_of(runs[run], stride)
            points[done, 0] = in_frame(left + pixel - passed, scale)
            points[done, 1], owners[done], done = in_frame(row, scale), owner, done + 1
    return points, owners


class Detector:
    """Finds objects on a reduced image, and measures each in its own region at full detail.

    It needs no other frame, so recorded and live video share it, with any foreground.
    """

    def __init__(self, optics: Optics, scenery: Scenery = NO_SCENERY) -> None:
        self.optics, self.scenery = optics, scenery
        self.map, self._image = ContrastMap((0, 0)), np.empty((0, 0), np.uint8)

    def detect(self, pyramid: Pyramid, *, patches: bool = False) -> Detections:
        """Return the objects of a frame."""
        levels = separate(pyramid, self.optics, self.scenery)
        return self.measure(self.components(levels), patches=patches)

    def scores(self, blobs: np.ndarray) -> np.ndarray:
        """Return the probability that each object is a worm or holds one, by its looks alone."""
        return probability(log_odds(in_context(appearance(blobs, self.optics), self.optics)))

    def components(self, levels: Levels) -> Components:
        """Return a frame's objects, without measuring them."""
        self.look(levels)
        optics, values, active = self.optics, self.map.values, self.map.active
        floor, ceiling = float(optics.floor), float(max(optics.floor, 0.55 * optics.contrast))
        least = max(int(SMALLEST_AREA * optics.area / optics.fine**2), 4)
        return Components(*find_components(values, active, floor, ceiling, least))

    def look(self, levels: Levels) -> None:
        """Fill the contrast map from a frame."""
        self._image, shape, clutter = levels.fine, levels.fine.shape, self.scenery.clutter
        if shape != self.map.shape:
            self.map = ContrastMap(shape)
        fits = clutter is not None and clutter.fine.shape == shape
        self.map.update(levels, self.optics, clutter if fits else None)

    def measure(self, found: Components, *, patches: bool = False) -> Detections:
        """Measure components of the contrast map, and pack their `patches` if asked."""
        optics, scale, values = self.optics, float(self.optics.fine), self.map.values
        blobs, packed, step = np.zeros(len(found.spans), BLOB), _NO_PATCHES, optics.patch_step
        margin, largest = int((optics.width + 3 * step) / scale), LARGEST_SIDE * optics.length
        pictures = cut_out(values, found, margin, largest / scale, scale, blobs)
        cutouts = Cutouts(*pictures, found.shades, scale)
        if patches:
            packed = pack_patches(cutouts, step / scale, float(optics.contrast), blobs)
        fill_holes(cutouts, blobs)
        measure_silhouettes(cutouts, blobs)
        sparse_from = 400.0 if optics.width > 7 * scale else np.inf
        trace_midlines(cutouts, float(optics.noise), sparse_from, blobs)
        measure_surroundings(self._image, scale, blobs)
        return Detections(blobs, packed, found, values.shape[1], scale)
