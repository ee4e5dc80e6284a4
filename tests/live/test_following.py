"""Whole runs on the simulated rig, by a simulated clock."""

import gc
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import undula
from benchmarks.live_truth import meetings_from, true_centroids, true_means
from undula import live
from undula.live import Control, Limits, RigError
from undula.live.simulated import Simulation
from undula.model.track import Flag
from undula.simulate import STEADY, Role


def simulated(duration_s, roles=None, **settings):
    return Simulation(fast=True, **settings).rig(duration_s, roles=roles)


def heading(angle, duration_s=8, **settings):
    return simulated(duration_s, [Role(strain=STEADY, heading_rad=angle)], **settings)


def follow(rig, folder, duration_s, **options):
    return undula.follow(rig, folder, duration_s=duration_s, later=True, **options)


def tampered(rig, change):
    """Pass each exposure through `change`."""
    read = rig.camera.read
    rig.camera.read = lambda timeout_s: change(read(timeout_s))
    return rig


def assert_stopped(rig):
    place = rig.stage.position()
    rig.clock.wait_until(rig.clock.now() + 10)
    assert rig.stage.position() == place and not rig.light.on


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    rig = simulated(30, seed=3)
    run = follow(rig, tmp_path_factory.mktemp("run"), 30)
    return rig, run, run.table


def test_positions_are_on_the_plate_and_the_means_are_true(ordinary):
    rig, run, table = ordinary
    time_s = table["time_s"].to_numpy()
    error = (table[["x_um", "y_um"]] - true_centroids(rig, time_s)[0]).dropna()
    assert len(table) == run.frames == 900 and run.moves > 5 and not run.failures
    assert np.median(np.hypot(*error.to_numpy().T)) < 10
    measured = run.means["moving_speed_mean"], run.means["sinusoidal_amplitude_mean"]
    assert measured == pytest.approx(true_means(rig, time_s), rel=0.03)


def test_the_stage_rests_inside_the_region_and_returns_the_worm_to_the_centre(ordinary):
    _, _, table = ordinary
    error = table[["x_px", "y_px"]].to_numpy() - (319.5, 239.5)
    half = (319.5, 239.5) - 0.55 * table["length_um"].median() / 4 * np.ones(2)
    moving = table["stage_moving"].to_numpy(bool)
    starts = np.flatnonzero(~moving[:-1] & moving[1:])
    ends = np.flatnonzero(moving[:-2] & ~moving[1:-1] & ~moving[2:]) + 1
    assert (abs(error[np.setdiff1d(starts, np.flatnonzero(moving) + 1)]) > half - 4).any(1).all()
    assert (abs(error[:-1][~moving[:-1] & ~moving[1:]]) < half + 4).all()
    assert len(ends) > 5 and np.hypot(*error[ends].T).max() < half.min() / 2 + 2


def test_frames_during_a_move_are_flagged_and_give_nothing(ordinary):
    _, _, table = ordinary
    moving = table[table["stage_moving"] == 1]
    assert (moving["flags"] == Flag.STAGE_MOVING.value).all() and 0 < len(moving) < 0.2 * len(table)
    assert moving[["x_um", "speed_um_s", "amplitude_um", "length_um"]].isna().all(axis=None)
    assert table["latency_ms"].between(0, np.inf, inclusive="neither").all()


def test_speed_is_measured_across_a_move_of_the_stage(ordinary):
    rig, run, table = ordinary
    after = table[10:].query("stage_moving == 0")
    assert after["speed_um_s"].notna().all()
    true_speed = true_means(rig, table["time_s"].to_numpy())[0]
    assert run.means["moving_speed_mean"] == pytest.approx(true_speed, rel=0.015)


def test_a_still_worm_has_a_size_but_no_speed_and_the_stage_rests(tmp_path):
    run = follow(simulated(1, strain="paralysed"), tmp_path, 1)
    assert not run.moves and run.table["length_um"].between(850, 1200).all()
    assert run.table["speed_um_s"].max() < 10 and np.isnan(run.means["moving_speed_mean"])


def test_a_lower_gain_takes_several_steps(tmp_path):
    control = Control(gain=0.5, region=0.3, accuracy_px=30)
    table = follow(replace(heading(0), control=control), tmp_path, 4).table
    first = table["stage_moving"].idxmax()
    rests = table[first:].query("stage_moving == 0")
    before, after = table["x_px"][first - 1] - 319.5, rests["x_px"].iloc[0] - 319.5
    assert before == pytest.approx(96, abs=3) and after == pytest.approx(48 + 6, abs=6)
    assert table["stage_moving"][rests.index[0] + 1]


