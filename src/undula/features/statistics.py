"""The summaries: percentiles of time series, and statistics of bouts, paths and populations.

The first half computes them, and the second half declares their names, units and meanings.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from undula.features.bouts import bouts_starting_in, find_bouts
from undula.features.declaration import (
    AREA,
    FREQUENCY,
    NUMBER,
    SECONDS,
    Form,
    Quantity,
    Unit,
    part_in_words,
)
from undula.features.pool import Pool
from undula.features.quantities import ADDED, QUANTITIES, REGION_PREFIX
from undula.features.rows import nan_unless
from undula.model.series import Resolved

SIDE_NEEDED = "; empty unless the ventral side is known"

_STATISTICS = {
    "10th": "10th percentile",
    "50th": "median",
    "90th": "90th percentile",
    "IQR": "interquartile range",
}
_WHILE = {
    "forward": "moving forwards",
    "backward": "moving backwards",
    "inside": "on the lawn",
    "edge": "at the edge of the lawn",
    "outside": "off the lawn",
    "inter": "turning",
    "intra": "not turning",
    "reversal": "reversing",
    "omega_turn": "in an omega turn",
    "pirouette": "in a pirouette",
}


_CELL_UM = 250.0
_CELL_LENGTHS = 0.25
_PARALYSED_FRACTION = 0.95
_SPLITS = {
    Form.BY_MOTION: ("motion_mode", "w"),
    Form.BY_FOOD: ("food_region", "in"),
    Form.BY_GAIT: ("gait", "w"),
}

Values = list[np.ndarray]


def state_in_words(state: str) -> str:
    """Return the words for a worm in a state."""
    return f"the worm is {_WHILE.get(state, state)}"


class Summary(NamedTuple):
    """One column of the features table.

    `unaffected_by` lists the properties of a recording that are known not to change it: any of
    ``um_per_px``, ``fps`` and ``duration_s``.
    """

    name: str
    unit: Unit
    meaning: str
    unaffected_by: Collection[str] = ()


@dataclass(eq=False, slots=True)
class Distribution:
    """Four statistics of one time series, optionally in one state, normalised or absolute."""

    stem: str
    quantity: Quantity
    state: tuple[str, int] | None
    normalised: bool
    absolute: bool

    @property
    def names(self) -> list[str]:
        return [f"{self.stem}_{statistic}" for statistic in _STATISTICS]

    @property
    def needs(self) -> tuple[str, ...]:
        if self.state:
            return self.quantity.name, self.state[0]
        return (self.quantity.name, "length") if self.normalised else (self.quantity.name,)

    @property
    def needs_ventral_side(self) -> bool:
        return self.quantity.signed and not self.absolute

    @property
    def entries(self) -> list[Summary]:
        unit, words = self.quantity.unit, self.quantity.meaning
        state = QUANTITIES[self.state[0]].states[self.state[1]] if self.state else None
        if self.absolute:
            words = f"absolute {words}"
        if state:
            words += f", while {state_in_words(state)}"
        if self.normalised:
            words += ", with lengths in units of the worm's median length"
            unit = replace(unit, relative=True)
        if self.needs_ventral_side:
            words += SIDE_NEEDED
        return [
            Summary(
                f"{self.stem}_{key}",
                unit,
                f"{statistic} of the {words}",
                self._unaffected_by(key, state),
            )
            for key, statistic in _STATISTICS.items()
        ]

    def _unaffected_by(self, statistic: str, state: str | None) -> list[str]:
        quantity, properties = self.quantity, []
        # Large pixels add noise to low speeds and to the body length, but not to frequencies.
        is_high = statistic in ("50th", "90th") and state in (None, "forward", "backward")
        if quantity.ignores_magnification and (
            not quantity.unit.length or (is_high and not self.normalised)
        ):
            properties.append("um_per_px")
        if quantity.required_level == Resolved.POSTURE and state is None:
            properties.append("fps")
        # A short recording has narrower ranges, and few frames in rare states.
        if statistic == "50th" and state in (None, "forward", "crawling", "swimming"):
            properties.append("duration_s")
        return properties


@dataclass(frozen=True, eq=False)
class Group:
    """Summaries that one function computes together, from the time series that it `needs`.

    `compute` returns an array for each of `entries`, with a value for each subset of the pool.
    """

    compute: Callable[[Pool], Sequence[np.ndarray]]
    needs: tuple[str, ...]
    entries: Sequence[Summary]
    without_tracks: float = float("nan")

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]


def tierpsy_bouts(pool: Pool, label: str) -> Values:
    """Return the median duration, the fraction and the frequency of each state."""
    bouts, started = find_bouts(pool, label), bouts_starting_in(pool, label)
    tick_rows, tick_index = pool.distinct_ticks
    steps = pool.total(bouts.steps, bouts.first)
    usable = (steps > 0) & (pool.total(~np.isnan(pool["length"])) > 0)
    intervals = np.array([each.intervals for each in pool.subsets])
    worm_seconds = (
        pool.percentiles(np.bincount(tick_index), tick_rows, 99)[0] * intervals / pool.fps
    )
    values, if_seen = [], _if_bouts_seen(pool, label)
    for state in QUANTITIES[label].states:
        time_fraction = pool.total(bouts.steps * (bouts.value == state), bouts.first) / steps
        chosen = started.value == state
        at = started.first[chosen]
        median = pool.percentiles(started.steps[chosen], at, 50)[0]
        values += [
            np.where(np.isnan(median) & (time_fraction == 0), 0, median / pool.fps) * if_seen,
            time_fraction,
            pool.total(started.began[chosen], at) / worm_seconds * if_seen,
        ]
    return list(nan_unless(usable, np.array(values)))


def fraction(pool: Pool, label: str, state: int = 1) -> Values:
    """Return the fraction of the rows with a known label that are in one state."""
    return [pool.total(pool[label] == state) / pool.total(~np.isnan(pool[label]))]


def episodes(pool: Pool, label: str, state: int) -> Values:
    """Return a state's median duration, its fraction, and its onsets per second observed."""
    bouts = bouts_starting_in(pool, label)
    chosen, observed_s = bouts.value == state, pool.total(~np.isnan(pool[label])) / pool.fps
    at = bouts.first[chosen]
    duration = pool.percentiles(bouts.steps[chosen], at, 50)[0] / pool.fps
    frequency = pool.total(bouts.began[chosen], at) / observed_s
    if_seen = _if_bouts_seen(pool, label)
    return [duration * if_seen, *fraction(pool, label, state), frequency * if_seen]


