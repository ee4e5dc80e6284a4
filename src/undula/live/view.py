"""A page that shows the run. The loop only leaves its latest result here, and never waits."""

import base64
import math
from collections import deque
from pathlib import Path
from threading import Event
from typing import Any

import cv2
import numpy as np

from undula.io.local_server import LocalServer, Request, static_routes
from undula.live.loop import Loop, Result
from undula.model.frames import Frame
from undula.model.track import FLAG_MEANINGS
from undula.tracking.snapshots import take_snapshot

_WIDEST = 960
_STEP_S, _KEPT = 0.2, 3000


class View:
    """Serves the picture, the midline, the last ten minutes of the path, and the speed."""

    def __init__(self, name: str, duration_s: float, stopping: Event, *, port: int) -> None:
        self._about = {"name": name, "duration_s": duration_s}
        self._image: np.ndarray | None = None
        self._latest: tuple[Result, Loop] | None = None
        self._history: deque[tuple[float, float, float, float]] = deque(maxlen=_KEPT)
        self._next_s = 0.0
        routes = static_routes(Path(__file__).with_name("page"))
        routes |= {"GET /state": self._state, "POST /stop": lambda _: stopping.set()}
        self.server = LocalServer(routes, port=port)

    def preview(self, image: np.ndarray) -> None:
        """Take a picture from before the run."""
        self._image = image

    def show(self, result: Result, loop: Loop) -> None:
        """Take a frame's results."""
        self._latest = result, loop
        if result.time_s >= self._next_s:
            self._next_s = result.time_s + _STEP_S
            centre = math.nan if result.sighting.centre is None else result.sighting.centre
            x, y = np.add(result.origin_um, loop.um_per_px * centre)
            self._history.append((result.time_s, float(x), float(y), result.measures[0]))

    def _state(self, _: Request) -> dict[str, Any]:
        state, image = dict(self._about), self._image
        if self._latest is not None:
            result, loop = self._latest
            image, sighting = result.image, result.sighting
            words = [words for flag, words in FLAG_MEANINGS.items() if flag in sighting.flags]
            state |= {
                "time_s": result.time_s,
                "status": "searching for the worm" if loop.servo.searching else ", ".join(words),
                "centre": sighting.centre,
                "midline": sighting.midline,
                "half_region": loop.servo.half_region,
                "um_per_px": loop.um_per_px,
                "light": result.light,
                "dropped": loop.dropped,
                "moves": loop.servo.moves,
                "latency_ms": result.timings_ms[1],
                "means": loop.gauge.means,
                "history": list(self._history.copy()),
            }
        if image is not None:
            scale = min(_WIDEST / max(image.shape), 1)
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            jpeg = base64.b64encode(take_snapshot(Frame(0, 0, small)).jpeg).decode()
            state |= {"size": image.shape[::-1], "picture": f"data:image/jpeg;base64,{jpeg}"}
        return state
