"""Slow and obvious twins of the motif kernels, and series that are hard for them."""

import numpy as np

from undula.motifs.matching import RADIUS


def closest_pair(series, length):
    windows = np.array([series[at : at + length].ravel() for at in range(len(series) - length + 1)])
    best = np.inf, None, None
    for first in range(len(windows) - length):
        distances = np.sqrt(((windows[first + length :] - windows[first]) ** 2).sum(axis=1))
        distances[np.isnan(distances)] = np.inf
        if distances.min() < best[0]:
            best = distances.min(), first, first + length + distances.argmin()
    return best


def fingerprint(series, motif, span, mirror):
    """Return the distance, the rate and the start of the best match."""
    found = {}
    for at in range(len(series) - len(motif) + 1):
        window = series[at : at + len(motif)]
        if np.isfinite(window).all():
            signs = (1, -1) if mirror else (1,)
            found[at] = min(np.sqrt(np.mean((window - sign * motif) ** 2)) for sign in signs)
    if len(found) < max(span, 1):
        return np.nan, np.nan, -1
    distances, span = list(found.values()), span or len(found)
    whole, rest = divmod(len(distances), span)
    total = sum(span * min(distances[n * span : (n + 1) * span]) for n in range(whole))
    near = {at: each <= RADIUS * np.sqrt(np.mean(motif**2)) for at, each in found.items()}
    entries = [near[at] and not near[at - 1] for at in near if at - 1 in near]
    rate = np.mean(entries) * 60 / 0.16 if entries else np.nan
    return (total + rest * min(distances[-span:])) / len(found), rate, min(found, key=found.get)


def crawling(seed, samples, noise=0.1):
    """Return (samples, 4) amplitudes of a wave whose speed wanders."""
    random = np.random.default_rng(seed)
    slow = [np.convolve(random.normal(size=samples + 19), np.hanning(20), "valid") for _ in "abc"]
    phase = np.cumsum(0.4 + 0.08 * slow[0])
    series = np.column_stack([4 * np.cos(phase), 4 * np.sin(phase), 0.3 * slow[1], 0.2 * slow[2]])
    return series + random.normal(0, noise, series.shape)


def hard_series(kind, seed, samples=500):
    random, series = np.random.default_rng(seed), crawling(seed, samples)
    if kind == "gaps":
        series[random.integers(0, samples, 6), random.integers(0, 4, 6)] = np.nan
        series[200:230] = np.inf
    elif kind == "pause":  # after wild movement, whose sums dwarf the differences that follow
        series[:250] *= 30
        series[250:] = 7 + random.normal(0, 1e-5, (samples - 250, 4))
    elif kind == "near ties":  # closer than single precision can tell
        series = np.resize(series[:37], series.shape) + random.normal(0, 1e-9, series.shape)
    elif kind == "ties":
        series = random.integers(0, 2, series.shape).astype(float)
        series[300:] = 1
    elif kind == "offset":
        series += 1e4
    return series


KINDS = ("plain", "gaps", "pause", "near ties", "ties", "offset")
