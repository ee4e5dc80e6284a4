from dataclasses import replace

import numpy as np
import pytest

from undula.analyses.embed.crops import heading_of, in_crop, plan_crops
from undula.model.track import Flag
from undula.simulate import STEADY, Rig, simulate
from undula.simulate.variety import midlines_from


def test_heading_points_to_the_head_and_turns_smoothly_into_a_coil():
    curls = np.linspace(0, 12, 200)[:, None] * np.linspace(-0.5, 0.5, 48)
    midline = midlines_from(curls + 1.0)
    assert heading_of(midline) == pytest.approx(1.0 - np.pi)
    head = in_crop(midline[:1], np.zeros((1, 2)), heading_of(midline[:1]))[0, 0]
    assert head == pytest.approx([0, -0.5])


def test_only_whole_worms_that_can_be_told_apart_are_planned():
    truth = simulate(duration_s=1).truth
    (track,) = truth.tracks
    track.flags[:] = 0
    track.flags[[1, 2, 3, 4, 5]] = (
        Flag.NOT_SEEN,
        Flag.AT_EDGE,
        Flag.TOUCHING,
        Flag.TOUCHING,
        Flag.COILED,
    )
    track.midline[[4, 5]] = np.nan
    plan = plan_crops(truth, head_up=True)
    assert plan.rows["frame"][:4].tolist() == [0, 3, 5, 6]
    assert plan.rows["coiled"][2] and plan.rows["head_up"].all()  # the short gap is bridged
    assert 5 not in plan_crops(truth, head_up=True, need_midline=True).rows["frame"]
    assert np.isnan(plan_crops(truth, head_up=False).rows["angle"]).all()
    track.head_confidence[:] = 0.5
    assert not plan_crops(truth, head_up=True).rows["head_up"].any()


def test_one_scale_keeps_relative_size_until_a_worm_would_be_illegible():
    sizes = (1000, 1000, 1000, 800, 300, 1500)
    strains = [replace(STEADY, length_um=size, width_um=size / 14) for size in sizes]
    truth = simulate(strains, Rig(size_px=(1200, 900)), worms=6, duration_s=0.1).truth
    rows = plan_crops(truth, head_up=True).rows[:6]
    assert rows["length"] / rows["side"] == pytest.approx([0.85] * 3 + [0.68, 0.55, 0.92], abs=0.01)
