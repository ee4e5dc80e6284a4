"""A series' fingerprint: how closely and how often it matches each motif.

A matrix product in single precision gives every distance to within a known error. Distances that
this error makes ambiguous are computed again in double precision, so the results are exact.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undula.model.errors import UndulaError
from undula.motifs.discovery import ROUNDING, checked_series, squared_distance
from undula.motifs.types import STEP_S, Motif
from undula.posture.kernel import inlined, kernel

RADIUS = 0.5
"""A motif occurs where it differs from the worm by at most this fraction of its own size."""

_SAME_RAD = 1e-5  # so close a match is the stretch from which the motif was cut
_BLOCK = 512
_PRODUCTS = 200_000  # at a time, to stay in the cache


class Fingerprint(NamedTuple):
    """A value for each motif. Where the series has too few windows it is NaN, or -1 for `start`.

    Attributes
    ----------
    distance
        The root mean square difference from the best match in a span, averaged over the spans.
    rate
        How many times a minute the worm comes within `RADIUS` of the motif.
    start
        Where the best match of all starts.
    """

    distance: np.ndarray
    rate: np.ndarray
    start: np.ndarray


class _Stack(NamedTuple):
    """Motifs of one length, flattened."""

    exact: np.ndarray
    single: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, exact: np.ndarray) -> "_Stack":
        return cls(exact, np.ascontiguousarray(exact.T, np.float32), (exact**2).sum(axis=1))


class _Windows(NamedTuple):
    """A series' windows of one length, flattened, their squared norms, and those without a gap."""

    values: np.ndarray
    starts: np.ndarray
    single: np.ndarray
    norms: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, length: int) -> "_Windows":
        channels = values.shape[1]
        single = sliding_window_view(values.astype(np.float32).ravel(), length * channels)
        norms = np.convolve(np.einsum("ij,ij->i", values, values), np.ones(length), "valid")
        starts = np.flatnonzero(np.isfinite(norms))
        return cls(values, starts, single[::channels], norms.astype(np.float32))

    def times(self, columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Return the product of the windows at `starts`, copying few at a time, with `columns`."""
        products = np.empty((len(starts), columns.shape[1]), np.float32)
        for at in range(0, len(starts), _BLOCK):
            np.matmul(
                self.single[starts[at : at + _BLOCK]], columns, out=products[at : at + _BLOCK]
            )
        return products


class Matcher:
    """Matches a list of motifs. Call it with a series to get that series' `Fingerprint`.

    Parameters
    ----------
    spans
        For each length, how many windows one best match is chosen from. A minimum over all of
        them, which is the default, shrinks as a recording gets longer.
    mirror
        Also match each motif's mirror image, as is right when the ventral side is unknown.
    skip_own
        Leave out the two occurrences of a motif in the series that it was found in.

    Examples
    --------
    >>> series = np.array([[0.0], [1], [5], [9]])
    >>> Matcher([Motif(np.array([[2.0], [6]]))])(series).distance
    array([1.])
    """

    def __init__(
        self,
        motifs: Sequence[Motif],
        *,
        spans: Mapping[int, int] | None = None,
        mirror: bool = False,
        skip_own: bool = True,
    ) -> None:
        self._motifs, self._spans = motifs, spans or {}
        self._mirror, self._skip_own = mirror, skip_own
        self._stacks = {}
        lengths = np.array([len(motif) for motif in motifs])
        for length in sorted({*lengths.tolist()}):
            indices = np.flatnonzero(lengths == length).tolist()
            exact = np.array([motifs[index].amplitudes.ravel() for index in indices], np.float64)
            if not np.isfinite(exact).all():
                raise UndulaError("A motif has missing values. Give motifs without gaps.")
            self._stacks[length] = indices, _Stack.of(exact)

    def __call__(self, series: np.ndarray) -> Fingerprint:
        """Return the fingerprint of `series` (T, channels), whose gaps are NaN."""
        values, count = checked_series(series), len(self._motifs)
        result = Fingerprint(np.full(count, np.nan), np.full(count, np.nan), np.full(count, -1))
        for length, (indices, stack) in self._stacks.items():
            if stack.exact.shape[1] != length * values.shape[1]:
                raise UndulaError(
                    f"The series has {values.shape[1]} channels and the motifs have "
                    f"{stack.exact.shape[1] // length}. Give amplitudes of the same eigenworms."
                )
            if length > len(values):
                break
            windows, span = _Windows.of(values, length), self._spans.get(length, 0)
            found, least = self._match(windows, windows.starts, span, stack)
            own = np.flatnonzero((least < _SAME_RAD) & self._skip_own)
            # One product serves them all, though each skips other windows.
            products = windows.times(stack.single[:, own], windows.starts).T if len(own) else ()
            for motif, product in zip(own.tolist(), products, strict=True):
                second = found.start[motif]
                first = second - self._motifs[indices[motif]].lag
                apart = np.minimum(abs(windows.starts - first), abs(windows.starts - second))
                kept = apart >= length
                alone = _Stack.of(stack.exact[motif, None])
                again, _ = self._match(windows, windows.starts[kept], span, alone, product[kept])
                for column, (value,) in zip(found, again, strict=True):
                    column[motif] = value
            for column, own_values in zip(result, found, strict=True):
                column[indices] = own_values
        return result

    def _match(
        self,
        windows: _Windows,
        starts: np.ndarray,
        span: int,
        stack: _Stack,
        product: np.ndarray | None = None,
    ) -> tuple[Fingerprint, np.ndarray]:
        """Return the fingerprint on the windows at `starts`, and the least distance of all.

        For a stack of one motif, `product` may hold its product with each of those windows.
        """
        count, size = stack.exact.shape
        if len(starts) < max(span, 1):
            nothing = np.full((3, count), np.nan)
            return Fingerprint(nothing[0], nothing[1], np.full(count, -1)), nothing[2]
        channels, step = windows.values.shape[1], span or min(_BLOCK, len(starts))
        # An occurrence can begin only after a window that was seen. Counting only such windows
        # gives whole and broken tracks the same rate.
        follows = np.diff(starts, prepend=-2) == 1
        firsts = np.arange(0, len(starts), step)
        # A row for each span. The last is padded with windows of the one before.
        rows = np.minimum(firsts, len(starts) - step)[:, None] + np.arange(step)
        squares, best = np.empty((len(firsts), count)), np.empty((len(firsts), count), np.int64)
        inside, entries = np.zeros((2, count), np.int32)
        at_once = max(1, _PRODUCTS // (step * count))
        for begin in range(0, len(rows), at_once):
            some = slice(begin, begin + at_once)
            at, own = rows[some], starts[rows[some]]
            approximate = (
                windows.times(stack.single, own.ravel()) if product is None else product[at]
            )
            norms = windows.norms[own]
            errors = (2 * size + 16) * ROUNDING * (norms.max(axis=1)[:, None] + stack.squares)
            _refine(
                approximate.reshape(-1, step, count), norms, errors.astype(np.float32),
                windows.values.ravel(), own * channels, stack.exact, stack.squares, self._mirror,
                follows[at], firsts[some] - at[:, 0], inside, entries, squares[some], best[some],
            )  # fmt: skip
        distances = np.sqrt(squares / size)
        least = distances.min(axis=0)
        weights = np.minimum(len(starts) - firsts, step)[:, None]
        distance = (weights * distances).sum(axis=0) / len(starts) if span else least
        rate = entries * (60 / STEP_S / follows.sum() if follows.any() else np.nan)
        start = best[distances.argmin(axis=0), np.arange(count)] // channels
        return Fingerprint(distance, rate, start), least


@inlined
def _exact(values: np.ndarray, start: int, motif: np.ndarray, mirror: bool) -> float:
    window = values[start : start + len(motif)]
    square = squared_distance(window, motif, 1.0)
    return min(square, squared_distance(window, motif, -1.0)) if mirror else square


@kernel
def _refine(
    products: np.ndarray,
    norms: np.ndarray,
    errors: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    motifs: np.ndarray,
    motif_squares: np.ndarray,
    mirror: bool,
    follows: np.ndarray,
    first_new: np.ndarray,
    inside: np.ndarray,
    entries: np.ndarray,
    squares: np.ndarray,
    best: np.ndarray,
) -> None:
    """Turn `products` (spans, windows, motifs) into each span's best matches and occurrences."""
    spans, rows, count = products.shape
    # Each motif's own square is the same for all windows, so it is left out of `approximate`.
    threshold, least = np.empty(count, np.float32), np.empty(count, np.float32)
    runner_up, index = np.empty(count, np.float32), np.empty(count, np.int32)
    flip = np.float32(-1 if mirror else 1)
    for span in range(spans):
        approximate, error = products[span], errors[span]
        for k in range(count):
            threshold[k] = (RADIUS**2 - 1) * motif_squares[k]
            least[k], runner_up[k], index[k] = np.inf, np.inf, 0
        for i in range(rows):
            row, norm, is_ambiguous = approximate[i], norms[span, i], np.int32(0)
            for k in range(count):
                value = norm - np.float32(2) * max(row[k], flip * row[k])
                row[k] = value
                is_ambiguous |= np.int32(abs(value - threshold[k]) <= error[k])
            for k in range(count):
                value, before = row[k], least[k]
                runner_up[k] = min(runner_up[k], max(before, value))
                index[k] = np.int32(index[k] + np.int32(value < before) * (np.int32(i) - index[k]))
                least[k] = min(before, value)
            if i < first_new[span]:
                continue
            counts = np.int32(follows[span, i])
            if not is_ambiguous:
                for k in range(count):
                    now = np.int32(row[k] <= threshold[k])
                    entries[k] += now & ~inside[k] & counts
                    inside[k] = now
                continue
            for k in range(count):
                now = np.int32(row[k] <= threshold[k])
                if abs(row[k] - threshold[k]) <= error[k]:
                    square = _exact(values, starts[span, i], motifs[k], mirror)
                    now = np.int32(square <= RADIUS**2 * motif_squares[k])
                entries[k] += now & ~inside[k] & counts
                inside[k] = now
        for k in range(count):
            limit, squares[span, k] = least[k] + 2 * error[k], np.inf
            low, high = (index[k], index[k] + 1) if runner_up[k] > limit else (0, rows)
            for i in range(low, high):
                if approximate[i, k] <= limit:
                    square = _exact(values, starts[span, i], motifs[k], mirror)
                    if square < squares[span, k]:
                        squares[span, k], best[span, k] = square, starts[span, i]
