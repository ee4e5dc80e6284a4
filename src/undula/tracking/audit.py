"""The audit: an independent search of a few frames for worms that have no track.

It uses neither the tracker's threshold nor its classifier. The network finds worms by appearance,
and frame differencing finds moving objects that the network misses too.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from undula.model.array_store import record_use
from undula.model.frames import Frame
from undula.model.track import Track
from undula.model.tracking import Audit
from undula.posture.angles import as_complex, as_points
from undula.tracking.detection import movement
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.blobs import LARGEST_GROUP, ramp
from undula.tracking.detection.calibration import Setup
from undula.tracking.detection.movement import FrameDifference
from undula.tracking.detection.network import run_network
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.ridges import NetworkWorms
from undula.tracking.detection.segmentation import StaticBackground
from undula.tracking.detection.size_search import contrast_of, detect_worms, image_checksum
from undula.tracking.numerics import nearest_pixels

# The minimum and maximum number of searched frames, and their fraction of the recording's pixels.
_MIN_FRAMES, _MAX_FRAMES, _FRACTION = 3, 12, 0.0006
_SMALL_PIXELS = 600_000
# The width in pixels at which the network separates the worms of a single image best.
_BEST_WIDTH = 6.5
# The minimum score of a detection that may be a worm.
_MIN_SCORE = 0.45
# The smallest difference between frames that counts, as a fraction of a worm's contrast.
_FAINTEST_CHANGE = 0.15
# How far a missed object may shift and still count as still, in worm lengths.
_STILL = 0.1
# The size and number of the close-ups.
_TILE_PX, _TILES = 96, 12
# The first columns of `Audit.missed`.
_FRAME, _X, _Y, _COUNT, _TOUCHING = range(5)


class Search(NamedTuple):
    """The network's worms in one frame, and that frame at the network's reduction."""

    worms: NetworkWorms
    image: np.ndarray


def frames_to_search(count: int | None, pixels: int, static: StaticBackground) -> set[int]:
    """Return the indices of the frames to audit."""
    if not count:
        return {0, *(4**power for power in range(_MAX_FRAMES))}
    affordable = max(_FRACTION * count * pixels, _SMALL_PIXELS) / (pixels / static.reduction**2)
    # A changing background is poorly known at the start and the end, with samples on one side only.
    margin = 0.1 * (count - 1) if static.sample_images else 0
    frames = np.linspace(
        margin, count - 1 - margin, int(np.clip(affordable, _MIN_FRAMES, _MAX_FRAMES))
    )
    return set(np.rint(frames).astype(int).tolist())


def search(frame: Frame, setup: Setup, *, is_single: bool) -> Search:
    """Search one frame with the network, unless the calibration has done so."""
    params, static, pyramid = setup.params, setup.static, Pyramid(frame.image)
    assert params is not None
    image = pyramid.at(static.reduction).copy()
    if is_single:
        # SciPy takes longer to load than a short video takes to track.
        from undula.tracking.detection.overlaps import separate_worms

        zoom = min(_BEST_WIDTH / (static.network_width or params.width), 1.0)
        zoomed = cv2.resize(frame.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        worms = separate_worms(run_network(zoomed)).enlarged(1 / zoom)
        contrast = contrast_of(worms, pyramid, static.reduction)[0]
        return Search(worms.only((contrast > 0) == (params.polarity == "bright")), image)
    if (known := setup.searched.get(image_checksum(image))) is not None:
        return Search(known, image)
    pyramid = static.foreground_of(pyramid, params.fine)
    return Search(detect_worms(pyramid, static.reduction, static.usual_for(image)), image)


def audit(
    searches: Mapping[int, Search],
    tracks: list[Track],
    params: DetectionParams,
    reduction: int,
    *,
    camera_moves: bool,
) -> Audit:
    """Compare what the `searches` found with the `tracks`."""
    frames, tracked, rows = sorted(searches), [], [np.empty((0, 5))]
    shapes = {each.image.shape for each in searches.values()}
    can_compare = not camera_moves and len(shapes) == 1 and len(frames) >= _MIN_FRAMES
    for index, frame in enumerate(frames):
        bodies, image = _tracked_in(frame, tracks), searches[frame].image
        missed_here, claimed = _missed_by_appearance(searches[frame], bodies, params, reduction)
        if can_compare:
            neighbours = frames[index - 1], frames[(index + 1) % len(frames)]
            others = [searches[each].image for each in neighbours]
            min_contrast = _FAINTEST_CHANGE * abs(params.body_level - params.light)
            difference = FrameDifference(image, others, min_contrast)
            known = np.concatenate([bodies.ravel(), claimed])
            movers = _missed_by_movement(difference, known, params, reduction)
            missed_here = np.vstack([missed_here, movers])
        missed_here = np.column_stack([np.full(len(missed_here), frame), missed_here])
        if can_compare and len(missed_here):
            missed_here[_in_clump(missed_here, difference, params, reduction), _TOUCHING] = 1
        tracked.append(len(bodies))
        rows.append(missed_here)
    missed = np.vstack(rows)
    missed = np.column_stack([missed, can_compare & _never_move(missed, frames, params)])
    jpeg = _contact_sheet(missed, searches, params, reduction)
    return Audit(np.array(frames), np.array(tracked), missed, jpeg)


def _tracked_in(frame: int, tracks: list[Track]) -> np.ndarray:
    """Return (n, 25) points x + iy along each tracked worm, or its centroid 25 times."""
    bodies = []
    for track in tracks:
        row = frame - track.frame[0]
        if 0 <= row < len(track) and not np.isnan(track.centroid[row, 0]):
            record_use(track.midline)
            midline = track.midline[row, ::2]
            bodies.append(np.where(np.isnan(midline), track.centroid[row], midline))
    return as_complex(np.reshape(bodies, (-1, 25, 2)).astype(float))


def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return how far each of `points` is from the nearest of `others`, both as x + iy."""
    if not (others.size and points.size):
        return np.full(points.shape, np.inf)
    own, theirs = (as_points(each.ravel()).astype(np.float32) for each in (points, others))
    distances = cv2.batchDistance(own, theirs, cv2.CV_32F, normType=cv2.NORM_L2, K=1)[0]
    return distances.reshape(points.shape)


