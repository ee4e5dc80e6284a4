from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.tabular.sheet import parse_stimuli
from undula.simulate import STEADY, Rig
from undula.simulate.motion import Role
from undula.simulate.simulation import Simulation

TAPS = [6, 14, 22, 30, 38]
WORM = replace(STEADY, reversal_s=2.0)


def plate(onsets, fps=10, seed=0, duration_s=45):
    """Simulate a worm for each list of times at which it reverses."""
    roles = [Role(strain=WORM, script=[(at, "reversal") for at in own]) for own in onsets]
    rig = Rig(size_px=(3000, 3000), um_per_px=20, fps=fps)
    return Simulation(roles, rig, duration_s=duration_s, seed=seed)


@pytest.mark.parametrize("text", ["10 20", "10, 20", "10,20", "10-10 20-20", "10 s; 20 s", "20 10"])
def test_taps_are_read_as_people_type_them(text):
    assert parse_stimuli(text) == ((10, 10), (20, 20))


def test_a_decimal_comma_is_not_a_list():
    assert parse_stimuli("10,5") == ((10.5, 10.5),)
    assert parse_stimuli("2,5 7,5-9") == ((2.5, 2.5), (7.5, 9))
    assert len(parse_stimuli("10,20,30")) == 3


@pytest.mark.parametrize("fps", [5, 25])
@pytest.mark.parametrize("latency_s", [0, 0.5])
def test_a_reversal_is_measured_as_it_was_planted(fps, latency_s):
    simulation = plate([[6 + latency_s], []], fps, duration_s=12)
    (row,) = undula.stimulus(simulation.truth, stimuli=[6], um_per_px=20).by_stimulus.itertuples()
    assert (row.reversal_probability, row.worms_scored, row.worms_reversed) == (0.5, 2, 1)
    track = simulation.truth.tracks[0]
    step = np.diff(track.midline[:, 24], axis=0)
    is_back = (step * (track.midline[1:, 22] - track.midline[1:, 26])).sum(axis=1) < 0
    path = 20 * np.hypot(*np.diff(track.centroid, axis=0).T)
    assert row.reversal_latency == pytest.approx(track.time_s[is_back.argmax()] - 6, abs=0.15)
    assert row.reversal_duration == pytest.approx(is_back.sum() / fps, abs=0.25)
    assert row.reversal_distance == pytest.approx(path[is_back].sum(), rel=0.1)


def test_worms_that_cannot_respond_are_left_out_and_counted():
    truth = plate([[6], [], [5], [6], [8]], duration_s=12).truth
    truth.tracks[3].midline[50:80] = np.nan
    found = undula.stimulus(truth, stimuli="6")
    counts = found.by_stimulus.filter(like="worms_").iloc[0].tolist()
    assert counts == [3, 1, 1, 1]
    assert found.by_stimulus.reversal_probability[0] == pytest.approx(1 / 3)
    longer = undula.stimulus(truth, stimuli="6", response_s=3).by_stimulus
    assert longer.worms_reversed[0] == 2


def test_a_strain_that_habituates_differs_from_one_with_the_same_mean_that_does_not():
    random, plates = np.random.default_rng(0), {}
    for strain, counts in {"N2": [4, 3, 1, 1, 1], "flat": [2, 2, 2, 2, 2]}.items():
        for number in range(4):
            responders = np.add(counts, random.integers(-1, 1, 5) * (np.arange(5) > 0))
            onsets = [np.compress(responders > worm, TAPS) for worm in range(4)]
            plates[f"{strain}{number}"] = plate(onsets, fps=5, seed=len(plates)).truth
    sheet = pd.DataFrame({"recording": [*plates], "strain": [name[:-1] for name in plates]})
    sheet["stimuli"] = "6, 14, 22, 30, 38"
    found = undula.stimulus(plates, sheet=sheet, control="N2", series="speed", shuffles=99)
    first = found.by_stimulus.query("stimulus == '1'").groupby("strain").reversal_probability
    assert dict(first.mean()) == {"N2": 1, "flat": 0.5}
    q = found.table("stimulus_reversals").query("group == 'flat'").set_index("feature").q
    assert q["reversal_probability_decline"] < 0.01 < 0.05 < q["reversal_probability"]
    assert any(text.startswith("flat differs from N2") for text in found.findings)
    assert "within 1 s of the start" in found.section.methods
