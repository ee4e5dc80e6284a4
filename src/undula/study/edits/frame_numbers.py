"""An edit's frames, when a damaged recording has been copied again.

Unreadable frames get no number, so all the later ones have other numbers in a whole copy.
"""

from dataclasses import replace

import numpy as np

from undula.io.stored.edits import Edit, Mend, Trajectory
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.track_rows import TrackRows


def _frame_times(stored: TrackRows) -> np.ndarray:
    """Return each frame's time as its file has it, or else its number on the camera's count."""
    time_s = stored.without_tracks.time_s
    if np.isfinite(time_s).all():
        return time_s
    return np.array(read_metadata(stored.path, "tracks")["ticks"] or range(len(time_s)), float)


def with_times(edit: Edit, stored: TrackRows) -> Edit:
    """Return the edit with the time of each frame that it names."""
    trajectories = [
        edit.trail,
        *(joint[side] for joint in edit.joints for side in ("before", "after")),
    ]
    frames = {edit.first, edit.last, *(joint["frame"] for joint in edit.joints)}
    frames |= {int(row[0]) for trajectory in trajectories for row in trajectory}
    if isinstance(edit, Mend):
        frames |= {row[0] for row in edit.midlines}
    clock = _frame_times(stored)
    times = [
        [frame, round(float(clock[frame]), 6)] for frame in sorted(frames) if frame < len(clock)
    ]
    return replace(edit, times=times)


def renumbered(edit: Edit, stored: TrackRows) -> Edit:
    """Return the edit with the numbers that its frames have in these tracks."""
    if not edit.times or len(clock := _frame_times(stored)) < 2:
        return edit
    frames, times = np.array(edit.times, float).T
    beyond = np.maximum(times - clock[-1], 0) / np.median(np.diff(clock))
    shifts = np.interp(times, clock, np.arange(len(clock))) + beyond - frames

    def now(frame: float) -> int:
        return round(frame + float(np.interp(frame, frames, shifts)))

    def moved(trajectory: Trajectory) -> Trajectory:
        return [[now(frame), *position] for frame, *position in trajectory]

    if isinstance(edit, Mend):
        edit = replace(edit, frame=now(edit.frame), midlines=moved(edit.midlines))
    joints = [
        {
            "frame": now(each["frame"]),
            "before": moved(each["before"]),
            "after": moved(each["after"]),
        }
        for each in edit.joints
    ]
    return replace(
        edit, first=now(edit.first), last=now(edit.last), trail=moved(edit.trail), joints=joints
    )
