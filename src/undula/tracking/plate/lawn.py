"""Find the edge of the bacterial lawn.

A lawn is a patch whose shade or texture steps, in the same direction, nearly all the way round.
Edges vote for centres, and the best closed path around each centre is then tested.
Points are complex numbers, x + iy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undula.model.tracking import Polarity
from undula.posture.angles import as_points
from undula.tracking.plate.still import Still, in_view, values_at
from undula.tracking.plate.wells import find_wells

_STILL_PX = 360
_RAYS = np.exp(2j * np.pi * np.arange(96) / 96).astype(np.complex64)
# Radii as multiples of a guess. Four of these steps per ray is the slope at the corner of a square.
_RADII = np.geomspace(0.45, 2.2, 96, dtype=np.float32)
_TURNS = np.arange(-5, 6)
_TURN_COST = (0.02 * abs(_TURNS)).astype(np.float32)
# The minimum radius, in worm lengths and as a fraction of the image's shorter side.
_SMALLEST_LENGTHS, _SMALLEST_FRACTION = 0.8, 0.08
# Steps are measured across this many pixels of the still.
_SPAN_PX = 4


@dataclass(frozen=True, eq=False)
class _Cue:
    """An image whose values step up on a lawn, by between `faintest` and `strongest`."""

    height: np.ndarray
    faintest: float
    strongest: float
    polarity: Polarity | None


def find_lawn(
    images: Sequence[np.ndarray], *, worm_length_px: float | None, polarity: Polarity | None = None
) -> np.ndarray | None:
    """Find the outline of the bacterial lawn.

    Parameters
    ----------
    images
        One or more grey frames of a still camera, spread over the recording.
    worm_length_px
        If known, it rules out patches too small to be a lawn.
    polarity
        Whether worms are dark or bright; bacteria differ from the agar in the same way. By
        default it is read from the specks and worms on the patch.

    Returns
    -------
    ndarray or None
        (n, 2) pixels of the frame. None unless there is exactly one convincing lawn, and
        for a plate of several wells.
    """
    still = Still.of(images, longest_px=_STILL_PX)
    if min(still.shade.shape) < 32:
        return None
    smallest = max(
        _SMALLEST_LENGTHS * (worm_length_px or 0) / still.reduction,
        _SMALLEST_FRACTION * min(still.shade.shape),
    )
    smooth = cv2.medianBlur(still.shade, 5)
    # Quantisation makes false contours in smooth light, more so where compression removed the
    # noise.
    rows = images[0][::16]
    banding = 1.0 if np.mean(rows[:, 1:] == rows[:, :-1]) > 0.8 else 0.45
    for cue in _cues(still.shade, smooth, polarity):
        lawns = [
            edge
            for edge in _patches(cue, smallest)
            if _is_convex_patch(edge, still.shade, smallest)
            and _steps_like_a_lawn(edge, cue, smooth, banding)
        ]
        if lawns and cue.polarity and not polarity:
            # The inside of a dish in bright field looks just like a lawn in dark field.
            frame = Still.of(images[:1], longest_px=_STILL_PX).shade
            lawns = [edge for edge in lawns if _polarity_within(edge, frame) == cue.polarity]
        if lawns:
            # Much smaller paths go round a thick part of the lawn; of the rest, take the best.
            areas = np.array([cv2.contourArea(_polygon(edge)) for edge in lawns])
            lawn = lawns[np.argmax(areas > 0.4 * areas.max())]
            # With two lawns, a worm on the other one would be reported as off food.
            centres = _polygon(np.mean(lawns, axis=1)).tolist()
            alone = all(cv2.pointPolygonTest(_polygon(lawn), at, False) > 0 for at in centres)
            if not alone or find_wells(images, worm_length_px=worm_length_px):
                return None
            return still.in_frame(lawn).astype(float)
    return None


def _cues(shade: np.ndarray, smooth: np.ndarray, polarity: Polarity | None) -> Iterator[_Cue]:
    if polarity != "bright":
        yield _Cue(-smooth, 0.01, 0.35, "dark")
    if polarity != "dark":
        yield _Cue(smooth, 0.04, 1.2, "bright")
    grain = cv2.blur(cv2.absdiff(shade, cv2.blur(shade, (3, 3))), (3, 3))
    # Half a grey level is added, since compression leaves patches with no grain at all.
    yield _Cue(np.log(cv2.medianBlur(grain, 5) + 0.5 * np.exp(-smooth)), 0.6, 1.6, None)


def _patches(cue: _Cue, smallest: float) -> list[np.ndarray]:
    """Return the edges of the likeliest raised patches, best first."""
    uphill = _uphill(cue)
    centres, sizes = _guesses(uphill, smallest)
    # The first paths serve to find better centres, from which all of each edge is in reach.
    for least_score in (0.25, 0.4, 0.4):
        if not len(centres):
            return []
        edges, scores = _closed_paths(uphill, centres, sizes)
        edges = edges[np.argsort(-scores)[: np.count_nonzero(scores > least_score)]]
        centres = edges.mean(axis=1)
        sizes = abs(edges - centres[:, None]).mean(axis=1)
    return list(edges)


def _uphill(cue: _Cue) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of the slope, of length near 1 on any clear edge but 0 on and near walls."""
    soft = cv2.blur(cue.height, (3, 3))
    slopes = [cv2.Sobel(soft, -1, dx, 1 - dx, scale=_SPAN_PX / 8) for dx in (1, 0)]
    x, y = (slope - _broad(slope) for slope in slopes)
    steepness = cv2.magnitude(x, y)
    clear = max(2 * float(np.median(steepness[::3, ::3])), cue.faintest)
    walls = cv2.dilate((steepness > 0.8 * cue.strongest).view(np.uint8), np.ones((9, 9), np.uint8))
    weight = (1 - walls) / (steepness + clear)
    return x * weight, y * weight


