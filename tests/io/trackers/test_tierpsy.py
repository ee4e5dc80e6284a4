import shutil

import h5py
import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields

import undula
from undula.io.discovery import find_sources
from undula.model.track import Flag


@pytest.fixture
def files(data):
    return data / "tierpsy/files"


@pytest.fixture
def copy(files, tmp_path):
    def copy(name):
        return shutil.copyfile(next(files.rglob(name)), tmp_path / name)

    return copy


def test_skeletons_are_raw_pixels_without_the_repeated_frame(files):
    path = files / "Results/crawl_skeletons.hdf5"
    file = undula.read_tracks(path)
    (track,) = file.tracks
    assert (len(track), track.unit, track.smoothed, file.um_per_px) == (1000, "px", False, 10)
    with h5py.File(path) as stored:
        good = stored["trajectories_data"]["is_good_skel"][:1000] == 1
        assert (track.has_midline == good).all()
        assert (track.midline[good] == stored["skeleton"][:1000][good]).all()


def test_features_files_give_tierpsys_own_numbers(files, tmp_path):
    results = undula.run(files / "Results", tmp_path, jobs=1)
    ours = results.features.iloc[0]
    assert (ours["recording"], ours["length_unit"], results.failures) == ("crawl", "um", [])
    pair = undula.read_tierpsy_summary(next(files.rglob("features_summary_tierpsy_plate*")))
    for name in ("length_50th", "speed_90th", "curvature_hips_abs_90th", "blob_area_50th"):
        assert ours[name] == pytest.approx(pair.values[name][0], rel=1e-4)
    corrected = undula.measure(tmp_path, um_per_px=12, jobs=1).features.iloc[0]
    assert corrected["length_50th"] == pytest.approx(1.2 * ours["length_50th"], rel=1e-5)


def test_one_recording_is_found_among_its_files(files):
    found = find_sources([files])
    assert [(each.name, each.kind) for each in found.sources] == [("crawl", "Tierpsy masked video")]
    assert "crawl.hdf5 was used, not crawl_featuresN.hdf5 and crawl_skeletons" in found.notes[1]
    assert len(find_sources([files / "Results", files / "MaskedVideos"]).sources) == 1
    (named,) = find_sources([files / "Results/*.hdf5"]).sources
    assert named.files[0].name == "crawl_featuresN.hdf5"


def test_a_masked_video_has_its_true_length_and_calibration(files):
    frames = undula.open_frames(files / "MaskedVideos/crawl.hdf5")
    assert (frames.fps, frames.um_per_px, len(frames.sample(7))) == (15, 10, 7)
    np.testing.assert_allclose([frame.time_s for frame in frames], np.arange(1000) / 15, atol=1e-5)
    # The zeros of the mask make a frame far darker than the video was.
    assert frames.brightness.shape == (1000,)
    with h5py.File(frames.path, locking=False) as file:
        np.testing.assert_array_equal(frames.sample(2), file["mask"][[0, 999]])
    assert frames.brightness[0] > 2 * frames.sample(1)[0].mean()


@pytest.mark.parametrize(
    "packing", [{"compression": "gzip", "fletcher32": True}, {"shuffle": True}]
)
def test_masked_frames_are_those_that_hdf5_gives(tmp_path, packing):
    images = np.random.default_rng(0).integers(0, 9, (4, 30, 20), np.uint8)
    images[2] = 0
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        mask = file.create_dataset("mask", images.shape, "u1", chunks=(1, 30, 20), **packing)
        mask[[0, 1, 3]] = images[[0, 1, 3]]  # the other chunk is never written
    read = [frame.image for frame in undula.open_frames(tmp_path / "a.hdf5")]
    np.testing.assert_array_equal(read, images)


@pytest.mark.parametrize("name", ["crawl_featuresN.hdf5", "crawl_skeletons.hdf5"])
def test_a_rate_and_scale_of_one_are_unknown(copy, name):
    with h5py.File(path := copy(name), "r+") as file:
        file["trajectories_data"].attrs.update(fps=1, expected_fps=1, microns_per_pixel=1)
        if "timestamp" in file:
            file["timestamp/time"][:] = np.nan
    file = undula.read_tracks(path)
    assert (file.fps, file.um_per_px, file.tracks[0].unit) == (None, None, "px")
    assert np.isnan(file.tracks[0].time_s).all()


def test_the_stage_puts_skeletons_where_tierpsy_does(data, copy):
    with h5py.File(data / "tierpsy/cases/stage_dropped_30fps.h5") as case:
        raw, count = case["raw"], len(case["raw/frame_number"])
        stage = {name: each[()] for name, each in raw["stage"].items()} | dict(raw["stage"].attrs)
        table = np.rec.fromarrays(
            [
                raw["frame_number"],
                raw["worm_index"],
                np.arange(count),
                raw["is_good"],
                *np.zeros((2, count)),
            ],
            names="frame_number,worm_index_joined,skeleton_id,is_good_skel,coord_x,coord_y",
        )
        with h5py.File(path := copy("crawl_skeletons.hdf5"), "w") as file:
            file["trajectories_data"], file["skeleton"] = table, raw["skeletons"][()]
            file["trajectories_data"].attrs["fps"] = case.attrs["fps"]
            file["timestamp/raw"] = raw["timestamp"][()]
            file["stage_movement/stage_vec"] = stage.pop("stage_vec")
            file["stage_movement"].attrs.update(stage | {"has_finished": 1})
        expected = case["smoothed/skeletons"][()][
            (raw["timestamp"][()] - raw["timestamp"][0]).astype(int)
        ]
    file = undula.read_tracks(path)
    (track,) = file.tracking.on_plate(file.um_per_px).tracks
    assert np.nanpercentile(np.abs(track.midline - expected), 95) < 15
    assert (track.flags & Flag.STAGE_MOVING).any()
    assert np.diff(track.time_s).max() > 1.9 / file.fps


