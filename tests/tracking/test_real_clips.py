"""The accuracy that Undula promises on the small real recordings."""

import pytest

from benchmarks import accuracy_real as real
from tests.tracking.filming import tracked
from undula.io import open_frames

pytestmark = pytest.mark.usefixtures("data")


def test_crawl_matches_its_reference():
    scores = real.against_midlines("crawl")
    assert scores["matched"] >= 0.97
    assert scores["head right"] >= 0.995


@pytest.mark.parametrize("name", ["crawl", "darkfield"])
def test_coils_are_followed_without_a_jump(name):
    scores = real.through_coils(name)
    assert scores["within 10 % of the median length"] >= 0.98
    assert scores["overlap when coiled"] > scores["overlap when plain"] - 0.1
    assert scores["largest step in a coil, in lengths"] < 0.1
    assert scores["flips"] == 0


def test_omega_keeps_one_head_through_the_turn():
    assert real.against_bends()["within 0.35 rad"] >= 0.95


@pytest.mark.parametrize(("name", "fraction"), [("bbbc010", 0.92), ("translucent", 0.65)])
def test_overlapping_worms_in_single_images(name, fraction):
    scores = real.against_masks(name)
    assert scores["matched"] >= fraction
    assert scores["midlines that match"] >= fraction


def test_an_adult_among_deep_tracks_has_one_track():
    (track,) = real.tracked("deep_tracks").tracks
    assert track.has_midline.sum() >= 0.9 * 199


def test_a_swimmer_at_the_wall_of_its_well_keeps_one_track(data):
    for path in (data / "video" / "round_well").iterdir():
        assert len(tracked(open_frames(path)).tracks) == 1
