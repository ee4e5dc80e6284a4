from pathlib import Path

import numpy as np
import pytest

import undula


@pytest.fixture
def results(place):
    place("v/a.avi", "v/b.avi")
    Path("sheet.csv").write_text("file,dose,speed\nv/a.avi,10,fast\nv/b.avi,2,\n")
    return undula.run("v", "out", sheet="sheet.csv", jobs=1, feature_set="tierpsy_8")


def test_time_series_span_recordings_with_their_labels(results):
    table = results.time_series(names=["speed", "bend_angle"])
    assert list(table.columns[-7:]) == [
        *["track", "well", "tick", "time_s", "length_unit"],
        *["speed", "bend_angle"],
    ]
    labels = table[["recording", "dose", "sheet_speed"]].drop_duplicates().sort_values("dose")
    assert labels.to_numpy().tolist() == [["b", "2", ""], ["a", "10", "fast"]]
    assert table["bend_angle"].notna().any()
    stored = results.time_series("b", names="speed")
    np.testing.assert_array_equal(stored["speed"], table.query("recording == 'b'")["speed"])
    assert "bend_angle" not in results.time_series(["a"])


@pytest.mark.parametrize("name", ["sped", "speed_50th"])
def test_a_name_that_is_no_time_series_is_refused(results, name):
    with pytest.raises(undula.UndulaError, match=name):
        results.time_series(names=[name])


def test_features_that_lack_a_recording_are_set_aside_and_read_with_a_warning(
    results, place, caplog
):
    place("v/c.avi")
    results = undula.track("v", "out", jobs=1)
    assert not Path("out/tables/features.csv").exists()
    caplog.clear()
    assert len(results.features) == 2
    assert "The study has changed" in caplog.text
    assert len(undula.write_report("out", jobs=1).features) == 3
    assert not Path("out/tables/outdated").exists()


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_report_of_other_features_says_so(results, is_recorded):
    if not is_recorded:  # as in the first release
        Path("out/analyses/report.json").unlink()
    warning = "The study has changed since this report was written"
    assert warning not in results.report_path.read_text("utf-8")
    undula.measure("out", feature_set="tierpsy_16", jobs=1)
    assert warning in results.report_path.read_text("utf-8")
    undula.write_report("out", jobs=1)
    assert warning not in results.report_path.read_text("utf-8")
