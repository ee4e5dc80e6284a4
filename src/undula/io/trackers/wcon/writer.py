"""Write WCON that passes the specification's schema."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from undula.io.atomic import replacing, write_bytes
from undula.io.trackers.tracks_file import UNKNOWN_HEAD, with_winding
from undula.io.trackers.wcon.records import OWN
from undula.model.recording import Recording
from undula.model.track import POINTS, Track
from undula.model.tracking import Tracking
from undula.posture.body import outline_of

CHUNK_ROWS = 100_000
"""Worm-frames in one chunk unless a number of frames is given: about 250 MB of text."""

_VENTRALS = {"clockwise": "CW", "anticlockwise": "CCW", "unknown": "?"}


def chunk_spans(tracking: Tracking, chunk_frames: int | None = None) -> list[range]:
    """Return the frames of each chunk."""
    count = len(tracking.time_s)
    if chunk_frames:
        starts = list(range(0, count, chunk_frames)) or [0]
    else:
        frames = np.sort(np.concatenate([[0], *(track.frame for track in tracking.tracks)]))
        starts = np.unique(frames[::CHUNK_ROWS]).tolist()
    return list(map(range, starts, [*starts[1:], count]))


def chunk_names(path: Path, count: int) -> list[str]:
    """Return the names of the chunks of `path`. The first has its name, to open them all by."""
    stem = path.name[:-4] if path.suffix.lower() == ".zip" else path.name
    stem = stem[:-5] if stem.lower().endswith(".wcon") else stem
    first = f"{stem}.wcon" if path.suffix.lower() == ".zip" else path.name
    return [first, *(f"{stem}.{index}.wcon" for index in range(1, count))]


def write_wcon(
    path: Path, recording: Recording, tracking: Tracking, *, spans: list[range], version: str
) -> list[Path]:
    """Write tracks in plate coordinates, zipped if `path` ends in ``.zip``. Return the files."""
    names = chunk_names(path, len(spans))

    def chunks() -> Iterator[tuple[str, bytes]]:
        for index, span in enumerate(spans):
            document = _header(recording, tracking, version)
            if len(spans) > 1:
                before, after = names[:index][-1:], names[index + 1 : index + 2]
                document["files"] = {"current": names[index], "prev": before, "next": after}
            records = (_record(track, span, recording) for track in tracking.tracks)
            document["data"] = [record for record in records if record]
            yield names[index], orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)

    if path.suffix.lower() == ".zip":
        with (
            replacing(path) as temporary,
            zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
        ):
            for name, content in chunks():
                archive.writestr(name, content)
        return [path]
    for name, content in chunks():
        write_bytes(path.with_name(name), content)
    return list(map(path.with_name, names))


def _header(recording: Recording, tracking: Tracking, version: str) -> dict[str, Any]:
    tracks, calibration = tracking.tracks, recording.calibration
    in_um = calibration.um_per_px or any(track.unit == "um" for track in tracks)
    own: dict[str, Any] = {
        "recording": recording.id,
        "fps": calibration.fps,
        "um_per_px": calibration.um_per_px,
        "smoothed": any(track.smoothed for track in tracks),
        "outlined": any(track.outline is not None for track in tracks),
        "labels": recording.labels,
        "wells": {well.name: _rounded(well.outline) for well in tracking.wells},
        "track_wells": {str(track.id): track.well for track in tracks if track.well},
    }
    if tracking.lawn is not None:
        own["lawn"] = _rounded(tracking.lawn)
    metadata: dict[str, Any] = {
        "id": recording.id,
        "software": {"tracker": {"name": "Undula", "version": version}, "featureID": OWN},
    }
    if not tracking.position_known:
        metadata["protocol"] = "The camera followed the worm: x and y are not plate positions."
    if strain := recording.labels.get("strain"):
        metadata["strain"] = strain
    lengths = dict.fromkeys(("x", "y", "cx", "cy", "px", "py"), "um" if in_um else "pixels")
    # Undula's block comes first, so that an export is recognised by its first bytes.
    return {
        OWN: own,
        "units": {"t": "s" if calibration.fps else "frames", **lengths},
        "metadata": metadata,
    }


def _rounded(values: np.ndarray, decimals: int = 3) -> np.ndarray:
    return np.ascontiguousarray(values.astype(float).round(decimals))


def _record(track: Track, span: range, recording: Recording) -> dict[str, Any] | None:
    rows = slice(*np.searchsorted(track.frame, [span.start, span.stop]))
    frame = np.ascontiguousarray(track.frame[rows])
    if not len(frame):
        return None
    arrays: dict[str, Any] = {
        name: values[rows] for name, values in vars(track).items() if isinstance(values, np.ndarray)
    }
    track = replace(track, **arrays)
    record: dict[str, Any] = {
        "id": str(track.id),
        "t": _rounded(track.time_s, 9) if recording.calibration.fps else frame,
        "head": "?" if (track.head_confidence[track.has_midline] <= UNKNOWN_HEAD).all() else "L",
        "ventral": _VENTRALS[recording.ventral_side],
    }
    for axis, name in enumerate("xy"):
        record[name] = _rounded(track.midline[..., axis])
        record[f"c{name}"] = _rounded(track.centroid[:, axis])
    own = {
        "frame": frame,
        "flags": np.ascontiguousarray(track.flags),
        "head_confidence": _rounded(track.head_confidence),
        "width": _rounded(track.width),
        "silhouette": np.ascontiguousarray(track.silhouette),
    }
    outline = outline_of(track)
    if not np.isnan(outline).all():
        outline = with_winding(outline, clockwise=False)
        ring = np.concatenate([outline[:, 0], outline[:, 1, ::-1]], axis=1)
        record |= {"px": _rounded(ring[..., 0]), "py": _rounded(ring[..., 1]), "ptail": POINTS - 1}
    return record | {OWN: own}
