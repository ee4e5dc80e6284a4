"""From frames to tracks: self-calibration, detection, midlines, identities and heads."""

from undula.model.tracking import Example
from undula.tracking.plausibility import doubts
from undula.tracking.whole_recording import prepare, track_frames

ALGORITHM_VERSION = 4
"""Raised whenever the same frames would give other tracks, so that stored ones are redone."""

__all__ = ["ALGORITHM_VERSION", "Example", "doubts", "prepare", "track_frames"]
