"""Find the parts of each track that are most likely to be wrong, and summarise the track."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from undula.model.runs import true_runs
from undula.model.track import Flag
from undula.study.edits.edited_tracks import CONFIRMED, EditedTrack, head_first
from undula.tracking.orientation import separation, sliding_separation
from undula.viewer.open_recording import OpenRecording

_UNSURE_HEAD = 0.8
_POORER_FIT = 0.2
# A midline has switched ends if, reversed, it lies this many times closer to its former path.
_CLEARLY = 3
_SHORT_GAP = 5  # the most frames between two parts of one item
# In worm lengths.
_JUMP, _STILL, _LONG_REVERSAL = 0.75, 0.1, 1.0
_SPLIT_KINDS = ("touch", "jump")
_FIRST_GUESS, _SECOND_GUESS = 0.95, 0.94
# In rows: the padding between tracks in a batch, and the approximate size of a batch.
_GAP, _BATCH_ROWS = _SHORT_GAP + 1, 50_000

_Spans = tuple[str, np.ndarray | float, np.ndarray, np.ndarray]
"""A kind of item, with the priority, the first row and the end row of each."""


@dataclass(frozen=True)
class ReviewItem:
    """Frames of a track to check.

    Attributes
    ----------
    priority
        From 0 to 1. It is a rank and not a probability.
    cut
        The frame at which the track may have passed to another worm, where a swap or split goes.
    """

    kind: str
    priority: float
    track: int
    first: int
    last: int
    other: int | None = None
    cut: int | None = None
    is_checked: bool = False

    @property
    def is_second_guess(self) -> bool:
        """Whether it lies next to a switch of ends whose other side is more likely to be wrong."""
        return self.kind == "turn" and self.priority == _SECOND_GUESS


@dataclass(frozen=True, kw_only=True, eq=False)
class Touch(ReviewItem):
    """Frames in which a track touches anything.

    `bodies` has five points on the plate, in worm lengths, from the frame before to the one after.
    Without a midline, all five are the centroid.
    """

    bodies: np.ndarray


def review_tracks(opened: OpenRecording) -> tuple[list[ReviewItem], list[dict[str, float]]]:
    """Return the items that concern one track alone, and a summary of each track."""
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
    items = [item for key in keys.values() for item in reviews[key][0]]
    return items, [reviews[key][1] for key in keys.values()]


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
        self._steps = np.diff(self._path, axis=0, prepend=np.nan)
        self._offsets = (self._path - stored.centroid[rows])[:, None]  # from image to plate
        self._is_turn = self._switches_ends(rows)

    def _counts(self, mask: np.ndarray) -> np.ndarray:
        return _reduce_spans(np.add, mask, self._starts, self._ends)

    def _track_median(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the median of its track's known values."""
        ordered = values[np.lexsort((values, self._track_index))]
        counts = self._counts(~np.isnan(values))
        lower, upper = (self._starts + np.maximum(counts - step, 0) // 2 for step in (1, 0))
        return ((ordered[lower] + ordered[upper]) / 2)[self._track_index]

    def _switches_ends(self, rows: np.ndarray) -> np.ndarray:
        """Return for each row whether its midline runs backwards along the path of the one before.

        That it points the other way is not enough. So does a worm that has turned round between
        two frames, but that one has left its former path.
        """
        stored, traced = self._opened.stored, np.flatnonzero(self._has_midline)

        def midlines(indices: np.ndarray) -> np.ndarray:
            (points,) = stored.take("midline", rows[indices], np.s_[:, ::2])
            return head_first(points, self._head[indices]) + self._offsets[indices]

        moves = separation(self._bodies[traced[1:]], self._bodies[traced[:-1]])
        has_moved = moves > _STILL * stored.worm_size  # which spares reading most midlines
        pairs = np.flatnonzero(has_moved & (np.diff(traced) <= _SHORT_GAP))
        before, after = midlines(traced[pairs]), midlines(traced[pairs + 1])
        kept, turned = (sliding_separation(before, after[:, ::step]) for step in (1, -1))
        is_turn = np.zeros(len(rows), bool)
        is_turn[traced[pairs + 1]] = _CLEARLY * turned < kept
        return is_turn

    def items(self) -> list[list[ReviewItem]]:
        """Return the items of each track."""
        items: list[list[ReviewItem]] = [[] for _ in self._tracks]
        lengths = np.nan_to_num(np.hypot(*self._steps.T))
        spans = (*self._head_items(), *self._posture_items(), *self._path_items())
        for kind, priorities, starts, ends in spans:
            rounded = np.broadcast_to(priorities, starts.shape).astype(float).round(2).tolist()
            for priority, start, end in zip(rounded, starts.tolist(), ends.tolist(), strict=True):
                index = self._track_index[start]
                track = self._tracks[index]
                first = track.first + start - int(self._starts[index])
                fields = kind, priority, track.id, first, first + end - start - 1
                cut = first + int(lengths[start:end].argmax()) if kind in _SPLIT_KINDS else None
                if kind == "touch":
                    bodies = self._on_plate(np.arange(start - 1, end + 1))
                    items[index].append(Touch(*fields, cut=cut, bodies=bodies))
                else:
                    items[index].append(ReviewItem(*fields, cut=cut))
        return items

    def _on_plate(self, indices: np.ndarray) -> np.ndarray:
        bodies = self._bodies[indices] + self._offsets[indices]
        bodies = np.where(np.isnan(bodies), self._path[indices, None], bodies)
        return bodies / self._opened.stored.worm_size

    def _head_items(self) -> Iterator[_Spans]:
        is_confirmed, turns = self._head & CONFIRMED > 0, np.flatnonzero(self._is_turn)
        unsure = self._has_midline & (self._confidence < _UNSURE_HEAD) & ~is_confirmed
        # One flip must mend an item, so none reaches across a switch of ends.
        starts, ends = _spans(unsure)
        inside = turns[np.searchsorted(starts, turns) > np.searchsorted(ends, turns, "right")]
        starts, ends = np.union1d(starts, inside), np.union1d(ends, inside)
        confidence = _span_means(np.where(unsure, self._confidence, np.nan), starts, ends)
        priority = (1.4 - confidence) * np.minimum(1, 0.5 + (ends - starts) / 50)
        is_left = ~np.isnan(priority)
        yield "head", priority[is_left], starts[is_left], ends[is_left]

        # A body can come out of a coil or a contact the wrong way round, with no visible switch.
        size, axis = self._opened.stored.worm_size, self._bodies[:, 0] - self._bodies[:, -1]
        ahead = np.nan_to_num((self._steps * axis).sum(axis=1) / (size * np.hypot(*axis.T) + 1e-9))
        is_tangled = self._flags & (Flag.COILED | Flag.TOUCHING).value > 0
        starts, ends = true_runs(self._has_midline & ~is_tangled & ~is_confirmed & ~unsure).T
        is_backward = _reduce_spans(np.add, ahead, starts, ends) < -_LONG_REVERSAL
        is_backward &= ~_reduce_spans(np.logical_or, self._is_turn, starts + 1, ends)
        if self._opened.tracking.position_known:
            yield "backward", 0.85, starts[is_backward], ends[is_backward]

        # One side of each switch is wrong: more likely the one that travels less far head first.
        starts, ends = np.union1d(self._starts, turns), np.union1d(self._ends, turns)
        confirmed = np.where(self._has_midline, is_confirmed, np.nan)
        is_vouched = _span_means(confirmed, starts, ends) == 1
        trust = np.where(is_vouched, np.inf, _reduce_spans(np.add, ahead, starts, ends))
        after = np.searchsorted(starts, turns)
        sides = np.union1d(after - 1, after)
        sides = sides[~is_vouched[sides]]
        is_suspect = np.isin(sides, np.where(trust[after] <= trust[after - 1], after, after - 1))
        yield "turn", np.where(is_suspect, _FIRST_GUESS, _SECOND_GUESS), starts[sides], ends[sides]

    def _posture_items(self) -> Iterator[_Spans]:
        has_midline, quality, track_index = self._has_midline, self._quality, self._track_index
        # A switch of ends during a contact often means that the track has passed to the other worm.
        starts, ends = _spans(self._flags & Flag.TOUCHING.value > 0)
        priority = 0.8 - 0.3 * _span_means(np.nan_to_num(quality), starts, ends)
        has_turn = _reduce_spans(np.logical_or, self._is_turn, starts, ends)
        yield "touch", np.where(has_turn, 0.97, priority), starts, ends

        is_flagged = self._flags & (Flag.AT_EDGE | Flag.TOO_SMALL | Flag.TOUCHING).value > 0
        has_any_midline = self._counts(has_midline)[track_index] > 0
        is_expected = self._is_seen & has_any_midline & (self._flags & Flag.DROPPED.value == 0)
        starts, ends = _spans(is_expected & ~has_midline & ~is_flagged)
        starts, ends = (each[ends - starts > _SHORT_GAP] for each in (starts, ends))
        yield "untraced", np.minimum(0.2 + (ends - starts) / 100, 0.5), starts, ends

        median = self._track_median(np.where(has_midline, quality, np.nan))
        starts, ends = _spans(has_midline & ~is_flagged & (quality < median - _POORER_FIT))
        worst = _reduce_spans(np.fmin, quality, starts, ends)
        yield "fit", 0.2 + (median[starts] - worst) / 2, starts, ends

    def _path_items(self) -> Iterator[_Spans]:
        size, path, spans = self._opened.stored.worm_size, self._path, (self._starts, self._ends)
        steps = np.hypot(*self._steps.T)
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
