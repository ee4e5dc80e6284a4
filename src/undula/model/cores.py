"""Where the parts of one recording's work are done."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Result = TypeVar("Result")


class Cores:
    """Does all work in this process. A subclass may spread it; the results must be the same."""

    count = 1

    def pay_off(self, work_s: float) -> bool:
        """Say whether about this many seconds of work would be spread."""
        return False

    def map(
        self, function: Callable[..., Result], tasks: Iterable[tuple], *, work_s: float
    ) -> Iterator[Result]:
        """Yield the result of `function` for the arguments of each task, in order."""
        return (function(*task) for task in tasks)


ONE_CORE = Cores()
