"""One worm, frame after frame, for a camera that follows it. No frame or result is kept."""

import math
from dataclasses import dataclass, replace

import numpy as np

from undula.model.track import POINTS, Flag
from undula.model.tracking import Overrides
from undula.posture.polyline import arc_length, resample
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.calibration import calibrate
from undula.tracking.detection.detector import Detections, Detector
from undula.tracking.detection.optics import Optics
from undula.tracking.detection.shapes import TRUNK, shapes_of
from undula.tracking.detection.tracing import WIDTH
from undula.tracking.follower.contact import slide
from undula.tracking.follower.crests import restore_crests
from undula.tracking.follower.window import Window
from undula.tracking.untangling.portrait import Portrait

# How many body lengths the fastest worm gets in a second.
_FASTEST = 0.6
# In shares of the worm's own area: a mere piece of it, too little to be whole, and too much.
_PIECE, _PARTIAL, _CROWDED = 0.3, 0.7, 1.3
# The shares by which one worm's length may differ from its usual one, and its size in general.
_LENGTH_SLACK, _SIZE_SPREAD = 0.1, 0.025
# The strangeness of an object whose looks cannot be judged: between a worm's own and another's.
_UNDECIDED = 1.2
_BRIEF_S, _MEMORY_S, _LASTING_S = 0.5, 3.0, 8.0


