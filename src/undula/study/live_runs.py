"""From the file of a live run to its track."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from undula.io.stored.live import read_live
from undula.io.trackers.tracks_file import TracksFile
from undula.io.video.timing import true_rate
from undula.model.errors import InputError
from undula.model.track import Flag
from undula.model.wording import counted
from undula.tracking.detection.params import DetectionParams
from undula.tracking.follower.live_track import assemble_followed, can_assemble

_MIN_MOVES = 4
# The fraction by which the picture's shifts may differ from what the calibration says.
_MAX_MISMATCH = 0.06
_VELOCITY_WINDOW_S = 0.4


def tracks_of_run(path: Path) -> TracksFile:
    """Return the followed worm's track in pixels of the image, with the stage's positions."""
    run = read_live(path)
    rows, metadata = run.rows, run.metadata
    if not len(rows):
        cause = "the run ended before its first frame was written"
        raise InputError(path, cause, "Delete this file and its folder under recordings/")
    if not can_assemble(run.records.dtype, metadata.get("record_meaning", {})):
        cause = f"Undula {metadata['undula_version']} recorded it, with other records than this has"
        raise InputError(path, cause, "Use that version, or track the run's video")
    time_s, calibrated = rows["time_s"].copy(), metadata["um_per_px"]
    fps = true_rate(time_s, metadata["fps"])
    mismatch = _mismatch(rows, calibrated, max(round(_VELOCITY_WINDOW_S * (fps or 1)), 1))
    is_off = abs(mismatch) > _MAX_MISMATCH
    scale = float(f"{calibrated / (1 + mismatch):.3g}") if is_off else calibrated
    tracking = assemble_followed(
        run.records,
        run.patches,
        rows["flags"],
        origin=rows["origin_um"] / scale,
        time_s=time_s,
        fps=fps,
        params=DetectionParams(**metadata["optics"] | {"lettering": ()}),
        as_traced=metadata["method"] == "paper",
    )
    notes = run.notes
    if notes is None:
        notes = [f"The run was killed, or its file is cut or damaged. It has {time_s[-1]:.1f} s."]
    if metadata["method"] == "paper":
        notes.append(
            "It was measured by the paper's own steps, whose midlines are shorter and which fit no "
            "coil. Compare it only with runs that were too."
        )
    if "simulation" in metadata:
        notes.insert(0, "This run was simulated.")
    if is_off:
        notes.append(
            f"The picture moved {abs(mismatch):.0%} {'more' if mismatch > 0 else 'less'} with the "
            "stage than the calibration says, as after a change of zoom. So the scale was taken as "
            f"{scale:g} µm per pixel, not {calibrated:g}, which live.csv still has. If you know "
            "better, enter um_per_px in the sheet. Run `undula live --calibrate` again."
        )
    if len(touching := time_s[rows["flags"] & Flag.TOUCHING > 0]):
        notes.append(
            f"The worm touched another or large debris in {counted(len(touching), 'frame')}, "
            f"from {touching[0]:.1f} s on. Those are not measured, and the worm that was followed "
            "afterwards is probably, but not certainly, the same."
        )
    tracking = replace(
        tracking,
        frame_size=(metadata["width"], metadata["height"]),
        snapshots=run.snapshots,
        brightness=rows["brightness"].astype(float),
        notes=notes,
    )
    return TracksFile(tracking=tracking, fps=fps, um_per_px=scale)


def _mismatch(rows: np.ndarray, scale: float, lag: int) -> float:
    """Return by what fraction the worm's jumps in the picture exceed the stage's moves."""
    seen = rows[~np.isnan(rows["area_um2"])]
    origin, time_s = seen["origin_um"], seen["time_s"][:, None]
    position = origin + seen["centre_px"] * scale
    last = np.flatnonzero((np.diff(origin, axis=0) != 0).any(axis=1))
    last = last[(last >= lag) & (last + 1 + lag < len(seen))]
    last = last[(origin[last - lag] == origin[last]).all(axis=1)]
    last = last[(origin[last + 1 + lag] == origin[last + 1]).all(axis=1)]
    if len(last) < _MIN_MOVES:
        return 0.0

    def velocity(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        return (position[stop] - position[start]) / (time_s[stop] - time_s[start])

    own = (velocity(last - lag, last) + velocity(last + 1, last + 1 + lag)) / 2
    jump = (velocity(last, last + 1) - own) * (time_s[last + 1] - time_s[last])
    move = origin[last + 1] - origin[last]
    return -float(np.median((jump * move).sum(axis=1) / (move**2).sum(axis=1)))
