"""Estimate the size of the worms, by running the network on a few frames at every scale."""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.tracking import Overrides
from undula.posture.body import sides
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.blobs import SLENDERNESS, TRUNK, ramp
from undula.tracking.detection.network import run_network
from undula.tracking.detection.ridges import NetworkWorms, follow_ridges
from undula.tracking.detection.segmentation import by_level_and_width
from undula.tracking.numerics import middle, nearest_pixels, weighted_median

# Fewer frames than this cannot show what is fixed in the image.
_MIN_SAMPLES = 4
# The smallest image that is searched, and the pixels that one magnification may cost.
_SMALLEST_SIDE, _PIXELS_PER_LEVEL = 40, 300_000
# The confidence that ends the search, and the minimum at which a worm is accepted.
_CERTAIN, _CREDIBLE = 0.6, 0.35
# The network takes about 70 bytes a pixel.
_MAX_PIXELS = 25_000_000
# The largest side at which the camera is tested for being fixed, and the quantile of strong detail.
_FIXED_SIDE, _STRONG_DETAIL = 320, 0.85
# Images up to this size are also searched with only their highest-contrast pixels kept. False
# detections are more common there, so they get less weight, and count only if they moved.
_STRONGEST_PIXELS, _STRONGEST_WEIGHT = 70_000, 0.7


