"""A second search of a few frames, for worms that no track covers.

It uses neither the tracker's threshold nor its judge. The network finds worms by their looks, and
a comparison of frames finds whatever comes and goes, which the network may have missed too.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.frames import Frame
from undula.model.track import Track
from undula.model.tracking import Audit
from undula.posture.angles import as_complex
from undula.tracking.detection import movement
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.foregrounds import Scenery
from undula.tracking.detection.network import run_network
from undula.tracking.detection.optics import Optics
from undula.tracking.detection.ridges import Marked
from undula.tracking.detection.search import contrast_of, mark_worms
from undula.tracking.detection.shapes import ramp

# As many frames are searched, within these limits, as have this share of the recording's pixels.
_FEWEST, _MOST, _SHARE = 3, 12, 0.0006
_SMALL_PIXELS = 600_000
# The width in pixels at which the network separates the worms of a single picture best.
_BEST_WIDTH = 6.5
# The least score of a mark that may be a worm.
_DOUBTFUL = 0.45
_TILE_PX, _TILES = 96, 12


class Search(NamedTuple):
    """The network's worms in one frame, and that frame at the network's reduction."""

    worms: Marked
    picture: np.ndarray


def frames_to_search(count: int | None, pixels: int, scenery: Scenery) -> set[int]:
    """Return the frames for the second search."""
    if not count:
        return {0, *(4**power for power in range(_MOST))}
    affordable = max(_SHARE * count * pixels, _SMALL_PIXELS) / (pixels / scenery.reduction**2)
    # A plate that keeps changing is known poorly at the ends, which have samples on one side only.
    margin = 0.1 * (count - 1) if scenery.moments else 0
    frames = np.linspace(margin, count - 1 - margin, int(np.clip(affordable, _FEWEST, _MOST)))
    return set(np.rint(frames).astype(int).tolist())


def search(frame: Frame, optics: Optics, scenery: Scenery, *, is_single: bool) -> Search:
    """Search one frame with the network."""
    pyramid, usual = Pyramid(frame.image), scenery.usual
    picture = pyramid.at(scenery.reduction).copy()
    if is_single:
        # SciPy takes longer to load than a short video takes to track.
        from undula.tracking.detection.overlaps import separate_worms

        zoom = min(_BEST_WIDTH / optics.width, 1.0)
        image = cv2.resize(frame.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        worms = separate_worms(run_network(image)).enlarged(1 / zoom)
        contrast = contrast_of(worms, pyramid, scenery.reduction)[0]
        return Search(worms.only((contrast > 0) == (optics.polarity == "bright")), picture)
    fits = usual is not None and usual.shape == picture.shape
    pyramid = scenery.without_lasting(pyramid, optics.fine)
    return Search(mark_worms(pyramid, scenery.reduction, usual if fits else None), picture)


def audit(
    searches: Mapping[int, Search],
    tracks: list[Track],
    optics: Optics,
    reduction: int,
    *,
    camera_moves: bool,
) -> Audit:
    """Compare what the `searches` found with the `tracks`."""
    frames, tracked, missed = sorted(searches), [], [np.empty((0, 5))]
    are_aligned = not camera_moves and len({each.picture.shape for each in searches.values()}) == 1
    for place, frame in enumerate(frames):
        bodies = _tracked_in(frame, tracks)
        finds, claimed = _missed_by_looks(searches[frame], bodies, optics, reduction)
        if are_aligned and len(frames) >= 3:
            others = [searches[frames[place + step]].picture for step in (-1, 1 - len(frames))]
            known = np.concatenate([bodies.ravel(), claimed])
            movers = _missed_by_movement(searches[frame].picture, others, known, optics, reduction)
            finds = np.vstack([finds, movers])
        tracked.append(len(bodies))
        missed.append(np.column_stack([np.full(len(finds), frame), finds]))
    everything = np.vstack(missed)
    pictures = _contact_sheet(everything, searches, optics, reduction)
    return Audit(np.array(frames), np.array(tracked), everything, pictures)


def _tracked_in(frame: int, tracks: list[Track]) -> np.ndarray:
    """Return (n, 25) points x + iy along each tracked worm, or its centroid 25 times."""
    bodies = []
    for track in tracks:
        row = frame - track.frame[0]
        if 0 <= row < len(track) and not np.isnan(track.centroid[row, 0]):
            midline = track.midline[row, ::2]
            bodies.append(np.where(np.isnan(midline), track.centroid[row], midline))
    return as_complex(np.reshape(bodies, (-1, 25, 2)).astype(float))


def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return how far each of `points` is from the nearest of `others`, both as x + iy."""
    if not (others.size and points.size):
        return np.full(points.shape, np.inf)
    own, theirs = (
        np.column_stack([each.real.ravel(), each.imag.ravel()]).astype(np.float32)
        for each in (points, others)
    )
    distances = cv2.batchDistance(own, theirs, cv2.CV_32F, normType=cv2.NORM_L2, K=1)[0]
    return distances.reshape(points.shape)


