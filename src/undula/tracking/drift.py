"""Check and correct the camera's movement, using the worms themselves as a reference.

A crawler slides along its own path. Any other shift of its whole body is drift: camera movement
that the landmarks missed. Sudden steps and shake can be told from the worm's own slip, and are
corrected. Slow drift cannot, and counts as uncertainty.

Points and shifts are complex numbers, x + iy, in pixels.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.track import POINTS, SILHOUETTE_MEASURES, Track
from undula.posture.angles import as_complex, as_points, bend_angles
from undula.posture.kernel import inlined, kernel
from undula.tracking.linking import LinkedBlobs

# The uncertainty, as a fraction of the worms' speed, up to which positions count as known.
_TOLERATED = 0.1
# Small or coarsely filmed worms can seem to drift this much under a fixed camera. It is tolerated
# at low frame rates, and where nothing else suggests that the camera moves.
_LOOSELY_TOLERATED = 0.2
# The camera shifts all worms alike, so this many in each frame are enough to measure it.
_WORMS_PER_FRAME = 12
# The landmarks are reliable if they were found in this fraction of the frames.
_RELIABLE_FRACTION = 0.9
# On agar the body slips back by about a tenth of its wave, and hardly ever by more than this.
_MAX_SLIP = 0.3
# Drift is measured over the fewest frames in which the body slides this many of its lengths.
_STRIDE, _LONGEST_LAG = 0.05, 32
# Mean slides per frame, in body lengths, beyond which the body wave is sometimes, and usually,
# aliased.
_SOMETIMES_ALIASED, _ALIASED = 0.13, 0.2
# In body lengths: the smallest step of a stage, and the smallest total drift that is not noise.
_MIN_STEP, _MIN_DRIFT = 0.02, 0.15
# The minimum error of a fit in pixels, and the error of a centroid's move in body lengths.
_MIN_ERROR_PX, _CENTROID_ERROR = 0.1, 0.1
# A worm that has slid this many body lengths must have changed position, even in liquid.
_MIN_SLID_LENGTHS = 5
# In points of a midline. The tips swing freely, and are left out.
_TIP, _LONGEST_SLIDE = 4, 20
_ROWS_PER_BATCH = 4096
_AREA = SILHOUETTE_MEASURES.index("area")


class Movement(NamedTuple):
    """How the camera moved.

    Attributes
    ----------
    offset
        (frames, 2) shift from each frame's coordinates to those of the first; NaN during a step
        that could not be measured.
    known
        Whether that is right to about a tenth of the worms' speed.
    """

    offset: np.ndarray
    known: bool


class _Slides(NamedTuple):
    """Pairs of one worm's midlines. The later is the earlier, slid along itself and shifted.

    Attributes
    ----------
    first, last
        The frames of each pair.
    slide, drift
        How far the sliding moved the body, and the shift that is needed besides.
    error
        The uncertainty of both, from the residual of the fit.
    """

    first: np.ndarray
    last: np.ndarray
    slide: np.ndarray
    drift: np.ndarray
    error: np.ndarray

    def only(self, rows: np.ndarray) -> "_Slides":
        return _Slides(*(column[rows] for column in self))


def camera_movement(
    linked: LinkedBlobs, tracks: list[Track], frame_size: tuple[int, int]
) -> Movement:
    """Return the movement that the landmarks showed, corrected and checked by the worms."""
    by_landmarks, length = as_complex(linked.view_offset), linked.params.length
    frames = len(by_landmarks)
    measured = linked.measured_offsets / (frames - 1) if frames > 1 else 1.0
    central = [track for track in tracks if _stays_central(track, frames, frame_size)]
    at_rest = measured > 0.5 and not by_landmarks.any()
    # Landmarks at rest could still be dust on the lens, but only if the camera follows a worm.
    is_sure = at_rest and not central and sum(map(len, tracks)) >= 1.5 * frames
    posed = [] if is_sure else _reference_tracks(tracks, frames)
    lag = _stride_frames(posed, by_landmarks, length)
    moves = _slides(posed, by_landmarks, 1, longest_gap=4 * lag)
    pace = _pace(moves) / length
    offset, is_coarse = by_landmarks, pace > _SOMETIMES_ALIASED
    if not is_coarse:
        jumps = _centroid_jumps(posed, by_landmarks, length)
        offset = by_landmarks - _steps_and_shake(moves, jumps, frames, lag, length)
    missed = _missed_fraction(tracks, by_landmarks, measured)
    crawlers = [track for track in posed if not _swims(track)]
    if pace < _ALIASED and 2 * sum(map(len, crawlers)) > sum(map(len, posed)):
        may_be_held = not at_rest and all(_is_stationary(track, length) for track in crawlers)
        seems_fixed = not (by_landmarks.any() or central or may_be_held)
        tolerated = _LOOSELY_TOLERATED if is_coarse or seems_fixed else _TOLERATED
        # The landmarks may have been on something that floats, so a fixed camera is tried too.
        for tried, unseen in (offset, missed), (np.zeros_like(offset), 0.0):
            drift = _unexplained_drift(_slides(crawlers, tried, lag), length, may_slip=seems_fixed)
            # Slip can hide some drift, so if there is any, the frames without landmarks count too.
            if not drift or drift + unseen < tolerated:
                return Movement(as_points(tried), known=True)
        return Movement(as_points(offset), known=False)
    is_held = pace * frames > _MIN_SLID_LENGTHS and any(_is_stationary(t, length) for t in central)
    known = measured >= _RELIABLE_FRACTION or not (is_held or missed > _TOLERATED)
    return Movement(as_points(offset), known)


def _reference_tracks(tracks: list[Track], frames: int) -> list[Track]:
    """Return the longest tracks with midlines that give each frame enough worms, by their start."""
    chosen, worms = [], np.zeros(frames, int)
    for track in sorted(tracks, key=len, reverse=True):
        if worms[track.frame].min() < _WORMS_PER_FRAME and track.has_midline.sum() > 1:
            chosen.append(track)
            worms[track.frame] += 1
    return sorted(chosen, key=lambda track: track.frame[0])


def _stays_central(track: Track, frames: int, frame_size: tuple[int, int]) -> bool:
    central = abs(track.centroid / frame_size - 0.5).max(axis=1) < 0.15
    return bool(central.sum() > 0.65 * frames)


def _is_stationary(track: Track, length: float) -> bool:
    low, high = np.nanpercentile(track.centroid, [10, 90], axis=0)
    return bool(np.hypot(*(high - low)) < 0.25 * length)


def _missed_fraction(tracks: list[Track], offset: np.ndarray, measured: float) -> float:
    """Return the fraction of the paths that is lost if the camera moved on without landmarks."""
    if not offset.any():
        return 0.0
    paths = (as_complex(track.centroid) + offset[track.frame] for track in tracks)
    travelled = sum(np.nansum(abs(np.diff(path))) for path in paths)
    missed = abs(np.diff(offset)).mean() * (1 / measured - 1) * sum(map(len, tracks))
    return float(missed / (travelled + 1e-9))


def _swims(track: Track) -> bool:
    """Return whether the body makes one arc, as in liquid, and not the S of crawling."""
    rows = np.flatnonzero(track.has_midline)
    angles = bend_angles(track.midline[rows[:: len(rows) // 200 + 1]], arm=4, step=4)[:, 1:-1]
    return bool(abs(angles.sum(axis=1)).mean() > 0.65 * abs(angles).sum(axis=1).mean())


def _stride_frames(tracks: list[Track], offset: np.ndarray, length: float) -> int:
    """Return how many frames a stride takes. The stated frame rate may be wrong."""
    lag, longest = 1, min(_LONGEST_LAG, max(map(len, tracks), default=0) / 4)
    while 2 * lag <= longest and _mean(abs(_slides(tracks, offset, lag).slide)) < _STRIDE * length:
        lag *= 2
    return lag


def _pace(moves: _Slides) -> float:
    """Return a worm's movement per frame. If it is too fast for the fit, it appears as drift."""
    distance = np.maximum(abs(moves.slide), abs(moves.slide + moves.drift))
    return _mean(distance / (moves.last - moves.first))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else 0.0


