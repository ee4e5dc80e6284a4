"""Fit body models to one patch, and search for other poses if the predicted ones fit badly."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from undula.posture.kernel import kernel
from undula.posture.polyline import arc_length, lengths, resample
from undula.tracking.fitting.beam_search import find_tips, grow
from undula.tracking.fitting.bodies import Body
from undula.tracking.fitting.optimiser import LENGTH, MAX_STRETCH, SLACK, fit
from undula.tracking.fitting.rendering import (
    AGREEMENT,
    ENERGY,
    ERROR,
    EXCESS,
    GAIN,
    GIRTH,
    HIDDEN,
    NODES,
    compare,
)
from undula.tracking.orientation import separation

_ROUNDS = 8
# A pose that spans less than this fraction of its length is a fit to a lump of debris.
_TIGHTEST, _TIGHTEST_UNKNOWN = 0.15, 0.23
# A body is uncoiled if less than this fraction of its contrast overlaps itself.
_OPEN = 0.005

_FIRST_ROUNDS, _TRIAL_ROUNDS = 2, 4
# A search keeps this many nodes from either end, and grows the rest anew.
_KEPT_NODES = (17, 9)
# A pose found by searching must be this much better than one that follows from the last frame.
_CONVINCING = 0.88
# A trace within this fraction of a length from the predicted pose is not tried separately.
_ALONG = 0.03
# A swimmer that tilts out of the plane looks shorter, down to this fraction of its length.
_TILTED_SLACK, _SHORTEST = 0.9, 0.8
# For a body without an anchor, a squared radian of bending counts as this much misfit.
_KINK = 0.07


class PatchFit(NamedTuple):
    """Body models fitted to one patch, with the residuals.

    Attributes
    ----------
    misfits
        For each body, the fraction of its contrast that is unexplained.
    energy
        The sum of the squared contrast of an average body.
    error, uncovered, excess, hidden
        Sums of squares: the whole residual, its part outside the bodies, its part where the patch
        has clearly more contrast than the rendering, and the contrast in which bodies overlap.
    """

    bodies: list[Body]
    poses: np.ndarray
    scalings: np.ndarray
    drawn: np.ndarray
    misfits: list[float]
    energy: float
    error: float
    uncovered: float
    excess: float
    hidden: float

    def misfit_ratio(self, index: int) -> float:
        """Return a body's misfit, relative to the one above which other poses are tried."""
        return self.misfits[index] / self.bodies[index].good_misfit

    @property
    def worst_misfit_ratio(self) -> float:
        """The largest `misfit_ratio`."""
        return max(map(self.misfit_ratio, range(len(self.bodies))))

    @property
    def is_unambiguous(self) -> bool:
        """Whether a single body is uncoiled, and leaves nothing that another pose could explain."""
        body = self.bodies[0]
        return (
            len(self.bodies) == 1
            and self.hidden < _OPEN * self.energy
            and self.uncovered + self.excess < body.misfit * self.energy
            and not (body.slack and self.misfits[0] > body.tolerance)
        )


def fit_bodies(
    patch: np.ndarray, bodies: list[Body], poses: np.ndarray, scalings: np.ndarray
) -> PatchFit:
    """Refine `poses` (n, `NODES`, 2), in patch pixels, against `patch`."""
    poses, scalings, (templates, priors) = poses.copy(), scalings.copy(), stacked(bodies)
    fit(patch, poses[None], templates, priors, scalings[None], 0, len(bodies), _ROUNDS)
    sums, uncovered, drawn = compare(patch, poses, templates, scalings)
    misfits, energy, error, excess, hidden = _score_fit(
        sums, uncovered, poses, priors, *patch.shape
    )
    return PatchFit(
        bodies, poses, scalings, drawn, misfits.tolist(), energy, error, uncovered, excess, hidden
    )


def stacked(bodies: list[Body]) -> tuple[np.ndarray, np.ndarray]:
    """Return the templates and the priors of `bodies` as arrays for the kernels."""
    templates = np.array([body.template for body in bodies])
    return templates, np.array([(body.length, body.slack) for body in bodies])


