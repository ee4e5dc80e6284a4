"""Exports that come back in, and folders that mix many kinds of file."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import jsonschema
import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.discovery import find_sources
from undula.io.stored.tracks import write_tracks
from undula.model.tracking import Region
from undula.study.execution import executor

NAMES = ["length_50th", "speed_50th", "curvature_midbody_50th", "width_midbody_50th", "area_50th"]


@pytest.fixture(scope="module")
def study(simulation, tmp_path_factory):
    """Results of two recordings of known tracks, with a lawn, a well and a ventral side."""
    folder = tmp_path_factory.mktemp("study")
    box = np.array([[0, 0], [255, 0], [255, 199], [0, 199]], float)
    tracks = [replace(track, well="B2") for track in simulation.truth.tracks]
    truth = replace(simulation.truth, tracks=tracks, lawn=box * 0.8, wells=[Region("B2", box)])
    for name in "ab":
        write_tracks(folder / f"{name}.h5", truth, {"name": name})
    sheet = "file,um_per_px,ventral_side,strain\na.h5,14,clockwise,N2\nb.h5,12,anticlockwise,N2\n"
    (folder / "sheet.csv").write_text(sheet)
    return undula.run((), folder / "out", sheet=folder / "sheet.csv", jobs=1)


@pytest.mark.parametrize(
    ("to", "name", "options"),
    [
        ("wcon", "", {}),
        ("wcon", "x.wcon", {"chunk_frames": 15}),
        ("wcon", "x.wcon.zip", {"chunk_frames": 15}),
        ("tierpsy", "", {}),
    ],
)
def test_an_export_gives_the_same_features_again(study, tmp_path, to, name, options):
    undula.export(study.path, tmp_path / "files" / name, to=to, **options)
    again = undula.run(tmp_path / "files", tmp_path / "out", jobs=1)
    names = [*NAMES, "dist_from_food_edge_50th", "blob_area_50th"]
    assert study.features[names].notna().all(axis=None)
    assert again.features["well"].tolist() == ["B2", "B2"]
    np.testing.assert_allclose(again.features[names], study.features[names], rtol=2e-3)


def test_a_table_of_several_recordings_comes_back_as_several(study, tmp_path):
    undula.export(study.path, tmp_path / "all.csv")
    for _ in range(2):  # the second run reads the study.csv that the first wrote
        again = undula.run(tmp_path / "all.csv", tmp_path / "out", jobs=1).features
    assert again[["recording", "length_unit"]].to_numpy().tolist() == [["a", "um"], ["b", "um"]]
    np.testing.assert_allclose(again[NAMES[:2]], study.features[NAMES[:2]], rtol=1e-3)
    with pytest.raises(undula.InputError, match="holds the recordings a, b"):
        undula.read_tracks(tmp_path / "all.csv")
    with pytest.raises(undula.InputError, match="came in micrometres"):
        undula.export(tmp_path / "out", tmp_path / "px.csv", units="px")
    rescaled = undula.measure(tmp_path / "out", um_per_px=3, jobs=1).features
    assert rescaled["length_50th"].equals(again["length_50th"])


def test_written_wcon_passes_the_schema(study, data, tmp_path):
    schema = json.loads((data / "tracks/wcon/wcon_schema.json").read_text())
    undula.export(study.path, tmp_path / "a.zip", to="wcon", recordings=["a"], chunk_frames=30)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.namelist() == ["a.wcon", "a.1.wcon"]
        for name in archive.namelist():
            jsonschema.Draft7Validator(schema).validate(json.loads(archive.read(name)))


def test_workers_export_the_same_and_one_failure_spares_the_rest(study, tmp_path, monkeypatch):
    alone = undula.export(study.path, tmp_path / "alone", to="wcon", chunk_frames=30).paths
    monkeypatch.setattr(executor, "_SECONDS_WORTH_WORKERS", 0)
    (tmp_path / "a.1.wcon").write_text("someone's own")
    exported = undula.export(study.path, tmp_path, to="wcon", chunk_frames=30, jobs=2)
    assert [path.read_bytes() for path in exported.paths] == [own.read_bytes() for own in alone[2:]]
    assert ["not an earlier export" in error.cause for error in exported.failures] == [True]


def test_tierpsy_files_have_tierpsys_layout(study, data, tmp_path):
    first, _, table, _ = undula.export(study.path, tmp_path, to="tierpsy").paths
    theirs = data / "tierpsy/files/Results/crawl_featuresN.hdf5"
    with h5py.File(first) as file, h5py.File(theirs) as model:
        for name in ("timeseries_data", "blob_features", "trajectories_data"):
            assert {*file[name].dtype.names} - {"undula_flags"} == {*model[name].dtype.names}
        assert len(file["features_stats"]) == 4548
    profiles = undula.read_tierpsy_summary(table)
    assert profiles.labels["recording"].tolist() == ["a", "b"]
    assert profiles.units["length_50th"] == "um"
    np.testing.assert_allclose(profiles.values[NAMES], study.features[NAMES], rtol=1e-6)
    assert pd.read_csv(table, comment="#").shape == (2, 4552)
    shutil.copyfile(theirs, first)
    with pytest.raises(undula.InputError, match="not an earlier export"):
        undula.export(study.path, tmp_path, to="tierpsy")


@pytest.mark.parametrize("to", ["wcon", "tierpsy"])
def test_unknown_units_stay_unknown_through_an_export(tmp_path, to):
    points = [f"{axis}{at}_px" for axis in "xy" for at in range(3)]
    (tmp_path / "a.csv").write_text(f"frame,{','.join(points)}\n0,1,2,3,1,1,2\n1,2,3,4,1,1,2\n")
    undula.track(tmp_path / "a.csv", tmp_path / "out")
    file = undula.read_tracks(undula.export(tmp_path / "out", tmp_path / "x", to=to).paths[0])
    assert (file.fps, file.um_per_px, file.tracks[0].unit) == (None, None, "px")


def test_sheets_tables_and_exports_beside_a_video_are_not_recordings(place):
    place("a.avi")
    undula.run("a.avi", "out")
    outputs = {"csv": "t.csv", "wcon": "w.wcon.zip", "tierpsy": "tierpsy", "overlay": "o.mp4"}
    for to, name in [*outputs.items(), ("overlay", "o.avi"), ("overlay", "o.mkv")]:
        undula.export("out", name, to=to, jobs=1)
    for path in ("out/study.csv", "out/recordings/a/features.h5", *Path("out/tables").iterdir()):
        shutil.copy(path, ".")
    found = find_sources(["."])
    assert ([each.files[0].name for each in found.sources], found.errors) == (["a.avi"], [])
    assert "3 exported overlays" in found.notes[0]
    stored = undula.read_tracks("out/recordings/a/tracks.h5")
    assert len(stored.to_frame()) == len(pd.read_csv("t.csv"))


def test_cut_empty_and_foreign_files_fail_alone_with_their_cause(study, data, tmp_path):
    whole = [
        undula.export(study.path, tmp_path / name, to=to, recordings=["a"]).paths[0]
        for to, name in [
            ("csv", "a.csv"),
            ("wcon", "a.wcon"),
            ("wcon", "a.wcon.zip"),
            ("tierpsy", "a.hdf5"),
        ]
    ] + [data / "tracks/schafer/short_worm_features.mat"]
    causes = {}
    for place, path in enumerate(whole):
        content = path.read_bytes()
        for kind, part, cause in [
            ("cut", content[: len(content) // 2], "cut short"),
            ("empty", b"", "empty"),
            ("foreign", b"Dear colleague,\n" * (40 + place), "it is no"),
        ]:
            (bad := tmp_path / f"{kind}{place}{''.join(path.suffixes)}").write_bytes(part)
            causes[str(bad)] = cause
    results = undula.track([*causes, whole[1]], tmp_path / "out", jobs=1)
    assert (len(results.recordings), len(results.failures)) == (1, len(causes))
    for failure in results.failures:
        assert causes[failure.source] in failure.cause, failure


@pytest.mark.parametrize("to", ["wcon", "tierpsy"])
def test_a_recording_without_tracks_goes_out_and_comes_back(tmp_path, to):
    (tmp_path / "a.wcon").write_text('{"units": {"t": "s", "x": "mm", "y": "mm"}, "data": []}')
    undula.run(tmp_path / "a.wcon", tmp_path / "out")
    undula.export(tmp_path / "out", tmp_path / "files", to=to)
    again = undula.run(tmp_path / "files", tmp_path / "again")
    assert (again.failures, again.entry().notes) == ([], ["The file holds no tracks."])


def test_a_sheet_of_videos_labels_the_tracks_that_were_made_from_them(data, tmp_path):
    (source,) = (data / "tierpsy" / "files").rglob("*_featuresN.hdf5")
    content = source.read_bytes()
    for day in "12":
        (tmp_path / "Results" / day).mkdir(parents=True)
        (tmp_path / "Results" / day / "a_featuresN.hdf5").write_bytes(content + day.encode())
    sheet = tmp_path / "videos.csv"
    sheet.write_text("file,strain\nRaw/2/a.avi,unc-1\nRaw/1/a.avi,N2\nRaw/3/a.avi,lon-2\n")
    results = undula.track(tmp_path / "Results", tmp_path / "out", sheet=sheet, jobs=1)
    assert [each.labels["strain"] for each in results.recordings] == ["N2", "unc-1"]
