"""Live runs in a results folder."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import av
import numpy as np
import pandas as pd
import pytest

import undula
from undula import live
from undula.cli import main
from undula.io.discovery import find_sources
from undula.io.stored.live import LiveWriter, read_live
from undula.io.stored.results_folder import ResultsFolder
from undula.io.trackers.formats import holds_tracks
from undula.io.video.writer import GrowingVideo
from undula.live import recorder
from undula.live.simulated import Simulation
from undula.model.track import Flag
from undula.study.live_runs import tracks_of_run
from undula.study.locks import holding

SMALL = "[simulation]\nsize_px = [320, 240]\num_per_px = 8\nfast = true\n"


def command(*words):
    with pytest.raises(SystemExit) as ending:
        main(["live", *map(str, words)])
    return ending.value.code


def small(duration_s, **settings):
    return Simulation(size_px=(320, 240), um_per_px=8, fast=True, **settings).rig(duration_s)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    undula.follow(
        small(8), folder, duration_s=8, labels={"Strain": "N2"}, stimuli="2-3 5-5.5", video=True
    )
    for seed, (strain, label) in enumerate([("wild type", "N2"), *[("loopy", "=é")] * 2], 1):
        rig = small(5, seed=seed, strain=strain)
        undula.follow(rig, folder, duration_s=5, labels={"strain": label}, later=True)
    return live.finish(folder, control="N2", jobs=1)


def test_runs_are_recordings_with_labels_scale_and_stimuli(study):
    table = study.features
    assert table["recording"].tolist() == [f"worm_00{n}" for n in (1, 2, 3, 4)]
    assert table["strain"].tolist() == ["N2", "N2", "=é", "=é"] and not study.failures
    assert (table["length_unit"] == "um").all() and table["length_50th"].between(850, 1200).all()
    first = study.recording("worm_001")
    assert (first.calibration.fps, first.calibration.um_per_px) == (30, 8)
    assert np.array(first.stimuli) == pytest.approx(np.array([[2, 3], [5, 5.5]]), abs=0.04)
    assert pd.read_csv(study.path / "live.csv").groupby("recording").size().tolist() == [
        240,
        150,
        150,
        150,
    ]
    assert "earlier runs" not in study.report_path.read_text("utf-8")


def test_the_track_agrees_with_the_online_table_and_has_its_head_first(study):
    (track,) = study.tracking("worm_001", on_plate=True).tracks
    table = pd.read_csv(study.path / "live.csv").query("recording == 'worm_001'")
    np.testing.assert_allclose(track.centroid, table[["x_um", "y_um"]], atol=0.01)
    moving = track.flags & Flag.STAGE_MOVING > 0
    assert moving.any() and track.has_midline.tolist() == (~moving).tolist()
    series = study.time_series("worm_001")
    assert series["moving_speed"][moving].isna().all() and series["speed"].median() > 100
    assert study.features["sinusoidal_amplitude_mean"][0] == pytest.approx(
        table["amplitude_um"].mean(), rel=0.03
    )


def test_each_strain_has_its_normalised_mean_and_sem(study):
    table = pd.read_csv(study.path / "tables" / "strain_means.csv")
    table = table.query("feature == 'sinusoidal_amplitude_per_area'")
    groups = study.features.groupby("strain", sort=False)["sinusoidal_amplitude_per_area"]
    largest = groups.mean().max()
    assert table["strain"].tolist() == ["N2", "'=é"] and table["replicates"].tolist() == [2, 2]
    assert table["normalised_mean"].tolist() == pytest.approx(groups.mean().values / largest, 1e-4)
    assert table["normalised_sem"].tolist() == pytest.approx(groups.sem().values / largest, 1e-4)


def test_means_that_can_no_longer_be_computed_are_removed(study, tmp_path):
    shutil.copytree(study.path, folder := tmp_path / "copy")
    assert "Speed ranges from" in study.report_path.read_text("utf-8")
    (tmp_path / "names.txt").write_text("length_50th")
    undula.measure(folder, feature_set=tmp_path / "names.txt", jobs=1)
    assert (folder / "tables" / "outdated" / "strain_means.csv").exists()
    assert not (folder / "tables" / "strain_means.csv").exists()
    report = live.finish(folder, jobs=1).report_path.read_text("utf-8")
    assert not [*folder.rglob("strain_means.csv")] and "amplitude by strain" not in report


def test_the_video_gives_the_same_plate_coordinates_when_tracked_again(study, tmp_path):
    again = undula.track(study.path / "live" / "worm_001.mkv", tmp_path, jobs=1)
    (own,) = study.tracking("worm_001", on_plate=True).tracks
    tracks = again.tracking(on_plate=True).tracks
    away = np.concatenate([each.centroid - own.centroid[each.frame] for each in tracks])
    away = np.hypot(*away[~np.isnan(away[:, 0])].T)
    assert len(away) > 0.95 * own.has_midline.sum() and np.percentile(away, 95) < 10


def test_a_folder_of_runs_counts_each_once_and_can_be_exported(study, tmp_path):
    found = find_sources([study.path])
    assert [source.kind for source in found.sources] == ["live run"] * 4
    shutil.copytree(study.path, moved := tmp_path / "moved")
    undula.export(moved, to="csv", output=tmp_path / "all.csv")
    assert len(pd.read_csv(tmp_path / "all.csv", usecols=["x_um"])) == 690
    frames = undula.open_frames(moved / "live" / "worm_001.live")
    assert next(frames.starting_at(100)).image.tolist() == list(frames)[100].image.tolist()
    with pytest.raises(undula.InputError, match="`video`"):
        undula.open_frames(moved / "live" / "worm_002.live")


def test_a_file_that_is_cut_anywhere_keeps_its_whole_blocks(study, tmp_path):
    content, counts = (study.path / "live" / "worm_002.live").read_bytes(), []
    for size in range(5000, len(content), len(content) // 40):
        (tmp_path / "cut.live").write_bytes(content[:size] + bytes(50))
        run = read_live(tmp_path / "cut.live")
        assert run.notes is None and len(run.records) == len(run.rows)
        assert len(run.patches) >= run.records["patch_size"].sum()
        counts.append(len(run.rows))
    assert counts == sorted(counts) and max(np.diff(counts)) <= 16 and counts[-1] > 130
    (tmp_path / "cut.live").write_bytes(b"[1]\nsomething else")
    with pytest.raises(undula.InputError, match="no live run"):
        read_live(tmp_path / "cut.live")


def test_a_run_holds_images_only_if_it_has_a_video(study):
    assert [holds_tracks(study.path / "live" / f"worm_00{n}.live") for n in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("written", "other"),
    [
        (b"'hole_area'", b"'hole_size'"),
        (b'"area", "perimeter"', b'"perimeter", "area"'),
        (b'"width": 2, "shade": 3', b'"width": 3, "shade": 2'),
        (b'"revision": 1', b'"revision": 0'),
        (b"'speed_um_s'", b"'speed_mm_s'"),
    ],
)
def test_records_of_another_layout_are_refused(study, tmp_path, written, other):
    content = (study.path / "live" / "worm_002.live").read_bytes()
    (tmp_path / "old.live").write_bytes(content.replace(written, other, 1))
    with pytest.raises(undula.InputError, match="recorded it, with other"):
        tracks_of_run(tmp_path / "old.live")


def test_pictures_that_a_video_has_lost_are_blank_and_shift_no_others(study, tmp_path):
    run, lost = study.path / "live" / "worm_001.live", range(40, 60)
    shutil.copy(run, tmp_path)
    with av.open(run.with_suffix(".mkv")) as whole, av.open(tmp_path / "worm_001.mkv", "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for place, packet in enumerate(whole.demux()):
            if place < 200 and place not in lost:
                packet.stream = stream
                cut.mux(packet)
    frames = undula.open_frames(tmp_path / "worm_001.live")
    for own, true in zip(frames, undula.open_frames(run), strict=True):
        if own.index in lost or own.index >= 200:
            assert np.ptp(own.image) == 0
        else:
            np.testing.assert_array_equal(own.image, true.image)
    assert np.ptp(next(frames.starting_at(45)).image) == 0


def test_a_new_run_takes_neither_the_name_nor_the_labels_of_a_deleted_one(study, tmp_path):
    shutil.copytree(study.path, folder := tmp_path / "copy")
    shutil.rmtree(folder / "recordings" / "worm_004")
    (folder / "live" / "worm_004.live").unlink()
    options = {"duration_s": 1, "labels": {"strain": "other"}, "later": True}
    with pytest.raises(undula.UndulaError, match="already"):
        undula.follow(small(1), folder, name="worm_004", **options)
    (folder / "live.csv").unlink()
    with pytest.raises(undula.UndulaError, match="other labels"):
        undula.follow(small(1), folder, name="worm_004", **options)
    assert undula.follow(small(1), folder, **options).name == "worm_005"


def test_a_run_under_way_is_not_taken_for_a_killed_one(tmp_path):
    rig, seen = small(4), []
    take = rig.camera.read

    def read(timeout_s):
        if round(rig.clock.now() * 30) == 90:
            seen.extend(live.finish(tmp_path, jobs=1).failures)
            with pytest.raises(undula.InputError, match="worm_001 is being recorded"):
                undula.follow(small(1), tmp_path, duration_s=1)
            undula.track(tmp_path / "live", tmp_path, jobs=1)
        return take(timeout_s)

    rig.camera.read = read
    run = undula.follow(rig, tmp_path, duration_s=4)
    assert "not been analysed" in str(seen[0])
    assert run.results.counts()["frames"] == 120 and not run.failures


def test_a_run_does_not_wait_for_another_command(tmp_path):
    undula.follow(small(1), tmp_path, duration_s=1, later=True)
    with ThreadPoolExecutor(1) as other, holding(ResultsFolder(tmp_path)):
        run = other.submit(undula.follow, small(1), tmp_path, duration_s=1, later=True)
        assert run.result(timeout=120).frames == 30


ENDED_BY_SIGNAL = """
import os, sys, undula
from undula.live.simulated import Simulation
rig = Simulation(size_px=(320, 240), um_per_px=8, fast=True).rig(60)
def read(timeout_s, take=rig.camera.read):
    exposure = take(timeout_s)
    if round(exposure.time_s * 30) == 320:
        os.kill(os.getpid(), int(sys.argv[2]))
    return exposure
