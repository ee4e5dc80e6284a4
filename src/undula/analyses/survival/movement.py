"""Whether the animal in one recording or well moves, in units of its own length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import scipy

from undula.model.track import SILHOUETTE_MEASURES, Flag, Track
from undula.model.tracking import Snapshot, Tracking
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths

State = Literal["moving", "still", "not found"]

STILL_BODY_LENGTHS = 0.04
"""An animal is still if no part of it shifts further than this during a recording."""
MIN_SECONDS = 2
"""An animal must be seen for so long to count as still."""

_MIN_FRAMES, _MAX_FRAMES = 3, 600
_SMOOTHING_S = 0.5
_INNER_POINTS = slice(3, -3, 3)  # the tips of a fitted midline jitter along the body
_MIN_LENGTH_FRACTION = 0.6  # of the longest animal; shorter ones are its progeny
# The search of snapshots: the length at which the network sees a worm best, its lowest score, the
# range of lengths relative to the animal's, and the shift that its rough midlines show for certain.
_SEARCH_LENGTH_PX, _MIN_SCORE, _LENGTH_RANGE, _CERTAIN_SHIFT = 55, 0.7, (0.7, 1.4), 0.25
_SAME_PLACE = 0.3  # in body lengths


@dataclass(frozen=True)
class Evidence:
    """What one recording shows of one animal.

    Attributes
    ----------
    movement
        The furthest that any part of it shifted, in body lengths.
    animals
        How many full-sized animals were tracked at once, in most frames.
    found_by
        ``tracks``, ``snapshots``, or empty.
    """

    state: State = "not found"
    movement: float = math.nan
    seen_s: float = math.nan
    length_px: float = math.nan
    animals: int = 0
    found_by: str = ""


def tracked_evidence(tracking: Tracking, tracks: Sequence[Track]) -> Evidence:
    """Return what the `tracks` of one well, or of the whole recording, show."""
    tracks = [track for track in tracks if np.isfinite(track.centroid[:, 0]).sum() >= _MIN_FRAMES]
    sizes = np.array([_length(track, tracking) for track in tracks])
    if not np.isfinite(sizes).any():
        return Evidence()
    length = float(np.nanmax(sizes))
    tracks = [
        t for t, size in zip(tracks, sizes, strict=True) if size >= _MIN_LENGTH_FRACTION * length
    ]
    frame_s = float(np.median(np.diff(tracking.time_s)))
    offset = tracking.view_offset if tracking.position_known else None
    movement = max(_largest_shift(track, offset, frame_s) for track in tracks) / length
    frames = np.concatenate([track.frame[np.isfinite(track.centroid[:, 0])] for track in tracks])
    at_once = np.unique(frames, return_counts=True)[1]
    seen_s = len(at_once) * frame_s
    state: State = "moving" if movement > STILL_BODY_LENGTHS else "still"
    if state == "still" and seen_s < MIN_SECONDS - frame_s / 2:
        state = "not found"
    return Evidence(state, movement, seen_s, length, int(np.median(at_once)), "tracks")


def _length(track: Track, tracking: Tracking) -> float:
    """Return the length of the midline, or a rougher one for an animal that has none."""
    if track.has_midline.any():
        return float(np.median(lengths(track.midline[track.has_midline][:_MAX_FRAMES])))
    boxes = track.silhouette[:, SILHOUETTE_MEASURES.index("box_length")]
    if np.isfinite(boxes).any():
        return float(np.nanmedian(boxes))
    return tracking.scene.worm_length_px if tracking.scene else math.nan


def _largest_shift(track: Track, view_offset: np.ndarray | None, frame_s: float) -> float:
    """Return how far any part of the body got from where it usually lay."""
    is_seen = np.isfinite(track.centroid[:, 0]) & (track.flags & Flag.STAGE_MOVING == 0)
    has_midlines = 2 * track.has_midline.sum() >= is_seen.sum()
    rows = np.flatnonzero(track.has_midline & is_seen if has_midlines else is_seen)
    stride = len(rows) // _MAX_FRAMES + 1
    rows = rows[::stride]
    body = as_complex(
        (track.midline[rows] if has_midlines else track.centroid[rows, None]).astype(float)
    )
    if view_offset is not None:
        body = body + as_complex(view_offset[track.frame[rows]].astype(float))[:, None]
        body = body[np.isfinite(body[:, 0])]
    if len(body) < _MIN_FRAMES:
        return 0.0
    # A running median removes single bad fits. It spans the same time at any frame rate.
    window = max(_MIN_FRAMES, round(np.nan_to_num(_SMOOTHING_S / (frame_s * stride))) | 1)
    shifts = [
        scipy.ndimage.median_filter(_distances(body, reference), window, mode="mirror").max()
        for reference in body[np.linspace(0, len(body) - 1, 5).astype(int)]
    ]
    return float(np.median(shifts))


def _distances(bodies: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return for each of (n, points) bodies how far it strays from a reference, as x + iy.

    The distance is to the nearest part of the reference, so it does not matter which end was taken
    for the head.
    """
    if len(reference) == 1:
        return np.abs(bodies - reference)[:, 0]
    starts, steps = reference[:-1], np.diff(reference)
    relative = bodies[:, _INNER_POINTS, None] - starts
    along = (relative * steps.conj()).real / np.maximum(np.abs(steps) ** 2, 1e-12)
    return np.abs(relative - along.clip(0, 1) * steps).min(axis=2).max(axis=1)


