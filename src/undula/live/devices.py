"""What the loop needs from a camera, a stage, a light and a clock."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from undula.model.errors import UndulaError

CAMERA_PATIENCE_S = 2.0
"""A camera that gives no picture for this long is lost."""


class RigError(UndulaError):
    """A device has failed, or the rig must not go on."""


@dataclass(frozen=True, slots=True)
class Exposure:
    """One picture from a camera.

    Attributes
    ----------
    image
        ``[row, column]``, uint8 or uint16, which the camera will not write to again.
    time_s
        When it was taken, by `Clock.now`.
    dropped
        How many frames were lost just before it.
    """

    image: np.ndarray
    time_s: float
    dropped: int = 0


class Device(Protocol):
    """Something that is opened for one run."""

    def open(self) -> None:
        """Connect."""

    def close(self) -> None:
        """Disconnect. It is called after `open` has failed too."""


class Camera(Device, Protocol):
    """A camera, which streams from the moment that it is opened."""

    def read(self, timeout_s: float) -> Exposure | None:
        """Return the oldest picture that was not yet read; None if none comes in time."""

    def skip(self) -> None:
        """Forget the pictures that are waiting."""


class Stage(Device, Protocol):
    """An XY stage, in its own micrometres. Calls come one at a time, and may take a moment.

    Attributes
    ----------
    poll_s
        The least time between two calls of `busy`.
    """

    poll_s: float

    def position(self) -> tuple[float, float]:
        """Return where it is. It is asked only at rest."""

    def start_move(self, x_um: float, y_um: float) -> None:
        """Set off for a position, and return at once. It is asked only at rest."""

    def busy(self) -> bool:
        """Say whether the move is still under way."""

    def stop(self) -> None:
        """Stop now, whether or not it is moving."""


class Light(Device, Protocol):
    """A light for stimuli."""

    def switch(self, on: bool) -> None:
        """Turn it on or off."""


class Clock:
    """The computer's time."""

    is_real = True

    def now(self) -> float:
        """Return seconds since some fixed moment."""
        return time.perf_counter()

    def wait_until(self, time_s: float) -> None:
        """Return at that time, or at once if it has passed."""
        time.sleep(max(time_s - self.now(), 0))

    def worker(self) -> Executor:
        """Return what does a device's calls, in order, while the loop goes on."""
        return ThreadPoolExecutor(1)


class SimulatedClock(Clock):
    """Time that passes only by waiting, and then at once. Everything else takes none."""

    is_real = False

    def __init__(self) -> None:
        self._time_s = 0.0

    def now(self) -> float:
        return self._time_s

    def wait_until(self, time_s: float) -> None:
        self._time_s = max(self._time_s, time_s)

    def worker(self) -> Executor:
        return _AtOnce()


class _AtOnce(Executor):
    def submit(self, function: Callable, /, *arguments: Any, **options: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


def next_picture(camera: Camera) -> Exposure:
    """Return the camera's next picture, or give it up as lost."""
    if (exposure := camera.read(CAMERA_PATIENCE_S)) is None:
        raise RigError(
            f"The camera has given no picture for {CAMERA_PATIENCE_S:g} s. Check its cable and "
            "power, and that no other program is using it."
        )
    return exposure
