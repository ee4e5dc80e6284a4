"""From frames to tracks: self-calibration, detection, midlines, identities and heads."""

from undula.tracking.plausibility import doubts
from undula.tracking.whole_recording import track_frames

ALGORITHM_VERSION = 2
"""Raised whenever the same frames would give other tracks, so that stored ones are redone."""

__all__ = ["ALGORITHM_VERSION", "doubts", "track_frames"]
