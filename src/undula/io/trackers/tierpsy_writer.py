"""Write a ``_featuresN`` file as PyTables lays it out, so that scripts for Tierpsy read it."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import cv2
import h5py
import numpy as np

from undula.io.atomic import replacing
from undula.io.trackers.tierpsy_common import EXPORT_ATTRIBUTE
from undula.io.trackers.tracks_file import with_winding
from undula.model.plates import plate_shape
from undula.model.recording import Recording
from undula.model.series import TimeSeries
from undula.model.track import SILHOUETTE_MEASURES, LengthUnit, Track
from undula.model.tracking import Tracking
from undula.posture.body import outline_of

_CHUNK_ROWS = 512
_MIN_SQUARE_FILL = 0.86  # of the smallest rectangle around a well; a circle fills 0.79


def write_features_n(
    path: Path,
    recording: Recording,
    tracking: Tracking,
    *,
    unit: LengthUnit,
    series: Sequence[TimeSeries],
    series_names: Sequence[str],
    summary_names: Sequence[str],
    summaries: Mapping[str | None, np.ndarray],
    is_good_well: Mapping[str, bool],
    plate_wells: Collection[str],
) -> None:
    """Write one recording.

    Parameters
    ----------
    tracking
        On the plate and smoothed, with the same rows as `series`.
    summaries
        The values of `summary_names` for each well, or under None for the plate.
    is_good_well
        For the wells that have been judged.
    plate_wells
        The wells that the study's other cameras see, which tell the size of the plate.
    """
    fps, scale = recording.calibration.fps, recording.calibration.um_per_px or 1.0
    tracks = tracking.tracks or [Track.blank(0, np.empty(0, int), np.empty(0))]
    sizes = list(map(len, tracks))

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(track, name) for track in tracks])

    worm = np.repeat([track.id for track in tracks], sizes).astype(np.int32)
    tick, centroid, midline = joined("frame"), joined("centroid"), joined("midline")
    if tick.min(initial=0) < 0 or tick.max(initial=0) >= 2**31:  # a clock that counts from 1970
        tick = tick - tick.min()
    tick, rows = tick.astype(np.int32), np.arange(len(tick), dtype=np.int32)
    blobs = dict(zip(SILHOUETTE_MEASURES, joined("silhouette").T, strict=True))
    unknown = np.full(len(rows), np.nan, np.float32)
    outline = np.concatenate([outline_of(track) for track in tracks])
    if recording.ventral_side != "unknown":  # the ventral side comes first
        outline = with_winding(outline, clockwise=recording.ventral_side == "clockwise")
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        _set_text(
            file, CLASS="GROUP", PYTABLES_FORMAT_VERSION="2.1", **{EXPORT_ATTRIBUTE: recording.id}
        )
        trajectories = {
            "timestamp_raw": tick,
            "timestamp_time": (tick / (fps or 1)).astype(np.float32),
            "worm_index_joined": worm,
            "coord_x": centroid[:, 0] / np.float32(scale),
            "coord_y": centroid[:, 1] / np.float32(scale),
            "threshold": unknown,
            "roi_size": _crop_sizes(tracks, scale),
            "area": blobs["area"] / np.float32(scale**2),
            "frame_number": _video_frames(tick, tracking.time_s, fps),
            "was_skeletonized": np.isfinite(joined("head_confidence")).astype(np.uint8),
            "skeleton_id": np.where(np.isnan(midline[:, 0, 0]), np.int32(-1), rows),
            "old_trajectory_data_index": np.full(len(rows), -1, np.int32),
            "undula_flags": joined("flags"),
        }
        table = _table(file, "trajectories_data", trajectories)
        table.attrs.update(fps=fps or 1.0, expected_fps=fps or 1.0, microns_per_pixel=scale)
        is_bright = tracking.scene is not None and tracking.scene.polarity == "bright"
        table.attrs.update(is_WT2=np.uint8(0), is_light_background=int(not is_bright))
        _set_text(
            table,
            time_units="seconds" if fps else "frames",
            xy_units="micrometers" if unit == "um" else "pixels",
            ventral_side=recording.ventral_side,
        )
        wells = _text([track.well or "n/a" for track in tracks])
        columns = {"worm_index": worm, "timestamp": tick, "well_name": np.repeat(wells, sizes)}
        for name in series_names:
            columns[name] = np.concatenate([unknown[:0], *(each.columns[name] for each in series)])
        _table(file, "timeseries_data", columns)
        _table(file, "blob_features", _blob_columns(centroid, blobs, unknown))
        _set_text(file.create_group("coordinates"), CLASS="GROUP")
        _array(file, "coordinates/skeletons", midline)
        _array(file, "coordinates/ventral_contours", outline[:, 0])
        _array(file, "coordinates/dorsal_contours", outline[:, 1])
        _array(file, "coordinates/widths", joined("width"))
        if tracking.lawn is not None:
            _array(file, "food_cnt_coord", tracking.lawn)
        if tracking.wells:
            table = _table(file, "fov_wells", _well_columns(tracking, scale, is_good_well))
            _describe_camera(table, recording, tracking, plate_wells)
        if tracking.tracks:
            _table(file, "features_stats", _summary_columns(summary_names, summaries))


def _video_frames(tick: np.ndarray, time_s: np.ndarray, fps: float | None) -> np.ndarray:
    """Return the frame of the video at each tick; -1 where it was dropped."""
    if not fps or not len(time_s) or not np.isfinite(time_s).all():
        return tick
    frame = np.searchsorted(time_s * fps, tick - 0.5).clip(max=len(time_s) - 1)
    return np.where(np.abs(time_s[frame] * fps - tick) <= 0.5, frame, -1).astype(np.int32)


def _crop_sizes(tracks: Sequence[Track], scale: float) -> np.ndarray:
    """Return the side of a square that holds each track's worm, in pixels."""
    spans = [np.ptp(track.midline[track.has_midline], axis=1).max(initial=0) for track in tracks]
    sides = np.ceil(1.2 * np.array(spans) / scale)
    return np.repeat(sides, list(map(len, tracks))).astype(np.float32)


