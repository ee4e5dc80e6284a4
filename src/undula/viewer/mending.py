"""Turn a midline that was drawn on the page into an edit, with those that the fit finds from it."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.stored.edits import Edit, Mend
from undula.model.errors import UndulaError
from undula.model.track import POINTS
from undula.posture.polyline import lengths, resample
from undula.study.edits.edited_tracks import DRAWN, EXCLUDED, EditedTrack, EditedTracks, reverses
from undula.study.edits.trajectories import simplified_trajectory
from undula.tracking.fitting.patches import Footage
from undula.tracking.mending import MAX_FRAMES, Mended, mend, suited_to
from undula.viewer.edits import Verifier, numbers_in, verified
from undula.viewer.frame_cache import FrameCache
from undula.viewer.open_recording import OpenRecording
from undula.viewer.session import Session

_MAX_POINTS = 2000
# In typical worm lengths: the shortest and the longest drawing, and the reach of other worms.
_SHORTEST, _LONGEST, _NEARBY = 0.1, 10, 1.5
# Over a longer run of frames without a midline, the tracker has placed the head anew.
_MAX_GAP = 5


def save_mend(session: Session, request: dict[str, Any]) -> dict[str, Any]:
    """Save a drawn midline with those that follow from it, and answer as `Session.edit` does."""

    def make(request: dict[str, Any], opened: OpenRecording) -> Edit:
        frames = None
        with suppress(UndulaError, OSError):  # the page says why there is no video
            frames = session.frames(opened)
        return _make_mend(request, opened, frames)

    return session.edit(request.get("id"), request, make)


def _make_mend(request: dict[str, Any], opened: OpenRecording, frames: FrameCache | None) -> Edit:
    """Return the edit for a drawn midline. Without `frames`, it changes the drawn frame alone."""
    track = opened.find_track(request.get("track"))
    track = track.trimmed(opened.stored) or track
    frame = round(numbers_in([request.get("frame")])[0])
    if not track.first <= frame <= track.last:
        raise UndulaError(f"Track {track.id} is in frames {track.first}–{track.last} only.")
    part, scene = track.within(frame - MAX_FRAMES, frame + MAX_FRAMES), opened.tracking.scene
    path = _path(part, opened)
    drawn = _drawn(request.get("points"), track.id, path[frame - part.first], opened)
    is_excluded = _excluded_frames(part, path, opened)
    if is_excluded[frame - part.first]:
        raise UndulaError("The worm is excluded in this frame. Undo that first, in the Edits tab.")
    footage = None
    if frames and scene:
        others = _neighbours(part, path, opened)
        footage = Footage(
            scene,
            frames.image,
            lambda frame: np.reshape(others.get(frame, []), (-1, POINTS, 2)),
            opened.tracking.view_offset,
        )
        worms = (each.appearance for each in opened.results.examples if each.is_worm)
        footage = suited_to(footage, list(filter(None, worms)), frame, drawn)
    is_fixed = (part.head & DRAWN > 0) | is_excluded
    mended = mend(opened.load_track(part), frame, drawn, footage, is_fixed)
    flipped = [_run_from(track, met, frame, opened) for met in mended.tail_first]
    return verified(lambda exact: _edit(track, frame, mended, flipped, opened, exact), opened)


def _path(part: EditedTrack, opened: OpenRecording) -> np.ndarray:
    """Return the worm's position in each frame, interpolated where it was not seen."""
    seen, frames = part.seen(opened.stored), np.arange(part.first, part.last + 1)
    if not len(seen):
        raise UndulaError(f"Track {part.id} is not seen within {MAX_FRAMES} frames of this one.")
    centroid = opened.stored.centroid[part.rows[seen - part.first]]
    return np.column_stack([np.interp(frames, seen, axis) for axis in centroid.T])


def _drawn(values: object, id: int, position: np.ndarray, opened: OpenRecording) -> np.ndarray:
    numbers, size = numbers_in(values), opened.stored.worm_size
    if len(numbers) % 2 or len(numbers) > 2 * _MAX_POINTS:
        raise UndulaError("That line has too many points. Draw it with fewer.")
    points = np.reshape(numbers, (-1, 2))
    if len(points) < 2 or not _SHORTEST * size < lengths(points) < _LONGEST * size:
        raise UndulaError("That is not the length of a worm. Draw from the head to the tail.")
    drawn = resample(points, POINTS)
    if np.hypot(*(drawn - position).T).min() > max(size, lengths(drawn)):
        raise UndulaError(f"That line is far from track {id}. Select the worm that it lies on.")
    return drawn


