"""Choose between the poses of the forward and backward passes, and keep identities in contacts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undula.model.runs import true_runs
from undula.tracking.fitting.bodies import Body
from undula.tracking.fitting.passes import Hypothesis
from undula.tracking.fitting.rendering import NODES
from undula.tracking.numerics import middle
from undula.tracking.orientation import unoriented_separation

SAME = 0.03
"""Poses that are closer than this, in body lengths, are the same."""

# Distances between poses, in body lengths: the limit for the same worm, and for one frame's move.
_NEAR, _JUMP = 0.12, 0.04

_Route = tuple[int, int]
_Occupied = dict[int, list[np.ndarray]]


@dataclass(frozen=True, eq=False)
class Segment:
    """One animal's accepted poses in successive coiled or touching blobs.

    Attributes
    ----------
    after, before
        The anchors that it follows and precedes, if those are certainly the same animal.
    poses, misfits
        (n, `NODES`, 2) and (n,); NaN where no pose was accepted.
    crowded
        (n,) whether another body was fitted to the same blob.
    """

    after: int | None
    before: int | None
    blobs: np.ndarray
    poses: np.ndarray
    misfits: np.ndarray
    body: Body
    crowded: np.ndarray


def choose(blobs: np.ndarray, hypotheses: list[Hypothesis]) -> tuple[np.ndarray, np.ndarray]:
    """Return the best smooth sequence of poses from the `hypotheses`, and their misfits.

    `blobs` are in ascending order, each in at most two hypotheses. Rejected poses are NaN.
    """
    count = len(blobs)
    if len(hypotheses) == 1 and len(hypotheses[0].blobs) == count:
        return _accepted(hypotheses[0].poses, hypotheses[0].misfits, hypotheses[0].costs >= 1)
    poses, misfits = np.full((2, count, NODES, 2), np.nan), np.full((2, count), np.inf)
    cost = np.full((2, count), 3.0)
    for hypothesis in hypotheses:
        rows = np.minimum(blobs.searchsorted(hypothesis.blobs), count - 1)
        own = blobs[rows] == hypothesis.blobs
        slot = int(np.isfinite(misfits[0, rows[own]]).any()), rows[own]
        poses[slot], misfits[slot] = hypothesis.poses[own], hypothesis.misfits[own]
        cost[slot] = hypothesis.costs[own]
    lanes, rows, uncertain = np.zeros(count, int), np.arange(count), np.zeros(count, bool)
    if np.isfinite(misfits[1]).any():
        same = SAME * hypotheses[0].length
        jumps = unoriented_separation(poses[:, None, :-1], poses[None, :, 1:]) / same
        lanes = _cheapest_path(cost, np.where(np.isnan(jumps), 1, np.minimum(jumps, 4)) ** 2 * 0.1)
        # Where another pose explains the image as well, neither is known to be right.
        rivalled = (unoriented_separation(poses[0], poses[1]) > 1.5 * same) & (cost.max(axis=0) < 1)
        for start, stop in true_runs(rivalled) if rivalled.any() else ():
            span = rows[start:stop]
            uncertain[span] = (
                cost[1 - lanes[span], span].sum() < 1.08 * cost[lanes[span], span].sum()
            )
    return _accepted(poses[lanes, rows], misfits[lanes, rows], uncertain | (cost[lanes, rows] >= 1))


def _accepted(
    poses: np.ndarray, misfits: np.ndarray, uncertain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return np.where(uncertain[:, None, None], np.nan, poses), np.where(uncertain, np.nan, misfits)


def _cheapest_path(cost: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return the Viterbi path over two states, given `cost` (2, n) and `moves` (2, 2, n - 1)."""
    first, second = cost[:, 0].tolist()
    choices = []
    for (stay, cross, back, keep), (a, b) in zip(
        moves.reshape(4, -1).T.tolist(), cost[:, 1:].T.tolist(), strict=True
    ):
        choices.append((int(second + back < first + stay), int(second + keep < first + cross)))
        first, second = a + min(first + stay, second + back), b + min(first + cross, second + keep)
    path = [int(second < first)]
    for choice in reversed(choices):
        path.append(choice[path[-1]])
    return np.array(path[::-1])


def resolve_contact(forwards: list[Hypothesis], backwards: list[Hypothesis]) -> Iterator[Segment]:
    """Match the worms that enter a contact to those that leave it, and yield their segments.

    Segments from anchor to anchor come first, and then the good parts of the other hypotheses.
    """
    occupied: _Occupied = defaultdict(list)
    joined = set()
    for route, hypotheses in _clear_routes(forwards, backwards):
        best = min(hypotheses, key=_cost)
        poses, misfits = choose(best.blobs, hypotheses)
        _occupy(occupied, best.blobs, np.where(np.isnan(poses), best.poses, poses))
        joined |= set(enumerate(route))
        yield Segment(*route, best.blobs, poses, misfits, best.body, best.crowded)

    passes = forwards, backwards
    loose = [
        (hypothesis, end) for end, hypotheses in enumerate(passes) for hypothesis in hypotheses
    ]
    for hypothesis, end in sorted(loose, key=lambda pair: (pair[0].origin is None, _cost(pair[0]))):
        if (end, hypothesis.origin) not in joined:
            yield from _unmatched_segments(hypothesis, end, passes[end], occupied)


