"""Measurements over time: velocities, motion states, foraging, crawling, turns and the path."""

import numpy as np

from undula.features.batch import PARTS, Batch, cached_step, in_blocks
from undula.features.rows import nan_unless, sums
from undula.features.yemini import spectra
from undula.features.yemini.posture import axis_of, bends, centre, gaussian, midline, width
from undula.model.track import POINTS

UNCLASSIFIED = 2
"""The motion state of a worm that neither clearly moves nor clearly rests."""

_TIP_REACH_S, _BODY_REACH_S, _PATH_REACH_S = 0.25, 0.5, 0.25
_MOVING_LENGTHS_S, _PAUSED_LENGTHS_S, _MIN_MOVE_LENGTHS = 0.05, 0.025, 0.05
_MIN_STATE_S, _LONGEST_INTERRUPTION_S = 0.5, 0.25
_FORAGING_S = 0.2
_MIN_COIL_S = 0.2
_HALF_CYCLE_S = (0.5, 15.0)
_LONGEST_BRIEF_GAP_S = 0.5
# The paper names the usual parts. Worm Tracker 2's files take the velocity and the dwelling of the
# midbody from the whole body less head and tail, and the crawling wave from five points.
_AS_IN_FILES = {"midbody": "body"}
_CRAWLING_POINTS = {"head": slice(5, 10), "midbody": slice(22, 27), "tail": slice(39, 44)}
_THIRDS = (slice(0, 16), slice(16, 33), slice(33, POINTS))
_OMEGA, _UPSILON = np.radians([30, 15])