def _if_bouts_seen(pool: Pool, label: str) -> np.ndarray | float:
    """Return 1 where the frame rate is high enough to count the bouts of `label`, and else NaN."""
    if not QUANTITIES[label].has_brief_bouts or pool.clock is None:
        return 1.0
    return pool.if_resolved(Resolved.RATES) if pool.clock.sees_brief_bouts else np.nan


def grid(pool: Pool, part: str, normalised: bool) -> Values:
    """Return the coverage, two percentiles of density and two of transit time."""
    side = np.full(len(pool.subsets), _CELL_UM if pool.in_um else np.nan)
    if normalised:
        side = _CELL_LENGTHS * pool.percentiles(pool["length"], slice(None), 50)[0]
        if part == "centroid" and np.isnan(side).any():
            box = _CELL_LENGTHS * pool.percentiles(pool["blob_box_length"], slice(None), 50)[0]
            side = np.where(np.isnan(side), box, side)
    side = side * pool.if_resolved(Resolved.PATH)
    if not (side > 0).any():
        return [side * np.nan] * 5
    position = pool.position(part)
    at = np.flatnonzero(~np.isnan(position) & (side > 0)[pool.subset])
    position, subset = position[at], pool.subset[at]
    middle = pool.mean(position.real, at) + 1j * pool.mean(position.imag, at)
    cell = np.rint((position - middle[subset]) / side[subset])
    first = _changes(cell, pool.rows.track[at])
    stay = np.diff(first, append=len(at))
    order = np.lexsort((cell[first], subset[first]))
    distinct = _changes(cell[first][order], subset[first][order])
    visits, visited = np.add.reduceat(stay[order], distinct), at[first][order][distinct]
    cells = pool.total(visits > 0, visited)
    return [
        nan_unless(cells > 0, cells * (1 if normalised else side**2)),
        *pool.percentiles(visits, visited, 50, 95) / pool.total(visits, visited),
        *pool.percentiles(stay, at[first], 50, 95) / pool.fps,
    ]


