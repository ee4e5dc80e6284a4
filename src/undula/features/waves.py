"""The wave of bending that runs along the body, measured cycle by cycle."""

from functools import partial

import numpy as np

from undula.features.batch import Batch, in_blocks, shared
from undula.features.rows import means, only, sums
from undula.model.track import POINTS
from undula.posture.angles import bend_angles

_ARM, _STEP = 8, 4
_LEAST_BEND = 0.1  # Radians to either side; a smaller swing is noise, not a bend.
_LEAST_ROWS_PER_CYCLE = 4
_LONGEST_CYCLE_S = 15.0
_MOST_LOPSIDED = 3.0  # One half of a cycle this much longer than the other holds a pause.
_LEAST_COHERENCE = 0.7
_LONGEST_WAVE_LENGTHS = 5.0
_SWIMMING_WAVE_LENGTHS = 1.0


@shared
def bends(batch: Batch) -> np.ndarray:
    """Return (T, 9) angles between chords of a sixth of the body, from the neck to the hips."""
    return in_blocks(partial(bend_angles, arm=_ARM, step=_STEP), batch.midline)


def bend_angle(batch: Batch) -> np.ndarray:
    return bends(batch)[:, bends(batch).shape[1] // 2]


@shared
def _crossings(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the row on which the midbody passes to its other side, and the fractional row."""
    angle, rows = batch["bend_angle"], batch.rows
    gaps = np.flatnonzero(np.isnan(angle))
    pieces = rows.cut(gaps)
    clear = np.abs(angle) > _LEAST_BEND
    earlier = np.where(pieces.opens_track, -1, np.roll(pieces.previous(clear), 1))
    swung = np.flatnonzero(clear & (earlier >= 0) & (angle * angle[earlier] < 0))
    row = rows.previous((angle > 0) != np.roll(angle > 0, 1))[swung]
    return row, row - angle[row] / (angle[row] - angle[row - 1])


def body_bend(batch: Batch) -> np.ndarray:
    marks = np.zeros(len(batch.rows))
    marks[_crossings(batch)[0]] = 1
    return only(batch.has_midline & (batch.rows.last > batch.rows.first), marks)


@shared
def cycles(batch: Batch) -> dict[str, np.ndarray]:
    """Return, per row, the measures of the full cycle (three crossings) in which it lies.

    The crossings give the frequency and the phase in time. Weighting each point's angle by that
    phase gives its amplitude and its lag behind its neighbour, hence wavelength and direction.
    That also holds for a swimmer, whose wave is longer than its body.
    """
    rows, fps = batch.rows, batch.clock.fps
    row, moment = _crossings(batch)
    if len(row) < 3:
        names = ("frequency", "wavelength", "amplitude", "swing", "direction", "swimming")
        return dict.fromkeys(names, rows.unknown())
    first, last = row[:-2], row[2:] - 1
    halves = np.diff(moment)
    period = halves[:-1] + halves[1:]
    valid = (
        (rows.track[first] == rows.track[last + 1])
        & (sums(~batch.has_midline, first, last) == 0)
        & (np.abs(np.log(halves[1:] / halves[:-1])) < np.log(_MOST_LOPSIDED))
        & (period >= _LEAST_ROWS_PER_CYCLE)
        & (period <= _LONGEST_CYCLE_S * fps)
    )
    rotor = np.exp(-1j * np.pi * np.interp(rows.index, moment, np.arange(len(moment))))
    mean_rotor = means(rotor, first, last)
    # Without the second term a worm's standing curve would leak into its wave.
    wave = np.stack(
        [
            sums(angle * rotor, first, last) - sums(angle, first, last) * mean_rotor
            for angle in bends(batch).T
        ],
        axis=1,
    )
    pairs = wave[:, :-1] * wave[:, 1:].conj()
    lag = np.angle(pairs.sum(axis=1))
    wave_lengths = 2 * np.pi * _STEP / (POINTS - 1) / np.abs(lag)
    coherent = np.abs(pairs.sum(axis=1)) > _LEAST_COHERENCE * np.abs(pairs).sum(axis=1)
    travels = coherent & (wave_lengths < _LONGEST_WAVE_LENGTHS)
    measures = {
        "frequency": fps / period,
        "wavelength": only(travels, wave_lengths * means(batch["length"], first, last)),
        "amplitude": means(batch["minor_axis"], first, last) / 2,
        "swing": 2 * np.abs(wave[:, wave.shape[1] // 2]) / period,
        "direction": only(travels, np.sign(lag)),
        "swimming": only(travels, wave_lengths > _SWIMMING_WAVE_LENGTHS),
    }
    # Cycles overlap by half: a row takes the one that starts in its half, or else the one before.
    half = np.searchsorted(row, rows.index, side="right") - 1
    usable = np.append(valid, [False] * 3)
    cycle = np.where(usable[half], half, half - 1)
    inside = usable[cycle]
    return {name: only(inside, values[cycle * inside]) for name, values in measures.items()}
