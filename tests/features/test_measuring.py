from dataclasses import replace

import numpy as np
import pytest

from tests.features.cases import agree, pooled
from tests.features.worms import crawler, recording, seconds, without_midlines
from undula.features import (
    describe,
    event_table,
    feature_names,
    measure,
    series_names,
    smooth_tracks,
    summarise,
)
from undula.features.quantities import QUANTITIES
from undula.model.errors import UndulaError
from undula.model.track import Track

SQUARE = np.array([[-2000.0, -2000], [2000, -2000], [2000, 2000], [-2000, 2000]])


def summary(*tracks, fps=25, **options):
    return summarise(measure(recording(*tracks), fps=fps, **options), fps=fps)


def transformed(tracking, change):
    tracks = [
        replace(t, **{name: change(getattr(t, name)) for name in ("midline", "outline")})
        for t in tracking.tracks
    ]
    return replace(tracking, tracks=tracks, lawn=change(tracking.lawn))


@pytest.mark.parametrize(
    ("change", "mirrors"),
    [
        (lambda points: points + np.float32([3000, -1500]), False),
        (lambda points: points @ np.float32([[0.6, 0.8], [-0.8, 0.6]]), False),
        (lambda points: points * np.float32([-1, 1]), True),
    ],
    ids=["moved", "rotated", "mirrored"],
)
def test_the_place_and_direction_of_the_camera_do_not_matter(load_case, change, mirrors):
    case = load_case("food_clockwise_25fps")
    before, after = case.measure(case.raw), case.measure(transformed(case.raw, change))
    for name in series_names():
        if not name.startswith("coord_"):
            sign = -1 if mirrors and QUANTITIES[name].signed else 1
            same = agree(sign * pooled(after, name), pooled(before, name), 5e-3)
            # Rounding can tip a choice between two rectangles, or two corners of the lawn.
            tipping = any(word in name for word in ("axis", "quirkiness", "food_edge", "wave_amp"))
            assert same.mean() >= (0.99 if tipping else 1), name


def test_the_ventral_side_decides_signs_and_whether_they_are_reported():
    worm = crawler(seconds(8))
    by_side = {side: summary(worm, ventral_side=side) for side in ("clockwise", "anticlockwise")}
    unknown = summary(worm)
    assert list(unknown) == list(by_side["clockwise"])
    assert by_side["clockwise"]["curvature_neck_10th"] == pytest.approx(
        -by_side["anticlockwise"]["curvature_neck_90th"]
    )
    for name, value in unknown.items():
        expected = np.nan if "ventral" in describe(name).meaning else by_side["clockwise"][name]
        assert value == pytest.approx(expected, nan_ok=True), name
    with pytest.raises(UndulaError, match="ventral side is 'left'"):
        summary(worm, ventral_side="left")


def test_tracks_measured_together_do_not_affect_each_other(load_case):
    case = load_case("plate_edge_cases_25fps")
    tracks = [*case.raw.tracks, crawler(seconds(15), id=90), crawler(seconds(0.2), id=91)]
    tracks += [
        without_midlines(crawler(seconds(12), id=92)),
        crawler(seconds(12), id=93, speed=-90),
    ]
    together = case.measure(recording(*tracks, lawn=SQUARE))
    for track, one in zip(tracks, together, strict=True):
        (alone,) = case.measure(recording(track, lawn=SQUARE))
        assert one.track == track.id
        for name, values in alone.columns.items():
            assert agree(one.columns[name], values, 1e-5).all(), (track.id, name)


def test_batches_keep_the_order_of_tracks():
    tracks = [crawler(seconds(40), id=id, smoothed=id % 3 == 0) for id in range(20)]
    series = measure(recording(*tracks), fps=25, names=["length"])
    assert [one.track for one in series] == list(range(20))


def test_smoothed_tracks_are_not_smoothed_again(load_case):
    case = load_case("crawl_15fps")
    again = case.measure(replace(case.raw, tracks=smooth_tracks(case.raw, fps=case.fps)))
    for name, values in case.measure(case.raw)[0].columns.items():
        # These two are fitted to the midlines as they were given.
        if name not in ("wavelength", "bend_amplitude"):
            np.testing.assert_array_equal(again[0].columns[name], values, name)


