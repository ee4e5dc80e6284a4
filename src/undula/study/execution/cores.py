"""Several processes for one recording, started only when there is enough work for them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from importlib import import_module
from itertools import islice
from threading import Lock
from typing import Any

from undula.model.cores import Cores, Result
from undula.model.errors import UndulaError
from undula.study.execution.workers import start_pool

# A process takes over a second to load the libraries and kernels.
_REPAYS_START_S = 12.0
_REPAYS_SENDING_S = 0.5
# Windows cannot wait for more processes at once.
_MAX_PROCESSES = 60


class Processes(Cores):
    """This process and up to `count` - 1 others, which end when this is closed."""

    def __init__(self, count: int) -> None:
        self.count = min(count, _MAX_PROCESSES)
        self._pool: Any = None
        self._working_here = Lock()

    def pay_off(self, work_s: float) -> bool:
        """Say whether this much work is spread. If so, the processes start to load."""
        if self._pool is None and self.count > 1 and work_s > _REPAYS_START_S:
            self._pool = start_pool(self.count - 1)
            for _ in range(self.count - 1):
                self._pool.submit(_load_tracker)
        return self._pool is not None and work_s > _REPAYS_SENDING_S

    def map(
        self, function: Callable[..., Result], tasks: Iterable[tuple], *, work_s: float
    ) -> Iterator[Result]:
        """Yield results in order, with only a few tasks and results held at a time."""
        if not self.pay_off(work_s):
            return super().map(function, tasks, work_s=work_s)
        return self._spread(function, iter(tasks))

    def _spread(self, function: Callable[..., Result], tasks: Iterator[tuple]) -> Iterator[Result]:
        threads = ThreadPoolExecutor(self.count)
        sent = (threads.submit(self._perform, function, task) for task in tasks)
        pending: deque[Future] = deque()
        try:
            pending.extend(islice(sent, 4 * self.count))
            while pending:
                result = pending.popleft().result()
                pending.extend(islice(sent, 1))
                yield result
        except BrokenExecutor:
            raise UndulaError(
                "a process that worked on it died. "
                "Check the file; if memory ran out, run again with fewer --jobs"
            ) from None
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _perform(self, function: Callable[..., Result], task: tuple) -> Result:
        """Do a task in this process if it is free, since it is loaded already, or in another."""
        if not self._working_here.acquire(blocking=False):
            return self._pool.submit(function, *task).result()
        try:
            return function(*task)
        finally:
            self._working_here.release()

    def close(self) -> None:
        """End the processes."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)


def _load_tracker() -> None:
    import_module("undula.tracking.compiling").load_detector()
