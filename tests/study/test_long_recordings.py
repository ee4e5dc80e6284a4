import mmap
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import undula
from benchmarks.studies import tables_of
from undula.model import array_store
from undula.model.array_store import ArrayStore
from undula.simulate import Rig, simulate
from undula.study import summaries
from undula.study.execution import cores


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """A video in which worms touch, and its results in memory and on one core."""
    folder, rig = tmp_path_factory.mktemp("plate"), Rig(size_px=(220, 200), fps=10, um_per_px=22)
    simulation = simulate(rig=rig, worms=4, duration_s=30, keep_apart=False)
    video = undula.save_simulation(simulation, folder / "plate.mp4")[0]
    results = undula.run(video, folder / "plain", um_per_px=22, jobs=1)
    assert any(track.flags.any() for track in results.tracking().tracks)
    return video, results.path


def assert_same(results: Path, expected: Path):
    assert tables_of(results) == tables_of(expected)
    paths = (each / "recordings/plate/tracks.h5" for each in (results, expected))
    with h5py.File(next(paths)) as one, h5py.File(next(paths)) as other:
        for name, values in other["tracks"].items():
            np.testing.assert_array_equal(one["tracks"][name], values)


def test_arrays_on_disk_give_the_same_results(plate, monkeypatch):
    video, expected = plate
    monkeypatch.setattr(array_store, "MAX_ROWS_IN_MEMORY", 0)
    monkeypatch.setattr(summaries, "_ROWS_AT_ONCE", 1)
    results = undula.run(video, video.with_name("mapped"), um_per_px=22, jobs=1)
    assert_same(results.path, expected)
    assert array_store.is_mapped(results.tracking().tracks[0].midline)
    assert array_store.is_mapped(results.series()[0].columns["speed"])
    for name in ("features.h5", "summaries.h5"):  # so that the tracks are read back
        (results.path / "recordings/plate" / name).unlink()
    assert_same(undula.measure(results.path, jobs=1).path, expected)


def test_one_video_gets_every_core_and_the_same_results(plate, monkeypatch):
    video, expected = plate
    monkeypatch.setattr(cores, "_REPAYS_START_S", 0)
    monkeypatch.setattr(cores, "_REPAYS_SENDING_S", 0)
    counts, close = [], cores.Processes.close
    monkeypatch.setattr(
        cores.Processes, "close", lambda own: (counts.append(own._pool and own.count), close(own))
    )
    assert_same(undula.run(video, video.with_name("spread"), um_per_px=22, jobs=2).path, expected)
    assert counts == [2]


def test_arrays_that_share_a_file_keep_their_values():
    values = np.arange(5_000_000.0)
    own = ArrayStore(array_store.MAX_ROWS_IN_MEMORY + 1)
    kept = [own.put(values[:7]), own.put(values), own.put(values[:0])]
    assert array_store.is_mapped(kept[1]) and own.put(kept[1]) is kept[1]
    for array in kept:
        np.testing.assert_array_equal(array, values[: len(array)])
    assert ArrayStore(10).put(values) is values


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the resident size from /proc")
def test_arrays_on_disk_do_not_stay_resident():
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6

    store, blank = ArrayStore(10**6), undula.Track.blank(1, np.arange(10_000), np.zeros(10_000))
    before = resident_mb()
    tracks = [store.put_fields(blank) for _ in range(30)]  # 200 MB
    assert resident_mb() < before + 70
    assert not any(track.has_midline.any() for track in tracks)
    assert resident_mb() < before + 70
