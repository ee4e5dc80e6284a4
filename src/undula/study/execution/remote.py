"""Jobs on Dask's workers.

Each thread of a Dask worker hands its jobs to a worker process of Undula's own. So a crash, a
hang and the libraries' threads are dealt with as on one machine, however Dask was started.
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import distributed

import undula
from undula.model.errors import InputError, UndulaError
from undula.study.execution.jobs import Job
from undula.study.execution.queues import QueueWatch, queue_cluster
from undula.study.execution.workers import OnResult, run_in_workers, stop_idle_workers
from undula.study.progress import Progress

_DEFAULT_WORKERS = 50
_WATCH_S = 1


class Remote:
    """A Dask cluster, which is reached or started only when there is work for it."""

    def __init__(self, where: Any, jobs: int | None, *, is_queue: bool) -> None:
        self._where, self._jobs, self._is_queue = where, jobs or _DEFAULT_WORKERS, is_queue
        self._client: Any = None
        self._watch: QueueWatch | None = None
        self._closing = ExitStack()

    def _connected(self) -> Any:
        if self._client is not None:
            return self._client
        where = self._where
        if self._is_queue:
            where = self._closing.enter_context(queue_cluster(where))
            # This also replaces workers whose time is up, and gives back idle ones.
            where.adapt(minimum=0, maximum=self._jobs, target_duration="1s", wait_count=30)
            self._watch = QueueWatch(self._where, where)
        if not isinstance(where, distributed.Client):
            given = (
                {"scheduler_file": str(where)} if isinstance(where, Path) else {"address": where}
            )
            try:
                where = distributed.Client(**given, set_as_default=False)
            except (OSError, ValueError) as error:
                raise UndulaError(
                    f"No Dask scheduler answers at {self._where} ({error}). Check --cluster."
                ) from None
            self._closing.callback(where.close)
        self._client = where
        return where

    def run(self, batch: Sequence[Job], on_result: OnResult, progress: Progress) -> None:
        """Run the jobs in this order. Dask sends those of a lost worker to another."""
        client, sent = self._connected(), {}
        finished: SimpleQueue[Any] = SimpleQueue()
        if not client.nthreads():
            progress.note("Waiting for the cluster's first worker.")
        try:
            for index, job in enumerate(batch):
                task = job, undula.__version__
                future = client.submit(run_job, *task, pure=False, priority=-index)
                sent[future] = job
                future.add_done_callback(finished.put)
            while sent:
                job = sent.pop(future := self._next_of(finished))
                on_result(job, _result(future, job))
        finally:
            with suppress(Exception):  # the scheduler may be gone
                client.cancel(list(sent))

    def _next_of(self, finished: SimpleQueue[Any]) -> Any:
        while True:
            with suppress(Empty):
                return finished.get(timeout=_WATCH_S)
            if self._watch:
                self._watch.check()

    def close(self) -> None:
        """End Undula's processes on the workers, and whatever was started here."""
        if self._client is not None:
            with suppress(Exception):
                self._client.run(stop_idle_workers, on_error="ignore")
        self._closing.close()


def _result(future: Any, job: Job) -> Any:
    try:
        return future.result()[0]
    except distributed.KilledWorker:
        cause = "the cluster's workers were lost again and again while they worked on it"
        return InputError(job.source, cause, "Give them more time or memory, and run again")
    except Exception as error:
        raise UndulaError(
            f"The cluster failed ({error!r}). Fix that and run again; finished work is kept."
        ) from error


def run_job(job: Job, version: str) -> list[Any]:
    """Run one job for a Dask worker. Return its value or its error, in a list."""
    if version != undula.__version__:
        raise UndulaError(f"a worker has Undula {undula.__version__}, not {version}")
    results: list[Any] = []
    run_in_workers(iter([job]), 1, lambda *message: None, lambda _, result: results.append(result))
    return results
