"""What Tierpsy's files share: units, the clock, the ventral side and wells."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from undula.io.trackers.hdf5_input import Hdf5Input, opened
from undula.io.trackers.tracks_file import MAX_MAGNITUDE, polygon_of, positive, ventral_side_of
from undula.model.errors import InputError
from undula.model.recording import VentralSide
from undula.model.tracking import Region, Tracking

_MAX_WELLS = 10_000
# Tierpsy's files share datasets. The first of these that a file has shows which file it is.
_KEY_DATASETS = (
    "timeseries_data",
    "features_timeseries",
    "mask",
    "plate_worms",
    "skeleton",
    "coordinates",
)

EXPORT_ATTRIBUTE = "undula_recording"
"""The attribute of a file that Undula wrote, which holds the recording's id."""


def key_dataset_test(*names: str) -> Callable[[Path], bool]:
    """Return a `FileFormat.matches` for the files that are identified by one of these datasets."""

    def matches(path: Path) -> bool:
        with opened(path) as file:
            present = file.names()
        return next((name for name in _KEY_DATASETS if name in present), None) in names

    return matches


def is_exported(file: Hdf5Input) -> bool:
    """Return whether Undula wrote the file, so that a rate or scale of 1 is meant."""
    return file.attribute("", EXPORT_ATTRIBUTE) is not None


def stated_rate(file: Hdf5Input, node: str) -> float | None:
    """Return the frame rate. Tierpsy writes 1 where it does not know it."""
    if is_exported(file):
        timed = file.attribute(node, "time_units") == "seconds"
        return positive(file.attribute(node, "fps")) if timed else None
    rates = [file.attribute(node, "fps"), file.attribute(node, "expected_fps")]
    stamps = file.column("timestamp/time").astype(float)
    if len(stamps) > 1:
        step = float(np.median(np.diff(np.where(abs(stamps) < MAX_MAGNITUDE, stamps, np.nan))))
        rates.insert(0, 1 / step if 0 < step <= 1 else None)
    return next((rate for rate in map(positive, rates) if rate not in (None, 1)), None)


def stated_scale(file: Hdf5Input, node: str) -> float | None:
    """Return micrometres per pixel. Tierpsy writes 1 where it does not know them."""
    scale = positive(file.attribute(node, "microns_per_pixel"))
    return None if scale == 1 else scale


def stated_side(file: Hdf5Input, node: str) -> VentralSide:
    """Return the ventral side, which the database's description of a recording overrides."""
    side = file.attribute(node, "ventral_side")
    if "experiment_info" in file:
        with suppress(ValueError, KeyError, TypeError):  # the description may be empty
            side = json.loads(file.texts("experiment_info")[0])["ventral_side"] or side
    return ventral_side_of(side)


def camera_ticks(file: Hdf5Input, count: int) -> np.ndarray:
    """Return the camera's numbers of `count` frames, which skip dropped frames."""
    raw = file.column("timestamp/raw")[:count].astype(float)
    if len(raw) < max(count, 1) or not (abs(raw) < 2**61).all() or (np.diff(raw) < 0).any():
        return np.arange(count)
    return np.rint(raw - raw[0]).astype(np.int64)


def read_wells(file: Hdf5Input, scale: float = 1) -> tuple[list[Region], list[str]]:
    """Return the wells' boxes, multiplied by `scale`, and the names of those marked as bad."""
    if "fov_wells" not in file:
        return [], []
    if len(file.dataset("fov_wells")) > _MAX_WELLS:
        raise InputError(file.path, f"it lists over {_MAX_WELLS:,} wells", "Split the wells again")
    table = file.column("fov_wells")
    corners = [("x_min", "y_min"), ("x_max", "y_min"), ("x_max", "y_max"), ("x_min", "y_max")]
    wells = [
        Region(
            bytes.decode(row["well_name"]),
            polygon_of([[row[x], row[y]] for x, y in corners]) * scale,
        )
        for row in table
    ]
    if "is_good_well" not in (table.dtype.names or ()):
        return wells, []
    judged = zip(wells, table["is_good_well"], strict=True)
    return wells, [well.name for well, is_good in judged if not is_good]


def with_wells(tracking: Tracking, wells: list[Region]) -> Tracking:
    """Give each track the well in whose box it spends the most frames."""
    if not wells:
        return tracking
    low = np.array([well.outline.min(axis=0) for well in wells])
    high = np.array([well.outline.max(axis=0) for well in wells])
    tracks = []
    for track in tracking.tracks:
        positions = track.centroid[:: len(track) // 200 + 1, None]
        visits = Counter(
            np.nonzero(((positions >= low) & (positions <= high)).all(axis=2))[1].tolist()
        )
        well = wells[visits.most_common(1)[0][0]].name if visits else None
        tracks.append(replace(track, well=well))
    return replace(tracking, tracks=tracks, wells=wells)
