"""What the loop needs from a camera, a stage, a light and a clock."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from undula.model.errors import UndulaError

CAMERA_TIMEOUT_S = 2.0
"""A camera that gives no image for this long has failed."""


class RigError(UndulaError):
    """A device has failed, or it is not safe to continue."""


@dataclass(frozen=True, slots=True)
class Exposure:
    """One image from a camera.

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
        """Return the oldest image that was not yet read; None if none comes in time."""

    def skip(self) -> None:
        """Discard the images that are waiting."""


class Stage(Device, Protocol):
    """An XY stage, in its own micrometres. Calls come one at a time, and may take a moment.

    Attributes
    ----------
    poll_s
        The shortest time between two calls of `busy`.
    """

    poll_s: float

    def position(self) -> tuple[float, float]:
        """Return its position. It is called only at rest."""

    def start_move(self, x_um: float, y_um: float) -> None:
        """Start a move, and return at once. It is called only at rest."""

    def busy(self) -> bool:
        """Return whether the move is still under way."""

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
        """Return an executor that makes a device's calls in order, in the background."""
        return ThreadPoolExecutor(1)


class SimulatedClock(Clock):
    """A clock that advances only in `wait_until`, which returns at once."""

    is_real = False

    def __init__(self) -> None:
        self._time_s = 0.0

    def now(self) -> float:
        return self._time_s

    def wait_until(self, time_s: float) -> None:
        self._time_s = max(self._time_s, time_s)

    def worker(self) -> Executor:
        return _ImmediateExecutor()


class _ImmediateExecutor(Executor):
    def submit(self, function: Callable, /, *arguments: Any, **options: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


def import_extra(name: str) -> ModuleType:
    """Import a library of the ``live`` extra, which only some drivers need."""
    try:
        return import_module(name)
    except ImportError:
        raise RigError(
            f'This rig needs {name}. In Undula’s folder, run: pip install ".[live]"'
        ) from None


def next_exposure(camera: Camera) -> Exposure:
    """Return the camera's next image, or raise an error after the timeout."""
    if (exposure := camera.read(CAMERA_TIMEOUT_S)) is None:
        raise RigError(
            f"The camera has given no image for {CAMERA_TIMEOUT_S:g} s. Check its cable and "
            "power, and that no other program is using it."
        )
    return exposure
