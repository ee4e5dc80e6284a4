"""Do a batch of jobs, in this process or in several.

Workers are fresh interpreters that speak JSON over pipes. Unlike those of `multiprocessing` they
never import the caller's script, so it needs no main guard, and one that dies takes only its own
job with it.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from undula.model.errors import UndulaError
from undula.pipeline.jobs import Job, Outcome, perform
from undula.pipeline.process import usable_cores
from undula.pipeline.progress import Progress


def check_jobs(jobs: int | None) -> None:
    """Refuse an impossible number of processes."""
    if jobs is not None and jobs < 1:
        raise UndulaError(f"--jobs is {jobs}; give 1 or more.")


def execute(
    batch: Sequence[Job],
    on_outcome: Callable[[Job, Outcome], None],
    *,
    activity: str,
    jobs: int | None,
    progress: Progress,
) -> None:
    """Do every job, in up to `jobs` processes, and hand over each outcome as it comes."""
    check_jobs(jobs)
    if not batch:
        return

    def hear(job: Job, kind: str, value: Any) -> None:
        if kind == "share":
            progress.advance(job.name, value)
        elif kind == "compiling":
            progress.compiling()
        else:
            progress.advance(job.name, 1.0)
            on_outcome(job, value)

    progress.start(activity, {job.name: job.weight for job in batch})
    try:
        if (processes := min(jobs or usable_cores(), len(batch))) > 1:
            _in_workers(batch, processes, hear)
        else:
            for job in batch:
                hear(job, "outcome", perform(job, partial(hear, job)))
    finally:
        progress.finish()


def _in_workers(batch: Sequence[Job], count: int, hear: Callable[[Job, str, Any], None]) -> None:
    # The longest jobs go first, so that none of them is left running alone at the end.
    waiting = sorted(batch, key=lambda job: -job.weight)[::-1]
    news: SimpleQueue[tuple[_Worker, str, Any]] = SimpleQueue()
    busy: dict[_Worker, Job] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                worker = _Worker(news)
                busy[worker] = worker.take(waiting.pop())
            try:
                # Without a timeout, Windows would not deliver Ctrl-C.
                worker, kind, value = news.get(timeout=0.5)
            except Empty:
                continue
            if (job := busy.get(worker)) is None:
                continue
            if kind == "exit":
                cause = f"the process that worked on it died with status {value}"
                remedy = "Check the file; if memory ran out, run again with fewer --jobs"
                del busy[worker]
                worker.stop()
                hear(job, "outcome", Outcome(error=(job.source, cause, remedy)))
            elif kind == "outcome":
                if waiting:
                    busy[worker] = worker.take(waiting.pop())
                else:
                    del busy[worker]
                    worker.stop()
                hear(job, kind, Outcome(**value))
            else:
                hear(job, kind, value)
    finally:
        for worker in busy:
            worker.stop()


class _Worker:
    """A worker process, and a thread that passes on its news."""

    def __init__(self, news: "SimpleQueue[tuple[_Worker, str, Any]]") -> None:
        self._process = subprocess.Popen(
            # -P keeps the user's current folder, which may hold any file, off the import path.
            [sys.executable, "-P", "-m", "undula.pipeline.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self._listener = Thread(target=self._listen, args=(news,), daemon=True)
        self._listener.start()

    def _listen(self, news: "SimpleQueue[tuple[_Worker, str, Any]]") -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # a last line cut short, or a start-up banner
                    kind, value = json.loads(line)
                    news.put((self, kind, value))
        news.put((self, "exit", self._process.wait()))

    def take(self, job: Job) -> Job:
        assert self._process.stdin is not None
        with suppress(OSError):  # if it has died, the listener says so
            self._process.stdin.write(json.dumps(asdict(job)).encode() + b"\n")
            self._process.stdin.flush()
        return job

    def stop(self) -> None:
        assert self._process.stdin is not None
        self._process.kill()
        self._listener.join()
        with suppress(OSError):
            self._process.stdin.close()