class TestClock:
    even = seconds(20)

    def speeds(self, time_s):
        (series,) = measure(recording(crawler(time_s)), fps=25)
        assert (np.diff(series.tick) == 1).all()
        return series

    def test_dropped_frames_become_rows_of_their_own(self):
        kept = np.ones(len(self.even), bool)
        kept[5::7] = kept[200:250] = False
        series, full = self.speeds(self.even[kept].round(3)), self.speeds(self.even)
        assert np.array_equal(series.tick, full.tick)
        assert np.isnan(series.columns["length"][200:250]).all()
        assert not series.columns["seen"][200:250].any()
        for rows in (slice(10, 190), slice(260, 490)):
            assert series.columns["speed"][rows] == pytest.approx(full.columns["speed"][rows], 0.01)

    def test_a_variable_rate_is_interpolated(self):
        steps = np.random.default_rng(0).uniform(0.6, 1.4, 500) * np.linspace(0.02, 0.06, 500)
        series = self.speeds(np.append(0, np.cumsum(steps)))
        expected = self.speeds(self.even).columns["speed"][10:450]
        assert series.columns["speed"][10:450] == pytest.approx(expected, rel=0.01)

    def test_of_repeated_timestamps_the_first_counts(self):
        track = crawler(np.insert(self.even, 100, self.even[99]))
        track.midline[100] += 500
        ours = measure(recording(track), fps=25)[0].columns["speed"]
        assert agree(ours, self.speeds(self.even).columns["speed"]).all()

    def test_ticks_follow_the_time(self):
        series = self.speeds(seconds(1, start_s=4))
        assert (series.tick[0], series.time_s[0]) == (100, 4)

    def test_a_rate_that_cannot_fit_is_refused(self):
        with pytest.raises(UndulaError, match="fps"):
            measure(recording(crawler([0, 1, 1e9], speed=0.0)), fps=25)

    @pytest.mark.parametrize("fps", [0, -1, np.nan, np.inf])
    def test_an_impossible_rate_is_refused(self, fps):
        with pytest.raises(UndulaError, match="frame rate"):
            measure(recording(), fps=fps)


def test_without_a_rate_there_is_posture_but_nothing_timed():
    worm = without_midlines(crawler(seconds(12)), [50])
    worm = replace(worm, time_s=worm.time_s * np.nan)
    (series,) = measure(recording(worm), fps=None)
    assert np.isnan(series.time_s).all()
    assert np.flatnonzero(np.isnan(series.columns["length"])).tolist() == [50]
    values = summarise([series], fps=None)
    assert values["length_50th"] == pytest.approx(1000, rel=0.01)
    assert values["curvature_midbody_abs_50th"] > 0
    for name, value in values.items():
        if "s" in describe(name).unit or "_w_" in name or name.endswith("_fraction"):
            assert np.isnan(value), name
    assert event_table([series], fps=None) == []


def test_in_pixels_no_constant_is_taken_for_pixels():
    in_um = summary(crawler(seconds(20)))
    for um_per_px in (2, 20):
        worm = crawler(seconds(20), length=1000 / um_per_px, speed=200 / um_per_px, unit="px")
        values = summary(worm)
        for name in ("path_curvature_head_norm_abs_50th", "path_coverage_body_norm"):
            assert values[name] == pytest.approx(in_um[name], rel=0.01)
        assert np.isnan(values["path_coverage_body"])
    with pytest.raises(UndulaError, match="pixels and in micrometres"):
        summary(worm, crawler(seconds(1)))


@pytest.mark.parametrize("fps", [0.1, 1, 25])
def test_a_centroid_alone_gives_a_path_and_a_speed(fps):
    time_s = seconds(60, fps)
    worm = without_midlines(crawler(time_s))
    worm.centroid[:] = time_s[:, None] * [-60, 80]
    values = summary(worm, fps=fps)
    assert values["centroid_speed_50th"] == pytest.approx(100, rel=1e-4)
    assert values["path_coverage_centroid"] > 0 and values["path_coverage_centroid_norm"] > 0
    assert values["roaming_fraction"] == values["worm_count_max"] == 1
    for name in ("speed_50th", "turn_intra_fraction", "reversal_frequency", "path_coverage_body"):
        assert np.isnan(values[name]), name


