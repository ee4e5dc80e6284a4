import numpy as np
import pytest

from undula.analyses.embed.clips import CLIP, FORWARD, HAS_POSITION, SIDEWAYS, TURN, steps_of
from undula.analyses.embed.crops import CROP
from undula.analyses.embed.presets import COMPACT, PAPER, STEP_S
from undula.analyses.embed.profiles import (
    MEANINGS,
    breadth,
    changes,
    nearest_clips,
    profile,
    spread,
)


def circling(fps, duration_s=10, track=0):
    """A worm of length 100 that goes round at 1 rad/s and 20 px/s. Its pose is its clock."""
    rows = np.zeros(round(fps * duration_s), CROP)
    rows["track"], rows["frame"], rows["length"] = track, np.arange(len(rows)), 100
    rows["time_s"] = time_s = rows["frame"] / fps
    rows["angle"], rows["head_up"] = np.angle(np.exp(1j * time_s)), True
    rows["x"], rows["y"] = 20 * np.sin(time_s), -20 * np.cos(time_s)
    return rows, np.tile(time_s[:, None], 64).astype(np.float32)


@pytest.mark.parametrize("fps", [5, 14.3, 30, 66])
def test_steps_are_in_seconds_and_rotation_never_wraps(fps):
    tokens = steps_of(*circling(fps), COMPACT).tokens
    assert tokens[:, 0] == pytest.approx(np.arange(len(tokens)) * STEP_S, abs=1e-4)
    assert tokens[1:, TURN] == pytest.approx(STEP_S, abs=1e-4)
    assert tokens[1:, FORWARD] == pytest.approx(0.2 * STEP_S, rel=0.01)
    assert tokens[1:, SIDEWAYS] == pytest.approx(0, abs=1e-3)


def test_steps_average_the_noise_of_all_frames_and_keep_a_swimmers_wave():
    rows, pose = circling(30, 60)
    pose[:, 0], pose[:, 1:] = np.sin(2 * np.pi * 1.7 * rows["time_s"]), 0
    pose[:, 1] = np.random.default_rng(0).normal(size=len(rows))
    wave, noise = steps_of(rows, pose, COMPACT).tokens[:, :2].std(axis=0)
    assert wave == pytest.approx(0.5**0.5, rel=0.04) and noise < 0.6


def test_no_clip_spans_a_long_gap_or_two_tracks():
    rows, pose = map(np.concatenate, zip(circling(30), circling(30, track=7), strict=True))
    kept = (abs(rows["time_s"] - 5) > 0.3) & (abs(rows["time_s"] - 2) > 0.1)
    mixed = np.random.default_rng(0).permutation(np.flatnonzero(kept))
    steps = steps_of(rows[mixed], pose[mixed], COMPACT)
    clips = rows[mixed][steps.row[steps.clips(COMPACT, 4)]]
    assert clips.shape == (4, 24)
    assert (np.ptp(clips["track"], axis=1) == 0).all()
    assert np.ptp(clips["time_s"], axis=1) == pytest.approx(23 * STEP_S)


def test_what_is_unknown_stays_unknown():
    rows, pose = circling(30)
    rows["x"] = np.nan
    assert not steps_of(rows, pose, COMPACT).tokens[:, FORWARD : HAS_POSITION + 1].any()
    rows["time_s"] = np.nan
    assert steps_of(rows, pose, COMPACT).clips(COMPACT, 2).shape == (0, 12)


def test_the_paper_takes_every_fifth_frame_and_the_axis_alone():
    rows, pose = circling(25)
    steps = steps_of(rows, pose, PAPER)
    assert steps.row[steps.clips(PAPER, 2)].tolist() == np.arange(0, 240, 5).reshape(4, 12).tolist()
    assert steps.tokens[:, -1] == pytest.approx(rows["angle"][::5] % np.pi / np.pi, abs=1e-6)


def half_overlapping(count):
    clips = np.zeros(count, CLIP)
    clips["start_frame"] = np.arange(count) * 6
    clips["end_frame"] = clips["start_frame"] + 11
    return clips


def test_breadth_does_not_grow_with_a_recordings_length():
    vectors = np.random.default_rng(0).normal(size=(3000, 128))
    for count in (20, 3000):
        assert spread(half_overlapping(count), vectors[:count]) == pytest.approx(16, rel=0.03)
        assert breadth(half_overlapping(count), vectors[:count]) == pytest.approx(14.5, rel=0.03)
    two_postures = vectors[np.arange(40) // 10 % 2]
    assert breadth(half_overlapping(40), two_postures) == pytest.approx(0, abs=1e-5)
    assert np.isnan(breadth(half_overlapping(19), vectors[:19]))
    assert np.isnan(spread(half_overlapping(2), vectors[:2]))
    empty = profile(*circling(30, 0), half_overlapping(0), vectors[:0])
    assert len(empty) == len(MEANINGS) and np.isnan(empty).all()


def test_a_profile_shows_how_a_worm_crawls_however_long_it_rests():
    fast = list(MEANINGS).index("behaviour_005_90th")
    for resting in (20, 80):
        speed = np.tile(np.arange(100)[:, None] >= resting, 128) * 3.0
        assert profile(*circling(30, 1), half_overlapping(100), speed)[fast] == 3


@pytest.mark.parametrize("fps", [6, 25])
def test_a_profile_measures_a_drift_that_is_smaller_than_the_noise_of_a_frame(fps):
    rows, pose = map(np.concatenate, zip(circling(fps, 200), circling(fps, 200, 7), strict=True))
    noise = np.random.default_rng(0).normal(size=pose.shape)
    found = changes(rows, pose * 0.05 + noise * 0.02 + rows["track"][:, None])
    found = dict(zip(list(MEANINGS)[-len(found) :], found, strict=True))
    assert found["change_03_in_1000ms_50th"] == pytest.approx(0.05, rel=0.05)
    assert found["change_15_in_3000ms_90th"] == pytest.approx(0.15, rel=0.08)


def test_nearest_clips_do_not_overlap_each_other():
    found = nearest_clips(np.array([3.2]), half_overlapping(7), np.arange(7.0)[:, None], count=9)
    assert [place for _, place in found] == [3, 5, 1]