def test_it_stays_with_its_worm_when_another_passes(tmp_path):
    for _, (_, rig, parted_s) in zip(range(2), meetings_from(0, 25), strict=False):
        table = follow(rig, tmp_path, parted_s).table
        touching = table[table["flags"] == Flag.TOUCHING.value]
        truth = true_centroids(rig, table["time_s"].to_numpy())[0]
        away = np.hypot(*(table[["x_um", "y_um"]] - truth).dropna().to_numpy().T)
        assert len(touching) > 10 and touching["speed_um_s"].isna().all() and away[-1] < 30


def blank_between(start_s, end_s):
    def change(exposure):
        hidden = start_s < exposure.time_s < end_s
        return replace(exposure, image=np.full_like(exposure.image, 190)) if hidden else exposure

    return change


def test_a_hidden_worm_is_searched_for_and_found(tmp_path):
    rig = tampered(heading(0), blank_between(2, 4))
    run = undula.follow(rig, tmp_path, duration_s=8)
    assert not run.failures and run.table["length_um"][-20:].notna().any()
    assert "The worm was lost 1 time" in " ".join(run.results.entry().notes)


def test_a_lost_worm_ends_the_run_after_a_search_and_the_rest_is_kept(tmp_path):
    run = undula.follow(tampered(rig := heading(0, 30), blank_between(3, 99)), tmp_path)
    assert "the worm is lost" in str(run.failures[0]) and 8 < run.duration_s < 10
    assert run.moves >= 8 and run.results.features["moving_speed_mean"][0] > 100
    assert_stopped(rig)


def test_a_worm_that_looks_stouter_from_some_moment_on_is_measured_again(tmp_path):
    def change(exposure):
        side = np.ones((5, 5) if exposure.time_s > 2 else (1, 1), np.uint8)
        return replace(exposure, image=cv2.erode(exposure.image, side))

    rig = tampered(heading(0, 12, um_per_px=8, size_px=(320, 240)), change)
    table = follow(rig, tmp_path, 12).table
    assert table["length_um"][60:240].isna().all() and table["length_um"][-45:].count() > 20


def test_a_pulse_that_saturates_the_camera_is_waited_out(tmp_path):
    rig = replace(heading(0), control=Control(search_s=1))
    tampered(rig, lambda each: replace(each, image=each.image | 255) if rig.light.on else each)
    run = follow(rig, tmp_path, 4, stimuli=[(0.5, 2.5)])
    assert not run.failures and run.table["light"].sum() == pytest.approx(60, abs=1)


def test_the_stage_never_passes_its_limits(tmp_path):
    rig, sent = replace(heading(0, 20), limits=Limits(x_um=(-900, 900), y_um=(-900, 900))), []
    start_move = rig.stage.start_move
    rig.stage.start_move = lambda *place: (sent.append(place), start_move(*place))
    run = follow(replace(rig, control=Control(search_s=2)), tmp_path, 20)
    assert np.max(np.abs(sent)) == 900 and "[limits]" in str(run.failures[0])
    outside = replace(heading(0), limits=Limits(x_um=(100, 900), y_um=(-900, 900)))
    with pytest.raises(RigError, match="outside its"):
        follow(outside, tmp_path, 1)


@pytest.mark.parametrize(
    ("angle", "wrong", "axis"),
    [
        (0, {"rotation_deg": 3, "mirrored": False}, "x"),
        (1.57, {"mirrored": False}, "y"),
        (0.6, {"mirrored": False}, "y"),
    ],
)
def test_a_reversed_axis_stops_the_stage_within_its_first_move(tmp_path, angle, wrong, axis):
    rig = heading(angle)
    run = follow(replace(rig, calibration=replace(rig.calibration, **wrong)), tmp_path, 8)
    assert f"its {axis} direction seems to be reversed" in str(run.failures[0]) and run.moves == 1
    assert_stopped(rig)


def test_a_stage_that_does_not_carry_the_plate_or_never_arrives(tmp_path):
    rig = heading(0)
    rig.stage.plate_at = lambda time_s: np.zeros(2)
    assert follow(rig, tmp_path, 12).failures and abs(np.array(rig.stage.position())).max() < 4000
    rig = simulated(12, [Role(strain=STEADY.with_speed(20))], um_per_px=8)
    rig.stage.busy = lambda: True
    run = follow(replace(rig, control=Control(region=0.02)), tmp_path, 12)
    assert "has not finished its move" in str(run.failures[0])


