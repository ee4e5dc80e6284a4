"""Describe the worm that a user points at: its size, and the settings that segment it best.

The surroundings of the position are segmented at every scale, with both polarities and by every
method. The recording's own calibration is not used, since that is what missed the worm.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.examples import Appearance
from undula.model.tracking import Polarity
from undula.posture.angles import as_complex
from undula.tracking.detection.background import Pyramid, exposure_of
from undula.tracking.detection.blobs import SLENDERNESS, shapes_of, thickness
from undula.tracking.detection.calibration import find_static_background, is_masked, with_floor
from undula.tracking.detection.classifier import appearance, in_context, log_odds
from undula.tracking.detection.contrast import BLIND
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.params import SHORTEST_MIDLINE_PX, DetectionParams, network_reduction
from undula.tracking.detection.ridges import NetworkWorms
from undula.tracking.detection.segmentation import (
    DRAWN_CONTRAST,
    NO_BACKGROUND,
    StaticBackground,
    segment,
)
from undula.tracking.detection.size_search import Samples, contrast_of, detect_worms

REACH_PX = 4.0
"""How far from a worm's body an example may lie, by default."""

# The body widths that are tried, in pixels. Each is refined from what it shows.
_WIDTHS_PX = (2.5, 4.5, 9.0, 18.0, 36.0, 72.0)
# The surroundings extend this many widths from the position, and at least this many pixels.
_SURROUNDINGS, _LEAST_PX = 22, 64
_POLARITIES: tuple[Polarity, ...] = ("dark", "bright")
# A worm has moved if the median image has less than this fraction of its contrast.
_MOVED = 0.3
# An object is taken for a worm from this merit on. See `_merit`.
_LEAST_MERIT = -1.0
# An object is plain to see if it has this `distinctness`, and is this many widths long.
_DISTINCT, _SLENDER = 8.0, 5.0
# Two methods show the same body if its lengths differ by less than this fraction.
_SAME_LENGTH = 0.15
# On frames of more pixels the network takes over 50 ms each, so a threshold stands in for it from
# this `distinctness` on, and with this difference in length.
_COSTLY_PIXELS, _DISTINCT_IF_COSTLY, _SAME_LENGTH_IF_COSTLY = 350_000, 5.0, 0.35


class Sighting(NamedTuple):
    """A worm that was pointed at, (49, 2) points along it, and the one nearest to the position."""

    appearance: Appearance
    position: tuple[float, float]
    midline: np.ndarray


@dataclass(frozen=True, eq=False)
class _View:
    """The object at the position, as one method segments it.

    Attributes
    ----------
    params
        The method's settings, with the object's own size and contrast.
    blob
        (1,) its record, in pixels of the surroundings.
    distinctness
        Its contrast, in standard deviations of the background.
    gap
        Its distance from the position, as a fraction of the reach.
    """

    surroundings: "_Surroundings"
    params: DetectionParams
    static: StaticBackground
    blob: np.ndarray
    distinctness: float
    gap: float

    @property
    def midline(self) -> np.ndarray:
        return self.blob["trace"][0, :, :2] + self.surroundings.origin

    @property
    def is_plain(self) -> bool:
        """Whether a mere threshold shows a slender tube, whatever the trained models make of it."""
        params = self.params
        return (
            not params.redraws_worms
            and self.distinctness > _DISTINCT
            and params.length > max(_SLENDER * params.width, SHORTEST_MIDLINE_PX)
            and bool(shapes_of(self.blob).simple[0])
        )


