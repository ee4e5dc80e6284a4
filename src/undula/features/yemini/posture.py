"""Measurements of a single frame: widths, bends, and the body as a wave along its major axis."""

from functools import partial

import numpy as np

from undula.features.batch import PARTS, Batch, cached_step, in_blocks
from undula.features.rows import nan_unless
from undula.features.yemini import spectra
from undula.posture.angles import as_complex, bend_angles

ARM = 4
"""A twelfth of the body, in segments. Bends are unknown this near to either end."""

POINTS_OF = PARTS | {
    "head_tip": slice(0, 4),
    "head_base": slice(4, 8),
    "tail_base": slice(41, 45),
    "tail_tip": slice(45, 49),
}
"""The midline points of each part. The tips are a point longer than Tierpsy's."""

_LONGEST_WAVE_LENGTHS = 2
_MIN_SECONDARY = 0.5


def gaussian(size: int) -> np.ndarray:
    """Return `size` weights that sum to 1 and end 2.5 standard deviations from their middle."""
    weights = np.exp(-0.5 * (2.5 * np.linspace(-1, 1, size)) ** 2)
    return weights / weights.sum()


@cached_step
def midline(batch: Batch) -> np.ndarray:
    """Return the (T, 49, 2) unsmoothed midlines."""
    return batch.raw("midline")


@cached_step
def centre(batch: Batch, part: str) -> np.ndarray:
    return as_complex(midline(batch)[:, POINTS_OF[part]].mean(axis=1, dtype=np.float64))


def axis_of(batch: Batch, part: str) -> np.ndarray:
    """Return the vector from a part's last point to its first."""
    points = midline(batch)[:, POINTS_OF[part]]
    return as_complex(points[:, 0]) - as_complex(points[:, -1])


def orientation(batch: Batch, start: str, end: str) -> np.ndarray:
    return np.angle(centre(batch, end) - centre(batch, start))


def width(batch: Batch, part: str) -> np.ndarray:
    return batch.raw("width")[:, PARTS[part]].mean(axis=1, dtype=np.float64)


@cached_step
def _bends(batch: Batch) -> np.ndarray:
    return -in_blocks(partial(bend_angles, arm=ARM, step=1), midline(batch))


def bends(batch: Batch, points: slice) -> np.ndarray:
    """Return the (T, n) angles at those of `points` that have one."""
    return _bends(batch)[:, max(points.start - ARM, 0) : points.stop - ARM]


def bend_mean(batch: Batch, part: str) -> np.ndarray:
    return bends(batch, PARTS[part]).mean(axis=1)


def bend_sd(batch: Batch, part: str) -> np.ndarray:
    return bends(batch, PARTS[part]).std(axis=1, ddof=1) * np.sign(bend_mean(batch, part))


def bend_count(batch: Batch) -> np.ndarray:
    angles, weights = _bends(batch), gaussian(ARM + 1)
    blur = sum(each * np.eye(angles.shape[1], k=k - ARM // 2) for k, each in enumerate(weights))
    side = angles @ blur > 0
    flips = side[:, 1:] != side[:, :-1]
    short_ends = [end.any(axis=1) for end in (flips[:, : ARM - 1], flips[:, 1 - ARM :])]
    return nan_unless(~np.isnan(angles[:, 0]), 1 + flips.sum(axis=1) - np.sum(short_ends, axis=0))


def _along_axis(midlines: np.ndarray, widths: np.ndarray) -> np.ndarray:
    points = as_complex(midlines)
    points = points - points.mean(axis=1, keepdims=True)
    # The filled body is a row of slabs across the midline. Without widths it is the line itself.
    has_width = ~np.isnan(widths).any(axis=1, keepdims=True)
    mass = np.where(has_width, widths, 1)
    offset = points - (mass * points).sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
    tangent = np.gradient(points, axis=1)
    across = np.where(has_width, widths**2 / 12, 0)
    spread = (mass * (np.abs(offset) ** 2 + across)).sum(axis=1)
    stretch = (mass * (offset**2 - across * tangent / tangent.conj())).sum(axis=1)
    eccentricity = np.sqrt(2 * np.abs(stretch) / (spread + np.abs(stretch)))
    turned = points * np.exp(-0.5j * np.angle(stretch))[:, None]
    x, y = turned.real, turned.imag
    above, below, extent = y.max(axis=1), -y.min(axis=1), np.ptp(x, axis=1)
    columns = [
        nan_unless(has_width[:, 0], eccentricity),
        above + below,
        np.minimum(above, below) / np.maximum(above, below),
        extent,
        *(extent / cycles for cycles in _strongest_waves(x, y)),
    ]
    return np.stack(columns, axis=1)


def _strongest_waves(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return (2, T) cycles per extent of the two highest peaks; NaN unless y is a function of x."""
    fraction = (x - x[:, :1]) / (x[:, -1:] - x[:, :1])
    usable = (np.diff(fraction) > 0).all(axis=1)
    cycles = np.full((2, len(x)), np.nan)
    if usable.any():
        # Offsetting the rows along one axis lets a single call interpolate all of them.
        apart = 2 * np.arange(usable.sum())[:, None]
        even = np.interp(apart + spectra.SAMPLES, (apart + fraction[usable]).flat, y[usable].flat)
        amplitudes = spectra.spectrum(even)
        heights = spectra.peaks(amplitudes)
        order = np.argsort(-heights, axis=1)[:, :2]
        first, second = np.take_along_axis(heights, order, axis=1).T
        cycles[:, usable] = (
            nan_unless(first > 0, spectra.cycles_at(amplitudes, order[:, 0])),
            nan_unless(second > _MIN_SECONDARY * first, spectra.cycles_at(amplitudes, order[:, 1])),
        )
    return cycles


@cached_step
def along_axis(batch: Batch) -> dict[str, np.ndarray]:
    """Return the measures that refer to the ellipse with the moments of the filled body."""
    names = ("eccentricity", "max_amplitude", "amplitude_ratio", "track_length")
    *columns, primary, secondary = in_blocks(_along_axis, midline(batch), batch.raw("width")).T
    longest = _LONGEST_WAVE_LENGTHS * batch["length"]
    return dict(zip(names, columns, strict=True)) | {
        "primary_wavelength": np.minimum(primary, longest),
        "secondary_wavelength": np.minimum(secondary, longest),
    }
