"""How the camera moved over the plate, from the marks on the agar."""

import cv2
import numpy as np

from undula.tracking.background import Pyramid
from undula.tracking.optics import Optics

_WORKING_SIDE = 700
_MOST_MARKS = 60
_LEAST_AGREEING = 5
_WINDOW = 15
_FLOW = {"winSize": (_WINDOW, _WINDOW), "maxLevel": 3}
# In pixels of the working image.
_AGREEMENT = 0.6
_LEAST_SHIFT = 0.75
# Marks are chosen anew after this many frames, since worms cover them and light changes.
_KEYFRAME_LIFE = 100


class ViewTracker:
    """Follows the shift of the background from frame to frame.

    Shifts are measured against a keyframe, so a camera at rest accumulates no error. Marks that
    are fixed in the picture, such as dust and lettering, do not hold a moving view back.
    """

    def __init__(self, optics: Optics) -> None:
        self._optics = optics
        self._key = np.zeros((0, 0), np.uint8)
        self._marks = np.empty((0, 2), np.float32)
        self._key_offset, self._shift, self._step = np.zeros(2), np.zeros(2), np.zeros(2)
        self._offset = np.zeros(2)
        self._age = self._reduction = 0
        self._calm = 0.0

    def follow(self, pyramid: Pyramid, worm_points: np.ndarray) -> np.ndarray:
        """Return what to add to this frame's coordinates to get those of the first frame."""
        side = max(pyramid.at(1).shape)
        reduction = 1 << max(int(np.ceil(np.log2(side / _WORKING_SIDE))), 0)
        image = pyramid.at(reduction)
        self._age += 1
        lost = image.shape != self._key.shape
        if not lost and len(self._marks) >= _LEAST_AGREEING and not self._at_rest(image):
            shift = self._measure(image, worm_points / reduction)
            lost = shift is None
            if shift is not None and (self._shift.any() or np.hypot(*shift) > _LEAST_SHIFT):
                self._step, self._shift = shift - self._shift, shift
                self._offset = self._key_offset - shift * reduction
        if lost or self._age >= _KEYFRAME_LIFE or np.hypot(*self._shift) > min(image.shape) / 20:
            self._choose_marks(image, worm_points / reduction)
        return self._offset

    def _choose_marks(self, image: np.ndarray, worm_points: np.ndarray) -> None:
        self._key, self._age = image.copy(), 0
        self._key_offset, self._shift = self._offset, np.zeros(2)
        smooth = cv2.GaussianBlur(image.astype(np.float32), (5, 5), 0)
        marks = cv2.goodFeaturesToTrack(
            smooth, _MOST_MARKS, 0.002, max(min(image.shape) / 12, 4),
            mask=_clear_of(worm_points, image.shape), blockSize=7,
        )  # fmt: skip
        self._marks = np.empty((0, 2), np.float32) if marks is None else marks.reshape(-1, 2)
        self._look = _around(self._key, self._marks)

    def _at_rest(self, image: np.ndarray) -> bool:
        """Say whether nearly all marks look as they did, which is cheaper than following them."""
        if self._shift.any():
            return False
        return bool(np.mean(_agreement(self._look, _around(image, self._marks)) > 0.9) > 0.75)

    def _measure(self, image: np.ndarray, worm_points: np.ndarray) -> np.ndarray | None:
        key = self._key
        if image.dtype != np.uint8:
            gain = 255 / max(int(key.max()), 1)
            key, image = (
                cv2.convertScaleAbs(key, alpha=gain),
                cv2.convertScaleAbs(image, alpha=gain),
            )
        guess = (self._marks + self._shift + self._step).astype(np.float32)
        found, status, _ = cv2.calcOpticalFlowPyrLK(
            key, image, self._marks, guess, flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            minEigThreshold=1e-6, **_FLOW,
        )  # fmt: skip
        sure = status.ravel().astype(bool) & (_agreement(self._look, _around(image, found)) > 0.75)
        shifts = (found - self._marks)[sure].astype(float)
        if len(shifts) < _LEAST_AGREEING:
            return None
        agree = np.linalg.norm(shifts[:, None] - shifts, axis=2) < _AGREEMENT
        support = agree.sum(axis=1)
        moving = support * (np.linalg.norm(shifts, axis=1) > _LEAST_SHIFT)
        best = (
            moving.argmax()
            if moving.max() >= max(_LEAST_AGREEING, len(shifts) / 4)
            else support.argmax()
        )
        return np.median(shifts[agree[best]], axis=0) if support[best] >= _LEAST_AGREEING else None


def _clear_of(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    mask[_WINDOW // 2 : -_WINDOW // 2, _WINDOW // 2 : -_WINDOW // 2] = 1
    x, y = points.T.astype(int)
    mask[y.clip(0, shape[0] - 1), x.clip(0, shape[1] - 1)] = 0
    return cv2.erode(mask, np.ones((2 * _WINDOW + 1, 2 * _WINDOW + 1), np.uint8), borderValue=1)


def _around(image: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return the pixels around each mark, with mean 0 and length 1."""
    if not len(marks):
        return np.empty((0, 0))
    reach = np.arange(-5, 6, dtype=np.float32)
    x = marks[:, :1] + np.tile(reach, len(reach))
    y = marks[:, 1:] + np.repeat(reach, len(reach))
    pixels = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(
        np.float32
    )
    pixels -= pixels.mean(axis=1, keepdims=True)
    return pixels / (np.linalg.norm(pixels, axis=1, keepdims=True) + 1e-6)


def _agreement(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", before, after)
