"""Where the worm is in relation to the lawn and to named regions."""

from collections.abc import Sequence

import numpy as np

from undula.features.batch import Batch, cached_step, cubic_weights
from undula.features.motion import axis_of, centre
from undula.features.rows import nan_unless
from undula.model.errors import UndulaError
from undula.posture.angles import as_complex, cross
from undula.posture.kernel import kernel
from undula.posture.polyline import lengths, resample

_FOOD_POINTS = 1000
_FOOD_WINDOW = 51
_WIDEST_OPENING = 0.02


def checked_outline(outline: np.ndarray, name: str) -> np.ndarray:
    """Return `outline` as (n, 2) float64, or raise an error if it is not a polygon."""
    corners = np.asarray(outline, np.float64)
    if corners.shape[1:] != (2,) or len(corners) < 3 or not np.isfinite(corners).all():
        raise UndulaError(f"The outline of {name} is not a polygon. Give three or more x, y pairs.")
    return corners


def food_outline(lawn: np.ndarray, *, smoothed: bool) -> np.ndarray:
    """Return the lawn's edge as 1000 smooth complex points, clockwise as seen in the image."""
    corners = checked_outline(lawn, "the lawn")
    if smoothed and len(corners) == _FOOD_POINTS:
        edge = as_complex(corners)
    else:
        # A traced contour ends next to its start, but a drawn polygon needs its last side added.
        if np.hypot(*(corners[0] - corners[-1])) > _WIDEST_OPENING * lengths(corners):
            corners = np.vstack([corners, corners[:1]])
        half = _FOOD_WINDOW // 2
        ring = np.pad(as_complex(resample(corners, _FOOD_POINTS)), half, mode="wrap")
        edge = np.convolve(ring, cubic_weights(_FOOD_WINDOW)[half], "valid")
        edge = edge.astype(np.complex64).astype(np.complex128)
    return edge if cross(edge, np.roll(edge, -1)).sum() > 0 else edge[::-1].copy()


@kernel
def _locate(
    points: np.ndarray, x: np.ndarray, y: np.ndarray, nearest: np.ndarray, inside: np.ndarray
) -> None:
    for row in range(len(points)):
        px, py = points[row].real, points[row].imag
        shortest, best, crossings = np.inf, 0, 0
        ax, ay = x[-1] - px, y[-1] - py
        for i in range(len(x)):
            bx, by = x[i] - px, y[i] - py
            if bx * bx + by * by < shortest:
                shortest, best = bx * bx + by * by, i
            if (ay > 0) != (by > 0) and (ax * by > ay * bx) == (by > 0):
                crossings += 1
            ax, ay = bx, by
        nearest[row], inside[row] = best, crossings % 2 == 1


def locate(points: np.ndarray, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the corner of `polygon` nearest to each point, and whether the point is inside."""
    nearest, inside = np.empty(len(points), np.int64), np.empty(len(points), bool)
    _locate(points, polygon.real.copy(), polygon.imag.copy(), nearest, inside)
    return nearest, inside


@cached_step
def food(batch: Batch) -> dict[str, np.ndarray]:
    """Return the body's signed ``distance`` from the lawn's edge and its ``orientation`` to it."""
    edge = batch.context.food
    if edge is None:
        return dict.fromkeys(("distance", "orientation"), batch.rows.all_nan())
    position, axis = centre(batch, "body"), axis_of(batch, "body")
    nearest, inside = locate(position, edge)
    along = edge[(nearest + 1) % len(edge)] - edge[nearest - 1]
    return {
        "distance": np.abs(position - edge[nearest]) * np.where(inside, 1, -1),
        "orientation": np.arcsin(np.clip(cross(axis, along) / np.abs(axis * along), -1, 1)),
    }


def in_region(batch: Batch, name: str) -> np.ndarray:
    """Return 1 where the centroid is in a region of this name, and 0 where it is elsewhere."""
    position = centre(batch, "centroid")
    outlines = [region.outline for region in batch.context.regions if region.name == name]
    if not outlines:
        return batch.rows.all_nan()
    return nan_unless(~np.isnan(position), in_outlines(position, outlines))


def in_outlines(points: np.ndarray, outlines: Sequence[np.ndarray]) -> np.ndarray:
    """Return whether each point, given as x + iy, is in any of the (n, 2) polygons."""
    return np.any([locate(points, as_complex(outline))[1] for outline in outlines], axis=0)
