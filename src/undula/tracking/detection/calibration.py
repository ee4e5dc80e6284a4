"""From sampled frames to everything that the detector needs.

The network finds the worms in a few frames. The cheapest foreground that shows nearly all of them,
whole and apart from the background, is then used on every frame.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from undula.model.tracking import Foreground, Overrides, Polarity
from undula.posture.angles import as_complex
from undula.posture.body import sides
from undula.tracking.arrays import nearest_pixels, weighted_median
from undula.tracking.detection.background import Pyramid, exposure_of
from undula.tracking.detection.contrast import BLIND
from undula.tracking.detection.detector import Detections, Detector
from undula.tracking.detection.foregrounds import (
    DRAWN_CONTRAST,
    NO_SCENERY,
    Scenery,
    newly_there,
    separate,
)
from undula.tracking.detection.judge import appearance
from undula.tracking.detection.lettering import Box, find_lettering
from undula.tracking.detection.movement import find_spots
from undula.tracking.detection.optics import EDGE_SHARE, Optics, network_reduction
from undula.tracking.detection.ridges import Marked
from undula.tracking.detection.scenery import find_scenery, without_resting_worms
from undula.tracking.detection.search import Samples, Size, contrast_of, find_size, mark_worms
from undula.tracking.detection.shapes import TRUNK, ramp, shapes_of

SAMPLES = 12
"""How many frames calibration wants."""

# The floor stays within these shares of a typical worm's contrast.
_LEAST_FLOOR, _MOST_FLOOR = 0.22, 0.55
# The pixels that the network may search for worms to compare the foregrounds by. It stops
# early once it has this many worms.
_REFERENCE_PIXELS, _ENOUGH_WORMS = 600_000, 20
# By what share a foreground must beat local contrast. The drawn ones lose pale tips or tight coils.
_HANDICAPS: dict[Foreground, float] = {
    "local contrast": 0.0,
    "change": 0.05,
    "level and width": 0.33,
    "network": 0.3,
}
# The network's handicap grows by this much for each million pixels that it must read in a frame.
_PER_MEGAPIXEL, _LARGEST_HANDICAP = 0.15, 0.45
# If the share that is shown, times the network's sureness, is below the first value, the plate is
# tried as one that keeps changing. That must show more worms by the second factor.
_POOR, _CLEARLY_MORE = 0.5, 1.3
# Worms up to this length in pixels have no body for the network to draw.
_LONGEST_SPECK = 16
# Outlines are this much wider than the bodies that the network marks.
_OUTLINE_WIDTH = 1.2
# Where the agar lies among the grey levels that a mask keeps.
_AGAR_PERCENTILES: dict[Polarity, int] = {"dark": 75, "bright": 25}
# A worm is shown if one object holds this share of its midline, and has a length within the
# second share of its own. A group's area may exceed that of its worms by the last factor.
_WHOLE, _LENGTH_SLACK, _AREA_SLACK = 0.8, 0.22, 1.8


@dataclass(frozen=True)
class Setup:
    """The result of calibration. `optics` is None if no worm was seen among `objects`."""

    optics: Optics | None
    objects: int
    scenery: Scenery = NO_SCENERY


class Pointed(NamedTuple):
    """A frame, and a place (x, y) in it at which a user sees a worm."""

    image: np.ndarray
    place: tuple[float, float]


class _Reference(NamedTuple):
    """The network's worms in one frame, and how much it matters that each is found."""

    pyramid: Pyramid
    worms: Marked
    weight: np.ndarray


class _Trial(NamedTuple):
    """How well a foreground does.

    Attributes
    ----------
    shown, worms
        The share of the reference worms that it shows, and their number in a frame.
    moved
        Whether the typical reference worm moved.
    """

    optics: Optics
    scenery: Scenery
    shown: float
    worms: float
    moved: bool


