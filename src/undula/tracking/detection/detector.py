"""Detect and measure the blobs of one frame."""

from typing import NamedTuple

import numpy as np

from undula.posture.kernel import kernel
from undula.tracking.detection.background import Levels, Pyramid
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.classifier import appearance, in_context, log_odds, probability
from undula.tracking.detection.components import (
    AREA,
    START,
    STOP,
    Components,
    find_components,
    row_and_columns,
)
from undula.tracking.detection.contrast import TILE, ContrastMap
from undula.tracking.detection.cutouts import Cutouts, cut_out, fill_holes, in_frame, pack_patches
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.segmentation import NO_BACKGROUND, StaticBackground, segment
from undula.tracking.detection.silhouettes import measure_silhouettes, measure_surroundings
from undula.tracking.detection.tracing import trace_midlines

SMALLEST_AREA = 0.08
"""Objects below this fraction of a typical worm's area are specks, and are not measured."""

LARGEST_SIDE = 6
"""Objects that span more worm lengths than this get only a centre and an area."""

_NO_PATCHES = np.empty(0, np.uint8)


class Detections(NamedTuple):
    """The blobs of one frame.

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

        If `each` is given, every blob gets that number of points instead.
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
            row, left, _ = row_and_columns(runs[run], stride)
            points[done, 0] = in_frame(left + pixel - passed, scale)
            points[done, 1], owners[done], done = in_frame(row, scale), owner, done + 1
    return points, owners


class Detector:
    """Finds blobs in a coarse image, and measures each at the fine reduction.

    It needs no other frame, so it serves both recorded and live video.
    """

    def __init__(self, params: DetectionParams, static: StaticBackground = NO_BACKGROUND) -> None:
        self.params, self.static = params, static
        self.map, self._image = ContrastMap((0, 0)), np.empty((0, 0), np.uint8)

    def detect(self, pyramid: Pyramid, *, patches: bool = False) -> Detections:
        """Return the objects of a frame."""
        levels = segment(pyramid, self.params, self.static)
        return self.measure(self.components(levels), patches=patches)

    def scores(self, blobs: np.ndarray) -> np.ndarray:
        """Return the probability that each blob is or contains a worm, by appearance alone."""
        return probability(log_odds(in_context(appearance(blobs, self.params), self.params)))

    def components(self, levels: Levels) -> Components:
        """Return a frame's objects, without measuring them."""
        self.update_map(levels)
        params, values, active = self.params, self.map.values, self.map.active
        floor, ceiling = float(params.floor), float(max(params.floor, 0.55 * params.contrast))
        least = max(int(SMALLEST_AREA * params.area / params.fine**2), 4)
        return Components(*find_components(values, active, floor, ceiling, least))

    def update_map(self, levels: Levels) -> None:
        """Fill the contrast map from a frame."""
        self._image, shape, clutter = levels.fine, levels.fine.shape, self.static.clutter
        if shape != self.map.shape:
            self.map = ContrastMap(shape)
        fits = clutter is not None and clutter.fine.shape == shape
        self.map.update(levels, self.params, clutter if fits else None)

    def measure(self, found: Components, *, patches: bool = False) -> Detections:
        """Measure components of the contrast map, and pack their `patches` if asked."""
        params, scale, values = self.params, float(self.params.fine), self.map.values
        blobs, packed, step = np.zeros(len(found.spans), BLOB), _NO_PATCHES, params.patch_step
        margin, largest = int((params.width + 3 * step) / scale), LARGEST_SIDE * params.length
        crops = cut_out(values, found, margin, largest / scale, scale, blobs)
        cutouts = Cutouts(*crops, found.shades, scale)
        if patches:
            packed = pack_patches(cutouts, step / scale, float(params.contrast), blobs)
        fill_holes(cutouts, blobs)
        measure_silhouettes(cutouts, blobs)
        sparse_from = 400.0 if params.width > 7 * scale else np.inf
        trace_midlines(cutouts, float(params.noise), sparse_from, blobs)
        measure_surroundings(self._image, scale, blobs)
        return Detections(blobs, packed, found, values.shape[1], scale)
