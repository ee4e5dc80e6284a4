"""Pointing at a worm: save an example, show what it finds, and track again in the background."""

from collections.abc import Collection
from dataclasses import asdict, replace
from functools import partial
from itertools import compress
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.io.local_server import Request
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.edits import Edit, ExampleEdit, SharedExamples
from undula.io.stored.results_folder import Entry
from undula.io.stored.track_rows import TrackRows
from undula.io.trackers.formats import holds_tracks
from undula.model.errors import UndulaError
from undula.model.examples import Example
from undula.model.track import Track
from undula.study.edits.edited_tracks import as_stored
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import open_tracked_frames
from undula.viewer.edits import numbers_in
from undula.viewer.open_recording import OpenRecording
from undula.viewer.retracker import Retracker
from undula.viewer.session import Session

if TYPE_CHECKING:
    from undula.tracking.detection.size_search import Samples

EXAMPLE_KINDS = ExampleEdit.kind, SharedExamples.kind

# A click may miss a worm by more when the picture is small, but not by more than this.
_MAX_REACH_PX = 24.0
# Recordings are of another rig if their scales differ by more than this fraction.
_SCALE_TOLERANCE = 0.1
# Whether a track is removed depends on the others too. A preview compares with about this many.
_COMPARED_TRACKS = 200
_NOTHING_THERE = (
    "Nothing like a worm stands out there, so nothing was changed. Click on its body, in a frame "
    "where it lies apart from others."
)


