"""Resample pose vectors at evenly spaced time steps, and group the steps into clips."""

from dataclasses import dataclass

import numpy as np

from undula.analyses.embed.crops import wrapped
from undula.analyses.embed.presets import PAPER_STRIDE, POSE_SIZE, STEP_S, STEPS, Preset

MAX_GAP_S = 0.41
"""Frames further apart than this are not interpolated between, and no clip spans them."""

TURN, FORWARD, SIDEWAYS, HAS_POSITION = range(POSE_SIZE, POSE_SIZE + 4)
"""The compact model's columns after the pose: the turn in radians and the displacement in body
lengths since the last step, and whether that is known. The paper's model has only the angle."""

CLIP = np.dtype(
    [
        ("track", np.int32),
        ("start_frame", np.int32),
        ("end_frame", np.int32),
        ("start_s", np.float64),
        ("end_s", np.float64),
        ("coiled", np.bool_),
        # The indices of its first, middle and last crop.
        ("crops", np.int32, 3),
    ]
)
"""One worm over a few seconds. It is `coiled` if the worm coils at any time."""

CLIP_COLUMNS = ["track", "start_frame", "end_frame", "start_s", "end_s", "coiled"]


@dataclass(frozen=True, eq=False)
class Steps:
    """The tracks of a recording at evenly spaced time steps.

    Attributes
    ----------
    tokens
        (m, columns) float32: the pose and the movement at each step.
    run
        (m,) a number that changes at every gap and every new track.
    row
        (m,) the nearest crop.
    """

    tokens: np.ndarray
    run: np.ndarray
    row: np.ndarray

    def windows(self, length: int, hop: int = 1) -> np.ndarray:
        """Return the steps (clips, length) of clips that start every `hop` steps in each run."""
        first = np.searchsorted(self.run, self.run)
        last = np.searchsorted(self.run, self.run, side="right")
        index = np.arange(len(self.run))
        starts = index[((index - first) % hop == 0) & (index + length <= last)]
        return starts[:, None] + np.arange(length)

    def clips(self, preset: Preset, clip_s: float) -> np.ndarray:
        """Return the windows that are embedded. The compact model's overlap by half."""
        if preset.name == "paper":
            return self.windows(STEPS, STEPS)
        length = round(clip_s / STEP_S)
        return self.windows(length, length // 2)


def steps_of(rows: np.ndarray, pose: np.ndarray, preset: Preset) -> Steps:
    """Resample the crops' `pose` vectors every sixth of a second, or at every fifth frame."""
    by_frame = preset.name == "paper"
    clock = rows["frame"] / PAPER_STRIDE if by_frame else rows["time_s"] / STEP_S
    order = np.lexsort((rows["frame"], rows["track"]))
    order = order[~np.isnan(clock[order])]
    if not len(order):
        columns = pose.shape[1] + (1 if by_frame else 4)
        return Steps(np.empty((0, columns), np.float32), order, order)
    rows, clock = rows[order], clock[order]
    gap = np.diff(clock, prepend=-np.inf) > (1.01 if by_frame else MAX_GAP_S / STEP_S)
    begins = gap | (np.diff(rows["track"], prepend=-1) != 0)
    first = np.flatnonzero(begins)
    low = np.ceil(clock[first] - 1e-6)
    counts = (np.floor(clock[[*(first[1:] - 1), -1]] + 1e-6) - low + 1).astype(int)
    run = np.repeat(np.arange(len(first)), counts)
    tick = low[run] + np.arange(len(run)) - (np.cumsum(counts) - counts)[run]

    # Runs are laid end to end on one axis, so that one interpolation serves them all.
    apart = np.ptp(clock) + 10
    crop_times = (np.cumsum(begins) - 1) * apart + clock
    index = np.interp(run * apart + tick, crop_times, range(len(rows))).round(4)
    before, after = np.floor(index).astype(int), np.ceil(index).astype(int)
    nearest = np.rint(index).astype(int)
    fraction = (index - before).astype(np.float32)
    poses = pose[order[before]]
    poses += fraction[:, None] * (pose[order[after]] - poses)
    if by_frame:
        movement = rows["angle"][nearest] % np.pi / np.pi
    else:
        movement = _movement(rows, index, np.diff(run, prepend=-1) == 0)
    return Steps(np.column_stack([poses, movement]).astype(np.float32), run, order[nearest])


def _movement(rows: np.ndarray, index: np.ndarray, follows: np.ndarray) -> np.ndarray:
    def at_steps(values: np.ndarray) -> np.ndarray:
        return np.interp(index, range(len(rows)), values)

    angle = rows["angle"].astype(float)
    # Losing the head, or finding it at the other end, is not a turn.
    turn = wrapped(np.diff(angle, prepend=0), np.pi) * ~np.diff(rows["head_up"], prepend=False)
    turn = np.diff(at_steps(np.cumsum(turn)), prepend=0) * follows
    heading = np.angle(at_steps(np.exp(1j * angle))) - turn / 2
    shift = np.diff(at_steps(rows["x"] + 1j * rows["y"]), prepend=0) / at_steps(rows["length"])
    is_known = follows & ~np.isnan(shift)
    shift = np.where(is_known, shift * np.exp(-1j * heading), 0)
    return np.column_stack([turn, shift.real, shift.imag, is_known])
