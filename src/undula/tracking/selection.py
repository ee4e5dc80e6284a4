"""Which pieces of track are worms, and which are debris."""

from enum import Enum

import numpy as np

from undula.tracking.anchors import SHORTEST_MIDLINE_PX
from undula.tracking.chains import Graph
from undula.tracking.likeness import Shapes, could_be_worms, silhouette_measure
from undula.tracking.liveliness import LEAST_FRAMES, travel, travels, writhes
from undula.tracking.orientation import either_way
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings

# The least change of posture, in body lengths, that is a sign of life.
_FLEXING = 0.03
_CALM = 0.15


class Verdict(Enum):
    """What a piece is."""

    WORM = "a worm"
    UNLIKE = "unlike the worms in size, shape or contrast"
    LIFELESS = "somewhat like a worm, but too little to count without moving"


def worth_fitting(sightings: Sightings, shapes: Shapes, graph: Graph) -> np.ndarray:
    """Say in which blobs to look for worms that were never seen lying plainly."""
    blobs, optics = sightings.blobs, sightings.optics
    worth = could_be_worms(blobs, shapes, optics)
    # A body fits nearly any lump or streak. What lies still must be an open tangle on calm agar.
    is_open = (silhouette_measure(blobs, "solidity") < 0.7) | (
        blobs["hole_area"] > 0.04 * blobs["area"]
    )
    convincing = (
        is_open & (shapes.plain < 0.5) & (blobs["roughness"] < _CALM) & (not optics.shapeless)
    )
    if len(sightings.view_offset) == 1:
        return worth
    for chain, merged, splits in zip(graph.chains, graph.merged, graph.splits, strict=True):
        if worth[chain].any() and convincing[chain].mean() < 0.5:
            calm = _middle(blobs["roughness"][chain]) < 1.5 * _CALM
            worth[chain] &= calm and (
                merged or splits or travels(sightings, chain) or writhes(sightings, chain)
            )
    return worth


class Judge:
    """Tells worms from debris. The more an object moves, the less it must look like the others."""

    def __init__(self, sightings: Sightings, shapes: Shapes) -> None:
        self._sightings, self._shapes = sightings, shapes
        # In a single image nothing can prove itself by moving, so less is asked.
        self._is_still = len(sightings.view_offset) == 1
        self._resemblance = shapes.resemblance(sightings.optics)

    def verdict(self, piece: Piece) -> Verdict:
        """Decide what one piece is."""
        sightings, optics, blobs = self._sightings, self._sightings.optics, piece.blobs
        if (
            optics.shapeless
            and optics.length >= SHORTEST_MIDLINE_PX
            and not writhes(sightings, blobs)
        ):
            return Verdict.LIFELESS
        if piece.traced.any() and (verdict := self._by_traces(piece)) is Verdict.WORM:
            return verdict
        if piece.traced.sum() >= min(0.2 * len(blobs), 10):
            return verdict
        records = sightings.blobs[blobs[:: len(blobs) // 100 + 1]]
        area, roughness = _middle(records["area"]) / optics.area, _middle(records["roughness"])
        if not 0.5 < _middle(records["contrast"]) / optics.contrast < 2.2 or area < 0.4:
            return Verdict.UNLIKE
        if piece.track.has_midline.mean() > 0.5:
            lively = travels(sightings, blobs) or writhes(sightings, blobs)
            flawless = np.nanmedian(piece.track.quality) > 0.93 and not optics.shapeless
            if self._is_still or (roughness < _CALM and (lively or flawless)):
                return Verdict.WORM
        elif (
            area < 1.8
            and roughness < _CALM
            and travels(sightings, blobs)
            and travel(sightings, blobs) > 1
        ):
            return Verdict.WORM
        return Verdict.LIFELESS

    def _by_traces(self, piece: Piece) -> Verdict:
        optics, shapes, traced = self._sightings.optics, self._shapes, piece.blobs[piece.traced]
        alike = self._resemblance[traced].mean()
        if (
            alike > (0.2 if self._is_still else 0.5)
            and not optics.shapeless
            and not _is_circle(piece)
        ):
            return Verdict.WORM
        possible = (
            len(traced) >= LEAST_FRAMES
            and (shapes.likeness[traced] * np.maximum(shapes.apart[traced], 0.3)).mean() > 0.15
            and 0.3 < _middle(shapes.length[traced]) / optics.length < 3
            and _middle(shapes.contrast[traced]) > 0.3 * optics.contrast
        )
        if possible and (travels(self._sightings, traced) or self._flexing(piece) > _FLEXING):
            return Verdict.WORM
        return Verdict.LIFELESS if alike > 0.1 else Verdict.UNLIKE

    def _flexing(self, piece: Piece) -> float:
        midlines = piece.track.midline[piece.traced]
        midlines = midlines[:: len(midlines) // 12 + 1, ::4]
        postures = midlines - midlines.mean(axis=1, keepdims=True)
        changes = np.sort(either_way(postures[:, None], postures), axis=None)
        return float(changes[int(0.75 * len(changes))]) / _middle(
            self._shapes.length[piece.blobs[piece.traced]]
        )


def _is_circle(piece: Piece) -> bool:
    """Say whether the first midline is as round as the rim of a bubble."""
    points = piece.track.midline[piece.traced.argmax()]
    radii = np.linalg.norm(points - (points.min(axis=0) + points.max(axis=0)) / 2, axis=1)
    return bool(radii.std() < 0.05 * radii.mean())


def _middle(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])
