"""Separate crossing and touching worms in a single image, from the network's maps.

Randomised ridge following proposes many midlines, which are also cut at each possible tip. An
integer program then chooses the best set. This is too slow for every frame of a video.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import cv2
import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.signal import find_peaks
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from undula.model.track import POINTS
from undula.posture.angles import as_complex, bend_angles
from undula.posture.polyline import resample
from undula.tracking.detection.blobs import ramp
from undula.tracking.detection.network import BODY_LEVEL, Maps
from undula.tracking.detection.ridges import NetworkWorms, follow_ridges, measured, to_edge, walk
from undula.tracking.numerics import nearest_pixels, weighted_median

_WALKS, _MAX_CUTS = 12, 4
# Costs, in body widths of explained midline: per worm, per end without a tip, for a length that is
# 25 % off, per kink, and per width of overlap between two worms.
_WORM, _NO_TIP, _ODD_LENGTH, _KINK, _SHARED = 1.0, 1.0, 0.8, 1.0, 0.3
# Limits on one integer program. A limit on its time would make the result depend on the machine.
_MAX_LINES, _MAX_NODES = 12_000, 200


def separate_worms(maps: Maps) -> NetworkWorms:
    """Return the worms of `maps`, each from one tip to the other."""
    first = follow_ridges(maps)
    if not first.confidence.any():
        return first
    lines = np.array([part for line in _walks(maps, first) for part in _parts(line, maps)])
    # This also sorts the lines from left to right.
    _, distinct = np.unique(_rough_keys(lines), axis=0, return_index=True)
    offered = measured(lines[distinct], maps)
    covers, worth = _coverage(offered, first, maps)
    slenderness = weighted_median(first.length / first.width, first.confidence)
    cost = _cost(offered, slenderness, maps) + _SHARED * (covers @ worth)
    return offered.only(_best_cover(covers, (1 + _SHARED) * worth, cost))


def _walks(maps: Maps, first: NetworkWorms) -> Iterator[np.ndarray]:
    random, (rows, columns) = np.random.default_rng(0), maps.centre.shape
    points = np.rint(first.midline.reshape(-1, 2)).astype(int).clip(0, (columns - 1, rows - 1))
    starts = points @ (1, columns)
    yield from first.midline
    for _ in range(_WALKS):
        field = random.uniform(0.5, 1.5, (rows // 6 + 1, columns // 6 + 1)).astype(np.float32)
        centre = maps.centre * cv2.resize(field, (columns, rows))
        yield from walk(maps._replace(centre=centre), random.permutation(starts))


def _parts(line: np.ndarray, maps: Maps) -> Iterator[np.ndarray]:
    """Yield a line, and its sections between the points at which a worm may end."""
    fine = resample(line, 2 * POINTS)
    tip = nearest_pixels(maps.tip, (fine - 0.5) / 2)
    signs = ramp(tip, 0.02, 0.3) + ramp(_turns(fine, 3), 0.4, 1.2)
    peaks = find_peaks(signs, height=0.1, distance=5)[0]
    cuts = np.sort(peaks[np.argsort(-signs[peaks])[:_MAX_CUTS]])
    for start, stop in combinations([0, *cuts, len(fine) - 1], 2):
        if stop - start > len(fine) / 5:
            yield resample(fine[start : stop + 1], POINTS)


def _turns(lines: np.ndarray, reach: int) -> np.ndarray:
    """Return the angle at each point between the chords to `reach` points before and after it."""
    turns = abs(bend_angles(lines, arm=reach, step=1))
    return np.pad(turns, [(0, 0)] * (turns.ndim - 1) + [(reach, reach)])


def _rough_keys(lines: np.ndarray) -> np.ndarray:
    """Return rounded coordinates that are equal for near duplicates, in either direction."""
    early, late = lines[:, [0, 12, 24]], lines[:, [-1, -13, -25]]
    return np.rint(np.hstack([early + late, abs(early - late)]) / 5).reshape(len(lines), -1)


def _coverage(
    offered: NetworkWorms, first: NetworkWorms, maps: Maps
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return which points of the `first` midlines each line covers, and each point's value."""
    points = first.midline[:, 1::2]
    support = ramp(nearest_pixels(maps.body, points) / BODY_LEVEL, 0.15, 0.6)
    worth = support * (first.length / first.width / points.shape[1])[:, None]
    wanted = KDTree(_with_directions(first)[:, 1::2].reshape(-1, 4))
    reach = np.maximum(0.6 * offered.width, offered.length / POINTS).repeat(POINTS)
    near = wanted.query_ball_point(_with_directions(offered).reshape(-1, 4), reach)
    lines = np.arange(len(near)).repeat([len(each) for each in near]) // POINTS
    covers = sparse.csr_array(
        (np.ones(len(lines)), (lines, np.concatenate(near))), (len(offered.width), worth.size)
    )
    return covers.sign(), worth.ravel()