def calibrate(
    images: list[np.ndarray],
    overrides: Overrides,
    *,
    pointed: Sequence[Pointed] = (),
    camera_moves: bool = False,
) -> Setup:
    """Infer worm size, polarity, foreground, threshold and scenery from frames of a recording."""
    samples = Samples(images, camera_moves=camera_moves)
    lettering = find_lettering(images[0])
    best = _best_foreground(samples, overrides, pointed, lettering)
    if samples.are_fixed and (best is None or best.shown * best.optics.sureness < _POOR):
        other = _on_a_changing_plate(samples, overrides, pointed, lettering)
        if other and other.worms > _CLEARLY_MORE * (best.worms if best else 0):
            best = other
    if best is None:
        spots = find_spots(samples, overrides)
        optics = spots and replace(spots, lettering=lettering)
        scenery = find_scenery(samples, [], optics, optics.coarse) if optics else NO_SCENERY
        return Setup(optics, samples.count_marked(), scenery)
    optics = replace(best.optics, length=overrides.worm_length_px or best.optics.length)
    if overrides.threshold is not None:
        optics = replace(optics, floor=overrides.threshold * optics.contrast)
    return Setup(optics, samples.count_marked(), best.scenery)


def _best_foreground(
    samples: Samples,
    overrides: Overrides,
    pointed: Sequence[Pointed],
    lettering: tuple[Box, ...],
    *,
    tries: int | None = None,
) -> _Trial | None:
    """Try the cheapest foregrounds, or all. Return None if no frame shows the body of a worm."""
    size = find_size(samples, overrides) or _size_at(pointed, samples)
    references = _references(samples, size, pointed) if size else []
    if size is None or not _weights(references).any():
        return None
    best, best_merit = None, -np.inf
    for guess in islice(_guesses(samples, references, size, overrides), tries):
        handicap = _HANDICAPS[guess.foreground]
        if guess.foreground == "network":
            megapixels = samples.pixels / guess.fine**2 / 1e6
            handicap = min(handicap + _PER_MEGAPIXEL * megapixels, _LARGEST_HANDICAP)
        if best_merit < 1 - handicap:  # No foreground can show more than all of the worms.
            trial = _try(replace(guess, lettering=lettering), samples, references, size)
            if (merit := trial.shown * (1 - handicap)) > best_merit:
                best, best_merit = trial, merit
    return best if best_merit > 0 or len(samples.pyramids) == 1 else None


def _on_a_changing_plate(
    samples: Samples, overrides: Overrides, pointed: Sequence[Pointed], lettering: tuple[Box, ...]
) -> _Trial | None:
    """Calibrate on what each frame shows and the samples before and after it do not."""
    moments = without_resting_worms(samples)
    passing = Samples([newly_there(each.at(1), moments) for each in samples.pyramids])
    passing.are_fixed = True  # No detail is left by which to tell.
    pointed = [Pointed(newly_there(image, moments), place) for image, place in pointed]
    # The network would make worms of the faint changes that remain.
    trial = _best_foreground(passing, overrides, pointed, lettering, tries=1)
    if trial is None or not trial.moved:
        return None
    optics = replace(trial.optics, foreground="change")
    reduced = [Pyramid(each).at(optics.fine) for each in moments]
    return trial._replace(optics=optics, scenery=replace(trial.scenery, moments=reduced))


def _size_at(pointed: Sequence[Pointed], samples: Samples) -> Size | None:
    """Return the size of what the network marks best, however doubtfully, where a user points."""
    sizes = []
    for image, place in pointed[:3]:
        pyramid = Pyramid(image)
        for reduction in (each for each in (1, 2, 4, 8, 16) if min(image.shape) >= 16 * each):
            worms = mark_worms(pyramid, reduction, samples.usual(reduction))
            found = np.column_stack([worms.length, worms.width, worms.score])[worms.at(place)]
            for length, width, score in found.tolist():
                sizes.append(Size(length, width, score, 0, reduction))
    return max(sizes, key=lambda size: size.sureness, default=None)


