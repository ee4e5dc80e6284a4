"""Reduce a recording to its `RecordingPage`: counts, sample frames and chart data.

The size of a page does not grow with the length of the recording or the number of worms.
"""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, TypeVar

import cv2
import numpy as np

from undula.model.recording import Recording
from undula.model.series import TimeSeries
from undula.model.track import Flag, Track, bends
from undula.model.tracking import Region, Snapshot, Tracking
from undula.report import overlay
from undula.report.overlay import TrackIndex, WormInFrame
from undula.report.page import RecordingPage
from undula.report.sections import packed

_MAX_FRAMES = 3
_MAX_CLOSE_UPS = 12
_MAX_DRAWN_WORMS = 2000
_FRAME_PX, _FRAME_BYTES = 900, 60_000
_CLOSE_UP_PX, _CLOSE_UP_BYTES = 144, 4_000

_MAX_PATHS = 300
_PATH_POINTS = 4000
_MAX_CHARTED_WORMS = 3
_SPEED_BINS = 500
_KYMOGRAPH_COLUMNS = 600
_KYMOGRAPH_RATE = 15  # Columns per second: enough for the 2 Hz of swimming.
_CURVATURE_STEP = 0.2  # Curvature times body length, per stored level.
_MISSING_LEVEL = -128

Item = TypeVar("Item")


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
        The tracks in the coordinates in which they are stored, timed at the calibrated frame rate.
    series
        Measured in plate coordinates. The columns ``length``, ``speed`` and ``centroid_speed``
        are used where they exist.
    notes
        Sentences to show after the notes of `tracking`.
    regions
        The user's named regions, in the coordinates of the wells and the lawn.

    Returns
    -------
    RecordingPage
        The input of `render_report`.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> truth = simulate(worms=2, duration_s=1).truth
    >>> build_page(Recording(id="plate", source="simulated"), truth).worms
    2
    """
    tracks = [track for track in tracking.tracks if len(track)]
    um_per_px = recording.calibration.um_per_px
    in_um = um_per_px or any(track.unit == "um" for track in tracks)
    column = _speed_column(series) if tracking.position_known else None
    flags = _concatenate([track.flags for track in tracks], np.uint16)
    has_midline = _concatenate([track.has_midline for track in tracks], bool)
    has_paths = tracking.position_known and len(tracking.time_s) > 1
    return RecordingPage(
        id=recording.id,
        source=recording.source,
        labels=dict(recording.labels),
        calibration=_json_values(recording.calibration),
        unit="um" if in_um else "px",
        frames=len(tracking.time_s),
        frame_size=[int(side) for side in tracking.frame_size] if tracking.frame_size else None,
        duration_s=_duration_s(tracking.time_s),
        worms=_worms_in_view(tracks),
        tracks=len(tracks),
        worm_frames=len(flags),
        midlines=int(has_midline.sum()),
        found_fraction=tracking.audit.found_fraction if tracking.audit else None,
        length=_median_magnitude(series, "length"),
        speed=_median_magnitude(series, column) if column else None,
        speed_column=column,
        position_known=tracking.position_known,
        wells=_tracks_by_well(tracking),
        scene=_json_values(tracking.scene) if tracking.scene else None,
        steps=[_json_values(step) for step in tracking.steps],
        flags={
            str(flag.name): [_count_flag(flags, flag), _count_flag(flags[has_midline], flag)]
            for flag in Flag
        },
        outcomes=_count_first_flags(flags[~has_midline]),
        notes=list(dict.fromkeys([*tracking.notes, *notes])),
        figures={
            "frames": _sample_frames(tracking),
            "missed": base64.b64encode(tracking.audit.jpeg).decode() if tracking.audit else "",
            "regions": _outlines(tracking, regions) if tracking.snapshots else [],
            "paths": _paths(tracking, regions, um_per_px) if has_paths else None,
            "speed": _speed_quartiles(series, column) if column else None,
            "worms": _single_worms(tracks, series, column),
            "stimuli": [[float(start), float(end)] for start, end in recording.stimuli],
        },
    )


def _json_values(instance: Any) -> dict[str, Any]:
    """Return the fields of a flat dataclass, with Python scalars, and None for NaN."""
    values = {name: np.asarray(value).item() for name, value in asdict(instance).items()}
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def _concatenate(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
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
    frames = [track.frame[np.isfinite(track.centroid[:, 0])] for track in tracks]
    counts = np.bincount(_concatenate(frames, np.int64))
    return math.ceil(np.median(counts[counts > 0])) if len(counts) else 0


def _median_magnitude(series: Sequence[TimeSeries], column: str) -> float | None:
    columns = [worm.columns[column] for worm in series if column in worm.columns]
    values = _concatenate(columns, np.float32)
    values = np.abs(values[np.isfinite(values)])
    return float(np.median(values)) if len(values) else None


def _count_flag(flags: np.ndarray, flag: Flag) -> int:
    return int(np.count_nonzero(flags & flag.value))


def _count_first_flags(flags: np.ndarray) -> dict[str, int]:
    """Count each row once, under its first flag, or under "" if it has none."""
    counts = {}
    for flag in Flag:
        counts[str(flag.name)] = _count_flag(flags, flag)
        flags = flags[flags & flag.value == 0]
    return {**counts, "": len(flags)}


def _sample_frames(tracking: Tracking) -> list[dict[str, Any]]:
    """Return a few snapshots with their worms, in pixels of the full frame."""
    index = TrackIndex(tracking.tracks if overlay.in_image_coordinates(tracking.tracks) else [])
    return [
        _sample_frame(snapshot, index.worms_in(snapshot.frame), tracking)
        for snapshot in _evenly_spaced(tracking.snapshots, _MAX_FRAMES)
    ]


def _sample_frame(
    snapshot: Snapshot, worms: list[WormInFrame], tracking: Tracking
) -> dict[str, Any]:
    image = cv2.imdecode(np.frombuffer(snapshot.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert image is not None
    size_px = overlay.worm_size_px(tracking.scene.worm_length_px if tracking.scene else None, worms)
    drawn = _evenly_spaced(worms, _MAX_DRAWN_WORMS)
    if len(drawn) <= 50:
        points = 25
    elif len(drawn) <= 300:
        points = 13
    else:
        points = 5
    time_s = float(tracking.time_s[snapshot.frame])
    shift = overlay.outline_shift(tracking, snapshot.frame)
    return {
        "frame": int(snapshot.frame),
        "time_s": time_s if math.isfinite(time_s) else None,
        "box": _box(0, 0, image, snapshot.scale),
        "jpeg": _jpeg(image, _FRAME_PX, _FRAME_BYTES),
        "worm_px": float(size_px),
        "outline_shift": None if shift is None else shift.tolist(),
        "count": len(worms),
        "worms": [_worm_line(worm, points) for worm in drawn],
        "close_ups": [
            _close_up(image, snapshot.scale, worm, size_px) for worm in _close_up_worms(worms)
        ],
    }


def _outlines(
    tracking: Tracking, regions: Sequence[Region], scale: float = 1
) -> list[dict[str, Any]]:
    """Return the wells, the lawn and `regions`, in the coordinates of `tracking` times `scale`."""
    outlines = overlay.outlines(tracking, regions)
    points = max(8, min(120, 2000 // max(1, len(outlines))))
    return [
        {"kind": kind, "name": region.name, "outline": _flat_points(region.outline * scale, points)}
        for kind, region in outlines
    ]


def _close_up_worms(worms: list[WormInFrame]) -> list[WormInFrame]:
    """Choose worms for close-ups. A third are reserved for flagged worms, if there are any."""
    good = [worm for worm in worms if worm.kind == "midline"]
    flagged = [worm for worm in worms if worm.kind != "midline"]
    flagged = _evenly_spaced(flagged, max(_MAX_CLOSE_UPS // 3, _MAX_CLOSE_UPS - len(good)))
    return _evenly_spaced(good, _MAX_CLOSE_UPS - len(flagged)) + flagged


def _close_up(image: np.ndarray, scale: float, worm: WormInFrame, size_px: float) -> dict[str, Any]:
    centre, span = worm.centroid, size_px
    if worm.midline is not None:
        low, high = worm.midline.min(axis=0), worm.midline.max(axis=0)
        centre, span = (low + high) / 2, max(span, float((high - low).max()))
    side = max(8, math.ceil(1.25 * span * scale))
    limit = np.maximum(np.array(image.shape[::-1]) - side, 0)
    left, top = np.clip(np.rint((centre + 0.5) * scale - side / 2), 0, limit).astype(int).tolist()
    crop = image[top : top + side, left : left + side]
    # A faint worm is hard to judge at the contrast of the whole frame.
    crop = cv2.normalize(crop, np.empty_like(crop), 25, 230, cv2.NORM_MINMAX)
    return {
        "box": _box(left, top, crop, scale),
        "jpeg": _jpeg(crop, _CLOSE_UP_PX, _CLOSE_UP_BYTES),
        "worm": _worm_line(worm, 25),
        "flags": overlay.flag_names(worm.flags),
    }


def _box(left: int, top: int, crop: np.ndarray, scale: float) -> list[float]:
    """Return x, y, width and height of `crop` in the full frame, whose corner is at -0.5."""
    height, width = crop.shape
    box = (left / scale - 0.5, top / scale - 0.5, width / scale, height / scale)
    return [round(float(value), 2) for value in box]


def _worm_line(worm: WormInFrame, points: int) -> dict[str, Any]:
    line = worm.centroid[None] if worm.midline is None else worm.midline
    return {"id": int(worm.track), "kind": worm.kind, "line": _flat_points(line, points)}


def _flat_points(line: np.ndarray, limit: int) -> list[float]:
    """Return up to `limit` points of `line`, both ends included, as x0, y0, x1, y1..."""
    return line[_evenly_spaced(range(len(line)), limit)].astype(float).round(1).ravel().tolist()


def _evenly_spaced(items: Sequence[Item], limit: int) -> list[Item]:
    """Return up to `limit` of `items`, evenly spaced from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(limit, len(items))).round().astype(int)
    return [items[index] for index in indices]


