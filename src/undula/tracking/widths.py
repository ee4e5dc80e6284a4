"""Widths, lengths and silhouettes as they would be without blur.

An outline lies further out the more the picture is blurred, and coarse pixels are a blur too. But
blur only multiplies the Fourier transform of the body's cross-section, so the first zero of that
transform stays where it is: at one cycle per body width. What the cross-section spreads beyond
such a body is the blur, which also hides the tips and cuts the bends short.
"""

import math

import numpy as np

from undula.model.track import POINTS, SILHOUETTE_MEASURES, Track
from undula.posture.polyline import lengths
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings
from undula.tracking.untangling.bodies import learn_look
from undula.tracking.untangling.rendering import RING_STEP, RINGS

# The midbody, among the points of a midline and among the nodes of a look.
_MIDBODY, _MIDBODY_NODES = slice(18, 31), slice(9, 16)
# Focus varies over a plate, so a worm that was traced this often gets an estimate of its own.
# Shorter tracks share one, to which at least so many of the longest contribute.
_ENOUGH_ROWS, _ENOUGH_TRACKS = 10, 30
_SAMPLED_ROWS = 24
# Below this share of its peak, a cross-section is mostly noise and marks on the agar.
_FAINT = 0.1
# In pixels of a patch, and cycles per pixel. A body under two pixels wide leaves no zero.
_DISTANCES, _FREQUENCIES = np.arange(2 * RINGS) * RING_STEP, np.linspace(0, 0.55, 56)
# A body fades towards its sides, so it is a little wider than its first zero says.
_ROUNDNESS = 1.03
_LEAST_SHARE = 0.4
# With a blur of this many body widths, under 1 % of the transform is left around its zero.
_MOST_BLUR = 0.5
# The usual width of a worm, in its lengths. It stands in where blur hides the true one.
_SLENDERNESS = 1 / 13
# A simulated midline loses this share of its length, times the squared ratio of blur to length.
_SHORTENING, _MOST_SHORTENING = 45, 0.07
# That ratio for a well-filmed worm, whose midline ends at its visible tips and is left as it is.
_SHARP = 0.015
_ROWS_AT_ONCE = 4096

_AREA, _BOX_WIDTH, _SOLIDITY, _HU = map(
    SILHOUETTE_MEASURES.index, ("area", "box_width", "solidity", "hu0")
)
# The Hu moments of a slender body are inversely proportional to these powers of its area.
_HU_POWERS = np.array([1, 2, 3, 3, 6, 4, 6])


def remove_blur(pieces: list[Piece], sightings: Sightings) -> None:
    """Undo, in place, what blur did to the widths, silhouettes and midlines of `pieces`.

    If most worms are too thin or too blurred for their width to be told, what depends on it
    becomes NaN.
    """
    pieces = sorted(pieces, key=lambda piece: -piece.traced.sum())
    counts = np.array([piece.traced.sum() for piece in pieces])
    outlines = np.array([_outline_width(piece.track) for piece in pieces])
    if np.isnan(outlines).all():
        return
    measured = (counts >= _ENOUGH_ROWS) | ((counts > 0) & (np.arange(len(pieces)) < _ENOUGH_TRACKS))
    widths, blurs = np.full((2, len(pieces)), np.nan)
    for index in np.flatnonzero(measured):
        widths[index], blurs[index] = _width_and_blur(pieces[index], sightings)
    if counts[blurs < _MOST_BLUR * widths].sum() <= counts[measured].sum() / 2:
        widths[:] = np.nan
    # Blur adds to the square of a width.
    added, blurs = (_own_or_usual(each, counts) for each in (outlines**2 - widths**2, blurs))
    # A worm without a midline is taken to be as wide as the others.
    outlines[np.isnan(outlines)] = np.nanmedian(outlines)
    shares = np.sqrt(np.clip(1 - added / outlines**2, _LEAST_SHARE**2, 1))
    for piece, outline, share, blur in zip(pieces, outlines, shares, blurs, strict=True):
        _narrow(piece.track, outline, share)
        if blur > 0 and piece.track.has_midline.any():
            _lengthen(piece.track, blur)


def _own_or_usual(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Give the median to worms that have no value, or too few rows to trust theirs."""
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


def _width_and_blur(piece: Piece, sightings: Sightings) -> tuple[float, float]:
    """Return the midbody's width, and the standard deviation of the blur; NaN if not shown."""
    rows, step = np.flatnonzero(piece.traced), sightings.optics.patch_step
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    look = learn_look(sightings, piece.blobs[rows], piece.track.midline[rows])
    section = np.pad(look[_MIDBODY_NODES, :RINGS].mean(axis=0), (0, RINGS))
    # The faint flank is continued as a Gaussian, since cutting it off would make a zero.
    last = np.flatnonzero(section >= _FAINT * section.max())[-1]
    if not section[last - 1] > section[last] > 0:
        return math.nan, math.nan
    beyond = _DISTANCES**2 - _DISTANCES[last] ** 2
    fall = section[last] / section[last - 1]
    section[last:] = section[last] * fall ** (beyond[last:] / -beyond[last - 1])
    width = step / _first_zero(section)
    body = _SLENDERNESS * _usual_length(piece.track) if math.isnan(width) else width
    variance = np.trapezoid(section * (step * _DISTANCES) ** 2) / np.trapezoid(section)
    return _ROUNDNESS * width, math.sqrt(max(variance - body**2 / 12, 0))


def _first_zero(section: np.ndarray) -> float:
    """Return the frequency at which half a cross-section's transform first falls to zero."""
    transform = np.trapezoid(np.cos(2 * np.pi * np.outer(_FREQUENCIES, _DISTANCES)) * section)
    if not (first := int(np.argmax(transform < 0))):
        return math.nan
    return float(np.interp(0, transform[[first, first - 1]], _FREQUENCIES[[first, first - 1]]))


def _lengthen(track: Track, blur: float) -> None:
    """Draw out both tips by what the blur took, and space the points evenly again."""
    lost = min(_SHORTENING * ((blur / _usual_length(track)) ** 2 - _SHARP**2), _MOST_SHORTENING)
    if lost <= 0:
        return
    places = np.linspace(-lost / 2, 1 + lost / 2, POINTS) * (POINTS - 1)
    before = places.astype(int).clip(0, POINTS - 2)
    ahead = places - before
    for start in range(0, len(track), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for values, share in (track.midline, ahead[:, None]), (track.width, ahead.clip(0, 1)):
            values[rows] = values[rows, before] * (1 - share) + values[rows, before + 1] * share


def _narrow(track: Track, outline: float, share: float) -> None:
    """Narrow a worm whose midbody is `share` of its `outline` width."""
    relative = track.width / outline
    # Subtracting squares would leave nothing of the thin ends. A power of the same slope does.
    thin = share * np.minimum(relative, 1) ** share**-2
    thick = np.sqrt(np.maximum(relative, 1) ** 2 - 1 + share**2)
    track.width[:] = outline * np.where(relative < 1, thin, thick)
    silhouette = track.silhouette
    # The hull is narrowed along its two long sides only.
    hull_share = np.maximum(1 - (1 - share) * outline / silhouette[:, _BOX_WIDTH], share)
    silhouette[:, _AREA] *= share
    silhouette[:, _BOX_WIDTH] *= hull_share
    silhouette[:, _SOLIDITY] *= share / hull_share
    silhouette[:, _HU:] /= share**_HU_POWERS
