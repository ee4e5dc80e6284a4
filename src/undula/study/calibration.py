"""A recording's frame rate and scale: as drawn, or else from options, the sheet or the file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.stored.edits import Edit
from undula.io.stored.metadata import TracksMetadata
from undula.io.stored.results_folder import Entry
from undula.model.errors import UndulaError
from undula.model.recording import Calibration
from undula.model.tracking import Tracking
from undula.model.wording import flag


def calibration_options(fps: float | None, um_per_px: float | None) -> dict[str, float]:
    """Return the values that were given, by name, after checking them."""
    given = {"fps": fps, "um_per_px": um_per_px}
    for name, value in given.items():
        if value is not None and not 1e-6 <= value <= 1e6:
            raise UndulaError(f"{flag(name)} is {value:g}; give a number from 0.000001 to 1000000.")
    return {name: float(value) for name, value in given.items() if value is not None}


def calibration_in_force(
    entry: Entry, metadata: TracksMetadata, edits: Sequence[Edit] = ()
) -> Calibration:
    """Return the calibration, given what the recording's file states and its edits."""
    in_file = {"fps": metadata.fps, "um_per_px": metadata.um_per_px}
    fields: dict[str, Any] = {}
    for origin, values in (("file", in_file), ("sheet", entry.sheet), ("option", entry.options)):
        for name in in_file:
            if values.get(name):
                fields |= {name: values[name], f"{name}_origin": origin}
    if drawn := drawn_scale(entry, edits):
        fields |= {"um_per_px": drawn.um_per_px, "um_per_px_origin": "drawn"}
    return Calibration(**fields)


def given_scales(entry: Entry) -> list[float]:
    """Return the scales that the options and the sheet give, the one in force first."""
    return [values["um_per_px"] for values in (entry.options, entry.sheet) if "um_per_px" in values]


def drawn_scale(entry: Entry, edits: Sequence[Edit]) -> Edit | None:
    """Return the scale that was drawn last, unless another has been given since."""
    last = next((edit for edit in reversed(edits) if edit.kind == "scale"), None)
    given = given_scales(entry)
    return last if last and (not given or given[0] in last.replaces) else None


def apply_calibration(
    tracking: Tracking, metadata: TracksMetadata, calibration: Calibration
) -> Tracking:
    """Return tracks at the rate and scale in force, given those that their file stated."""
    scale, fps = calibration.um_per_px, calibration.fps
    if metadata.in_um and scale and metadata.um_per_px and scale != metadata.um_per_px:
        # The file's micrometres were pixels times its own scale, which has been corrected since.
        unscaled = [replace(track, unit="px") for track in tracking.tracks]
        tracking = replace(tracking, tracks=unscaled).on_plate(scale / metadata.um_per_px)
    if fps is None or fps == metadata.fps:
        return tracking
    # Gaps where frames were dropped stay gaps.
    if metadata.fps:
        return tracking.with_times(tracking.time_s * (metadata.fps / fps))
    return tracking.with_times(np.array(metadata.ticks or range(len(tracking.time_s))) / fps)
