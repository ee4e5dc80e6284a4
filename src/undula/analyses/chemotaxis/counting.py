"""Where every worm of a plate is over time, also while it has no track.

Worms neither appear nor vanish. A worm whose track ends in view, as in a heap, stays there until a
track begins nearby. So a region's count changes only by the worms that enter and leave it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from undula.features.regions import in_outlines
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.model.tracking import Tracking
from undula.posture.angles import as_complex, as_points
from undula.posture.polyline import lengths

# Distances are in body lengths.
_REACH = 10.0  # How far from where it was lost a worm may be found again.
_JUMP = 1.5  # How far its position may shift at once, as in a group that splits.
_EDGE = 1.0  # How near to the image's edge a track ends if the worm leaves the view.
_AREA_EDGE = 0.5  # The same for an excluded area, which is out of view too.
_MIN_TRAVEL = 2.0  # What never gets this far may be debris, and counts only while it is tracked.
_CANDIDATES = 200


class Census(NamedTuple):
    """W worms in K frames.

    Attributes
    ----------
    position
        (W, K) x + iy on the plate; NaN while a worm is out of view.
    is_tracked
        (W, K) whether it has a track. If not, its position is inferred.
    """

    position: np.ndarray
    is_tracked: np.ndarray


class _Path(NamedTuple):
    """A part of a track within the view, and whether it starts and ends at the view's edge."""

    frame: np.ndarray
    position: np.ndarray
    enters: bool
    leaves: bool


def take_census(
    tracking: Tracking,
    tracks: Sequence[Track],
    frames: np.ndarray,
    excluded: Sequence[np.ndarray] = (),
) -> Census:
    """Locate the worms of some `tracks` in `frames`, in the unit of the tracks.

    A worm inside one of the `excluded` outlines is out of view.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> truth = simulate(worms=3, duration_s=2).truth
    >>> take_census(truth, truth.tracks, np.array([0, 49])).is_tracked.sum(axis=0)
    array([3, 3])
    """
    tracks = [track for track in tracks if np.isfinite(track.centroid).any()]
    length = _body_length(tracking, tracks) if tracks else np.nan
    paths = [path for track in tracks for path in _paths(tracking, track, length, excluded)]
    worms = _link(paths, length) if paths and length > 0 else [[path] for path in paths]
    position = np.empty((len(worms), len(frames)), complex)
    is_tracked = np.zeros(position.shape, bool)
    for row, worm in enumerate(worms):
        frame = np.concatenate([path.frame for path in worm])
        seen_at = np.concatenate([path.position for path in worm])
        travels = np.abs(seen_at - seen_at[0]).max() > _MIN_TRAVEL * length
        before = None if travels and not worm[0].enters else np.nan
        after = None if travels and not worm[-1].leaves else np.nan
        position[row] = np.interp(frames, frame, seen_at, before, after)
        for path in worm:
            is_tracked[row] |= (frames >= path.frame[0]) & (frames <= path.frame[-1])
    if excluded:
        position[in_outlines(position.ravel(), excluded).reshape(position.shape)] = np.nan
    return Census(position, is_tracked)


def _body_length(tracking: Tracking, tracks: Sequence[Track]) -> float:
    """Return the typical length of a worm; NaN for tracks of points."""
    if tracking.scene:
        return tracking.scene.worm_length_px
    box_length = SILHOUETTE_MEASURES.index("box_length")
    sizes = np.concatenate(
        [np.fmax(lengths(each.midline[::10]), each.silhouette[::10, box_length]) for each in tracks]
    )
    return float(np.nanmedian(sizes)) if np.isfinite(sizes).any() else np.nan


def _paths(
    tracking: Tracking, track: Track, length: float, excluded: Sequence[np.ndarray]
) -> list[_Path]:
    """Return a track in parts, which end where it goes into an excluded area."""
    on_plate = track.centroid.astype(float)
    if tracking.view_offset is not None:
        on_plate += tracking.view_offset[track.frame]
    known = np.isfinite(on_plate).all(axis=1)
    if not known.any():
        return []

    def is_at_area(row: int) -> bool:
        point = on_plate[row].tolist()
        depths = (cv2.pointPolygonTest(each.astype(np.float32), point, True) for each in excluded)
        return any(depth > -_AREA_EDGE * length for depth in depths)

    def is_at_edge(row: int) -> bool:
        to_edge, point = np.inf, track.centroid[row]
        if tracking.frame_size and track.unit == "px":
            to_edge = np.minimum(point, np.subtract(tracking.frame_size, point)).min()
        return bool(to_edge < _EDGE * length) or is_at_area(row)

    rows = np.flatnonzero(known)
    gaps = np.flatnonzero(np.diff(rows) > 1) + 1
    cuts = [gap for gap in gaps if is_at_area(rows[gap - 1]) and is_at_area(rows[gap])]
    return [
        _Path(track.frame[own], as_complex(on_plate[own]), is_at_edge(own[0]), is_at_edge(own[-1]))
        for own in np.split(rows, cuts)
    ]


def _link(paths: Sequence[_Path], length: float) -> list[list[_Path]]:
    """Join the paths into as few worms as explain them, with the least unseen travel."""
    count = len(paths)
    first, last = np.array([path.frame[[0, -1]] for path in paths]).T
    starts, ends = np.array([path.position[[0, -1]] for path in paths]).T / length
    steps = np.concatenate([np.abs(np.diff(path.position)) / np.diff(path.frame) for path in paths])
    top_speed = np.percentile(steps, 99) / length if len(steps) else 0

    distance, later = KDTree(as_points(starts)).query(
        as_points(ends), k=np.arange(min(count, _CANDIDATES)) + 1, distance_upper_bound=_REACH
    )
    earlier, rank = np.nonzero(np.isfinite(distance))
    distance, later = distance[earlier, rank], later[earlier, rank]
    gap = first[later] - last[earlier]
    leaves, enters = np.array([(path.leaves, path.enters) for path in paths]).T
    # A worm that leaves the view and returns is out of view in between, so it needs no link.
    is_possible = (gap > 0) & (distance <= _JUMP + top_speed * gap)
    is_possible &= ~(leaves[earlier] & enters[later])
    # A link saves what its two loose ends would cost, which is little at the image's edge.
    loose_ends = np.where(leaves[earlier] | enters[later], _JUMP, _REACH)
    cost = _REACH + 1 + distance - loose_ends

    # Each path may also take a column of its own, which means that no path follows it.
    own = np.arange(count)
    rows, columns = np.append(earlier[is_possible], own), np.append(later[is_possible], own + count)
    costs = np.append(cost[is_possible], np.full(count, _REACH + 1))
    graph = coo_array((costs, (rows, columns)), shape=(count, 2 * count)).tocsr()
    following = min_weight_full_bipartite_matching(graph)[1]
    worms = []
    for index in np.setdiff1d(own, following):
        worms.append([paths[index]])
        while (index := following[index]) < count:
            worms[-1].append(paths[index])
    return worms
