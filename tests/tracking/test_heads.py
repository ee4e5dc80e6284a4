"""Heads by appearance, where movement misleads or says nothing."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.heads import plate_of, verdicts
from benchmarks.scoring import Rows
from tests.tracking.filming import Film, assert_found, head_fraction, images_of, plate, tracked
from undula.simulate import BACKER, PARALYSED


@pytest.mark.parametrize("pallor", [0.4, -0.4], ids=["pale head", "pale tail"])
def test_a_large_adult_that_only_backs_up_has_its_head_at_the_blunt_end(pallor):
    adult = replace(BACKER, whip=0.05, foraging_rad=0)
    recording = plate(adult, worms=1, um_per_px=3, size_px=(640, 640), fps=5, head_pallor=pallor)
    tracking = tracked(recording)
    # The tip of a pale, whip-like tail fades out of a few frames, which shortens their midlines.
    assert head_fraction(assert_found(recording, tracking, fraction=0.8)) == 1
    assert np.nanmin(tracking.tracks[0].head_confidence) > 0.9


def test_a_still_worm_with_two_ends_alike_has_an_uncertain_head():
    (image, *_) = images_of(plate(PARALYSED, worms=1, um_per_px=10, agar_texture=0))
    (track,) = tracked(Film([image])).tracks
    assert track.head_confidence[0] > 0.9
    # Turn the head's half about the middle of the body, to stand in for the tail's.
    midline = track.midline[0]
    rows, columns = np.indices(image.shape)
    x, y = np.rint(2 * midline[24]).astype(int)
    turned = image[(y - rows).clip(0, len(image) - 1), (x - columns).clip(0, image.shape[1] - 1)]
    is_front = (np.dstack([columns, rows]) - midline[24]) @ (midline[20] - midline[28]) > 0
    (track,) = tracked(Film([np.where(is_front, image, turned)])).tracks
    assert track.head_confidence[0] < 0.7


def test_heads_are_right_as_often_as_their_confidence_says():
    plates = [plate_of(kind, seed) for kind in ("still", "0.3 fps") for seed in range(2500, 2505)]
    rows = [verdicts(tracked(each).tracks, Rows.of(each.truth.tracks)) for each in plates]
    right, confidence = np.vstack(rows).T
    assert right.mean() == pytest.approx(confidence.mean(), abs=0.04)
    assert right[confidence > 0.97].mean() > 0.99
