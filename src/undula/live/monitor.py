"""A page that shows the run. The loop hands over its latest result, and never waits for it."""

import base64
import math
from collections import deque
from pathlib import Path
from threading import Event
from typing import Any

import cv2
import numpy as np

from undula.io.local_server import LocalServer, Request, static_routes
from undula.live.loop import FrameResult, Loop
from undula.model.frames import Frame
from undula.model.track import FLAG_MEANINGS
from undula.tracking.snapshots import take_snapshot

_MAX_SIDE_PX = 960
_HISTORY_STEP_S, _HISTORY_LENGTH = 0.2, 3000


class Monitor:
    """Serves the image, the midline, the last ten minutes of the path, and the speed."""

    def __init__(self, name: str, duration_s: float, stopping: Event, *, port: int) -> None:
        self._metadata = {"name": name, "duration_s": duration_s}
        self._image: np.ndarray | None = None
        self._latest: tuple[FrameResult, Loop] | None = None
        self._history: deque[tuple[float, float, float, float]] = deque(maxlen=_HISTORY_LENGTH)
        self._next_s = 0.0
        routes = static_routes(Path(__file__).with_name("page"))
        routes |= {"GET /state": self._state, "POST /stop": lambda _: stopping.set()}
        self.server = LocalServer(routes, port=port)

    def show_image(self, image: np.ndarray) -> None:
        """Show an image from before the run."""
        self._image = image

    def show_result(self, result: FrameResult, loop: Loop) -> None:
        """Show a frame's results."""
        self._latest = result, loop
        if result.time_s >= self._next_s:
            self._next_s = result.time_s + _HISTORY_STEP_S
            centre = math.nan if result.observation.centre is None else result.observation.centre
            x, y = np.add(result.origin_um, loop.um_per_px * centre)
            self._history.append((result.time_s, float(x), float(y), result.measures[0]))

    def _state(self, _: Request) -> dict[str, Any]:
        state, image = dict(self._metadata), self._image
        if self._latest is not None:
            result, loop = self._latest
            image, observation = result.image, result.observation
            words = [words for flag, words in FLAG_MEANINGS.items() if flag in observation.flags]
            state |= {
                "time_s": result.time_s,
                "status": "searching for the worm" if loop.servo.searching else ", ".join(words),
                "centre": observation.centre,
                "midline": observation.midline,
                "half_region": loop.servo.half_region,
                "um_per_px": loop.um_per_px,
                "light": result.light,
                "dropped": loop.dropped,
                "moves": loop.servo.moves,
                "latency_ms": result.timings_ms[1],
                "means": loop.features.means,
                "history": list(self._history.copy()),
            }
        if image is not None:
            scale = min(_MAX_SIDE_PX / max(image.shape), 1)
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            jpeg = base64.b64encode(take_snapshot(Frame(0, 0, small)).jpeg).decode()
            state |= {"size": image.shape[::-1], "image": f"data:image/jpeg;base64,{jpeg}"}
        return state
