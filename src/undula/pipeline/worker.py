"""A worker process: it reads jobs and writes news, one line of JSON each."""

import json
import os
import signal
import sys
from dataclasses import asdict
from typing import Any

from undula.pipeline.jobs import Job, perform
from undula.pipeline.process import tune_process


def serve() -> None:
    """Do jobs until standard input closes."""
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends its workers
    # Libraries may print, so news gets a private copy of standard output.
    with os.fdopen(os.dup(1), "wb", buffering=0) as news:
        os.dup2(2, 1)

        def send(kind: str, value: Any) -> None:
            try:
                news.write(json.dumps([kind, value]).encode() + b"\n")
            except OSError:
                sys.exit("The run that started this worker is gone.")

        for line in sys.stdin.buffer:
            send("outcome", asdict(perform(Job(**json.loads(line)), send)))


if __name__ == "__main__":
    serve()
