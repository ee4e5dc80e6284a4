"""Turn a request from the page into an edit that does not depend on track numbers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.stored.edits import Edit, Reshape
from undula.io.tabular.regions import (
    LAWN,
    MAX_CORNERS,
    has_area,
    outline_of,
    region_name,
    sides_cross,
)
from undula.model.errors import UndulaError
from undula.model.track import Flag
from undula.study.calibration import calibration_options, given_scales
from undula.study.edits.correcting import replay
from undula.study.edits.edited_tracks import REVERSED, EditedTrack, EditedTracks
from undula.study.edits.frame_numbers import with_times
from undula.study.edits.trajectories import simplified_trajectory
from undula.study.regions import first_view
from undula.viewer.joins import check_join
from undula.viewer.open_recording import OpenRecording

Verifier = Callable[[EditedTracks], bool]

_TRACKS_NEEDED = {"flip": 1, "exclude": 1, "drop": 1, "split": 1, "join": 2, "swap": 2}
_ANCHOR_ROWS = 10
_NUMBER_COUNTS = {"circle": 3, "rectangle": 4}
_MAX_NAME_LENGTH = 60


def make_edit(request: dict[str, Any], opened: OpenRecording) -> Edit:
    """Return the edit, after checking that it has the requested effect on the current tracks."""
    kind = str(request.get("kind"))
    if kind == "scale":
        return _scale(request, opened)
    if kind == "region":
        return _region(request, opened)
    if kind == "reshape":
        return _reshape(request, opened)
    if kind == "area":
        return Edit(kind="area", **_shape(request, opened, as_pixels=False))
    keys = request.get("tracks")
    if kind not in _TRACKS_NEEDED or not isinstance(keys, list):
        raise UndulaError("There is no such edit. Reload the page.")
    tracks = list(dict.fromkeys(map(opened.find_track, keys)))
    if len(tracks) != _TRACKS_NEEDED[kind]:
        needed = "a track" if _TRACKS_NEEDED[kind] == 1 else "two tracks, the second with Shift"
        raise UndulaError(f"To {kind}, select {needed}.")
    first, last = (
        round(value) for value in numbers_in([request.get("first"), request.get("last")])
    )
    if kind in ("join", "swap") and len({track.well for track in tracks} - {None}) > 1:
        raise UndulaError("Those tracks are in different wells.")
    if kind == "join":
        tracks.sort(key=lambda track: track.first)
        check_join(opened, *tracks, is_confirmed=bool(request.get("confirmed")))
    return verified(
        lambda exact: getattr(_EditBuilder(opened, kind, exact), kind)(*tracks, first, last), opened
    )


def verified(build: Callable[[bool], tuple[Edit, Verifier]], opened: OpenRecording) -> Edit:
    """Return the edit that `build` makes, with simplified paths or else with exact ones."""
    # A simplified path keeps the file small. The full one is needed only if that is ambiguous.
    for exact in (False, True):
        edit, is_right = build(exact)
        if opened.results.metadata.damage:
            edit = with_times(edit, opened.stored)
        result = replay([*opened.history.active, edit], opened.stored, opened.corrected)
        if result.outcomes[edit.id] == "applied" and is_right(result.tracks):
            return edit
    raise UndulaError(
        "Another worm is in exactly the same position there. Choose more frames, or other frames."
    )


class _EditBuilder:
    """Each public method returns an edit, and a function that verifies the edited tracks."""

    def __init__(self, opened: OpenRecording, kind: str, exact: bool) -> None:
        self._before, self._stored, self._exact = opened.corrected.tracks, opened.stored, exact
        self._edit = Edit(kind=kind, size=float(opened.stored.worm_size))

    def flip(self, track: EditedTrack, first: int, last: int) -> tuple[Edit, Verifier]:
        part = self._part(track, first, last)
        bodies = part.bodies(self._stored)
        traced = np.flatnonzero(~np.isnan(bodies[:, 0, 0]))
        if not len(traced):
            raise UndulaError(f"Track {track.id} has no midline in those frames.")
        steps, seen = (bodies[:, -1] - bodies[:, 0])[traced], part.seen(self._stored)
        towards_head = [np.interp(seen - part.first, traced, column) for column in steps.T]
        directed = traced[steps.any(axis=1)]  # a closed loop has no direction

        def is_right(tracks: EditedTracks) -> bool:
            head = tracks[track.id].within(part.first, part.last).head
            is_flipped = (head ^ part.head) & REVERSED
            return self._others_unchanged(track, tracks) and bool(is_flipped[directed].all())

        return self._range_edit(part, *towards_head), is_right

    def exclude(self, track: EditedTrack, first: int, last: int) -> tuple[Edit, Verifier]:
        part = self._part(track, first, last)

        def is_right(tracks: EditedTracks) -> bool:
            left = len(tracks[track.id].seen(self._stored)) if track.id in tracks else 0
            gone = len(track.seen(self._stored)) - left
            return self._others_unchanged(track, tracks) and gone == len(part.seen(self._stored))

        return self._range_edit(part), is_right

    def drop(self, track: EditedTrack, first: int, last: int) -> tuple[Edit, Verifier]:
        part = self._part(track, first, last)
        if np.isnan(part.bodies(self._stored)).all():
            raise UndulaError(f"Track {track.id} has no midline in those frames.")

        def is_right(tracks: EditedTracks) -> bool:
            bodies = tracks[track.id].within(part.first, part.last).bodies(self._stored)
            return self._others_unchanged(track, tracks) and bool(np.isnan(bodies).all())

        return self._range_edit(part), is_right

    def split(self, track: EditedTrack, first: int, _: int) -> tuple[Edit, Verifier]:
        halves = self._pieces(track, [first])
        if None in halves:
            raise UndulaError(f"To split track {track.id}, go to a frame inside it.")
        return self._joint_edit([track], first, first, [(first, halves[0], halves[1])])

    def join(self, earlier: EditedTrack, later: EditedTrack, *_: int) -> tuple[Edit, Verifier]:
        frame = later.first
        return self._joint_edit([earlier, later], frame, frame, [(frame, earlier, later)])

    def swap(
        self, one: EditedTrack, other: EditedTrack, first: int, last: int
    ) -> tuple[Edit, Verifier]:
        is_open = last >= max(one.last, other.last)
        first = max(first, one.first, other.first)
        cuts = [first] if is_open else [first, min(last, one.last, other.last) + 1]
        pieces = self._pieces(one, cuts), self._pieces(other, cuts)
        if pieces[0][1] is None or pieces[1][1] is None:
            raise UndulaError(f"Tracks {one.id} and {other.id} are not both seen in those frames.")
        joints = [
            (frame, earlier[index], later[index + 1])
            for index, frame in enumerate(cuts)
            for earlier, later in (pieces, pieces[::-1])
            if earlier[index] and later[index + 1]
        ]
        if not joints:
            raise UndulaError(
                "That would only exchange their numbers. Go to where they get mixed up."
            )
        return self._joint_edit([one, other], first, max(first, cuts[-1] - 1), joints)

    def _part(self, track: EditedTrack, first: int, last: int) -> EditedTrack:
        part = track.within(first, last).trimmed(self._stored)
        if part is None:
            raise UndulaError(f"Track {track.id} is not seen in those frames.")
        return part

    def _pieces(self, track: EditedTrack, cuts: list[int]) -> list[Any]:
        spans = zip([track.first, *cuts], [*cuts, track.last + 1], strict=True)
        return [track.within(start, end - 1).trimmed(self._stored) for start, end in spans]

    def _others_unchanged(self, track: EditedTrack, tracks: EditedTracks) -> bool:
        return all(tracks.get(id) is old for id, old in self._before.items() if id != track.id)

    def _path(self, part: EditedTrack, frames: np.ndarray, *more: np.ndarray) -> list[list[float]]:
        values = np.column_stack([self._stored.centroid[part.rows[frames - part.first]], *more])
        return simplified_trajectory(frames, values, self._edit.size, exact=self._exact)

    def _range_edit(self, part: EditedTrack, *more: np.ndarray) -> Edit:
        seen = part.seen(self._stored)
        span: dict[str, Any] = {"first": part.first, "last": part.last, "seen": len(seen)}
        return replace(self._edit, tracks=[part.id], trail=self._path(part, seen, *more), **span)

    def _anchor(self, piece: EditedTrack, end: int) -> np.ndarray:
        """Return a few frames near the start (1) or the end (-1), where the worm is alone.

        While worms touch, a later tracking may assign their identities differently.
        """
        seen = piece.seen(self._stored)
        alone = self._stored.flags[piece.rows[seen - piece.first]] & Flag.TOUCHING.value == 0
        frames = (seen[alone] if alone.any() else seen)[::end][:_ANCHOR_ROWS]
        return frames[np.abs(frames - frames[0]) < 2 * _ANCHOR_ROWS][::end]

    def _joint_edit(
        self,
        tracks: list[EditedTrack],
        first: int,
        last: int,
        links: list[tuple[int, EditedTrack, EditedTrack]],
    ) -> tuple[Edit, Verifier]:
        joints, ends = [], []
        for frame, before, after in links:
            ending, starting = self._anchor(before, -1), self._anchor(after, 1)
            paths = {"before": self._path(before, ending), "after": self._path(after, starting)}
            joints.append({"frame": frame} | paths)
            row_before = before.rows[ending[0] - before.first]
            ends.append([row_before, after.rows[starting[0] - after.first]])
        edit = replace(
            self._edit, tracks=[track.id for track in tracks], first=first, last=last, joints=joints
        )

        def is_right(result: EditedTracks) -> bool:
            changed = [track.rows for track in result.values() if track.edited_by == edit.id]
            # Both rows of a joint must end up in one track, or for a split in two.
            together = {max(np.isin(pair, rows).sum() for rows in changed) for pair in ends}
            return together == {1 if edit.kind == "split" else 2}

        return edit, is_right


def numbers_in(values: Any) -> list[float]:
    """Return a request's list of numbers, or refuse it."""
    if isinstance(values, list) and all(
        isinstance(value, int | float) and abs(value) < 1e9 for value in values
    ):
        return [float(value) for value in values]
    raise UndulaError("A number is missing or out of range.")


