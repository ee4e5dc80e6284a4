"""Things that come and go under a fixed camera, whatever they look like."""

from itertools import compress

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
# A frame is blank if its grey levels span less than this share of the usual range.
_BLANK = 0.2


def passing_objects(
    image: np.ndarray, others: list[np.ndarray], polarity: Polarity, least_contrast: float
) -> tuple[np.ndarray, float]:
    """Return a row for each object that stands out in `image` and in none of the `others`.

    A track in the agar stays, so it does not count. Also returns the noise of the difference.
    """
    changes = [_change(image, other) for other in others]
    noise = _noise(changes[-1])
    excess = np.min(changes, axis=0) if polarity == "bright" else -np.max(changes, axis=0)
    level = max(_FAINTEST * noise, least_contrast)
    count, numbers, _, centres = cv2.connectedComponentsWithStats((excess > level).view(np.uint8))
    labels = np.asarray(numbers, np.int32)
    peaks, inside = np.zeros(count), labels > 0
    np.maximum.at(peaks, labels[inside], excess[inside])
    bold = inside & (excess > EDGE_SHARE * peaks[labels])
    areas = np.bincount(labels[bold], minlength=count)
    return np.column_stack([centres, areas, peaks])[1:], noise


def changed_areas(
    image: np.ndarray, others: list[np.ndarray], least_contrast: float, gap: float
) -> np.ndarray:
    """Return at each pixel the area of the region in which `image` differs from all `others`.

    Regions join across a `gap` in pixels. A clump of worms that move gives one large region.
    """
    changes = [_change(image, other) for other in others]
    level = max(_FAINTEST * _noise(changes[-1]), least_contrast)
    changed = (np.abs(changes).min(axis=0) > level).view(np.uint8)
    square = np.ones((2 * round(gap / 2) + 1,) * 2, np.uint8)
    joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, square)
    labels = np.asarray(cv2.connectedComponents(joined)[1], np.int32)
    return np.where(labels, np.bincount(labels.ravel())[labels], 0)


def _change(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    change = cv2.subtract(image, other, dtype=cv2.CV_32F)
    # A change of the light is no movement.
    return cv2.GaussianBlur(change, (3, 3), 0) - cv2.blur(change, (41, 41))


def _noise(change: np.ndarray) -> float:
    return max(1.48 * float(np.median(abs(change[::3, ::3]))), 0.3)


def find_spots(samples: Samples, overrides: Overrides) -> Optics | None:
    """Return optics for worms that show no body: fluorescent markers, or specks in a wide view."""
    if not samples.are_aligned:
        return None
    first, reduction = samples.pyramids[0], 1
    while first.at(reduction).size > _MOST_PIXELS:
        reduction *= 2
    images = [pyramid.at(reduction) for pyramid in samples.pyramids]
    # A frame that was taken with the light off shows no spot, and must not rule them out.
    spans = np.array([np.ptp(image) for image in images])
    images = list(compress(images, spans >= _BLANK * np.median(spans)))
    half, candidates = len(images) // 2, []
    for polarity in (overrides.polarity,) if overrides.polarity else ("dark", "bright"):
        spots = []
        for index in (0, half // 2, half):
            others = [images[(index + half + step) % len(images)] for step in (-1, 1)]
            found, noise = passing_objects(images[index], others, polarity, 0)
            found = found[(found[:, AREA] >= 3) & (found[:, CONTRAST] > _FAINTEST_SPOT * noise)]
            spots.append(found[found[:, CONTRAST] > found[:, CONTRAST].max(initial=0) / 2])
        if all(map(len, spots)) and not _move_as_one(spots[0], spots[1]):
            area, contrast = np.median(np.concatenate(spots), axis=0)[[AREA, CONTRAST]].tolist()
            candidates.append((contrast, area, noise, polarity))
    if not candidates:
        return None
    contrast, area, noise, polarity = max(candidates)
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
