"""The search for worms of unknown polarity, size and contrast in a few frames.

Every polarity, width and threshold is tried. Each object that looks like a worm under its own
hypothesis casts a vote, weighted by its size and contrast and by whether it moved.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from undula.model.tracking import Overrides, Polarity
from undula.tracking.background import Levels, Pyramid, separate
from undula.tracking.components import START, STOP
from undula.tracking.detector import Detector
from undula.tracking.likeness import ramp, shapes_of
from undula.tracking.optics import EDGE_SHARE, Optics

_WIDTHS = (2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_RUNG = 1.6
_MOST_CANDIDATES = 150
_STILL_WEIGHT = 0.1

VOTE = np.dtype(
    [
        (name, np.float64)
        for name in ("length", "width", "contrast", "light", "weight", "moved", "like")
    ]
)


@dataclass(frozen=True)
class Finding:
    """The kind of object that is most likely the worms, and how many objects were tried."""

    optics: Optics | None
    objects: int
    moved: bool = False


def survey(pyramids: list[Pyramid], overrides: Overrides) -> Finding:
    """Find what the worms in `pyramids`, a few frames far apart, look like."""
    first = pyramids[0].at(1)
    thumbnail = first[:: max(len(first) // 200, 1), :: max(first.shape[1] // 200, 1)]
    looks: list[tuple[Polarity, bool]] = [("dark", False), ("bright", False)]
    if np.mean(thumbnail == 0) > 0.5:
        looks.append(("dark", True))
    best, best_score, objects, moved = None, 0.0, 0, False
    for polarity, blanked in looks:
        if overrides.polarity not in (None, polarity):
            continue
        lit = first[first > 0] if blanked else thumbnail
        light = max(float(np.percentile(lit, 75)), 1.0) if lit.size else 1.0
        guess = Optics(
            polarity=polarity, length=0, width=0, contrast=0, floor=0, noise=0, light=light,
            blanked=blanked,
        )  # fmt: skip
        ballots = [
            _votes(pyramids, replace(guess, width=width, length=6 * width))
            for width in _WIDTHS
            if 4 * width < max(first.shape) and _allowed(width, overrides.worm_length_px)
        ]
        votes = np.concatenate([np.empty(0, VOTE), *ballots])
        objects += len(votes)
        if overrides.worm_length_px:
            votes["weight"] *= ramp(
                abs(np.log(votes["length"] / overrides.worm_length_px)), 0.6, 0.3
            )
        score, winners = _elect(votes[votes["weight"] > 0])
        if score > best_score:
            typical = {
                name: weighted_median(winners[name], winners["weight"])
                for name in ("length", "width", "contrast", "light", "moved")
            }
            moved = typical.pop("moved") > 0.5
            best = replace(guess, floor=EDGE_SHARE * typical["contrast"], **typical)  # type: ignore[arg-type]
            best_score = score
    return Finding(best, objects, moved)


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the value below which half of the weight lies."""
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(total, total[-1] / 2)])


def _allowed(width: float, length: float | None) -> bool:
    return length is None or length / 40 <= width <= max(length / 3, _WIDTHS[0])


def _votes(pyramids: list[Pyramid], optics: Optics) -> np.ndarray:
    """Return the votes of all objects about as wide as `optics` says."""
    levels = [separate(pyramid, optics) for pyramid in pyramids]
    difference = levels[0].difference
    sparse = difference[:: max(len(difference) // 128, 1), :: max(difference.shape[1] // 128, 1)]
    strongest = max(cv2.minMaxLoc(level.difference)[1] for level in levels)
    # The difference is cut off at zero, so its upper quantiles give the background's spread.
    middle, upper = np.percentile(sparse, [50, 84])
    floor = max(min(middle + 2.5 * (upper - middle), strongest / 4), strongest / 50, 3.0)
    detector = Detector(replace(optics, floor=floor))
    votes = [np.empty(0, VOTE)]
    for index, own in enumerate(levels):
        detector.look(own)
        others = [
            level.difference
            for other, level in enumerate(levels)
            if other != index and level.difference.shape == own.difference.shape
        ]
        level = floor
        while level < strongest:
            votes.append(_votes_at(detector, level, own, others))
            level *= _RUNG
    return np.concatenate(votes)


def _votes_at(
    detector: Detector, level: float, own: Levels, others: list[np.ndarray]
) -> np.ndarray:
    optics = detector.optics
    pixels, boxes, shades = detector.cut(level, level, 2 * optics.width**2)
    area = (boxes[:, STOP] - boxes[:, START]) * optics.fine**2
    share = level / shades[:, 0]
    suited = np.flatnonzero((share > 0.22) & (share < 0.6) & (area < 60 * optics.width**2))
    suited = suited[np.argsort(-(area * shades[:, 0])[suited])[:_MOST_CANDIDATES]]
    blobs = detector.measure((pixels, boxes[suited], shades[suited]), in_full=False).blobs
    blobs = blobs[~np.isnan(blobs["trace"][:, 0, 0])]
    shapes = shapes_of(blobs)

    cells = np.rint((blobs["trace"][:, 4:-4:2, :2] + 0.5) / optics.coarse - 0.5).astype(int)
    rows = cells[..., 1].clip(0, own.difference.shape[0] - 1)
    columns = cells[..., 0].clip(0, own.difference.shape[1] - 1)
    here = own.difference[rows, columns].astype(float)
    moved = np.zeros(len(blobs))
    for other in others:
        moved = np.maximum(moved, np.mean(other[rows, columns] < 0.4 * here, axis=1))

    votes = np.empty(len(blobs), VOTE)
    votes["length"], votes["width"], votes["contrast"] = (
        shapes.length,
        shapes.width,
        blobs["contrast"],
    )
    votes["light"] = own.background[rows, columns].mean(axis=1)
    votes["moved"] = ramp(moved, 0.05, 0.3)
    votes["like"] = shapes.likeness
    in_octave = ramp(abs(np.log2(shapes.width / optics.width)), 1.0, 0.5)
    ink = blobs["contrast"] ** 2 * np.sqrt(blobs["area"])
    votes["weight"] = (
        shapes.likeness**2 * in_octave * ink * np.maximum(votes["moved"], _STILL_WEIGHT)
    )
    return votes


def _elect(votes: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the score and the votes of the heaviest group of similar objects."""
    if not len(votes):
        return 0.0, votes
    votes = votes[np.argsort(-votes["weight"])[:600]]
    traits = np.log(np.stack([votes["length"], votes["width"], votes["contrast"]], axis=1))
    similar = (abs(traits[:, None] - traits) < (0.35, 0.35, 0.5)).all(axis=2)
    # Many weak objects, such as the grain of the agar, must not outvote one clear worm.
    scores = np.sqrt(similar @ votes["weight"] ** 2)
    winner = np.argmax(scores)
    return float(scores[winner]), votes[similar[winner]]