class _Surroundings:
    """The part of a frame around a position, for worms of about one width."""

    def __init__(
        self, image: np.ndarray, position: np.ndarray, samples: Samples, width: float, reach: float
    ) -> None:
        half = max(round(_SURROUNDINGS * width), _LEAST_PX)
        self.origin = np.maximum(position.astype(int) - half, 0)
        (left, top), (right, bottom) = self.origin, position.astype(int) + half
        box = np.s_[top:bottom, left:right]
        self.pyramid, self.position = Pyramid(image[box]), position - self.origin
        self.width, self.reach, self.reduction = width, reach, network_reduction(width)
        is_fixed = samples.are_fixed and samples.shape == image.shape
        images = [each.at(1) for each in samples.pyramids] if is_fixed else [image]
        self.samples = Samples([each[box] for each in images])
        self.samples.are_fixed = is_fixed

    def network_worms(self) -> NetworkWorms:
        """Return what the network detects at the position, in pixels of the frame."""
        worms = detect_worms(self.pyramid, self.reduction, self.samples.usual(self.reduction))
        gaps = abs(as_complex(worms.midline) - complex(*self.position)).min(axis=1)
        worms = worms.only(gaps < self.reach + worms.width)
        return worms._replace(midline=worms.midline + self.origin)

    def views(self, *, has_network_worm: bool) -> Iterator[_View]:
        """Yield the object at the position for each method that shows one."""
        for guess, background_changes in self._guesses(has_network_worm):
            view = self._view(guess, background_changes)
            if view and abs(np.log(view.params.width / self.width)) < np.log(2.2):
                yield self._view(view.params, background_changes) or view

    def _guesses(self, has_network_worm: bool) -> Iterator[tuple[DetectionParams, bool]]:
        """Yield the settings of each method, and whether the background keeps changing."""
        image = self.pyramid.at(self.reduction)
        near = _around(image, self.position, 4 * self.width + self.reach, self.reduction)[0]
        smooth = cv2.GaussianBlur(image, (3, 3), 0)
        close = _around(smooth, self.position, self.width / 2 + self.reach, self.reduction)[0]
        blanked = is_masked(self.pyramid.at(1))
        light = float(np.median(near[near > 0] if blanked and near.any() else near))
        guesses = [
            DetectionParams(
                polarity=polarity,
                light=max(light, 1.0),
                body_level=float(level),
                exposure=max(exposure_of(image), 1.0),
                length=SLENDERNESS * self.width,
                width=self.width,
                blanked=blanked,
            )
            for polarity, level in zip(_POLARITIES, (close.min(), close.max()), strict=True)
        ]
        for guess in guesses:
            yield guess, False
            if self.samples.are_fixed and not blanked:
                yield replace(guess, foreground="change"), False
                yield replace(guess, foreground="change"), True
            if not blanked:
                yield replace(guess, foreground="level and width"), False
        if has_network_worm:
            guess = max(guesses, key=lambda each: abs(each.body_level - light))
            yield replace(guess, foreground="network", reduction=self.reduction), False

    def _static(self, params: DetectionParams, background_changes: bool) -> StaticBackground:
        if background_changes:
            reduced = [each.at(params.fine) for each in self.samples.pyramids]
            return StaticBackground(sample_images=reduced)
        if params.foreground in ("change", "network"):
            return find_static_background(self.samples, [], params, self.reduction)
        return NO_BACKGROUND

    def _view(self, guess: DetectionParams, background_changes: bool) -> _View | None:
        """Segment the surroundings, with a threshold that suits what lies at the position."""
        static = self._static(guess, background_changes)
        levels = segment(self.pyramid, guess, static)
        unthresholded = Detector(replace(guess, floor=0.0), static)
        unthresholded.update_map(levels)
        contrasts = unthresholded.map.image
        close, points = _around(contrasts, self.position, guess.width / 2 + self.reach, guess.fine)
        contrast = guess.contrast or float(close.max())
        contrast = max(contrast, 0.5 * DRAWN_CONTRAST) if guess.redraws_worms else contrast
        if close.max() < max(0.2 * contrast, 1):
            return None
        background = contrasts[::2, ::2][contrasts[::2, ::2] > BLIND]
        params = with_floor(replace(guess, contrast=contrast), background)
        # A smaller area lets an object far shorter than the guess be measured.
        detector = Detector(replace(params, length=params.length / 2), static)
        found = detector.measure(detector.components(levels))
        owners = found.owners_at(points)
        if owners.max() < 0:
            return None
        gaps = abs(as_complex(points) - complex(*self.position))
        nearest = np.where(owners >= 0, gaps, np.inf).argmin()
        blob = found.blobs[owners[[nearest]]]
        if np.isnan(blob["trace"]).any():
            return None
        length, width = _size_of(blob)
        contrast = float(blob["contrast"][0])
        middle, upper = np.percentile(background, [50, 84])
        distinctness = (contrast - middle) / max(upper - middle, 0.02 * contrast, 0.4)
        params = replace(params, length=length, width=width, contrast=contrast)
        return _View(self, params, static, blob, float(distinctness), gaps[nearest] / self.reach)


