import pytest

from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job
from undula.study.progress import Progress

TASKS = """
import os, time
from undula.study.execution.jobs import begin_reading, end_reading

def act(*, kind, on_share):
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
def outcomes_of(tmp_path, monkeypatch):
    (tmp_path / "toy_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)

    def outcomes_of(kinds, jobs, progress):
        batch = [Job(str(at), "a.mp4", "toy_tasks:act", {"kind": k}) for at, k in enumerate(kinds)]
        heard = {}

        def hear(job, outcome):
            heard[job.name] = outcome

        execute(batch, hear, activity="", jobs=jobs, progress=progress)
        return [heard[job.name] for job in batch]

    return outcomes_of


def test_a_dead_worker_fails_only_its_own_job(outcomes_of):
    outcomes = outcomes_of(["die", "work", "raise", "die", "work"], 2, listener := Listener())
    assert [outcome.value for outcome in outcomes] == [None, "1", None, None, "1"]
    assert "crashed (status 9)" in outcomes[0].error[1]
    assert "ZeroDivisionError" in outcomes[2].error[1]
    assert not listener.compiled


def test_reading_that_hangs_is_ended_and_slow_computing_is_not(outcomes_of, monkeypatch):
    monkeypatch.setenv("UNDULA_PATIENCE_S", "1.5")
    hung, *others = outcomes_of(["hang", "compute", "work"], 2, Listener())
    assert "hung" in hung.error[1]
    assert [outcome.value for outcome in others] == ["1", "1"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_compiling_is_announced(outcomes_of, jobs):
    assert outcomes_of(["compile", "work"], jobs, listener := Listener())[0].value is True
    assert listener.compiled


def test_a_script_survives_a_crash_on_one_large_recording(outcomes_of):
    job, heard = Job("a", "a.mp4", "toy_tasks:act", {"kind": "die"}, weight=1e9), []
    keep = {"on_outcome": lambda _, outcome: heard.append(outcome), "progress": Progress()}
    execute([job], **keep, activity="", jobs=1, guarded=True)
    assert "crashed" in heard[0].error[1]