def _missed_by_looks(
    found: Search, bodies: np.ndarray, optics: Optics, reduction: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows of x, y, count and contact for the missed worms, and the points of all worms."""
    worms = found.worms.only(found.worms.score > _DOUBTFUL)
    points, touching = as_complex(worms.midline[:, ::4]), worms.touches_another
    # A short line beside a tracked worm is its halo, or the edge of its mask.
    reach = np.where(worms.length < 0.6 * optics.length, 2 * optics.width, worms.width) + 1
    free = np.mean(_distances(points, bodies) > reach[:, None], axis=1)
    # A worm that has only a position accounts for the nearest body.
    for centre in bodies[bodies[:, 0] == bodies[:, -1], 0] if len(points) else ():
        gaps = np.where(free > 0.5, abs(points.mean(axis=1) - centre), np.inf)
        free[gaps.argmin()] *= gaps.min() > 0.6 * max(optics.length, worms.length[gaps.argmin()])
    # A whole worm counts whatever its size. A piece, as in a heap, counts by its length, but only
    # if it is as bold as the worms: fainter lines are mostly their tracks.
    contrast = contrast_of(worms, Pyramid(found.picture, reduction), reduction)[0]
    contrast = contrast / (optics.body_level - optics.light)
    bold = ramp(contrast, 0.35, 0.75)
    share = np.minimum(worms.length / optics.length, np.where(touching, 1.5, 1))
    piece = share * bold * ramp(worms.score, 0.55, 0.85) * (worms.width > 0.5 * optics.width)
    whole = ramp(worms.sureness, 0.25, 0.5) * ramp(abs(contrast), 0.05, 0.2)
    count = np.maximum(whole, piece * ~worms.is_cut) * (free > 0.5)
    rows = np.column_stack([worms.midline[:, 24], count, touching])
    return rows[count > 0.2], points.ravel()


def _missed_by_movement(
    picture: np.ndarray, others: list[np.ndarray], known: np.ndarray, optics: Optics, reduction: int
) -> np.ndarray:
    """Return such rows for things of a worm's size that are far from all `known` points."""
    faintest = 0.15 * abs(optics.body_level - optics.light)
    objects = movement.passing_objects(picture, others, optics.polarity, faintest)[0]
    size = objects[:, movement.AREA] * reduction**2 / optics.area
    places = (objects[:, [movement.X, movement.Y]] + 0.5) * reduction - 0.5
    is_new = (
        (size > 0.5) & (size < 3) & (_distances(as_complex(places), known) > 0.3 * optics.length)
    )
    return np.column_stack([places, np.ones(len(places)), np.zeros(len(places))])[is_new]


def _contact_sheet(
    missed: np.ndarray, searches: Mapping[int, Search], optics: Optics, reduction: int
) -> bytes:
    """Return a JPEG of the surest finds, each from another place."""
    side, shown = math.ceil(1.4 * optics.length / reduction) + 8, np.empty(0, complex)
    tiles: list[np.ndarray] = []
    for frame, x, y, *_ in missed[np.argsort(-missed[:, 3], kind="stable")]:
        is_new = abs(shown - complex(x, y)).min(initial=np.inf) > optics.length / 2
        if is_new and len(tiles) < _TILES:
            picture, shown = searches[int(frame)].picture, np.append(shown, complex(x, y))
            left, top = (round(each / reduction - side / 2) for each in (x, y))
            tile = picture[max(top, 0) : top + side, max(left, 0) : left + side]
            tile = cv2.resize(tile, None, fx=_TILE_PX / side, fy=_TILE_PX / side)
            tile = cv2.normalize(tile, tile, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
            margins = (0, _TILE_PX - tile.shape[0]), (0, _TILE_PX + 4 - tile.shape[1])
            tiles.append(np.pad(tile, margins, constant_values=255))
    return cv2.imencode(".jpg", np.hstack(tiles))[1].tobytes() if tiles else b""
