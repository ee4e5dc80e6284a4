"""One piece of work, described by plain values so that any process can do it."""

import os
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from undula.model.errors import InputError, UndulaError
from undula.posture.kernel import when_compiling

Send = Callable[[str, Any], None]
"""Takes news of a job: ``"share"`` with how much is done, ``"compiling"`` or ``"patience"``."""

_NEWS_INTERVAL_S = 0.1
# Before the first frame, a whole file may have to be read from a slow disk.
_PATIENCE_S, _SLOWEST_BYTES_PER_S = 600.0, 2e6

_send: ContextVar[Send | None] = ContextVar("send", default=None)


@dataclass(frozen=True)
class Job:
    """A call of `task`, as ``module:function``, with JSON values and an `on_share` callback.

    Attributes
    ----------
    source
        The file to name if the job fails.
    weight
        Its rough cost, compared with the other jobs of its batch.
    """

    name: str
    source: str
    task: str
    arguments: dict[str, Any]
    weight: float = 1.0


@dataclass(frozen=True)
class Outcome:
    """What a job returned; or the source, cause and remedy of its failure."""

    value: Any = None
    error: tuple[str, str, str] | None = None


def begin_reading(size: int) -> None:
    """Have the job ended as hung if it tells no share for very long, until `end_reading`.

    Only reading is watched. A decoder may hang on a bad file, whereas computing always ends.
    """
    try:
        stated = float(os.environ.get("UNDULA_PATIENCE_S") or "nan")
    except ValueError:
        raise UndulaError("UNDULA_PATIENCE_S is not a number. Give it in seconds") from None
    if send := _send.get():
        send("patience", stated if stated > 0 else _PATIENCE_S + size / _SLOWEST_BYTES_PER_S)


def end_reading() -> None:
    """Let the job take as long as it needs from here on."""
    if send := _send.get():
        send("patience", None)


def perform(job: Job, send: Send) -> Outcome:
    """Do a job in this process. Whatever goes wrong fails this job alone."""
    token = _send.set(send)
    try:
        return _attempt(job, send)
    finally:
        end_reading()
        _send.reset(token)


def _attempt(job: Job, send: Send) -> Outcome:
    last_news = 0.0

    def on_share(share: float) -> None:
        nonlocal last_news
        if time.monotonic() - last_news > _NEWS_INTERVAL_S:
            last_news = time.monotonic()
            send("share", share)

    module, _, function = job.task.partition(":")
    try:
        with when_compiling(lambda: send("compiling", None)):
            task = getattr(import_module(module), function)
            return Outcome(task(**job.arguments, on_share=on_share))
    except InputError as error:
        return Outcome(error=(error.source, error.cause, error.remedy))
    except UndulaError as error:
        cause, _, remedy = str(error).removesuffix(".").partition(". ")
        return Outcome(error=(job.source, cause, remedy or "Mend that, and run again"))
    except MemoryError:
        return Outcome(error=(job.source, "memory ran out", "Run again with fewer --jobs"))
    except OSError as error:
        cause = f"it cannot be used ({error.strerror or error})"
        return Outcome(
            error=(str(error.filename or job.source), cause, "Check the file and its disk")
        )
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"Undula failed on it with {error!r} in {place.name}, line {place.lineno}"
        return Outcome(error=(job.source, cause, "This is a fault in Undula; please report it"))