@kernel
def _score_fit(
    sums: np.ndarray,
    uncovered: float,
    poses: np.ndarray,
    priors: np.ndarray,
    rows: int,
    columns: int,
) -> tuple[np.ndarray, float, float, float, float]:
    """Return the `misfits`, `energy`, `error`, `excess` and `hidden` of a `PatchFit`."""
    misfits, energy, error, excess, hidden = np.empty(len(sums)), 1e-9, uncovered, 0.0, 0.0
    for own in sums:
        # As for an anchor, the misfit is that at the best gain.
        change = min(max(own[AGREEMENT] / (own[ENERGY] + 1e-9), -0.1), 0.1)
        own[ERROR] -= change * (2 * own[AGREEMENT] - change * own[ENERGY])
        own[ENERGY] *= (1 + change) * (1 + change)
        energy, error = energy + own[ENERGY], error + own[ERROR]
        excess, hidden = excess + own[EXCESS], hidden + own[HIDDEN]
    for body in range(len(sums)):
        own, slack, fraction = sums[body], priors[body, SLACK], 1 / (sums[body, ENERGY] + 1e-9)
        more = own[EXCESS] * fraction
        # A fully visible body of known length cannot explain more, so the remaining contrast is
        # debris or another worm, and hardly counts against it.
        penalty = min(more + uncovered / energy, 2 * own[HIDDEN] * fraction + slack + 0.15 * more)
        left, right, top, bottom = np.inf, -np.inf, np.inf, -np.inf
        for node in range(NODES):
            x, y = poses[body, node, 0], poses[body, node, 1]
            left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        tightest = (_TIGHTEST_UNKNOWN if slack else _TIGHTEST) * priors[body, LENGTH]
        too_tight = max(right - left, bottom - top) < tightest
        # A pose outside the patch is rejected, since no pixels there can contradict it.
        outside = min(left, top) < 0 or right > columns or bottom > rows
        misfits[body] = own[ERROR] * fraction - more + penalty + too_tight + outside
    return misfits, energy / len(sums), error, excess, hidden


def fit_single_body(
    patch: np.ndarray, body: Body, expected: np.ndarray, scaling: np.ndarray, trace: np.ndarray
) -> PatchFit:
    """Fit a lone body from where it was `expected`, or from the `trace` of its blob if any.

    `expected` and `scaling` have one row.
    """
    guesses = np.array([expected[0], trace, trace[::-1]])
    kept, turned = separation(guesses[1:], expected).tolist()
    if min(kept, turned) > _ALONG * body.length:
        guesses = guesses[[True, kept < 2 * turned, turned < 2 * kept], None]
        scalings = scaling[None].repeat(len(guesses), 0)
        best = fit(patch, guesses, *stacked([body]), scalings, 0, 1, _FIRST_ROUNDS).argmin()
        expected, scaling = guesses[best], scalings[best]
    found = fit_bodies(patch, [body], expected, scaling)
    if found.misfits[0] > body.tolerance and found.is_unambiguous:
        tilted = fit_bodies(
            patch, [replace(body, slack=_TILTED_SLACK)], found.poses, found.scalings
        )
        if arc_length(tilted.poses[0]) > _SHORTEST * body.length:
            return tilted._replace(bodies=found.bodies)
    return found


def improve(patch: np.ndarray, best: PatchFit) -> PatchFit:
    """Try other poses for the worst-fitting bodies, and return the best fit."""
    for index in sorted(range(len(best.bodies)), key=best.misfit_ratio, reverse=True)[:3]:
        if best.misfit_ratio(index) < 1:
            continue
        body, taken = best.bodies[index], _drawn_without(patch, best, index)
        for _ in range(2):
            before, best = best, _better(patch, best, index, _regrown(patch, best, index, taken))
            if best is before or best.misfit_ratio(index) < 1:
                break
        if best.misfits[index] > body.tolerance:
            best = _better(patch, best, index, _from_tips(patch, body, taken))
    return best


def other_poses(patch: np.ndarray, patch_fit: PatchFit, index: int) -> np.ndarray:
    """Return guesses for one body, each with one of its ends grown anew."""
    return _regrown(patch, patch_fit, index, _drawn_without(patch, patch_fit, index))


def straighten_crossings(patch: np.ndarray, best: PatchFit) -> PatchFit:
    """Swap the ends of touching bodies where that removes sharp bends.

    Two worms that cross cover much the same pixels as two that kink away from each other.
    """
    for pair in map(list, combinations(range(len(best.bodies)), 2)):
        bodies, (first, second) = [best.bodies[index] for index in pair], best.poses[pair]
        for option in _exchanges(first, second, 2 * bodies[0].radii.max()):
            stretch = abs(lengths(option) / [body.length for body in bodies] - 1).max()
            if stretch < MAX_STRETCH and _bending(option).sum() < _bending(best.poses[pair]).sum():
                poses = best.poses.copy()
                poses[pair] = option
                best = min(
                    best,
                    fit_bodies(patch, best.bodies, poses, best.scalings),
                    key=_error_with_bending,
                )
    return best


def _exchanges(first: np.ndarray, second: np.ndarray, width: float) -> Iterator[np.ndarray]:
    """Yield the two other ways to pair the ends of two poses, if they come within `width`."""
    gaps = np.linalg.norm(first[2:-2, None] - second[2:-2], axis=2)
    if gaps.min() < width:
        here, there = (node + 2 for node in divmod(int(gaps.argmin()), len(gaps)))
        for other, at in (second, there), (second[::-1], NODES - 1 - there):
            halves = (first[:here], other[at + 1 :]), (other[:at], first[here + 1 :])
            yield np.array([resample(np.vstack(each), NODES) for each in halves])


