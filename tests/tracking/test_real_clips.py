"""The accuracy that Undula promises on the small real recordings."""

import cv2
import numpy as np
import pytest

from benchmarks import accuracy_real as real
from tests.tracking.filming import tracked
from undula.io import open_frames
from undula.posture.body import outline_of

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


def test_worms_in_still_pictures_of_wells(data):
    folder, best = data / "stills" / "bbbc010", []
    for well in ("A01", "B09", "C19", "E04"):
        masks = [cv2.imread(str(path), 0) > 0 for path in folder.glob(f"masks/{well}_*")]
        tracks = tracked(open_frames(folder / f"{well}.tif")).tracks
        bodies = [
            real.body_mask(outline_of(track)[0], masks[0].shape)
            for track in tracks
            if track.has_midline[0]
        ]
        best += [max((real.overlap(mask, body) for body in bodies), default=0) for mask in masks]
    assert np.mean(np.array(best) >= 0.5) >= 0.8
