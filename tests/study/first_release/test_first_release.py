"""A results folder that the first release wrote, whose videos are away. See make_folder.py.

It has four simulated plates and a live run. Ten frames of plate_1 are excluded, plate_2's worm is
flipped, plate_3's track is split, and plate_4 has a drawn scale.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import undula
from undula import live
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import read_tracks
from undula.report import render_report
from undula.report.charts import charts_of
from undula.report.figure_files import draw
from undula.study.stored_analyses import StoredAnalyses
from undula.viewer.session import Session

IDS = ["plate_1", "plate_2", "plate_3", "plate_4", "worm_001"]


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """Unpack the folder, and return what the first release read from it."""
    shutil.unpack_archive(Path(__file__).with_name("results.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_tracks_are_as_they_were(results, expected, ids=IDS):
    assert results.failures == []
    assert [recording.id for recording in results.recordings] == IDS
    for id in ids:
        tracks = results.tracking(id).tracks
        for track, (first, length, head) in zip(tracks, expected["tracks"][id], strict=True):
            assert (track.frame[0], len(track)) == (first, length)
            np.testing.assert_allclose(track.midline[track.has_midline][0, 0], head)


def test_its_tracks_have_their_edits(expected):
    results = undula.load("results")
    assert_tracks_are_as_they_were(results, expected)
    assert results.tracking("plate_1").tracks[0].frame[0] == 10
    unedited = read_tracks(ResultsFolder("results").tracks("plate_2")).tracks[0]
    flipped = results.tracking("plate_2").tracks[0]
    np.testing.assert_array_equal(flipped.midline, unedited.midline[:, ::-1])
    assert len(results.tracking("plate_3").tracks) == 2
    assert results.recording("plate_4").calibration.um_per_px == 19


def test_its_tables_and_analyses_are_read_and_are_current(expected):
    results = undula.load("results")
    assert {name: list(results.table(name).shape) for name in results.tables} == expected["tables"]
    stored = StoredAnalyses(ResultsFolder("results"))
    assert {"compare", "motifs", "embed"} <= stored.records.keys()
    assert stored.outdated() == []
    for command in ("compare", "motifs", "embed"):
        assert len(results.analysis(command).to_frame())
    series = results.time_series(names=["speed", "bend_angle"])
    assert series.groupby("recording")["bend_angle"].count().gt(0).to_dict() == dict.fromkeys(
        IDS, True
    )


def test_its_report_and_features_are_made_again_from_its_tracks(expected):
    before = undula.load("results").features
    results = undula.write_report("results", jobs=1)
    assert_tracks_are_as_they_were(results, expected)
    assert all(id in results.report_path.read_text("utf-8") for id in IDS)
    np.testing.assert_allclose(results.features["length_90th"], before["length_90th"], rtol=0.01)
    assert StoredAnalyses(ResultsFolder("results")).outdated() == []
    assert len(results.motifs) == len(results.embeddings) == len(IDS)
    features = undula.measure("results", feature_set="tierpsy_8", jobs=1).features
    assert features["strain"].tolist() == before["strain"].tolist()


def test_its_groups_are_compared_on_all_its_tables():
    table = undula.compare("results", by="strain", jobs=1).to_frame()
    results = undula.load("results")
    for name in ("features", "motifs", "embeddings"):
        assert set(table["feature"]) & set(results.profiles_of(name).values)


def test_a_run_keeps_its_tracks(expected):
    videos = Path(undula.load("results").recordings[0].source).parent
    results = undula.run(videos, "results", feature_set="tierpsy_8", jobs=1)
    assert_tracks_are_as_they_were(results, expected)


def test_its_live_run_is_finished_again(expected):
    results = live.finish("results", jobs=1)
    assert_tracks_are_as_they_were(results, expected, IDS[:4])
    assert len(results.tracking("worm_001").tracks[0]) == expected["tracks"]["worm_001"][0][1]


def test_the_viewer_opens_every_recording(expected):
    session = Session(ResultsFolder("results"))
    for id in IDS:
        opened = session.open(id)
        assert [track.first for track in opened.tracks] == [
            row[0] for row in expected["tracks"][id]
        ]
        assert set(opened.corrected.outcomes.values()) <= {"applied"}


def test_its_figures_can_be_saved_and_its_maps_let_the_page_scroll(tab):
    stored = StoredAnalyses(ResultsFolder("results"))
    sections = [stored.section(command) for command in ("compare", "motifs", "embed")]
    for section in sections:
        chart = next(iter(charts_of(section).values()))
        assert chart["title"] in draw(chart, "svg", width_mm=89, bare=False, warn=print).decode()
    Path("report.html").write_bytes(render_report([], sections=sections[2:]))
    tab.goto(Path("report.html").resolve().as_uri())
    tab.locator("[data-widget=embedding]").first.scroll_into_view_if_needed()
    chart = tab.locator("[data-widget=embedding] .js-plotly-plot").first
    chart.hover()
    before = tab.evaluate("scrollY")
    tab.mouse.wheel(0, 100)
    tab.wait_for_function(f"() => scrollY > {before}")