def _changes(cell: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return the indices at which the cell or the owner changes."""
    return np.flatnonzero((np.diff(cell, prepend=np.inf) != 0) | (np.diff(owner, prepend=-1) != 0))


def bend_rate(pool: Pool) -> Values:
    return [fraction(pool, "body_bend")[0] * pool.fps]


def means(pool: Pool, name: str) -> Values:
    """Return the mean of a time series, and its mean after division by each worm's mean area."""
    values, rows = pool[name].astype(float), pool.rows
    area = rows.mean(pool["blob_area"])
    area = np.where(np.isnan(area), rows.mean(pool["area"]), area)[rows.track]
    return [pool.mean(values), pool.mean(values / area)]


def paralysed(pool: Pool) -> Values:
    """Return the fraction of paralysed worms, weighted by duration so that splits do not matter."""
    rows = pool.rows
    observed = rows.total(~np.isnan(pool["immobile"]))
    still = rows.total(pool["immobile"]) >= _PARALYSED_FRACTION * observed
    return [pool.total(observed * still, rows.starts) / pool.total(observed, rows.starts)]


def worm_counts(pool: Pool) -> Values:
    """Return the median and the largest number of worms in view at once."""
    tick_rows, tick_index = pool.distinct_ticks
    counts = np.bincount(tick_index, pool["seen"])
    occupied = np.bincount(pool.subset[tick_rows])
    ticks = np.array([each.intervals + len(each.spans) for each in pool.subsets])
    # Ticks without any track count as 0 worms. More than this many cannot change the median.
    empty = np.minimum(ticks - occupied, occupied + 1)
    ends = np.repeat(np.cumsum(occupied), empty)
    at = np.insert(tick_rows, ends, tick_rows[ends - 1])
    return list(pool.percentiles(np.insert(counts, ends, 0), at, 50, 100))


def chemotaxis_index(pool: Pool) -> Values:
    test, control = (fraction(pool, REGION_PREFIX + name)[0] for name in ("test", "control"))
    return [test - control]


def distributions(quantities: Iterable[Quantity]) -> Iterator[Distribution]:
    """Yield the percentiles that the `forms` of each quantity ask for."""
    for quantity in quantities:
        variants: list[tuple[str, tuple[str, int] | None, bool]] = []
        if Form.PLAIN in quantity.forms:
            variants.append(("", None, False))
        for form, (label, word) in _SPLITS.items():
            if form in quantity.forms:
                states = QUANTITIES[label].states.items()
                variants += [(f"_{word}_{name}", (label, value), False) for value, name in states]
        if Form.NORM in quantity.forms:
            variants.append(("_norm", None, True))
        for sign in ("", "_abs") if Form.ABS in quantity.forms else ("",):
            for suffix, state, normalised in variants:
                stem = quantity.name + suffix + sign
                yield Distribution(stem, quantity, state, normalised, absolute=bool(sign))


def _bout_summaries(label: Quantity, stem: str, state: str) -> list[Summary]:
    of_frequency = {"um_per_px", "duration_s"} if label.ignores_magnification else set()
    of_fraction = set(of_frequency)
    if label.required_level == Resolved.POSTURE:
        of_frequency.add("duration_s")
        of_fraction |= {"duration_s", "fps"}
    if label.name == "food_region":
        of_fraction.add("um_per_px")
    when = f"in which {state_in_words(state)}"
    return [
        Summary(f"{stem}_duration_50th", SECONDS, f"median duration of the bouts {when}"),
        Summary(f"{stem}_fraction", NUMBER, f"fraction of the time {when}", of_fraction),
        Summary(
            f"{stem}_frequency", FREQUENCY, f"rate, per worm, of new bouts {when}", of_frequency
        ),
    ]


def tierpsy_bout_groups() -> Iterator[Group]:
    for name in ("motion_mode", "food_region", "turn"):
        label, entries = QUANTITIES[name], []
        for state in label.states.values():
            entries += _bout_summaries(label, f"{name}_{state}", state)
        yield Group(partial(tierpsy_bouts, label=name), (name, "length"), entries)


def grid_groups(part: str) -> Iterator[Group]:
    """Yield the summaries of the grid cells that a body part visits."""
    who = part_in_words(part)
    for normalised in (False, True):
        stem = f"{part}_norm" if normalised else part
        side = "a quarter of the body length" if normalised else "250 um (empty without a scale)"
        unit, extent = (NUMBER, "number") if normalised else (AREA, "area")
        meaning = f"{extent} of the cells that {who} visits, in a grid of {side}"
        entries = [Summary(f"path_coverage_{stem}", unit, meaning)]
        for kind, unit, words in [
            ("density", NUMBER, f"fraction of its time that {who} spends in a visited cell"),
            ("transit_time", SECONDS, f"time that {who} takes to leave a cell"),
        ]:
            for level, statistic in [("50th", "median"), ("95th", "95th percentile")]:
                meaning = f"{statistic} of the {words}, in a grid of {side}"
                entries.append(Summary(f"path_{kind}_{stem}_{level}", unit, meaning))
        needs = [f"coord_x_{part}", f"coord_y_{part}"]
        if normalised:
            needs += ["length", "blob_box_length"] if part == "centroid" else ["length"]
        yield Group(partial(grid, part=part, normalised=normalised), tuple(needs), entries)


def _added_with(form: Form) -> list[Quantity]:
    return [quantity for quantity in ADDED.values() if form in quantity.forms]


def added_groups() -> Iterator[Group]:
    """Yield the summaries that Tierpsy lacks, other than percentiles."""
    yield from grid_groups("centroid")
    # In the table, events come before labels with several states.
    for label in sorted(_added_with(Form.BOUTS), key=lambda label: len(label.states)):
        for value, state in label.states.items():
            compute = partial(episodes, label=label.name, state=value)
            yield Group(compute, (label.name,), _bout_summaries(label, state, state))
    for label in _added_with(Form.FRACTIONS):
        for value, state in label.states.items():
            meaning = f"fraction of the time with a known {label.name} in which it is {state}"
            entry = Summary(f"{label.name}_{state}_fraction", NUMBER, meaning.replace("_", " "))
            yield Group(partial(fraction, label=label.name, state=value), (label.name,), [entry])
    meaning = "rate of body bends (thrashes) in frames with a midline: two in each full cycle"
    entry = Summary("body_bend_rate", FREQUENCY, meaning, ["um_per_px", "duration_s"])
    yield Group(bend_rate, ("body_bend",), [entry])
    meaning = "fraction of the worms whose body behind the head is still for 95 % of their time"
    entry = Summary("paralysed_fraction", NUMBER, meaning, ["um_per_px"])
    yield Group(paralysed, ("immobile",), [entry])
    entries = [
        Summary("worm_count_50th", NUMBER, "median number of worms in view", ["duration_s"]),
        Summary("worm_count_max", NUMBER, "largest number of worms in view at once"),
    ]
    yield Group(worm_counts, ("seen",), entries, without_tracks=0.0)
    meaning = "fraction of the worms' time in the region 'test', minus that in the region 'control'"
    entry = Summary("chemotaxis_index", NUMBER, meaning, ["um_per_px", "fps"])
    yield Group(chemotaxis_index, (f"{REGION_PREFIX}test", f"{REGION_PREFIX}control"), [entry])
    for quantity in _added_with(Form.MEAN):
        name, unit, meaning = quantity.name, quantity.unit, f"mean of the {quantity.meaning}"
        per_area = replace(unit, length=unit.length - AREA.length)
        entries = [
            Summary(f"{name}_mean", unit, meaning),
            Summary(f"{name}_per_area", per_area, f"{meaning}, divided by the silhouette's area"),
        ]
        yield Group(partial(means, name=name), (name, "blob_area", "area"), entries)


def region_group(region: str) -> Group:
    column = REGION_PREFIX + region.lower()
    meaning = f"fraction of the worms' time spent in the region '{region}'"
    entry = Summary(region_summary(region), NUMBER, meaning, ["um_per_px", "fps"])
    return Group(partial(fraction, label=column), (column,), [entry])


def region_summary(region: str) -> str:
    """Name the summary of the time spent in a user's region.

    Returns
    -------
    str

    Examples
    --------
    >>> region_summary("odour")
    'region_odour_fraction'
    """
    return f"region_{region}_fraction"
