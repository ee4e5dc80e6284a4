"""The moments that most deserve a look, and a few figures on each track."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from undula.model.track import Flag
from undula.study.edits.strands import CONFIRMED, Strand, head_first, runs, turns_round
from undula.viewer.opened import Opened

MOST_MOMENTS = 500

_MOST_PER_KIND_AND_TRACK = 20
_UNSURE_HEAD = 0.8
_POORER_FIT = 0.2
# In frames: lapses that do not part two stretches, and gaps that a join is suggested across.
_BRIEF, _LONGEST_GAP = 5, 250
# In worm lengths.
_JUMP, _NEARBY, _STILL = 0.75, 1.5, 0.1
# In rows: what parts two tracks that are judged together, and about how many are.
_GAP, _BATCH_ROWS = _BRIEF + 1, 50_000

_Found = tuple[str, np.ndarray | float, np.ndarray, np.ndarray]
"""A kind of moment, with the doubt, the start and the end of each."""


@dataclass(frozen=True)
class Moment:
    """Frames of a track to look at. `doubt`, from 0 to 1, only orders them; it is no chance."""

    kind: str
    doubt: float
    track: int
    first: int
    last: int
    other: int | None = None


def review(opened: Opened) -> dict[str, Any]:
    """Return the moments, the most doubtful first, and the figures of each track."""
    marks = opened.marks
    known = {mark: each for mark in marks.values() if (each := opened.digests.get(mark))}
    new = [strand for strand in opened.strands if marks[strand.id] not in known]
    batch = np.cumsum([len(strand.rows) + _GAP for strand in new]) // _BATCH_ROWS
    for number in np.unique(batch):
        strands = [new[place] for place in np.flatnonzero(batch == number)]
        rows = _Rows(opened, strands)
        digests = zip(rows.moments(), rows.figures(), strict=True)
        known.update(zip((marks[strand.id] for strand in strands), digests, strict=True))
    opened.digests.clear()  # of tracks that edits have replaced
    opened.digests.update(known)
    moments = _loose_ends(opened) + [each for mark in marks.values() for each in known[mark][0]]
    moments.sort(key=lambda moment: (-moment.doubt, moment.first))
    return {
        "moments": _paired(moments[:MOST_MOMENTS], opened),
        "tracks": [known[mark][1] for mark in marks.values()],
    }


def _stretches(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and ends of the runs of true values, with brief lapses bridged."""
    starts, ends = runs(mask).T
    apart = np.flatnonzero(starts[1:] - ends[:-1] > _BRIEF)
    return np.append(starts[:1], starts[apart + 1]), np.append(ends[apart], ends[-1:])


