"""What every reader of tracks yields, and how rows of a file become tracks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from undula.io.tabular.tracks import tracks_frame
from undula.model.errors import InputError
from undula.model.limits import MAX_FRAMES, check_objects
from undula.model.recording import VentralSide
from undula.model.track import POINTS, Flag, LengthUnit, Track
from undula.model.tracking import Tracking
from undula.posture.polyline import resample

if TYPE_CHECKING:
    import pandas as pd


MAX_MAGNITUDE = 1e12
"""No coordinate or time is so large."""
UNKNOWN_HEAD = 0.5
"""The `Track.head_confidence` of a midline whose file does not say which end is the head."""

# Gaps become rows, so a few far-apart frame numbers could otherwise ask for any amount of memory.
_ROWS_PER_GIVEN_ROW = 30
_SPARE_ROWS = 300_000
_MIN_POINTS_FOR_POSTURE = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class TracksFile:
    """The tracks in a file, and what it says of them. None means that it does not say.

    Attributes
    ----------
    um_per_px
        The scale of the video. Each track's `unit` says whether it has been applied.
    ticks
        Without a frame rate, the camera's number of each frame, if it skipped any.
    bad_wells
        The wells that it marks as bad.
    notes
        Sentences for the user about how the file was read.
    """

    tracking: Tracking
    fps: float | None = None
    um_per_px: float | None = None
    ventral_side: VentralSide = "unknown"
    ticks: list[int] | None = None
    bad_wells: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def tracks(self) -> list[Track]:
        """One `Track` of arrays for each animal."""
        return self.tracking.tracks

    def to_frame(self, *, points: bool = False) -> pd.DataFrame:
        """Return a row per track and frame, or with `points`, per point of a midline."""
        return tracks_frame(self.tracks, points=points)


def ventral_side_of(text: object) -> VentralSide:
    """Return the side that a file's word means."""
    sides: dict[str, VentralSide] = {"clockwise": "clockwise", "anticlockwise": "anticlockwise"}
    return sides.get(str(text).strip().lower(), "unknown")


def positive(value: object) -> float | None:
    """Return a file's rate or scale, if it is one."""
    usable = isinstance(value, int | float | np.integer | np.floating) and 1e-6 <= value <= 1e6
    return float(str(value)) if usable and value is not True else None


def polygon_of(points: object) -> np.ndarray:
    """Return the outline of a well or a lawn, and raise ValueError if it is none."""
    corners = np.array(points, float)
    if corners.shape[1:] != (2,) or len(corners) < 3 or not (abs(corners) < MAX_MAGNITUDE).all():
        raise ValueError("an outline is not three or more points")
    return corners


def frame_numbers(path: Path, values: np.ndarray) -> np.ndarray:
    """Return `values` as frame indices, or refuse them."""
    wrong = ~((values >= 0) & (values < MAX_FRAMES) & (values == np.floor(values)))
    if wrong.any():
        first = values[wrong][0]
        cause = "a row has no frame" if np.isnan(first) else f"{first:.12g} is not a frame number"
        raise InputError(path, cause, f"Frames must be whole numbers from 0 to {MAX_FRAMES:,}")
    return values.astype(np.int64)


