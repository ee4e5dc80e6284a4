"""What the page draws of one recording: its outline, the worms of some frames, a track's traces."""

import base64
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from undula import features
from undula.io.stored.edits import Edit
from undula.io.stored.results_folder import Settings
from undula.io.tabular.regions import LAWN, outline_of
from undula.model.track import Flag
from undula.model.tracking import Region
from undula.posture.angles import curvature
from undula.posture.polyline import lengths
from undula.report import overlay
from undula.study.calibration import drawn_scale
from undula.study.edits.correcting import describe
from undula.study.edits.frames import renumbered
from undula.study.edits.strands import Strand
from undula.study.labelling import labels_of
from undula.study.places import first_view, shapes_of
from undula.viewer.opened import Opened

BEHAVIOURS = ("forward", "paused", "backward", "reversal", "omega turn", "pirouette")
"""The bits of a trace's `behaviour`, from the lowest."""

_WORMS_PER_CHUNK, _LONGEST_CHUNK = 3000, 64
_MARGIN_ROWS = 1000
_EVENTS = ("reversal", "omega_turn", "pirouette")
_STRONGEST_BEND = 12.0


def outline(opened: Opened, settings: Settings) -> dict[str, Any]:
    """Return all that is known of a recording but its rows."""
    setting, entry, history = opened.setting, opened.entry, opened.history
    return {
        "id": entry.id,
        "revision": opened.revision,
        "footage": str(opened.stored.stamp),
        "labels": entry.recording.labels,
        "notes": entry.notes,
        "calibration": asdict(opened.recording.calibration),
        "scale": opened.scale,
        "in_um": opened.about["in_um"],
        "frames": len(setting.time_s),
        "time_s": _packed(setting.time_s, np.float64),
        "view_offset": None if setting.view_offset is None else _packed(setting.view_offset),
        "box": _box(opened),
        "worm_size": opened.stored.worm_size,
        "chunk": chunk_frames(opened),
        "stimuli": entry.recording.stimuli,
        "colours": overlay.COLOURS,
        "flags": [[int(flag), overlay.flag_names(flag)] for flag in Flag],
        "behaviours": BEHAVIOURS,
        "tracks": [
            {
                "id": s.id,
                "first": s.first,
                "last": s.last,
                "well": s.well,
                "mark": opened.marks[s.id],
            }
            for s in opened.strands
        ],
        "outlines": [
            {"kind": kind, "name": region.name, "points": region.outline.round(2).ravel()}
            | ({"labels": labels_of(entry.recording, region.name)} if kind == "well" else {})
            for kind, region in _outlines(opened, settings)
        ],
        "edits": [_listed(renumbered(edit, opened.stored), opened) for edit in history.edits],
        "to_redo": history.to_redo[-1] if history.to_redo else None,
    }


def _packed(values: np.ndarray, kind: type = np.float32) -> str:
    little_endian = np.dtype(kind).newbyteorder("<")
    return base64.b64encode(values.astype(little_endian).tobytes()).decode()


def _box(opened: Opened) -> list[float]:
    """Return the left, top, width and height of the picture, or else of where the worms are."""
    size, centroid = opened.setting.frame_size, opened.stored.centroid
    if size and {*opened.stored.described["space"]} <= {"image"}:
        return [-0.5, -0.5, *size]
    low, high = (
        np.nan_to_num([each.reduce(axis) for axis in centroid.T]) for each in (np.fmin, np.fmax)
    )
    margin = opened.stored.worm_size
    return [*(low - margin).tolist(), *(high - low + 2 * margin).tolist()]


def _outlines(opened: Opened, settings: Settings) -> list[tuple[str, Region]]:
    setting, regions = opened.setting, []
    calibration, about = opened.recording.calibration, opened.about
    per_px = (about["um_per_px"] or calibration.um_per_px) if about["in_um"] else 1
    for shape in shapes_of(settings.regions, opened.entry.id, about["edits"]):
        scale = 1 if shape.get("unit") else per_px
        corners = outline_of(shape["shape"], shape["numbers"]) * (scale or 0) + first_view(setting)
        is_shown = scale and len(corners)
        if shape["name"] == LAWN:
            setting = replace(setting, lawn=corners if is_shown else None)
        elif is_shown:
            regions.append(Region(shape["name"], corners))
    return overlay.outlines(setting, regions)


