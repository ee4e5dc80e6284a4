"""Crops, which are small upright images of single worms: where to cut them, and which way up."""

from dataclasses import dataclass

import numpy as np

from undula.model.track import POINTS, SILHOUETTE_MEASURES, Flag, Track
from undula.model.tracking import Tracking
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths

BACKGROUND = 127
"""The grey level around the worm in a crop."""

CONTRAST = 90
"""How much darker the middle of a worm is, whatever the video's polarity and lighting."""

CROP = np.dtype(
    [
        ("track", np.int32),
        ("frame", np.int32),
        ("time_s", np.float64),
        # The crop's centre on the plate; NaN if the camera followed the worm by an unknown path.
        ("x", np.float32),
        ("y", np.float32),
        # The direction in the frame that points up in the crop, in radians from +x towards +y.
        ("angle", np.float32),
        # The crop's side and the animal's usual length. All lengths are in the tracks' own unit.
        ("side", np.float32),
        ("length", np.float32),
        # Whether a midline said where the head is. If not, `angle` is along the principal axis.
        ("head_up", np.bool_),
        ("coiled", np.bool_),
    ]
)
"""One worm in one frame."""

FILL = 0.85
"""The fraction of a crop's side that a typical worm of the recording spans when straight."""

MAX_TURN = np.pi / 3
"""Between frames, an axis that turns further than this may have lost its head end."""

_MIN_FILL, _MAX_FILL = 0.55, 0.92
_USUAL_WIDTH = 0.075 * np.sqrt(np.sin(np.linspace(0.05, np.pi - 0.05, POINTS)))
_MAX_HEADING_GAP_S = 0.5


def rotate_180(images: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Rotate the `chosen` images by 180°, in place, and return all of them."""
    images[chosen] = images[chosen, ::-1, ::-1]
    return images


@dataclass(frozen=True, eq=False)
class CropPlan:
    """The crops to cut from a recording, in order of frame.

    Attributes
    ----------
    rows
        (n,) records of type `CROP`. Their `x` and `y` still hold only the shift from the frame to
        the plate, and `angle` is NaN where the principal axis is to decide.
    centroid
        (n, 2) in the frame.
    body
        (n, 25, 3) x, y and half width along the midline; NaN without one.
    touching
        (n,) whether another worm touches this one.
    """

    rows: np.ndarray
    centroid: np.ndarray
    body: np.ndarray
    touching: np.ndarray


def heading_of(midline: np.ndarray) -> np.ndarray:
    """Return the mean direction, towards the head, of the segments of bodies (..., n, 2).

    Unlike a principal axis, it has a head end, and it turns smoothly through any coil.
    """
    steps = -np.diff(as_complex(midline))
    bends = np.angle(steps[..., 1:] * steps[..., :-1].conj())
    return wrapped(np.angle(steps[..., 0]) + bends.cumsum(axis=-1).sum(axis=-1) / steps.shape[-1])


def wrapped(angle: np.ndarray, period: float = 2 * np.pi) -> np.ndarray:
    """Return the angles brought within half a period of zero."""
    return (angle + period / 2) % period - period / 2


def plan_crops(tracking: Tracking, *, head_up: bool, need_midline: bool = False) -> CropPlan:
    """Plan a crop for every frame in which a whole worm can be separated from its neighbours."""
    typical = tracking.scene.worm_length_px if tracking.scene else np.nan
    sized = [(track, _length(track, typical)) for track in tracking.tracks]
    sized = [(track, length) for track, length in sized if length > 0]
    if not sized:
        return CropPlan(
            np.empty(0, CROP), np.empty((0, 2)), np.empty((0, 25, 3)), np.empty(0, bool)
        )
    usual = np.median(np.repeat([each[1] for each in sized], [len(each[0]) for each in sized]))
    parts = []
    for track, length in sized:
        touching, has_midline = track.flags & Flag.TOUCHING > 0, track.has_midline
        centroid = np.where(np.isnan(track.centroid), track.midline.mean(axis=1), track.centroid)
        kept = (track.flags & (Flag.NOT_SEEN | Flag.AT_EDGE) == 0) & ~np.isnan(centroid[:, 0])
        kept &= has_midline if need_midline else has_midline | ~touching
        rows = np.zeros(len(track), CROP)
        rows["track"], rows["frame"], rows["time_s"] = track.id, track.frame, track.time_s
        # One scale for the recording keeps relative size, within limits that keep the pose visible.
        rows["length"] = length
        side = np.clip(usual / FILL, length / _MAX_FILL, length / _MIN_FILL)
        rows["side"] = np.fmax(side, 1.02 * lengths(track.midline))
        rows["angle"] = _interpolated_heading(track) if head_up else np.nan
        rows["head_up"], rows["coiled"] = ~np.isnan(rows["angle"]), track.flags & Flag.COILED > 0
        if tracking.view_offset is not None and track.space == "image":
            rows["x"], rows["y"] = tracking.view_offset[track.frame].T
        half = np.where(np.isnan(track.width), length * _USUAL_WIDTH, track.width) / 2
        body = np.dstack([track.midline[:, ::2], half[:, ::2]]).astype(np.float32)
        parts.append((rows[kept], centroid[kept].astype(np.float32), body[kept], touching[kept]))
    rows, *others = map(np.concatenate, zip(*parts, strict=True))
    if not tracking.position_known:
        rows["x"] = rows["y"] = np.nan
    order = np.argsort(rows["frame"], kind="stable")
    return CropPlan(rows[order], *(each[order] for each in others))


def _length(track: Track, typical: float) -> float:
    if track.has_midline.any():
        return float(np.median(lengths(track.midline[track.has_midline])))
    alone = track.flags & (Flag.TOUCHING | Flag.AT_EDGE) == 0
    perimeter = track.silhouette[alone, SILHOUETTE_MEASURES.index("perimeter")]
    perimeter = perimeter[~np.isnan(perimeter)]
    # A coil hides part of its outline, so the longer outlines are the true ones.
    return float(np.percentile(perimeter, 75)) / 2 if len(perimeter) else typical


def _interpolated_heading(track: Track) -> np.ndarray:
    """Return the heading where the head is known, interpolated across short gaps."""
    heading = np.where(track.head_confidence <= 0.5, np.nan, heading_of(track.midline))
    known = np.flatnonzero(~np.isnan(heading))
    if len(known) < 2:
        return heading
    gap = np.flatnonzero(np.isnan(heading))
    gap = gap[(gap > known[0]) & (gap < known[-1])]
    index = np.searchsorted(known, gap)
    before, after = known[index - 1], known[index]
    turn = wrapped(heading[after] - heading[before])
    gap_s = track.time_s[after] - track.time_s[before]
    short = (gap_s <= _MAX_HEADING_GAP_S) & (abs(turn) < MAX_TURN)
    heading[gap[short]] = (heading[before] + turn * (gap - before) / (after - before))[short]
    return heading


def in_crop(points: np.ndarray, centre: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Return `points` (n, m, 2) about each crop's `centre`, rotated so that `angle` is up."""
    turned = (as_complex(points) - as_complex(centre)[:, None]) * -1j * np.exp(-1j * angle)[:, None]
    return np.stack([turned.real, turned.imag], axis=-1)