def _scale(request: dict[str, Any], opened: OpenRecording) -> Edit:
    if opened.results.metadata.in_um:
        raise UndulaError("These tracks came in micrometres, so they need no scale.")
    length_px, length_um = numbers_in([request.get("length_px"), request.get("length_um")])
    if length_px < 2 or length_um <= 0:
        raise UndulaError("Draw a line of two pixels or more, and give a length above 0.")
    um_per_px = calibration_options(None, float(f"{length_um / length_px:.6g}"))["um_per_px"]
    return Edit(kind="scale", um_per_px=um_per_px, replaces=given_scales(opened.entry))


def _region(request: dict[str, Any], opened: OpenRecording) -> Edit:
    name = _name(request)
    if request.get("shape") == "none":
        return Edit(kind="region", name=LAWN, shape="none")
    return Edit(kind="region", name=name, unit=_unit(opened), **_shape(request, opened))


def _reshape(request: dict[str, Any], opened: OpenRecording) -> Edit:
    parts = request.get("parts")
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise UndulaError("There is no such edit. Reload the page.")
    shapes = [_shape(part, opened) for part in parts]
    return Reshape(name=_name(request), unit=_unit(opened), parts=shapes)


def _name(request: dict[str, Any]) -> str:
    name = region_name(str(request.get("name", "")).strip())
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise UndulaError(f"Name the region in up to {_MAX_NAME_LENGTH} letters and digits.")
    return name


