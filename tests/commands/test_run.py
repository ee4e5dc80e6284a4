import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import undula
from undula import tracking
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.tracks import read_tracks, write_tracks
from undula.io.video.timing import true_rate
from undula.io.video.writer import write_video

run = partial(undula.run, output="out", jobs=1, feature_set="tierpsy_16")
measure = partial(undula.measure, "out", jobs=1, feature_set="tierpsy_16")


def written(name):
    states = {path.parent.name: path.stat() for path in Path("out").glob(f"recordings/*/{name}")}
    assert states
    return {id: (state.st_mtime_ns, state.st_ino) for id, state in states.items()}


def column(results, name):
    return results.features.set_index("recording")[name].to_dict()


def test_a_run_gives_the_designed_folder_and_the_true_length(place, simulation):
    place("videos/été 1.avi")
    results = undula.run("videos", "out", um_per_px=14)
    assert results.failures == []
    assert {path.name for path in results.path.iterdir()} == {
        *("report.html", "study.csv", "settings.toml", "recordings", "tables"),
        *("analyses", "undula.log", "provenance.toml", ".locks"),
    }
    (row,) = results.features.to_dict("records")
    assert (row["recording"], row["length_unit"]) == ("été 1", "um")
    true = np.linalg.norm(np.diff(simulation.truth.tracks[0].midline, axis=1), axis=2).sum(1) * 14
    assert row["length_50th"] == pytest.approx(np.median(true), rel=0.08)
    assert results.profiles.units["speed_50th"] == "um/s"
    assert "speed" in results.series()[0].columns
    assert "été 1" in results.report_path.read_text("utf-8")
    assert undula.load("out/recordings/été 1/tracks.h5").tracks[0].unit == "px"


def test_only_what_changed_is_redone(place):
    place("v/a.avi", "v/b.avi")
    in_pixels = column(run("v"), "length_90th")
    tracks, series = written("tracks.h5"), written("features.h5")
    Path("s.csv").write_text("file,strain\nv/a.avi,N2\nv/b.avi,unc-1\n")
    assert column(run("v", sheet="s.csv"), "strain") == {"a": "N2", "b": "unc-1"}
    assert (written("tracks.h5"), written("features.h5")) == (tracks, series)

    scaled = run("v", um_per_px=10, fps=20)
    assert column(scaled, "length_90th")["a"] == pytest.approx(10 * in_pixels["a"], rel=0.01)
    np.testing.assert_allclose(scaled.tracking("a").time_s, np.arange(40) / 20)
    assert written("tracks.h5") == tracks

    os.utime("v/b.avi", (0, 0))
    run("v")
    assert written("tracks.h5") == tracks
    run("v", polarity="dark")
    assert written("tracks.h5")["a"] != tracks["a"]


def test_the_tracker_gets_the_given_rate_and_runs_again_only_for_one_far_off(place, monkeypatch):
    place("a.avi")
    rates, track_frames = [], tracking.track_frames

    def watched(frames, *, fps, **options):
        rates.append(fps)
        return track_frames(frames, fps=fps, **options)

    monkeypatch.setattr(tracking, "track_frames", watched)
    for fps in (12, None, 30, 1):
        undula.track("a.avi", "out", fps=fps)
    assert rates == [12, 1]


