"""Which worms to mark on a frame, and in which colour: shared by the report and the overlay."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.model.track import Flag, Track
from undula.model.tracking import Region, Tracking

# From Okabe and Ito's palette, which stays distinct with any common colour blindness.
COLOURS = {
    "midline": "#56B4E9",
    "flagged": "#E69F00",
    "no_midline": "#D55E00",
    "head": "#F0E442",
    "well": "#CC79A7",
    "lawn": "#009E73",
    "region": "#0072B2",
}


@dataclass(frozen=True, slots=True, eq=False)
class Sighting:
    """One worm in one frame. `midline` is (49, 2), head first, or None."""

    track: int
    centroid: np.ndarray
    midline: np.ndarray | None
    flags: Flag

    @property
    def kind(self) -> str:
        """The key of this worm's colour in `COLOURS`."""
        if self.midline is None:
            return "no_midline"
        return "flagged" if self.flags else "midline"


class Sightings:
    """Looks up the worms of any frame without visiting the tracks that do not span it."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._tracks = [track for track in tracks if len(track)]
        self._first = np.array([track.frame[0] for track in self._tracks], np.int64)
        self._last = np.array([track.frame[-1] for track in self._tracks], np.int64)

    def at(self, frame: int) -> list[Sighting]:
        """Return the worms whose place in `frame` is known."""
        found = []
        for index in np.flatnonzero((self._first <= frame) & (frame <= self._last)):
            track, row = self._tracks[index], frame - self._first[index]
            midline = track.midline[row] if np.isfinite(track.midline[row]).all() else None
            centroid = track.centroid[row]
            if np.isfinite(centroid).all():
                found.append(Sighting(track.id, centroid, midline, Flag(int(track.flags[row]))))
        return found


def outlines(tracking: Tracking, regions: Sequence[Region] = ()) -> list[tuple[str, Region]]:
    """Return the wells, the lawn and the user's regions, each after the key of its colour."""
    lawn = [] if tracking.lawn is None else [("lawn", Region("lawn", tracking.lawn))]
    named = [("region", region) for region in regions if tracking.position_known]
    return [("well", well) for well in tracking.wells] + lawn + named


def outline_shift(tracking: Tracking, frame: int) -> np.ndarray | None:
    """Return what to add to outlines, which are fixed to the plate, to draw them on `frame`."""
    if tracking.view_offset is None:
        return np.zeros(2)
    shift = -tracking.view_offset[frame]
    return shift if np.isfinite(shift).all() else None


def in_image_coordinates(tracks: Sequence[Track]) -> bool:
    """Return whether `tracks` can be drawn on their frames as they are."""
    return all(track.space == "image" and track.unit == "px" for track in tracks)


def worm_size_px(scene_length_px: float | None, worms: Sequence[Sighting]) -> float:
    """Return the length of a typical worm, by which marks are sized."""
    if scene_length_px:
        return scene_length_px
    spans = [np.hypot(*np.ptp(worm.midline, axis=0)) for worm in worms if worm.midline is not None]
    return max(float(np.median(spans)), 4.0) if spans else 40.0


def flag_names(flags: Flag) -> str:
    """Return `flags` in words, such as ``"coiled, at edge"``."""
    return ", ".join(str(flag.name).lower().replace("_", " ") for flag in flags)
