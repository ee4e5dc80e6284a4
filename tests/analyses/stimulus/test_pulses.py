import numpy as np
import pytest

from benchmarks.stimulus import PULSES, lamp
from undula.analyses.stimulus.pulses import (
    find_pulses,
    joined_trains,
    kind_of,
    pulse_kinds,
    room_around,
)

TIME_S = np.arange(3000) / 25


def light(pulses, gain, noise=0.002):
    level = 100 * (1 - TIME_S / 600 + noise * np.random.default_rng(0).normal(size=len(TIME_S)))
    for start_s, end_s in pulses:
        level[(start_s <= TIME_S) & (end_s > TIME_S)] *= gain
    return level


@pytest.mark.parametrize("gain", [0.2, 0.95, 1.03, 2.4])
@pytest.mark.parametrize("pulses", [[(10, 15), (30, 30.4), (60, 80)], [(10, 100)]])
def test_pulses_are_found_to_the_frame_under_a_fading_lamp(pulses, gain):
    found = find_pulses(TIME_S, light(pulses, gain))
    np.testing.assert_allclose(found.pulses, pulses, atol=0.041)
    assert (found.is_darker, found.stray_steps_s) == (gain < 1, ())


def test_a_pulse_no_larger_than_the_flicker_is_found():
    found = find_pulses(TIME_S, light([(20, 40)], 1.05, noise=0.02))
    np.testing.assert_allclose(found.pulses, [(20, 40)], atol=0.2)


def test_flashing_light_is_one_stimulus():
    flashes = [(20 + at * 0.32, 20.16 + at * 0.32) for at in range(20)]
    found = find_pulses(TIME_S + 1e-9, light(np.array(flashes) - 1e-6, 1.3))
    np.testing.assert_allclose(found.pulses, [(20, 26.24)], atol=0.05)
    assert joined_trains([(9, 10), (1, 5), (2, 3), (5.5, 6)]) == [(1, 6), (9, 10)]


def test_a_change_that_stays_is_no_pulse_and_does_not_turn_gaps_into_pulses():
    assert find_pulses(TIME_S, light([(50, 999)], 1.2)).pulses == []
    found = find_pulses(TIME_S, light([(0, 4), (30, 35), (60, 65)], 1.2))
    assert (found.pulses, found.stray_steps_s) == ([(30, 35), (60, 65)], (4,))


def test_bad_lamps_rarely_give_a_pulse_and_hide_no_clear_one():
    dark = (find_pulses(*lamp(np.random.default_rng([5, seed]))) for seed in range(200))
    assert sum(bool(each.pulses) for each in dark) <= 2
    for seed in range(20):
        found = find_pulses(*lamp(np.random.default_rng([6, seed]), PULSES, 0.3))
        np.testing.assert_allclose(found.pulses, PULSES, atol=0.41)


@pytest.mark.parametrize("values", [[], [1.0] * 5, [0.0] * 99, [np.nan] * 99])
def test_a_bare_trace_has_no_pulse(values):
    assert find_pulses(TIME_S[: len(values)], np.array(values)).pulses == []


def test_kinds_of_pulse_and_their_windows():
    pulses = [(420 + 65 * at, 425 + 65 * at) for at in range(5)] + [(745, 835)]
    durations = np.diff(pulses)[:, 0]
    kinds = pulse_kinds(durations, room_s=room_around(pulses, 0, 850))
    assert [(k.name, k.before_s, k.after_s) for k in kinds] == [("short", 5, 10), ("long", 30, 15)]
    assert kind_of(durations, kinds).tolist() == [0] * 5 + [1]
    assert [kind.name for kind in pulse_kinds(np.array([0.5, 2, 2.1, 10]))] == ["0.5s", "2s", "10s"]
    assert [kind.name for kind in pulse_kinds(2.0 ** np.arange(9))] == ["short", "long"]
