"""From vectors per frame to evenly spaced steps, and from those to clips."""

from dataclasses import dataclass

import numpy as np

from undula.analyses.embed.framing import wrapped
from undula.analyses.embed.presets import PAPER_STRIDE, POSE_SIZE, STEP_S, STEPS, Preset

LONGEST_GAP_S = 0.41
"""Frames further apart than this are not interpolated between, and no clip spans them."""

TURN, FORWARD, SIDEWAYS, PLACED = range(POSE_SIZE, POSE_SIZE + 4)
"""The compact model's columns after the pose. Since the last step: the turn in radians, the
displacement in body lengths, and whether that is known. The paper's has one, the axis's angle."""


@dataclass(frozen=True, eq=False)
class Steps:
    """The tracks of a recording on an even clock.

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
    """Put the `pose` vectors of crops on the preset's clock: seconds, or else every fifth frame."""
    by_frame = preset.name == "paper"
    clock = rows["frame"] / PAPER_STRIDE if by_frame else rows["time_s"] / STEP_S
    order = np.lexsort((rows["frame"], rows["track"]))
    order = order[~np.isnan(clock[order])]
    if not len(order):
        return Steps(
            np.empty((0, pose.shape[1] + (1 if by_frame else 4)), np.float32), order, order
        )
    rows, clock = rows[order], clock[order]
    gap = np.diff(clock, prepend=-np.inf) > (1.01 if by_frame else LONGEST_GAP_S / STEP_S)
    begins = gap | (np.diff(rows["track"], prepend=-1) != 0)
    first = np.flatnonzero(begins)
    low = np.ceil(clock[first] - 1e-6)
    counts = (np.floor(clock[[*(first[1:] - 1), -1]] + 1e-6) - low + 1).astype(int)
    run = np.repeat(np.arange(len(first)), counts)
    tick = low[run] + np.arange(len(run)) - (np.cumsum(counts) - counts)[run]

    # Runs are laid end to end on one axis, so that one interpolation serves them all.
    apart = np.ptp(clock) + 10
    place = np.interp(run * apart + tick, (np.cumsum(begins) - 1) * apart + clock, range(len(rows)))
    place = place.round(4)
    before, after, nearest = (way(place).astype(int) for way in (np.floor, np.ceil, np.rint))
    share = (place - before).astype(np.float32)
    poses = pose[order[before]]
    poses += share[:, None] * (pose[order[after]] - poses)
    if by_frame:
        movement = rows["angle"][nearest] % np.pi / np.pi
    else:
        movement = _movement(rows, place, np.diff(run, prepend=-1) == 0)
    return Steps(np.column_stack([poses, movement]).astype(np.float32), run, order[nearest])


def _movement(rows: np.ndarray, place: np.ndarray, follows: np.ndarray) -> np.ndarray:
    def at_steps(values: np.ndarray) -> np.ndarray:
        return np.interp(place, range(len(rows)), values)

    angle = rows["angle"].astype(float)
    # The worm did not turn just because its head was lost, or found at the other end.
    turn = wrapped(np.diff(angle, prepend=0), np.pi) * ~np.diff(rows["head_up"], prepend=False)
    turn = np.diff(at_steps(np.cumsum(turn)), prepend=0) * follows
    heading = np.angle(at_steps(np.exp(1j * angle))) - turn / 2
    shift = np.diff(at_steps(rows["x"] + 1j * rows["y"]), prepend=0) / at_steps(rows["length"])
    placed = follows & ~np.isnan(shift)
    shift = np.where(placed, shift * np.exp(-1j * heading), 0)
    return np.column_stack([turn, shift.real, shift.imag, placed])