def reduced(optics: Optics, reduction: int | None = None) -> Optics:
    """Return the optics for a pyramid level; by default that where worms are 4 to 8 pixels wide."""
    usual = optics.fine if optics.foreground == "network" else max(optics.coarse // 2, 1)
    return replace(optics, lettering=(), reduction=reduction or usual)


@dataclass(frozen=True, slots=True)
class Sighting:
    """The followed worm in one frame, in its pixels.

    Attributes
    ----------
    blob, patch
        (1,) record of type `BLOB`, and its packed patch.
    centre
        Where the worm is, even within a group. None if it was not seen.
    midline
        (49, 2) float64 from either end, if the worm lies plainly by itself.
    """

    flags: Flag
    blob: np.ndarray
    patch: np.ndarray
    centre: np.ndarray | None = None
    midline: np.ndarray | None = None
    length: float = math.nan


def unseen(flags: Flag, centre: np.ndarray | None = None) -> Sighting:
    """Return a sighting without any measurement."""
    return Sighting(flags, np.zeros(1, BLOB), np.empty(0, np.uint8), centre)


class Follower:
    """Measures one worm with the detector of recorded video, in a window around it.

    Places on the plate are in pixels too: `origin` is always where a picture's (0, 0) lies.

    Attributes
    ----------
    length, width, area
        The worm's own, over the last few seconds in which it lay plainly.
    centre, seen_s
        Where on the plate it was last seen, and when.
    """

    def __init__(self, optics: Optics, shape: tuple[int, ...], blob: np.ndarray) -> None:
        self.optics = optics
        self._near, self._far = Detector(optics), Detector(optics)
        self._line = blob["trace"][:, :2].astype(float)
        self._widths = blob["trace"][:, WIDTH]
        self.length, self.area = arc_length(self._line), float(blob["area"])
        self.width = float(np.median(self._widths[TRUNK]))
        self.centre, self.seen_s = blob["centre"].astype(float), 0.0
        self._plain_s = self._pace = 0.0
        self._touching = self._astray = False
        self._portrait = Portrait(self.length, self.width)
        self._window = Window(optics, shape, self.length)

    @classmethod
    def nearest_to_centre(
        cls, optics: Optics, image: np.ndarray, origin: np.ndarray, time_s: float
    ) -> "Follower | None":
        """Start with the whole, plain worm that is nearest to the middle, if there is one."""
        detector = Detector(optics)
        blobs = detector.detect(Pyramid(image)).blobs
        shapes = shapes_of(blobs)
        whole = shapes.plain & ~blobs["at_edge"] & (abs(shapes.length / optics.length - 1) < 0.4)
        blobs = blobs[whole & (detector.scores(blobs) > 0.5)]
        if not len(blobs):
            return None
        away = np.hypot(*(blobs["centre"] - np.array(image.shape[::-1]) / 2).T)
        follower = cls(optics, image.shape, blobs[away.argmin()])
        follower._line += origin
        follower.centre += origin
        follower.seen_s = follower._plain_s = time_s
        return follower

    def step(self, image: np.ndarray, origin: np.ndarray, time_s: float) -> Sighting:
        """Find and measure the worm in a frame that was taken at rest."""
        if not self._touching and time_s - self.seen_s < _BRIEF_S:
            levels, corner = self._window.look(image, self.centre, origin, time_s)
            found = self._near.measure(self._near.components(levels), patches=True)
            index = self._choose(found, origin + corner, time_s)
            if index is not None and not found.blobs["at_edge"][index]:
                return self._take(self._near, found, index, corner, origin, time_s)
        found = self._far.detect(Pyramid(image), patches=True)
        if (index := self._choose(found, origin, time_s)) is None:
            return unseen(Flag.NOT_SEEN)
        return self._take(self._far, found, index, np.zeros(2), origin, time_s)

    def glimpse(self, image: np.ndarray, start: np.ndarray, end: np.ndarray) -> Sighting:
        """Look for the worm while the origin moves from `start` to `end`. Nothing is learned."""
        blobs = self._far.detect(Pyramid(image)).blobs
        blobs = blobs[blobs["area"] > _PIECE * self.area]
        places = blobs["centre"]
        if self._touching or not len(places):
            return unseen(Flag.STAGE_MOVING)
        # The object that is nearest to the path which the worm should take through the picture.
        away, path = places - (self.centre - start), start - end
        along = np.clip(away @ path / (path @ path + 1e-9), 0, 1)
        miss = np.hypot(*(away - along[:, None] * path).T)
        if (blobs["area"][miss < self.length] > _CROWDED * self.area).any():
            return unseen(Flag.STAGE_MOVING)  # It may have met another on the way.
        return unseen(Flag.STAGE_MOVING, places[miss.argmin()].astype(float))

    def _choose(self, found: Detections, origin: np.ndarray, time_s: float) -> int | None:
        """Return the object that is, or holds, the worm."""
        blobs, absent_s = found.blobs, time_s - self.seen_s
        sized = np.flatnonzero(blobs["area"] > _PIECE * self.area)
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
            unlike = self._unlike(blobs[index])
            # What is not where the worm lay, or its group, must look like it.
            if gap > reach + self._touching or (gap > 0.25 + self._touching and not unlike < 3):
                continue
            cost = min(gap / 0.05, 3) * (not self._astray) + 2 * gap
            if self._touching or absent_s > _BRIEF_S:
                cost += self._strangeness(blobs[index], unlike)
            if cost < least:
                best, least = index, cost
        return best

    def _strangeness(self, blob: np.ndarray, unlike: float) -> float:
        """Return the cost of taking an object for the worm, by its looks. It has long tails."""
        squares = _UNDECIDED if math.isnan(unlike) else _UNDECIDED + unlike**2 / 2
        if not math.isnan(unlike) and blob["hole_area"] < 0.02 * blob["area"]:
            trace = blob["trace"]
            found = self._portrait.strangeness(trace, arc_length(trace[:, :2].astype(float)))
            squares = squares if math.isnan(found) else found
        return 8 * math.log(1 + squares)

    def _unlike(self, blob: np.ndarray) -> float:
        """Return by how many usual spreads an object's size is off; NaN if it cannot be told."""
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
    ) -> Sighting:
        blob, elapsed_s = found.blobs[index : index + 1], time_s - self.seen_s
        own, self.seen_s = blob[0], time_s
        area, at_edge = float(own["area"]), bool(own["at_edge"])
        if time_s - self._plain_s > _LASTING_S and self._is_own_length(blob):
            self.area = area  # The focus or the light has changed.
        self._touching = area > _CROWDED * self.area
        if self._touching:
            self._slide(found, index, origin + corner, elapsed_s)
            return unseen(Flag.TOUCHING, self.centre - origin)
        self._astray, start = False, int(own["patch_start"])
        patch = found.patches[start : start + int(own["patch_size"])]
        trace, centre = own["trace"], own["centre"] + corner
        if not math.isnan(trace[0, 0]):
            restore_crests(detector.map.values, float(found.scale), trace)
        trace[:, :2] += corner
        own["centre"], own["patch_origin"] = centre, own["patch_origin"] + corner
        line = trace[:, :2].astype(float)
        length, self.centre = arc_length(line), centre + origin
        if not math.isnan(length):
            self._line, self._widths, self._pace = line + origin, trace[:, WIDTH], 0.0
        if at_edge or area < _PARTIAL * self.area:
            return Sighting(Flag.AT_EDGE if at_edge else Flag.POOR_FIT, blob, patch, centre)
        # A trace that cuts across a tight bend passes over bare agar.
        plain = own["hole_area"] < 0.02 * area and trace[TRUNK, WIDTH].min() > 0.4 * self.width
        # A length that stays different, as when a worm contracts, is believed in the end.
        slack = _LENGTH_SLACK * (1 + (time_s - self._plain_s) / (3 * _MEMORY_S))
        if not (plain and abs(length / self.length - 1) < slack):
            return Sighting(Flag.COILED, blob, patch, centre)
        share, self._plain_s = min(elapsed_s / _MEMORY_S, 0.1), time_s
        self.length += share * (length - self.length)
        self.area += share * (area - self.area)
        self._portrait.learn(trace, length, time_s)
        return Sighting(Flag(0), blob, patch, centre, line, length)

    def _is_own_length(self, blob: np.ndarray) -> bool:
        shape = shapes_of(blob)
        whole = shape.plain[0] and not blob["at_edge"][0]
        return whole and abs(shape.length[0] / self.length - 1) < _LENGTH_SLACK

    def _slide(self, found: Detections, index: int, origin: np.ndarray, elapsed_s: float) -> None:
        """Carry the worm's own body along within a group."""
        pixels = found.points_of(index)
        widths, expected = np.minimum(self._widths, self.width), self._pace * elapsed_s
        slid = None
        if not self._astray:
            slid = slide(self._line, widths, self.length, pixels + origin, found.scale, expected)
        self._astray = slid is None
        if slid is None:  # The group is followed, and the worm known by its size when it leaves.
            self._line = pixels[np.linspace(0, len(pixels) - 1, POINTS).astype(int)] + origin
        else:
            self._line, pace = slid[0], slid[1] / max(elapsed_s, 1e-6)
            self._pace += min(elapsed_s / _BRIEF_S, 1) * (pace - self._pace)
        self.centre = self._line.mean(axis=0)


def optics_of(images: list[np.ndarray], overrides: Overrides) -> Optics | None:
    """Return how the worms look in the first frames of a run; None if none lies plainly."""
    optics = calibrate(images, overrides, camera_moves=True).optics
    return None if optics is None else reduced(replace(optics, blanked=False))


def rehearse(image: np.ndarray, *, length_px: float, width_px: float) -> np.ndarray:
    """Use every kernel of a run on a picture of one dark worm, and return its midline."""
    light, contrast = float(image.max()), float(np.ptp(image))
    optics = Optics(polarity="dark", light=light, exposure=light, contrast=contrast)
    optics = replace(optics, floor=contrast / 4, length=length_px, width=width_px)
    detector = Detector(optics)
    blob = detector.detect(Pyramid(image), patches=True).blobs[0]
    restore_crests(detector.map.values, 1.0, blob["trace"])
    midline = blob["trace"][:, :2].astype(float)
    return resample(midline, POINTS) * (length_px / arc_length(midline))
