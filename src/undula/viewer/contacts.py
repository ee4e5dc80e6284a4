"""Find which worms touch each other, and the frame at which they would have been mixed up."""

import numpy as np
from scipy.spatial import KDTree

from undula.study.edits.edited_tracks import EditedTrack
from undula.tracking.orientation import unoriented_separation
from undula.viewer.open_recording import OpenRecording
from undula.viewer.track_items import ReviewItem, Touch

# In worm lengths: the centroids of two long worms that touch end to end are this far apart.
_REACH = 1.5


def with_partners(items: list[ReviewItem], opened: OpenRecording) -> list[ReviewItem]:
    """Replace the ``touch`` items of single tracks with a ``contact`` for each pair that meets.

    A ``touch`` remains where the other object has no track, unless the track starts or ends there.
    """
    touches = [item for item in items if isinstance(item, Touch)]
    pairs = _pairs(touches)
    contacts = [_contact(touches[one], touches[other]) for one, other in pairs]
    paired = {index for pair in pairs for index in pair}
    alone = [
        ReviewItem(touch.kind, touch.priority, touch.track, touch.first, touch.last, cut=touch.cut)
        for index, touch in enumerate(touches)
        if index not in paired and _is_inside(touch, opened.corrected.tracks[touch.track])
    ]
    return [item for item in items if item.kind != "touch"] + contacts + alone


def _is_inside(item: ReviewItem, track: EditedTrack) -> bool:
    return track.first < item.first and item.last < track.last


def _pairs(touches: list[Touch]) -> list[list[int]]:
    """Return the indices of each two touches whose worms are nearest neighbours in some frame."""
    if not touches:
        return []
    paths = [item.bodies[1:-1].mean(axis=1) for item in touches]
    frames = np.concatenate([np.arange(item.first, item.last + 1) for item in touches])
    # The third coordinate puts different frames out of each other's reach.
    points = np.column_stack([np.concatenate(paths), 2 * _REACH * frames])
    is_seen = ~np.isnan(points[:, 0])
    owners = np.repeat(np.arange(len(touches)), [len(path) for path in paths])[is_seen]
    _, nearest = KDTree(points[is_seen]).query(points[is_seen], 2, distance_upper_bound=_REACH)
    pairs = owners[nearest[nearest[:, 1] < len(owners)]]
    return np.unique(np.sort(pairs, axis=1), axis=0).tolist()


def _contact(one: Touch, other: Touch) -> ReviewItem:
    first, last = max(one.first, other.first), min(one.last, other.last)
    a, b = (item.bodies[first - item.first : last - item.first + 3] for item in (one, other))

    def steps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return unoriented_separation(before[:-1], after[1:])

    # The swap goes where it adds least movement: at a jump, or where the bodies overlap most.
    added = np.array([steps(b, a) - steps(a, a), steps(a, b) - steps(b, b)])
    added = np.where(np.isnan(added), added[::-1], added).sum(axis=0)
    added[np.isnan(a[1:, 0, 0] + b[1:, 0, 0] + added)] = np.inf
    priority, cut = max(one.priority, other.priority), first + int(added.argmin())
    return ReviewItem("contact", priority, one.track, first, last, other.track, cut)
