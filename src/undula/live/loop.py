"""The control loop, which turns each image into features and a command for the stage."""

import math
import time
from dataclasses import dataclass

import numpy as np

from undula.live.controllers import LightController, StageController
from undula.live.devices import Exposure, RigError
from undula.live.online_features import OnlineFeatures
from undula.live.rig import Rig
from undula.live.servo import Servo
from undula.live.startup import Start
from undula.tracking.follower.following import Observation
from undula.tracking.follower.paper import PaperFollower

_NO_POSITION = (math.nan, math.nan)


@dataclass(frozen=True, slots=True)
class FrameResult:
    """The measurements of one frame. `origin_um` and `stage_um` are NaN during a move."""

    image: np.ndarray
    time_s: float
    observation: Observation
    origin_um: tuple[float, float] | np.ndarray
    stage_um: tuple[float, float] | np.ndarray
    measures: tuple[float, float, float, float]
    timings_ms: tuple[float, float, float]
    dropped: int
    light: bool


class Loop:
    """Follows one worm. Its memory use is constant.

    Attributes
    ----------
    frames, dropped, found_again
        The numbers of frames processed, of frames dropped, and of successful searches.
    """

    def __init__(
        self, rig: Rig, stage: StageController, light: LightController | None, start: Start
    ) -> None:
        assert rig.calibration is not None
        follower, shape = start.follower, start.image.shape
        self._clock, self._stage, self._light = rig.clock, stage, light
        self.follower, self._shape, self.um_per_px = follower, shape, rig.calibration.um_per_px
        self.servo = Servo(
            stage, rig.calibration, rig.control, shape=shape, worm_length_px=follower.length
        )
        as_paper = isinstance(follower, PaperFollower)
        self.features = OnlineFeatures(self.um_per_px, start.fps, as_paper=as_paper)
        self.frames = self.dropped = self.found_again = 0
        self._start_s = self._time_s = self._saturated_s = -math.inf

    def step(self, exposure: Exposure) -> FrameResult:
        """Measure an image, and move the stage or switch the light if that is due."""
        began, began_cpu = time.perf_counter(), time.thread_time()
        image, taken_s, now_s = exposure.image, exposure.time_s, self._clock.now()
        if image.shape != self._shape:
            raise RigError("The camera's images have changed their size.")
        if not self.frames:
            self._start_s = taken_s
        # Frames that arrive in a burst may carry one timestamp.
        self._time_s = time_s = max(taken_s - self._start_s, self._time_s + 1e-4)
        lit = self._light is not None and self._light.on
        if self._light is not None:
            self._light.update(now_s - self._start_s)
        servo, follower = self.servo, self.follower
        resting = servo.at_rest(taken_s)
        if resting:
            stage_um, absent_s = self._stage.position, taken_s - follower.seen_s
            observation = follower.step(image, servo.origin, taken_s)
        else:
            observation = follower.locate_while_moving(image, servo.origin, servo.destination)
        measures = self.features.measure(observation, servo.origin, time_s)
        if not resting:
            servo.check(observation.centre, taken_s)
        elif observation.centre is not None:
            self.found_again += servo.searching
            servo.steer(observation.centre, taken_s, self.features.speed_px_s)
        elif servo.unchecked:  # The worm is not where the move should have taken it.
            servo.check(
                follower.locate_while_moving(image, servo.departure, servo.origin).centre, taken_s
            )
        elif lit:  # The light may saturate the camera, so wait until it is off.
            self._saturated_s = taken_s
        else:
            servo.search(follower.centre, min(absent_s, taken_s - self._saturated_s))
        dropped = exposure.dropped if self.frames else 0
        self.frames, self.dropped = self.frames + 1, self.dropped + dropped
        latency_s, cpu_s = time.perf_counter() - began, time.thread_time() - began_cpu
        return FrameResult(
            image,
            time_s,
            observation,
            servo.origin * self.um_per_px if resting else _NO_POSITION,
            stage_um if resting else _NO_POSITION,
            measures,
            (1000 * (now_s - taken_s), 1000 * latency_s, 1000 * cpu_s),
            dropped,
            lit,
        )
