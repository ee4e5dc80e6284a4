"""A recording's frame rate and scale, from options, the sheet or the file, in that order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from undula.io.results_folder import Entry
from undula.model.errors import UndulaError
from undula.model.recording import Calibration
from undula.model.tracking import Tracking

NO_FRAME_RATE = (
    "The frame rate is unknown, so speeds and other timed features are empty. "
    "Give it with --fps or in the sheet's fps column; the tracks will be kept."
)


def calibration_options(fps: float | None, um_per_px: float | None) -> dict[str, float]:
    """Return the values that were given, by name, after checking them."""
    given = {"fps": fps, "um_per_px": um_per_px}
    for name, value in given.items():
        if value is not None and not 1e-6 <= value <= 1e6:
            option = name.replace("_", "-")
            raise UndulaError(f"--{option} is {value:g}; give a number from 0.000001 to 1000000.")
    return {name: float(value) for name, value in given.items() if value is not None}


def calibration_of(entry: Entry, stated: Mapping[str, Any]) -> Calibration:
    """Return the calibration, given what the recording's file states."""
    fields: dict[str, Any] = {}
    for origin, values in (("file", stated), ("sheet", entry.sheet), ("option", entry.options)):
        for name in ("fps", "um_per_px"):
            if values.get(name):
                fields |= {name: values[name], f"{name}_origin": origin}
    return Calibration(**fields)


def true_rate(time_s: np.ndarray, stated: float | None) -> float | None:
    """Return the stated rate, unless the timestamps contradict it."""
    steps = np.diff(time_s)
    if not len(steps := steps[steps > 0]):
        return stated
    # The median passes over dropped frames, and the mean near it undoes a clock's rounding.
    middle = np.quantile(steps, 0.5, method="lower")
    measured = float(1 / steps[(steps > 0.45 * middle) & (steps < 1.55 * middle)].mean())
    return stated if stated and abs(measured / stated - 1) < 0.02 else round(measured, 9)


def on_clock(tracking: Tracking, stated: Mapping[str, Any], fps: float | None) -> Tracking:
    """Return the tracking timed at `fps`. Gaps where frames were dropped stay gaps."""
    if fps is None or fps == stated.get("fps"):
        return tracking
    if stated.get("fps"):
        return tracking.with_times(tracking.time_s * (stated["fps"] / fps))
    return tracking.with_times(np.array(stated.get("ticks") or range(len(tracking.time_s))) / fps)
