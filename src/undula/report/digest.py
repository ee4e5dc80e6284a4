"""Reduces a recording to its `RecordingPage`."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from undula.model.recording import Recording
from undula.model.series import TimeSeries
from undula.model.track import Flag, Track
from undula.model.tracking import Region, Tracking
from undula.report import charts, pictures
from undula.report.page import RecordingPage


def build_page(
    recording: Recording,
    tracking: Tracking,
    series: Sequence[TimeSeries] = (),
    notes: Sequence[str] = (),
    *,
    regions: Sequence[Region] = (),
) -> RecordingPage:
    """Reduce one recording to what the report shows.

    Parameters
    ----------
    recording
        Its calibration gives the scale.
    tracking
        In the coordinates in which it is stored, and on the clock of the calibration.
    series
        Measured in plate coordinates. The columns ``length``, ``speed`` and ``centroid_speed``
        are used where they exist.
    notes
        Sentences to show after those of `tracking`.
    regions
        The user's named regions, in the coordinates of the wells and the lawn.
    """
    tracks = [track for track in tracking.tracks if len(track)]
    um_per_px = recording.calibration.um_per_px
    in_um = um_per_px or any(track.unit == "um" for track in tracks)
    column = charts.speed_column(series) if tracking.position_known else None
    flags = _joined([track.flags for track in tracks], np.uint16)
    has_midline = _joined([track.has_midline for track in tracks], bool)
    has_paths = tracking.position_known and len(tracking.time_s) > 1
    return RecordingPage(
        id=recording.id,
        source=recording.source,
        labels=dict(recording.labels),
        calibration=_plain(recording.calibration),
        unit="um" if in_um else "px",
        frames=len(tracking.time_s),
        frame_size=[int(side) for side in tracking.frame_size] if tracking.frame_size else None,
        duration_s=_duration_s(tracking.time_s),
        worms=_worms_in_view(tracks),
        tracks=len(tracks),
        worm_frames=len(flags),
        midlines=int(has_midline.sum()),
        found_fraction=tracking.audit.found_fraction if tracking.audit else None,
        length=_median_size(series, "length"),
        speed=_median_size(series, column) if column else None,
        speed_column=column,
        position_known=tracking.position_known,
        wells=_tracks_by_well(tracking),
        scene=_plain(tracking.scene) if tracking.scene else None,
        steps=[_plain(step) for step in tracking.steps],
        flags={
            str(flag.name): [_carrying(flags, flag), _carrying(flags[has_midline], flag)]
            for flag in Flag
        },
        outcomes=_outcomes(flags[~has_midline]),
        notes=list(dict.fromkeys([*tracking.notes, *notes])),
        figures={
            "frames": pictures.sample_frames(tracking),
            "missed": pictures.missed_worms(tracking),
            "regions": pictures.outlines(tracking, regions) if tracking.snapshots else [],
            "paths": charts.paths(tracking, regions, um_per_px) if has_paths else None,
            "speed": charts.pooled_speed(series, column) if column else None,
            "worms": charts.single_worms(tracks, series, column),
            "stimuli": [[float(start), float(end)] for start, end in recording.stimuli],
        },
    )


def _plain(instance: Any) -> dict[str, Any]:
    """Return a flat dataclass as JSON values: no NumPy scalars, and None for NaN."""
    values = {name: np.asarray(value).item() for name, value in asdict(instance).items()}
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def _joined(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([np.empty(0, dtype), *arrays])


def _tracks_by_well(tracking: Tracking) -> dict[str, int]:
    counts = Counter(track.well or "" for track in tracking.tracks)
    wells = {well.name: 0 for well in tracking.wells} | counts
    return wells if any(wells) else {}


def _duration_s(time_s: np.ndarray) -> float | None:
    known = time_s[np.isfinite(time_s)]
    if len(known) < 2:
        return None
    return float((known[-1] - known[0]) * len(known) / (len(known) - 1))


def _worms_in_view(tracks: Sequence[Track]) -> int:
    seen = _joined([track.frame[np.isfinite(track.centroid[:, 0])] for track in tracks], np.int64)
    counts = np.bincount(seen)
    return math.ceil(np.median(counts[counts > 0])) if len(seen) else 0


def _median_size(series: Sequence[TimeSeries], column: str) -> float | None:
    values = _joined([one.columns[column] for one in series if column in one.columns], np.float32)
    values = np.abs(values[np.isfinite(values)])
    return float(np.median(values)) if len(values) else None


def _carrying(flags: np.ndarray, flag: Flag) -> int:
    return int(np.count_nonzero(flags & flag.value))


def _outcomes(flags: np.ndarray) -> dict[str, int]:
    outcomes = {}
    for flag in Flag:
        outcomes[str(flag.name)] = _carrying(flags, flag)
        flags = flags[flags & flag.value == 0]
    return {**outcomes, "": len(flags)}
