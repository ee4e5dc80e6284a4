"""Add the tracks of a further search to those that there are, so that no worm is tracked twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from undula.model.array_store import array_fields, record_use
from undula.model.runs import true_runs
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.posture.polyline import lengths

# Bodies are compared by every third point of their midlines, this many frames at a time.
_POINT_STEP, _BLOCK_FRAMES = 3, 500
# The distance between frames in the search tree, which exceeds any within a frame.
_FRAME_DISTANCE = 1e5
# A row lies on another track if this fraction of its body does.
_SAME_BODY = 0.6
# A track is replaced only if the new one covers this fraction of its rows, and has either more
# midlines or longer ones by the second factor. A shorter one, by the third factor, replaces none.
_COVERED, _CLEARLY_MORE, _SHORTER = 0.8, 1.3, 0.85
# What is left of a new track beside the others must have this many rows.
_FEWEST_ROWS = 5
_AREA = SILHOUETTE_MEASURES.index("area")


class _Bodies(NamedTuple):
    """The n rows of some tracks in a block of frames.

    Attributes
    ----------
    track, row
        (n,) the index of each row's track, and its own index in that track.
    points, radius
        (n, k, 3) points along the body and its frame, and (n,) how far the body extends from them.
    """

    track: np.ndarray
    row: np.ndarray
    points: np.ndarray
    radius: np.ndarray


def typical_length(track: Track) -> float:
    """Return a track's median length. Without midlines, it is estimated from the area."""
    record_use(track.midline)
    rows = np.flatnonzero(track.has_midline)
    if len(rows):
        return float(np.median(lengths(track.midline[rows[:: len(rows) // 50 + 1]])))
    areas = track.silhouette[:, _AREA]
    return 3.5 * float(np.sqrt(np.nanmedian(areas))) if np.isfinite(areas).any() else 0.0


def body_points(track: Track, rows: np.ndarray) -> np.ndarray:
    """Return (rows, k, 2) points along each midline; without one, the centroid k times."""
    record_use(track.midline)
    points = track.midline[rows, ::_POINT_STEP]
    return np.where(np.isnan(points), track.centroid[rows, None], points)


def _bodies(tracks: Sequence[Track], sizes: Sequence[float], first: int) -> _Bodies | None:
    parts = []
    for index, (track, length) in enumerate(zip(tracks, sizes, strict=True)):
        rows = np.arange(*np.searchsorted(track.frame, [first, first + _BLOCK_FRAMES]))
        rows = rows[np.isfinite(track.centroid[rows, 0])]
        if len(rows):
            points = body_points(track, rows)
            depth = (track.frame[rows] - first)[:, None] * np.ones(points.shape[1])
            radius = length * np.where(track.has_midline[rows], 0.08, 0.3) + 1
            points = np.dstack([points, _FRAME_DISTANCE * depth])
            parts.append((np.full(len(rows), index), rows, points, radius))
    return _Bodies(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def covering(tracks: Sequence[Track], others: Sequence[Track]) -> list[np.ndarray]:
    """Return for each row of each track which of the `others` it lies on, or -1."""
    owners = [np.full(len(track), -1) for track in tracks]
    sizes, other_sizes = (list(map(typical_length, each)) for each in (tracks, others))
    frames = [int(track.frame[end]) for track in tracks for end in (0, -1)]
    for first in range(min(frames, default=0), max(frames, default=-1) + 1, _BLOCK_FRAMES):
        own, theirs = _bodies(tracks, sizes, first), _bodies(others, other_sizes, first)
        if own is None or theirs is None:
            continue
        gaps, nearest = KDTree(theirs.points.reshape(-1, 3)).query(own.points)
        nearest //= theirs.points.shape[1]
        # A centroid stands for a whole body, but a long body does not lie on a spot beside it.
        is_spot = (own.points[:, :1] == own.points[:, -1:]).all(axis=2)
        reach = np.maximum(theirs.radius[nearest], own.radius[:, None] * np.where(is_spot, 0.5, 1))
        is_near = gaps < reach
        owner = theirs.track[nearest[np.arange(len(gaps)), gaps.argmin(axis=1)]]
        is_covered = is_near.mean(axis=1) > _SAME_BODY
        for index in np.unique(own.track[is_covered]):
            rows = is_covered & (own.track == index)
            owners[index][own.row[rows]] = owner[rows]
    return owners


def merged(tracks: list[Track], new: list[Track]) -> list[Track]:
    """Return the `tracks` and whatever the `new` ones add. A track yields only to a better one."""
    replaced = _replaced(tracks, new)
    kept = [track for index, track in enumerate(tracks) if index not in replaced]
    parts = [
        part
        for track, owners in zip(new, covering(new, kept), strict=True)
        for part in _uncovered_parts(track, owners < 0)
    ]
    last_id = max((track.id for track in tracks), default=0)
    return kept + [replace(part, id=last_id + number) for number, part in enumerate(parts, 1)]


def _replaced(tracks: list[Track], new: list[Track]) -> set[int]:
    """Return the indices of the tracks that are parts of a new one, in space or in time."""
    within: dict[int, list[int]] = {}
    for index, owners in enumerate(covering(tracks, new)):
        counts = np.bincount(owners[owners >= 0], minlength=1)
        if counts.max() > _COVERED * np.isfinite(tracks[index].centroid[:, 0]).sum():
            within.setdefault(int(counts.argmax()), []).append(index)
    replaced = set()
    for owner, indices in within.items():
        midlines = [int(tracks[index].has_midline.sum()) for index in indices]
        longest = max(typical_length(tracks[index]) for index in indices)
        own_midlines, length = new[owner].has_midline.sum(), typical_length(new[owner])
        is_longer = length > _CLEARLY_MORE * longest and own_midlines > 0.5 * len(new[owner])
        is_fuller = own_midlines > _CLEARLY_MORE * sum(midlines)
        if is_longer or (is_fuller and (length > _SHORTER * longest or not any(midlines))):
            replaced |= set(indices)
    return replaced


def _uncovered_parts(track: Track, is_free: np.ndarray) -> Iterator[Track]:
    if is_free.all():
        yield track
        return
    is_seen = np.isfinite(track.centroid[:, 0])
    for start, stop in true_runs(is_free):
        seen = start + np.flatnonzero(is_seen[start:stop])
        if len(seen) >= _FEWEST_ROWS and track.has_midline[seen].any():
            rows = slice(seen[0], seen[-1] + 1)
            arrays = {name: values[rows] for name, values in array_fields(track).items()}
            yield replace(track, **arrays)
