"""``tracks.h5``: the whole `Tracking` of one recording."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.stored.hdf5 import read_split, reading, write_joined, writing
from undula.model.track import Track
from undula.model.tracking import Audit, Region, Scene, Snapshot, StepCount, Tracking

_PER_ROW = (
    "frame",
    "time_s",
    "centroid",
    "midline",
    "width",
    "flags",
    "quality",
    "head_confidence",
    "silhouette",
)
_PER_TRACK = ("id", "unit", "space", "smoothed", "well")
_AUDIT = ("frames", "tracked", "missed")
_OPTIONAL = ("view_offset", "brightness", "lawn")


def write_tracks(
    path: Path,
    tracking: Tracking,
    metadata: dict[str, Any] | None = None,
    detector: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write a tracking, with metadata that `undula.io.stored.hdf5.read_metadata` gives back.

    `detector` is the calibration that the tracks were made with, for `read_detector`.
    """
    tracks = tracking.tracks
    description = {
        "frame_size": tracking.frame_size,
        "scene": tracking.scene and asdict(tracking.scene),
        "steps": [asdict(step) for step in tracking.steps],
        "notes": tracking.notes,
        "snapshots": [[each.frame, each.scale] for each in tracking.snapshots],
        "wells": [[well.name, well.outline] for well in tracking.wells],
        "tracks": {name: [getattr(track, name) for track in tracks] for name in _PER_TRACK},
    }
    with writing(path, "tracks", metadata or {}) as file:
        file["description"] = json.dumps(description, default=lambda value: value.tolist())
        file["time_s"] = tracking.time_s
        for name in _OPTIONAL:
            if (values := getattr(tracking, name)) is not None:
                file[name] = values
        for index, snapshot in enumerate(tracking.snapshots):
            file[f"snapshots/{index}"] = np.frombuffer(snapshot.jpeg, np.uint8)
        if audit := tracking.audit:
            for name in _AUDIT:
                file[f"audit/{name}"] = getattr(audit, name)
            file["audit/jpeg"] = np.frombuffer(audit.jpeg, np.uint8)
        for name, values in (detector or {}).items():
            file[f"detector/{name}"] = values
        rows = file.create_group("tracks")
        rows["length"] = np.array([len(track) for track in tracks], np.int64)
        rows["has_outline"] = np.array([track.outline is not None for track in tracks], np.uint8)
        for name in (*_PER_ROW, "outline"):
            if parts := [part for track in tracks if (part := getattr(track, name)) is not None]:
                write_joined(rows, name, parts)


def read_detector(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of the detector's calibration; none if the file does not have them."""
    with reading(path, "tracks") as file:
        return {name: values[()] for name, values in file.get("detector", {}).items()}


def read_tracks(path: Path) -> Tracking:
    """Read a tracking as it was written."""
    with reading(path, "tracks") as file:
        description = json.loads(file["description"][()])
        rows, tracks = file["tracks"], []
        if len(lengths := rows["length"][()]):
            fields = {name: read_split(rows[name], lengths) for name in _PER_ROW}
            fields |= {name: description["tracks"][name] for name in _PER_TRACK}
            tracks = [
                Track(**dict(zip(fields, values, strict=True)))
                for values in zip(*fields.values(), strict=True)
            ]
        if len(outlined := np.flatnonzero(rows["has_outline"][()])):
            outlines = read_split(rows["outline"], lengths[outlined])
            for index, outline in zip(outlined, outlines, strict=True):
                tracks[index] = replace(tracks[index], outline=outline)
        size = description["frame_size"]
        audit = None
        if "audit" in file:
            arrays = {name: file[f"audit/{name}"][()] for name in _AUDIT}
            audit = Audit(**arrays, jpeg=file["audit/jpeg"][()].tobytes())
        return Tracking(
            tracks=tracks,
            time_s=file["time_s"][()],
            frame_size=size and (size[0], size[1]),
            scene=description["scene"] and Scene(**description["scene"]),
            steps=[StepCount(**step) for step in description["steps"]],
            audit=audit,
            notes=description["notes"],
            snapshots=[
                Snapshot(frame, scale, file[f"snapshots/{index}"][()].tobytes())
                for index, (frame, scale) in enumerate(description["snapshots"])
            ],
            wells=[Region(name, np.array(outline)) for name, outline in description["wells"]],
            **{name: file[name][()] for name in _OPTIONAL if name in file},
        )
