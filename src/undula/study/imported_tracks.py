"""Tracks that other programs made."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from undula.io.trackers.formats import read_tracks_file
from undula.io.trackers.tracks_file import UNKNOWN_HEAD, TracksFile
from undula.model.track import Track
from undula.model.wording import counted
from undula.posture.polyline import lengths
from undula.tracking.orientation import consistent_orientation

# With fewer midlines, or less travel in body lengths, movement says nothing about the head.
_MIN_MIDLINES = 20
_MIN_TRAVEL = 0.5
# Worms mostly crawl forwards, but one that was just touched may not.
_CONFIDENCE_FROM_TRAVEL = 0.9


def import_tracks(path: Path, recording: str = "") -> TracksFile:
    """Read another program's tracks, and find the heads if the file does not give them."""
    return _with_heads(read_tracks_file(path, recording))


def _with_heads(file: TracksFile) -> TracksFile:
    """Where a file does not say which end is the head, take the end that leads, and say so."""
    found, undecided, turned = 0, 0, False
    for track in file.tracks:
        confidence = track.head_confidence[track.has_midline]
        if file.tracking.scene or not len(confidence) or (confidence > UNKNOWN_HEAD).any():
            continue
        backwards = _tail_first(track)
        if backwards is None:
            undecided += 1
            continue
        found += 1
        turned |= bool(backwards.any())
        track.midline[backwards] = track.midline[backwards, ::-1]
        track.width[backwards] = track.width[backwards, ::-1]
        if track.outline is not None:
            track.outline[backwards] = track.outline[backwards, :, ::-1]
        track.head_confidence[track.has_midline] = _CONFIDENCE_FROM_TRAVEL
    notes = list(file.notes)
    if found:
        notes.append(
            f"The file does not say which end is the head. In {counted(found, 'track')} the end "
            "that mostly leads was taken, which is wrong for a worm that mostly crawls backwards."
        )
    if undecided:
        notes.append(
            f"The file does not say which end is the head, and movement does not tell in "
            f"{counted(undecided, 'track')}. The first point was taken, so head and tail may be "
            "exchanged there."
        )
    return replace(file, notes=notes, ventral_side="unknown" if turned else file.ventral_side)


def _tail_first(track: Track) -> np.ndarray | None:
    """Return the rows whose first point is the tail; None if the worm travels too little."""
    rows = np.flatnonzero(track.has_midline)
    if len(rows) < _MIN_MIDLINES:
        return None
    midline = track.midline[rows]
    turned, _ = consistent_orientation(midline)
    midline[turned] = midline[turned, ::-1]
    axis, steps = (midline[:, 0] - midline[:, -1])[1:], np.diff(midline.mean(axis=1), axis=0)
    length = np.median(lengths(midline))
    # A jump of half a body is a change of identity or a long gap, not travel.
    crawled = np.hypot(*steps.T) < length / 2
    travel = (axis * steps)[crawled].sum()
    if not abs(travel) > _MIN_TRAVEL * length**2:
        return None
    return rows[turned ^ (travel < 0)]
