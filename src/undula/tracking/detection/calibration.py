"""Infer the detection parameters and the static background from sampled frames.

The network finds reference worms in a few frames. The cheapest segmentation method ("foreground")
that recovers nearly all of them intact is then used on every frame.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.tracking import Foreground, Overrides, Polarity
from undula.posture.angles import as_complex
from undula.posture.body import sides
from undula.tracking.detection.background import Pyramid, exposure_of, local_contrast
from undula.tracking.detection.blobs import TRUNK, ramp, shapes_of
from undula.tracking.detection.classifier import appearance
from undula.tracking.detection.contrast import BLIND, Clutter
from undula.tracking.detection.detector import Detections, Detector
from undula.tracking.detection.lettering import Box, find_lettering
from undula.tracking.detection.movement import find_spots
from undula.tracking.detection.params import EDGE_FRACTION, DetectionParams, network_reduction
from undula.tracking.detection.ridges import NetworkWorms
from undula.tracking.detection.segmentation import (
    DRAWN_CONTRAST,
    NO_BACKGROUND,
    StaticBackground,
    segment,
    subtract_neighbours,
)
from undula.tracking.detection.size_search import (
    Samples,
    Size,
    contrast_of,
    find_size,
    ranked,
)
from undula.tracking.numerics import nearest_pixels, weighted_median

SAMPLES = 12
"""The number of frames to sample for calibration."""

# The threshold stays within these fractions of a typical worm's contrast.
_MIN_FLOOR, _MAX_FLOOR = 0.22, 0.55
# The search for reference worms stops after this many pixels, or this many worms.
_REFERENCE_PIXELS, _ENOUGH_WORMS = 600_000, 20
# The margin by which a method must beat local contrast. The last two lose pale tips or tight coils.
_PENALTIES: dict[Foreground, float] = {
    "local contrast": 0.0,
    "change": 0.05,
    "level and width": 0.33,
    "network": 0.3,
}
# The network's penalty grows by this much per megapixel of a frame, up to the second value.
_PER_MEGAPIXEL, _MAX_PENALTY = 0.15, 0.45
# If recall times the network's confidence is below the first value, a changing background is tried.
# It is chosen if it gives more worms by the second factor.
_POOR, _CLEARLY_MORE = 0.5, 1.3
# Worms up to this length in pixels are too small for segmentation by the network.
_LONGEST_SPECK = 16
# Thresholded outlines are wider than the network's worms by this factor.
_OUTLINE_WIDTH = 1.2
# Where the agar lies among the grey levels that a mask keeps.
_AGAR_PERCENTILES: dict[Polarity, int] = {"dark": 75, "bright": 25}
# A reference worm is recovered if one blob covers this fraction of its midline and matches its
# length within the second fraction. A group's area may exceed its worms' by the last factor.
_WHOLE, _LENGTH_SLACK, _AREA_SLACK = 0.8, 0.22, 1.8

# Strong clutter is subtracted with this factor, so that its flicker leaves no residue.
_OVERSHOOT = 1.2
# What has this network score in half of the frames is not clutter: the classifier decides on it.
_MAY_BE_A_WORM = 0.25


@dataclass(frozen=True)
class Setup:
    """The result of calibration. `params` is None if none of the `objects` was a worm.

    `searched` has the network's worms in some samples, so that the audit need not search those.
    """

    params: DetectionParams | None
    objects: int
    static: StaticBackground = NO_BACKGROUND
    searched: dict[int, NetworkWorms] = field(default_factory=dict)


class _Reference(NamedTuple):
    """The network's worms in one frame, and each one's weight in the recall."""

    pyramid: Pyramid
    worms: NetworkWorms
    weight: np.ndarray


class _Trial(NamedTuple):
    """The result of trying one segmentation method.

    Attributes
    ----------
    recovered, worms
        The fraction of the reference worms that it recovers, and their number per frame.
    moved
        Whether the typical reference worm moved.
    """

    params: DetectionParams
    static: StaticBackground
    recovered: float
    worms: float
    moved: bool


def calibrate(
    images: list[np.ndarray],
    overrides: Overrides,
    *,
    camera_moves: bool = False,
) -> Setup:
    """Infer worm size, polarity, segmentation method, threshold and static background."""
    samples = Samples(images, camera_moves=camera_moves)
    lettering = find_lettering(images[0])
    best = _best_foreground(samples, overrides, lettering)
    if samples.are_fixed and (best is None or best.recovered * best.params.confidence < _POOR):
        other = _with_changing_background(samples, overrides, lettering)
        if other and other.worms > _CLEARLY_MORE * (best.worms if best else 0):
            best = other
    if best is None:
        spots = find_spots(samples, overrides)
        params = spots and replace(spots, lettering=lettering)
        static = (
            find_static_background(samples, [], params, params.coarse) if params else NO_BACKGROUND
        )
        return Setup(params, samples.count_detections(), static)
    params = replace(best.params, length=overrides.worm_length_px or best.params.length)
    if overrides.threshold is not None:
        params = replace(params, floor=overrides.threshold * params.contrast)
    searched = {} if best.static.sample_images else samples.searched_at(best.static.reduction)
    return Setup(params, samples.count_detections(), best.static, searched)


def _best_foreground(
    samples: Samples,
    overrides: Overrides,
    lettering: tuple[Box, ...],
    *,
    tries: int | None = None,
) -> _Trial | None:
    """Return the best of the first `tries` methods, or None if no frame shows a worm's body."""
    size = find_size(samples, overrides)
    references = _references(samples, size) if size else []
    if size is None or not _weights(references).any():
        return None
    best, best_merit = None, -np.inf
    for guess in islice(_guesses(samples, references, size, overrides), tries):
        penalty = _PENALTIES[guess.foreground]
        if guess.foreground == "network":
            megapixels = samples.pixels / guess.fine**2 / 1e6
            penalty = min(penalty + _PER_MEGAPIXEL * megapixels, _MAX_PENALTY)
        if best_merit < 1 - penalty:  # No method can recover more than all of the worms.
            trial = _try_method(replace(guess, lettering=lettering), samples, references, size)
            merit = trial.recovered * (1 - penalty)
            if merit > best_merit:
                best, best_merit = trial, merit
    return best if best_merit > 0 or len(samples.pyramids) == 1 else None


