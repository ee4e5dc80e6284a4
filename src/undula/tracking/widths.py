"""Correct widths, lengths and silhouettes for blur.

Blur, including that of coarse pixels, moves an outline outwards. But it only multiplies the Fourier
transform of the body's cross-section, so the transform's first zero stays at one cycle per body
width. The remaining variance of the cross-section gives the blur, which also shortens the midline
at the tips and in bends.
"""

import math

import numpy as np

from undula.model.array_store import record_use
from undula.model.track import POINTS, SILHOUETTE_MEASURES, Track
from undula.posture.polyline import lengths
from undula.tracking.detection.blobs import SLENDERNESS
from undula.tracking.fitting.bodies import learn_template
from undula.tracking.fitting.rendering import RING_STEP, RINGS
from undula.tracking.linking import LinkedBlobs
from undula.tracking.tracklets import Tracklet

# The midbody, among the points of a midline and among the nodes of a template.
_MIDBODY, _MIDBODY_NODES = slice(18, 31), slice(9, 16)
# Focus varies over a plate, so a worm with this many traces gets its own estimate. Shorter tracks
# use the median, which is taken over at least this many of the longest.
_ENOUGH_ROWS, _ENOUGH_TRACKS = 10, 30
_SAMPLED_ROWS = 24
# Below this fraction of its peak, a cross-section is mostly noise and the texture of the agar.
_FAINT = 0.1
# In pixels of a patch, and cycles per pixel. A body under two pixels wide leaves no zero.
_DISTANCES, _FREQUENCIES = np.arange(2 * RINGS) * RING_STEP, np.linspace(0, 0.55, 56)
# A body fades towards its sides, so it is a little wider than its first zero says.
_ROUNDNESS = 1.03
_MIN_FRACTION = 0.4
# With a blur of this many body widths, under 1 % of the transform is left around its zero.
_MAX_BLUR = 0.5
# A simulated midline loses this fraction of its length, times the squared ratio of blur to length.
_SHORTENING, _MAX_SHORTENING = 45, 0.07
# That ratio for a well-filmed worm, whose midline ends at its visible tips and is left as it is.
_SHARP = 0.015
_ROWS_PER_BATCH = 4096

_AREA, _BOX_WIDTH, _SOLIDITY, _HU = map(
    SILHOUETTE_MEASURES.index, ("area", "box_width", "solidity", "hu0")
)
# The Hu moments of a slender body are inversely proportional to these powers of its area.
_HU_POWERS = np.array([1, 2, 3, 3, 6, 4, 6])


def remove_blur(tracklets: list[Tracklet], linked: LinkedBlobs) -> None:
    """Undo, in place, what blur did to the widths, silhouettes and midlines of `tracklets`.

    If most worms are too thin or too blurred for their width to be told, what depends on it
    becomes NaN.
    """
    tracklets = sorted(tracklets, key=lambda tracklet: -tracklet.traced.sum())
    counts = np.array([tracklet.traced.sum() for tracklet in tracklets])
    outlines = np.array([_outline_width(tracklet.track) for tracklet in tracklets])
    if np.isnan(outlines).all():
        return
    measured = (counts >= _ENOUGH_ROWS) | (
        (counts > 0) & (np.arange(len(tracklets)) < _ENOUGH_TRACKS)
    )
    widths, blurs = np.full((2, len(tracklets)), np.nan)
    for index in np.flatnonzero(measured):
        widths[index], blurs[index] = _width_and_blur(tracklets[index], linked)
    if counts[blurs < _MAX_BLUR * widths].sum() <= counts[measured].sum() / 2:
        widths[:] = np.nan
    # Blur adds to the square of a width.
    added, blurs = (_own_or_usual(each, counts) for each in (outlines**2 - widths**2, blurs))
    # A worm without a midline is taken to be as wide as the others.
    outlines[np.isnan(outlines)] = np.nanmedian(outlines)
    fractions = np.sqrt(np.clip(1 - added / outlines**2, _MIN_FRACTION**2, 1))
    for tracklet, outline, fraction, blur in zip(
        tracklets, outlines, fractions, blurs, strict=True
    ):
        _narrow(tracklet.track, outline, fraction)
        if blur > 0 and tracklet.track.has_midline.any():
            _lengthen(tracklet.track, blur)


