"""A recording's identity, calibration and labels. It holds no pixels."""

from dataclasses import dataclass, field
from typing import Literal

VentralSide = Literal["clockwise", "anticlockwise", "unknown"]
Origin = Literal["option", "sheet", "file", "drawn"]

ORIGINS = {
    "option": "given as an option",
    "sheet": "from the study sheet",
    "file": "from the file",
    "drawn": "drawn in the viewer",
}
"""Each `Origin` in words."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Frame rate and scale, with where each came from. None means unknown."""

    fps: float | None = None
    fps_origin: Origin | None = None
    um_per_px: float | None = None
    um_per_px_origin: Origin | None = None


@dataclass(frozen=True, kw_only=True)
class Recording:
    """One video, stack, image sequence or tracks file.

    Attributes
    ----------
    id
        Unique within a study, and safe as a folder name.
    source
        The file, or the first image of a sequence.
    labels
        The sheet's columns, as text.
    well_labels
        A plate map: further labels for each named well.
    bad_wells
        The wells that its own file marks as bad. A plate map may mark others.
    stimuli
        Start and end of each stimulus, in seconds.
    """

    id: str
    source: str
    calibration: Calibration = Calibration()
    labels: dict[str, str] = field(default_factory=dict)
    well_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    bad_wells: list[str] = field(default_factory=list)
    stimuli: tuple[tuple[float, float], ...] = ()
    ventral_side: VentralSide = "unknown"
