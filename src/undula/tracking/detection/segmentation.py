"""The segmentation methods that split a frame into worms and background."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undula.tracking.detection.background import Levels, Pyramid, local_contrast
from undula.tracking.detection.blobs import TRUNK
from undula.tracking.detection.contrast import Clutter
from undula.tracking.detection.lettering import fill_boxes
from undula.tracking.detection.network import BODY_LEVEL, run_network
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.ridges import follow_ridges

DRAWN_CONTRAST = 150.0
"""The contrast of a confident worm, for the methods that redraw worms on black."""

# Objects are removed if they are thinner than this fraction of a worm's width, or if their grey
# level differs from a worm's by more than the second fraction of its contrast.
_THINNEST, _LEVEL_RANGE = 0.45, 0.4
# Dividing by a background that is darker than this fraction of the light would only amplify noise.
_DARKEST = 0.25


@dataclass(frozen=True, eq=False)
class StaticBackground:
    """What a fixed camera shows in most frames. Each segmentation method uses one field.

    Attributes
    ----------
    clutter
        The contrast of fixed objects other than worms, for "local contrast".
    plate
        The image without its worms, at the fine reduction, for "change".
    usual, reduction
        The median image for the network, and the reduction at which that works.
    network_width
        The width of the worms that the network detected best. Traced worms may be thinner.
    sample_images
        If the background keeps changing, the samples at the fine reduction. See
        `subtract_neighbours`.
    """

    clutter: Clutter | None = None
    plate: np.ndarray | None = None
    usual: np.ndarray | None = None
    reduction: int = 1
    network_width: float = 0.0
    sample_images: Sequence[np.ndarray] = ()

    def usual_for(self, image: np.ndarray) -> np.ndarray | None:
        """Return the `usual` image, unless there is none of this image's size."""
        return self.usual if self.usual is not None and self.usual.shape == image.shape else None

    def foreground_of(self, pyramid: Pyramid, fine: int) -> Pyramid:
        """Return `subtract_neighbours` of a frame if the background changes, or else the frame."""
        if not self.sample_images or self.sample_images[0].shape != pyramid.at(fine).shape:
            return pyramid
        return Pyramid(subtract_neighbours(pyramid.at(fine), self.sample_images), fine)


NO_BACKGROUND = StaticBackground()


def segment(
    pyramid: Pyramid, params: DetectionParams, static: StaticBackground = NO_BACKGROUND
) -> Levels:
    """Segment a frame by the method that `params` names."""
    pyramid = static.foreground_of(pyramid, params.fine)
    if params.foreground == "network":
        return _on_black(_by_network(pyramid.at(params.fine), params, static), params)
    if params.foreground == "level and width":
        image, width = pyramid.at(params.fine), params.width / params.fine
        return _on_black(by_level_and_width(image, width, params.light, params.body_level), params)
    if static.plate is not None and static.plate.shape == pyramid.at(params.fine).shape:
        image, plate = pyramid.at(params.fine), static.plate
        if params.polarity == "bright":
            pyramid = Pyramid(cv2.addWeighted(image, 1, plate, -1, params.light), params.fine)
        else:
            pyramid = Pyramid(_divided(image, plate, params.light), params.fine)
    return local_contrast(pyramid, params)


def _on_black(drawn: np.ndarray, params: DetectionParams) -> Levels:
    pyramid = Pyramid(drawn, params.fine)
    coarse = pyramid.at(params.coarse).copy()
    fill_boxes(coarse, params.lettering, params.coarse, 0)
    return Levels(pyramid.at(params.fine), np.zeros_like(coarse), coarse, 0.0)


def _by_network(image: np.ndarray, params: DetectionParams, static: StaticBackground) -> np.ndarray:
    """Draw the network's worms on black, and fill in pale stretches of whole bodies."""
    maps = run_network(image, static.usual_for(image))
    drawn = cv2.convertScaleAbs(maps.body, alpha=DRAWN_CONTRAST / BODY_LEVEL)
    worms, trunks = follow_ridges(maps), np.zeros_like(drawn)
    is_whole = (worms.confidence > 0.3) & (
        abs(worms.length * params.fine / params.length - 1) < 0.25
    )
    for midline, width in zip(worms.midline[is_whole], worms.width[is_whole], strict=True):
        points = np.rint(16 * midline[TRUNK]).astype(np.int32)
        thickness = max(round(0.7 * width - 1.3), 1)
        cv2.polylines(trunks, [points], False, 0.85 * DRAWN_CONTRAST, thickness, cv2.LINE_AA, 4)
    return cv2.max(drawn, trunks)


def by_level_and_width(image: np.ndarray, width: float, light: float, level: float) -> np.ndarray:
    """Draw on black what has a worm's `width` and grey `level`, which excludes their trails."""
    side = 2 * round(_THINNEST * width / 2) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    wide = cv2.morphologyEx(image, cv2.MORPH_CLOSE if level < light else cv2.MORPH_OPEN, disc)
    gain = DRAWN_CONTRAST / (_LEVEL_RANGE * (level - light or 1))
    return cv2.addWeighted(wide, gain, wide, 0, DRAWN_CONTRAST - gain * level, dtype=cv2.CV_8U)


def subtract_neighbours(image: np.ndarray, sample_images: Sequence[np.ndarray]) -> np.ndarray:
    """Keep what is in `image` but in neither the previous nor the next of the samples.

    Worms keep changing a thick lawn, so no single background is valid for long. The frame's time is
    taken to be that of the most similar sample.
    """
    nearest = int(np.argmin([cv2.norm(image, each, cv2.NORM_L1) for each in sample_images]))
    middle = min(max(nearest, 1), len(sample_images) - 2)
    one, other = (
        sample_images[index] for index in range(middle - 1, middle + 2) if index != nearest
    )
    plate = cv2.max(cv2.min(one, other), cv2.min(cv2.max(one, other), image))
    return _divided(image, plate, float(np.median(sample_images[0][::8, ::8])) + 1)


def _divided(image: np.ndarray, plate: np.ndarray, light: float) -> np.ndarray:
    """Return the frame after flat-field correction by the background `plate`."""
    lifted = np.maximum(plate, plate.dtype.type(max(_DARKEST * light, 1)))
    return cv2.divide(cv2.add(image, lifted - plate), lifted, scale=light)
