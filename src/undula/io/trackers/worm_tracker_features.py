"""Worm Tracker 2's ``_features.mat``, in MATLAB's older format or its HDF5 one."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from undula.io.trackers.file_format import FileFormat
from undula.io.trackers.hdf5_input import opened
from undula.io.trackers.tracks_file import (
    TracksFile,
    as_midlines,
    frame_numbers,
    frame_times,
    positive,
    rows_to_tracks,
    ventral_side_of,
)
from undula.model.errors import InputError
from undula.model.track import Flag
from undula.model.tracking import Tracking

_SKELETON = "worm/posture/skeleton"
_RESOLUTION = "info/video/resolution"
_FLAGS = {
    2: Flag.NOT_SEEN,
    3: Flag.STAGE_MOVING,
    101: Flag.NOT_SEEN,
    102: Flag.AT_EDGE,
    103: Flag.TOO_SMALL,
}
_MAX_BYTES = 300_000_000

Lookup = Callable[[str], Any]
"""Returns the field at a path such as ``info/video``; None if there is none."""


def read_worm_tracker_features(path: Path) -> TracksFile:
    """Read the midlines, which are in micrometres on the plate."""
    if h5py.is_hdf5(path):
        with opened(path) as file:

            def field(name: str) -> Any:
                if name not in file or file.attribute(name, "MATLAB_empty"):
                    return None
                values = file[name].T.squeeze()
                is_text = file.attribute(name, "MATLAB_class") == "char"
                return "".join(map(chr, values.ravel())) if is_text else values[()]

            return _tracks(path, field)
    return _tracks(path, _older_format(path))


def _older_format(path: Path) -> Lookup:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        _check_size(path)
        content = loadmat(path, variable_names=["worm", "info"], simplify_cells=True)
    except (OSError, ValueError, TypeError, IndexError, MemoryError, MatReadError, zlib.error):
        with path.open("rb") as file:
            is_matlab = file.read(6) == b"MATLAB"
        cause = "the file is cut short or damaged" if is_matlab else "it is not a MATLAB file"
        raise InputError(path, cause, "Copy it again from its source") from None

    def field(name: str) -> Any:
        value = content
        for part in name.split("/"):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    return field


def _check_size(path: Path) -> None:
    """Refuse variables that unpack to more than any recording, before they are in memory."""
    total = 0
    with path.open("rb") as file:
        # SciPy would take any other start for MATLAB 4, and its bytes for the size of an array.
        if not (header := file.read(128)).startswith(b"MATLAB"):
            raise ValueError
        order = "<u4" if header.endswith(b"IM") else ">u4"
        while len(tag := file.read(8)) == 8:
            kind, size = np.frombuffer(tag, order).tolist()
            end = file.tell() + size
            if kind == 15:  # compressed: the tag inside gives the unpacked size
                size = int(
                    np.frombuffer(zlib.decompressobj().decompress(file.read(512), 8), order)[1]
                )
            total += size
            if end > path.stat().st_size:
                raise ValueError
            file.seek(end)
    if total > max(_MAX_BYTES, 20 * path.stat().st_size):
        cause = f"it unpacks to {total:,} bytes, far more than a features file"
        raise InputError(path, cause, "Check that it is the right file")


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiu"


def _tracks(path: Path, field: Lookup) -> TracksFile:
    x, y = (field(f"{_SKELETON}/{axis}") for axis in "xy")
    if not (_is_numbers(x) and _is_numbers(y) and x.ndim == 2 and x.shape == y.shape):
        cause = "it has no worm.posture.skeleton, so it is no features file of Worm Tracker 2"
        raise InputError(path, cause, "Give the recording's _features.mat")
    curves, notes = np.stack([x.T, y.T], axis=-1, dtype=float), []
    frame = frame_numbers(path, np.arange(len(curves)))
    fps = positive(field(f"{_RESOLUTION}/fps"))
    scales = [field(f"{_RESOLUTION}/micronsPerPixels/{axis}") for axis in "xy"]
    known = all(isinstance(scale, float) for scale in scales)
    # The ventral side is as seen in the video, but the stage's axes may mirror the image.
    if known and scales[0] * scales[1] < 0:
        curves[..., 1] *= -1
        notes.append("The stage's axes mirror the video, so y is negated to keep the ventral side.")
    flags, codes = np.zeros(len(frame), np.uint16), field("info/video/annotations/frames")
    if _is_numbers(codes) and codes.shape == frame.shape:
        flags[codes > 1] = Flag.POOR_FIT
        for code, flag in _FLAGS.items():
            flags[codes == code] = flag
    time_s = frame_times(frame, fps)
    columns = {"midline": as_midlines(curves), "flags": flags}
    tracks = rows_to_tracks(
        path,
        columns,
        track=np.ones_like(frame),
        frame=frame,
        time_s=time_s,
        unit="um",
        space="plate",
    )
    return TracksFile(
        tracking=Tracking(tracks=tracks, time_s=time_s),
        fps=fps,
        um_per_px=positive(abs(scales[0])) if known else None,
        ventral_side=ventral_side_of(field("info/experiment/worm/ventralSide")),
        notes=notes,
    )


FEATURES_MAT = FileFormat(
    "Worm Tracker 2 features file", {".mat"}, lambda path: True, read_worm_tracker_features
)
