from dataclasses import replace

import numpy as np
import pytest

from tests.features.worms import crawler, recording, seconds, without_midlines
from undula.features import (
    TrackFilter,
    event_table,
    feature_names,
    measure,
    summarise,
    summarise_by,
)
from undula.model.errors import UndulaError


@pytest.fixture(scope="module")
def tracking():
    return recording(
        crawler(seconds(20), id=1, well="A1"),
        crawler(seconds(10, start_s=10), id=2, well="A1", length=400, speed=80.0),
        crawler(seconds(2), id=3, well="A2", speed=0.0),
        without_midlines(crawler(seconds(20), id=4, well="A2", length=300)),
    )


@pytest.fixture(scope="module")
def series(tracking):
    return measure(tracking, fps=25)


def column(table, name):
    return table.values[:, table.names.index(name)].tolist()


@pytest.mark.parametrize(
    ("by", "members"),
    [("recording", [[0, 1, 2, 3]]), ("well", [[0, 1], [2, 3]]), ("track", [[0], [1], [2], [3]])],
)
def test_each_row_is_the_summary_of_its_tracks(series, by, members):
    table = summarise_by(series, fps=25, by=by)
    for row, selection, places in zip(table.values, table.selections, members, strict=True):
        alone = summarise([series[place] for place in places], fps=25)
        np.testing.assert_array_equal(row, [alone[name] for name in table.names])
        assert selection.tracks == len(places)


def test_windows_take_their_own_rows(series):
    windows = [[(0, 10)], [(10, np.inf)], [(30, 40)]]
    table = summarise_by(series, fps=25, by="well", windows=windows, wells=["B1"])
    rows = [(s.well, s.window, s.midlines) for s in table.selections]
    assert rows[:6] == [
        *[("B1", window, 0) for window in range(3)],
        *[("A1", 0, 250), ("A1", 1, 500), ("A1", 2, 0)],
    ]
    assert column(table, "worm_count_max") == [0, 0, 0, 1, 2, 0, 2, 1, 0]
    assert column(table, "length_10th")[3:5] == pytest.approx([1000, 400], rel=0.01)
    by_track = summarise_by(series, fps=25, by="track", windows=windows, names=["length_50th"])
    pairs = [(s.track, s.window) for s in by_track.selections]
    assert pairs == [(1, 0), (1, 1), (2, 1), (3, 0), (4, 0), (4, 1)]


