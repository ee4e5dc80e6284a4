"""How a file format is described. Each reader's module has a `FileFormat`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from undula.io.trackers.tracks_file import TracksFile
from undula.io.video.frames import FileFrames

HDF5_SUFFIXES = frozenset({".hdf5", ".h5"})
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})


@dataclass(frozen=True)
class FileFormat:
    """A format that holds either tracks or images.

    Attributes
    ----------
    name
        What messages call one such file.
    suffixes
        In lower case.
    matches
        Whether a file with one of the suffixes has this format. It should read little of it.
    read_tracks, open_frames
        The reader. Exactly one of the two is given.
    exported_id
        The recording's id, if Undula exported the file.
    """

    name: str
    suffixes: Collection[str]
    matches: Callable[[Path], bool]
    read_tracks: Callable[[Path], TracksFile] | None = None
    open_frames: Callable[[Path], FileFrames] | None = None
    exported_id: Callable[[Path], str | None] = lambda path: None