rig.camera.read = read
undula.follow(rig, sys.argv[1], labels={"strain": "N2"}, video=True, later=True)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
def test_a_kill_loses_only_the_last_seconds(tmp_path):
    words = [sys.executable, "-c", ENDED_BY_SIGNAL, tmp_path, str(signal.SIGKILL.value)]
    assert subprocess.run(words, check=False).returncode == -signal.SIGKILL
    assert "--finish" in str(undula.load(tmp_path).failures[0])
    with (tmp_path / "live.csv").open("ab") as file:
        file.write(b"worm_001,999,0,0,0,0,12.")
    # Of 300 frames, eight batches may have been waiting when the clock is simulated.
    run = undula.follow(small(1), tmp_path, duration_s=1)
    frames = run.results.counts("worm_001")["frames"]
    assert 160 <= frames <= 301 and run.results.features["strain"].tolist() == ["N2", ""]
    assert "was killed" in run.results.entry("worm_001").notes[1] and not run.failures
    assert pd.read_csv(tmp_path / "live.csv")["latency_ms"].notna().all()
    assert sum(1 for _ in undula.open_frames(tmp_path / "live" / "worm_001.mkv")) >= frames - 30


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_run_in_good_order(tmp_path, name):
    rig, number = small(9), getattr(signal, name)
    before, take = signal.signal(number, signal.default_int_handler), rig.camera.read

    def read(timeout_s):
        if round(rig.clock.now() * 30) == 60:
            signal.raise_signal(number)
        return take(timeout_s)

    rig.camera.read = read
    run = undula.follow(rig, tmp_path, duration_s=9, later=True)
    assert signal.signal(number, before) is signal.default_int_handler
    assert len(run.table) == run.frames < 45 and not run.failures
    assert "stopped" in read_live(tmp_path / "live" / "worm_001.live").notes[-1]


