from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undula
from undula.analyses.base import ProfileOptions, Result, analysis
from undula.analyses.recordings import RecordingOptions
from undula.io.stored.edits import Edit, add_edit
from undula.report.sections import Section
from undula.study.profiles.source import open_source
from undula.study.study_tables import write_tables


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


def test_time_series_follow_a_scale_that_was_given_after_they_were_stored(results):
    in_pixels = results.time_series("a", names="length")
    in_um = undula.track("v", "out", um_per_px=20, jobs=1).time_series("a", names="length")
    assert set(in_um["length_unit"]) == {"um"}
    np.testing.assert_allclose(in_um["length"], 20 * in_pixels["length"], rtol=1e-3)


def test_results_that_were_loaded_earlier_follow_later_commands(results, place):
    place("v/c.avi")
    undula.run("v", "out", um_per_px=20, jobs=1, feature_set="tierpsy_8")
    assert [each.id for each in results.recordings] == results.features["recording"].tolist()
    assert results.tracking("a", on_plate=True).tracks[0].unit == "um"


def draw_a_scale():
    """Make an edit, as a viewer may while a command is at work."""
    add_edit(Path("out/recordings/a/edits.jsonl"), Edit(kind="scale", um_per_px=7.0))


def test_features_are_outdated_by_an_edit_that_is_made_while_they_are_written(results, monkeypatch):
    def edit_and_write(batch):
        draw_a_scale()
        write_tables(batch)

    monkeypatch.setattr("undula.commands.run.write_tables", edit_and_write)
    undula.write_report("out", jobs=1)
    assert not Path("out/tables/features.csv").exists()
    assert "The study has changed" in results.report_path.read_text("utf-8")


def test_an_analysis_is_outdated_by_an_edit_that_is_made_while_it_runs(results):
    def scales(source, options):
        found = [each.calibration.um_per_px for each in source.load()]
        draw_a_scale()
        return Result({"scales": pd.DataFrame({"scale": found})}, Section(title="Scales"))

    scales.__module__ = "undula.analyses.scales.command"
    analysis(RecordingOptions)(scales)("out", jobs=1)
    assert not Path("out/tables/scales.csv").exists()


def test_a_run_repeats_its_analyses_for_another_control(place):
    names = [f"v/{name}.avi" for name in "abcd"]
    place(*names)
    sheet = pd.DataFrame({"file": names, "strain": list("AABB"), "stimuli": "0.3-0.6"})
    sheet.to_csv("sheet.csv", index=False)
    options = {"sheet": "sheet.csv", "jobs": 1}
    undula.run("v", "out", control="A", feature_set="tierpsy_8", **options)
    undula.track("v", "out", control="B", **options)
    results = undula.write_report("out", jobs=1)
    assert set(results.comparisons["control"]) == {"B"}
    assert set(results.table("stimulus_tests")["control"]) == {"B"}


def test_analyses_of_different_tables_are_both_kept_in_another_folder(results):
    for table in ("features", "evidence"):
        source = open_source("out", "elsewhere", tables=table, jobs=1)
        result = Result({"count": pd.DataFrame({"n": [1]})}, Section(title="Count"))
        result.finish("compare", 1, source, ProfileOptions("out"))
    assert Path("elsewhere/tables/compare_of_out_features/count.csv").exists()
