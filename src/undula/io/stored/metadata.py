"""The metadata that Undula's HDF5 files hold beside their arrays."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.versions import NewerFormatError
from undula.model.errors import InputError
from undula.model.recording import VentralSide
from undula.model.track import LengthUnit

AnyMetadata = TypeVar("AnyMetadata")


@dataclass(frozen=True, kw_only=True)
class ResultMetadata:
    """The fingerprint of any stored result. Files for a whole study have it as `made_from`."""

    fingerprint: str = ""
    made_from: str = ""


@dataclass(frozen=True, kw_only=True)
class TracksMetadata:
    """What ``tracks.h5`` records of a recording's source and of its tracks before any edit.

    Attributes
    ----------
    input
        A hash of the source's files and the tracker's options.
    tracked_fps
        The frame rate that the tracker used; None for imported tracks.
    fps, um_per_px, ventral_side, bad_wells
        What the source itself states.
    ticks
        Each frame's number on the camera's count, if frames were dropped.
    damage
        Why the source could be read only in part.
    to_display
        The affine map from the stored image to the displayed one, if they differ.
    in_um
        Whether the tracks are in micrometres, as imported ones may be.
    ends
        The worms in the ``first`` and the ``last`` frame, by which parts of one video are found.
    found_fraction
        The estimated fraction of the worms in view that were tracked.
    examples
        A hash of the user's examples that the tracker was given; empty if there were none.
    learnt
        For each of those, a hash of its appearance, and whether it is a worm.
    """

    fingerprint: str = ""
    input: str = ""
    tracked_fps: float | None = None
    fps: float | None = None
    um_per_px: float | None = None
    ventral_side: VentralSide = "unknown"
    bad_wells: list[str] = field(default_factory=list)
    ticks: list[int] | None = None
    damage: str | None = None
    to_display: list[list[float]] | None = None
    notes: list[str] = field(default_factory=list)
    in_um: bool = False
    ends: dict[str, list[list[float]]] = field(default_factory=dict)
    frames: int = 0
    tracks: int = 0
    rows: int = 0
    midlines: int = 0
    found_fraction: float | None = None
    examples: str = ""
    learnt: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SummariesMetadata:
    """What ``summaries.h5`` records of a recording's rows of the tables.

    Attributes
    ----------
    doubts
        Warnings about the rows.
    tracks, kept
        How many tracks were measured, and how many of them pass the filters.
    """

    fingerprint: str = ""
    unit: LengthUnit
    doubts: list[str]
    tracks: int
    kept: int


def metadata_from(values: dict[str, Any], kind: type[AnyMetadata]) -> AnyMetadata:
    """Return stored values as a dataclass, without those for which it has no field."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names})


def load_metadata(path: Path, kind: str, as_type: type[AnyMetadata]) -> AnyMetadata | None:
    """Return a file's metadata as a dataclass; None if the file is missing or damaged."""
    try:
        return metadata_from(read_metadata(path, kind), as_type)
    except NewerFormatError:
        raise
    except (InputError, ValueError, TypeError, AttributeError):
        return None
