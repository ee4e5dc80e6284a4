"""Gap closing: join tracklets across frames in which a worm was hidden or cut in two.

In time-lapse, a worm that has moved keeps its identity only if no other could have got there.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from undula.model.array_store import ArrayStore, array_fields, record_use
from undula.model.track import Flag, Track
from undula.tracking.linking import LinkedBlobs
from undula.tracking.tracklets import Tracklet

ASSUMED_FPS = 15.0
"""The frame rate that tracking assumes if a recording states none. No result is timed by it."""

_LONGEST_GAP_S = 1.0
_MIN_GAP_FRAMES = 3
# Two tracklets are joined only if every other candidate is this many times farther away.
_CLEARLY = 2.0
# In body lengths: how far a centroid may shift without travel, and a fast crawl in one second.
_SLACK, _FAST_CRAWL = 0.4, 0.35
# In a time step longer than the first, a worm may move too far to be linked. In one longer than the
# second, another worm may have taken its position.
_LONG_STEP_S, _UNCERTAIN_STEP_S = 1.5, 4.0
# A worm that is found within this many lengths after such a step has stayed where it was.
_STAYED = 0.2
# Columns of `_ends`.
_FRAME, _PLACE, _AREA, _IN_GROUP = 0, slice(1, 3), 3, 4


def true_times(time_s: np.ndarray, fps: float | None) -> np.ndarray:
    """Return when each frame was taken: the file's times, with any pauses, at the true rate."""
    steps = np.diff(time_s)
    if fps and len(steps) and (steps > 0).all():
        return time_s / (np.median(steps) * fps)
    return np.arange(len(time_s)) / (fps or ASSUMED_FPS)


def usual_step_s(time_s: np.ndarray) -> float:
    """Return the median time between frames."""
    return float(np.median(np.diff(time_s))) if len(time_s) > 1 else 1 / ASSUMED_FPS


def has_long_steps(time_s: np.ndarray) -> bool:
    """Return whether a worm may get so far between some frames that its outline is not linked."""
    return bool(np.diff(time_s).max(initial=0) > _LONG_STEP_S)


def join_gaps(tracklets: list[Tracklet], linked: LinkedBlobs, time_s: np.ndarray) -> list[Tracklet]:
    """Return `tracklets`, with those joined that can only be the same animal."""
    if has_long_steps(time_s):
        tracklets = [
            part for tracklet in tracklets for part in _cut_at_moves(tracklet, linked, time_s)
        ]
        tracklets = _joined(tracklets, _across_long_steps, linked, time_s)
    return _joined(tracklets, _across_gaps, linked, time_s)


def _joined(
    tracklets: list[Tracklet],
    pair: Callable[[list[Tracklet], LinkedBlobs, np.ndarray], dict[int, int]],
    linked: LinkedBlobs,
    time_s: np.ndarray,
) -> list[Tracklet]:
    """Join each tracklet to the one that `pair` says follows it."""
    if len(tracklets) < 2:
        return tracklets
    tracklets = sorted(tracklets, key=lambda tracklet: tracklet.track.frame[0])
    following = pair(tracklets, linked, time_s)
    joined, continued, store = [], set(following.values()), ArrayStore(len(linked.blobs))
    for index in range(len(tracklets)):
        if index not in continued:
            run = [index]
            while run[-1] in following:
                run.append(following[run[-1]])
            joined.append(_concatenate([tracklets[member] for member in run]).put_in(store))
    return joined


def _cut_at_moves(tracklet: Tracklet, linked: LinkedBlobs, time_s: np.ndarray) -> list[Tracklet]:
    """Cut a tracklet wherever it moved during so long a step that it may be another worm."""
    moved = _step_sizes(tracklet, linked) > _STAYED * linked.params.length
    cuts = np.flatnonzero(moved & (np.diff(time_s[tracklet.track.frame]) > _UNCERTAIN_STEP_S)) + 1
    parts = []
    for start, stop in pairwise([0, *cuts.tolist(), len(tracklet.track)]):
        arrays = {name: values[start:stop] for name, values in array_fields(tracklet.track).items()}
        ends_in_group = (
            tracklet.ends_in_group[0] and not start,
            tracklet.ends_in_group[1] and stop == len(tracklet.track),
        )
        rows = tracklet.blobs[start:stop], tracklet.traced[start:stop]
        parts.append(Tracklet(replace(tracklet.track, **arrays), *rows, ends_in_group))
    return parts