def _with_changing_background(
    samples: Samples,
    overrides: Overrides,
    lettering: tuple[Box, ...],
) -> _Trial | None:
    """Calibrate on the difference between each sample and its two neighbours."""
    sample_images = without_resting_worms(samples)
    passing = Samples([subtract_neighbours(each.at(1), sample_images) for each in samples.pyramids])
    passing.are_fixed = True  # The differences have no detail left to test this on.
    # Only local contrast is tried: the network would mistake the remaining noise for worms.
    trial = _best_foreground(passing, overrides, lettering, tries=1)
    if trial is None or not trial.moved:
        return None
    params = replace(trial.params, foreground="change")
    reduced = [Pyramid(each).at(params.fine) for each in sample_images]
    return trial._replace(params=params, static=replace(trial.static, sample_images=reduced))


def _references(samples: Samples, size: Size) -> list[_Reference]:
    reduction = min(size.reduction, network_reduction(size.width, samples.pixels))
    references = []
    for index in samples.spread(reduction, _REFERENCE_PIXELS, least=2):
        worms = samples.network_worms(index, reduction, strongest=size.strongest)
        # Much smaller detections say little about the method, and are often trails in the agar.
        sized = ramp(abs(np.log(worms.length / size.length)), 0.9, 0.3)
        sure = ramp(worms.confidence / size.confidence, 0.3, 0.9)
        references.append(_Reference(samples.pyramids[index], worms, sized * sure))
        if _weights(references).sum() > _ENOUGH_WORMS:
            break
    return references


def _guesses(
    samples: Samples, references: list[_Reference], size: Size, overrides: Overrides
) -> Iterator[DetectionParams]:
    """Yield initial parameters for each applicable segmentation method, the cheapest first."""
    reduction, weight = network_reduction(size.width), _weights(references)
    measured = [contrast_of(each.worms, each.pyramid, reduction) for each in references]
    contrast, light = (
        weighted_median(np.concatenate(one), weight) for one in zip(*measured, strict=True)
    )
    polarity: Polarity = overrides.polarity or ("bright" if contrast > 0 else "dark")
    guess = DetectionParams(
        polarity=polarity,
        light=max(light, 1.0),
        body_level=light + (contrast or 1),
        exposure=max(*(exposure_of(each.at(1)) for each in samples.pyramids), 1.0),
        length=size.length,
        width=max(_OUTLINE_WIDTH * size.width, 2.0),
        contrast=max(abs(contrast), 1.0),
        confidence=size.confidence,
    )
    first = samples.pyramids[0].at(1)
    if is_masked(first):
        for shade, percentile in _AGAR_PERCENTILES.items():
            if overrides.polarity in (None, shade):
                agar = float(np.percentile(first[first > 0], percentile))
                yield replace(guess, polarity=shade, blanked=True, light=agar, contrast=0.1 * agar)
    yield guess
    if samples.are_fixed:
        yield replace(guess, foreground="change")
    drawn = replace(guess, contrast=DRAWN_CONTRAST, width=max(size.width, 2.0))
    yield replace(drawn, foreground="level and width")
    # For a single image, the network's worms are added later in any case.
    if len(samples.pyramids) > 1 and size.length > _LONGEST_SPECK:
        yield replace(drawn, foreground="network", reduction=reduction)


