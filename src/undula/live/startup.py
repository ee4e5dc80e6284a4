"""Before the loop starts: load the kernels, estimate the detection parameters, choose a worm."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from undula.live.controllers import StageController
from undula.live.devices import RigError, next_exposure
from undula.live.online_features import amplitude_of
from undula.live.options import FollowOptions
from undula.live.rig import Rig
from undula.posture.kernel import when_compiling
from undula.study.progress import Progress
from undula.tracking.follower.following import Follower, calibrate_live, rehearse
from undula.tracking.follower.paper import PaperFollower

_SAMPLE_S, _SAMPLES = 0.6, 3


@dataclass(frozen=True, eq=False)
class Start:
    """The chosen worm, the image in which it was chosen, and the camera's rate."""

    follower: Follower | PaperFollower
    image: np.ndarray
    fps: float


def load_kernels(progress: Progress) -> None:
    """Measure a synthetic worm, so that loading the kernels does not delay the first frames."""
    along = np.linspace(0, 1, 30)
    points = np.column_stack([18 + 60 * along, 48 + 6 * np.sin(9 * along)]).astype(np.int32)
    with when_compiling(progress.compiling):
        for depth in (np.uint8, np.uint16):
            image = cv2.polylines(np.full((96, 96), 200, depth), [points], False, 80, 4)
            amplitude_of(rehearse(image, length_px=75.0, width_px=5.0))


def find_worm(
    rig: Rig,
    stage: StageController,
    options: FollowOptions,
    *,
    on_image: Callable[[np.ndarray], None],
    on_waiting: Callable[[], None],
) -> Start:
    """Wait until a whole, uncoiled worm is in view. Meanwhile the user may move the stage."""
    assert rig.calibration is not None
    camera, end_s = rig.camera, rig.clock.now() + options.wait_s
    while True:
        camera.skip()
        first = last = next_exposure(camera)
        images, frames = [first.image], 0
        while len(images) < _SAMPLES:
            last = next_exposure(camera)
            frames += 1 + last.dropped
            on_image(last.image)
            if last.time_s - first.time_s >= _SAMPLE_S * len(images) / (_SAMPLES - 1):
                images.append(last.image)
        fps = frames / (last.time_s - first.time_s)
        if params := calibrate_live(images, options.overrides):
            stage.locate()
            camera.skip()
            last, origin = next_exposure(camera), rig.calibration.origin(stage.position)
            if follower := Follower.nearest_to_centre(params, last.image, origin, last.time_s):
                chosen = PaperFollower(follower) if options.method == "paper" else follower
                return Start(chosen, last.image, round(fps, 3 - math.floor(math.log10(fps))))
        if rig.clock.now() > end_s:
            raise RigError(
                f"No whole worm came into view in {options.wait_s:g} s. Bring one into the image "
                "and into focus, with at least its own length of room. If one is there, give "
                "--worm-length-px and --polarity."
            )
        on_waiting()