def _over(ufunc: np.ufunc, values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Reduce `values` from each start to its end."""
    return ufunc.reduceat(values, np.column_stack([starts, ends]).ravel())[::2]


def _mean_over(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the mean of the known `values` from each start to its end; NaN if there is none."""
    counts = _over(np.add, ~np.isnan(values), starts, ends)
    return _over(np.add, np.nan_to_num(values), starts, ends) / np.where(counts, counts, np.nan)


def _ranks(groups: np.ndarray) -> np.ndarray:
    """Return the place of each member of sorted `groups` within its own."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


class _Rows:
    """Several tracks end to end, with empty rows after each, so that all are judged at once."""

    def __init__(self, opened: Opened, strands: list[Strand]) -> None:
        self._opened, self._strands, stored = opened, strands, opened.stored
        sizes = np.array([len(strand.rows) for strand in strands])
        self._ends = np.cumsum(sizes + _GAP) - _GAP
        self._starts = self._ends - sizes
        self._owner = np.repeat(np.arange(len(strands)), sizes + _GAP)
        count = len(self._owner)
        rows, self._head = np.full(count, -1), np.zeros(count, np.uint8)
        self._path = np.full((count, 2), np.nan)
        for strand, own in zip(strands, map(slice, self._starts, self._ends), strict=True):
            rows[own], self._head[own] = strand.rows, strand.head
            self._path[own] = opened.on_plate(strand)
        self._bodies, self._flags = head_first(stored.bodies(rows), self._head), stored.flags[rows]
        self._quality, self._sureness = stored.take("quality head_confidence", rows)
        self._is_traced = ~np.isnan(self._bodies[:, 0, 0])
        self._is_seen = ~np.isnan(stored.centroid[rows, 0])

    def _counts(self, mask: np.ndarray) -> np.ndarray:
        return _over(np.add, mask, self._starts, self._ends)

    def _usual(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the median of its track's known values."""
        rising, counts = values[np.lexsort((values, self._owner))], self._counts(~np.isnan(values))
        lower, upper = (self._starts + np.maximum(counts - step, 0) // 2 for step in (1, 0))
        return ((rising[lower] + rising[upper]) / 2)[self._owner]

    def moments(self) -> list[list[Moment]]:
        """Return each track's most doubtful moments of every kind."""
        moments: list[list[Moment]] = [[] for _ in self._strands]
        for kind, doubt, starts, ends in (*self._of_bodies(), *self._of_paths()):
            owner, doubt = self._owner[starts], np.broadcast_to(doubt, starts.shape)
            order = np.lexsort((-starts, -doubt, owner))
            for at in order[_ranks(owner[order]) < _MOST_PER_KIND_AND_TRACK].tolist():
                strand = self._strands[owner[at]]
                shift = strand.first - self._starts[owner[at]]
                frames = int(starts[at] + shift), int(ends[at] - 1 + shift)
                moment = Moment(kind, round(float(doubt[at]), 2), strand.id, *frames)
                moments[owner[at]].append(moment)
        return moments

    def _of_bodies(self) -> Iterator[_Found]:
        is_traced, quality, owner = self._is_traced, self._quality, self._owner
        unsure = is_traced & (self._sureness < _UNSURE_HEAD) & (self._head & CONFIRMED == 0)
        starts, ends = _stretches(unsure)
        sureness = _mean_over(np.where(unsure, self._sureness, np.nan), starts, ends)
        yield "head", (1.4 - sureness) * np.minimum(1, 0.5 + (ends - starts) / 50), starts, ends

        traced, is_turn = np.flatnonzero(is_traced), np.zeros(len(owner), bool)
        is_turn[traced[1:]] = turns_round(self._bodies[traced]) & (np.diff(traced) <= _BRIEF)
        is_touching = self._flags & Flag.TOUCHING.value > 0
        turns = np.flatnonzero(is_turn & ~is_touching)
        # Turns come in pairs around a stretch that is the wrong way round.
        ends = np.minimum(np.append(turns[1:], len(owner)), self._ends[owner[turns]])
        opens = _ranks(owner[turns]) % 2 == 0
        yield "turn", 0.95, turns[opens], ends[opens]

        # A turn within a contact more often means that the track has passed to the other worm.
        starts, ends = _stretches(is_touching)
        doubt = 0.8 - 0.3 * _mean_over(np.nan_to_num(quality), starts, ends)
        yield "contact", np.where(_over(np.add, is_turn, starts, ends), 0.95, doubt), starts, ends

        excused = self._flags & (Flag.AT_EDGE | Flag.TOO_SMALL | Flag.TOUCHING).value > 0
        ever_traced = self._counts(is_traced)[owner] > 0
        starts, ends = _stretches(self._is_seen & ~is_traced & ~excused & ever_traced)
        yield "untraced", np.minimum(0.2 + (ends - starts) / 100, 0.5), starts, ends

        usual = self._usual(np.where(is_traced, quality, np.nan))
        starts, ends = _stretches(is_traced & ~excused & (quality < usual - _POORER_FIT))
        yield "fit", 0.2 + (usual[starts] - _over(np.fmin, quality, starts, ends)) / 2, starts, ends

    def _of_paths(self) -> Iterator[_Found]:
        size, path, spans = self._opened.stored.worm_size, self._path, (self._starts, self._ends)
        steps = np.hypot(*np.diff(path, axis=0, prepend=np.nan).T)
        starts, _ = _stretches(steps > np.maximum(_JUMP * size, 5 * self._usual(steps)))
        yield "jump", 0.9, starts, starts + 1

        variance = _mean_over((path - _mean_over(path, *spans)[self._owner]) ** 2, *spans)
        points = self._bodies.reshape(len(path), -1)
        sway = np.fmax.reduce(_over(np.fmax, points, *spans) - _over(np.fmin, points, *spans), 1)
        is_still = np.fmax(np.sqrt(variance.max(axis=1)), sway) < _STILL * size
        is_still &= (self._ends - self._starts >= 50) & (self._counts(~np.isnan(steps)) > 0)
        if self._opened.setting.position_known:
            yield "still", 0.45, self._starts[is_still], self._ends[is_still]

    def figures(self) -> list[dict[str, float]]:
        """Return for each track how often it was seen and traced, and its travel per frame."""
        # Over about a second, so that the centroid's jitter does not count as travel.
        second = max(round(self._opened.recording.calibration.fps or 1), 1)
        lags = np.rint((self._ends - self._starts) / 10).astype(int).clip(1, second)
        later = np.minimum(np.arange(len(self._path)) + lags[self._owner], self._ends[self._owner])
        strides = np.hypot(*(self._path[later] - self._path).T)
        columns = {
            "seen": self._counts(self._is_seen).tolist(),
            "midlines": self._counts(self._is_traced).tolist(),
            "pace": (_mean_over(strides, self._starts, self._ends) / lags).tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _loose_ends(opened: Opened) -> list[Moment]:
    """Return tracks that end in mid-picture, each with the one that may go on from there."""
    stored, strands, moments = opened.stored, opened.strands, []
    starts = stored.centroid[[strand.rows[0] for strand in strands]]
    order = np.argsort(opened.spans[:, 0])
    firsts = opened.spans[order, 0]
    for strand in strands:
        end = strand.rows[-1]
        if strand.last + 1 == len(stored.setting.time_s) or stored.flags[end] & Flag.AT_EDGE.value:
            continue
        since = max(strand.last - _BRIEF, strand.first + 1)
        later = order[slice(*np.searchsorted(firsts, [since, strand.last + _LONGEST_GAP]))]
        distance = np.hypot(*(starts[later] - stored.centroid[end]).T) / stored.worm_size
        if len(near := later[distance < _NEARBY]):
            heir = strands[near[0]].id
            moments.append(Moment("broken", 0.8, strand.id, strand.last, strand.last, heir))
        else:
            moments.append(Moment("end", 0.4, strand.id, strand.last, strand.last))
    return moments


def _paired(moments: list[Moment], opened: Opened) -> list[Moment]:
    """Return the moments with each contact once, and with the other worm named."""

    def place(moment: Moment, frame: int) -> np.ndarray:
        strand = opened.corrected.strands[moment.track]
        return opened.stored.centroid[strand.rows[frame - strand.first]]

    kept: list[Moment] = []
    for moment in moments:
        for at, other in enumerate(kept if moment.kind == "contact" else ()):
            frame = max(moment.first, other.first)
            if (
                (other.kind, other.other) == ("contact", None)
                and frame <= min(moment.last, other.last)
                and np.hypot(*place(moment, frame) - place(other, frame)) < opened.stored.worm_size
            ):
                kept[at] = replace(other, other=moment.track)
                break
        else:
            kept.append(moment)
    return kept
