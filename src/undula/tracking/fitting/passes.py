"""Propagate body models through coiled or touching frames, forwards or backwards in time."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undula.posture.polyline import arc_length
from undula.tracking.detection.blobs import LARGEST_GROUP
from undula.tracking.fitting.anchors import Anchors
from undula.tracking.fitting.bodies import Body, patch_of
from undula.tracking.fitting.optimiser import predict_pose
from undula.tracking.fitting.pose_search import (
    PatchFit,
    add_body,
    fit_bodies,
    fit_single_body,
    improve,
    straighten_crossings,
)
from undula.tracking.linking import LinkedBlobs
from undula.tracking.numerics import nearest_pixels
from undula.tracking.orientation import unoriented_separation

# After failed pose searches, the next is delayed by up to this many frames.
_LONGEST_WAIT = 32
# A body that for this many frames has not fitted, or has lain on debris, has lost its worm.
_MAX_FAILURES = 40
# Even the tightest coil shows this fraction of the body's area.
_MIN_AREA = 0.55

Links = dict[int, list[int]]
"""For each blob, those of the next frame, or of the one before, that it is linked to."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The poses of one body in one forward or backward pass.

    Attributes
    ----------
    length
        The body's length in pixels of the frame.
    origin, arrival
        The anchors at which it started and ended, if any.
    last
        Its predicted pose at the final anchor, and the trace there.
    poses, misfits
        (n, `NODES`, 2) in pixels of the frame, and (n,).
    crowded, unambiguous
        (n,) whether another body was fitted to the same blob, and whether the pose was the only
        plausible one.
    """

    body: Body
    length: float
    origin: int | None
    arrival: int | None
    last: tuple[np.ndarray, np.ndarray] | None
    blobs: np.ndarray
    poses: np.ndarray
    misfits: np.ndarray
    crowded: np.ndarray
    unambiguous: np.ndarray

    @cached_property
    def miss(self) -> float:
        """The distance between the predicted pose and the final anchor, in body lengths."""
        return float(unoriented_separation(*self.last)) / self.length if self.last else np.inf

    @cached_property
    def jumps(self) -> np.ndarray:
        """(n - 1,) how far each pose lies from the one before, in body lengths."""
        return unoriented_separation(self.poses[1:], self.poses[:-1]) / self.length

    @cached_property
    def costs(self) -> np.ndarray:
        """(n,) each misfit divided by the tolerance, at most 3."""
        return np.minimum(self.misfits / self.body.tolerance, 3)

    def reversed(self) -> "Hypothesis":
        """Return the same hypothesis with its rows in the opposite order."""
        names = ("blobs", "poses", "misfits", "crowded", "unambiguous")
        return replace(self, **{name: getattr(self, name)[::-1] for name in names})


class _Fit(NamedTuple):
    """One body in one blob, in pixels of the frame. The defaults are for one that is not fitted."""

    body: Body
    pose: np.ndarray
    scaling: np.ndarray
    misfit: float = np.inf
    in_view: bool = False
    unambiguous: bool = True


@dataclass(eq=False)
class _BodyState:
    """A hypothesis under construction: its latest blob, pose and scaling, and the pose before."""

    body: Body
    origin: int | None
    blob: int
    pose: np.ndarray
    before: np.ndarray
    scaling: np.ndarray = field(default_factory=lambda: np.ones(2))
    rows: list[tuple[int, np.ndarray, float, bool, bool]] = field(default_factory=list)
    arrival: int | None = None
    last: tuple[np.ndarray, np.ndarray] | None = None
    failures: int = 0

    def hypothesis(self, step: float) -> Hypothesis:
        columns = map(np.array, zip(*self.rows, strict=True))
        length = self.body.length * step
        return Hypothesis(self.body, length, self.origin, self.arrival, self.last, *columns)


@dataclass
class _Backoff:
    """Exponential backoff for searches that keep failing, so that debris costs little."""

    wait: int = 0
    left: int = 0
    misfit_ratio: float = np.inf

    def is_due(self, misfit_ratio: float = 0.0) -> bool:
        """Count a frame, and return whether to search now. A much worse fit does not wait."""
        self.left -= 1
        return self.left < 0 or misfit_ratio > 1.5 * self.misfit_ratio

    def note(self, *, helped: bool, misfit_ratio: float = np.inf) -> None:
        self.wait = self.wait // 2 if helped else min(2 * self.wait + 1, _LONGEST_WAIT)
        self.left, self.misfit_ratio = self.wait, misfit_ratio


class Propagator:
    """Runs forward and backward passes over some episodes of one recording."""

    def __init__(
        self, linked: LinkedBlobs, anchors: Anchors, typical: Body, wormlike: np.ndarray
    ) -> None:
        self._linked, self._anchors, self._typical = linked, anchors, typical
        blobs, params = linked.blobs, linked.params
        self._blobs, self._step, self._wormlike = blobs, params.patch_step, wormlike
        self._offsets = linked.view_offset[blobs["frame"]].astype(float)
        self._centres, self._corners = (
            blobs[name].astype(float) for name in ("centre", "patch_origin")
        )
        self._traces = blobs["trace"][:, ::2, :2]
        self._areas, self._cut_off = blobs["area"].tolist(), blobs["cut_off"].tolist()
        separable = (blobs["patch_size"] > 0) & (blobs["area"] < LARGEST_GROUP * params.area)
        self._separable: list[bool] = separable.tolist()
        # Unambiguous fits of the first pass, which the second reuses.
        self._unambiguous: dict[int, _Fit] = {}

    def run_pass(self, blobs: list[int], entries: list[int], onward: Links) -> list[Hypothesis]:
        """Follow the worms of the anchors `entries`, and any others, through `blobs` in order."""
        states = [self._start_from(anchor, onward[anchor][0]) for anchor in entries]
        waiting: dict[int, list[_BodyState]] = defaultdict(list)
        backoffs: dict[int, tuple[_Backoff, _Backoff]] = {}
        for anchor, state in zip(entries, states, strict=True):
            waiting[onward[anchor][0]].append(state)
        for blob in blobs:
            present = waiting.pop(blob, [])
            backoff, known = backoffs.pop(blob, None) or (_Backoff(), _Backoff()), len(present)
            if present or self._wormlike[blob]:
                self._advance(blob, present, *backoff)
            states += present[known:]
            following, alone = onward.get(blob, []), len(present) == 1
            if len(following) == 1:
                backoffs[following[0]] = backoff
            for state in present if following else ():
                if state.failures > _MAX_FAILURES and (state.origin is None or not alone):
                    continue
                after = self._next_blob(state, following)
                if self._anchors.body[after] < 0:
                    waiting[after].append(state)
                else:
                    state.arrival = after
                    state.last = self._expected(state, after, alone=alone), self._traces[after]
        return [state.hypothesis(self._step) for state in states]

    def _start_from(self, anchor: int, following: int) -> _BodyState:
        """Start from an anchor, with the velocity of the frame before it if that is known."""
        bodies = self._anchors.body
        other = (self._linked.predecessor if following > anchor else self._linked.successor)[anchor]
        other = other if other >= 0 and bodies[other] == bodies[anchor] else anchor
        before = self._traces[other] + self._view_shift(other, anchor)
        body = self._anchors.bodies[bodies[anchor]]
        return _BodyState(body, anchor, anchor, self._traces[anchor].astype(float), before)

    def _view_shift(self, start: int, end: int) -> np.ndarray:
        """Return the camera's shift from one blob's frame to another's."""
        return self._offsets[start] - self._offsets[end]

    def _in_patch(self, poses: np.ndarray, blob: int) -> np.ndarray:
        return (poses - self._corners[blob]) / self._step

    def _expected(self, state: _BodyState, blob: int, *, alone: bool) -> np.ndarray:
        expected = predict_pose(state.pose, state.before) + self._view_shift(state.blob, blob)
        if alone and not (self._anchors.crowded[blob] or self._anchors.crowded[state.blob]):
            # A jolt of the camera, or time-lapse, moves the whole worm.
            foreseen = (expected - state.pose).sum(axis=0) / len(expected)
            surprise = self._centres[blob] - self._centres[state.blob] - foreseen
            if math.hypot(*surprise.tolist()) > self._step:
                expected += surprise
        return expected

    def _next_blob(self, state: _BodyState, following: list[int]) -> int:
        """Return the blob that holds most of where the body is expected."""

        def support(blob: int) -> float:
            if not self._blobs["patch_size"][blob]:
                return 0.0
            points = self._in_patch(self._expected(state, blob, alone=False), blob)
            return float(nearest_pixels(patch_of(self._linked, blob), points).sum())

        return following[0] if len(following) == 1 else max(following, key=support)

    def _advance(
        self, blob: int, states: list[_BodyState], searching: _Backoff, adding: _Backoff
    ) -> None:
        """Fit `states` to `blob`, and append others for the worms that they do not explain."""
        bodies = [state.body for state in states]
        expected = [self._expected(state, blob, alone=len(states) == 1) for state in states]
        fits = [_Fit(w.body, e, w.scaling) for w, e in zip(states, expected, strict=True)]
        if blob in self._unambiguous and bodies == [self._unambiguous[blob].body]:
            fits = [self._unambiguous[blob]]
        elif self._is_worth_fitting(blob, bodies):
            patch, found = patch_of(self._linked, blob), None
            if states:
                found = self._follow(blob, patch, states, np.array(expected), searching)
            if self._wormlike[blob] and _has_room(found) and adding.is_due():
                found = self._add_bodies(patch, found)
                adding.note(helped=found is not None and len(found.bodies) > len(states))
            fits = fits if found is None else self._fits(blob, patch, found)
        states += [
            _BodyState(new.body, None, blob, new.pose, new.pose) for new in fits[len(bodies) :]
        ]
        for index, (state, fit) in enumerate(zip(states, fits, strict=True)):
            good = fit.misfit < state.body.tolerance
            steady = good and index < len(bodies)
            steady = steady and abs(fit.pose - expected[index]).max() < 4 * self._step
            state.before = state.pose + self._view_shift(state.blob, blob) if steady else fit.pose
            state.blob, state.pose, state.scaling = blob, fit.pose, fit.scaling
            likely = state.origin is not None or self._wormlike[blob]
            state.failures = 0 if good and likely else state.failures + 1
            misfit = fit.misfit if fit.in_view else np.inf
            state.rows.append((blob, fit.pose, misfit, len(fits) > 1, fit.unambiguous))

    def _is_worth_fitting(self, blob: int, bodies: list[Body]) -> bool:
        """Return whether a fit is worth trying. It is not for a clump, or for part of a worm."""
        if len(bodies) == 1 and not bodies[0].slack:
            too_small = self._areas[blob] < _MIN_AREA * bodies[0].area * self._step
            if too_small or (self._cut_off[blob] and not self._anchors.crowded[blob]):
                return False
        return self._separable[blob]

    def _follow(
        self,
        blob: int,
        patch: np.ndarray,
        states: list[_BodyState],
        expected: np.ndarray,
        searching: _Backoff,
    ) -> PatchFit:
        """Refine the predicted poses, and search for others if they are poor and ambiguous."""
        bodies, scalings = (
            [each.body for each in states],
            np.array([each.scaling for each in states]),
        )
        expected = self._in_patch(expected, blob)
        if len(bodies) == 1:
            trace = self._in_patch(self._traces[blob], blob)
            found = fit_single_body(patch, bodies[0], expected, scalings, trace)
        else:
            found = fit_bodies(patch, bodies, expected, scalings)
        misfit_ratio = found.worst_misfit_ratio
        if misfit_ratio > 1 and not found.is_unambiguous and searching.is_due(misfit_ratio):
            followed, found = found, improve(patch, found)
            misfit_ratio = found.worst_misfit_ratio
            searching.note(
                helped=found is not followed and misfit_ratio < 1.3, misfit_ratio=misfit_ratio
            )
        return found

    def _fits(self, blob: int, patch: np.ndarray, found: PatchFit) -> list[_Fit]:
        poses, unambiguous = found.poses * self._step + self._corners[blob], found.is_unambiguous
        each = found.bodies, poses, found.scalings, found.misfits, self._in_view(blob, patch, found)
        fits = [_Fit(*own, unambiguous) for own in zip(*each, strict=True)]
        if unambiguous:
            self._unambiguous[blob] = fits[0]
        return fits

    def _in_view(self, blob: int, patch: np.ndarray, found: PatchFit) -> list[bool]:
        """Return for each body whether all of it, and a little beyond its tips, can be seen."""
        poses, (body, *others) = found.poses, found.bodies
        # A worm without an anchor is assumed to be whole if it has the usual length.
        cut_off = self._cut_off[blob] and not others
        if cut_off and not (body.slack and arc_length(poses[0]) > 0.9 * body.length):
            return [False]
        if patch.min() >= 0:
            return [True] * len(poses)
        points = np.concatenate([poses, 2 * poses[:, [0, -1]] - poses[:, [1, -2]]], axis=1)
        return [bool(seen.min() >= 0) for seen in nearest_pixels(patch, points)]

    def _add_bodies(self, patch: np.ndarray, found: PatchFit | None) -> PatchFit | None:
        """Add typical bodies for as long as each explains a good part of a worm."""
        known = 0 if found is None else len(found.bodies)
        fuller, error = found, float((patch**2).sum()) if found is None else found.error
        for _ in range(LARGEST_GROUP - known):
            tried = add_body(patch, fuller, self._typical) if _has_room(fuller) else None
            if tried is None or error - tried.error < 0.2 * tried.energy:
                break
            fuller, error = tried, tried.error
        if fuller is found or fuller is None:
            return found
        if (better := improve(patch, fuller)) is not fuller:
            fuller = improve(patch, better)
        fuller = straighten_crossings(patch, fuller)
        return fuller if min(fuller.misfits[known:]) < self._typical.tolerance else found


def _has_room(found: PatchFit | None) -> bool:
    if found is None:
        return True
    # A body that straddles two worms leaves little uncovered, but fits badly.
    straddling = any(
        body.slack and misfit > body.tolerance
        for body, misfit in zip(found.bodies, found.misfits, strict=True)
    )
    return found.uncovered > (0.08 if straddling else 0.25) * found.energy
