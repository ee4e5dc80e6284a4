"""Which pieces of track are worms, and which are debris."""

from collections.abc import Callable, Iterator
from enum import Enum

import numpy as np

from undula.model.track import Flag
from undula.posture.angles import as_complex
from undula.tracking.arrays import middle
from undula.tracking.chains import Graph
from undula.tracking.detection.likeness import Shapes
from undula.tracking.liveliness import (
    LEAST_FRAMES,
    few_of,
    flexing,
    leaves_its_ground,
    travel,
    travels,
    writhes,
)
from undula.tracking.pieces import Draft, Piece
from undula.tracking.prospects import CALM, Prospects
from undula.tracking.stream import Sightings
from undula.tracking.untangling.anchors import SHORTEST_MIDLINE_PX, Anchors

# The least change of posture, in body lengths, that is a sign of life in traces and in fits.
_FLEXING_TRACED, _FLEXING_FITTED = 0.025, 0.04
# A body that was only ever fitted, and for fewer frames, is most likely a phantom in a crowd.
_LEAST_FITTED = 20


class Verdict(Enum):
    """What a piece is."""

    WORM = "a worm"
    UNLIKE = "unlike the worms in size, shape or contrast"
    LIFELESS = "somewhat like a worm, but too little to count without moving"


class _Look(Enum):
    """How much a piece looks like a worm, which decides whether it must show a sign of life."""

    UNLIKE, DOUBTFUL, POSSIBLE, CONVINCING = range(4)

    def verdict(self, lives: Callable[[], bool]) -> Verdict:
        """Apply the one rule: a worm looks just like the others, or somewhat and is alive."""
        if self is _Look.CONVINCING or (self is _Look.POSSIBLE and lives()):
            return Verdict.WORM
        return Verdict.UNLIKE if self is _Look.UNLIKE else Verdict.LIFELESS


