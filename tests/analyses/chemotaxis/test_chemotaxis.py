from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import undula
from benchmarks.assays import chemotaxis_plate, false_hit_rate, final_indices
from undula.analyses.chemotaxis.counting import take_census
from undula.io.stored.edits import Edit, add_edit
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.track import Track
from undula.model.tracking import Tracking

FRAMES = 100
REGIONS = "name,shape,x,y,radius\ntest,circle,500,200,60\ncontrol,circle,100,200,60\n"


def plate(*walks):
    """Return straight tracks of 20 px worms, each given as first frame, last frame, from and to."""
    tracks = []
    for first, last, start, end in walks:
        frames = np.arange(first, last + 1)
        track = Track.blank(len(tracks), frames, frames / 2)
        track.centroid[:] = np.linspace(start, end, len(frames))
        track.midline[:] = track.centroid[:, None] + np.linspace((10, 0), (-10, 0), 49)
        tracks.append(replace(track, width=np.full_like(track.width, 2)))
    return Tracking(tracks=tracks, time_s=np.arange(FRAMES) / 2, frame_size=(600, 400))


def heaped(test, control):
    """Return a plate whose worms are lost one by one at the spots, and one that stays between."""
    ends = [(500, 200)] * test + [(100, 200)] * control
    starts = np.random.default_rng(test).uniform((200, 50), (400, 350), (len(ends), 2))
    walks = [(0, 50 + 2 * n, starts[n], end) for n, end in enumerate(ends)]
    return plate(*walks, (0, FRAMES - 1, (300, 30), (350, 30)))


def places(tracking, frame):
    position = take_census(tracking, tracking.tracks, np.array([frame])).position
    return sorted(position[~np.isnan(position)].real.round())


def test_a_worm_that_leaves_a_heap_is_not_counted_twice():
    into_heap = [(0, 30, (300, y), (500, 200)) for y in (100, 300)]
    tracking = plate(*into_heap, (70, 99, (490, 210), (350, 210)))
    assert places(tracking, 50) == pytest.approx([500, 500], abs=6)
    assert places(tracking, 99) == [350, 500]


def test_a_worm_from_the_starting_heap_was_there_from_the_start():
    assert places(plate((40, 99, (300, 200), (450, 200))), 0) == [300]


def test_worms_that_cross_the_edge_and_passing_debris_count_only_while_seen():
    leaves, enters = (0, 30, (450, 100), (595, 100)), (60, 99, (5, 300), (150, 300))
    tracking = plate(leaves, enters, (10, 20, (300, 50), (302, 50)))
    assert [places(tracking, frame) for frame in (0, 45, 99)] == [[450], [], [150]]


def test_a_worm_is_not_counted_while_it_is_in_an_excluded_area(tmp_path):
    goes_in, crosses = (0, 99, (100, 200), (340, 200)), (0, 99, (200, 100), (500, 100))
    write_tracks(tmp_path / "a.h5", plate(goes_in, crosses, (0, 99, (320, 300), (520, 200))))
    (tmp_path / "regions.csv").write_text(REGIONS)
    options = {"regions": tmp_path / "regions.csv", "feature_set": "tierpsy_8", "jobs": 1}
    out = undula.run(tmp_path / "a.h5", tmp_path / "out", **options).path
    area = Edit(kind="area", shape="rectangle", numbers=[300, 0, 100, 400])
    add_edit(ResultsFolder(out).edits("a"), area)
    counts = undula.chemotaxis(out, jobs=1).table("chemotaxis_counts").set_index("frame")
    assert counts["worms_total"][[0, 36, 50, 76, 99]].tolist() == [2, 1, 2, 3, 2]
    assert counts["chemotaxis_index"][99] == 0.5


def test_worms_in_the_heaps_of_a_video_are_counted():
    found = final_indices(chemotaxis_plate(5, worms=12, length_px=30, fps=2))
    assert found["tracked_worms"] < 0.7 * found["true_worms"]
    assert found["counted_worms"] == pytest.approx(found["true_worms"], abs=1)
    assert found["counted"] == pytest.approx(found["true"], abs=0.1)


