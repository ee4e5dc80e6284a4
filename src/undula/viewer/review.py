"""Find the parts of tracks that are most likely to be wrong, and summarise each track."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from undula.model.runs import true_runs
from undula.model.track import Flag
from undula.study.edits.edited_tracks import CONFIRMED, EditedTrack, head_first, reverses
from undula.viewer.open_recording import OpenRecording

MAX_ITEMS = 500

_MAX_PER_KIND_AND_TRACK = 20
_UNSURE_HEAD = 0.8
_POORER_FIT = 0.2
# In frames: the longest gap within one item, and the longest across which a join is suggested.
_SHORT_GAP, _LONGEST_GAP = 5, 250
# In worm lengths.
_JUMP, _NEARBY, _STILL = 0.75, 1.5, 0.1
# In rows: the padding between tracks in a batch, and the approximate size of a batch.
_GAP, _BATCH_ROWS = _SHORT_GAP + 1, 50_000

_Spans = tuple[str, np.ndarray | float, np.ndarray, np.ndarray]
"""A kind of item, with the priority, the first row and the end row of each."""


@dataclass(frozen=True)
class ReviewItem:
    """Frames of a track to check. `priority`, from 0 to 1, is a rank and not a probability."""

    kind: str
    priority: float
    track: int
    first: int
    last: int
    other: int | None = None


def review(opened: OpenRecording) -> dict[str, Any]:
    """Return the items to check, by falling priority, and a summary of each track."""
    keys = opened.track_keys
    cached = opened.review_cache.copy()
    reviews = {key: cached[key] for key in keys.values() if key in cached}
    new = [track for track in opened.tracks if keys[track.id] not in reviews]
    batch_numbers = np.cumsum([len(track.rows) + _GAP for track in new]) // _BATCH_ROWS
    for number in np.unique(batch_numbers):
        tracks = [new[index] for index in np.flatnonzero(batch_numbers == number)]
        batch = _TrackBatch(opened, tracks)
        for track, items, summary in zip(tracks, batch.items(), batch.summaries(), strict=True):
            reviews[keys[track.id]] = items, summary
    opened.review_cache.clear()  # drops the tracks that edits have replaced
    opened.review_cache.update(reviews)
    items = _track_ends(opened) + [item for key in keys.values() for item in reviews[key][0]]
    items.sort(key=lambda item: (-item.priority, item.first))
    return {
        "items": _merge_contacts(items[:MAX_ITEMS], opened),
        "tracks": [reviews[key][1] for key in keys.values()],
    }


def _spans(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends of the runs of true values, joined across short gaps."""
    starts, ends = true_runs(mask).T
    apart = np.flatnonzero(starts[1:] - ends[:-1] > _SHORT_GAP)
    return np.append(starts[:1], starts[apart + 1]), np.append(ends[apart], ends[-1:])


