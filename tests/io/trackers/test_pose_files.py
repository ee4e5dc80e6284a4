"""SLEAP's projects, and the several files that DeepLabCut writes."""

import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.discovery import find_sources

NODES = ["head", "b1", "b2", "b3", "b4", "b5", "b6", "b7", "tail"]
DETECTIONS = "plateDLC_Resnet50_wormsMay1shuffle1_snapshot_200"


def write_slp(path, poses, *, videos=("C:\\clips\\a.mp4",), version=1.2, tracks=2):
    """Write poses that are (video, frame, track, is predicted, points)."""
    frames = list(dict.fromkeys(pose[:2] for pose in poses))
    instances, points = [], {True: [], False: []}
    for id, (video, frame, track, is_predicted, pose) in enumerate(poses):
        own = points[is_predicted]
        ends = len(own), len(own) + len(pose)
        instances.append((id, is_predicted, frames.index((video, frame)), 0, track, -1, *ends))
        own += [(x, y, np.isfinite(x)) for x, y in pose]
    columns = "instance_id instance_type frame_id skeleton track from_predicted point_id_start"
    point = [("x", "f8"), ("y", "f8"), ("visible", "?")]
    # The list of all nodes is in another order than the skeleton's.
    metadata = {
        "nodes": [{"name": name} for name in NODES[::-1]],
        "skeletons": [{"nx_graph": {"nodes": [{"id": 8 - index} for index in range(9)]}}],
    }
    with h5py.File(path, "w") as file:
        file.create_group("metadata").attrs.update(format_id=version, json=json.dumps(metadata))
        file["instances"] = np.array(
            instances, [(name, "i8") for name in [*columns.split(), "point_id_end"]]
        )
        file["frames"] = np.array(
            [(id, *each) for id, each in enumerate(frames)],
            [("frame_id", "u8"), ("video", "u4"), ("frame_idx", "u8")],
        )
        file["points"], file["pred_points"] = (np.array(points[own], point) for own in (0, 1))
        file["videos_json"] = [json.dumps({"backend": {"filename": name}}) for name in videos]
        file["tracks_json"] = [json.dumps([0, f"track_{index}"]) for index in range(tracks)]
    return path


def predictions(poses, *, video=0, track=0):
    return [(video, frame, track, True, pose) for frame, pose in enumerate(poses)]


def test_a_project_with_corrections_and_hidden_points(tmp_path, crawl):
    first, second = crawl(points=9), crawl(points=9) + 200
    second[20, 3] = np.nan
    poses = predictions(first) + predictions(second, track=1)
    poses += [(0, 5, 0, False, first[5] + 1), (0, 6, -1, True, first[6] + 50)]
    file = undula.read_tracks(write_slp(tmp_path / "a.slp", poses))
    first[5] += 1
    np.testing.assert_allclose(file.tracks[0].midline[:, [0, -1]], first[:, [0, -1]], atol=1e-3)
    assert np.flatnonzero(~file.tracks[1].has_midline).tolist() == [20]
    assert "Left out 1 pose without a track." in file.notes


def test_an_old_project_of_one_untracked_animal(tmp_path, crawl):
    path = write_slp(tmp_path / "a.slp", predictions(crawl(points=9), track=-1), version=1.0)
    (track,) = undula.read_tracks(path).tracks
    np.testing.assert_allclose(track.midline[:, 0], crawl()[:, 0] - 0.5, atol=1e-3)


def test_poses_placed_by_hand_in_every_frame_are_tracks(tmp_path, crawl):
    poses = [(0, frame, 0, False, pose) for frame, pose in enumerate(crawl(points=9))]
    assert len(undula.read_tracks(write_slp(tmp_path / "a.slp", poses)).tracks[0]) == 60


def test_projects_that_cannot_be_read(tmp_path, crawl):
    poses = predictions(crawl(points=9), track=-1)
    labels = [(0, 0, -1, False, crawl(points=9)[0])]
    for own, options, cause in [
        (poses + poses, {}, "no tracks"),
        (labels, {}, "only labels for training"),
        (poses, {"version": 3.0}, "too new"),
        (poses, {"tracks": 100_001}, "over 100,000 tracks"),
        ([(0, 10**9, *poses[0][2:])], {}, "not a frame number"),
    ]:
        with pytest.raises(undula.InputError, match=cause):
            undula.read_tracks(write_slp(tmp_path / "a.slp", own, **options))


