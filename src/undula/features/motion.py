"""Where each body part is, how fast it moves, and how its path curves.

Points and vectors are complex numbers, x + iy.
"""

import numpy as np

from undula.features.batch import PARTS, Batch, in_blocks, shared
from undula.features.rows import only, unwrap
from undula.model.series import Resolved
from undula.model.track import Flag
from undula.posture.angles import as_complex, curvature_from

_STATION_UM = 11.0
_STATION_LENGTHS = 0.011  # The same on a worm of 1 mm, for recordings without a scale.
_STATION_REACH = 10


@shared
def _centres(batch: Batch) -> np.ndarray:
    """Return (parts, T) the mean of each part's points."""

    def of(midline: np.ndarray) -> np.ndarray:
        points = as_complex(midline.transpose(1, 0, 2))
        return np.array([points[part].sum(axis=0) for part in PARTS.values()]).T

    sizes = np.array([[part.stop - part.start] for part in PARTS.values()])
    return np.divide(in_blocks(of, batch.midline).T, sizes, order="C")


@shared
def centre(batch: Batch, part: str) -> np.ndarray:
    """Return the mean of a part's points or, for ``centroid``, the centre of the silhouette."""
    if part != "centroid":
        return _centres(batch)[list(PARTS).index(part)]
    found = as_complex(batch.raw("centroid"))
    found = only(np.isfinite(found), found)
    # A whole track takes the midline's mean, lest the centre jump from one kind to the other.
    absent = batch.rows.total(~np.isnan(found))[batch.rows.track] == 0
    if absent.any():
        found[absent] = as_complex(batch.midline[absent].mean(axis=1, dtype=np.float64))
    clock = batch.setting.clock
    return batch.rows.bridge_short(found, clock.gap if clock else 0)


def coordinate(batch: Batch, part: str, axis: str) -> np.ndarray:
    return centre(batch, part).real if axis == "x" else centre(batch, part).imag


def seen(batch: Batch) -> np.ndarray:
    """Return 1 where the animal was in view, or out of it too briefly to matter, and else 0."""
    found = ~np.isnan(centre(batch, "centroid")) | batch.has_midline
    return (found | batch.flagged(Flag.COILED | Flag.TOUCHING)).astype(float)


def axis_of(batch: Batch, part: str) -> np.ndarray:
    """Return the vector from a part's last point to its first, towards the head."""
    points = batch.midline[:, PARTS[part]]
    return as_complex(points[:, 0]) - as_complex(points[:, -1])


@shared
def _frame_of(batch: Batch, part: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a part's centre and axis, bridged over every gap."""
    rows = batch.rows
    usable = batch.has_midline | (rows.total(batch.has_midline)[rows.track] > 2)
    origin, axis = rows.bridge(centre(batch, part)), rows.bridge(axis_of(batch, part))
    return (origin, axis) if usable.all() else (only(usable, origin), only(usable, axis))


def speed(batch: Batch, part: str) -> np.ndarray:
    origin, axis = _frame_of(batch, part)
    velocity = batch.rate(origin)
    # Tierpsy's whole number of frames is kept wherever it is good enough.
    size = np.abs(velocity) if batch.resolved >= Resolved.RATES else _speed_along(batch, origin)
    return only(batch.has_midline, size * np.sign((velocity * axis.conj()).real))


def _speed_along(batch: Batch, path: np.ndarray) -> np.ndarray:
    """Return the speed over a third of a second, which for a swimmer depends on that very lag."""
    lags, weights = zip(*batch.clock.lags_with_weights, strict=True)
    speeds = [np.abs(batch.clock.rate_along(batch.rows, lag)(path)) for lag in lags]
    return np.average(speeds, axis=0, weights=weights)


def angular_velocity(batch: Batch, part: str) -> np.ndarray:
    _, axis = _frame_of(batch, part)
    return only(batch.has_midline, batch.rate(unwrap(np.arctan2(axis.real, axis.imag))))


def _seen_from(batch: Batch, reference: str, part: str) -> np.ndarray:
    """Return where `part` is from `reference`: sideways + i forwards."""
    origin, axis = _frame_of(batch, reference)
    return (centre(batch, part) - origin) * 1j * axis.conj() / np.abs(axis)


def relative_radial_velocity(batch: Batch, reference: str, part: str) -> np.ndarray:
    return batch.rate(np.abs(centre(batch, part) - _frame_of(batch, reference)[0]))


def relative_angular_velocity(batch: Batch, reference: str, part: str) -> np.ndarray:
    return batch.rate(unwrap(np.angle(_seen_from(batch, reference, part))))


def sideways_speed(batch: Batch) -> np.ndarray:
    return batch.rate(_seen_from(batch, "body", "midbody").real)


def centroid_speed(batch: Batch) -> np.ndarray:
    position = centre(batch, "centroid")
    return only(~np.isnan(position), _speed_along(batch, position))


def path_curvature(batch: Batch, part: str) -> np.ndarray:
    """Return the curvature of a part's path, measured at evenly spaced stations along it.

    Only the two stations around each row are evaluated, so the cost does not depend on distance.
    """
    rows = batch.rows
    path = rows.bridge(centre(batch, part))
    path = np.where(np.isnan(path), 0, path)
    # One odometer runs through all tracks, with a step between them that no station falls on.
    odometer = np.cumsum(np.where(rows.opens_track, 1, np.abs(np.diff(path, prepend=0))))
    zero = odometer[rows.first]
    in_um = batch.tracks[0].unit == "um"
    spacing = np.full(len(rows), _STATION_UM) if in_um else _STATION_LENGTHS * batch.body_size
    final = np.ceil((odometer[rows.last] - zero) / spacing) - 1
    wanted = np.flatnonzero(np.isfinite(final) & (final >= 2 * _STATION_REACH))
    zero, spacing, final = zero[wanted], spacing[wanted], final[wanted]

    behind = np.minimum(np.floor((odometer[wanted] - zero) / spacing), final - 1)
    # A slow worm has many rows between the same two stations.
    is_new = (np.diff(behind, prepend=-1) != 0) | (np.diff(zero, prepend=-1) != 0)
    zero, spacing, final = zero[is_new], spacing[is_new], final[is_new]
    station = np.array([behind[is_new], behind[is_new] + 1])

    def around(station: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(station - _STATION_REACH, 0), np.minimum(station + _STATION_REACH, final)

    def slope(station: np.ndarray) -> np.ndarray:
        low, high = around(station)
        ends = [np.interp(zero + end * spacing, odometer, path) for end in (low, high)]
        return (ends[1] - ends[0]) / (high - low)

    low, high = around(station)
    bend = curvature_from(slope(station), (slope(high) - slope(low)) / (high - low))
    time = np.interp(zero + station * spacing, odometer, rows.index)
    early, late, start, end = np.vstack([bend, time])[:, np.cumsum(is_new) - 1]
    result = rows.unknown()
    result[wanted] = early + np.clip((wanted - start) / (end - start), 0, 1) * (late - early)
    return result
