"""The feature options, on tracks whose truth is known. No test here depends on the tracker."""

import shutil
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undula
from undula import features
from undula.cli import main
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.eigenworms import read_eigenworms
from undula.simulate import STRAINS, Rig, simulate

measure = partial(undula.measure, "out", jobs=1, feature_set="tierpsy_8")
SHEET = "file,strain,fps,um_per_px\na.avi,N2,10,14\nb.avi,loopy,10,14\n"


def plate(strain, seed):
    rig, script = Rig(fps=10, um_per_px=14), [(4.0, "reversal")]
    return simulate(STRAINS[strain], rig, worms=2, duration_s=12, seed=seed, script=script).truth


@pytest.fixture(scope="module")
def truth():
    a = plate("wild type", 1)
    adult = a.tracks[0]
    larva = replace(adult, id=7, midline=adult.midline / 3, centroid=adult.centroid / 3)
    return {"a": replace(a, tracks=[*a.tracks, larva]), "b": plate("loopy", 2)}


def store(id, tracking, **about):
    path = Path(f"out/recordings/{id}/tracks.h5")
    write_tracks(path, tracking, read_metadata(path, "tracks") | about)


@pytest.fixture(autouse=True)
def study(place, truth):
    place("a.avi", "b.avi")
    Path("s.csv").write_text(SHEET)
    undula.track(output="out", sheet="s.csv", jobs=1)
    for id, tracking in truth.items():
        store(id, tracking)


def written():
    return {
        f"{path.parent.name}/{path.stem}": (path.stat().st_mtime_ns, path.stat().st_ino)
        for path in Path("out").glob("recordings/*/*.h5")
    }


def redone(**options):
    before = written()
    measure(**options)
    return sorted(name for name, state in written().items() if before.get(name) != state)


def settings():
    return tomllib.loads(Path("out/settings.toml").read_text())


def test_only_what_an_option_bears_on_is_redone():
    Path("r.csv").write_text("name,shape,x,y,radius\nspot,circle,9,9,50\n")
    measure(feature_set="all", regions="r.csv")
    summaries = ["a/summaries", "b/summaries"]
    assert redone(feature_set="ALL", regions="r.csv") == []
    assert redone(feature_set="all", regions="r.csv", min_length=500, window_s=5) == summaries
    measure(regions="r.csv")
    Path("r.csv").write_text(
        "name,shape,x,y,radius,file\nspot,circle,9,9,50\nspot,circle,9,9,7,b\n"
    )
    assert redone(regions="r.csv") == ["b/features", "b/summaries"]
    assert redone(regions="r.csv", eigenworms="controls", control="N2") == []  # none in this set


def test_the_older_features_join_any_set():
    results = measure(feature_set="Tierpsy-8 + yemini")
    table = results.features
    assert list(table)[-710:] == undula.feature_names("tierpsy_8+yemini")
    assert settings()["features"] == {"feature_set": "tierpsy_8+yemini"}
    wild_type, loopy = table["yemini_max_amplitude_mean"]
    assert loopy > wild_type
    assert (table["yemini_backward_motion_frequency"] > 0).all()
    assert undula.explain("Yemini_path_range_mean").unit == "um"


def test_further_tables_come_and_go(truth, caplog):
    name = "centroid_speed_50th"
    Path("n.txt").write_text(f"{name}\nworm_count_max\n")
    results = measure(feature_set="n.txt", per_track=True, windows="0-5, 5-end 60-70")
    assert results.features["recording"].tolist() == ["a", "b"]
    evidence = results.table("evidence")[["n_worms", "worm_seconds"]]
    assert evidence.values.tolist() == [[3, 36], [2, 24]]
    by_track = results.table("features_by_track")
    assert by_track["worm_seconds"].tolist() == [12] * 5
    assert by_track["strain"].tolist() == ["N2"] * 3 + ["loopy"] * 2
    steps = np.linalg.norm(np.diff(truth["b"].tracks[1].centroid, axis=0), axis=1) * 14 * 10
    assert by_track[name].iloc[-1] == pytest.approx(np.median(steps), rel=0.1)
    by_window = results.table("features_by_window").query("recording == 'a'")
    assert by_window[["window", "window_end_s", "worm_count_max"]].values.tolist() == [
        ["0-5", 5, 3],
        ["5-end", 12, 3],
    ]
    assert "No frame lies in 1 window: 60-70" in caplog.text
    assert len(results.table("features_by_track_and_window")) == 10

    Path("out/tables/mine.csv").write_text("kept")
    assert (
        measure(window_s=5).table("features_by_window")["window_start_s"].tolist() == [0, 5, 10] * 2
    )
    assert "no longer in force: `per_track`, `windows`" in caplog.text
    measure()
    left = {path.stem.removesuffix("_glossary") for path in Path("out/tables").iterdir()}
    assert left == {"features", "events", "evidence", "status", "mine"}
    with pytest.raises(undula.InputError, match="no table 'features_by_track'"):
        results.table("features_by_track")


