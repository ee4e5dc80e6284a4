"""A small digest of one recording: all that the report needs of it."""

import json
from dataclasses import dataclass, field
from typing import Any

from undula.model.track import LengthUnit

PAGE_VERSION = 3
"""Rises when a stored `RecordingPage` must be built again."""


@dataclass(frozen=True)
class Failure:
    """A file that could not be processed, and why, in whole sentences."""

    source: str
    cause: str


@dataclass(frozen=True, kw_only=True)
class RecordingPage:
    """What the report shows of one recording, as plain JSON values of bounded size.

    Attributes
    ----------
    calibration, scene, steps
        The fields of the model's types of those names.
    worms
        The median number of worms in view, over the frames that have any.
    worm_frames, midlines
        Rows of all tracks together, and how many of them have a midline.
    found_fraction
        The estimated share of the worms in view that were tracked.
    length, speed
        Medians over those rows, in `unit` and `unit` per second. Speed is unsigned.
    flags
        For each `Flag` by name, the rows that carry it and how many of those have a midline.
    outcomes
        Rows without a midline, each counted once, under the name of its first flag or "".
    wells
        How many tracks each well holds, by name; under "" those that are in none.
    figures
        Pictures and chart data, which the page's script draws.
    well_labels
        The plate map, under the names in `wells`, or its own name for a well that is not in view.
    """

    id: str
    source: str
    labels: dict[str, str]
    calibration: dict[str, Any]
    unit: LengthUnit
    frames: int
    frame_size: list[int] | None
    duration_s: float | None
    worms: int
    tracks: int
    worm_frames: int
    midlines: int
    length: float | None
    speed: float | None
    speed_column: str | None
    position_known: bool
    wells: dict[str, int]
    scene: dict[str, Any] | None
    steps: list[dict[str, Any]]
    flags: dict[str, list[int]]
    outcomes: dict[str, int]
    notes: list[str]
    figures: dict[str, Any]
    found_fraction: float | None = None
    well_labels: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def midline_share(self) -> float | None:
        """The share of worm-frames that have a midline; None without any worm."""
        return self.midlines / self.worm_frames if self.worm_frames else None

    @property
    def lost_at(self) -> str:
        """A sentence on the first step of tracking that kept nothing, unless a note names it."""
        step = next((step for step in self.steps if not step["kept"]), None)
        if step is None or any(step["name"] in note for note in self.notes):
            return ""
        loss = f", which lost {step['lost']:,}: {step['why_lost']}" if step["lost"] else ""
        return f"Nothing was left after the step “{step['name']}”{loss.rstrip('.')}."

    @property
    def absent_wells(self) -> list[str]:
        """The wells of the plate map that the picture lacks."""
        lone = not self.wells and len(self.well_labels) == 1  # a film of that one well
        return [] if lone else [well for well in self.well_labels if well not in self.wells]

    def to_json(self) -> str:
        """Return the page as ASCII JSON, which `from_json` reads."""
        return json.dumps(vars(self), separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "RecordingPage":
        """Return the page that `to_json` wrote under the same `PAGE_VERSION`."""
        return cls(**json.loads(text))
