"""From a WCON recording's rows to tracks."""

import json
import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.trackers.file_format import FileFormat
from undula.io.trackers.tracks_file import (
    MAX_MAGNITUDE,
    UNKNOWN_HEAD,
    TracksFile,
    as_midlines,
    few_points_note,
    frame_numbers,
    frame_times,
    polygon_of,
    positive,
    rows_to_tracks,
    track_numbers,
    ventral_side_of,
    widths_between,
)
from undula.io.trackers.wcon.chunks import first_bytes, is_wcon
from undula.io.trackers.wcon.records import OWN, Curves, Wcon, read_wcon
from undula.io.video.timing import unrounded
from undula.model.errors import InputError
from undula.model.recording import VentralSide
from undula.model.track import POINTS, SILHOUETTE_MEASURES, Flag
from undula.model.tracking import Region, Tracking
from undula.model.wording import counted


def read_wcon_tracks(path: Path) -> TracksFile:
    """Read a WCON recording as tracks in micrometres, or in pixels if it is uncalibrated."""
    wcon = read_wcon(path)
    if not (abs(wcon.t) < MAX_MAGNITUDE).all():
        raise InputError(path, "one of its times is null or impossibly large", "Export it again")
    try:
        return _tracks(path, wcon)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"its {OWN} entries are damaged ({error})"
        raise InputError(path, cause, "Export it again") from None


def _tracks(path: Path, wcon: Wcon) -> TracksFile:
    import pandas as pd

    own, scale = wcon.own, 1 if wcon.in_pixels else 1000
    codes, names = pd.factorize(wcon.id)
    numbers, notes = track_numbers(names.tolist())
    track = numbers[codes]
    frame, fps, time_s = _clock(path, wcon)
    columns = _bodies(wcon, scale) | _own_columns(wcon)
    tracks = rows_to_tracks(
        path,
        columns,
        track=track,
        frame=frame,
        time_s=time_s,
        unit="px" if wcon.in_pixels else "um",
        space="plate",
        smoothed=own.get("smoothed") is True,
    )
    if repeats := len(frame) - len(np.unique(track * len(time_s) + frame)):
        notes.append(
            f"An animal's time is repeated in {counted(repeats, 'row')}; the first counts."
        )
    side, warnings = _ventral_side(wcon)
    wells = {id: str(well) for id, well in own.get("track_wells", {}).items()}
    tracking = Tracking(
        tracks=[replace(each, well=wells.get(str(each.id))) for each in tracks],
        time_s=time_s,
        wells=[Region(str(name), polygon_of(ring)) for name, ring in own.get("wells", {}).items()],
        lawn=polygon_of(own["lawn"]) if "lawn" in own else None,
    )
    return TracksFile(
        tracking=tracking,
        fps=fps,
        um_per_px=positive(own.get("um_per_px")),
        ventral_side=side,
        notes=notes + warnings + few_points_note(wcon.spine.counts.max(initial=0)),
    )


def _clock(path: Path, wcon: Wcon) -> tuple[np.ndarray, float | None, np.ndarray]:
    """Return each row's frame, the frame rate, and the time of every frame."""
    if wcon.in_frames:
        frame = frame_numbers(path, wcon.t)
        return frame, None, frame_times(frame, None)
    fps = positive(wcon.own.get("fps"))
    if fps and (numbers := _own_column(wcon, "frame")) is not None:
        frame = frame_numbers(path, numbers)
        known, rows = np.unique(frame, return_index=True)
        time_s = frame_times(frame, fps)
        time_s += np.interp(np.arange(len(time_s)), known, wcon.t[rows] - known / fps)
        return frame, fps, time_s
    # WCON has no frames, so each time at which anything was seen is one.
    distinct, frame = np.unique(wcon.t, return_inverse=True)
    return frame, *unrounded(distinct)


def _own_column(wcon: Wcon, key: str, shape: tuple[int, ...] = ()) -> np.ndarray | None:
    parts: list[Any] = [block.get(key) for block in wcon.own_records]
    if not parts or any(part is None for part in parts):
        return None
    rows = list(chain.from_iterable(parts))
    if len(rows) != len(wcon.t) or (shape and {*map(len, rows)} - {*shape}):
        raise ValueError(f"{key} does not have a value for each time")
    return np.fromiter(chain.from_iterable(rows) if shape else rows, float).reshape(-1, *shape)


def _own_columns(wcon: Wcon) -> dict[str, np.ndarray]:
    """Return what Undula's own files keep beyond the specification."""
    shapes = {
        "width": (POINTS,),
        "silhouette": (len(SILHOUETTE_MEASURES),),
        "head_confidence": (),
        "flags": (),
    }
    columns = {
        name: values
        for name, shape in shapes.items()
        if wcon.own and (values := _own_column(wcon, name, shape)) is not None
    }
    if "flags" in columns:
        columns["flags"] = columns["flags"].astype(np.int64) & sum(Flag)
    return columns


