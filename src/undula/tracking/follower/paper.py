"""The live-tracking paper's method: threshold, take the largest object, thin, prune and fit.

Sizes are in pixels of the pyramid level on which these steps work.
"""

import math

import cv2
import numpy as np
from scipy.interpolate import make_smoothing_spline

from undula.model.track import POINTS, SILHOUETTE_MEASURES, Flag
from undula.posture.polyline import arc_length, resample
from undula.tracking.detection.blobs import WIDTH
from undula.tracking.follower.following import Follower, Observation, unseen

# The width of an adult on the paper's level 2, for which its window and its holes were chosen.
_WIDTH_PX = 4.5
# The paper's threshold has no offset, so half of any noisy agar would be foreground. This offset is
# a fraction of the detection threshold for recorded video.
_OFFSET = 0.25
# An object with a smaller fraction of the worm's area is not the worm.
_MIN_AREA = 0.3
_AREA = SILHOUETTE_MEASURES.index("area")

_WINDOW = (9, 9)
_LARGEST_HOLE, _MIN_COMPACTNESS = 50, 25
# The paper leaves its smoothing parameter open. This one evens out about three pixels.
_SMOOTHING, _MIN_KNOTS = 5.0, 5
# A skeleton with a larger root mean square distance from its spline doubles back on its axis.
_MAX_STRAY = 0.7

# A pixel's eight neighbours make one byte, clockwise from the one above.
_BITS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)
_AROUND = (np.arange(256)[:, None] >> np.arange(8)) & 1
_COUNT = _AROUND.sum(axis=1)
_IN_ONE_RUN = (np.roll(_AROUND, 1, axis=1) < _AROUND).sum(axis=1) == 1
_IS_END = _IN_ONE_RUN & (_COUNT <= 2)
# Zhang and Suen's two passes: one peels the south and east, the other the north and west.
_PEELED = [
    _IN_ONE_RUN
    & (_COUNT >= 2)
    & (_COUNT <= 6)
    & ~(_AROUND[:, both].all(axis=1) & _AROUND[:, either].any(axis=1))
    for both, either in (([2, 4], [0, 6]), ([0, 6], [2, 4]))
]


