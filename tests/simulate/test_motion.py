"""Truth is what was asked for, judged from the midlines and not from the simulator's own notes."""

from dataclasses import replace

import numpy as np
import pytest

from undula.model.track import Flag
from undula.simulate import (
    BACKER,
    COILER,
    PARALYSED,
    STEADY,
    STRAINS,
    SWIMMER,
    WILD_TYPE,
    Rig,
    Role,
    Simulation,
    simulate,
)

OPEN = Rig(arena="open")
CALM = {"wander": 0, "unsteadiness": 0, "variation": 0}


def midline_um(recording, worm=0):
    return recording.truth.on_plate(recording.um_per_px).tracks[worm].midline.astype(float)


def angles_of(midline):
    steps = np.diff(midline, axis=1)
    return np.unwrap(np.arctan2(steps[..., 1], steps[..., 0]), axis=1)


def signed_speed(midline, fps):
    velocity = np.gradient(midline.mean(axis=1), axis=0) * fps
    ahead = ((midline[:, 0] - midline[:, -1]) * velocity).sum(axis=1)
    return np.linalg.norm(velocity, axis=1) * np.sign(ahead)


def body_wave(midline, fps):
    """Frequency, wavelength (negative if the wave runs to the head) and amplitude in radians."""
    curvature = np.diff(angles_of(midline), axis=1)[:, 12:36] * 48
    spectrum = np.fft.rfft(curvature - curvature.mean(axis=0), 16 * len(curvature), axis=0)
    peak = abs(spectrum).sum(axis=1).argmax()
    lag = -np.polyfit(np.arange(24) / 48, np.unwrap(np.angle(spectrum[peak])), 1)[0]
    amplitude = curvature.std(axis=0).mean() * np.sqrt(2) / abs(lag)
    return peak * fps / (16 * len(curvature)), 2 * np.pi / lag, amplitude


@pytest.mark.parametrize(
    "strain",
    [
        STEADY,
        replace(STEADY, length_um=700, frequency_hz=0.7, wavelength=0.9, amplitude_rad=0.5),
        replace(STEADY, slip=0.4, amplitude_rad=0.95),
        replace(BACKER, **CALM),
        replace(SWIMMER, **CALM),
        replace(SWIMMER, frequency_hz=3, wavelength=1.4, **CALM),
    ],
)
def test_body_wave_and_speed_are_as_asked(strain):
    recording = simulate(strain, OPEN, duration_s=40)
    midline, sign = midline_um(recording), -1 if strain.backward else 1
    frequency, wavelength, amplitude = body_wave(midline, 25)
    assert frequency == pytest.approx(strain.frequency_hz, rel=0.01)
    assert wavelength == pytest.approx(sign * strain.wavelength, rel=0.02)
    assert amplitude == pytest.approx(strain.amplitude_rad, rel=0.03)
    centres = midline.mean(axis=1)
    assert np.linalg.norm(centres[-1] - centres[0]) / 40 == pytest.approx(
        strain.speed_um_s, rel=0.03
    )
    assert (np.sign(signed_speed(midline, 25)) == sign).all()
    assert recording.behaviour[0].frequency_hz == pytest.approx(strain.frequency_hz)


def test_with_speed_gives_that_speed():
    midline = midline_um(simulate(STEADY.with_speed(120), OPEN, duration_s=40))
    assert signed_speed(midline, 25).mean() == pytest.approx(120, rel=0.03)


@pytest.mark.parametrize("name", STRAINS)
def test_bodies_are_inextensible_continuous_and_stay_in_view(name):
    recording = simulate(STRAINS[name], Rig(fps=50), worms=3, duration_s=60, seed=1)
    for index, track in enumerate(recording.truth.tracks):
        worm, midline = recording.behaviour[index].worm, midline_um(recording, index)
        segments = np.linalg.norm(np.diff(midline, axis=1), axis=-1)
        np.testing.assert_allclose(segments, worm.length_um / 48, rtol=1e-3)
        np.testing.assert_allclose(track.width.max(axis=1) * 11, worm.width_um, rtol=1e-5)
        jumps = np.linalg.norm(np.diff(midline, axis=0), axis=-1) / worm.length_um
        assert jumps.max() < (0.16 if name == "swimmer" else 0.025)
        assert np.mean(track.flags & Flag.AT_EDGE > 0) < 0.03


def test_individuals_vary_around_the_strain():
    worms = [each.worm for each in simulate(rig=OPEN, worms=200, duration_s=0.1).behaviour]
    for name, spread in (("length_um", 0.04), ("width_um", 0.04), ("frequency_hz", 0.08)):
        values = np.array([getattr(worm, name) for worm in worms]) / getattr(WILD_TYPE, name)
        assert values.mean() == pytest.approx(1, abs=0.02)
        assert values.std() == pytest.approx(spread, rel=0.2)


