"""What stays fixed in the picture and is no worm: rims, drops, debris and old tracks."""

from dataclasses import replace

import cv2
import numpy as np

from undula.tracking.detection.background import Pyramid, local_contrast
from undula.tracking.detection.contrast import Clutter
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.foregrounds import Scenery
from undula.tracking.detection.optics import Optics, network_reduction
from undula.tracking.detection.ridges import Marked
from undula.tracking.detection.search import Samples, ranked

# Strong clutter is subtracted a little more than once, so that its flicker leaves nothing.
_OVERSHOOT = 1.2
# What the network marks with this score in half of the frames is left for the judge to decide.
_MAY_BE_A_WORM = 0.25


def find_scenery(samples: Samples, marked: list[Marked], optics: Optics, finest: int) -> Scenery:
    """Return what the foreground of `optics` leaves out, but never a worm that rests.

    `marked` holds the network's worms in some of the samples, which it saw best at the reduction
    `finest`.
    """
    reduction = min(network_reduction(optics.width, samples.pixels), finest)
    reduction = optics.fine if optics.foreground == "network" else max(reduction, optics.fine)
    scenery = Scenery(usual=samples.usual(reduction), reduction=reduction)
    if not samples.are_aligned or optics.blanked or optics.draws_worms:
        return scenery
    # The quartile on the side away from the worms' shade lacks all that pass by.
    images = [pyramid.at(optics.fine) for pyramid in samples.pyramids]
    plate = ranked(images, len(images) // 4, brightest_first=optics.polarity == "dark")
    levels = local_contrast(Pyramid(plate, optics.fine), optics)
    resting = _resting_worms(marked, plate.shape, optics)
    if optics.foreground == "change":
        behind = cv2.resize(levels.background, plate.shape[::-1])
        return replace(scenery, plate=np.where(resting, behind, plate))
    detector = Detector(replace(optics, floor=0.5 * optics.floor))
    detector.look(levels)
    if not len(detector.map.active):
        return scenery
    fine = np.maximum(detector.map.image, 0)
    fine[resting] = 0
    fine[fine > optics.floor] *= _OVERSHOOT
    (rows, columns), ratio = levels.difference.shape, optics.coarse // optics.fine
    coarse = levels.difference * ~resting[::ratio, ::ratio][:rows, :columns]
    return replace(scenery, clutter=Clutter(fine, coarse))


def without_resting_worms(samples: Samples) -> list[np.ndarray]:
    """Return the samples with sure, still worms painted out, so that those count as new."""
    images = [pyramid.at(1) for pyramid in samples.pyramids]
    resting = np.zeros(images[0].shape, np.uint8)
    for worms in samples.sure_and_still():
        resting[worms.labels(resting.shape, margin=worms.width.max(initial=0) / 2) >= 0] = 1
    if not resting.any():
        return images
    behind = cv2.inpaint(samples.median(1), resting, 3, cv2.INPAINT_NS)
    return [np.where(resting, behind, image) for image in images]


def _resting_worms(marked: list[Marked], shape: tuple[int, ...], optics: Optics) -> np.ndarray:
    visits = np.zeros(shape, np.uint8)
    for each in marked:
        worms = each.only(each.score > _MAY_BE_A_WORM).enlarged(1 / optics.fine)
        visits += worms.labels(shape, margin=0.8 * optics.width / optics.fine + 1) >= 0
    return visits >= max(len(marked) / 2, 1)
