"""Anchors and passages strung together into pieces of track, each certainly of one animal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undula.model.array_store import ArrayStore
from undula.model.track import POINTS, Flag, Track
from undula.posture.kernel import kernel
from undula.posture.polyline import arc_length, resample
from undula.tracking.arrays import runs_of
from undula.tracking.chains import Graph
from undula.tracking.detection.tracing import WIDTH
from undula.tracking.stream import Sightings
from undula.tracking.untangling.anchors import Anchors
from undula.tracking.untangling.passages import Passage

Part = Passage | np.ndarray
"""A passage, or the blobs of successive anchors."""


@dataclass(frozen=True, eq=False)
class Piece:
    """A track without times, and for each row its blob (-1 if unseen) and whether it was traced."""

    track: Track
    blobs: np.ndarray
    traced: np.ndarray
    meets: tuple[bool, bool]

    def put_in(self, store: ArrayStore) -> "Piece":
        """Return the same piece with its arrays in `store`."""
        return replace(store.put_fields(self), track=store.put_fields(self.track))


class Draft:
    """A piece whose track is made only when it is needed: most are judged to be debris without.

    Attributes
    ----------
    blobs, traced, posed
        For each row: its blob, whether that was traced, and whether it has any midline.
    """

    def __init__(
        self, parts: list[Part], sightings: Sightings, anchors: Anchors, in_groups: np.ndarray
    ) -> None:
        self._sightings, self._anchors, self._in_groups = sightings, anchors, in_groups
        rows = [part.blobs if isinstance(part, Passage) else part for part in parts]
        self.blobs = np.concatenate(rows)
        self.traced = anchors.body[self.blobs] >= 0
        self._passages = [part for part in parts if isinstance(part, Passage)]
        self.posed = self.traced.copy()
        if self._passages:
            self.posed[~self.traced] = ~np.isnan(self._of_passages("misfits"))

    @property
    def is_fitted(self) -> bool:
        """Whether any of its midlines was fitted rather than traced."""
        return bool((self.posed & ~self.traced).any())

    @property
    def is_touching(self) -> bool:
        """Whether it shares a blob with another worm."""
        return any(passage.crowded.any() for passage in self._passages)

    @property
    def misfit(self) -> float:
        """The mean share of the worm's image that its midlines leave unexplained; NaN if none."""
        traced = self._anchors.misfit[self.blobs[self.traced]]
        misfits = np.concatenate([traced, *(passage.misfits for passage in self._passages)])
        return float(np.nanmean(misfits)) if self.posed.any() else np.nan

    def _of_passages(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(passage, name) for passage in self._passages])

    @cached_property
    def piece(self) -> Piece:
        """The piece itself."""
        records, blobs, traced = self._sightings.blobs, self.blobs, self.traced
        frames = records["frame"][blobs].astype(np.int64)
        track = Track.blank(0, frames, np.full(len(blobs), np.nan))
        track.centroid[:] = records["centre"][blobs]
        track.silhouette[:] = records["silhouette"][blobs]
        traces = records["trace"][blobs[traced]]
        track.midline[traced], track.width[traced] = traces[..., :2], traces[..., WIDTH]
        track.quality[traced] = 1 - self._anchors.misfit[blobs[traced]]
        if self._passages:
            self._fill_passages(track, np.flatnonzero(~traced))
        return Piece(track, blobs, traced, (self._in_groups[blobs[0]], self._in_groups[blobs[-1]]))

    def without_fits(self) -> Piece:
        """Return the piece with only its traced midlines."""
        track, fitted = self.piece.track, self.posed & ~self.traced
        track.midline[fitted] = track.width[fitted] = track.quality[fitted] = np.nan
        track.flags[fitted] |= int(Flag.POOR_FIT)
        return self.piece

    def _fill_passages(self, track: Track, rows: np.ndarray) -> None:
        records, optics = self._sightings.blobs, self._sightings.optics
        blobs, fitted = self.blobs[rows], self.posed[rows]
        at_edge = records["at_edge"][blobs] & ~fitted
        if at_edge.any():
            # The last of a worm that is going out of sight has too little shape to show that it is.
            run, shrunk = np.cumsum(self.posed)[rows], records["area"][blobs] < 0.7 * optics.area
            at_edge |= np.isin(run, run[at_edge]) & shrunk & ~fitted
        crowded = self._anchors.crowded[blobs] | self._of_passages("crowded")
        coiled = ~crowded & ~at_edge & (records["hole_area"][blobs] > 0)
        if fitted.any():
            poses, posed = self._of_passages("poses")[fitted], rows[fitted]
            bodies = np.arange(len(self._passages)).repeat([len(p.blobs) for p in self._passages])
            widths = np.array([p.body.widths for p in self._passages], float)[bodies[fitted]]
            track.midline[posed], track.width[posed] = _smooth_midlines(poses), widths
            track.quality[posed] = 1 - self._of_passages("misfits")[fitted]
            coiled[fitted] = _touches_itself(poses, widths)
        if crowded.any():
            # The silhouette of a group is no measure of one worm.
            shared, weights = rows[crowded], track.width[rows[crowded], :, None]
            track.silhouette[shared] = np.nan
            track.centroid[shared] = (track.midline[shared] * weights).sum(1) / weights.sum(1)
        unexplained = Flag.POOR_FIT if optics.has_midlines else Flag.TOO_SMALL
        track.flags[rows] = (
            coiled * int(Flag.COILED)
            + crowded * int(Flag.TOUCHING)
            + at_edge * int(Flag.AT_EDGE)
            + (~fitted & ~at_edge) * int(unexplained)
        )


