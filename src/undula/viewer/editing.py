"""From what a person asks for on the page to an edit that does not depend on track numbers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.stored.edits import Edit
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
from undula.study.edits.frames import with_times
from undula.study.edits.strands import TURNED, Strand, Strands
from undula.study.edits.trails import trail_of
from undula.study.places import first_view
from undula.viewer.opened import Opened

Asked = dict[str, Any]
Check = Callable[[Strands], bool]

_TRACKS_NEEDED = {"flip": 1, "exclude": 1, "split": 1, "join": 2, "swap": 2}
_ANCHOR_ROWS = 10
# The stump of a worm that is cut in two can outlast the start of its next track by so many frames.
_MOST_SHARED_FRAMES = 25
_NUMBER_COUNTS = {"circle": 3, "rectangle": 4, "none": 0}
_LONGEST_NAME = 60


def make_edit(asked: Asked, opened: Opened) -> Edit:
    """Return the edit, having checked that it does to the present tracks just what was asked."""
    kind = str(asked.get("kind"))
    if kind == "scale":
        return _scale(asked, opened)
    if kind == "region":
        return _region(asked, opened)
    marks = asked.get("tracks")
    if kind not in _TRACKS_NEEDED or not isinstance(marks, list):
        raise UndulaError("There is no such edit. Reload the page.")
    strands = list(dict.fromkeys(map(opened.strand, marks)))
    if len(strands) != _TRACKS_NEEDED[kind]:
        needed = "a track" if _TRACKS_NEEDED[kind] == 1 else "two tracks, the second with Shift"
        raise UndulaError(f"To {kind}, select {needed}.")
    first, last = (round(each) for each in _numbers([asked.get("first"), asked.get("last")]))
    for exact in (False, True):
        maker = _Maker(opened, kind, exact)
        edit, is_right = getattr(maker, kind)(*strands, first, last)
        if opened.about["damage"]:
            edit = with_times(edit, opened.stored)
        result = replay([*opened.history.active, edit], opened.stored, opened.corrected)
        if result.fates[edit.id] == "applied" and is_right(result.strands):
            return edit
    raise UndulaError(
        "Another worm is at the very same place there. Choose more frames, or others."
    )


class _Maker:
    """Each method returns an edit, and a check of the tracks that it should give."""

    def __init__(self, opened: Opened, kind: str, exact: bool) -> None:
        self._before, self._stored, self._exact = opened.corrected.strands, opened.stored, exact
        self._edit = Edit(kind=kind, size=float(opened.stored.worm_size))

    def flip(self, strand: Strand, first: int, last: int) -> tuple[Edit, Check]:
        part = self._part(strand, first, last)
        bodies = part.bodies(self._stored)
        traced = np.flatnonzero(~np.isnan(bodies[:, 0, 0]))
        if not len(traced):
            raise UndulaError(f"Track {strand.id} has no midline in those frames.")
        steps, seen = (bodies[:, -1] - bodies[:, 0])[traced], part.seen(self._stored)
        towards_head = [np.interp(seen - part.first, traced, column) for column in steps.T]
        telling = traced[steps.any(axis=1)]  # a ring has no direction to record

        def is_right(strands: Strands) -> bool:
            head = strands[strand.id].within(part.first, part.last).head
            return self._only(strand, strands) and bool(
                ((head ^ part.head) & TURNED)[telling].all()
            )

        return self._over(part, *towards_head), is_right

    def exclude(self, strand: Strand, first: int, last: int) -> tuple[Edit, Check]:
        part = self._part(strand, first, last)

        def is_right(strands: Strands) -> bool:
            left = len(strands[strand.id].seen(self._stored)) if strand.id in strands else 0
            gone = len(strand.seen(self._stored)) - left
            return self._only(strand, strands) and gone == len(part.seen(self._stored))

        return self._over(part), is_right

    def split(self, strand: Strand, first: int, _: int) -> tuple[Edit, Check]:
        halves = self._pieces(strand, [first])
        if None in halves:
            raise UndulaError(f"To split track {strand.id}, go to a frame inside it.")
        return self._with_joints([strand], first, first, [(first, halves[0], halves[1])])

    def join(self, one: Strand, other: Strand, *_: int) -> tuple[Edit, Check]:
        earlier, later = sorted([one, other], key=lambda strand: (strand.first, strand.last))
        seen = earlier.seen(self._stored), later.seen(self._stored)
        shared, frame = len(np.intersect1d(*seen)), later.first
        before = self._pieces(earlier, [frame])[0]
        if before is None or shared > min(_MOST_SHARED_FRAMES, len(seen[1]) / 2):
            raise UndulaError(
                f"Tracks {one.id} and {other.id} are seen at the same time, so they are two worms. "
                "Swap them, or split one first."
            )
        return self._with_joints([earlier, later], frame, frame, [(frame, before, later)])

    def swap(self, one: Strand, other: Strand, first: int, last: int) -> tuple[Edit, Check]:
        is_open = last >= max(one.last, other.last)
        first = max(first, one.first, other.first)
        cuts = [first] if is_open else [first, min(last, one.last, other.last) + 1]
        pieces = self._pieces(one, cuts), self._pieces(other, cuts)
        if pieces[0][1] is None or pieces[1][1] is None:
            raise UndulaError(f"Tracks {one.id} and {other.id} are not both seen in those frames.")
        joints = [
            (frame, before, after)
            for place, frame in enumerate(cuts)
            for own, others in (pieces, pieces[::-1])
            if (before := own[place]) and (after := others[place + 1])
        ]
        if not joints:
            raise UndulaError("That would only trade their numbers. Go to where they are mixed up.")
        return self._with_joints([one, other], first, max(first, cuts[-1] - 1), joints)

    def _part(self, strand: Strand, first: int, last: int) -> Strand:
        if (part := strand.within(first, last).trimmed(self._stored)) is None:
            raise UndulaError(f"Track {strand.id} is not seen in those frames.")
        return part

    def _pieces(self, strand: Strand, cuts: list[int]) -> list[Any]:
        spans = zip([strand.first, *cuts], [*cuts, strand.last + 1], strict=True)
        return [strand.within(start, end - 1).trimmed(self._stored) for start, end in spans]

    def _only(self, strand: Strand, strands: Strands) -> bool:
        return all(strands.get(id) is old for id, old in self._before.items() if id != strand.id)

    def _trail(self, part: Strand, frames: np.ndarray, *more: np.ndarray) -> list[list[float]]:
        values = np.column_stack([self._stored.centroid[part.rows[frames - part.first]], *more])
        return trail_of(frames, values, self._edit.size, exact=self._exact)

    def _over(self, part: Strand, *more: np.ndarray) -> Edit:
        seen = part.seen(self._stored)
        span: Asked = {"first": part.first, "last": part.last, "seen": len(seen)}
        return replace(self._edit, tracks=[part.id], trail=self._trail(part, seen, *more), **span)

    def _anchor(self, piece: Strand, end: int) -> np.ndarray:
        """Return a few frames near one end, where the worm is alone if it ever is.

        Within a contact, another tracking may tell the worms apart differently.
        """
        seen = piece.seen(self._stored)
        alone = self._stored.flags[piece.rows[seen - piece.first]] & Flag.TOUCHING.value == 0
        frames = (seen[alone] if alone.any() else seen)[::end][:_ANCHOR_ROWS]
        return frames[np.abs(frames - frames[0]) < 2 * _ANCHOR_ROWS][::end]

    def _with_joints(
        self, strands: list[Strand], first: int, last: int, links: list[tuple[int, Strand, Strand]]
    ) -> tuple[Edit, Check]:
        if len({strand.well for strand in strands} - {None}) > 1:
            raise UndulaError("Those tracks are in different wells.")
        joints, ends = [], []
        for frame, before, after in links:
            anchors = {"before": (before, self._anchor(before, -1))}
            anchors["after"] = after, self._anchor(after, 1)
            joints.append({"frame": frame} | {k: self._trail(*v) for k, v in anchors.items()})
            ends.append([piece.rows[own[0] - piece.first] for piece, own in anchors.values()])
        edit = replace(
            self._edit, tracks=[each.id for each in strands], first=first, last=last, joints=joints
        )

        def is_right(result: Strands) -> bool:
            changed = [strand.rows for strand in result.values() if strand.edited_by == edit.id]
            holders = {max(np.isin(pair, rows).sum() for rows in changed) for pair in ends}
            return holders == {1 if edit.kind == "split" else 2}

        return edit, is_right


def _numbers(values: Any) -> list[float]:
    if isinstance(values, list) and all(
        isinstance(value, int | float) and abs(value) < 1e9 for value in values
    ):
        return [float(value) for value in values]
    raise UndulaError("A number is missing or out of range.")


def _scale(asked: Asked, opened: Opened) -> Edit:
    if opened.about["in_um"]:
        raise UndulaError("These tracks came in micrometres, so they need no scale.")
    length_px, length_um = _numbers([asked.get("length_px"), asked.get("length_um")])
    if length_px < 2 or length_um <= 0:
        raise UndulaError("Draw a line of two pixels or more, and give a length above 0.")
    um_per_px = calibration_options(None, float(f"{length_um / length_px:.6g}"))["um_per_px"]
    return Edit(kind="scale", um_per_px=um_per_px, replaces=given_scales(opened.entry))


def _region(asked: Asked, opened: Opened) -> Edit:
    """Take a shape in the coordinates of the tracks, with the camera's movement taken out."""
    name, shape = region_name(str(asked.get("name", "")).strip()), str(asked.get("shape"))
    if not 0 < len(name) <= _LONGEST_NAME:
        raise UndulaError(f"Name the region in up to {_LONGEST_NAME} letters and digits.")
    numbers = np.array(_numbers(asked.get("numbers")))
    is_polygon = shape == "polygon" and len(numbers) % 2 == 0 and len(numbers) <= 2 * MAX_CORNERS
    if not (is_polygon or _NUMBER_COUNTS.get(shape) == len(numbers)):
        raise UndulaError(f"Draw a circle, a rectangle, or up to {MAX_CORNERS:,} corners.")
    if shape == "none":
        return Edit(kind="region", name=LAWN, shape=shape)
    corners = outline_of(shape, numbers.tolist())
    if sides_cross(corners):
        raise UndulaError("The sides of that polygon cross. Click its corners in order.")
    if not has_area(corners):
        raise UndulaError("That shape encloses nothing.")
    places = numbers if is_polygon else numbers[:2]
    places -= np.tile(first_view(opened.setting), len(places) // 2)
    unit = "um" if opened.about["in_um"] else ""
    if unit and opened.about["um_per_px"]:  # as pixels, it follows a corrected scale
        numbers, unit = numbers / opened.about["um_per_px"], ""
    digits = 4 - math.floor(math.log10(np.ptp(corners)))
    rounded = numbers.round(max(digits, 2)).tolist()
    return Edit(kind="region", name=name, shape=shape, numbers=rounded, unit=unit)
