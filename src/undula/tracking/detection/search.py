"""The search for worms of unknown size in a few frames, by the network at every magnification."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.tracking import Overrides
from undula.posture.body import sides
from undula.tracking.arrays import middle, nearest_pixels, weighted_median
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.foregrounds import by_level_and_width
from undula.tracking.detection.network import run_network
from undula.tracking.detection.ridges import Marked, follow_ridges
from undula.tracking.detection.shapes import TRUNK, ramp

# Fewer frames than this cannot show what is fixed in the picture.
_LEAST_SAMPLES = 4
# The smallest picture that is searched, and the pixels that one magnification may cost.
_SMALLEST_SIDE, _PIXELS_PER_LEVEL = 40, 300_000
# The least `sureness` of a worm that ends the search, and of one that is believed in at all.
_CERTAIN, _CREDIBLE = 0.6, 0.35
# The network takes about 70 bytes a pixel.
_MOST_PIXELS = 25_000_000
# The length of a worm in widths, for when its tips are hidden.
_USUAL_SLENDERNESS = 13
# The largest side at which the camera is tested for being fixed, and the quantile of strong detail.
_FIXED_SIDE, _STRONG_DETAIL = 320, 0.85
# Worms are also sought among the boldest pixels alone, in pictures up to this size. Without their
# surroundings other things pass for worms more easily, so these count less, and only if they moved.
_BOLDEST_PIXELS, _BOLDEST_TRUST = 70_000, 0.7


class Samples:
    """Frames from all over a recording."""

    def __init__(self, images: Sequence[np.ndarray], *, camera_moves: bool = False) -> None:
        self.pyramids = [Pyramid(image) for image in images]
        # Frames may differ in size, and the first may be a stray thumbnail.
        least = middle(np.array([image.size for image in images])) / 4
        typical = next(image for image in images if image.size >= least)
        self.shape, self.pixels = typical.shape, typical.size
        has_one_size = all(image.shape == self.shape for image in images)
        self.are_aligned = has_one_size and len(images) >= _LEAST_SAMPLES and not camera_moves
        """Whether a pixel may show the same place in every frame."""
        self._medians: dict[int, np.ndarray] = {}
        self._marked: dict[tuple[int, int, bool], Marked] = {}

    def median(self, reduction: int) -> np.ndarray:
        """Return the median of each pixel at a reduction. The frames must be aligned."""
        if reduction not in self._medians:
            images = [pyramid.at(reduction) for pyramid in self.pyramids]
            self._medians[reduction] = ranked(images, len(images) // 2, brightest_first=True)
        return self._medians[reduction]

    @cached_property
    def are_fixed(self) -> bool:
        """Whether most of the picture's strong detail stays in its place."""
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
        """Return what the picture usually shows, if the camera is fixed."""
        return self.median(reduction) if self.are_fixed else None

    def marked(self, index: int, reduction: int, *, boldest: bool = False) -> Marked:
        """Return the worms that the network marks in one frame, or in its `boldest` pixels."""
        if (key := (index, reduction, boldest)) not in self._marked:
            pyramid, usual = self.pyramids[index], self.usual(reduction)
            self._marked[key] = mark_worms(pyramid, reduction, usual, boldest=boldest)
        return self._marked[key]

    def count_marked(self) -> int:
        """Return how many objects the network has marked so far."""
        return sum(len(each.score) for each in self._marked.values())

    def sure_and_still(self) -> Iterator[Marked]:
        """Yield the worms marked so far that are certain, and that most frames show in place."""
        for (_, _, boldest), worms in self._marked.items():
            if not boldest:
                yield worms.only((worms.sureness > _CERTAIN) & (worms.moved == 0))

    def spread(self, reduction: int, pixels: int, *, least: int) -> list[int]:
        """Return as many frames as have about `pixels` at a reduction, each far from the last."""
        count, each = len(self.pyramids), self.pixels / reduction**2
        # Worms gather and leave tracks as time passes, so the last frame comes early.
        order = dict.fromkeys([count // 2, count - 1, 0, *range(2, count, 3), *range(count)])
        return list(order)[: max(int(pixels / each), least)]


def ranked(images: Sequence[np.ndarray], rank: int, *, brightest_first: bool) -> np.ndarray:
    """Return the value of each pixel that has this rank among `images`, counted from 0."""
    keep, drop = (cv2.max, cv2.min) if brightest_first else (cv2.min, cv2.max)
    # Were the light not evened out first, a pulse would decide the ranking.
    lights = np.array([np.median(image[::8, ::8]) for image in images]) + 2.0
    extremes: list[np.ndarray] = []
    for image, gain in zip(images, middle(lights) / lights, strict=True):
        if abs(gain - 1) > 0.02:
            image = cv2.addWeighted(image, gain, image, 0, 0)
        for place, extreme in enumerate(extremes):
            extremes[place], image = keep(extreme, image), drop(extreme, image)
        if len(extremes) <= rank:
            extremes.append(image)
    return extremes[-1]


def _detail(image: np.ndarray) -> np.ndarray:
    picture = image.astype(np.float32)
    return picture - cv2.blur(picture, (9, 9))


def mark_worms(
    pyramid: Pyramid, reduction: int, usual: np.ndarray | None, *, boldest: bool = False
) -> Marked:
    """Return the worms that the network marks at one reduction, in pixels of the frame."""
    image = pyramid.at(reduction)
    maps = run_network(_boldest(image)) if boldest else run_network(image, usual)
    worms = follow_ridges(maps).enlarged(reduction)
    if usual is None:
        return worms
    own, lasting = (
        contrast_of(worms, each, reduction)[0] for each in (pyramid, Pyramid(usual, reduction))
    )
    return worms._replace(moved=ramp(lasting / np.where(own, own, np.nan), 0.6, 0.25))


def _boldest(image: np.ndarray) -> np.ndarray:
    """Keep the darkest or the brightest parts. Deep tracks look like worms, but are paler."""
    darkest, light, brightest = np.percentile(image, [0.7, 50, 99.3]).tolist()
    if light == 0:  # A masked picture has no tracks, and its boldest parts are the agar.
        return np.zeros_like(image)
    level = darkest if light - darkest > brightest - light else brightest
    return by_level_and_width(image, 5, light, level)


def contrast_of(marked: Marked, pyramid: Pyramid, reduction: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how much brighter each worm is than what lies beside it, and that grey level."""
    worms, image = marked.enlarged(1 / reduction), pyramid.at(reduction)
    trunk = worms.midline[:, TRUNK]
    width = np.broadcast_to(worms.width[:, None], trunk.shape[:2])
    inside = nearest_pixels(image, sides(trunk, 0.3 * width)).mean(axis=(1, 2))
    left, right = nearest_pixels(image, sides(trunk, 2 * width + 2)).swapaxes(0, 1)
    beside = np.median(np.hstack([left, right]), axis=1)
    return inside - beside, beside


class Size(NamedTuple):
    """The typical worm's size in pixels, how it was marked, and the view that shows it best."""

    length: float
    width: float
    sureness: float
    moved: float
    reduction: int
    boldest: bool = False


def find_size(samples: Samples, overrides: Overrides) -> Size | None:
    """Return the size of the most convincing kind of worm, if there is one."""
    reduction = 2 ** max(int(math.log2(max(samples.shape) / _SMALLEST_SIDE)), 0)
    votes, size = np.empty((0, len(Size._fields) + 1)), None
    while reduction >= 1 and samples.pixels / reduction**2 <= _MOST_PIXELS:
        pixels = samples.pixels / reduction**2
        # What never moves may be a rim or a fibre, with the true worms still to come.
        is_settled = size and size.sureness > _CERTAIN and (size.moved or not samples.are_fixed)
        if size and is_settled and size.width / reduction > (2.5 if pixels > 1e6 else 12):
            break
        if _may_show(overrides.worm_length_px, reduction):
            frames = samples.spread(reduction, _PIXELS_PER_LEVEL, least=1)[:4]
            views = [(index, False) for index in frames]
            views += [(index, True) for index in frames[:3] if pixels < _BOLDEST_PIXELS]
            for index, boldest in views:
                cast = _votes(samples, index, reduction, overrides, boldest=boldest)
                cast[:, -1] /= len(frames) ** 0.5
                votes = np.vstack([votes, cast])
            size = _elect(votes)
        reduction //= 2
    if size is None or size.sureness <= _CREDIBLE:
        return None
    return size if size.sureness > _CERTAIN else _enclosing(size, samples) or size


def _enclosing(size: Size, samples: Samples) -> Size | None:
    """Return the size of far wider worms, if most of these lie inside them.

    Worms in a clump show no tips, so their guts and rows of neurons can outvote them.
    """
    index, reduction = len(samples.pyramids) // 2, 4 * size.reduction
    if min((picture := samples.pyramids[index].at(reduction)).shape) < _SMALLEST_SIDE:
        return None
    small, large = samples.marked(index, size.reduction), samples.marked(index, reduction)
    large = large.only(
        (large.score > 0.6) & (large.width > 2.5 * size.width) & (large.sureness > 0)
    )
    labels = large.enlarged(1 / reduction).labels(picture.shape, margin=1)
    is_inside = nearest_pixels(labels, small.midline[:, TRUNK] / reduction) >= 0
    if is_inside.mean(axis=1) @ small.sureness <= 0.6 * small.sureness.sum():
        return None
    width, sureness = (
        weighted_median(each, large.length) for each in (large.width, large.sureness)
    )
    return Size(_USUAL_SLENDERNESS * width, width, sureness, 0, reduction)


def _may_show(length_px: float | None, reduction: int) -> bool:
    """Say whether the network can see worms of a stated length at a reduction."""
    return length_px is None or (length_px / reduction < 300 and length_px >= 10 * (reduction - 1))


def _votes(
    samples: Samples, index: int, reduction: int, overrides: Overrides, *, boldest: bool
) -> np.ndarray:
    """Return a row for each worm that is marked: the fields of a `Size`, and a weight."""
    marked = samples.marked(index, reduction, boldest=boldest)
    contrast = contrast_of(marked, samples.pyramids[index], reduction)[0]
    sureness = marked.sureness
    if boldest:
        sureness = sureness * _BOLDEST_TRUST * (marked.moved if samples.are_fixed else 1)
    if overrides.polarity:
        sureness = sureness * ((contrast > 0) == (overrides.polarity == "bright"))
    if overrides.worm_length_px:
        sureness = sureness * ramp(abs(np.log(marked.length / overrides.worm_length_px)), 0.6, 0.3)
    # Tracks and larvae are fainter and smaller than the adults that the optics should suit.
    weight = sureness**2 * np.sqrt(marked.length * (abs(contrast) + 1)) * (1 + 2 * marked.moved)
    view = np.tile([reduction, boldest], (len(weight), 1))
    return np.column_stack([marked.length, marked.width, sureness, marked.moved, view, weight])


def _elect(votes: np.ndarray) -> Size | None:
    """Return the size of the heaviest group of similar worms."""
    votes = votes[np.argsort(-votes[:, -1])[:300]]
    if not votes[:, -1].any():
        return None
    kinds = np.column_stack([np.log(votes[:, :2]), votes[:, -2]])  # length, width and view
    similar = (abs(kinds[:, None] - kinds) < 0.35).all(axis=2)
    # Many weak objects, such as the grain of the agar, must not outvote one clear worm.
    support = similar @ votes[:, -1] ** 2
    *measures, boldest, weight = votes[similar[support.argmax()]].T
    length, width, sureness, moved, reduction = (weighted_median(each, weight) for each in measures)
    return Size(length, width, sureness, moved, int(reduction), bool(boldest[0]))
