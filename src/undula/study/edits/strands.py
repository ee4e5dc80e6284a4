"""Tracks as lists of stored rows, so that cutting and linking them moves no midlines."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from undula.io.stored.track_rows import TrackRows
from undula.model.track import Flag, Track
from undula.model.tracking import Tracking

TURNED, CONFIRMED = 1, 2
"""The bits of `Strand.head`: the stored midline runs tail first; a person placed the head."""


@dataclass(frozen=True, eq=False)
class Strand:
    """One track after edits.

    Attributes
    ----------
    rows, head
        For each frame from `first`, its row in `TrackRows` or -1, and what is known of its head.
    edited_by
        The id of the last edit that changed it.
    """

    id: int
    first: int
    rows: np.ndarray
    head: np.ndarray
    well: str | None
    edited_by: str = ""

    @cached_property
    def last(self) -> int:
        """The last frame."""
        return self.first + len(self.rows) - 1

    def within(self, first: int, last: int) -> "Strand":
        """Return the part from one frame to another, which may be empty."""
        start = max(first - self.first, 0)
        span = slice(start, max(last - self.first + 1, start))
        return replace(self, first=self.first + start, rows=self.rows[span], head=self.head[span])

    def seen(self, stored: TrackRows) -> np.ndarray:
        """Return the frames in which the worm has a place."""
        return self.first + np.flatnonzero(~np.isnan(stored.centroid[self.rows, 0]))

    def trimmed(self, stored: TrackRows) -> "Strand | None":
        """Return it without the frames at its ends in which the worm was not seen."""
        seen = self.seen(stored)
        return self.within(int(seen[0]), int(seen[-1])) if len(seen) else None

    def followed_by(self, later: "Strand") -> "Strand":
        """Return one strand of two, with empty rows between them."""
        gap = later.first - self.last - 1
        return replace(
            self,
            rows=np.concatenate([self.rows, np.full(gap, -1), later.rows]),
            head=np.concatenate([self.head, np.zeros(gap, np.uint8), later.head]),
            well=self.well or later.well,
        )

    def bodies(self, stored: TrackRows) -> np.ndarray:
        """Return five points along each midline, head first."""
        return head_first(stored.bodies(self.rows), self.head)


Strands = dict[int, Strand]


def as_stored(stored: TrackRows) -> Strands:
    """Return the tracks before any edit, by id."""
    spans = zip(stored.ids, stored.firsts, pairwise(stored.starts), stored.wells, strict=False)
    return {
        id: Strand(id, first, np.arange(start, end), np.zeros(end - start, np.uint8), well)
        for id, first, (start, end), well in spans
        if end > start
    }


def head_first(values: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Reverse, in place, the rows of `values` (T, points, ...) that run tail first."""
    turned = head & TURNED > 0
    values[turned] = values[turned, ::-1]
    return values


def turns_round(bodies: np.ndarray) -> np.ndarray:
    """Return whether each of `bodies` (T, n, 2) but the first fits the last one better reversed."""
    shapes = bodies - bodies.mean(axis=1, keepdims=True)
    return np.einsum("tij,tij->t", shapes[1:], shapes[:-1, ::-1] - shapes[:-1]) > 0


def as_tracks(strands: Strands, tracking: Tracking, stored: TrackRows) -> list[Track]:
    """Return the tracks that `strands` make of `tracking`, the whole content of `stored`."""
    whole = {track.id: track for track in tracking.tracks}
    return [
        _gathered(strand, tracking, stored) if strand.edited_by else whole[id]
        for id, strand in sorted(strands.items())
    ]


def _gathered(strand: Strand, tracking: Tracking, stored: TrackRows) -> Track:
    frames = np.arange(strand.first, strand.last + 1)
    track = Track.blank(strand.id, frames, tracking.time_s[frames])
    owners = np.searchsorted(stored.starts, strand.rows, side="right") - 1
    sources = {place: tracking.tracks[place] for place in np.unique(owners[owners >= 0]).tolist()}
    model = next(iter(sources.values()))
    if all(source.outline is not None for source in sources.values()):
        track = replace(track, outline=np.stack([track.midline] * 2, axis=1))
    track.flags[:] = Flag.NOT_SEEN | int(model.flags[0]) & Flag.POSITION_UNKNOWN
    for place, source in sources.items():
        own = owners == place
        rows = strand.rows[own] - stored.starts[place]
        for field in fields(Track):
            if isinstance(values := getattr(track, field.name), np.ndarray):
                values[own] = getattr(source, field.name)[rows]
    head_first(track.midline, strand.head)
    head_first(track.width, strand.head)
    if track.outline is not None:  # the left side becomes the right
        head_first(head_first(track.outline, strand.head).swapaxes(1, 2), strand.head)
    track.head_confidence[(strand.head & CONFIRMED > 0) & track.has_midline] = 1
    return replace(
        track, unit=model.unit, space=model.space, smoothed=model.smoothed, well=strand.well
    )


def runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and the end, exclusive, of each run of true values, (n, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