def test_each_video_of_a_project_is_a_recording(tmp_path, crawl):
    (folder := tmp_path / "in").mkdir()
    poses = predictions(crawl(points=9)) + predictions(crawl(30, points=9) + 300, video=2)
    write_slp(folder / "all.slp", poses, videos=["C:\\clips\\a.mp4", "unused.mp4", "/data/b.avi"])
    write_slp(folder / "c.mp4.predictions.slp", predictions(crawl(20, points=9) + 600))
    write_slp(folder / "labels.v001.slp", [(0, 0, -1, False, crawl(points=9)[0])])
    results = undula.track(folder, tmp_path / "out", jobs=1)
    assert [len(results.tracking(id).tracks[0]) for id in "abc"] == [60, 30, 20]
    with pytest.raises(undula.InputError, match=r"2 videos \(a.*b\)"):
        undula.read_tracks(folder / "all.slp")


def pose_table(poses, names, animals=("a",)):
    levels = [["DLC"], animals, names, ["x", "y", "likelihood"]]
    titles = ["scorer", "individuals", "bodyparts", "coords"]
    values = np.concatenate([poses, np.ones_like(poses[..., :1])], axis=-1).reshape(len(poses), -1)
    columns = pd.MultiIndex.from_product(levels, names=titles)
    return pd.DataFrame(np.tile(values, len(animals)), columns=columns)


def write_hdf5(path, table, protocol=0):
    rows = np.zeros(len(table), [("index", "i8"), ("values_block_0", "f8", table.shape[1])])
    rows["index"], rows["values_block_0"] = table.index, table
    with h5py.File(path, "w") as file:
        file["df_with_missing/table"] = rows
        file["df_with_missing"].attrs["pandas_type"] = np.bytes_("frame_table")
        labels = pickle.dumps(table.columns.tolist(), protocol)
        file["df_with_missing/table"].attrs["values_block_0_kind"] = np.void(labels)


@pytest.mark.parametrize("protocol", [0, 2])
def test_body_parts_and_animals_may_be_numbers(tmp_path, crawl, protocol):
    write_hdf5(tmp_path / "a.h5", pose_table(crawl(points=9), range(1, 10), [7]), protocol)
    (track,) = undula.read_tracks(tmp_path / "a.h5").tracks
    assert track.id == 7
    np.testing.assert_allclose(track.midline[:, 0], crawl()[:, 0], atol=1e-3)


@pytest.mark.parametrize("ending", ["_el", "_bx_filtered"])
def test_the_tracked_file_is_preferred_to_the_detections(tmp_path, crawl, ending):
    table = pose_table(crawl(points=9), NODES, ["a", "b"])
    table.to_csv(detections := tmp_path / f"{DETECTIONS}.csv")
    write_hdf5(tracked := tmp_path / f"{DETECTIONS}{ending}.h5", table)
    for inputs in ([tmp_path], [detections, tracked]):
        assert [source.files for source in find_sources(inputs).sources] == [(tracked,)]
    assert any("before tracking" in note for note in undula.read_tracks(detections).notes)
    assert not any("before tracking" in note for note in undula.read_tracks(tracked).notes)


@pytest.mark.parametrize(
    "names",
    ["snout leftear rightear tailbase", "head sideL sideR tail", "head dorsal1 ventral1 tail"],
)
def test_names_of_points_beside_the_midline_are_refused(tmp_path, crawl, names):
    pose_table(crawl(points=4), names.split()).to_csv(tmp_path / "a.csv")
    with pytest.raises(undula.InputError, match="no worm's midline has"):
        undula.read_tracks(tmp_path / "a.csv")


@pytest.mark.parametrize("names", ["left_end mid1 mid2 right_end", "front early rear final"])
def test_similar_names_on_the_midline_are_read(tmp_path, crawl, names):
    pose_table(crawl(points=4), names.split()).to_csv(tmp_path / "a.csv")
    assert undula.read_tracks(tmp_path / "a.csv").tracks[0].has_midline.all()


def test_files_that_deeplabcut_wrote(format_cases):
    (source,) = find_sources([format_cases / "deeplabcut_tracked"]).sources
    assert source.files[0].name.endswith("_el.h5")
    assert (
        len(undula.read_tracks(format_cases / "deeplabcut_numbered_points.h5").tracking.time_s)
        == 496
    )
    with pytest.raises(undula.InputError, match="no worm's midline has 'leftear'"):
        undula.read_tracks(next(format_cases.glob("m3v1mp4DLC*.h5")))
