"""The closest pair of windows in a series, exactly, for several lengths at once.

All pairs at one lag lie on a diagonal, along which a window's distance is a difference of running
sums. The sums are of whole numbers, rounded down: they cannot drift, and they give a lower bound.
Only pairs whose bound could beat the best so far are measured, in double precision.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from undula.model.errors import UndulaError
from undula.motifs.sampling import window_starts
from undula.motifs.types import LENGTHS
from undula.posture.kernel import inlined, kernel

ROUNDING = 2.0**-24
"""The relative error of one operation in single precision."""

_LAGS = 64  # diagonals that advance side by side
_ROWS = 16  # steps along them between checks of the bounds


class Pair(NamedTuple):
    """Two windows of `length` samples: their starts, and the Euclidean distance between them."""

    length: int
    first: int
    second: int
    distance: float


def checked_series(series: np.ndarray) -> np.ndarray:
    """Return `series` as (T, channels) float64, in which a gap is NaN in every channel."""
    values = np.array(series, np.float64, order="C")
    if values.ndim != 2 or not values.shape[1]:
        raise UndulaError(
            f"The amplitudes have the shape {values.shape}. "
            "Give a row per sample and a column per eigenworm."
        )
    values[~np.isfinite(values).all(axis=1)] = np.nan
    return values


def closest_pairs(series: np.ndarray, lengths: Sequence[int] = LENGTHS) -> list[Pair]:
    """Find the two most similar windows of each length, without normalising them.

    The windows may touch but not overlap, and neither holds a NaN. Of equal pairs the earliest
    wins. Lengths that do not fit twice are left out. Time grows with the square of T.

    Parameters
    ----------
    series
        (T, channels) eigenworm amplitudes.

    Returns
    -------
    list of Pair
        One for each length that fits.

    Examples
    --------
    >>> closest_pairs(np.array([[0.0], [1], [5], [9], [1], [5]]), [2])
    [Pair(length=2, first=1, second=4, distance=0.0)]
    """
    values = checked_series(series)
    if min(lengths, default=1) < 1:
        raise UndulaError(f"A motif's length is {min(lengths)}. Give 1 sample or more.")
    initial = []
    for length in lengths:
        starts = window_starts(values, length)
        if len(starts) and starts[-1] - starts[0] >= length:
            initial.append((length, starts[0], starts[-1]))
    if not initial:
        return []
    pairs, squares = np.array(initial, np.int64), np.empty(len(initial))
    # The first four channels are enough for a lower bound. The padding is a gap.
    single = np.full((4, len(values) + _LAGS + _ROWS), np.nan, np.float32)
    centred = (values - np.nanmean(values, axis=0))[:, :4]
    size = max(np.nanmax(np.abs(centred)), 1e-30)
    single[:, : len(values)] = 0
    single[: centred.shape[1], : len(values)] = centred.T / size
    sums = np.zeros((len(values) + _ROWS + 1) * _LAGS, np.uint32)
    _search(values.ravel(), values.shape[1], single, size, sums, pairs, squares)
    return list(map(Pair, *pairs.T.tolist(), np.sqrt(squares).tolist()))


@inlined
def squared_distance(first: np.ndarray, second: np.ndarray, sign: float) -> float:
    """Return the squared distance of `first` from `sign` times `second`."""
    total = 0.0
    for i in range(len(first)):
        step = first[i] - sign * second[i]
        total += step * step
    return total


@inlined
def _window_distance(
    values: np.ndarray, channels: int, length: int, first: int, second: int
) -> float:
    a, b, size = first * channels, second * channels, length * channels
    return squared_distance(values[a : a + size], values[b : b + size], 1.0)


@inlined
def _upper_bound(square: float, length: int, size: float) -> float:
    """Return an upper bound on a squared distance in the single-precision copy."""
    return (np.sqrt(square) / size + 8 * ROUNDING * np.sqrt(length)) ** 2 * (1 + 32 * ROUNDING)


@kernel
def _advance(
    single: np.ndarray, sums: np.ndarray, row: int, lag: int, scale: np.float32, cap: np.float32
) -> None:
    """Extend the running sums of `_LAGS` diagonals by `_ROWS` steps. They may wrap around."""
    w, x, y, z = single[0], single[1], single[2], single[3]
    for i in range(row, row + _ROWS):
        own_w, own_x, own_y, own_z = w[i], x[i], y[i], z[i]
        other, before = np.uint64(i + lag), np.uint64(i * _LAGS)
        for k in range(np.uint64(_LAGS)):
            dw, dx = w[other + k] - own_w, x[other + k] - own_x
            dy, dz = y[other + k] - own_y, z[other + k] - own_z
            step = (dw * dw + dx * dx + dy * dy + dz * dz) * scale
            step = step if step < cap else cap  # also for NaN
            sums[before + np.uint64(_LAGS) + k] = sums[before + k] + np.uint32(np.int32(step))


@inlined
def _min_difference(late: np.ndarray, early: np.ndarray) -> np.uint32:
    least = np.uint32(0xFFFFFFFF)
    for i in range(len(late)):
        least = min(least, np.uint32(late[i] - early[i]))
    return least


@kernel
def _search(
    values: np.ndarray,
    channels: int,
    single: np.ndarray,
    size: float,
    sums: np.ndarray,
    pairs: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Improve `pairs`, rows of a length and two starts, until they are the closest."""
    count, lengths = len(values) // channels, pairs[:, 0]
    longest, shortest = 1, count
    for n in range(len(pairs)):
        squares[n] = _window_distance(values, channels, lengths[n], pairs[n, 1], pairs[n, 2])
        longest, shortest = max(longest, lengths[n]), min(shortest, lengths[n])
    cap = 2.0**30 / longest
    for lag in range(shortest, count - shortest + 1, _LAGS):
        # One capped step, such as a gap, must be enough to rule a window out.
        scale = 1e30
        for n in range(len(pairs)):
            scale = min(scale, 0.99 * cap / _upper_bound(squares[n], lengths[n], size))
        for row in range(0, count - lag, _ROWS):
            _advance(single, sums, row, lag, np.float32(scale), np.float32(cap))
            for n in range(len(pairs)):
                length, beyond = lengths[n], (row + _ROWS + 1) * _LAGS
                start = max(row + 1, length) * _LAGS
                if length >= lag + _LAGS or start >= beyond:
                    continue
                late = sums[start:beyond]
                early = sums[start - length * _LAGS : beyond - length * _LAGS]
                limit = np.uint32(_upper_bound(squares[n], length, size) * scale)
                if _min_difference(late, early) > limit:
                    continue
                for i in range(len(late)):
                    if np.uint32(late[i] - early[i]) > limit or lag + i % _LAGS < length:
                        continue
                    first = (start + i) // _LAGS - length
                    second = first + lag + i % _LAGS
                    is_earlier = first * count + second < pairs[n, 1] * count + pairs[n, 2]
                    if squares[n] == 0 and not is_earlier:
                        continue
                    square = _window_distance(values, channels, length, first, second)
                    if square < squares[n] or (square == squares[n] and is_earlier):
                        squares[n], pairs[n, 1], pairs[n, 2] = square, first, second
                        limit = np.uint32(_upper_bound(square, length, size) * scale)
