"""Put mended midlines into a part of a track, or take its postures out."""

from dataclasses import replace

import numpy as np

from undula.io.stored.edits import Mend
from undula.io.stored.track_rows import TrackRows
from undula.model.track import POINTS, Flag
from undula.study.edits.edited_tracks import CONFIRMED, DRAWN, EXCLUDED, EditedTrack

# The other flags describe the old midline, or say why there was none.
_KEPT_IF_MENDED = (Flag.TOUCHING | Flag.AT_EDGE | Flag.STAGE_MOVING | Flag.POSITION_UNKNOWN).value


def mended_frames(edit: Mend) -> np.ndarray:
    """Return the frames for which the edit has a midline."""
    return np.array([row[0] for row in edit.midlines], np.int64)


def with_mended(edit: Mend, part: EditedTrack, stored: TrackRows) -> EditedTrack:
    """Return `part` with those of the edit's midlines that lie in its frames, unless excluded."""
    frames = mended_frames(edit)
    own = np.isin(frames, part.first + np.flatnonzero(part.head & EXCLUDED == 0))
    at = frames[own] - part.first
    midline = np.array(edit.midlines, np.float32)[own, 1:].reshape(-1, POINTS, 2)
    flags, centroid = stored.flags[part.rows[at]], stored.centroid[part.rows[at]]
    # A worm that was unseen, or in a group, has no silhouette of its own to take a centre from.
    is_unplaced = np.isnan(centroid[:, 0]) | (flags & Flag.TOUCHING.value > 0)
    centroid[is_unplaced] = np.average(midline[is_unplaced], axis=1, weights=edit.widths or None)
    flags = flags & _KEPT_IF_MENDED | Flag.MENDED.value
    flags |= stored.flags[0] & Flag.POSITION_UNKNOWN.value
    flags[np.array(edit.coiled)[own]] |= Flag.COILED.value
    columns = {
        "centroid": centroid,
        "flags": flags,
        "midline": midline,
        "width": np.array([edit.widths or [np.nan] * POINTS], np.float32),
        "quality": np.array(edit.quality, np.float32)[own],
        "head_confidence": np.ones(1, np.float32),
    }
    rows, head = part.rows.copy(), part.head.copy()
    rows[at] = stored.add(part.rows[at], columns)
    head[at] = np.where(frames[own] == edit.frame, CONFIRMED | DRAWN, CONFIRMED)
    return replace(part, rows=rows, head=head)


def without_postures(part: EditedTrack, stored: TrackRows) -> EditedTrack:
    """Return `part` with its positions, but no midlines."""
    at = part.seen(stored) - part.first
    columns = {
        "centroid": stored.centroid[part.rows[at]],
        "flags": stored.flags[part.rows[at]] & (~Flag.MENDED).value | Flag.DROPPED.value,
        "midline": np.full((1, POINTS, 2), np.nan, np.float32),
        "width": np.full((1, POINTS), np.nan, np.float32),
        "quality": np.full(1, np.nan, np.float32),
        "head_confidence": np.full(1, np.nan, np.float32),
    }
    rows = part.rows.copy()
    rows[at] = stored.add(part.rows[at], columns)
    return replace(part, rows=rows, head=part.head & EXCLUDED)