def _references(samples: Samples, size: Size, pointed: Sequence[Pointed]) -> list[_Reference]:
    reduction = min(size.reduction, network_reduction(size.width, samples.pixels))
    references = []
    for index in samples.spread(reduction, _REFERENCE_PIXELS, least=2):
        worms = samples.marked(index, reduction, boldest=size.boldest)
        # Much smaller worms say little about the foreground, and are more often tracks.
        sized = ramp(abs(np.log(worms.length / size.length)), 0.9, 0.3)
        sure = ramp(worms.sureness / size.sureness, 0.3, 0.9)
        references.append(_Reference(samples.pyramids[index], worms, sized * sure))
        if _weights(references).sum() > _ENOUGH_WORMS:
            break
    usual_weight = sum(each.weight.sum() for each in references) / max(len(pointed), 1)
    for image, place in pointed:
        pyramid = Pyramid(image)
        worms = mark_worms(pyramid, reduction, samples.usual(reduction))
        references.append(_Reference(pyramid, worms, worms.at(place) * max(usual_weight / 2, 1)))
    return references


def _guesses(
    samples: Samples, references: list[_Reference], size: Size, overrides: Overrides
) -> Iterator[Optics]:
    """Yield rough optics for each foreground that can be used, the cheapest first."""
    reduction, weight = network_reduction(size.width), _weights(references)
    measured = [contrast_of(each.worms, each.pyramid, reduction) for each in references]
    contrast, light = (
        weighted_median(np.concatenate(one), weight) for one in zip(*measured, strict=True)
    )
    polarity: Polarity = overrides.polarity or ("bright" if contrast > 0 else "dark")
    guess = Optics(
        polarity=polarity,
        light=max(light, 1.0),
        body_level=light + (contrast or 1),
        exposure=max(*(exposure_of(each.at(1)) for each in samples.pyramids), 1.0),
        length=size.length,
        width=max(_OUTLINE_WIDTH * size.width, 2.0),
        contrast=max(abs(contrast), 1.0),
        sureness=size.sureness,
    )
    first = samples.pyramids[0].at(1)
    if _is_masked(first):
        for shade, percentile in _AGAR_PERCENTILES.items():
            if overrides.polarity in (None, shade):
                agar = float(np.percentile(first[first > 0], percentile))
                yield replace(guess, polarity=shade, blanked=True, light=agar, contrast=0.1 * agar)
    yield guess
    if samples.are_fixed:
        yield replace(guess, foreground="change")
    drawn = replace(guess, contrast=DRAWN_CONTRAST, width=max(size.width, 2.0))
    yield replace(drawn, foreground="level and width")
    # A single picture gets the network's worms in any case.
    if len(samples.pyramids) > 1 and size.length > _LONGEST_SPECK:
        yield replace(drawn, foreground="network", reduction=reduction)


def _is_masked(image: np.ndarray) -> bool:
    # A mask leaves a gap between zero and the agar that it keeps; a dark field does not.
    is_mostly_zero = np.mean(image[::8, ::8] == 0) > 0.5
    return bool(is_mostly_zero and image.any() and np.percentile(image[image > 0], 2) > 4)


def _weights(references: list[_Reference]) -> np.ndarray:
    return np.concatenate([each.weight for each in references])


def _try(guess: Optics, samples: Samples, references: list[_Reference], size: Size) -> _Trial:
    """Fit a foreground's threshold and sizes to the reference worms, and see how many it shows."""
    marked = [each.worms for each in references]
    optics = replace(guess, floor=EDGE_SHARE * guess.contrast)
    scenery = find_scenery(samples, marked, optics, size.reduction)
    levels = [separate(each.pyramid, optics, scenery) for each in references]
    detector, on_worms, beside = Detector(optics, scenery), [], []
    for own, reference in zip(levels, references, strict=True):
        detector.look(own)
        trunks = reference.worms.enlarged(1 / optics.fine).midline[:, TRUNK]
        along = np.sort(nearest_pixels(detector.map.image, trunks))
        on_worms.append(along[:, -6])  # About the upper quartile, since a body has pale parts.
        beside.append(_contrast_beside(reference.worms.only(reference.weight > 0), detector))
    weight = _weights(references)
    contrast = max(weighted_median(np.concatenate(on_worms), weight), 1.0)
    optics = _with_floor(replace(optics, contrast=contrast), np.concatenate(beside))

    detector, blobs, shown, alone = Detector(optics, scenery), [], [], []
    for own, reference in zip(levels, references, strict=True):
        objects = detector.measure(detector.components(own))
        owner, is_shown, is_alone = _matched(reference.worms, objects, optics)
        blobs.append(objects.blobs[owner[is_alone]])
        shown.append(is_shown)
        alone.append(is_alone)
    # What lies still may be a fibre, so worms that moved say best how worms look here.
    trust = weight * np.concatenate([1 + 9 * each.moved for each in marked])
    is_coiled = np.concatenate([each.touches_itself for each in marked])
    sure = np.concatenate(alone)
    optics = _with_looks_of(np.concatenate(blobs), trust[sure], is_coiled[sure], optics)
    found = float(weight @ np.concatenate(shown))
    worms = found * optics.sureness / len(references)
    scenery = replace(scenery, marked_width=size.width)
    return _Trial(optics, scenery, found / weight.sum(), worms, size.moved > 0.5)