@pytest.mark.parametrize("trouble", [None, KeyboardInterrupt, ZeroDivisionError])
def test_the_stage_stops_in_mid_move_on_a_lost_camera_ctrl_c_and_any_error(tmp_path, trouble):
    rig = heading(0, speed_um_s=1000)

    def change(exposure):
        if not (rig.stage.busy() and abs(rig.stage.position()[0]) > 100):
            return exposure
        if trouble:
            raise trouble
        return None

    if trouble is ZeroDivisionError:
        with pytest.raises(trouble):
            follow(tampered(rig, change), tmp_path, 8, stimuli="0-8")
    else:
        run = follow(tampered(rig, change), tmp_path, 8, stimuli="0-8")
        assert ["no image" in str(each) for each in run.failures] == [True] * (not trouble)
    assert 100 < abs(rig.stage.position()[0]) < 150
    assert_stopped(rig)
    assert live.finish(tmp_path).counts()["frames"] > 60


def test_nothing_is_written_without_a_worm_or_a_calibration(tmp_path):
    with pytest.raises(RigError, match="No whole worm"):
        follow(simulated(1, worms=0), tmp_path / "out", 1, wait_s=0)
    with pytest.raises(undula.UndulaError, match="--calibrate"):
        follow(replace(simulated(1), calibration=None), tmp_path / "out", 1)
    assert not (tmp_path / "out").exists()


def test_bright_worms_at_another_size_and_rate(tmp_path):
    rig = simulated(4, um_per_px=10, fps=100, size_px=(321, 243), rotation_deg=40, mirrored=False)
    run = follow(tampered(rig, lambda e: replace(e, image=cv2.bitwise_not(e.image))), tmp_path, 4)
    measured = run.means["moving_speed_mean"], run.means["sinusoidal_amplitude_mean"]
    assert run.frames == 400 and run.moves
    assert measured == pytest.approx(true_means(rig, np.arange(400) / 100), rel=0.06)


def test_the_loop_keeps_nothing_per_frame(tmp_path):
    counts = []

    def count(exposure):
        if round(exposure.time_s * 30) % 15 == 0:
            gc.collect()
            counts.append(sys.getallocatedblocks())
        return exposure

    rig = simulated(20, um_per_px=10, size_px=(256, 256))
    follow(tampered(rig, count), tmp_path, 20, view=False)
    # These are 300 frames apart, and other threads of the process allocate a little too.
    assert min(counts[-10:]) - min(counts[10:20]) < 280


@pytest.mark.parametrize(
    "truth",
    [
        {"rotation_deg": 183, "mirrored": True, "backlash_um": 12, "um_per_px": 4},
        {"rotation_deg": 70, "mirrored": False, "backlash_um": 60, "um_per_px": 13},
    ],
)
def test_calibration_finds_the_geometry_despite_a_worm_dust_and_a_late_camera(truth):
    rig = simulated(10, size_px=(400, 300), fps=10, **truth)
    dust = (np.random.default_rng(0).random((300, 400)) < 0.002).astype(np.uint8) * 60

    def change(exposure):
        return replace(exposure, image=rig.camera.render(exposure.time_s - 0.25) - dust)

    found = live.calibrate(tampered(rig, change))
    assert found.um_per_px == pytest.approx(truth["um_per_px"], rel=0.005)
    assert found.rotation_deg == pytest.approx(truth["rotation_deg"], abs=0.3)
    assert found.backlash_um == pytest.approx([truth["backlash_um"]] * 2, abs=4)
    assert found.mirrored == truth["mirrored"] and 0.2 <= found.settle_s <= 0.45
    assert rig.stage.position() == (0, 0)


def test_calibration_refuses_a_bare_plate():
    rig, random = simulated(10, size_px=(200, 160), fps=5), np.random.default_rng(0)
    tampered(rig, lambda each: replace(each, image=random.integers(99, 109, (160, 200), np.uint8)))
    with pytest.raises(RigError, match="fine marks"):
        live.calibrate(rig)


def test_a_changed_zoom_is_noticed_and_allowed_for(tmp_path):
    rig = heading(1.5, 14)
    stale = replace(rig, calibration=replace(rig.calibration, um_per_px=4.8))
    results = undula.follow(stale, tmp_path, duration_s=14).results
    assert "more with the stage" in " ".join(results.entry().notes)
    assert results.recording().calibration.um_per_px == pytest.approx(4, abs=0.1)
    assert results.features["length_50th"][0] == pytest.approx(STEADY.length_um, rel=0.05)
    (track,) = undula.measure(tmp_path, um_per_px=4).tracking(on_plate=True).tracks
    error = track.centroid - true_centroids(rig, track.time_s)[0]
    assert (np.nanmax(error, axis=0) - np.nanmin(error, axis=0)).max() < 60
