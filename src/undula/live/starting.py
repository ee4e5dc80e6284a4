"""Before the loop: have the kernels ready, learn how the worms look, and choose one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from undula.live.carriage import Carriage
from undula.live.devices import RigError, next_picture
from undula.live.gauge import amplitude_of
from undula.live.request import Request
from undula.live.rig import Rig
from undula.posture.kernel import when_compiling
from undula.study.progress import Progress
from undula.tracking.follower.following import Follower, optics_of, rehearse

if TYPE_CHECKING:
    from undula.tracking.follower.paper import PaperFollower

_SAMPLE_S, _SAMPLES = 0.6, 3


@dataclass(frozen=True, eq=False)
class Start:
    """The chosen worm, the picture in which it was chosen, and the camera's rate."""

    follower: Follower | PaperFollower
    image: np.ndarray
    fps: float


def warm_up(progress: Progress) -> None:
    """Measure a drawn worm, to load the kernels of the loop, for which no real one would wait."""
    along = np.linspace(0, 1, 30)
    points = np.column_stack([18 + 60 * along, 48 + 6 * np.sin(9 * along)]).astype(np.int32)
    with when_compiling(progress.compiling):
        for depth in (np.uint8, np.uint16):
            image = cv2.polylines(np.full((96, 96), 200, depth), [points], False, 80, 4)
            amplitude_of(rehearse(image, length_px=75.0, width_px=5.0))


def find_worm(
    rig: Rig,
    carriage: Carriage,
    asked: Request,
    *,
    on_picture: Callable[[np.ndarray], None],
    on_waiting: Callable[[], None],
) -> Start:
    """Watch the camera until a whole worm lies plainly in view. The stage is left to the user."""
    assert rig.calibration is not None
    if asked.method == "paper":  # SciPy loads slowly, and no worm waits for that.
        from undula.tracking.follower.paper import PaperFollower
    camera, end_s = rig.camera, rig.clock.now() + asked.wait_s
    while True:
        camera.skip()
        first = last = next_picture(camera)
        images, frames = [first.image], 0
        while len(images) < _SAMPLES:
            last = next_picture(camera)
            frames += 1 + last.dropped
            on_picture(last.image)
            if last.time_s - first.time_s >= _SAMPLE_S * len(images) / (_SAMPLES - 1):
                images.append(last.image)
        fps = frames / (last.time_s - first.time_s)
        if optics := optics_of(images, asked.overrides):
            carriage.locate()
            camera.skip()
            last, origin = next_picture(camera), rig.calibration.origin(carriage.position)
            if follower := Follower.nearest_to_centre(optics, last.image, origin, last.time_s):
                chosen = PaperFollower(follower) if asked.method == "paper" else follower
                return Start(chosen, last.image, round(fps, 3 - math.floor(math.log10(fps))))
        if rig.clock.now() > end_s:
            raise RigError(
                f"No whole worm came into view in {asked.wait_s:g} s. Bring one into the picture "
                "and into focus, with at least its own length of room. If one is there, give "
                "--worm-length-px and --polarity."
            )
        on_waiting()