def _across_long_steps(
    tracklets: list[Tracklet], linked: LinkedBlobs, time_s: np.ndarray
) -> dict[int, int]:
    """Pair a worm that is lost in time-lapse with one that appears, if the match is unique."""
    starts, ends = _ends(tracklets, linked)
    by_end = np.argsort(ends[:, _FRAME])
    following: dict[int, int] = {}
    frames, firsts = np.unique(ends[by_end, _FRAME].astype(int), return_index=True)
    for frame, lost in zip(frames, np.split(by_end, firsts[1:]), strict=True):
        found = np.arange(*np.searchsorted(starts[:, _FRAME], [frame + 1, frame + 2]))
        step_s = time_s[frame + 1] - time_s[frame] if len(found) else 0
        if step_s <= _LONG_STEP_S:
            continue
        distance = np.linalg.norm(ends[lost, None, _PLACE] - starts[found, _PLACE], axis=-1)
        near = distance < (_SLACK + _FAST_CRAWL * step_s) * linked.params.length
        sole = near & (near.sum(axis=0) == 1) & (near.sum(axis=1, keepdims=True) == 1)
        sole &= _are_alike(ends[lost, None, _AREA], starts[found, _AREA])
        sole &= (ends[lost, None, _IN_GROUP] + starts[found, _IN_GROUP]) == 0
        following |= {int(lost[i]): int(found[j]) for i, j in np.argwhere(sole)}
    return following


def _across_gaps(
    tracklets: list[Tracklet], linked: LinkedBlobs, time_s: np.ndarray
) -> dict[int, int]:
    """Pair the tracklets on either side of a few frames in which a worm was hidden."""
    step_s = usual_step_s(time_s)
    longest = max(round(_LONGEST_GAP_S / step_s), _MIN_GAP_FRAMES)
    starts, ends = _ends(tracklets, linked)
    slack = (_STAYED if step_s > _UNCERTAIN_STEP_S else _SLACK) * linked.params.length
    pace = _usual_pace(tracklets, linked, time_s)
    start_s, end_s = (time_s[each[:, _FRAME].astype(int)] for each in (starts, ends))
    options = []
    for earlier, end in enumerate(ends):
        window_s = end_s[earlier] + [0, (longest + 1.5) * step_s]
        first, last = np.searchsorted(start_s, window_s, "right")
        later = starts[first:last]
        distance = np.linalg.norm(later[:, _PLACE] - end[_PLACE], axis=1)
        within = distance / (slack + pace * (start_s[first:last] - end_s[earlier]))
        for index in np.flatnonzero(within < _CLEARLY).tolist():
            alike = _are_alike(later[index, _AREA], end[_AREA])
            options.append((within[index], earlier, int(first + index), alike))

    nearest: dict[tuple[int, int], list[float]] = {}
    for within, earlier, later_index, _ in sorted(options):
        nearest.setdefault((0, earlier), []).append(within)
        nearest.setdefault((1, later_index), []).append(within)
    following = _across_obstacles(tracklets, linked, longest)
    taken = set(following.values())
    for within, earlier, later_index, alike in options:
        rivals = (nearest[0, earlier], nearest[1, later_index])
        clear = all(
            found[0] == within and (len(found) < 2 or found[1] > _CLEARLY * within + 0.2)
            for found in rivals
        )
        # A worm that vanished into a group may not be the one that comes out. If only one end
        # is in a group, the other must lie right on it.
        ends_grouped = int(ends[earlier, _IN_GROUP] + starts[later_index, _IN_GROUP])
        free = earlier not in following and later_index not in taken
        if within < (1, 0.45, 0)[ends_grouped] and alike and clear and free:
            following[earlier] = later_index
    return following