def test_a_run_with_both_spots_reports_each_groups_final_index(tmp_path):
    counts = {"N2": [(8, 1), (7, 2), (9, 0)], "che": [(4, 5), (5, 4), (3, 6)]}
    sheet = ["file,strain"]
    for strain, plates in counts.items():
        for test, control in plates:
            write_tracks(tmp_path / f"{strain}{test}.h5", heaped(test, control))
            sheet.append(f"{strain}{test}.h5,{strain}")
    (tmp_path / "sheet.csv").write_text("\n".join(sheet))
    (tmp_path / "regions.csv").write_text(REGIONS)
    options = {"sheet": tmp_path / "sheet.csv", "regions": tmp_path / "regions.csv", "jobs": 1}
    results = undula.run([], tmp_path / "out", control="N2", feature_set="tierpsy_8", **options)
    final = results.table("chemotaxis").set_index("recording")["final_chemotaxis_index"]
    assert final[["N28", "che3"]].tolist() == pytest.approx([0.7, -0.3])
    over_time = results.table("chemotaxis_counts").query("recording == 'N28'")
    assert over_time["worms_test"].iloc[[0, -1]].tolist() == [0, 8]
    assert (over_time["worms_total"] == 10).all()
    assert "at the end is 0.70 (95% CI 0.20 to 1.00" in results.report_path.read_text("utf-8")

    (tmp_path / "regions.csv").write_text(REGIONS.replace("500,200", "500,60"))
    results = undula.run([], tmp_path / "out", **options)
    assert not results.table("chemotaxis")["worms_test"].any()


def test_a_table_of_counts_is_analysed_by_group(tmp_path):
    rows = ["N2;80;10;100", "N2;35;5;50", "N2;90;10;100", "m;30;30;100", "m;21;19;50", "m;9;10;25"]
    (tmp_path / "counts.csv").write_text("\n".join(["Strain;Odour;Ethanol;Total", *rows]))
    found = undula.chemotaxis(tmp_path / "counts.csv", tmp_path / "out", control="N2")
    groups = found.table("chemotaxis_groups").set_index("group")
    assert groups["mean"][["N2", "m"]].tolist() == pytest.approx([0.7, 0])
    assert groups["q"]["m"] < 0.01


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"left": [3, 4], "right": [1, 2]}, "no counts at the test and control"),
        ({"test": [3, 9], "control": [1, 2], "total": [5, 6]}, "plate 2 has"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(columns, message):
    with pytest.raises(undula.InputError, match=message):
        undula.chemotaxis(pd.DataFrame(columns))


def test_a_column_of_odours_is_a_label_and_each_is_kept_apart():
    table = pd.DataFrame({"strain": ["N2", "m"] * 6, "odour": ["diacetyl"] * 6 + ["octanol"] * 6})
    table = table.assign(test=[90] * 6 + [10] * 6, control=[10] * 6 + [90] * 6)
    table["test"] += np.arange(12) % 3
    groups = undula.chemotaxis(table, control="N2").table("chemotaxis_groups")
    assert sorted(groups["mean"]) == pytest.approx([-0.8, -0.8, 0.8, 0.8], abs=0.03)


def test_counts_that_are_missing_or_unused_are_reported():
    table = pd.DataFrame({"test": [70, 64, 60], "control": [10, 14, 20], "other": [20, 22, None]})
    found = undula.chemotaxis(table)
    index = found.to_frame()["final_chemotaxis_index"]
    assert index.tolist() == pytest.approx([0.6, 0.5, np.nan], nan_ok=True)
    assert any("No index is given for 1 plate" in text for text in found.doubts)
    unused = undula.chemotaxis(table.rename(columns={"other": "rest of plate"}))
    assert any("leaves out `rest of plate`" in text for text in unused.doubts)


def test_differences_between_days_and_plates_are_seldom_taken_for_those_of_strains():
    assert false_hit_rate("chemotaxis", "separate days", 60) <= 0.1
