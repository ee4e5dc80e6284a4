import cv2
import numpy as np
import pytest

from tests.features.worms import crawler, recording, seconds, without_midlines
from undula.features import measure, summarise
from undula.features.regions import locate
from undula.model.errors import UndulaError
from undula.model.tracking import Region


def square(x, half=1000):
    return np.array([x, 0]) + half * np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])


def test_locate_agrees_with_opencv():
    random = np.random.default_rng(0)
    star = random.uniform(1, 5, 30) * np.exp(2j * np.pi * np.arange(30) / 30)
    points = random.uniform(-5, 5, 500) + 1j * random.uniform(-5, 5, 500)
    nearest, inside = locate(points, star)
    contour = np.float32([star.real, star.imag]).T.copy()
    assert inside.tolist() == [
        cv2.pointPolygonTest(contour, (p.real, p.imag), 0) > 0 for p in points
    ]
    assert np.array_equal(nearest, np.abs(points[:, None] - star).argmin(axis=1))


def test_a_drawn_lawn_has_all_its_sides():
    """The worm leaves through the side between the last corner and the first."""
    worm = crawler(seconds(30), sway=0.0, speed=-200.0)
    columns = measure(recording(worm, lawn=square(0, 3000)), fps=25)[0].columns
    assert columns["dist_from_food_edge"] == pytest.approx(3000 - 200 * seconds(30), abs=15)
    assert columns["orientation_food_edge"][100:] == pytest.approx(-np.pi / 2, abs=1e-3)
    assert columns["food_region"][[50, 375, 700]].tolist() == [1, 0, -1]


def test_time_in_regions_and_the_chemotaxis_index():
    places = [5000, 5000, 9000, -5000, 0]
    worms = [crawler(seconds(2), id=i, speed=0.0, start=(x, 0)) for i, x in enumerate(places)]
    worms[0] = without_midlines(worms[0])
    regions = [
        Region("Test", square(5000)),
        Region("test ", square(9000)),
        Region("control", square(-5000)),
        Region("start", square(0, 6000)),
    ]
    values = summarise(measure(recording(*worms), fps=25, regions=regions), fps=25)
    fractions = [values[f"region_{name}_fraction"] for name in ("test", "control", "start")]
    assert fractions == pytest.approx([0.6, 0.2, 0.8])
    assert values["chemotaxis_index"] == pytest.approx(0.4)
    one_sided = measure(recording(*worms), fps=25, regions=regions[:1])
    assert np.isnan(summarise(one_sided, fps=25)["chemotaxis_index"])


def test_an_outline_that_is_no_polygon_is_refused():
    with pytest.raises(UndulaError, match="'spot' is not a polygon"):
        measure(recording(), fps=25, regions=[Region("spot", square(0)[:2])])
