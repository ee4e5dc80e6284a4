"""The track of a worm that was followed live, made afterwards as for any video."""

from contextlib import closing
from dataclasses import fields

import numpy as np

from undula.model.array_store import TemporaryBuffer
from undula.model.track import SILHOUETTE_MEASURES, Flag, Track
from undula.model.tracking import StepCount, Tracking
from undula.tracking.assembly import assemble
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.optics import Optics
from undula.tracking.detection.patches import UNIT
from undula.tracking.detection.tracing import SHADE, WIDTH, X, Y
from undula.tracking.evidence import Evidence
from undula.tracking.head_cues import movement_odds, movements
from undula.tracking.orientation import follow_one_end
from undula.tracking.stream import Sightings

RECORD_MEANING = {
    "revision": 1,
    "silhouette": list(SILHOUETTE_MEASURES),
    "trace": {"x": X, "y": Y, "width": WIDTH, "shade": SHADE},
    "patch_unit": UNIT,
    "flags": {flag.name: flag.value for flag in Flag},
    "optics": sorted(each.name for each in fields(Optics)),
}
"""What the type `BLOB` does not say about stored sightings. A run's file keeps both.

Raise the revision if a field's unit or definition changes, or the packing of patches.
"""

_UNMEASURED = Flag.NOT_SEEN | Flag.TOUCHING | Flag.STAGE_MOVING
# After a longer gap, a posture no longer says which end is which.
_LONGEST_GAP_S = 0.7


def can_assemble(record_type: np.dtype, meaning: dict) -> bool:
    """Return whether stored sightings are what this version takes them for."""
    # A flag or a field of the optics that was added since does no harm.
    flags, optics = meaning.get("flags", {}), meaning.get("optics", [])
    added = {name: RECORD_MEANING[name] for name in ("flags", "optics")}
    return (
        record_type == BLOB
        and meaning | added == RECORD_MEANING
        and set(optics) <= {each.name for each in fields(Optics)}
        and flags.items() <= {flag.name: flag.value for flag in Flag}.items()
    )


def assemble_followed(
    blobs: np.ndarray,
    patches: np.ndarray,
    flags: np.ndarray,
    *,
    origin: np.ndarray,
    time_s: np.ndarray,
    fps: float | None,
    optics: Optics,
    as_traced: bool = False,
) -> Tracking:
    """Check the midlines, fit those in coils and find the head, given a `Sighting` per frame.

    Parameters
    ----------
    blobs, patches, flags
        Those of every sighting, end to end.
    origin
        (N, 2) where each picture's origin lay on the plate, in pixels; NaN during moves.
    as_traced
        Keep the midlines as they are, and only find the head. It needs no patches.
    """
    frames = np.flatnonzero(flags & np.uint16(_UNMEASURED) == 0)
    blobs = blobs[frames]
    blobs["frame"] = frames
    blobs["patch_start"] = np.cumsum(blobs["patch_size"], dtype=np.int64) - blobs["patch_size"]
    whole = Track.blank(1, np.arange(len(flags)), time_s)
    whole.flags[:] = flags
    whole.flags[frames] = np.where(flags[frames] & Flag.AT_EDGE, Flag.AT_EDGE, Flag.POOR_FIT)
    whole.centroid[frames], whole.silhouette[frames] = blobs["centre"], blobs["silhouette"]
    if as_traced:
        whole.flags[frames] = flags[frames]
        _fill_as_traced(whole, blobs[flags[frames] == 0], fps)
    elif len(frames):
        for piece in _pieces(blobs, patches, origin, time_s, fps, optics):
            seen = piece.flags & Flag.NOT_SEEN == 0
            for field in fields(Track):
                if isinstance(values := getattr(piece, field.name), np.ndarray):
                    getattr(whole, field.name)[piece.frame[seen]] = values[seen]
    counts = [int(np.count_nonzero(flags & np.uint16(flag))) for flag in _UNMEASURED]
    not_seen, touching, moving = counts
    midlines = int(whole.has_midline.sum())
    return Tracking(
        tracks=[whole],
        time_s=time_s,
        view_offset=origin.astype(np.float32),
        scene=optics.scene(camera_moves=True, position_known=True),
        steps=[
            StepCount(
                "Frames with the stage at rest", len(flags) - moving, moving, "the stage moved"
            ),
            StepCount(
                "With the worm by itself", len(frames), not_seen + touching, "unseen or touching"
            ),
            StepCount(
                "With a midline",
                midlines,
                len(frames) - midlines,
                "at the edge, or no body fitted well",
            ),
        ],
    )


def _fill_as_traced(track: Track, blobs: np.ndarray, fps: float | None) -> None:
    """Enter the blobs' midlines, head first by how each unbroken stretch of them moves."""
    if not (len(blobs) and fps):
        return
    rows, traces = blobs["frame"], blobs["trace"].astype(float)
    turned = follow_one_end(traces[..., :2])[0]
    traces[turned] = traces[turned, ::-1]
    stretch = np.cumsum(np.diff(rows, prepend=rows[0]) > _LONGEST_GAP_S * fps)
    odds = movement_odds(movements(traces[..., :2], rows / fps, stretch))[stretch]
    traces[odds < 0] = traces[odds < 0, ::-1]
    track.midline[rows], track.width[rows] = traces[..., :2], traces[..., WIDTH]
    track.head_confidence[rows] = 1 / (1 + np.exp(-abs(odds)))


def _followed(evidence: Evidence) -> np.ndarray:
    """Return high log odds for everything: the follower has kept nothing but its worm."""
    return np.full(len(evidence.blobs), np.inf)


def _pieces(
    blobs: np.ndarray,
    patches: np.ndarray,
    origin: np.ndarray,
    time_s: np.ndarray,
    fps: float | None,
    optics: Optics,
) -> list[Track]:
    place, frames = np.arange(len(blobs)), blobs["frame"]
    linked = np.diff(frames) == 1
    source = np.where(np.r_[False, linked], place - 1, -1)
    heir = np.where(np.r_[linked, False], place + 1, -1)
    everywhere = np.arange(len(origin))
    offset = np.stack([np.interp(everywhere, frames, axis) for axis in origin[frames].T], axis=1)
    sightings = Sightings(
        blobs, source, heir, offset, len(offset), TemporaryBuffer(patches), optics
    )
    with closing(sightings.patches):
        return assemble(sightings, time_s, fps, judge=_followed)[0]
