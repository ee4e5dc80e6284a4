"""Tierpsy's ``_skeletons``, ``_featuresN`` and ``_features`` files."""

from pathlib import Path

import numpy as np

from undula.io.trackers.file_format import HDF5_SUFFIXES, FileFormat
from undula.io.trackers.hdf5_input import Hdf5Input, opened
from undula.io.trackers.tierpsy_common import (
    EXPORT_ATTRIBUTE,
    camera_ticks,
    is_exported,
    key_dataset_test,
    read_wells,
    stated_rate,
    stated_scale,
    stated_side,
    with_wells,
)
from undula.io.trackers.tracks_file import (
    MAX_MAGNITUDE,
    TracksFile,
    as_midlines,
    frame_numbers,
    frame_times,
    polygon_of,
    positive,
    rows_to_tracks,
    widths_between,
)
from undula.io.trackers.worm_tracker import image_origin
from undula.model.errors import InputError
from undula.model.track import POINTS, SILHOUETTE_MEASURES, Flag, LengthUnit
from undula.model.tracking import Tracking

_TABLE = "trajectories_data"
_RAW = ("skeleton", "contour_side1", "contour_side2", "contour_width")
_SMOOTHED = tuple(
    f"coordinates/{name}" for name in ("skeletons", "ventral_contours", "dorsal_contours", "widths")
)
_CLUSTER_OR_BAD = (2, 3)


def read_skeletons(path: Path) -> TracksFile:
    """Read a ``_skeletons`` file: raw midlines, in pixels of the image."""
    with opened(path) as file:
        table = file[_TABLE]
        frame = frame_numbers(path, table["frame_number"])
        stamps = len(file.dataset("timestamp/raw")) if "timestamp/raw" in file else 0
        ticks = camera_ticks(file, max(frame.max(initial=-1) + 1, stamps))
        # The last frames of a masked video may be written twice, with one timestamp.
        ticks = ticks[: np.searchsorted(ticks, ticks.max(initial=0)) + 1]
        track, kept, notes = _identities(table)
        kept &= frame < len(ticks)
        good = "is_good_skel" if "is_good_skel" in _fields(table) else "has_skeleton"
        columns = _bodies(file, _RAW, np.where(table[good], table["skeleton_id"], -1)[kept])
        columns |= _blobs(file, table, kept, 1)
        fps, scale, offset = stated_rate(file, _TABLE), stated_scale(file, _TABLE), None
        if "stage_movement" in file:
            scale, offset = _stage(file, len(ticks))
        time_s = ticks / (fps or np.nan)
        tracks = rows_to_tracks(
            path, columns, track=track[kept], frame=frame[kept], time_s=time_s, unit="px"
        )
        wells, bad_wells = read_wells(file)
        tracking = Tracking(tracks=tracks, time_s=time_s, view_offset=offset, lawn=_lawn(file))
        return TracksFile(
            tracking=with_wells(tracking, wells),
            fps=fps,
            um_per_px=scale,
            ventral_side=stated_side(file, _TABLE),
            ticks=None if fps or ticks.max(initial=-1) < len(ticks) else ticks.tolist(),
            bad_wells=bad_wells,
            notes=notes,
        )


def _stage(file: Hdf5Input, count: int) -> tuple[float, np.ndarray]:
    """Return Worm Tracker 2's scale, and each frame's shift to the plate in pixels."""
    if file.attribute("stage_movement", "has_finished") not in (1, 2):
        raise InputError(
            file.path,
            "Tierpsy could not match the stage's moves to the video, so positions are unknown",
            "Give the masked video instead",
        )
    scales = np.ravel(file.attribute("stage_movement", "microns_per_pixel_scale"))
    if (scale := positive(abs(scales[0]))) is None:
        raise InputError(file.path, "its stage has no scale", "Give the masked video instead")
    rotation = np.asarray(file.attribute("stage_movement", "rotation_matrix"))
    stage = file["stage_movement/stage_vec"]
    stage = stage[np.minimum(np.arange(count), len(stage) - 1)]
    offset = (image_origin(stage, scales, rotation) / scale).reshape(count, 2)
    return scale, np.where(abs(offset) < MAX_MAGNITUDE, offset, np.nan)


def read_features_n(path: Path) -> TracksFile:
    """Read a ``_featuresN`` file: smoothed midlines on the plate."""
    with opened(path) as file:
        table = file[_TABLE]
        track, kept, notes = _identities(table)
        unit, scale = _unit(file, _TABLE), stated_scale(file, _TABLE)
        stamps, shown = table["timestamp_raw"].astype(float), table["frame_number"] >= 0
        # The camera's count need not start at 0, and runs ahead wherever frames were dropped.
        start = min((stamps - table["frame_number"])[shown], default=0)
        columns = _bodies(file, _SMOOTHED, table["skeleton_id"][kept])
        # Tierpsy does not correct its blobs for the moves of a stage.
        blobs = _blobs(file, table, kept, scale or 1)
        if file.attribute(_TABLE, "is_WT2"):
            del blobs["centroid"]
        wells, bad_wells = read_wells(file, scale or 1)
        frame = frame_numbers(path, stamps[kept] - start)
        tracking = _smoothed(file, _TABLE, track[kept], frame, unit, columns | blobs)
        return TracksFile(
            tracking=with_wells(tracking, wells),
            fps=stated_rate(file, _TABLE),
            um_per_px=scale,
            ventral_side=stated_side(file, _TABLE),
            bad_wells=bad_wells,
            notes=notes,
        )


