"""A rig: its devices and its calibration."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from undula.live.controllers import LightController, StageController
from undula.live.devices import Camera, Clock, Light, Stage
from undula.live.geometry import Geometry, Limits
from undula.live.servo import Control


@dataclass(frozen=True, kw_only=True)
class Rig:
    """A camera above a stage. `read_rig` makes one from a file.

    Parameters
    ----------
    camera, stage, light
        Drivers from `undula.live.drivers`, or any objects with the same methods.
    calibration
        None until `calibrate` has found it.
    path
        The rig's file, beside which a calibration is saved.
    """

    camera: Camera
    stage: Stage
    limits: Limits
    light: Light | None = None
    calibration: Geometry | None = None
    control: Control = field(default_factory=Control)
    clock: Clock = field(default_factory=Clock)
    path: Path | None = None

    @contextmanager
    def opened(
        self, schedule: Sequence[tuple[float, float]] = ()
    ) -> Iterator[tuple[StageController, LightController | None]]:
        """Connect the devices. However the block ends, the stage stops, and the light goes off."""
        with ExitStack() as stack:
            for device in filter(None, (self.stage, self.light, self.camera)):
                stack.callback(device.close)
                device.open()
            light = None
            if self.light is not None:
                light = stack.enter_context(
                    closing(LightController(self.light, schedule, self.clock))
                )
            with closing(StageController(self.stage, self.limits, self.clock)) as stage:
                yield stage, light