def test_area_needs_widths_and_nothing_else_does():
    worm = crawler(seconds(4))
    expected = np.trapezoid(worm.width[0], dx=1000 / 48)
    assert summary(worm)["area_50th"] == pytest.approx(expected, rel=0.01)
    worm.width[20:22] = worm.width[40:60] = np.nan
    columns = measure(recording(worm), fps=25)[0].columns
    for name in ("area", "width_midbody"):
        assert np.flatnonzero(np.isnan(columns[name])).tolist() == list(range(40, 60))
    assert not np.isnan(columns["length"]).any()


@pytest.mark.parametrize("rows", [2, 3, 4])
def test_b10_a_short_track_has_curvature(rows):
    values = summary(crawler(seconds(rows / 25)))
    assert values["curvature_midbody_abs_50th"] == pytest.approx(0.7 * 2 * np.pi / 650, rel=0.1)


def test_b15_one_worms_silhouette_is_not_given_to_another():
    small, large = crawler(seconds(1), length=500), crawler(seconds(1), id=1)
    small.silhouette[-5:] = large.silhouette[:5] = np.nan
    first, second = (one.columns["blob_area"] for one in measure(recording(small, large), fps=25))
    assert (first == first[0]).all()
    assert np.isnan(second[:5]).all()


@pytest.mark.parametrize("fps", [None, 25])
def test_a_still_image_is_measured(fps):
    still = replace(recording(crawler([0.0])), time_s=np.zeros(1))
    values = summarise(measure(still, fps=fps), fps=fps)
    assert values["length_50th"] == pytest.approx(1000, rel=0.01)
    assert values["worm_count_50th"] == 1


@pytest.mark.parametrize("fps", [None, 0.01, 3, 25, 500])
@pytest.mark.parametrize("rows", [0, 1, 2, 3, 30])
def test_degenerate_tracks_give_no_error_and_no_infinity(rows, fps):
    time_s = np.arange(rows) / (fps or np.nan)
    blank = Track.blank(0, np.arange(rows), time_s)
    point, wild = Track.blank(1, blank.frame, time_s), Track.blank(2, blank.frame, time_s)
    for name in ("midline", "width", "centroid", "silhouette"):
        getattr(point, name)[:] = 0
        array = getattr(wild, name)
        array[:] = np.random.default_rng(rows).normal(0, 1e6, array.shape)
        array[2::9] = np.inf
    for tracks in ([blank], [point], [wild], [blank, point, wild]):
        series = measure(recording(*tracks, lawn=SQUARE), fps=fps)
        values = summarise(series, fps=fps)
        assert list(values) == feature_names()
        assert not np.isinf(list(values.values())).any()
        assert all(event.duration_s > 0 for event in event_table(series, fps=fps))


def test_no_tracks_give_empty_values_and_a_count_of_zero():
    known = {name: value for name, value in summary().items() if not np.isnan(value)}
    assert known == {"worm_count_50th": 0, "worm_count_max": 0}


def test_the_tracks_are_left_as_they_were():
    for smoothed in (False, True):
        worm = without_midlines(crawler(seconds(3), smoothed=smoothed), [9])
        for array in (worm.midline, worm.width, worm.centroid, worm.silhouette, worm.flags):
            array.setflags(write=False)
        assert summary(worm)["length_50th"] > 0


def test_another_basis_is_used_and_recorded():
    tracking = recording(crawler(seconds(1)))
    (usual,), (own,) = (measure(tracking, fps=25, eigenworms=b) for b in (None, np.eye(2, 48)))
    assert (usual.eigenworms, own.eigenworms) == ("built-in", "user")
    assert (
        np.abs(own.columns["eigen_projection_2"]).max()
        < 1
        < np.ptp(usual.columns["eigen_projection_2"])
    )
    assert np.isnan(own.columns["eigen_projection_3"]).all()
