"""Measure the camera's movement from landmarks: corners in the texture of the agar."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from undula.posture.kernel import inlined, kernel
from undula.tracking.detection.background import Pyramid, exposure_of
from undula.tracking.detection.lettering import fill_boxes
from undula.tracking.detection.params import DetectionParams
from undula.tracking.numerics import single

MIN_AGREEING = 4
"""A shift is accepted if at least this many landmarks agree on it."""

MIN_SHIFT = 0.7
"""A smaller shift, in pixels, may be noise."""

WINDOW = 16
"""The side of the square around a landmark, in pixels."""

_MAX_LANDMARKS, _MIN_RELIEF = 48, 4
# In pixels.
_AGREEMENT, _NEARBY = 0.7, 2.0
# The minimum correlation between two windows around the same landmark.
_RECOGNISED = 0.6
_OPTICAL_FLOW: dict[str, Any] = {
    "winSize": (WINDOW + 1, WINDOW + 1),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}
_HALF = WINDOW // 2
_AROUND = np.mgrid[-7:8:2, -7:8:2].reshape(2, 1, -1).astype(np.float32)
# An orthonormal basis of linear brightness gradients over a window.
_PLANES = np.linalg.qr(np.array([(1.0, *position) for position in np.ndindex(WINDOW, WINDOW)])).Q

_WORKING_SIDE = 600
# Landmarks are chosen anew after this many frames, since worms cover them and light changes.
_KEYFRAME_LIFE = 100
# A full search is run if under this fraction of the usual landmarks is where it was expected.
# Landmarks that have not moved need a higher fraction, since they may be dust on the lens.
_ENOUGH_MOVED, _ENOUGH_UNMOVED = 0.3, 0.7
_ENOUGH_STRENGTH = 0.8
# A few landmarks, or faint ones, can agree by chance on a shift of a pixel or so.
_MIN_FAINT_SHIFT = 2.0
# Landmarks within this fraction of the image may all be on one larva, and are not trusted alone.
_MIN_SPREAD = 1 / 6
# The failures after which the search pauses, and the longest pause in frames. The pause is shorter
# for a moving camera, whose movement in that time is lost.
_MAX_FAILURES, _LONGEST_WAIT, _LONGEST_WAIT_MOVING = 3, 16, 8
# A change of the light by this fraction ends a wait, since it may have been too dark or too bright.
_OTHER_LIGHT = 0.2


class Vote(NamedTuple):
    """A shift x + iy, how many landmarks agree on it, and over how many pixels those are spread."""

    shift: complex
    support: int
    spread: float


class Landmarks:
    """The landmarks of a keyframe, chosen where the uint8 mask `clear` is 1."""

    def __init__(self, image: np.ndarray, clear: np.ndarray) -> None:
        self.shape = image.shape
        self._positions: np.ndarray = np.empty((0, 2), np.float32)
        # Where the plate is flat, compression leaves steps of a level or two, which never move.
        relief = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
        allowed, inner = np.zeros_like(clear), slice(_HALF + 1, -_HALF - 1)
        allowed[inner, inner] = clear[inner, inner] & (relief[inner, inner] >= _MIN_RELIEF)
        if room := cv2.countNonZero(allowed):
            self._detail, spacing = _detail(image), max(math.sqrt(room / _MAX_LANDMARKS / 3), _HALF)
            positions = cv2.goodFeaturesToTrack(
                self._detail, _MAX_LANDMARKS, 0.005, spacing, mask=allowed, blockSize=9
            )
            self._positions = self._positions if positions is None else positions.reshape(-1, 2)
        if len(self) >= MIN_AGREEING:
            self._patches = _around(self._detail, self._positions)
            self._filters = _filters(image, self._detail, self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def nearby(self, image: np.ndarray, guess: complex) -> Vote:
        """Return the shift, if it is within a pixel or two of `guess`. This is very quick."""
        return Vote(*_vote(_refind(image, self._positions, self._filters, guess.real, guess.imag)))

    def strength_in_place(self, image: np.ndarray) -> float:
        """Return the mean match at the original positions, even if each is too faint to find."""
        return _mean_strength(image, self._positions, self._filters)

    def search(self, image: np.ndarray, guess: complex, *, knocked: bool) -> Vote | None:
        """Return the shift by optical flow near `guess` or, if `knocked`, by phase correlation."""
        detail = _detail(image)
        vote = self._flow(detail, guess)
        if vote.support >= MIN_AGREEING:
            return vote
        if not knocked:
            return None
        pair = (each.astype(np.float32) - 128 for each in (self._detail, detail))
        jolt = complex(*cv2.phaseCorrelate(*pair)[0])
        vote = self._flow(detail, jolt)
        # Noise or a crowd hides most landmarks, but a few suffice if phase correlation agrees.
        is_sure = abs(vote.shift - jolt) < _NEARBY or vote.support >= len(self) // 2
        return vote if is_sure and vote.support >= MIN_AGREEING else None

    def _flow(self, detail: np.ndarray, guess: complex) -> Vote:
        expected = self._positions + np.array([guess.real, guess.imag], np.float32)
        found, status, _ = cv2.calcOpticalFlowPyrLK(
            self._detail, detail, self._positions, expected, **_OPTICAL_FLOW
        )
        recognised = np.einsum("ij,ij->i", self._patches, _around(detail, found)) > _RECOGNISED
        shifts = np.hstack([found - self._positions, self._positions], dtype=float)
        return Vote(*_vote(shifts[recognised & (status[:, 0] > 0)]))


def _detail(image: np.ndarray) -> np.ndarray:
    """Return the fine detail, stretched so that faint grain survives 8 bits, in any light."""
    grey = image.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (5, 5), 0) - cv2.blur(grey, (21, 21))
    sizes = np.sort(abs(detail[::8, ::8]), axis=None)
    gain = 12 / max(float(sizes[3 * len(sizes) // 4]), 0.002 * cv2.minMaxLoc(image)[1], 0.1)
    return cv2.addWeighted(detail, gain, detail, 0, 128, dtype=cv2.CV_8U)


def _around(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return some pixels around each position, with mean 0 and length 1."""
    x, y = positions.T[:, :, None] + _AROUND
    pixels = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    pixels = pixels - pixels.mean(axis=1, keepdims=True, dtype=np.float32)
    return pixels / (np.linalg.norm(pixels, axis=1, keepdims=True) + 1e-6)


