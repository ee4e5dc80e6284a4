"""Chosen rows of ``tracks.h5``, for a reader that cannot hold an hour of midlines."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np

from undula.io.atomic import stamp_of
from undula.io.stored.hdf5 import reading
from undula.model.errors import InputError
from undula.model.track import POINTS
from undula.model.tracking import Region, Scene, Tracking
from undula.posture.polyline import lengths

_BLOCK_ROWS = 8192
# Reading this many needless rows costs about as much as starting another read.
_WORTH_SKIPPING = 128
_USUAL_WORM_PX = 40.0
_BODY = np.s_[:, :: POINTS // 4]


def frame_size_of(path: Path) -> list[int] | None:
    """Return the width and height of a recording's frames, without reading its tracks."""
    with reading(path, "tracks") as file:
        return json.loads(file["description"][()])["frame_size"]


def read_wells(path: Path) -> Tracking:
    """Return a recording's wells and the size of its frames, as a tracking with nothing else."""
    with reading(path, "tracks") as file:
        description = json.loads(file["description"][()])
    size = description["frame_size"]
    return Tracking(tracks=[], time_s=np.empty(0), frame_size=size, wells=_wells(description))


def _wells(description: dict) -> list[Region]:
    return [Region(name, np.array(corners)) for name, corners in description["wells"]]


class _Added(NamedTuple):
    """Rows that edits made: the number of the first, and their fields that are not the file's."""

    first: int
    columns: dict[str, np.ndarray]


class TrackRows:
    """The rows of all tracks of one file, numbered end to end. The file is not kept open.

    Edits can `add` rows, which are numbered after the file's. No row ever changes.

    Attributes
    ----------
    without_tracks
        The recording's `Tracking` without tracks, steps and snapshots.
    ids, wells, firsts, starts
        For each track its id, well and first frame, and the number of its first row. `starts`
        ends with the count of rows in the file.
    centroid, flags
        Of every row, and then of an empty one, so that row -1 stands for none.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path, stamp_of(path)
        with reading(path, "tracks") as file:
            description, rows = json.loads(file["description"][()]), file["tracks"]
            self.without_tracks = Tracking(
                tracks=[],
                time_s=file["time_s"][()],
                frame_size=description["frame_size"],
                scene=description["scene"] and Scene(**description["scene"]),
                wells=_wells(description),
                **{name: file[name][()] for name in ("view_offset", "lawn") if name in file},
            )
            self.starts = np.append(0, np.cumsum(rows["length"][()]))
            self.centroid = np.full((self.starts[-1] + 1, 2), np.nan, np.float32)
            self.flags = np.ones(self.starts[-1] + 1, np.uint16)
            if self.starts[-1]:
                self.centroid[:-1], self.flags[:-1] = rows["centroid"][()], rows["flags"][()]
        self._added: dict[bytes, _Added] = {}
        self._origins, self._adding = np.empty(0, np.int64), Lock()
        self.track_fields: dict[str, list] = description["tracks"]
        self.ids, self.wells = self.track_fields["id"], self.track_fields["well"]
        firsts = np.where(np.diff(self.starts) > 0, self.starts[:-1], -1)
        self.firsts = self.take("frame", firsts)[0].tolist() if self.starts[-1] else []

    def add(self, replaced: np.ndarray, columns: dict[str, np.ndarray]) -> np.ndarray:
        """Return the numbers of new rows that are like the `replaced` ones, except in `columns`.

        Those are the fields of a `Track` that describe a posture, with ``centroid`` and ``flags``.
        A field of one row stands for all. The same content always gets the same numbers.
        """
        origins, count = self.origins(replaced), len(replaced)
        content = b"".join(values.tobytes() for values in (origins, *columns.values()))
        key = hashlib.sha256(content).digest()
        with self._adding:
            if key not in self._added:
                whole = {
                    name: np.broadcast_to(values, (count, *values.shape[1:]))
                    for name, values in columns.items()
                }
                added = _Added(len(self.flags) - 1, whole)
                self.centroid = np.insert(self.centroid, -1, whole["centroid"], axis=0)
                self.flags = np.insert(self.flags, -1, whole["flags"])
                self._origins = np.append(self._origins, origins)
                self._added = self._added | {key: added}  # a copy, as other threads may be reading
        return self._added[key].first + np.arange(count)

    def origins(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows`, with each added one replaced by the file's row that it was made from."""
        origins, is_added = rows.copy(), rows >= self.starts[-1]
        origins[is_added] = self._origins[rows[is_added] - self.starts[-1]]
        return origins

    def fill_added(self, name: str, rows: np.ndarray, values: np.ndarray, part: tuple = ()) -> None:
        """Write into `values`, one field of `rows`, what the added rows have in that field."""
        positions = np.flatnonzero(rows >= self.starts[-1])
        for first, columns in self._added.values() if len(positions) else ():
            if name in columns:
                own = rows[positions] - first
                is_own = (own >= 0) & (own < len(columns[name]))
                values[positions[is_own]] = columns[name][part][own[is_own]]

    def take(self, names: str, rows: np.ndarray, part: tuple = ()) -> list[np.ndarray]:
        """Return `rows` of the datasets named, such as ``"midline width"``, each cut to `part`.

        Row -1 is NaN.
        """
        origins = self.origins(rows)
        order = np.flatnonzero(origins >= 0)
        order = order[np.argsort(origins[order], kind="stable")]
        rising = origins[order]
        breaks = (np.diff(rising) > _WORTH_SKIPPING) | (np.diff(rising // _BLOCK_ROWS) > 0)
        blocks = np.split(order, np.flatnonzero(breaks) + 1) if len(order) else []
        taken = []
        with reading(self.path, "tracks") as file:
            for name in names.split():
                dataset = file["tracks"][name]
                shape, kind = dataset[:0][part].shape[1:], dataset.dtype
                values = np.full((len(rows), *shape), np.nan if kind.kind == "f" else 0, kind)
                for block in blocks:
                    own = origins[block]
                    values[block] = dataset[own[0] : own[-1] + 1][part][own - own[0]]
                self.fill_added(name, rows, values, part)
                taken.append(values)
        if stamp_of(self.path) != self.stamp:
            raise InputError(self.path, "it was written anew while it was read", "Try again")
        return taken

    def bodies(self, rows: np.ndarray) -> np.ndarray:
        """Return five points along the midline of each row, (n, 5, 2)."""
        return self.take("midline", rows, _BODY)[0]

    @cached_property
    def worm_size(self) -> float:
        """The length of a typical worm, in the unit of the tracks."""
        if self.without_tracks.scene:
            return self.without_tracks.scene.worm_length_px
        if not self.starts[-1]:
            return _USUAL_WORM_PX
        sizes = lengths(
            self.take("midline", np.linspace(0, self.starts[-1] - 1, 200, dtype=int))[0]
        )
        return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else _USUAL_WORM_PX
