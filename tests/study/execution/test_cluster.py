"""A real scheduler and real workers, all started here and bound to the loopback address."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import undula
from benchmarks.studies import tables_of
from undula.simulate import Rig, simulate
from undula.study.execution import cluster as clusters
from undula.study.execution.cluster import cluster
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = "127.0.0.1"
TASKS = """
import os

def act(*, die):
    if die:
        os._exit(9)
    return os.getpid(), os.environ["NUMBA_NUM_THREADS"]
"""


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    (folder / "remote_tasks.py").write_text(TASKS)
    pages = f"{LOOPBACK}:0"
    with (
        pytest.MonkeyPatch.context() as patch,
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            processes=False,
            protocol="tcp",
            host=LOOPBACK,
            dashboard_address=pages,
            worker_dashboard_address=pages,
            scheduler_kwargs={"dashboard": False},
            local_directory=folder,
        ) as started,
    ):
        patch.syspath_prepend(folder)
        yield started.scheduler_address


def results_of(*deaths):
    act = import_module("remote_tasks").act
    batch = [Job(str(at), "a.mp4", act, {"die": dies}) for at, dies in enumerate(deaths)]
    values, errors = run_jobs(batch, activity="", jobs=1, progress=undula.Progress())
    return [(values | errors)[job.name] for job in batch]


def test_a_crash_on_a_worker_fails_one_job_and_libraries_get_one_thread(scheduler):
    with cluster(scheduler):
        crashed, *others = results_of(True, False, False)
    assert "status 9" in crashed.cause
    assert [(pid != os.getpid(), threads) for pid, threads in others] == [(True, "1")] * 2


def test_a_study_on_a_cluster_gives_the_tables_of_one_machine(scheduler, tmp_path, monkeypatch):
    rig = Rig(size_px=(200, 160), fps=8, um_per_px=20)
    for seed in range(2):
        undula.save_simulation(
            simulate(rig=rig, duration_s=20, seed=seed), tmp_path / f"{seed}.avi"
        )

    def tables(name):
        undula.run(list(tmp_path.glob("*.avi")), tmp_path / name, jobs=1)
        undula.find_motifs(tmp_path / name, jobs=1, lengths_s=[1.6, 3.2])
        return tables_of(tmp_path / name)

    here = tables("here")
    monkeypatch.setattr("undula.study.execution.executor.perform", None)
    result_of = import_module("undula.study.execution.remote")._result

    def after_a_killed_writer(future, job):
        if not (tmp_path / "there" / "report.html").exists():
            (tmp_path / "there" / "recordings" / "0" / ".1f.part.tracks.h5").touch()
        return result_of(future, job)

    monkeypatch.setattr("undula.study.execution.remote._result", after_a_killed_writer)
    with cluster(scheduler):
        assert tables("there") == here
    assert "motifs.csv" in here
    assert not list(tmp_path.rglob("*.part.*"))


@pytest.fixture
def queue_settings(tmp_path):
    pytest.importorskip("dask_jobqueue")
    own = {
        "scheduler-options": {"host": LOOPBACK},
        "worker-extra-args": ["--host", LOOPBACK],
        "shared-temp-directory": str(tmp_path),
        "local-directory": str(tmp_path),
        "queue": "short",
    }
    queues = clusters.QUEUES
    with dask.config.set({f"jobqueue.{q}.{key}": own[key] for q in queues for key in own}):
        yield


@pytest.mark.parametrize(("queue", "mark"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("sge", "#$")])
def test_job_scripts_ask_for_one_core_with_encryption_and_no_dashboard(queue_settings, queue, mark):
    from undula.study.execution.queues import queue_cluster

    with queue_cluster(queue) as started:
        script = started.job_script()
        assert started.scheduler.http_server.address == LOOPBACK
    directives = " ".join(line for line in script.splitlines() if line.startswith(mark))
    assert "12:00:00" in directives
    assert "short" in directives
    assert "mem" in directives
    for part in ("tls://", "--tls-key", "--nthreads 1", "--no-dashboard", f"{LOOPBACK}:0"):
        assert part in script


def put_on_path(stand_ins, folder, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the stand-ins are shell scripts")
    for name, text in stand_ins.items():
        (folder / name).write_text(f"#!/bin/bash\n{text}\n")
        (folder / name).chmod(0o700)
    (folder / "remote_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("sbatch", "message"),
    [
        ("echo invalid partition >&2; exit 1", r"took no job \(invalid partition\)"),
        ("echo 17", "ended before their workers connected: 17"),
    ],
)
def test_workers_that_will_never_come_are_not_waited_for(
    queue_settings, tmp_path, monkeypatch, sbatch, message
):
    # Job 17 is listed at first, as if it were queued.
    looks = tmp_path / "looks"
    squeue = f"echo >>{looks}; echo 170; [ $(wc -l <{looks}) -gt 2 ] || echo 17"
    put_on_path({"sbatch": sbatch, "squeue": squeue, "scancel": ""}, tmp_path, monkeypatch)
    monkeypatch.setattr("undula.study.execution.queues._QUEUE_CHECK_S", 0)
    monkeypatch.setattr("undula.study.execution.remote._WATCH_S", 0.05)
    with pytest.raises(undula.UndulaError, match=message), cluster("slurm", jobs=1):
        results_of(False)
    assert sbatch != "echo 17" or looks.read_text() == "\n" * 4


def test_a_queue_starts_workers_and_ends_them(queue_settings, tmp_path, monkeypatch):
    stand_ins = {
        "sbatch": f'cp "$1" {tmp_path}/job; setsid bash {tmp_path}/job >{tmp_path}/said 2>&1 &\n'
        f"echo $! | tee {tmp_path}/started",
        "scancel": f'kill -s TERM -- "-$1"; echo "$1" >{tmp_path}/cancelled',
    }
    put_on_path(stand_ins, tmp_path, monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with cluster("SLURM", jobs=1):
        assert results_of() == []
        assert not (tmp_path / "started").exists()
        assert results_of(False)[0][1] == "1"
    assert (tmp_path / "cancelled").read_text() == (tmp_path / "started").read_text()


def test_mistakes_are_explained_before_any_work(monkeypatch, tmp_path):
    command = [sys.executable, "-m", "undula", "features", tmp_path, "--cluster", "slrum"]
    assert b"Give slurm, pbs, sge" in subprocess.run(command, capture_output=True).stderr
    monkeypatch.setattr(clusters, "find_spec", lambda name: None)
    with pytest.raises(undula.UndulaError, match=r"\.\[cluster\]"), cluster("pbs"):
        Path(tmp_path, "reached").touch()
