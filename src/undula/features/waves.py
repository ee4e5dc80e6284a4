"""The wave of bending that runs along the body, measured cycle by cycle."""

from functools import partial

import numpy as np

from undula.features.batch import Batch, cached_step, in_blocks
from undula.features.motion import centre
from undula.features.rows import means, nan_unless
from undula.model.track import POINTS
from undula.posture.angles import bend_angles

_ARM, _STEP = 8, 4
_MIN_BEND = 0.1  # Radians to either side; a smaller swing is noise, not a bend.
_MIN_ROWS_PER_CYCLE = 4
_LONGEST_CYCLE_S = 15.0
_MAX_ASYMMETRY = 3.0  # A cycle with one half this much longer than the other has a pause.
_MIN_EXPLAINED = 0.8  # A sine explains less variance in a cycle with a reversal or a turn.
_MIN_COHERENCE = 0.7
_LONGEST_WAVE_LENGTHS = 5.0
_SWIMMING_WAVE_LENGTHS = 1.0
_SLOWEST_SWIMMING_HZ = 0.5  # A slower long wave could also be a crawler that coils.

_bend_angles = partial(bend_angles, arm=_ARM, step=_STEP)


@cached_step
def bends(batch: Batch) -> np.ndarray:
    """Return (T, 9) angles between chords of a sixth of the body, from the neck to the hips."""
    return in_blocks(_bend_angles, batch.midline)


def bend_angle(batch: Batch) -> np.ndarray:
    return bends(batch)[:, bends(batch).shape[1] // 2]


@cached_step
def _crossings(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the row on which the midbody passes to its other side, and the exact time in rows."""
    angle, rows = batch["bend_angle"], batch.rows
    gaps = np.flatnonzero(np.isnan(angle))
    pieces = rows.split(gaps)
    clear = np.abs(angle) > _MIN_BEND
    earlier = np.where(pieces.is_track_start, -1, np.roll(pieces.previous(clear), 1))
    reversed_sign = np.flatnonzero(clear & (earlier >= 0) & (angle * angle[earlier] < 0))
    row = rows.previous((angle > 0) != np.roll(angle > 0, 1))[reversed_sign]
    return row, row - angle[row] / (angle[row] - angle[row - 1])


def body_bend(batch: Batch) -> np.ndarray:
    is_crossing = np.zeros(len(batch.rows))
    is_crossing[_crossings(batch)[0]] = 1
    return nan_unless(batch.has_midline & (batch.rows.last > batch.rows.first), is_crossing)


def _fit_sines(
    angles: np.ndarray, row: np.ndarray, crossing_time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit an offset and a sine to each of `angles` (T, n), in each cycle of three crossings.

    Returns the complex amplitudes (cycles, n), and the fraction of the variance that they explain.
    """
    fits, fraction = np.empty((len(row) - 2, angles.shape[1]), complex), np.empty(len(row) - 2)
    index = np.arange(len(angles))
    # Cycles overlap by half, so the even ones tile the rows and so do the odd ones.
    for parity in range(min(2, len(fits))):
        times, mean = crossing_time[parity::2], partial(_mean_between, row[parity::2])
        phasor = np.exp(-2j * np.pi * np.interp(index, times, np.arange(len(times))))
        offset = mean(phasor)
        # A cycle is not a whole number of rows, so the sine and cosine are not quite orthogonal.
        power, skew = 1 - np.abs(offset) ** 2, mean(phasor**2) - offset**2
        explained = variance = np.zeros(len(offset))
        for point, angle in enumerate(angles.T):
            level = mean(angle)
            overlap = mean(angle * phasor) - level * offset
            wave = 2 * (power * overlap - skew * overlap.conj()) / (power**2 - np.abs(skew) ** 2)
            fits[parity::2, point] = wave
            explained = explained + (wave.conj() * overlap).real
            variance = variance + mean(angle**2) - level**2
        fraction[parity::2] = explained / variance
    return fits, fraction


def _mean_between(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, edges)[:-1] / np.diff(edges)


@cached_step
def cycles(batch: Batch) -> dict[str, np.ndarray]:
    """Return, per row, the measures of the full cycle (three crossings) in which it lies.

    The crossings give the frequency and the phase in time. Weighting each point's angle by that
    phase gives its amplitude and its lag behind its neighbour, hence wavelength and direction.
    That also holds for a swimmer, whose wave is longer than its body.
    """
    rows, fps = batch.rows, batch.clock.fps
    row, crossing_time = _crossings(batch)
    if len(row) < 3:
        names = ("frequency", "wavelength", "amplitude", "swing", "travel", "direction", "gait")
        return dict.fromkeys(names, rows.all_nan())
    first, last = row[:-2], row[2:] - 1
    halves = np.diff(crossing_time)
    period = halves[:-1] + halves[1:]
    valid = (
        (rows.track[first] == rows.track[last + 1])
        & (np.abs(np.log(halves[1:] / halves[:-1])) < np.log(_MAX_ASYMMETRY))
        & (period >= _MIN_ROWS_PER_CYCLE)
        & (period <= _LONGEST_CYCLE_S * fps)
    )
    # The fit of a cycle with a gap is NaN, so that cycle is not valid.
    valid &= _fit_sines(bends(batch), row, crossing_time)[1] > _MIN_EXPLAINED
    # Fit the unsmoothed midlines: smoothing in time distorts a fast swimmer's wave.
    unsmoothed = in_blocks(_bend_angles, batch.raw("midline"))
    angles = np.where(np.isfinite(unsmoothed), unsmoothed, bends(batch))
    wave, _ = _fit_sines(angles, row, crossing_time)
    position = centre(batch, "centroid")
    pairs = wave[:, :-1] * wave[:, 1:].conj()
    lag = np.angle(pairs.sum(axis=1))
    wave_lengths = 2 * np.pi * _STEP / (POINTS - 1) / np.abs(lag)
    coherent = np.abs(pairs.sum(axis=1)) > _MIN_COHERENCE * np.abs(pairs).sum(axis=1)
    travels = coherent & (wave_lengths < _LONGEST_WAVE_LENGTHS)
    long_wave = wave_lengths > _SWIMMING_WAVE_LENGTHS
    measures = {
        "frequency": fps / period,
        "wavelength": nan_unless(travels, wave_lengths * means(batch["length"], first, last)),
        "amplitude": means(batch["minor_axis"], first, last) / 2,
        "swing": np.abs(wave[:, wave.shape[1] // 2]),
        "travel": np.abs(position[last + 1] - position[first]) * fps / (last - first + 1),
        "direction": nan_unless(travels, np.sign(lag)),
        "gait": nan_unless(
            travels & ~(long_wave & (fps / period < _SLOWEST_SWIMMING_HZ)), long_wave
        ),
    }
    # Cycles overlap by half: a row takes the one that starts in its half, or else the one before.
    half = np.searchsorted(row, rows.index, side="right") - 1
    usable = np.append(valid, [False] * 3)
    cycle = np.where(usable[half], half, half - 1)
    inside = usable[cycle]
    cycle = np.where(inside, cycle, 0)
    return {name: nan_unless(inside, values[cycle]) for name, values in measures.items()}
