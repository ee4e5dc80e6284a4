"""The streaming tracker: frame after frame in, linked objects out. No frame is kept."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from undula.model.array_store import ArrayStore, TemporaryBuffer
from undula.model.frames import Frame
from undula.model.limits import check_objects
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.foregrounds import NO_SCENERY, Scenery
from undula.tracking.detection.optics import Optics
from undula.tracking.linking import link
from undula.tracking.view import ViewTracker

_POINTS_PER_WORM = 32
# How far, in worm lengths, a part of a worm may move between frames and still be followed.
_REACH = 0.5
_LINKED_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Sightings:
    """Every object of a recording, in order of frame.

    Attributes
    ----------
    blobs
        (n,) records of type `BLOB`. They are memory-mapped if the recording is very long.
    source, heir
        (n,) the blob of the previous and of the next frame that most of each is nearest to; -1
        if there is none.
    view_offset
        (frames, 2) shift from each frame's coordinates to those of the first.
    view_followed
        The number of frames in which the plate had enough marks to measure that shift.
    """

    blobs: np.ndarray
    source: np.ndarray
    heir: np.ndarray
    view_offset: np.ndarray
    view_followed: int
    patches: TemporaryBuffer
    optics: Optics

    def only(self, rows: np.ndarray) -> "Sightings":
        """Return a copy with just the blobs `rows`, which rise, to be sent to another core."""
        blobs = self.blobs[rows]
        patches = TemporaryBuffer(self.patches.read(blobs["patch_start"], blobs["patch_size"]))
        blobs["patch_start"] = np.cumsum(blobs["patch_size"]) - blobs["patch_size"]
        source, heir = (
            np.where(np.isin(links, rows), np.searchsorted(rows, links), -1)
            for links in (self.source[rows], self.heir[rows])
        )
        return replace(self, blobs=blobs, source=source, heir=heir, patches=patches)


def joined(parts: Iterable[Sightings]) -> Sightings | None:
    """Return the objects of parts that each begin with the last frame of the one before."""
    records, patches, part = TemporaryBuffer(), TemporaryBuffer(), None
    sources, heirs, offsets = [], [np.empty(0, int)], [np.zeros((1, 2))]
    count = frame = followed = 0
    for place, part in enumerate(parts):
        blobs = part.blobs
        repeated = int(np.searchsorted(blobs["frame"], 1)) if place else 0
        source, heir = (
            np.where(links < 0, -1, links + count - repeated) for links in (part.source, part.heir)
        )
        sources.append(source[repeated:])
        heirs[-1:] = heirs[-1][: len(heirs[-1]) - repeated], heir
        blobs["frame"] += frame
        blobs["patch_start"] += patches.append(part.patches.as_array(np.dtype(np.uint8)))
        records.append(blobs[repeated:])
        offsets.append(part.view_offset[1:] + offsets[-1][-1])
        count, frame = count + len(blobs) - repeated, frame + len(offsets[-1])
        followed += part.view_followed
    store = ArrayStore(count)
    return part and Sightings(
        records.as_array(BLOB, mapped=store.on_disk),
        store.put(np.concatenate(sources)),
        store.put(np.concatenate(heirs)),
        np.concatenate(offsets),
        followed,
        patches,
        part.optics,
    )


class Tracker:
    """Detects, measures and links the objects of some successive frames."""

    def __init__(self, optics: Optics, scenery: Scenery = NO_SCENERY) -> None:
        self.optics = optics
        self._detector, self._view = Detector(optics, scenery), ViewTracker(optics)
        self._records, self._patches = bytearray(), bytearray()
        self._offsets: list[complex] = []
        self._every = math.ceil(optics.area / optics.fine**2 / _POINTS_PER_WORM)
        # Of each frame that waits to be linked: its first blob, its points and their blobs.
        self._waiting: list[tuple[int, np.ndarray, np.ndarray]] = []
        self._links: list[tuple[int, np.ndarray]] = []
        self._count = 0

    def step(self, frame: Frame) -> None:
        """Take the next frame."""
        optics, pyramid = self.optics, Pyramid(frame.image)
        found = self._detector.detect(pyramid, patches=True)
        blobs, (points, owners) = found.blobs, found.points(every=self._every)
        check_objects("The recording", frame.index, len(blobs))

        def worm_points() -> np.ndarray:
            # Specks and rims make good marks; what may be worms does not.
            size = blobs["area"][owners] / optics.area
            return points[(size > 0.3) & (size < 10)]

        offset = self._view.follow(pyramid, worm_points)
        blobs["frame"] = len(self._offsets)
        self._offsets.append(offset)
        self._records += blobs.tobytes()
        self._patches += found.patches.data
        # Objects are linked where they lie on the plate.
        points.view(complex)[:] += offset
        self._waiting.append((self._count, points, owners + self._count))
        self._count += len(blobs)
        if self._count - self._waiting[0][0] > _LINKED_AT_ONCE:
            self._link()

    def _link(self) -> None:
        (first, *_), points, owners = zip(*self._waiting, strict=True)
        starts, reach = np.cumsum([0, *map(len, points)]), _REACH * self.optics.length
        count = self._count - first
        links = link(np.concatenate(points), np.concatenate(owners) - first, starts, count, reach)
        self._links.append((first, np.where(links < 0, -1, links + first)))
        del self._waiting[:-1]

    def finish(self) -> Sightings:
        """Hand over all that was seen."""
        self._link()
        blobs, links = np.frombuffer(self._records, BLOB), np.full((2, self._count), -1)
        blobs["patch_start"] = np.cumsum(blobs["patch_size"]) - blobs["patch_size"]
        # Batches overlap by a frame, of which each knows one side.
        for first, some in self._links:
            own = links[:, first : first + some.shape[1]]
            np.maximum(own, some, out=own)
        offsets = np.array(self._offsets).view(float).reshape(-1, 2)
        patches = TemporaryBuffer(np.frombuffer(self._patches, np.uint8))
        return Sightings(
            blobs, links[0], links[1], offsets, self._view.followed, patches, self.optics
        )
