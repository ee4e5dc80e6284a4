"""Worm Tracker 2 and Loopbio."""

import shutil

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

import undula
from undula.io.discovery import find_sources
from undula.io.trackers.worm_tracker import _read_log
from undula.io.video.writer import write_video
from undula.simulate import Rig, simulate

SETTINGS = """<configuration><info><stage><steps><equivalent>
<microns><x>2</x><y>2</y></microns><pixels><x>-20</x><y>20</y></pixels>
</equivalent></steps></stage></info></configuration>"""
HEADER = (
    "Real Time,Media Time,Location Type,Centroid/Stage/Speed X (microns[/second]),"
    "Centroid/Stage/Speed Y (microns[/second]),MER Min X (microns)"
)


@pytest.fixture(scope="module")
def staged():
    """A simulated plate seen through a window that jumps, and the log of its jumps."""
    simulation = simulate(rig=Rig(size_px=(400, 360), fps=20, um_per_px=10), duration_s=8, seed=3)
    corner, log = np.zeros((160, 2), int), [(0.0, np.zeros(2))]
    for start, step in [(30, (4, 2)), (62, (3, 4)), (85, (-4, 1)), (125, (2, -4))]:
        for frame in range(start, start + 3):
            corner[frame:] += step
        log.append((start / 20 + 0.3, corner[-1].copy()))  # the log's clock runs late
    images = [
        frame.image[y : y + 330, x : x + 370]
        for frame, (x, y) in zip(simulation, corner, strict=True)
    ]
    return simulation, images, corner, [(time_s, 10 * x, -10 * y) for time_s, (x, y) in log]


def check_origins(frames, corner):
    origins = np.array([frame.stage_um for frame in frames])
    known = ~np.isnan(origins[:, 0])
    np.testing.assert_allclose(origins[known], 10 * corner[known], atol=1e-6)
    assert (frames.um_per_px, frames.notes) == (10, [])
    assert known.mean() > 0.8


def test_a_video_with_its_stage_log_is_tracked_on_the_plate(staged, tmp_path):
    simulation, images, corner, log = staged
    write_video(video := tmp_path / "in/a.avi", images, fps=20, lossless=True)
    (tmp_path / "in/.data").mkdir()
    (tmp_path / "in/.data/a.info.xml").write_text(SETTINGS)
    rows = [f"2011/02/22 12:50:53,00:00:{t:06.3f},STAGE,{x},{y}," for t, x, y in [(0, 5, 5), *log]]
    (tmp_path / "in/a.log.csv").write_text("\n".join([rows[0], HEADER, *rows, "2011/02/22 12:5"]))
    check_origins(undula.open_frames(video), corner)
    tracks = undula.track(tmp_path / "in", tmp_path / "out").tracking(on_plate=True).tracks
    truth = np.stack([track.centroid * 10 for track in simulation.truth.tracks])
    errors = [
        np.linalg.norm(each.centroid - truth[:, each.frame], axis=2).min(axis=0) for each in tracks
    ]
    assert np.nanpercentile(np.concatenate(errors), 75) < 30


def test_a_masked_video_with_its_stage_log(staged, tmp_path):
    _, images, corner, log = staged
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["mask"], file["xml_info"] = images, np.bytes_(SETTINGS)
        file["mask"].attrs["fps"] = 20
        file["stage_log"] = np.rec.fromrecords(log, names="stage_time,stage_x,stage_y")
    check_origins(undula.open_frames(tmp_path / "a.hdf5"), corner)


def test_a_missing_log_is_told(tmp_path):
    write_video(tmp_path / "a.avi", np.zeros((3, 16, 16), np.uint8), fps=20)
    (tmp_path / "a.info.xml").write_text(SETTINGS)
    frames = undula.open_frames(tmp_path / "a.avi")
    assert (frames.um_per_px, next(iter(frames)).stage_um) == (10, None)
    assert ".log.csv is missing or empty" in frames.notes[0]


def test_a_features_file_agrees_with_its_own_lengths_and_signed_bends(data):
    path = data / "tracks/schafer/short_worm_features.mat"
    file, worm = undula.read_tracks(path), scipy.io.loadmat(path, simplify_cells=True)["worm"]
    (track,) = file.tracks
    assert (len(track), track.unit, file.ventral_side) == (706, "um", "anticlockwise")
    assert file.fps == pytest.approx(30.03, abs=0.001)
    bends = worm["posture"]["bends"]["midbody"]["mean"]
    known = track.has_midline & np.isfinite(bends)
    steps = np.diff(track.midline[known] @ [1, 1j])
    np.testing.assert_allclose(np.abs(steps).sum(1), worm["morphology"]["length"][known], rtol=0.08)
    # The file's bends are negative with the ventral side inside. An anticlockwise worm has that
    # side where the midline turns from x towards y.
    angles = np.unwrap(np.angle(steps))
    assert np.corrcoef(angles[:, 32] - angles[:, 16], bends[known])[0, 1] < -0.9


