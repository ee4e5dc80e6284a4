"""Tracks as lists of stored rows, so that cutting and linking them moves no midlines."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from undula.io.stored.track_rows import TrackRows
from undula.model.track import Flag, Track
from undula.model.tracking import Tracking
from undula.posture.body import sides

REVERSED, CONFIRMED, DRAWN, EXCLUDED = 1, 2, 4, 8
"""The bits of `EditedTrack.head`.

The stored midline runs tail first; a person placed the head; a person drew the whole midline; a
person took the worm out of this frame.
"""


@dataclass(frozen=True, eq=False)
class EditedTrack:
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

    def within(self, first: int, last: int) -> "EditedTrack":
        """Return the part from one frame to another, which may be empty."""
        start = max(first - self.first, 0)
        span = slice(start, max(last - self.first + 1, start))
        return replace(self, first=self.first + start, rows=self.rows[span], head=self.head[span])

    def with_part(self, part: "EditedTrack") -> "EditedTrack":
        """Return it with the rows of `part`, whose frames lie within its own."""
        rows, head, start = self.rows.copy(), self.head.copy(), part.first - self.first
        rows[start : start + len(part.rows)] = part.rows
        head[start : start + len(part.rows)] = part.head
        return replace(self, rows=rows, head=head)

    def without(self, is_excluded: np.ndarray, stored: TrackRows) -> "EditedTrack | None":
        """Return what is left when some frames, marked from `first` on, are taken out."""
        rows, head = self.rows.copy(), self.head.copy()
        rows[is_excluded], head[is_excluded] = -1, EXCLUDED
        return replace(self, rows=rows, head=head).trimmed(stored)

    def seen(self, stored: TrackRows) -> np.ndarray:
        """Return the frames in which the worm has a position."""
        return self.first + np.flatnonzero(~np.isnan(stored.centroid[self.rows, 0]))

    def trimmed(self, stored: TrackRows) -> "EditedTrack | None":
        """Return it without the frames at its ends in which the worm was not seen."""
        seen = self.seen(stored)
        return self.within(int(seen[0]), int(seen[-1])) if len(seen) else None

    def followed_by(self, later: "EditedTrack") -> "EditedTrack":
        """Return one track made of two, with empty rows between them."""
        gap = later.first - self.last - 1
        return replace(
            self,
            rows=np.concatenate([self.rows, np.full(gap, -1), later.rows]),
            head=np.concatenate([self.head, np.zeros(gap, np.uint8), later.head]),
            well=self.well or later.well,
        )

    def on_plate(self, stored: TrackRows) -> np.ndarray:
        """Return its centroids with the camera's movement removed."""
        offset = stored.without_tracks.view_offset
        moved = 0 if offset is None else offset[self.first : self.last + 1]
        return stored.centroid[self.rows] + moved

    def bodies(self, stored: TrackRows) -> np.ndarray:
        """Return five points along each midline, head first."""
        return head_first(stored.bodies(self.rows), self.head)


EditedTracks = dict[int, EditedTrack]


def as_stored(stored: TrackRows) -> EditedTracks:
    """Return the tracks before any edit, by id."""
    spans = zip(stored.ids, stored.firsts, pairwise(stored.starts), stored.wells, strict=False)
    return {
        id: EditedTrack(id, first, np.arange(start, end), np.zeros(end - start, np.uint8), well)
        for id, first, (start, end), well in spans
        if end > start
    }


def left_out(tracks: EditedTracks, stored: TrackRows) -> np.ndarray:
    """Return for each stored row whether edits have taken its worm out of the `tracks`."""
    is_left_out = ~np.isnan(stored.centroid[:, 0])
    for track in tracks.values():
        is_left_out[stored.origins(track.rows)] = False
    is_left_out[stored.starts[-1] :] = False  # the rows that edits have added
    return is_left_out


def head_first(values: np.ndarray, head: np.ndarray) -> np.ndarray:
    """Reverse, in place, the rows of `values` (T, points, ...) that run tail first."""
    is_reversed = head & REVERSED > 0
    values[is_reversed] = values[is_reversed, ::-1]
    return values


def reverses(bodies: np.ndarray) -> np.ndarray:
    """Return whether each of `bodies` (T, n, 2) but the first fits the last one better reversed."""
    shapes = bodies - bodies.mean(axis=1, keepdims=True)
    return np.einsum("tij,tij->t", shapes[1:], shapes[:-1, ::-1] - shapes[:-1]) > 0


def as_tracks(tracks: EditedTracks, tracking: Tracking, stored: TrackRows) -> list[Track]:
    """Return the tracks that `tracks` make of `tracking`, the whole content of `stored`."""
    whole = {track.id: track for track in tracking.tracks}
    return [
        _as_track(edited, tracking, stored) if edited.edited_by else whole[id]
        for id, edited in sorted(tracks.items())
    ]


def _as_track(edited: EditedTrack, tracking: Tracking, stored: TrackRows) -> Track:
    frames = np.arange(edited.first, edited.last + 1)
    track = Track.blank(edited.id, frames, tracking.time_s[frames])
    origins = stored.origins(edited.rows)
    owners = np.searchsorted(stored.starts, origins, side="right") - 1
    sources = {index: tracking.tracks[index] for index in np.unique(owners[owners >= 0]).tolist()}
    template = next(iter(sources.values()), tracking.tracks[0])
    if all(source.outline is not None for source in sources.values()):
        track = replace(track, outline=np.stack([track.midline] * 2, axis=1))
    track.flags[:] = Flag.NOT_SEEN | int(template.flags[0]) & Flag.POSITION_UNKNOWN
    for index, source in sources.items():
        own = owners == index
        rows = origins[own] - stored.starts[index]
        for field in fields(Track):
            if isinstance(values := getattr(track, field.name), np.ndarray):
                values[own] = getattr(source, field.name)[rows]
    for field in fields(Track):
        stored.fill_added(field.name, edited.rows, getattr(track, field.name))
    if track.outline is not None:
        is_added = origins != edited.rows
        track.outline[is_added] = sides(track.midline[is_added], track.width[is_added])
    head_first(track.midline, edited.head)
    head_first(track.width, edited.head)
    if track.outline is not None:  # the left side becomes the right
        head_first(head_first(track.outline, edited.head).swapaxes(1, 2), edited.head)
    track.head_confidence[(edited.head & CONFIRMED > 0) & track.has_midline] = 1
    return replace(
        track,
        unit=template.unit,
        space=template.space,
        smoothed=template.smoothed,
        well=edited.well,
    )
