from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.features.worms import crawler, recording, seconds
from undula.features import describe, measure, normalised_means, summarise
from undula.features.sinusoid import is_sinusoidal
from undula.model.track import Flag

NAMES = [
    f"{name}_{kind}"
    for name in ("moving_speed", "sinusoidal_amplitude")
    for kind in ("mean", "per_area")
]


def means(*tracks, fps=25):
    series = measure(recording(*tracks), fps=fps, names=NAMES)
    return list(summarise(series, fps=fps, names=NAMES).values())


def curve(angles):
    points = np.r_[0, np.cumsum(np.exp(1j * angles))]
    return np.stack([points.real, points.imag], axis=-1)


def test_sines_are_told_from_arcs_rings_and_hooks_however_they_lie():
    along = np.linspace(0, 1, 48)
    sines = [0.8 * np.sin(2 * np.pi * along / 0.65 + phase) for phase in range(6)]
    others = [
        2.5 * along,
        6 * along,
        0 * along,
        9 * np.maximum(along - 0.65, 0) + 0.2 * np.sin(20 * along),
    ]
    others += [5 * along + np.sin(14 * along)]
    for turn, sign in ((0, 1), (1, -1), (4, 1)):
        lines = np.array([curve(sign * each + turn) + 1e4 for each in (*sines, *others)])
        found = is_sinusoidal(lines)
        assert found[:6].all() and not found[[6, 7, 9, 10]].any()
    assert not is_sinusoidal(np.full((1, 49, 2), np.nan))[0]


def test_the_means_leave_out_rest_and_are_scaled_by_each_worm_s_area():
    time_s = seconds(20)
    steady = crawler(time_s)
    resting = crawler(time_s, speed=200 * np.minimum(time_s, 12) + 10 * np.maximum(time_s - 12, 0))
    speed = np.hypot(*np.diff(steady.centroid, axis=0).T).mean() * 25
    width = np.mean([min(cv2.minAreaRect(line)[1]) for line in steady.midline])
    expected = [speed, speed / 50_000, width, width / 50_000]
    assert means(steady) == pytest.approx(expected, rel=0.01)
    assert means(resting) == pytest.approx(expected, rel=0.02)
    assert means(steady, crawler(time_s, id=1, length=2000))[1] == pytest.approx(
        (speed / 50_000 + speed / 200_000) / 2, rel=0.01
    )
    assert np.isnan([*means(crawler(time_s, speed=10)), *means(steady, fps=None)]).all()
    assert [describe(name).unit for name in NAMES] == ["um/s", "1/um/s", "um", "1/um"]


def test_without_a_scale_the_threshold_is_in_body_lengths():
    fast, slow = (crawler(seconds(8), length=100, speed=each, unit="px") for each in (20, 2))
    assert means(fast)[0] == pytest.approx(17.6, rel=0.03) and np.isnan(means(slow)[0])


def test_a_moving_stage_gives_neither():
    track = crawler(seconds(4))
    flags = np.where(abs(track.frame - 50) < 2, Flag.STAGE_MOVING, 0).astype(np.uint16)
    (series,) = measure(recording(replace(track, flags=flags)), fps=25, names=NAMES)
    for name in ("moving_speed", "sinusoidal_amplitude"):
        assert np.isnan(series.columns[name][45:55]).tolist() == (flags[45:55] > 0).tolist()


def test_normalised_means():
    found = normalised_means([1, 8, 3, np.nan, 2, np.nan], list("abaaac"))
    assert (found.groups, found.count.tolist()) == (["a", "b", "c"], [3, 1, 0])
    np.testing.assert_allclose(found.normalised_mean, [0.25, 1, np.nan])
    np.testing.assert_allclose(found.normalised_sem, [3**-0.5 / 8, np.nan, np.nan])
