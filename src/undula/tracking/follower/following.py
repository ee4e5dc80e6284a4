"""Detect and measure one worm in each new frame, for a camera that follows it."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undula.model.track import POINTS, Flag
from undula.model.tracking import Overrides
from undula.posture.kernel import kernel
from undula.posture.polyline import arc_length, resample
from undula.tracking.detection.background import Levels, Pyramid
from undula.tracking.detection.blobs import BLOB, SHADE, TRUNK, WIDTH, shapes_of
from undula.tracking.detection.calibration import calibrate
from undula.tracking.detection.contrast import TILE
from undula.tracking.detection.detector import Detections, Detector
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.segmentation import segment
from undula.tracking.follower.contact import slide
from undula.tracking.numerics import direction, sample, smooth_curve

# The highest speed of a worm, in body lengths per second.
_FASTEST = 0.6
# Fractions of the worm's area: below the first a blob is ignored, below the second it is
# incomplete, and above the third it holds another worm too.
_FRAGMENT, _PARTIAL, _CROWDED = 0.3, 0.7, 1.3
# The tolerated relative change of the worm's length, and the standard deviation of its size.
_LENGTH_SLACK, _SIZE_SPREAD = 0.1, 0.025
# The dissimilarity of a blob that cannot be compared: between the same worm's and another's.
_UNDECIDED = 1.2
_BRIEF_S, _MEMORY_S, _LASTING_S = 0.5, 3.0, 8.0

_SIDE_LENGTHS = 1.35
# The fastest worm needs longer than this to reach the window's edge.
_HOLD_S = 0.18
# The background is estimated again if the light changes by this fraction of the threshold.
_STEADY = 0.05

_SECTIONS = 12
_EVERY_S, _MEMORY = 0.15, 40
# The minimum relative standard deviations of the length, the widths and the shades.
_MIN_SPREAD = np.r_[0.006, np.full(_SECTIONS, 0.02), np.full(_SECTIONS, 0.015)]
_WEIGHTS = np.r_[0.25, np.full(2 * _SECTIONS, 0.75 / (2 * _SECTIONS))]
_TURNED = np.r_[0, np.arange(_SECTIONS, 0, -1), np.arange(2 * _SECTIONS, _SECTIONS, -1)]

_PROBE_STEP, _SMOOTHING_REACH = 0.5, 1.6
# Contrast counts up to this fraction of the body's own, so that a gut on one side does not pull.
_SOLID = 0.6


def reduced(params: DetectionParams, reduction: int | None = None) -> DetectionParams:
    """Return the parameters for a pyramid level; by default where worms are 4 to 8 px wide."""
    usual = params.fine if params.foreground == "network" else max(params.coarse // 2, 1)
    return replace(params, lettering=(), reduction=reduction or usual)


@dataclass(frozen=True, slots=True)
class Observation:
    """The followed worm in one frame, in its pixels.

    Attributes
    ----------
    blob, patch
        (1,) record of type `BLOB`, and its packed patch.
    centre
        Where the worm is, even within a group. None if it was not seen.
    midline
        (49, 2) float64 from either end, if the worm is uncoiled and touches no other.
    """

    flags: Flag
    blob: np.ndarray
    patch: np.ndarray
    centre: np.ndarray | None = None
    midline: np.ndarray | None = None
    length: float = math.nan


def unseen(flags: Flag, centre: np.ndarray | None = None) -> Observation:
    """Return an observation without any measurement."""
    return Observation(flags, np.zeros(1, BLOB), np.empty(0, np.uint8), centre)


class Follower:
    """Measures one worm with the detector of recorded video, in a window around it.

    Plate coordinates are in pixels too. `origin` is the plate position of the image's (0, 0).

    Attributes
    ----------
    length, width, area
        Running means over the last few seconds in which the worm was uncoiled and alone.
    centre, seen_s
        Where on the plate it was last seen, and when.
    """

    def __init__(self, params: DetectionParams, shape: tuple[int, ...], blob: np.ndarray) -> None:
        self.params = params
        self._near, self._far = Detector(params), Detector(params)
        self._line = blob["trace"][:, :2].astype(float)
        self._widths = blob["trace"][:, WIDTH]
        self.length, self.area = arc_length(self._line), float(blob["area"])
        self.width = float(np.median(self._widths[TRUNK]))
        self.centre, self.seen_s = blob["centre"].astype(float), 0.0
        self._simple_s = self._pace = 0.0
        self._touching = self._lost = False
        self._appearance = AppearanceModel(self.length, self.width)
        self._window = Window(params, shape, self.length)

    @classmethod
    def nearest_to_centre(
        cls, params: DetectionParams, image: np.ndarray, origin: np.ndarray, time_s: float
    ) -> "Follower | None":
        """Start with the whole, uncoiled worm nearest to the centre, if there is one."""
        detector = Detector(params)
        blobs = detector.detect(Pyramid(image)).blobs
        shapes = shapes_of(blobs)
        whole = shapes.simple & ~blobs["at_edge"] & (abs(shapes.length / params.length - 1) < 0.4)
        blobs = blobs[whole & (detector.scores(blobs) > 0.5)]
        if not len(blobs):
            return None
        away = np.hypot(*(blobs["centre"] - np.array(image.shape[::-1]) / 2).T)
        follower = cls(params, image.shape, blobs[away.argmin()])
        follower._line += origin
        follower.centre += origin
        follower.seen_s = follower._simple_s = time_s
        return follower

    def step(self, image: np.ndarray, origin: np.ndarray, time_s: float) -> Observation:
        """Find and measure the worm in a frame that was taken at rest."""
        if not self._touching and time_s - self.seen_s < _BRIEF_S:
            levels, corner = self._window.segment(image, self.centre, origin, time_s)
            found = self._near.measure(self._near.components(levels), patches=True)
            index = self._choose(found, origin + corner, time_s)
            if index is not None and not found.blobs["at_edge"][index]:
                return self._take(self._near, found, index, corner, origin, time_s)
        found = self._far.detect(Pyramid(image), patches=True)
        if (index := self._choose(found, origin, time_s)) is None:
            return unseen(Flag.NOT_SEEN)
        return self._take(self._far, found, index, np.zeros(2), origin, time_s)

    def locate_while_moving(
        self, image: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> Observation:
        """Locate the worm while the origin moves from `start` to `end`, without updating state."""
        blobs = self._far.detect(Pyramid(image)).blobs
        blobs = blobs[blobs["area"] > _FRAGMENT * self.area]
        positions = blobs["centre"]
        if self._touching or not len(positions):
            return unseen(Flag.STAGE_MOVING)
        # The object that is nearest to the path which the worm should take through the image.
        away, path = positions - (self.centre - start), start - end
        along = np.clip(away @ path / (path @ path + 1e-9), 0, 1)
        miss = np.hypot(*(away - along[:, None] * path).T)
        if (blobs["area"][miss < self.length] > _CROWDED * self.area).any():
            return unseen(Flag.STAGE_MOVING)  # It may have met another on the way.
        return unseen(Flag.STAGE_MOVING, positions[miss.argmin()].astype(float))

    def _choose(self, found: Detections, origin: np.ndarray, time_s: float) -> int | None:
        """Return the object that is, or holds, the worm."""
        blobs, absent_s = found.blobs, time_s - self.seen_s
        sized = np.flatnonzero(blobs["area"] > _FRAGMENT * self.area)
        if len(sized) == 1 and absent_s < _BRIEF_S:
            step = math.dist(blobs["centre"][sized[0]] + origin, self.centre)
            if step < 0.1 * self.length:
                return int(sized[0])
        body, best, least = self._line[4:-4:4] - origin, None, math.inf
        reach = 0.25 + _FASTEST * absent_s
        for index in sized.tolist():
            pixels = found.points_of(index)
            pixels = pixels[:: len(pixels) // 100 + 1]
            gap = np.linalg.norm(body[:, None] - pixels, axis=2).min(axis=1).mean() / self.length
            z_score = self._size_z_score(blobs[index])
            # A blob far from the worm's last position must match its size.
            if gap > reach + self._touching or (gap > 0.25 + self._touching and not z_score < 3):
                continue
            cost = min(gap / 0.05, 3) * (not self._lost) + 2 * gap
            if self._touching or absent_s > _BRIEF_S:
                cost += self._dissimilarity(blobs[index], z_score)
            if cost < least:
                best, least = index, cost
        return best

    def _dissimilarity(self, blob: np.ndarray, z_score: float) -> float:
        """Return the cost of taking a blob for the worm, by appearance, robust to outliers."""
        squares = _UNDECIDED if math.isnan(z_score) else _UNDECIDED + z_score**2 / 2
        if not math.isnan(z_score) and blob["hole_area"] < 0.02 * blob["area"]:
            trace = blob["trace"]
            found = self._appearance.dissimilarity(trace, arc_length(trace[:, :2].astype(float)))
            squares = squares if math.isnan(found) else found
        return 8 * math.log(1 + squares)

    def _size_z_score(self, blob: np.ndarray) -> float:
        """Return the z-score of a blob's size against the worm's; NaN if it cannot be measured."""
        if blob["at_edge"] or blob["area"] > _CROWDED * self.area:
            return math.nan
        area = abs(math.log(blob["area"] / self.area)) / (1.5 * _SIZE_SPREAD)
        if blob["hole_area"] > 0.05 * blob["area"]:
            return area
        length = arc_length(blob["trace"][:, :2].astype(float)) / self.length
        return math.hypot(area, math.log(length) / _SIZE_SPREAD) / math.sqrt(2)

    def _take(
        self,
        detector: Detector,
        found: Detections,
        index: int,
        corner: np.ndarray,
        origin: np.ndarray,
        time_s: float,
    ) -> Observation:
        blob, elapsed_s = found.blobs[index : index + 1], time_s - self.seen_s
        own, self.seen_s = blob[0], time_s
        area, at_edge = float(own["area"]), bool(own["at_edge"])
        if time_s - self._simple_s > _LASTING_S and self._is_own_length(blob):
            self.area = area  # The focus or the light has changed.
        self._touching = area > _CROWDED * self.area
        if self._touching:
            self._slide(found, index, origin + corner, elapsed_s)
            return unseen(Flag.TOUCHING, self.centre - origin)
        self._lost, start = False, int(own["patch_start"])
        patch = found.patches[start : start + int(own["patch_size"])]
        trace, centre = own["trace"], own["centre"] + corner
        if not math.isnan(trace[0, 0]):
            refine_midline(detector.map.values, float(found.scale), trace)
        trace[:, :2] += corner
        own["centre"], own["patch_origin"] = centre, own["patch_origin"] + corner
        line = trace[:, :2].astype(float)
        length, self.centre = arc_length(line), centre + origin
        if not math.isnan(length):
            self._line, self._widths, self._pace = line + origin, trace[:, WIDTH], 0.0
        if at_edge or area < _PARTIAL * self.area:
            return Observation(Flag.AT_EDGE if at_edge else Flag.POOR_FIT, blob, patch, centre)
        # A trace that cuts across a tight bend passes over bare agar.
        simple = own["hole_area"] < 0.02 * area and trace[TRUNK, WIDTH].min() > 0.4 * self.width
        # The tolerance grows with time, so that a lasting contraction is accepted in the end.
        slack = _LENGTH_SLACK * (1 + (time_s - self._simple_s) / (3 * _MEMORY_S))
        if not (simple and abs(length / self.length - 1) < slack):
            return Observation(Flag.COILED, blob, patch, centre)
        fraction, self._simple_s = min(elapsed_s / _MEMORY_S, 0.1), time_s
        self.length += fraction * (length - self.length)
        self.area += fraction * (area - self.area)
        self._appearance.learn(trace, length, time_s)
        return Observation(Flag(0), blob, patch, centre, line, length)

    def _is_own_length(self, blob: np.ndarray) -> bool:
        shape = shapes_of(blob)
        whole = shape.simple[0] and not blob["at_edge"][0]
        return whole and abs(shape.length[0] / self.length - 1) < _LENGTH_SLACK

    def _slide(self, found: Detections, index: int, origin: np.ndarray, elapsed_s: float) -> None:
        """Move the worm's midline along within a group."""
        pixels = found.points_of(index)
        widths, expected = np.minimum(self._widths, self.width), self._pace * elapsed_s
        slid = None
        if not self._lost:
            slid = slide(self._line, widths, self.length, pixels + origin, found.scale, expected)
        self._lost = slid is None
        if slid is None:  # The group is followed, and the worm known by its size when it leaves.
            self._line = pixels[np.linspace(0, len(pixels) - 1, POINTS).astype(int)] + origin
        else:
            self._line, pace = slid[0], slid[1] / max(elapsed_s, 1e-6)
            self._pace += min(elapsed_s / _BRIEF_S, 1) * (pace - self._pace)
        self.centre = self._line.mean(axis=0)


