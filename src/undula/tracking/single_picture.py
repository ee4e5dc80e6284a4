"""Worms that overlap in a single picture, where no other frame shows how they came to lie so."""

import numpy as np

from undula.model.track import POINTS, Flag, Track
from undula.posture.angles import as_complex
from undula.tracking.arrays import weighted_median
from undula.tracking.detection.ridges import Marked
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings

# The least `Marked.score` of a worm of the typical size, and the least `sureness` of any other.
_TYPICAL_SCORE, _SURE = 0.55, 0.4
# The share by which a trace may fall short of the network's midline and still stand for it.
_SHORTFALL = 0.2


def with_marked_worms(
    pieces: list[Piece], marked: Marked, sightings: Sightings
) -> tuple[list[Piece], list[Piece]]:
    """Return those `pieces` that the network does not contradict, and its worms that they lack."""
    if sightings.optics.shapeless or not marked.sureness.any():
        return pieces, []
    is_typical = marked.score > _TYPICAL_SCORE
    for size in (marked.length, marked.width):
        is_typical &= abs(np.log(size / weighted_median(size, marked.sureness**2))) < 0.45
    worms = marked.only(is_typical | (marked.sureness > _SURE))
    if not len(worms.score):
        return pieces, []
    points, is_new, kept = as_complex(worms.midline[:, ::2]), np.ones(len(worms.score), bool), []
    reach = 0.7 * worms.width + 1
    middles, spans = points[:, points.shape[1] // 2], worms.length + reach
    # The network gives only the widest width. Traced worms show what to make of that.
    profiles = [np.sin(np.linspace(0, np.pi, POINTS)).clip(0) ** 0.5]
    for piece in pieces:
        trace = as_complex(sightings.blobs[piece.blobs[0]]["trace"][::2, :2])
        nearby = np.flatnonzero(abs(middles[:, None] - trace).min(axis=1) < spans)
        near = abs(points[nearby, None] - trace[:, None]) < reach[nearby, None, None]
        of_trace, of_worm = near.any(axis=2).mean(axis=1), near.any(axis=1).mean(axis=1)
        same = (np.minimum(of_trace, of_worm) > 1 - _SHORTFALL) & piece.traced[0]
        if same.any() or of_trace.max(initial=0) < _SHORTFALL:
            kept.append(piece)
            is_new[nearby] &= of_worm < 0.5
        if same.any():
            widths = piece.track.width[0]
            profiles.append((widths + widths[::-1]) / 2 / worms.width[nearby[same][0]])
    profile, touching = np.nanmedian(profiles, axis=0), worms.touches_another
    flags = touching * int(Flag.TOUCHING) + worms.touches_itself * int(Flag.COILED)
    flags += worms.is_cut * int(Flag.AT_EDGE)
    rows = np.flatnonzero(is_new)[:, None]
    return kept, [_piece(worms.only(row), profile, flags[row]) for row in rows]


def _piece(worm: Marked, profile: np.ndarray, flags: np.ndarray) -> Piece:
    track = Track.blank(0, np.zeros(1, np.int64), np.full(1, np.nan))
    track.centroid[:], track.flags[:] = profile @ worm.midline[0] / profile.sum(), flags
    if not flags & int(Flag.AT_EDGE):
        track.midline[:], track.width[:] = worm.midline, worm.width * profile
        track.quality[:] = worm.score
    return Piece(track, np.full(1, -1), np.zeros(1, bool), (False, False))
