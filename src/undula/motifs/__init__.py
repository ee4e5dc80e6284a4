"""Behavioural motifs (Brown et al. 2013, PNAS 110:791), on arrays."""

from undula.motifs.dictionary import candidates, common_spans, prune, random_clips
from undula.motifs.discovery import closest_pairs
from undula.motifs.matching import Matcher
from undula.motifs.sampling import amplitudes_of, pool_tracks, summarise
from undula.motifs.types import CHANNELS, LENGTHS, Dictionary, Motif, PostureSummary

__all__ = [
    "CHANNELS", "LENGTHS", "Dictionary", "Matcher", "Motif", "PostureSummary", "amplitudes_of",
    "candidates", "closest_pairs", "common_spans", "pool_tracks", "prune", "random_clips",
    "summarise",
]  # fmt: skip