@cached_step
def _window_ends(batch: Batch, reach_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows of the nearest midlines before and after each row, and the time between.

    Each must be one to two times `reach_s` away. The time is NaN where either is missing.
    """
    rows, fps = batch.rows, batch.clock.fps
    known, reach = ~np.isnan(centre(batch, "body")), max(1, round(reach_s * fps))
    start = rows.previous(known)[np.maximum(rows.index - reach, rows.first)]
    end = rows.following(known)[np.minimum(rows.index + reach, rows.last)]
    usable = np.ones(len(rows), bool)
    for row, distance in [(start, rows.index - start), (end, end - rows.index)]:
        usable &= (row >= 0) & (distance >= reach) & (distance <= 2 * reach)
    return start, end, nan_unless(usable, (end - start) / fps)


@cached_step
def velocity(batch: Batch, part: str) -> dict[str, np.ndarray]:
    """Return a part's signed ``speed``, and the ``direction`` of its displacement per second."""
    start, end, time_s = _window_ends(batch, _TIP_REACH_S if "tip" in part else _BODY_REACH_S)
    position = centre(batch, _AS_IN_FILES.get(part, part))
    move = position[end] - position[start]
    angle = np.angle(move * axis_of(batch, "body")[start].conj())
    speed = np.where(np.abs(angle) > np.pi / 2, -1, 1) * np.abs(move) / time_s
    return {"speed": speed, "direction": angle / time_s}


def motion_mode(batch: Batch) -> np.ndarray:
    rows, fps = batch.rows, batch.clock.fps
    speed = velocity(batch, "midbody")["speed"] / rows.interpolate(batch["length"])
    interruption = _LONGEST_INTERRUPTION_S * fps
    observed = rows.within_gap(~np.isnan(speed), interruption)
    mode = np.where(observed, UNCLASSIFIED, np.nan)
    for state, holds in [
        (0, np.abs(speed) <= _PAUSED_LENGTHS_S),
        (1, speed >= _MOVING_LENGTHS_S),
        (-1, speed <= -_MOVING_LENGTHS_S),
    ]:
        first, last = rows.runs_of(rows.within_gap(holds, interruption))
        valid = last - first + 1 > _MIN_STATE_S * fps
        if state:
            valid &= sums(np.abs(speed), first, last) / fps >= _MIN_MOVE_LENGTHS
        mode[rows.in_ranges(first[valid], last[valid])] = state
    return mode


@cached_step
def foraging(batch: Batch) -> dict[str, np.ndarray]:
    """Return the nose's largest bend before it next straightens, and its angular speed."""
    rows, fps = batch.rows, batch.clock.fps
    gap = round(_FORAGING_S * fps)
    tip, base = (rows.fill_gaps(axis_of(batch, part), gap) for part in ("head_tip", "head_base"))
    half, margin = gap // 2, np.minimum(rows.index - rows.first, rows.last - rows.index)
    bend = np.convolve(np.pad(np.angle(tip * base.conj()), half), gaussian(2 * half + 1), "valid")
    bend = nan_unless(margin >= half, bend)
    first, last = rows.runs(np.sign(bend))
    largest = np.repeat(np.maximum.reduceat(np.abs(bend), first), last - first + 1)
    speed = nan_unless(margin > 0, (np.roll(bend, -1) - np.roll(bend, 1)) * fps / 2)
    return {"amplitude": largest * np.sign(bend), "speed": speed}


def _distance_to_crossings(angle: np.ndarray, fps: float) -> np.ndarray:
    """Return each row's distance to the farther end of its half cycle; NaN if that is too long."""
    index = np.arange(len(angle))
    crossed = np.flatnonzero(((angle[1:] > 0) != (angle[:-1] > 0)) & ~np.isnan(np.diff(angle)))
    crossings = np.concatenate([[-np.inf], crossed + 0.5, [np.inf]])
    after = np.searchsorted(crossings, index)
    before = after - 1
    # In a half cycle that is too short, the nearer crossing is noise.
    while True:
        short = crossings[after] - crossings[before] < _HALF_CYCLE_S[0] * fps
        if not short.any():
            break
        earlier = index - crossings[before] < crossings[after] - index
        before, after = before - (short & earlier), after + (short & ~earlier)
    reach = np.maximum(index - crossings[before], crossings[after] - index) + 0.5
    return np.where(crossings[after] - crossings[before] <= _HALF_CYCLE_S[1] * fps, reach, np.nan)


def _clear_peak(windows: np.ndarray) -> np.ndarray:
    """Return (T, 2) the amplitude and cycles of each window's spectral peak, if it is distinct."""
    amplitudes = spectra.spectrum(windows)
    rows, bins = np.arange(len(amplitudes)), np.arange(amplitudes.shape[1])
    peak = amplitudes.argmax(axis=1)[:, None]
    rising = np.diff(amplitudes, prepend=np.inf) > 0
    low = np.where(~rising & (bins <= peak), bins, 0).max(axis=1)
    high = np.where(rising & (bins > peak), bins - 1, bins[-1]).min(axis=1)
    between = (bins >= low[:, None]) & (bins <= high[:, None])
    height = amplitudes[rows, peak[:, 0]]
    clear = np.maximum(amplitudes[rows, low], amplitudes[rows, high]) <= height / 2
    clear &= (spectra.power_fraction(amplitudes, windows) * between).sum(axis=1) >= 0.5
    found = nan_unless(clear, np.stack([height, spectra.cycles_at(amplitudes, peak[:, 0])]))
    return (found * np.sign(windows.mean(axis=1))).T


@cached_step
def crawling(batch: Batch, part: str) -> dict[str, np.ndarray]:
    """Return the amplitude and frequency of a part's bending, in a window around each row."""
    rows, fps = batch.rows, batch.clock.fps
    angle = bends(batch, _CRAWLING_POINTS[part]).mean(axis=1)
    angle = rows.fill_gaps(angle, _LONGEST_BRIEF_GAP_S * fps)
    reach = _distance_to_crossings(angle, fps)
    inside = (rows.index - reach > rows.first) & (rows.index + reach < rows.last)
    wanted = np.flatnonzero(inside & (np.abs(batch["yemini_motion_mode"]) == 1))
    size, found = 2 * reach + 1, np.full((len(rows), 2), np.nan)

    def measured(centres: np.ndarray) -> np.ndarray:
        moments = centres[:, None] + size[centres, None] * (spectra.SAMPLES - 0.5)
        return _clear_peak(np.interp(moments, index, angle))

    if len(wanted):
        index = rows.index.astype(float)
        found[wanted] = in_blocks(measured, wanted)
    return {"amplitude": found[:, 0], "frequency": found[:, 1] * fps / size}


@cached_step
def turns(batch: Batch) -> dict[str, np.ndarray]:
    """Return ±1 while a bend to that side runs from the first third of the body to the last."""
    rows = batch.rows
    thirds = np.array([rows.interpolate(bends(batch, third).mean(axis=1)) for third in _THIRDS])
    known = ~np.isnan(centre(batch, "body"))
    observed = rows.within_gap(known)
    # Many trackers have no midline in a coil, so a long gap may hide an omega's middle.
    hidden = observed & ~rows.within_gap(known, _LONGEST_BRIEF_GAP_S * batch.clock.fps)
    found = {kind: nan_unless(observed, np.zeros(len(rows))) for kind in ("omega", "upsilon")}
    for kind, threshold in [("omega", _OMEGA), ("upsilon", _UPSILON)]:
        for side in (1, -1):
            head, middle, tail = (side * thirds > threshold) & observed & ~hidden
            middle = middle | hidden if kind == "omega" else middle
            first, last = rows.runs_of(head | middle | tail)
            first = rows.following(head & (side * thirds[2] <= _OMEGA))[first]
            closing = rows.previous(tail & (side * thirds[0] <= _OMEGA))[last]
            valid = (first >= 0) & (first < closing) & (sums(middle, first, closing) > 0)
            if kind == "upsilon":
                valid &= sums(found["omega"] == side, first, closing) == 0
            found[kind][rows.in_ranges(first[valid], closing[valid])] = side
    return found


def coil(batch: Batch) -> np.ndarray:
    rows, coiled = batch.rows, batch["coiled"]
    first, last = rows.runs_of(coiled == 1)
    lasting = last - first + 1 > _MIN_COIL_S * batch.clock.fps
    return nan_unless(~np.isnan(coiled), rows.in_ranges(first[lasting], last[lasting]))


def path_range(batch: Batch) -> np.ndarray:
    rows, position = batch.rows, centre(batch, "midbody")
    return np.abs(position - (rows.mean(position.real) + 1j * rows.mean(position.imag))[rows.track])


def path_curvature(batch: Batch) -> np.ndarray:
    start, end, time_s = _window_ends(batch, _PATH_REACH_S)
    position = centre(batch, "body")
    travelled = np.nancumsum(np.abs(np.diff(batch.rows.interpolate(position), prepend=position[0])))
    angle = np.angle((position[end] - position) * (position - position[start]).conj())
    # When a worm moves backwards, its ventral side is on the other side of its path.
    ahead = np.sign(((position[end] - position[start]) * axis_of(batch, "body").conj()).real)
    return nan_unless(~np.isnan(time_s), ahead * angle / (travelled[end] - travelled[start]))


@cached_step
def dwelling(batch: Batch, part: str) -> dict[str, np.ndarray]:
    """Return how many ``cells`` a part lies in, and the harmonic mean ``time`` it spends in those.

    Together they give the mean over all visited cells, for any selection of rows.
    """
    rows = batch.rows
    widths = np.mean([width(batch, each) for each in ("head", "midbody", "tail")], axis=0)
    side = rows.mean(widths)[rows.track] / np.sqrt(2)
    points = PARTS.get(_AS_IN_FILES.get(part, part), slice(None))
    # Each cell of each track's grid gets a number.
    cells = rows.track[:, None].astype(float)
    for along in np.moveaxis(midline(batch), 2, 0):
        corner = np.fmin.reduceat(along.min(axis=1), rows.starts)[rows.track]
        index = np.rint((along[:, points] - corner[:, None]) / nan_unless(side > 0, side)[:, None])
        cells = cells * (np.fmax.reduce(index, axis=None) + 1) + index
    cells.sort(axis=1)
    # A cell counts once in a frame, however many points lie in it.
    counted = np.diff(cells, prepend=-1) > 0
    row = np.repeat(rows.index, counted.sum(axis=1))
    _, index, visits = np.unique(cells[counted], return_inverse=True, return_counts=True)
    count = np.bincount(row, minlength=len(rows))
    time_s = count / np.bincount(row, 1 / visits[index], len(rows)) / batch.clock.fps
    return {"cells": nan_unless(count > 0, count), "time": time_s}
