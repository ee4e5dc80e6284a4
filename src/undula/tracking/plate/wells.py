"""Find the wells of a multi-well plate, and assign tracks to them.

Regions enclosed by an edge are candidate wells. Several of one size in rows and columns give a
lattice, and their common rim gives the shape of a well. The lattice is then extended for as long as
that rim is found. Points and steps are complex numbers, x + iy.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undula.model.errors import UndulaError
from undula.model.plates import well_name
from undula.model.tracking import Region
from undula.posture.angles import as_points
from undula.tracking.plate.still import Still, in_view, values_at

MAX_WELLS = 384

_NARROWEST_PX = 8
# The wells of a plate are at most this many widths apart. Drops and bubbles lie further apart.
_WIDEST_PITCH = 1.65
_MAX_TURN_RAD = math.radians(20)
# The minimum fraction of the image that wells cover, and the minimum contrast of their walls.
_MIN_COVER, FAINTEST_WALL = 0.08, 0.1
# A few lawns or drops can lie in a row by chance, so for few wells both limits are higher.
_FEW, _MORE_OF_FEW = 4, 2.8
_WALL_OVER_AGAR = 1.5
_RAYS = np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)

STILL_PX = 700
# Anything narrower, in worm lengths, is a bubble or the loop of a coiled worm.
_NARROWEST_WELL = 1.2
# How far outside its outline, in well widths, a worm on the wall still belongs to a well.
_WALL_REACH = 0.15
_VOTES = 64


@dataclass(frozen=True, eq=False)
class Lattice:
    """The `centres` (rows, columns) of wells, and the `rim` (n,) of one around its centre."""

    centres: np.ndarray
    rim: np.ndarray


@dataclass(frozen=True, eq=False)
class _Seeds:
    """Fully visible wells: `centres` lie about `step` apart, at `sites` (column + i row)."""

    centres: np.ndarray
    sites: np.ndarray
    step: complex
    half_width: float

    def expected(self, sites: np.ndarray) -> np.ndarray:
        """Return the expected centres of lattice sites, relative to their nearest seeds."""
        nearest = abs(sites[..., None] - self.sites).argmin(axis=-1)
        return self.centres[nearest] + self.step * (sites - self.sites[nearest])


@dataclass(frozen=True, eq=False)
class _Rim:
    """The wall around a well's centre, and the signed step of shade outwards across it."""

    points: np.ndarray
    normals: np.ndarray
    step: float

    def steps(self, shade: np.ndarray, centres: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the step (wells, points, offsets) at `offsets` pixels out from the wall."""
        positions = (centres[:, None] + self.points)[..., None] + self.normals[:, None] * offsets
        across = self.normals[:, None]
        return values_at(shade, positions + across) - values_at(shade, positions - across)

    def search(
        self, shade: np.ndarray, centres: np.ndarray, reach: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, for each (well, point): is it in view, does the wall show, and how far out."""
        offsets = np.arange(-reach, reach + 1, dtype=np.float32)
        steps = self.steps(shade, centres, offsets) / self.step
        # A wall runs on through the neighbouring points, whereas the grain of the agar does not.
        steps = (np.roll(steps, 1, axis=1) + steps + np.roll(steps, -1, axis=1)) / 3
        # Of two similar edges, such as the ridges of a thick wall, the nearer is preferred.
        best = (np.minimum(steps, 1.2) * (1 - 0.3 * abs(offsets) / reach)).argmax(axis=-1)
        visible = in_view(shade, centres[:, None] + self.points, margin_px=1.5)
        shows = np.take_along_axis(steps, best[..., None], -1)[..., 0] > 0.35
        return visible, visible & shows, offsets[best]


def edges_of(shade: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Return the edge strength of each pixel, and rising levels above which walls may lie."""
    edges = cv2.morphologyEx(shade, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    agar, walls = np.percentile(edges[::3, ::3], (25, 97))
    return edges, sorted({max(fraction * walls, 1.7 * agar, 0.04) for fraction in (0.6, 0.3, 0.15)})


def find_lattice(shade: np.ndarray, *, narrowest_px: float) -> Lattice | None:
    """Return the wells in a still image, if it shows two or more of `narrowest_px` across."""
    if min(shade.shape) < 2 * _NARROWEST_PX:
        return None
    edges, levels = edges_of(shade)
    agar = np.percentile(edges[::3, ::3], 25)
    for seeds in _likely_seeds(edges, levels, max(0.8 * narrowest_px, _NARROWEST_PX)):
        rim = _common_rim(shade, seeds)
        if abs(rim.step) < max(FAINTEST_WALL, _WALL_OVER_AGAR * agar):
            continue
        lattice = _grow(shade, seeds, rim)
        if lattice and _is_convincing(lattice, rim, shade):
            return lattice
    return None


def _likely_seeds(edges: np.ndarray, levels: list[float], narrowest_px: float) -> Iterator[_Seeds]:
    """Yield the two best sets of wells with closed walls, and then one that allows for gaps."""
    found = [_arrange(*_enclosed(edges < level, narrowest_px)) for level in levels]
    yield from sorted(filter(None, found), key=lambda each: -len(each.sites) * each.half_width)[:2]
    if seeds := _arrange(*_nearly_enclosed(edges >= levels[-1], narrowest_px)):
        yield seeds


def _enclosed(smooth: np.ndarray, narrowest_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and widths of the round and square patches of a mask."""
    mask = cv2.morphologyEx(smooth.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    contours, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return np.empty(0, complex), np.empty(0)
    areas = np.array([cv2.contourArea(contour) for contour in contours])
    parents = family[0, :, 3]
    holes = np.bincount(parents + 1, areas, len(areas) + 1)[1:]
    centres, widths, solidities = [], [], []
    # A patch may have a lawn for a hole, but a thin ring is the top of a wall.
    for index in np.flatnonzero(
        (parents < 0) & (areas > 0.5 * narrowest_px**2) & (holes < 0.68 * areas)
    ):
        hull = cv2.convexHull(contours[int(index)])
        area, (centre, sides, _) = cv2.contourArea(hull), cv2.minAreaRect(hull)
        is_square = min(sides) > 0.85 * max(sides) - 1
        if is_square and area > 0.72 * math.prod(sides) and areas[index] > 0.7 * area:
            centres.append(complex(*centre))
            widths.append(sum(sides) / 2 + 2)
            solidities.append(areas[index] / area)
    # With many wells, only convex patches are kept. This drops the concave gaps between wells,
    # which lie on a lattice too, at the cost of wells that a worm dents.
    solid = np.array(solidities) > 0.9
    kept = solid if solid.sum() > 24 else slice(None)
    return np.array(centres)[kept], np.array(widths)[kept]


def _nearly_enclosed(edges: np.ndarray, narrowest_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the same as `_enclosed` for walls with gaps, as where a rim is only partly lit."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(edges.view(np.uint8))
    spans = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    spans[0] = 0
    is_clear = spans < max(0.3 * spans.max(), 1)
    clearance = cv2.distanceTransform(is_clear[labels].view(np.uint8), cv2.DIST_L2, 5)
    # The middle of a well lies further from any wall than the middle of a gap does.
    margin = 0.45 * min(float(clearance.max()), min(edges.shape))
    centres, widths = _enclosed(clearance > margin, max(narrowest_px - 2 * margin, _NARROWEST_PX))
    return centres, widths + 2 * margin


def _arrange(centres: np.ndarray, widths: np.ndarray) -> _Seeds | None:
    """Return the largest set of similar patches that lies on a tight square lattice."""
    if not 2 <= len(widths) <= 3 * MAX_WELLS:
        return None
    alike = abs(widths[:, None] - widths) < 0.1 * widths[:, None] + 1
    family = alike[np.argmax((alike.sum(axis=1) - 1) * widths**2)]
    centres, width = centres[family], float(np.median(widths[family]))
    between = centres[:, None] - centres
    apart = abs(between)
    close = (apart > 0.9 * width) & (apart < _WIDEST_PITCH * (width + 1))
    steps = between[close]
    steps = steps * (-1j) ** np.round(np.angle(steps) / (np.pi / 2))
    steps = steps[abs(np.angle(steps)) < _MAX_TURN_RAD]
    if not len(steps):
        return None
    step = complex(np.median(steps.real), np.median(steps.imag))
    paired = centres[close.any(axis=1)]
    origin = paired[abs(paired - paired.mean()).argmin()]
    for reach in (3, 8, np.inf):
        exact = (centres - origin) / step
        sites = np.round(exact)
        fits = (abs(exact - sites) < 0.2) & (abs(sites) <= reach)
        if len(np.unique(sites[fits])) < 2:
            return None
        terms = np.stack([np.ones(fits.sum()), sites[fits]], axis=-1)
        origin, step = np.linalg.lstsq(terms, centres[fits])[0]
    if fits.mean() < 0.75:
        return None
    return _Seeds(centres[fits], sites[fits], step, width / 2)


def _rounded_square(half_width: float, corner: float, turn: complex) -> _Rim:
    """Return points at even angles on a square whose corners take `corner` of its half width."""
    straight = (1 - corner) * half_width
    # A ray leaves through a straight side, or else through the arc of a corner.
    x, y = abs(_RAYS.real), abs(_RAYS.imag)
    along = straight * (x + y)
    to_arc = along + np.sqrt(np.maximum(along**2 - 2 * straight**2 + (corner * half_width) ** 2, 0))
    to_side = half_width / np.maximum(x, y)
    points = _RAYS * np.where(to_side * np.minimum(x, y) <= straight, to_side, to_arc)
    core = points.real.clip(-straight, straight) + 1j * points.imag.clip(-straight, straight)
    normals = (points - core) / abs(points - core)
    return _Rim((points * turn).astype(np.complex64), (normals * turn).astype(np.complex64), 1.0)


def _common_rim(shade: np.ndarray, seeds: _Seeds) -> _Rim:
    """Return the rounded square along which the seeds have their innermost strong edge."""
    centres = seeds.centres[:: math.ceil(len(seeds.centres) / 8)].astype(np.complex64)
    half, turn = seeds.half_width, seeds.step / abs(seeds.step)
    outermost = min(abs(seeds.step) / 2 - half, 0.25 * half + 2)
    offsets = np.arange(-1 - 0.04 * half, max(outermost, 0) + 0.6, 0.5, dtype=np.float32)

    def profile(half_width: float, corner: float, offsets: np.ndarray) -> np.ndarray:
        steps = _rounded_square(half_width, corner, turn).steps(shade, centres, offsets)
        return steps.mean(axis=(0, 1))

    corners = (1, 0.75, 0.5, 0.3, 0.15, 0.05)
    profiles = [profile(half, corner, offsets) for corner in corners]
    best = int(np.argmax([abs(each).max() for each in profiles]))
    strength = abs(profiles[best])
    peaks = (strength >= 0.6 * strength.max()) & (strength >= np.append(strength[1:], 0))
    wall = int(peaks.argmax())
    rim = _rounded_square(half, corners[best], turn)
    return _Rim(rim.points + offsets[wall] * rim.normals, rim.normals, float(profiles[best][wall]))


def _centred(shade: np.ndarray, centres: np.ndarray, rim: _Rim, reach: int) -> np.ndarray:
    """Move each centre to where its rim fits, unless too little of the rim shows."""
    _, shows, offsets = rim.search(shade, centres, reach)
    normals = as_points(rim.normals)
    # The added identity keeps a well from moving along a direction in which it shows no wall.
    spread = np.einsum("wp,pi,pj->wij", shows, normals, normals) + np.eye(2)
    shift = np.linalg.solve(spread, ((shows * offsets) @ normals)[..., None])[..., 0]
    return centres + (shows.mean(axis=1) > 0.3) * (shift @ (1, 1j)).astype(np.complex64)


def _grow(shade: np.ndarray, seeds: _Seeds, rim: _Rim) -> Lattice | None:
    """Fill the block of sites that the seeds span, and add the rows and columns that show."""
    reach = max(round(0.05 * abs(seeds.step)), 1)
    centres = _centred(shade, seeds.centres.astype(np.complex64), rim, reach)
    seeds = replace(seeds, centres=centres)
    rows, columns = (
        np.arange(axis.min(), axis.max() + 1) for axis in (seeds.sites.imag, seeds.sites.real)
    )
    if len(rows) * len(columns) > 2 * MAX_WELLS:
        return None

    def continues(sites: np.ndarray, outwards: complex) -> bool:
        visible, shows, _ = rim.search(shade, seeds.expected(sites).astype(np.complex64), reach)
        # The near side proves nothing: it may be the outer wall of the last row.
        ahead = (rim.points / (outwards * seeds.step / abs(seeds.step))).real
        own, far = ahead > -0.8 * ahead.max(), ahead > 0.8 * ahead.max()
        return (
            visible[:, own].sum() >= 4
            and shows[:, own].sum() > 0.6 * visible[:, own].sum()
            and (visible[:, far].mean() < 0.75 or shows[:, far].mean() > 0.3)
        )

    for end, sign in ((0, -1), (-1, 1)):
        while continues(columns[end] + sign + 1j * rows, sign):
            columns = np.sort(np.append(columns, columns[end] + sign))
        while continues(columns + 1j * (rows[end] + sign), 1j * sign):
            rows = np.sort(np.append(rows, rows[end] + sign))
    sites = columns + 1j * rows[:, None]
    centres = _centred(shade, seeds.expected(sites.ravel()).astype(np.complex64), rim, reach)
    visible, shows, _ = rim.search(shade, centres, max(reach // 2, 1))
    if sites.size > MAX_WELLS or shows.sum() < (0.6 if sites.size > 4 else 0.8) * visible.sum():
        return None
    # The gaps between wells open into each other, all in the same directions.
    if np.mean(shows.sum(axis=0) < 0.2 * visible.sum(axis=0)) > 0.08:
        return None
    return Lattice(centres.reshape(sites.shape), rim.points)


def _is_convincing(lattice: Lattice, rim: _Rim, shade: np.ndarray) -> bool:
    count, radius = lattice.centres.size, float(np.sqrt(np.mean(abs(rim.points) ** 2)))
    # A blurred wall is higher than its steepest step.
    across = rim.points + rim.normals * np.linspace(-1, 1, 9)[:, None] * (0.05 * radius + 1)
    centres = lattice.centres.ravel()[:: math.ceil(count / 16), None, None]
    wall = float(np.ptp(values_at(shade, centres + across).mean(axis=(0, 2))))
    cover = count * np.pi * radius**2 / shade.size
    needed = 1 if count > _FEW else _MORE_OF_FEW
    return min(cover / _MIN_COVER, wall / FAINTEST_WALL) > needed


def find_wells(images: Sequence[np.ndarray], *, worm_length_px: float | None) -> list[Region]:
    """Find the round or square wells of a multi-well plate.

    Parameters
    ----------
    images
        One or more grey frames of a still camera, spread over the recording.
    worm_length_px
        If known, it rules out patterns too fine to hold a worm.

    Returns
    -------
    list
        The wells row by row, named A1, A2, ... from the top left as seen. An outline may reach
        beyond the frame. Empty for a single dish or well, or if the lattice is uncertain.
    """
    still = Still.of(images, longest_px=STILL_PX)
    narrowest_px = _NARROWEST_WELL * (worm_length_px or 0) / still.reduction
    lattice = find_lattice(still.shade, narrowest_px=narrowest_px)
    if lattice is None:
        return []
    # A turned plate can have corners that are out of the image altogether.
    seen = in_view(still.shade, lattice.centres[..., None] + lattice.rim).any(axis=-1)
    return [well for well, shown in zip(_named(lattice, still), seen.flat, strict=True) if shown]


def grid_wells(rows: int, columns: int, images: Sequence[np.ndarray]) -> list[Region]:
    """Return the wells of a grid that the user states, row by row.

    They are the wells found in `images` if these form such a grid, with or without those that the
    frame cuts. Otherwise the extent of the wells found, or else the image, is divided evenly.
    """
    if min(rows, columns) < 1 or rows * columns > MAX_WELLS:
        raise UndulaError(
            f"The grid of wells is {rows} × {columns}; give at least one row and one column, "
            f"and at most {MAX_WELLS} wells."
        )
    still = Still.of(images, longest_px=STILL_PX)
    height, width = (side / still.reduction for side in images[0].shape)
    middle, size, turn = complex(width - 1, height - 1) / 2, complex(width, height), 1 + 0j
    if lattice := find_lattice(still.shade, narrowest_px=0):
        centres = lattice.centres
        shown = in_view(still.shade, centres[..., None] + 0.7 * lattice.rim).mean(axis=-1)
        for least in (0, 0.5, 0.95):
            block = centres[shown.max(axis=1) >= least][:, shown.max(axis=0) >= least]
            if block.shape == (rows, columns):
                return _named(Lattice(block, lattice.rim), still)
        step = np.append(np.diff(centres, axis=1), np.diff(centres, axis=0) / 1j).mean()
        # Fewer wells than stated means that some were missed, and their extent is not the plate's.
        if centres.size >= rows * columns and shown.min() > 0.5:
            middle, turn = centres.mean(), step / abs(step)
            size = abs(step) * complex(*centres.shape[::-1])
    x = ((np.arange(columns) + 0.5) / columns - 0.5) * size.real
    y = ((np.arange(rows) + 0.5) / rows - 0.5) * size.imag
    cell = np.array([-1, 1, 1, -1]) * size.real / columns
    cell = cell + np.array([-1j, -1j, 1j, 1j]) * size.imag / rows
    return _named(Lattice(middle + turn * (x + 1j * y[:, None]), turn * cell / 2), still)


def well_of(points: np.ndarray, wells: Sequence[Region]) -> str | None:
    """Return the name of the well that holds most of a track's centroids `points` (n, 2).

    A point just outside the outlines counts for the nearest well, since worms climb the wall.
    None means that more points are far from every well than are in any one. NaN is ignored.
    """
    points = points[np.isfinite(points).all(axis=1)]
    if not (len(points) and wells):
        return None
    points = points[np.linspace(0, len(points) - 1, min(len(points), _VOTES)).round().astype(int)]
    corners = np.concatenate([well.outline for well in wells])
    starts = np.cumsum([0, *(len(well.outline) for well in wells[:-1])])
    low, high = np.minimum.reduceat(corners, starts), np.maximum.reduceat(corners, starts)
    reach = _WALL_REACH * (high - low).min(axis=1, keepdims=True)
    near = ((points[:, None] >= low - reach) & (points[:, None] <= high + reach)).all(axis=-1)
    # The last column stands for no well, and wins where no outline is within reach.
    depth = np.full((len(points), len(wells) + 1), -np.inf)
    depth[:, -1] = -1
    for point, well in zip(*np.nonzero(near), strict=True):
        outline = wells[well].outline.astype(np.float32)
        inside = cv2.pointPolygonTest(outline, points[point].tolist(), True)
        depth[point, well] = inside / reach[well, 0]
    winner = int(np.bincount(depth.argmax(axis=1)).argmax())
    return wells[winner].name if winner < len(wells) else None


def _named(lattice: Lattice, still: Still) -> list[Region]:
    outlines = still.in_frame(lattice.centres[..., None] + lattice.rim).astype(float)
    return [
        Region(well_name(row, column), outlines[row, column])
        for row, column in np.ndindex(lattice.centres.shape)
    ]
