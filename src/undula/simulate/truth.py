"""The true tracks of a simulated recording, flagged from geometry alone."""

from dataclasses import replace

import numpy as np

from undula.model.track import SILHOUETTE_MEASURES, Flag, Track
from undula.posture.body import sides
from undula.posture.polyline import lengths
from undula.simulate.drawing import find_contacts
from undula.simulate.layout import dishes, field_of_view
from undula.simulate.optics import caption_corner
from undula.simulate.rig import Rig


def contact_gap_px(rig: Rig) -> float:
    """Return the smallest gap between two bodies that the image reliably shows."""
    return float(np.hypot(1, 1.5 * rig.blur_px))


def _flags(
    midline: np.ndarray, radius: np.ndarray, view_offset: np.ndarray | None, rig: Rig
) -> np.ndarray:
    gap = contact_gap_px(rig)
    margin = (radius.max(axis=1) + gap)[:, None, None]
    bounds = np.stack([midline.min(axis=2) - margin, midline.max(axis=2) + margin], axis=2)
    touching = np.zeros((*midline.shape[:2], 2), bool)
    find_contacts(midline, radius, bounds, gap, touching)
    x, y, reach = midline[..., 0], midline[..., 1], radius[:, None]
    outside = field_of_view(rig).outside(x, y)
    # A body in the outermost pixels cannot be told from one that goes on beyond them.
    hidden = outside + reach > -1
    if rig.clock:
        right, bottom = caption_corner(rig)
        hidden |= (x - reach < right) & (y - reach < bottom)
    if walls := list(dishes(rig).values()):
        for index, body in enumerate(midline):
            on_plate = body if view_offset is None else body + view_offset[:, None]
            beyond = walls[index % len(walls)].outside(on_plate[..., 0], on_plate[..., 1])
            hidden[index] |= beyond + radius[index] > -gap
    flags = np.zeros(midline.shape[:2], np.uint16)
    flags[touching[..., 0]] |= np.uint16(Flag.COILED)
    flags[touching[..., 1]] |= np.uint16(Flag.TOUCHING)
    flags[hidden.any(axis=-1)] |= np.uint16(Flag.AT_EDGE)
    flags[(outside > reach).all(axis=-1)] |= np.uint16(Flag.NOT_SEEN)
    return flags


def true_tracks(
    midline: np.ndarray,
    radius: np.ndarray,
    time_s: np.ndarray,
    view_offset: np.ndarray | None,
    rig: Rig,
) -> list[Track]:
    """Return a track for each of the bodies `midline` (W, T, 49, 2) and `radius` (W, 49)."""
    if not len(midline):
        return []
    tracks = []
    wells = list(dishes(rig)) if max(rig.wells) > 1 else [None]
    for index, flags in enumerate(_flags(midline, radius, view_offset, rig)):
        track = Track.blank(index, np.arange(len(time_s)), time_s)
        track.midline[:], track.width[:], track.flags[:] = midline[index], 2 * radius[index], flags
        track.centroid[:] = radius[index] / radius[index].sum() @ midline[index]
        track.quality[:] = track.head_confidence[:] = 1
        area = lengths(track.midline) * track.width[0].sum() / (radius.shape[1] - 1)
        perimeter = lengths(sides(track.midline, track.width)).sum(axis=-1)
        track.silhouette[:, SILHOUETTE_MEASURES.index("area")] = area
        track.silhouette[:, SILHOUETTE_MEASURES.index("perimeter")] = perimeter
        tracks.append(replace(track, well=wells[index % len(wells)]))
    return tracks
