"""One recording's time series, aligned to its pulses and pooled by replicate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undula import features
from undula.analyses.stimulus.pulses import PulseKind, Pulses, kind_of
from undula.features.catalogue import find_quantity, unknown_names
from undula.features.quantities import QUANTITIES
from undula.model.series import TimeSeries
from undula.model.track import LengthUnit

PHASES = ("before", "during", "after")
PHASE_STARTS = (0, 6, 16, 26)
"""The first time bin of each phase, and the number of bins."""
BINS = PHASE_STARTS[-1]
QUANTILES = 32


@dataclass(frozen=True)
class Measure:
    """A time series to align to the stimuli.

    Attributes
    ----------
    is_absolute
        Whether its sign is dropped.
    is_relative
        Whether it is divided by the same worm's mean before the pulse, as sizes are.
    """

    name: str
    series: str
    is_absolute: bool = False
    is_relative: bool = False
    unit: str = "1"
    meaning: str = ""


def measures_called(names: Sequence[str], unit: LengthUnit) -> list[Measure]:
    """Return time series by name. A name with ``_abs`` added gives the absolute value."""
    measures = []
    for name in names:
        series = name.removesuffix("_abs")
        quantity = find_quantity(series)
        if quantity is None:
            raise unknown_names([series], QUANTITIES)
        description = features.describe(series, length_unit=unit)
        meaning = description.meaning.removesuffix(".")
        if name != series:
            meaning += ", without its sign"
        measures.append(
            Measure(name, series, name != series, quantity.is_size, description.unit, meaning)
        )
    return measures


class Aligned(NamedTuple):
    """R replicates around K kinds of pulse, in M measures. Missing values are NaN.

    Attributes
    ----------
    phases
        (R, K, M, 3) means before, during and after, in the series' unit.
    curves
        (R, K, M, BINS) means in each time bin.
    quantiles
        (R, K, M, BINS, QUANTILES) evenly spaced quantiles of each bin's frames.
    """

    phases: np.ndarray
    curves: np.ndarray
    quantiles: np.ndarray


def bin_edges_s(kind: PulseKind) -> np.ndarray:
    """Return the (BINS + 1,) edges of the time bins, in seconds from the start of a pulse."""
    corners = [-kind.before_s, 0, kind.duration_s, kind.duration_s + kind.after_s]
    return np.interp(np.arange(BINS + 1), PHASE_STARTS, corners)


def align(
    series: Sequence[TimeSeries],
    replicate_of_well: Mapping[str | None, int],
    pulses: Pulses,
    kinds: Sequence[PulseKind],
    measures: Sequence[Measure],
) -> Aligned:
    """Pool each replicate's worms and pulses. A frame between two pulses goes to the nearer one.

    Parameters
    ----------
    replicate_of_well
        A number from 0 for each well; or ``{None: 0}`` to pool the whole recording.
    pulses
        Start and end in seconds, in order and apart.
    """
    replicates, pooled = len(replicate_of_well), None in replicate_of_well
    shape = replicates, len(kinds), len(measures)
    aligned = Aligned(
        *(np.full((*shape, *more), np.nan, np.float32) for more in ([3], [BINS], [BINS, QUANTILES]))
    )
    series = [each for each in series if pooled or each.well in replicate_of_well]
    if not series or not len(pulses):
        return aligned
    spans = np.array(pulses, float)
    kind = kind_of((spans[:, 1] - spans[:, 0]).round(6), kinds)
    time_s = np.concatenate([each.time_s for each in series])
    rows, pulse, time_bin = _time_bins(time_s, spans, [kinds[index] for index in kind])
    if not len(rows):
        return aligned
    track = np.repeat(np.arange(len(series)), [len(each.time_s) for each in series])[rows]
    owners = np.array([0 if pooled else replicate_of_well[each.well] for each in series])
    trial, phase = owners[track] * len(spans) + pulse, np.digitize(time_bin, PHASE_STARTS[1:])
    # A trial is one replicate at one pulse, and a visit is one track at one pulse.
    visit = np.unique(track * len(spans) + pulse, return_inverse=True)[1]
    is_before, trials = phase == 0, replicates * len(spans)
    kind_of_trial = (np.arange(replicates)[:, None] * len(kinds) + kind).ravel()
    values = np.empty((len(measures), len(rows)), np.float32)
    for index, (measure, measured) in enumerate(zip(measures, values, strict=True)):
        measured[:] = np.concatenate([each.columns[measure.series] for each in series])[rows]
        if measure.is_absolute:
            np.abs(measured, out=measured)
        scale = np.ones(trials)
        if measure.is_relative:
            scale = _means(measured[is_before], trial[is_before], trials)
            baseline = _means(measured[is_before], visit[is_before], visit.max() + 1)[visit]
            # A track that starts late, as after a collision, takes its replicate's mean.
            baseline = np.where(np.isnan(baseline), scale[trial], baseline)
            measured /= np.where(baseline > 0, baseline, np.nan)
        means = _means(measured, trial * 3 + phase, trials * 3).reshape(-1, 3) * scale[:, None]
        means[np.isnan(means[:, :2]).any(axis=1)] = np.nan  # a change needs before and during
        cells = (kind_of_trial[:, None] * 3 + np.arange(3)).ravel()
        phases = _means(means.ravel(), cells, replicates * len(kinds) * 3)
        aligned.phases[:, :, index] = phases.reshape(replicates, len(kinds), 3)
    _distributions(aligned, values, kind_of_trial[trial] * BINS + time_bin)
    return aligned


def _time_bins(
    time_s: np.ndarray, spans: np.ndarray, kinds: Sequence[PulseKind]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows that lie around a pulse, with that pulse and the time bin of each."""
    time_s = time_s + 1e-6  # a frame exactly on an edge is after it, whatever the rounding
    pulse = np.searchsorted((spans[:-1, 1] + spans[1:, 0]) / 2, time_s)
    before_s, after_s = np.array([(kind.before_s, kind.after_s) for kind in kinds]).T
    corners = np.column_stack([spans[:, 0] - before_s, spans, spans[:, 1] + after_s])
    rows = np.flatnonzero((time_s >= corners[pulse, 0]) & (time_s < corners[pulse, 3]))
    time_s, pulse = time_s[rows], pulse[rows]
    phase = (time_s >= spans[pulse, 0]).astype(int) + (time_s >= spans[pulse, 1])
    elapsed = (time_s - corners[pulse, phase]) / np.diff(corners)[pulse, phase]
    counts = np.diff(PHASE_STARTS)[phase]
    within = np.minimum((elapsed * counts).astype(int), counts - 1)
    return rows, pulse, np.array(PHASE_STARTS)[phase] + within


def _means(values: np.ndarray, cell: np.ndarray, count: int) -> np.ndarray:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        sums = np.bincount(cell, np.where(known, values, 0), count)
        return sums / np.bincount(cell, known, count)


def _distributions(aligned: Aligned, values: np.ndarray, cell: np.ndarray) -> None:
    order = np.argsort(cell, kind="stable")
    cells, starts = np.unique(cell[order], return_index=True)
    indices = zip(*np.unravel_index(cells, (*aligned.curves.shape[:2], BINS)), strict=True)
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    blocks = np.split(np.take(values, order, axis=1), starts[1:], axis=1)
    for (replicate, kind, time_bin), block in zip(indices, blocks, strict=True):
        block.sort(axis=1)  # NaN goes last
        known = ~np.isnan(block)
        counts = known.sum(axis=1)
        with np.errstate(invalid="ignore"):
            aligned.curves[replicate, kind, :, time_bin] = block.sum(axis=1, where=known) / counts
        ranks = (counts[:, None] * levels).astype(int)
        aligned.quantiles[replicate, kind, :, time_bin] = np.take_along_axis(block, ranks, axis=1)
