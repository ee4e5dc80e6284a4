"""A ``tracks.h5`` from another results folder, read like any other tracks file."""

from pathlib import Path

import numpy as np

from undula.io.stored.field_types import checked, fits
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.tracks import read_tracks
from undula.io.trackers.file_format import HDF5_SUFFIXES, FileFormat
from undula.io.trackers.hdf5_input import opened
from undula.io.trackers.tracks_file import (
    MAX_MAGNITUDE,
    TracksFile,
    polygon_of,
    positive,
    ventral_side_of,
)
from undula.io.video.timing import true_rate
from undula.model.errors import InputError
from undula.model.track import POINTS, Track
from undula.model.tracking import Tracking


def read_own_tracks(path: Path) -> TracksFile:
    """Read the tracks, with the rate and scale that their video stated."""
    with opened(path) as file:
        file.check_all()
    try:
        metadata, tracking = dict(read_metadata(path, "tracks")), _validated(read_tracks(path))
        ticks = metadata.get("ticks")
        if ticks is not None and not (
            fits(ticks, list[int]) and len(ticks) == len(tracking.time_s)
        ):
            raise ValueError("its ticks do not fit its frames")
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        cause = f"it is damaged ({error})"
        raise InputError(path, cause, "Copy it again from its results folder") from None
    return TracksFile(
        tracking=tracking,
        fps=positive(true_rate(tracking.time_s, positive(metadata.get("fps")))),
        um_per_px=positive(metadata.get("um_per_px")),
        ventral_side=ventral_side_of(metadata.get("ventral_side")),
        ticks=ticks,
    )


def _validated(tracking: Tracking) -> Tracking:
    """Raise ValueError unless the arrays fit each other."""
    count = len(checked(tracking).time_s)
    shapes: list[tuple[np.ndarray | None, tuple[int, ...]]] = [
        (tracking.time_s, (count,)),
        (tracking.brightness, (count,)),
        (tracking.view_offset, (count, 2)),
    ]
    blank = vars(Track.blank(0, np.empty(0), np.empty(0))) | {
        "outline": np.empty((0, 2, POINTS, 2))
    }
    for track in tracking.tracks:
        frame = track.frame
        if not (frame.dtype.kind == "i" and len(frame) and frame[0] >= 0 and frame[-1] < count):
            raise ValueError(f"track {track.id} lies outside its frames")
        if track.flags.dtype != np.uint16 or (np.diff(frame) != 1).any():
            raise ValueError(f"track {track.id} has wrong frames or flags")
        shapes += [
            (getattr(track, name), (len(frame), *like.shape[1:]))
            for name, like in blank.items()
            if isinstance(like, np.ndarray)
        ]
    if any(values is not None and values.shape != shape for values, shape in shapes):
        raise ValueError("its arrays do not fit each other")
    if any(
        values is not None and (abs(values.astype(float)) > MAX_MAGNITUDE).any()
        for values, _ in shapes
    ):
        raise ValueError("it has impossibly large numbers")
    for outline in [tracking.lawn, *(well.outline for well in tracking.wells)]:
        if outline is not None:
            polygon_of(outline)
    return tracking


def _matches(path: Path) -> bool:
    with opened(path) as file:
        return file.attribute("", "format") == "undula tracks"


OWN_TRACKS = FileFormat("Undula tracks file", HDF5_SUFFIXES, _matches, read_own_tracks)