def _own_or_usual(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Use the median for worms that have no value, or too few rows for a reliable one."""
    known = ~np.isnan(values)
    usual = np.median(values[known]) if known.any() else math.nan
    return np.where(known & (counts >= _ENOUGH_ROWS), values, usual)


def _outline_width(track: Track) -> float:
    """Return the usual width of the midbody between its outlines; NaN without a midline."""
    widths = track.width[track.has_midline, _MIDBODY].mean(axis=1)
    return (float(np.median(widths)) if len(widths) else 0) or math.nan


def _usual_length(track: Track) -> float:
    rows = np.flatnonzero(track.has_midline)
    return float(np.median(lengths(track.midline[rows[:: len(rows) // _SAMPLED_ROWS + 1]])))


def _width_and_blur(tracklet: Tracklet, linked: LinkedBlobs) -> tuple[float, float]:
    """Return the midbody's width, and the standard deviation of the blur; NaN if not shown."""
    rows, step = np.flatnonzero(tracklet.traced), linked.params.patch_step
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    record_use(tracklet.track.midline)
    template = learn_template(linked, tracklet.blobs[rows], tracklet.track.midline[rows])
    section = np.pad(template[_MIDBODY_NODES, :RINGS].mean(axis=0), (0, RINGS))
    # The faint flank is continued as a Gaussian, since cutting it off would make a zero.
    last = np.flatnonzero(section >= _FAINT * section.max())[-1]
    if not section[last - 1] > section[last] > 0:
        return math.nan, math.nan
    beyond = _DISTANCES**2 - _DISTANCES[last] ** 2
    fall = section[last] / section[last - 1]
    section[last:] = section[last] * fall ** (beyond[last:] / -beyond[last - 1])
    width = step / _first_zero(section)
    body = 1 / SLENDERNESS * _usual_length(tracklet.track) if math.isnan(width) else width
    variance = np.trapezoid(section * (step * _DISTANCES) ** 2) / np.trapezoid(section)
    return _ROUNDNESS * width, math.sqrt(max(variance - body**2 / 12, 0))


def _first_zero(section: np.ndarray) -> float:
    """Return the frequency at which half a cross-section's transform first falls to zero."""
    transform = np.trapezoid(np.cos(2 * np.pi * np.outer(_FREQUENCIES, _DISTANCES)) * section)
    if not (first := int(np.argmax(transform < 0))):
        return math.nan
    return float(np.interp(0, transform[[first, first - 1]], _FREQUENCIES[[first, first - 1]]))


def _lengthen(track: Track, blur: float) -> None:
    """Extend both tips by the length that blur removed, and space the points evenly again."""
    lost = min(_SHORTENING * ((blur / _usual_length(track)) ** 2 - _SHARP**2), _MAX_SHORTENING)
    if lost <= 0:
        return
    positions = np.linspace(-lost / 2, 1 + lost / 2, POINTS) * (POINTS - 1)
    before = positions.astype(int).clip(0, POINTS - 2)
    ahead = positions - before
    for start in range(0, len(track), _ROWS_PER_BATCH):
        rows = slice(start, start + _ROWS_PER_BATCH)
        for values, fraction in (track.midline, ahead[:, None]), (track.width, ahead.clip(0, 1)):
            values[rows] = (
                values[rows, before] * (1 - fraction) + values[rows, before + 1] * fraction
            )


def _narrow(track: Track, outline: float, fraction: float) -> None:
    """Narrow a worm whose midbody is `fraction` of its `outline` width."""
    record_use(track.midline)
    relative = track.width / outline
    # Subtracting squares would leave the thin ends without width, so they get a power of equal
    # slope.
    thin = fraction * np.minimum(relative, 1) ** fraction**-2
    thick = np.sqrt(np.maximum(relative, 1) ** 2 - 1 + fraction**2)
    track.width[:] = outline * np.where(relative < 1, thin, thick)
    silhouette = track.silhouette
    # The hull is narrowed along its two long sides only.
    hull_fraction = np.maximum(1 - (1 - fraction) * outline / silhouette[:, _BOX_WIDTH], fraction)
    silhouette[:, _AREA] *= fraction
    silhouette[:, _BOX_WIDTH] *= hull_fraction
    silhouette[:, _SOLIDITY] *= fraction / hull_fraction
    silhouette[:, _HU:] /= fraction**_HU_POWERS
