"""Which stretches are searched, which of their motifs are kept, and how they are matched."""

import math
from collections.abc import Sequence

import numpy as np

from undula.motifs.discovery import closest_pairs
from undula.motifs.timebase import window_starts
from undula.motifs.types import LENGTHS, STEP_S, Motif, Survey

SPAN_S = 60.0
"""How much of a recording one best match is chosen from, unless recordings are too short."""

MOST_SEARCHED = 1542
"""How many replicates are searched at most, which gives the paper's 2,223 motifs."""

_WANTED_PAIRS = 150
_SHORTEST_STRETCH = round(120 / STEP_S)
_LONGEST_STRETCH = round(1080 / STEP_S)
_FEWEST_WINDOWS = round(10 / STEP_S)
_CLOSEST_SHARE, _LIVELIEST_SHARE, _FEWEST_KEPT = 0.8, 0.2, 5


def stretches_per_replicate(replicates: int) -> int:
    """Return how many stretches of each replicate to search: few replicates give few motifs."""
    return math.ceil(_WANTED_PAIRS / replicates)


def _cut(samples: int, stretches: int) -> list[tuple[int, int]]:
    """Cut a series into equal parts, and return the middle 18 minutes of each at most."""
    count = max(1, min(stretches, samples // _SHORTEST_STRETCH))
    size = min(samples // count, _LONGEST_STRETCH)
    starts = (((2 * part + 1) * samples // count - size) // 2 for part in range(count))
    return [(start, start + size) for start in starts]


def candidates(
    series: np.ndarray, *, stretches: int = 1, lengths: Sequence[int] = LENGTHS
) -> list[tuple[int, Motif]]:
    """Return the motif of each length in so many `stretches` of `series`, with its start."""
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
            if len(starts := window_starts(series[begin:end], length)):
                start = begin + int(random.choice(starts))
                clip = series[start : start + length].copy()
                found.append((start, Motif(clip, variance=float(clip.var(axis=0).mean()))))
    return found


def prune(motifs: Sequence[Motif], *, at_random: bool = False, seed: int = 0) -> list[Motif]:
    """Of each length keep the closest 80 %, and of those the 20 % that vary most in time.

    At least five of each length are kept, where there are so many. With `at_random`, the same
    number is drawn by lot. The result is ordered by length, and then by variance, highest first.
    """
    random, kept = np.random.default_rng(seed), []
    for length in sorted({len(motif) for motif in motifs}):
        own = [motif for motif in motifs if len(motif) == length]
        closest = max(round(_CLOSEST_SHARE * len(own)), _FEWEST_KEPT)
        count = max(round(_LIVELIEST_SHARE * closest), _FEWEST_KEPT)
        if at_random:
            own = [own[place] for place in random.permutation(len(own))[:count]]
        else:
            own = sorted(own, key=lambda motif: motif.distance)[:closest]
        kept += sorted(own, key=lambda motif: -motif.variance)[:count]
    return kept


def common_spans(
    surveys: Sequence[Survey], lengths: Sequence[int], *, span_s: float = SPAN_S
) -> dict[int, int]:
    """Return for each length how many windows every replicate can offer, up to `span_s`.

    That is half of what the shortest has, or less if that leaves no room to skip a motif's own
    occurrences. A replicate that is far shorter than the others does not count, and gets no value.
    """
    spans = {}
    for length in lengths:
        counts = np.array([survey.windows(length) for survey in surveys])
        spans[length] = max(1, round(span_s / STEP_S))
        if len(counts := counts[counts > 0]):
            fewest = int(counts[counts >= min(_FEWEST_WINDOWS, np.median(counts) / 2)].min())
            half, spare = math.ceil(fewest / 2), fewest - 2 * (2 * length - 1)
            spans[length] = min(spans[length], spare if half / 4 <= spare < half else half)
    return spans
