"""A small study through a real Slurm, with a job killed on the way, against a run on this machine.

Run ``python -m benchmarks.slurm [--keep FOLDER]`` where ``sbatch`` works. On
several nodes, give a folder that they all see. Workers follow Dask's ``jobqueue.yaml``, and the
array follows variables such as ``SBATCH_PARTITION``. Only the jobs submitted here are killed.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.studies import start, tables_of, tiny_study, undula_line

RECORDINGS, TIMEOUT_S = 12, 1200
JOB_NAME = f"undula-check-{os.getpid()}"


def slurm(*words: object) -> list[str]:
    return subprocess.check_output([*map(str, words)], text=True).split()


def own_jobs(states: str = "PENDING,RUNNING") -> list[str]:
    return slurm("squeue", "--me", "--name", JOB_NAME, "--states", states, "--noheader", "-o", "%i")


def wait_until(is_reached: Callable[[], object], interval_s: float) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not is_reached():
        assert time.monotonic() < deadline, f"nothing happened for {TIMEOUT_S} s"
        time.sleep(interval_s)


def tracked(results: Path) -> int:
    return len(list(results.glob("recordings/*/tracks.h5")))


def kill_a_job(results: Path) -> str:
    """Kill a job without warning, as when its node fails, once a few recordings are tracked."""
    wait_until(lambda: tracked(results) >= 3, 0.05)
    slurm("scancel", "--signal", "KILL", "--full", job := own_jobs("RUNNING")[0])
    done = tracked(results)
    assert done < RECORDINGS, "the job was killed too late"
    return f"job {job} was killed after {done} of {RECORDINGS} recordings"


def workers(videos: Path, results: Path) -> str:
    """Have one worker at a time, so that the run ends only if the killed one is replaced."""
    environment = os.environ | {"DASK_JOBQUEUE__SLURM__NAME": JOB_NAME}
    options = "-o", results, "--cluster", "slurm", "--jobs", 1
    process = start("run", videos, *options, env=environment, stderr=None)
    try:
        killed = kill_a_job(results)
        assert process.wait(TIMEOUT_S) == 0
    finally:
        process.terminate()
    return killed


def array(videos: Path, results: Path) -> str:
    command = shlex.join(undula_line("run", videos, "-o", results, "--cluster", "array"))
    request = "--array=1-3", "--mem=4G", "--output", results.with_name("task-%a.log")
    slurm("sbatch", "--job-name", JOB_NAME, *request, "--wrap", command)
    killed = kill_a_job(results)
    wait_until(lambda: not own_jobs(), 2)
    return killed


def mistakes(videos: Path, results: Path) -> None:
    """Check that a run ends with an error, and does not wait, if no worker can start."""
    cases = {"QUEUE": ("no-such-queue", "took no job"), "PYTHON": ("no-such-python", "jobs ended")}
    for setting, (value, message) in cases.items():
        said = subprocess.run(
            undula_line("run", videos, "-o", results, "--cluster", "slurm", "--jobs", 2),
            env=os.environ | {f"DASK_JOBQUEUE__SLURM__{setting}": value},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        ).stderr
        assert message in said and "Traceback" not in said, said
        print(f"{value}: {said.splitlines()[-1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        videos, results = tiny_study(folder / "videos", RECORDINGS)[0].parent, folder / "results"
        shutil.rmtree(results, ignore_errors=True)
        mistakes(videos, results)
        shutil.rmtree(results)
        assert start("run", videos, "-o", results, "--jobs", 1).wait() == 0
        expected = tables_of(results)
        for way in workers, array:
            shutil.rmtree(results)
            try:
                killed = way(videos, results)
                assert not own_jobs(), "jobs were left in the queue"
            finally:
                slurm("scancel", "--me", "--name", JOB_NAME)
            assert tables_of(results) == expected
            assert not list(results.rglob("*.part.*"))
            print(f"{way.__name__}: {killed}, and the tables equal those of a local run")


if __name__ == "__main__":
    main()
