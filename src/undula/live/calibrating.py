"""Find scale, rotation, mirroring, backlash and settling from moves over a marked plate."""

import math

import cv2
import numpy as np

from undula.live.carriage import Carriage
from undula.live.devices import Camera, RigError, next_picture
from undula.live.geometry import Geometry

# After a first move that takes up the play, each axis reverses, carries on and reverses.
_PATH = ((-1, 0), (-1, 0), (0, -1), (0, -1), (1, 0), (0, 1))
_FIRST_STEP_UM, _LONGEST_STEP_UM = 20.0, 6000.0
_WATCH_S, _WATCHED = 0.6, 20
_WORKING_SIDE = 1024
# How many times a match must exceed the best other one, and by what share results may disagree.
_CLEAR, _TOLERANCE = 1.6, 0.02
_NO_MARKS = (
    "Check that the stage moves, and focus on something with fine marks that do not repeat, "
    "such as used agar or paper."
)


def measure_geometry(camera: Camera, carriage: Carriage) -> Geometry:
    """Move the stage by about a sixth of the picture, several times, and then back."""
    carriage.locate()
    start, probe = carriage.position, _Probe(camera, carriage)
    # Towards the middle of the travel, where there is room.
    inwards = np.where(start < np.mean([carriage.limits.x_um, carriage.limits.y_um], axis=1), 1, -1)
    step = _step_for(probe, start, inwards)
    probe.go(start + inwards * step)
    probe.go(start + 2 * inwards * step)
    sides, terms, shifts = inwards.astype(float), [], []
    for direction in np.array(_PATH) * inwards:
        before = carriage.position
        if (shift := probe.go(before + direction * step)) is None:
            raise RigError(f"The picture could not be matched after a move. {_NO_MARKS}")
        now = np.where(direction == 0, sides, direction)
        terms.append([*(carriage.position - before), *(sides - now) / 2])
        shifts.append(shift)
        sides = now
    probe.go(start)
    return _fitted(np.array(terms), np.array(shifts), probe.settle_s)


class _Probe:
    """Moves the stage, and measures how the picture shifted and how long it took to settle."""

    def __init__(self, camera: Camera, carriage: Carriage) -> None:
        self._camera, self._carriage, self.settle_s = camera, carriage, 0.0
        camera.skip()
        image = next_picture(camera).image
        self.side_px = min(image.shape)
        self._reduction = math.ceil(max(image.shape) / _WORKING_SIDE)
        self._picture = self._marks(image)

    def go(self, target_um: np.ndarray) -> np.ndarray | None:
        """Return the shift of the picture's content in pixels; None if it is not clear."""
        camera, carriage = self._camera, self._carriage
        camera.skip()
        carriage.move_to(target_um)
        times: list[float] = []
        images, time_s = [], -math.inf
        while len(times) < 3 or times[-1] < _WATCH_S:
            exposure, previous_s = next_picture(camera), time_s
            carriage.update()
            time_s = exposure.time_s
            since_s = time_s - carriage.arrived_s
            if since_s >= (times[-1] + _WATCH_S / _WATCHED if times else 0):
                times.append(since_s)
                images.append(exposure.image)
        pictures = [self._marks(image) for image in images]
        likeness = np.array([np.vdot(each, pictures[-1]) for each in pictures[:-1]])
        unsettled = np.flatnonzero(likeness < 0.7 * likeness[-1])
        before, self._picture = self._picture, pictures[-1]
        if (shift := _shift(before, self._picture)) is None:
            return None
        # One frame more, since a picture's time is that of the end of its exposure or later.
        settled_s = times[unsettled[-1] + 1] if len(unsettled) else 0.0
        self.settle_s = max(self.settle_s, settled_s + time_s - previous_s)
        return shift * self._reduction

    def _marks(self, image: np.ndarray) -> np.ndarray:
        """Return the fine detail, limited so that a worm counts no more than the agar's grain."""
        factor = 1 / self._reduction
        picture = cv2.resize(image.astype(np.float32), None, None, factor, factor, cv2.INTER_AREA)
        detail = cv2.GaussianBlur(picture, (0, 0), 1) - cv2.GaussianBlur(picture, (0, 0), 4)
        most = 3 * float(np.median(abs(detail[::4, ::4]))) + 1e-3
        return detail.clip(-most, most)


def _shift(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    shape = [cv2.getOptimalDFTSize(3 * side // 2) for side in before.shape]
    first, second = (np.fft.rfft2(each, shape) for each in (before, after))
    match = np.fft.fftshift(np.fft.irfft2(second * first.conj(), shape))
    middle, reach = np.array(shape) // 2, 12
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    # Dust on the lens and the sensor's own pattern match best without any shift.
    match[np.hypot(rows - middle[0], columns - middle[1]) < reach] = 0
    row, column = np.unravel_index(match[1:-1, 1:-1].argmax(), match[1:-1, 1:-1].shape)
    peak = match[row : row + 3, column : column + 3]
    others = match[np.hypot(rows - row - 1, columns - column - 1) > reach].max()
    if not (peak[1, 1] > _CLEAR * others and peak.all()):
        return None
    fractions = [(c - a) / (2 * (2 * b - a - c)) for a, b, c in (peak[1], peak[:, 1])]
    return np.array([column + 1, row + 1]) - middle[::-1] + fractions


def _step_for(probe: _Probe, start: np.ndarray, inwards: np.ndarray) -> float:
    """Return the move that shifts the picture by a sixth, from ever longer ones along x."""
    step, place = _FIRST_STEP_UM, start
    while step < _LONGEST_STEP_UM:
        place = place + inwards * (step, 0)
        shift = probe.go(place)
        if shift is not None and (size := math.hypot(*shift)) > probe.side_px / 16:
            probe.go(start)
            return step * probe.side_px / 6 / size
        step *= 2.5
    probe.go(start)
    raise RigError(f"The picture did not shift clearly with the stage. {_NO_MARKS}")


def _fitted(terms: np.ndarray, shifts: np.ndarray, settle_s: float) -> Geometry:
    """Solve shift = A (move − backlash × change of side) for the matrix A and the backlash."""
    solution = np.linalg.lstsq(terms, shifts)[0]
    matrix, lost = solution[:2].T, solution[2:].T
    stray = abs(terms @ solution - shifts).max()
    if stray > _TOLERANCE * abs(shifts).max():
        raise RigError(
            f"Equal moves shifted the picture by amounts that differ by {2 * stray:.1f} px. "
            "Check that the plate cannot slip, and calibrate without worms or with ones at rest."
        )
    wide, narrow = np.linalg.svd(matrix, compute_uv=False)
    if narrow < (1 - _TOLERANCE) * wide:
        raise RigError(
            f"The stage's axes shift the picture unequally, or not at right angles (by "
            f"{1 - narrow / wide:.0%}). Check the steps per millimetre of each, and that the "
            "camera looks straight down with square pixels."
        )
    mirrored = bool(np.linalg.det(matrix) < 0)
    (a, b), (c, d) = matrix * (1, -1 if mirrored else 1)
    x, y = np.maximum(np.diag(np.linalg.solve(matrix, lost)), 0).round(1).tolist()
    return Geometry(
        um_per_px=float(f"{2 / math.hypot(a + d, c - b):.5g}"),
        rotation_deg=round(math.degrees(math.atan2(c - b, a + d)) % 360, 2),
        mirrored=mirrored,
        backlash_um=(x, y),
        settle_s=round(settle_s, 3),
    )
