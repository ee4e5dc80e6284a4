"""Carry bodies through a run of hard frames, forwards or backwards in time."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undula.posture.polyline import arc_length
from undula.tracking.arrays import nearest_pixels
from undula.tracking.detection.shapes import LARGEST_GROUP
from undula.tracking.orientation import either_way
from undula.tracking.stream import Sightings
from undula.tracking.untangling.anchors import Anchors
from undula.tracking.untangling.arrangements import Arrangement, arrange
from undula.tracking.untangling.bodies import Body, patch_of
from undula.tracking.untangling.fitting import foresee
from undula.tracking.untangling.posing import add_body, follow_alone, improve, straighten_crossings

# After searches that found nothing, the next waits up to this many frames.
_LONGEST_WAIT = 32
# A body that for this many frames has not fitted, or has lain on debris, has lost its worm.
_PATIENCE = 40
# Even the tightest coil shows this share of the body's area.
_LEAST_AREA = 0.55

Links = dict[int, list[int]]
"""For each blob, those of the next frame, or of the one before, that it is linked to."""


@dataclass(frozen=True, eq=False)
class Thread:
    """One body's way through hard blobs.

    Attributes
    ----------
    length
        The body's length in pixels of the frame.
    origin, arrival
        The anchors at which it set out and ended, if any.
    last
        Where it was expected at its arrival, and the trace there.
    poses, misfits
        (n, `NODES`, 2) in pixels of the frame, and (n,).
    crowded, evident
        (n,) whether another body was fitted to the same blob; and whether no other pose was
        worth a look.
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
    evident: np.ndarray

    @cached_property
    def miss(self) -> float:
        """How far it was from the trace at its arrival, in body lengths."""
        return float(either_way(*self.last)) / self.length if self.last else np.inf

    @cached_property
    def leaps(self) -> np.ndarray:
        """(n - 1,) how far each pose lies from the one before, in body lengths."""
        return either_way(self.poses[1:], self.poses[:-1]) / self.length

    @cached_property
    def costs(self) -> np.ndarray:
        """(n,) each misfit over that which is tolerated, up to 3."""
        return np.minimum(self.misfits / self.body.tolerance, 3)

    def reversed(self) -> "Thread":
        """Return the same thread with its rows in the opposite order."""
        names = ("blobs", "poses", "misfits", "crowded", "evident")
        return replace(self, **{name: getattr(self, name)[::-1] for name in names})


class _Fit(NamedTuple):
    """One body in one blob, in pixels of the frame. The defaults are for one that is not fitted."""

    body: Body
    pose: np.ndarray
    style: np.ndarray
    misfit: float = np.inf
    in_view: bool = False
    evident: bool = True


@dataclass(eq=False)
class _Walker:
    """A thread while it is being made: its latest blob, pose and style, and the pose before."""

    body: Body
    origin: int | None
    blob: int
    pose: np.ndarray
    before: np.ndarray
    style: np.ndarray = field(default_factory=lambda: np.ones(2))
    rows: list[tuple[int, np.ndarray, float, bool, bool]] = field(default_factory=list)
    arrival: int | None = None
    last: tuple[np.ndarray, np.ndarray] | None = None
    failures: int = 0

    def thread(self, step: float) -> Thread:
        columns = map(np.array, zip(*self.rows, strict=True))
        length = self.body.length * step
        return Thread(self.body, length, self.origin, self.arrival, self.last, *columns)


@dataclass
class _Patience:
    """Spaces out searches that keep failing, so that a hopeless object costs little."""

    wait: int = 0
    left: int = 0
    strain: float = np.inf

    def is_due(self, strain: float = 0.0) -> bool:
        """Count a frame. A fit that gets clearly worse does not wait."""
        self.left -= 1
        return self.left < 0 or strain > 1.5 * self.strain

    def note(self, *, helped: bool, strain: float = np.inf) -> None:
        self.wait = self.wait // 2 if helped else min(2 * self.wait + 1, _LONGEST_WAIT)
        self.left, self.strain = self.wait, strain


