from dataclasses import replace

import numpy as np
import pytest

from undula.analyses.embed.cropping import drawn_crops, video_crops
from undula.analyses.embed.crops import BACKGROUND, CONTRAST, heading_of, plan_crops, wrapped
from undula.model.track import Flag
from undula.model.tracking import Overrides
from undula.simulate import COILER, DUMPY, WILD_TYPE, Rig, encounter, simulate
from undula.tracking import prepare

RIG = Rig(size_px=(320, 240), fps=5)


def joined(blocks):
    rows, images = map(np.concatenate, zip(*blocks, strict=True))
    return rows, (BACKGROUND - images.astype(float)) / CONTRAST


def setup_of(simulation):
    return prepare(simulation, Overrides()).setup


def filmed(simulation, tracking=None, *, size_px=48, head_up=True):
    plan = plan_crops(tracking or simulation.truth, head_up=head_up)
    return joined(video_crops(simulation, plan, size_px=size_px, setup=setup_of(simulation)))


def drawn(simulation, *, size_px=48):
    return joined(drawn_crops(plan_crops(simulation.truth, head_up=True), size_px=size_px))


def likeness(first, second):
    """The cosine between each pair of images."""
    norms = [np.linalg.norm(each, axis=(1, 2)) for each in (first, second)]
    return (first * second).sum(axis=(1, 2)) / norms[0] / norms[1]


@pytest.mark.parametrize(
    ("changes", "size_px"),
    [
        ({}, 48),
        ({}, 128),
        ({"polarity": "bright", "bits": 12}, 48),
        ({"background": 0.4, "contrast": 0.15, "uneven_light": 0.3, "debris": 15}, 48),
        ({"um_per_px": 3.0, "size_px": (640, 640), "camera": "follow"}, 48),
    ],
)
def test_crops_show_the_true_body_head_up_on_plain_grey(changes, size_px):
    simulation = simulate(WILD_TYPE, replace(RIG, **changes), duration_s=3, seed=2)
    (rows, shades), (true_rows, truth) = (
        way(simulation, size_px=size_px) for way in (filmed, drawn)
    )
    assert len(rows) == 15 and np.median(likeness(shades, truth)) > 0.93
    assert np.median(shades.max(axis=(1, 2))) == pytest.approx(1.1, abs=0.2)
    assert not shades[:, :, [0, -1]].any()
    assert abs(rows["x"] - true_rows["x"]).max() < 0.04 * rows["length"][0]
    assert abs(wrapped(rows["angle"] - heading_of(simulation.truth.tracks[0].midline))).max() < 1e-5


def test_a_touching_neighbour_is_cleaned_away():
    simulation = encounter(1, kind="alongside")
    (rows, shades), (true_rows, truth) = filmed(simulation), drawn(simulation)
    flags = np.array([track.flags for track in simulation.truth.tracks])
    touching = flags[rows["track"], rows["frame"]] & Flag.TOUCHING > 0
    assert np.array_equal(rows["frame"], true_rows["frame"]) and touching.sum() > 10
    plan = plan_crops(simulation.truth, head_up=True)
    plan.touching[:] = False
    uncleaned = joined(video_crops(simulation, plan, size_px=48, setup=setup_of(simulation)))[1]
    cleaned, left = (np.median(likeness(each, truth)[touching]) for each in (shades, uncleaned))
    assert cleaned > max(left + 0.05, 0.85)


@pytest.mark.parametrize("strain", [COILER, DUMPY])
def test_no_midline_is_needed(strain):
    simulation = simulate([strain, WILD_TYPE], RIG, worms=2, duration_s=3, seed=4)
    tracks = [replace(each, midline=each.midline * np.nan) for each in simulation.truth.tracks]
    rows, shades = filmed(simulation, replace(simulation.truth, tracks=tracks))
    assert len(rows) == 30 and not rows["head_up"].any()
    along = np.arange(48) - 23.5
    mask = (shades > 0.3) / (shades > 0.3).sum(axis=(1, 2), keepdims=True)
    for axis in (1, 2):
        assert abs(mask.sum(axis=axis) @ along).max() < 1.2
    assert (mask.sum(axis=2) @ along**2 > 0.95 * mask.sum(axis=1) @ along**2).all()
