from dataclasses import asdict, replace

import h5py
import numpy as np
import pandas as pd
import pytest

from undula.io.atomic import replacing
from undula.io.stored import hdf5
from undula.io.stored.series import read_series, write_series
from undula.io.stored.tracks import read_tracks, write_tracks
from undula.io.tabular.tracks import write_tracks_csv
from undula.model.errors import InputError
from undula.model.series import TimeSeries
from undula.model.track import Track
from undula.model.tracking import Region, Scene, Snapshot, StepCount, Tracking


def random_track(id, start, stop):
    track = Track.blank(id, np.arange(start, stop), np.arange(start, stop) / 30)
    for values in (track.centroid, track.midline[1:], track.width, track.silhouette):
        values[:] = np.random.default_rng(id).uniform(-5, 3000, values.shape)
    track.flags[0] = 6
    return track


FULL = Tracking(
    tracks=[
        random_track(4, 0, 9),
        replace(random_track(7, 2, 5), outline=np.ones((3, 2, 49, 2), np.float32), well="B2"),
        replace(random_track(8, 6, 7), smoothed=True),
    ],
    time_s=np.arange(9) / 30,
    frame_size=(640, 480),
    scene=Scene(
        polarity="dark",
        worm_length_px=np.float32(90),
        worm_width_px=7.0,
        contrast=50.0,
        noise=np.nan,
        threshold=0.4,
        camera_moves=np.True_,
    ),
    steps=[StepCount("size", np.int64(3), 1, "too small")],
    notes=["Très bien."],
    snapshots=[Snapshot(index, 0.5, b"\xff\0%d" % index) for index in range(12)],
    view_offset=np.ones((9, 2), np.float32),
    brightness=np.arange(9.0),
    wells=[Region("B2", np.eye(3, 2))],
    lawn=np.eye(4, 2),
)


@pytest.mark.parametrize("tracking", [FULL, Tracking(tracks=[], time_s=np.full(3, np.nan))])
def test_a_tracking_comes_back_whole(tmp_path, monkeypatch, tracking):
    monkeypatch.setattr(hdf5, "_BLOCK_ROWS", 10)
    write_tracks(tmp_path / "t.h5", tracking, {"fingerprint": "x"})
    np.testing.assert_equal(asdict(read_tracks(tmp_path / "t.h5")), asdict(tracking))
    assert hdf5.read_metadata(tmp_path / "t.h5", "tracks") == {"fingerprint": "x"}


def test_series_come_back_whole(tmp_path):
    series = [
        TimeSeries(
            track=size,
            tick=np.arange(size),
            time_s=np.arange(size) / 2,
            columns={"speed": np.full(size, size, np.float32)},
            unit="um",
        )
        for size in (3, 1, 5)
    ]
    series[1] = replace(series[1], ventral_side="clockwise", eigenworms="the file e.csv")
    write_series(tmp_path / "f.h5", series, {})
    read = [replace(each, columns=dict(each.columns)) for each in read_series(tmp_path / "f.h5")]
    np.testing.assert_equal([*map(asdict, read)], [*map(asdict, series)])


def test_newer_foreign_and_damaged_files_are_refused(tmp_path):
    write_tracks(path := tmp_path / "t.h5", FULL)
    with pytest.raises(InputError, match="not an Undula features file"):
        read_series(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"t\.h5: it has format version 99"):
        read_tracks(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="damaged"):
        read_tracks(path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(InputError, match="No space left"), replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "full")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_csv_has_the_designed_columns_and_the_tracks_values(tmp_path):
    write_tracks_csv(tmp_path / "t.csv", ['a,"é"', "b"], [FULL.tracks, []], unit="px")
    table = pd.read_csv(tmp_path / "t.csv")
    points = [f"x{point}_px" for point in range(49)] + [f"y{point}_px" for point in range(49)]
    assert list(table) == [
        "recording",
        "track",
        "frame",
        "time_s",
        "x_px",
        "y_px",
        "flags",
        *points,
    ]
    assert set(table["recording"]) == {'a,"é"'}
    for track in FULL.tracks:
        rows = table[table["track"] == track.id]
        assert rows["frame"].tolist() == track.frame.tolist()
        assert rows["flags"].tolist() == track.flags.tolist()
        np.testing.assert_allclose(rows["time_s"], track.time_s, atol=1e-6)
        np.testing.assert_allclose(rows[["x_px", "y_px"]], track.centroid, atol=1e-3)
        np.testing.assert_allclose(rows[points[:49]], track.midline[..., 0], atol=1e-3)
        np.testing.assert_allclose(rows[points[49:]], track.midline[..., 1], atol=1e-3)
    assert (tmp_path / "t.csv").read_text("utf-8").splitlines()[1].endswith(",6" + "," * 98)
