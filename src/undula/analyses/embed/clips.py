"""Resample pose vectors at evenly spaced time steps, and group the steps into clips."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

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

# Where too few frames determine a parabola, this penalty on its curvature makes it a line.
_STIFFNESS = 0.01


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
    step_times = run * apart + tick
    index = np.interp(step_times, crop_times, range(len(rows))).round(4)
    nearest = np.rint(index).astype(int)
    weights = _resampling(crop_times, step_times, index, reach=0 if by_frame else 1)
    poses = sparse.csr_array(
        (weights.data.astype(np.float32), order[weights.indices], weights.indptr),
        shape=(len(run), len(pose)),
    )
    if by_frame:
        movement = rows["angle"][nearest] % np.pi / np.pi
    else:
        movement = _movement(rows, weights, np.diff(run, prepend=-1) == 0)
    tokens = np.column_stack([poses @ pose, movement]).astype(np.float32)
    return Steps(tokens, run, order[nearest])


def _resampling(
    crop_times: np.ndarray, step_times: np.ndarray, index: np.ndarray, reach: float
) -> sparse.csr_array:
    """Return the weights (steps, crops) of a Savitzky–Golay filter for uneven times.

    A parabola is fitted to the crops within `reach` of a step, and to those on both sides of its
    fractional `index`. This averages the noise of all frames and keeps the waves of a swimmer.
    """
    first = np.minimum(np.searchsorted(crop_times, step_times - reach + 1e-3), np.floor(index))
    stop = np.maximum(np.searchsorted(crop_times, step_times + reach - 1e-3), np.ceil(index) + 1)
    counts = (stop - first).astype(int)
    bounds, step = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(len(counts)), counts)
    crop = np.arange(len(step)) + (first.astype(int) - bounds[:-1])[step]
    powers = np.vander(crop_times[crop] - step_times[step], 5, increasing=True)
    gram = np.add.reduceat(powers, bounds[:-1])[:, np.add.outer(range(3), range(3))]
    fit = np.linalg.inv(gram + np.diag([0, 1e-9, _STIFFNESS]))[:, 0]
    weights = (fit[step] * powers[:, :3]).sum(axis=1)
    return sparse.csr_array((weights, crop, bounds), shape=(len(counts), len(crop_times)))


def _movement(rows: np.ndarray, weights: sparse.csr_array, follows: np.ndarray) -> np.ndarray:
    angle = rows["angle"].astype(float)
    # Losing the head, or finding it at the other end, is not a turn.
    turn = wrapped(np.diff(angle, prepend=0), np.pi) * ~np.diff(rows["head_up"], prepend=False)
    turn = np.diff(weights @ np.cumsum(turn), prepend=0) * follows
    heading = np.angle(weights @ np.exp(1j * angle)) - turn / 2
    shift = np.diff(weights @ (rows["x"] + 1j * rows["y"]), prepend=0) / (weights @ rows["length"])
    is_known = follows & ~np.isnan(shift)
    shift = np.where(is_known, shift * np.exp(-1j * heading), 0)
    return np.column_stack([turn, shift.real, shift.imag, is_known])
