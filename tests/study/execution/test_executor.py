import subprocess
import sys
from importlib import import_module

import pytest
from filelock import FileLock

from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job
from undula.study.progress import Progress

TASKS = """
import os, time
from undula.study.execution.jobs import begin_reading, end_reading

def act(*, kind):
    print("a library's chatter")
    if kind == "die":
        os._exit(9)
    if kind == "hang":
        begin_reading(0)
        time.sleep(1000)
    if kind == "compute":
        begin_reading(0)
        end_reading()
        time.sleep(3)
    if kind == "compile":
        from undula.posture.kernel import kernel
        unseen = time.time_ns()
        return kernel(lambda: unseen)() == unseen
    return 1 / 0 if kind == "raise" else os.environ.get("OPENBLAS_NUM_THREADS")
"""


class Listener(Progress):
    compiled = False

    def compiling(self):
        self.compiled = True


@pytest.fixture
def results_of(tmp_path, monkeypatch):
    (tmp_path / "toy_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    act = import_module("toy_tasks").act

    def results_of(kinds, jobs, progress, **costs):
        batch = [Job(str(at), "a.mp4", act, {"kind": k}, **costs) for at, k in enumerate(kinds)]
        values, errors = run_jobs(batch, activity="", jobs=jobs, progress=progress)
        return [(values | errors)[job.name] for job in batch]

    return results_of


def test_a_dead_worker_fails_only_its_own_job(results_of):
    results = results_of(["die", "work", "raise", "die", "work"], 2, listener := Listener())
    assert results[1] == results[4] == "1"
    status = "unknown" if sys.platform == "win32" else 9  # loky reports none on Windows
    assert f"crashed (status {status})" in results[0].cause
    assert results[3].cause == results[0].cause
    assert "ZeroDivisionError" in results[2].cause
    assert not listener.compiled


def test_reading_that_hangs_is_ended_and_slow_computing_is_not(results_of, monkeypatch):
    monkeypatch.setenv("UNDULA_PATIENCE_S", "1.5")
    hung, *others = results_of(["hang", "compute", "work"], 2, Listener())
    assert "hung" in hung.cause
    assert others == ["1", "1"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_compiling_is_announced(results_of, jobs):
    assert results_of(["compile", "work"], jobs, listener := Listener())[0] is True
    assert listener.compiled


def test_a_script_survives_a_crash_on_one_large_recording(results_of):
    assert "crashed" in results_of(["die"], 1, Progress(), video_bytes=10**9)[0].cause


PARENT = """
import os, sys, time
from filelock import FileLock
from undula.study.execution.workers import start_pool

def hold(path):
    parent_id = os.getppid()
    os.getppid = lambda: parent_id  # as on Windows
    sys.held = FileLock(path)
    sys.held.acquire()

pool = start_pool(1)
pool.submit(hold, sys.argv[1]).result()
pool.submit(time.sleep, 60)
print("working", flush=True)
time.sleep(60)
"""


def test_a_worker_ends_with_its_killed_parent(tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "lock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "working\n"
        parent.kill()
    with FileLock(tmp_path / "lock", timeout=20) as lock:
        assert lock.is_locked
