"""USB cameras, through OpenCV."""

import math
import sys
import time
from collections import deque
from dataclasses import dataclass
from threading import Condition, Thread
from typing import Literal

import cv2

from undula.live.devices import CAMERA_TIMEOUT_S, Exposure, RigError
from undula.model.errors import UndulaError

_BUFFER_FRAMES = 32
_FPS_TOLERANCE = 0.1
_BACKENDS = {
    "any": cv2.CAP_ANY,
    "avfoundation": cv2.CAP_AVFOUNDATION,
    "dshow": cv2.CAP_DSHOW,
    "msmf": cv2.CAP_MSMF,
    "v4l2": cv2.CAP_V4L2,
}


@dataclass(kw_only=True, eq=False)
class OpenCVCamera:
    """A thread reads each image as it comes, so that its time is that of its arrival.

    Parameters
    ----------
    device
        The camera's number, from 0, or its path.
    fourcc
        The format on the cable. Many cameras reach their full rate only with ``MJPG``.
    exposure
        In the unit of the camera's driver. It turns automatic exposure off.
    backend
        The system's interface to cameras. By default OpenCV chooses, but on Windows `fourcc`
        selects DirectShow, because Media Foundation does not take it.
    """

    device: int | str = 0
    size_px: tuple[int, int] | None = None
    fps: float | None = None
    fourcc: str | None = None
    exposure: float | None = None
    backend: Literal["any", "avfoundation", "dshow", "msmf", "v4l2"] | None = None

    def __post_init__(self) -> None:
        if self.fourcc is not None and len(self.fourcc) != 4:
            raise UndulaError(f"fourcc is {self.fourcc!r}; give four letters, such as MJPG.")
        self._reader: Thread | None = None

    def open(self) -> None:
        needs_dshow = sys.platform == "win32" and self.fourcc and isinstance(self.device, int)
        backend = self.backend or ("dshow" if needs_dshow else "any")
        capture = cv2.VideoCapture(self.device, _BACKENDS[backend])
        try:
            if capture.isOpened():
                self._set_format(capture)
                self._set_exposure(capture)
            self._check_first_image(capture)
        except RigError:
            capture.release()
            raise
        self._waiting: deque[tuple[int, Exposure]] = deque(maxlen=_BUFFER_FRAMES)
        self._new_image, self._running = Condition(), True
        self._last: int | None = None
        self._reader = Thread(target=self._capture_images, args=(capture,), daemon=True)
        self._reader.start()

    def _set_format(self, capture: cv2.VideoCapture) -> None:
        width, height = self.size_px or (None, None)
        code = None if self.fourcc is None else cv2.VideoWriter.fourcc(*self.fourcc)
        fourcc = [("fourcc", cv2.CAP_PROP_FOURCC, code)]
        size = [
            ("size_px", cv2.CAP_PROP_FRAME_WIDTH, width),
            ("size_px", cv2.CAP_PROP_FRAME_HEIGHT, height),
        ]
        fps = [("fps", cv2.CAP_PROP_FPS, self.fps)]
        backend = capture.getBackendName()
        # DirectShow forgets the format whenever the size or the rate is set.
        settings = fps + size + fourcc if backend == "DSHOW" else fourcc + size + fps
        for name, setting, value in settings:
            is_refused = value is not None and not capture.set(setting, float(value))
            if is_refused and name != "size_px":  # the first image shows the size
                raise RigError(
                    f"Camera {self.device!r} does not take {name} = {getattr(self, name)!r} "
                    f"through {backend}. Give a value that it has, leave {name} out, or choose "
                    "another backend."
                )

    def _set_exposure(self, capture: cv2.VideoCapture) -> None:
        if self.exposure is None:
            return
        # Video4Linux numbers its modes, and 1 is the manual one. To the others, 1 means "on".
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, float(capture.getBackendName() == "V4L2"))
        if not capture.set(cv2.CAP_PROP_EXPOSURE, self.exposure):
            raise RigError(
                f"Camera {self.device!r} does not take the exposure {self.exposure:g}. Give "
                "one in its range, or leave it out and set it with the camera's own program."
            )

    def _check_first_image(self, capture: cv2.VideoCapture) -> None:
        works, image = capture.read()
        if not works:
            raise RigError(
                f"Camera {self.device!r} gives no image. Check its number and its cable, "
                "and that no other program is using it."
            )
        if self.size_px not in (None, image.shape[1::-1]):
            raise RigError(
                f"Camera {self.device!r} gives {image.shape[1]} × {image.shape[0]} pixels, not "
                "size_px. Give a size that it has."
            )
        # A driver may accept any rate and use its nearest one. Some report no rate.
        fps = capture.get(cv2.CAP_PROP_FPS)
        if self.fps and fps > 0 and not math.isclose(fps, self.fps, rel_tol=_FPS_TOLERANCE):
            raise RigError(
                f"Camera {self.device!r} gives {fps:g} frames a second, not fps = {self.fps:g}. "
                'Give a rate that it has at this size, or try fourcc = "MJPG".'
            )

    def _capture_images(self, capture: cv2.VideoCapture) -> None:
        number = 0
        try:
            while self._running and capture.grab():
                time_s, number = time.perf_counter(), number + 1
                works, image = capture.retrieve()
                if works:
                    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
                    with self._new_image:
                        self._waiting.append((number, Exposure(grey, time_s)))
                        self._new_image.notify()
        finally:
            capture.release()

    def read(self, timeout_s: float) -> Exposure | None:
        with self._new_image:
            if not self._new_image.wait_for(lambda: self._waiting, timeout_s):
                return None
            number, exposure = self._waiting.popleft()
        dropped, self._last = 0 if self._last is None else number - self._last - 1, number
        return Exposure(exposure.image, exposure.time_s, dropped)

    def skip(self) -> None:
        with self._new_image:
            self._waiting.clear()
        self._last = None

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            self._running = False
            reader.join(CAMERA_TIMEOUT_S)
