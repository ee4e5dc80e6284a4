"""The spectrum of short windows of a wave, in cycles per window."""

from functools import cache

import numpy as np

SAMPLES = (np.arange(32) + 0.5) / 32
"""Where each window, from 0 to 1, is to be sampled."""

_BINS_PER_CYCLE, _MAX_CYCLES = 16, 6


@cache
def _phasors() -> np.ndarray:
    cycles = np.arange(_MAX_CYCLES * _BINS_PER_CYCLE + 1) / _BINS_PER_CYCLE
    return np.exp(-2j * np.pi * np.outer(SAMPLES, cycles)) * 2 / len(SAMPLES)


def spectrum(windows: np.ndarray) -> np.ndarray:
    """Return (T, bins) amplitudes for `windows` (T, 32), as a zero-padded transform would."""
    return np.abs(windows @ _phasors())


def peaks(amplitudes: np.ndarray) -> np.ndarray:
    """Return the amplitudes that exceed their neighbours, and 0 for the others."""
    padded = np.pad(amplitudes, [(0, 0), (1, 1)], "reflect")
    return np.where((amplitudes > padded[:, :-2]) & (amplitudes >= padded[:, 2:]), amplitudes, 0)


def cycles_at(amplitudes: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Return the cycles per window at each row's `peak`, from a parabola through three bins."""
    rows, top = np.arange(len(peak)), amplitudes.shape[1] - 1
    low, mid, high = (amplitudes[rows, np.minimum(np.abs(peak + step), top)] for step in (-1, 0, 1))
    return (peak + (high - low) / (2 * (2 * mid - low - high))) / _BINS_PER_CYCLE


def power_fraction(amplitudes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Return each bin's fraction of the window's whole power, which Parseval's theorem gives."""
    return amplitudes**2 / (2 * _BINS_PER_CYCLE * np.mean(windows**2, axis=1, keepdims=True))
