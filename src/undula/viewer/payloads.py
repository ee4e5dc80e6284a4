"""The data that the page requests: a recording's summary, worms by frame, and a track's traces."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from undula import features
from undula.io.stored.edits import Edit, ExampleEdit
from undula.io.stored.results_folder import Settings
from undula.io.tabular.regions import LAWN, outline_of
from undula.model.track import Flag
from undula.model.tracking import Region
from undula.posture.angles import curvature
from undula.posture.polyline import lengths
from undula.report import overlay
from undula.report.sections import packed
from undula.study.calibration import drawn_scale
from undula.study.data_frames import table_frame, table_names
from undula.study.edits.correcting import describe
from undula.study.edits.edited_tracks import EditedTrack
from undula.study.edits.frame_numbers import renumbered
from undula.study.labelling import labels_of
from undula.study.regions import first_view, shapes_of
from undula.viewer.open_recording import OpenRecording

BEHAVIOURS = ("forward", "paused", "backward", "reversal", "omega turn", "pirouette")
"""The bits of a trace's `behaviour`, from the lowest."""

_WORMS_PER_CHUNK, _MAX_CHUNK_FRAMES = 3000, 64
_MARGIN_ROWS = 1000
_EVENTS = ("reversal", "omega_turn", "pirouette")
_MAX_BEND = 12.0


def summary(opened: OpenRecording, settings: Settings) -> dict[str, Any]:
    """Return everything that the page shows of a recording, except its rows."""
    tracking, entry, history = opened.tracking, opened.entry, opened.history
    return {
        "id": entry.id,
        "revision": opened.revision,
        "tracks_stamp": str(opened.stored.stamp),
        "labels": entry.recording.labels,
        "notes": entry.notes,
        "calibration": asdict(opened.recording.calibration),
        "scale": opened.scale,
        "in_um": opened.results.metadata.in_um,
        "frames": len(tracking.time_s),
        "time_s": packed(tracking.time_s, "<f8"),
        "view_offset": None if tracking.view_offset is None else packed(tracking.view_offset),
        "box": _box(opened),
        "worm_size": opened.stored.worm_size,
        "chunk": chunk_frames(opened),
        "stimuli": _stimuli(opened),
        "colours": overlay.COLOURS,
        "flags": [[int(flag), overlay.flag_names(flag)] for flag in Flag],
        "behaviours": BEHAVIOURS,
        "tracks": [
            {name: getattr(track, name) for name in ("id", "first", "last")}
            | {"well": _well_name(opened, track.well)}
            | {"key": opened.track_keys[track.id]}
            for track in opened.tracks
        ],
        "outlines": _outlines(opened, settings),
        "areas": [corners.round(2).ravel() for corners in opened.results.excluded_areas(tracking)],
        "edits": [_edit_row(renumbered(edit, opened.stored), opened) for edit in history.edits],
        "to_redo": history.to_redo[-1] if history.to_redo else None,
    }


def _stimuli(opened: OpenRecording) -> list[list[float]]:
    """Return the sheet's stimuli, or else those that `stimulus` was given or found."""
    folder = opened.results.folder
    if opened.entry.recording.stimuli or "stimulus_pulses" not in table_names(folder):
        return [list(pulse) for pulse in opened.entry.recording.stimuli]
    pulses = table_frame(folder, "stimulus_pulses", ["recording"])
    return pulses[pulses["recording"] == opened.entry.id][["start_s", "end_s"]].to_numpy().tolist()


def _box(opened: OpenRecording) -> list[float]:
    """Return the left, top, width and height of the image, or without one, of the tracks."""
    size, centroid = opened.tracking.frame_size, opened.stored.centroid
    if size and {*opened.stored.track_fields["space"]} <= {"image"}:
        return [-0.5, -0.5, *size]
    low = np.nan_to_num([np.fmin.reduce(axis) for axis in centroid.T])
    high = np.nan_to_num([np.fmax.reduce(axis) for axis in centroid.T])
    margin = opened.stored.worm_size
    return [*(low - margin).tolist(), *(high - low + 2 * margin).tolist()]


def _outlines(opened: OpenRecording, settings: Settings) -> list[dict[str, Any]]:
    tracking, regions, shapes = opened.tracking, [], {}
    calibration, metadata = opened.recording.calibration, opened.results.metadata
    per_px = (metadata.um_per_px or calibration.um_per_px) if metadata.in_um else 1
    for shape in shapes_of(settings.regions, opened.entry.id, opened.results.edits):
        scale = 1 if shape.get("unit") else per_px
        corners = outline_of(shape["shape"], shape["numbers"]) * (scale or 0) + first_view(tracking)
        is_shown = scale and len(corners)
        shapes[corners.tobytes()] = shape["shape"]
        if shape["name"] == LAWN:
            tracking = replace(tracking, lawn=corners if is_shown else None)
        elif is_shown:
            regions.append(Region(shape["name"], corners))
    return [
        {"kind": kind, "name": region.name, "points": region.outline.round(2).ravel()}
        | {"shape": shapes.get(region.outline.tobytes(), "polygon")}
        | ({"labels": labels_of(opened.entry.recording, region.name)} if kind == "well" else {})
        for kind, region in overlay.outlines(tracking, regions)
    ]


