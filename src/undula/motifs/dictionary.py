"""Choose the stretches to search, the motifs to keep, and the spans for matching."""

import math
from collections.abc import Sequence

import numpy as np

from undula.motifs.discovery import closest_pairs
from undula.motifs.sampling import window_starts
from undula.motifs.types import LENGTHS, STEP_S, Motif, PostureSummary

SPAN_S = 60.0
"""How much of a recording one best match is chosen from, unless recordings are too short."""

MAX_SEARCHED = 1542
"""How many replicates are searched at most, which gives the paper's 2,223 motifs."""

_WANTED_PAIRS = 150
_MIN_STRETCH = round(120 / STEP_S)
_MAX_STRETCH = round(1080 / STEP_S)
_MIN_WINDOWS = round(10 / STEP_S)
_CLOSEST_FRACTION, _MOST_VARIED_FRACTION, _MIN_KEPT = 0.8, 0.2, 5


def stretches_per_replicate(replicates: int) -> int:
    """Return how many stretches of each replicate to search: few replicates give few motifs."""
    return math.ceil(_WANTED_PAIRS / replicates)


def _cut(samples: int, stretches: int) -> list[tuple[int, int]]:
    """Cut a series into equal parts, and return the middle 18 minutes of each at most."""
    count = max(1, min(stretches, samples // _MIN_STRETCH))
    size = min(samples // count, _MAX_STRETCH)
    starts = (((2 * part + 1) * samples // count - size) // 2 for part in range(count))
    return [(start, start + size) for start in starts]


def candidates(
    series: np.ndarray, *, stretches: int = 1, lengths: Sequence[int] = LENGTHS
) -> list[tuple[int, Motif]]:
    """Return the motif of each length in each of the `stretches` of `series`, with its start."""
    found = []
    for begin, end in _cut(len(series), stretches):
        stretch = series[begin:end]
        for length, first, second, distance in closest_pairs(stretch, lengths):
            both = np.array([stretch[start : start + length] for start in (first, second)])
            variance = float(both.var(axis=1, dtype=np.float64).mean())
            rms = distance / math.sqrt(both[1].size)
            found.append((begin + second, Motif(both[1], second - first, rms, variance)))
    return found


def random_clips(
    series: np.ndarray,
    *,
    stretches: int = 1,
    lengths: Sequence[int] = LENGTHS,
    seed: int | Sequence[int] = 0,
) -> list[tuple[int, Motif]]:
    """Return windows drawn at random from the stretches that `candidates` searches."""
    random, found = np.random.default_rng(seed), []
    for begin, end in _cut(len(series), stretches):
        for length in lengths:
            starts = window_starts(series[begin:end], length)
            if len(starts):
                start = begin + int(random.choice(starts))
                clip = series[start : start + length].copy()
                found.append((start, Motif(clip, variance=float(clip.var(axis=0).mean()))))
    return found


def prune(motifs: Sequence[Motif], *, at_random: bool = False, seed: int = 0) -> list[Motif]:
    """Of each length keep the closest 80 %, and of those the 20 % that vary most in time.

    At least five of each length are kept, where there are so many. With `at_random`, the same
    number is drawn at random. The result is ordered by length, and then by variance, highest first.
    """
    random, kept = np.random.default_rng(seed), []
    for length in sorted({len(motif) for motif in motifs}):
        own = [motif for motif in motifs if len(motif) == length]
        closest = max(round(_CLOSEST_FRACTION * len(own)), _MIN_KEPT)
        count = max(round(_MOST_VARIED_FRACTION * closest), _MIN_KEPT)
        if at_random:
            own = [own[index] for index in random.permutation(len(own))[:count]]
        else:
            own = sorted(own, key=lambda motif: motif.distance)[:closest]
        kept += sorted(own, key=lambda motif: -motif.variance)[:count]
    return kept


def common_spans(
    summaries: Sequence[PostureSummary], lengths: Sequence[int], *, span_s: float = SPAN_S
) -> dict[int, int]:
    """Return for each length how many windows every replicate can offer, up to `span_s`.

    That is half of what the shortest has, or less if that leaves no room to skip a motif's own
    occurrences. A replicate that is far shorter than the others does not count, and gets no value.
    """
    spans = {}
    for length in lengths:
        counts = np.array([summary.windows(length) for summary in summaries])
        counts = counts[counts > 0]
        spans[length] = max(1, round(span_s / STEP_S))
        if len(counts):
            fewest = int(counts[counts >= min(_MIN_WINDOWS, np.median(counts) / 2)].min())
            half, spare = math.ceil(fewest / 2), fewest - 2 * (2 * length - 1)
            spans[length] = min(spans[length], spare if half / 4 <= spare < half else half)
    return spans
