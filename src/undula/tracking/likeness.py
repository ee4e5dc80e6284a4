"""How much a traced object looks like a nematode, whatever its size."""

from dataclasses import dataclass

import numpy as np

from undula.model.track import POINTS
from undula.posture.polyline import lengths
from undula.tracking.optics import Optics
from undula.tracking.tracing import SHADE, WIDTH

LARGEST_GROUP = 12
"""Worms are not separated in a heap of more than this many times a typical worm's area."""

TRUNK = slice(12, 37)
"""The middle half of a midline, where a worm's width hardly changes."""


def ramp(value: np.ndarray | float, none: float, full: float) -> np.ndarray:
    """Return 0 at `none` and beyond, rising evenly to 1 at `full`; NaN counts as 0."""
    return np.fmin(np.fmax((value - none) / (full - none), 0), 1)


@dataclass(frozen=True, eq=False)
class Shapes:
    """Summaries of traced blobs, (n,) each.

    Attributes
    ----------
    plain
        From 0 to 1: the object is one smooth, unbranched tube.
    likeness
        From 0 to 1: it is also as slender, tapered and set apart as a worm is.
    """

    length: np.ndarray
    width: np.ndarray
    plain: np.ndarray
    likeness: np.ndarray
    cues: dict[str, np.ndarray]


def thickness(blobs: np.ndarray) -> np.ndarray:
    """Return the width of each blob's limbs, from its area and perimeter: it may be tangled."""
    perimeter = blobs["silhouette"][:, 1] + np.sqrt(4 * np.pi * blobs["hole_area"])
    return 2.5 * blobs["area"] / perimeter


def could_be_worms(blobs: np.ndarray, optics: Optics) -> np.ndarray:
    """Say which blobs have the contrast, thickness and size of one or more tangled worms."""
    silhouette = blobs["silhouette"]
    lump = (silhouette[:, 4] > 0.9) & (silhouette[:, 2] < 2 * silhouette[:, 3])
    return (
        (abs(np.log(blobs["contrast"] / optics.contrast)) < 0.6)
        & (thickness(blobs) > 0.6 * optics.width)
        & (thickness(blobs) < 2.2 * optics.width)
        & (blobs["area"] > 0.45 * optics.area)
        & (blobs["area"] < LARGEST_GROUP * optics.area)
        & ~(lump & (blobs["hole_area"] == 0))
    )


def shapes_of(blobs: np.ndarray) -> Shapes:
    """Judge each of `blobs` by its trace."""
    trace = blobs["trace"]
    widths, shades = trace[..., WIDTH], trace[..., SHADE]
    length = lengths(trace[..., :2])
    width = np.sort(widths[:, TRUNK], axis=1)[:, 12] + 1e-6
    # Half a pixel of the outline's noise is a large share of a thin worm.
    slack = width + 1.5
    with np.errstate(invalid="ignore", divide="ignore"):
        covered = widths.mean(axis=1) * length / (blobs["area"] + blobs["hole_area"])
        bulge = (widths.max(axis=1) - width) / slack
        waist = (width - widths[:, TRUNK].min(axis=1)) / slack
        ink = widths * np.minimum(shades, shades[:, TRUNK].mean(axis=1, keepdims=True))
        trunk_ink = ink[:, TRUNK].mean(axis=1)
        ends = (ink[:, 2:6].mean(axis=1), ink[:, POINTS - 6 : POINTS - 2].mean(axis=1))
        cues = {
            "aspect": length / width,
            "covered": covered,
            "bulge": bulge,
            "waist": waist,
            "sharp_end": np.minimum(*ends) / trunk_ink,
            "blunt_end": np.maximum(*ends) / trunk_ink,
            "beside": blobs["beside"] / blobs["contrast"],
            "beyond": blobs["beyond"] / blobs["contrast"],
        }
    plain = ramp(covered, 0.75, 0.9) * ramp(bulge, 0.6, 0.3) * ramp(waist, 0.55, 0.3)
    likeness = (
        plain
        * ramp(cues["aspect"], 3.5, 6.5)
        * ramp(cues["aspect"], 32, 22)
        * ramp(cues["sharp_end"], 0.85, 0.6)
        * ramp(cues["blunt_end"], 1.3, 0.95)
        * ramp(cues["beside"], 0.3, 0.12)
        * ramp(cues["beyond"], 0.35, 0.15)
        * ~blobs["at_edge"]
    )
    return Shapes(length, width, plain, likeness, cues)


def resembles_worms(blobs: np.ndarray, optics: Optics) -> np.ndarray:
    """Return from 0 to 1 how much each blob is like the typical worm of its recording."""
    return resemblance(shapes_of(blobs), slice(None), blobs["contrast"], optics)


def resemblance(
    shapes: Shapes, which: np.ndarray | slice, contrast: np.ndarray, optics: Optics
) -> np.ndarray:
    """Return `resembles_worms` for blobs whose shapes are known."""
    return (
        shapes.likeness[which]
        * ramp(abs(np.log(shapes.length[which] / optics.length)), 0.7, 0.4)
        * ramp(abs(np.log(shapes.width[which] / optics.width)), 0.7, 0.4)
        * ramp(abs(np.log(contrast / optics.contrast)), 0.9, 0.5)
    )