def _unit(opened: OpenRecording) -> str:
    """Return the unit of stored shapes: pixels if possible, which follow a corrected scale."""
    metadata = opened.results.metadata
    return "um" if metadata.in_um and not metadata.um_per_px else ""


def _shape(
    request: dict[str, Any], opened: OpenRecording, *, as_pixels: bool = True
) -> dict[str, Any]:
    """Return a shape as it is stored, given one on the plate in the unit of the tracks."""
    shape, numbers = str(request.get("shape")), np.array(numbers_in(request.get("numbers")))
    is_polygon = shape == "polygon" and len(numbers) % 2 == 0 and len(numbers) <= 2 * MAX_CORNERS
    if not (is_polygon or _NUMBER_COUNTS.get(shape) == len(numbers)):
        raise UndulaError(f"Draw a circle, a rectangle, or up to {MAX_CORNERS:,} corners.")
    corners = outline_of(shape, numbers.tolist())
    if sides_cross(corners):
        raise UndulaError("The sides of that polygon cross. Click its corners in order.")
    if not has_area(corners):
        raise UndulaError("That shape encloses nothing.")
    points = numbers if is_polygon else numbers[:2]
    points -= np.tile(first_view(opened.tracking), len(points) // 2)
    if as_pixels and opened.results.metadata.in_um:
        numbers /= opened.results.metadata.um_per_px or 1
    digits = 4 - math.floor(math.log10(np.ptp(corners)))
    return {"shape": shape, "numbers": numbers.round(max(digits, 2)).tolist()}
