"""What frames that are far apart leave empty, and that what they give is right."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.features.worms import crawler, recording, seconds
from undula.features import measure, summarise, summarise_by, time_step_notes
from undula.simulate import PARALYSED, SWIMMER, WILD_TYPE, Rig, simulate

SPEED, FORWARD, BENDS, REVERSALS, LENGTH, COUNT = NAMES = [
    "centroid_speed_50th",
    "motion_mode_forward_fraction",
    "bend_frequency_50th",
    "reversal_frequency",
    "length_50th",
    "worm_count_50th",
]


@cache
def recorded(strain, fps):
    rig = Rig(fps=fps, size_px=(4000, 4000))
    return simulate(strain, rig, worms=4, duration_s=120, seed=2).truth.on_plate(rig.um_per_px)


@cache
def values_of(strain, fps):
    return summarise(measure(recorded(strain, fps), fps=fps, names=NAMES), fps=fps, names=NAMES)


@pytest.mark.parametrize(
    ("strain", "fps", "empty"),
    [
        (WILD_TYPE, 5, []),
        (WILD_TYPE, 2, []),
        (WILD_TYPE, 1, [BENDS, REVERSALS]),
        (WILD_TYPE, 0.4, [SPEED, FORWARD, BENDS, REVERSALS]),  # one frame per cycle
        (WILD_TYPE, 0.1, [SPEED, FORWARD, BENDS, REVERSALS]),
        (SWIMMER, 15, []),
        (SWIMMER, 5, [BENDS, REVERSALS]),
        (SWIMMER, 3, [BENDS, REVERSALS]),
        (SWIMMER, 2, [SPEED, FORWARD, BENDS, REVERSALS]),  # one frame per cycle
    ],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_a_value_is_right_or_empty_with_the_reason(strain, fps, empty):
    values, reference = values_of(strain, fps), values_of(strain, 30)
    assert [name for name in NAMES if np.isnan(values[name])] == empty
    for name in set(NAMES) - set(empty):
        assert values[name] == pytest.approx(reference[name], rel=0.1), name
    notes = time_step_notes(recorded(strain, fps), fps)
    assert ["too far apart" in note for note in notes] == [True] * bool(empty)


def test_time_lapse_shows_that_still_worms_are_paralysed():
    values = summarise(measure(recorded(PARALYSED, 0.1), fps=0.1), fps=0.1)
    assert (values["paralysed_fraction"], values[SPEED]) == (1, pytest.approx(0, abs=0.1))


def test_a_still_worm_does_not_speak_for_fast_ones_that_are_lost_between_frames():
    time_s = seconds(200, fps=0.1)
    glimpses = [crawler([time], id=1 + place) for place, time in enumerate(time_s)]
    tracking = recording(crawler(time_s, speed=0.0, length=800), *glimpses)
    values = summarise(measure(tracking, fps=0.1), fps=0.1)
    assert np.isnan([values[SPEED], values["paralysed_fraction"]]).all()
    assert (values[COUNT], values["length_90th"]) == (2, pytest.approx(1000, rel=0.01))
    assert "which worm is which" in time_step_notes(tracking, 0.1)[0]


def test_each_well_is_judged_by_its_own_worms():
    tracks = [
        replace(track, well=strain.name)
        for strain in (WILD_TYPE, SWIMMER)
        for track in recorded(strain, 5).tracks
    ]
    series = measure(recording(*tracks), fps=5, names=[BENDS])
    values = summarise_by(series, fps=5, by="well", names=[BENDS]).values[:, 0]
    np.testing.assert_array_equal(values, [values_of(WILD_TYPE, 5)[BENDS], np.nan])
