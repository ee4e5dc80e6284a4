"""The ways in which a frame is split into worms and background. Calibration chooses one."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undula.tracking.detection.background import Levels, Pyramid, local_contrast
from undula.tracking.detection.contrast import Clutter
from undula.tracking.detection.lettering import region_of
from undula.tracking.detection.network import BODY_LEVEL, run_network
from undula.tracking.detection.optics import Optics
from undula.tracking.detection.ridges import follow_ridges
from undula.tracking.detection.shapes import TRUNK

DRAWN_CONTRAST = 150.0
"""The contrast of a sure worm in a foreground that draws the worms on black."""

# As shares of a worm's width and contrast: what is thinner, or lies further from its level, goes.
_THINNEST, _LEVEL_RANGE = 0.45, 0.4
# Dividing by a background that is darker than this share of the light would only amplify noise.
_DARKEST = 0.25


@dataclass(frozen=True, eq=False)
class Scenery:
    """What a fixed camera shows in most frames. Each foreground needs only one part.

    Attributes
    ----------
    clutter
        The contrast of whatever is no worm, for "local contrast".
    plate
        The picture without its worms, at the fine reduction, for "change".
    usual, reduction
        The median picture for the network, and the reduction at which that works.
    marked_width
        The width of the worms that the network saw best. Those that can be traced may be thinner.
    moments
        If the plate keeps changing, its samples at the fine reduction. See `newly_there`.
    """

    clutter: Clutter | None = None
    plate: np.ndarray | None = None
    usual: np.ndarray | None = None
    reduction: int = 1
    marked_width: float = 0.0
    moments: Sequence[np.ndarray] = ()

    def usual_for(self, image: np.ndarray) -> np.ndarray | None:
        """Return the `usual` picture, unless there is none of this image's size."""
        return self.usual if self.usual is not None and self.usual.shape == image.shape else None

    def without_lasting(self, pyramid: Pyramid, fine: int) -> Pyramid:
        """Return a frame without what the `moments` show too; unchanged if there are none."""
        if not self.moments or self.moments[0].shape != pyramid.at(fine).shape:
            return pyramid
        return Pyramid(newly_there(pyramid.at(fine), self.moments), fine)


NO_SCENERY = Scenery()


def separate(pyramid: Pyramid, optics: Optics, scenery: Scenery = NO_SCENERY) -> Levels:
    """Split a frame into its background and what stands out from it."""
    pyramid = scenery.without_lasting(pyramid, optics.fine)
    if optics.foreground == "network":
        return _on_black(_by_network(pyramid.at(optics.fine), optics, scenery), optics)
    if optics.foreground == "level and width":
        image, width = pyramid.at(optics.fine), optics.width / optics.fine
        return _on_black(by_level_and_width(image, width, optics.light, optics.body_level), optics)
    if scenery.plate is not None and scenery.plate.shape == pyramid.at(optics.fine).shape:
        image, plate = pyramid.at(optics.fine), scenery.plate
        if optics.polarity == "bright":
            pyramid = Pyramid(cv2.addWeighted(image, 1, plate, -1, optics.light), optics.fine)
        else:
            pyramid = Pyramid(_divided(image, plate, optics.light), optics.fine)
    return local_contrast(pyramid, optics)


def _on_black(drawn: np.ndarray, optics: Optics) -> Levels:
    pyramid = Pyramid(drawn, optics.fine)
    coarse = pyramid.at(optics.coarse).copy()
    for caption in optics.lettering:
        coarse[region_of(caption, optics.coarse)] = 0
    return Levels(pyramid.at(optics.fine), np.zeros_like(coarse), coarse, 0.0)


def _by_network(image: np.ndarray, optics: Optics, scenery: Scenery) -> np.ndarray:
    """Draw the network's worms on black. A pale stretch in a whole body is filled in."""
    maps = run_network(image, scenery.usual_for(image))
    drawn = cv2.convertScaleAbs(maps.body, alpha=DRAWN_CONTRAST / BODY_LEVEL)
    worms, trunks = follow_ridges(maps), np.zeros_like(drawn)
    is_whole = (worms.sureness > 0.3) & (abs(worms.length * optics.fine / optics.length - 1) < 0.25)
    for midline, width in zip(worms.midline[is_whole], worms.width[is_whole], strict=True):
        points = np.rint(16 * midline[TRUNK]).astype(np.int32)
        thickness = max(round(0.7 * width - 1.3), 1)
        cv2.polylines(trunks, [points], False, 0.85 * DRAWN_CONTRAST, thickness, cv2.LINE_AA, 4)
    return cv2.max(drawn, trunks)


def by_level_and_width(image: np.ndarray, width: float, light: float, level: float) -> np.ndarray:
    """Draw on black what has a worm's `width` and grey `level`, unlike the tracks around it."""
    side = 2 * round(_THINNEST * width / 2) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    wide = cv2.morphologyEx(image, cv2.MORPH_CLOSE if level < light else cv2.MORPH_OPEN, disc)
    gain = DRAWN_CONTRAST / (_LEVEL_RANGE * (level - light or 1))
    return cv2.addWeighted(wide, gain, wide, 0, DRAWN_CONTRAST - gain * level, dtype=cv2.CV_8U)


def newly_there(image: np.ndarray, moments: Sequence[np.ndarray]) -> np.ndarray:
    """Keep what is in `image` and in neither the sample before it nor the sample after it.

    Worms keep changing a thick lawn, so no one picture shows it for long. The frame's time is
    taken to be that of the sample that is most like it.
    """
    nearest = int(np.argmin([cv2.norm(image, each, cv2.NORM_L1) for each in moments]))
    middle = min(max(nearest, 1), len(moments) - 2)
    one, other = (moments[index] for index in range(middle - 1, middle + 2) if index != nearest)
    plate = cv2.max(cv2.min(one, other), cv2.min(cv2.max(one, other), image))
    return _divided(image, plate, float(np.median(moments[0][::8, ::8])) + 1)


def _divided(image: np.ndarray, plate: np.ndarray, light: float) -> np.ndarray:
    """Return the frame as if the plate were bare and evenly lit."""
    lifted = np.maximum(plate, plate.dtype.type(max(_DARKEST * light, 1)))
    return cv2.divide(cv2.add(image, lifted - plate), lifted, scale=light)
