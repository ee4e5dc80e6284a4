"""Counts, identities and heads when frames are far apart."""

from dataclasses import replace

import numpy as np
import pytest

from tests.tracking.filming import CRAWLER, assert_found, head_fraction, plate, tracked
from undula.simulate import PARALYSED, SWIMMER, WILD_TYPE
from undula.tracking.gaps import ASSUMED_FPS, true_times
from undula.tracking.orientation import separation, sliding_separation


@pytest.mark.parametrize(
    ("strain", "fps"),
    [(SWIMMER, 3), (SWIMMER, 2.5), (WILD_TYPE, 1), (WILD_TYPE, 0.5), (WILD_TYPE, 0.3)],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_a_wave_that_seems_to_run_backwards_turns_no_head(strain, fps):
    recording = plate(strain, worms=3, fps=fps, duration_s=25 / fps, size_px=(480, 360))
    assert head_fraction(assert_found(recording, tracked(recording), fraction=0.8)) > 0.97


def test_time_lapse_keeps_the_fast_worms_and_mixes_no_two():
    recording = plate(
        [CRAWLER, PARALYSED, CRAWLER], worms=6, fps=0.1, duration_s=120, size_px=(640, 480)
    )
    comparison = assert_found(recording, tracked(recording))
    ours = comparison.ours.track[comparison.found.row[comparison.right]]
    pairs = set(zip(ours, comparison.truth.track[comparison.right], strict=True))
    assert len(pairs) == len(set(ours))
    # The two still worms are known throughout.
    assert np.sum(np.bincount(ours) > 9) >= 2


def test_the_only_worm_keeps_its_track_however_far_it_gets():
    recording = plate(replace(CRAWLER, wander=1), worms=1, fps=0.15, duration_s=80)
    tracking = tracked(recording)
    assert_found(recording, tracking)
    assert len(tracking.tracks) == 1


def test_true_times_keep_a_pause_and_take_the_stated_rate():
    stamps = np.array([0, 0.1, 0.2, 0.3, 5.3, 5.4])
    np.testing.assert_allclose(true_times(stamps, 2), [0, 0.5, 1, 1.5, 26.5, 27])
    np.testing.assert_allclose(true_times(np.full(3, np.nan), 2), [0, 0.5, 1])
    np.testing.assert_allclose(true_times(np.full(3, np.nan), None), np.arange(3) / ASSUMED_FPS)


def test_a_body_that_slid_along_its_path_matches_only_the_right_way_round():
    along = np.arange(40.0)
    path = np.column_stack([along, 3 * np.sin(along / 3)])[None]
    before, after = path[:, :25], path[:, 15:]
    assert separation(before, after) > 10
    assert sliding_separation(before, after) == sliding_separation(after, before) == 0
    assert sliding_separation(before, after[:, ::-1]) > 3