def string_together(
    sightings: Sightings, graph: Graph, anchors: Anchors, passages: Iterable[Passage]
) -> Iterator[Draft]:
    """Yield the longest runs of anchors and passages that follow one another."""
    in_groups = graph.beside(anchors.crowded)
    stretches: dict[int | None, np.ndarray] = {}
    for index in graph.chains_with(anchors.body >= 0):
        chain = graph.chains[index]
        runs = runs_of(anchors.body[chain] >= 0).tolist()
        stretches |= {int(chain[start]): chain[start:stop] for start, stop in runs}
    passages = list(map(ArrayStore(len(in_groups)).put_fields, passages))
    leaving = {passage.after: passage for passage in passages if passage.after is not None}
    continued = {passage.before for passage in passages}
    openings: list[Part] = [passage for passage in passages if passage.after is None]
    openings += [stretch for first, stretch in stretches.items() if first not in continued]
    for opening in openings:
        parts = [opening]
        while True:
            last = parts[-1]
            following = (
                stretches.get(last.before)
                if isinstance(last, Passage)
                else leaving.get(int(last[-1]))
            )
            if following is None:
                break
            parts.append(following)
        yield Draft(parts, sightings, anchors, in_groups)


def _smooth_midlines(poses: np.ndarray) -> np.ndarray:
    """Return 49 points for each pose, through a cubic subdivision that keeps the bends round."""
    padded = np.concatenate(
        [2 * poses[:, :1] - poses[:, 1:2], poses, 2 * poses[:, -1:] - poses[:, -2:-1]], axis=1
    )
    fine = np.empty((len(poses), POINTS, 2))
    fine[:, ::2] = poses
    fine[:, 1::2] = (9 * (padded[:, 1:-2] + padded[:, 2:-1]) - padded[:, :-3] - padded[:, 3:]) / 16
    return resample(fine, POINTS)


@kernel
def _touches_itself(poses: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Say of each pose (`NODES`, 2) whether two parts of a body of its `widths` (49,) meet."""
    touches, nodes = np.zeros(len(poses), np.bool_), poses.shape[1]
    for row in range(len(poses)):
        pose, width, widest = poses[row], widths[row], 0.0
        for value in width:
            widest = max(widest, value)
        apart = min(int(2 * widest * (nodes - 1) / arc_length(pose)) + 2, nodes - 1)
        for first in range(nodes - apart):
            for second in range(first + apart, nodes):
                reach = (width[2 * first] + width[2 * second]) / 2 + 0.2 * widest
                dx, dy = pose[first, 0] - pose[second, 0], pose[first, 1] - pose[second, 1]
                touches[row] |= dx * dx + dy * dy < reach * reach
    return touches