def test_a_features_file_in_matlabs_hdf5_format(tmp_path, crawl):
    with h5py.File(path := tmp_path / "a_features.mat", "w", userblock_size=512) as file:
        file["worm/posture/skeleton/x"], file["worm/posture/skeleton/y"] = crawl().transpose(
            2, 0, 1
        )
        file["info/video/resolution/fps"] = [[25.0]]
        file["info/experiment/worm/ventralSide"] = [[ord(letter)] for letter in "clockwise"]
        file["info/experiment/worm/ventralSide"].attrs["MATLAB_class"] = np.bytes_("char")
    file = undula.read_tracks(path)
    assert (file.fps, file.ventral_side) == (25, "clockwise")
    np.testing.assert_allclose(file.tracks[0].midline, crawl(), rtol=1e-6)


def test_a_store_is_one_recording_on_the_cameras_clock(data, tmp_path):
    store = tmp_path / "run.2295"
    store.mkdir()
    for file in (data / "video/imgstore").iterdir():
        shutil.copyfile(file, store / file.name)
    assert [(each.name, each.kind) for each in find_sources([tmp_path]).sources] == [
        ("run.2295", "Loopbio store")
    ]
    frames = undula.open_frames(store)
    assert [frame.time_s for frame in frames] == list(range(179))
    assert (frames.fps, frames.damage, len(frames.sample(9))) == (1, None, 9)
    (store / "000001.mp4").write_bytes(b"cut")
    assert len(list(frames)) == 100
    assert "000001.mp4 has 0 of its 79 frames" in frames.damage
    np.savez(store / "000000.npz", frame_time=np.array([None]))
    with pytest.raises(undula.InputError, match="no index of frame times"):
        undula.open_frames(store)


def test_mpeg2_video_gives_as_many_samples_as_asked_for(data):
    frames = undula.open_frames(data / "video/masked/masked.avi")
    assert [len(frames.sample(count)) for count in (3, 12, 40, 100)] == [3, 12, 40, 100]


def test_a_store_of_images_with_dropped_frames(tmp_path):
    (tmp_path / "metadata.yaml").write_text("__store: {class: DirectoryImgStore, version: 2}")
    for chunk, times in enumerate([[7.0, 7.1, 7.2], [7.3, 7.5]]):
        (folder := tmp_path / f"{chunk:06}").mkdir()
        np.savez(folder / "index.npz", frame_time=times)
        for place in range(len(times)):
            tifffile.imwrite(folder / f"{place:06}.tif", np.full((8, 8), 3 * chunk + place, "u1"))
    assert len(find_sources([tmp_path]).sources) == 1
    frames = undula.open_frames(tmp_path)
    assert [frame.image[0, 0] for frame in frames] == [0, 1, 2, 3, 4]
    np.testing.assert_allclose([frame.time_s for frame in frames], [0, 0.1, 0.2, 0.3, 0.5])
    assert frames.fps == 10


@pytest.mark.parametrize("clock", ["0:01:05.100", "01:05.1", "65.1", "0:01:05:100"])
def test_a_log_with_a_row_above_its_header(tmp_path, clock):
    rows = ["2011/02/22 12:50:53,0:00:00,STAGE,1,2,", f"2011/02/22 12:51:58,{clock},STAGE,3,4,"]
    (tmp_path / "a.log.csv").write_text(f"{rows[0]}\n{HEADER}\n{rows[1]}\n")
    times, positions = _read_log(tmp_path / "a.log.csv")
    assert (times.tolist(), positions.tolist()) == ([0, 65.1], [[1, 2], [3, 4]])


@pytest.mark.parametrize("name", ["plain", "late", "mmss"])
def test_logs_are_read_as_tierpsy_reads_them(format_cases, name):
    times, positions = _read_log(format_cases / f"worm_tracker_logs/{name}.log.csv")
    assert (times[:2].tolist(), positions[:2, 0].tolist()) == ([0, 5.1], [100, 400])
