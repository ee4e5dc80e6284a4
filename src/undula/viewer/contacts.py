"""Find which worms touch each other, and the frame at which they would have been mixed up."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from undula.study.edits.edited_tracks import EditedTrack
from undula.viewer.open_recording import OpenRecording
from undula.viewer.track_items import ReviewItem

# In worm lengths: the centroids of two long worms that touch end to end are this far apart.
_REACH = 1.5


def with_partners(items: list[ReviewItem], opened: OpenRecording) -> list[ReviewItem]:
    """Replace the ``touch`` items of single tracks with a ``contact`` for each pair that meets.

    A ``touch`` remains where the other object has no track, unless the track starts or ends there.
    """
    touches = [item for item in items if item.kind == "touch"]
    pairs = _pairs(touches, opened)
    contacts = [_contact(touches[one], touches[other], opened) for one, other in pairs]
    paired = {index for pair in pairs for index in pair}
    alone = [
        touch
        for index, touch in enumerate(touches)
        if index not in paired and _is_inside(touch, opened.corrected.tracks[touch.track])
    ]
    return [item for item in items if item.kind != "touch"] + contacts + alone


def _is_inside(item: ReviewItem, track: EditedTrack) -> bool:
    return track.first < item.first and item.last < track.last


def _path(opened: OpenRecording, id: int, first: int, last: int) -> np.ndarray:
    """Return a track's centroids on the plate in worm lengths, with NaN outside the track."""
    part = opened.corrected.tracks[id].within(first, last)
    path = np.full((last - first + 1, 2), np.nan)
    path[part.first - first :][: len(part.rows)] = opened.on_plate(part)
    return path / opened.stored.worm_size


def _pairs(touches: list[ReviewItem], opened: OpenRecording) -> list[list[int]]:
    """Return the indices of each two touches whose worms are nearest neighbours in some frame."""
    if not touches:
        return []
    paths = [_path(opened, item.track, item.first, item.last) for item in touches]
    frames = np.concatenate([np.arange(item.first, item.last + 1) for item in touches])
    # The third coordinate puts different frames out of each other's reach.
    points = np.column_stack([np.concatenate(paths), 2 * _REACH * frames])
    is_seen = ~np.isnan(points[:, 0])
    owners = np.repeat(np.arange(len(touches)), [len(path) for path in paths])[is_seen]
    _, nearest = KDTree(points[is_seen]).query(points[is_seen], 2, distance_upper_bound=_REACH)
    pairs = owners[nearest[nearest[:, 1] < len(owners)]]
    return np.unique(np.sort(pairs, axis=1), axis=0).tolist()


def _contact(one: ReviewItem, other: ReviewItem, opened: OpenRecording) -> ReviewItem:
    first, last = max(one.first, other.first), min(one.last, other.last)
    a, b = (_path(opened, item.track, max(first - 1, 0), last + 1) for item in (one, other))

    def steps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return np.hypot(*(after[1:] - before[:-1]).T)

    # The swap goes where it lengthens the paths least: at a jump, or else where they are closest.
    added = np.array([steps(b, a) - steps(a, a), steps(a, b) - steps(b, b)])
    added = np.where(np.isnan(added), added[::-1], added).sum(axis=0)
    added[np.isnan(a[1:, 0] + b[1:, 0] + added)] = np.inf
    cut = max(first, 1) + int(added.argmin())
    priority = max(one.priority, other.priority)
    return replace(
        one, kind="contact", priority=priority, first=first, last=last, other=other.track, cut=cut
    )
