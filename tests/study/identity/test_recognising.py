"""Copies, reused names, and the rows of sheets that mean them."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import undula
from undula.io.stored.tracks import write_tracks
from undula.study import identity
from undula.study.identity import check_source

track = partial(undula.track, output="out", jobs=1)


def strains(results):
    return {each.id: each.labels.get("strain") for each in results.recordings}


def test_a_copied_study_counts_once_and_is_not_tracked_again(film, caplog):
    for number in (1, 2):
        film(f"first/{number}.tif", number)
    Path("first/s.csv").write_text("file,strain\n1.tif,N2\n2.tif,X\n")
    track(sheet="first/s.csv")
    shutil.copytree("first", "second")
    assert strains(track(sheet="second/s.csv")) == {"1": "N2", "2": "X"}
    assert strains(track(["first", "second"])) == {"1": "N2", "2": "X"}
    assert "each video counts once" in caplog.text
    assert film.tracked == [1, 2]


def test_copies_in_different_groups_are_refused(film):
    film("a.tif", 1)
    film("b.tif", 1)
    Path("s.csv").write_text("file,strain\na.tif,N2\nb.tif,X\n")
    with pytest.raises(undula.InputError, match=r"rows 2 and 3 differ in `strain`.*one video"):
        track(sheet="s.csv")


def test_a_new_film_under_a_known_name_gets_its_labels_only_from_a_new_row(film, caplog):
    film("card/MVI.tif", 1)
    Path("s.csv").write_text("file,strain\ncard/MVI.tif,N2\n")
    track("card", sheet="s.csv")
    film("card/MVI.tif", 2)
    results = track("card", sheet="s.csv")
    assert strains(results) == {"MVI": "N2", "card_MVI": None}
    assert [results.tracking(id).tracks[0].id for id in ("MVI", "card_MVI")] == [1, 2]
    assert "Row 2 of s.csv was written for MVI" in caplog.text
    with pytest.raises(undula.InputError, match="moved or changed"):
        check_source(results.entry("MVI"))

    Path("s.csv").write_text("file,strain\ncard/MVI.tif,X\n")
    assert strains(track("card")) == {"MVI": "N2", "card_MVI": "X"}
    Path("s.csv").write_text("file,strain,recording\ncard/MVI.tif,X,\ncard/MVI.tif,Y,MVI\n")
    assert strains(track("card")) == {"MVI": "Y", "card_MVI": "X"}


def test_files_that_have_not_changed_are_not_read_again(film, monkeypatch):
    film("v/a.tif", 1)
    track("v")
    monkeypatch.setattr(identity, "sampled_checksums", lambda _: pytest.fail("it was read"))
    assert strains(track("v")) == {"a": None}


@pytest.mark.parametrize(
    "path",
    [
        r"Z:\lab\day2\a.tif",
        r"\\nas\lab\DAY2\A.TIF",
        r'"""C:\Users\Me\day2\a.tif"""',
        "smb://nas/lab/day2/a.tif",
        "/Volumes/lab/day2/a",
        r".\day2\a.tif",
    ],
)
@pytest.mark.parametrize("inputs", [(), ("day1", "day2")])
def test_a_path_from_another_computer_matches_its_file(film, path, inputs):
    film("day1/a.tif", 1)
    film("day2/a.tif", 2)
    Path("s.csv").write_text(f"file,strain\n{path},N2\n")
    labelled = [each for each in track(inputs, sheet="s.csv").recordings if each.labels]
    assert [Path(each.source).parent.name for each in labelled] == ["day2"]


def test_a_path_from_another_computer_does_not_match_another_day_s_file(film):
    film("day1/a.tif", 1)
    film("day2/b.tif", 2)
    Path("s.csv").write_text("file,strain\nZ:\\lab\\day2\\a.tif,N2\n")
    assert strains(track(["day1", "day2"], sheet="s.csv")) == {"a": None, "b": None}


def test_a_deleted_row_leaves_the_tests_and_another_day_s_sheet_deletes_nothing(film, caplog):
    rows = [f"v/{number}.tif,{'X' if number > 3 else 'N2'}\n" for number in range(1, 7)]
    for number in range(1, 7):
        film(f"v/{number}.tif", number)
    Path("s.csv").write_text("file,strain\n" + "".join(rows))
    undula.run(sheet="s.csv", output="out", jobs=1, feature_set="tierpsy_16")
    Path("s.csv").write_text("file,strain\n" + "".join(rows[:-1]))
    table = undula.compare("out", control="N2", jobs=1).table("comparisons")
    assert table[["group", "n", "n_control"]].drop_duplicates().values.tolist() == [["X", 2, 3]]
    assert "s.csv no longer lists 6" in caplog.text

    film("w/7.tif", 7)
    Path("t.csv").write_text("file,strain\nw/7.tif,X\n")
    assert [*strains(track(sheet="t.csv")).values()] == ["N2", "N2", "N2", "X", "X", None, "X"]


def test_a_row_stays_with_its_film_in_a_copy_of_the_study_that_lacks_the_film(film):
    film("first/v/a.tif", 1)
    Path("first/s.csv").write_text("file,strain\nv/a.tif,N2\n")
    track(sheet="first/s.csv", output="first/out")
    shutil.copytree("first", "second")
    film("second/v/a.tif", 2, 5)
    assert strains(track("second/v", output="second/out")) == {"a": "N2", "v_a": None}


def test_another_tracker_s_file_is_the_same_recording_only_if_its_worms_are(film, simulation):
    Path("v").mkdir()
    (worm,) = simulation.truth.tracks
    for shift, ids in ((0, ["a"]), (0.5, ["a"]), (40, ["a", "v_a"])):
        moved = replace(worm, centroid=worm.centroid + shift, midline=worm.midline + shift)
        write_tracks(Path("v/a.h5"), replace(simulation.truth, tracks=[moved]))
        results = track("v/a.h5")
        assert [each.id for each in results.recordings] == ids
        np.testing.assert_allclose(results.tracking(ids[-1]).tracks[0].midline, moved.midline)


def test_films_that_swap_names_keep_their_labels_also_when_moved_later(film, caplog):
    film("lab/a.tif", 1)
    film("lab/b.tif", 2)
    Path("lab/s.csv").write_text("file,strain\na.tif,N2\nb.tif,X\n")

    def strains(folder):
        results = undula.track(folder, "out", sheet=f"{folder}/s.csv", jobs=1)
        return {each.id: each.labels["strain"] for each in results.recordings}

    assert strains("lab") == {"a": "N2", "b": "X"}
    for old, new in ("ac", "ba", "cb"):
        Path(f"lab/{old}.tif").rename(f"lab/{new}.tif")
    for before, folder in (("lab", "lab"), ("lab", "moved"), ("moved", "moved")):
        Path(before).rename(folder)
        caplog.clear()
        assert strains(folder) == {"a": "N2", "b": "X"}
        assert "Each video keeps its own labels" in caplog.text
    Path("moved/s.csv").write_text("file,recording,strain\na.tif,b,N2\nb.tif,a,X\n")
    assert strains("moved") == {"a": "X", "b": "N2"}


def test_a_run_that_cannot_compare_names_the_command_that_can(film, caplog):
    rows = ["file,strain,My shelf"]
    for number, labels in enumerate(["N2,top", "N2,top", "X,low", "X,low"], 1):
        film(f"v/{number}.tif", number)
        rows.append(f"v/{number}.tif,{labels}")
    Path("s.csv").write_text("\n".join(rows))
    undula.run("v", "out", sheet="s.csv", control="N2", jobs=1, feature_set="tierpsy_8")
    assert 'give `ignore` "My shelf"' in caplog.text
    assert "run `undula compare out`" in Path("out/undula.log").read_text()
    assert undula.compare("out", ignore="My shelf", jobs=1).hits["n"][0] == 2


def test_bad_files_with_the_same_bytes_are_each_reported(film):
    film("v/good.tif", 1)
    for name in ("a", "b"):
        Path(f"v/{name}.avi").write_bytes(bytes(5000))
    results = undula.track("v", "out", jobs=1)
    assert sorted(Path(each.source).name for each in results.failures) == ["a.avi", "b.avi"]
    assert Path("out/tables/status.csv").read_text().count(",failed,") == 2
