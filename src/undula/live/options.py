"""The options of a live run. They are checked before any device is opened."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal, get_args

from undula.io.tabular.sheet import COLUMNS, parse_stimuli
from undula.live.rig import Rig
from undula.model.checks import require_one_of
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, PathLike, option
from undula.model.recording import VentralSide
from undula.model.tracking import Overrides, Polarity
from undula.study.options import ControlOptions, JobOptions, ProgressOptions

_DAY_S = 86_400
_NOT_LABELS = ("file", "filename", "files", "recording", "well", "stimuli", "fps", "um_per_px")
# Windows reserves names such as "con" for devices.
_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)\Z)\w([\w -]{0,30}\w)?")


@dataclass(frozen=True)
class FollowOptions(ControlOptions, ProgressOptions):
    """The options of `follow`."""

    rig: Rig | PathLike = option(REQUIRED, "A rig's .toml file, or simulated.")
    output: PathLike = option("results", "The results folder. Each run adds a recording to it.")
    _: KW_ONLY
    duration_s: float = option(
        180.0, "Seconds. Ctrl-C ends the run sooner, and saves it.", low=0.1, high=_DAY_S
    )
    name: str | None = option(None, "The recording's id. By default worm_001, worm_002 and so on.")
    labels: Mapping[str, object] | None = option(
        None, "The recording's row in the study sheet.", python_only=True
    )
    stimuli: str | Sequence[tuple[float, float]] = option(
        "", "When the rig's light is on, in seconds, as '60-65 120-125'.", typed_as=str
    )
    video: bool = option(False, "Keep a full-size video.")
    lossless: bool = option(False, "Keep a video with every grey level, which is far larger.")
    view: bool = option(False, "Serve a page that shows the run.", python_only=True)
    browser: bool = option(False, "Serve that page, and open it.", python_only=True)
    port: int = option(0, "The page's port. 0 takes any that is free.")
    wait_s: float = option(60.0, "Seconds to wait for a worm to appear.", low=0, high=_DAY_S)
    later: bool = option(False, "Leave the tables and the report to `undula live --finish`.")
    method: Literal["default", "paper"] = option(
        "default", "paper uses the paper's threshold, thinning and spline. It is less accurate."
    )
    polarity: Polarity | None = option(None, "Whether the worm is darker or brighter than agar.")
    worm_length_px: float | None = option(None, "The worm's length, in pixels.")
    threshold: float | None = option(None, "The fraction of the worm's contrast that is detected.")
    seed: int | None = option(
        None, "Which worm. By default, another for each run in a folder.", group="Simulated rigs"
    )
    fast: bool = option(False, "Run as fast as possible, not in real time.", group="Simulated rigs")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.overrides, self.sheet_labels
        if self.name is not None and not _NAME.fullmatch(self.name):
            raise UndulaError(
                f"--name is {self.name!r}; give up to 32 letters, digits, spaces, _ and -."
            )
        if self.control is not None and self.later:
            raise UndulaError("With --later, give --control to `undula live --finish` instead.")
        previous_end = 0.0
        for start, end in self.schedule:
            if not previous_end <= start < end <= self.duration_s:
                raise UndulaError(
                    f"The stimulus {start:g}-{end:g} does not fit. Stimuli must end after they "
                    f"start, not overlap, and lie within the --duration of {self.duration_s:g} s."
                )
            previous_end = end

    @cached_property
    def overrides(self) -> Overrides:
        """The tracker's settings that were given."""
        return Overrides(
            polarity=self.polarity, worm_length_px=self.worm_length_px, threshold=self.threshold
        )

    @cached_property
    def sheet_labels(self) -> dict[str, str]:
        """The labels as they would be read from a study sheet."""
        labels = {}
        for given, value in (self.labels or {}).items():
            column, text = " ".join(given.split()), " ".join(str(value).split())
            if column.lower() in (*COLUMNS, *_NOT_LABELS):
                column = column.lower()
            if not column or not text or column in _NOT_LABELS or column in labels:
                raise UndulaError(
                    f"The label {given}={value} cannot be used. Give each column once, with a "
                    f"value, as day=2, and none of {', '.join(_NOT_LABELS)}."
                )
            if column == "ventral_side":
                require_one_of(column, text, get_args(VentralSide))
            labels[column] = text
        return labels

    @cached_property
    def schedule(self) -> tuple[tuple[float, float], ...]:
        """The start and end of each stimulus, in order."""
        if not isinstance(self.stimuli, str):
            return tuple(sorted((float(start), float(end)) for start, end in self.stimuli))
        try:
            return parse_stimuli(self.stimuli)
        except InputError:
            raise UndulaError(
                f"--stimuli is {self.stimuli!r}; give starts and ends in seconds, as '60-60.5'."
            ) from None


@dataclass(frozen=True)
class FinishOptions(ControlOptions, JobOptions):
    """The options of `finish`."""

    output: PathLike = option(REQUIRED, "The results folder.")
