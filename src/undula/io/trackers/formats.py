"""The list of other programs' formats, and which of them a file has.

To add a format, write a module with its reader and a `FileFormat`, and list that in `FORMATS`.
"""

from pathlib import Path

import numpy as np

from undula.io.names import LIVE_SUFFIX, LIVE_VIDEO_SUFFIX
from undula.io.trackers import (
    deeplabcut,
    loopbio,
    midline_csv,
    own_tracks,
    sleap,
    sleap_project,
    tierpsy_masked,
    tierpsy_tracks,
    worm_tracker_features,
)
from undula.io.trackers.csv_input import open_csv
from undula.io.trackers.file_format import HDF5_SUFFIXES, TABLE_SUFFIXES, FileFormat
from undula.io.trackers.hdf5_input import opened
from undula.io.trackers.tracks_file import TracksFile
from undula.io.trackers.wcon.reader import WCON
from undula.model.errors import InputError
from undula.model.wording import some_of

FORMATS = (
    loopbio.STORE,
    tierpsy_masked.MASKED_VIDEO,
    tierpsy_tracks.FEATURES_N,
    tierpsy_tracks.SKELETONS,
    tierpsy_tracks.OPENWORM_FEATURES,
    worm_tracker_features.FEATURES_MAT,
    WCON,
    midline_csv.MIDLINE_TABLE,
    deeplabcut.CSV,
    deeplabcut.HDF5,
    sleap.HDF5,
    sleap.CSV,
    sleap_project.PROJECT,
    own_tracks.OWN_TRACKS,
)
"""In order of preference, for a recording that has several files and no plain video."""

SUFFIXES = frozenset(suffix for each in FORMATS for suffix in each.suffixes)


class NotARecording(InputError):
    """An intact file of another kind. In a folder it is skipped."""


def recognise(path: Path) -> FileFormat:
    """Return a file's format."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(path, "there is no such file", "Check the path")
    if not path.stat().st_size:
        error = NotARecording if suffix in TABLE_SUFFIXES else InputError
        raise error(path, "the file is empty", "Copy it again from its source")
    for each in FORMATS:
        if suffix in each.suffixes and each.matches(path):
            return each
    raise NotARecording(path, *_why_unknown(path, suffix))


def _why_unknown(path: Path, suffix: str) -> tuple[str, str]:
    """Return the cause and the remedy for a file that has none of the formats."""
    if suffix in HDF5_SUFFIXES:
        with opened(path) as file:
            names = some_of(file.names()) or "it is empty"
        cause = f"it is HDF5, but holds no known video or midlines ({names})"
        return cause, "Give a file of Tierpsy, DeepLabCut or SLEAP"
    if suffix in TABLE_SUFFIXES:
        if open_csv(path, lambda names: "file_id" in names):
            cause = "it is a Tierpsy summary, which holds no tracks"
            return cause, "Read it with undula.read_tierpsy_summary"
        if open_csv(path, lambda names: "file" in names):
            return "it looks like a study sheet", "Give it as --sheet"
        return (
            "it is not a table of midlines, nor one of DeepLabCut or SLEAP",
            "A table of midlines has the columns frame, track, x0_px, x1_px ... and y0_px, "
            "y1_px ...",
        )
    if suffix == ".yaml":
        return "it does not describe a Loopbio store", "Name a store's folder"
    if suffix == ".zip":
        return "it is not an archive of WCON files", "Unpack it first"
    return "it is not a tracks file that can be read", "Check the path"


def holds_tracks(path: Path) -> bool:
    """Return whether a file has tracks and no images. A live run has images if it kept a video."""
    if path.suffix == LIVE_SUFFIX:
        return not path.with_suffix(LIVE_VIDEO_SUFFIX).is_file()
    return path.suffix.lower() in SUFFIXES and recognise(path).read_tracks is not None


def read_tracks_file(path: Path, recording: str = "") -> TracksFile:
    """Read tracks in any format. `recording` chooses among those of a file that has several."""
    found = recognise(path)
    if found.read_tracks is None:
        raise InputError(path, f"it is a {found.name}, not tracks", "Track it with `undula run`")
    # A number too large for any plate overflows, and what is not finite then counts as missing.
    with np.errstate(over="ignore", invalid="ignore"):
        if found is midline_csv.MIDLINE_TABLE:
            return midline_csv.read_midline_csv(path, recording)
        if found is sleap_project.PROJECT:
            return sleap_project.read_sleap_project(path, recording)
        return found.read_tracks(path)