def is_masked(image: np.ndarray) -> bool:
    """Return whether the background has been set to zero, except around the worms."""
    # A masked video has a gap between zero and the agar's grey levels. Dark field has none.
    is_mostly_zero = np.mean(image[::8, ::8] == 0) > 0.5
    return bool(is_mostly_zero and image.any() and np.percentile(image[image > 0], 2) > 4)


def _weights(references: list[_Reference]) -> np.ndarray:
    return np.concatenate([each.weight for each in references])


def _try_method(
    guess: DetectionParams, samples: Samples, references: list[_Reference], size: Size
) -> _Trial:
    """Fit a method's threshold and sizes to the reference worms, and measure its recall."""
    network_worms = [each.worms for each in references]
    params = replace(guess, floor=EDGE_FRACTION * guess.contrast)
    static = find_static_background(samples, network_worms, params, size.reduction)
    levels = [segment(each.pyramid, params, static) for each in references]
    detector, on_worms, beside = Detector(params, static), [], []
    for own, reference in zip(levels, references, strict=True):
        detector.update_map(own)
        trunks = reference.worms.enlarged(1 / params.fine).midline[:, TRUNK]
        along = np.sort(nearest_pixels(detector.map.image, trunks))
        on_worms.append(along[:, -6])  # About the upper quartile, since a body has pale parts.
        beside.append(_contrast_beside(reference.worms.only(reference.weight > 0), detector))
    weight = _weights(references)
    contrast = max(weighted_median(np.concatenate(on_worms), weight), 1.0)
    params = with_floor(replace(params, contrast=contrast), np.concatenate(beside))

    detector, blobs, recovered, alone = Detector(params, static), [], [], []
    for own, reference in zip(levels, references, strict=True):
        objects = detector.measure(detector.components(own))
        owner, is_shown, is_alone = _matched(reference.worms, objects, params)
        blobs.append(objects.blobs[owner[is_alone]])
        recovered.append(is_shown)
        alone.append(is_alone)
    # A still object may be a fibre, so worms that moved get more weight.
    trust = weight * np.concatenate([1 + 9 * each.moved for each in network_worms])
    is_coiled = np.concatenate([each.touches_itself for each in network_worms])
    sure = np.concatenate(alone)
    params = _with_appearance_of(np.concatenate(blobs), trust[sure], is_coiled[sure], params)
    found = float(weight @ np.concatenate(recovered))
    worms = found * params.confidence / len(references)
    static = replace(static, network_width=size.width)
    return _Trial(params, static, found / weight.sum(), worms, size.moved > 0.5)


def with_floor(params: DetectionParams, beside: np.ndarray) -> DetectionParams:
    """Set the threshold above the contrast of the background `beside` the worms."""
    beside = beside[(beside > BLIND) & (beside < 0.6 * params.contrast)]
    middle, upper, high = np.percentile(np.append(beside, 0), [50, 84, 97])
    noise = float(upper - middle)
    fraction = np.clip(
        max(middle + 3.5 * noise, 1.3 * high) / params.contrast, _MIN_FLOOR, _MAX_FLOOR
    )
    return replace(params, noise=noise, floor=float(fraction * params.contrast))


def _contrast_beside(worms: NetworkWorms, detector: Detector) -> np.ndarray:
    params, midline = detector.params, worms.midline[:100]
    away = 1.2 * params.width + 2
    points = sides(midline, np.full(midline.shape[:2], 2 * away))
    # On the inside of a bend, a point may land on the worm again.
    gaps = abs(as_complex(points)[..., None] - as_complex(midline[:, None, None, ::2])).min(axis=-1)
    return nearest_pixels(
        detector.map.image, (points[gaps > 0.85 * away] + 0.5) / params.fine - 0.5
    )