class Sweeper:
    """Sweeps some episodes of one recording."""

    def __init__(
        self, sightings: Sightings, anchors: Anchors, typical: Body, wormlike: np.ndarray
    ) -> None:
        self._sightings, self._anchors, self._typical = sightings, anchors, typical
        blobs, optics = sightings.blobs, sightings.optics
        self._blobs, self._step, self._wormlike = blobs, optics.patch_step, wormlike
        self._offsets = sightings.view_offset[blobs["frame"]].astype(float)
        self._centres, self._corners = (
            blobs[name].astype(float) for name in ("centre", "patch_origin")
        )
        self._traces = blobs["trace"][:, ::2, :2]
        self._areas, self._cut_off = blobs["area"].tolist(), blobs["cut_off"].tolist()
        separable = (blobs["patch_size"] > 0) & (blobs["area"] < LARGEST_GROUP * optics.area)
        self._separable: list[bool] = separable.tolist()
        # What the first sweep found evident, the second need not fit again.
        self._evident: dict[int, _Fit] = {}

    def sweep(self, blobs: list[int], entries: list[int], onward: Links) -> list[Thread]:
        """Follow the worms of the anchors `entries`, and any others, through `blobs` in order."""
        walkers = [self._set_out(anchor, onward[anchor][0]) for anchor in entries]
        waiting: dict[int, list[_Walker]] = defaultdict(list)
        patience: dict[int, tuple[_Patience, _Patience]] = {}
        for anchor, walker in zip(entries, walkers, strict=True):
            waiting[onward[anchor][0]].append(walker)
        for blob in blobs:
            present = waiting.pop(blob, [])
            pacing, known = patience.pop(blob, None) or (_Patience(), _Patience()), len(present)
            if present or self._wormlike[blob]:
                self._advance(blob, present, *pacing)
            walkers += present[known:]
            following, alone = onward.get(blob, []), len(present) == 1
            if len(following) == 1:
                patience[following[0]] = pacing
            for walker in present if following else ():
                if walker.failures > _PATIENCE and (walker.origin is None or not alone):
                    continue
                after = self._way_on(walker, following)
                if self._anchors.body[after] < 0:
                    waiting[after].append(walker)
                else:
                    walker.arrival = after
                    walker.last = self._expected(walker, after, alone=alone), self._traces[after]
        return [walker.thread(self._step) for walker in walkers]

    def _set_out(self, anchor: int, following: int) -> _Walker:
        """Start from an anchor, at the pace of the frame that led up to it if that is known."""
        bodies = self._anchors.body
        other = (self._sightings.source if following > anchor else self._sightings.heir)[anchor]
        other = other if other >= 0 and bodies[other] == bodies[anchor] else anchor
        before = self._traces[other] + self._view_shift(other, anchor)
        body = self._anchors.bodies[bodies[anchor]]
        return _Walker(body, anchor, anchor, self._traces[anchor].astype(float), before)

    def _view_shift(self, start: int, end: int) -> np.ndarray:
        """Return what carries a point of the plate from one blob's frame into another's."""
        return self._offsets[start] - self._offsets[end]

    def _in_patch(self, poses: np.ndarray, blob: int) -> np.ndarray:
        return (poses - self._corners[blob]) / self._step

    def _expected(self, walker: _Walker, blob: int, *, alone: bool) -> np.ndarray:
        expected = foresee(walker.pose, walker.before) + self._view_shift(walker.blob, blob)
        if alone and not (self._anchors.crowded[blob] or self._anchors.crowded[walker.blob]):
            # A jolt of the camera, or time-lapse, moves the whole worm.
            foreseen = (expected - walker.pose).sum(axis=0) / len(expected)
            surprise = self._centres[blob] - self._centres[walker.blob] - foreseen
            if math.hypot(*surprise.tolist()) > self._step:
                expected += surprise
        return expected

    def _way_on(self, walker: _Walker, following: list[int]) -> int:
        """Return the blob that holds most of where the body is expected."""

        def support(blob: int) -> float:
            if not self._blobs["patch_size"][blob]:
                return 0.0
            points = self._in_patch(self._expected(walker, blob, alone=False), blob)
            return float(nearest_pixels(patch_of(self._sightings, blob), points).sum())

        return following[0] if len(following) == 1 else max(following, key=support)

    def _advance(
        self, blob: int, walkers: list[_Walker], searching: _Patience, adding: _Patience
    ) -> None:
        """Fit `walkers` to `blob`, and append others for the worms that they do not explain."""
        bodies = [walker.body for walker in walkers]
        expected = [self._expected(walker, blob, alone=len(walkers) == 1) for walker in walkers]
        fits = [_Fit(w.body, e, w.style) for w, e in zip(walkers, expected, strict=True)]
        if blob in self._evident and bodies == [self._evident[blob].body]:
            fits = [self._evident[blob]]
        elif self._could_show(blob, bodies):
            patch, found = patch_of(self._sightings, blob), None
            if walkers:
                found = self._follow(blob, patch, walkers, np.array(expected), searching)
            if self._wormlike[blob] and _has_room(found) and adding.is_due():
                found = self._populate(patch, found)
                adding.note(helped=found is not None and len(found.bodies) > len(walkers))
            fits = fits if found is None else self._fits(blob, patch, found)
        walkers += [
            _Walker(new.body, None, blob, new.pose, new.pose) for new in fits[len(bodies) :]
        ]
        for index, (walker, fit) in enumerate(zip(walkers, fits, strict=True)):
            good = fit.misfit < walker.body.tolerance
            steady = (
                good
                and index < len(bodies)
                and abs(fit.pose - expected[index]).max() < 4 * self._step
            )
            walker.before = (
                walker.pose + self._view_shift(walker.blob, blob) if steady else fit.pose
            )
            walker.blob, walker.pose, walker.style = blob, fit.pose, fit.style
            likely = walker.origin is not None or self._wormlike[blob]
            walker.failures = 0 if good and likely else walker.failures + 1
            misfit = fit.misfit if fit.in_view else np.inf
            walker.rows.append((blob, fit.pose, misfit, len(fits) > 1, fit.evident))

    def _could_show(self, blob: int, bodies: list[Body]) -> bool:
        """Say whether a fit could be believed: a heap, or part of a lone worm, is not worth one."""
        if len(bodies) == 1 and not bodies[0].slack:
            too_small = self._areas[blob] < _LEAST_AREA * bodies[0].area * self._step
            if too_small or (self._cut_off[blob] and not self._anchors.crowded[blob]):
                return False
        return self._separable[blob]

    def _follow(
        self,
        blob: int,
        patch: np.ndarray,
        walkers: list[_Walker],
        expected: np.ndarray,
        searching: _Patience,
    ) -> Arrangement:
        """Refine the `expected` poses, and search if they fit badly and could lie otherwise."""
        bodies, styles = [each.body for each in walkers], np.array([each.style for each in walkers])
        expected = self._in_patch(expected, blob)
        if len(bodies) == 1:
            trace = self._in_patch(self._traces[blob], blob)
            found = follow_alone(patch, bodies[0], expected, styles, trace)
        else:
            found = arrange(patch, bodies, expected, styles)
        strain = found.worst_strain
        if strain > 1 and not found.is_evident and searching.is_due(strain):
            followed, found = found, improve(patch, found)
            strain = found.worst_strain
            searching.note(helped=found is not followed and strain < 1.3, strain=strain)
        return found

    def _fits(self, blob: int, patch: np.ndarray, found: Arrangement) -> list[_Fit]:
        poses, evident = found.poses * self._step + self._corners[blob], found.is_evident
        each = found.bodies, poses, found.styles, found.misfits, self._in_view(blob, patch, found)
        fits = [_Fit(*own, evident) for own in zip(*each, strict=True)]
        if evident:
            self._evident[blob] = fits[0]
        return fits

    def _in_view(self, blob: int, patch: np.ndarray, found: Arrangement) -> list[bool]:
        """Say of each body whether all of it, and a little beyond its tips, can be seen."""
        poses, (body, *others) = found.poses, found.bodies
        # With nothing else known of it, a worm of the usual length is taken to be whole.
        cut_off = self._cut_off[blob] and not others
        if cut_off and not (body.slack and arc_length(poses[0]) > 0.9 * body.length):
            return [False]
        if patch.min() >= 0:
            return [True] * len(poses)
        points = np.concatenate([poses, 2 * poses[:, [0, -1]] - poses[:, [1, -2]]], axis=1)
        return [bool(seen.min() >= 0) for seen in nearest_pixels(patch, points)]

    def _populate(self, patch: np.ndarray, found: Arrangement | None) -> Arrangement | None:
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


def _has_room(found: Arrangement | None) -> bool:
    if found is None:
        return True
    # A body that straddles two worms leaves little uncovered, but fits badly.
    straddling = any(
        body.slack and misfit > body.tolerance
        for body, misfit in zip(found.bodies, found.misfits, strict=True)
    )
    return found.uncovered > (0.08 if straddling else 0.25) * found.energy