class Examples:
    """The page's requests about examples. The methods that learn are imported on first use."""

    def __init__(self, session: Session) -> None:
        self._session, self._retracker = session, Retracker(session.folder)
        self._lock = Lock()
        self._sampled: tuple[tuple, Samples] | None = None
        self.routes = {
            "GET /examples/status": self._status,
            "GET /examples/found": self._found,
            "POST /examples/prepare": self._prepare,
            "POST /examples/track": self._track,
        }

    def close(self) -> None:
        """Stop tracking. The examples are saved, and the next update or run uses them."""
        self._retracker.close()

    def _samples(self, opened: OpenRecording) -> "Samples":
        """Return frames from the whole recording. Those of the last recording are kept."""
        from undula.tracking.detection.calibration import SAMPLES
        from undula.tracking.detection.size_search import Samples

        key = opened.entry.id, opened.results.source_hash, opened.results.metadata.to_display
        with self._lock:
            if self._sampled is None or self._sampled[0] != key:
                self._sampled = key, Samples(open_tracked_frames(opened.results).sample(SAMPLES))
            return self._sampled[1]

    def _open_video(self, id: object) -> OpenRecording:
        opened = self._session.open(id)
        self._session.frames(opened)  # which says why, if there is no video
        if not _is_video(opened.entry):
            raise UndulaError(
                "A live run keeps the tracks that steered it, so it takes no examples."
            )
        return opened

    def _prepare(self, request: Request) -> None:
        """Read the samples while the user is still looking for a worm."""
        self._samples(self._open_video(request.body.get("id")))

    def edit(self, body: dict[str, Any]) -> dict[str, Any]:
        """Save an edit of one of the `EXAMPLE_KINDS`, and answer as `Session.edit` does."""
        return self._add(body) if body["kind"] == ExampleEdit.kind else self._share(body)

    def _add(self, body: dict[str, Any]) -> dict[str, Any]:
        opened = self._open_video(body.get("id"))
        frame, x_px, y_px, reach_px = numbers_in(
            [body.get(name) for name in ("frame", "x", "y", "reach")]
        )
        pointed = Example(round(frame), x_px, y_px, bool(body.get("is_worm")))
        image = self._session.frames(opened).image(round(frame))
        reach_px = min(reach_px, _MAX_REACH_PX)
        if pointed.is_worm:
            example = _worm_at(pointed, image, self._samples(opened), reach_px)
        else:
            example = _track_at(pointed, opened, reach_px)
        return self._session.edit(opened.entry.id, {}, partial(_example_edit, example))

    def _share(self, body: dict[str, Any]) -> dict[str, Any]:
        opened, listed = self._session.open(body.get("id")), body.get("also")
        ids = map(self._session.check_id, listed if isinstance(listed, list) else [])
        others = [id for id in ids if id != opened.entry.id and self._suits(id, opened)]
        if not others:
            raise UndulaError("No other video in the list has the scale of this one.")
        return self._session.edit(opened.entry.id, {"also": others}, _shared_edit)

    def _suits(self, id: str, opened: OpenRecording) -> bool:
        """Return whether a recording is a video that may be of the same rig as the open one."""
        folder = self._session.folder
        other = StoredRecording(folder, folder.read_entry(id))
        own_scale, scale = opened.results.calibration.um_per_px, other.calibration.um_per_px
        if own_scale and scale and abs(scale / own_scale - 1) > _SCALE_TOLERANCE:
            return False
        return _is_video(other.entry)

    def _found(self, request: Request) -> dict[str, Any]:
        """Return the worms that the examples would add in one frame, and the tracks to remove."""
        from undula.tracking.examples.kinds import kinds_of
        from undula.tracking.examples.merging import body_points, covering
        from undula.tracking.examples.rejecting import are_rejected

        opened, text = self._session.open(request.query.get("id")), request.query.get("frame", "")
        frame = int(text) if text.isascii() and text.isdigit() and len(text) < 10 else -1
        image, examples = self._session.frames(opened).image(frame), opened.results.examples
        tracks, added = _sampled_tracks(opened.stored, {frame}), list[Track]()
        for kind in kinds_of(examples):
            new = [
                _as_track(each, frame) for each in kind.midlines_in(image, self._samples(opened))
            ]
            owners = covering(new, tracks + added)
            added += [track for track, own in zip(new, owners, strict=True) if own[0] < 0]
        removed = []
        if not all(each.is_worm for each in examples):
            frames = {frame, *(each.frame for each in examples if each.frame is not None)}
            compared = _sampled_tracks(opened.stored, frames, others=_COMPARED_TRACKS)
            rejected = compress(compared, are_rejected(compared, examples))
            removed = [track for track in rejected if frame in track.frame]

        def lines(some: list[Track]) -> list[np.ndarray]:
            rows = (np.flatnonzero(track.frame == frame) for track in some)
            bodies = [body_points(*pair).ravel() for pair in zip(some, rows, strict=True)]
            return [body.round(1) for body in bodies if np.isfinite(body).all()]

        return {"frame": frame, "added": lines(added), "removed": lines(removed)}

    def _track(self, request: Request) -> dict[str, Any]:
        id = self._session.check_id(request.body.get("id"))
        self._retracker.begin(id)
        return self._status_of(id)

    def _status(self, request: Request) -> dict[str, Any]:
        return self._status_of(self._session.check_id(request.query.get("id")))

    def _status_of(self, id: str) -> dict[str, Any]:
        # Read before the files, so that a run that has just ended is not taken for one to start.
        status = self._retracker.status()
        return status | {"is_due": self._session.open(id).results.lacks_examples}


def _is_video(entry: Entry) -> bool:
    """Return whether a recording is tracked from its frames, as far as that can be told."""
    source = entry.source
    return source.suffix != LIVE_SUFFIX and not (source.exists() and holds_tracks(source))


def _worm_at(pointed: Example, image: np.ndarray, samples: "Samples", reach_px: float) -> Example:
    from undula.tracking.examples.describing import REACH_PX, describe_worm

    position = pointed.x_px, pointed.y_px
    sighting = describe_worm(image, position, samples, max(reach_px, REACH_PX))
    if sighting is None:
        raise UndulaError(_NOTHING_THERE)
    return Example(pointed.frame, *sighting.position, True, sighting.appearance)