def _matched(
    worms: NetworkWorms, found: Detections, params: DetectionParams
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each worm's blob, whether that recovers the worm, and whether it holds no other."""
    blobs, owners = found.blobs, found.owners_at(worms.midline[:, 3:-3])
    owner = np.sort(owners, axis=1)[:, owners.shape[1] // 2]
    is_whole = (owner >= 0) & ((owners == owner[:, None]).mean(axis=1) >= _WHOLE)
    if not is_whole.any():
        return owner, is_whole, is_whole
    own, shapes = blobs[owner], shapes_of(blobs[owner])
    # Blur and the threshold widen every body by a pixel or two.
    areas = 0.8 * worms.length * (worms.width + 1.5 * params.fine) * np.minimum(2 * worms.score, 1)
    expected = np.bincount(owner[owner >= 0], areas[owner >= 0], len(blobs))[owner]
    is_whole &= own["area"] < _AREA_SLACK * expected
    is_alone, is_coiled = areas > 0.8 * expected, worms.touches_itself
    is_traced = shapes.simple & (abs(shapes.length / worms.length - 1) < _LENGTH_SLACK)
    is_shown = is_whole & (is_traced | is_coiled | ~is_alone | own["at_edge"])
    return owner, is_shown, is_shown & is_alone & ~own["at_edge"]


def _with_appearance_of(
    blobs: np.ndarray, weight: np.ndarray, is_coiled: np.ndarray, params: DetectionParams
) -> DetectionParams:
    """Return `params` with the size and appearance of the blobs of confident worms."""
    if not weight.any():
        return params
    # The reductions are fixed, because the static background was measured at them.
    params = replace(params, reduction=params.fine, coarse_reduction=params.coarse)
    shapes = shapes_of(blobs)
    is_open = shapes.simple & ~is_coiled
    if not (weight * is_open).any():  # Only the area of a coiled worm shows its length.
        params = replace(params, width=params.width / _OUTLINE_WIDTH + params.fine)
        length = params.length * weighted_median(blobs["area"], weight) / params.area
        return replace(params, length=length)
    weight = weight * is_open
    length, width = (weighted_median(values, weight) for values in (shapes.length, shapes.width))
    params = replace(params, length=length, width=width)
    features = appearance(blobs, params).values()
    return replace(params, features=tuple(weighted_median(values, weight) for values in features))


def find_static_background(
    samples: Samples, network_worms: list[NetworkWorms], params: DetectionParams, finest: int
) -> StaticBackground:
    """Return the fixed parts of the image, such as rims and debris, but no resting worm.

    `network_worms` are the detections in some samples, which were best at the reduction `finest`.
    """
    reduction = min(network_reduction(params.width, samples.pixels), finest)
    reduction = params.fine if params.foreground == "network" else max(reduction, params.fine)
    static = StaticBackground(usual=samples.usual(reduction), reduction=reduction)
    if not samples.are_aligned or params.blanked or params.redraws_worms:
        return static
    # The quartile on the side opposite to the worms' grey level contains no passing worm.
    images = [pyramid.at(params.fine) for pyramid in samples.pyramids]
    plate = ranked(images, len(images) // 4, brightest_first=params.polarity == "dark")
    levels = local_contrast(Pyramid(plate, params.fine), params)
    resting = _resting_worms(network_worms, plate.shape, params)
    if params.foreground == "change":
        behind = cv2.resize(levels.background, plate.shape[::-1])
        return replace(static, plate=np.where(resting, behind, plate))
    detector = Detector(replace(params, floor=0.5 * params.floor))
    detector.update_map(levels)
    if not len(detector.map.active):
        return static
    fine = np.maximum(detector.map.image, 0)
    fine[resting] = 0
    fine[fine > params.floor] *= _OVERSHOOT
    (rows, columns), ratio = levels.difference.shape, params.coarse // params.fine
    coarse = levels.difference * ~resting[::ratio, ::ratio][:rows, :columns]
    return replace(static, clutter=Clutter(fine, coarse))


def without_resting_worms(samples: Samples) -> list[np.ndarray]:
    """Return the samples with confident, still worms inpainted, so that differencing keeps them."""
    images = [pyramid.at(1) for pyramid in samples.pyramids]
    resting = np.zeros(images[0].shape, np.uint8)
    for worms in samples.confident_and_still():
        resting[worms.labels(resting.shape, margin=worms.width.max(initial=0) / 2) >= 0] = 1
    if not resting.any():
        return images
    behind = cv2.inpaint(samples.median(1), resting, 3, cv2.INPAINT_NS)
    return [np.where(resting, behind, image) for image in images]


def _resting_worms(
    network_worms: list[NetworkWorms], shape: tuple[int, ...], params: DetectionParams
) -> np.ndarray:
    visits = np.zeros(shape, np.uint8)
    for each in network_worms:
        worms = each.only(each.score > _MAY_BE_A_WORM).enlarged(1 / params.fine)
        visits += worms.labels(shape, margin=0.8 * params.width / params.fine + 1) >= 0
    return visits >= max(len(network_worms) / 2, 1)