def _across_obstacles(
    tracklets: list[Tracklet], linked: LinkedBlobs, longest: int
) -> dict[int, int]:
    """Pair each tracklet that shrinks to a stump with the one that continues its worm.

    Debris or a fibre cuts a worm's blob in two as it crawls over. The rear part shrinks and finally
    merges into the front part.
    """
    firsts, claims = np.array([tracklet.track.frame[0] for tracklet in tracklets]), []
    for earlier, tracklet in enumerate(tracklets):
        track, stump = tracklet.track, tracklet.blobs[-1]
        whole = track.frame[track.has_midline]
        is_small = linked.blobs["area"][stump] <= 0.5 * linked.params.area
        if not len(whole) or track.has_midline[-1] or not is_small:
            continue
        successors = [linked.successor[stump]]
        while successors[-1] >= 0 and len(successors) <= longest:
            successors.append(linked.successor[successors[-1]])
        after = track.frame[-1] + 1
        window = np.searchsorted(
            firsts, [max(whole[-1] - longest, firsts[earlier] + 1), after + len(successors) - 1]
        )
        for later in range(*window):
            frame, blobs = max(firsts[later], after), tracklets[later].blobs
            row = frame - firsts[later]
            if row < len(blobs) and blobs[row] == successors[frame - after]:
                claims.append((earlier, later))
    stumps, fronts = (Counter(claim[end] for claim in claims) for end in (0, 1))
    return {earlier: later for earlier, later in claims if stumps[earlier] == fronts[later] == 1}


def _ends(tracklets: list[Tracklet], linked: LinkedBlobs) -> list[np.ndarray]:
    """Return a row for the start of each tracklet, and one for its end."""
    return [np.array([_end(tracklet, row, linked) for tracklet in tracklets]) for row in (0, -1)]


def _end(tracklet: Tracklet, row: int, linked: LinkedBlobs) -> tuple[float, ...]:
    track, record = tracklet.track, linked.blobs[tracklet.blobs[row]]
    record_use(track.midline)
    touching = bool(track.flags[row] & Flag.TOUCHING)
    centre = track.centroid[row] if touching and track.has_midline[row] else record["centre"]
    x, y = centre + linked.view_offset[track.frame[row]]
    area = np.nan if record["at_edge"] or touching else record["area"]
    return track.frame[row], x, y, area, tracklet.ends_in_group[row]


def _are_alike(area: np.ndarray, other_area: np.ndarray) -> np.ndarray:
    """Return whether two areas may be of one worm, as they may if either is unknown."""
    return ~(abs(np.log(area / other_area)) > 0.4)


def _step_sizes(tracklet: Tracklet, linked: LinkedBlobs) -> np.ndarray:
    path = tracklet.track.centroid + linked.view_offset[tracklet.track.frame]
    return np.hypot(*np.diff(path, axis=0).T)


def _usual_pace(tracklets: list[Tracklet], linked: LinkedBlobs, time_s: np.ndarray) -> float:
    """Return the speed of a fast worm in pixels per second; 0 in time-lapse."""
    sizes = np.concatenate([_step_sizes(tracklet, linked) for tracklet in tracklets])
    steps_s = np.concatenate([np.diff(time_s[tracklet.track.frame]) for tracklet in tracklets])
    speeds = (sizes / steps_s)[~np.isnan(sizes) & (steps_s <= _UNCERTAIN_STEP_S)]
    return 1.5 * float(np.percentile(speeds, 90)) if len(speeds) else 0.0


def _concatenate(tracklets: list[Tracklet]) -> Tracklet:
    if len(tracklets) == 1:
        return tracklets[0]
    frames = np.arange(tracklets[0].track.frame[0], tracklets[-1].track.frame[-1] + 1)
    track = Track.blank(0, frames, np.full(len(frames), np.nan))
    track.flags[:] = Flag.NOT_SEEN
    blobs, traced = np.full(len(frames), -1), np.zeros(len(frames), bool)
    for tracklet in tracklets:
        # Where tracklets overlap, the later one replaces the stump of the earlier.
        rows = tracklet.track.frame - frames[0]
        blobs[rows], traced[rows] = tracklet.blobs, tracklet.traced
        for name, values in array_fields(tracklet.track).items():
            getattr(track, name)[rows] = values
    return Tracklet(
        track, blobs, traced, (tracklets[0].ends_in_group[0], tracklets[-1].ends_in_group[1])
    )