def calibrate_live(images: list[np.ndarray], overrides: Overrides) -> DetectionParams | None:
    """Return the parameters from the first frames of a run; None if no worm was found."""
    params = calibrate(images, overrides, camera_moves=True).params
    return None if params is None else reduced(replace(params, blanked=False))


def rehearse(image: np.ndarray, *, length_px: float, width_px: float) -> np.ndarray:
    """Compile or load a run's kernels on an image of one dark worm, and return its midline."""
    light, contrast = float(image.max()), float(np.ptp(image))
    params = DetectionParams(polarity="dark", light=light, exposure=light, contrast=contrast)
    params = replace(params, floor=contrast / 4, length=length_px, width=width_px)
    detector = Detector(params)
    blob = detector.detect(Pyramid(image), patches=True).blobs[0]
    refine_midline(detector.map.values, 1.0, blob["trace"])
    midline = blob["trace"][:, :2].astype(float)
    return resample(midline, POINTS) * (length_px / arc_length(midline))


class Window:
    """A window around the worm. It moves only now and then, so its background can be reused."""

    def __init__(self, params: DetectionParams, shape: tuple[int, ...], length_px: float) -> None:
        self._params, self._shape, grid = params, shape, params.coarse
        side = grid * math.ceil(_SIDE_LENGTHS * length_px / grid + 4)
        self._rows, self._columns = (min(side, size - size % grid) for size in shape)
        self._until_s, self._origin, self._light = -math.inf, [math.nan] * 2, math.nan
        self._background: np.ndarray | None = None

    def segment(
        self, image: np.ndarray, centre: np.ndarray, origin: np.ndarray, time_s: float
    ) -> tuple[Levels, np.ndarray]:
        """Return the levels around `centre`, on the plate, and the window's corner in `image`."""
        params = self._params
        if time_s > self._until_s or origin.tolist() != self._origin:
            self._move_to(*(centre - origin).tolist())
            self._until_s, self._origin, self._background = time_s + _HOLD_S, origin.tolist(), None
        pyramid = Pyramid(image[self._region])
        coarse, fine = pyramid.at(params.coarse), pyramid.at(params.fine)
        light, background = cv2.mean(coarse)[0], self._background
        if background is None or abs(light - self._light) > _STEADY * params.floor:
            levels = segment(pyramid, params)
            # The background of a brightened or redrawn image cannot be reused.
            self._background = levels.background if levels.fine is fine else None
            self._light = light
            return levels, self._corner
        if params.polarity == "dark":
            levels = Levels(fine, background, cv2.subtract(background, coarse), params.light)
        else:
            levels = Levels(fine, background, cv2.subtract(coarse, background), 0.0)
        return levels, self._corner

    def _move_to(self, x: float, y: float) -> None:
        # On the pyramid's grid, so that the result does not jitter as the window moves.
        rows, columns, grid = self._rows, self._columns, self._params.coarse
        left = int(min(max(x - columns / 2, 0), self._shape[1] - columns)) // grid * grid
        top = int(min(max(y - rows / 2, 0), self._shape[0] - rows)) // grid * grid
        self._region = slice(top, top + rows), slice(left, left + columns)
        self._corner = np.array([left, top], float)


