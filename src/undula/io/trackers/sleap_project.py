"""SLEAP's own ``.slp`` files, which hold the poses of one video or several."""

import json
from pathlib import Path, PureWindowsPath

import numpy as np

from undula.io.names import distinct_names
from undula.io.trackers.file_format import FileFormat
from undula.io.trackers.hdf5_input import Hdf5Input, opened
from undula.io.trackers.keypoints import check_keypoint_count, from_keypoints
from undula.io.trackers.sleap import check_track_count
from undula.io.trackers.tracks_file import TracksFile, frame_numbers, track_numbers
from undula.model.errors import InputError
from undula.model.wording import counted, some_of

_PREDICTED = 1
_MIN_HAND_TRACKED_FRAMES = 20
_FIRST_UNKNOWN_VERSION = 3
# Earlier versions measure from the corner of the first pixel, and later ones from its centre.
_FIRST_CENTRED_VERSION = 1.1

Table = dict[str, np.ndarray]


def _table(file: Hdf5Input, name: str) -> Table:
    """Return a table's columns. SLEAP's web tools store a matrix, and name its columns apart."""
    values = file[name]
    if values.dtype.names:
        return {column: values[column] for column in values.dtype.names}
    columns = json.loads(file.attribute(name, "field_names"))
    return dict(zip(columns, values.reshape(-1, len(columns)).T, strict=True))


def _instances(file: Hdf5Input) -> Table:
    """Return a row for each pose, with its ``video`` and ``frame_idx``."""
    version = file.attribute("metadata", "format_id")
    if version >= _FIRST_UNKNOWN_VERSION:
        cause = f"it has version {version:g} of SLEAP's format, which is too new"
        raise InputError(file.path, cause, "From SLEAP, export an analysis file")
    instances, frames = _table(file, "instances"), _table(file, "frames")
    row_of = {id: row for row, id in enumerate(frames["frame_id"].tolist())}
    rows = [row_of[id] for id in instances["frame_id"].tolist()]
    return instances | {name: frames[name][rows] for name in ("video", "frame_idx")}


def _is_tracked(types: np.ndarray, frames: np.ndarray) -> bool:
    """Return whether poses were predicted, or else placed by hand in mostly consecutive frames."""
    steps = np.diff(np.unique(frames))
    is_continuous = len(steps) >= _MIN_HAND_TRACKED_FRAMES and np.median(steps) == 1
    return bool(is_continuous or (types == _PREDICTED).any())


def _tracked_videos(file: Hdf5Input, instances: Table) -> dict[str, int]:
    """Return the number of each video that has more than labels for training, by its name."""
    order = np.argsort(instances["video"], kind="stable")
    all_numbers, starts = np.unique(instances["video"][order], return_index=True)
    numbers = [
        int(number)
        for number, rows in zip(all_numbers, np.split(order, starts)[1:], strict=True)
        if _is_tracked(instances["instance_type"][rows], instances["frame_idx"][rows])
    ]
    videos = file.texts("videos_json") if numbers else []
    stems = []
    for number in numbers:
        # A file that was cut out of a larger project may keep that project's numbers.
        video = json.loads(videos[number]) if number < len(videos) else {}
        source = video.get("source_video") or video
        name = (source.get("backend") or {}).get("filename")
        # This class splits at both kinds of slash.
        stems.append(PureWindowsPath(name).stem if isinstance(name, str) else "")
    return dict(zip(distinct_names(stems), numbers, strict=True))


def videos_in(path: Path) -> list[str]:
    """Return the names of the videos in which a file has tracked animals."""
    with opened(path) as file:
        return list(_tracked_videos(file, _instances(file)))


def read_sleap_project(path: Path, recording: str = "") -> TracksFile:
    """Read one video's predictions, with the user's corrections in place of those they replace."""
    with opened(path) as file:
        instances = _instances(file)
        video = _chosen_video(path, _tracked_videos(file, instances), recording)
        rows = _corrected(instances, np.flatnonzero(instances["video"] == video))
        track_names = [str(json.loads(each)[1]) for each in file.texts("tracks_json")]
        check_track_count(path, len(track_names))
        rows, track, notes = _tracked(path, instances, rows, track_names)
        names = _node_names(file, instances["skeleton"][rows])
        check_keypoint_count(path, len(names))
        points = _points(file, instances, rows, len(names))
    frame = frame_numbers(path, instances["frame_idx"][rows])
    return from_keypoints(path, names=names, points=points, track=track, frame=frame, notes=notes)


