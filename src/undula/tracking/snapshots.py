"""A few frames kept as JPEG, so that a report needs no video."""

import cv2
import numpy as np

from undula.model.frames import Frame
from undula.model.tracking import Snapshot

_COUNT = 3
_LONGEST_SIDE = 2048


def snapshot_indices(expected_count: int | None) -> set[int]:
    """Return the frames to keep; always the first, since the count may be wrong."""
    return {(expected_count or 0) * part // _COUNT for part in range(_COUNT)}


def take_snapshot(frame: Frame) -> Snapshot:
    """Return a frame as JPEG, with its grey levels stretched if they are dim or 16-bit."""
    image, scale = frame.image, min(_LONGEST_SIDE / max(frame.image.shape), 1.0)
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    brightest = cv2.minMaxLoc(image)[1]
    if image.dtype != np.uint8 or brightest < 128:
        image = cv2.convertScaleAbs(image, alpha=240 / max(brightest, 1))
    return Snapshot(
        frame.index, scale, cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    )
