"""Speed, waves, events and states against simulated truth."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.features.cases import pooled
from tests.features.worms import crawler, recording, seconds, without_midlines
from undula.features import event_table, measure, summarise
from undula.model.errors import UndulaError
from undula.model.track import Flag
from undula.simulate import (
    BACKER,
    COILER,
    DUMPY,
    LOOPY,
    PARALYSED,
    STEADY,
    SWIMMER,
    WILD_TYPE,
    Rig,
    simulate,
)


@cache
def observe(strain, *, fps=25, worms=3, duration_s=90, script=(), noise_um=3):
    """Return the truth and the series of jittery tracks that have no midline in a coil."""
    rig = Rig(fps=fps, size_px=(6000, 6000))
    simulation = simulate(strain, rig, worms=worms, duration_s=duration_s, script=script, seed=1)
    tracking, random = simulation.truth.on_plate(rig.um_per_px), np.random.default_rng(0)
    for track in tracking.tracks:
        track.midline[:] += random.normal(0, noise_um, track.midline.shape)
        track.centroid[:] += random.normal(0, noise_um / 2, track.centroid.shape)
        track.midline[track.flags & Flag.COILED > 0] = np.nan
    return simulation.behaviour, measure(tracking, fps=fps)


@pytest.mark.parametrize("fps", [15, 30])
@pytest.mark.parametrize("strain", [WILD_TYPE, DUMPY, LOOPY, BACKER], ids=lambda s: s.name)
def test_crawling_is_within_3_percent_of_truth(strain, fps):
    truth, series = observe(replace(strain, variation=0.0), fps=fps)
    values = summarise(series, fps=fps)
    state, speed, frequency = (
        np.concatenate([getattr(worm, name) for worm in truth])
        for name in ("state", "speed_um_s", "frequency_hz")
    )
    measured = ~np.isnan(pooled(series, "speed"))
    assert values["centroid_speed_50th"] == pytest.approx(np.median(np.abs(speed)), rel=0.03)
    # Tierpsy's speed follows the middle two thirds, which in a loopy worm is not the centre.
    tolerance = 0.04 if strain is LOOPY else 0.03
    assert values["speed_50th"] == pytest.approx(np.median(speed[measured]), rel=tolerance)
    running = np.isin(state, ("forward", "backward"))
    assert values["bend_frequency_50th"] == pytest.approx(np.median(frequency[running]), rel=0.03)
    assert values["wavelength_norm_50th"] == pytest.approx(strain.wavelength, rel=0.03)
    direction = pooled(series, "wave_direction")
    assert np.mean((direction == np.sign(speed))[~np.isnan(direction)]) > 0.97
    assert values["gait_crawling_fraction"] > 0.9


@pytest.mark.parametrize("fps", [15, 30])
def test_swimming_is_within_3_percent_of_truth(fps):
    strain = replace(SWIMMER, variation=0.0)
    truth, series = observe(strain, fps=fps, duration_s=30)
    values = summarise(series, fps=fps)
    frequency = np.concatenate([worm.frequency_hz for worm in truth])
    speed = np.concatenate([worm.speed_um_s for worm in truth])
    assert values["bend_frequency_w_swimming_50th"] == pytest.approx(np.median(frequency), rel=0.03)
    assert values["body_bend_rate"] == pytest.approx(2 * frequency.mean(), rel=0.03)
    assert values["wavelength_norm_50th"] == pytest.approx(strain.wavelength, rel=0.03)
    assert values["travel_speed_50th"] == pytest.approx(np.median(speed), rel=0.03)
    assert values["gait_swimming_fraction"] > 0.99
    assert values["paralysed_fraction"] == values["reversal_frequency"] == 0


def test_a_slow_long_wave_has_no_gait():
    _, series = observe(replace(SWIMMER, frequency_hz=0.25), worms=1, duration_s=20)
    values = summarise(series, fps=25)
    assert values["wavelength_norm_50th"] > 1
    assert np.isnan(values["gait_swimming_fraction"])


def test_amplitudes_are_those_of_the_meander():
    worm = crawler(seconds(20), sway=0.5)
    values = summarise(measure(recording(worm), fps=25), fps=25)
    assert values["wave_amplitude_50th"] == pytest.approx(np.ptp(worm.midline[..., 1]) / 2, 0.03)
    # Each chord averages the direction over a sixth of the body, and the two are a sixth apart.
    half_step = np.pi / 6 / 0.65
    expected = 0.5 * 2 * np.sin(half_step) ** 2 / half_step
    assert values["bend_amplitude_50th"] == pytest.approx(expected, rel=0.03)


def test_the_frame_rate_is_not_a_phenotype():
    slow, fast = (
        summarise(observe(replace(WILD_TYPE, variation=0.0), fps=fps)[1], fps=fps)
        for fps in (15, 30)
    )
    names = ["speed_50th", "speed_midbody_50th", "speed_head_tip_50th", "centroid_speed_50th"]
    names += [f"curvature_{part}_abs_50th" for part in ("head", "neck", "midbody", "hips", "tail")]
    assert [slow[name] for name in names] == pytest.approx([fast[name] for name in names], rel=0.03)


def test_halving_the_rate_of_a_real_track_changes_little(load_case):
    case = load_case("stage_dropped_30fps")
    (track,) = case.raw.tracks
    rows = np.flatnonzero(np.rint(track.time_s * 30) % 2 == 0)
    arrays = {k: v[rows] for k, v in vars(track).items() if isinstance(v, np.ndarray)}
    full = summarise(case.measure(case.raw), fps=30)
    half = summarise(case.measure(recording(replace(track, **arrays)), fps=15), fps=15)
    for name in ("speed_50th", "curvature_midbody_abs_50th"):
        assert half[name] == pytest.approx(full[name], rel=0.03)


@pytest.mark.parametrize("fps", [15, 30])
def test_reversals_are_counted_within_3_percent(fps):
    truth, series = observe(WILD_TYPE, fps=fps, worms=8, duration_s=240)
    expected = sum(event.kind == "reversal" for worm in truth for event in worm.events)
    found = event_table(series, fps=fps, labels=["reversal"])
    assert expected > 40
    assert len(found) == pytest.approx(expected, rel=0.03)


def test_the_event_table_follows_a_script():
    script = ((5, "reversal"), (25, "reversal"), (26, "omega"), (50, "omega"), (65, "pause"))
    (truth,), series = observe(STEADY, worms=1, duration_s=80, script=script)
    events = event_table(series, fps=25)
    kinds = ["reversal", "reversal", "pirouette", "omega_turn", "omega_turn"]
    assert [event.kind for event in events] == kinds
    assert all(event.complete for event in events)
    pirouette = events.pop(2)
    assert (pirouette.start_s, pirouette.end_s) == (events[1].start_s, events[2].end_s)
    for event, true in zip(events, truth.events, strict=False):
        if event.kind == "reversal":
            expected = (true.start_s, true.end_s)
            assert (event.start_s, event.end_s) == pytest.approx(expected, abs=0.2)
            assert event.distance == pytest.approx(STEADY.speed_um_s * event.duration_s, rel=0.2)
        else:
            assert true.start_s < event.start_s < true.end_s
            assert event.reorientation_rad > 1
    values = summarise(series, fps=25)
    assert values["reversal_frequency"] == pytest.approx(2 / 80, rel=0.03)
    assert values["pirouette_duration_50th"] == pytest.approx(pirouette.duration_s)


@pytest.mark.parametrize("fps", [10, 15, 30])
@pytest.mark.parametrize(("between", "count"), [(200, 2), (0, 1)], ids=["advance", "hesitation"])
def test_a_brief_advance_parts_two_reversals(fps, between, count):
    time_s = seconds(10, fps)
    speed = np.array([200, -200, between, -200, 200])[np.digitize(time_s, [2.99, 4.99, 5.29, 6.99])]
    series = measure(recording(crawler(time_s, speed=np.cumsum(speed) / fps)), fps=fps)
    assert len(event_table(series, fps=fps, labels=["reversal"])) == count


def test_an_event_cut_by_the_start_is_listed_but_not_counted():
    series = measure(recording(crawler(seconds(5), speed=-200.0)), fps=25)
    assert [(e.kind, e.complete) for e in event_table(series, fps=25)] == [("reversal", False)]
    assert summarise(series, fps=25)["reversal_frequency"] == 0
    with pytest.raises(UndulaError, match="no bouts"):
        event_table(series, fps=25, labels=["speed"])


def test_time_coiled_follows_the_flags():
    worm = without_midlines(crawler(seconds(20)), slice(100, 300))
    assert np.isnan(summarise(measure(recording(worm), fps=25), fps=25)["coiled_fraction"])
    worm.flags[100:200], worm.flags[200:300] = Flag.COILED, Flag.TOUCHING
    values = summarise(measure(recording(worm), fps=25), fps=25)
    assert (values["coiled_fraction"], values["coiled_duration_50th"]) == (0.25, 4)
    coiler, usual = (summarise(observe(strain)[1], fps=25) for strain in (COILER, WILD_TYPE))
    assert coiler["coiled_fraction"] > 5 * usual["coiled_fraction"]


def test_roaming_and_dwelling():
    time_s = seconds(120)
    travel = 200 * np.minimum(time_s, 40) + 150 * np.sin(time_s) * (time_s > 13 * np.pi)
    values = summarise(measure(recording(crawler(time_s, speed=travel)), fps=25), fps=25)
    assert values["roaming_fraction"] == pytest.approx(1 / 3, abs=0.03)
    assert values["dwelling_fraction"] == pytest.approx(2 / 3, abs=0.03)
    assert values["paralysed_fraction"] == 0


def test_the_fraction_paralysed():
    on_the_spot = replace(SWIMMER, slip=0.999)
    _, series = observe((PARALYSED, WILD_TYPE, on_the_spot, DUMPY), worms=8, duration_s=20)
    values = summarise(series, fps=25)
    assert values["paralysed_fraction"] == pytest.approx(0.25)
    assert values["worm_count_50th"] == 8
    assert summarise(series[:1], fps=25)["body_bend_rate"] == 0


@pytest.mark.parametrize("nose_rad", [0, 0.8])
def test_a_worm_that_moves_only_its_nose_is_paralysed(nose_rad):
    time_s = seconds(20)
    worm = crawler(time_s, speed=0.0)
    points = worm.midline.view(np.complex64)[..., 0]
    swing = np.exp(1j * nose_rad * np.sin(2 * time_s))[:, None]
    points[:, :8] = points[:, 8:9] + (points[:, :8] - points[:, 8:9]) * swing
    worm.silhouette[:, 3] += 100 * swing[:, 0].imag
    values = summarise(measure(recording(worm), fps=25), fps=25)
    assert values["paralysed_fraction"] == 1
    assert values["head_movement_50th"] == pytest.approx(nose_rad / np.sqrt(2), abs=0.03)


def test_a_glimpse_of_a_moving_worm_is_no_pause():
    values = summarise(measure(recording(crawler(seconds(0.4, fps=20))), fps=20), fps=20)
    assert values["speed_50th"] > 100
    states = ("motion_mode_paused_fraction", "turn_intra_fraction", "reversal_frequency")
    assert np.isnan([values[name] for name in states]).all()
