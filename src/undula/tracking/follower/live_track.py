"""Build the track of a live run afterwards, with the same steps as for a video."""

from contextlib import closing
from dataclasses import fields

import numpy as np

from undula.model.array_store import TemporaryBuffer, array_fields
from undula.model.track import SILHOUETTE_MEASURES, Flag, Track
from undula.model.tracking import StepCount, Tracking
from undula.tracking.assembly import assemble
from undula.tracking.classification import Evidence
from undula.tracking.detection.blobs import BLOB, SHADE, WIDTH, X, Y
from undula.tracking.detection.cutouts import PATCH_UNIT, set_patch_starts
from undula.tracking.detection.params import DetectionParams
from undula.tracking.heads import movement_odds, movements
from undula.tracking.linking import LinkedBlobs
from undula.tracking.orientation import consistent_orientation

RECORD_MEANING = {
    "revision": 1,
    "silhouette": list(SILHOUETTE_MEASURES),
    "trace": {"x": X, "y": Y, "width": WIDTH, "shade": SHADE},
    "patch_unit": PATCH_UNIT,
    "flags": {flag.name: flag.value for flag in Flag},
    "optics": sorted(each.name for each in fields(DetectionParams)),
}
"""What the type `BLOB` does not say about stored records. A run's file keeps both.

Raise the revision if a field's unit or definition changes, or the packing of patches.
"""

_UNMEASURED = Flag.NOT_SEEN | Flag.TOUCHING | Flag.STAGE_MOVING
# After a longer gap, a posture no longer says which end is which.
_LONGEST_GAP_S = 0.7


def can_assemble(record_type: np.dtype, meaning: dict) -> bool:
    """Return whether stored records have the type and the meaning that this version expects."""
    # A flag or a field of the parameters that was added since does no harm.
    flags, params = meaning.get("flags", {}), meaning.get("optics", [])
    added = {name: RECORD_MEANING[name] for name in ("flags", "optics")}
    return (
        record_type == BLOB
        and meaning | added == RECORD_MEANING
        and set(params) <= {each.name for each in fields(DetectionParams)}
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
    params: DetectionParams,
    as_traced: bool = False,
) -> Tracking:
    """Check the midlines, fit those in coils and find the head, given an `Observation` per frame.

    Parameters
    ----------
    blobs, patches, flags
        Those of every observation, end to end.
    origin
        (N, 2) where each image's origin lay on the plate, in pixels; NaN during moves.
    as_traced
        Keep the midlines as they are, and only find the head. It needs no patches.
    """
    frames = np.flatnonzero(flags & np.uint16(_UNMEASURED) == 0)
    blobs = blobs[frames]
    blobs["frame"] = frames
    set_patch_starts(blobs)
    whole = Track.blank(1, np.arange(len(flags)), time_s)
    whole.flags[:] = flags
    whole.flags[frames] = np.where(flags[frames] & Flag.AT_EDGE, Flag.AT_EDGE, Flag.POOR_FIT)
    whole.centroid[frames], whole.silhouette[frames] = blobs["centre"], blobs["silhouette"]
    if as_traced:
        whole.flags[frames] = flags[frames]
        _fill_as_traced(whole, blobs[flags[frames] == 0], fps)
    elif len(frames):
        for track in _tracks(blobs, patches, origin, time_s, fps, params):
            seen = track.flags & Flag.NOT_SEEN == 0
            for name, values in array_fields(track).items():
                getattr(whole, name)[track.frame[seen]] = values[seen]
    counts = [int(np.count_nonzero(flags & np.uint16(flag))) for flag in _UNMEASURED]
    not_seen, touching, moving = counts
    midlines = int(whole.has_midline.sum())
    seen_alone, lost = len(frames), not_seen + touching
    no_midline = "at the edge, or no body fitted well"
    steps = [
        StepCount("Frames with the stage at rest", len(flags) - moving, moving, "the stage moved"),
        StepCount("With the worm by itself", seen_alone, lost, "unseen or touching"),
        StepCount("With a midline", midlines, seen_alone - midlines, no_midline),
    ]
    return Tracking(
        tracks=[whole],
        time_s=time_s,
        view_offset=origin.astype(np.float32),
        scene=params.scene(camera_moves=True, position_known=True),
        steps=steps,
    )


def _fill_as_traced(track: Track, blobs: np.ndarray, fps: float | None) -> None:
    """Fill in the traced midlines, with the head found from the movement of each unbroken run."""
    if not (len(blobs) and fps):
        return
    rows, traces = blobs["frame"], blobs["trace"].astype(float)
    turned = consistent_orientation(traces[..., :2])[0]
    traces[turned] = traces[turned, ::-1]
    stretch = np.cumsum(np.diff(rows, prepend=rows[0]) > _LONGEST_GAP_S * fps)
    odds = movement_odds(movements(traces[..., :2], rows / fps, stretch))[stretch]
    traces[odds < 0] = traces[odds < 0, ::-1]
    track.midline[rows], track.width[rows] = traces[..., :2], traces[..., WIDTH]
    track.head_confidence[rows] = 1 / (1 + np.exp(-abs(odds)))


def _accept_all(evidence: Evidence) -> np.ndarray:
    """Classify everything as a worm, since the follower has recorded nothing else."""
    return np.full(len(evidence.blobs), np.inf)


def _tracks(
    blobs: np.ndarray,
    patches: np.ndarray,
    origin: np.ndarray,
    time_s: np.ndarray,
    fps: float | None,
    params: DetectionParams,
) -> list[Track]:
    index, frames = np.arange(len(blobs)), blobs["frame"]
    adjacent = np.diff(frames) == 1
    predecessor = np.where(np.r_[False, adjacent], index - 1, -1)
    successor = np.where(np.r_[adjacent, False], index + 1, -1)
    everywhere = np.arange(len(origin))
    offset = np.stack([np.interp(everywhere, frames, axis) for axis in origin[frames].T], axis=1)
    linked = LinkedBlobs(
        blobs, predecessor, successor, offset, len(offset), TemporaryBuffer(patches), params
    )
    with closing(linked.patches):
        return assemble(linked, time_s, fps, classifier=_accept_all)[0]
