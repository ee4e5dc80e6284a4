"""Everything that tracking one recording yields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from undula.model.array_store import record_use
from undula.model.display import Card
from undula.model.errors import UndulaError
from undula.model.options import Options, option
from undula.model.track import SILHOUETTE_DIMENSIONS, Flag, LengthUnit, Track, TrackViews
from undula.model.wording import counted

if TYPE_CHECKING:
    import pandas as pd

Polarity = Literal["dark", "bright"]
Foreground = Literal["local contrast", "change", "level and width", "network"]

FOREGROUNDS: dict[Foreground, str] = {
    "local contrast": "their contrast with a background estimated in each frame",
    "change": "their difference from the recording's own background over time",
    "level and width": "their grey level and width",
    "network": "a neural network trained on simulated worms",
}
"""What each segmentation method detects worms by."""

LOW_FOUND_FRACTION = 0.85
"""The user is warned if a smaller fraction of the worms in view was tracked."""


_option = partial(option, group="In place of what the tracker infers")


@dataclass(frozen=True, kw_only=True)
class Overrides(Options):
    """Values to use in place of those that the tracker would infer from the frames."""

    polarity: Polarity | None = _option(
        None, "Whether worms are darker or brighter than the plate."
    )
    worm_length_px: float | None = _option(
        None, "The length of a typical worm, in pixels.", low=4, high=10_000
    )
    threshold: float | None = _option(
        None, "The fraction of a worm's contrast at which an object is detected.", above=0, below=1
    )
    wells: str | None = _option(
        None, "The rows and columns of wells in view, as 4x6; 1x1 for none."
    )

    @property
    def well_grid(self) -> tuple[int, int] | None:
        """The rows and columns that `wells` states."""
        if self.wells is None:
            return None
        grid = re.fullmatch(r"\s*([1-9]\d?)\s*[xX×]\s*([1-9]\d?)\s*", self.wells)
        if not grid:
            raise UndulaError(f"--wells is {self.wells!r}; give rows and columns, such as 4x6.")
        return int(grid[1]), int(grid[2])

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.well_grid


@dataclass(frozen=True, kw_only=True)
class Scene:
    """What the tracker inferred from sampled frames.

    Attributes
    ----------
    foreground
        The segmentation method.
    contrast, noise
        A typical worm's difference from its background, and the background's own standard
        deviation. They are grey levels if the foreground is "local contrast" or "change".
    threshold
        The detection threshold, as a fraction of `contrast`.
    position_known
        False when the camera follows the worm by an unknown amount, so that only its posture
        can be measured.
    """

    polarity: Polarity
    worm_length_px: float
    worm_width_px: float
    contrast: float
    noise: float
    threshold: float
    camera_moves: bool
    position_known: bool = True
    foreground: Foreground = "local contrast"


@dataclass(frozen=True)
class StepCount:
    """How many objects, summed over frames, passed one step of tracking and how many it lost."""

    name: str
    kept: int
    lost: int
    why_lost: str


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One frame as JPEG bytes, `scale` times its true size, so that reports need no video."""

    frame: int
    scale: float
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class Audit:
    """The worms without a track that an independent search of a few frames found.

    Attributes
    ----------
    frames, tracked
        (k,) the frames that were searched, and how many worms have a track in each.
    missed
        (n, 6) a row for each missed object: its frame, its x and y in the image, how many worms it
        counts as, 1 if it touches another worm, and 1 if it never moves.
    jpeg
        Images of some missed objects, side by side; empty if there are none.
    """

    frames: np.ndarray
    tracked: np.ndarray
    missed: np.ndarray = field(repr=False)
    jpeg: bytes = field(repr=False)

    @property
    def counts(self) -> np.ndarray:
        """(n,) how many worms each missed object counts as."""
        return self.missed[:, 3]

    @property
    def found_fraction(self) -> float | None:
        """The estimated fraction of the worms in view that were tracked; None if there are none."""
        worms = self.tracked.sum() + self.counts.sum()
        return float(self.tracked.sum() / worms) if worms else None

    @property
    def touching_fraction(self) -> float:
        """The fraction of the missed worms that touch another, or lie in a clump."""
        return self._fraction(self.missed[:, 4])

    @property
    def still_fraction(self) -> float:
        """The fraction of the missed worms that have the same position in all searched frames."""
        return self._fraction(self.missed[:, 5])

    def _fraction(self, selected: np.ndarray) -> float:
        return float(self.counts @ selected / self.counts.sum()) if self.counts.any() else 0.0


