"""Carry a midline that a person drew through the frames before or after it.

The tracker's own pass keeps one pose, and is what went wrong here. This one keeps several, among
them the tracker's, and takes the sequence that fits best and moves most smoothly (Viterbi).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undula.tracking.fitting.bodies import Body
from undula.tracking.fitting.optimiser import fit, predict_pose
from undula.tracking.fitting.patches import Patch, PatchCutter
from undula.tracking.fitting.pose_search import PatchFit, fit_bodies, other_poses, stacked
from undula.tracking.fitting.rendering import NODES
from undula.tracking.fitting.segments import SAME
from undula.tracking.numerics import nearest_pixels
from undula.tracking.orientation import separation, unoriented_separation

# How many poses are kept for the next frame. They differ by at least the second value, in lengths.
_BEAM, _DISTINCT = 5, 0.01
# A pose costs 1 for lying this many body lengths from where its motion led one to expect it.
_SURPRISE = 0.025
# The cost of a fit whose error is the body's `good_misfit`.
_IMAGE_COST = 20
# The cost of ending with the head at the tracker's tail, and the extra cost of a dropped sequence.
_REVERSED_COST, _HOPELESS = 8, 100
# The misfit that is assumed for a part of the body where nothing can be seen.
_UNSEEN_MISFIT = 0.15
# A ring fits almost as well when it is turned, so the body is also tried slid by this many nodes.
_SLIDES = np.array([-1, -0.4, 0.4, 1])
_REGROWN = 3
# A jolt of the camera is assumed if it leaves at most this fraction of the error.
_CONVINCING = 0.8
# A pass ends after this many frames in a row that confirm the track, or in which no pose fits.
_AGREEING, _MAX_FAILURES = 3, 12
_CLUTTER_EVERY = 3


class Known(NamedTuple):
    """What the track says of one frame.

    Attributes
    ----------
    pose
        (`NODES`, 2) in the frame, or NaN.
    shift, jolt
        How far the picture, and the worm's centroid, have moved since the last frame of the pass.
    is_plain, is_fixed
        Whether `pose` was traced on an uncoiled worm, and whether a person has decided the frame.
    """

    frame: int
    pose: np.ndarray
    shift: np.ndarray
    jolt: np.ndarray
    is_plain: bool
    is_fixed: bool


@dataclass(frozen=True, eq=False)
class Step:
    """A pose in one frame, at the end of the cheapest sequence that leads to it.

    Attributes
    ----------
    expected
        The pose that its motion predicts for the next frame.
    confirms
        Whether the track's own midline is a plain one, and is this same pose.
    """

    frame: int
    pose: np.ndarray
    expected: np.ndarray
    scaling: np.ndarray
    misfit: float
    confirms: bool = False
    cost: float = 0.0
    before: "Step | None" = None

    def sequence(self) -> list["Step"]:
        """Return the steps after the first, up to this one."""
        steps, step = [], self
        while step.before is not None:
            steps.append(step)
            step = step.before
        return steps[::-1]


class Carrier:
    """Fits one body to the patches of one recording."""

    def __init__(self, body: Body, cutter: PatchCutter) -> None:
        self._body, self._cutter = body, cutter
        self._length = body.length * cutter.params.patch_step

    def start(self, frame: int, drawn: np.ndarray) -> Step:
        """Return the pose that fits the image near a drawn one (`NODES`, 2)."""
        patch = self._cutter.cut(frame, drawn[None])
        found = self._fit(patch, drawn, np.ones(2))
        pose = patch.to_frame(found.poses[0])
        return Step(frame, pose, pose, found.scalings[0], found.misfits[0])

    def carry(self, start: Step, frames: Iterable[Known], limit: float) -> list[Step]:
        """Follow the body until it agrees with the track, or its misfit stays over `limit`."""
        beam, agreeing, failures = [start], 0, 0
        for known in frames:
            if known.is_fixed:
                costs = np.nan_to_num(self._costs(beam, known, known.pose))  # it may have no pose
                return beam[costs.argmin()].sequence()
            beam = self._advance(beam, self._with_likelier_shift(beam[0], known))
            agreeing = agreeing + 1 if beam[0].confirms else 0
            failures = 0 if beam[0].misfit < limit else failures + 1
            if known.frame % _CLUTTER_EVERY == 0 and beam[0].misfit < self._body.good_misfit:
                self._cutter.note(known.frame, beam[0].pose)
            if agreeing == _AGREEING:
                # The tracker's head is mostly right, so a sequence that ends with it is preferred.
                ends = [step for step in beam if step.confirms]
                costs = [
                    step.cost + _REVERSED_COST * is_reversed(step.pose, known.pose) for step in ends
                ]
                return ends[np.argmin(costs)].sequence()
            if failures == _MAX_FAILURES:
                break
        return beam[0].sequence()

    def _with_likelier_shift(self, last: Step, known: Known) -> Known:
        """Take the centroid's jump for a movement of the camera, if the body then fits better."""
        if not np.hypot(*(known.jolt - known.shift)) > SAME * self._length:
            return known
        guesses = np.array([last.expected + known.shift, last.pose + known.jolt])
        patch = self._cutter.cut(known.frame, guesses)
        steady, jolted = (self._fit(patch, guess, last.scaling).error for guess in guesses)
        shift = guesses[1].mean(axis=0) - last.expected.mean(axis=0)
        return known._replace(shift=shift) if jolted < _CONVINCING * steady else known

    def _costs(self, beam: list[Step], known: Known, pose: np.ndarray) -> np.ndarray:
        """Return the cost of reaching `pose` from each step of the beam."""
        surprise = np.array([step.expected for step in beam]) + known.shift - pose
        squares = (surprise**2).sum(axis=2).mean(axis=1) / (_SURPRISE * self._length) ** 2
        return np.array([step.cost for step in beam]) + squares

    def _advance(self, beam: list[Step], known: Known) -> list[Step]:
        """Return the best distinct steps in the next frame, the cheapest first."""
        guesses = [step.expected + known.shift for step in beam]
        if not np.isnan(known.pose[0, 0]):
            guesses += [known.pose, known.pose[::-1]]
        patch = self._cutter.cut(known.frame, np.array(guesses))
        fits = [self._fit(patch, guess, beam[0].scaling) for guess in guesses]
        if not fits[0].is_unambiguous:
            fits += self._alternatives(patch, fits[0])
        steps = [self._step(beam, known, patch, each) for each in fits]
        steps.sort(key=lambda step: step.cost)
        kept: list[Step] = []
        for step in steps:
            nearest = min((separation(step.pose, each.pose) for each in kept), default=np.inf)
            if nearest > _DISTINCT * self._length and step.cost < steps[0].cost + _HOPELESS:
                kept.append(step)
        return kept[:_BEAM]

    def _fit(self, patch: Patch, pose: np.ndarray, scaling: np.ndarray) -> PatchFit:
        return fit_bodies(patch.values, [self._body], patch.from_frame(pose[None]), scaling[None])

    def _alternatives(self, patch: Patch, found: PatchFit) -> list[PatchFit]:
        """Return fits with an end grown anew, and with the body slid along itself."""
        poses = np.ascontiguousarray(other_poses(patch.values, found, 0)[:, None])
        scalings = found.scalings[None].repeat(len(poses), 0)
        errors = fit(patch.values, poses, *stacked(found.bodies), scalings, 0, 1, 2)
        guesses = [*poses[errors.argsort()[:_REGROWN]]]
        guesses += [*_slid(found.poses[0])[:, None]]
        return [fit_bodies(patch.values, found.bodies, each, found.scalings) for each in guesses]

    def _step(self, beam: list[Step], known: Known, patch: Patch, found: PatchFit) -> Step:
        pose = patch.to_frame(found.poses[0])
        costs = self._costs(beam, known, pose)
        before = beam[costs.argmin()]
        is_steady = abs(pose - before.expected - known.shift).max() < 4 * patch.step
        # No pixel contradicts a part that lies where nothing is seen, so it would pay to hide.
        unseen = np.mean(nearest_pixels(patch.values, found.poses[0]) < 0)
        error = found.error / self._body.energy + _UNSEEN_MISFIT * unseen
        return Step(
            known.frame,
            pose,
            predict_pose(pose, before.pose + known.shift) if is_steady else pose,
            found.scalings[0],
            found.misfits[0],
            known.is_plain and bool(unoriented_separation(pose, known.pose) < SAME * self._length),
            costs.min() + _IMAGE_COST * error / self._body.good_misfit,
            before,
        )


def _slid(pose: np.ndarray) -> np.ndarray:
    """Return the pose moved along itself by each of `_SLIDES`, and straight on beyond its tips."""
    positions = np.arange(NODES) + _SLIDES[:, None]
    before = positions.astype(int).clip(0, NODES - 2)
    ahead = (positions - before)[..., None]
    return pose[before] * (1 - ahead) + pose[before + 1] * ahead


def is_reversed(pose: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two poses of one worm have their heads at opposite ends."""
    return bool(separation(pose, other[::-1]) < separation(pose, other))
