from dataclasses import replace
from pathlib import Path

import av
import h5py
import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.stored.tracks import write_tracks
from undula.io.video.writer import write_video
from undula.model.track import Flag
from undula.model.tracking import Region, Scene


def test_csv_is_in_micrometres_only_where_the_scale_is_known(place):
    place("a.avi", "b.avi")
    undula.track("a.avi", "out", um_per_px=14)
    undula.export("out", "um.csv")
    undula.export("out", "px.csv", units="px")
    pixels = pd.read_csv("px.csv")["x7_px"]
    assert pixels.count() > 30
    np.testing.assert_allclose(pd.read_csv("um.csv")["x7_um"], 14 * pixels, atol=0.02)
    undula.track("b.avi", "out")
    with pytest.raises(undula.UndulaError, match=r"scale of b is unknown.*`units` px"):
        undula.export("out", "mixed.csv")
    undula.export("out", "b.csv", recordings=["b"])
    assert pd.read_csv("b.csv")["x7_px"].equals(pixels)


def test_an_overlay_is_ordinary_h264_with_marks_in_colour(place):
    place("a.avi", "b.avi")
    undula.track(["a.avi", "b.avi"], "out", jobs=1)
    exported = undula.export("out", "o.mp4", to="overlay", jobs=1)
    assert exported.paths == [Path("o_a.mp4"), Path("o_b.mp4")]
    with av.open("o_a.mp4") as file:
        frames = list(file.decode(video=0))
        assert (file.streams[0].codec_context.name, frames[0].format.name) == ("h264", "yuv420p")
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(40) / 10)
    assert np.ptp(frames[20].to_ndarray(format="rgb24"), axis=2).max() > 60
    Path("b.avi").unlink()
    (failure,) = undula.export("out", "o.mp4", to="overlay", jobs=1).failures
    assert "moved or changed" in failure.cause


