import cv2
import numpy as np
import pytest

from benchmarks.wells import filmed, lawn_error, outline_error, turned
from undula.io import open_frames
from undula.simulate import Rig, random_rig, simulate
from undula.tracking.plate.lawn import find_lawn
from undula.tracking.plate.wells import find_wells

Y, X = np.mgrid[:480, :640]
CIRCLE = cv2.ellipse2Poly((320, 240), (130, 130), 0, 0, 360, 3)
NO_LAWN = [
    *("chemotaxis/chemotaxis.avi", "colour/colour.mp4", "crawl/crawl.avi", "debris/debris.mp4"),
    *("darkfield/darkfield.avi", "dense_swim/dense_swim.avi", "imgstore/000000.mp4"),
    *("light_pulse/elongation.gif", "masked/masked.avi", "omega/omega.mp4", "swim/frames"),
    *("plate25/plate25.mp4", "whole_plate/whole_plate.mkv"),
]


def plate(**settings):
    rig = Rig(um_per_px=20, fps=1, vignetting=0.3, debris=15, tracks=0.1, old_tracks=8, **settings)
    return filmed(simulate(rig=rig, worms=4, duration_s=4, seed=2))


def distance(x=320, y=240):
    return np.hypot(X - x, Y - y)


def lawn_in(shade):
    image = 180 * shade + np.random.default_rng(0).normal(0, 1.5, X.shape)
    return find_lawn([image.clip(0, 255).astype(np.uint8)], worm_length_px=40)


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize("polarity", ["dark", "bright"])
@pytest.mark.parametrize("arena", ["frame", "round", "square"])
def test_a_lawn_is_found_and_bare_agar_is_not(arena, polarity, told):
    known = {"worm_length_px": 50, "polarity": polarity if told else None}
    case = plate(lawn=0.15, arena=arena, polarity=polarity)
    assert lawn_error(find_lawn(case.images, **known), case) < 0.015
    assert find_lawn(plate(arena=arena, polarity=polarity).images, **known) is None


def test_a_lawn_that_the_frame_cuts():
    case = turned(plate(lawn=0.2, bits=16), 0, shift=(0, 105))
    assert case.lawn[:, 1].max() > 480
    assert lawn_error(find_lawn(case.images, worm_length_px=None), case) < 0.02


def test_a_lawn_that_differs_only_in_texture():
    grain = cv2.GaussianBlur(np.random.default_rng(1).normal(0, 0.09, X.shape), (0, 0), 1)
    assert outline_error(lawn_in(1 + grain * (distance() < 130)), CIRCLE) < 4


def test_a_faint_lawn_with_a_thick_edge():
    inwards = 130 - distance()
    assert (
        outline_error(
            lawn_in(1 - (inwards > 0) * (0.02 + 0.1 * np.exp(-abs(inwards) / 15))), CIRCLE
        )
        < 2
    )


def test_of_two_lawns_neither_is_given():
    left, right = (0.1 * (distance(x) < 90) for x in (170, 470))
    assert lawn_in(1 - left) is not None
    assert lawn_in(1 - left - right) is None


@pytest.mark.parametrize(
    "shade",
    [
        pytest.param(1 - 0.2 * (abs(distance() - 150) < 8), id="faint rim"),
        pytest.param(1 - 0.6 * (distance() < 100), id="drop"),
        pytest.param(1 - 0.6 * (distance() / 400) ** 2, id="vignetting"),
        pytest.param(1 - 0.3 * np.exp(-((distance() / 110) ** 2)), id="shadow"),
        pytest.param(1 - 0.1 * (distance() < 25), id="smaller than a worm"),
    ],
)
def test_lookalikes(shade):
    assert lawn_in(shade) is None


@pytest.mark.parametrize("count", [30, 100, 300])
def test_dense_trails_are_not_a_lawn(count):
    random, marks = np.random.default_rng(count), np.zeros(X.shape, np.uint8)
    for start in random.normal((320, 240), 55, (count, 2)):
        angles = random.uniform(0, 7) + 0.8 * np.sin(np.arange(60) / 3)
        path = 2 * np.cumsum(np.stack([np.cos(angles), np.sin(angles)], axis=-1), axis=0)
        cv2.polylines(marks, [(start + path - path.mean(axis=0)).astype(np.int32)], False, 1, 2)
    assert lawn_in(1 - 0.12 * marks) is None


@pytest.mark.parametrize("seed", [*range(12), 608])
def test_random_rigs_show_no_lawn_but_their_own(seed):
    case = filmed(random_rig(seed, duration_s=0.1), 1)
    lawn = find_lawn(case.images, worm_length_px=None)
    assert lawn is None or lawn_error(lawn, case) < 0.03


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (32, 32), (300, 400)])
@pytest.mark.parametrize("length", [None, 5000])
def test_blank_and_noisy_images(shape, length):
    noise = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    assert find_lawn([noise], worm_length_px=length) is None
    assert find_lawn([noise * 0], worm_length_px=length) is None


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("turns", range(4))
def test_the_real_square_lawn(data, count, turns):
    # Model-labelled corners.
    corners = np.array([[180, 108], [370, 76], [482, 100], [478, 396], [168, 404]], np.int32)
    true = np.rot90(cv2.fillPoly(np.zeros(X.shape, np.uint8), [corners], 1), turns)
    images = open_frames(data / "video/lawn/frames").sample(count)
    images = [np.ascontiguousarray(np.rot90(image, turns)) for image in images]
    lawn = find_lawn(images, worm_length_px=50)
    found = cv2.fillPoly(np.zeros(true.shape, np.uint8), [lawn.round().astype(np.int32)], 1)
    assert (found & true).sum() / (found | true).sum() > 0.9
    assert find_wells(images, worm_length_px=None) == []


@pytest.mark.parametrize("clip", NO_LAWN)
def test_other_real_clips_have_neither_lawn_nor_wells(data, clip):
    images = open_frames(data / "video" / clip).sample(3)
    for some in (images, images[:1]):
        assert find_lawn(some, worm_length_px=None) is None
        assert find_wells(some, worm_length_px=None) == []


def test_a_single_real_well_is_neither_a_lawn_nor_a_plate(data):
    paths = sorted((data / "stills/bbbc010").glob("*.tif"))
    assert paths
    for path in paths:
        images = open_frames(path).sample(1)
        assert find_lawn(images, worm_length_px=None) is None
        assert find_wells(images, worm_length_px=None) == []