def _edit_row(edit: Edit, opened: OpenRecording) -> dict[str, Any]:
    status: str = opened.corrected.outcomes.get(edit.id, "applied")
    if edit.id in opened.history.undone:
        status = "undone"
    elif edit.kind == "scale" and edit is not drawn_scale(opened.entry, opened.results.edits):
        status = "replaced"
    start = edit.trail or (edit.joints[0]["after"] if edit.joints else [])
    fields = ("id", "kind", "made", "first", "last", "shared", "tracks")
    return {name: getattr(edit, name) for name in fields} | {
        "text": describe(edit),
        "status": status,
        "is_worm": isinstance(edit, ExampleEdit) and edit.is_worm,
        "position": start[0][1:3] if start else None,
        "well": _well_at(opened, *start[0][:3]) if start else None,
    }


def _well_at(opened: OpenRecording, frame: float, x: float, y: float) -> str | None:
    """Return the well of the stored track that is nearest to a place in a frame."""
    stored = opened.stored
    if not any(stored.wells):
        return None
    rows = stored.starts[:-1] + int(frame) - stored.firsts
    present = np.flatnonzero((rows >= stored.starts[:-1]) & (rows < stored.starts[1:]))
    distance = np.hypot(*(stored.centroid[rows[present]] - (x, y)).T)
    if np.isnan(distance).all():
        return None
    return _well_name(opened, stored.wells[present[np.nanargmin(distance)]])


def _well_name(opened: OpenRecording, well: str | None) -> str | None:
    return opened.results.well_names.get(well or "", well) or None


def chunk_frames(opened: OpenRecording) -> int:
    """Return how many frames' worms are sent at once."""
    firsts, lasts = np.sort(opened.spans, axis=0).T
    most_at_once = (np.arange(1, len(firsts) + 1) - np.searchsorted(lasts, firsts)).max(initial=1)
    return int(np.clip(_WORMS_PER_CHUNK // most_at_once, 1, _MAX_CHUNK_FRAMES))


def worms(opened: OpenRecording, first: int) -> bytes:
    """Return a float32 row for each worm in a chunk of frames.

    The columns are the frame minus `first`, the track's index in the summary or -1 if the worm is
    excluded, flags, quality, head confidence, the width at midbody, the centroid, and every second
    point of the midline.
    """
    last = first + chunk_frames(opened) - 1
    indices = np.flatnonzero((opened.spans[:, 0] <= last) & (opened.spans[:, 1] >= first))
    parts = [opened.tracks[index].within(first, last) for index in indices]
    excluded = [part for part in opened.excluded if part.first <= last and part.last >= first]
    parts += [part.within(first, last) for part in excluded]
    indices = np.append(indices, np.full(len(excluded), -1))
    if not parts:
        return b""
    rows = np.concatenate([part.rows for part in parts])
    columns = opened.columns(rows, np.concatenate([part.head for part in parts]))
    table = np.column_stack(
        [
            np.concatenate([np.arange(part.first, part.last + 1) for part in parts]) - first,
            np.repeat(indices, [len(part.rows) for part in parts]),
            *(columns[name] for name in ("flags", "quality", "head_confidence")),
            columns["width"][:, 24],
            columns["centroid"],
            columns["midline"][:, ::2].reshape(len(rows), -1),
        ]
    )
    return table[~np.isnan(columns["centroid"][:, 0])].astype("<f4").tobytes()


def traces(opened: OpenRecording, track: EditedTrack) -> dict[str, Any]:
    """Return a track's bends, speed, behaviour and path, by frame, measured as for the tables."""
    blocks = [
        {name: values[rows] for name, values in _traces(opened, part).items()}
        for part, rows in opened.blocks(track, _MARGIN_ROWS)
    ]
    joined = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    is_signed = bool(np.isfinite(joined["speed"]).any())
    return {
        "bends": packed(joined["bends"], "i1"),
        "points": joined["bends"].shape[1],
        "speed": packed(joined["speed" if is_signed else "centroid_speed"]),
        "is_signed": is_signed,
        "behaviour": packed(joined["behaviour"], "u1"),
        "flags": packed(joined["flags"], "<u2"),
        "path": packed(opened.on_plate(track)),
    }


def _traces(opened: OpenRecording, part: EditedTrack) -> dict[str, np.ndarray]:
    track, fps = opened.load_track(part), opened.recording.calibration.fps
    tracking = replace(opened.tracking, tracks=[track], lawn=None).on_plate(opened.scale)
    names = ["speed", "centroid_speed", "motion_mode", *_EVENTS]
    (series,) = features.measure(tracking, fps=fps, names=names)
    # Features are measured at even intervals, so their rows differ where frames were dropped.
    rows = np.arange(len(track))
    if fps and np.isfinite(track.time_s).all():
        ticks = np.rint((track.time_s - track.time_s[0]) * fps).astype(int)
        rows = ticks.clip(0, len(series.tick) - 1)
    columns = {name: series.columns[name][rows] for name in names}
    states = [columns["motion_mode"] == mode for mode in (1, 0, -1)]
    states += [columns[event] == 1 for event in _EVENTS]
    bends = (curvature(track.midline) * lengths(track.midline)[:, None])[:, 4:-4:2]
    return {
        "bends": np.nan_to_num((bends * 127 / _MAX_BEND).clip(-127, 127), nan=-128),
        "speed": columns["speed"],
        "centroid_speed": columns["centroid_speed"],
        "behaviour": np.packbits(states, axis=0, bitorder="little")[0],
        "flags": track.flags,
    }