@pytest.mark.parametrize(("to", "target"), [("overlay", "a.avi"), ("csv", "out/study.csv")])
def test_an_export_never_replaces_a_file_of_the_study(place, to, target):
    place("a.avi")
    undula.track("a.avi", "out")
    with pytest.raises(undula.InputError, match="the study needs this file"):
        undula.export("out", target, to=to)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "wcno"}, "nearest formats are 'wcon'"),
        ({"units": "mm"}, "give one of"),
        ({"to": "wcon", "units": "px"}, "`units` is for csv"),
        ({"chunk_frames": 10}, "`chunk_frames` is for wcon"),
        ({"to": "wcon", "chunk_frames": 0}, "1 or more"),
    ],
)
def test_impossible_options_are_refused_before_anything_is_read(tmp_path, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.export(tmp_path / "absent", tmp_path / "a.csv", **options)


def test_frames_of_odd_and_unequal_size_are_padded(tmp_path):
    images = [np.full((height, 33, 3), 200, np.uint8) for height in (21, 31)]
    write_video(tmp_path / "a.mp4", images, fps=10, size=(33, 31))
    first, second = (frame.image for frame in undula.open_frames(tmp_path / "a.mp4"))
    assert first.shape == second.shape == (32, 34)
    assert first[27, 5] < 40 < 150 < second[27, 5]


def test_an_overlay_is_no_recording_and_replaces_no_video(place):
    place("videos/a.avi", "other.avi")
    before = Path("other.avi").read_bytes()
    undula.track("videos", "out")
    for _ in range(2):
        undula.export("out", "videos/check.avi", to="overlay")
    for inputs in ("videos", "videos/*.avi", ["videos/a.avi", "videos/check.avi"]):
        assert [each.id for each in undula.track(inputs, "out").recordings] == ["a"]
    with pytest.raises(undula.InputError, match="overlay that Undula drew"):
        undula.track("videos/check.avi", "out")
    with pytest.raises(undula.InputError, match="not an earlier export"):
        undula.export("out", "other.avi", to="overlay")
    assert Path("other.avi").read_bytes() == before


@pytest.mark.parametrize(
    ("to", "name", "options"),
    [
        ("csv", "a.csv", {}),
        ("csv", "a.csv", {"units": "px"}),
        ("wcon", "a.wcon", {}),
        ("tierpsy", "a_featuresN.hdf5", {}),
    ],
)
def test_unknown_positions_stay_unknown(place, simulation, caplog, to, name, options):
    scene = Scene(
        polarity="dark",
        worm_length_px=70,
        worm_width_px=6,
        contrast=80,
        noise=2,
        threshold=0.3,
        camera_moves=True,
        position_known=False,
    )
    write_tracks(Path("followed.h5"), replace(simulation.truth, scene=scene))
    undula.track("followed.h5", "out", um_per_px=14)
    undula.export("out", name, to=to, **options)
    assert "not positions on the plate" in caplog.text
    assert (undula.read_tracks(name).tracks[0].flags & Flag.POSITION_UNKNOWN).all()
    results = undula.run(name, "again", feature_set="all")
    assert results.features["speed_50th"].isna().all()
    assert results.features["curvature_midbody_abs_50th"].notna().all()
    assert "no path or speed" in results.report_path.read_text("utf-8")


def test_csv_replaces_only_its_like_and_shows_accents_in_excel(place):
    place("wörm.avi")
    undula.track("wörm.avi", "out")
    for _ in range(2):
        undula.export("out", "t.csv", to="CSV")
    assert Path("t.csv").read_bytes().startswith(b"\xef\xbb\xbfrecording,")
    assert len(undula.read_tracks("t.csv", recording="wörm").tracks) == 1
    Path("regions.csv").write_text("name,shape")
    with pytest.raises(undula.InputError, match="not an earlier export"):
        undula.export("out", "regions.csv")
    assert Path("regions.csv").read_text() == "name,shape"
    with pytest.raises(undula.InputError, match=r"End the name in \.csv"):
        undula.export("out", "t.xlsx")


def test_a_recording_without_worms_needs_no_scale(place):
    place("a.avi")
    write_video(Path("blank.avi"), [np.full((64, 64), 128, np.uint8)] * 5, fps=10)
    undula.track("a.avi", "out", um_per_px=14)
    undula.track("blank.avi", "out")
    undula.export("out", "t.csv")
    assert pd.read_csv("t.csv")["x7_um"].count() > 30


def test_pixels_of_a_travelling_picture_are_flagged(place, simulation):
    offset = np.arange(40, dtype=np.float32)[:, None] * np.float32([3, 0])
    write_tracks(Path("stage.h5"), replace(simulation.truth, view_offset=offset))
    undula.track("stage.h5", "out", um_per_px=14)
    for units, is_flagged in (("px", True), ("um", False)):
        undula.export("out", "t.csv", units=units)
        assert undula.read_tracks("t.csv").tracking.position_known != is_flagged


@pytest.fixture
def stores(simulation, tmp_path, monkeypatch):
    """Results of two cameras over a 96-well plate, with a table as tierpsytools writes it."""
    monkeypatch.chdir(tmp_path)
    box = np.array([[0, 0], [255, 0], [255, 199], [0, 199]], float)
    rows = ["imgstore_name,well_name,imaging_plate_id,camera_serial,is_bad_well"]
    for camera, wells in {"901": ["A1", "A2"], "902": ["H11", "H12"]}.items():
        (worm,) = simulation.truth.tracks
        shift = np.float32([256, 0])
        moved = replace(worm, midline=worm.midline + shift, centroid=worm.centroid + shift)
        tracks = [replace(worm, id=0, well="A1"), replace(moved, id=1, well="A2")]
        regions = [Region("A1", box), Region("A2", box + shift)]
        store = Path("Videos", "20240101", f"run1_prestim.{camera}")
        store.mkdir(parents=True)
        truth = replace(simulation.truth, tracks=tracks, wells=regions, frame_size=(512, 200))
        write_tracks(store / "metadata.h5", truth, {"camera": camera})
        rows += [
            f"20240101/{store.name}/metadata.h5,{well},P1,{camera},{well == 'A2'}" for well in wells
        ]
    Path("Videos/metadata.csv").write_text("\n".join(rows))
    return undula.track(output="out", sheet="Videos/metadata.csv", um_per_px=14, jobs=1)


def test_the_tierpsy_export_keeps_stores_and_bad_wells(stores):
    first, _, features, filenames = undula.export("out", "Results", to="tierpsy", jobs=1).paths
    assert first == Path("Results/20240101/run1_prestim.901/metadata_featuresN.hdf5")
    assert features.parent == Path("Results")
    assert pd.read_csv(filenames, comment="#")["filename"][0] == str(first.resolve())
    summary = pd.read_csv(features, comment="#", index_col="well_name")
    assert summary["is_good_well"].to_dict() == {"A1": True, "A2": False, "H11": True, "H12": True}
    with h5py.File(first) as file:
        assert file["fov_wells"]["is_good_well"].tolist() == [1, 0]
        attributes = dict(file["fov_wells"].attrs)
        shape_type = file["fov_wells"].attrs.get_id("well_shape").dtype
    assert h5py.check_string_dtype(shape_type).encoding == "utf-8"
    assert attributes["img_shape"].tolist() == [200, 512]
    expected = {"n_wells": 96, "px2um": 14, "camera_serial": b"901", "channel": b"unknown"}
    expected |= {"well_shape": b"square", "whichsideup": b"upright"}
    assert {name: attributes[name] for name in expected} == expected

    # A well that only the file marks as bad stays so in the next export.
    undula.track(first, "again", jobs=1)
    flat, features, _ = undula.export("again", "Flat", to="tierpsy", jobs=1).paths
    assert flat.parent == Path("Flat")
    assert pd.read_csv(features, comment="#")["is_good_well"].tolist() == [True, False]
