from itertools import combinations

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from undula.posture.hull import convex_hull, smallest_rectangle


@pytest.mark.parametrize("count", [3, 4, 10, 49, 120])
@pytest.mark.parametrize("on_pixels", [False, True])
def test_hull_and_rectangle_match_naive_versions(count, on_pixels):
    points = np.random.default_rng(count).normal(0, 5, (count, 2)).cumsum(axis=0)
    points = points.round() if on_pixels else points
    hull = convex_hull(points)
    assert sorted(map(tuple, hull)) == sorted(map(tuple, points[ConvexHull(points).vertices]))
    plane = points @ [1, 1j]
    turned = [plane * abs(a - b) / (a - b) for a, b in combinations(set(plane), 2)]
    least = min(np.ptp(z.real) * np.ptp(z.imag) for z in turned)
    longer, shorter = smallest_rectangle(hull)
    assert longer >= shorter
    assert longer * shorter == pytest.approx(least)


def test_a_line_and_a_point():
    line = np.outer(np.arange(49.0), [3, 4])
    assert smallest_rectangle(convex_hull(line)) == pytest.approx((240, 0))
    assert smallest_rectangle(convex_hull(np.ones((49, 2)))) == (0, 0)