def _with_floor(optics: Optics, beside: np.ndarray) -> Optics:
    """Set the threshold above what the background shows `beside` the worms."""
    beside = beside[(beside > BLIND) & (beside < 0.6 * optics.contrast)]
    middle, upper, high = np.percentile(np.append(beside, 0), [50, 84, 97])
    noise = float(upper - middle)
    share = np.clip(
        max(middle + 3.5 * noise, 1.3 * high) / optics.contrast, _LEAST_FLOOR, _MOST_FLOOR
    )
    return replace(optics, noise=noise, floor=float(share * optics.contrast))


def _contrast_beside(worms: Marked, detector: Detector) -> np.ndarray:
    optics, midline = detector.optics, worms.midline[:100]
    away = 1.2 * optics.width + 2
    points = sides(midline, np.full(midline.shape[:2], 2 * away))
    # On the inside of a bend, a point may land on the worm again.
    gaps = abs(as_complex(points)[..., None] - as_complex(midline[:, None, None, ::2])).min(axis=-1)
    return nearest_pixels(
        detector.map.image, (points[gaps > 0.85 * away] + 0.5) / optics.fine - 0.5
    )


def _matched(
    worms: Marked, found: Detections, optics: Optics
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each worm's blob, whether that shows it well, and whether it shows it alone."""
    blobs, owners = found.blobs, found.owners_at(worms.midline[:, 3:-3])
    owner = np.sort(owners, axis=1)[:, owners.shape[1] // 2]
    is_whole = (owner >= 0) & ((owners == owner[:, None]).mean(axis=1) >= _WHOLE)
    if not is_whole.any():
        return owner, is_whole, is_whole
    own, shapes = blobs[owner], shapes_of(blobs[owner])
    # Blur and the threshold widen every body by a pixel or two.
    areas = 0.8 * worms.length * (worms.width + 1.5 * optics.fine) * np.minimum(2 * worms.score, 1)
    expected = np.bincount(owner[owner >= 0], areas[owner >= 0], len(blobs))[owner]
    is_whole &= own["area"] < _AREA_SLACK * expected
    is_alone, is_coiled = areas > 0.8 * expected, worms.touches_itself
    is_traced = shapes.plain & (abs(shapes.length / worms.length - 1) < _LENGTH_SLACK)
    is_shown = is_whole & (is_traced | is_coiled | ~is_alone | own["at_edge"])
    return owner, is_shown, is_shown & is_alone & ~own["at_edge"]


def _with_looks_of(
    blobs: np.ndarray, weight: np.ndarray, is_coiled: np.ndarray, optics: Optics
) -> Optics:
    """Return `optics` with the size and looks of sure worms, as its foreground shows them."""
    if not weight.any():
        return optics
    # The scenery was measured on these levels of the pyramid.
    optics = replace(optics, reduction=optics.fine, coarse_reduction=optics.coarse)
    shapes = shapes_of(blobs)
    is_open = shapes.plain & ~is_coiled
    if not (weight * is_open).any():  # Only the area of a coiled worm shows its length.
        optics = replace(optics, width=optics.width / _OUTLINE_WIDTH + optics.fine)
        length = optics.length * weighted_median(blobs["area"], weight) / optics.area
        return replace(optics, length=length)
    weight = weight * is_open
    length, width = (weighted_median(values, weight) for values in (shapes.length, shapes.width))
    optics = replace(optics, length=length, width=width)
    looks = appearance(blobs, optics).values()
    return replace(optics, looks=tuple(weighted_median(values, weight) for values in looks))