def test_b5_time_between_intervals_is_not_counted(series):
    mode = np.where(np.arange(500) // 25 % 2, 1, -1).astype(np.float32)
    switching = [replace(series[0], columns={"motion_mode": mode, "length": mode * 0 + 1000})]
    windows = [[(0, 4)], [(0, 4), (16, 20)], [(2, 4), (0, 3)], [(0, 1), (3, 4)]]
    table = summarise_by(
        switching, fps=25, windows=windows, names=["motion_mode_forward_frequency"]
    )
    assert table.values[:, 0] == pytest.approx([2 / 3.96] * 3 + [1 / 1.92])


@pytest.mark.parametrize("window_s", [0.2, 1, 5])
def test_an_event_belongs_to_the_window_of_its_first_frame(window_s):
    time_s = seconds(30)
    backing = (time_s >= 5) & (time_s % 5 < 2)
    worm = crawler(time_s, speed=np.cumsum(np.where(backing, -200, 200)) / 25)
    series, starts = measure(recording(worm), fps=25), np.arange(0, 30, window_s)
    events = event_table(series, fps=25, labels=["reversal"])
    table = summarise_by(
        series,
        fps=25,
        windows=[[(start, start + window_s)] for start in starts],
        names=["reversal_frequency", "reversal_duration_50th"],
    )
    frequency, duration = table.values.T
    assert len(events) == np.sum(frequency > 0) == 5
    assert np.nansum(frequency) * window_s == pytest.approx(5)
    assert duration[~np.isnan(duration)] == pytest.approx([event.duration_s for event in events])


def test_a_row_says_how_many_worms_and_seconds_it_pools(series):
    table = summarise_by(series, fps=25, windows=[[(0, 10)], [(0, 20)], [(5, 10)]], names=[])
    counts = [(row.tracks, row.worms, row.worm_seconds) for row in table.selections]
    assert counts == [(3, 3, 22), (4, 3, 52), (2, 2, 10)]


@pytest.mark.parametrize(("duration_s", "is_thin"), [(10, True), (40, False)])
def test_a_summary_of_one_worm_among_many_needs_ample_time(duration_s, is_thin):
    time_s = seconds(duration_s, fps=10)
    still = [crawler(time_s, id=id, speed=0.0) for id in range(1, 30)]
    names = ["bend_frequency_50th", "length_50th"]
    series = measure(recording(crawler(time_s), *still), fps=10, names=names)
    table = summarise_by(series, fps=10, names=names)
    assert np.isnan(table.values[0]).tolist() == [is_thin, False]
    assert table.thin == ["bend_frequency"] * is_thin
    assert not np.isnan(summarise_by(series, fps=10, by="track", names=names).values[0]).any()


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, [1, 2, 3, 4]),
        ({"min_duration_s": 10}, [1, 4]),
        ({"min_distance": 1000}, [1, 4]),
        ({"min_length": 600}, [1, 3]),
        ({"max_length": 600}, [2, 4]),
        ({"min_width": 10, "max_width": 50}, [2]),
    ],
)
def test_filters(tracking, limits, kept):
    keep = TrackFilter(**limits)
    series = measure(tracking, fps=25, names=keep.needs)
    assert [one.track for one in keep.apply(series, fps=25)] == kept


def test_larvae_are_left_out_of_the_count_on_request(series):
    for keep, count in [(None, 3), (TrackFilter(min_length=600), 1)]:
        table = summarise_by(series, fps=25, keep=keep, names=["worm_count_50th"])
        assert table.values.tolist() == [[count]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "plate"}, "recording, well or track"),
        ({"windows": [[(5, 2)]]}, "must end after"),
        ({"windows": [[(0, 2)]], "fps": None}, "fps"),
        ({"keep": TrackFilter(min_duration_s=1), "fps": None}, "fps"),
    ],
)
def test_mistakes_are_named(series, options, message):
    with pytest.raises(UndulaError, match=message):
        summarise_by(series, **{"fps": 25} | options)


@pytest.mark.parametrize("limits", [{"min_length": -1}, {"min_width": 9, "max_width": 3}])
def test_impossible_filters_are_refused(limits):
    with pytest.raises(UndulaError):
        TrackFilter(**limits)


def test_rows_of_a_table_do_not_affect_each_other():
    """Rows are summarised together, end to end, and must equal those that are summarised alone."""
    spans = [(0, 14), (3, 9), (2, 0.04), (5, 12), (1, 3)]
    worms = [
        crawler(time_s, id=id, length=900 + 50 * id, speed=500 * np.sin(time_s / (1 + id)))
        for id, time_s in enumerate(seconds(length, start_s=start) for start, length in spans)
    ]
    worms[1], worms[4] = without_midlines(worms[1], slice(40, 90)), without_midlines(worms[4])
    names, windows = feature_names("all+yemini"), [[(0, 5), (7, 9)], [(6, np.inf)], [(50, 60)]]
    series = measure(recording(*worms), fps=25, ventral_side="clockwise", names=names)
    series[3] = replace(series[3], ventral_side="unknown")
    for by in ("track", "recording"):
        table = summarise_by(series, fps=25, by=by, windows=windows, names=names)
        for row, values in zip(table.selections, table.values, strict=True):
            own = series if row.track is None else [series[row.track]]
            alone = summarise_by(own, fps=25, windows=[windows[row.window]], names=names)
            np.testing.assert_allclose(values, alone.values[0], rtol=1e-9, atol=1e-12)