def test_bad_files_are_named_and_the_others_finish(place):
    place("v/good.avi", "v/cut.avi")
    os.truncate("v/cut.avi", Path("v/cut.avi").stat().st_size * 3 // 4)
    Path("v/empty.mp4").touch()
    Path("v/._good.avi").write_text("resource fork")
    for _ in range(2):  # a second run must not pass them as whole
        results = run(["v", "absent.mp4"])
        causes = {Path(error.source).name: error.cause for error in results.failures}
        assert sorted(causes) == ["absent.mp4", "cut.avi", "empty.mp4"]
        assert "cut short" in causes["cut.avi"]
        assert results.features["recording"].tolist() == ["cut", "good"]
        assert all(cause[1:] in results.report_path.read_text("utf-8") for cause in causes.values())
    report = results.report_path.read_text("utf-8")
    assert "1 recording could be read only in part" in report.split("Can it be trusted?")[0]
    for given in (
        {"figure": "90th percentile of the length of the midline by recording"},
        {"feature": "length_90th", "by": "recording"},
    ):
        dots = [each for each in undula.plot(results, **given).data if each.type == "scatter"]
        assert {each.text[0]: each.marker.symbol for each in dots} == {"cut": "x", "good": "circle"}
    Path("v/empty.mp4").unlink()
    place("v/cut.avi")
    assert run("v").failures == undula.load("out").failures == []


def test_a_file_that_turns_bad_keeps_its_old_row(place):
    place("v/a.avi", "v/b.avi")
    run("v")
    Path("v/a.avi").write_text("overwritten")
    results = run("v")
    assert [Path(error.source).name for error in results.failures] == ["a.avi"]
    assert results.features["recording"].tolist() == ["a", "b"]
    place("v/a.avi")
    assert [each.id for each in run("v").recordings] == ["a", "b"]


def test_inputs_with_one_name_never_share_an_id(place):
    place("day1/plate.avi", "day2/Plate.avi", "x/day1/plate.avi", "=odd.avi")
    first = undula.track(["day1", "day2", "=odd.avi"], "out", jobs=1).recordings
    assert [each.id for each in first] == ["day1_plate", "day2_Plate", "odd"]
    assert len(undula.track("x", "out").recordings) == 4
    again = undula.track("day2", "out").recordings
    assert all(each in again for each in first)
    assert len({each.id.casefold() for each in again}) == 4


def test_moved_videos_and_results_are_not_new_replicates(place):
    place("study/v/a.avi")
    run("study/v", output="study/out")
    Path("study/out/study.csv").write_text("file,recording,strain\n../v/a.avi,a,N2\n")
    shutil.move("study/out", "out")
    shutil.move("study/v", "renamed")
    tracks = written("tracks.h5")
    assert column(measure(), "strain") == {"a": "N2"}
    assert column(run("renamed"), "strain") == {"a": "N2"}
    assert written("tracks.h5") == tracks


def test_a_filled_in_study_file_is_used_and_never_lost(place):
    place("v/a.avi")
    run("v")
    study = Path("out/study.csv")
    assert pd.read_csv(study)["file"].tolist() == ["../v/a.avi"]
    study.write_text(filled := "file;strain;um_per_px;mine\n../v/a.avi;N2;12,5;keep\n")
    place("v/b.avi")
    results = run("v", control="N2")
    assert column(results, "strain") == {"a": "N2", "b": ""}
    assert column(results, "length_unit") == {"a": "um", "b": "px"}
    assert results.profiles.units["length_90th"] == "um or px"
    kept = study.read_text()
    assert "../v/a.avi;N2;12,5;keep\n../v/b.avi" in kept
    assert kept.startswith(filled.splitlines()[0])

    Path("other.csv").write_text("file,strain\na,X\nB.avi,Y\n")
    assert column(run("v", sheet="other.csv"), "strain") == {"a": "X", "b": "Y"}
    assert column(measure(), "strain") == {"a": "X", "b": "Y"}
    assert study.read_text() == kept
    study.write_text(kept.replace("N2", "Z"))
    assert column(measure(), "strain")["a"] == "Z"


def test_a_sheet_stands_in_for_inputs_and_the_control_is_checked(place):
    place("lab/v/a.avi")
    Path("lab/s.csv").write_text("file,strain,length_50th\nv\\a.avi,N2,x\nv/gone.avi,N2,y\n")
    with pytest.raises(undula.UndulaError, match="nearest are 'N2'"):
        run(sheet="lab/s.csv", control="n2")
    assert not Path("out").exists()
    results = run(sheet="lab/s.csv", control="N2")
    assert (results.study.control.column, results.study.control.label) == ("strain", "N2")
    assert column(results, "sheet_length_50th") == {"a": "x"}
    assert [Path(error.source).name for error in results.failures] == ["gone.avi"]


def test_a_bare_name_that_fits_two_files_is_refused(place):
    place("day1/a.avi", "day2/a.avi")
    Path("s.csv").write_text("file,strain\na.avi,N2\n")
    with pytest.raises(undula.InputError, match=r"a\.avi in row 2 could be"):
        run(["day1", "day2"], sheet="s.csv")


def test_images_have_no_rate_until_one_is_given(place, simulation, caplog):
    Path("film").mkdir()
    for frame in simulation:
        cv2.imwrite(f"film/f{frame.index}.png", frame.image)
    results = run("film")
    assert "`fps`" in caplog.text
    assert np.isnan(column(results, "d_curvature_hips_abs_90th")["film"])
    assert column(results, "length_90th")["film"] > 50
    assert column(measure(fps=10), "d_curvature_hips_abs_90th")["film"] > 0
    tracks = written("tracks.h5")
    assert run().counts()["frames"] == 40  # from study.csv, which names the first image
    assert written("tracks.h5") == tracks


def test_an_empty_result_has_a_row_and_says_why(place, caplog):
    write_video(Path("blank.mp4"), [np.full((96, 96), 180, np.uint8)] * 12, fps=10)
    results = run("blank.mp4")
    assert (results.failures, results.counts()["tracks"]) == ([], 0)
    assert np.isnan(column(results, "length_90th")["blank"])
    assert "blank: No " in caplog.text


def test_tracks_with_wells_give_a_row_per_well(place, simulation):
    place("a.avi")
    undula.track("a.avi", "out")
    path = Path("out/recordings/a/tracks.h5")
    worm = simulation.truth.tracks[0]
    tracks = [replace(worm, id=id, well=well) for id, well in enumerate(["A1", "B1"])]
    write_tracks(path, replace(read_tracks(path), tracks=tracks), read_metadata(path, "tracks"))
    Path("s.csv").write_text("file,well,strain\na.avi,A01,N2\na.avi,B01,unc-1\n")
    table = measure(sheet="s.csv").features
    assert table[["well", "strain"]].values.tolist() == [["A1", "N2"], ["B1", "unc-1"]]


def test_files_of_others_and_of_later_versions_are_left_alone(place):
    place("a.avi", "out/report.html")
    with pytest.raises(undula.InputError, match="Undula did not write it"):
        run("a.avi")
    Path("out/settings.toml").write_text('format = "undula results"\nformat_version = 9\n')
    with pytest.raises(undula.InputError, match="format version 9"):
        run("a.avi")


def test_a_script_without_a_main_guard_runs_in_parallel_with_the_same_result(place):
    place("v/a.avi", "v/b.avi")
    run("v")
    call = "undula.run('v', 'two', jobs=2, feature_set='tierpsy_16')"
    Path("script.py").write_text(f"import undula\nprint('once')\n{call}")
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "once\n"
    pd.testing.assert_frame_equal(undula.load("two").features, undula.load("out").features)


def test_the_rate_comes_from_timestamps_only_when_they_contradict_the_header():
    rounded = np.round(np.delete(np.arange(300), [5, 6, 90]) / 30, 3)
    assert true_rate(rounded, 30) == 30
    assert true_rate(rounded, 1000) == pytest.approx(30, rel=1e-3)
    assert true_rate(np.full(5, np.nan), None) is None


def test_stills_replace_the_sequence_that_they_were_first_taken_for(place, simulation):
    Path("wells").mkdir()
    for index in (1, 2):
        cv2.imwrite(f"wells/A0{index}.png", simulation.render(index))
    assert run("wells").features["recording"].tolist() == ["wells"]
    assert run("wells", stills=True).features["recording"].tolist() == ["A01", "A02"]
    assert run().features["recording"].tolist() == ["A01", "A02"]


def test_a_copy_of_a_whole_study_uses_its_own_videos(place):
    place("first/a.avi")
    undula.track("first/a.avi", "first/out")
    shutil.copytree("first", "second")
    (recording,) = undula.track("second/a.avi", "second/out").recordings
    assert recording.source == str(Path("second/a.avi").resolve())


def test_a_rate_that_is_not_given_again_is_named(place, caplog):
    place("a.avi")
    undula.track("a.avi", "out", fps=20, um_per_px=14)
    results = undula.track("a.avi", "out", um_per_px=14)
    assert results.recording().calibration.fps == 10
    assert "no longer in force: `fps`." in caplog.text
