from dataclasses import replace

import numpy as np
import pytest

from undula.analyses.embed import files
from undula.analyses.embed.cropping import drawn_crops
from undula.analyses.embed.crops import heading_of, plan_crops, wrapped
from undula.analyses.embed.presets import COMPACT
from undula.simulate import WILD_TYPE, Rig, simulate

RIG = Rig(fps=10, arena="open")


def head_is_up(tmp_path, truth, *, known=slice(0), unknown=()):
    """Store crops whose head is `known` in some frames only, and which lack some columns."""
    plan = plan_crops(truth, head_up=True)
    plan.rows["head_up"] = False
    plan.rows["head_up"][known] = True
    for column in unknown:
        plan.rows[column] = np.nan
    path = tmp_path / "crops.h5"
    files.write_crops(path, drawn_crops(plan, size_px=48), files.CropsMetadata(), COMPACT)
    rows = files.read_crop_rows(path)
    heading = heading_of(np.stack([track.midline for track in truth.tracks]))
    return abs(wrapped(rows["angle"] - heading[rows["track"], rows["frame"]])) < np.pi / 2, rows


@pytest.mark.parametrize("unknown", [(), ("x", "y"), ("time_s",)])
def test_the_head_stays_up_through_a_reversal_and_is_found_again_after_a_turn(tmp_path, unknown):
    script = [(4, "reversal"), (7, "omega")]
    truth = simulate(WILD_TYPE.without_events(), RIG, worms=4, duration_s=20, script=script).truth
    is_up, rows = head_is_up(tmp_path, truth, unknown=unknown)
    assert is_up[(rows["frame"] < 65) | (rows["frame"] > 160)].all() and is_up.mean() > 0.9


def test_a_midline_beside_the_gap_outweighs_movement(tmp_path):
    backing = replace(WILD_TYPE.without_events(), backward=True)
    truth = simulate(backing, RIG, duration_s=8).truth
    truth.tracks[0].width[:] = (truth.tracks[0].width + truth.tracks[0].width[:, ::-1]) / 2
    assert not head_is_up(tmp_path, truth)[0].any()
    assert head_is_up(tmp_path, truth, known=slice(-3, None))[0].all()


def test_the_blunt_end_of_a_still_worm_is_its_head(tmp_path):
    still = replace(WILD_TYPE, gait="paralysed", foraging_rad=0)
    assert head_is_up(tmp_path, simulate(still, RIG, worms=6, duration_s=1).truth)[0].all()
