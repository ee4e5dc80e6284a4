"""Compare tracked midlines with reference ones."""

from dataclasses import dataclass

import numpy as np

from undula.model.track import Track
from undula.posture.polyline import lengths
from undula.tracking.orientation import separation


@dataclass(frozen=True)
class Rows:
    """The midlines of many tracks, pooled."""

    track: np.ndarray
    frame: np.ndarray
    flags: np.ndarray
    midline: np.ndarray

    @classmethod
    def of(cls, tracks: list[Track]) -> "Rows":
        def pooled(values, *shape):
            parts = [each[track.has_midline] for track, each in zip(tracks, values, strict=True)]
            return np.concatenate(parts) if parts else np.empty((0, *shape), int)

        return cls(
            pooled([np.full(len(track), track.id) for track in tracks]),
            pooled([track.frame for track in tracks]),
            pooled([track.flags for track in tracks]),
            pooled([track.midline for track in tracks], 49, 2),
        )


@dataclass(frozen=True)
class Matches:
    """For each row, the nearest row of another set in the same frame (-1 if there is none).

    `error_px` is the mean distance of the 49 points, whichever end is the head, and `error` is
    that over the row's length.
    """

    row: np.ndarray
    error_px: np.ndarray
    error: np.ndarray
    same_head: np.ndarray


def match(these: Rows, those: Rows) -> Matches:
    count = len(these.frame)
    row, error, same_head = np.full(count, -1), np.full(count, np.inf), np.zeros(count, bool)
    for frame in np.intersect1d(these.frame, those.frame):
        own, other = np.flatnonzero(these.frame == frame), np.flatnonzero(those.frame == frame)
        first, second = these.midline[own, None], those.midline[other]
        kept, turned = separation(first, second), separation(first, second[:, ::-1])
        nearest = (np.arange(len(own)), np.minimum(kept, turned).argmin(axis=1))
        row[own], error[own] = other[nearest[1]], np.minimum(kept, turned)[nearest]
        same_head[own] = (kept < turned)[nearest]
    return Matches(row, error, error / lengths(these.midline), same_head)