def test_food_side_wells_and_edits_are_kept(copy):
    ring = np.array([[0, 0], [9000, 0], [9000, 9000], [0, 9000]], np.float32)
    boxes = [(0, 400, 0, 600, b"B2", 0), (401, 800, 0, 600, b"B3", 1)]
    with h5py.File(path := copy("crawl_featuresN.hdf5"), "r+") as file:
        table, attributes = file["trajectories_data"][()], dict(file["trajectories_data"].attrs)
        edits = [np.repeat([7, 8], 500), np.repeat([1, 3], 500)]
        del file["trajectories_data"]
        file["trajectories_data"] = append_fields(
            table, ["worm_index_manual", "worm_label"], edits, usemask=False
        )
        file["trajectories_data"].attrs.update(attributes | {"ventral_side": "clockwise"})
        file["food_cnt_coord"] = ring
        names = "x_min,x_max,y_min,y_max,well_name,is_good_well"
        file["fov_wells"] = np.rec.fromrecords(boxes, names=names)
    file = undula.read_tracks(path)
    assert [(track.id, len(track), track.well) for track in file.tracks] == [(7, 500, "B2")]
    assert (file.ventral_side, file.tracking.lawn.tolist()) == ("clockwise", ring.tolist())
    assert file.bad_wells == ["B2"]
    rows = undula.measure(file, feature_set="tierpsy_8").labels
    assert rows[["well", "is_bad_well_in_tierpsy"]].to_numpy().tolist() == [
        ["B2", "True"],
        ["B3", "False"],
    ]


def test_an_openworm_features_file(tmp_path, crawl):
    with h5py.File(path := tmp_path / "a_features.hdf5", "w") as file:
        file["coordinates/skeletons"] = 10 * crawl()
        rows = np.rec.fromarrays([np.ones(60), np.arange(60.0)], names="worm_index,timestamp")
        file["features_timeseries"] = rows
        file["features_timeseries"].attrs.update(fps=25.71, xy_units="micrometers")
        file["experiment_info"] = np.bytes_('{"ventral_side": "anticlockwise"}')
    file = undula.read_tracks(path)
    assert (file.fps, file.ventral_side, file.tracks[0].unit) == (25.71, "anticlockwise", "um")
    np.testing.assert_allclose(file.tracks[0].midline, 10 * crawl(), rtol=1e-6)


@pytest.mark.parametrize("how", ["link", "storage", "unwritten", "frame"])
def test_files_that_lead_elsewhere_or_claim_too_much_are_refused(copy, tmp_path, how):
    with h5py.File(path := copy("crawl_skeletons.hdf5"), "r+") as file:
        del file["skeleton"]
        if how == "link":
            file["skeleton"] = h5py.ExternalLink(tmp_path / "other.h5", "/skeleton")
        elif how == "storage":
            file.create_dataset("skeleton", (1, 49, 2), "f4", external=tmp_path / "other.bin")
        elif how == "unwritten":
            file.create_dataset("skeleton", (10**10, 49, 2), "f4", chunks=True)
        else:
            file["trajectories_data"]["frame_number", 0] = 2 * 10**9
    cause = {"unwritten": "far more than", "frame": "not a frame number"}.get(how, "not followed")
    with pytest.raises(undula.InputError, match=cause):
        undula.read_tracks(path)


def test_summary_pairs_have_labels_apart_from_values(files, data):
    window = undula.read_tierpsy_summary(
        next(files.rglob("filenames_*window_1.csv")), length_unit="um"
    )
    labels = window.labels.iloc[0]
    assert (labels["recording"], labels["track"], labels["midlines"]) == ("crawl", "1", "338")
    assert labels["window"] == "[30, 40], [50, -1] seconds"
    assert (window.values.shape, window.units["length_90th"]) == ((1, 16), "um")
    old = undula.read_tierpsy_summary(next((data / "tables/tierpsy_summary").glob("features_*")))
    assert old.labels.loc[0, ["recording", "length_unit"]].tolist() == [
        "200um_sample1_modified",
        "unknown",
    ]
    assert old.units["speed_50th"] == "length/s"


def test_summary_paths_with_commas_and_short_names(tmp_path):
    (tmp_path / "features_a.csv").write_text("file_id,ang_vel_abs_IQR,Strain\n1,2.5,N2\n0,,\n")
    (tmp_path / "filenames_a.csv").write_text(
        "file_id,filename,is_good\n0,/x/N2, day 1/Results/p_featuresN.hdf5,True\n"
        "1,D:\\x\\run.2295\\metadata_featuresN.hdf5,False\n"
    )
    profiles = undula.read_tierpsy_summary(tmp_path / "features_a.csv")
    assert profiles.labels["recording"].tolist() == ["run.2295", "p"]
    assert profiles.labels["file"][1] == "/x/N2, day 1/Results/p_featuresN.hdf5"
    assert profiles.labels["strain"].tolist() == ["N2", ""]
    assert profiles.units == {"angular_velocity_abs_IQR": "rad/s"}
    (tmp_path / "filenames_a.csv").unlink()
    with pytest.raises(undula.InputError, match="Keep the pair"):
        undula.read_tierpsy_summary(tmp_path / "features_a.csv")
