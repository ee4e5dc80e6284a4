import csv
import shutil
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import undula
from benchmarks.studies import tables_of
from undula.io.stored.results_folder import ResultsFolder
from undula.study import track_step
from undula.study.execution.cluster import cluster
from undula.study.locks import holding
from undula.study.steps import divide_cores

HOLDER = """
import sys
from undula.io.atomic import replacing
from undula.io.stored.results_folder import ResultsFolder
from undula.study.locks import holding

folder = ResultsFolder("out")
with holding(folder), replacing(folder.tracks("a")) as one, replacing(folder.report) as other:
    one.touch(), other.touch()
    print(flush=True)
    sys.stdin.read()
"""


def run(inputs="v", output="out", **options):
    return undula.run(inputs, output, jobs=1, feature_set="tierpsy_8", **options)


def status():
    with Path("out/tables/status.csv").open() as file:
        return {Path(row["file"]).name: row for row in csv.DictReader(file)}


class Waiting(undula.Progress):
    def __init__(self):
        self.has_begun = threading.Event()

    def note(self, text):
        if text.startswith("Waiting"):
            self.has_begun.set()


def test_a_command_waits_for_another_and_a_kill_leaves_no_lock_or_litter(place):
    place("v/a.avi")
    run()
    before, waiting = tables_of(Path("out")), Waiting()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor() as threads,
        subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as other,
    ):
        other.stdout.readline()
        mine = threads.submit(undula.write_report, "out", progress=waiting)
        assert waiting.has_begun.wait(60)
        assert len(list(Path("out").rglob("*.part.*"))) == 2
        other.kill()
        assert mine.result().failures == []
    assert not list(Path("out").rglob("*.part.*"))
    assert tables_of(Path("out")) == before


@pytest.mark.parametrize("where", [None, "array"])
def test_runs_share_the_tracking_and_the_last_writes_the_tables(place, monkeypatch, where):
    place("v/a.avi", "v/b.avi", "v/c.avi")
    run(output="alone")
    tracked, is_busy, may_go_on = [], threading.Event(), threading.Event()
    make_tracks = track_step.make_tracks

    def slowly(entry, *arguments, **options):
        tracked.append(entry.id)
        if len(tracked) == 1:
            is_busy.set()
            assert may_go_on.wait(60)
        return make_tracks(entry, *arguments, **options)

    def task(progress=None):
        with cluster(where):
            return run(progress=progress).failures

    monkeypatch.setattr(track_step, "make_tracks", slowly)
    with ThreadPoolExecutor() as threads:
        first, waiting = threads.submit(task), Waiting()
        assert is_busy.wait(60)
        second = threads.submit(task, waiting)
        assert second.result() == [] if where else waiting.has_begun.wait(60)
        assert not Path("out/tables/features.csv").exists()
        may_go_on.set()
        assert first.result() == second.result() == []
    assert tracked == ["a", "b", "c"]
    assert tables_of(Path("out")) == tables_of(Path("alone"))


def test_a_refused_command_leaves_nothing_behind(place):
    with pytest.raises(undula.UndulaError):
        run("absent.avi", "new/out")
    with holding(ResultsFolder(".")):
        pass
    assert list(Path().iterdir()) == []


def test_the_status_and_the_log_give_every_outcome_and_its_cause(place):
    place("v/a.avi")
    whole = Path("v/a.avi").read_bytes()
    Path("v/cut.avi").write_bytes(whole[: len(whole) * 2 // 3])
    Path("v/empty.avi").touch()
    results = run(["v", "absent.avi"], fps=10)
    rows = status()
    assert {name: row["status"] for name, row in rows.items()} == {
        **{"a.avi": "done", "cut.avi": "cut", "empty.avi": "failed", "absent.avi": "failed"}
    }
    assert 20 < results.counts("cut")["frames"] < 40
    assert f"cover {results.counts('cut')['frames']} frames" in rows["cut.avi"]["cause"]
    log = Path("out/undula.log").read_text()
    assert all(row["cause"] in log for row in rows.values())
    assert "done: a: track" in log
    record = tomllib.loads(Path("out/provenance.toml").read_text())["run"]
    assert record["options"]["fps"] == 10
    assert {"undula", "numpy", "av"} <= record["versions"].keys()


def test_a_moved_folder_works_while_its_videos_are_offline(place):
    place("v/a.avi", "v/b.avi")
    run(fps=10)
    before = tables_of(Path("out"))
    shutil.rmtree("v")
    Path("out").rename("moved")
    assert run("v", "moved", fps=10).failures == run((), "moved", fps=10).failures == []
    assert undula.write_report("moved").failures == []
    assert tables_of(Path("moved")) == before
    with pytest.raises(undula.InputError, match="no such file"):
        run("v", "moved", polarity="dark")


def test_the_edits_of_a_dropped_recording_are_kept(place):
    place("v/a.avi")
    Path("v/b.avi").touch()
    run()
    Path("out/recordings/b/edits.jsonl").write_text("an hour's work")
    Path("v/b.avi").unlink()
    run()
    assert list(status()) == ["a.avi"]
    assert [path.read_text() for path in Path("out").rglob("*.jsonl")] == ["an hour's work"]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a limit on the size of files")
def test_a_full_disk_is_named_and_spoils_nothing(place):
    import resource

    place("v/a.avi")
    run(output="alone")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    command = [
        sys.executable,
        "-m",
        "undula",
        "run",
        "v",
        "-o",
        "out",
        "--feature-set",
        "tierpsy_8",
    ]
    said = subprocess.run(
        command,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1])),
    ).stderr
    assert b"tracks.h5: it cannot be written" in said
    assert [path.name for path in Path("out/recordings/a").iterdir()] == ["recording.json"]
    run()
    assert tables_of(Path("out")) == tables_of(Path("alone"))


def test_spare_cores_go_to_the_longest_recordings():
    assert divide_cores([1], 8) == [8]
    assert divide_cores([6, 1, 2], 6) == [4, 1, 1]
    assert divide_cores([1, 1, 1], 2) == [1, 1, 1]
    assert divide_cores([], 4) == []