def _steps_and_shake(
    moves: _Slides, jumps: _Slides, frames: int, lag: int, length: float
) -> np.ndarray:
    """Return how far sudden movements of the camera have shifted the worms, in each frame.

    It is NaN during a step in which no worm has a midline.
    """
    drift, error = _shared_drift(_joined([moves, jumps]), frames)
    seen = np.isfinite(error)
    if not seen.any():
        return drift
    usual = np.median(abs(drift[seen]))
    is_step = abs(drift) > 3 * np.maximum(error, usual) + _MIN_STEP * length
    # A stage takes a moment to speed up and to stop.
    is_step = np.convolve(is_step, np.ones(3))[1:-1] > 0
    steps, path = np.cumsum(drift * is_step), np.cumsum(drift * ~is_step)
    shake = path - _smoothed(path, 2 * lag)
    posed = np.isin(np.arange(frames), [moves.first, moves.last])
    steps[is_step & ~posed] = complex(np.nan, np.nan)
    is_shaken = np.median((abs(np.diff(shake, prepend=0)) / error)[seen]) > 1
    return steps + shake - shake[0] if is_shaken else steps


def _shared_drift(pairs: _Slides, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean of the worms' drifts into each frame, and its error.

    Where the worms disagree, the error is their scatter.
    """
    spans = pairs.last - pairs.first
    # The drift across a gap is spread over its frames.
    pair = np.repeat(np.arange(len(spans)), spans)
    frame = pairs.last[pair] - (np.cumsum(spans)[pair] - 1 - np.arange(len(pair)))
    error = pairs.error + _MAX_SLIP * abs(pairs.slide) + _MIN_ERROR_PX
    weight = (spans / error)[pair] ** 2
    weights, drift = np.bincount(frame, weight, frames), np.zeros(frames, complex)
    fractions, each = weight / weights[frame], (pairs.drift / spans)[pair]
    np.add.at(drift, frame, fractions * each)
    scatter = np.bincount(frame, fractions * abs(each - drift[frame]) ** 2, frames)
    with np.errstate(divide="ignore"):
        return drift, np.maximum(1 / weights, scatter) ** 0.5


def _smoothed(path: np.ndarray, frames: float) -> np.ndarray:
    size = (1, 2 * math.ceil(3 * frames) + 1)
    return as_complex(cv2.GaussianBlur(as_points(path), size, frames))


def _unexplained_drift(strides: _Slides, length: float, *, may_slip: bool) -> float:
    """Return the drift that neither slip nor misfit explains, as a fraction of the distance slid.

    With `may_slip`, a worm that always slips is assumed to lie in liquid or gel.
    """
    first, _, slide, drift, error = strides
    slid = abs(slide)
    grips = slid[abs(drift) < _MAX_SLIP * slid].sum() > 0.15 * slid.sum()
    most_slip = 1.0 if may_slip and not grips else _MAX_SLIP
    slip = np.clip(-(drift * slide.conj()).real / (slid**2 + 1e-9), 0, most_slip)
    each = np.maximum(abs(drift + slip * slide) - error, 0)
    # The camera shifts all worms alike, so the median over the worms is taken.
    _, stride, worms = np.unique(first, return_inverse=True, return_counts=True)
    medians = np.cumsum(worms) - worms + (worms - 1) // 2
    unexplained = each[np.lexsort((each, stride))[medians]].sum()
    if unexplained < _MIN_DRIFT * length:
        return 0.0
    return float(unexplained / ((slid / worms[stride]).sum() + 1e-9))


def _slides(tracks: list[Track], offset: np.ndarray, lag: int, longest_gap: int = 0) -> _Slides:
    """Fit successive midlines of every `lag`th frame, also across gaps up to `longest_gap`."""
    found = []
    for frames, midlines in _successive_midlines(tracks, lag):
        slide, drift, error = _fit_slides(midlines + offset[frames, None]).T
        pairs = _Slides(frames[:-1], frames[1:], slide, drift, error.real)
        found.append(pairs.only((np.diff(frames) <= max(longest_gap, lag)) & ~np.isnan(drift)))
    return _joined(found)


def _centroid_jumps(tracks: list[Track], offset: np.ndarray, length: float) -> _Slides:
    """Return a lone worm's moves as rough drifts. They show long steps while it has no midline."""
    if not tracks or not _are_one_worm(tracks):
        return _joined([])
    frames = np.concatenate([track.frame for track in tracks])
    centroids = np.concatenate([as_complex(track.centroid) for track in tracks])
    areas = np.concatenate([track.silhouette[:, _AREA] for track in tracks])
    jumps = np.diff(centroids + offset[frames])
    error = np.full(len(jumps), _CENTROID_ERROR * length)
    # The centroid also jumps when the worm meets debris, but then so does the area.
    is_whole = abs(np.diff(areas)) < 0.3 * areas[1:]
    pairs = _Slides(frames[:-1], frames[1:], np.zeros_like(jumps), jumps, error)
    return pairs.only((np.diff(frames) == 1) & is_whole & ~np.isnan(jumps))


def _joined(parts: list[_Slides]) -> _Slides:
    nothing = _Slides(*(np.empty(0, kind) for kind in (int, int, complex, complex, float)))
    return _Slides(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def _are_one_worm(tracks: list[Track]) -> bool:
    """Return whether no tracks overlap in time, as when stage steps break one worm's track."""
    return all(one.frame[-1] < other.frame[0] for one, other in pairwise(tracks))


def _successive_midlines(tracks: list[Track], lag: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the frames and midlines of one worm at a time, in batches that overlap by a row."""
    nothing, is_one_worm = (np.empty(0, int), np.empty((0, POINTS), complex)), _are_one_worm(tracks)
    frames, midlines = nothing
    for track in tracks:
        if not is_one_worm:
            frames, midlines = nothing
        rows = np.flatnonzero(track.has_midline & (track.frame % lag == 0))
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            batch = rows[start : start + _ROWS_PER_BATCH]
            frames = np.concatenate([frames[-1:], track.frame[batch]])
            midlines = np.concatenate([midlines[-1:], as_complex(track.midline[batch])])
            yield frames, midlines


@inlined
def _compare(before: np.ndarray, after: np.ndarray, points: int) -> tuple[complex, float]:
    """Return the shift and squared misfit between two midlines, one slid by `points` points."""
    total, squares, count = 0j, 0.0, 0
    for i in range(_TIP + max(points, 0), POINTS - _TIP + min(points, 0), 2):
        shift = after[i] - before[i - points]
        total, squares, count = total + shift, squares + shift.real**2 + shift.imag**2, count + 1
    mean = total / count
    return mean, squares / count - mean.real**2 - mean.imag**2


@kernel
def _fit_slides(midlines: np.ndarray) -> np.ndarray:
    """Return the slide, drift and error of `_Slides` from each midline to the next."""
    fits = np.empty((len(midlines) - 1, 3), np.complex128)
    for row in range(len(fits)):
        before, after = midlines[row], midlines[row + 1]
        best, least = 0, math.inf
        for points in range(-_LONGEST_SLIDE, _LONGEST_SLIDE + 1):
            drift, misfit = _compare(before, after, points)
            # A short overlap fits more easily. Of slides one wavelength apart, that with less drift
            # wins.
            cost = misfit / (1 - abs(points) / (POINTS - 2 * _TIP))
            cost += 0.003 * (drift.real**2 + drift.imag**2)
            if cost < least:
                best, least = points, cost
        back, below = _compare(before, after, best - 1)
        drift, misfit = _compare(before, after, best)
        ahead, above = _compare(before, after, best + 1)
        # The vertex of a parabola. A straight body gives a flat one, and so a large error.
        slope, curvature = (above - below) / 2, max((above + below) / 2 - misfit, 1e-9)
        extra = min(max(-slope / (2 * curvature), -1.0), 1.0)
        misfit = max(misfit + extra * (slope + extra * curvature), 0.0)
        per_point = (back - ahead) / 2
        fits[row, 0], fits[row, 1] = (best + extra) * per_point, drift - extra * per_point
        spacing = abs(after[POINTS // 2] - after[POINTS // 2 - 1])
        fits[row, 2] = spacing * math.sqrt(misfit / curvature)
    return fits
