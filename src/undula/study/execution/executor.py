"""Run jobs in this process, in worker processes, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from undula.model.errors import InputError, UndulaError
from undula.study.execution.cluster import remote_in_use
from undula.study.execution.jobs import Job, MessageKind, perform
from undula.study.execution.process import is_tuned, usable_cores
from undula.study.execution.workers import OnResult, run_in_workers, stop_idle_workers
from undula.study.progress import Progress

# A worker takes about a second to start, so less work than this is done in this process.
_SECONDS_WORTH_WORKERS = 3.0
# For less video than this, a script would wait longer for a worker than a crash would cost it.
_VIDEO_BYTES_WORTH_A_WORKER = 500e6


def check_jobs(jobs: int | None) -> None:
    """Refuse an impossible number of processes."""
    if jobs is not None and jobs < 1:
        raise UndulaError(f"--jobs is {jobs}; give 1 or more.")


def run_jobs(
    batch: Sequence[Job],
    *,
    activity: str,
    jobs: int | None,
    progress: Progress,
    on_result: OnResult = lambda job, result: None,
    claim: Callable[[Job], bool] = lambda job: True,
) -> tuple[dict[str, Any], dict[str, InputError]]:
    """Run every job, in up to `jobs` processes or on the cluster of a `cluster` block.

    Parameters
    ----------
    activity
        The title of the progress bar.
    on_result
        Called with each job as it ends, and its value or its `InputError`.
    claim
        Called just before a job starts. The job is skipped if it returns False.

    Returns
    -------
    values, errors
        What the jobs returned, and why the others failed, by name and in the order of `batch`.
    """
    check_jobs(jobs)
    if not batch:
        return {}, {}
    results: dict[str, Any] = {}

    def on_message(job: Job, kind: MessageKind, value: Any) -> None:
        if kind == "progress":
            progress.advance(job.name, value)
        elif kind == "compiling":
            progress.compiling()

    def store_result(job: Job, result: Any) -> None:
        results[job.name] = result
        progress.advance(job.name, 1.0)
        on_result(job, result)

    def claimed(waiting: Sequence[Job]) -> Iterator[Job]:
        for job in waiting:
            if claim(job):
                yield job
            else:
                progress.advance(job.name, 1.0)

    # The longest jobs go first, so that none of them is left running alone at the end.
    longest_first = claimed(sorted(batch, key=lambda job: -job.seconds))
    remote, workers = remote_in_use(), _count_workers(batch, jobs or usable_cores())
    progress.start(activity, {job.name: job.seconds for job in batch})
    with ExitStack() as cleanup:
        cleanup.callback(progress.finish)
        if remote:
            remote.run(list(longest_first), store_result, progress)
        elif workers:
            cleanup.callback(stop_idle_workers)
            run_in_workers(longest_first, workers, on_message, store_result)
        else:
            for job in claimed(batch):
                store_result(job, perform(job, partial(on_message, job)))
    ordered = {job.name: results[job.name] for job in batch if job.name in results}
    errors = {name: each for name, each in ordered.items() if isinstance(each, InputError)}
    return {name: each for name, each in ordered.items() if name not in errors}, errors


def _count_workers(batch: Sequence[Job], most: int) -> int:
    """Return how many workers to use; 0 to run the jobs in this process."""
    count = min(most, len(batch))
    video_bytes = sum(job.video_bytes for job in batch)
    if video_bytes > (0 if is_tuned() else _VIDEO_BYTES_WORTH_A_WORKER):
        return count
    is_worth_workers = sum(job.seconds for job in batch) > _SECONDS_WORTH_WORKERS
    return count if count > 1 and is_worth_workers else 0
