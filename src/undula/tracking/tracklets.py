"""Join anchor frames and fitted segments into tracklets, each certainly of one animal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undula.model.array_store import ArrayStore
from undula.model.runs import true_runs
from undula.model.track import POINTS, Flag, Track
from undula.posture.kernel import kernel
from undula.posture.polyline import arc_length, resample
from undula.tracking.detection.blobs import WIDTH
from undula.tracking.fitting.anchors import Anchors
from undula.tracking.fitting.segments import Segment
from undula.tracking.linking import Graph, LinkedBlobs

Part = Segment | np.ndarray
"""A fitted segment, or the blobs of successive anchor frames."""


@dataclass(frozen=True, eq=False)
class Tracklet:
    """A track without times, and how each of its rows was obtained.

    `blobs` has each row's blob (-1 if unseen), and `traced` whether its midline was traced.
    `ends_in_group` says whether the first and the last row are next to a group of worms.
    """

    track: Track
    blobs: np.ndarray
    traced: np.ndarray
    ends_in_group: tuple[bool, bool]

    def put_in(self, store: ArrayStore) -> "Tracklet":
        """Return the same tracklet with its arrays in `store`."""
        return replace(store.put_fields(self), track=store.put_fields(self.track))


class Candidate:
    """A tracklet whose arrays are built only on demand, since most are rejected as debris.

    Attributes
    ----------
    blobs, traced, posed
        For each row: its blob, whether that was traced, and whether it has any midline.
    """

    def __init__(
        self, parts: list[Part], linked: LinkedBlobs, anchors: Anchors, near_group: np.ndarray
    ) -> None:
        self._linked, self._anchors, self._near_group = linked, anchors, near_group
        rows = [part.blobs if isinstance(part, Segment) else part for part in parts]
        self.blobs = np.concatenate(rows)
        self.traced = anchors.body[self.blobs] >= 0
        self._segments = [part for part in parts if isinstance(part, Segment)]
        self.posed = self.traced.copy()
        if self._segments:
            self.posed[~self.traced] = ~np.isnan(self._of_segments("misfits"))

    def __len__(self) -> int:
        return len(self.blobs)

    @property
    def is_fitted(self) -> bool:
        """Whether any of its midlines was fitted rather than traced."""
        return bool((self.posed & ~self.traced).any())

    @property
    def is_touching(self) -> bool:
        """Whether it shares a blob with another worm."""
        return any(segment.crowded.any() for segment in self._segments)

    @property
    def misfit(self) -> float:
        """The mean fraction of the worm's image that is unexplained; NaN without midlines."""
        traced = self._anchors.misfit[self.blobs[self.traced]]
        misfits = np.concatenate([traced, *(segment.misfits for segment in self._segments)])
        return float(np.nanmean(misfits)) if self.posed.any() else np.nan

    def _of_segments(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(segment, name) for segment in self._segments])

    @cached_property
    def tracklet(self) -> Tracklet:
        """The tracklet, built on first use."""
        records, blobs, traced = self._linked.blobs, self.blobs, self.traced
        frames = records["frame"][blobs].astype(np.int64)
        track = Track.blank(0, frames, np.full(len(blobs), np.nan))
        track.centroid[:] = records["centre"][blobs]
        track.silhouette[:] = records["silhouette"][blobs]
        traces = records["trace"][blobs[traced]]
        track.midline[traced], track.width[traced] = traces[..., :2], traces[..., WIDTH]
        track.quality[traced] = 1 - self._anchors.misfit[blobs[traced]]
        if self._segments:
            self._fill_segments(track, np.flatnonzero(~traced))
        return Tracklet(
            track, blobs, traced, (self._near_group[blobs[0]], self._near_group[blobs[-1]])
        )

    def without_fits(self) -> Tracklet:
        """Return the tracklet with only its traced midlines."""
        track, fitted = self.tracklet.track, self.posed & ~self.traced
        track.midline[fitted] = track.width[fitted] = track.quality[fitted] = np.nan
        track.flags[fitted] |= int(Flag.POOR_FIT)
        return self.tracklet

    def _fill_segments(self, track: Track, rows: np.ndarray) -> None:
        records, params = self._linked.blobs, self._linked.params
        blobs, fitted = self.blobs[rows], self.posed[rows]
        at_edge = records["at_edge"][blobs] & ~fitted
        if at_edge.any():
            # The last part of a worm that leaves the image is too small to be flagged by itself.
            run, shrunk = np.cumsum(self.posed)[rows], records["area"][blobs] < 0.7 * params.area
            at_edge |= np.isin(run, run[at_edge]) & shrunk & ~fitted
        crowded = self._anchors.crowded[blobs] | self._of_segments("crowded")
        coiled = ~crowded & ~at_edge & (records["hole_area"][blobs] > 0)
        if fitted.any():
            poses, posed = self._of_segments("poses")[fitted], rows[fitted]
            bodies = np.arange(len(self._segments)).repeat([len(p.blobs) for p in self._segments])
            widths = np.array([p.body.widths for p in self._segments], float)[bodies[fitted]]
            track.midline[posed], track.width[posed] = smooth_midlines(poses), widths
            track.quality[posed] = 1 - self._of_segments("misfits")[fitted]
            coiled[fitted] = touches_itself(poses, widths)
        if crowded.any():
            # The silhouette of a group is not a measure of one worm.
            shared, weights = rows[crowded], track.width[rows[crowded], :, None]
            track.silhouette[shared] = np.nan
            track.centroid[shared] = (track.midline[shared] * weights).sum(1) / weights.sum(1)
        unexplained = Flag.POOR_FIT if params.has_midlines else Flag.TOO_SMALL
        track.flags[rows] = (
            coiled * int(Flag.COILED)
            + crowded * int(Flag.TOUCHING)
            + at_edge * int(Flag.AT_EDGE)
            + (~fitted & ~at_edge) * int(unexplained)
        )