class AppearanceModel:
    """A running mean and variance of one worm's length, and of its width and shade profiles."""

    def __init__(self, length: float, width: float) -> None:
        self._length, self._width = length, width
        self._mean, self._variance = np.zeros((2, len(_WEIGHTS)))
        self._count, self._next_s = 0, -math.inf

    def learn(self, trace: np.ndarray, length: float, time_s: float) -> None:
        """Update the model with a trace (49, 4) of the worm on its own."""
        if time_s >= self._next_s:
            self._next_s, self._count = time_s + _EVERY_S, self._count + 1
            change, fraction = self._deviation(trace, length), 1 / min(self._count, _MEMORY)
            self._mean += fraction * change
            self._variance = (1 - fraction) * (self._variance + fraction * change**2)

    def dissimilarity(self, trace: np.ndarray, length: float) -> float:
        """Return a trace's mean squared z-score, which is below 1 for the same worm."""
        if not self._count:
            return math.nan
        spread = self._variance + _MIN_SPREAD**2
        return float(_WEIGHTS @ np.minimum(self._deviation(trace, length) ** 2 / spread, 25))

    def _deviation(self, trace: np.ndarray, length: float) -> np.ndarray:
        """Return how a trace differs from the mean, from whichever end it differs less."""
        parts = (trace[1:] + trace[:-1]).reshape(_SECTIONS, -1, 4).mean(axis=1) / 2
        shades = parts[:, SHADE] / (parts[:, SHADE].mean() + 1e-9)
        traits = np.concatenate([[length / self._length], parts[:, WIDTH] / self._width, shades])
        ways = traits - self._mean, traits[_TURNED] - self._mean
        return min(ways, key=lambda way: way @ way)


