"""Movement of the camera that the agar does not show."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import films
from tests.tracking.filming import CRAWLER, Film, images_of, plate, tracked
from undula.model.track import Track
from undula.simulate import PARALYSED, SWIMMER
from undula.tracking.drift import _reference_tracks


def bare_film(strain=CRAWLER, *, fps=10.0, duration_s=8, worms=1, seed=2):
    recording = plate(
        strain,
        worms=worms,
        duration_s=duration_s,
        seed=seed,
        agar_texture=0,
        fps=fps,
        size_px=(440, 360),
    )
    return films.Film.of(images_of(recording), fps, recording.truth, fps)


@pytest.fixture(scope="module")
def crawler():
    return bare_film()


def error_px(tracking, simulation):
    """Return the error of the camera's movement over each third of a second."""
    error = tracking.view_offset - simulation.corner
    return np.linalg.norm(error[3:] - error[:-3], axis=1)


@pytest.mark.parametrize("reach", [0.15, 0.4, 0.8])
def test_a_stage_that_recentres_in_steps_is_measured_by_the_worm(crawler, reach):
    simulation = films.stepped(crawler, reach)
    tracking = tracked(simulation)
    assert np.diff(simulation.corner, axis=0).any()
    assert tracking.position_known
    assert np.nanmax(error_px(tracking, simulation)) < 1
    assert np.isnan(tracking.view_offset[:, 0]).sum() <= 2


def test_a_step_that_blurs_the_worm_away_is_measured_across_the_gap(crawler):
    simulation = films.stepped(crawler, 0.3)
    steps = np.flatnonzero(np.diff(simulation.corner, axis=0).any(axis=1)) + 1
    blank = np.full_like(simulation.image(0), simulation.image(0)[0, 0])
    tracking = tracked(
        replace(simulation, image=lambda i: blank if i in steps else simulation.image(i))
    )
    assert tracking.position_known
    assert tracking.view_offset[-1] == pytest.approx(
        simulation.corner[-1] - simulation.corner[0], abs=3
    )


def test_shake_is_measured_by_the_worm(crawler):
    simulation = films.shaken(crawler, 2)
    tracking = tracked(simulation)
    assert tracking.position_known
    assert np.median(error_px(tracking, simulation)) < 0.8


def test_a_dozen_worms_in_each_frame_stand_for_a_crowd():
    def track(first, stop):
        blank = Track.blank(1, np.arange(first, stop), np.zeros(stop - first))
        blank.midline[:] = 0
        return blank

    crowd = [track(0, 60) for _ in range(30)] + [track(70, 90), track(10, 20)]
    assert [*map(len, _reference_tracks(crowd, 100))] == [60] * 12 + [20]


def test_dust_on_a_following_camera_does_not_pass_for_a_plate_at_rest(crawler):
    tracking = tracked(films.dusty(films.followed(crawler, 0.5), 12))
    assert not tracking.position_known
    assert "tenth of the worm's speed" in tracking.notes[0]


def test_landmarks_that_freeze_for_a_while_leave_the_position_unknown():
    recording = plate(worms=1, duration_s=8, camera="follow", agar_texture=0)
    moving = plate(worms=1, duration_s=8, camera="follow", agar_texture=0.15, debris=15)
    images = images_of(moving)[:40] + images_of(recording)[40:]
    assert not tracked(films.Film.of(images, 10, recording.truth, 10)).position_known


def test_a_followed_swimmer_over_a_bare_plate_has_no_known_position():
    assert not tracked(
        films.followed(bare_film(SWIMMER, fps=20.0, duration_s=5), 0.5)
    ).position_known


@pytest.mark.parametrize(
    ("strain", "fps", "worms"),
    [(CRAWLER, 1, 1), (CRAWLER, 0.3, 1), (SWIMMER, 3, 1), (SWIMMER, 20, 6), (PARALYSED, 10, 1)],
)
def test_a_fixed_camera_over_a_bare_plate_is_not_taken_to_move(strain, fps, worms):
    tracking = tracked(bare_film(strain, fps=fps, duration_s=30 / fps, worms=worms))
    assert tracking.position_known
    assert not tracking.scene.camera_moves


def test_a_worm_that_slips_over_landmarks_keeps_its_position():
    recording = plate(
        replace(CRAWLER, slip=0.8), worms=1, duration_s=6, agar_texture=0.15, debris=15
    )
    assert tracked(recording).position_known


def test_a_worm_that_slips_across_a_bare_plate_keeps_its_position():
    simulation = bare_film(replace(CRAWLER, slip=0.6))
    # A margin takes the worm out of the middle, where a camera could be following it.
    wide = [np.pad(frame.image, ((0, 0), (0, 600)), "edge") for frame in simulation]
    assert tracked(Film(wide)).position_known


def test_a_worm_that_is_followed_off_centre_has_no_known_position(crawler):
    simulation = films.followed(crawler, 0.5)
    wide = [np.pad(frame.image, ((0, 0), (0, 300)), "edge") for frame in simulation]
    assert not tracked(Film(wide)).position_known


def test_one_worm_that_slips_in_the_middle_does_not_move_the_camera_of_the_others():
    rig = {"worms": 1, "duration_s": 6, "agar_texture": 0.15, "debris": 8, "vignetting": 0}
    strains = CRAWLER, replace(CRAWLER, slip=0.8), CRAWLER
    plates = [images_of(plate(strain, uneven_light=0, **rig)) for strain in strains]
    tracking = tracked(Film([np.hstack(images) for images in zip(*plates, strict=True)]))
    assert tracking.position_known
    assert not tracking.scene.camera_moves


def test_several_worms_show_shake_that_a_bare_plate_does_not():
    simulation = films.shaken(bare_film(worms=4, duration_s=4), 2)
    assert np.median(error_px(tracked(simulation), simulation)) < 0.8
