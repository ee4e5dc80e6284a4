"""A job, and what it can report while it runs."""

import os
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from undula.model.errors import InputError, UndulaError
from undula.posture.kernel import when_compiling

MessageKind = Literal["progress", "compiling", "timeout"]
Send = Callable[[MessageKind, Any], None]

_PROGRESS_INTERVAL_S = 0.1
# Before the first frame, a whole file may have to be read from a slow disk.
_TIMEOUT_S = 600.0
_SLOWEST_BYTES_PER_S = 2e6

_send: ContextVar[Send] = ContextVar("send", default=lambda kind, value: None)


@dataclass(frozen=True)
class Job:
    """A call of `function` with the keywords in `arguments`, which any process can make.

    Attributes
    ----------
    source
        The file to name if the job fails.
    seconds
        Roughly how long it takes.
    video_bytes
        How much video it decodes. A decoder may crash or hang on a bad file.
    """

    name: str
    source: str
    function: Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    seconds: float = 5.0
    video_bytes: int = 0


def report_progress(fraction: float) -> None:
    """Report how much of the current job is done, from 0 to 1. Outside a job it does nothing."""
    _send.get()("progress", fraction)


def begin_reading(size: int) -> None:
    """Have the job killed if it reports no progress for very long, until `end_reading`.

    Only reading has a timeout. A decoder may hang on a bad file, whereas computing always ends.
    """
    try:
        timeout_s = float(os.environ.get("UNDULA_PATIENCE_S") or "nan")
    except ValueError:
        raise UndulaError("UNDULA_PATIENCE_S is not a number. Give it in seconds") from None
    if not timeout_s > 0:
        timeout_s = _TIMEOUT_S + size / _SLOWEST_BYTES_PER_S
    _send.get()("timeout", timeout_s)


def end_reading() -> None:
    """Let the job take as long as it needs from here on."""
    _send.get()("timeout", None)


def perform(job: Job, send: Send) -> Any:
    """Run a job in this process. Return its value, or an `InputError` if it failed."""
    last_progress_s = 0.0

    def send_throttled(kind: MessageKind, value: Any) -> None:
        nonlocal last_progress_s
        if kind == "progress":
            if time.monotonic() - last_progress_s < _PROGRESS_INTERVAL_S:
                return
            last_progress_s = time.monotonic()
        send(kind, value)

    token = _send.set(send_throttled)
    try:
        with when_compiling(lambda: send("compiling", None)):
            return job.function(**job.arguments)
    except Exception as error:
        return as_input_error(error, job.source)
    finally:
        end_reading()
        _send.reset(token)


def as_input_error(error: Exception, source: str) -> InputError:
    """Return any error as that of one input."""
    if isinstance(error, InputError):
        # A new one, since the traceback would keep the job's arrays in memory.
        return InputError(error.source, error.cause, error.remedy)
    if isinstance(error, UndulaError):
        cause, _, remedy = error.message.removesuffix(".").partition(". ")
        return InputError(source, cause, remedy or "Fix that, and run again")
    if isinstance(error, MemoryError):
        return InputError(source, "memory ran out", "Run again with fewer --jobs")
    if isinstance(error, OSError):
        cause = f"it cannot be used ({error.strerror or error})"
        return InputError(error.filename or source, cause, "Check the file and its disk")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"Undula failed on it with {error!r} in {frame.name}, line {frame.lineno}"
    return InputError(source, cause, "This is a fault in Undula; please report it")