def _track_at(pointed: Example, opened: OpenRecording, reach_px: float) -> Example:
    from undula.tracking.examples.merging import body_points
    from undula.tracking.examples.rejecting import describe_track, track_at

    tracks = _sampled_tracks(opened.stored, {pointed.frame or 0})
    index = track_at(tracks, pointed, reach_px)
    if index is None:
        raise UndulaError("Nothing is tracked there, so nothing was changed. Click on a track.")
    track = tracks[index]
    if _is_divided(track.id, opened):
        raise UndulaError(
            "This track was split or swapped, and the example would remove its other parts too. "
            "Exclude it with X, or point at another like it."
        )
    (points,) = body_points(track, np.flatnonzero(track.frame == pointed.frame))
    x_px, y_px = points[len(points) // 2].tolist()
    return Example(pointed.frame, x_px, y_px, False, describe_track(track))


def _is_divided(id: int, opened: OpenRecording) -> bool:
    """Return whether edits have shared out one of the tracker's tracks among several."""
    own = as_stored(opened.stored)[id].rows
    edited = (opened.stored.origins(track.rows) for track in opened.tracks if track.edited_by)
    return sum(bool(np.isin(rows, own).any()) for rows in edited) > 1


def _example_edit(example: Example, _: dict[str, Any], opened: OpenRecording) -> Edit:
    assert example.frame is not None
    assert example.appearance is not None
    position = [round(example.x_px, 2), round(example.y_px, 2)]
    for earlier in reversed(opened.results.examples):
        gap = np.hypot(earlier.x_px - position[0], earlier.y_px - position[1])
        if earlier.frame == example.frame and gap < example.appearance.width_px + 2:
            if earlier.is_worm == example.is_worm:
                raise UndulaError("That is an example already.")
            break
    return ExampleEdit(
        first=example.frame,
        last=example.frame,
        trail=[[example.frame, *position]],
        is_worm=example.is_worm,
        appearance=asdict(example.appearance),
    )


def _shared_edit(_: dict[str, Any], opened: OpenRecording) -> Edit:
    own = [edit for edit in opened.history.active if isinstance(edit, ExampleEdit)]
    if not own:
        raise UndulaError("This recording has no examples of its own. Point at a worm first.")
    return SharedExamples(
        name=opened.entry.id,
        worms=[edit.appearance for edit in own if edit.is_worm],
        others=[edit.appearance for edit in own if not edit.is_worm],
    )


def _sampled_tracks(stored: TrackRows, frames: Collection[int], *, others: int = 0) -> list[Track]:
    """Return the stored tracks that span any of `frames`, and up to so many `others`.

    Each has its rows in those frames, and a few more.
    """
    from undula.tracking.examples.rejecting import SAMPLED_ROWS

    ids, rows = [], []
    spans = zip(stored.ids, stored.firsts, stored.starts, stored.starts[1:], strict=False)
    chosen = set(np.linspace(0, len(stored.ids) - 1, others).round().tolist())
    for index, (id, first, start, stop) in enumerate(spans):
        own = [start + frame - first for frame in frames if 0 <= frame - first < stop - start]
        if own or index in chosen:
            spread = np.linspace(start, stop - 1, SAMPLED_ROWS).astype(int)
            ids.append(id)
            rows.append(np.union1d(spread, np.array(own, int)))
    if not rows:
        return []
    names = "frame centroid midline width quality silhouette"
    ends = np.cumsum([len(each) for each in rows])[:-1]
    columns = [np.split(values, ends) for values in stored.take(names, np.concatenate(rows))]
    return [
        replace(Track.blank(id, own[0], own[0]), **dict(zip(names.split(), own, strict=True)))
        for id, *own in zip(ids, *columns, strict=True)
    ]


def _as_track(midline: np.ndarray, frame: int) -> Track:
    track = Track.blank(0, np.array([frame]), np.zeros(1))
    track.midline[0], track.centroid[0] = midline, midline.mean(axis=0)
    return track