def _blob_columns(
    centroid: np.ndarray, blobs: dict[str, np.ndarray], unknown: np.ndarray
) -> dict[str, np.ndarray]:
    with np.errstate(all="ignore"):
        quirkiness = np.sqrt(1 - (blobs["box_width"] / blobs["box_length"]) ** 2)
        compactness = 4 * np.pi * blobs["area"] / blobs["perimeter"] ** 2
    return {
        "coord_x": centroid[:, 0],
        "coord_y": centroid[:, 1],
        **{name: blobs[name] for name in SILHOUETTE_MEASURES[:4]},
        "quirkiness": quirkiness,
        "compactness": compactness,
        "box_orientation": unknown,
        "solidity": blobs["solidity"],
        "intensity_mean": unknown,
        "intensity_std": unknown,
        **{name: blobs[name] for name in SILHOUETTE_MEASURES[5:]},
    }


def _well_columns(
    tracking: Tracking, scale: float, is_good: Mapping[str, bool]
) -> dict[str, np.ndarray]:
    boxes = [[well.outline.min(axis=0), well.outline.max(axis=0)] for well in tracking.wells]
    low, high = np.rint(np.array(boxes) / scale).astype(np.int32).transpose(1, 2, 0)
    return {
        "x_min": low[0],
        "x_max": high[0],
        "y_min": low[1],
        "y_max": high[1],
        "well_name": _text([well.name for well in tracking.wells]),
        "is_good_well": np.array([is_good.get(well.name, -1) for well in tracking.wells], np.int32),
    }


def _describe_camera(
    table: h5py.Dataset, recording: Recording, tracking: Tracking, plate_wells: Collection[str]
) -> None:
    """Set the attributes of ``/fov_wells``, without any of which Tierpsy's summariser fails."""
    width, height = tracking.frame_size or (table["x_max"].max() + 1, table["y_max"].max() + 1)
    outline = tracking.wells[0].outline.astype(np.float32)
    box_area = math.prod(cv2.minAreaRect(outline)[1])
    is_square = cv2.contourArea(outline) >= _MIN_SQUARE_FILL * box_area
    table.attrs.update(
        img_shape=[height, width],
        px2um=recording.calibration.um_per_px or 1.0,
        n_wells=math.prod(plate_shape([*plate_wells, *(well.name for well in tracking.wells)])),
    )
    _set_text(
        table,
        camera_serial=recording.labels.get("camera_serial") or "unknown",
        channel=recording.labels.get("channel") or "unknown",
        whichsideup="upright",
        well_shape="square" if is_square else "circle",
    )


def _summary_columns(
    names: Sequence[str], summaries: Mapping[str | None, np.ndarray]
) -> dict[str, np.ndarray]:
    columns = {
        "name": np.tile(_text(names), len(summaries)),
        "value": np.concatenate(list(summaries.values())).astype(np.float32),
    }
    if any(summaries):
        columns["well_name"] = np.repeat(_text([well or "n/a" for well in summaries]), len(names))
    return columns


def _text(words: Sequence[str]) -> np.ndarray:
    return np.array([word.encode() for word in words], "S")


def _set_text(node: h5py.HLObject, **attributes: str) -> None:
    # PyTables returns text as bytes unless it is marked as UTF-8.
    for name, text in attributes.items():
        encoded = text.encode()
        node.attrs[name] = np.array(encoded, h5py.string_dtype("utf-8", len(encoded)))


def _compressed(file: h5py.File, name: str, values: np.ndarray) -> h5py.Dataset:
    rest = values.shape[1:]
    layout = {"maxshape": (None, *rest), "chunks": (_CHUNK_ROWS, *rest), "shuffle": True}
    return file.create_dataset(name, data=values, compression="gzip", compression_opts=1, **layout)


def _array(file: h5py.File, name: str, values: np.ndarray) -> None:
    dataset = _compressed(file, name, values.astype(np.float32, copy=False))
    dataset.attrs["EXTDIM"] = np.int32(0)
    _set_text(dataset, CLASS="EARRAY", VERSION="1.1")


def _table(file: h5py.File, name: str, columns: Mapping[str, np.ndarray]) -> h5py.Dataset:
    rows = np.rec.fromarrays(
        list(columns.values()), [(name, each.dtype) for name, each in columns.items()]
    )
    dataset = _compressed(file, name, rows)
    dataset.attrs["NROWS"] = np.int64(len(rows))
    fields = {f"FIELD_{index}_NAME": column for index, column in enumerate(columns)}
    _set_text(dataset, CLASS="TABLE", VERSION="2.7", **fields)
    return dataset