class Judge:
    """Tells worms from debris. The more an object moves, the less it must look like the others."""

    def __init__(
        self, sightings: Sightings, shapes: Shapes, prospects: Prospects, *, time_lapse: bool
    ) -> None:
        self._sightings, self._shapes, self._time_lapse = sightings, shapes, time_lapse
        self._frames = len(sightings.view_offset)
        # In a single image nothing can prove itself by moving, so less is asked.
        self._is_still = self._frames == 1
        self.least_fitted = min(_LEAST_FITTED, self._frames / 2)
        """A worm without anchors must be fitted for this many frames to count."""
        self._resemblance = shapes.resemblance(sightings.optics, crowded=self._is_still)
        self._tangle, self._over_clod = prospects.tangle, prospects.over_clod

    def dismiss(self, graph: Graph, anchors: Anchors) -> Iterator[tuple[np.ndarray, Verdict]]:
        """Yield the chains that meet no other and whose traces show them to be no worms.

        No fit could change that verdict, so they need no second look.
        """
        meeting = set(graph.chains_with(graph.beside(anchors.crowded)))
        for index in graph.chains_with(anchors.body >= 0):
            chain = graph.chains[index]
            traced = chain[anchors.body[chain] >= 0]
            if index in meeting or not _are_enough(traced, chain):
                continue
            if (verdict := self._by_traces(traced)) is not Verdict.WORM:
                yield chain, verdict

    def verdict(self, draft: Draft) -> Verdict:
        """Decide what one piece is: by its traces or, if those are few, by its fitted bodies."""
        traced = draft.blobs[draft.traced]
        verdict = self._by_traces(traced) if len(traced) else Verdict.UNLIKE
        if verdict is not Verdict.WORM and not _are_enough(traced, draft.blobs):
            verdict = self._look_of_bodies(draft).verdict(lambda: self._bodies_live(draft))
        return Verdict.LIFELESS if verdict is Verdict.WORM and self._is_artefact(draft) else verdict

    def _by_traces(self, traced: np.ndarray) -> Verdict:
        return self._look_of_traces(traced).verdict(lambda: self._traces_live(traced))

    def _look_of_traces(self, traced: np.ndarray) -> _Look:
        optics, shapes = self._sightings.optics, self._shapes
        alike = self._resemblance[traced].mean()
        # The calmer its surroundings, the less else a worm-like object could be.
        enough = np.interp(middle(shapes.roughness[traced]), (0.05, 0.11), (0.45, 0.6))
        # In time-lapse a fast worm is never seen twice in one place.
        lasts = self._time_lapse or len(traced) >= min(2, self._frames // 4)
        if alike > (0.2 if self._is_still else enough) and lasts and not optics.shapeless:
            return _Look.CONVINCING
        if (
            len(traced) >= LEAST_FRAMES
            and (shapes.likeness[traced] * np.maximum(shapes.apart[traced], 0.3)).mean() > 0.15
            and 0.3 < middle(shapes.length[traced]) / optics.length < 3
            and middle(shapes.contrast[traced]) > 0.3 * optics.contrast
        ):
            return _Look.POSSIBLE
        return _Look.DOUBTFUL if alike > 0.1 else _Look.UNLIKE

    def _traces_live(self, traced: np.ndarray) -> bool:
        # Among ragged surroundings a trace wavers by itself.
        wavering = _FLEXING_TRACED + 0.15 * middle(self._shapes.roughness[traced])
        some = self._sightings.blobs["trace"][few_of(traced)][..., :2]
        return travels(self._sightings, traced) or flexing(some) > wavering

    def _look_of_bodies(self, draft: Draft) -> _Look:
        optics, blobs = self._sightings.optics, draft.blobs
        area = middle(self._sightings.blobs["area"][blobs]) / optics.area
        if area < 0.4 or not 0.5 < middle(self._shapes.contrast[blobs]) / optics.contrast < 2.2:
            return _Look.UNLIKE
        if not _is_mostly(draft.posed):
            return _Look.POSSIBLE if area < 1.8 and self._is_calm(blobs) else _Look.DOUBTFUL
        if self._is_still:
            return _Look.CONVINCING
        away_from_debris = np.count_nonzero(~self._over_clod[blobs])
        if away_from_debris < self.least_fitted or not self._is_calm(blobs):
            return _Look.DOUBTFUL
        # A group is a tangle whatever it is made of, so more is asked of one of its members.
        enough = 0.8 if (draft.piece.track.flags & Flag.TOUCHING).any() else 0.5
        rests = self._tangle[blobs].mean() > enough and len(blobs) > self._frames / 2
        if rests and not self._is_wound(draft):
            fits_well = np.nanmedian(draft.piece.track.quality) > 0.9
            return _Look.CONVINCING if fits_well else _Look.DOUBTFUL
        return _Look.POSSIBLE

    def _bodies_live(self, draft: Draft) -> bool:
        sightings, blobs = self._sightings, draft.blobs
        if not _is_mostly(draft.posed):
            return travels(sightings, blobs) and travel(sightings, blobs) > 1
        track = draft.piece.track
        if self._is_wound(draft):
            return writhes(sightings, blobs[track.flags & Flag.TOUCHING == 0])
        rows = few_of(np.flatnonzero(draft.posed))
        if flexing(track.midline[rows]) <= _FLEXING_FITTED:
            return False
        if (track.flags & Flag.TOUCHING).any():
            # The silhouette of a group moves if any one of its members does.
            return leaves_its_ground(sightings, blobs[rows], track.midline[rows])
        return travels(sightings, blobs) or writhes(sightings, blobs)

    def _is_calm(self, blobs: np.ndarray) -> bool:
        return middle(self._shapes.roughness[blobs]) < CALM

    def _is_wound(self, draft: Draft) -> bool:
        """Say whether the body is mostly coiled without a hole: it can be wound into any clod."""
        solid = self._sightings.blobs["hole_area"][draft.blobs] == 0
        return _is_mostly((draft.piece.track.flags & Flag.COILED > 0) & solid)

    def _is_artefact(self, draft: Draft) -> bool:
        """Say whether it is a bubble, or fails to prove itself where no plain worm was seen."""
        sightings, blobs = self._sightings, draft.blobs
        if not sightings.optics.shapeless:
            return _is_bubble(draft.piece)
        # Something that merely moved must take a body or, if it is a speck, move by itself.
        if sightings.optics.length < SHORTEST_MIDLINE_PX:
            return not self._is_calm(blobs) or bool(sightings.view_offset.any())
        supple = writhes(sightings, blobs) or _is_mostly(self._tangle[blobs])
        proven = supple and self._is_calm(blobs) and draft.posed.mean() >= 0.8
        return not proven or _is_bubble(draft.piece)


def _are_enough(traced: np.ndarray, blobs: np.ndarray) -> bool:
    return len(traced) >= 0.2 * len(blobs)


def _is_mostly(mask: np.ndarray) -> bool:
    return bool(2 * np.count_nonzero(mask) > len(mask))


def move_as_one(pieces: list[Piece]) -> bool:
    """Say whether several objects all take the same steps, as dust does under a moving camera."""
    lag = 5  # Over single frames, the noise of the centroids hides the agreement.
    frames = np.concatenate([np.empty(0, int), *(piece.track.frame[lag:] for piece in pieces)])
    shared = np.bincount(frames)[frames] > 1
    if not shared.any():
        return False
    paths = [as_complex(piece.track.centroid) for piece in pieces]
    steps = np.concatenate([path[lag:] - path[:-lag] for path in paths])
    together = np.zeros(frames.max() + 1, complex)
    np.add.at(together, frames[shared], steps[shared])
    return bool(abs(together).sum() > 0.93 * abs(steps[shared]).sum())


def _is_bubble(piece: Piece) -> bool:
    """Say whether the midline is nearly always as round as the rim of a bubble."""
    midlines = piece.track.midline[:: len(piece.blobs) // 20 + 1, ::2]
    centres = (midlines.min(axis=1, keepdims=True) + midlines.max(axis=1, keepdims=True)) / 2
    radii = np.linalg.norm(midlines - centres, axis=2)
    return bool(
        np.sum(radii.std(axis=1) < 0.06 * radii.mean(axis=1)) > 0.7 * np.sum(radii[:, 0] > 0)
    )
