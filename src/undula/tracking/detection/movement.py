"""Things that come and go under a fixed camera, whatever they look like."""

import cv2
import numpy as np

from undula.model.tracking import Overrides, Polarity
from undula.posture.angles import as_complex
from undula.tracking.detection.background import exposure_of
from undula.tracking.detection.optics import EDGE_SHARE, Optics
from undula.tracking.detection.search import Samples

X, Y, AREA, CONTRAST = range(4)
"""Columns of the objects that `passing_objects` returns."""

# In standard deviations of the difference between frames: the faintest object and spot.
_FAINTEST, _FAINTEST_SPOT = 6.0, 12.0
_MOST_PIXELS = 1_500_000


def passing_objects(
    image: np.ndarray, others: list[np.ndarray], polarity: Polarity, least_contrast: float
) -> tuple[np.ndarray, float]:
    """Return a row for each object that stands out in `image` and in none of the `others`.

    A track in the agar stays, so it does not count. Also returns the noise of the difference.
    """
    sign, excess = (1 if polarity == "bright" else -1), None
    for other in others:
        change = cv2.subtract(image, other, dtype=cv2.CV_32F)
        # A change of the light is no movement.
        change = sign * (cv2.GaussianBlur(change, (3, 3), 0) - cv2.blur(change, (41, 41)))
        excess = change if excess is None else np.minimum(excess, change)
    assert excess is not None
    noise = max(1.48 * float(np.median(abs(change[::3, ::3]))), 0.3)
    level = max(_FAINTEST * noise, least_contrast)
    count, numbers, _, centres = cv2.connectedComponentsWithStats((excess > level).view(np.uint8))
    labels = np.asarray(numbers, np.int32)
    peaks, inside = np.zeros(count), labels > 0
    np.maximum.at(peaks, labels[inside], excess[inside])
    bold = inside & (excess > EDGE_SHARE * peaks[labels])
    return np.column_stack([centres, np.bincount(labels[bold], minlength=count), peaks])[1:], noise


def find_spots(samples: Samples, overrides: Overrides) -> Optics | None:
    """Return optics for worms that show no body: fluorescent markers, or specks in a wide view."""
    if not samples.are_aligned:
        return None
    first, reduction = samples.pyramids[0], 1
    while first.at(reduction).size > _MOST_PIXELS:
        reduction *= 2
    images = [pyramid.at(reduction) for pyramid in samples.pyramids]
    half, best = len(images) // 2, None
    for polarity in (overrides.polarity,) if overrides.polarity else ("dark", "bright"):
        spots = []
        for index in (0, half // 2, half):
            others = [images[(index + half + step) % len(images)] for step in (-1, 1)]
            found, noise = passing_objects(images[index], others, polarity, 0)
            found = found[(found[:, AREA] >= 3) & (found[:, CONTRAST] > _FAINTEST_SPOT * noise)]
            spots.append(found[found[:, CONTRAST] > found[:, CONTRAST].max(initial=0) / 2])
        if all(map(len, spots)) and not _move_as_one(spots[0], spots[1]):
            area, contrast = np.median(np.concatenate(spots), axis=0)[[AREA, CONTRAST]].tolist()
            best = max(best or (0.0, 0.0, 0.0, polarity), (contrast, area, noise, polarity))
    if best is None:
        return None
    contrast, area, noise, polarity = best
    width, light = max(reduction * area**0.5, 2.0), max(float(np.median(images[0])), 1.0)
    return Optics(
        polarity=polarity,
        light=light,
        body_level=light + (contrast if polarity == "bright" else -contrast),
        exposure=max(*map(exposure_of, images), 1.0),
        length=overrides.worm_length_px or 1.25 * width,
        width=width,
        contrast=contrast,
        floor=(overrides.threshold or EDGE_SHARE) * contrast,
        noise=noise,
        shapeless=True,
    )


def _move_as_one(earlier: np.ndarray, later: np.ndarray) -> bool:
    """Say whether several spots made the same move, as specks do under a drifting camera."""
    moves = (as_complex(later[:30, None, :2]) - as_complex(earlier[:30, :2])).ravel()
    shared = (abs(moves[:, None] - moves) < 1).sum(axis=1).max()
    return bool(shared >= max(min(len(earlier), len(later), 30) / 2, 3))
