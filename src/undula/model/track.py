"""One animal over consecutive frames, and its conversion to tables and plots."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import TYPE_CHECKING, Literal

import numpy as np

from undula.model.array_store import record_use
from undula.model.display import Card, Shown, load_xarray, one_of
from undula.model.errors import UndulaError
from undula.model.figures import as_figure, kymograph, lines_on_plate, pretty_unit
from undula.model.wording import counted

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure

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

_CHORD = 4  # Midline points on either side of the one whose bend is measured.
_MAX_PLOTTED_POINTS, _MAX_PLOTTED_MIDLINES, _MAX_KYMOGRAPH_FRAMES = 50_000, 400, 3000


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
    MENDED = 256
    DROPPED = 512


FLAG_MEANINGS = {
    Flag.NOT_SEEN: "the worm was not found in this frame",
    Flag.COILED: "the worm touches or crosses itself",
    Flag.TOUCHING: "the worm touches another",
    Flag.AT_EDGE: "part of the worm is outside the picture",
    Flag.POOR_FIT: "no midline explained the image well enough",
    Flag.TOO_SMALL: "the worm covers too few pixels for a midline",
    Flag.STAGE_MOVING: "the stage was moving",
    Flag.POSITION_UNKNOWN: "the picture follows the worm, so x and y are not places on the plate",
    Flag.MENDED: "the midline was drawn by hand, or fitted from one that was",
    Flag.DROPPED: "the posture was dropped by hand",
}


class TrackViews(Shown):
    """The conversions and plots that `Track` and `Tracking` have in common."""

    @abstractmethod
    def _as_list(self) -> Sequence[Track]:
        """Return the tracks, or one empty track if there are none."""

    def _concatenated(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(track, name) for track in self._as_list()])

    def _index_columns(self) -> dict[str, np.ndarray]:
        tracks = self._as_list()
        sizes = [*map(len, tracks)]
        wells = [track.well or "" for track in tracks]
        return (
            {"track": np.repeat([track.id for track in tracks], sizes)}
            | ({"well": np.repeat(wells, sizes)} if any(wells) else {})
            | {"frame": self._concatenated("frame"), "time_s": self._concatenated("time_s")}
        )

    def _midline_summary(self) -> str:
        """Return a phrase that gives the percentage of rows with a midline, and the unit."""
        first, has = self._as_list()[0], self._concatenated("has_midline")
        percent = f"{100 * int(has.sum()) // max(len(has), 1)}% with a midline"
        return f"{percent}, in {pretty_unit(first.unit)} of the {first.space}"

    def to_frame(self) -> pd.DataFrame:
        """Return a data frame with a row per track and frame.

        Its columns hold the time, the centroid, the head and tail tips, the flags and the quality.
        """
        import pandas as pd

        tracks, columns = self._as_list(), self._index_columns()
        unit = tracks[0].unit
        columns[f"x_{unit}"], columns[f"y_{unit}"] = self._concatenated("centroid").T
        for end, point in (("head", 0), ("tail", -1)):
            tips = np.concatenate([track.midline[:, point] for track in tracks])
            columns[f"{end}_x_{unit}"], columns[f"{end}_y_{unit}"] = tips.T
        names = ("flags", "quality", "head_confidence")
        return pd.DataFrame(columns | {name: self._concatenated(name) for name in names})

    def to_xarray(self) -> xr.Dataset:
        """Return centroids, midlines and widths as a dataset, a ``row`` per track and frame.

        A dimension for tracks would be mostly empty where many tracks are short.
        """
        first = self._as_list()[0]
        lengths = {"centroid": ("space",), "midline": ("point", "space"), "width": ("point",)}
        values: dict[str, tuple] = {
            name: (("row", *more), self._concatenated(name), {"units": first.unit})
            for name, more in lengths.items()
        }
        for name in ("flags", "quality", "head_confidence"):
            values[name] = "row", self._concatenated(name)
        axes = {"point": np.arange(first.midline.shape[1]), "space": ["x", "y"]}
        keys = {name: ("row", own) for name, own in self._index_columns().items()}
        return load_xarray().Dataset(values, keys | axes, {"frame_of_reference": first.space})

    def plot(self, kind: str = "paths") -> Figure:
        """Return a figure of ``paths``, ``midlines``, or the longest track's ``kymograph``."""
        charts = {"paths": _plot_paths, "midlines": _plot_midlines, "kymograph": _plot_kymograph}
        return charts[one_of(kind, charts, "kind of plot")](self._as_list())