def test_event_rates_are_as_asked():
    strain = replace(
        WILD_TYPE, reversals_per_min=6, omegas_per_min=3, deltas_per_min=2, pauses_per_min=4
    )
    roles = [Role(strain=strain, room=None)] * 10
    worms = Simulation(roles, replace(OPEN, fps=2), duration_s=1800, seed=0).behaviour
    minutes = sum((worm.state == "forward").sum() for worm in worms) / 120
    kinds = [event.kind for worm in worms for event in worm.events]
    # The wait for a turn's first swing counts as a run, which lowers every rate a little.
    for kind, rate in (("reversal", 6), ("omega", 3), ("delta", 2), ("pause", 4)):
        assert 0.78 * rate < kinds.count(kind) / minutes < 1.05 * rate


def test_noted_behaviour_is_what_the_midlines_do():
    script = [(3, "reversal"), (12, "pause"), (20, "reversal")]
    recording = simulate(WILD_TYPE.without_events(), OPEN, duration_s=30, script=script)
    noted, speed = recording.behaviour[0], signed_speed(midline_um(recording), 25)
    assert [event.kind for event in noted.events] == ["reversal", "pause", "reversal"]
    assert np.percentile(abs(speed - noted.speed_um_s), 95) < 12
    assert np.median(speed[noted.state == "backward"]) < -100
    assert np.median(abs(speed[noted.state == "pause"])) < 1
    assert (np.diff((speed < -30).astype(int)) == 1).sum() == 2


def test_a_crawler_follows_its_own_track():
    midline = midline_um(simulate(WILD_TYPE.without_events(), OPEN, duration_s=20))
    apart = np.linalg.norm(midline[100:, None, 36] - midline[None, :, 12], axis=-1)
    assert apart.min(axis=1).mean() < 0.025 * WILD_TYPE.length_um


def crosses(midline):
    """Whether any two segments of any of the midlines intersect."""
    points = midline[..., 0] + 1j * midline[..., 1]
    steps = np.diff(points)[:, :, None]
    side = (steps.conj() * (points[:, None] - points[:, :-1, None])).imag
    straddles = side[..., 1:] * side[..., :-1] < -1e-6
    return (straddles & straddles.transpose(0, 2, 1)).any()


@pytest.mark.parametrize("kind", ["omega", "delta", "coil"])
def test_turns_bring_the_body_against_or_across_itself(kind):
    touched, crossed, inside = [], [], []
    for seed in range(12):
        recording = simulate(
            STEADY, replace(OPEN, fps=5), duration_s=14, script=[(1, kind)], seed=seed
        )
        track = recording.truth.tracks[0]
        coiled = track.flags & Flag.COILED > 0
        touched.append(coiled[recording.behaviour[0].state == kind].any())
        assert not coiled[:5].any()
        crossed.append(crosses(track.midline[:, 4:-4].astype(float)))
        apart = np.linalg.norm(
            track.midline[coiled, :, None] - track.midline[coiled, None], axis=-1
        )
        distant = abs(np.arange(49) - np.arange(49)[:, None]) > 12
        buried = distant & (apart < (track.width[0] + track.width[0, :, None]) / 4)
        inside.extend(buried.any(axis=2).mean(axis=1))
    assert np.mean(touched) > 0.8
    assert np.mean(inside) < 0.2
    low, high = {"omega": (0, 0.25), "delta": (0.9, 1), "coil": (0, 0.5)}[kind]
    assert low <= np.mean(crossed) <= high


def test_a_coiler_starts_coiled_and_a_paralysed_worm_never_moves():
    tracks = simulate(COILER, OPEN, worms=20, duration_s=1).truth.tracks
    assert np.mean([track.flags[0] & Flag.COILED > 0 for track in tracks]) >= 0.8
    assert np.ptp(midline_um(simulate(PARALYSED)), axis=0).max() == 0


@pytest.mark.parametrize("strain", [WILD_TYPE, COILER, SWIMMER])
def test_behaviour_depends_on_neither_frame_rate_nor_duration(strain):
    slow = simulate(strain, Rig(fps=6), worms=4, duration_s=40, seed=3)
    fast = simulate(strain, Rig(fps=30), worms=4, duration_s=60, seed=3)
    for worm in range(4):
        np.testing.assert_allclose(
            midline_um(slow, worm), midline_um(fast, worm)[:1200:5], atol=0.01
        )
        assert (slow.behaviour[worm].state == fast.behaviour[worm].state[:1200:5]).all()


def test_postures_bend_as_much_as_real_ones(data):
    table = np.loadtxt(data / "video/crawl/midlines.csv", delimiter=",", skiprows=1)
    real = table[:, 2:].reshape(-1, 2, 49).transpose(0, 2, 1)
    tracks = simulate(rig=Rig(fps=5), worms=4, duration_s=200).truth.tracks
    made = np.concatenate([track.midline[track.flags == 0] for track in tracks])
    real_bends, made_bends = (
        np.percentile(abs(np.diff(angles_of(midline))), (50, 90, 99)) for midline in (real, made)
    )
    assert made_bends == pytest.approx(real_bends, rel=0.25)
