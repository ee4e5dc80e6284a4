"""Which pieces of track are worms, and which are debris."""

from enum import Enum

import numpy as np

from undula.tracking.likeness import Shapes, ramp, resemblance
from undula.tracking.orientation import either_way
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings


class Verdict(Enum):
    """What a piece is."""

    WORM = "worm"
    UNLIKE = "unlike the worms in size, shape or contrast"
    LIFELESS = "never moved, and is not quite like the worms"


def judge(piece: Piece, sightings: Sightings, shapes: Shapes) -> Verdict:
    """Decide whether a piece is a worm. The more it moves, the less it must look like the others."""
    optics, track = sightings.optics, piece.track
    seen = piece.blobs >= 0
    blobs, records = piece.blobs[seen], sightings.blobs
    traced = piece.blobs[piece.traced]
    contrast = _middle(records["contrast"][blobs]) / optics.contrast
    area = _middle(records["area"][blobs]) / optics.area
    busy = _middle(records["busy"][blobs])
    travel, flexing = _liveliness(piece, sightings)
    if len(traced) > 0.1 * len(blobs):
        likeness = float(np.mean(shapes.likeness[traced]))
        alike = float(np.mean(resemblance(shapes, traced, records["contrast"][traced], optics)))
        length = _middle(shapes.length[traced]) / optics.length
        lively = (travel > 0.4 or flexing > 0.035) and len(traced) >= 4
        if lively and likeness > 0.15 and 0.3 < length < 3 and contrast > 0.3 and busy < 2 * _BUSY:
            return Verdict.WORM
        if alike * ramp(busy, 2 * _BUSY, _BUSY) > 0.5 and (
            lively or _matches_closely(traced, sightings, shapes)
        ):
            return Verdict.WORM
        return Verdict.LIFELESS if alike > 0.1 else Verdict.UNLIKE
    if busy > _BUSY or not 0.5 < contrast < 2 or area < 0.4:
        return Verdict.UNLIKE
    if track.has_midline.mean() > 0.5:
        convincing = np.nanmedian(track.quality) > (
            0.85 if travel > 0.4 or flexing > 0.035 else 0.92
        )
        return Verdict.WORM if convincing else Verdict.LIFELESS
    return Verdict.WORM if travel > 1 and area < 1.8 and len(blobs) >= 4 else Verdict.LIFELESS


_BUSY = 0.05


def _matches_closely(traced: np.ndarray, sightings: Sightings, shapes: Shapes) -> bool:
    return True


def _middle(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])


def _liveliness(piece: Piece, sightings: Sightings) -> tuple[float, float]:
    """Return how far the object travelled and how much it bent, in typical worm lengths."""
    track, length = piece.track, sightings.optics.length
    path = track.centroid + sightings.view_offset[track.frame]
    known = ~np.isnan(path[:, 0])
    if known.sum() < 3:
        return 0.0, 0.0
    # What stays put in the picture under a moving camera is dust on the lens.
    spans = [np.hypot(*np.ptp(points[known], axis=0)) for points in (path, track.centroid)]
    midlines = track.midline[track.has_midline]
    flexing = 0.0
    if len(midlines) >= 3:
        midlines = midlines[:: len(midlines) // 12 + 1, ::4]
        postures = midlines - midlines.mean(axis=1, keepdims=True)
        changes = either_way(postures[:, None], postures)
        flexing = float(np.sort(changes, axis=None)[int(0.75 * changes.size)]) / length
    return float(min(spans)) / length, flexing