def snapshot_evidence(
    tracking: Tracking,
    lengths_px: dict[str, float],
    excluded_areas: Sequence[np.ndarray],
    excluded_places: np.ndarray,
) -> dict[str, Evidence]:
    """Search a recording's snapshots for untracked animals, given their lengths by well.

    The tracker rejects a doubtful object that never moves, so it can miss a dead animal. Here the
    animal is known to have been in this well, and its size is known, so less evidence is needed.
    Nothing counts that a person has excluded: by an outline, or by its places in the image.
    """
    typical = float(np.median([*lengths_px.values()]))
    searches = []
    for snapshot in tracking.snapshots:
        offset = 0 if tracking.view_offset is None else tracking.view_offset[snapshot.frame]
        searches.append(
            [
                (centre, length)
                for centre, length in _worms_in(snapshot, typical)
                if not any(_is_inside(np.add(centre, offset).tolist(), a) for a in excluded_areas)
                and not (np.hypot(*(excluded_places - centre).T) < _SAME_PLACE * length).any()
            ]
        )
    outlines = {well.name: well.outline for well in tracking.wells}
    found = {}
    for well, length in lengths_px.items():
        centres = []
        for worms in searches:
            for centre, own_length in worms:
                is_inside = well not in outlines or _is_inside(centre, outlines[well])
                if is_inside and _LENGTH_RANGE[0] < own_length / length < _LENGTH_RANGE[1]:
                    centres.append(centre)
                    break
        if len(centres) > 1:
            shift = float(scipy.spatial.distance.pdist(centres).max()) / length
            state: State = "moving" if shift > _CERTAIN_SHIFT else "still"
            found[well] = Evidence(state, shift, animals=1, found_by="snapshots")
    return found


def _is_inside(point: list[float], outline: np.ndarray) -> bool:
    return cv2.pointPolygonTest(outline.astype(np.float32), point, False) > 0


def _worms_in(snapshot: Snapshot, length_px: float) -> list[tuple[list[float], float]]:
    """Return the centre and the length of each likely worm in the frame, the likeliest first."""
    # Loading the tracker is slow, and tables never need it.
    from undula.tracking.detection.background import Pyramid
    from undula.tracking.detection.size_search import detect_worms

    image = cv2.imdecode(np.frombuffer(snapshot.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert image is not None
    zoom = min(_SEARCH_LENGTH_PX / (length_px * snapshot.scale), 1)
    pyramid = Pyramid(cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
    found: list[tuple[float, list[float], float]] = []
    for strongest in (False, True):
        worms = detect_worms(pyramid, 1, None, strongest=strongest)
        worms = worms.only(worms.score > _MIN_SCORE).enlarged(1 / (zoom * snapshot.scale))
        found += zip(worms.score, worms.midline.mean(axis=1).tolist(), worms.length, strict=True)
    return [(centre, length) for _, centre, length in sorted(found, reverse=True)]
