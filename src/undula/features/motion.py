"""Where each body part is, how fast it moves, and how its path curves.

Points and vectors are complex numbers, x + iy.
"""

import numpy as np

from undula.features.batch import PARTS, Batch, cached_step, in_blocks
from undula.features.rows import nan_unless, unwrap
from undula.model.series import Resolved
from undula.model.track import Flag
from undula.posture.angles import as_complex, curvature_from

_SPACING_UM = 11.0
_SPACING_LENGTHS = 0.011  # The same on a worm of 1 mm, for recordings without a scale.
_SLOPE_HALF_WINDOW = 10


@cached_step
def _centres(batch: Batch) -> np.ndarray:
    """Return (parts, T) the mean of each part's points."""

    def part_sums(midline: np.ndarray) -> np.ndarray:
        points = as_complex(midline.transpose(1, 0, 2))
        return np.array([points[part].sum(axis=0) for part in PARTS.values()]).T

    sizes = np.array([[part.stop - part.start] for part in PARTS.values()])
    return np.divide(in_blocks(part_sums, batch.midline).T, sizes, order="C")


@cached_step
def centre(batch: Batch, part: str) -> np.ndarray:
    """Return the mean of a part's points or, for ``centroid``, the centre of the silhouette."""
    if part != "centroid":
        return _centres(batch)[list(PARTS).index(part)]
    found = as_complex(batch.raw("centroid"))
    found = nan_unless(np.isfinite(found), found)
    # Only a track with no centroid at all uses the midline's mean: mixing the two would add jumps.
    absent = batch.rows.total(~np.isnan(found))[batch.rows.track] == 0
    if absent.any():
        found[absent] = as_complex(batch.midline[absent].mean(axis=1, dtype=np.float64))
    clock = batch.context.clock
    return batch.rows.fill_gaps(found, clock.gap if clock else 0)


def coordinate(batch: Batch, part: str, axis: str) -> np.ndarray:
    return centre(batch, part).real if axis == "x" else centre(batch, part).imag


def seen(batch: Batch) -> np.ndarray:
    """Return 1 where the animal is in view or in a short gap, and otherwise 0."""
    found = ~np.isnan(centre(batch, "centroid")) | batch.has_midline
    return (found | batch.flagged(Flag.COILED | Flag.TOUCHING)).astype(float)


def axis_of(batch: Batch, part: str) -> np.ndarray:
    """Return the vector from a part's last point to its first, towards the head."""
    points = batch.midline[:, PARTS[part]]
    return as_complex(points[:, 0]) - as_complex(points[:, -1])


@cached_step
def _centre_and_axis(batch: Batch, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a part's centre and axis, interpolated across every gap."""
    rows = batch.rows
    usable = batch.has_midline | (rows.total(batch.has_midline)[rows.track] > 2)
    origin, axis = rows.interpolate(centre(batch, part)), rows.interpolate(axis_of(batch, part))
    if usable.all():
        return origin, axis
    return nan_unless(usable, origin), nan_unless(usable, axis)


def speed(batch: Batch, part: str) -> np.ndarray:
    origin, axis = _centre_and_axis(batch, part)
    velocity = batch.rate(origin)
    # Use Tierpsy's lag, a whole number of frames, wherever it is accurate enough.
    size = np.abs(velocity) if batch.resolved >= Resolved.RATES else _speed_along(batch, origin)
    return nan_unless(batch.has_midline, size * np.sign((velocity * axis.conj()).real))


def _speed_along(batch: Batch, path: np.ndarray) -> np.ndarray:
    """Return the speed over exactly a third of a second. A swimmer's speed depends on that lag."""
    lags, weights = zip(*batch.clock.lags_with_weights, strict=True)
    speeds = [np.abs(batch.clock.rate_along(batch.rows, lag)(path)) for lag in lags]
    return np.average(speeds, axis=0, weights=weights)


def angular_velocity(batch: Batch, part: str) -> np.ndarray:
    _, axis = _centre_and_axis(batch, part)
    return nan_unless(batch.has_midline, batch.rate(unwrap(np.arctan2(axis.real, axis.imag))))


def _relative_position(batch: Batch, reference: str, part: str) -> np.ndarray:
    """Return the position of `part` relative to `reference`, as sideways + i * forwards."""
    origin, axis = _centre_and_axis(batch, reference)
    return (centre(batch, part) - origin) * 1j * axis.conj() / np.abs(axis)


def relative_radial_velocity(batch: Batch, reference: str, part: str) -> np.ndarray:
    return batch.rate(np.abs(centre(batch, part) - _centre_and_axis(batch, reference)[0]))


def relative_angular_velocity(batch: Batch, reference: str, part: str) -> np.ndarray:
    return batch.rate(unwrap(np.angle(_relative_position(batch, reference, part))))


def sideways_speed(batch: Batch) -> np.ndarray:
    return batch.rate(_relative_position(batch, "body", "midbody").real)


def centroid_speed(batch: Batch) -> np.ndarray:
    position = centre(batch, "centroid")
    return nan_unless(~np.isnan(position), _speed_along(batch, position))


def path_curvature(batch: Batch, part: str) -> np.ndarray:
    """Return the curvature of a part's path, measured at evenly spaced samples along it.

    Only the two samples around each row are evaluated, so the cost does not depend on distance.
    """
    rows = batch.rows
    path = rows.interpolate(centre(batch, part))
    path = np.where(np.isnan(path), 0, path)
    # The distance accumulates over all tracks, with a step between them that holds no sample.
    travelled = np.cumsum(np.where(rows.is_track_start, 1, np.abs(np.diff(path, prepend=0))))
    origin = travelled[rows.first]
    in_um = batch.tracks[0].unit == "um"
    spacing = np.full(len(rows), _SPACING_UM) if in_um else _SPACING_LENGTHS * batch.body_size
    final = np.ceil((travelled[rows.last] - origin) / spacing) - 1
    wanted = np.flatnonzero(np.isfinite(final) & (final >= 2 * _SLOPE_HALF_WINDOW))
    origin, spacing, final = origin[wanted], spacing[wanted], final[wanted]

    behind = np.minimum(np.floor((travelled[wanted] - origin) / spacing), final - 1)
    # A slow worm has many rows between the same two samples, so evaluate each pair once.
    is_new = (np.diff(behind, prepend=-1) != 0) | (np.diff(origin, prepend=-1) != 0)
    origin, spacing, final = origin[is_new], spacing[is_new], final[is_new]
    sample = np.array([behind[is_new], behind[is_new] + 1])

    def around(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = sample - _SLOPE_HALF_WINDOW, sample + _SLOPE_HALF_WINDOW
        return np.maximum(low, 0), np.minimum(high, final)

    def slope(sample: np.ndarray) -> np.ndarray:
        low, high = around(sample)
        ends = [np.interp(origin + end * spacing, travelled, path) for end in (low, high)]
        return (ends[1] - ends[0]) / (high - low)

    low, high = around(sample)
    bend = curvature_from(slope(sample), (slope(high) - slope(low)) / (high - low))
    time = np.interp(origin + sample * spacing, travelled, rows.index)
    early, late, start, end = np.vstack([bend, time])[:, np.cumsum(is_new) - 1]
    result = rows.all_nan()
    result[wanted] = early + np.clip((wanted - start) / (end - start), 0, 1) * (late - early)
    return result
