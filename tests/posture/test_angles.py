import numpy as np
import pytest

from undula.posture.angles import bend_angles, curvature, tangent_angles


def arc(radius, turn_rad):
    angle = np.linspace(0, turn_rad, 49)
    return radius * np.stack([np.cos(angle), np.sin(angle)], axis=-1)


@pytest.fixture
def wiggles():
    angles = np.random.default_rng(0).normal(0, 0.5, (20, 49)).cumsum(axis=1)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).cumsum(axis=1)


def test_tangent_angles_match_a_naive_version(wiggles):
    for ours, midline in zip(tangent_angles(wiggles), wiggles, strict=True):
        twin = np.unwrap([np.arctan2(*step) for step in np.diff(midline, axis=0)])
        assert ours == pytest.approx(twin - twin.mean())


def test_curvature_matches_a_naive_version(wiggles):
    for ours, p in zip(curvature(wiggles), wiggles, strict=True):
        assert np.isnan(ours[[0, 3, 45, 48]]).all()
        for i in range(4, 45):
            (x1, y1), (x2, y2) = (p[i + 2] - p[i - 2]) / 4, (p[i + 4] - 2 * p[i] + p[i - 4]) / 16
            assert ours[i] == pytest.approx((x1 * y2 - y1 * x2) / np.hypot(x1, y1) ** 3)


@pytest.mark.parametrize("turn_rad", [2.0, -7.0])
def test_an_arc(turn_rad):
    assert curvature(arc(50, turn_rad))[4:45] == pytest.approx(np.sign(turn_rad) / 50)
    assert bend_angles(arc(50, turn_rad), arm=8, step=4) == pytest.approx([turn_rad / 6] * 9)


def test_missing_and_collapsed_midlines_give_nan():
    assert np.isnan(tangent_angles(np.full((2, 49, 2), np.nan))).all()
    assert np.isnan(curvature(np.zeros((49, 2)))).all()