@kernel
def refine_midline(values: np.ndarray, scale: float, trace: np.ndarray) -> None:
    """Move `trace` (49, 4) onto the centre of the body, where smoothing cut its bends short.

    `values` is a contrast map whose pixels are `scale` times the trace's.
    """
    line, count = np.empty((len(trace), 2)), len(trace)
    for i in range(count):
        for axis in range(2):
            line[i, axis] = (trace[i, axis] + 0.5) / scale + TILE - 0.5
    offsets, weights = np.zeros((count, 1)), np.ones(count)
    for i in range(count):
        dx, dy = direction(line, i - 1, i + 1)
        steps, solid = (
            int((trace[i, WIDTH] / scale / 2 + 1) / _PROBE_STEP) + 1,
            _SOLID * trace[i, SHADE],
        )
        total = moment = outermost = 0.0
        for step in range(-steps, steps + 1):
            value = sample(
                values, line[i, 0] - dy * step * _PROBE_STEP, line[i, 1] + dx * step * _PROBE_STEP
            )
            weighted = min(max(value / solid, 0.2), 1.0) - 0.2
            total, moment = total + weighted, moment + weighted * step * _PROBE_STEP
            outermost += weighted * (abs(step) == steps)
        # Where something lies right beside the body, the trace is left as it is.
        if total > 0 and outermost < 0.2:
            offsets[i, 0] = moment / total
    smooth_curve(offsets, weights, _SMOOTHING_REACH)
    for i in range(count):
        dx, dy = direction(line, i - 1, i + 1)
        trace[i, 0] -= dy * offsets[i, 0] * scale
        trace[i, 1] += dx * offsets[i, 0] * scale
