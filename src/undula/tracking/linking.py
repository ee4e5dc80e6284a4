"""Link the blobs of successive frames, and build the graph of their merges and splits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from undula.model.array_store import ArrayStore, TemporaryBuffer
from undula.model.frames import Frame
from undula.model.limits import check_objects
from undula.posture.kernel import inlined, kernel
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.blobs import BLOB, Shapes
from undula.tracking.detection.cutouts import set_patch_starts
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.segmentation import NO_BACKGROUND, StaticBackground
from undula.tracking.landmarks import CameraTracker
from undula.tracking.numerics import unsigned
from undula.tracking.stored_blobs import StoredBlobs

_POINTS_PER_WORM = 32
# How far, in worm lengths, a part of a worm may move between frames and still be followed.
_REACH = 0.5
_LINKED_PER_BATCH = 2000


@inlined
def _grid(points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Build a spatial hash: return each bucket's first point, and each point's next one."""
    buckets = 16
    while buckets < len(points):
        buckets *= 2
    first, following = np.empty(buckets, np.int64), np.empty(len(points), np.int64)
    for i in range(buckets):
        first[i] = -1
    for i in range(len(points)):
        column, row = math.floor(points[i, 0] / reach), math.floor(points[i, 1] / reach)
        bucket = (column + 1009 * row) & (buckets - 1)
        first[bucket], following[i] = i, first[bucket]
    return first, following


