"""Do a batch of jobs: in this process, in several, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from undula.model.errors import UndulaError
from undula.study.execution.cluster import remote_in_use
from undula.study.execution.jobs import Job, Outcome, perform
from undula.study.execution.process import is_tuned, usable_cores
from undula.study.execution.supervising import Crew
from undula.study.progress import Progress

_GUARDED_BYTES = 500e6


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
    guarded: bool = False,
    claim: Callable[[Job], Job | None] = lambda job: job,
) -> None:
    """Do every job, in up to `jobs` processes, and hand over each outcome as it comes.

    Within a `cluster` block, all go to that cluster.

    Parameters
    ----------
    guarded
        The jobs run decoders on as many bytes as they weigh. Even a single one is then kept out of
        this process, unless a script would wait longer for another than for the work.
    claim
        Called just before a job starts. It returns the job as it is to be done, or None to skip it.
    """
    check_jobs(jobs)
    if not batch:
        return

    def hear(job: Job, kind: str, value: Any) -> None:
        if kind == "share":
            progress.advance(job.name, value)
        elif kind == "compiling":
            progress.compiling()
        elif kind == "outcome":
            progress.advance(job.name, 1.0)
            on_outcome(job, value)

    def claimed(waiting: Sequence[Job]) -> Iterator[Job]:
        for job in waiting:
            if own := claim(job):
                yield own
            else:
                progress.advance(job.name, 1.0)

    # The longest jobs go first, so that none of them is left running alone at the end.
    longest_first = sorted(batch, key=lambda job: -job.weight)
    remote, processes, crew = remote_in_use(), min(jobs or usable_cores(), len(batch)), None
    with ExitStack() as ending:
        if remote is None and (processes > 1 or (guarded and _is_worth_a_guard(batch))):
            crew = Crew(processes)  # before a progress bar starts its thread
            ending.callback(crew.close)
        progress.start(activity, {job.name: job.weight for job in batch})
        ending.callback(progress.finish)
        if remote:
            remote.do(list(claimed(longest_first)), hear, progress)
        elif crew:
            crew.do(claimed(longest_first), hear)
        else:
            for job in claimed(batch):
                hear(job, "outcome", perform(job, partial(hear, job)))


def _is_worth_a_guard(batch: Sequence[Job]) -> bool:
    return is_tuned() or sum(job.weight for job in batch) > _GUARDED_BYTES
