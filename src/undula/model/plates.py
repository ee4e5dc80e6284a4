"""The names of a plate's wells, and which of them a camera sees."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from string import digits
from typing import NamedTuple

import numpy as np

from undula.model.label_names import is_flagged, words_of
from undula.model.recording import Recording
from undula.model.tracking import Region, Tracking

IN_PICTURE = "well_in_picture"
"""The label that gives a well's name as counted from the top left of the picture."""

ROTATIONS = {str(degrees): degrees % 360 for degrees in range(-270, 361, 90)}
"""How far the plate is turned clockwise in the picture, by what may be typed."""

PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
"""The rows and columns of standard plates."""

_WELL = re.compile(r"(?:WELL[ _]?)?([A-Z]|A[A-Z])[-_ :/]?0*([1-9]\d?)")
_BASELINES = frozenset({"prestim", "pre", "before", "baseline", "prestimulus"})
# The cameras of the Hydra rigs that Tierpsy's settings list. Other rigs are known by their name.
_HYDRA_SERIALS = re.compile(
    r"\b(229568(0[5679]|1[1-46-9]|2[2379]|3[1-4679]|40)|225945(4[6-9]|59)|22436248|2462969[18])\b"
)
# A row or column of which less is in view belongs to a neighbouring camera.
_MOSTLY_IN_VIEW = 0.7


class Placement(NamedTuple):
    """Which wells of the plate a picture shows.

    Attributes
    ----------
    names
        The printed name of each well that has another in the picture. It is empty for a well that
        the frame cuts and the plate map leaves out.
    rotation
        The `rotation_of` the recording, if that was used.
    is_assumed
        Whether the map has too few wells to fix the block, so cameras were taken to tile the plate.
    """

    names: dict[str, str]
    rotation: int = 0
    is_assumed: bool = False


@lru_cache(maxsize=4096)
def plain_well(name: str) -> str:
    """Return a well's name in one spelling: A1 and a01 are one well."""
    position = position_of(name)
    return well_name(*position) if position else re.sub(r"(?<!\d)0+(?=\d)", "", name.upper())


def position_of(name: str) -> tuple[int, int] | None:
    """Return a well's row and column, counted from 0; None for a name that is not like ``E5``."""
    if not (found := _WELL.fullmatch(name.upper())):
        return None
    letters, number = found.groups()
    return 26 * (len(letters) - 1) + ord(letters[-1]) - ord("A"), int(number) - 1


