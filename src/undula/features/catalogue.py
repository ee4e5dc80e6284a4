"""Every summary, generated from the quantities: its name, unit, meaning and what it needs."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from undula.features import statistics
from undula.features.entries import Distribution, Group, doing
from undula.features.quantities import (
    BLOBS,
    FURTHER,
    PATH_PARTS,
    QUANTITIES,
    REGION_PREFIX,
    TIERPSY,
    YEMINI_PREFIX,
    Form,
    Quantity,
    region_quantity,
    spoken,
)
from undula.features.units import AREA, FREQUENCY, NUMBER, SECONDS, Unit
from undula.model.errors import UndulaError

_SPLITS = {
    Form.BY_MOTION: ("motion_mode", "w"),
    Form.BY_FOOD: ("food_region", "in"),
    Form.BY_GAIT: ("gait", "w"),
}
_REGION_SUMMARY = re.compile(r"region_(.+)_fraction", re.DOTALL)
_MOST_REPORTED = 5


Entry = tuple[Distribution | Group, int]
"""What computes a summary, and the summary's place among its results."""


class Description(NamedTuple):
    """A name explained. In `unit`, ``L`` is the worm's own length and ``1`` a pure number."""

    name: str
    unit: str
    meaning: str


def _distributions(quantities: Iterable[Quantity]) -> Iterator[Distribution]:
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
        for absolute in (False, True)[: 1 + (Form.ABS in quantity.forms)]:
            for suffix, state, normalised in variants:
                stem = quantity.name + suffix + "_abs" * absolute
                yield Distribution(stem, quantity, state, normalised, absolute)


def _bout_entries(stem: str, state: str) -> list[tuple[str, Unit, str]]:
    words = doing(state)
    return [
        (f"{stem}_duration_50th", SECONDS, f"median duration of the bouts in which {words}"),
        (f"{stem}_fraction", NUMBER, f"share of the time in which {words}"),
        (f"{stem}_frequency", FREQUENCY, f"rate, per worm, of new bouts in which {words}"),
    ]


def _tierpsy_bouts() -> Iterator[Group]:
    for label in ("motion_mode", "food_region", "turn"):
        states = QUANTITIES[label].states.values()
        entries = [entry for state in states for entry in _bout_entries(f"{label}_{state}", state)]
        yield Group(partial(statistics.tierpsy_bouts, label=label), (label, "length"), entries)


def _grids(part: str) -> Iterator[Group]:
    for normalised in (False, True):
        stem, who = part + "_norm" * normalised, spoken(part)
        side = "a quarter of the body length" if normalised else "250 um (empty without a scale)"
        cells = f"in a grid of {side}"
        unit, extent = (NUMBER, "number") if normalised else (AREA, "area")
        entries = [(f"path_coverage_{stem}", unit, f"{extent} of the cells {who} visits, {cells}")]
        for kind, unit, words in [
            ("density", NUMBER, f"share of its time that {who} spends in a visited cell"),
            ("transit_time", SECONDS, f"time that {who} takes to leave a cell"),
        ]:
            for level, statistic in [("50th", "median"), ("95th", "95th percentile")]:
                meaning = f"{statistic} of the {words}, {cells}"
                entries.append((f"path_{kind}_{stem}_{level}", unit, meaning))
        needs = [f"coord_x_{part}", f"coord_y_{part}"]
        if normalised:
            needs += ["length", "blob_box_length"] if part == "centroid" else ["length"]
        yield Group(partial(statistics.grid, part=part, normalised=normalised), (*needs,), entries)


def _further_groups() -> Iterator[Group]:
    yield from _grids("centroid")
    for label in ("reversal", "omega_turn", "pirouette", "coiled", "roaming"):
        for value, state in QUANTITIES[label].states.items():
            compute = partial(statistics.episodes, label=label, state=value)
            yield Group(compute, (label,), _bout_entries(state, state))
    for label in ("wave_direction", "gait"):
        for value, state in QUANTITIES[label].states.items():
            meaning = f"share of the bending time with the {label} {state}".replace("_", " ")
            compute = partial(statistics.fraction, label=label, state=value)
            yield Group(compute, (label,), [(f"{label}_{state}_fraction", NUMBER, meaning)])
    meaning = "body bends, or thrashes, per second with a midline: two in each full cycle"
    yield Group(statistics.bend_rate, ("body_bend",), [("body_bend_rate", FREQUENCY, meaning)])
    meaning = "share of the worms whose body, the head apart, is still for 95 % of their time"
    yield Group(statistics.paralysed, ("immobile",), [("paralysed_fraction", NUMBER, meaning)])
    counts = [
        ("worm_count_50th", NUMBER, "median number of worms in view"),
        ("worm_count_max", NUMBER, "largest number of worms in view at once"),
    ]
    yield Group(statistics.worm_counts, ("seen",), counts, without_tracks=0.0)
    meaning = "share of the worms' time in the region 'test', less that in the region 'control'"
    regions = (f"{REGION_PREFIX}test", f"{REGION_PREFIX}control")
    yield Group(statistics.chemotaxis_index, regions, [("chemotaxis_index", NUMBER, meaning)])
    for name in ("moving_speed", "sinusoidal_amplitude"):
        unit, meaning = FURTHER[name].unit, f"mean of the {FURTHER[name].meaning}"
        scaled = replace(unit, length=unit.length - AREA.length)
        entries = [
            (f"{name}_mean", unit, meaning),
            (f"{name}_per_area", scaled, f"{meaning}, over the area of the worm's silhouette"),
        ]
        yield Group(partial(statistics.means, name=name), (name, "blob_area", "area"), entries)


