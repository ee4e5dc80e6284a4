"""Behavioural motifs (Brown et al. 2013, PNAS 110:791), on arrays."""

from undula.motifs.dictionary import candidates, common_spans, prune, random_clips
from undula.motifs.discovery import Pair, closest_pairs
from undula.motifs.matching import Fingerprint, Matcher
from undula.motifs.timebase import amplitudes_of, pool_tracks, survey
from undula.motifs.types import CHANNELS, LENGTHS, STEP_S, Dictionary, Motif, Postures, Survey

ALGORITHM_VERSION = 2
"""Raised whenever the same tracks would give other motifs or fingerprints."""

__all__ = [
    "ALGORITHM_VERSION", "CHANNELS", "LENGTHS", "STEP_S", "Dictionary", "Fingerprint", "Matcher",
    "Motif", "Pair", "Postures", "Survey", "amplitudes_of", "candidates", "closest_pairs",
    "common_spans", "pool_tracks", "prune", "random_clips", "survey",
]  # fmt: skip