def test_a_stalled_disk_does_not_stall_the_loop(tmp_path, monkeypatch):
    rig, freed = small(4), Event()
    rig.clock.is_real = True  # so that the recorder may not wait
    monkeypatch.setattr(recorder, "VIDEO_BACKLOG_BYTES", 19 * 320 * 240)

    def stalled(write):
        return lambda *arguments: freed.wait(60) and write(*arguments)

    monkeypatch.setattr(LiveWriter, "add_frames", stalled(LiveWriter.add_frames))
    monkeypatch.setattr(GrowingVideo, "add", stalled(GrowingVideo.add))
    rig.camera.close = freed.set
    run = undula.follow(rig, tmp_path, duration_s=4, video=True)
    assert len(run.table) == 120 and run.results.counts()["frames"] == 120
    assert "The video lacks 100 frames" in " ".join(run.results.entry().notes)
    files = [tmp_path / "live" / f"worm_001.{suffix}" for suffix in ("mkv", "live")]
    assert [len(list(undula.open_frames(file))) for file in files] == [20, 120]


def test_a_full_disk_ends_the_run(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(LiveWriter, "add_frames", full)
    with pytest.raises(live.RigError, match="No space left"):
        undula.follow(rig := small(60), tmp_path, duration_s=60)
    assert rig.clock.now() < 10


def test_dropped_frames_are_counted_and_leave_speed_alone(tmp_path):
    rig = small(4)
    take = rig.camera.read

    def read(timeout_s):
        exposure = take(timeout_s)
        late = round(exposure.time_s * 30) in (50, 70)
        return replace(take(timeout_s), dropped=1) if late else exposure

    rig.camera.read = read
    run = undula.follow(rig, tmp_path, duration_s=4, later=True)
    whole = undula.follow(small(4), tmp_path, duration_s=4, later=True)
    assert (run.dropped, run.table["dropped"].sum(), run.frames) == (2, 2, 118)
    assert run.means == pytest.approx(whole.means, rel=0.02)


def test_the_command(tmp_path, capsys):
    (rig := tmp_path / "rig.toml").write_text(SMALL)
    out = tmp_path / "out"
    assert command("--rig", rig, "--calibrate") == 0
    assert "mirrored" in capsys.readouterr().out
    assert live.read_rig(rig, duration_s=1).calibration.settle_s > 0.03
    words = ["--rig", rig, "-o", out, "--duration", 2, "--strain", "N2", "--label", "day=2"]
    assert command(*words, "--name", "first", "--later", "--stimuli", "0,5 - 1 s") == 0
    assert "--finish" in str(undula.measure(out).failures[0])
    assert command("--finish", "-o", out) == 0
    assert undula.load(out).recording("first").stimuli == ((0.5, 1),)
    assert "strain_means.csv" in capsys.readouterr().out
    assert undula.load(out).recording("first").labels.items() >= {("strain", "N2"), ("day", "2")}
    for extra, message in [
        (["--name", "FIRST"], "already"),
        (["--name", "../x"], "letters, digits"),
        (["--label", "fps=3"], "cannot be used"),
        (["--label", "plate"], "cannot be used"),
        (["--label", "ventral_side=up"], "clockwise"),
        (["--stimuli", "1-3"], "does not fit"),
        (["--stimuli", "1 to 2"], "starts and ends"),
        (["--control", "N3"], "'N2'"),
    ]:
        assert command(*words, *extra) == 1
        assert message in capsys.readouterr().err
    assert [path.name for path in (out / "live").iterdir()] == ["first.live"]


def test_someone_elses_table_is_left_alone(tmp_path):
    (tmp_path / "live.csv").write_text("mine")
    with pytest.raises(undula.InputError, match="its columns"):
        undula.follow(small(1), tmp_path, duration_s=1)
    assert (tmp_path / "live.csv").read_text() == "mine"


def test_the_page_shows_the_run_and_can_stop_it(tmp_path, tab):
    rig, said = small(60), []
    progress, take = undula.Progress(), rig.camera.read
    progress.note = said.append

    def read(timeout_s):
        if round(rig.clock.now() * 30) == 150:
            tab.goto(said[0].split()[-1])
            tab.wait_for_selector("#speed-mean:has-text('µm/s')")
            assert tab.inner_text("#name") == "worm_001" and "Following" in tab.inner_text(
                "#status"
            )
            inked = (
                "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(v => v)"
            )
            assert all(tab.eval_on_selector(f"#{id}", inked) for id in ("image", "path", "speed"))
            with tab.expect_response("**/stop"):
                tab.click("#stop")
        return take(timeout_s)

    rig.camera.read = read
    run = undula.follow(rig, tmp_path, duration_s=60, view=True, later=True, progress=progress)
    assert run.frames < 140
    tab.wait_for_selector("#status:has-text('has ended')")