def build_candidates(
    linked: LinkedBlobs, graph: Graph, anchors: Anchors, segments: Iterable[Segment]
) -> Iterator[Candidate]:
    """Yield the longest runs of anchors and segments that follow one another."""
    near_group = graph.beside(anchors.crowded)
    stretches: dict[int | None, np.ndarray] = {}
    for index in graph.chains_with(anchors.body >= 0):
        chain = graph.chains[index]
        runs = true_runs(anchors.body[chain] >= 0).tolist()
        stretches |= {int(chain[start]): chain[start:stop] for start, stop in runs}
    segments = list(map(ArrayStore(len(near_group)).put_fields, segments))
    leaving = {segment.after: segment for segment in segments if segment.after is not None}
    continued = {segment.before for segment in segments}
    openings: list[Part] = [segment for segment in segments if segment.after is None]
    openings += [stretch for first, stretch in stretches.items() if first not in continued]

    def successor_of(part: Part) -> Part | None:
        return (
            stretches.get(part.before) if isinstance(part, Segment) else leaving.get(int(part[-1]))
        )

    for opening in openings:
        parts = [opening]
        while (following := successor_of(parts[-1])) is not None:
            parts.append(following)
        yield Candidate(parts, linked, anchors, near_group)


def smooth_midlines(poses: np.ndarray) -> np.ndarray:
    """Return 49 points for each pose, by a cubic subdivision that keeps the bends round."""
    padded = np.concatenate(
        [2 * poses[:, :1] - poses[:, 1:2], poses, 2 * poses[:, -1:] - poses[:, -2:-1]], axis=1
    )
    fine = np.empty((len(poses), POINTS, 2))
    fine[:, ::2] = poses
    fine[:, 1::2] = (9 * (padded[:, 1:-2] + padded[:, 2:-1]) - padded[:, :-3] - padded[:, 3:]) / 16
    return resample(fine, POINTS)


@kernel
def touches_itself(poses: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return whether each pose (`NODES`, 2), with its `widths` (49,), touches itself."""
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
