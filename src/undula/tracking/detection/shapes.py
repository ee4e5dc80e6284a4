"""Measures of an object's shape, from its trace and its silhouette."""

from dataclasses import dataclass

import numpy as np

from undula.model.array_store import ArrayStore
from undula.model.track import POINTS, SILHOUETTE_MEASURES
from undula.posture.polyline import lengths
from undula.tracking.detection.tracing import SHADE, WIDTH

LARGEST_GROUP = 12
"""Worms are not separated in a heap of more than this many times a typical worm's area."""

TRUNK = slice(12, 37)
"""The middle half of a midline, where a worm's width hardly changes."""

_CHUNK = 20_000


def ramp(value: np.ndarray | float, none: float, full: float) -> np.ndarray:
    """Return 0 at `none` and beyond, rising evenly to 1 at `full`; NaN counts as 0."""
    return np.fmin(np.fmax((value - none) / (full - none), 0), 1)


@dataclass(frozen=True, eq=False)
class Shapes:
    """Summaries of traced blobs, (n,) each.

    Attributes
    ----------
    covered
        The share of the object that a body on its trace covers.
    bulge, waist
        By what share it is wider than its trunk at its widest, and narrower within its trunk.
    light_end, heavy_end
        The width times contrast of each end, over that of the trunk.
    """

    length: np.ndarray
    width: np.ndarray
    covered: np.ndarray
    bulge: np.ndarray
    waist: np.ndarray
    light_end: np.ndarray
    heavy_end: np.ndarray

    @property
    def plain(self) -> np.ndarray:
        """Whether each object is one smooth, unbranched tube, so that its trace can be trusted."""
        smooth = ramp(self.bulge, 0.6, 0.3) * ramp(self.waist, 0.6, 0.35)
        return smooth * ramp(self.covered, 0.75, 0.9) > 0.5


def shapes_of(blobs: np.ndarray) -> Shapes:
    """Measure each of `blobs` by its trace."""
    store, columns = ArrayStore(len(blobs)), []
    for start in range(0, max(len(blobs), 1), _CHUNK):
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = _measure(blobs[start : start + _CHUNK])
        if not start:
            columns += [store.empty((len(blobs),), part.dtype) for part in parts]
        for column, part in zip(columns, parts, strict=True):
            column[start : start + _CHUNK] = part
    return Shapes(*columns)


def _measure(blobs: np.ndarray) -> tuple[np.ndarray, ...]:
    trace = blobs["trace"]
    widths, shades = trace[..., WIDTH], trace[..., SHADE]
    length = lengths(trace[..., :2]) + 1e-6
    width = np.sort(widths[:, TRUNK], axis=1)[:, 12] + 1e-6
    # Half a pixel of the outline's noise is a large share of a thin worm.
    slack = width + 1.5
    covered = widths.mean(axis=1) * length / (blobs["area"] + blobs["hole_area"])
    bulge = (widths.max(axis=1) - width) / slack
    waist = (width - widths[:, TRUNK].min(axis=1)) / slack
    ink = widths * np.minimum(shades, shades[:, TRUNK].mean(axis=1, keepdims=True))
    ends = np.stack([ink[:, 2:6], ink[:, POINTS - 6 : POINTS - 2]]).mean(axis=2)
    ends /= ink[:, TRUNK].mean(axis=1)
    return length, width, covered, bulge, waist, ends.min(axis=0), ends.max(axis=0)


def silhouette_measure(blobs: np.ndarray, name: str) -> np.ndarray:
    """Return one of the `SILHOUETTE_MEASURES`."""
    return blobs["silhouette"][..., SILHOUETTE_MEASURES.index(name)]


def thickness(blobs: np.ndarray) -> np.ndarray:
    """Return the width of each blob's limbs, from its area and perimeter: it may be tangled."""
    perimeter = silhouette_measure(blobs, "perimeter") + np.sqrt(4 * np.pi * blobs["hole_area"])
    return 2.5 * blobs["area"] / perimeter