def _with_directions(worms: NetworkWorms) -> np.ndarray:
    """Return points with their direction as two more coordinates, to separate crossing worms."""
    heading = np.angle(np.gradient(as_complex(worms.midline), axis=1))
    doubled = 2 * np.exp(2j * heading)  # It is the same from either end.
    return np.dstack([worms.midline, doubled.real, doubled.imag])


def _cost(offered: NetworkWorms, usual_slenderness: float, maps: Maps) -> np.ndarray:
    lines, slenderness = offered.midline, offered.length / offered.width
    ends = lines[:, [0, -1]]
    is_cut = to_edge(ends, maps) < offered.width[:, None]
    tips = ramp(nearest_pixels(maps.tip, (ends - 0.5) / 2), 0.02, 0.35)
    odd = np.log(slenderness / usual_slenderness) / 0.25
    odd = np.where(is_cut.any(axis=1), np.maximum(odd, 0), odd)
    unseen = ramp(nearest_pixels(maps.centre, lines[:, 2:-2]), 0.3, 0.05).mean(axis=1)
    # The turn over a length of two widths. No body exceeds about a right angle.
    sharpest = _turns(lines, 3).max(axis=1) * np.minimum(16 / slenderness, 1)
    return (
        _WORM
        + _NO_TIP * (1 - np.maximum(tips, is_cut)).sum(axis=1)
        + _ODD_LENGTH * odd**2 / (1 + np.maximum(-odd, 0) / 2)
        + _KINK * (np.maximum(sharpest - 0.5, 0) / 0.5) ** 2
        + unseen * slenderness
    )


def _best_cover(covers: sparse.csr_array, worth: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return the lines for which the value of all covered points most exceeds their cost.

    A clump with too many lines is solved in overlapping strips, so lines must be sorted by x.
    """
    useful = np.flatnonzero(covers @ worth > cost)
    covers, worth, cost = covers[useful], worth.copy(), cost[useful]
    # Lines that are not joined by shared points can be chosen separately.
    graph = sparse.bmat([[None, covers], [covers.T, None]])
    groups = connected_components(graph, directed=False)[1][: len(useful)]
    chosen = [np.empty(0, int)]
    for group in np.unique(groups):
        lines = np.flatnonzero(groups == group)
        while len(lines):
            strip = lines[:_MAX_LINES]
            best = _solve(covers[strip], worth, cost[strip])
            # The second half of a strip is decided with the next, which has its neighbours.
            decided = len(strip) if len(strip) == len(lines) else len(strip) // 2
            chosen.append(strip[best[best < decided]])
            worth[covers[chosen[-1]].indices] = 0
            lines = lines[decided:]
    return useful[np.concatenate(chosen)]


def _solve(covers: sparse.csr_array, worth: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return the best lines by one integer program."""
    points = np.unique(covers.indices)
    # Points that the same lines cover need only one variable.
    is_covered = covers[:, points].astype(bool).toarray()
    packed = np.packbits(is_covered, axis=0)
    _, distinct, kinds = np.unique(packed, axis=1, return_index=True, return_inverse=True)
    table = covers[:, points[distinct]]
    solve = partial(
        milp,
        np.append(cost, -np.bincount(kinds.ravel(), worth[points])),
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(sparse.hstack([table.T, -sparse.eye(len(distinct))]), 0),
    )
    is_line = np.arange(sum(table.shape)) < len(cost)
    fractions = solve(
        integrality=is_line, options={"node_limit": _MAX_NODES, "mip_rel_gap": 0.005}
    ).x
    if (
        fractions is None
    ):  # It found no solution within its limit, so fractions of lines are rounded.
        fractions = solve().x
    return np.flatnonzero(fractions[is_line] > 0.5)
