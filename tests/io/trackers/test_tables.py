"""Midline tables, DeepLabCut and SLEAP."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.tabular.grid import HEAD_BYTES
from undula.io.trackers import tracks_file
from undula.io.video.timing import unrounded
from undula.model.track import Flag

NODES = ["head", "b1", "b2", "b3", "b4", "b5", "b6", "b7", "tail"]


def midline_table(curves, unit="px", **columns):
    for axis, name in enumerate("xy"):
        columns |= {f"{name}{at}_{unit}": curves[:, at, axis] for at in range(curves.shape[1])}
    return pd.DataFrame(columns)


def apart(file, truth):
    return np.nanmax(np.linalg.norm(file.tracks[0].midline - truth, axis=2))


@pytest.mark.parametrize(
    "options",
    [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}, {"decimal": ","}],
)
def test_midlines_in_any_locale_and_order(tmp_path, crawl, options):
    table = midline_table(crawl(), frame=np.arange(60) + 5, track=3).drop([10, 11])[::-1]
    table.rename(columns=str.upper).to_csv(tmp_path / "a.csv", index=False, **options)
    file = undula.read_tracks(tmp_path / "a.csv")
    (track,) = file.tracks
    assert (track.id, track.frame[0], track.unit, file.fps) == (3, 5, "px", None)
    assert np.flatnonzero(track.flags == Flag.NOT_SEEN).tolist() == [10, 11]
    assert apart(file, crawl()) < 1e-4


def test_millimetres_and_rounded_times(tmp_path, crawl):
    time_s = (np.arange(60) / 15).round(3)
    midline_table(crawl() / 100, "mm", time_s=time_s).to_csv(tmp_path / "a.csv", index=False)
    file = undula.read_tracks(tmp_path / "a.csv")
    assert (file.fps, file.tracks[0].unit) == (15, "um")
    assert apart(file, 10 * crawl()) < 1e-3
    tidy = file.to_frame(points=True)
    np.testing.assert_allclose(tidy[["x_um", "y_um"]], 10 * crawl().reshape(-1, 2), rtol=1e-6)


def test_an_uneven_clock_is_left_alone():
    time_s = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.15, 200))
    assert (unrounded(time_s)[1] == time_s).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.assign(frame=[0, 1, 1e12]), "not a frame number"),
        (lambda table: table.assign(frame=[0, 1, 1e7]), "spread over 10,000,001 frames"),
        (lambda table: table.assign(frame=[0, 1, 1]), "several rows for frame 1"),
        (lambda table: table.assign(x3_px=[1, "two", 3]), "row 3 has 'two' as its `x3_px`"),
        (lambda table: table.assign(time_s=[0, 2, 1]), "does not rise"),
        (lambda table: table.drop(columns="y7_px"), "no column for y7"),
        (lambda table: table.rename(columns={"y7_px": "y7_um"}), "several units"),
        (lambda table: table.rename(columns=lambda name: name.removesuffix("_px")), "no unit"),
        (lambda table: table.assign(recording=["a", "", "b"]), "row 3 names no recording"),
        (lambda table: table[:0], "no rows"),
    ],
)
def test_bad_midline_tables(tmp_path, crawl, change, cause):
    change(midline_table(crawl(3), frame=range(3))).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(undula.InputError, match=cause):
        undula.read_tracks(tmp_path / "a.csv")


def test_the_plain_layout_of_real_midlines(data):
    table = pd.read_csv(path := data / "video/crawl/midlines.csv")
    frame = undula.read_tracks(path).to_frame().dropna(subset="x0_px")
    np.testing.assert_allclose(frame[table.columns], table, rtol=1e-6)


def deeplabcut(poses, names, animals=()):
    levels = [["DLC_resnet50"], *[animals] * bool(animals), names, ["x", "y", "likelihood"]]
    titles = ["scorer", *["individuals"] * bool(animals), "bodyparts", "coords"]
    values = np.concatenate([poses, np.ones_like(poses[..., :1])], axis=-1).reshape(len(poses), -1)
    return pd.DataFrame(values, columns=pd.MultiIndex.from_product(levels, names=titles))


def even(crawl):
    from undula.posture.polyline import resample

    return resample(crawl(points=200), 49)


@pytest.mark.parametrize(
    ("points", "ends"), [(5, "natural"), (7, "not-a-knot"), (23, "not-a-knot")]
)
def test_few_points_are_joined_by_scipys_spline(points, ends):
    from scipy.interpolate import CubicSpline

    knots = np.cumsum(np.random.default_rng(0).uniform(0.2, 3, points))
    spline = CubicSpline(knots, np.eye(points), bc_type=ends)
    weights = tracks_file._spline_weights(np.column_stack([knots, 0 * knots])[None])
    np.testing.assert_allclose(weights, spline(np.linspace(*knots[[0, -1]], 98)), atol=1e-7)


def test_deeplabcut_points_are_ordered_along_the_body(tmp_path, crawl):
    shuffled = [8, 0, 4, 2, 6, 1, 3, 5, 7]
    table = deeplabcut(crawl(points=9)[:, shuffled], [NODES[at] for at in shuffled])
    table.iloc[5, 2] = 0.3
    table.to_csv(tmp_path / "a.csv")
    file = undula.read_tracks(tmp_path / "a.csv")
    assert apart(file, even(crawl)) < 1
    assert np.flatnonzero(~file.tracks[0].has_midline).tolist() == [5]
    assert file.notes == [
        f"The keypoints were joined, head first, in the order {', '.join(NODES)}."
    ]


def test_deeplabcut_frames_may_be_in_any_column(tmp_path, crawl):
    lines = deeplabcut(crawl(points=9), NODES).to_csv().splitlines()
    (tmp_path / "a.csv").write_text("".join(",".join(own.split(",")[::-1]) + "\n" for own in lines))
    assert apart(undula.read_tracks(tmp_path / "a.csv"), even(crawl)) < 1


def test_three_decimals_after_a_comma_are_no_thousands(tmp_path, crawl):
    table = midline_table(crawl() % 900 + 1, frame=range(60))
    table.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",", float_format="%.3f")
    assert apart(undula.read_tracks(tmp_path / "a.csv"), crawl() % 900 + 1) < 1e-3


def test_unnamed_ends_are_told_by_travel_and_said_to_be(tmp_path, crawl):
    poses = np.stack([crawl(points=9)[:, ::-1], crawl(points=9)[:1, ::-1].repeat(60, 0)], axis=1)
    deeplabcut(poses, [f"p{at}" for at in range(9)], ["a", "b"]).to_csv(tmp_path / "a.csv")
    file = undula.read_tracks(tmp_path / "a.csv")
    assert apart(file, even(crawl)) < 1
    assert (file.tracks[1].head_confidence == 0.5).all()
    assert "mostly leads" in file.notes[-2]
    assert "may be exchanged" in file.notes[-1]


def test_points_off_the_midline_are_refused(tmp_path, crawl):
    poses = crawl(points=3)[:, [0, 1, 1, 2]] + [[0, 0], [0, 12], [0, -12], [0, 0]]
    deeplabcut(poses, ["head", "left", "right", "tail"]).to_csv(tmp_path / "a.csv")
    with pytest.raises(undula.InputError, match="do not lie along one line"):
        undula.read_tracks(tmp_path / "a.csv")


def test_deeplabcut_hdf5_labels_are_read_without_loading_the_pickle(tmp_path, crawl):
    labels = "".join(
        f"(g1\nV{name}\nV{axis}\nta" for name in NODES for axis in ("x", "y", "likelihood")
    )
    # The last step names a module that does not exist, so loading this would fail.
    stream = "(lp0\n" + labels.replace("g1\n", "VDLC\np1\n", 1) + "cabsent_module\nname\n."
    rows = np.zeros(60, [("index", "i8"), ("values_block_0", "f8", 27)])
    rows["index"], rows["values_block_0"] = range(60), deeplabcut(crawl(points=9), NODES)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["df_with_missing/table"] = rows
        file["df_with_missing"].attrs["pandas_type"] = np.bytes_("frame_table")
        file["df_with_missing/table"].attrs["values_block_0_kind"] = np.bytes_(stream)
    assert apart(undula.read_tracks(tmp_path / "a.h5"), even(crawl)) < 1


@pytest.mark.parametrize("axes", [None, ["frame", "track", "node", "xy"]])
def test_sleap_hdf5_in_either_order_of_axes(tmp_path, crawl, axes):
    poses = np.stack([crawl(points=9), crawl(points=9) + 200], axis=1)[:, :, ::-1]
    poses[:10, 1] = poses[20, 1, 3] = np.nan
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = poses if axes else poses.transpose(1, 3, 2, 0)
        file.create_dataset("tracks", data=stored, chunks=(7, 2, 9, 2) if axes else None)
        file["tracks"].attrs.update({"dims": json.dumps(axes)} if axes else {})
        file["node_names"], file["track_names"] = NODES[::-1], ["track_0", "track_1"]
    file = undula.read_tracks(tmp_path / "a.h5")
    assert apart(file, even(crawl)) < 1
    assert (file.tracks[1].frame[0], file.tracks[1].has_midline.sum()) == (10, 49)


def test_sleap_csv(tmp_path, crawl):
    columns = {"track": "track_0", "frame_idx": range(60), "instance.score": 0.9}
    for name, (x, y) in zip(NODES, crawl(points=9).transpose(1, 2, 0), strict=True):
        columns |= {f"{name}.x": x, f"{name}.y": y, f"{name}.score": 0.9}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    assert apart(undula.read_tracks(tmp_path / "a.csv"), even(crawl)) < 1


def test_a_row_of_totals_is_no_animal(tmp_path, crawl):
    columns = {"track": "track_0", "frame_idx": range(60)}
    for name, (x, y) in zip(NODES, crawl(points=9).transpose(1, 2, 0), strict=True):
        columns |= {f"{name}.x": x, f"{name}.y": y}
    table = pd.DataFrame(columns)
    table.loc[60] = ["Total", *table.iloc[:, 1:].sum()]
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(undula.InputError, match="row 62 is a row of totals"):
        undula.read_tracks(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
def test_an_accent_far_down_a_table_is_kept(tmp_path, crawl, encoding):
    names = ["a" * 600] * 1499 + ["café"]
    table = midline_table(crawl(1500), frame=range(1500)).assign(recording=names)
    content = ("\ufeff" * ("16" in encoding) + table.to_csv(index=False)).encode(encoding)
    (tmp_path / "a.csv").write_bytes(content)
    assert len(content) > HEAD_BYTES
    assert len(undula.read_tracks(tmp_path / "a.csv", recording="café").tracks[0]) == 1