def _bodies(wcon: Wcon, scale: float) -> dict[str, np.ndarray]:
    spine, rows = wcon.spine, len(wcon.t)
    midline, centroid = np.full((rows, POINTS, 2), np.nan, np.float32), wcon.centroid * scale
    order = np.argsort(spine.counts, kind="stable")
    counts, starts = np.unique(spine.counts[order], return_index=True)
    for count, alike in zip(counts.tolist(), np.split(order, starts[1:]), strict=False):
        curves = spine.stacked(alike, count) * scale
        if count == 1:  # a lone point is a position, not a midline
            centroid[alike] = np.where(np.isnan(centroid[alike]), curves[:, 0], centroid[alike])
        midline[alike] = as_midlines(curves)
    backwards = wcon.head < 0
    midline[backwards] = midline[backwards, ::-1]
    columns = {
        "midline": midline,
        "centroid": centroid,
        "head_confidence": np.where(wcon.head == 0, UNKNOWN_HEAD, 1),
    }
    if len(wcon.perimeter.points):
        outline = _sides(wcon, midline, scale)
        columns["width"] = widths_between(midline, outline)
        # Undula's perimeters are drawn from its widths, unless it says that they were measured.
        if not wcon.own or wcon.own.get("outlined"):
            columns["outline"] = outline
    return columns


def _sides(wcon: Wcon, midline: np.ndarray, scale: float) -> np.ndarray:
    """Cut each perimeter at the head and the tail, into two sides of 49 points."""
    perimeter = wcon.perimeter
    outline = np.full((len(midline), 2, POINTS, 2), np.nan, np.float32)
    ready = (wcon.tail == POINTS - 1) & (wcon.head != 0)
    rest = perimeter.counts >= 3
    # Two sides of 49 points, which may share their ends, are taken as they are.
    for count in range(2 * POINTS - 2, 2 * POINTS + 1):
        if len(rows := np.flatnonzero(ready & (perimeter.counts == count))):
            rings = perimeter.stacked(rows, count)
            back = POINTS - (count < 2 * POINTS) + np.arange(POINTS)[::-1]
            sides = np.take(rings, [np.arange(POINTS), back % count], axis=1)
            outline[rows] = sides * scale
            rest[rows] = False
    if len(rows := np.flatnonzero(rest & ~np.isnan(midline[:, 0, 0]))):
        counts = perimeter.counts[rows]
        shift = np.repeat(perimeter.starts[rows] - (np.cumsum(counts) - counts), counts)
        others = Curves(perimeter.points[np.arange(counts.sum()) + shift] * scale, counts)
        tail = np.where(wcon.head[rows] != 0, wcon.tail[rows], np.nan)
        outline[rows] = _cut_rings(others, midline[rows][:, [0, -1]], tail)
    # A perimeter that does not pass the tips is not this body's, and would give false widths.
    tips = midline[:, [0, -1]]
    reach = np.abs(midline[:, ::12] - tips[:, :1]).max(axis=(1, 2))
    outline[np.abs(outline[:, 0, [0, -1]] - tips).max(axis=(1, 2)) > reach / 2] = np.nan
    return outline


def _cut_rings(rings: Curves, ends: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """Return the sides of rings. Where `tail` is NaN, the points nearest to `ends` part them."""
    starts, counts = rings.starts, rings.counts
    points = rings.points.view(complex)[:, 0]
    broken = np.logical_or.reduceat(~np.isfinite(points), starts)
    points = np.where(np.isfinite(points), points, 0)

    def nearest(end: np.ndarray) -> np.ndarray:
        away = np.abs(points - np.repeat(np.nan_to_num(end[:, 0] + 1j * end[:, 1]), counts))
        closest = np.flatnonzero(away <= np.repeat(np.minimum.reduceat(away, starts), counts))
        return closest[np.searchsorted(closest, starts)] - starts

    given = (tail > 0) & (tail < counts)
    head = np.where(given, 0, nearest(ends[:, 0]))
    tail = np.where(given, tail, nearest(ends[:, 1])).astype(int)
    # All the rings, each closed, lie along one measure of length, so one interpolation serves.
    closed = np.insert(points, starts + counts, points[starts])
    along = np.append(0, np.cumsum(np.abs(np.diff(closed))))
    first = starts + np.arange(len(starts))
    start = along[first]
    around = np.maximum(along[first + counts] - start, 1e-12)
    at_head = along[first + head] - start
    forward = (along[first + tail] - start - at_head) % around
    reach = np.stack([forward, forward - around], axis=1)[..., None] * np.linspace(0, 1, POINTS)
    distances = (at_head[:, None, None] + reach) % around[:, None, None] + start[:, None, None]
    sides = np.interp(distances, along, closed)
    sides[broken] = complex(np.nan, np.nan)
    return np.stack([sides.real, sides.imag], axis=-1)


def _ventral_side(wcon: Wcon) -> tuple[VentralSide, list[str]]:
    # Tierpsy writes CW for either side, and the true one among its own metadata.
    if isinstance(extra := wcon.metadata.get("@OMG"), dict) and "ventral_side" in extra:
        return ventral_side_of(extra["ventral_side"]), []
    if "tierpsy" in str(wcon.metadata.get("software")).lower():
        return "unknown", []
    # WCON judges from the first point, which may be the tail.
    from_head = np.where(wcon.head < 0, -wcon.ventral, wcon.ventral)
    sides = set(np.unique(from_head[wcon.spine.counts > 1]).tolist())
    if sides == {1} or sides == {-1}:
        return "clockwise" if 1 in sides else "anticlockwise", []
    warning = "The ventral side differs between animals or times, so it is taken as unknown."
    return "unknown", [warning] if len(sides) > 1 else []


def _exported_id(path: Path) -> str | None:
    found = re.match(rb'\{"@undula":\{"recording":("(?:[^"\\]|\\.)*")', first_bytes(path))
    return json.loads(found[1]) if found else None


WCON = FileFormat(
    "WCON file", {".wcon", ".json", ".zip"}, is_wcon, read_wcon_tracks, exported_id=_exported_id
)