def _around(
    image: np.ndarray, position: np.ndarray, radius: float, reduction: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a reduced image's values near a position, and their (x, y) before the reduction."""
    centre = np.clip((position + 0.5) / reduction - 0.5, 0, np.subtract(image.shape[::-1], 1))
    disc = np.zeros(image.shape, np.uint8)
    cv2.circle(disc, np.rint(centre).astype(int).tolist(), max(round(radius / reduction), 1), 1, -1)
    pixels = np.asarray(cv2.findNonZero(disc), int).reshape(-1, 2)
    return image[pixels[:, 1], pixels[:, 0]], (pixels + 0.5) * reduction - 0.5


def _size_of(blob: np.ndarray) -> tuple[float, float]:
    """Return a blob's length and width: by its trace, or by its outline if it is no plain tube."""
    shapes = shapes_of(blob)
    if shapes.simple[0]:
        return float(shapes.length[0]), max(float(shapes.width[0]), 2.0)
    width = max(float(thickness(blob)[0]), 2.0)
    return min(float(blob["area"][0]) / (0.8 * width), 1.2 * SLENDERNESS * width), width


def _merit(view: _View, network_worms: list[NetworkWorms]) -> float:
    """Return the log odds that a view shows a whole worm, against there being none.

    The weights are those of a logistic regression on clicks in simulated recordings, rounded.
    The last, for a method that would lose a worm as slow as this one, was set by hand.
    """
    params, support = view.params, 0.0
    for worms in network_worms:
        gaps = abs(as_complex(view.midline[::4])[:, None] - as_complex(worms.midline)[:, None])
        is_near = gaps < 0.5 * np.maximum(worms.width, params.width)[:, None, None] + 1.5
        shared = np.minimum(is_near.any(axis=2).mean(axis=1), params.length / worms.length)
        support = (shared**2 * (4 * worms.score + 2.8 * worms.confidence)).max(initial=support)
    odds = log_odds(in_context(appearance(view.blob, params), params))[0]
    return float(
        support
        + 1.2 * np.clip(odds, -8, 5)
        + 2.8 * np.log(min(params.length / params.width, 11))
        + 1.8 * shapes_of(view.blob).simple[0]
        - 2.5 * min(view.gap, 2)
        - 2.8 * (params.foreground == "level and width")
        - 3.0 * (params.foreground == "change" and not _has_moved(view))
        - 9.5
    )


def _contrast_in(view: _View, pyramid: Pyramid) -> tuple[float, float]:
    """Return how much brighter the object's place is than what lies beside it, and that level."""
    one = np.ones(1)
    line = NetworkWorms(view.blob["trace"][..., :2], view.params.width * one, one, one, one, one)
    contrast, beside = contrast_of(line, pyramid, view.surroundings.reduction)
    return float(contrast[0]), float(beside[0])


def _has_moved(view: _View) -> bool:
    reduction = view.surroundings.reduction
    usual = view.surroundings.samples.usual(reduction)
    if usual is None:
        return False
    own = _contrast_in(view, view.surroundings.pyramid)[0]
    return _contrast_in(view, Pyramid(usual, reduction))[0] / (own or 1) < _MOVED


def _best_view(parts: list[_Surroundings], pixels: int) -> _View | None:
    """Return the view that shows a worm best, or a cheaper one that shows it plainly too."""
    network_worms = [part.network_worms() for part in parts]
    merits = {
        view: _merit(view, network_worms)
        for part, worms in zip(parts, network_worms, strict=True)
        for view in part.views(has_network_worm=bool(len(worms.score)))
    }
    credible = [view for view in merits if merits[view] > _LEAST_MERIT or view.is_plain]
    best = max(credible, key=merits.__getitem__, default=None)
    if best is None:
        return None

    params = best.params
    is_costly = params.foreground == "network" and pixels / params.fine**2 > _COSTLY_PIXELS

    def can_stand_in(view: _View) -> bool:
        gaps = abs(as_complex(view.midline)[:, None] - as_complex(best.midline)).min(axis=1)
        if view.params.foreground == "change" and not (is_costly and _has_moved(view)):
            return False  # It loses the worms that are slow.
        difference = abs(view.params.length / params.length - 1)
        if gaps.mean() > 0.4 * params.width or view.params.redraws_worms:
            return False
        if is_costly and view.distinctness > _DISTINCT_IF_COSTLY:
            return difference < _SAME_LENGTH_IF_COSTLY
        return view.is_plain and difference < _SAME_LENGTH

    def cost(view: _View) -> tuple[bool, bool, float]:
        return bool(view.static.sample_images), view.params.foreground == "change", -merits[view]

    return min(filter(can_stand_in, merits), key=cost, default=best)


def describe_worm(
    image: np.ndarray, position: tuple[float, float], samples: Samples, reach_px: float = REACH_PX
) -> Sighting | None:
    """Return the worm within `reach_px` of a position (x, y) in a frame; None if there is none.

    `samples` are frames from the whole recording, which show its background.
    """
    if not (0 <= position[0] + 0.5 < image.shape[1] and 0 <= position[1] + 0.5 < image.shape[0]):
        return None
    widths = [width for width in _WIDTHS_PX if 6 * width <= min(image.shape)]
    parts = [_Surroundings(image, np.array(position), samples, width, reach_px) for width in widths]
    view = _best_view(parts, image.size)
    if view is None:
        return None
    params, midline = view.params, view.midline
    contrast, light = _contrast_in(view, view.surroundings.pyramid)
    is_network = params.foreground == "network"
    measures = {name: float(each[0]) for name, each in appearance(view.blob, params).items()}
    learnt = Appearance(
        measures={name: value for name, value in measures.items() if np.isfinite(value)},
        polarity=("bright" if contrast > 0 else "dark") if is_network else params.polarity,
        foreground=params.foreground,
        length_px=params.length,
        width_px=params.width,
        contrast=params.contrast,
        noise=params.noise,
        threshold=params.floor / params.contrast,
        light=params.light,
        body_level=light + contrast if is_network else params.body_level,
        exposure=max(exposure_of(image), 1.0),
        reduction=params.reduction,
        background_changes=bool(view.static.sample_images),
        blanked=params.blanked,
        has_moved=_has_moved(view),
    )
    x, y = midline[abs(as_complex(midline) - complex(*position)).argmin()].tolist()
    return Sighting(learnt, (x, y), midline)