def _listed(edit: Edit, opened: Opened) -> dict[str, Any]:
    fate: str = opened.corrected.fates.get(edit.id, "applied")
    if edit.id in opened.history.undone:
        fate = "undone"
    elif edit.kind == "scale" and edit is not drawn_scale(opened.entry, opened.about["edits"]):
        fate = "replaced"
    start = edit.trail or (edit.joints[0]["after"] if edit.joints else [])
    listed = {
        name: getattr(edit, name) for name in ("id", "kind", "made", "first", "last", "shared")
    }
    return listed | {
        "text": describe(edit),
        "fate": fate,
        "place": start[0][1:3] if start else None,
    }


def chunk_frames(opened: Opened) -> int:
    """Return how many frames' worms are sent at once."""
    firsts, lasts = np.sort(opened.spans, axis=0).T
    crowd = (np.arange(1, len(firsts) + 1) - np.searchsorted(lasts, firsts)).max(initial=1)
    return int(np.clip(_WORMS_PER_CHUNK // crowd, 1, _LONGEST_CHUNK))


def worms(opened: Opened, first: int) -> bytes:
    """Return a float32 row for each worm in a chunk of frames.

    The columns are the frame less `first`, the track's place among all, flags, quality, head
    confidence, the width at midbody, the centroid, and every second point of the midline.
    """
    last = first + chunk_frames(opened) - 1
    places = np.flatnonzero((opened.spans[:, 0] <= last) & (opened.spans[:, 1] >= first))
    if not len(places):
        return b""
    parts = [opened.strands[place].within(first, last) for place in places]
    rows = np.concatenate([part.rows for part in parts])
    own = opened.measures(rows, np.concatenate([part.head for part in parts]))
    table = np.column_stack(
        [
            np.concatenate([np.arange(part.first, part.last + 1) for part in parts]) - first,
            np.repeat(places, [len(part.rows) for part in parts]),
            *(own[name] for name in ("flags", "quality", "head_confidence")),
            own["width"][:, 24],
            own["centroid"],
            own["midline"][:, ::2].reshape(len(rows), -1),
        ]
    )
    return table[~np.isnan(own["centroid"][:, 0])].astype("<f4").tobytes()


def traces(opened: Opened, strand: Strand) -> dict[str, Any]:
    """Return a track's bends, speed, behaviour and path, frame by frame, as the tables see them."""
    blocks = [
        {name: values[own] for name, values in _traces(opened, part).items()}
        for part, own in opened.blocks(strand, _MARGIN_ROWS)
    ]
    whole = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    is_signed = bool(np.isfinite(whole["speed"]).any())
    return {
        "bends": _packed(whole["bends"], np.int8),
        "points": whole["bends"].shape[1],
        "speed": _packed(whole["speed" if is_signed else "centroid_speed"]),
        "is_signed": is_signed,
        "behaviour": _packed(whole["behaviour"], np.uint8),
        "flags": _packed(whole["flags"], np.uint8),
        "path": _packed(opened.on_plate(strand)),
    }


def _traces(opened: Opened, part: Strand) -> dict[str, np.ndarray]:
    track, fps = opened.track(part), opened.recording.calibration.fps
    tracking = replace(opened.setting, tracks=[track], lawn=None).on_plate(opened.scale)
    names = ["speed", "centroid_speed", "motion_mode", *_EVENTS]
    (series,) = features.measure(tracking, fps=fps, names=names)
    # The features run on an even clock, which has other rows where frames were dropped.
    rows = np.arange(len(track))
    if fps and np.isfinite(track.time_s).all():
        ticks = np.rint((track.time_s - track.time_s[0]) * fps).astype(int)
        rows = ticks.clip(0, len(series.tick) - 1)
    own = {name: series.columns[name][rows] for name in names}
    states = [own["motion_mode"] == mode for mode in (1, 0, -1)] + [own[e] == 1 for e in _EVENTS]
    bends = (curvature(track.midline) * lengths(track.midline)[:, None])[:, 4:-4:2]
    return {
        "bends": np.nan_to_num((bends * 127 / _STRONGEST_BEND).clip(-127, 127), nan=-128),
        "speed": own["speed"],
        "centroid_speed": own["centroid_speed"],
        "behaviour": np.packbits(states, axis=0, bitorder="little")[0],
        "flags": track.flags,
    }
