"""The camera's movement over drawn plates."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.lettering import find_lettering
from undula.tracking.detection.params import DetectionParams
from undula.tracking.landmarks import CameraTracker

OPTICS = DetectionParams(polarity="dark", light=150.0, width=5.0, length=60.0)
ROWS, COLUMNS = 300, 400
GRAIN = 21 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=(ROWS, 600)), (0, 0), 2)


def agar(x):
    return 150 + GRAIN[:, x : x + COLUMNS]


def follow(images, params=OPTICS):
    """Return each frame's offset, and in how many frames it was measured."""
    view = CameraTracker(params)
    offsets = [
        view.follow(Pyramid(image.astype(np.uint8)), lambda: np.empty((0, 2))) for image in images
    ]
    return np.array(offsets), view.followed


def test_a_knock_is_found_when_noise_hides_most_landmarks():
    shifts, random = [0] * 4 + [30] * 4, np.random.default_rng(1)
    offsets, _ = follow(random.normal(agar(x), 8) for x in shifts)
    np.testing.assert_allclose(offsets, shifts, atol=1.5)


@pytest.mark.parametrize("level", [0, 255])
def test_the_view_is_followed_as_soon_as_the_light_is_back(level):
    blank = [np.full((ROWS, COLUMNS), level)] * 30
    offsets, _ = follow([agar(0), agar(0), *blank, *map(agar, range(10))])
    np.testing.assert_allclose(offsets[-10:], range(10), atol=0.3)


def test_a_moving_view_is_soon_followed_again_after_a_bare_stretch():
    bare = [np.full((ROWS, COLUMNS), 150)] * 30
    offsets, _ = follow([*map(agar, range(4)), *bare, *map(agar, range(34, 50))])
    np.testing.assert_allclose(np.diff(offsets[-8:]), 1, atol=0.3)


def test_a_larva_on_a_bare_plate_does_not_move_the_view():
    body = np.array([(100, 100), (110, 108), (120, 98), (130, 108), (138, 98)])
    images = [
        cv2.polylines(np.full((ROWS, COLUMNS), 150, np.uint8), [body + step], False, 110, 3)
        for step in range(10)
    ]
    assert not follow(images)[0].any()


@pytest.mark.parametrize(("shift", "expected"), [(1, 0), (3, 3)])
def test_a_few_landmarks_must_shift_by_more_than_they_can_by_chance(shift, expected):
    image = np.full((ROWS, COLUMNS), 150.0)
    image[50:300:100, 80:400:200] = -900
    image = cv2.GaussianBlur(image, (0, 0), 1.5)
    offsets, followed = follow([image, np.roll(image, -shift, axis=1)])
    assert followed == 1
    assert offsets[1] == pytest.approx(expected, abs=0.1)


def test_a_caption_does_not_show_that_the_camera_is_at_rest():
    image = np.full((ROWS, COLUMNS), 150, np.uint8)
    cv2.putText(image, "N2 PLATE 0386", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    assert follow([image] * 5)[1] == 4
    assert follow([image] * 5, replace(OPTICS, lettering=find_lettering(image)))[1] == 0
