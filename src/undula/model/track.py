"""One animal over consecutive frames."""

from dataclasses import dataclass
from enum import IntFlag
from typing import Literal

import numpy as np

from undula.model.display import Card
from undula.model.shelf import done_with
from undula.model.track_views import TrackViews
from undula.model.wording import counted

POINTS = 49
"""Points on a midline, evenly spaced from the tip of the head to the tip of the tail."""

SILHOUETTE_MEASURES = (
    "area",
    "perimeter",
    "box_length",
    "box_width",
    "solidity",
    *(f"hu{order}" for order in range(7)),
)
"""The columns of `Track.silhouette`."""

SILHOUETTE_DIMENSIONS = (2, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0)
"""The power of length in each of those columns."""

LengthUnit = Literal["px", "um"]


class Flag(IntFlag):
    """What was special about a frame. A row without a midline has at least one."""

    NOT_SEEN = 1
    COILED = 2
    TOUCHING = 4
    AT_EDGE = 8
    POOR_FIT = 16
    TOO_SMALL = 32
    STAGE_MOVING = 64
    POSITION_UNKNOWN = 128


FLAG_MEANINGS = {
    Flag.NOT_SEEN: "the worm was not found in this frame",
    Flag.COILED: "the worm touches or crosses itself",
    Flag.TOUCHING: "the worm touches another",
    Flag.AT_EDGE: "part of the worm is outside the picture",
    Flag.POOR_FIT: "no midline explained the image well enough",
    Flag.TOO_SMALL: "the worm covers too few pixels for a midline",
    Flag.STAGE_MOVING: "the stage was moving",
    Flag.POSITION_UNKNOWN: "the picture follows the worm, so x and y are not places on the plate",
}


@dataclass(frozen=True, eq=False, repr=False)
class Track(TrackViews):
    """One animal over T consecutive frames. What is unknown is NaN, and `flags` says why.

    Points are (x, y); (0, 0) is the centre of the top-left pixel.

    Attributes
    ----------
    frame, time_s
        (T,) frame indices, rising by one, and their times (NaN without a frame rate).
    centroid
        (T, 2) float32 centre of the silhouette.
    midline, width
        (T, 49, 2) and (T, 49) float32, head first.
    flags
        (T,) uint16 sums of `Flag`. A coiled or touching row keeps its midline if one fitted.
    quality
        (T,) float32 share of the worm's image that its body, drawn on the midline, explains.
    head_confidence
        (T,) float32 chance that the first point is the head, from 0.5 to 1.
    silhouette
        (T, 12) float32 `SILHOUETTE_MEASURES`.
    outline
        (T, 2, 49, 2) float32 sides, head first, when they were measured apart from the midline
        and widths. `undula.posture.body.outline_of` gives the outline of any track.
    """

    id: int
    frame: np.ndarray
    time_s: np.ndarray
    centroid: np.ndarray
    midline: np.ndarray
    width: np.ndarray
    flags: np.ndarray
    quality: np.ndarray
    head_confidence: np.ndarray
    silhouette: np.ndarray
    outline: np.ndarray | None = None
    unit: LengthUnit = "px"
    space: Literal["image", "plate"] = "image"
    smoothed: bool = False
    well: str | None = None

    def _viewed(self) -> "list[Track]":
        return [self]

    def _card(self) -> Card:
        more = ".midline, .centroid, .plot(), .to_frame(), .to_xarray()"
        return Card(f"{self.id}: {counted(len(self), 'frame')}, {self._found()}", more=more)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def has_midline(self) -> np.ndarray:
        """(T,) whether each row has a midline."""
        found = ~np.isnan(self.midline[:, 0, 0])
        done_with(self.midline)
        return found

    @classmethod
    def blank(cls, id: int, frame: np.ndarray, time_s: np.ndarray) -> "Track":
        """Return a track whose measurements are all NaN and whose flags are clear, to fill in."""

        def unknown(*shape: int) -> np.ndarray:
            return np.full((len(frame), *shape), np.nan, np.float32)

        return cls(
            id=id,
            frame=frame,
            time_s=time_s,
            centroid=unknown(2),
            midline=unknown(POINTS, 2),
            width=unknown(POINTS),
            flags=np.zeros(len(frame), np.uint16),
            quality=unknown(),
            head_confidence=unknown(),
            silhouette=unknown(len(SILHOUETTE_MEASURES)),
        )
