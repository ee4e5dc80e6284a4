"""From tracks to time series."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from undula.features.batch import Batch, Setting
from undula.features.catalogue import (
    every_name,
    find_quantity,
    find_summary,
    unknown_names,
    yemini_quantities,
)
from undula.features.clock import Clock, on_even_clock
from undula.features.places import checked_outline, food_outline
from undula.features.pool import stored_as
from undula.features.quantities import REGION_PREFIX, YEMINI_PREFIX, Quantity
from undula.features.sets import series_names
from undula.features.time_steps import resolved_in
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
        None leaves timed quantities NaN, and nothing is smoothed or filled in time.
    names
        The summaries that are wanted later, and any time series. Only what they need is
        computed, and ``length``. None is everything.
    eigenworms
        A basis in place of the built-in one, such as a (48, 7) array.
    regions
        Polygons in the coordinates of `tracking`. Those with one name form one region; the
        chemotaxis index compares ``test`` with ``control``.
    cores
        Where to measure many long tracks. The result does not depend on it.

    Returns
    -------
    list of TimeSeries
        One for each track that has a row, in the same order.
    """
    if ventral_side not in _VENTRAL_SIGNS:
        raise UndulaError(
            f"The ventral side is '{ventral_side}'. Give {', '.join(_VENTRAL_SIGNS)}."
        )
    tracks = [track for track in tracking.tracks if len(track)]
    setting = _setting(tracking, fps, eigenworms, regions)
    wanted = _wanted(names, setting.regions)
    positions = {quantity.name: position for position, quantity in enumerate(wanted)}
    signs = {each.name: _VENTRAL_SIGNS[ventral_side] if each.signed else 1 for each in wanted}
    resolved = resolved_in(replace(tracking, tracks=tracks), fps)
    sent: deque[dict[int, Track]] = deque()

    def tasks() -> Iterator[tuple]:
        for members in _batches(tracks, setting.clock, resolved):
            sent.append(members)
            yield list(members.values()), setting, signs, resolved[min(members)]

    rows = sum(map(len, tracks))
    series, store = {}, ArrayStore(rows)
    for block in map(store.put, cores.map(_measured, tasks(), work_s=_ROW_S * rows)):
        end = 0
        for place, track in sent.popleft().items():
            end += len(track)
            series[place] = TimeSeries(
                track=track.id,
                tick=store.put(track.frame),
                time_s=store.put(track.frame / (fps or np.nan)),
                columns=Columns(positions, block[:, end - len(track) : end]),
                unit=track.unit,
                well=track.well,
                ventral_side=ventral_side,
                eigenworms=setting.eigenworms.origin,
                resolved=resolved[place],
            )
    return [series[place] for place in range(len(tracks))]


def _measured(
    tracks: list[Track], setting: Setting, signs: dict[str, int], resolved: Resolved
) -> np.ndarray:
    """Return a row for each time series in `signs`, with the tracks end to end."""
    batch = Batch(tracks, setting, _compute, resolved)
    block = np.empty((len(signs), len(batch.rows)), np.float32)
    with np.errstate(all="ignore"):
        # Quantities build on earlier ones, so in this order each can be freed once written.
        for row, (name, sign) in reversed(list(zip(block, signs.items(), strict=True))):
            np.multiply(batch.take(name), sign, out=row)
            row[np.isinf(row)] = np.nan
    return block


def _compute(batch: Batch, name: str) -> np.ndarray:
    quantity = find_quantity(name)
    assert quantity is not None
    return quantity.compute(batch)


def smooth_tracks(tracking: Tracking, *, fps: float | None) -> list[Track]:
    """Return the tracks as `measure` sees them: on an even clock, smoothed, short gaps filled.

    Their `frame` holds the ticks, so their rows match those of the time series.
    """
    tracks = [track for track in tracking.tracks if len(track)]
    setting, smoothed = _setting(tracking, fps, None, ()), {}
    for members in _batches(tracks, setting.clock, [Resolved.WAVE] * len(tracks)):
        batch = Batch(list(members.values()), setting, _compute)
        sides = batch.sides()
        outline = None if sides is None else np.stack(sides, axis=1)
        for (place, track), rows in zip(members.items(), batch.rows.spans(), strict=True):
            smoothed[place] = replace(
                track,
                midline=batch.midline[rows],
                width=batch.width[rows],
                outline=None if outline is None else outline[rows],
                smoothed=True,
            )
    return [smoothed[place] for place in range(len(tracks))]


def series_behind(names: Sequence[str] | None) -> list[str]:
    """Return the time series that `measure` computes for `names`, those of regions apart."""
    return [quantity.name for quantity in _wanted(names, ())]


def _setting(
    tracking: Tracking,
    fps: float | None,
    eigenworms: Eigenworms | np.ndarray | None,
    regions: Sequence[Region],
) -> Setting:
    if eigenworms is None:
        eigenworms = built_in_eigenworms()
    elif not isinstance(eigenworms, Eigenworms):
        eigenworms = Eigenworms.from_array(eigenworms)
    smoothed = all(track.smoothed for track in tracking.tracks)
    coil = np.uint16(Flag.COILED)
    return Setting(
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
    """Return the time series behind `names`, in the catalogue's order."""
    available = [*series_names(), *dict.fromkeys(REGION_PREFIX + region.name for region in regions)]
    if names is not None:
        needed = _needed(tuple(names))
        if any(name.startswith(YEMINI_PREFIX) for name in needed):
            available += yemini_quantities()
        available = [name for name in available if name in needed]
    return list(filter(None, map(find_quantity, available)))


@lru_cache(maxsize=4)
def _needed(names: tuple[str, ...]) -> set[str]:
    entries = list(map(find_summary, names))
    others = [name for name, entry in zip(names, entries, strict=True) if not entry]
    if unknown := [name for name in others if not find_quantity(name)]:
        raise unknown_names(unknown, every_name())
    owners = {owner for owner, _ in filter(None, entries)}
    return set(map(stored_as, {"length"}.union(others, *(owner.needs for owner in owners))))


def _batches(
    tracks: Sequence[Track], clock: Clock | None, resolved: Sequence[Resolved]
) -> Iterator[dict[int, Track]]:
    """Yield tracks of one kind on the even clock, under their places in `tracks`."""
    kinds: dict[tuple, list[int]] = {}
    for place, track in enumerate(tracks):
        kind = track.unit, track.smoothed, track.outline is None, resolved[place]
        kinds.setdefault(kind, []).append(place)
    for places in kinds.values():
        members, rows = {}, 0
        for place in places:
            members[place] = on_even_clock(tracks[place], clock)
            rows += len(members[place])
            if rows >= _BATCH_ROWS or place == places[-1]:
                yield members
                members, rows = {}, 0
