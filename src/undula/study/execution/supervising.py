"""Worker processes, as the process that gives them jobs sees them.

They speak JSON over pipes. Unlike those of `multiprocessing` they never import the caller's
script, so it needs no main guard, and one that dies or hangs takes only its own job with it.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from queue import Empty, SimpleQueue
from typing import IO, Any

from undula.study.execution.jobs import Job, Outcome
from undula.study.execution.process import is_tuned
from undula.study.execution.worker import serve_as_copy

Hear = Callable[[Job, str, Any], None]

# Without a timeout, Windows would not deliver Ctrl-C.
_TICK_S = 0.5


class _Copy:
    """A fork of this process, which has its libraries loaded already."""

    def __init__(self) -> None:
        (jobs, to_worker), (from_worker, news) = os.pipe(), os.pipe()
        self._pid = os.fork()
        if not self._pid:
            serve_as_copy(jobs, news)
        os.close(jobs)
        os.close(news)
        self.stdin, self.stdout = os.fdopen(to_worker, "wb"), os.fdopen(from_worker, "rb")

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _may_copy() -> bool:
    """Say whether a fork is safe: the process is Undula's own, and no library runs a thread."""
    return sys.platform == "linux" and is_tuned() and len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208


def _fresh() -> subprocess.Popen:
    return subprocess.Popen(
        # -P keeps the user's current folder, which may hold any file, off the import path.
        [sys.executable, "-P", "-m", "undula.study.execution.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


class _Worker:
    """A worker process, and a thread that passes on its news.

    Attributes
    ----------
    patience_s, silent_s
        How long it may now go without news, if there is a limit; and how long it has.
    """

    def __init__(self, process: Any, news: SimpleQueue) -> None:
        self.patience_s: float | None = None
        self.silent_s = 0.0
        self._process = process
        self._listener = threading.Thread(
            target=self._listen, args=(process.stdout, news), daemon=True
        )
        self._listener.start()

    def _listen(self, lines: IO[bytes], news: SimpleQueue) -> None:
        with lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # a last line cut short, or a start-up banner
                    kind, value = json.loads(line)
                    self.silent_s = 0.0
                    news.put((self, kind, value))
        news.put((self, "exit", None))

    def take(self, job: Job) -> None:
        with suppress(OSError):  # if it has died, the listener says so
            self._process.stdin.write(json.dumps(asdict(job)).encode() + b"\n")
            self._process.stdin.flush()

    def stop(self, *, is_hung: bool = False) -> int | None:
        """End the process, and return its status."""
        self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        # Not even a kill ends a process that waits for a lost network disk.
        self._listener.join(5 if is_hung else None)
        return None if self._listener.is_alive() else self._process.wait()


class Crew:
    """Up to `count` workers, which last until this is closed."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._news: SimpleQueue[tuple[_Worker, str, Any]] = SimpleQueue()
        copies = [_Copy() for _ in range(count)] if _may_copy() else []
        self._idle = [_Worker(copy, self._news) for copy in copies]
        self._busy: dict[_Worker, Job] = {}

    def do(self, jobs: Iterator[Job], hear: Hear) -> None:
        """Do the jobs, taking each from the iterator only when a worker is free."""
        while not self._news.empty():  # a worker may have died while it was idle
            self._take_news(*self._news.get(), hear)
        last_s = time.monotonic()
        while True:
            while len(self._busy) < self._count and (job := next(jobs, None)):
                worker = self._idle.pop() if self._idle else _Worker(_fresh(), self._news)
                self._busy[worker] = job
                worker.take(job)
            if not self._busy:
                return
            with suppress(Empty):
                self._take_news(*self._news.get(timeout=_TICK_S), hear)
            # A laptop's sleep, or a scheduler's suspension, is not the workers' silence.
            passed_s, last_s = min(time.monotonic() - last_s, 2 * _TICK_S), time.monotonic()
            for worker in list(self._busy):
                worker.silent_s += passed_s
                if worker.patience_s and worker.silent_s > worker.patience_s:
                    self._give_up(worker, hear)

    def _take_news(self, worker: _Worker, kind: str, value: Any, hear: Hear) -> None:
        if worker in self._idle and kind == "exit":
            self._idle.remove(worker)
            worker.stop()
        elif (job := self._busy.get(worker)) is None:
            return
        elif kind == "exit":
            del self._busy[worker]
            hear(job, "outcome", Outcome(error=(job.source, *_death(worker.stop()))))
        elif kind == "outcome":
            del self._busy[worker]
            self._idle.append(worker)
            hear(job, kind, Outcome(**value))
        elif kind == "patience":
            worker.patience_s = value
        else:
            hear(job, kind, value)

    def _give_up(self, worker: _Worker, hear: Hear) -> None:
        job = self._busy.pop(worker)
        worker.stop(is_hung=True)
        cause = f"reading it hung: nothing came for {worker.patience_s:,.0f} s"
        remedy = "Check that it plays; if its disk is that slow, set UNDULA_PATIENCE_S higher"
        hear(job, "outcome", Outcome(error=(job.source, cause, remedy)))

    def close(self) -> None:
        """End the workers."""
        workers, self._idle, self._busy = [*self._idle, *self._busy], [], {}
        for worker in workers:
            worker.stop()


def _death(status: int | None) -> tuple[str, str]:
    names = {-each.value: each.name for each in signal.Signals}
    name = names.get(status or 0, f"status {status}")
    if name in ("SIGKILL", "SIGTERM"):
        remedy = "Run again; if memory ran out, with fewer --jobs"
        return f"the process that worked on it was killed ({name})", remedy
    return f"the process that worked on it crashed ({name})", "Check that it plays, or convert it"