@pytest.mark.parametrize("limit", [600, "600 µm", "43px"])
def test_larvae_are_left_out_on_request(limit):
    assert measure(feature_set="all").features["worm_count_max"].tolist() == [3, 2]
    results = measure(feature_set="all", min_length=limit)
    assert results.features["worm_count_max"].tolist() == [2, 2]
    assert 7 not in results.events["track"].tolist()
    assert settings()["features"] == {"min_length": limit}


def test_a_limit_in_micrometres_is_never_applied_to_pixels():
    measure()
    Path("s.csv").write_text(SHEET.replace("loopy,10,14", "loopy,10,"))
    shutil.rmtree("out/recordings/a")
    results = measure(min_length=600)
    assert ["`um_per_px`" in str(error) for error in results.failures] == [True]
    assert results.features.empty
    assert measure(min_length="40px").features["length_unit"].tolist() == ["px"]


def test_events_and_time_series_open_as_data_frames(truth):
    results = measure()
    reversals = results.events.query("kind == 'reversal' and complete and recording == 'b'")
    scripted = reversals[(reversals["start_s"] - 4).abs() < 1]
    assert scripted["track"].tolist() == [track.id for track in truth["b"].tracks]
    assert set(scripted["strain"]) == {"loopy"}
    frame = results.time_series("b")
    assert len(frame) == 2 * 120
    first = frame[frame["track"] == truth["b"].tracks[0].id]
    np.testing.assert_allclose(first["time_s"], np.arange(120) / 10)
    np.testing.assert_array_equal(first["speed"], results.series("b")[0].columns["speed"])
    assert list(results.time_series("a", names=["speed"]))[-2:] == ["length_unit", "speed"]
    assert "area" not in results.time_series("a")
    assert results.time_series("a", names=["area"])["area"].median() > 0


def test_eigenworms_are_fitted_on_the_controls_alone_and_recorded(truth):
    Path("n.txt").write_text("eigen_projection_1_abs_50th")
    fit = partial(measure, feature_set="n.txt", eigenworms="controls")
    with pytest.raises(undula.UndulaError, match="`control`"):
        fit()
    for label, id in (("N2", "a"), ("loopy", "b")):
        results = fit(control=label)
        expected = features.fit_eigenworms(features.smooth_tracks(truth[id], fps=10))
        saved = read_eigenworms(Path("out/models/eigenworms.csv"), origin="")
        np.testing.assert_allclose(saved.vectors, expected.vectors, atol=1e-6)
        origin = f"fitted on the controls, strain={label}"
        assert results.series("a")[0].eigenworms == settings()["eigenworms"]["origin"] == origin
        assert origin in Path("out/tables/features_glossary.csv").read_text()
    assert redone(feature_set="n.txt", eigenworms="controls") == []

    shutil.copy("out/models/eigenworms.csv", "mine.csv")
    fitted = results.features
    own = measure(feature_set="n.txt", eigenworms="mine.csv")
    pd.testing.assert_frame_equal(own.features, fitted)
    assert own.series("a")[0].eigenworms == "the file mine.csv"
    assert not measure(feature_set="n.txt").features.equals(fitted)
    assert not Path("out/models/eigenworms.csv").exists()


def test_regions_give_time_shares_and_the_chemotaxis_index(truth, caplog):
    x = {id: np.concatenate([t.centroid[:, 0] for t in truth[id].tracks]) for id in truth}
    edge = round(float(np.quantile(x["a"], 0.6)))
    Path("r.csv").write_text(
        "name,shape,x,y,radius,width,height,file\n"
        f"Test,rectangle,0,0,,{edge},480\ncontrol,rectangle,{edge},0,,640,480\n"
        "control,none,,,,,,b.avi\nfar away,circle,9000,9000,10,,,a\nx,circle,1,1,1,,,gone.avi\n"
    )
    a, b = measure(regions="r.csv").features.to_dict("records")
    assert a["region_test_fraction"] == pytest.approx(np.mean(x["a"] < edge), abs=0.01)
    assert b["region_test_fraction"] == pytest.approx(np.mean(x["b"] < edge), abs=0.01)
    assert a["chemotaxis_index"] == pytest.approx(2 * a["region_test_fraction"] - 1, abs=1e-6)
    assert np.isnan([b["chemotaxis_index"], b["region_far_away_fraction"]]).all()
    assert "a: Regions lie outside the picture: far_away" in caplog.text
    assert "not in this study: gone.avi" in caplog.text