def _filters(image: np.ndarray, detail: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return linear filters (n, 3, pixels) for each landmark's strength and its shift.

    They fit the landmark, its two gradients and a linear brightness gradient. They are built from
    the smoothed `detail`, so that image noise matters little.
    """
    steps = np.arange(-_HALF - 1, _HALF + 1)
    x, y = positions.T.astype(int)[..., None, None]

    def terms(grey: np.ndarray) -> np.ndarray:
        landmark = grey[y + steps[:, None], x + steps].astype(float)
        across = landmark[:, 1:-1, 2:] - landmark[:, 1:-1, :-2]
        down = landmark[:, 2:, 1:-1] - landmark[:, :-2, 1:-1]
        return np.stack([landmark[:, 1:-1, 1:-1], across / 2, down / 2], axis=1).reshape(
            len(x), 3, -1
        )

    smooth = terms(detail)
    smooth -= smooth @ _PLANES @ _PLANES.T
    return (np.linalg.pinv(smooth @ terms(image).mT) @ smooth).astype(np.float32)


@inlined
def _read(
    image: np.ndarray, x: float, y: float, weights: np.ndarray, window: np.ndarray
) -> tuple[float, float, float]:
    """Return a landmark's strength and shift in the window whose corner is at (x, y)."""
    left, top, right, down = int(x), int(y), single(x - int(x)), single(y - int(y))
    for row in range(WINDOW):
        upper, lower = image[top + row, left:], image[top + row + 1, left:]
        for i in range(WINDOW):
            first, second = single(upper[i]), single(lower[i])
            first += right * (single(upper[i + 1]) - first)
            second += right * (single(lower[i + 1]) - second)
            window[row * WINDOW + i] = first + down * (second - first)
    strength = across = along = single(0)
    for i in range(len(window)):
        strength += weights[0, i] * window[i]
        across += weights[1, i] * window[i]
        along += weights[2, i] * window[i]
    return strength, across / strength, along / strength


@kernel
def _refind(
    image: np.ndarray, positions: np.ndarray, filters: np.ndarray, guess_x: float, guess_y: float
) -> np.ndarray:
    """Return the shift and position of each landmark that Lucas-Kanade iterations find."""
    shifts, count = np.empty((len(positions), 4)), 0
    window, (rows, columns) = np.empty(WINDOW * WINDOW, np.float32), image.shape
    for landmark in range(len(positions)):
        x, y = guess_x, guess_y
        for _ in range(5):
            left, top = positions[landmark, 0] + x - _HALF, positions[landmark, 1] + y - _HALF
            if not (0 <= left < columns - WINDOW and 0 <= top < rows - WINDOW):
                break
            strength, off_x, off_y = _read(image, left, top, filters[landmark], window)
            x, y = x - off_x, y - off_y
            if not (0.25 < strength < 2 and max(abs(x - guess_x), abs(y - guess_y)) < _NEARBY):
                break
            if abs(off_x) + abs(off_y) < 0.2:
                shifts[count, 0], shifts[count, 1] = x, y
                shifts[count, 2], shifts[count, 3] = positions[landmark, 0], positions[landmark, 1]
                count += strength > 0.5
                break
    return shifts[:count]


@kernel
def _mean_strength(image: np.ndarray, positions: np.ndarray, filters: np.ndarray) -> float:
    total, window = 0.0, np.empty(WINDOW * WINDOW, np.float32)
    for landmark in range(len(positions)):
        left, top = (
            np.float64(positions[landmark, 0] - _HALF),
            np.float64(positions[landmark, 1] - _HALF),
        )
        total += min(max(_read(image, left, top, filters[landmark], window)[0], -1.0), 1.0)
    return total / len(positions)


@inlined
def _agree(shifts: np.ndarray, i: int, j: int) -> bool:
    x, y = shifts[i, 0] - shifts[j, 0], shifts[i, 1] - shifts[j, 1]
    return x * x + y * y < _AGREEMENT**2


@inlined
def _spread(shifts: np.ndarray, chosen: int) -> float:
    """Return the diagonal of the box around the landmarks that agree with one."""
    left, top, right, bottom = math.inf, math.inf, 0.0, 0.0
    for j in range(len(shifts)):
        if _agree(shifts, chosen, j):
            x, y = shifts[j, 2], shifts[j, 3]
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return math.hypot(right - left, bottom - top)


@kernel
def _vote(shifts: np.ndarray) -> tuple[complex, int, float]:
    """Return the fields of a `Vote` for the most common of the (n, 4) shifts and positions.

    If a third of the landmarks moved together they win, since fixed ones may be dust on the lens.
    """
    chosen, support, best = 0, 0, 0
    for i in range(len(shifts)):
        agreeing = 0
        for j in range(len(shifts)):
            agreeing += _agree(shifts, i, j)
        moved = math.hypot(shifts[i, 0], shifts[i, 1]) > MIN_SHIFT
        moves_view = moved and agreeing >= max(MIN_AGREEING, len(shifts) / 3)
        score = agreeing + moves_view * len(shifts)
        if score > best:
            chosen, support, best = i, agreeing, score
    if not support:
        return 0j, 0, 0.0
    # Those near the middle of the group weigh most.
    x, y = shifts[chosen, 0], shifts[chosen, 1]
    for _ in range(4):
        sum_x = sum_y = total = 0.0
        for j in range(len(shifts)):
            if _agree(shifts, chosen, j):
                weight = 1 / (abs(shifts[j, 0] - x) + abs(shifts[j, 1] - y) + 0.1)
                sum_x, sum_y = sum_x + weight * shifts[j, 0], sum_y + weight * shifts[j, 1]
                total += weight
        x, y = sum_x / total, sum_y / total
    return complex(x, y), support, _spread(shifts, chosen)


class CameraTracker:
    """Follows the shift of the background from frame to frame.

    Shifts are measured against a keyframe, so a camera at rest accumulates no error.
    `followed` counts the frames whose shift was measured.
    """

    def __init__(self, params: DetectionParams) -> None:
        self._params = params
        self._landmarks: Landmarks | None = None
        # Positions are complex numbers. The offsets are in pixels of the frame, the rest reduced.
        self._offset = self._key_offset = self._shift = self._step = 0j
        # How many landmarks are usually found, and how strongly all of them show at rest.
        self._usual, self._resting = 0, 0.0
        self.followed = self._life = self._failures = 0
        self._moves, self._light = False, 0.0

    def follow(self, pyramid: Pyramid, worm_points: Callable[[], np.ndarray]) -> complex:
        """Return what to add to this frame's x + iy to get that of the first frame."""
        self._life -= 1
        if self._landmarks is None:
            light = exposure_of(pyramid.at(1))
            if abs(light - self._light) > _OTHER_LIGHT * self._light + 1:
                self._light, self._failures = light, 0
            elif self._life > 0:
                return self._offset
        reduction = 1 << max(math.ceil(math.log2(max(pyramid.shape) / _WORKING_SIDE)), 0)
        image = pyramid.at(reduction)
        if self._landmarks is not None and image.shape == self._landmarks.shape:
            self._move(self._landmarks, image, reduction)
        else:
            self._life = 0
        if self._life <= 0 or abs(self._shift) > min(image.shape) / 8:
            self._begin(Landmarks(image, self._clear_of(worm_points(), image.shape, reduction)))
        return self._offset

    def _clear_of(self, points: np.ndarray, shape: tuple[int, ...], reduction: int) -> np.ndarray:
        """Return 1 where a landmark's window has neither a worm nor a caption in it."""
        clear, (x, y) = np.ones(shape, np.uint8), (points / reduction).T.astype(int)
        clear[y.clip(0, shape[0] - 1), x.clip(0, shape[1] - 1)] = 0
        fill_boxes(clear, self._params.lettering, reduction, 0)
        side = WINDOW + 5 + 2 * round(self._params.width / reduction)
        return cv2.erode(clear, np.ones((side, side), np.uint8))

    def _begin(self, landmarks: Landmarks) -> None:
        self._landmarks, self._life, self._resting = landmarks, _KEYFRAME_LIFE, 0.0
        self._key_offset, self._shift, self._usual = self._offset, 0j, len(self._landmarks)
        if self._usual < MIN_AGREEING:
            self._failures = max(self._failures + 1, _MAX_FAILURES)
            self._wait()

    def _wait(self) -> None:
        """Pause the search, for longer after each failure: the plate seems to have no landmarks."""
        longest = _LONGEST_WAIT_MOVING if self._moves else _LONGEST_WAIT
        self._landmarks, self._life = None, min(4 ** (self._failures - _MAX_FAILURES), longest)

    def _measure(self, landmarks: Landmarks, image: np.ndarray) -> Vote | None:
        guess = self._shift + self._step
        vote = landmarks.nearby(image, guess)
        enough = _ENOUGH_MOVED if abs(vote.shift) > MIN_SHIFT else _ENOUGH_UNMOVED
        if vote.support >= max(enough * self._usual, MIN_AGREEING):
            self._usual = max(self._usual, vote.support)
            return vote
        # On a noisy plate, all the landmarks together still show that nothing has moved.
        strength = math.nan if self._moves else landmarks.strength_in_place(image)
        if strength > _ENOUGH_STRENGTH * self._resting > 0:
            return Vote(0j, 0, 0.0)
        found = landmarks.search(image, guess, knocked=self._failures < _MAX_FAILURES)
        if found is not None:
            self._usual, self._resting = landmarks.nearby(image, found.shift).support, strength
        return found

    def _move(self, landmarks: Landmarks, image: np.ndarray, reduction: int) -> None:
        vote = self._measure(landmarks, image)
        if vote is None or (not self._moves and _may_be_a_larva(vote, image)):
            self._failures += 1
            if self._failures >= _MAX_FAILURES:  # The keyframe outlasts a blank frame or two.
                self._wait()
            return
        shift, is_clear = vote.shift, vote.support > max(len(landmarks) / 3, 2 * MIN_AGREEING)
        self._failures, self.followed = 0, self.followed + 1
        self._moves |= abs(shift) > (MIN_SHIFT if is_clear else _MIN_FAINT_SHIFT)
        if self._moves:
            step = shift - self._shift
            # A large step is a knock, so it does not predict the next step.
            self._step = (self._step + step) / 2 if abs(step) < WINDOW else 0j
            self._shift, self._offset = shift, self._key_offset - shift * reduction


def _may_be_a_larva(vote: Vote, image: np.ndarray) -> bool:
    return abs(vote.shift) > MIN_SHIFT and vote.spread < _MIN_SPREAD * min(image.shape)
