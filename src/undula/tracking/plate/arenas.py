"""Notice separate arenas that form no lattice of wells, such as dishes, troughs or chambers."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from undula.model.tracking import Region
from undula.tracking.plate.still import Still
from undula.tracking.plate.wells import FAINTEST_WALL, MAX_WELLS, STILL_PX, edges_of, well_of

# In worm lengths: the narrowest arena, which is also the widest gap that a wall may have.
_NARROWEST = 0.6
_SMALLEST_AREA = 1.5
_MIN_WORM_PX = 8
_MIN_SOLIDITY = 0.8
_SIMILAR_AREA = 3
# Drops on a plate are enclosed too, but they leave many worms outside.
_MIN_ENCLOSED = 0.8


def find_enclosures(images: Sequence[np.ndarray], *, worm_length_px: float) -> list[Region]:
    """Return the convex patches that a wall or the frame encloses, if there are several."""
    # The walls of arenas for very small worms would blur away at the usual size.
    needed_px = _MIN_WORM_PX * max(images[0].shape) / worm_length_px
    still = Still.of(images, longest_px=int(np.clip(needed_px, STILL_PX, 3 * STILL_PX)))
    edges, levels = edges_of(still.shade)
    found = [
        _convex_patches(edges < level, worm_length_px / still.reduction)
        for level in sorted({max(level, FAINTEST_WALL / 2) for level in levels})
    ]
    # Where the level is too high for the walls, the arenas merge into one largest patch.
    best = max(found, key=lambda hulls: sum(sorted(map(cv2.contourArea, hulls))[:-1]))
    if not 2 <= len(best) <= 3 * MAX_WELLS:
        return []
    return [
        Region(str(number), still.in_frame(hull[:, 0] @ (1, 1j)))
        for number, hull in enumerate(best, 1)
    ]


def _convex_patches(is_smooth: np.ndarray, length: float) -> list[np.ndarray]:
    """Return the hulls of the patches of a mask in which a worm of `length` has room."""
    # Litter and resting worms are no walls.
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~is_smooth).view(np.uint8))
    is_clear = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) < 1.2 * length
    is_clear[0] = True
    clearance = cv2.distanceTransform(is_clear[labels].view(np.uint8), cv2.DIST_L2, 5)
    margin = max(_NARROWEST * length / 2, 1)
    cores = (clearance > margin).view(np.uint8)
    contours, family = cv2.findContours(cores, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    around = np.round(margin * np.exp(2j * np.pi * np.arange(8) / 8)).view(float).reshape(-1, 2)
    hulls = []
    for index, contour in enumerate(contours):
        core = cv2.convexHull(contour)
        is_convex = cv2.contourArea(contour) >= _MIN_SOLIDITY * cv2.contourArea(core)
        if family[0, index, 3] < 0 and is_convex:
            hull = cv2.convexHull((core + around).reshape(-1, 2).astype(np.float32))
            if cv2.contourArea(hull) > _SMALLEST_AREA * length**2:
                hulls.append(hull)
    # The ground on which dishes stand is no arena.
    centres = [hull.mean(axis=(0, 1)).tolist() for hull in hulls[: 3 * MAX_WELLS]]
    return [
        hull
        for hull in hulls
        if sum(cv2.pointPolygonTest(hull, centre, False) > 0 for centre in centres) < 2
    ]


def count_arenas(paths: Sequence[np.ndarray], enclosures: Sequence[Region]) -> int:
    """Return how many similar `enclosures` hold the worms, given each one's centroids (n, 2).

    That is 0 if many of the worms are elsewhere.
    """
    frames: Counter[str | None] = Counter()
    for path in paths if enclosures else ():
        frames[well_of(path, enclosures)] += len(path)
    areas = {
        each.name: cv2.contourArea(each.outline.astype(np.float32))
        for each in enclosures
        if each.name in frames
    }
    largest = max(areas.values(), default=0)
    arenas = [name for name, area in areas.items() if _SIMILAR_AREA * area > largest]
    enclosed = sum(frames[name] for name in arenas)
    return len(arenas) if enclosed >= _MIN_ENCLOSED * frames.total() else 0