def test_a_given_lawn_replaces_the_found_one(truth):
    corner = np.array([[-9, -9], [-1, -9], [-1, -1], [-9, -1.0]])
    for id, tracking in truth.items():
        store(id, replace(tracking, lawn=corner))
    Path("n.txt").write_text("food_region_inside_fraction")
    assert measure(feature_set="n.txt").features.iloc[:, -1].tolist() == [0, 0]
    Path("r.csv").write_text(
        "name,shape,x,y,radius,file\nLawn,circle,320,240,600\nlawn,none,,,,b\n"
    )
    results = measure(feature_set="n.txt", regions="r.csv")
    np.testing.assert_array_equal(results.features.iloc[:, -1], [1, np.nan])
    assert results.tracking("a").lawn.max() == pytest.approx(920)
    assert results.tracking("b").lawn is None


def test_the_report_keeps_the_options_and_needs_none_of_their_files():
    Path("n.txt").write_text("eigen_projection_2_abs_50th")
    Path("r.csv").write_text("name,shape,x,y,radius\nspot,circle,300,200,150\n")
    np.save("e.npy", features.built_in_eigenworms().vectors[:, ::-1].T)
    options = {"feature_set": "n.txt", "regions": "r.csv", "eigenworms": "e.npy"}
    table = undula.measure("out", per_track=True, jobs=1, **options).features
    for name in ("n.txt", "r.csv", "e.npy", "out/recordings/a/features.h5"):
        Path(name).unlink()
    shutil.move("out", "moved")
    results = undula.write_report("moved", jobs=1)
    pd.testing.assert_frame_equal(results.features, table)
    assert len(results.table("features_by_track")) == 5
    assert "region_spot_fraction" in results.report_path.read_text("utf-8")


def test_the_files_ventral_side_holds_unless_the_sheet_gives_one(truth):
    for id in truth:
        store(id, truth["a"], ventral_side="clockwise")
    Path("s.csv").write_text("file,ventral_side\na.avi,\nb.avi,anticlockwise\n")
    results = measure(feature_set="all")
    a, b = results.features["curvature_midbody_50th"]
    assert a == -b != 0
    assert results.series("a")[0].ventral_side == "clockwise"


def test_a_track_outside_every_well_is_no_replicate(truth, caplog):
    tracks = [
        replace(t, well=w) for t, w in zip(truth["a"].tracks, ["A1", "A2", None], strict=True)
    ]
    store("a", replace(truth["a"], tracks=tracks))
    Path("s.csv").write_text("file,well,strain\na,A1,N2\na,A2,x\na,H12,y\nb,,z\n")
    results = measure(per_recording=True, per_track=True, eigenworms="controls", control="x")
    assert results.features["well"].tolist() == ["A1", "A2", ""]
    assert results.table("features_by_recording")["tracks"].tolist() == [3, 2]
    assert results.table("features_by_track")["strain"].tolist() == ["N2", "x", "", "z", "z"]
    assert "outside every well" in caplog.text
    assert "wells that the picture lacks: H12" in caplog.text
    expected = features.fit_eigenworms(
        features.smooth_tracks(replace(truth["a"], tracks=tracks[1:2]), fps=10)
    )
    saved = read_eigenworms(Path("out/models/eigenworms.csv"), origin="")
    np.testing.assert_allclose(saved.vectors, expected.vectors, atol=1e-6)


def test_the_command_line_passes_every_option_to_the_workers(capsys):
    line = (
        "features out --feature-set tierpsy-8 --per-track --window-s 6 --min-length 40px --jobs 2"
    )
    with pytest.raises(SystemExit, match="0"):
        main(line.split())
    assert "features_by_track_and_window.csv" in capsys.readouterr().out
    assert settings()["features"] == {
        "feature_set": "tierpsy_8",
        "per_track": True,
        "window_s": 6,
        "min_length": "40px",
    }
    assert len(undula.load("out").table("features_by_track_and_window")) == 8
