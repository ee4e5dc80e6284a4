"""SLEAP's analysis exports, as HDF5 or CSV."""

import json
from pathlib import Path

import numpy as np

from undula.io.trackers.csv_input import header_test, open_csv
from undula.io.trackers.file_format import HDF5_SUFFIXES, TABLE_SUFFIXES, FileFormat
from undula.io.trackers.hdf5_input import opened
from undula.io.trackers.keypoints import from_keypoints
from undula.io.trackers.midline_csv import TRACK_COLUMNS, read_track_column
from undula.io.trackers.tracks_file import TracksFile, frame_numbers, track_numbers
from undula.model.errors import InputError

_MAX_TRACKS = 100_000
_DEFAULT_AXES = '["track", "xy", "node", "frame"]'


def check_track_count(path: Path, count: int) -> None:
    """Refuse a file with too many tracks."""
    if count > _MAX_TRACKS:
        raise InputError(path, f"it has over {_MAX_TRACKS:,} tracks", "Export fewer")


def _is_header(names: list[str]) -> bool:
    """Return whether a row is the header of SLEAP's CSV."""
    return "frame_idx" in names and any(name.endswith(".x") for name in names)


def read_sleap_hdf5(path: Path) -> TracksFile:
    """Read the HDF5 form, in whichever order its axes are."""
    with opened(path) as file:
        dataset, names = file.dataset("tracks"), file.texts("node_names")
        axes = json.loads(file.attribute("tracks", "dims") or _DEFAULT_AXES)
        sizes = dict(zip(axes, dataset.shape, strict=True))
        if (sizes["xy"], sizes["node"]) != (2, len(names)) or not dataset.size:
            cause = f"/tracks has the shape {dataset.shape}, which does not fit its node names"
            raise InputError(path, cause, "Export the analysis file again")
        check_track_count(path, sizes["track"])
        frame_numbers(path, np.array([sizes["frame"]]))
        # The array is mostly empty where there are many short tracks, so it is read in parts, each
        # as deep as the chunks that would otherwise be unpacked again for every track.
        step = dataset.chunks[axes.index("track")] if dataset.chunks else 1
        order = [axes.index(axis) for axis in ("track", "frame", "node", "xy")]
        poses, frames = [], []
        for start in range(0, sizes["track"], step):
            part = tuple(slice(start, start + step) if a == "track" else slice(None) for a in axes)
            for own in dataset[part].transpose(order):
                frames.append(np.flatnonzero(np.isfinite(own).any(axis=(1, 2))))
                poses.append(own[frames[-1]])
        track_names = file.texts("track_names") if "track_names" in file else []
    numbers, notes = track_numbers(
        track_names if len(track_names) == len(poses) else [""] * len(poses)
    )
    return from_keypoints(
        path,
        names=names,
        points=np.concatenate(poses),
        track=np.repeat(numbers, list(map(len, frames))),
        frame=np.concatenate(frames),
        frames=sizes["frame"],
        notes=notes,
    )


def read_sleap_csv(path: Path) -> TracksFile:
    """Read the CSV form: a row per animal and frame."""
    table = open_csv(path, _is_header)
    assert table is not None
    names = table.names
    nodes = [name[:-2] for name in names if name.endswith(".x")]
    if absent := [node for node in nodes if f"{node}.y" not in names]:
        raise InputError(path, f"it has no column {absent[0]}.y", "Export it again")
    body = table.body(text=[i for i, name in enumerate(names) if name in TRACK_COLUMNS])
    points = body.numbers([names.index(f"{node}.{axis}") for node in nodes for axis in "xy"])
    track, notes = read_track_column(body)
    return from_keypoints(
        path,
        names=nodes,
        points=points.reshape(len(body), len(nodes), 2),
        track=track,
        frame=frame_numbers(path, body.numbers([names.index("frame_idx")])[:, 0]),
        notes=notes,
    )


def _is_hdf5(path: Path) -> bool:
    with opened(path) as file:
        return "node_names" in file.names()


HDF5 = FileFormat("SLEAP file", HDF5_SUFFIXES, _is_hdf5, read_sleap_hdf5)
CSV = FileFormat("SLEAP table", TABLE_SUFFIXES, header_test(_is_header), read_sleap_csv)
