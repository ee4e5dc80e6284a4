"""One drawn midline mends a simulated episode, whose true midlines are known."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.mending import by_hand, episodes, not_right, spoiled
from undula.model.track import Flag
from undula.model.tracking import Scene
from undula.posture.polyline import lengths
from undula.simulate import STEADY, Rig, coiling, encounter, simulate
from undula.tracking.fitting.patches import Footage
from undula.tracking.mending import mend


def footage_of(recording):
    track, rig = recording.truth.tracks[0], recording.rig
    size = {"worm_length_px": lengths(track.midline[0]), "worm_width_px": track.width.max()}
    unused = {"contrast": 1, "noise": 0, "threshold": 0.3, "camera_moves": False}
    scene = Scene(polarity=rig.polarity, **{k: float(v) for k, v in size.items()}, **unused)
    return Footage(scene, cache(recording.render))


@pytest.fixture(scope="module")
def coil():
    rig = Rig(size_px=(300, 300), fps=10, um_per_px=11)
    recording = simulate(STEADY, rig, duration_s=9, seed=2, script=[(1.5, "delta")])
    truth = recording.truth.tracks[0]
    coiled = np.flatnonzero(truth.flags & Flag.COILED)
    rows = np.arange(coiled[0] - 2, coiled[-1] + 3)
    assert rows[0] > 10 and rows[-1] < len(truth) - 10 and len(rows) > 12
    return truth, rows, footage_of(recording)


def after_mending(track, truth, frame, footage, is_fixed=None):
    drawn = by_hand(truth.midline[frame], np.random.default_rng(0))
    is_fixed = np.zeros(len(track), bool) if is_fixed is None else is_fixed
    mended = mend(track, frame, drawn, footage, is_fixed)
    np.testing.assert_array_equal(mended.midline[mended.frames == frame][0], drawn)
    midline = track.midline.copy()
    midline[mended.frames] = mended.midline
    return mended, not_right(midline, truth)


@pytest.mark.parametrize("fault", ["no midline", "tail first", "stuck"])
def test_one_frame_mends_the_episode_and_leaves_the_rest(coil, fault):
    truth, rows, footage = coil
    track = dict(spoiled(truth, rows))[fault]
    mended, wrong = after_mending(track, truth, rows[len(rows) // 2], footage)
    assert not wrong.any() and not mended.tail_first
    assert set(mended.frames) <= set(rows)
    assert np.mean(mended.coiled == (truth.flags[mended.frames] & Flag.COILED > 0)) > 0.8
    np.testing.assert_allclose(mended.width, truth.width[0], atol=0.3)
    fitted = mended.midline[mended.frames != rows[len(rows) // 2]]
    np.testing.assert_allclose(lengths(fitted), lengths(truth.midline[0]), rtol=0.01)


def test_a_track_that_leaves_the_coil_tail_first_is_found_out(coil):
    truth, rows, footage = coil
    track = dict(spoiled(truth, rows))["no midline"]
    track.midline[rows[-1] :] = track.midline[rows[-1] :, ::-1]
    mended, _ = after_mending(track, truth, rows[5], footage)
    assert mended.tail_first == [rows[-1] + 1]


def test_the_fit_stops_at_a_frame_that_was_drawn_earlier(coil):
    truth, rows, footage = coil
    track = dict(spoiled(truth, rows))["stuck"]
    mended, _ = after_mending(track, truth, rows[4], footage, truth.frame == rows[8])
    assert mended.frames[-1] == rows[7]


def test_a_track_without_any_midline_gets_them_all(coil):
    truth, rows, footage = coil
    track = dict(spoiled(truth, truth.frame))["no midline"]
    mended, wrong = after_mending(track, truth, rows[0], footage)
    assert wrong.mean() < 0.1 and np.isfinite(mended.width).all()


def test_a_jolt_of_the_camera_is_followed(coil):
    truth, rows, footage = coil
    shifts = np.where(truth.frame[:, None] % 4 < 2, [0, 0], [14, -9])
    truth = replace(
        truth, midline=truth.midline + shifts[:, None], centroid=truth.centroid + shifts
    )
    shaken = replace(footage, image=lambda at: np.roll(footage.image(at), shifts[at], (1, 0)))
    _, wrong = after_mending(dict(spoiled(truth, rows))["no midline"], truth, rows[6], shaken)
    assert not wrong.any()


def test_debris_beside_the_path_does_not_attract_the_fit(coil):
    truth, rows, footage = coil
    shade = np.ones(footage.image(0).shape, np.float32)
    x, y = np.rint(truth.midline[rows[-1], 0]).astype(int).tolist()
    cv2.line(shade, (x - 20, y + 6), (x + 20, y - 6), 0.5, 5)
    dirty = replace(footage, image=lambda at: (footage.image(at) * shade).astype(np.uint8))
    _, wrong = after_mending(dict(spoiled(truth, rows))["no midline"], truth, rows[3], dirty)
    assert not wrong.any()


def test_a_worm_is_followed_across_another():
    recording = encounter(1, kind="cross")
    truth, other = recording.truth.tracks
    rows = np.flatnonzero(truth.flags & Flag.TOUCHING)
    footage = replace(footage_of(recording), others=lambda at: other.midline[at : at + 1])
    track = dict(spoiled(truth, rows))["no midline"]
    _, wrong = after_mending(track, truth, rows[len(rows) // 2], footage)
    assert wrong[rows].mean() < 0.1


def test_a_worm_that_the_model_cannot_see_changes_in_the_drawn_frame_alone(coil):
    truth, rows, footage = coil
    inverted = replace(footage, image=lambda frame: 255 - footage.image(frame))
    mended, _ = after_mending(truth, truth, rows[0], inverted)
    assert mended.frames.tolist() == [rows[0]]


def test_a_worm_that_coils_against_debris_is_followed_although_it_fits_worse():
    recording = coiling(60)
    truth = recording.truth.tracks[0]
    rows = episodes(truth, recording.fps)[0]
    track = dict(spoiled(truth, rows))["no midline"]
    _, wrong = after_mending(track, truth, rows[38], footage_of(recording))
    assert wrong[rows].mean() < 0.1
