"""The 702 measures: means by motion state and sign, dwelling times, and events."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from undula.features.bouts import bouts_starting_in, find_bouts
from undula.features.entries import SIDE_NEEDED, Group, doing
from undula.features.pool import Pool
from undula.features.quantities import QUANTITIES, Form, Quantity, spoken
from undula.features.quantities import YEMINI_PREFIX as PREFIX
from undula.features.rows import only, sums
from undula.features.statistics import Values
from undula.features.units import FREQUENCY, LENGTH, NUMBER, SECONDS, Unit
from undula.features.yemini.quantities import DWELLING_PARTS, YEMINI

_SHARED = ("length", "area", *(f"eigen_projection_{mode}" for mode in range(1, 7)))
_MODE, _SPEED = f"{PREFIX}motion_mode", f"{PREFIX}midbody_speed"
_STATES = {"forward": 1, "paused": 0, "backward": -1}
_SIGNS = {"": "", "_abs": "absolute ", "_neg": "negative ", "_pos": "positive "}

Entry = tuple[str, Unit, str]


def _mean_entries(
    stem: str, unit: Unit, meaning: str, *, both_signs: bool, signed: bool
) -> Iterator[Entry]:
    for suffix, word in _SIGNS.items() if both_signs else [("", "")]:
        caveat = SIDE_NEEDED * (signed and suffix != "_abs")
        yield f"{PREFIX}{stem}{suffix}_mean", unit, f"mean of the {word}{meaning}{caveat}"


def _means(
    pool: Pool, values: np.ndarray, at: np.ndarray, *, both_signs: bool, signed: bool
) -> Values:
    """Return the means of `values`, which belong to the rows `at`, in the order of `_SIGNS`."""
    if not both_signs:
        return [pool.mean(values, at)]
    below, above = (pool.total(each(values, 0), at) for each in (np.fmin, np.fmax))
    known, sided = pool.total(~np.isnan(values), at), pool.if_sides_known if signed else 1
    return [
        (above + below) / known * sided,
        (above - below) / known,
        below / pool.total(values < 0, at) * sided,
        above / pool.total(values > 0, at) * sided,
    ]


def _means_by_state(pool: Pool, quantity: Quantity, states: list[str]) -> Values:
    values = pool[quantity.name]
    means = partial(_means, pool, both_signs=Form.ABS in quantity.forms, signed=quantity.signed)
    chosen = [pool.rows.index, *(np.flatnonzero(pool[_MODE] == _STATES[each]) for each in states)]
    return [mean for at in chosen for mean in means(values[at], at)]


def _by_state(quantity: Quantity) -> Group:
    # Crawling is measured only on the move.
    states = [state for state in _STATES if state != "paused" or "crawling" not in quantity.name]
    variants = {"": "", **{f"_{state}": f", while {doing(state)}" for state in states}}
    entries = [
        entry
        for suffix, words in variants.items()
        for entry in _mean_entries(
            quantity.name.removeprefix(PREFIX) + suffix,
            quantity.unit,
            quantity.meaning + words,
            both_signs=Form.ABS in quantity.forms,
            signed=quantity.signed,
        )
    ]
    compute = partial(_means_by_state, quantity=quantity, states=states)
    return Group(compute, (quantity.name, _MODE), entries)


def _dwelling(pool: Pool, part: str) -> Values:
    cells = pool[f"{PREFIX}{part}_cells"].astype(float)
    return [pool.total(cells) / pool.total(cells / pool[f"{PREFIX}{part}_dwelling"])]


def _event_values(pool: Pool, label: str, states: tuple[int, ...]) -> Values:
    bouts, fps, signed = find_bouts(pool, label), pool.fps, len(states) > 1
    own, started = np.isin(bouts.value, states), bouts_starting_in(pool, label)
    first, last = bouts.first[own], bouts.last[own]
    side = bouts.value[own] if signed else np.ones(len(first))
    known, steps = ~np.isnan(pool[label]), pool.rows.bridge(np.abs(pool[_SPEED], dtype=float)) / fps

    def distance(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return only(~np.isnan(steps[start]), sums(steps, start, end))

    pair = np.flatnonzero(pool.unbroken.track[last[:-1]] == pool.unbroken.track[first[1:]])
    start, end = last[pair] + 1, first[pair + 1] - 1
    time_s, covered = (last - first + 1) / fps, distance(first, last)
    means, observed_s = (
        partial(_means, pool, both_signs=signed, signed=signed),
        pool.total(known) / fps,
    )
    return [
        *means(time_s * side, first),
        *(means(covered, first) if label == _MODE else []),
        *means((end - start + 1) / fps * side[pair], start),
        *means(distance(start, end) * side[pair], start),
        pool.total(started.began & np.isin(started.value, states), started.first) / observed_s,
        pool.total(time_s, first) / observed_s,
        *([pool.total(covered, first) / pool.total(steps * known)] if label == _MODE else []),
    ]


def _events(label: str, states: tuple[int, ...], stems: tuple[str, str, str], events: str) -> Group:
    """Return the summaries of one kind of event, whose name has three `stems` in the database."""
    (own, between, plural), signed = stems, len(states) > 1
    measures = [
        (f"{own}_time", SECONDS, f"duration of {events}"),
        *([(f"{own}_distance", LENGTH, f"distance covered in {events}")] * (label == _MODE)),
        (f"inter_{between}_time", SECONDS, f"time between {events}"),
        (f"inter_{between}_distance", LENGTH, f"distance covered between {events}"),
    ]
    sign = " (negative if ventral)" * signed
    entries = [
        entry
        for stem, unit, meaning in measures
        for entry in _mean_entries(stem, unit, meaning + sign, both_signs=signed, signed=signed)
    ]
    entries += [
        (f"{PREFIX}{plural}_frequency", FREQUENCY, f"rate at which {events} begin"),
        (f"{PREFIX}{plural}_time_ratio", NUMBER, f"share of the time spent in {events}"),
    ]
    if label == _MODE:
        meaning = f"share of the distance covered in {events}"
        entries.append((f"{PREFIX}{plural}_distance_ratio", NUMBER, meaning))
    return Group(partial(_event_values, label=label, states=states), (label, _SPEED), entries)


def groups() -> Iterator[Group]:
    """Yield what computes the 702 measures."""
    yield from (_by_state(QUANTITIES[name]) for name in _SHARED)
    yield from (_by_state(each) for each in YEMINI.values() if Form.MEAN in each.forms)
    for part in DWELLING_PARTS:
        meaning = f"mean time that {spoken(part)} spends in a visited cell, a body width across"
        needs = f"{PREFIX}{part}_cells", f"{PREFIX}{part}_dwelling"
        entry = f"{PREFIX}{part}_dwelling_mean", SECONDS, meaning
        yield Group(partial(_dwelling, part=part), needs, [entry])
    yield _events(f"{PREFIX}coil", (1,), ("coil", "coil", "coils"), "coils")
    for kind in ("omega", "upsilon"):
        stems = f"{kind}_turn", kind, f"{kind}_turns"
        yield _events(f"{PREFIX}{kind}_turn", (1, -1), stems, f"{kind} turns")
    for state, value in _STATES.items():
        stems = state, state, f"{state}_motion"
        yield _events(_MODE, (value,), stems, f"{state} spells")
