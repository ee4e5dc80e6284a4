"""Remove the tracks that a user marked as no worms, and those like them.

Tracks are compared, not images, so an example means the same whichever search made its track.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from undula.model.examples import Appearance, Example
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.posture.angles import as_complex
from undula.tracking.examples.describing import REACH_PX
from undula.tracking.examples.merging import body_points, typical_length

SAMPLED_ROWS = 16
"""A track is described by this many of its rows, evenly spread."""

# How much each measure differs between worms of one kind.
_SPREADS = {
    "length": 0.2,
    "thickness": 0.2,
    "taper": 0.12,
    "bend": 0.6,
    "misfit": 0.6,
    "midlines": 0.4,
    "movement": 0.5,
}
# A worm may rest or lie straight, so it is recognised without these.
_OF_BEHAVIOUR = ("bend", "movement")
# In spreads: tracks within the first distance of an example are like it. Debris varies more than
# worms do, so if there are worms to compare with, the second applies. A track must then be nearer
# in build to the example than to any worm, by the last factor.
_ALIKE, _MAYBE_ALIKE, _NEARER = 1.0, 2.5, 0.8
# An object is still if its midline shifts by less than this fraction of its length.
_STILL = 0.025
_MOSTLY = 0.75
_AREA, _PERIMETER = (SILHOUETTE_MEASURES.index(name) for name in ("area", "perimeter"))


def describe_track(track: Track) -> Appearance:
    """Return the shape and the movement of a track, in image coordinates."""
    values = zip(_SPREADS, _measures(track).tolist(), strict=True)
    return Appearance(measures={name: value for name, value in values if np.isfinite(value)})


def _measures(track: Track) -> np.ndarray:
    """Return the measures of `_SPREADS`, which are NaN if unknown."""
    rows = np.flatnonzero(np.isfinite(track.centroid[:, 0]))
    if not len(rows):
        return np.full(len(_SPREADS), np.nan)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), SAMPLED_ROWS)).astype(int)]
    length, points = typical_length(track) or np.nan, as_complex(body_points(track, rows))
    steps = np.diff(as_complex(track.midline[rows, 4:-4:4]))
    widths, silhouettes = track.width[rows], track.silhouette[rows]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for unknown measures
        measures = {
            "length": np.log(length),
            "thickness": np.log(silhouettes[:, _AREA] / silhouettes[:, _PERIMETER]),
            "taper": widths[:, [3, 4, 5, -6, -5, -4]].mean(axis=1) / widths[:, 16:33].mean(axis=1),
            "bend": np.log(abs(np.angle(steps[:, 1:] / steps[:, :-1])).mean(axis=1) + 0.05),
            "misfit": np.log(1.02 - track.quality[rows]),
            "midlines": track.has_midline[rows].mean(),
            "movement": np.log(np.clip(_shift(points) / length, 0.01, 0.08)),
        }
        return np.array([np.nanmedian(measures[name]) for name in _SPREADS])


def _shift(points: np.ndarray) -> float:
    """Return how far a body (rows, k) lies from where it was a third of its track earlier."""
    if len(points) < 3:
        return np.nan
    has_midline = points[:, 0] != points[:, -1]
    if has_midline.sum() < 3:
        points = points.mean(axis=1, keepdims=True)
    else:
        # Only a change of shape counts, since a camera that moves shifts all the debris.
        points = points[has_midline] - points[has_midline].mean(axis=1, keepdims=True)
    earlier = np.roll(points, len(points) // 3, axis=0)
    return float(np.median(abs(points[:, :, None] - earlier[:, None]).min(axis=2).mean(axis=1)))


def track_at(tracks: Sequence[Track], example: Example, reach_px: float = REACH_PX) -> int | None:
    """Return the index of the track that an example points at, if there is one."""
    gaps = {}
    for index, track in enumerate(tracks):
        if len(rows := np.flatnonzero(track.frame == example.frame)):
            points = as_complex(body_points(track, rows))
            gap = abs(points - complex(example.x_px, example.y_px)).min()
            fraction = 0.08 if track.has_midline[rows[0]] else 0.4
            if gap < reach_px + fraction * typical_length(track):
                gaps[index] = gap
    return min(gaps, key=gaps.__getitem__, default=None)


def are_rejected(tracks: Sequence[Track], examples: Sequence[Example]) -> np.ndarray:
    """Return which tracks the examples rule out. Of two examples on one track, the later counts."""
    verdicts = {track_at(tracks, each): each.is_worm for each in examples}
    marked = [
        [each.appearance.measures.get(name, np.nan) for name in _SPREADS]
        for each in examples
        if each.appearance and not each.is_worm and not _is_overruled(each, tracks, verdicts)
    ]
    if not marked or not tracks:
        return np.zeros(len(tracks), bool)
    measures, names = np.array([_measures(track) for track in tracks]), np.array([*_SPREADS])
    to_marked = _nearest(measures, np.array(marked))
    moves = measures[:, names == "movement"][:, 0] > np.log(_STILL)
    # Specks seem to move too, so only what also has midlines serves as a worm to compare with.
    is_worm = moves & (to_marked > _ALIKE) & (measures[:, names == "midlines"][:, 0] > _MOSTLY)
    is_worm |= [verdicts.get(index, False) for index in range(len(tracks))]
    builds = np.where(np.isin(names, _OF_BEHAVIOUR), np.nan, measures)
    is_alike = to_marked < _ALIKE
    if is_worm.any():
        is_nearer = _nearest(builds, np.array(marked)) < _NEARER * _nearest(builds, builds[is_worm])
        is_alike = is_nearer & (to_marked < _MAYBE_ALIKE)
    return np.array([not verdicts.get(row, not alike) for row, alike in enumerate(is_alike)])


def _is_overruled(
    example: Example, tracks: Sequence[Track], verdicts: dict[int | None, bool]
) -> bool:
    index = track_at(tracks, example)
    return index is not None and verdicts[index]


def _nearest(measures: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the distance, in spreads, from each row of `measures` to the nearest of `others`."""
    nearest, spreads = np.full(len(measures), np.inf), np.array([*_SPREADS.values()])
    for other in others:
        squares = ((measures - other) / spreads) ** 2
        known = np.isfinite(squares).sum(axis=1)
        distances = np.sqrt(np.nansum(squares, axis=1) / np.maximum(known, 1))
        nearest = np.minimum(nearest, np.where(known, distances, np.inf))
    return nearest