def well_name(row: int, column: int) -> str:
    """Return the name of the well in a row and a column, which are counted from 0."""
    prefix = chr(ord("A") + row // 26 - 1) if row >= 26 else ""
    return f"{prefix}{chr(ord('A') + row % 26)}{column + 1}"


def wells_in_range(text: str) -> list[str]:
    """Return the wells of blocks such as ``E5-H8, A1-3``, row by row. Other text is one well.

    Examples
    --------
    >>> wells_in_range("A3:B4"), wells_in_range("A1-2; C3"), wells_in_range("left")
    (['A3', 'A4', 'B3', 'B4'], ['A1', 'A2', 'C3'], ['left'])
    """
    if position_of(text):
        return [text]
    wells = []
    for block in map(str.strip, re.split("[,;]", text)):
        first, *others = re.split(r" ?[-–:] ?", block, maxsplit=1)
        last = others[0] if others else first
        start = position_of(first)
        end = position_of(first.rstrip(digits) + last if last.isdecimal() else last)
        if not (start and end):
            return [text]
        spans = (range(min(ends), max(ends) + 1) for ends in zip(start, end, strict=True))
        wells += [well_name(row, column) for row, column in product(*spans)]
    return wells


def plate_shape(wells: Iterable[str]) -> tuple[int, int]:
    """Return the rows and columns of the smallest standard plate that has all these wells.

    Examples
    --------
    >>> plate_shape(["B2", "G11"])
    (8, 12)
    """
    rows, columns = np.max([(0, 0), *filter(None, map(position_of, wells))], axis=0) + 1
    fitting = (shape for shape in PLATE_SHAPES if shape[0] >= rows and shape[1] >= columns)
    return next(fitting, (int(rows), int(columns)))


def bad_wells(recording: Recording) -> list[str]:
    """Return the wells that a recording's plate map or its own file marks as bad."""
    flagged = [well for well, own in recording.well_labels.items() if is_flagged(own)]
    return [*map(plain_well, [*flagged, *recording.bad_wells])]


def baseline_phase(phases: Iterable[str]) -> str | None:
    """Return the phase that is named as the one before a stimulus, if exactly one is."""
    found = {phase for phase in phases if _BASELINES.intersection(words_of(phase))}
    return found.pop() if len(found) == 1 else None


def rotation_of(recording: Recording, rows_in_view: int | None = None) -> int:
    """Return how far the plate is turned clockwise in the picture, in degrees.

    Parameters
    ----------
    rows_in_view
        By default, as many as the recording's plate map has.
    """
    labels = recording.labels
    if "rotation" in labels:
        return ROTATIONS.get(labels["rotation"], 0)
    # The three cameras of a Hydra rig over the upper half of the plate are upside down.
    rows = {position[0] for position in map(position_of, recording.well_labels) if position}
    is_upper_half = rows and max(rows) < (rows_in_view or len(rows))
    return 180 if is_upper_half and is_from_hydra(recording) else 0


def is_from_hydra(recording: Recording) -> bool:
    """Return whether the sheet names a Hydra rig, or the camera is one of a known Hydra rig."""
    labels = recording.labels
    rig = labels.get("instrument_name") or labels.get("rig", "")
    camera = f"{labels.get('camera_serial', '')} {recording.source}"
    return rig.casefold().startswith("hydra") or bool(_HYDRA_SERIALS.search(camera))


def place_wells(recording: Recording, picture: Tracking) -> Placement:
    """Return the printed names of the wells that were outlined in a recording's picture.

    The wells that the sheet lists for the recording say which block of the plate is in view.
    """
    stated = {
        plain_well(own[IN_PICTURE]): plain_well(name)
        for name, own in recording.well_labels.items()
        if IN_PICTURE in own
    }
    if stated:
        names = {well.name: stated.get(plain_well(well.name), "") for well in picture.wells}
        return Placement({old: new for old, new in names.items() if old != new})
    mapped = [*filter(None, map(position_of, recording.well_labels))]
    if not (mapped or rotation_of(recording)) or not _are_named_from_top_left(picture.wells):
        return Placement({})

    positions = np.array([position_of(well.name) for well in picture.wells])
    in_view = np.array([_fraction_in_view(well, picture) for well in picture.wells])
    is_whole = in_view >= min(_MOSTLY_IN_VIEW, in_view.max())
    rotation = rotation_of(recording, len({*positions[is_whole, 0]}))
    for _ in range(rotation // 90):
        rows, columns = positions.T
        positions = np.stack([columns.max() - columns, rows], axis=1)
    is_kept, is_assumed = np.ones(len(positions), bool), False
    for in_picture, on_plate in zip(positions.T, zip(*mapped, strict=True), strict=False):
        first, last = min(on_plate), max(on_plate)
        count, whole = in_picture.max() + 1, in_picture[is_whole]
        if last - first + 1 == count:
            in_picture += first
        elif last - first == np.ptp(whole):
            is_kept &= (in_picture >= whole.min()) & (in_picture <= whole.max())
            in_picture += first - whole.min()
        elif last >= count and first // count == last // count:
            in_picture += first // count * count
            is_assumed = True
    names = {
        well.name: well_name(*position) if kept else ""
        for well, position, kept in zip(picture.wells, positions.tolist(), is_kept, strict=True)
    }
    return Placement({old: new for old, new in names.items() if old != new}, rotation, is_assumed)


def _are_named_from_top_left(wells: Sequence[Region]) -> bool:
    """Return whether wells are named as Undula finds them. Tierpsy's have their printed names."""
    found = [position_of(well.name) for well in wells]
    if len(found) < 2 or None in found:
        return False
    positions = np.array(found)
    centres = np.array([well.outline.mean(axis=0)[::-1] for well in wells])
    # How rows and columns vary with y and x: each must rise along its own axis, if it varies.
    slopes = (positions - positions.mean(axis=0)).T @ (centres - centres.mean(axis=0))
    runs_along_axes = np.diag(slopes) >= abs(slopes).max(axis=1)
    return bool(runs_along_axes.all() and not positions.min(axis=0).any())


def _fraction_in_view(well: Region, picture: Tracking) -> float:
    """Return the lesser of the fractions of a well's width and height that lie in the frame."""
    if picture.frame_size is None:
        return 1.0
    ends = np.array([well.outline.min(axis=0), well.outline.max(axis=0)])
    return float((np.ptp(ends.clip(0, picture.frame_size), axis=0) / np.ptp(ends, axis=0)).min())


def with_well_names(tracking: Tracking, names: Mapping[str, str]) -> Tracking:
    """Return a tracking with the `Placement.names` of its wells, in the order of the plate."""
    if not names:
        return tracking
    wells = [replace(well, name=names.get(well.name, well.name)) for well in tracking.wells]
    wells.sort(key=lambda well: position_of(well.name) or (0, 0))
    tracks = [
        replace(track, well=names.get(track.well, track.well) or None) if track.well else track
        for track in tracking.tracks
    ]
    return replace(tracking, tracks=tracks, wells=[well for well in wells if well.name])