def region_summary(region: str) -> str:
    """Return the name of the summary of the time spent in a user's region."""
    return f"region_{region}_fraction"


def _indexed(*sources: Iterable[Distribution | Group]) -> dict[str, Entry]:
    owners = (owner for source in sources for owner in source)
    return {name: (owner, place) for owner in owners for place, name in enumerate(owner.names)}


@cache
def tierpsy_summaries() -> dict[str, Entry]:
    """Return Tierpsy's 4,548 summaries."""
    distributions = _distributions((TIERPSY | BLOBS).values())
    return _indexed(distributions, _tierpsy_bouts(), *(_grids(part) for part in PATH_PARTS))


@cache
def summaries() -> dict[str, Entry]:
    """Return every summary that does not depend on a user's regions."""
    return tierpsy_summaries() | _indexed(_distributions(FURTHER.values()), _further_groups())


@cache
def yemini_summaries() -> dict[str, Entry]:
    """Return the 702 measures of Yemini et al. 2013, which are not among `summaries`."""
    from undula.features.yemini.summaries import groups

    return _indexed(groups())


def yemini_quantities() -> dict[str, Quantity]:
    """Return the time series that only those measures need."""
    from undula.features.yemini.quantities import YEMINI

    return YEMINI


def find_summary(name: str) -> Entry | None:
    """Return what computes the summary `name`, if there is one of that name."""
    if known := summaries().get(name):
        return known
    if name.startswith(YEMINI_PREFIX):
        return yemini_summaries().get(name)
    if match := _REGION_SUMMARY.fullmatch(name):
        column = REGION_PREFIX + match[1].lower()
        entry = (name, NUMBER, f"share of the worms' time spent in the region '{match[1]}'")
        return Group(partial(statistics.fraction, label=column), (column,), [entry]), 0
    return None


def find_quantity(name: str) -> Quantity | None:
    """Return the time series `name`, if there is one of that name."""
    if name.startswith(REGION_PREFIX):
        return region_quantity(name.removeprefix(REGION_PREFIX))
    return (yemini_quantities() if name.startswith(YEMINI_PREFIX) else QUANTITIES).get(name)


@cache
def spellings() -> dict[str, str]:
    """Return the name of every summary of every set, under its lower case."""
    return {name.lower(): name for name in (*summaries(), *yemini_summaries())}


def every_name() -> list[str]:
    """Return the summaries and the time series of every set."""
    return [*spellings().values(), *QUANTITIES, *yemini_quantities()]


def unknown_names(names: Sequence[str], known: Iterable[str] | None = None) -> UndulaError:
    """Return the error for `names`, with the nearest of the `known` ones, or of the summaries."""
    by_lower_case = spellings() if known is None else {name.lower(): name for name in known}
    problems = []
    for name in names[:_MOST_REPORTED]:
        near = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=3, cutoff=0.5)
        hint = f" (nearest: {', '.join(by_lower_case[match] for match in near)})" if near else ""
        problems.append(f"'{name[:100]}'{hint}")
    if len(names) > _MOST_REPORTED:
        problems.append(f"and {len(names) - _MOST_REPORTED} more")
    return UndulaError(
        f"No feature is called {'; '.join(problems)}. Run `undula names all+yemini` for every name."
    )


def describe(name: str, *, length_unit: str = "um") -> Description:
    """Explain a summary or a time series in words.

    Examples
    --------
    >>> describe("speed_norm_90th").unit
    'L/s'
    """
    if entry := find_summary(name):
        return _described(entry[0], length_unit)[entry[1]]
    if not (quantity := find_quantity(name)):
        raise unknown_names([name], every_name())
    words = quantity.meaning
    if quantity.states:
        words += ": " + ", ".join(f"{n} is {state}" for n, state in quantity.states.items())
    return _description(name, quantity.unit, words, length_unit)


@lru_cache(maxsize=8192)
def _described(owner: Distribution | Group, length_unit: str) -> list[Description]:
    return [_description(*entry, length_unit) for entry in owner.entries]


def _description(name: str, unit: Unit, words: str, length_unit: str) -> Description:
    source = " (Yemini et al. 2013)" if name.startswith(YEMINI_PREFIX) else ""
    return Description(name, unit.text(length_unit), f"{words[0].upper()}{words[1:]}{source}.")


def glossary(names: Sequence[str] | None = None, *, length_unit: str = "um") -> list[Description]:
    """Explain each of `names`, or every summary."""
    chosen = summaries() if names is None else names
    return [describe(name, length_unit=length_unit) for name in chosen]
