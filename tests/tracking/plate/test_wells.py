from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.wells import (
    fed,
    filmed,
    is_warned_of,
    multiwell,
    troughs,
    turned,
    well_errors,
    with_bright_rims,
)
from tests.tracking.filming import Film, tracked
from undula.model.errors import UndulaError
from undula.model.tracking import Region
from undula.simulate import Rig, random_rig, simulate
from undula.tracking.plate.wells import find_wells, grid_wells, well_of


def plate(**changes):
    rig = replace(Rig(arena="round", wells=(3, 4), um_per_px=30, fps=1), **changes)
    return simulate(rig=rig, worms=12, duration_s=4, seed=3)


def found_in(images):
    return find_wells(images, worm_length_px=None)


def centres(wells):
    return np.array([well.outline.mean(axis=0) for well in wells])


def names(wells):
    return [well.name for well in wells]


@pytest.fixture(scope="module")
def twelve():
    return filmed(plate())


@pytest.mark.parametrize("seed", range(9))
def test_plates_of_every_format(seed):
    case = multiwell(seed)
    found = find_wells(case.images, worm_length_px=case.worm_length_px)
    assert max(well_errors(found, case)) < 0.05


@pytest.mark.parametrize("seed", [2009, 2044])
def test_grainy_ground_beside_a_plate_adds_no_wells(seed):
    assert names(found_in(with_bright_rims(seed).images)) == ["A1", "A2", "A3", "B1", "B2", "B3"]


def test_arenas_for_very_small_worms_are_noticed():
    assert is_warned_of(troughs(2024))


@pytest.mark.parametrize("seed", [1034, 1169])
def test_the_gaps_between_round_wells_are_not_wells(seed):
    case = multiwell(seed)
    found = found_in(case.images)
    assert not found or max(well_errors(found, case)) < 0.1


@pytest.mark.parametrize("polarity", ["dark", "bright"])
@pytest.mark.parametrize("arena", ["round", "square"])
def test_every_worm_is_given_its_well(arena, polarity):
    recording = plate(arena=arena, polarity=polarity, vignetting=0.5, uneven_light=0.3, bits=12)
    found, truth = found_in(recording.sample(1)), recording.truth
    assert names(found) == names(truth.wells)
    assert centres(found) == pytest.approx(centres(truth.wells), abs=1.5)
    assert [well_of(each.centroid, found) for each in truth.tracks] == names(truth.wells)


@pytest.mark.parametrize("degrees", [0, 2])
@pytest.mark.parametrize("line_px", [3, 30])
def test_squares_that_tile_the_image_with_no_outer_wall(line_px, degrees):
    image = np.random.default_rng(0).normal(180, 3, (1200, 1200)).astype(np.uint8)
    for at in (300, 600, 900):
        line = slice(at - line_px // 2, at + (line_px + 1) // 2)
        image[line] = image[:, line] = 70
    turn = cv2.getRotationMatrix2D((600, 600), degrees, 1)
    found = found_in([cv2.warpAffine(image, turn, (1200, 1200), borderMode=cv2.BORDER_REFLECT)])
    expected = [(150 + 300 * x, 150 + 300 * y, 1) for y in range(4) for x in range(4)] @ turn.T
    assert centres(found) == pytest.approx(expected, abs=4)


def test_a_turned_plate_cut_by_the_frame(twelve):
    case = turned(twelve, 5, 1.3)
    found = found_in(case.images)
    assert names(found) == names(case.wells)
    assert max(well_errors(found, case)) < 0.02


def test_a_lens_that_bends_the_rows():
    case = filmed(plate(wells=(8, 12), size_px=(960, 680), um_per_px=60), 1)
    camera, bend = np.array([[600.0, 0, 480], [0, 600, 340], [0, 0, 1]]), np.array([0.06, 0, 0, 0])
    found = found_in([cv2.undistort(case.images[0], camera, bend)])
    expected = cv2.undistortPoints(centres(case.wells)[:, None], camera, bend, P=camera)[:, 0]
    assert centres(found) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("hidden", [0, 5, 11])
def test_an_unseen_well_is_filled_in(twelve, hidden):
    image = twelve.images[0].copy()
    x, y = centres(twelve.wells)[hidden].round().astype(int)
    image[max(y - 80, 0) : y + 80, max(x - 80, 0) : x + 80] = 150
    assert centres(found_in([image])) == pytest.approx(centres(twelve.wells), abs=2)


@pytest.mark.parametrize("blur_px", [1, 4])
def test_a_lawn_in_every_well_is_not_taken_for_the_well(twelve, blur_px):
    food = np.zeros(twelve.images[0].shape, np.float32)
    for centre in centres(twelve.wells).round().astype(int).tolist():
        cv2.circle(food, centre, 48, 0.2, -1)
    image = (twelve.images[0] * (1 - cv2.GaussianBlur(food, (0, 0), blur_px))).astype(np.uint8)
    assert max(well_errors(found_in([image]), twelve)) < 0.02


@pytest.mark.parametrize("seed", range(12))
def test_random_rigs_have_wells_only_if_drawn(seed):
    case = filmed(random_rig(seed, duration_s=0.1), 1)
    assert len(found_in(case.images)) == len(case.wells)


@pytest.mark.parametrize(("radius", "pitch", "count"), [(45, 100, 2), (20, 44, 3), (30, 150, 4)])
def test_a_row_of_drops_is_not_a_plate(radius, pitch, count):
    image = np.full((480, 640), 200, np.uint8)
    for index in range(count):
        cv2.circle(image, (100 + index * pitch, 240), radius, 40, 5)
    assert found_in([image]) == []


@pytest.mark.parametrize(("agar", "wall"), [(5, 230), (200, 40)])
@pytest.mark.parametrize("gap_degrees", [0, 15, 30])
def test_rims_that_are_bright_or_have_a_gap(agar, wall, gap_degrees):
    image = np.full((480, 720), agar, np.uint8)
    places = [(120 + 240 * column, 120 + 240 * row) for row in range(2) for column in range(3)]
    for turn, place in enumerate(places):
        cv2.ellipse(image, place, (105, 105), 50 * turn, gap_degrees, 360, wall, 10)
    assert centres(found_in([image])) == pytest.approx(np.array(places), abs=3)


def test_two_lawns_side_by_side_are_not_a_plate():
    image = np.full((480, 640), 200, np.uint8)
    for x in (170, 470):
        cv2.circle(image, (x, 240), 130, 165, -1)
    assert found_in([image]) == []


def test_a_pattern_finer_than_a_worm_is_not_a_plate(twelve):
    assert find_wells(twelve.images, worm_length_px=200) == []


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (16, 16), (300, 400)])
def test_blank_and_noisy_images(shape):
    noise = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    assert found_in([noise]) == found_in([noise * 0]) == []


