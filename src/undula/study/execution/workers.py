"""Worker processes on this machine.

They are loky's, which never import the caller's script, so it needs no main guard. A pool breaks
as a whole when one of its processes dies, so each worker is a pool of one.
"""

import gc
import re
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import Pipe, current_process
from typing import Any

from loky import ProcessPoolExecutor
from loky.backend import get_context

from undula.model.errors import InputError
from undula.study.execution.jobs import Job, MessageKind, perform
from undula.study.execution.process import ENVIRONMENT, is_tuned, tune_worker

OnMessage = Callable[[Job, MessageKind, Any], None]
OnResult = Callable[[Job, Any], None]

_POLL_S = 0.1
# A longer pause between two polls is a laptop's sleep or a scheduler's suspension.
_LONGEST_POLL_S = 1.0
# A crash is reported as the job's failure, and much memory after a long recording is no leak.
_LOKY_SETTINGS = {"PYTHONFAULTHANDLER": "", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_TRACKING_MODULES = (
    "numba",
    "undula.io.readers",
    "undula.tracking.pipeline",
    "undula.study.draw_step",
)

_idle: list["Worker"] = []
_to_parent: Any = None


def start_pool(count: int, messages: Any = None) -> ProcessPoolExecutor:
    """Return a pool of `count` processes, which start with its first task."""
    # Dask's workers are daemons, which may not start processes in case those are left behind.
    # These end with their parent.
    current_process().daemon = False
    from_parent, to_workers = Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        count,
        initializer=_initialise,
        initargs=(from_parent, messages),
        env=ENVIRONMENT | _LOKY_SETTINGS,
    )
    weakref.finalize(pool, to_workers.close)
    return pool


def _initialise(from_parent: Any, messages: Any) -> None:
    global _to_parent
    _to_parent = messages
    tune_worker(from_parent)


def _import_modules(names: tuple[str, ...]) -> None:
    for name in names:
        import_module(name)


def _perform_in_worker(job: Job) -> Any:
    return perform(job, lambda kind, value: _to_parent.put((kind, value)))


def _free_memory() -> None:
    """Free the last job's arrays, which may be in cycles. What is left is there to stay."""
    gc.collect()
    gc.freeze()


class Worker:
    """One process, which runs one job at a time."""

    def __init__(self) -> None:
        self._messages = get_context().SimpleQueue()
        self.pool = start_pool(1, self._messages)
        self.is_alive = True
        self._timeout_s: float | None = None
        self._silent_s = 0.0
        self._has_worked = False

    def submit(self, job: Job) -> Future:
        """Start a job."""
        if self._has_worked:
            self.pool.submit(_free_memory)
        self._has_worked = True
        return self.pool.submit(_perform_in_worker, job)

    def pass_on_messages(self, job: Job, on_message: OnMessage, elapsed_s: float) -> None:
        """Hand over what the job has reported in the `elapsed_s` since the last call."""
        self._silent_s += elapsed_s
        while not self._messages.empty():
            kind, value = self._messages.get()
            self._silent_s = 0.0
            if kind == "timeout":
                self._timeout_s = value
            else:
                on_message(job, kind, value)

    @property
    def has_hung(self) -> bool:
        """Whether the job has reported nothing for longer than its timeout."""
        return self._timeout_s is not None and self._silent_s > self._timeout_s

    def result(self, job: Job, future: Future) -> Any:
        """Return the value or the error of a job that has ended or hung."""
        if not future.done():
            self.stop(wait=False)  # not even a kill ends a process that waits for a lost disk
            cause = f"reading it hung: nothing came for {self._timeout_s:,.0f} s"
            remedy = "Check that it plays; if its disk is that slow, set UNDULA_PATIENCE_S higher"
            return InputError(job.source, cause, remedy)
        try:
            return future.result()
        except BrokenExecutor as error:
            self.stop()
            return _crash_error(job, error)

    def stop(self, *, wait: bool = True) -> None:
        """Kill the process."""
        self.is_alive = False
        self.pool.shutdown(wait=wait, kill_workers=True)


def _crash_error(job: Job, error: BrokenExecutor) -> InputError:
    # loky gives the exit code only in its message, as {SIGSEGV(-11)} or {EXIT(9)}.
    code = re.search(r"\{(\w+)\((-?\d+)\)", str(error))
    status = "status unknown"
    if code:
        status = code[1] if code[1].startswith("SIG") else f"status {code[2]}"
    if status in ("SIGKILL", "SIGTERM"):
        cause = f"the process that worked on it was killed ({status})"
        return InputError(job.source, cause, "Run again; if memory ran out, with fewer --jobs")
    cause = f"the process that worked on it crashed ({status})"
    return InputError(job.source, cause, "Check that it plays, or convert it")


def _start_job(job: Job) -> tuple[Worker, Future]:
    while True:
        try:
            worker = _idle.pop()
        except IndexError:
            worker = Worker()
            return worker, worker.submit(job)
        try:
            return worker, worker.submit(job)
        except BrokenExecutor:  # it died while it was idle
            worker.stop()


def run_in_workers(
    jobs: Iterator[Job], count: int, on_message: OnMessage, on_result: OnResult
) -> None:
    """Run jobs in up to `count` workers, taking each from `jobs` only when a worker is free.

    The workers then stay idle until `stop_idle_workers`.
    """
    running: dict[Future, tuple[Worker, Job]] = {}
    last_poll_s = time.monotonic()
    try:
        while True:
            while len(running) < count and (job := next(jobs, None)):
                worker, future = _start_job(job)
                running[future] = worker, job
            if not running:
                return
            done = wait(running, _POLL_S, FIRST_COMPLETED).done
            elapsed_s = min(time.monotonic() - last_poll_s, _LONGEST_POLL_S)
            last_poll_s = time.monotonic()
            for future, (worker, job) in list(running.items()):
                worker.pass_on_messages(job, on_message, elapsed_s)
                if future in done or worker.has_hung:
                    result = worker.result(job, future)
                    del running[future]
                    if worker.is_alive:
                        _idle.append(worker)
                    on_result(job, result)
    finally:
        for worker, _ in running.values():
            worker.stop()


def stop_idle_workers() -> None:
    """Kill the workers that have no job."""
    with suppress(IndexError):  # other threads may take workers meanwhile
        while True:
            _idle.pop().stop()


@contextmanager
def early_worker() -> Iterator[None]:
    """Start a worker now, so that it loads the tracker while this process loads what it needs.

    This is for the command line. It does nothing in a user's script.
    """
    if is_tuned():
        _idle.append(Worker())
        _idle[-1].pool.submit(_import_modules, _TRACKING_MODULES)
    try:
        yield
    finally:
        stop_idle_workers()
