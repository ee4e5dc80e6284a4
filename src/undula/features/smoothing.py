"""Preparing midlines for measurement: filling gaps, smoothing and spacing the points evenly."""

from functools import cache

import numpy as np

from undula.features.clock import Clock
from undula.features.rows import Rows
from undula.posture.kernel import kernel
from undula.posture.polyline import resample_into

_BODY_WINDOW = 5


@cache
def cubic_weights(size: int) -> np.ndarray:
    """Return the Savitzky–Golay matrix: row i evaluates, at i, a cubic fitted to `size` samples."""
    basis, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, size), min(size, 4)))
    return basis @ basis.T


def complete(values: np.ndarray) -> np.ndarray:
    """Return whether each row of `values` (T, ...) holds only finite numbers."""
    return np.isfinite(np.einsum("ij->i", values.reshape(len(values), -1)))


def fill_widths(width: np.ndarray, rows: Rows, clock: Clock | None) -> np.ndarray:
    """Return `width` (T, 49) with short gaps filled, as they are in the midline."""
    known = complete(width)
    gaps = np.flatnonzero(~known & rows.within_gap(known, clock.gap if clock else 0))
    if not len(gaps):
        return width
    before, after, fraction = (part[gaps] for part in rows.neighbours(known))
    filled = width.copy()
    filled[gaps] = width[before] + fraction[:, None] * (width[after] - width[before])
    return filled


def smooth(
    curves: np.ndarray, known: np.ndarray, carried: np.ndarray, rows: Rows, clock: Clock | None
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth curves in time and along the body, and space their points evenly.

    Parameters
    ----------
    curves
        (T, n, 2) midlines or sides. Only the `known` rows are read.
    carried
        (T, n, c) values such as widths, which are smoothed along the body and move with the points.

    Returns
    -------
    curves, carried
        As float32, NaN in gaps that are too long to fill and outside the known rows.
    """
    # A track with at most two curves is too short to smooth in time, and is kept as it is.
    unchanged = (rows.total(known)[rows.track] <= 2) & (clock is not None)
    wanted = np.flatnonzero(rows.within_gap(known, clock.gap if clock else 0) & ~unchanged)
    size = clock.smoothing if clock else 1
    first, last = rows.following(known)[rows.first], rows.previous(known)[rows.last]
    start = np.clip(rows.index - size // 2, first, last - size + 1)
    # A track no longer than the window uses the last row of weights, which copies its input.
    long_enough = last - first >= size
    weights = np.vstack([cubic_weights(size), np.eye(1, size)])
    out = np.full(curves.shape, np.nan, np.float32)
    out_carried = np.full(carried.shape, np.nan, np.float32)
    _smooth_rows(
        np.require(curves, np.float32, ["C", "W"]).reshape(len(curves), -1),
        np.require(carried, np.float32, ["C", "W"]),
        wanted,
        np.where(long_enough, start, rows.index),
        np.where(long_enough, rows.index - start, size),
        weights,
        *rows.neighbours(known),
        cubic_weights(_BODY_WINDOW),
        out,
        out_carried,
    )
    kept = known & unchanged
    out[kept], out_carried[kept] = curves[kept], carried[kept]
    return out, out_carried


@kernel
def _smooth_rows(
    curves: np.ndarray,
    carried: np.ndarray,
    wanted: np.ndarray,
    start: np.ndarray,
    weight_row: np.ndarray,
    weights: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    fraction: np.ndarray,
    body_weights: np.ndarray,
    out: np.ndarray,
    out_carried: np.ndarray,
) -> None:
    """Interpolate, smooth and resample row by row, so that no step needs a copy of the track."""
    points, channels = out.shape[1], 2 + carried.shape[2]
    in_time, line = np.empty(2 * points), np.empty(points)
    along, even = np.empty((points, channels)), np.empty((points, channels))
    for row in wanted:
        for i in range(2 * points):
            in_time[i] = 0.0
        for tap in range(weights.shape[1]):
            weight, source = weights[weight_row[row], tap], start[row] + tap
            if weight != 0:
                early, late = curves[before[source]], curves[after[source]]
                late_weight = weight * fraction[source]
                for i in range(2 * points):
                    in_time[i] += (weight - late_weight) * early[i] + late_weight * late[i]
        for channel in range(channels):
            for i in range(points):
                line[i] = in_time[2 * i + channel] if channel < 2 else carried[row, i, channel - 2]
            for i in range(points):
                low = min(max(i - _BODY_WINDOW // 2, 0), points - _BODY_WINDOW)
                total = 0.0
                for tap in range(_BODY_WINDOW):
                    total += body_weights[np.uint64(i - low), tap] * line[np.uint64(low + tap)]
                along[i, channel] = total
        resample_into(along, even)
        for i in range(points):
            out[row, i, 0], out[row, i, 1] = even[i, 0], even[i, 1]
            for channel in range(2, channels):
                out_carried[row, i, channel - 2] = even[i, channel]