def _clear_routes(
    forwards: list[Hypothesis], backwards: list[Hypothesis]
) -> Iterator[tuple[_Route, list[Hypothesis]]]:
    """Yield the pairs of anchors that a good hypothesis joins, unless another is about as good."""
    claims = [(hypothesis.origin, hypothesis.arrival, hypothesis) for hypothesis in forwards]
    claims += [(hypothesis.arrival, hypothesis.origin, hypothesis) for hypothesis in backwards]
    by_route: dict[_Route, list[Hypothesis]] = defaultdict(list)
    for after, before, hypothesis in claims:
        if after is not None and before is not None and hypothesis.miss < _NEAR:
            by_route[after, before].append(hypothesis)
    route_costs = {route: _route_cost(hypotheses) for route, hypotheses in by_route.items()}
    by_anchor = defaultdict(list)
    for route in route_costs:
        for anchor in enumerate(route):
            by_anchor[anchor].append(route)
    for route, hypotheses in by_route.items():
        rivals = {other for anchor in enumerate(route) for other in by_anchor[anchor]} - {route}
        if route_costs[route] < min([1.0, *(0.85 * route_costs[other] for other in rivals)]):
            yield route, hypotheses


def _cost(hypothesis: Hypothesis) -> float:
    return float(hypothesis.costs.sum()) / len(hypothesis.costs)


def _route_cost(hypotheses: list[Hypothesis]) -> float:
    """Return the lowest cost of a route's good hypotheses, reduced if both passes agree."""
    agreed = len(hypotheses) == 2 and np.array_equal(hypotheses[0].blobs, hypotheses[1].blobs)
    costs = [
        _cost(hypothesis)
        for hypothesis in hypotheses
        if _is_good(hypothesis, leeway=2 if agreed else 1)
    ]
    return min(costs, default=np.inf) / (1.5 if agreed else 1)


def _is_good(hypothesis: Hypothesis, *, leeway: float) -> bool:
    """Return whether a hypothesis fits in nearly all frames, and without a jump."""
    jumps = np.append(hypothesis.jumps, 0)
    fitted = np.count_nonzero(hypothesis.costs >= 1) < 0.1 * leeway**2 * len(hypothesis.costs)
    return bool(fitted and jumps.max() < leeway * _JUMP + 3 * middle(jumps))


def _occupy(occupied: _Occupied, blobs: np.ndarray, poses: np.ndarray) -> None:
    for blob, pose in zip(blobs.tolist(), poses, strict=True):
        occupied[blob].append(pose)


def _unmatched_segments(
    hypothesis: Hypothesis, end: int, others_of_pass: list[Hypothesis], occupied: _Occupied
) -> Iterator[Segment]:
    """Yield the runs of a hypothesis that fit well and that no other segment has taken.

    Only the first run keeps the identity of the starting anchor, and only until the worm could have
    been confused with another.
    """
    good = hypothesis.costs < 1
    pairs = [
        (row, pose) for row, blob in enumerate(hypothesis.blobs.tolist()) for pose in occupied[blob]
    ]
    if pairs:
        rows, others = map(np.array, zip(*pairs, strict=True))
        good[
            rows[
                unoriented_separation(hypothesis.poses[rows], others)
                <= 0.6 * _NEAR * hypothesis.length
            ]
        ] = False
    if not good.any():
        return
    breaks = np.ones(len(good) + 1, bool)
    breaks[1:-1] = (hypothesis.jumps > _NEAR) | (good[1:] != good[:-1])
    if hypothesis.origin is not None and hypothesis.arrival is not None:
        breaks[_closest_encounter(hypothesis, others_of_pass)] = True
    for start, stop in pairwise(np.flatnonzero(breaks).tolist()):
        if good[start]:
            run = slice(start, stop)
            _occupy(occupied, hypothesis.blobs[run], hypothesis.poses[run])
            yield Segment(
                hypothesis.origin if end == 0 and start == 0 else None,
                hypothesis.origin if end == 1 and stop == len(good) else None,
                hypothesis.blobs[run],
                hypothesis.poses[run],
                hypothesis.misfits[run],
                hypothesis.body,
                hypothesis.crowded[run],
            )


def _closest_encounter(hypothesis: Hypothesis, others_of_pass: list[Hypothesis]) -> int:
    """Return the row at which the pose was closest to that of another hypothesis."""
    nearest, first, last = (
        np.full(len(hypothesis.blobs), np.inf),
        hypothesis.blobs[0],
        hypothesis.blobs[-1],
    )
    for other in others_of_pass:
        if other is not hypothesis and other.blobs[0] <= last and other.blobs[-1] >= first:
            theirs = np.minimum(other.blobs.searchsorted(hypothesis.blobs), len(other.blobs) - 1)
            own = other.blobs[theirs] == hypothesis.blobs
            if own.any():
                gaps = unoriented_separation(hypothesis.poses[own], other.poses[theirs[own]])
                nearest[own] = np.minimum(nearest[own], gaps)
    return int(nearest.argmin())