def test_a_stated_grid_uses_the_wells_found(twelve):
    assert max(well_errors(grid_wells(3, 4, twelve.images), twelve)) < 0.02


def test_a_stated_grid_may_leave_out_cut_wells(twelve):
    case = turned(twelve, 0, 1.6)
    stated = grid_wells(1, 2, case.images)
    assert names(stated) == ["A1", "A2"]
    assert centres(stated) == pytest.approx(centres(case.wells[5:7]), abs=2)


def test_another_grid_divides_the_plate(twelve):
    images = [np.pad(twelve.images[0], ((0, 0), (200, 0)), "edge")]
    assert centres(grid_wells(1, 2, images)) == pytest.approx(
        np.array([[359.5, 239.5], [679.5, 239.5]]), abs=2
    )


def test_without_a_plate_the_image_is_divided():
    wells = grid_wells(28, 2, [np.zeros((2800, 1000), np.uint8)])
    assert names(wells)[:3] + names(wells)[-1:] == ["A1", "A2", "B1", "AB2"]
    corners = np.array([[500, 0], [1000, 0], [1000, 100], [500, 100]])
    assert wells[1].outline == pytest.approx(corners - 0.5)


@pytest.mark.parametrize("grid", [(0, 3), (2, -1), (20, 20)])
def test_an_impossible_grid_is_refused(grid):
    with pytest.raises(UndulaError, match="at most 384 wells"):
        grid_wells(*grid, [np.zeros((64, 64), np.uint8)])


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(50, 50)], "A1"),
        ([(50, 50), (150, 50), (160, 50)], "A2"),
        ([(104, 50)], "A1"),
        ([(107, 50)], "A2"),
        ([(50, -10)], "A1"),
        ([(50, -40)], None),
        ([(np.nan, np.nan), (np.nan, np.nan), (150, 50)], "A2"),
        ([(np.nan, np.nan)], None),
    ],
)
def test_well_of(points, expected):
    square = np.array([[0.0, 0], [100, 0], [100, 100], [0, 100]])
    wells = [Region("A1", square), Region("A2", square + np.array([110, 0]))]
    assert well_of(np.array(points, np.float32), wells) == expected
    assert well_of(np.array(points), []) is None


@pytest.mark.parametrize("keeps_moving", [False, True])
def test_wells_survive_a_knock_and_their_loss_is_reported(keeps_moving):
    recording = plate(fps=5)
    images = [frame.image for frame in recording]
    shifts = [3 * (index // 2) if keeps_moving else 24 * (index > 2) for index in range(20)]
    simulation = Film(
        [np.roll(image, shift, 1) for image, shift in zip(images, shifts, strict=True)]
    )
    tracking = tracked(simulation, wells="3x4" if keeps_moving else None)
    if keeps_moving:
        assert not tracking.wells and any("wells" in note for note in tracking.notes)
    else:
        assert centres(tracking.wells) == pytest.approx(centres(recording.truth.wells), abs=2)
        assert {track.well for track in tracking.tracks} == set(names(recording.truth.wells))


@pytest.mark.parametrize("seed", range(7))
def test_bright_rims_from_6_to_384_wells(seed):
    case = with_bright_rims(seed)
    found = find_wells(case.images, worm_length_px=case.worm_length_px)
    assert names(found) == names(case.wells)
    width = np.ptp(case.wells[0].outline[:, 0])
    assert centres(found) == pytest.approx(centres(case.wells), abs=0.05 * width)


@pytest.mark.parametrize("seed", range(4))
def test_arenas_that_form_no_lattice_are_noticed(seed):
    assert is_warned_of(troughs(seed))
    assert not is_warned_of(fed(seed))


def test_worms_in_separate_dishes_are_not_pooled_in_silence():
    rig = Rig(arena="round", size_px=(170, 170), um_per_px=25, fps=5)
    left, right = (simulate(rig=rig, duration_s=2, seed=seed) for seed in (1, 2))
    below, above = ((0, 110), (0, 20)), ((110, 0), (0, 0))
    images = [
        np.hstack([np.pad(one.image, below, "edge"), np.pad(other.image, above, "edge")])
        for one, other in zip(left, right, strict=True)
    ]
    tracking = tracked(Film(images, 5))
    assert not tracking.wells
    assert any("2 separate arenas" in note for note in tracking.notes)
    assert not any("arenas" in note for note in tracked(Film(images, 5), wells="1x1").notes)
