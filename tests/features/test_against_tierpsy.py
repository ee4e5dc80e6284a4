"""Agreement with Tierpsy on eight cases, and every value that differs on purpose."""

import re
from collections import Counter
from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np
import pytest

from tests.features.cases import agree, pooled
from undula.features import event_table, feature_names, smooth_tracks, summarise

# The names that a mended fault changes. Each has its independent check below.
ON_PURPOSE = {
    "Tierpsy does not close the outline of the area": r"(d_)?area",
    "Tierpsy does not fill widths in short gaps": r"(d_)?width_",
    "Tierpsy negates standard deviations of clockwise worms": r"(d_)?curvature_std_",
    "Tierpsy gives degrees, signed by the outline's direction": r"(d_)?orientation_food_edge",
    "Tierpsy counts bouts whose start was not seen": r".*_frequency$",
    "Tierpsy adds gaps to the time in the last cell": r"path_(density|transit_time)_",
}
# Three more faults of Tierpsy change the percentiles of this case: a track without midlines gets a
# huge path curvature, a very short track is its own derivative, and silhouettes are interpolated
# from one track into the next.
EDGE_CASE = "plate_edge_cases_25fps"


def differs_on_purpose(name):
    return any(re.match(pattern, name) for pattern in ON_PURPOSE.values())


def track_rows(case):
    return [np.flatnonzero(case.track == id) for id in np.unique(case.track)]


def lag(case):
    return max(1, round(case.fps / 3))


