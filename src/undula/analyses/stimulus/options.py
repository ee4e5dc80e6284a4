"""The options of `stimulus`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from undula.analyses.groups import GroupOptions, split_names
from undula.analyses.recordings import RecordingOptions
from undula.analyses.stimulus.pulses import Pulses
from undula.io.tabular.sheet import parse_stimuli
from undula.model.errors import InputError, UndulaError
from undula.model.options import Names, option
from undula.study.labelled_rows import listed
from undula.study.options import ScaleOptions, SeedOptions

DEFAULT_SERIES = (
    "length",
    "width_midbody",
    "speed",
    "centroid_speed",
    "reversal",
    "omega_turn",
    "curvature_head_abs",
    "curvature_midbody_abs",
    "angular_velocity_abs",
    "quirkiness",
)
MAX_SERIES = 100


@dataclass(frozen=True, kw_only=True)
class StimulusOptions(RecordingOptions, GroupOptions, ScaleOptions, SeedOptions):
    """When the stimuli were, which time series to align, and how to test the responses."""

    stimuli: Names | Pulses | Sequence[float] = option(
        (),
        "Seconds for every recording: starts and ends, as 5-15 45-55, or the times of taps, as "
        "10 20 30. In Python, also pairs or numbers. By default they come from the sheet's stimuli "
        "column, or else from the frames' brightness.",
        several=True,
    )
    series: Names = option(
        (),
        "The time series to align in place of the usual ten, as length speed curvature_neck_abs. "
        "The ending _abs takes the absolute value.",
        several=True,
    )
    around_s: float | None = option(
        None, "How many seconds to analyse before and after each pulse.", above=0
    )
    response_s: float | None = option(
        None,
        "A reversal counts if it begins within this many seconds of a stimulus's start. By "
        "default, the stimulus's duration, but at least 1 s and at most 5 s.",
        above=0,
    )
    shuffles: int = option(9999, "The most shuffles for one test.", low=99, high=1_000_000)

    def pulses(self) -> Pulses:
        """Return the `stimuli` as starts and ends in seconds."""
        given: Any = () if self.stimuli is None else self.stimuli
        try:
            if any(isinstance(each, str) for each in given):
                return parse_stimuli(" ".join(listed(given)))
            spans = (np.broadcast_to(each, 2) for each in given)
            pulses = [(float(start_s), float(end_s)) for start_s, end_s in spans]
            if all(0 <= start_s <= end_s < math.inf for start_s, end_s in pulses):
                return pulses
        except (InputError, TypeError, ValueError):
            pass
        raise UndulaError(
            f"--stimuli is {given!r}; give starts and ends in seconds, as 5-15 45-55, or the "
            "times of taps, as 10 20 30."
        )

    def series_names(self) -> list[str]:
        """Return the names of the time series to align."""
        names = split_names(self.series) or list(DEFAULT_SERIES)
        if len(names) > MAX_SERIES:
            raise UndulaError(f"--series has {len(names)} names; give at most {MAX_SERIES}.")
        return names
