"""Where jobs run: on this machine, as one task of a job array, or on Dask's workers."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula.model.errors import UndulaError

if TYPE_CHECKING:
    from undula.study.execution.remote import Remote

QUEUES = ("slurm", "pbs", "sge")

_remote: ContextVar["Remote | None"] = ContextVar("remote", default=None)
_in_array = ContextVar("in_array", default=False)


@contextmanager
def cluster(where: Any, *, jobs: int | None = None) -> Iterator[None]:
    """Have the commands within this block do their work on recordings on a cluster.

    Every machine must have this version of Undula, and see the videos and the results folder
    under the same paths.

    Parameters
    ----------
    where
        ``"slurm"``, ``"pbs"`` or ``"sge"`` to submit workers to that queue. The address of a
        running Dask scheduler, its scheduler file, or a Dask client or cluster. ``"array"`` if
        this process is one task of a job array. None for this machine alone.
    jobs
        The most workers to ask a queue for; by default 50.

    Yields
    ------
    None
        The workers that were submitted end with the block.

    Examples
    --------
    >>> with undula.cluster("slurm", jobs=200):  # doctest: +SKIP
    ...     undula.run("videos", "results")
    """
    word = where.strip().lower() if isinstance(where, str) else ""
    if where is None or word == "array":
        with _set(_in_array, word == "array" or _in_array.get()):
            yield
        return
    if word in QUEUES:
        where = word
    elif isinstance(where, str | os.PathLike) and "://" not in word:
        where = Path(where).expanduser()
        if not where.is_file():
            raise UndulaError(
                f"--cluster is {str(where)!r}. Give {', '.join(QUEUES)}, array, a scheduler's "
                "address such as tcp://node7:8786, or its scheduler file."
            )
    needed = ["distributed", *(["dask_jobqueue", "cryptography"] if word in QUEUES else [])]
    if not all(map(find_spec, needed)):
        raise UndulaError(
            'A cluster needs Dask. In a clone of Undula, run: pip install ".[cluster]"'
        )
    from undula.study.execution.remote import Remote  # it imports Dask

    with closing(Remote(where, jobs, is_queue=word in QUEUES)) as remote, _set(_remote, remote):
        yield


def remote_in_use() -> "Remote | None":
    """Return the workers of the `cluster` block that the caller is in, if any."""
    return _remote.get()


def is_array_task() -> bool:
    """Return whether the caller is one task of a job array."""
    return _in_array.get()


@contextmanager
def _set(variable: ContextVar, value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
