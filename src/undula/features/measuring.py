"""From tracks to time series."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from undula.features.batch import Batch, Context
from undula.features.catalogue import (
    every_name,
    find_quantity,
    find_summary,
    series_names,
    unknown_names,
)
from undula.features.clock import Clock, on_even_clock
from undula.features.declaration import Quantity
from undula.features.pool import stored_as
from undula.features.quantities import QUANTITIES, REGION_PREFIX
from undula.features.regions import checked_outline, food_outline
from undula.features.time_steps import resolved_in
from undula.features.yemini.catalogue import YEMINI
from undula.model.array_store import ArrayStore
from undula.model.cores import ONE_CORE, Cores
from undula.model.errors import UndulaError
from undula.model.recording import VentralSide
from undula.model.series import Columns, Resolved, TimeSeries
from undula.model.track import Flag, Track
from undula.model.tracking import Region, Tracking
from undula.posture.eigenworms import Eigenworms, built_in_eigenworms

# Enough rows to make the cost of a NumPy call small, and few enough to stay in the cache.
_BATCH_ROWS = 8192
_ROW_S = 1e-5
_VENTRAL_SIGNS = {"clockwise": -1, "anticlockwise": 1, "unknown": 1}


def measure(
    tracking: Tracking,
    *,
    fps: float | None,
    ventral_side: VentralSide = "unknown",
    names: Sequence[str] | None = None,
    eigenworms: Eigenworms | np.ndarray | None = None,
    regions: Sequence[Region] = (),
    cores: Cores = ONE_CORE,
) -> list[TimeSeries]:
    """Smooth each track and measure it in every frame.

    Parameters
    ----------
    tracking
        In plate coordinates, from `Tracking.on_plate`.
    fps
        The frame rate. With None, quantities that need one are NaN, and nothing is smoothed or
        interpolated in time.
    names
        Any time series, such as ``bend_angle``, and the summaries that are wanted later. Only
        what they need is computed, and ``length``. By default, all of `series_names`.
    eigenworms
        A basis to use instead of the built-in one, such as a (48, 7) array.
    regions
        Polygons in the coordinates of `tracking`. Those with one name form one region; the
        chemotaxis index compares ``test`` with ``control``.
    cores
        The worker processes for large recordings. The result does not depend on them.

    Returns
    -------
    list of TimeSeries
        One for each track that has a row, in the same order.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> tracking = simulate(worms=2, duration_s=4).truth.on_plate(um_per_px=11)
    >>> series = measure(tracking, fps=25, names=["bend_angle"])
    >>> len(series), series[0].columns["bend_angle"].shape
    (2, (100,))
    """
    if ventral_side not in _VENTRAL_SIGNS:
        raise UndulaError(
            f"The ventral side is '{ventral_side}'. Give {', '.join(_VENTRAL_SIGNS)}."
        )
    tracks = [track for track in tracking.tracks if len(track)]
    context = _context(tracking, fps, eigenworms, regions)
    wanted = _wanted(names, context.regions)
    positions = {quantity.name: position for position, quantity in enumerate(wanted)}
    signs = {each.name: _VENTRAL_SIGNS[ventral_side] if each.signed else 1 for each in wanted}
    resolved = resolved_in(replace(tracking, tracks=tracks), fps)
    sent: deque[dict[int, Track]] = deque()

    def tasks() -> Iterator[tuple]:
        for members in _batches(tracks, context.clock, resolved):
            sent.append(members)
            yield list(members.values()), context, signs, resolved[min(members)]

    rows = sum(map(len, tracks))
    series, store = {}, ArrayStore(rows)
    for block in map(store.put, cores.map(_measured, tasks(), work_s=_ROW_S * rows)):
        end = 0
        for index, track in sent.popleft().items():
            end += len(track)
            series[index] = TimeSeries(
                track=track.id,
                tick=store.put(track.frame),
                time_s=store.put(track.frame / (fps or np.nan)),
                columns=Columns(positions, block[:, end - len(track) : end]),
                unit=track.unit,
                well=track.well,
                ventral_side=ventral_side,
                eigenworms=context.eigenworms.origin,
                resolved=resolved[index],
            )
    return [series[index] for index in range(len(tracks))]


def _measured(
    tracks: list[Track], context: Context, signs: dict[str, int], resolved: Resolved
) -> np.ndarray:
    """Return a row for each time series in `signs`, with the tracks concatenated."""
    batch = Batch(tracks, context, _compute, resolved)
    block = np.empty((len(signs), len(batch.rows)), np.float32)
    with np.errstate(all="ignore"):
        # Quantities depend on earlier ones, so in reverse order each can be freed once written.
        for row, (name, sign) in reversed(list(zip(block, signs.items(), strict=True))):
            np.multiply(batch.take(name), sign, out=row)
            row[np.isinf(row)] = np.nan
    return block


def _compute(batch: Batch, name: str) -> np.ndarray:
    quantity = find_quantity(name)
    assert quantity is not None
    return quantity.compute(batch)


def smooth_tracks(tracking: Tracking, *, fps: float | None) -> list[Track]:
    """Resample and smooth the tracks and fill their short gaps, as `measure` does first.

    Returns
    -------
    list of Track
        Their `frame` holds the ticks, so their rows match those of the time series.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> tracking = simulate(worms=2, duration_s=4).truth.on_plate(um_per_px=11)
    >>> smooth_tracks(tracking, fps=25)[0].smoothed
    True
    """
    tracks = [track for track in tracking.tracks if len(track)]
    context, smoothed = _context(tracking, fps, None, ()), {}
    for members in _batches(tracks, context.clock, [Resolved.WAVE] * len(tracks)):
        batch = Batch(list(members.values()), context, _compute)
        sides = batch.sides()
        outline = None if sides is None else np.stack(sides, axis=1)
        for (index, track), rows in zip(members.items(), batch.rows.spans(), strict=True):
            smoothed[index] = replace(
                track,
                midline=batch.midline[rows],
                width=batch.width[rows],
                outline=None if outline is None else outline[rows],
                smoothed=True,
            )
    return [smoothed[index] for index in range(len(tracks))]


def series_behind(names: Sequence[str] | None) -> list[str]:
    """List the time series that `measure` computes for `names`, except those of regions.

    Returns
    -------
    list of str

    Examples
    --------
    >>> series_behind(["speed_w_forward_50th"])
    ['length', 'speed', 'motion_mode']
    """
    return [quantity.name for quantity in _wanted(names, ())]


def _context(
    tracking: Tracking,
    fps: float | None,
    eigenworms: Eigenworms | np.ndarray | None,
    regions: Sequence[Region],
) -> Context:
    if eigenworms is None:
        eigenworms = built_in_eigenworms()
    elif not isinstance(eigenworms, Eigenworms):
        eigenworms = Eigenworms.from_array(eigenworms)
    smoothed = all(track.smoothed for track in tracking.tracks)
    coil = np.uint16(Flag.COILED)
    return Context(
        clock=None if fps is None else Clock(fps),
        eigenworms=eigenworms,
        food=None if tracking.lawn is None else food_outline(tracking.lawn, smoothed=smoothed),
        regions=[
            Region(region.name.strip().lower(), checked_outline(region.outline, f"'{region.name}'"))
            for region in regions
        ],
        position_known=tracking.position_known,
        single_frame=len(tracking.time_s) == 1,
        coils_flagged=tracking.scene is not None
        or any((track.flags & coil).any() for track in tracking.tracks),
    )


def _wanted(names: Sequence[str] | None, regions: Sequence[Region]) -> list[Quantity]:
    """Return the time series that `names` need, in the catalogue's order."""
    of_regions = dict.fromkeys(REGION_PREFIX + region.name for region in regions)
    if names is None:
        chosen = [*series_names(), *of_regions]
    else:
        needed = _needed(tuple(names))
        chosen = [name for name in (*QUANTITIES, *of_regions, *YEMINI) if name in needed]
    return list(filter(None, map(find_quantity, chosen)))


@lru_cache(maxsize=4)
def _needed(names: tuple[str, ...]) -> set[str]:
    needed, unknown = {"length"}, []
    for name in names:
        if entry := find_summary(name):
            needed.update(map(stored_as, entry[0].needs))
        elif find_quantity(name):
            needed.add(name)
        else:
            unknown.append(name)
    if unknown:
        raise unknown_names(unknown, every_name())
    return needed


def _batches(
    tracks: Sequence[Track], clock: Clock | None, resolved: Sequence[Resolved]
) -> Iterator[dict[int, Track]]:
    """Yield resampled tracks that can form one `Batch`, keyed by their index in `tracks`."""
    kinds: dict[tuple, list[int]] = {}
    for index, track in enumerate(tracks):
        kind = track.unit, track.smoothed, track.outline is None, resolved[index]
        kinds.setdefault(kind, []).append(index)
    for indices in kinds.values():
        members, rows = {}, 0
        for index in indices:
            members[index] = on_even_clock(tracks[index], clock)
            rows += len(members[index])
            if rows >= _BATCH_ROWS or index == indices[-1]:
                yield members
                members, rows = {}, 0
