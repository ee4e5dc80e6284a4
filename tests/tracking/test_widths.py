"""Sizes do not depend on magnification or focus."""

import numpy as np
import pytest

from benchmarks import films
from tests.tracking.filming import images_of, plate, tracked
from undula.features import measure, summarise
from undula.posture.polyline import lengths

SIZES = ["width_midbody_50th", "area_50th", "blob_area_50th"]


def sizes(tracking, um_per_px):
    series = measure(tracking.on_plate(um_per_px), fps=10, names=SIZES)
    return summarise(series, fps=10, names=SIZES)


@pytest.mark.parametrize("polarity", ["dark", "bright"])
@pytest.mark.parametrize(("um_per_px", "blur_px"), [(6, 0.7), (12, 0.5), (12, 1.8), (24, 0.7)])
def test_width_and_area_are_the_true_ones(um_per_px, blur_px, polarity):
    size_px = (3840 // um_per_px, 2880 // um_per_px)
    recording = plate(um_per_px=um_per_px, blur_px=blur_px, size_px=size_px, polarity=polarity)
    truth = sizes(recording.truth, um_per_px)
    assert sizes(tracked(recording), um_per_px) == pytest.approx(truth, rel=0.07)


def test_a_worm_out_of_focus_is_as_wide_as_the_same_worm_in_focus():
    recording = plate(worms=1, vignetting=0, uneven_light=0)
    sharp = films.Film.of(images_of(recording), 10, recording.truth, 10)
    blurred = films.blurred(sharp, 2)
    both = [np.hstack([sharp.image(index), blurred.image(index)]) for index in range(30)]
    one, other = tracked(films.Film.of(both, 10, recording.truth, 10)).tracks
    assert np.median(one.width[:, 24]) == pytest.approx(np.median(other.width[:, 24]), rel=0.04)


def test_a_width_that_is_lost_in_the_blur_is_empty():
    tracking = tracked(plate(um_per_px=55, size_px=(160, 120)))
    assert all(track.has_midline.any() for track in tracking.tracks)
    assert np.isnan(list(sizes(tracking, 55).values())).all()
    assert "too thin or too blurred" in tracking.notes[-1]


@pytest.mark.parametrize("percent", [2, 3])
def test_blur_does_not_shorten_a_worm(percent):
    recording = plate(worms=1, um_per_px=12)
    sharp = films.Film.of(images_of(recording), 10, recording.truth, 10)
    one, other = (
        tracked(simulation).tracks[0] for simulation in (sharp, films.blurred(sharp, percent))
    )
    length = np.nanmedian(lengths(one.midline))
    assert np.nanmedian(lengths(other.midline)) == pytest.approx(length, rel=0.02)
    steps = np.linalg.norm(np.diff(other.midline[other.has_midline], axis=1), axis=2)
    assert steps.std(axis=1).max() < 0.02 * steps.mean()
