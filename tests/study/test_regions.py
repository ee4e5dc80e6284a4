from dataclasses import replace

import numpy as np
import pytest

from undula import features
from undula.model.errors import UndulaError
from undula.simulate import simulate
from undula.study.regions import regions_on_plate


@pytest.fixture(scope="module")
def truth():
    return simulate(duration_s=6, seed=3).truth


def around_the_start(truth):
    x, y = truth.tracks[0].centroid[0].tolist()
    return [{"name": "start", "shape": "circle", "numbers": [x, y, 20]}]


def inside(tracking, shapes, um_per_px):
    regions = regions_on_plate(tracking, shapes, um_per_px)
    (series,) = features.measure(
        tracking.on_plate(um_per_px), fps=25, names=["region_start_fraction"], regions=regions
    )
    return series.columns["in_region_start"]


def test_a_region_stays_on_the_plate_whatever_the_scale_unit_or_camera(truth):
    (track,), shapes = truth.tracks, around_the_start(truth)
    expected = np.linalg.norm(track.centroid - track.centroid[0], axis=1) < 20
    assert 0 < expected.mean() < 1
    drift = track.centroid - track.centroid[0]
    held = replace(track, centroid=track.centroid - drift, midline=track.midline - drift[:, None])
    followed = replace(truth, tracks=[held], view_offset=drift + np.float32(500))
    for tracking, scale in [(truth, None), (truth, 12), (truth.on_plate(12), 12), (followed, 12)]:
        assert np.count_nonzero(inside(tracking, shapes, scale) != expected) <= 2


def test_pixels_are_never_taken_for_micrometres(truth):
    with pytest.raises(UndulaError, match="`um_per_px`"):
        regions_on_plate(truth.on_plate(12), around_the_start(truth), None)
