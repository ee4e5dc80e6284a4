import numpy as np
import pytest

from undula.posture.polyline import arc_length, lengths, resample


@pytest.mark.parametrize(("points", "count"), [(2, 49), (7, 2), (49, 49), (200, 49)])
def test_resampling_matches_a_naive_version(points, count):
    curves = np.random.default_rng(points).normal(size=(2, 3, points, 3))
    ours = resample(curves, count)
    for index in np.ndindex(2, 3):
        curve = curves[index]
        along = np.append(0, np.linalg.norm(np.diff(curve[:, :2], axis=0), axis=1).cumsum())
        twin = [np.interp(np.linspace(0, along[-1], count), along, column) for column in curve.T]
        assert ours[index] == pytest.approx(np.transpose(twin))
        assert lengths(curves[..., :2])[index] == pytest.approx(along[-1])
        assert arc_length(curve) == pytest.approx(along[-1])


def test_repeated_points_do_no_harm():
    curve = np.array([[0.0, 0], [0, 0], [2, 0], [2, 0], [4, 0], [4, 0]])
    assert resample(curve, 5)[:, 0] == pytest.approx([0, 1, 2, 3, 4])
    assert (resample(np.ones((4, 2)), 3) == 1).all()


def test_a_missing_curve_stays_missing():
    assert np.isnan(resample(np.full((49, 2), np.nan), 49)).all()
