"""A ``tracks.h5`` from another results folder, read like any other tracks file."""

from pathlib import Path

from undula.io.foreign.hdf5_input import opened
from undula.io.foreign.imported import TracksFile, positive, ventral_side_of
from undula.io.hdf5 import read_about
from undula.io.timing import true_rate
from undula.io.tracks_file import read_tracks


def read_own_tracks(path: Path) -> TracksFile:
    """Read the tracks, with the rate and scale that their video stated."""
    with opened(path) as file:
        file.check_all()
    about, tracking = read_about(path, "tracks"), read_tracks(path)
    return TracksFile(
        tracking=tracking,
        fps=true_rate(tracking.time_s, positive(about.get("fps"))),
        um_per_px=positive(about.get("um_per_px")),
        ventral_side=ventral_side_of(about.get("ventral_side")),
        ticks=about.get("ticks"),
    )
