from dataclasses import replace

import numpy as np
import pytest

from undula.model.errors import UndulaError
from undula.posture.polyline import lengths
from undula.simulate import STEADY, WILD_TYPE, LightResponse, Rig, simulate

RIG = Rig(size_px=(160, 120), um_per_px=30, fps=10, arena="open")
PULSES = [(2, 5), (10, 13)]


def test_a_strain_without_a_response_ignores_light_that_the_camera_sees():
    dark = simulate(rig=RIG, duration_s=14)
    lit = simulate(rig=RIG, duration_s=14, pulses=PULSES)
    idle = simulate(replace(WILD_TYPE, light=LightResponse()), RIG, duration_s=14, pulses=PULSES)
    for other in (lit, idle):
        np.testing.assert_array_equal(other.truth.tracks[0].midline, dark.truth.tracks[0].midline)
    gains = [lit.render(at).mean() / dark.render(at).mean() for at in (19, 20, 49, 50, 100)]
    np.testing.assert_allclose(gains, [1, 1.25, 1.25, 1, 1.25], atol=0.002)


def test_length_and_pace_follow_the_light():
    strain = replace(STEADY, light=LightResponse(length=0.9, pace=0.25, lag_s=0.2))
    recording = simulate(strain, RIG, duration_s=14, pulses=PULSES)
    at = [15, 45, 90, 125]
    length_um = lengths(recording.truth.tracks[0].midline)[at] * RIG.um_per_px
    np.testing.assert_allclose(length_um / strain.length_um, [1, 0.9, 1, 0.9], atol=1e-3)
    frequency = recording.behaviour[0].frequency_hz[at] / strain.frequency_hz
    np.testing.assert_allclose(frequency, [1, 0.25, 1, 0.25], atol=0.01)


def test_a_startled_worm_reverses_at_each_onset():
    strain = replace(STEADY, light=LightResponse(reverses=1, pace=2))
    events = simulate(strain, RIG, duration_s=14, pulses=PULSES).behaviour[0].events
    assert [(event.kind, round(event.start_s, 1)) for event in events] == [
        ("reversal", 2),
        ("reversal", 10),
    ]


def test_impossible_light_is_refused():
    with pytest.raises(UndulaError, match=r"length is 0\.1"):
        LightResponse(length=0.1)
    with pytest.raises(UndulaError, match="end of a pulse"):
        simulate(pulses=[(5, 3)])