@inlined
def _nearest(
    x: float, y: float, others: np.ndarray, first: np.ndarray, following: np.ndarray, reach: float
) -> int:
    """Return which of the `others` is nearest within `reach`, or -1."""
    column, row = math.floor(x / reach), math.floor(y / reach)
    best, nearest = reach * reach, -1
    for step in range(9):
        # The point's own cell comes first, which usually rules out the others.
        across, down = (step + 1) % 3 - 1, (step // 3 + 1) % 3 - 1
        gap_x = abs(x - (column + (across > 0)) * reach) * abs(across)
        gap_y = abs(y - (row + (down > 0)) * reach) * abs(down)
        if gap_x * gap_x + gap_y * gap_y >= best:
            continue
        j = first[(column + across + 1009 * (row + down)) & (len(first) - 1)]
        while j >= 0:
            dx, dy = others[unsigned(j), 0] - x, others[unsigned(j), 1] - y
            nearest = j if dx * dx + dy * dy < best else nearest
            best, j = min(dx * dx + dy * dy, best), following[unsigned(j)]
    return nearest


@inlined
def _majority(votes: np.ndarray) -> int:
    """Return the majority of the votes other than -1, if it has over a quarter of all; else -1."""
    candidate, lead, support = -1, 0, 0
    for i in range(len(votes)):
        if votes[i] >= 0:
            candidate = candidate if lead else votes[i]
            lead += 1 if votes[i] == candidate else -1
    for i in range(len(votes)):
        support += votes[i] == candidate
    return candidate if 4 * support > len(votes) else -1


@kernel
def link(
    points: np.ndarray, owners: np.ndarray, starts: np.ndarray, count: int, reach: float
) -> np.ndarray:
    """Return (2, count) each blob's predecessor and successor, by a vote of its points.

    Each of `points` (n, 2) votes for the blob with the nearest point in the other frame. `owners`
    gives each point's blob, in ascending order. `starts` has each frame's first point, followed by
    n. Unlike overlap, distance also works for thin swimmers and time-lapse. -1 means that nothing
    is within `reach`.
    """
    links, votes = np.empty((2, count), np.int64), np.empty(len(points), np.int64)
    for owner in range(count):
        links[0, owner] = links[1, owner] = -1
    for frame in range(len(starts) - 1):
        others = points[starts[frame] : starts[frame + 1]]
        first, following = _grid(others, reach)
        for side in range(2):
            neighbour = frame + 1 - 2 * side
            if not 0 <= neighbour < len(starts) - 1:
                continue
            own, stop = starts[neighbour], starts[neighbour + 1]
            for i in range(own, stop):
                j = _nearest(points[i, 0], points[i, 1], others, first, following, reach)
                votes[i] = owners[starts[frame] + j] if j >= 0 else -1
                if i + 1 == stop or owners[i + 1] != owners[i]:
                    links[side, owners[i]], own = _majority(votes[own : i + 1]), i + 1
    return links


@dataclass(frozen=True, eq=False)
class LinkedBlobs:
    """All blobs of a recording in order of frame, with their links.

    Attributes
    ----------
    blobs
        (n,) records of type `BLOB`. For a very long recording, `StoredBlobs`.
    predecessor, successor
        (n,) the nearest blob in the previous and in the next frame, or -1. See `link`.
    view_offset
        (frames, 2) shift from each frame's coordinates to those of the first.
    measured_offsets
        The number of frames in which the plate had enough landmarks to measure that shift.
    """

    blobs: np.ndarray
    predecessor: np.ndarray
    successor: np.ndarray
    view_offset: np.ndarray
    measured_offsets: int
    patches: TemporaryBuffer
    params: DetectionParams

    def only(self, rows: np.ndarray) -> "LinkedBlobs":
        """Return a copy with only the blobs `rows`, in ascending order, to send to a worker."""
        blobs = self.blobs[rows]
        patches = TemporaryBuffer(self.patches.read(blobs["patch_start"], blobs["patch_size"]))
        set_patch_starts(blobs)
        predecessor, successor = (
            np.where(np.isin(links, rows), np.searchsorted(rows, links), -1)
            for links in (self.predecessor[rows], self.successor[rows])
        )
        return replace(
            self, blobs=blobs, predecessor=predecessor, successor=successor, patches=patches
        )


def join_chunks(chunks: Iterable[LinkedBlobs]) -> LinkedBlobs | None:
    """Concatenate chunks, each of which starts with the last frame of the one before."""
    records, patches, chunk = TemporaryBuffer(), TemporaryBuffer(), None
    predecessors, successors, offsets = [], [np.empty(0, int)], [np.zeros((1, 2))]
    count = frame = followed = 0
    for index, chunk in enumerate(chunks):
        blobs = chunk.blobs
        repeated = int(np.searchsorted(blobs["frame"], 1)) if index else 0
        predecessor, successor = (
            np.where(links < 0, -1, links + count - repeated)
            for links in (chunk.predecessor, chunk.successor)
        )
        predecessors.append(predecessor[repeated:])
        successors[-1:] = successors[-1][: len(successors[-1]) - repeated], successor
        blobs["frame"] += frame
        blobs["patch_start"] += patches.append(chunk.patches.as_array(np.dtype(np.uint8)))
        records.append(blobs[repeated:])
        offsets.append(chunk.view_offset[1:] + offsets[-1][-1])
        count, frame = count + len(blobs) - repeated, frame + len(offsets[-1])
        followed += chunk.measured_offsets
    store = ArrayStore(count)
    blobs = (
        cast("np.ndarray", StoredBlobs(records, count)) if store.on_disk else records.as_array(BLOB)
    )
    return chunk and LinkedBlobs(
        blobs,
        store.put(np.concatenate(predecessors)),
        store.put(np.concatenate(successors)),
        np.concatenate(offsets),
        followed,
        patches,
        chunk.params,
    )


class Linker:
    """Detects, measures and links the blobs of a chunk of successive frames."""

    def __init__(self, params: DetectionParams, static: StaticBackground = NO_BACKGROUND) -> None:
        self.params = params
        self._detector, self._view = Detector(params, static), CameraTracker(params)
        self._records, self._patches = bytearray(), bytearray()
        self._offsets: list[complex] = []
        self._every = math.ceil(params.area / params.fine**2 / _POINTS_PER_WORM)
        # For each frame that is not yet linked: its first blob, its points and their blobs.
        self._waiting: list[tuple[int, np.ndarray, np.ndarray]] = []
        self._links: list[tuple[int, np.ndarray]] = []
        self._count = 0

    def step(self, frame: Frame) -> None:
        """Process the next frame."""
        params, pyramid = self.params, Pyramid(frame.image)
        found = self._detector.detect(pyramid, patches=True)
        blobs, (points, owners) = found.blobs, found.points(every=self._every)
        check_objects("The recording", frame.index, len(blobs))

        def worm_points() -> np.ndarray:
            # Specks and rims make good landmarks, but objects of a worm's size do not.
            size = blobs["area"][owners] / params.area
            return points[(size > 0.3) & (size < 10)]

        offset = self._view.follow(pyramid, worm_points)
        blobs["frame"] = len(self._offsets)
        self._offsets.append(offset)
        self._records += blobs.tobytes()
        self._patches += found.patches.data
        # Blobs are linked in plate coordinates.
        points.view(complex)[:] += offset
        self._waiting.append((self._count, points, owners + self._count))
        self._count += len(blobs)
        if self._count - self._waiting[0][0] > _LINKED_PER_BATCH:
            self._link()

    def _link(self) -> None:
        (first, *_), points, owners = zip(*self._waiting, strict=True)
        starts, reach = np.cumsum([0, *map(len, points)]), _REACH * self.params.length
        count = self._count - first
        links = link(np.concatenate(points), np.concatenate(owners) - first, starts, count, reach)
        self._links.append((first, np.where(links < 0, -1, links + first)))
        del self._waiting[:-1]

    def finish(self) -> LinkedBlobs:
        """Return the blobs of all frames so far."""
        self._link()
        blobs, links = np.frombuffer(self._records, BLOB), np.full((2, self._count), -1)
        set_patch_starts(blobs)
        # Batches overlap by one frame, and each has that frame's links in one direction.
        for first, some in self._links:
            own = links[:, first : first + some.shape[1]]
            np.maximum(own, some, out=own)
        offsets = np.array(self._offsets).view(float).reshape(-1, 2)
        patches = TemporaryBuffer(np.frombuffer(self._patches, np.uint8))
        return LinkedBlobs(
            blobs, links[0], links[1], offsets, self._view.followed, patches, self.params
        )


@dataclass(frozen=True, eq=False)
class Graph:
    """Links between the blobs of successive frames.

    Attributes
    ----------
    links
        (m, 2) an earlier and a later blob.
    chains
        All blobs, grouped into chains: sequences that are linked one to one.
    chain_of
        For each blob, the number of its chain.
    merged, splits
        For each chain, whether it starts with worms merging, and whether it ends with a split.
    """

    links: np.ndarray
    chains: list[np.ndarray]
    chain_of: np.ndarray
    merged: np.ndarray
    splits: np.ndarray

    def chains_with(self, mask: np.ndarray) -> list[int]:
        """Return the indices of the chains that contain a blob in `mask`."""
        return np.flatnonzero(np.bincount(self.chain_of[mask])).tolist()

    def beside(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` extended to the blobs that are linked to those in it."""
        wider = mask.copy()
        wider[self.links[mask[self.links].any(axis=1)]] = True
        return wider


def build_graph(linked: LinkedBlobs, shapes: Shapes) -> Graph:
    """Keep the links that follow one object, and those at which whole worms merge or split."""
    params, predecessor, successor = linked.params, linked.predecessor, linked.successor
    area, blob = linked.blobs["area"], np.arange(len(predecessor))
    # Half a worm is short for its width, whereas a small worm is slender.
    slender = shapes.simple & (shapes.length > 0.8 * shapes.width * params.length / params.width)
    whole = area > np.where(slender, 0.25, 0.55) * params.area

    def joins(ahead: np.ndarray, back: np.ndarray) -> np.ndarray:
        """Return which blobs merge into the continuation of another, and add their area to it."""
        main = back[ahead]
        gained = area[ahead] - area[main]
        is_other = (ahead >= 0) & (main >= 0) & (main != blob)
        return is_other & whole & whole[main] & (gained > 0.35 * area)

    mutual = (successor >= 0) & (predecessor[successor] == blob)
    merging, parting = mutual | joins(successor, predecessor), joins(predecessor, successor)
    store = ArrayStore(len(blob))
    earlier, later = (
        np.r_[blob[merging], predecessor[parting]],
        np.r_[successor[merging], blob[parting]],
    )
    links = store.put(np.stack([earlier, later], axis=1))
    del earlier, later
    outgoing, incoming = (store.put(np.bincount(ends, minlength=len(blob))) for ends in links.T)
    single = store.put(links[(outgoing[links[:, 0]] == 1) & (incoming[links[:, 1]] == 1)])

    # Pointer jumping finds the first blob of each chain in a logarithmic number of steps.
    first = blob.copy()
    first[single[:, 1]] = single[:, 0]
    while not np.array_equal(first, earlier := first[first]):
        first = earlier
    order = store.put(np.argsort(first, kind="stable"))
    starts = np.flatnonzero(np.diff(first[order], prepend=-1))
    ends = np.append(starts[1:], len(order))[: len(starts)]
    chains = [order[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    chain_of = store.put(np.searchsorted(order[starts], first))
    merged, splits = incoming[order[starts]] > 1, outgoing[order[ends - 1]] > 1
    return Graph(links, chains, chain_of, merged, splits)