def _bending(poses: np.ndarray) -> np.ndarray:
    """Return for each pose about the sum of its squared angles."""
    steps = poses[:, 1:] - poses[:, :-1]
    turns = steps[:, 1:] - steps[:, :-1]
    return (NODES - 1) * (turns * turns).sum(axis=(1, 2)) / (steps * steps).sum(axis=(1, 2))


def _error_with_bending(found: PatchFit) -> float:
    return found.error + _KINK * found.energy * float(_bending(found.poses).sum())


def add_body(patch: np.ndarray, present: PatchFit | None, body: Body) -> PatchFit | None:
    """Return `present` with one more body, in the pose that explains the most; or None."""
    guesses = _from_tips(patch, body, np.zeros_like(patch) if present is None else present.drawn)
    if not len(guesses):
        return None
    bodies, poses, scalings = [body], guesses[:1], np.ones((1, 2))
    if present is not None:
        bodies = [*present.bodies, body]
        poses, scalings = np.vstack([present.poses, poses]), np.vstack([present.scalings, scalings])
    return _best_of(patch, bodies, poses, scalings, len(bodies) - 1, guesses)


def _drawn_without(patch: np.ndarray, patch_fit: PatchFit, index: int) -> np.ndarray:
    others = [other for other in range(len(patch_fit.bodies)) if other != index]
    if not others:
        return np.zeros_like(patch)
    templates, _ = stacked([patch_fit.bodies[other] for other in others])
    return compare(patch, patch_fit.poses[others], templates, patch_fit.scalings[others])[2]


def _better(patch: np.ndarray, start: PatchFit, index: int, guesses: np.ndarray) -> PatchFit:
    """Return `start` with the best of `guesses` for one body, if that is convincingly better."""
    if not len(guesses):
        return start
    tried = _best_of(patch, start.bodies, start.poses, start.scalings, index, guesses)
    return tried if tried.error < _CONVINCING * start.error else start


def _best_of(
    patch: np.ndarray,
    bodies: list[Body],
    poses: np.ndarray,
    scalings: np.ndarray,
    index: int,
    guesses: np.ndarray,
) -> PatchFit:
    """Try each guess for one body: refine all briefly, and the best ones further."""
    templates, priors = stacked(bodies)
    poses, scalings = poses[None].repeat(len(guesses), 0), scalings[None].repeat(len(guesses), 0)
    poses[:, index] = guesses
    body = bodies[index]
    for rounds, kept in (_FIRST_ROUNDS, 4 if body.slack else 2), (_TRIAL_ROUNDS, 1):
        errors = fit(patch, poses, templates, priors, scalings, index, index + 1, rounds)
        if body.slack:
            errors += _KINK * body.energy * _bending(poses[:, index])
        best = errors.argsort()[:kept]
        poses, scalings = poses[best], scalings[best]
    return fit_bodies(patch, bodies, poses[0], scalings[0])


def _grown(
    patch: np.ndarray,
    taken: np.ndarray,
    body: Body,
    start: np.ndarray,
    way: int,
    length: float,
    scaling: np.ndarray,
) -> np.ndarray:
    """Grow from `start`, which lies at the body's first end if `way` is 1 and at its last if -1."""
    radii, shades = body.radii[::way] * scaling[GIRTH], body.shades[::way] * scaling[GAIN]
    paths = grow(patch, taken, np.ascontiguousarray(start), length / (NODES - 1), radii, shades, 2)
    return paths[:, ::way]


def _regrown(patch: np.ndarray, patch_fit: PatchFit, index: int, taken: np.ndarray) -> np.ndarray:
    body, pose = patch_fit.bodies[index], patch_fit.poses[index]
    length, scaling = arc_length(pose) if body.slack else body.length, patch_fit.scalings[index]
    starts = [(pose[::way][:kept], way) for way in (1, -1) for kept in _KEPT_NODES]
    return np.concatenate([_grown(patch, taken, body, *each, length, scaling) for each in starts])


def _from_tips(patch: np.ndarray, body: Body, taken: np.ndarray) -> np.ndarray:
    fractions = [1.0, 0.75] if body.slack else [1.0]
    if body.slack and np.vdot(patch, patch) < 1.25 * body.energy:
        # A coil hides some of its length, so the typical length is too short if no worm is ever
        # uncoiled.
        fractions.append(1.25)
    paths = [
        _grown(patch, taken, body, tip[None], 1, fraction * body.length, np.ones(2))
        for tip in find_tips(patch, taken, 2 * float(body.radii.max()), 3)
        for fraction in fractions
    ]
    # The ends of a known body differ, and either may be the one that sticks out.
    paths += [] if body.slack else [each[:, ::-1] for each in paths]
    return np.concatenate([np.empty((0, NODES, 2)), *paths])