def _jpeg(image: np.ndarray, side_px: int, max_bytes: int) -> str:
    """Return `image` as a JPEG in base 64, reduced until it fits both limits."""
    # Halving is several times faster than averaging over an arbitrary ratio.
    while max(image.shape) >= 2 * side_px and min(image.shape) > 1:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_AREA)
    while True:
        ratio = min(1.0, side_px / max(image.shape))
        size = [max(1, round(length * ratio)) for length in image.shape[::-1]]
        reduced = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
        encoded = cv2.imencode(".jpg", reduced, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
        if len(encoded) <= max_bytes:
            return base64.b64encode(encoded.tobytes()).decode()
        image, side_px = reduced, int(0.75 * max(size))


def _paths(
    tracking: Tracking, regions: Sequence[Region], um_per_px: float | None
) -> dict[str, Any] | None:
    """Return the centroid paths of the longest tracks, in plate coordinates."""
    longest = sorted(tracking.tracks, key=len, reverse=True)[:_MAX_PATHS]
    stride = max(1, math.ceil(sum(map(len, longest)) / _PATH_POINTS))
    lines, ids = [], []
    for track in longest:
        # One track at a time, so that no second copy of all the midlines is held.
        centroid = replace(tracking, tracks=[track]).on_plate(um_per_px).tracks[0].centroid
        known = np.flatnonzero(np.isfinite(centroid).all(axis=1))
        if len(known):
            lines.append(centroid[np.union1d(known[::stride], known[-1:])])
            ids.append(int(track.id))
    if not lines:
        return None
    points = np.concatenate(lines)
    scale = 1 if longest[0].unit == "um" else um_per_px or 1
    return {
        "ids": ids,
        "stride": stride,
        "counts": [len(line) for line in lines],
        "x": packed(points[:, 0]),
        "y": packed(points[:, 1]),
        "y_down": longest[0].space == "image",
        "regions": _outlines(tracking, regions, scale),
    }


def _speed_column(series: Sequence[TimeSeries]) -> str | None:
    """Return ``speed``, or ``centroid_speed`` if most frames have only that, or None."""
    known = {
        name: sum(np.isfinite(worm.columns[name]).sum() for worm in series if name in worm.columns)
        for name in ("speed", "centroid_speed")
    }
    if not any(known.values()):
        return None
    return "speed" if 2 * known["speed"] >= known["centroid_speed"] else "centroid_speed"


def _speed_quartiles(series: Sequence[TimeSeries], column: str) -> dict[str, Any] | None:
    """Return the quartiles of unsigned speed across worms, in bins of time."""
    series = [worm for worm in series if column in worm.columns and len(worm.tick)]
    if len(series) < 2:
        return None
    first = min(series, key=lambda worm: worm.tick[0])
    last = max(series, key=lambda worm: worm.tick[-1])
    ticks = int(last.tick[-1] - first.tick[0] + 1)
    stride = math.ceil(ticks / _SPEED_BINS)
    worm_bins, worm_speeds = [], []
    for worm in series:
        bins = (worm.tick - first.tick[0]) // stride
        means = _bin_means(bins - bins[0], np.abs(worm.columns[column]))
        known = np.flatnonzero(np.isfinite(means))
        worm_bins.append(known + bins[0])
        worm_speeds.append(means[known])
    bins, speeds = np.concatenate(worm_bins), np.concatenate(worm_speeds)
    counts = np.bincount(bins, minlength=math.ceil(ticks / stride))
    # Once the speeds are sorted by bin and by value, each quartile is at a known rank.
    speeds = speeds[np.lexsort((speeds, bins))]
    ranks = np.cumsum(counts) - counts + np.array([[0.25], [0.5], [0.75]]) * (counts - 1)
    low, median, high = np.where(counts, np.interp(ranks, np.arange(len(speeds)), speeds), np.nan)
    centres = np.minimum(np.arange(len(counts)) * stride + (stride - 1) / 2, ticks - 1)
    time_s = np.interp(centres, [0, ticks - 1], [first.time_s[0], last.time_s[-1]])
    curves = {"time_s": time_s, "low": low, "median": median, "high": high}
    return {name: packed(values) for name, values in curves.items()}


def _single_worms(
    tracks: Sequence[Track], series: Sequence[TimeSeries], column: str | None
) -> list[dict[str, Any]]:
    """Return speed and kymograph for the tracks with the most midlines, then the longest."""
    by_track = {worm.track: worm for worm in series}
    best = sorted(tracks, key=lambda track: (track.has_midline.sum(), len(track)), reverse=True)
    worms = [
        {
            "id": int(track.id),
            "speed": _worm_speed(by_track.get(track.id), column),
            "kymograph": _kymograph(track),
        }
        for track in best[:_MAX_CHARTED_WORMS]
    ]
    return [worm for worm in worms if worm["speed"] or worm["kymograph"]]


def _worm_speed(series: TimeSeries | None, column: str | None) -> dict[str, str] | None:
    if series is None or column is None or column not in series.columns:
        return None
    if not np.isfinite(series.columns[column]).any():
        return None
    bins = np.arange(len(series.tick)) // math.ceil(len(series.tick) / _SPEED_BINS)
    return {
        "time_s": packed(_bin_means(bins, series.time_s)),
        "speed": packed(_bin_means(bins, series.columns[column])),
    }


def _kymograph(track: Track) -> dict[str, Any] | None:
    """Return curvature along the body, for the part of `track` with the most midlines.

    Downsampling a whole long track would alias its undulation, so only a window is shown.
    """
    if track.has_midline.sum() < 2:
        return None
    duration_s = float(track.time_s[-1] - track.time_s[0])
    timed = duration_s > 0
    stride = 1
    if timed and len(track) > _KYMOGRAPH_COLUMNS:
        stride = max(1, int((len(track) - 1) / duration_s / _KYMOGRAPH_RATE))
    span = min(len(track), _KYMOGRAPH_COLUMNS * stride)
    total = np.concatenate([[0], np.cumsum(track.has_midline)])
    start = int(np.argmax(total[span:] - total[:-span]))
    rows = slice(start, start + span, stride)

    body, curvature = bends(track.midline[rows])
    levels = np.clip(np.rint(curvature / _CURVATURE_STEP), -127, 127)
    return {
        "timed": timed,
        "whole": span == len(track),
        "x": packed(track.time_s[rows] if timed else track.frame[rows]),
        "body": body.round(1).tolist(),
        "levels": packed(np.nan_to_num(levels, nan=_MISSING_LEVEL).T, "i1"),
        "step": _CURVATURE_STEP,
        "missing": _MISSING_LEVEL,
    }


def _bin_means(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    counts = np.bincount(bins, known)
    sums = np.bincount(bins, np.where(known, values, 0))
    return np.divide(sums, counts, out=np.full(len(counts), np.nan), where=counts > 0)