@dataclass(frozen=True, eq=False)
class Region:
    """A named polygon, (n, 2) without a closing vertex, in the unit of the tracks.

    It is fixed to the plate: under a moving camera, add `Tracking.view_offset` to image points.
    """

    name: str
    outline: np.ndarray = field(repr=False)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Tracking(TrackViews):
    """The tracks of one recording of N frames, and how they were obtained.

    `track_frames` returns one, and so does ``undula.load(folder).tracking()``.

    Attributes
    ----------
    tracks
        A `Track` for each worm, or several if its identity was lost in between.
    time_s
        (N,) time of every frame; NaN without a frame rate.
    frame_size
        Width and height of the largest frame; None for imported tracks that do not say.
    scene
        The inferred worm size and contrast. None for imported tracks, or if no worm was found.
    steps
        How many objects each step of tracking kept and lost.
    audit
        The worms that were missed. None for imported and live tracks, or if no worm was seen.
    notes
        Whole sentences for the user: warnings, and why a result is empty.
    snapshots
        A few frames as JPEG, for the report.
    view_offset
        (N, 2) shift from image to plate coordinates, in pixels, when the camera or the stage
        moved. NaN where it is unknown.
    brightness
        (N,) mean grey level of every frame.
    wells, lawn
        The outlines of the wells and of the bacterial lawn, if any were found.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> tracking = simulate(worms=2, duration_s=2).truth
    >>> len(tracking.tracks)
    2
    >>> tracking.on_plate(um_per_px=10).tracks[0].unit
    'um'
    """

    tracks: list[Track]
    time_s: np.ndarray
    frame_size: tuple[int, int] | None = None
    scene: Scene | None = None
    steps: list[StepCount] = field(default_factory=list)
    audit: Audit | None = None
    notes: list[str] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    view_offset: np.ndarray | None = None
    brightness: np.ndarray | None = None
    wells: list[Region] = field(default_factory=list)
    lawn: np.ndarray | None = None

    def _as_list(self) -> Sequence[Track]:
        return self.tracks or [Track.blank(0, np.empty(0, int), np.empty(0))]

    def _card(self) -> Card:
        found = f"of {counted(len(self.tracks), 'track')} in {counted(len(self.time_s), 'frame')}"
        if self.tracks:
            found += f", {self._midline_summary()}"
        return Card(found, warnings=self.notes, more=".tracks, .plot(), .to_frame(), .to_xarray()")

    def _shown_table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            (track.id, track.well, track.frame[0], len(track), int(track.has_midline.sum()))
            for track in filter(len, self.tracks)
        ]
        names = ["track", "well", "first_frame", "frames", "midlines"]
        return pd.DataFrame(rows, columns=names).dropna(axis=1, how="all")

    @property
    def position_known(self) -> bool:
        """Whether the tracks say where on the plate the worms are, and not only their posture."""
        if self.scene is not None:
            return self.scene.position_known
        return not any((track.flags & Flag.POSITION_UNKNOWN).any() for track in self.tracks)

    def tracks_by_well(self) -> dict[str, list[Track]]:
        """Return the tracks of every well, even an empty one. Without wells, all are under ""."""
        names = [well.name for well in self.wells] + [each.well or "" for each in self.tracks]
        wells: dict[str, list[Track]] = {name: [] for name in names if name} or {"": []}
        for track in self.tracks:
            wells.get(track.well or "", []).append(track)
        return wells

    def with_position_flag(self) -> "Tracking":
        """Return the tracks with `Flag.POSITION_UNKNOWN` on every row.

        Unlike the scene, flags stay with the tracks in every export.
        """
        flag = np.uint16(Flag.POSITION_UNKNOWN)
        return replace(self, tracks=[replace(one, flags=one.flags | flag) for one in self.tracks])

    def with_times(self, time_s: np.ndarray) -> "Tracking":
        """Return the same tracks with other frame times, (N,) in seconds."""
        tracks = [replace(track, time_s=time_s[track.frame]) for track in self.tracks]
        return replace(self, tracks=tracks, time_s=time_s)

    def on_plate(self, um_per_px: float | None) -> "Tracking":
        """Return the tracks in plate coordinates: micrometres, or pixels without a scale.

        Unless `position_known`, only the scale is right, and every row is flagged so.
        """
        if any(track.unit == "um" for track in self.tracks):
            return self
        scale = np.float32(um_per_px or 1)
        unit: LengthUnit = "um" if um_per_px else "px"
        tracks = (self if self.position_known else self.with_position_flag()).tracks
        return replace(
            self,
            tracks=[_on_plate(track, self.view_offset, scale, unit) for track in tracks],
            view_offset=None,
            wells=[Region(well.name, well.outline * scale) for well in self.wells],
            lawn=None if self.lawn is None else self.lawn * scale,
        )


def _on_plate(
    track: Track, view_offset: np.ndarray | None, scale: np.float32, unit: LengthUnit
) -> Track:
    if view_offset is None and scale == 1:
        return replace(track, unit=unit, space="plate")
    record_use(track.midline)
    offset = np.zeros((len(track), 2), np.float32)
    if view_offset is not None:
        offset[:] = view_offset[track.frame]
    unknown = np.isnan(offset[:, :1])
    powers = scale ** np.array(SILHOUETTE_DIMENSIONS, np.float32)
    return replace(
        track,
        centroid=(track.centroid + offset) * scale,
        midline=(track.midline + offset[:, None]) * scale,
        width=np.where(unknown, np.nan, track.width * scale),
        flags=track.flags | unknown[:, 0] * np.uint16(Flag.STAGE_MOVING),
        silhouette=np.where(unknown, np.nan, track.silhouette * powers),
        outline=None if track.outline is None else (track.outline + offset[:, None, None]) * scale,
        unit=unit,
        space="plate",
    )
