"""A user's regions and lawn, from pixels of the image to where the tracks are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.stored.edits import Edit, Reshape, read_history
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.regions import LAWN, outline_of
from undula.model.errors import InputError, UndulaError
from undula.model.tracking import Region, Tracking

Shapes = Sequence[dict[str, Any]]

_NO_RECORDING = "*"  # which no id can be


def shapes_of(regions: Shapes, id: str, edits: Sequence[Edit] = ()) -> list[dict[str, Any]]:
    """Return a recording's shapes: for each name those drawn, or else its own, or the study's."""
    shapes: list[dict[str, Any]] = []
    for edit in edits:
        if edit.kind == "region":
            # A region may have many parts, but there is one lawn.
            shapes = [each for each in shapes if not each["name"] == edit.name == LAWN]
            shapes.append({key: getattr(edit, key) for key in ("name", "shape", "numbers", "unit")})
        elif isinstance(edit, Reshape):
            shapes = [each for each in shapes if each["name"] != edit.name]
            # An empty shape stands for a deleted region, and hides those of the regions file.
            parts = edit.parts or [{"shape": "none", "numbers": []}]
            shapes += [{"name": edit.name, **part, "unit": edit.unit} for part in parts]
    for owner in (id, ""):
        names = {shape["name"] for shape in shapes}
        shapes += [one for one in regions if one["recording"] == owner and one["name"] not in names]
    return shapes


def with_drawn_names(regions: Shapes, folder: ResultsFolder) -> list[dict[str, Any]]:
    """Return the study's shapes, with an empty one for each name that was drawn anywhere.

    That gives the tables their columns. The outlines stay among the edits.
    """
    names = set()
    for path in folder.recordings.glob(f"*/{folder.edits('').name}"):
        with suppress(InputError):  # that recording fails by itself
            drawn = shapes_of([], "", read_history(path).active)
            names |= {shape["name"] for shape in drawn if shape["shape"] != "none"}
    return [shape for shape in regions if shape["recording"] != _NO_RECORDING] + [
        {"recording": _NO_RECORDING, "name": name, "shape": "none", "numbers": []}
        for name in sorted(names - {LAWN})
    ]


def with_lawn(tracking: Tracking, shapes: Shapes, um_per_px: float | None) -> Tracking:
    """Return the tracking as it is stored, with the user's lawn in place of its own."""
    for shape in shapes:
        if shape["name"] == LAWN:
            outline = None if shape["shape"] == "none" else _outline(shape, tracking, um_per_px)
            return replace(tracking, lawn=outline)
    return tracking


def regions_as_stored(tracking: Tracking, shapes: Shapes, um_per_px: float | None) -> list[Region]:
    """Return the named regions in the coordinates of the wells and the lawn of `tracking`."""
    return [
        Region(shape["name"], _outline(shape, tracking, um_per_px))
        for shape in shapes
        if shape["name"] != LAWN and shape["shape"] != "none"
    ]


def regions_on_plate(tracking: Tracking, shapes: Shapes, um_per_px: float | None) -> list[Region]:
    """Return the named regions in the coordinates of ``tracking.on_plate(um_per_px)``."""
    scale = 1 if is_in_um(tracking) else um_per_px or 1
    stored = regions_as_stored(tracking, shapes, um_per_px)
    return [Region(region.name, region.outline * scale) for region in stored]


def out_of_view(tracking: Tracking, shapes: Shapes) -> list[str]:
    """Return the names of shapes outside a fixed camera's view, as when given in micrometres."""
    if tracking.frame_size is None or tracking.view_offset is not None:
        return []
    in_pixels = (each for each in shapes if not each.get("unit"))
    outlines = ((each["name"], outline_of(each["shape"], each["numbers"])) for each in in_pixels)
    return [
        name
        for name, corners in outlines
        if len(corners)
        and ((corners.max(axis=0) < 0) | (corners.min(axis=0) > tracking.frame_size)).any()
    ]


def is_in_um(tracking: Tracking) -> bool:
    """Return whether the tracks are in micrometres, as imported ones may be from the start."""
    return any(track.unit == "um" for track in tracking.tracks)


def _outline(shape: dict[str, Any], tracking: Tracking, um_per_px: float | None) -> np.ndarray:
    outline = outline_of(shape["shape"], shape["numbers"])
    if shape.get("unit") == "um":
        return outline
    if is_in_um(tracking):
        if um_per_px is None:
            raise UndulaError(
                "its tracks are in micrometres and the regions in pixels. Give --um-per-px."
            )
        return outline * um_per_px
    return outline + first_view(tracking)


def first_view(tracking: Tracking) -> np.ndarray:
    """Return where on the plate the first frame lies, whose pixels are those of regions."""
    offsets = np.zeros((0, 2)) if tracking.view_offset is None else tracking.view_offset
    return next(iter(offsets[~np.isnan(offsets[:, 0])]), np.zeros(2))
