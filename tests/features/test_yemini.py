"""The measures of Yemini et al. 2013, against formulas, the simulator and Worm Tracker 2."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from tests.features.worms import crawler, recording, seconds, without_midlines
from undula.features import describe, feature_names, glossary, measure, series_behind, summarise
from undula.io.trackers.worm_tracker_features import read_worm_tracker_features
from undula.model.track import Flag
from undula.posture.angles import midline_from
from undula.posture.polyline import resample
from undula.simulate import STEADY, Rig, simulate

NAMES = feature_names("yemini")


def values_of(*tracks, fps=25, ventral_side="anticlockwise", **fields):
    series = measure(recording(*tracks, **fields), fps=fps, ventral_side=ventral_side, names=NAMES)
    values = summarise(series, fps=fps, names=NAMES)
    return {name[len("yemini_") :].removesuffix("_mean"): each for name, each in values.items()}


def along(path, time_s, speed=200.0):
    """A worm of 1 mm that slides along `path`, a function from distance to x + iy."""
    points = path(speed * time_s[:, None] - np.linspace(0, 1000, 49))
    midline = np.stack([points.real, points.imag], axis=-1).astype(np.float32)
    return crawler(time_s, midline=midline, centroid=midline.mean(axis=1))


def test_the_set_is_separate_and_explained():
    assert len(NAMES) == 702
    assert not [name for name in (*feature_names(), *series_behind(None)) if "yemini" in name]
    assert feature_names("tierpsy_8 + Yemini") == feature_names("tierpsy_8") + NAMES
    entries = glossary([*NAMES, *series_behind(NAMES)])
    assert len({entry.meaning for entry in entries}) == len(entries)
    assert describe("yemini_inter_omega_distance_abs_mean").unit == "um"


def test_the_names_are_those_of_the_databases_tables(data):
    with (data / "tables" / "wild_isolates.csv").open() as file:
        theirs = next(csv.reader(file))[8:]
    never_measured = [name for name in theirs if "crawling" in name and "paused" in name]
    ours = [name.removeprefix("yemini_").removesuffix("_mean") for name in NAMES]
    assert sorted(ours + never_measured) == sorted(theirs)


@pytest.mark.parametrize("fps", [12, 30])
def test_a_steady_crawler(fps):
    worm = crawler(seconds(26, fps), sway=0.5)
    values = values_of(worm, fps=fps)
    x, y = worm.midline.reshape(-1, 2).T
    straightness = np.ptp(x) / (1000 + 26 * 200)
    # Each chord averages the direction over a twelfth of the body, and the two are a twelfth apart.
    half_step = np.pi / 12 / 0.65
    bend = 0.5 * 2 * np.sin(half_step) ** 2 / half_step
    for name, expected, tolerance in [
        ("length", 1000, 0.005),
        ("midbody_width", worm.width[0, 16:33].mean(), 1e-5),
        ("track_length", 1000 * straightness, 0.02),
        ("primary_wavelength", 650 * straightness, 0.05),
        ("max_amplitude", np.ptp(y), 0.2),
        ("bend_count", 1 + (1 - 2 / 12 - 2 * 3.5 / 48) * 2 / 0.65, 0.05),
        ("midbody_speed_forward", 200 * straightness, 0.03),
        ("midbody_crawling_amplitude_abs", bend, 0.1),
        ("foraging_amplitude_abs", bend, 0.05),
        ("foraging_speed_abs", 4 * bend * 200 / 650, 0.05),
        # The spectrum of a single cycle peaks a little below its frequency.
        ("tail_crawling_frequency_abs", 0.92 * 200 / 650, 0.05),
        ("path_range", 26 * 200 * straightness / 4, 0.01),
        ("forward_motion_time_ratio", 1, 0),
    ]:
        assert values[name] == pytest.approx(expected, rel=tolerance), name
    assert values["tail_to_head_orientation"] == pytest.approx(0, abs=0.01)
    assert values["omega_turns_frequency"] == values["upsilon_turns_frequency"] == 0
    assert np.isnan([values["secondary_wavelength"], values["midbody_speed_backward"]]).all()


def test_a_straight_worm_dwells_for_its_length_over_its_speed():
    worm = along(lambda distance: distance + 0j, seconds(200))
    worm.width[:] = 50
    values = values_of(worm)
    cell = 50 / np.sqrt(2)
    assert values["worm_dwelling"] == pytest.approx((1000 + cell) / 200 * 40 / 41, rel=0.01)
    assert values["eccentricity"] == pytest.approx(np.sqrt(1 - (50 / 1020) ** 2), rel=1e-4)
    assert values["area_length_ratio"] == pytest.approx(50)


@pytest.mark.parametrize("speed", [200, -200])
def test_towards_the_ventral_side_is_negative(speed):
    # It circles anticlockwise in the image, where y points down, so that side is the inner one.
    worm = along(lambda distance: 2000 * np.exp(-1j * distance / 2000), seconds(6), speed)
    inner, outer, unknown = (
        values_of(worm, ventral_side=side) for side in ("anticlockwise", "clockwise", "unknown")
    )
    bend = 1000 / 12 / 2000
    for name, size in [("midbody_bend_mean", bend), ("path_curvature", 1 / 2 / 2000)]:
        assert [inner[name], outer[name]] == pytest.approx([-size, size], rel=0.01)
        assert unknown[f"{name}_abs"] == pytest.approx(size, rel=0.01)
        assert np.isnan([unknown[name], unknown[f"{name}_neg"], inner[f"{name}_pos"]]).all()
    assert inner["foraging_amplitude"] == pytest.approx(-bend, rel=0.02)
    assert unknown["tail_speed"] == pytest.approx(speed, rel=0.01)
    if speed > 0:
        assert inner["head_motion_direction"] < 0 < outer["head_motion_direction"]


def test_motion_states_and_coils_follow_a_script():
    time_s = seconds(40)
    speed = np.array([200, -200, 200, 0, 200, -200, 200])[
        np.digitize(time_s, [5, 8, 14, 20, 26, 31])
    ]
    worm = without_midlines(crawler(time_s, speed=np.cumsum(speed) / 25, sway=0.2), slice(50, 54))
    worm.flags[50:54] = worm.flags[850:875] = worm.flags[925:950] = Flag.COILED
    values = values_of(worm)
    for name, expected, tolerance in [
        ("backward_time", 4, 0.3),
        # The window of a second rounds off each change of direction, at a quarter second a side.
        ("backward_distance", 200 * 3.5, 20),
        ("inter_backward_time", 18, 0.3),
        ("inter_backward_distance", 200 * 11.5, 50),
        ("backward_motion_frequency", 2 / 39, 0.001),
        ("backward_motion_distance_ratio", 7 / 31, 0.005),
        ("paused_time", 6, 0.9),
        ("midbody_speed_paused_abs", 0, 2),
        ("coil_time", 1, 1e-6),
        ("inter_coil_time", 2, 1e-6),
        ("coils_time_ratio", 2 / 40, 1e-6),
    ]:
        assert values[name] == pytest.approx(expected, abs=tolerance), name


@pytest.mark.parametrize(("degrees", "kind"), [(45, "omega"), (22, "upsilon"), (10, None)])
def test_a_turn_is_a_bend_that_runs_down_the_body(degrees, kind):
    arc = np.arange(-1000.0, 4000)
    curvature = ((arc > 1000) & (arc < 1500)) * np.radians(degrees) * 12 / 1000
    path = np.cumsum(np.exp(-1j * np.cumsum(curvature)))
    values = values_of(along(lambda distance: np.interp(distance, arc, path), seconds(20)))
    for each in ("omega", "upsilon"):
        assert values[f"{each}_turns_frequency"] == pytest.approx((each == kind) / 20)
    if kind:
        assert -1500 / 200 < values[f"{kind}_turn_time"] < -500 / 200


@pytest.mark.parametrize("with_gaps", [False, True])
def test_simulated_omega_turns_are_found(with_gaps):
    rig, script = Rig(size_px=(4000, 4000)), ((5, "omega"), (20, "omega"))
    truth = simulate(STEADY, rig, duration_s=35, script=script).truth.on_plate(rig.um_per_px)
    (track,) = truth.tracks
    coiled = track.flags & Flag.COILED > 0
    assert coiled.sum() > rig.fps
    values = values_of(without_midlines(track, coiled & with_gaps), fps=rig.fps)
    assert values["omega_turns_frequency"] == pytest.approx(2 / 35, rel=0.01)
    assert values["inter_omega_time_abs"] + values["omega_turn_time_abs"] == pytest.approx(
        15, abs=2
    )


def test_a_real_omega_turn_is_found(data):
    bends = np.loadtxt(data / "video" / "omega" / "bends.csv", delimiter=",", skiprows=1)[:, -24:]
    midline = resample(1000 * midline_from(np.pad(bends.cumsum(axis=1), [(0, 0), (1, 0)])), 49)
    time_s = np.arange(len(bends)) / 32
    values = values_of(crawler(time_s, midline=midline.astype(np.float32)), fps=32)
    assert values["omega_turns_frequency"] == pytest.approx(32 / len(bends))


def test_what_is_unknown_stays_empty():
    worm = crawler(seconds(8))
    untimed = values_of(worm, fps=None)
    no_width = values_of(replace(worm, width=worm.width * np.nan))
    for values, empty, known in [
        (untimed, ["foraging_speed_abs", "length_forward", "forward_time"], "bend_count"),
        (no_width, ["eccentricity", "head_width", "worm_dwelling"], "max_amplitude"),
    ]:
        assert np.isnan([values[name] for name in empty]).all()
        assert values[known] > 0
    for track in (without_midlines(worm), crawler(seconds(0.04))):
        assert np.isnan(values_of(track)["midbody_speed_abs"])


def test_worm_tracker_2_gave_the_same(data):
    from scipy.io import loadmat

    path = data / "tracks" / "schafer" / "short_worm_features.mat"
    worm, file = loadmat(path, simplify_cells=True)["worm"], read_worm_tracker_features(path)
    posture, motion = worm["posture"], worm["locomotion"]
    (track,) = file.tracking.tracks
    # The file has only three widths.
    track.width[:] = np.repeat(list(worm["morphology"]["width"].values()), [8, 33, 8], axis=0).T
    (series,) = measure(file.tracking, fps=file.fps, ventral_side=file.ventral_side, names=NAMES)

    def check(name, theirs, *, least_r, size):
        """Frame by frame they correlate, and their mean sizes differ by at most this fraction."""
        ours = series.columns[f"yemini_{name}"]
        ours = np.degrees(ours) if "rad" in describe(f"yemini_{name}").unit else ours
        both = ~np.isnan(ours + theirs)
        assert both.sum() > 0.93 * np.isfinite(theirs).sum(), name
        assert np.corrcoef(ours[both], theirs[both])[0, 1] > least_r, name
        assert abs(ours[both]).mean() == pytest.approx(abs(theirs[both]).mean(), rel=size), name

    for part in ("neck", "midbody", "hips"):
        check(f"{part}_bend_mean", posture["bends"][part]["mean"], least_r=0.999, size=0.01)
        check(f"{part}_bend_sd", posture["bends"][part]["stdDev"], least_r=0.99, size=0.01)
    for part in ("head", "tail"):
        check(f"{part}_bend_mean", posture["bends"][part]["mean"], least_r=0.95, size=0.03)
    for part in ("head", "midbody", "tail"):
        for key, theirs in motion["bends"][part].items():
            check(f"{part}_crawling_{key}", theirs, least_r=0.96, size=0.01)
        check(f"{part}_speed", motion["velocity"][part]["speed"], least_r=0.89, size=0.03)
        check(
            f"{part}_motion_direction",
            motion["velocity"][part]["direction"],
            least_r=0.95,
            size=0.2,
        )
    for part in ("head", "tail"):
        check(
            f"{part}_tip_speed", motion["velocity"][f"{part}Tip"]["speed"], least_r=0.75, size=0.05
        )
    for name, theirs, least_r, size in [
        ("foraging_amplitude", motion["bends"]["foraging"]["amplitude"], 0.999, 0.01),
        ("foraging_speed", motion["bends"]["foraging"]["angleSpeed"], 0.999, 0.01),
        ("bend_count", posture["kinks"], 0.98, 0.01),
        ("eccentricity", posture["eccentricity"], 0.98, 0.01),
        ("track_length", posture["tracklength"], 0.99, 0.01),
        ("max_amplitude", posture["amplitude"]["max"], 0.98, 0.04),
        ("amplitude_ratio", posture["amplitude"]["ratio"], 0.92, 0.03),
        ("primary_wavelength", posture["wavelength"]["primary"], 0.96, 0.03),
        ("path_range", worm["path"]["range"], 0.999, 0.01),
    ]:
        check(name, theirs, least_r=least_r, size=size)
    # Reading the file mirrors y, to keep the ventral side.
    for name, key in [("tail_to_head", "tail2head"), ("head", "head"), ("tail", "tail")]:
        apart = series.columns[f"yemini_{name}_orientation"] + np.radians(
            posture["directions"][key]
        )
        assert np.nanmax(1 - np.cos(apart)) < 1 - np.cos(np.radians(5))
    values = summarise([series], fps=file.fps, names=NAMES)
    for part in ("worm", "head", "midbody", "tail"):
        theirs = worm["path"]["duration"][part]["times"].mean()
        assert values[f"yemini_{part}_dwelling_mean"] == pytest.approx(theirs, rel=0.02)
    theirs = motion["motion"]["forward"]["frames"]["distance"]
    assert values["yemini_forward_distance_mean"] == pytest.approx(theirs, rel=0.03)
    assert values["yemini_omega_turns_frequency"] == values["yemini_upsilon_turns_frequency"] == 0
