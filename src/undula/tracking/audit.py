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
from undula.tracking.arrays import nearest_pixels
from undula.tracking.detection import movement
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.foregrounds import Scenery
from undula.tracking.detection.network import run_network
from undula.tracking.detection.optics import Optics
from undula.tracking.detection.ridges import Marked
from undula.tracking.detection.search import contrast_of, mark_worms
from undula.tracking.detection.shapes import LARGEST_GROUP, ramp

# As many frames are searched, within these limits, as have this share of the recording's pixels.
_FEWEST, _MOST, _SHARE = 3, 12, 0.0006
_SMALL_PIXELS = 600_000
# The width in pixels at which the network separates the worms of a single picture best.
_BEST_WIDTH = 6.5
# The least score of a mark that may be a worm.
_DOUBTFUL = 0.45
# The share of a worm's contrast from which a change counts.
_FAINTEST_CHANGE = 0.15
# In worm lengths: how far the middle of a find may shift while it counts as still.
_STILL = 0.1
# The size and number of the close-ups.
_TILE_PX, _TILES = 96, 12
# The first columns of `Audit.missed`.
_FRAME, _X, _Y, _COUNT, _TOUCHING = range(5)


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
    pyramid = Pyramid(frame.image)
    picture = pyramid.at(scenery.reduction).copy()
    if is_single:
        # SciPy takes longer to load than a short video takes to track.
        from undula.tracking.detection.overlaps import separate_worms

        zoom = min(_BEST_WIDTH / (scenery.marked_width or optics.width), 1.0)
        image = cv2.resize(frame.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        worms = separate_worms(run_network(image)).enlarged(1 / zoom)
        contrast = contrast_of(worms, pyramid, scenery.reduction)[0]
        return Search(worms.only((contrast > 0) == (optics.polarity == "bright")), picture)
    pyramid = scenery.without_lasting(pyramid, optics.fine)
    return Search(mark_worms(pyramid, scenery.reduction, scenery.usual_for(picture)), picture)


def audit(
    searches: Mapping[int, Search],
    tracks: list[Track],
    optics: Optics,
    reduction: int,
    *,
    camera_moves: bool,
) -> Audit:
    """Compare what the `searches` found with the `tracks`."""
    frames, tracked, rows = sorted(searches), [], [np.empty((0, 5))]
    shapes = {each.picture.shape for each in searches.values()}
    can_compare = not camera_moves and len(shapes) == 1 and len(frames) >= _FEWEST
    for place, frame in enumerate(frames):
        bodies, picture = _tracked_in(frame, tracks), searches[frame].picture
        finds, claimed = _missed_by_looks(searches[frame], bodies, optics, reduction)
        if can_compare:
            neighbours = frames[place - 1], frames[(place + 1) % len(frames)]
            others = [searches[each].picture for each in neighbours]
            known = np.concatenate([bodies.ravel(), claimed])
            movers = _missed_by_movement(picture, others, known, optics, reduction)
            finds = np.vstack([finds, movers])
        finds = np.column_stack([np.full(len(finds), frame), finds])
        if can_compare and len(finds):
            finds[_in_clump(finds, picture, others, optics, reduction), _TOUCHING] = 1
        tracked.append(len(bodies))
        rows.append(finds)
    missed = np.vstack(rows)
    missed = np.column_stack([missed, can_compare & _never_move(missed, frames, optics)])
    pictures = _contact_sheet(missed, searches, optics, reduction)
    return Audit(np.array(frames), np.array(tracked), missed, pictures)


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
    middles, reach = points.mean(axis=1), 0.6 * np.maximum(optics.length, worms.length)
    for centre in bodies[bodies[:, 0] == bodies[:, -1], 0]:
        gaps = np.where(free > 0.5, abs(middles - centre), np.inf)
        if len(gaps) and gaps.min() <= reach[gaps.argmin()]:
            free[gaps.argmin()] = 0
    # A whole worm counts whatever its size. A piece, as in a heap, counts by its length, but only
    # if it is as bold as the worms: fainter lines are mostly their tracks.
    contrast = contrast_of(worms, Pyramid(found.picture, reduction), reduction)[0]
    contrast = contrast / (optics.body_level - optics.light or 1)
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
    objects = movement.passing_objects(picture, others, optics.polarity, _faintest(optics))[0]
    size = objects[:, movement.AREA] * reduction**2 / optics.area
    places = (objects[:, [movement.X, movement.Y]] + 0.5) * reduction - 0.5
    is_far = _distances(as_complex(places), known) > 0.3 * optics.length
    is_new = is_far & (size > 0.5) & (size < 3)
    return np.column_stack([places, np.ones(len(places)), np.zeros(len(places))])[is_new]


def _faintest(optics: Optics) -> float:
    return _FAINTEST_CHANGE * abs(optics.body_level - optics.light)


def _in_clump(
    finds: np.ndarray, picture: np.ndarray, others: list[np.ndarray], optics: Optics, reduction: int
) -> np.ndarray:
    """Say of each find whether it lies in one moving mass with the area of many worms."""
    areas = movement.changed_areas(picture, others, _faintest(optics), optics.width / reduction)
    places = (finds[:, [_X, _Y]] + 0.5) / reduction - 0.5
    return nearest_pixels(areas, places) * reduction**2 > LARGEST_GROUP * optics.area


def _never_move(missed: np.ndarray, frames: list[int], optics: Optics) -> np.ndarray:
    """Say of each find whether every frame has one in its place."""
    places, is_still = as_complex(missed[:, [_X, _Y]]), np.ones(len(missed), bool)
    for frame in frames:
        is_still &= _distances(places, places[missed[:, _FRAME] == frame]) < _STILL * optics.length
    return is_still


def _contact_sheet(
    missed: np.ndarray, searches: Mapping[int, Search], optics: Optics, reduction: int
) -> bytes:
    """Return a JPEG of the surest finds, each from another place."""
    side, tiles = math.ceil(1.4 * optics.length / reduction) + 8, []
    shown: list[complex] = []
    for frame, x, y, *_ in missed[np.argsort(-missed[:, _COUNT], kind="stable")]:
        if all(abs(complex(x, y) - each) > optics.length / 2 for each in shown):
            shown.append(complex(x, y))
            left, top = (round(each / reduction - side / 2) for each in (x, y))
            tiles.append(_close_up(searches[int(frame)].picture, left, top, side))
        if len(tiles) == _TILES:
            break
    return cv2.imencode(".jpg", np.hstack(tiles))[1].tobytes() if tiles else b""


def _close_up(picture: np.ndarray, left: int, top: int, side: int) -> np.ndarray:
    """Return a square of a picture at full contrast, white where it lies outside, and a gap."""
    part = picture[max(top, 0) : top + side, max(left, 0) : left + side]
    part = cv2.normalize(part, part.copy(), 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    zoom = _TILE_PX / side
    placing = np.array([[zoom, 0, zoom * max(-left, 0)], [0, zoom, zoom * max(-top, 0)]])
    tile = cv2.warpAffine(part, placing, (_TILE_PX, _TILE_PX), borderValue=(255,))
    return np.pad(tile, [(0, 0), (0, 4)], constant_values=255)
