"""Tracking with no settings, against simulated truth."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy_simulated import count_identities, count_midlines
from tests.tracking.filming import (
    CRAWLER,
    Film,
    assert_found,
    compared,
    head_fraction,
    images_of,
    plate,
    tracked,
)
from undula.model.recording import Calibration
from undula.model.track import Flag
from undula.posture.polyline import lengths
from undula.simulate import (
    BACKER,
    COILER,
    DUMPY,
    PARALYSED,
    SWIMMER,
    LightResponse,
    Rig,
    Role,
    Simulation,
    encounter,
    random_rig,
    simulate,
)
from undula.tracking import calibration_warnings, track_frames

RIGS = {
    "bright": {"polarity": "bright"},
    "12 bit": {"bits": 12},
    "16 bit": {"bits": 16, "polarity": "bright"},
    "caption": {"clock": True},
    "round rim": {"arena": "round", "size_px": (360, 360)},
    "square rim": {"arena": "square", "size_px": (360, 360), "polarity": "bright"},
    "borders": {"border": 0.12},
    "masked": {"masked": True},
    "pulse": {"pulse_s": (1, 2), "pulse_gain": 1.3},
    "dark-field pulse": {"pulse_s": (1, 2), "pulse_gain": 1.7, "polarity": "bright"},
    "uneven": {"vignetting": 0.5, "uneven_light": 0.25, "flicker": 0.05},
    "litter": {"debris": 12, "eggs": 8, "old_tracks": 5, "bubbles": 2},
    "compressed": {"jpeg_quality": 35, "noise": 0.025},
}


@pytest.mark.parametrize("length_px", [20, 40, 120, 300, 600])
def test_worms_of_every_size(length_px):
    side = max(round(1.8 * length_px), 120)
    recording = plate(worms=1, duration_s=1.5, um_per_px=1050 / length_px, size_px=(side, side))
    tracking = tracked(recording)
    assert_found(recording, tracking)
    assert len(tracking.tracks) == 1
    true_length = np.median(lengths(recording.truth.tracks[0].midline))
    assert tracking.scene.worm_length_px == pytest.approx(true_length, rel=0.1)


@pytest.mark.parametrize("name", RIGS)
def test_rigs(name):
    recording = plate(**RIGS[name])
    tracking = tracked(recording)
    assert head_fraction(assert_found(recording, tracking)) > 0.98
    assert len(tracking.tracks) == 2
    assert tracking.scene.polarity == recording.rig.polarity
    assert tracking.position_known
    assert not tracking.scene.camera_moves


@pytest.mark.parametrize("camera", ["drift", "follow"])
def test_a_moving_camera_is_measured(camera):
    recording = plate(worms=1, duration_s=4, camera=camera, agar_texture=0.15, debris=15)
    tracking = tracked(recording)
    assert_found(recording, tracking)
    assert tracking.scene.camera_moves
    assert tracking.position_known
    truth = recording.truth.view_offset
    np.testing.assert_allclose(tracking.view_offset, truth - truth[0], atol=1.5)


def test_a_blank_frame_does_not_displace_a_moving_view():
    recording = plate(worms=1, duration_s=4, camera="follow", agar_texture=0.15, debris=15, fps=5)
    images, truth = images_of(recording), recording.truth.view_offset
    images[10] = np.zeros_like(images[0])
    np.testing.assert_allclose(
        tracked(Film(images, fps=5)).view_offset[-1], truth[-1] - truth[0], atol=2
    )


def test_a_camera_that_follows_over_a_bare_plate_leaves_the_position_unknown():
    recording = plate(worms=1, duration_s=5, camera="follow", agar_texture=0)
    tracking = tracked(recording)
    assert_found(recording, tracking)
    assert not tracking.position_known
    assert "unknown" in tracking.notes[0]


@pytest.mark.parametrize("strain", [CRAWLER, PARALYSED, SWIMMER], ids=["crawl", "still", "swim"])
def test_a_fixed_camera_over_a_bare_plate_knows_the_position(strain):
    assert tracked(plate(strain, worms=1, agar_texture=0, fps=20)).position_known


@pytest.mark.parametrize("strain", [PARALYSED, BACKER, DUMPY], ids=["still", "backing", "dumpy"])
@pytest.mark.parametrize("polarity", ["dark", "bright"])
def test_heads_of_unusual_worms(strain, polarity):
    recording = plate(strain, polarity=polarity, um_per_px=10, size_px=(400, 300))
    tracking = tracked(recording)
    assert head_fraction(assert_found(recording, tracking)) > 0.98
    assert len(tracking.tracks) == 2


def test_a_paralysed_worm_among_crawlers_is_kept():
    recording = plate([CRAWLER, PARALYSED, CRAWLER], worms=3, debris=8, size_px=(400, 300))
    assert_found(recording, tracked(recording))


@pytest.mark.parametrize("turn", ["omega", "delta", "coil"])
def test_midline_and_head_last_through_a_turn(turn):
    recording = plate(worms=1, duration_s=10, script=[(1, turn)], um_per_px=10, fps=15)
    tracking = tracked(recording)
    comparison = assert_found(recording, tracking, flags=Flag.COILED, fraction=0.85)
    assert len(tracking.tracks) == 1
    assert head_fraction(comparison) > 0.98
    coiled = comparison.right & (comparison.truth.flags == Flag.COILED)
    assert np.mean(comparison.ours.flags[comparison.found.row[coiled]] & Flag.COILED > 0) > 0.7


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_worm_that_is_coiled_from_the_start(seed):
    strain = replace(COILER, coil_s=2)
    recording = plate(strain, worms=1, duration_s=7, seed=seed, um_per_px=10, size_px=(240, 240))
    assert_found(recording, tracked(recording), flags=Flag.COILED, fraction=0.8)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_worm_that_never_uncoils(seed):
    strain = replace(COILER, coil_s=500)
    recording = plate(strain, worms=1, duration_s=7, seed=seed, um_per_px=10, size_px=(240, 240))
    # No frame shows its length, so an end that is hidden in the coil is less certain.
    assert np.mean(compared(recording, tracked(recording)).found.error < 0.05) > 0.9


@pytest.mark.parametrize("kind", ["touch", "cross", "alongside"])
def test_identities_last_through_contacts_and_are_never_swapped(kind):
    counts = Counter()
    for seed in range(7, 13):
        recording = encounter(seed, kind=kind)
        comparison = compared(recording, tracked(recording))
        counts.update(count_identities(comparison))
        counts.update(count_midlines(comparison, Flag.TOUCHING))
    assert counts["swapped"] == 0
    assert counts["kept"] >= 5
    assert counts["right"] > 0.75 * counts["wanted"]


@pytest.mark.parametrize("gain", [1.25, 1.5])
def test_a_light_pulse_that_lasts_a_third_of_the_recording(gain):
    recording = plate(
        duration_s=20, fps=5, background=0.6, contrast=0.35, pulse_s=(6.5, 13.5), pulse_gain=gain
    )
    assert_found(recording, tracked(recording))


def test_a_change_of_light_is_not_movement_of_the_camera():
    recording = plate(duration_s=4, polarity="bright", contrast=0.3, pulse_s=(1, 2), pulse_gain=0.6)
    assert tracked(recording).view_offset is None


@pytest.mark.parametrize("jolt_px", [5, 15, 30])
def test_a_knock_to_the_plate_is_not_taken_for_crawling(jolt_px):
    images = images_of(plate(duration_s=4, size_px=(520, 400), agar_texture=0.15, debris=20))
    shifts = [0] * 20 + [jolt_px] * 20
    tracking = tracked(
        Film([image[:, x : x + 440] for image, x in zip(images, shifts, strict=True)])
    )
    np.testing.assert_allclose(tracking.view_offset[:, 0], shifts, atol=0.3)
    steps = [
        np.diff(track.midline.mean(axis=1), axis=0) for track in tracking.on_plate(None).tracks
    ]
    assert np.nanmax(abs(np.concatenate(steps))) < 4


def test_passers_by_do_not_hide_that_the_camera_follows_a_worm():
    recording = plate(worms=3, camera="follow", agar_texture=0, duration_s=5, size_px=(260, 200))
    assert not tracked(recording).position_known


@pytest.mark.parametrize("seed", [1, 2])
def test_bright_worms_on_a_masked_background(seed):
    recording = plate(polarity="bright", masked=True, seed=seed)
    assert_found(recording, tracked(recording))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_worm_that_rests_in_a_coil_beside_a_crawler(seed):
    strains = [CRAWLER, replace(COILER, coil_s=500)]
    recording = plate(strains, duration_s=5, seed=seed, um_per_px=10, size_px=(400, 300))
    assert len(tracked(recording).tracks) == 2


def test_a_crawling_larva_beside_an_adult():
    strains = [CRAWLER, replace(CRAWLER, length_um=500, width_um=36)]
    recording = plate(strains, duration_s=6, um_per_px=10, size_px=(400, 300))
    assert_found(recording, tracked(recording))


@pytest.mark.parametrize(("gap", "tracks"), [(3, 2), (8, 2), (25, 4)])
def test_only_short_gaps_are_joined(gap, tracks):
    images = images_of(plate(duration_s=5))
    images[12 : 12 + gap] = images_of(plate(worms=0, duration_s=gap / 10))
    tracking = tracked(Film(images))
    assert len(tracking.tracks) == tracks
    unseen = sum(np.sum(track.flags == Flag.NOT_SEEN) for track in tracking.tracks)
    assert unseen == (2 * gap if tracks == 2 else 0)


@pytest.mark.parametrize("border", [0, 0.1])
@pytest.mark.parametrize("polarity", ["dark", "bright"])
def test_a_worm_that_leaves_is_flagged_and_never_short(border, polarity):
    rig = plate(arena="open", border=border, polarity=polarity).rig
    role = Role(
        strain=replace(CRAWLER, wander=0), start_px=(225 - 320 * border, 120), heading_rad=0
    )
    recording = Simulation([role], rig, duration_s=12, seed=1)
    (truth,), (track,) = recording.truth.tracks, tracked(recording).tracks
    assert (truth.flags & Flag.AT_EDGE).any()
    assert np.nanmin(lengths(track.midline)) > 0.9 * np.median(lengths(truth.midline))
    cut = truth.midline[track.frame, :, 0].max(axis=1) > 320 * (1 - border) + 3
    assert cut.any()
    assert (track.flags[cut] & Flag.AT_EDGE).all()


@pytest.mark.parametrize("frequency_hz", [2, 3.5])
def test_swimmers(frequency_hz):
    recording = plate(replace(SWIMMER, frequency_hz=frequency_hz), fps=30, duration_s=2)
    tracking = tracked(recording)
    assert head_fraction(assert_found(recording, tracking)) > 0.98
    assert len(tracking.tracks) == 2


@pytest.mark.parametrize("fps", [1, 0.5])
def test_time_lapse(fps):
    recording = plate(fps=fps, duration_s=20 / fps, size_px=(480, 360))
    tracking = tracked(recording)
    assert_found(recording, tracking)
    assert len(tracking.tracks) == 2


@pytest.mark.parametrize("length_px", [7, 10])
def test_tiny_worms_have_paths_and_no_midlines(length_px):
    recording = plate(worms=3, duration_s=15, fps=3, um_per_px=1050 / length_px, size_px=(160, 120))
    tracking = tracked(recording)
    assert len(tracking.tracks) == 3
    assert "only their paths and speeds" in " ".join(tracking.notes)
    truth = np.stack([track.centroid for track in recording.truth.tracks])
    for track in tracking.tracks:
        assert len(track) > 40
        assert not track.has_midline.any()
        errors = np.linalg.norm(truth[:, track.frame] - track.centroid, axis=2)
        assert np.nanmean(errors, axis=1).min() < 1


@pytest.mark.parametrize("name", ["bright", "caption", "round rim", "borders", "pulse", "litter"])
def test_an_empty_plate_says_why_it_is_empty(name):
    tracking = tracked(plate(worms=0, duration_s=2.5, **RIGS[name]))
    assert not tracking.tracks
    assert tracking.notes[0].startswith("No worm was found")
    assert tracking.steps[-1].kept == 0
    assert tracking.snapshots


@pytest.mark.parametrize("seed", [5001, 5002, 5003])
def test_random_rigs(seed):
    recording = random_rig(seed)
    assert_found(recording, tracked(Film(images_of(recording), recording.fps)), fraction=0.85)


@pytest.mark.parametrize("grid", [None, "2x3"])
def test_each_worm_is_put_in_its_well(grid):
    recording = plate(
        worms=6, duration_s=1.5, arena="round", wells=(2, 3), size_px=(600, 400), um_per_px=20
    )
    tracking = tracked(recording, wells=grid)
    assert [well.name for well in tracking.wells] == [well.name for well in recording.truth.wells]
    assert len(tracking.tracks) == 6
    for track in tracking.tracks:
        centre = np.nanmean(track.centroid, axis=0)
        assert (
            track.well
            == "AB"[int(centre[1] // 200)] + tracking.wells[int(centre[0] // 200)].name[1:]
        )


def test_true_overrides_are_kept_and_do_no_harm():
    recording = plate()
    tracking = tracked(recording, polarity="dark", worm_length_px=72, threshold=0.3, wells="1x1")
    assert_found(recording, tracking)
    assert tracking.scene.worm_length_px == 72
    assert tracking.scene.threshold == pytest.approx(0.3)


def test_a_stated_polarity_is_obeyed():
    recording = plate()
    assert not compared(recording, tracked(recording, polarity="bright")).right.any()


def test_steps_count_the_rows_and_progress_counts_the_frames():
    done = []
    tracking = track_frames(plate(debris=10), on_frame=done.append)
    assert done == list(range(30))
    assert tracking.steps[-1].kept == sum(track.has_midline.sum() for track in tracking.tracks) > 0
    for before, after in zip(tracking.steps[:2], tracking.steps[1:3], strict=True):
        assert before.kept == after.kept + after.lost


@pytest.mark.parametrize(
    ("fps", "um_per_px", "options"),
    [
        (10, 15, []),
        (None, None, []),
        (10, 1, ["--um-per-px"]),
        (10, 150, ["--um-per-px"]),
        (120, 15, ["--fps"]),
        (300, 15, ["--fps"]),
    ],
)
def test_warnings_name_the_option_to_check(fps, um_per_px, options):
    found = calibration_warnings(
        tracked(plate(duration_s=8)), Calibration(fps=fps, um_per_px=um_per_px)
    )
    assert len(found) == len(options)
    assert all(option in doubt for option, doubt in zip(options, found, strict=True))


def test_an_empty_plate_raises_no_warning():
    assert (
        calibration_warnings(
            tracked(plate(worms=0, duration_s=1)), Calibration(fps=10, um_per_px=1)
        )
        == []
    )


@pytest.mark.parametrize("seed", [1, 3, 6])
def test_the_bright_rim_of_a_square_dish_is_neither_worm_nor_group(seed):
    recording = plate(duration_s=2, seed=seed, **RIGS["square rim"])
    tracking = tracked(recording)
    assert_found(recording, tracking)
    assert not tracking.notes


@pytest.mark.parametrize("seed", [1013, 1086])
def test_a_worm_that_crawls_over_debris_keeps_its_track(seed):
    recording = encounter(seed)
    assert recording.rig.debris
    assert len(tracked(recording).tracks) == 2


@pytest.mark.parametrize("seed", [2012, 2030, 2032], ids=["grain", "rim", "drifting specks"])
def test_scratches_on_an_empty_plate_are_not_worms(seed):
    assert not tracked(random_rig(seed, worms=0)).tracks


@pytest.mark.parametrize("ratio", [0.92, 1.08])
def test_a_brief_change_of_length_is_kept(ratio):
    strain = replace(CRAWLER, light=LightResponse(length=ratio, lag_s=0.01))
    rig = Rig(size_px=(256, 200), um_per_px=12, fps=25)
    (track,) = tracked(simulate(strain, rig, duration_s=6, pulses=[(3.0, 4.0)], seed=25)).tracks
    length = lengths(track.midline)
    assert np.nanmean(length[80:98]) / np.nanmean(length[:70]) == pytest.approx(ratio, abs=0.015)