def track_numbers(names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Return a number for each distinct name, and a note if they are not the names themselves."""
    if all(name.isascii() and name.isdigit() and len(name) < 10 for name in names):
        own = np.array(names, np.int64)
        if len(set(own.tolist())) == len(names):
            return own, []
    shown = ", ".join(f"{name!r} is {number}" for number, name in enumerate(names[:3], 1))
    more = ", and so on" if len(names) > 3 else ""
    note = f"Tracks are numbered in the file's order: {shown}{more}."
    return np.arange(1, len(names) + 1), [note] if any(names) else []


def few_points_note(count: int) -> list[str]:
    """Return a warning about midlines of `count` points, if there is one."""
    if not 2 <= count < _MIN_POINTS_FOR_POSTURE:
        return []
    return [f"The midlines have only {count} points, so length and bends are underestimated."]


def as_midlines(curves: np.ndarray) -> np.ndarray:
    """Return `curves` (rows, n, 2) with 49 points each. A curve with a gap is all NaN."""
    count = curves.shape[1]
    if count == POINTS:
        return curves
    out = np.full((len(curves), POINTS, 2), np.nan, np.float32)
    whole = np.isfinite(curves).all(axis=(1, 2))
    if count < 2 or not whole.any():
        return out
    curves = curves[whole]
    if _MIN_POINTS_FOR_POSTURE <= count < POINTS // 2:
        curves = _spline_weights(curves[:: len(curves) // 2000 + 1]) @ curves
    out[whole] = resample(curves, POINTS)
    return out


def _spline_weights(curves: np.ndarray) -> np.ndarray:
    """Straight lines between a few points would put all the curvature into the corners."""
    from scipy.interpolate import CubicSpline

    steps = np.median(np.linalg.norm(np.diff(curves, axis=1), axis=2), axis=0)
    knots = np.append(0, np.cumsum(np.maximum(steps, 0.01 * steps.max() or 1)))
    # With few points, free ends overshoot, so they are held straight.
    ends = "natural" if len(knots) < 7 else "not-a-knot"
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type=ends)
    return spline(np.linspace(0, knots[-1], 2 * POINTS))


def rows_to_tracks(
    path: Path,
    columns: dict[str, np.ndarray],
    *,
    track: np.ndarray,
    frame: np.ndarray,
    time_s: np.ndarray,
    unit: LengthUnit,
    space: Literal["image", "plate"] = "image",
    smoothed: bool = False,
    refuse_repeats: bool = False,
) -> list[Track]:
    """Sort rows into tracks, with rows of NaN for the frames that a track skips.

    Parameters
    ----------
    columns
        Arrays of `Track` by name, with the rows of `track` and `frame`. ``midline`` is needed.
    time_s
        The time of every frame of the recording.
    refuse_repeats
        Otherwise the first of several rows for one track and frame counts.
    """
    if not len(frame):
        return []
    order = np.lexsort((frame, track))
    repeats = np.append(False, (np.diff(track[order]) == 0) & (np.diff(frame[order]) == 0))
    if refuse_repeats and repeats.any():
        row = order[repeats][0]
        cause = f"track {track[row]} has several rows for frame {frame[row]}"
        raise InputError(path, cause, "Give each animal its own value in a column named track")
    order = order[~repeats]
    ids, starts, owner = np.unique(track[order], return_index=True, return_inverse=True)
    frames = frame[order]
    per_frame = np.bincount(frames - frames.min())
    check_objects(path, int(frames.min() + per_frame.argmax()), int(per_frame.max()))
    first = frames[starts]
    sizes = np.maximum.reduceat(frames, starts) - first + 1
    if sizes.sum() > _ROWS_PER_GIVEN_ROW * len(frames) + _SPARE_ROWS:
        cause = f"its {len(frames):,} rows are spread over {sizes.sum():,} frames"
        raise InputError(path, cause, "Check the frame numbers")
    offsets = np.cumsum(sizes) - sizes
    every = np.arange(sizes.sum()) + np.repeat(first - offsets, sizes)
    whole = Track.blank(0, every, time_s[every])
    if "outline" in columns:
        whole = replace(whole, outline=np.full((len(every), 2, POINTS, 2), np.nan, np.float32))
    in_order = len(order) == len(frame) and (np.diff(order) == 1).all()
    rows = slice(None) if len(every) == len(order) else (offsets - first)[owner] + frames
    with np.errstate(over="ignore"):
        for name, values in columns.items():
            getattr(whole, name)[rows] = values if in_order else values[order]
    _complete(whole, head_is_given="head_confidence" in columns)
    arrays = {name: value for name, value in vars(whole).items() if isinstance(value, np.ndarray)}
    return [
        Track(
            id=id,
            unit=unit,
            space=space,
            smoothed=smoothed,
            **{name: values[start : start + size] for name, values in arrays.items()},  # type: ignore[arg-type]
        )
        for id, start, size in zip(ids.tolist(), offsets.tolist(), sizes.tolist(), strict=True)
    ]


def _complete(rows: Track, *, head_is_given: bool) -> None:
    """Blank partial midlines, and give every row a centroid or a flag."""
    with np.errstate(invalid="ignore", over="ignore"):
        middle = np.full(POINTS, 1 / POINTS) @ rows.midline
    lacking = ~(np.abs(middle) < MAX_MAGNITUDE).all(axis=1)
    middle[lacking] = rows.midline[lacking] = rows.width[lacking] = np.nan
    if rows.outline is not None:
        rows.outline[lacking] = np.nan
    no_centroid = ~(np.abs(rows.centroid) < MAX_MAGNITUDE).all(axis=1)
    rows.centroid[no_centroid] = middle[no_centroid]
    if not head_is_given:
        rows.head_confidence[:] = 1
    rows.head_confidence[lacking] = np.nan
    unexplained = lacking & (rows.flags & ~np.uint16(Flag.POSITION_UNKNOWN) == 0)
    reasons = np.where(no_centroid[unexplained], Flag.NOT_SEEN, Flag.POOR_FIT)
    rows.flags[unexplained] |= reasons.astype(np.uint16)


def frame_times(frame: np.ndarray, fps: float | None, *, count: int = 0) -> np.ndarray:
    """Return the time of each frame up to the last of `frame`, and of at least `count`."""
    return np.arange(max(frame.max(initial=-1) + 1, count)) / (fps or np.nan)


def widths_between(midline: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Return the widths (rows, 49) of bodies with the sides `outline` (rows, 2, 49, 2)."""
    # In a bend the points of the two sides are not abreast, so only the part across counts.
    along, across = np.gradient(midline, axis=1), outline[:, 0] - outline[:, 1]
    x, y = along[..., 0], along[..., 1]
    with np.errstate(all="ignore"):
        return np.abs(x * across[..., 1] - y * across[..., 0]) / np.sqrt(x * x + y * y)


def with_winding(outline: np.ndarray, *, clockwise: bool) -> np.ndarray:
    """Order each pair of sides so that down one and up the other runs this way in the image."""
    ring = np.concatenate([outline[:, 0], outline[:, 1, ::-1]], axis=1)
    x, y = (ring - ring[:, :1]).transpose(2, 0, 1)
    is_clockwise = (x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(axis=1) > 0
    return np.where((is_clockwise == clockwise)[:, None, None, None], outline, outline[:, ::-1])
