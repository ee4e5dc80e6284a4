"""Widths and silhouettes as they would be without blur.

An outline lies further out the more the picture is blurred, and coarse pixels are a blur too. But
blur only multiplies the Fourier transform of the body's cross-section, so the first zero of that
transform stays where it is: at one cycle per body width.
"""

import math

import numpy as np

from undula.model.track import SILHOUETTE_MEASURES, Track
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

_AREA, _BOX_WIDTH, _SOLIDITY, _HU = map(
    SILHOUETTE_MEASURES.index, ("area", "box_width", "solidity", "hu0")
)
# The Hu moments of a slender body are inversely proportional to these powers of its area.
_HU_POWERS = np.array([1, 2, 3, 3, 6, 4, 6])


def remove_blur(pieces: list[Piece], sightings: Sightings) -> None:
    """Narrow the widths and silhouettes of `pieces`, in place, by what blur added to them.

    If most worms are too thin or too blurred for their width to be told, what depends on it
    becomes NaN.
    """
    pieces = sorted(pieces, key=lambda piece: -piece.traced.sum())
    counts = np.array([piece.traced.sum() for piece in pieces])
    outlines = np.array([_outline_width(piece.track) for piece in pieces])
    measured = (counts >= _ENOUGH_ROWS) | ((counts > 0) & (np.arange(len(pieces)) < _ENOUGH_TRACKS))
    # Blur adds to the square of a width.
    blur = np.full(len(pieces), np.nan)
    for index in np.flatnonzero(measured):
        blur[index] = outlines[index] ** 2 - _body_width(pieces[index], sightings) ** 2
    resolved = ~np.isnan(blur)
    if counts[resolved].sum() > counts[measured].sum() / 2:
        blur = np.where(resolved & (counts >= _ENOUGH_ROWS), blur, np.nanmedian(blur))
    else:
        blur[:] = np.nan
    # A worm without a midline is taken to be as wide as the others.
    if not np.isnan(outlines).all():
        outlines[np.isnan(outlines)] = np.nanmedian(outlines)
        shares = np.sqrt(np.clip(1 - blur / outlines**2, _LEAST_SHARE**2, 1))
        for piece, outline, share in zip(pieces, outlines, shares, strict=True):
            _narrow(piece.track, outline, share)


def _outline_width(track: Track) -> float:
    """Return the usual width of the midbody between its outlines; NaN without a midline."""
    widths = track.width[track.has_midline, _MIDBODY].mean(axis=1)
    return (float(np.median(widths)) if len(widths) else 0) or math.nan


def _body_width(piece: Piece, sightings: Sightings) -> float:
    """Return the midbody's width by the first zero of its transform; NaN if there is none."""
    rows = np.flatnonzero(piece.traced)
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    look = learn_look(sightings, piece.blobs[rows], piece.track.midline[rows])
    section = np.pad(look[_MIDBODY_NODES, :RINGS].mean(axis=0), (0, RINGS))
    # The faint flank is continued as a Gaussian, since cutting it off would make a zero.
    last = np.flatnonzero(section >= _FAINT * section.max())[-1]
    if not section[last - 1] > section[last] > 0:
        return math.nan
    beyond = _DISTANCES**2 - _DISTANCES[last] ** 2
    fall = section[last] / section[last - 1]
    section[last:] = section[last] * fall ** (beyond[last:] / -beyond[last - 1])
    transform = np.trapezoid(np.cos(2 * np.pi * np.outer(_FREQUENCIES, _DISTANCES)) * section)
    first = int(np.argmax(transform < 0))
    if not first:
        return math.nan
    zero = np.interp(0, transform[[first, first - 1]], _FREQUENCIES[[first, first - 1]])
    return float(_ROUNDNESS * sightings.optics.patch_step / zero)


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