def derivative(case, values):
    k, result = lag(case), np.full(len(values), np.nan)
    for rows in track_rows(case):
        for row in rows[k // 2 : max(len(rows) - (k + 1) // 2, 0)]:
            result[row] = (values[row + (k + 1) // 2] - values[row - k // 2]) * case.fps / k
    return result


def in_tracks(case, condition):
    return np.concatenate([np.full(len(rows), condition(rows)) for rows in track_rows(case)])


def short_or_empty(case):
    missing = np.isnan(case.columns["length"])
    return in_tracks(case, lambda rows: len(rows) <= lag(case) or missing[rows].all())


def test_smoothing_agrees_but_keeps_the_first_midline_after_a_long_gap(case):
    tracks = smooth_tracks(case.raw, fps=case.fps)
    assert np.array_equal(np.concatenate([t.frame for t in tracks]), case["smoothed/timestamp"])
    midline, outline, width = (
        np.concatenate([getattr(t, name) for t in tracks])
        for name in ("midline", "outline", "width")
    )
    theirs = ~np.isnan(case["smoothed/skeletons"][:, 0, 0])
    rounding = 4 * np.spacing(np.nanmax(np.abs(midline)))
    for ours, name in [
        (midline, "skeletons"),
        (outline[:, 0], "ventral_contours"),
        (outline[:, 1], "dorsal_contours"),
    ]:
        assert np.abs(ours - case[f"smoothed/{name}"])[theirs].max() <= rounding
    has_width = ~np.isnan(case["smoothed/widths"][:, 0])
    assert np.abs(width - case["smoothed/widths"])[has_width].max() < 0.01

    # Tierpsy discards the first good midline after a long gap. Only those rows may differ.
    good = {
        (id, tick)
        for track in case.raw.tracks
        for id, tick in [(track.id, t) for t in np.rint(track.time_s * case.fps)[track.has_midline]]
    }
    was_good = [pair in good for pair in zip(case.track, case["smoothed/timestamp"], strict=True)]
    regained = ~np.isnan(midline[:, 0, 0]) & ~theirs
    assert np.array_equal(regained, was_good & ~theirs)
    assert not np.roll(theirs, 1)[regained].any()


def test_time_series_agree(case):
    assert len(case.columns) == 150
    ordinary = ~short_or_empty(case)
    for name, theirs in case.columns.items():
        if name in ("motion_mode", "food_region", "turn"):
            np.testing.assert_array_equal(pooled(case.series, name), theirs, name)
        elif not differs_on_purpose(name):
            assert agree(pooled(case.series, name)[ordinary], theirs[ordinary]).all(), name


def test_blobs_agree_from_raw_silhouettes(case):
    series = case.measure(case.raw)
    for name in ("area", "perimeter", "box_length", "quirkiness", "compactness", "solidity", "hu0"):
        assert agree(pooled(series, f"blob_{name}"), case[f"smoothed/blob/{name}"]).all(), name


def test_the_lawn_is_smoothed_as_tierpsy_does(load_case):
    case = load_case("food_clockwise_25fps")
    ours = pooled(case.measure(case.raw), "dist_from_food_edge")
    theirs = case.columns["dist_from_food_edge"]
    assert agree(ours, theirs)[~np.isnan(theirs)].all()


def test_bouts_agree(case):
    states = {
        "motion_mode": {1: "forward", 0: "paused", -1: "backward"},
        "food_region": {1: "inside", 0: "edge", -1: "outside"},
        "turn": {1: "inter", 0: "intra"},
    }
    fields = ("worm_index", "region", "timestamp_initial", "timestamp_final", "duration")
    columns = [case["events/event_type"].astype(str), *(case[f"events/{f}"] for f in fields)]
    theirs = [
        (id, f"{label}_{states[label][value]}", first, last, round(duration, 5))
        for label, id, value, first, last, duration in zip(*columns, strict=True)
    ]
    ours = [
        (
            e.track,
            e.kind,
            round(e.start_s * case.fps),
            round(e.end_s * case.fps),
            round(e.duration_s, 5),
        )
        for e in event_table(case.series, fps=case.fps, labels=list(states))
    ]
    assert sorted(ours) == sorted(theirs)


def disagreeing(ours, case, tolerance=1e-4):
    return [
        name
        for name in feature_names("tierpsy_all")
        if not np.isclose(ours[name], case.summary.get(name, np.nan), tolerance, 0, equal_nan=True)
    ]


def test_summaries_agree(case):
    if case.name == EDGE_CASE:
        return check_summaries_of_tierpsys_series(case)
    ours = summarise(case.series, fps=case.fps)
    # Tierpsy fits rectangles in 32 bits, and stores two blob ratios that we derive from others.
    rounded = r"d_(major_axis|quirkiness)|(d_)?blob_(quirkiness|compactness)"
    for name in disagreeing(ours, case):
        assert differs_on_purpose(name) or re.match(rounded, name), name
    for name in disagreeing(ours, case, 1e-2):
        assert differs_on_purpose(name) or "blob" in name, name
    check_summaries_of_tierpsys_series(case)


def check_summaries_of_tierpsys_series(case):
    """Given Tierpsy's own time series, faults and all, only the faults of summarising remain."""
    blobs = {f"blob_{key[14:]}": v for key, v in case.arrays.items() if "smoothed/blob/" in key}
    series = [
        replace(one, columns={name: v[rows] for name, v in (case.columns | blobs).items()})
        for one, rows in zip(case.series, track_rows(case), strict=True)
    ]
    ours = summarise(series, fps=case.fps, names=feature_names("tierpsy_all"))
    allowed = r".*_frequency$|path_(density|transit_time)_" + "|d_blob" * (case.name == EDGE_CASE)
    assert [name for name in disagreeing(ours, case) if not re.match(allowed, name)] == []


def test_b1_b3_tracks_that_are_empty_or_short_give_nothing_absurd(load_case):
    case = load_case(EDGE_CASE)
    empty = case.columns["path_curvature_body"] < -1e18
    assert empty.any() and np.isnan(case.columns["length"][empty]).all()
    assert np.isnan(pooled(case.series, "path_curvature_body")[empty]).all()
    short = in_tracks(case, lambda rows: len(rows) <= lag(case))
    assert (case.columns["d_length"][short] > 500).any()
    for name, theirs in case.columns.items():
        ours = pooled(case.series, name)
        if name.startswith("d_"):
            assert np.isnan(ours[short | empty]).all(), name
        elif not differs_on_purpose(name):
            assert agree(ours[short], theirs[short]).all(), name


def test_b2_area_is_that_of_the_closed_outline(case):
    ventral, dorsal = (case[f"smoothed/{side}_contours"] for side in ("ventral", "dorsal"))
    polygons = np.concatenate([ventral, dorsal[:, ::-1]], axis=1)
    closed = np.array([cv2.contourArea(polygon - polygon[0]) for polygon in polygons])
    assert agree(pooled(case.series, "area"), closed).all()
    assert agree(pooled(case.series, "d_area"), derivative(case, closed), 1e-3).all()


@pytest.mark.parametrize(("part", "points"), [("head_base", (5, 8)), ("midbody", (16, 33))])
def test_b9_widths_are_filled_where_midlines_are(case, part, points):
    widths = case["smoothed/widths"].astype(float)
    for rows in track_rows(case):
        known = rows[~np.isnan(widths[rows, 0])]
        for point in range(49 * bool(len(known))):
            widths[rows, point] = np.interp(rows, known, widths[known, point])
    expected = np.median(widths[:, slice(*points)], axis=1) + 0 * case.columns["length"]
    ours, theirs = pooled(case.series, f"width_{part}"), case.columns[f"width_{part}"]
    assert agree(ours, theirs)[~np.isnan(theirs)].all()
    assert agree(ours, expected)[~np.isnan(ours)].all()
    from_raw = case.measure(case.raw, names=[f"width_{part}"])
    missing = [np.isnan(pooled(from_raw, name)) for name in ("length", f"width_{part}")]
    assert np.array_equal(*missing)


def test_b6_a_standard_deviation_is_never_negative(case):
    sign, rows = -1 if case.side == "clockwise" else 1, ~short_or_empty(case)
    for name in filter(re.compile("(d_)?curvature_std").match, case.columns):
        assert agree(pooled(case.series, name)[rows], sign * case.columns[name][rows]).all()
    assert np.nanmin(pooled(case.series, "curvature_std_midbody")) > 0


def test_b12_orientation_is_in_radians_whichever_way_the_outline_runs(load_case):
    case = load_case("food_clockwise_25fps")
    backwards = case.measure(replace(case.smoothed, lawn=case.smoothed.lawn[::-1]))
    for name in ("orientation_food_edge", "d_orientation_food_edge"):
        for series in (case.series, backwards):
            assert agree(pooled(series, name), np.radians(case.columns[name])).all()


def test_b5_frequencies_count_changes_of_state(case):
    ours, ticks = summarise(case.series, fps=case.fps), case["smoothed/timestamp"]
    worm_s = np.percentile(list(Counter(ticks).values()), 99) * np.ptp(ticks) / case.fps
    for label, states in [("motion_mode", "backward paused forward"), ("turn", "- intra inter")]:
        starts = Counter()
        for rows in track_rows(case):
            known = [(i, v) for i, v in enumerate(case.columns[label][rows]) if not np.isnan(v)]
            changes = zip(known, known[1:], strict=False)  # noqa: RUF007
            starts.update(new for (_, old), (i, new) in changes if new != old and i > 1)
        for value, state in enumerate(states.split(), -1):
            if state != "-":
                assert ours[f"{label}_{state}_frequency"] == pytest.approx(starts[value] / worm_s)


def grid_statistics(case, part, *, fill):
    xy = np.stack([case.columns[f"coord_{axis}_{part}"] for axis in "xy"], axis=1).astype(float)
    cells = np.rint((xy - np.nanmean(xy, axis=0)) / 250)
    visits, last = [], tuple(cells[~np.isnan(xy[:, 0])][0])
    for track, cell in zip(case.track, map(tuple, cells), strict=True):
        last = last if np.isnan(cell[0]) else cell
        if fill or not np.isnan(cell[0]):
            visits.append((track, last))
    density = np.array(list(Counter(cell for _, cell in visits).values())) / len(visits)
    transit = np.array([len(list(run)) for _, run in groupby(visits)]) / case.fps
    return [*np.percentile(density, [50, 95]), *np.percentile(transit, [50, 95])]


@pytest.mark.parametrize("part", ["body", "head"])
def test_b15_rows_without_a_midline_are_in_no_cell(case, part):
    names = [f"path_{k}_{part}_{p}th" for k in ("density", "transit_time") for p in (50, 95)]
    theirs = [case.summary[name] for name in names]
    assert grid_statistics(case, part, fill=True) == pytest.approx(theirs, rel=1e-4)
    ours = list(summarise(case.series, fps=case.fps, names=names).values())
    assert grid_statistics(case, part, fill=False) == pytest.approx(ours)


def test_b14_head_tail_distance_is_reported(case):
    name = "head_tail_distance_norm_50th"
    ours = summarise(case.series, fps=case.fps, names=[name])[name]
    assert ours == pytest.approx(case.summary[name], rel=1e-4)
