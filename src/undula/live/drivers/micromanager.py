"""Any camera, XY stage or shutter that Micro-Manager drives, through pymmcore-plus."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from undula.live.devices import Exposure, RigError, import_extra
from undula.model.checks import require_within

_POLL_S = 0.0005
# A camera's clock may run this much slower than the computer's.
_DRIFT = 2e-4


class MicroManager:
    """One core for all the devices of a rig.

    Parameters
    ----------
    config
        A hardware configuration, or ``demo`` for the demonstration devices.
    core
        In place of that: a core whose devices are loaded already, and stay so.
    """

    def __init__(self, config: str | Path | None = None, *, core: Any = None) -> None:
        self._config, self.core, self._users = config, core, 0

    def acquire(self) -> None:
        """Load the configuration, unless another device has."""
        self._users += 1
        if self._config is not None and self.core is None:
            self.core = import_extra("pymmcore_plus").CMMCorePlus()
            arguments = [] if self._config == "demo" else [str(self._config)]
            self.core.loadSystemConfiguration(*arguments)

    def release(self) -> None:
        """Release the hardware, once no device needs it."""
        self._users -= 1
        if not self._users and self._config is not None and self.core is not None:
            core, self.core = self.core, None
            core.unloadAllDevices()


@dataclass(kw_only=True, eq=False)
class _Device:
    manager: MicroManager
    label: str = ""

    kind: ClassVar[str]
    _acquired = False

    @contextmanager
    def _core(self) -> Iterator[Any]:
        try:
            yield self.manager.core
        except (RuntimeError, OSError, ValueError) as error:
            raise RigError(
                f"Micro-Manager failed on its {self.kind} device: {str(error).rstrip('. ')}. Check "
                "that the configuration works in Micro-Manager itself, and then close that."
            ) from None

    def open(self) -> None:
        self._acquired = True
        with self._core():
            self.manager.acquire()
        with self._core() as core:
            self._label = self.label or getattr(core, f"get{self.kind}Device")()
            if self._label not in (known := core.getLoadedDevices()):
                raise RigError(
                    f"Micro-Manager has no {self.kind} device {self._label!r}. Give its label, "
                    f"one of {', '.join(known)}."
                )

    def close(self) -> None:
        if self._acquired:
            self._acquired = False
            with self._core():
                self.manager.release()


@dataclass(kw_only=True, eq=False)
class MicroManagerCamera(_Device):
    """The configuration's camera, or the one with this `label`, at its own fastest rate."""

    exposure_ms: float | None = None

    kind = "Camera"
    _streaming = False

    def __post_init__(self) -> None:
        if self.exposure_ms is not None:
            require_within("exposure_ms", self.exposure_ms, 0.001, 1000)

    def open(self) -> None:
        super().open()
        self._offset_s, self._elapsed_s = math.inf, 0.0
        self._number: int | None = None
        with self._core() as core:
            core.setCameraDevice(self._label)
            if self.exposure_ms is not None:
                core.setExposure(self.exposure_ms)
            core.startContinuousSequenceAcquisition(0)
        self._streaming = True

    def read(self, timeout_s: float) -> Exposure | None:
        end_s = time.perf_counter() + timeout_s
        with self._core() as core:
            while not core.getRemainingImageCount():
                if time.perf_counter() > end_s:
                    return None
                time.sleep(_POLL_S)
            image, metadata = core.popNextImageAndMD()
        time_s = time.perf_counter()
        if "ElapsedTime-ms" in metadata:
            # The image with the shortest delay gives the offset between the two clocks.
            elapsed_s = float(metadata["ElapsedTime-ms"]) / 1000
            drifted_s = self._offset_s + _DRIFT * (elapsed_s - self._elapsed_s)
            has_advanced = elapsed_s > self._elapsed_s
            self._offset_s = min(drifted_s if has_advanced else math.inf, time_s - elapsed_s)
            self._elapsed_s, time_s = elapsed_s, elapsed_s + self._offset_s
        last, self._number = self._number, int(metadata.get("ImageNumber", 0))
        if image.dtype not in (np.uint8, np.uint16):
            raise RigError(f"The camera gives {image.dtype} pixels. Set it to 8 or 16 bits.")
        # A copy, since a core may hand out a view of its buffer.
        grey = cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image.copy()
        return Exposure(grey, time_s, 0 if last is None else max(self._number - last - 1, 0))

    def skip(self) -> None:
        with self._core() as core:
            # Clearing the buffer would also take the slot that a camera is filling.
            for _ in range(core.getRemainingImageCount()):
                core.popNextImage()
        self._number = None

    def close(self) -> None:
        try:
            if self._streaming:
                self._streaming = False
                with self._core() as core:
                    core.stopSequenceAcquisition()
        finally:
            super().close()


@dataclass(kw_only=True, eq=False)
class MicroManagerStage(_Device):
    """The configuration's XY stage, or the one with this `label`."""

    kind = "XYStage"
    poll_s = 0.01

    def position(self) -> tuple[float, float]:
        with self._core() as core:
            x, y = core.getXYPosition(self._label)
        return x, y

    def start_move(self, x_um: float, y_um: float) -> None:
        with self._core() as core:
            core.setXYPosition(self._label, x_um, y_um)

    def busy(self) -> bool:
        with self._core() as core:
            return core.deviceBusy(self._label)

    def stop(self) -> None:
        with self._core() as core:
            core.stop(self._label)


@dataclass(kw_only=True, eq=False)
class MicroManagerShutter(_Device):
    """The configuration's shutter, or the one with this `label`, as the light for stimuli."""

    kind = "Shutter"

    def open(self) -> None:
        super().open()
        with self._core() as core:
            if self._label == core.getShutterDevice():  # or the camera would open it
                core.setAutoShutter(False)

    def switch(self, on: bool) -> None:
        with self._core() as core:
            core.setShutterOpen(self._label, on)
