"""``edits.jsonl``: what a person corrected in one recording. Lines are only ever added."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from undula.io.atomic import write_bytes
from undula.io.stored.field_types import checked
from undula.io.stored.versions import check_format, format_of
from undula.io.tabular.regions import outline_of
from undula.model.errors import InputError
from undula.model.examples import Appearance
from undula.model.track import POINTS

TRACK_EDITS = ("flip", "exclude", "split", "join", "swap", "mend", "drop", "area")

Trajectory = list[list[float]]
"""Where a worm was: rows of frame, x and y, between which it moved evenly.

For a flip, two more columns hold the step from the tail to the head.
"""

_LOCK_WAIT_S = 20


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True, kw_only=True)
class Edit:
    """One correction. Positions are in the coordinates in which the tracks are stored.

    A kind that needs more fields has a subclass. A field added here would change the hash of
    every stored edit, and so outdate the results that were made with it.

    Attributes
    ----------
    kind
        One of `KINDS`.
    tracks
        The numbers that the tracks had then. They describe the edit; `trail` finds its worm.
    first, last, seen
        Its frames, and in how many of them the worm was seen.
    size
        The length of a typical worm, by which distances are judged.
    joints
        For each cut or link between tracks, a ``frame`` and the trajectories ``before`` it and
        ``after`` it.
    times
        If the recording had unreadable frames: rows of a frame that the edit names, and its time.
    replaces
        The scales that the sheet and the options gave when this one was drawn.
    name, shape, numbers, unit
        A region as in a regions file; in ``um`` on imported tracks that have no pixels. An
        excluded area has no name, and is in the unit of the tracks.
    shared
        Whether other recordings were given this edit too.
    as_displayed
        Whether it was made on a picture that was turned or stretched as the video's tags ask.
    """

    kind: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    made: str = field(default_factory=_now)
    tracks: list[int] = field(default_factory=list)
    first: int = 0
    last: int = 0
    seen: int = 0
    size: float = 0.0
    trail: Trajectory = field(default_factory=list)
    joints: list[dict[str, Any]] = field(default_factory=list)
    times: list[list[float]] = field(default_factory=list)
    um_per_px: float = 0.0
    replaces: list[float] = field(default_factory=list)
    name: str = ""
    shape: str = ""
    numbers: list[float] = field(default_factory=list)
    unit: str = ""
    shared: bool = False
    as_displayed: bool = False


@dataclass(frozen=True, kw_only=True)
class ExampleEdit(Edit):
    """A worm that a person pointed at, or something that is no worm.

    Its `trail` is one row of frame, x and y. `first` and `last` are that frame. `appearance` has
    the fields of an `Appearance`, so that no video is needed to use it in other recordings.
    """

    kind: str = "example"
    is_worm: bool = False
    appearance: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SharedExamples(Edit):
    """The `appearance` of each example that the recording `name` gave to those of its rig."""

    kind: str = "shared examples"
    worms: list[dict[str, Any]] = field(default_factory=list)
    others: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Reshape(Edit):
    """All the shapes that the region `name` has from now on, each a ``shape`` and its ``numbers``.

    Without any, the region is deleted.
    """

    kind: str = "reshape"
    parts: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Mend(Edit):
    """A midline that a person drew, and those that were fitted from it.

    Its `trail` is that of a flip. It also covers any frames whose head had to change ends.

    Attributes
    ----------
    frame
        The frame that was drawn.
    midlines
        Rows of a frame, and then x and y of each of the 49 points, head first.
    quality, coiled
        For each of those rows, how well it fits (None if unknown), and whether it touches itself.
    widths
        At each point; empty if unknown.
    moves_head
        Whether the head changed ends in frames beyond those midlines.
    """

    kind: str = "mend"
    frame: int = 0
    # `checked` would take long over every number, so `_has_midlines` checks them as one array.
    midlines: list[Any] = field(default_factory=list)
    quality: list[float | None] = field(default_factory=list)
    coiled: list[bool] = field(default_factory=list)
    widths: list[float] = field(default_factory=list)
    moves_head: bool = False


@dataclass(frozen=True)
class Kind:
    """How one kind of edit is stored.

    Attributes
    ----------
    is_valid
        Whether an edit that was read has all that this kind needs.
    holder
        The class that has its fields.
    version
        The first format version that has this kind.
    """

    is_valid: Callable[[Any], bool]
    holder: type[Edit] = Edit
    version: int = 2


def _columns(*trajectories: Trajectory) -> set[tuple[int, ...]]:
    return {np.array(trajectory, float).shape[1:] for trajectory in trajectories}


def _has_trail(edit: Edit) -> bool:
    has_heads = edit.kind in ("flip", "mend")
    return edit.size > 0 and _columns(edit.trail) == {(5,) if has_heads else (3,)}


def _has_midlines(edit: Mend) -> bool:
    rows = np.array(edit.midlines, float)
    return (
        _has_trail(edit)
        and rows.shape == (len(edit.quality), 1 + 2 * POINTS)
        and bool(np.isfinite(rows).all())
        and len(edit.coiled) == len(rows)
        and len(edit.widths) in (0, POINTS)
    )


def _has_joints(edit: Edit) -> bool:
    trajectories = [joint[side] for joint in edit.joints for side in ("before", "after")]
    has_frames = all(isinstance(joint["frame"], int) for joint in edit.joints)
    return edit.size > 0 and has_frames and _columns(*trajectories) == {(3,)}


def _has_outline(edit: Edit) -> bool:
    corners = outline_of(edit.shape, edit.numbers)
    return bool(edit.name) and (edit.shape == "none" or len(corners) > 2)


def _has_outlines(edit: Reshape) -> bool:
    outlines = (outline_of(part["shape"], part["numbers"]) for part in edit.parts)
    return bool(edit.name) and all(len(corners) > 2 for corners in outlines)


def _is_appearance(fields: dict[str, Any], *, is_worm: bool) -> bool:
    own = checked(Appearance(**fields))
    settings = own.length_px, own.width_px, own.contrast, own.threshold, own.light, own.exposure
    return not is_worm or (min(settings) > 0 and own.reduction in (0, 1, 2, 4, 8, 16, 32))


def _is_example(edit: ExampleEdit) -> bool:
    has_one_point = np.array(edit.trail, float).shape == (1, 3)
    return has_one_point and _is_appearance(edit.appearance, is_worm=edit.is_worm)


def _has_appearances(edit: SharedExamples) -> bool:
    has_worms = all(_is_appearance(each, is_worm=True) for each in edit.worms)
    return has_worms and all(_is_appearance(each, is_worm=False) for each in edit.others)


KINDS = {
    "flip": Kind(_has_trail, version=1),
    "exclude": Kind(_has_trail, version=1),
    "split": Kind(_has_joints, version=1),
    "join": Kind(_has_joints, version=1),
    "swap": Kind(_has_joints, version=1),
    "scale": Kind(lambda edit: edit.um_per_px > 0, version=1),
    "region": Kind(_has_outline, version=1),
    "reshape": Kind(_has_outlines, Reshape),
    "example": Kind(_is_example, ExampleEdit),
    "shared examples": Kind(_has_appearances, SharedExamples),
    "mend": Kind(_has_midlines, Mend),
    "drop": Kind(_has_trail),
    "area": Kind(lambda edit: len(outline_of(edit.shape, edit.numbers)) > 2),
}


@dataclass
class History:
    """Every edit in the order of making; the ids of those undone, and of those next to redo."""

    edits: list[Edit] = field(default_factory=list)
    undone: set[str] = field(default_factory=set)
    to_redo: list[str] = field(default_factory=list)

    @property
    def active(self) -> list[Edit]:
        """The edits in force."""
        return [edit for edit in self.edits if edit.id not in self.undone]


def read_history(path: Path, to_display: list[list[float]] | None = None) -> History:
    """Read a recording's edits; without a file there are none.

    Those made on the picture as it is stored are moved by the affine map `to_display`, if given.
    """
    history = History()
    lines = path.read_bytes().splitlines() if path.exists() else []
    records = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    for number, line in records:
        try:
            if number == records[0][0]:
                check_format(path, "edits", orjson.loads(line))
            else:
                _take(history, _entry_in(line))
        except (ValueError, TypeError, KeyError, AttributeError):
            remedy = "Restore the file, or delete that line and make the correction again"
            raise InputError(path, f"line {number} is damaged", remedy) from None
    if to_display:
        history.edits = [_displayed(edit, np.array(to_display)) for edit in history.edits]
    return history


def _displayed(edit: Edit, matrix: np.ndarray) -> Edit:
    if edit.as_displayed:
        return edit
    linear, shift = matrix[:, :2].T, matrix[:, 2]

    def as_polygon(shape: str, numbers: list[float]) -> dict[str, Any]:
        corners = outline_of(shape, numbers) @ linear + shift
        return {"shape": "polygon", "numbers": corners.ravel().tolist()}

    if isinstance(edit, Reshape):
        parts = [as_polygon(part["shape"], part["numbers"]) for part in edit.parts]
        return replace(edit, parts=parts)
    if edit.numbers:
        return replace(edit, **as_polygon(edit.shape, edit.numbers))

    def moved(trajectory: Trajectory) -> Trajectory:
        return [
            [
                frame,
                *((x, y) @ linear + shift).tolist(),
                *((step @ linear).tolist() if step else []),
            ]
            for frame, x, y, *step in trajectory
        ]

    if isinstance(edit, Mend):
        midlines = [
            [frame, *(np.reshape(points, (-1, 2)) @ linear + shift).ravel().tolist()]
            for frame, *points in edit.midlines
        ]
        edit = replace(edit, midlines=midlines)
    joints = [
        joint | {side: moved(joint[side]) for side in ("before", "after")} for joint in edit.joints
    ]
    return replace(edit, trail=moved(edit.trail), joints=joints)


@lru_cache(maxsize=4096)  # The viewer reads the file again after every edit.
def _entry_in(line: bytes) -> Edit | tuple[str, str]:
    """Return a line's edit, or else ``undo`` or ``redo`` with an edit's id."""
    record = orjson.loads(line)
    if record["kind"] in ("undo", "redo") and isinstance(record["of"], str):
        return record["kind"], record["of"]
    kind = KINDS[record["kind"]]
    edit = checked(kind.holder(**record))
    if not (kind.is_valid(edit) and all(len(row) == 2 for row in edit.times)):
        raise ValueError(edit.kind)
    return edit


def _take(history: History, entry: Edit | tuple[str, str]) -> None:
    if isinstance(entry, Edit):
        history.edits.append(entry)
        history.to_redo = []
        return
    kind, id = entry
    history.to_redo = [each for each in history.to_redo if each != id]
    history.undone.discard(id)
    if kind == "undo":
        history.undone.add(id)
        history.to_redo.append(id)


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Keep other writers of this file waiting. The system releases the lock if the process dies."""
    from filelock import FileLock

    try:
        held = FileLock(path.with_name(".edits.lock"), timeout=_LOCK_WAIT_S).acquire()
    except OSError as error:
        remedy = "Check the folder's permissions, and close other viewers of it"
        raise InputError(path, "it cannot be written", remedy) from error
    with held:
        yield


def add_edit(path: Path, edit: Edit) -> None:
    """Add an edit, while `holding` the file."""
    values = ((each.name, getattr(edit, each.name)) for each in fields(edit))
    _add(path, {name: value for name, value in values if value}, KINDS[edit.kind].version)


def set_undone(path: Path, id: str, undone: bool) -> None:
    """Undo or redo an edit, while `holding` the file."""
    _add(path, {"kind": "undo" if undone else "redo", "of": id, "made": _now()}, version=1)


def _add(path: Path, record: dict[str, Any], version: int) -> None:
    """Add a line, and raise the file's format version to `version` if it is lower.

    So an earlier Undula reads the file for as long as it can, and then refuses it by its version.
    """
    lines = path.read_bytes().strip().splitlines() if path.exists() else []
    if lines:
        read_history(path)  # A damaged or newer file is named, and is left as it is.
        version = max(version, orjson.loads(lines[0])["format_version"])
    header = format_of("edits") | {"format_version": version}
    # Replacing the file, where appending would do, means that a kill cannot leave half a line.
    write_bytes(path, b"\n".join([orjson.dumps(header), *lines[1:], orjson.dumps(record), b""]))
