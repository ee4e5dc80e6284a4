import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import undula
from undula.io.stored.page import read_page
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.tracking import Region
from undula.report import RecordingPage
from undula.report.recording_charts import paths_chart


def figures(results):
    page = results.report_path.read_text("utf-8")
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', page)[1])


def test_regions_are_drawn_and_redrawn(place):
    place("a.avi")
    for left in (20, 50):
        Path("r.csv").write_text(f"name,shape,x,y,width,height\nTest,rectangle,{left},30,60,40\n")
        shown = figures(undula.run("a.avi", "out", regions="r.csv", um_per_px=14))
        (on_frame,) = shown["regions"]
        page = RecordingPage.from_json(read_page(ResultsFolder("out").page("a")))
        on_plate = paths_chart(page)["traces"][0]
        assert (on_frame["kind"], on_frame["name"]) == ("region", "test")
        assert on_frame["outline"][:2] == [left, 30]
        assert (on_plate["x"][0], on_plate["y"][0]) == (14 * left, 14 * 30)
    assert "regions were defined on the plates: test." in Path("out/report.html").read_text("utf-8")
    series = undula.load("out").series()[0]
    assert any("test" in name for name in series.columns) and {*series.units} == {*series.columns}


def test_the_plate_map_is_checked_against_the_wells(place, simulation):
    square = np.array([[0, 0], [250, 0], [250, 200], [0, 200]], float)
    tracks = [replace(track, well="A1") for track in simulation.truth.tracks]
    wells = [Region("A1", square), Region("A2", square + [250, 0])]  # noqa: RUF005
    write_tracks(Path("p.h5"), replace(simulation.truth, tracks=tracks, wells=wells))
    for second, matches in (("A02", True), ("B1", False)):
        Path("map.csv").write_text(f"file,well,strain\np.h5,a01,N2\np.h5,{second},<i>\n")
        page = undula.run((), "out", sheet="map.csv").report_path.read_text("utf-8")
        assert "strain: N2" in page
        assert "strain: &lt;i&gt;" in page
        assert ("Wells do not match" not in page) == matches
