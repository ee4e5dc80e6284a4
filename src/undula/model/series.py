"""Measurements of one track over time."""

from dataclasses import dataclass

import numpy as np

from undula.model.track import LengthUnit


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeSeries:
    """Named measurements of one track, on T evenly spaced ticks of the recording's clock.

    Attributes
    ----------
    tick
        (T,) consecutive integers: time multiplied by the frame rate. Equal to the frame index
        unless the video dropped frames or its rate varied.
    time_s
        (T,) seconds; NaN without a frame rate.
    columns
        (T,) float32 values under their catalogue names, such as ``speed``.
    """

    track: int
    tick: np.ndarray
    time_s: np.ndarray
    columns: dict[str, np.ndarray]
    unit: LengthUnit
    well: str | None = None
