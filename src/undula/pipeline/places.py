"""A user's regions and lawn, from pixels of the image to where the tracks are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.regions_file import LAWN, outline_of
from undula.model.errors import UndulaError
from undula.model.tracking import Region, Tracking

Shapes = Sequence[dict[str, Any]]


def shapes_of(regions: Shapes, id: str) -> list[dict[str, Any]]:
    """Return a recording's own shapes, and the study's under every other name."""
    own = [shape for shape in regions if shape["recording"] == id]
    names = {shape["name"] for shape in own}
    return own + [each for each in regions if not each["recording"] and each["name"] not in names]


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
    """Return the names of shapes that a still camera cannot see, as when they are in um."""
    if tracking.frame_size is None or tracking.view_offset is not None:
        return []
    outlines = ((each["name"], outline_of(each["shape"], each["numbers"])) for each in shapes)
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
    if is_in_um(tracking):
        if um_per_px is None:
            raise UndulaError(
                "its tracks are in micrometres and the regions in pixels. Give --um-per-px."
            )
        return outline * um_per_px
    if tracking.view_offset is not None:  # the pixels are those of the first frame
        known = tracking.view_offset[~np.isnan(tracking.view_offset[:, 0])]
        return outline + known[0] if len(known) else outline
    return outline