def _reduce_spans(
    ufunc: np.ufunc, values: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Reduce `values` from each start to its end."""
    return ufunc.reduceat(values, np.column_stack([starts, ends]).ravel())[::2]


def _span_means(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the mean of the known `values` from each start to its end; NaN if there is none."""
    counts = _reduce_spans(np.add, ~np.isnan(values), starts, ends)
    sums = _reduce_spans(np.add, np.nan_to_num(values), starts, ends)
    return sums / np.where(counts, counts, np.nan)


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Return the rank of each element within its group. `groups` is sorted."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


class _TrackBatch:
    """Several tracks concatenated, with padding after each, so that all are checked at once."""

    def __init__(self, opened: OpenRecording, tracks: list[EditedTrack]) -> None:
        self._opened, self._tracks, stored = opened, tracks, opened.stored
        sizes = np.array([len(track.rows) for track in tracks])
        self._ends = np.cumsum(sizes + _GAP) - _GAP
        self._starts = self._ends - sizes
        self._track_index = np.repeat(np.arange(len(tracks)), sizes + _GAP)
        count = len(self._track_index)
        rows, self._head = np.full(count, -1), np.zeros(count, np.uint8)
        self._path = np.full((count, 2), np.nan)
        for track, span in zip(tracks, map(slice, self._starts, self._ends), strict=True):
            rows[span], self._head[span] = track.rows, track.head
            self._path[span] = opened.on_plate(track)
        self._bodies, self._flags = head_first(stored.bodies(rows), self._head), stored.flags[rows]
        self._quality, self._confidence = stored.take("quality head_confidence", rows)
        self._has_midline = ~np.isnan(self._bodies[:, 0, 0])
        self._is_seen = ~np.isnan(stored.centroid[rows, 0])

    def _counts(self, mask: np.ndarray) -> np.ndarray:
        return _reduce_spans(np.add, mask, self._starts, self._ends)

    def _track_median(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the median of its track's known values."""
        ordered = values[np.lexsort((values, self._track_index))]
        counts = self._counts(~np.isnan(values))
        lower, upper = (self._starts + np.maximum(counts - step, 0) // 2 for step in (1, 0))
        return ((ordered[lower] + ordered[upper]) / 2)[self._track_index]

    def items(self) -> list[list[ReviewItem]]:
        """Return for each track the items of every kind that have the highest priority."""
        items: list[list[ReviewItem]] = [[] for _ in self._tracks]
        for kind, priority, starts, ends in (*self._posture_items(), *self._path_items()):
            track_index = self._track_index[starts]
            priority = np.broadcast_to(priority, starts.shape)
            order = np.lexsort((-starts, -priority, track_index))
            for index in order[_ranks(track_index[order]) < _MAX_PER_KIND_AND_TRACK].tolist():
                track = self._tracks[track_index[index]]
                shift = track.first - self._starts[track_index[index]]
                frames = int(starts[index] + shift), int(ends[index] - 1 + shift)
                item = ReviewItem(kind, round(float(priority[index]), 2), track.id, *frames)
                items[track_index[index]].append(item)
        return items

    def _posture_items(self) -> Iterator[_Spans]:
        has_midline, quality, track_index = self._has_midline, self._quality, self._track_index
        unsure = has_midline & (self._confidence < _UNSURE_HEAD) & (self._head & CONFIRMED == 0)
        starts, ends = _spans(unsure)
        confidence = _span_means(np.where(unsure, self._confidence, np.nan), starts, ends)
        yield "head", (1.4 - confidence) * np.minimum(1, 0.5 + (ends - starts) / 50), starts, ends

        traced, is_turn = np.flatnonzero(has_midline), np.zeros(len(track_index), bool)
        is_turn[traced[1:]] = reverses(self._bodies[traced]) & (np.diff(traced) <= _SHORT_GAP)
        is_touching = self._flags & Flag.TOUCHING.value > 0
        turns = np.flatnonzero(is_turn & ~is_touching)
        # Head–tail flips come in pairs, around the frames that are the wrong way round.
        ends = np.minimum(np.append(turns[1:], len(track_index)), self._ends[track_index[turns]])
        opens = _ranks(track_index[turns]) % 2 == 0
        yield "turn", 0.95, turns[opens], ends[opens]

        # A flip during a contact more often means that the track has passed to the other worm.
        starts, ends = _spans(is_touching)
        priority = 0.8 - 0.3 * _span_means(np.nan_to_num(quality), starts, ends)
        has_turn = _reduce_spans(np.logical_or, is_turn, starts, ends)
        yield "contact", np.where(has_turn, 0.95, priority), starts, ends

        is_flagged = self._flags & (Flag.AT_EDGE | Flag.TOO_SMALL | Flag.TOUCHING).value > 0
        has_any_midline = self._counts(has_midline)[track_index] > 0
        starts, ends = _spans(self._is_seen & ~has_midline & ~is_flagged & has_any_midline)
        yield "untraced", np.minimum(0.2 + (ends - starts) / 100, 0.5), starts, ends

        median = self._track_median(np.where(has_midline, quality, np.nan))
        starts, ends = _spans(has_midline & ~is_flagged & (quality < median - _POORER_FIT))
        worst = _reduce_spans(np.fmin, quality, starts, ends)
        yield "fit", 0.2 + (median[starts] - worst) / 2, starts, ends

    def _path_items(self) -> Iterator[_Spans]:
        size, path, spans = self._opened.stored.worm_size, self._path, (self._starts, self._ends)
        steps = np.hypot(*np.diff(path, axis=0, prepend=np.nan).T)
        starts, _ = _spans(steps > np.maximum(_JUMP * size, 5 * self._track_median(steps)))
        yield "jump", 0.9, starts, starts + 1

        variance = _span_means((path - _span_means(path, *spans)[self._track_index]) ** 2, *spans)
        points = self._bodies.reshape(len(path), -1)
        ranges = _reduce_spans(np.fmax, points, *spans) - _reduce_spans(np.fmin, points, *spans)
        sway = np.fmax.reduce(ranges, axis=1)
        is_still = np.fmax(np.sqrt(variance.max(axis=1)), sway) < _STILL * size
        is_still &= (self._ends - self._starts >= 50) & (self._counts(~np.isnan(steps)) > 0)
        if self._opened.tracking.position_known:
            yield "still", 0.45, self._starts[is_still], self._ends[is_still]

    def summaries(self) -> list[dict[str, float]]:
        """Return for each track its frames seen, its midlines, and its travel per frame."""
        # Over about a second, so that the centroid's jitter does not count as travel.
        second = max(round(self._opened.recording.calibration.fps or 1), 1)
        lags = np.rint((self._ends - self._starts) / 10).astype(int).clip(1, second)
        later = np.arange(len(self._path)) + lags[self._track_index]
        later = np.minimum(later, self._ends[self._track_index])
        strides = np.hypot(*(self._path[later] - self._path).T)
        columns = {
            "seen": self._counts(self._is_seen).tolist(),
            "midlines": self._counts(self._has_midline).tolist(),
            "step": (_span_means(strides, self._starts, self._ends) / lags).tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _track_ends(opened: OpenRecording) -> list[ReviewItem]:
    """Return tracks that end inside the image, each with a possible successor."""
    stored, tracks, items = opened.stored, opened.tracks, []
    starts = stored.centroid[[track.rows[0] for track in tracks]]
    order = np.argsort(opened.spans[:, 0])
    firsts = opened.spans[order, 0]
    for track in tracks:
        end = track.rows[-1]
        if (
            track.last + 1 == len(stored.without_tracks.time_s)
            or stored.flags[end] & Flag.AT_EDGE.value
        ):
            continue
        since = max(track.last - _SHORT_GAP, track.first + 1)
        later = order[slice(*np.searchsorted(firsts, [since, track.last + _LONGEST_GAP]))]
        distance = np.hypot(*(starts[later] - stored.centroid[end]).T) / stored.worm_size
        near = later[distance < _NEARBY]
        if len(near):
            successor = tracks[near[0]].id
            items.append(ReviewItem("broken", 0.8, track.id, track.last, track.last, successor))
        else:
            items.append(ReviewItem("end", 0.4, track.id, track.last, track.last))
    return items


def _merge_contacts(items: list[ReviewItem], opened: OpenRecording) -> list[ReviewItem]:
    """Merge the two items of each contact into one that names both worms."""

    def position(item: ReviewItem, frame: int) -> np.ndarray:
        track = opened.corrected.tracks[item.track]
        return opened.stored.centroid[track.rows[frame - track.first]]

    merged: list[ReviewItem] = []
    for item in items:
        for index, other in enumerate(merged if item.kind == "contact" else ()):
            frame = max(item.first, other.first)
            if (
                (other.kind, other.other) == ("contact", None)
                and frame <= min(item.last, other.last)
                and np.hypot(*position(item, frame) - position(other, frame))
                < opened.stored.worm_size
            ):
                merged[index] = replace(other, other=item.track)
                break
        else:
            merged.append(item)
    return merged
