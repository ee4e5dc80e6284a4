"""How a command reports to the app that started it, on standard error.

Besides its usual lines, it writes its progress as JSON after `PROGRESS_MARK`. No message can
imitate that, since the command line prints no control characters in messages.
"""

import json
import os
import sys
import time
from contextlib import suppress
from threading import Thread

VARIABLE = "UNDULA_WATCHED"
"""The environment variable that the app sets for its commands."""
PROGRESS_MARK = "\x1e"
HEARTBEAT = "\0"

_HEARTBEAT_S = 0.3


def is_watched() -> bool:
    """Return whether the app started this process."""
    return VARIABLE in os.environ


def send_progress(activity: str, fraction: float | None, status: str) -> None:
    """Tell the app what is being done, and how far it is."""
    progress = {"activity": activity, "fraction": fraction, "status": status}
    print(PROGRESS_MARK + json.dumps(progress), file=sys.stderr, flush=True)


def exit_with_watcher() -> None:
    """End this process soon after the app ends, however it does, so that no work goes on unseen."""

    def write_until_unread() -> None:
        with suppress(OSError):
            while os.write(sys.stderr.fileno(), HEARTBEAT.encode()):
                time.sleep(_HEARTBEAT_S)
        os._exit(1)

    Thread(target=write_until_unread, daemon=True).start()
