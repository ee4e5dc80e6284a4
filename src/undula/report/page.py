"""The summary of one recording that the report shows, and the quality checks on it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from undula.model.track import LengthUnit
from undula.model.tracking import LOW_FOUND_FRACTION

LOW_MIDLINE_FRACTION = 0.5
MAX_TRACKS_PER_WORM = 5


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
        The fields of the model's classes of those names.
    worms
        The median number of worms in view, over the frames that have any.
    worm_frames, midlines
        The number of rows in all tracks together, and how many of them have a midline.
    found_fraction
        The estimated fraction of the worms in view that were tracked.
    length, speed
        Medians over those rows, in `unit` and `unit` per second. Speed is unsigned.
    flags
        For each `Flag` by name, how many rows carry it, and how many of those have a midline.
    outcomes
        Rows without a midline, each counted once, under the name of its first flag or "".
    wells
        The number of tracks in each well. Tracks outside every well are counted under "".
    figures
        Images and chart data, which the page's script draws.
    well_labels
        The plate map: the labels of each well, including wells that are not in view.
    damage
        Why the recording could be read only in part; empty if it is whole.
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
    damage: str = ""

    @property
    def midline_fraction(self) -> float | None:
        """The fraction of worm-frames that have a midline; None if there are no worms."""
        return self.midlines / self.worm_frames if self.worm_frames else None

    @property
    def empty_step_message(self) -> str:
        """A sentence naming the first step of tracking that kept nothing, unless a note does."""
        step = next((step for step in self.steps if not step["kept"]), None)
        if step is None or any(step["name"] in note for note in self.notes):
            return ""
        loss = f", which lost {step['lost']:,}: {step['why_lost']}" if step["lost"] else ""
        return f"Nothing was left after the step “{step['name']}”{loss.rstrip('.')}."

    @property
    def absent_wells(self) -> list[str]:
        """The wells of the plate map that were not found in the image."""
        if not self.wells and len(self.well_labels) == 1:  # a recording of that one well
            return []
        return [well for well in self.well_labels if well not in self.wells]

    def to_json(self) -> str:
        """Return the page as ASCII JSON, which `from_json` reads."""
        return json.dumps(vars(self), separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "RecordingPage":
        """Return the page that `to_json` wrote."""
        return cls(**json.loads(text))


@dataclass(frozen=True)
class Check:
    """A quality check on a recording. One that is not a warning only states a limitation."""

    title: str
    advice: str
    applies: Callable[[RecordingPage], bool]
    is_warning: bool = True


def _misses_worms(page: RecordingPage) -> bool:
    fraction = page.found_fraction
    return bool(page.tracks) and fraction is not None and fraction < LOW_FOUND_FRACTION


POSTURE_ONLY = Check(
    "Posture only",
    "The camera follows the worm by an unknown amount. Speed, path and reversals are empty.",
    lambda page: not page.position_known,
    is_warning=False,
)
INCOMPLETE = Check(
    "Incomplete",
    "The file could be read only in part, so its values describe a shorter time. Copy it again "
    "from its source.",
    lambda page: bool(page.damage),
)
CHECKS = (
    INCOMPLETE,
    Check(
        "No worms found",
        "The recording's section says at which step they were lost.",
        lambda page: not page.tracks,
    ),
    Check(
        "Worms missed",
        f"Under {LOW_FOUND_FRACTION:.0%} of the worms in view have a track, and the others may "
        "behave differently. The recording's section has images of some.",
        _misses_worms,
    ),
    Check(
        "Few midlines",
        f"Under {LOW_MIDLINE_FRACTION:.0%} of worm-frames have a midline, so posture features "
        "describe only part of the behaviour.",
        lambda page: page.midlines < LOW_MIDLINE_FRACTION * page.worm_frames,
    ),
    Check(
        "Broken tracks",
        f"There are more than {MAX_TRACKS_PER_WORM} tracks for each worm in view, so tracks "
        "cannot be counted as animals.",
        lambda page: page.tracks > MAX_TRACKS_PER_WORM * max(page.worms, 1),
    ),
    Check(
        "Wells do not match",
        "The plate map names wells that are not in the image, so labels may be on the wrong worms. "
        "Check the names on the sample frames, and the sheet's rotation, or give --wells.",
        lambda page: bool(page.absent_wells),
    ),
    POSTURE_ONLY,
    Check(
        "No frame rate",
        "Speed and other timed features are empty. Give --fps, or fps in the study sheet.",
        lambda page: bool(page.tracks) and page.frames > 1 and page.duration_s is None,
        is_warning=False,
    ),
    Check(
        "No scale",
        "Lengths are in pixels, so only recordings at the same magnification can be compared. "
        "Give --um-per-px, or um_per_px in the study sheet.",
        lambda page: bool(page.tracks) and page.unit == "px",
        is_warning=False,
    ),
)


def page_warnings(page: RecordingPage) -> list[Check]:
    """Return the checks that give a warning for `page`."""
    return [check for check in CHECKS if check.is_warning and check.applies(page)]
