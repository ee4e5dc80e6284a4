"""Rendering, fitting and choosing poses, against naive implementations and known poses."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from undula.posture.polyline import lengths
from undula.tracking.detection.params import DetectionParams
from undula.tracking.fitting.beam_search import find_tips
from undula.tracking.fitting.bodies import typical_body
from undula.tracking.fitting.pose_search import (
    add_body,
    fit_bodies,
    fit_single_body,
    straighten_crossings,
)
from undula.tracking.fitting.rendering import ERROR, NODES, RING_STEP, RINGS, compare
from undula.tracking.fitting.segments import _cheapest_path
from undula.tracking.orientation import separation, unoriented_separation

LENGTH, SIDE = 66.0, 90
UNKNOWN = typical_body([], DetectionParams(polarity="dark", light=150.0, length=LENGTH, width=6.0))
KNOWN = replace(UNKNOWN, misfit=0.01, slack=0.0)


def pose_of(heading, turn=0.0, wave=0.0, length=LENGTH):
    """Return a pose in the middle of the patch that turns by `turn` radians from end to end."""
    along = np.linspace(-0.5, 0.5, NODES - 1)
    angles = heading + turn * along + wave * np.sin(3 * np.pi * along)
    nodes = np.r_[0, np.cumsum(np.exp(1j * angles))] * length / (NODES - 1)
    nodes -= nodes.mean()
    return np.stack([nodes.real, nodes.imag], axis=1) + SIDE / 2


def compared(patch, poses):
    templates = np.array([KNOWN.template] * len(poses))
    return compare(patch, np.array(poses), templates, np.ones((len(poses), 2)))


def drawing(*poses):
    return compared(np.zeros((SIDE, SIDE), np.float32), poses)[2]


def test_a_rendering_is_the_template_at_the_nearest_point_of_the_midline():
    pose = pose_of(0.4, wave=0.6)
    places = np.linspace(0, NODES - 1, 721)
    fine = np.stack([np.interp(places, np.arange(NODES), axis) for axis in pose.T], axis=1)
    expected, noise = np.zeros((SIDE, SIDE)), np.random.default_rng(0).random((SIDE, SIDE), "f")
    for y in range(SIDE):
        distances = np.hypot(np.arange(SIDE)[:, None] - fine[:, 0], y - fine[:, 1])
        for x in np.flatnonzero(distances.min(axis=1) < 8):
            rings = [
                np.interp(distances[x].min() / RING_STEP, np.arange(RINGS), template[:RINGS])
                for template in KNOWN.template
            ]
            expected[y, x] = np.interp(places[distances[x].argmin()], np.arange(NODES), rings)
    sums, uncovered, drawn = compared(noise, [pose])
    np.testing.assert_allclose(drawn, expected, atol=0.03)
    assert sums[0, ERROR] + uncovered == pytest.approx(((noise - drawn) ** 2).sum(), rel=1e-4)


@pytest.mark.parametrize(
    "poses",
    [
        [pose_of(1, wave=0.7)],
        [pose_of(0, turn=6.6)],
        [pose_of(0.2, wave=0.5), pose_of(1.5, wave=-0.5)],
        [pose_of(0, wave=0.5), pose_of(0, wave=0.5) + np.array([5, 7])],
    ],
    ids=["open", "ring", "crossing", "alongside"],
)
def test_displaced_bodies_return_to_where_they_were_drawn(poses):
    start = np.array(poses) + np.array([1.2, -1.0])
    found = fit_bodies(drawing(*poses), [KNOWN] * len(poses), start, np.ones((len(poses), 2)))
    assert separation(found.poses, np.array(poses)).max() < 0.5
    assert max(found.misfits) < 0.01


@pytest.mark.parametrize(("turn", "evident"), [(1.0, True), (6.6, False)])
def test_only_an_uncoiled_body_is_unambiguous(turn, evident):
    pose = pose_of(0, turn=turn)
    assert fit_bodies(drawing(pose), [KNOWN], pose[None], np.ones((1, 2))).is_unambiguous == evident


@pytest.mark.parametrize("fraction", [1.0, 0.85])
def test_a_lone_worm_is_found_along_its_trace_even_if_it_tilts(fraction):
    pose, expected = pose_of(0.3, turn=1.5, length=fraction * LENGTH), pose_of(1.2, turn=-1.5)
    body = replace(KNOWN, misfit=0.002)
    found = fit_single_body(drawing(pose), body, expected[None], np.ones((1, 2)), pose)
    assert found.misfits[0] < body.tolerance
    assert unoriented_separation(found.poses[0], pose) < 0.05 * LENGTH


def test_the_tips_of_a_worm_are_its_ends():
    pose = pose_of(2, wave=0.6)
    tips = find_tips(drawing(pose), np.zeros((SIDE, SIDE), np.float32), 6.0, 2)
    assert unoriented_separation(tips, pose[[0, -1]]) < 2.5


def test_two_unknown_worms_are_taken_to_cross_and_not_to_kink():
    first, second = pose_of(0.0), pose_of(1.1)
    patch, half = drawing(first, second), NODES // 2
    kinked = np.array([[*first[:half], *second[half:]], [*second[:half], *first[half:]]])
    straightened = straighten_crossings(
        patch, fit_bodies(patch, [UNKNOWN] * 2, kinked, np.ones((2, 2)))
    )
    for found in straightened, add_body(patch, add_body(patch, None, UNKNOWN), UNKNOWN):
        errors = unoriented_separation(found.poses[:, None], np.array([first, second]))
        assert errors.min(axis=0).max() < 0.05 * LENGTH
        np.testing.assert_allclose(lengths(found.poses), LENGTH, rtol=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_the_cheapest_path_is_the_cheapest_of_all(seed):
    random, steps = np.random.default_rng(seed), np.arange(1 + 2 * seed)
    cost, moves = random.random((2, len(steps))), random.random((2, 2, len(steps) - 1))
    best = min(
        np.array(list(product((0, 1), repeat=len(steps)))),
        key=lambda path: cost[path, steps].sum() + moves[path[:-1], path[1:], steps[:-1]].sum(),
    )
    np.testing.assert_array_equal(_cheapest_path(cost, moves), best)
