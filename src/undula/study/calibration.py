"""A recording's frame rate and scale, as drawn, or else from options, the sheet or the file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undula.io.stored.edits import Edit
from undula.io.stored.results_folder import Entry
from undula.model.errors import UndulaError
from undula.model.recording import Calibration, Recording
from undula.model.tracking import Tracking
from undula.study.feature_options import flag

NO_FRAME_RATE = (
    "The frame rate is unknown, so speeds and other timed features are empty. "
    "Give it with --fps or in the sheet's fps column."
)


def calibration_options(fps: float | None, um_per_px: float | None) -> dict[str, float]:
    """Return the values that were given, by name, after checking them."""
    given = {"fps": fps, "um_per_px": um_per_px}
    for name, value in given.items():
        if value is not None and not 1e-6 <= value <= 1e6:
            raise UndulaError(f"{flag(name)} is {value:g}; give a number from 0.000001 to 1000000.")
    return {name: float(value) for name, value in given.items() if value is not None}


def calibration_of(entry: Entry, stated: Mapping[str, Any]) -> Calibration:
    """Return the calibration, given what the recording's file states."""
    fields: dict[str, Any] = {}
    for origin, values in (("file", stated), ("sheet", entry.sheet), ("option", entry.options)):
        for name in ("fps", "um_per_px"):
            if values.get(name):
                fields |= {name: values[name], f"{name}_origin": origin}
    if drawn := drawn_scale(entry, stated.get("edits", ())):
        fields |= {"um_per_px": drawn.um_per_px, "um_per_px_origin": "drawn"}
    return Calibration(**fields)


def given_scales(entry: Entry) -> list[float]:
    """Return the scales that the options and the sheet give, the one in force first."""
    return [values["um_per_px"] for values in (entry.options, entry.sheet) if "um_per_px" in values]


def drawn_scale(entry: Entry, edits: Sequence[Edit]) -> Edit | None:
    """Return the scale that was drawn last, unless another has been given since."""
    last = next((edit for edit in reversed(edits) if edit.kind == "scale"), None)
    return last if last and {*given_scales(entry)[:1]} <= {*last.replaces} else None


def stated_recording(entry: Entry, stated: Mapping[str, Any]) -> Recording:
    """Return the recording with what its own file states, where nothing overrules that."""
    side = entry.recording.ventral_side
    return replace(
        entry.recording,
        calibration=calibration_of(entry, stated),
        ventral_side=(side == "unknown" and stated.get("ventral_side")) or side,
    )


def calibrated(tracking: Tracking, stated: Mapping[str, Any], calibration: Calibration) -> Tracking:
    """Return stored tracks at the rate and scale in force, given those that their file stated."""
    scale, before = calibration.um_per_px, stated.get("um_per_px")
    if stated.get("in_um") and scale and before and scale != before:
        # The file's micrometres were pixels times its own scale, which has been corrected since.
        unscaled = [replace(track, unit="px") for track in tracking.tracks]
        tracking = replace(tracking, tracks=unscaled).on_plate(scale / before)
    return _on_clock(tracking, stated, calibration.fps)


def _on_clock(tracking: Tracking, stated: Mapping[str, Any], fps: float | None) -> Tracking:
    """Return the tracking timed at `fps`. Gaps where frames were dropped stay gaps."""
    if fps is None or fps == stated.get("fps"):
        return tracking
    if stated.get("fps"):
        return tracking.with_times(tracking.time_s * (stated["fps"] / fps))
    return tracking.with_times(np.array(stated.get("ticks") or range(len(tracking.time_s))) / fps)
