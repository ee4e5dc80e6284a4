"""Size, posture and silhouette: the measurements of a single frame."""

import numpy as np

from undula.features.batch import PARTS, Batch, cached_step, in_blocks
from undula.features.rows import nan_unless
from undula.model.track import SILHOUETTE_MEASURES
from undula.posture import angles
from undula.posture.angles import as_complex, cross
from undula.posture.hull import convex_hull, smallest_rectangle
from undula.posture.kernel import kernel

CURVATURE_POINTS = {"head": 5, "neck": 15, "midbody": 24, "hips": 33, "tail": 44}
_CURVED = range(4, 45)


def length(batch: Batch) -> np.ndarray:
    return in_blocks(lambda rows: np.abs(np.diff(as_complex(rows))).sum(axis=1), batch.midline)


def _area_between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    # A quadrilateral's area is half the cross product of its diagonals, wherever it lies.
    one, other = as_complex(one), as_complex(other)
    return np.abs(cross(other[:, 1:] - one[:, :-1], other[:, :-1] - one[:, 1:]).sum(axis=1)) / 2


def _area_around(midline: np.ndarray, width: np.ndarray) -> np.ndarray:
    # With sides perpendicular to the midline, each point adds its width times its arc length.
    points = as_complex(midline)
    points = np.concatenate([points[:, :1], points, points[:, -1:]], axis=1)
    return (np.abs(points[:, 2:] - points[:, :-2]) * width).sum(axis=1) / 2


def area(batch: Batch) -> np.ndarray:
    sides = batch.sides()
    if sides is None:
        return in_blocks(_area_around, batch.midline, batch.width)
    return nan_unless(batch.has_midline, in_blocks(_area_between, *sides))


def width(batch: Batch, part: str) -> np.ndarray:
    ordered = np.sort(batch.width[:, PARTS[part]], axis=1)
    # These parts have an odd number of points, and NaN sorts last.
    return nan_unless(~np.isnan(ordered[:, -1]), ordered[:, ordered.shape[1] // 2])


def head_tail_distance(batch: Batch) -> np.ndarray:
    return np.abs(as_complex(batch.midline[:, 0]) - as_complex(batch.midline[:, -1]))


@kernel
def _fit_rectangles(midlines: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(midlines)):
        if not np.isnan(midlines[row, 0, 0]):
            out[row, 0], out[row, 1] = smallest_rectangle(convex_hull(midlines[row]))


@cached_step
def _rectangles(batch: Batch) -> np.ndarray:
    def fit(midlines: np.ndarray) -> np.ndarray:
        out = np.full((len(midlines), 2), np.nan)
        # Rotated so that x rises from head to tail, the points are nearly sorted for the hull.
        points = as_complex(midlines)
        points = points * np.exp(-1j * np.angle(points[:, -1:] - points[:, :1]))
        _fit_rectangles(points.view(float).reshape(midlines.shape), out)
        return out

    return in_blocks(fit, batch.midline)


def major_axis(batch: Batch) -> np.ndarray:
    return _rectangles(batch)[:, 0]


def minor_axis(batch: Batch) -> np.ndarray:
    return _rectangles(batch)[:, 1]


def _quirkiness(longer: np.ndarray, shorter: np.ndarray) -> np.ndarray:
    return np.sqrt(1 - (shorter / longer) ** 2)


def quirkiness(batch: Batch) -> np.ndarray:
    return _quirkiness(batch["major_axis"], batch["minor_axis"])


@cached_step
def _projections(batch: Batch) -> np.ndarray:
    return in_blocks(batch.context.eigenworms.project, batch.midline)


def eigen_projection(batch: Batch, mode: int) -> np.ndarray:
    projections = _projections(batch)
    return projections[:, mode] if mode < projections.shape[1] else batch.rows.all_nan()


def _curvature_by_part(midline: np.ndarray) -> np.ndarray:
    along = np.ascontiguousarray(angles.curvature(midline).T)
    columns = []
    for part, point in CURVATURE_POINTS.items():
        values = along[max(PARTS[part].start, _CURVED.start) : min(PARTS[part].stop, _CURVED.stop)]
        mean = values.sum(axis=0) / len(values)
        columns.append([along[point], mean, np.sqrt(((values - mean) ** 2).sum(0) / len(values))])
    return np.moveaxis(np.array(columns), -1, 0)


@cached_step
def _curvatures(batch: Batch) -> np.ndarray:
    return in_blocks(_curvature_by_part, batch.midline)


def curvature(batch: Batch, part: str, kind: str) -> np.ndarray:
    """Return a part's curvature at its ``point``, or the ``mean`` or ``std`` along it."""
    index = list(CURVATURE_POINTS).index(part)
    return _curvatures(batch)[:, index, ("point", "mean", "std").index(kind)]


@cached_step
def silhouette(batch: Batch) -> dict[str, np.ndarray]:
    """Return the silhouette's unsmoothed measures, with NaN where there was no silhouette."""
    found = dict(zip(SILHOUETTE_MEASURES, batch.raw("silhouette").T.astype(float), strict=True))
    found["quirkiness"] = _quirkiness(found["box_length"], found["box_width"])
    found["compactness"] = 4 * np.pi * found["area"] / found["perimeter"] ** 2
    return found


def blob(batch: Batch, measure: str) -> np.ndarray:
    values = silhouette(batch)[measure]
    return nan_unless(batch.rows.previous(~np.isnan(values)) >= 0, batch.rows.interpolate(values))
