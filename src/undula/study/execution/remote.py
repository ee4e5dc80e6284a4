"""Jobs on Dask's workers.

Each thread of a Dask worker hands its jobs to a worker process of Undula's own. So a crash, a
hang and the libraries' threads are dealt with as on one machine, however Dask was started.
"""

import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dask.config
import distributed

import undula
from undula.model.errors import UndulaError
from undula.study.execution.cluster import QUEUES
from undula.study.execution.jobs import Job, Outcome
from undula.study.execution.supervising import Crew, Hear
from undula.study.progress import Progress

_USUAL_WORKERS = 50
# Dask always serves some pages over HTTP. They are kept to each machine itself.
_LOCAL_PAGES = "127.0.0.1:0"
_QUEUE_DEFAULTS = {
    "name": "undula",
    "cores": 1,
    "memory": "4GB",
    "walltime": "12:00:00",
    "shared-temp-directory": "~",
}

_idle_crews: list[Crew] = []


class Remote:
    """A Dask cluster, which is reached or started only when there is work for it."""

    def __init__(self, where: Any, jobs: int | None) -> None:
        self._where, self._jobs = where, jobs or _USUAL_WORKERS
        self._client: Any = None
        self._closing = ExitStack()

    def _connected(self) -> Any:
        if self._client is not None:
            return self._client
        where = self._where
        if isinstance(where, str) and where in QUEUES:
            where = self._closing.enter_context(queue_cluster(where))
            # This also replaces workers whose time is up, and gives back idle ones.
            where.adapt(minimum=0, maximum=self._jobs, target_duration="1s", wait_count=30)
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

    def do(self, batch: Sequence[Job], hear: Hear, progress: Progress) -> None:
        """Do the jobs, the first ones first. Dask sends those of a lost worker to another."""
        client, sent = self._connected(), {}
        if not client.nthreads():
            progress.note("Waiting for the cluster's first worker.")
        try:
            for place, job in enumerate(batch):
                task = asdict(job), undula.__version__
                sent[client.submit(do_job, *task, pure=False, priority=-place)] = job
            for future in distributed.as_completed(sent, loop=client.loop):
                job = sent.pop(future)
                hear(job, "outcome", _outcome(future, job))
        finally:
            with suppress(Exception):  # the scheduler may be gone
                client.cancel(list(sent))

    def close(self) -> None:
        """End Undula's processes on the workers, and whatever was started here."""
        if self._client is not None:
            with suppress(Exception):
                self._client.run(end_crews, on_error="ignore")
        self._closing.close()


def queue_cluster(queue: str) -> Any:
    """Return a dask-jobqueue cluster without workers. Dask's own settings overrule ours."""
    import dask_jobqueue

    dask.config.update_defaults({"jobqueue": {queue: _QUEUE_DEFAULTS}})
    own = dask.config.get(f"jobqueue.{queue}")
    pages = ["--no-dashboard", "--dashboard-address", _LOCAL_PAGES]
    # SGE asks for memory only through its resources.
    more = {}
    if queue == "sge" and not own.get("resource-spec"):
        more["resource_spec"] = f"mem_free={dask.utils.parse_bytes(own['memory']) // 10**6}M"
    try:
        return getattr(dask_jobqueue, QUEUES[queue])(
            processes=own["processes"] or own["cores"],
            python=own.get("python") or shlex.quote(sys.executable),
            # Whoever can reach an open Dask port can run any code as its user.
            security=True,
            scheduler_options={"dashboard": False, "dashboard_address": _LOCAL_PAGES}
            | own["scheduler-options"],
            worker_extra_args=[*pages, *own["worker-extra-args"]],
            **more,
        )
    except (ValueError, RuntimeError, OSError) as error:
        raise UndulaError(
            f"No {queue} cluster can be started ({error}). Check Dask's jobqueue.yaml."
        ) from None


def _outcome(future: Any, job: Job) -> Outcome:
    try:
        return Outcome(**future.result())
    except distributed.KilledWorker:
        cause = "the cluster's workers were lost again and again while they worked on it"
        return Outcome(error=(job.source, cause, "Give them more time or memory, and run again"))
    except Exception as error:
        raise UndulaError(
            f"The cluster failed ({error!r}). Mend that and run again; finished work is kept."
        ) from error


def do_job(fields: dict[str, Any], version: str) -> dict[str, Any]:
    """Do one job for a Dask worker, and return the fields of its outcome."""
    if version != undula.__version__:
        raise UndulaError(f"a worker has Undula {undula.__version__}, not {version}")
    try:
        crew = _idle_crews.pop()
    except IndexError:
        crew = Crew(1)
    heard: dict[str, Any] = {}
    crew.do(iter([Job(**fields)]), lambda _, kind, value: heard.update({kind: value}))
    _idle_crews.append(crew)
    return asdict(heard["outcome"])


def end_crews() -> None:
    """End the idle processes of a Dask worker."""
    with suppress(IndexError):
        while True:
            _idle_crews.pop().close()