def _guesses(
    uphill: tuple[np.ndarray, np.ndarray], smallest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and radii that get the most votes in a circular Hough transform."""
    cell = max(min(uphill[0].shape) // 40, 1)
    rows, columns = (side // cell + 1 for side in uphill[0].shape)
    slopes = uphill[0][::2, ::2] + 1j * uphill[1][::2, ::2]
    y, x = np.nonzero(abs(slopes) > 0.4)
    strength = abs(slopes[y, x])
    voters, directions = 2 * (x + 1j * y), slopes[y, x] / strength
    radii = smallest * 1.25 ** np.arange(12)
    radii = radii[radii < 0.6 * min(uphill[0].shape)]
    votes = np.zeros((len(radii), rows, columns), np.float32)
    for tally, radius in zip(votes, radii, strict=True):
        # Votes from the far side count against, so that rings, tracks and specks cancel.
        for sign in (1, -0.5):
            aims = voters + np.sign(sign) * radius * directions
            seen = in_view(uphill[0], aims)
            cells = (aims.imag / cell).astype(int) * columns + (aims.real / cell).astype(int)
            counts = np.bincount(cells[seen], strength[seen] ** 2, tally.size)
            tally += sign * radius * counts.reshape(tally.shape)
        cv2.GaussianBlur(tally, (0, 0), 0.2 * radius / cell, tally, borderType=cv2.BORDER_CONSTANT)
    positions = cell * (np.arange(columns) + 0.5 + 1j * (np.arange(rows)[:, None] + 0.5))
    centres: list[complex] = []
    sizes = []
    while len(centres) < 4 and votes.max(initial=0) > 0:
        size, row, column = np.unravel_index(votes.argmax(), votes.shape)
        centres.append(positions[row, column])
        sizes.append(radii[size])
        votes[max(size - 2, 0) : size + 3, abs(positions - centres[-1]) < sizes[-1]] = 0
    return np.array(centres), np.array(sizes)


def _closed_paths(
    uphill: tuple[np.ndarray, np.ndarray], centres: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best closed edge around each centre, by dynamic programming, and its score."""
    radii, rays = (sizes[:, None] * _RADII).astype(np.float32), _RAYS[:, None, None]
    positions = centres[:, None].astype(np.complex64) + rays * radii
    gains = (
        -values_at(uphill[0], positions) * rays.real - values_at(uphill[1], positions) * rays.imag
    )
    gains *= in_view(uphill[0], positions)
    # Going on for a quarter turn at both ends closes the path without trying every start.
    lead, reach = len(_RAYS) // 4, _TURNS[-1]
    order = np.arange(-lead, len(_RAYS) + lead) % len(_RAYS)
    totals = np.full((len(order), len(centres), len(_RADII) + 2 * reach), -np.inf, np.float32)
    options = np.lib.stride_tricks.sliding_window_view(totals, len(_RADII), axis=-1)
    totals[0, :, reach:-reach] = 0
    for turn, ray in enumerate(order[1:]):
        best = (options[turn] - _TURN_COST[:, None]).max(axis=1)
        totals[turn + 1, :, reach:-reach] = best + gains[ray]
    each = np.arange(len(centres))
    path = [totals[-1].argmax(axis=-1) - reach]
    for turn in range(len(order) - 2, lead - 1, -1):
        path.append(path[-1] + _TURNS[(options[turn, each, :, path[-1]] - _TURN_COST).argmax(-1)])
    chosen = np.arange(len(_RAYS))[:, None], each, np.array(path[::-1][: len(_RAYS)])
    edges = positions[chosen].T
    edges = (2 * edges + np.roll(edges, 1, axis=1) + np.roll(edges, -1, axis=1)) / 4
    return edges, gains[chosen].mean(axis=0)


def _is_convex_patch(edge: np.ndarray, shade: np.ndarray, smallest: float) -> bool:
    """Return whether a path is large, nearly convex, mostly in view, and holds no walls."""
    area = cv2.contourArea(_polygon(edge))
    if area < np.pi * smallest**2 or area < 0.92 * cv2.contourArea(cv2.convexHull(_polygon(edge))):
        return False
    if in_view(shade, edge, margin_px=_SPAN_PX).mean() < 0.75:
        return False
    inside = shade[_interior(edge, shade)]
    return bool(np.mean(abs(inside - np.median(inside)) > 0.5) < 0.04)


def _steps_like_a_lawn(edge: np.ndarray, cue: _Cue, shade: np.ndarray, banding: float) -> bool:
    """Test whether the profile across a path is a lawn's, and not a rim's, drop's or shadow's.

    `banding` is the minimum roughness to assume, in grey levels.
    """
    radius = float(abs(edge - edge.mean()).mean())
    outwards = np.exp(1j * np.angle(np.roll(edge, -2) - np.roll(edge, 2))) / 1j
    depth = max(round(0.3 * radius), 2 * _SPAN_PX)
    seen = in_view(shade, edge, margin_px=_SPAN_PX)
    positions = edge[seen, None] + outwards[seen, None] * np.arange(-depth, depth + 1)
    heights, shades = (
        values_at(cue.height, positions),
        np.median(values_at(shade, positions), axis=0),
    )
    steps = heights[:, :-_SPAN_PX] - heights[:, _SPAN_PX:]
    middle = steps.shape[1] // 2
    beside = abs(np.arange(steps.shape[1]) - middle) > _SPAN_PX
    # Light that fades, as in vignetting, steps as much beside the path as on it.
    fading = float(np.median(steps[:, beside]))
    steps -= fading
    usual = np.median(steps, axis=0)
    step = usual[middle]
    rounding = banding * np.exp(-shades[depth]) if cue.polarity else 0
    roughness = max(np.median(abs(steps[:, beside] - usual[beside])), rounding)
    within, beyond = heights[:, : depth - 2], heights[:, depth + 3 :]
    lasting = (
        np.median(within, axis=1) - np.median(beyond, axis=1) - fading * (depth + 3) / _SPAN_PX
    )
    nearby = cv2.blur(steps[:, middle - 1 : middle + 2].max(axis=1), (1, 3))
    return bool(
        cue.faintest < step < cue.strongest
        # A short path finds a run of steps in mere noise more easily.
        and step > (3.2 + 100 / radius) * roughness
        and np.mean(nearby > 0.35 * step) > 0.85
        # A rim or the edge of a drop steps back again.
        and max(-usual.min(), usual[beside].max()) < 0.6 * step
        and 0.2 * step < np.median(lasting) < cue.strongest
        and np.mean(lasting > 0) > 0.7
        # A change of texture proves nothing where the shade changes much too.
        and (cue.polarity or np.ptp(shades) < 0.2)
    )


def _polarity_within(edge: np.ndarray, shade: np.ndarray) -> Polarity:
    """Return "bright" if the highest-contrast objects inside a path are clearly bright."""
    light = np.exp(cv2.blur(shade, (2, 2)))
    cubes = (light - _broad(light))[_interior(edge, shade)].astype(float) ** 3
    return "bright" if cubes.sum() > 0.5 * abs(cubes).sum() else "dark"


def _broad(image: np.ndarray) -> np.ndarray:
    """Return an image without its lines and specks."""
    cells = cv2.medianBlur(np.ascontiguousarray(image[4::8, 4::8]), 5)
    return cv2.resize(cells, image.shape[::-1])


def _interior(edge: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return a mask of what lies well inside a path."""
    shrunk = _polygon(edge.mean() + 0.85 * (edge - edge.mean())).astype(np.int32)
    return cv2.fillPoly(np.zeros(image.shape, np.uint8), [shrunk], 1) > 0


def _polygon(edge: np.ndarray) -> np.ndarray:
    return as_points(edge).astype(np.float32)
