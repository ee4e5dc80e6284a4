"""Worms from formulas, whose every property is known."""

from dataclasses import replace

import numpy as np

from undula.model.track import Track
from undula.model.tracking import Tracking


def crawler(time_s, *, id=0, length=1000.0, speed=200.0, start=(0, 0), sway=0.7, **fields):
    """A worm that slides along a meander of 0.65 lengths. `speed` may be an array of distances."""
    time_s = np.asarray(time_s, float)
    travel = speed * time_s if np.isscalar(speed) else speed
    arc = np.arange(travel.min() - length, travel.max() + length, length / 1000)
    course = np.exp(1j * sway * np.sin(2 * np.pi * arc / (0.65 * length)))
    path = np.cumsum(course) * length / 1000
    points = np.interp(travel[:, None] - np.linspace(-0.5, 0.5, 49) * length, arc, path)
    points += complex(*start) - np.interp(0, arc, path)
    midline = np.stack([points.real, points.imag], axis=-1).astype(np.float32)
    width = 0.08 * length * np.sin(np.linspace(0.1, np.pi - 0.1, 49))
    track = Track.blank(id, np.arange(len(time_s)), time_s)
    track.silhouette[:, :4] = 0.05 * length**2, 2.1 * length, 0.9 * length, 0.2 * length
    track.width[:] = width
    known = {"midline": midline, "centroid": midline.mean(axis=1), "unit": "um", "space": "plate"}
    return replace(track, **known | fields)


def seconds(duration_s, fps=25, start_s=0):
    return start_s + np.arange(round(duration_s * fps)) / fps


def without_midlines(track, rows=slice(None)):
    midline, width = track.midline.copy(), track.width.copy()
    midline[rows] = width[rows] = np.nan
    return replace(track, midline=midline, width=width)


def recording(*tracks, **fields):
    frames = max((len(track) for track in tracks), default=0)
    return Tracking(tracks=list(tracks), time_s=np.zeros(max(frames, 2)), **fields)
