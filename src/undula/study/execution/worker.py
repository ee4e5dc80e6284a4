"""A worker process: it reads jobs and writes news, one line of JSON each."""

import gc
import json
import os
import signal
import sys
from dataclasses import asdict
from typing import Any, NoReturn

from undula.study.execution.jobs import Job, perform
from undula.study.execution.process import end_with_parent, tune_process


def serve() -> None:
    """Do jobs until standard input closes."""
    tune_process()
    end_with_parent(os.getppid())
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends its workers
    # Libraries may print, so news gets a private copy of standard output.
    with os.fdopen(os.dup(1), "wb") as news, os.fdopen(0, "rb", closefd=False) as jobs:
        os.dup2(2, 1)

        def send(kind: str, value: Any) -> None:
            try:
                news.write(json.dumps([kind, value]).encode() + b"\n")
                news.flush()
            except OSError:  # the run that started this worker is gone
                os._exit(1)

        for count, line in enumerate(jobs):
            if count:  # the last job's arrays may hang in cycles, and all else is there to stay
                gc.collect()
                gc.freeze()
            send("outcome", asdict(perform(Job(**json.loads(line)), send)))


def serve_as_copy(jobs: int, news: int) -> NoReturn:
    """Serve in a process that has just been forked, through these two pipes."""
    try:
        # Collecting the parent's objects would copy their pages, and close its files' numbers.
        gc.freeze()
        os.dup2(jobs, 0)
        os.dup2(news, 1)
        # Among those files are its locks, which must not outlive it.
        os.closerange(3, 1 + max(map(int, os.listdir("/proc/self/fd"))))  # noqa: PTH208
        serve()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


if __name__ == "__main__":
    serve()