@dataclass(frozen=True, eq=False, repr=False)
class Track(TrackViews):
    """One animal over T consecutive frames. What is unknown is NaN, and `flags` says why.

    Points are (x, y); (0, 0) is the centre of the top-left pixel.

    Attributes
    ----------
    id
        The track's number within its recording.
    frame, time_s
        (T,) frame indices, rising by one, and their times (NaN without a frame rate).
    centroid
        (T, 2) float32 centre of the silhouette.
    midline, width
        (T, 49, 2) and (T, 49) float32, head first.
    flags
        (T,) uint16 sums of `Flag`. A coiled or touching row keeps its midline if one fitted.
    quality
        (T,) float32 fraction of the worm's image that the body model explains.
    head_confidence
        (T,) float32 probability that the first point is the head, from 0.5 to 1.
    silhouette
        (T, 12) float32 `SILHOUETTE_MEASURES`.
    outline
        (T, 2, 49, 2) float32 sides, head first, when they were measured apart from the midline
        and widths. `undula.posture.body.outline_of` gives the outline of any track.
    unit, space
        The unit of all lengths, "px" or "um", and whether coordinates are fixed to the "image" or
        to the "plate". See `Tracking.on_plate`.
    smoothed
        Whether the midlines have been smoothed over time.
    well
        The name of the well that the worm is in, if the plate has wells.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> track = simulate(duration_s=2).truth.tracks[0]
    >>> track.midline[track.has_midline].shape[1:]
    (49, 2)
    >>> track.to_frame().columns[:3].tolist()
    ['track', 'frame', 'time_s']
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

    def _as_list(self) -> list[Track]:
        return [self]

    def _card(self) -> Card:
        more = ".midline, .centroid, .plot(), .to_frame(), .to_xarray()"
        return Card(
            f"{self.id}: {counted(len(self), 'frame')}, {self._midline_summary()}", more=more
        )

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def has_midline(self) -> np.ndarray:
        """(T,) whether each row has a midline."""
        record_use(self.midline)
        return ~np.isnan(self.midline[:, 0, 0])

    @classmethod
    def blank(cls, id: int, frame: np.ndarray, time_s: np.ndarray) -> Track:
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


def bends(midline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return n positions along the body in percent, and the (T, n) curvature per body length."""
    line = midline[..., 0] + 1j * midline[..., 1]
    chords, segments = line[:, _CHORD:] - line[:, :-_CHORD], line.shape[1] - 1
    turn = np.angle(chords[:, _CHORD::2] * chords[:, :-_CHORD:2].conj())
    return np.arange(_CHORD, segments + 1 - _CHORD, 2) / segments * 100, turn * segments / _CHORD


def _plot_lines(title: str, lines: list[tuple[Track, np.ndarray]], dots: np.ndarray) -> Figure:
    numbered = [(track.id, line) for track, line in lines]
    return as_figure(title, **lines_on_plate(numbered, dots, lines[0][0].unit))


def _plot_paths(tracks: Sequence[Track]) -> Figure:
    stride = sum(map(len, tracks)) // _MAX_PLOTTED_POINTS + 1
    lines = [(track, track.centroid[::-stride]) for track in tracks]
    ends = np.concatenate([line[:1] for _, line in lines])
    return _plot_lines("Paths, with a dot where each ends" + _stride_note(stride), lines, ends)


def _plot_midlines(tracks: Sequence[Track]) -> Figure:
    most = min(_MAX_PLOTTED_MIDLINES, 15 * len(tracks))
    stride = sum(int(track.has_midline.sum()) for track in tracks) // most + 1
    shown = [track.midline[np.flatnonzero(track.has_midline)[::stride]] for track in tracks]
    apart = [np.pad(own, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan) for own in shown]
    lines = [(track, own.reshape(-1, 2)) for track, own in zip(tracks, apart, strict=True)]
    heads = np.concatenate([own[:, 0] for own in shown])
    return _plot_lines("Midlines, with a dot at the head" + _stride_note(stride), lines, heads)


def _stride_note(stride: int) -> str:
    return f" (one frame in {stride:,})" if stride > 1 else ""


def _plot_kymograph(tracks: Sequence[Track]) -> Figure:
    track = max(tracks, key=lambda each: each.has_midline.sum())
    if not track.has_midline.any():
        raise UndulaError("There is no midline to draw. The flags say why.")
    # Thinning a long track would alias its undulation.
    first = int(np.argmax(track.has_midline)) if len(track) > _MAX_KYMOGRAPH_FRAMES else 0
    rows, is_timed = slice(first, first + _MAX_KYMOGRAPH_FRAMES), bool(np.isfinite(track.time_s[0]))
    body, curvature = bends(track.midline[rows])
    x = (track.time_s if is_timed else track.frame)[rows]
    title = f"Track {track.id}"
    if len(curvature) < len(track):
        title += f", {counted(len(curvature), 'frame')} of {len(track):,}"
    return as_figure(title, **kymograph(x, body, curvature.T, is_timed=is_timed))