def _chosen_video(path: Path, videos: dict[str, int], recording: str) -> int:
    if not videos:
        cause = "it holds only labels for training, and no predictions"
        raise InputError(path, cause, "Give the file that SLEAP's inference writes")
    if recording in videos:
        return videos[recording]
    if len(videos) == 1 and not recording:
        return next(iter(videos.values()))
    cause = f"it has tracks of {counted(len(videos), 'video')} ({some_of(list(videos))})"
    raise InputError(path, cause, "Name one of them as the `recording`")


def _corrected(instances: Table, rows: np.ndarray) -> np.ndarray:
    """Return `rows` without the predictions that a user's pose replaces."""
    is_users = instances["instance_type"][rows] != _PREDICTED
    frame, track = (instances[name][rows].astype(np.int64) for name in ("frame_idx", "track"))
    animal_in_frame = frame * (track.max() + 2) + track + 1
    is_replaced = np.isin(animal_in_frame, animal_in_frame[is_users])
    is_replaced |= np.isin(instances["instance_id"][rows], instances["from_predicted"][rows])
    return rows[is_users | ~is_replaced]


def _tracked(
    path: Path, instances: Table, rows: np.ndarray, track_names: list[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return those of `rows` that belong to a known animal, their tracks, and notes."""
    index = instances["track"][rows].astype(int)
    has_track = index >= 0
    if not has_track.any():
        if len(np.unique(instances["frame_idx"][rows])) < len(rows):
            cause = "it has several animals in a frame, and no tracks"
            raise InputError(path, cause, "Run SLEAP's tracker on it first")
        return rows, np.ones(len(rows), int), []
    used, inverse = np.unique(index[has_track], return_inverse=True)
    numbers, notes = track_numbers([track_names[each] for each in used])
    if left_out := np.count_nonzero(~has_track):
        notes.append(f"Left out {counted(int(left_out), 'pose')} without a track.")
    return rows[has_track], numbers[inverse], notes


def _node_names(file: Hdf5Input, skeletons: np.ndarray) -> list[str]:
    """Return the names of the keypoints, in the order in which a pose stores them."""
    if skeletons.min() != skeletons.max():
        cause = "its poses have several skeletons"
        raise InputError(file.path, cause, "Save the worms in a file of their own")
    metadata = json.loads(file.attribute("metadata", "json"))
    skeleton = metadata["skeletons"][int(skeletons[0])]
    nodes = (skeleton["nx_graph"] if "nx_graph" in skeleton else skeleton)["nodes"]  # noqa: SIM401
    return [str(metadata["nodes"][node["id"]]["name"]) for node in nodes]


def _points(file: Hdf5Input, instances: Table, rows: np.ndarray, count: int) -> np.ndarray:
    """Return the poses (rows, keypoints, 2), with NaN for the points that are not visible."""
    start, end = (instances[name][rows].astype(int) for name in ("point_id_start", "point_id_end"))
    is_predicted = instances["instance_type"][rows] == _PREDICTED
    stored = sum(len(file.dataset(name)) for name in ("points", "pred_points"))
    if (end - start != count).any() or len(rows) * count > stored:
        raise ValueError("the poses do not have the points of their skeleton")
    points = np.full((len(rows), count, 2), np.nan)
    for name, own in (("pred_points", is_predicted), ("points", ~is_predicted)):
        if own.any():
            table, at = _table(file, name), start[own, None] + np.arange(count)
            positions = np.stack([table["x"][at], table["y"][at]], axis=-1)
            points[own] = np.where(table["visible"][at, None], positions, np.nan)
    is_centred = file.attribute("metadata", "format_id") >= _FIRST_CENTRED_VERSION
    return points if is_centred else points - 0.5


PROJECT = FileFormat("SLEAP project", {".slp"}, lambda path: True, read_sleap_project)