class Samples:
    """Frames sampled from a whole recording, with cached medians and network detections."""

    def __init__(self, images: Sequence[np.ndarray], *, camera_moves: bool = False) -> None:
        self.pyramids = [Pyramid(image) for image in images]
        # Frames may differ in size, and the first may be a stray thumbnail.
        least = middle(np.array([image.size for image in images])) / 4
        typical = next(image for image in images if image.size >= least)
        self.shape, self.pixels = typical.shape, typical.size
        has_one_size = all(image.shape == self.shape for image in images)
        self.are_aligned = has_one_size and len(images) >= _MIN_SAMPLES and not camera_moves
        """Whether the frames can be compared pixel by pixel."""
        self._medians: dict[int, np.ndarray] = {}
        self._network_worms: dict[tuple[int, int, bool], NetworkWorms] = {}

    def median(self, reduction: int) -> np.ndarray:
        """Return the median of each pixel at a reduction. The frames must be aligned."""
        if reduction not in self._medians:
            images = [pyramid.at(reduction) for pyramid in self.pyramids]
            self._medians[reduction] = ranked(images, len(images) // 2, brightest_first=True)
        return self._medians[reduction]

    @cached_property
    def are_fixed(self) -> bool:
        """Whether the camera is fixed: most of the strong detail does not move."""
        if not self.are_aligned:
            return False
        reduction = 2 ** max(math.ceil(math.log2(max(self.shape) / _FIXED_SIDE)), 0)
        usual, kept = _detail(self.median(reduction)), []
        for pyramid in self.pyramids[::3]:
            own = _detail(pyramid.at(reduction))
            strong = abs(own) >= np.quantile(abs(own[::2, ::2]), _STRONG_DETAIL)
            kept.append(np.mean(abs(own - usual)[strong] <= abs(own[strong]) / 2))
        return middle(np.array(kept)) > 0.5

    def usual(self, reduction: int) -> np.ndarray | None:
        """Return the median image if the camera is fixed, or else None."""
        return self.median(reduction) if self.are_fixed else None

    def network_worms(self, index: int, reduction: int, *, strongest: bool = False) -> NetworkWorms:
        """Return the network's worms in one frame, or in its highest-contrast pixels alone."""
        key = index, reduction, strongest
        if key not in self._network_worms:
            pyramid, usual = self.pyramids[index], self.usual(reduction)
            self._network_worms[key] = detect_worms(pyramid, reduction, usual, strongest=strongest)
        return self._network_worms[key]

    def count_detections(self) -> int:
        """Return how many objects the network has detected so far."""
        return sum(len(each.score) for each in self._network_worms.values())

    def searched_at(self, reduction: int) -> dict[int, NetworkWorms]:
        """Return the detections so far at a reduction, by the `image_checksum` their image."""
        return {
            image_checksum(self.pyramids[index].at(reduction)): worms
            for (index, own, strongest), worms in self._network_worms.items()
            if own == reduction and not strongest
        }

    def confident_and_still(self) -> Iterator[NetworkWorms]:
        """Yield the confident detections so far that did not move."""
        for (_, _, strongest), worms in self._network_worms.items():
            if not strongest:
                yield worms.only((worms.confidence > _CERTAIN) & (worms.moved == 0))

    def spread(self, reduction: int, pixels: int, *, least: int) -> list[int]:
        """Return the indices of well-spread frames that total about `pixels` at a reduction."""
        count, each = len(self.pyramids), self.pixels / reduction**2
        # Worms gather and leave trails as time passes, so the last frame comes early.
        order = dict.fromkeys([count // 2, count - 1, 0, *range(2, count, 3), *range(count)])
        return list(order)[: max(int(pixels / each), least)]


def image_checksum(image: np.ndarray) -> int:
    """Return a number by which an image is recognised, since samples do not have frame numbers."""
    return zlib.crc32(np.ascontiguousarray(image).data)


def ranked(images: Sequence[np.ndarray], rank: int, *, brightest_first: bool) -> np.ndarray:
    """Return the value of each pixel that has this rank among `images`, counted from 0."""
    keep, drop = (cv2.max, cv2.min) if brightest_first else (cv2.min, cv2.max)
    # Brightness is equalised first, or a pulse of light would decide the ranking.
    lights = np.array([np.median(image[::8, ::8]) for image in images]) + 2.0
    extremes: list[np.ndarray] = []
    for image, gain in zip(images, middle(lights) / lights, strict=True):
        if abs(gain - 1) > 0.02:
            image = cv2.addWeighted(image, gain, image, 0, 0)
        for index, extreme in enumerate(extremes):
            extremes[index], image = keep(extreme, image), drop(extreme, image)
        if len(extremes) <= rank:
            extremes.append(image)
    return extremes[-1]


def _detail(image: np.ndarray) -> np.ndarray:
    reduced = image.astype(np.float32)
    return reduced - cv2.blur(reduced, (9, 9))


def detect_worms(
    pyramid: Pyramid, reduction: int, usual: np.ndarray | None, *, strongest: bool = False
) -> NetworkWorms:
    """Return the worms that the network detects at one reduction, in pixels of the frame."""
    image = pyramid.at(reduction)
    maps = run_network(_strongest_pixels(image)) if strongest else run_network(image, usual)
    worms = follow_ridges(maps).enlarged(reduction)
    if usual is None:
        return worms
    own, lasting = (
        contrast_of(worms, each, reduction)[0] for each in (pyramid, Pyramid(usual, reduction))
    )
    return worms._replace(moved=ramp(lasting / np.where(own, own, np.nan), 0.6, 0.25))


def _strongest_pixels(image: np.ndarray) -> np.ndarray:
    """Keep the darkest or the brightest parts. Deep trails look like worms, but are paler."""
    darkest, light, brightest = np.percentile(image, [0.7, 50, 99.3]).tolist()
    if light == 0:  # A masked image has no trails, and its strongest parts are the agar.
        return np.zeros_like(image)
    level = darkest if light - darkest > brightest - light else brightest
    return by_level_and_width(image, 5, light, level)


def contrast_of(
    network_worms: NetworkWorms, pyramid: Pyramid, reduction: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return how much brighter each worm is than what lies beside it, and that grey level."""
    worms, image = network_worms.enlarged(1 / reduction), pyramid.at(reduction)
    trunk = worms.midline[:, TRUNK]
    width = np.broadcast_to(worms.width[:, None], trunk.shape[:2])
    inside = nearest_pixels(image, sides(trunk, 0.3 * width)).mean(axis=(1, 2))
    left, right = nearest_pixels(image, sides(trunk, 2 * width + 2)).swapaxes(0, 1)
    beside = np.median(np.hstack([left, right]), axis=1)
    return inside - beside, beside


class Size(NamedTuple):
    """The typical worm's size in pixels, its detection scores, and the scale that shows it best."""

    length: float
    width: float
    confidence: float
    moved: float
    reduction: int
    strongest: bool = False


def find_size(samples: Samples, overrides: Overrides) -> Size | None:
    """Return the size of the most confidently detected worms, if there are any."""
    reduction = 2 ** max(int(math.log2(max(samples.shape) / _SMALLEST_SIDE)), 0)
    votes, size = np.empty((0, len(Size._fields) + 1)), None
    while reduction >= 1 and samples.pixels / reduction**2 <= _MAX_PIXELS:
        pixels = samples.pixels / reduction**2
        # A still object may be a rim or a fibre, and the true worms may show at a finer scale.
        is_settled = size and size.confidence > _CERTAIN and (size.moved or not samples.are_fixed)
        if size and is_settled and size.width / reduction > (2.5 if pixels > 1e6 else 12):
            break
        if _may_show(overrides.worm_length_px, reduction):
            frames = samples.spread(reduction, _PIXELS_PER_LEVEL, least=1)[:4]
            views = [(index, False) for index in frames]
            views += [(index, True) for index in frames[:3] if pixels < _STRONGEST_PIXELS]
            for index, strongest in views:
                cast = _votes(samples, index, reduction, overrides, strongest=strongest)
                cast[:, -1] /= len(frames) ** 0.5
                votes = np.vstack([votes, cast])
            size = _winning_size(votes)
        reduction //= 2
    if size is None or size.confidence <= _CREDIBLE:
        return None
    return size if size.confidence > _CERTAIN else _enclosing(size, samples) or size


def _enclosing(size: Size, samples: Samples) -> Size | None:
    """Return the size of far wider worms, if most of these lie inside them.

    Worms in a clump show no tips, so their guts and rows of neurons can outvote them.
    """
    index, reduction = len(samples.pyramids) // 2, 4 * size.reduction
    reduced = samples.pyramids[index].at(reduction)
    if min(reduced.shape) < _SMALLEST_SIDE:
        return None
    small, large = (
        samples.network_worms(index, size.reduction),
        samples.network_worms(index, reduction),
    )
    large = large.only(
        (large.score > 0.6) & (large.width > 2.5 * size.width) & (large.confidence > 0)
    )
    labels = large.enlarged(1 / reduction).labels(reduced.shape, margin=1)
    is_inside = nearest_pixels(labels, small.midline[:, TRUNK] / reduction) >= 0
    if is_inside.mean(axis=1) @ small.confidence <= 0.6 * small.confidence.sum():
        return None
    width, confidence = (
        weighted_median(each, large.length) for each in (large.width, large.confidence)
    )
    return Size(SLENDERNESS * width, width, confidence, 0, reduction)


def _may_show(length_px: float | None, reduction: int) -> bool:
    """Return whether the network can see worms of a stated length at a reduction."""
    return length_px is None or (length_px / reduction < 300 and length_px >= 10 * (reduction - 1))


def _votes(
    samples: Samples, index: int, reduction: int, overrides: Overrides, *, strongest: bool
) -> np.ndarray:
    """Return a vote for each detection: the fields of a `Size`, and a weight."""
    network_worms = samples.network_worms(index, reduction, strongest=strongest)
    contrast = contrast_of(network_worms, samples.pyramids[index], reduction)[0]
    confidence = network_worms.confidence
    if strongest:
        confidence = (
            confidence * _STRONGEST_WEIGHT * (network_worms.moved if samples.are_fixed else 1)
        )
    if overrides.polarity:
        confidence = confidence * ((contrast > 0) == (overrides.polarity == "bright"))
    if overrides.worm_length_px:
        confidence = confidence * ramp(
            abs(np.log(network_worms.length / overrides.worm_length_px)), 0.6, 0.3
        )
    # Trails and larvae are fainter and smaller than the adults that the parameters should suit.
    weight = (
        confidence**2
        * np.sqrt(network_worms.length * (abs(contrast) + 1))
        * (1 + 2 * network_worms.moved)
    )
    view = np.tile([reduction, strongest], (len(weight), 1))
    return np.column_stack(
        [network_worms.length, network_worms.width, confidence, network_worms.moved, view, weight]
    )


def _winning_size(votes: np.ndarray) -> Size | None:
    """Return the size of the group of similar votes with the most weight."""
    votes = votes[np.argsort(-votes[:, -1])[:300]]
    if not votes[:, -1].any():
        return None
    kinds = np.column_stack([np.log(votes[:, :2]), votes[:, -2]])  # length, width and view
    similar = (abs(kinds[:, None] - kinds) < 0.35).all(axis=2)
    # Many weak objects, such as the grain of the agar, must not outvote one clear worm.
    support = similar @ votes[:, -1] ** 2
    *measures, strongest, weight = votes[similar[support.argmax()]].T
    length, width, confidence, moved, reduction = (
        weighted_median(each, weight) for each in measures
    )
    return Size(length, width, confidence, moved, int(reduction), bool(strongest[0]))