class PaperFollower:
    """Takes over from a `Follower` that has just found its worm, and has the same interface."""

    def __init__(self, start: Follower) -> None:
        self.params = params = start.params
        self.length, self.centre, self.seen_s = start.length, start.centre, start.seen_s
        self._reduction = 2 ** max(round(math.log2(start.width / _WIDTH_PX)), 0)
        self._offset = _OFFSET * params.floor * (-1 if params.polarity == "dark" else 1)
        self._least_area = _MIN_AREA * start.area / self._reduction**2

    def _find(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool] | None:
        """Return the body and its corner on the level, its centroid, and whether it is cut off."""
        level = reduce(image, self._reduction)
        if (found := largest_body(level, self._offset)) is None:
            return None
        body, corner = found
        moments = cv2.moments(body, binaryImage=True)
        if moments["m00"] < self._least_area:
            return None
        centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + corner
        at_edge = corner.min() < 0 or (corner[::-1] + body.shape > level.shape).any()
        return body, corner, centroid * self._reduction, bool(at_edge)

    def locate_while_moving(
        self, image: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> Observation:
        """Find the centroid while the stage moves."""
        found = self._find(image)
        return unseen(Flag.STAGE_MOVING, found[2] if found else None)

    def step(self, image: np.ndarray, origin: np.ndarray, time_s: float) -> Observation:
        """Measure the worm in a frame that was taken at rest."""
        if (found := self._find(image)) is None:
            return unseen(Flag.NOT_SEEN)
        (body, corner, centroid, at_edge), scale = found, self._reduction
        self.centre, self.seen_s = centroid + origin, time_s
        observation = unseen(Flag.AT_EDGE if at_edge else Flag.COILED, centroid)
        blob = observation.blob
        blob["trace"] = blob["silhouette"] = np.nan
        blob["centre"] = centroid
        blob["area"] = blob["silhouette"][:, _AREA] = cv2.countNonZero(body) * scale**2
        skeleton = None if at_edge else prune(thin(body))
        if skeleton is None or (line := fit_spline(skeleton)) is None:
            return observation
        depth = cv2.distanceTransform(body, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        depth = cv2.remap(depth, line[None].astype(np.float32), None, cv2.INTER_LINEAR)[0]
        midline = (line + corner) * scale
        blob["trace"][0, :, :2] = midline
        # The depth reaches to the centre of the first pixel outside.
        blob["trace"][0, :, WIDTH] = (2 * depth - 1).clip(0) * scale
        return Observation(Flag(0), blob, observation.patch, centroid, midline, arc_length(midline))


def reduce(image: np.ndarray, reduction: int) -> np.ndarray:
    """Return a level of the Gaussian pyramid. Its pixel i lies on pixel i × `reduction`."""
    for _ in range(reduction.bit_length() - 1):
        image = cv2.GaussianBlur(image, (3, 3), 0)[::2, ::2]
    return image


def largest_body(level: np.ndarray, offset: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the largest object that differs from the local mean by `offset`, and its corner.

    The offset is negative for dark worms. The object's box has a margin of one pixel, and its
    interior holes are filled.
    """
    grey = level.astype(np.float32)
    mask = (grey - cv2.blur(grey, _WINDOW)) / offset >= 1
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count < 2:
        return None
    largest = 1 + int(boxes[1:, cv2.CC_STAT_AREA].argmax())
    left, top, width, height = boxes[largest, :4].tolist()
    body = np.pad(labels[top : top + height, left : left + width] == largest, 1).view(np.uint8)
    outlines, (nesting,) = cv2.findContours(body, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for outline, parent in zip(outlines, nesting[:, 3], strict=True):
        if parent >= 0:
            # A hole's outline runs through the pixels around it, so Pick's theorem counts its own.
            area = cv2.contourArea(outline) - len(outline) / 2 + 1
            is_narrow = cv2.arcLength(outline, closed=True) ** 2 > _MIN_COMPACTNESS * area
            if area < _LARGEST_HOLE and is_narrow:
                cv2.drawContours(body, [outline], 0, 1, cv2.FILLED)
    return body, np.array([left - 1, top - 1])


def _where(mask: np.ndarray, rule: np.ndarray) -> np.ndarray:
    """Return the pixels of a mask whose neighbours meet a rule."""
    neighbours: np.ndarray = cv2.filter2D(mask, -1, _BITS, borderType=cv2.BORDER_CONSTANT)
    return mask & rule[neighbours]


def thin(body: np.ndarray) -> np.ndarray:
    """Return the skeleton of a mask of ones and zeros."""
    skeleton, before = body.copy(), -1
    while cv2.countNonZero(skeleton) != before:
        before = cv2.countNonZero(skeleton)
        for rule in _PEELED:
            skeleton -= _where(skeleton, rule)
    return skeleton


def prune(skeleton: np.ndarray) -> np.ndarray | None:
    """Shrink a skeleton until it has two ends, and let those grow back. None if it has a loop."""
    if len(cv2.findContours(skeleton, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) != 1:
        return None
    skeleton, removed = skeleton.copy(), []
    while cv2.countNonZero(ends := _where(skeleton, _IS_END)) > 2:
        skeleton -= ends
        removed.append(ends)
    for cut in reversed(removed):
        skeleton |= cut & cv2.dilate(_where(skeleton, _IS_END), np.ones((3, 3), np.uint8))
    return skeleton


def fit_spline(skeleton: np.ndarray) -> np.ndarray | None:
    """Return a midline (49, 2): a cubic smoothing spline over the skeleton's major axis.

    None if the skeleton is not a function of the position on that axis, as in an omega turn.
    """
    points = np.argwhere(skeleton)[:, ::-1]
    if len(points) < _MIN_KNOTS:
        return None
    middle = points.mean(axis=0)
    axes = np.linalg.svd(points - middle, full_matrices=False)[2]
    u, v = axes @ (points - middle).T
    # Points less than half a pixel apart become one, of greater weight, since x must rise.
    _, knot, weights = np.unique(np.rint(2 * u), return_inverse=True, return_counts=True)
    if len(weights) < _MIN_KNOTS:
        return None
    x, y = (np.bincount(knot, values) / weights for values in (u, v))
    spline = make_smoothing_spline(x, y, weights.astype(float), _SMOOTHING)
    if math.sqrt(np.mean((v - spline(u)) ** 2 / (1 + spline(u, 1) ** 2))) > _MAX_STRAY:
        return None
    along = np.linspace(u.min(), u.max(), 3 * POINTS)
    return resample(np.column_stack([along, spline(along)]) @ axes + middle, POINTS)
