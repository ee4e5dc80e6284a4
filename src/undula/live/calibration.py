"""Find scale, rotation, mirroring, backlash and settling from moves over a marked plate."""

import math

import cv2
import numpy as np

from undula.live.controllers import StageController
from undula.live.devices import Camera, RigError, next_exposure
from undula.live.geometry import Geometry

# After a first move that takes up the backlash, each axis reverses, continues and reverses.
_PATH = ((-1, 0), (-1, 0), (0, -1), (0, -1), (1, 0), (0, 1))
_FIRST_STEP_UM, _LONGEST_STEP_UM = 20.0, 6000.0
# How long the image is observed after each move, and in how many frames.
_WATCH_S, _WATCH_FRAMES = 0.6, 20
_WORKING_SIDE = 1024
_MIN_PEAK_RATIO = 1.6  # of the best match to the second best
_TOLERANCE = 0.02  # the fraction by which the moves may disagree
_NO_MARKS = (
    "Check that the stage moves, and focus on something with fine marks that do not repeat, "
    "such as used agar or paper."
)


def measure_geometry(camera: Camera, stage: StageController) -> Geometry:
    """Move the stage by about a sixth of the image, several times, and then back."""
    stage.locate()
    start, probe = stage.position, _Probe(camera, stage)
    # Towards the middle of the travel, where there is room.
    inwards = np.where(start < np.mean([stage.limits.x_um, stage.limits.y_um], axis=1), 1, -1)
    step = _step_for(probe, start, inwards)
    probe.move(start + inwards * step)
    probe.move(start + 2 * inwards * step)
    sides, terms, shifts = inwards.astype(float), [], []
    for direction in np.array(_PATH) * inwards:
        before = stage.position
        if (shift := probe.move(before + direction * step)) is None:
            raise RigError(f"The image could not be matched after a move. {_NO_MARKS}")
        now = np.where(direction == 0, sides, direction)
        terms.append([*(stage.position - before), *(sides - now) / 2])
        shifts.append(shift)
        sides = now
    probe.move(start)
    return _fit_geometry(np.array(terms), np.array(shifts), probe.settle_s)


class _Probe:
    """Moves the stage, and measures how the image shifted and how long it took to settle."""

    def __init__(self, camera: Camera, stage: StageController) -> None:
        self._camera, self._stage, self.settle_s = camera, stage, 0.0
        camera.skip()
        image = next_exposure(camera).image
        self.side_px = min(image.shape)
        self._reduction = math.ceil(max(image.shape) / _WORKING_SIDE)
        self._detail = self._fine_detail(image)

    def move(self, target_um: np.ndarray) -> np.ndarray | None:
        """Return the shift of the image's content in pixels; None if it is ambiguous."""
        camera, stage = self._camera, self._stage
        camera.skip()
        stage.move_to(target_um)
        times: list[float] = []
        images, time_s = [], -math.inf
        while len(times) < 3 or times[-1] < _WATCH_S:
            exposure, previous_s = next_exposure(camera), time_s
            stage.update()
            time_s = exposure.time_s
            since_s = time_s - stage.arrived_s
            if since_s >= (times[-1] + _WATCH_S / _WATCH_FRAMES if times else 0):
                times.append(since_s)
                images.append(exposure.image)
        details = [self._fine_detail(image) for image in images]
        similarity = np.array([np.vdot(each, details[-1]) for each in details[:-1]])
        unsettled = np.flatnonzero(similarity < 0.7 * similarity[-1])
        before, self._detail = self._detail, details[-1]
        if (shift := _shift(before, self._detail)) is None:
            return None
        # One frame more, since an image's time is that of the end of its exposure or later.
        settled_s = times[unsettled[-1] + 1] if len(unsettled) else 0.0
        self.settle_s = max(self.settle_s, settled_s + time_s - previous_s)
        return shift * self._reduction

    def _fine_detail(self, image: np.ndarray) -> np.ndarray:
        """Return the fine detail, clipped so that a worm counts no more than the agar's texture."""
        factor = 1 / self._reduction
        small = cv2.resize(image.astype(np.float32), None, None, factor, factor, cv2.INTER_AREA)
        detail = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 4)
        limit = 3 * float(np.median(abs(detail[::4, ::4]))) + 1e-3
        return detail.clip(-limit, limit)


def _shift(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """Return the peak of the cross-correlation, with subpixel accuracy."""
    shape = [cv2.getOptimalDFTSize(3 * side // 2) for side in before.shape]
    first, second = (np.fft.rfft2(each, shape) for each in (before, after))
    match = np.fft.fftshift(np.fft.irfft2(second * first.conj(), shape))
    middle, radius = np.array(shape) // 2, 12
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    # Dust on the lens and the sensor's own pattern match best without any shift.
    match[np.hypot(rows - middle[0], columns - middle[1]) < radius] = 0
    row, column = np.unravel_index(match[1:-1, 1:-1].argmax(), match[1:-1, 1:-1].shape)
    peak = match[row : row + 3, column : column + 3]
    others = match[np.hypot(rows - row - 1, columns - column - 1) > radius].max()
    if not (peak[1, 1] > _MIN_PEAK_RATIO * others and peak.all()):
        return None
    fractions = [(c - a) / (2 * (2 * b - a - c)) for a, b, c in (peak[1], peak[:, 1])]
    return np.array([column + 1, row + 1]) - middle[::-1] + fractions


def _step_for(probe: _Probe, start: np.ndarray, inwards: np.ndarray) -> float:
    """Find the move that shifts the image by a sixth, by trying longer and longer ones."""
    step, position = _FIRST_STEP_UM, start
    while step < _LONGEST_STEP_UM:
        position = position + inwards * (step, 0)
        shift = probe.move(position)
        if shift is not None and (size := math.hypot(*shift)) > probe.side_px / 16:
            probe.move(start)
            return step * probe.side_px / 6 / size
        step *= 2.5
    probe.move(start)
    raise RigError(f"The image did not shift clearly with the stage. {_NO_MARKS}")


def _fit_geometry(terms: np.ndarray, shifts: np.ndarray, settle_s: float) -> Geometry:
    """Solve shift = A (move − backlash × change of side) for the matrix A and the backlash."""
    solution = np.linalg.lstsq(terms, shifts)[0]
    matrix, backlash_px = solution[:2].T, solution[2:].T
    residual = abs(terms @ solution - shifts).max()
    if residual > _TOLERANCE * abs(shifts).max():
        raise RigError(
            f"Equal moves shifted the image by amounts that differ by {2 * residual:.1f} px. "
            "Check that the plate cannot slip, and calibrate without worms or with ones at rest."
        )
    wide, narrow = np.linalg.svd(matrix, compute_uv=False)
    if narrow < (1 - _TOLERANCE) * wide:
        raise RigError(
            f"The stage's axes shift the image unequally, or not at right angles (by "
            f"{1 - narrow / wide:.0%}). Check the steps per millimetre of each, and that the "
            "camera looks straight down with square pixels."
        )
    mirrored = bool(np.linalg.det(matrix) < 0)
    (a, b), (c, d) = matrix * (1, -1 if mirrored else 1)
    x, y = np.maximum(np.diag(np.linalg.solve(matrix, backlash_px)), 0).round(1).tolist()
    return Geometry(
        um_per_px=float(f"{2 / math.hypot(a + d, c - b):.5g}"),
        rotation_deg=round(math.degrees(math.atan2(c - b, a + d)) % 360, 2),
        mirrored=mirrored,
        backlash_um=(x, y),
        settle_s=round(settle_s, 3),
    )