def read_openworm_features(path: Path) -> TracksFile:
    """Read a ``_features`` file, as the Open Worm Movement Database holds them."""
    node = "features_timeseries"
    with opened(path) as file:
        if _SMOOTHED[0] not in file:
            cause = "it holds features but no midlines, as early versions of Tierpsy wrote it"
            raise InputError(path, cause, "Give its _skeletons file or its video")
        dataset = file.dataset(node)
        stamp = "timestamp" if "timestamp" in dataset.dtype.names else "frame_number"
        stamps, track = dataset[stamp], dataset["worm_index"]
        # Rows for dropped frames may be left blank, even in these two columns.
        rows = np.flatnonzero((stamps >= 0) & np.isfinite(track))
        columns = _bodies(file, _SMOOTHED, rows)
        frame = frame_numbers(path, stamps[rows])
        return TracksFile(
            tracking=_smoothed(file, node, track[rows], frame, _unit(file, node), columns),
            fps=stated_rate(file, node),
            um_per_px=stated_scale(file, node),
            ventral_side=stated_side(file, node),
        )


def _smoothed(
    file: Hdf5Input,
    node: str,
    track: np.ndarray,
    frame: np.ndarray,
    unit: LengthUnit,
    columns: dict[str, np.ndarray],
) -> Tracking:
    time_s = frame_times(frame, stated_rate(file, node))
    tracks = rows_to_tracks(
        file.path,
        columns,
        track=track.astype(np.int64),
        frame=frame,
        time_s=time_s,
        unit=unit,
        space="plate",
        smoothed=True,
    )
    return Tracking(tracks=tracks, time_s=time_s, lawn=_lawn(file))


def _unit(file: Hdf5Input, node: str) -> LengthUnit:
    if stated_scale(file, node):
        return "um"
    in_um = file.attribute(node, "xy_units") in ("micrometers", "microns")
    # The database's files name their unit without giving the scale.
    is_meant = is_exported(file) or file.attribute(node, "microns_per_pixel") is None
    return "um" if in_um and is_meant else "px"


def _fields(table: np.ndarray) -> tuple[str, ...]:
    return table.dtype.names or ()


def _identities(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each row's track and whether it counts, as a person left them in Tierpsy's viewer."""
    track, kept = table["worm_index_joined"], np.ones(len(table), bool)
    if "worm_label" in _fields(table):
        kept = ~np.isin(table["worm_label"], _CLUSTER_OR_BAD)
    if "worm_index_manual" in _fields(table):
        track = table["worm_index_manual"]
    note = "The edits made in Tierpsy's viewer apply; clusters and bad tracks are left out."
    edited = not kept.all() or (track != table["worm_index_joined"]).any()
    return track.astype(np.int64), kept, [note] if edited else []


def _bodies(file: Hdf5Input, names: tuple[str, ...], rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the midlines, sides and widths in these rows of their arrays; -1 is none."""
    has = rows >= 0
    if not has.any():
        return {"midline": np.full((len(rows), POINTS, 2), np.nan, np.float32)}

    def take(name: str) -> np.ndarray:
        values = file[name].astype(np.float32, copy=False)[np.where(has, rows, 0).astype(np.int64)]
        values[~has] = np.nan
        return values

    midline, *sides, width = names
    columns = {"midline": as_midlines(take(midline))}
    if all(side in file for side in sides):
        outline = np.stack([as_midlines(take(side)) for side in sides], axis=1)
        if not np.isnan(outline).all():
            columns["outline"] = outline
    if width in file and file.dataset(width).shape[1:] == (POINTS,):
        columns["width"] = take(width)
    elif "outline" in columns:
        columns["width"] = widths_between(columns["midline"], outline)
    return columns


def _blobs(
    file: Hdf5Input, table: np.ndarray, kept: np.ndarray, scale: float
) -> dict[str, np.ndarray]:
    """Return the silhouettes and their centres, which are already in the unit of the midlines."""
    if "blob_features" not in file or not len(table):
        return {"centroid": np.stack([table["coord_x"], table["coord_y"]], axis=1)[kept] * scale}
    blobs = file["blob_features"][kept]
    columns = {
        "centroid": np.stack([blobs["coord_x"], blobs["coord_y"]], axis=1),
        "silhouette": np.stack([blobs[name] for name in SILHOUETTE_MEASURES], axis=1),
    }
    if is_exported(file):
        columns["flags"] = table["undula_flags"][kept] & sum(Flag)
    return columns


def _lawn(file: Hdf5Input) -> np.ndarray | None:
    outline = file["food_cnt_coord"] if "food_cnt_coord" in file else np.empty(0)
    corners = outline[~np.isnan(outline).any(axis=1)] if outline.shape[1:] == (2,) else ()
    return polygon_of(corners) if len(corners) >= 3 else None


def _exported_id(path: Path) -> str | None:
    with opened(path) as file:
        return file.attribute("", EXPORT_ATTRIBUTE)


FEATURES_N = FileFormat(
    "Tierpsy _featuresN file",
    HDF5_SUFFIXES,
    key_dataset_test("timeseries_data", "coordinates"),
    read_features_n,
    exported_id=_exported_id,
)
SKELETONS = FileFormat(
    "Tierpsy _skeletons file",
    HDF5_SUFFIXES,
    key_dataset_test("plate_worms", "skeleton"),
    read_skeletons,
)
OPENWORM_FEATURES = FileFormat(
    "Tierpsy _features file",
    HDF5_SUFFIXES,
    key_dataset_test("features_timeseries"),
    read_openworm_features,
)
