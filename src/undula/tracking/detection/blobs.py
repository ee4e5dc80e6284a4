"""The record of one blob (a connected component of one frame), and measures of its shape."""

from dataclasses import dataclass

import numpy as np

from undula.model.array_store import ArrayStore
from undula.model.track import POINTS, SILHOUETTE_MEASURES
from undula.posture.polyline import lengths

BLOB = np.dtype(
    [
        ("frame", np.int32),
        ("centre", np.float32, 2),
        ("area", np.float32),
        ("hole_area", np.float32),
        ("contrast", np.float32),
        # See `measure_surroundings`.
        ("roughness", np.float32),
        ("beyond", np.float32),
        ("cut_off", np.bool_),
        ("at_edge", np.bool_),
        ("silhouette", np.float32, len(SILHOUETTE_MEASURES)),
        ("trace", np.float32, (POINTS, 4)),
        ("patch_origin", np.float32, 2),
        ("patch_shape", np.int32, 2),
        ("patch_size", np.int32),
        ("patch_start", np.int64),
    ],
    align=True,
)
"""The measurements of one blob, in pixels of the frame. NaN where not measured.

Live runs store these records, so the field names are part of their file format.
"""

X, Y, WIDTH, SHADE = range(4)
"""Columns of a blob's trace: its midline, and the width and the contrast along it."""

UNSEEN = -1e-3
"""The value, in cutouts and patches, of pixels outside the frame or behind a border."""

LARGEST_GROUP = 12
"""Worms are not separated in a clump of more than this many times a typical worm's area."""

TRUNK = slice(12, 37)
"""The middle half of a midline, where a worm's width hardly changes."""

SLENDERNESS = 13
"""The usual length of a worm in body widths, for when only one of the two can be measured."""

_CHUNK = 20_000


def ramp(value: np.ndarray | float, none: float, full: float) -> np.ndarray:
    """Return 0 at `none`, rising linearly to 1 at `full`, and clipped. NaN gives 0."""
    return np.fmin(np.fmax((value - none) / (full - none), 0), 1)


@dataclass(frozen=True, eq=False)
class Shapes:
    """Shape measures of n blobs, each of shape (n,).

    Attributes
    ----------
    covered
        The fraction of the blob's area that its traced midline and widths cover.
    bulge, waist
        How much its maximum width exceeds, and its trunk's minimum falls below, the median.
    light_end, heavy_end
        Width times contrast at the weaker and at the stronger end, relative to the trunk.
    """

    length: np.ndarray
    width: np.ndarray
    covered: np.ndarray
    bulge: np.ndarray
    waist: np.ndarray
    light_end: np.ndarray
    heavy_end: np.ndarray

    @property
    def simple(self) -> np.ndarray:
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
    # Half a pixel of noise in the outline would be a large fraction of a thin worm's width.
    slack = width + 1.5
    covered = widths.mean(axis=1) * length / (blobs["area"] + blobs["hole_area"])
    bulge = (widths.max(axis=1) - width) / slack
    waist = (width - widths[:, TRUNK].min(axis=1)) / slack
    weighted = widths * np.minimum(shades, shades[:, TRUNK].mean(axis=1, keepdims=True))
    ends = np.stack([weighted[:, 2:6], weighted[:, POINTS - 6 : POINTS - 2]]).mean(axis=2)
    ends /= weighted[:, TRUNK].mean(axis=1)
    return length, width, covered, bulge, waist, ends.min(axis=0), ends.max(axis=0)


def silhouette_measure(blobs: np.ndarray, name: str) -> np.ndarray:
    """Return one of the `SILHOUETTE_MEASURES`."""
    return blobs["silhouette"][..., SILHOUETTE_MEASURES.index(name)]


def thickness(blobs: np.ndarray) -> np.ndarray:
    """Return each blob's body width from its area and perimeter, which also works for coils."""
    perimeter = silhouette_measure(blobs, "perimeter") + np.sqrt(4 * np.pi * blobs["hole_area"])
    return 2.5 * blobs["area"] / perimeter