def _excluded_frames(part: EditedTrack, path: np.ndarray, opened: OpenRecording) -> np.ndarray:
    """Return for each frame whether an edit took the worm out, so that no fit may bring it back."""
    # The gap of a join is not marked, so there the excluded worms are found by their places.
    is_near = np.zeros(len(part.rows), bool)
    for other in opened.excluded:
        other = other.within(part.first, part.last)
        is_near[other.first - part.first + _near_rows(other, part, path, opened)] = True
    return (part.head & EXCLUDED > 0) | (is_near & (part.rows < 0))


def _near_rows(
    other: EditedTrack, part: EditedTrack, path: np.ndarray, opened: OpenRecording
) -> np.ndarray:
    """Return the rows of `other`, which lies within the frames of `part`, that are near `path`."""
    gaps = opened.stored.centroid[other.rows] - path[other.first - part.first :][: len(other.rows)]
    return np.flatnonzero(np.hypot(*gaps.T) < _NEARBY * opened.stored.worm_size)


def _neighbours(part: EditedTrack, path: np.ndarray, opened: OpenRecording) -> dict[int, list]:
    """Return the midlines of the other worms that are near `path`, by frame."""
    stored, midlines = opened.stored, defaultdict(list)
    for other in opened.tracks:
        if other.id == part.id or other.last < part.first or other.first > part.last:
            continue
        other = other.within(part.first, part.last)
        near = _near_rows(other, part, path, opened)
        if len(near):
            for at, midline in zip(near, stored.take("midline", other.rows[near])[0], strict=True):
                if not np.isnan(midline[0, 0]):
                    midlines[other.first + int(at)].append(midline)
    return midlines


def _run_from(track: EditedTrack, met: int, drawn: int, opened: OpenRecording) -> tuple[int, int]:
    """Return the ends of the run of frames, from `met` outwards, in which the head stays put."""
    way = 1 if met > drawn else -1
    part = track.within(met, track.last) if way > 0 else track.within(track.first, met)
    bodies, head = part.bodies(opened.stored)[::way], part.head[::way]
    traced = np.flatnonzero(~np.isnan(bodies[:, 0, 0]))
    ends = reverses(bodies[traced]) | (np.diff(traced) > _MAX_GAP) | (head[traced[1:]] & DRAWN > 0)
    end = met + way * int(traced[np.append(ends, True).argmax()])
    return min(met, end), max(met, end)


def _edit(
    track: EditedTrack,
    frame: int,
    mended: Mended,
    flipped: list[tuple[int, int]],
    opened: OpenRecording,
    exact: bool,
) -> tuple[Edit, Verifier]:
    stored, size = opened.stored, float(opened.stored.worm_size)
    # The trail needs a position at both of its ends.
    changed, seen = np.append(mended.frames, flipped), track.seen(stored)
    seen = seen[
        (seen >= seen[seen <= changed.min()][-1]) & (seen <= seen[seen >= changed.max()][0])
    ]
    part = track.within(int(seen[0]), int(seen[-1]))
    bodies = part.bodies(stored)
    towards_head = bodies[:, 0] - bodies[:, -1]
    for first, last in flipped:
        towards_head[first - part.first : last - part.first + 1] *= -1
    towards_head[mended.frames - part.first] = mended.midline[:, 0] - mended.midline[:, -1]
    traced = np.flatnonzero(~np.isnan(towards_head[:, 0]))
    steps = [np.interp(seen - part.first, traced, axis) for axis in towards_head[traced].T]
    values = np.column_stack([stored.centroid[part.rows[seen - part.first]], *steps])
    digits = 3 - math.floor(math.log10(size / 2))
    points = mended.midline.reshape(len(mended.frames), -1).round(digits).tolist()
    edit = Mend(
        tracks=[track.id],
        first=int(mended.frames[0]),
        last=int(mended.frames[-1]),
        seen=len(seen),
        size=size,
        trail=simplified_trajectory(seen, values, size, exact=exact),
        frame=frame,
        midlines=[[at, *own] for at, own in zip(mended.frames.tolist(), points, strict=True)],
        quality=[None if math.isnan(own) else round(own, 3) for own in mended.quality.tolist()],
        coiled=mended.coiled.tolist(),
        moves_head=bool(flipped),
    )
    if np.isfinite(mended.width).all():
        edit = replace(edit, widths=mended.width.astype(float).round(digits).tolist())

    def is_right(tracks: EditedTracks) -> bool:
        touched = [id for id, each in tracks.items() if each.edited_by == edit.id]
        return touched == [track.id] and bool(tracks[track.id].within(frame, frame).head[0] & DRAWN)

    return edit, is_right