def _missed_by_appearance(
    found: Search, bodies: np.ndarray, params: DetectionParams, reduction: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (x, y, count, touching) for each missed worm, and the points of all detections."""
    worms = found.worms.only(found.worms.score > _MIN_SCORE)
    points, touching = as_complex(worms.midline[:, ::4]), worms.touches_another
    # A short line beside a tracked worm is its halo, or the edge of its mask.
    reach = np.where(worms.length < 0.6 * params.length, 2 * params.width, worms.width) + 1
    free = np.mean(_distances(points, bodies) > reach[:, None], axis=1)
    # A track with a centroid but no midline is matched to the nearest detection.
    middles, reach = points.mean(axis=1), 0.6 * np.maximum(params.length, worms.length)
    for centre in bodies[bodies[:, 0] == bodies[:, -1], 0]:
        gaps = np.where(free > 0.5, abs(middles - centre), np.inf)
        if len(gaps) and gaps.min() <= reach[gaps.argmin()]:
            free[gaps.argmin()] = 0
    # A whole worm counts as one. A fragment, as in a clump, counts by its length, but only if it
    # has a worm's contrast: fainter lines are mostly trails in the agar.
    contrast = contrast_of(worms, Pyramid(found.image, reduction), reduction)[0]
    contrast = contrast / (params.body_level - params.light or 1)
    bold = ramp(contrast, 0.35, 0.75)
    fraction = np.minimum(worms.length / params.length, np.where(touching, 1.5, 1))
    fragment = fraction * bold * ramp(worms.score, 0.55, 0.85) * (worms.width > 0.5 * params.width)
    whole = ramp(worms.confidence, 0.25, 0.5) * ramp(abs(contrast), 0.05, 0.2)
    count = np.maximum(whole, fragment * ~worms.is_cut) * (free > 0.5)
    rows = np.column_stack([worms.midline[:, 24], count, touching])
    return rows[count > 0.2], points.ravel()


def _missed_by_movement(
    difference: FrameDifference, known: np.ndarray, params: DetectionParams, reduction: int
) -> np.ndarray:
    """Return (x, y, 1, 0) for each moving object of a worm's size far from all `known` points."""
    objects = difference.new_objects(params.polarity)
    size = objects[:, movement.AREA] * reduction**2 / params.area
    positions = (objects[:, [movement.X, movement.Y]] + 0.5) * reduction - 0.5
    is_far = _distances(as_complex(positions), known) > 0.3 * params.length
    is_new = is_far & (size > 0.5) & (size < 3)
    return np.column_stack([positions, np.ones(len(positions)), np.zeros(len(positions))])[is_new]


def _in_clump(
    missed_here: np.ndarray, difference: FrameDifference, params: DetectionParams, reduction: int
) -> np.ndarray:
    """Return whether each missed object lies in a moving region with the area of many worms."""
    areas = difference.changed_areas(params.width / reduction)
    positions = (missed_here[:, [_X, _Y]] + 0.5) / reduction - 0.5
    return nearest_pixels(areas, positions) * reduction**2 > LARGEST_GROUP * params.area


def _never_move(missed: np.ndarray, frames: list[int], params: DetectionParams) -> np.ndarray:
    """Return whether each missed object has a counterpart at its position in every frame."""
    positions, is_still = as_complex(missed[:, [_X, _Y]]), np.ones(len(missed), bool)
    for frame in frames:
        is_still &= (
            _distances(positions, positions[missed[:, _FRAME] == frame]) < _STILL * params.length
        )
    return is_still


def _contact_sheet(
    missed: np.ndarray, searches: Mapping[int, Search], params: DetectionParams, reduction: int
) -> bytes:
    """Return a JPEG with close-ups of the most certain missed worms, at distinct positions."""
    side, tiles = math.ceil(1.4 * params.length / reduction) + 8, []
    shown: list[complex] = []
    for frame, x, y, *_ in missed[np.argsort(-missed[:, _COUNT], kind="stable")]:
        if all(abs(complex(x, y) - each) > params.length / 2 for each in shown):
            shown.append(complex(x, y))
            left, top = (round(each / reduction - side / 2) for each in (x, y))
            tiles.append(_close_up(searches[int(frame)].image, left, top, side))
        if len(tiles) == _TILES:
            break
    return cv2.imencode(".jpg", np.hstack(tiles))[1].tobytes() if tiles else b""


def _close_up(image: np.ndarray, left: int, top: int, side: int) -> np.ndarray:
    """Return a contrast-stretched square of an image, padded with white, and a gap after it."""
    part = image[max(top, 0) : top + side, max(left, 0) : left + side]
    part = cv2.normalize(part, part.copy(), 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    zoom = _TILE_PX / side
    placing = np.array([[zoom, 0, zoom * max(-left, 0)], [0, zoom, zoom * max(-top, 0)]])
    tile = cv2.warpAffine(part, placing, (_TILE_PX, _TILE_PX), borderValue=(255,))
    return np.pad(tile, [(0, 0), (0, 4)], constant_values=255)
