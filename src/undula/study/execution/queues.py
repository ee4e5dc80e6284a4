"""Dask workers that are submitted to a cluster's queue."""

import shlex
import subprocess
import sys
import time
from typing import Any

import dask.config
from distributed import Status

from undula.model.errors import UndulaError
from undula.model.wording import some_of

# Dask always serves some pages over HTTP. They are kept to each machine itself.
_LOCAL_PAGES = "127.0.0.1:0"
_QUEUE_DEFAULTS = {
    "name": "undula",
    "cores": 1,
    "memory": "4GB",
    "walltime": "12:00:00",
    "shared-temp-directory": "~",
}
# Longer than Dask takes to replace a lost worker.
_QUEUE_CHECK_S = 30
_LIST_SLURM_JOBS = "squeue", "--me", "--all", "--noheader", "--format", "%i"


def queue_cluster(queue: str) -> Any:
    """Return a dask-jobqueue cluster without workers. Dask's own settings overrule ours."""
    import dask_jobqueue

    dask.config.update_defaults({"jobqueue": {queue: _QUEUE_DEFAULTS}})
    settings = dask.config.get(f"jobqueue.{queue}")
    pages = ["--no-dashboard", "--dashboard-address", _LOCAL_PAGES]
    # SGE asks for memory only through its resources.
    resources = {}
    if queue == "sge" and not settings.get("resource-spec"):
        megabytes = dask.utils.parse_bytes(settings["memory"]) // 10**6
        resources["resource_spec"] = f"mem_free={megabytes}M"
    cluster_class = getattr(dask_jobqueue, f"{queue.upper()}Cluster")
    try:
        return cluster_class(
            job_cls=_keeping_refusals(cluster_class.job_cls),
            processes=settings["processes"] or settings["cores"],
            python=settings.get("python") or shlex.quote(sys.executable),
            # Whoever can reach an open Dask port can run any code as its user.
            security=True,
            scheduler_options={"dashboard": False, "dashboard_address": _LOCAL_PAGES}
            | settings["scheduler-options"],
            worker_extra_args=[*pages, *settings["worker-extra-args"]],
            **resources,
        )
    except (ValueError, RuntimeError, OSError) as error:
        raise UndulaError(
            f"No {queue} cluster can be started ({error}). Check Dask's jobqueue.yaml."
        ) from None


def _keeping_refusals(job_class: type) -> type:
    """Return a job class that keeps a failure to submit as `refusal`, and lets the others go on."""

    class Job(job_class):
        refusal = ""

        async def start(self) -> None:
            try:
                await super().start()
            except (OSError, RuntimeError, ValueError) as error:
                self.refusal = " ".join(str(error).rpartition("stderr:")[2].split()) or repr(error)
                self.status = Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

    return Job


class QueueWatch:
    """Notices when no worker will come. Dask would wait for ever, as for a job that is queued."""

    def __init__(self, queue: str, cluster: Any) -> None:
        self._queue, self._cluster = queue, cluster
        self._was_accepted = self._was_empty = False
        self._checked_s = time.monotonic()

    def check(self) -> None:
        """Raise an error if the queue refused every job, or they all ended without connecting."""
        jobs = list(self._cluster.workers.values())
        ids = [job.job_id for job in jobs if not job.refusal]
        self._was_accepted |= bool(ids)
        if not jobs or (self._was_accepted and not self._stays_empty(ids)):
            return
        if ids:
            raise UndulaError(
                f"The {self._queue} jobs ended before their workers connected: {some_of(ids)}. "
                "Their logs, such as slurm-NUMBER.out, say why. Check that the nodes see this "
                "Python and can reach this machine, and run again; finished work is kept."
            )
        raise UndulaError(
            f"The {self._queue} queue took no job ({jobs[0].refusal}). Check the queue, account "
            "and limits in Dask's jobqueue.yaml, and run again; finished work is kept."
        )

    def _stays_empty(self, ids: list[str]) -> bool:
        """Return whether the queue held none of the jobs, now and at the last look."""
        if time.monotonic() - self._checked_s < _QUEUE_CHECK_S:
            return False
        was_empty, self._checked_s = self._was_empty, time.monotonic()
        self._was_empty = not (self._cluster.scheduler_info["workers"] or self._may_hold(ids))
        return was_empty and self._was_empty

    def _may_hold(self, ids: list[str]) -> bool:
        if not ids or self._queue != "slurm":
            return bool(ids)
        listed = subprocess.run(_LIST_SLURM_JOBS, capture_output=True, text=True)
        # A busy controller may fail to answer.
        return listed.returncode != 0 or not set(ids).isdisjoint(listed.stdout.split())
