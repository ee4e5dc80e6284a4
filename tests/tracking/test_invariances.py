"""The same worms in another picture give the same tracks."""

from dataclasses import fields

import numpy as np
import pytest

from benchmarks.scoring import Rows, match
from tests.tracking.filming import Film, images_of, plate, tracked
from undula.model.track import Track

# How to change an image, and how to bring a point of the changed one back.
CHANGES = {
    "shifted": (lambda image: np.pad(image, ((5, 0), (11, 0)), "edge"), lambda xy: xy - (11, 5)),
    "mirrored": (lambda image: image[:, ::-1], lambda xy: xy * (-1, 1) + (319, 0)),
    "upside down": (lambda image: image[::-1], lambda xy: xy * (1, -1) + (0, 239)),
    "transposed": (np.transpose, lambda xy: xy[..., ::-1]),
    "inverted": (np.invert, np.copy),
    "16 bit": (lambda image: image.astype(np.uint16) * 257, np.copy),
    "8 bits stored in 16": (lambda image: image.astype(np.uint16), np.copy),
    "on a pedestal": (lambda image: image.astype(np.uint16) + 30_000, np.copy),
    "dim": (lambda image: image // 4, np.copy),
    "enlarged": (lambda image: image.repeat(2, 0).repeat(2, 1), lambda xy: (xy - 0.5) / 2),
}


@pytest.fixture(scope="module")
def images():
    return images_of(plate(um_per_px=11, duration_s=4))


@pytest.mark.parametrize("name", CHANGES)
def test_midlines_and_heads_do_not_depend_on_the_image(images, name):
    change, back = CHANGES[name]
    first, second = tracked(Film(images)), tracked(Film([change(image) for image in images]))
    assert len(first.tracks) == len(second.tracks) == 2
    rows = Rows.of(second.tracks)
    matches = match(Rows.of(first.tracks), Rows(rows.track, rows.frame, 0, back(rows.midline)))
    assert np.median(matches.error_px) < 0.4
    assert matches.error.max() < 0.03
    assert matches.same_head.all()


def test_the_same_frames_give_the_same_bits():
    simulation = Film(images_of(plate(worms=3, duration_s=6, script=[(0.5, "delta")], debris=5)))
    first, second = tracked(simulation), tracked(simulation)
    assert first.tracks
    assert (first.scene, first.steps, first.notes) == (second.scene, second.steps, second.notes)
    for one, other in zip(first.tracks, second.tracks, strict=True):
        for field in fields(Track):
            np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))


def test_the_frames_are_left_as_they_were(images):
    copies = [image.copy() for image in images]
    tracked(Film(copies))
    np.testing.assert_array_equal(copies, images)
    assert all(image.flags.writeable for image in copies)
