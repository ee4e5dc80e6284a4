"""Tracks that are measured together, and the smoothing of their midlines.

Each quantity is computed once, when it is first needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from undula.features.clock import Clock
from undula.features.rows import Rows
from undula.model.series import Resolved
from undula.model.track import Flag, Track
from undula.model.tracking import Region
from undula.posture.eigenworms import Eigenworms
from undula.posture.kernel import kernel
from undula.posture.polyline import resample_into

PARTS = {
    "head": slice(0, 8),
    "neck": slice(8, 16),
    "midbody": slice(16, 33),
    "hips": slice(33, 41),
    "tail": slice(41, 49),
    "head_tip": slice(0, 3),
    "head_base": slice(5, 8),
    "tail_base": slice(41, 44),
    "tail_tip": slice(46, 49),
    "body": slice(8, 41),
}
"""The midline points of each body part."""

_BODY_WINDOW = 5
# Few enough rows for the temporary arrays of a formula to stay in the processor's cache.
_BLOCK_ROWS = 512

Function = TypeVar("Function", bound=Callable)


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """What the tracks of one recording have in common.

    Attributes
    ----------
    food
        The smoothed outline of the lawn, as complex numbers.
    coils_flagged
        Whether the tracker that made the tracks flags coiled frames.
    """

    clock: Clock | None
    eigenworms: Eigenworms
    food: np.ndarray | None
    regions: Sequence[Region]
    single_frame: bool
    coils_flagged: bool
    position_known: bool


class Batch:
    """Evenly sampled tracks, concatenated so that one NumPy call handles all of them.

    They share their unit, whether they are smoothed, whether they have outlines, and how much of
    their movement is `resolved`. A formula reads `midline`, `width` and other quantities, as in
    ``batch["length"]``, and uses `rows` for operations in time.
    """

    def __init__(
        self,
        tracks: Sequence[Track],
        context: Context,
        compute: Callable[["Batch", str], np.ndarray],
        resolved: Resolved = Resolved.WAVE,
    ) -> None:
        self.tracks, self.context, self._compute = tracks, context, compute
        self.resolved = resolved
        self.rows = Rows(np.array([len(track) for track in tracks]))
        self.cache: dict[Any, Any] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a time series of the catalogue, before the ventral sign is applied."""
        if name not in self.cache:
            self.cache[name] = self._compute(self, name)
        return self.cache[name]

    def take(self, name: str) -> np.ndarray:
        """Return a time series, and free the batch's copy of it."""
        return self.cache.pop(name) if name in self.cache else self._compute(self, name)

    def raw(self, attribute: str) -> np.ndarray:
        """Return one attribute of the tracks, concatenated and not smoothed."""
        arrays = [getattr(track, attribute) for track in self.tracks]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def flagged(self, flags: Flag) -> np.ndarray:
        """Return whether each row has any of `flags`."""
        return self.raw("flags") & np.uint16(flags) != 0

    @property
    def clock(self) -> Clock:
        """The frame rate. Only quantities that are declared to need one may use it."""
        assert self.context.clock is not None
        return self.context.clock

    @cached_property
    def _body(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        midline, clock, rows = self.raw("midline"), self.context.clock, self.rows
        found = complete(midline)
        if self.tracks[0].smoothed:
            width = fill_widths(self.raw("width"), rows, clock)
            if not found.all():
                midline = np.where(found[:, None, None], midline, np.nan)
                width = np.where(found[:, None], width, np.nan)
            return midline, width, found
        # If frames are close in time, a track's only midline is probably a false detection.
        if clock and clock.gap and not self.context.single_frame:
            found &= rows.total(found)[rows.track] > 1
        width = fill_widths(np.where(found[:, None], self.raw("width"), np.nan), rows, clock)
        midline, width = smooth(midline, found, width[..., None], rows, clock)
        return midline, width[..., 0], found

    @property
    def midline(self) -> np.ndarray:
        """(T, 49, 2) smoothed midlines."""
        return self._body[0]

    @property
    def width(self) -> np.ndarray:
        """(T, 49) smoothed widths."""
        return self._body[1]

    @cached_property
    def has_midline(self) -> np.ndarray:
        """(T,) whether each row has a smoothed midline."""
        return ~np.isnan(self.midline[:, 0, 0])

    def sides(self) -> list[np.ndarray] | None:
        """Return the two smoothed sides, each (T, 49, 2), if the tracks have measured ones."""
        if self.tracks[0].outline is None:
            return None
        outline = self.raw("outline")
        if self.tracks[0].smoothed:
            return [outline[:, 0], outline[:, 1]]
        known = self._body[2] & complete(outline)
        no_widths = np.empty((*self.width.shape, 0))
        clock = self.context.clock
        return [smooth(outline[:, side], known, no_widths, self.rows, clock)[0] for side in (0, 1)]

    @cached_property
    def median_length(self) -> np.ndarray:
        """(T,) the median length of each row's track."""
        return self.rows.median(self["length"])[self.rows.track]

    @cached_property
    def body_size(self) -> np.ndarray:
        """(T,) the median length or, in a track without midlines, that of the silhouette's box."""
        if not np.isnan(self.median_length).any():
            return self.median_length
        box = self.rows.median(self["blob_box_length"])[self.rows.track]
        return np.where(np.isnan(self.median_length), box, self.median_length)

    @cached_property
    def rate(self) -> Callable[[np.ndarray], np.ndarray]:
        """The function that gives the change of a column per second."""
        return self.clock.rate_along(self.rows)


def cached_step(function: Function) -> Function:
    """Cache, in the batch, the result of a step that several quantities use."""

    @wraps(function)
    def cached(batch: Batch, *arguments: object) -> object:
        key = (function, *arguments)
        if key not in batch.cache:
            batch.cache[key] = function(batch, *arguments)
        return batch.cache[key]

    return cast("Function", cached)


def in_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply a row-wise `function` to blocks of rows, which is faster than to all at once."""
    return np.concatenate(
        [
            function(*(array[start : start + _BLOCK_ROWS] for array in arrays))
            for start in range(0, len(arrays[0]), _BLOCK_ROWS)
        ]
    )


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
