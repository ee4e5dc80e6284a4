"""The catalogue of summaries and time series: their names, named sets and descriptions."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from undula.features import statistics
from undula.features.declaration import Form, Quantity
from undula.features.pool import stored_as
from undula.features.quantities import (
    ADDED,
    BLOBS,
    PATH_PARTS,
    QUANTITIES,
    REGION_PREFIX,
    TIERPSY,
    region_quantity,
)
from undula.features.statistics import Distribution, Group, Summary
from undula.features.yemini.catalogue import YEMINI, yemini_groups
from undula.model.errors import UndulaError

SET_NAMES = ("all", "tierpsy_all", "tierpsy_2k", "tierpsy_16", "tierpsy_8", "yemini")

# Table 1 of Javer et al. 2018, Phil. Trans. R. Soc. B 373:20170375. The first eight are Tierpsy 8.
_TIERPSY_16 = (
    "length_90th",
    "width_midbody_norm_10th",
    "curvature_hips_abs_90th",
    "curvature_head_abs_90th",
    "motion_mode_paused_fraction",
    "motion_mode_paused_frequency",
    "d_curvature_hips_abs_90th",
    "d_curvature_head_abs_90th",
    "width_head_base_norm_10th",
    "motion_mode_backward_frequency",
    "quirkiness_50th",
    "minor_axis_50th",
    "curvature_midbody_norm_abs_50th",
    "relative_to_hips_radial_velocity_tail_tip_50th",
    "relative_to_head_base_radial_velocity_head_tip_50th",
    "relative_to_head_base_angular_velocity_head_tip_abs_90th",
)
# Tierpsy defines its 2k set by these parts of its own, fixed names.
_NOT_IN_2K = re.compile("blob|eigen|_norm|food|_w_paused")
_REGION_SUMMARY = re.compile(r"region_(.+)_fraction", re.DOTALL)
_MOTIF_SUMMARY = re.compile(r"motif_\w+_(distance|rate)")
_MAX_REPORTED = 5

Entry = tuple[Distribution | Group, int]
"""What computes a summary, and the index of the summary among its results."""


class Description(NamedTuple):
    """A name explained. In `unit`, ``L`` is the worm's own length and ``1`` a pure number."""

    name: str
    unit: str
    meaning: str


def _by_name(*sources: Iterable[Distribution | Group]) -> dict[str, Entry]:
    return {
        name: (owner, index) for owner in chain(*sources) for index, name in enumerate(owner.names)
    }


@cache
def tierpsy_summaries() -> dict[str, Entry]:
    """Return Tierpsy's 4,548 summaries."""
    distributions = statistics.distributions((TIERPSY | BLOBS).values())
    grids = map(statistics.grid_groups, PATH_PARTS)
    return _by_name(distributions, statistics.tierpsy_bout_groups(), *grids)


@cache
def summaries() -> dict[str, Entry]:
    """Return the summaries of the set ``all``."""
    added = _by_name(statistics.distributions(ADDED.values()), statistics.added_groups())
    return tierpsy_summaries() | added


@cache
def yemini_summaries() -> dict[str, Entry]:
    """Return the 702 measures of Yemini et al. 2013, which are not among `summaries`."""
    return _by_name(yemini_groups())


def find_summary(name: str) -> Entry | None:
    """Return what computes the summary `name`, or None if there is no such summary."""
    if match := _REGION_SUMMARY.fullmatch(name):
        return statistics.region_group(match[1]), 0
    return summaries().get(name) or yemini_summaries().get(name)


def find_quantity(name: str) -> Quantity | None:
    """Return the declaration of the time series `name`, or None if there is no such series."""
    if name.startswith(REGION_PREFIX):
        return region_quantity(name.removeprefix(REGION_PREFIX))
    return QUANTITIES.get(name) or YEMINI.get(name)


@cache
def spellings() -> dict[str, str]:
    """Return the name of every summary of every set, keyed by its lower case."""
    return {name.lower(): name for name in (*summaries(), *yemini_summaries())}


def every_name() -> list[str]:
    """Return the summaries and the time series of every set."""
    return [*spellings().values(), *QUANTITIES, *YEMINI]


def unknown_names(names: Sequence[str], known: Iterable[str] | None = None) -> UndulaError:
    """Return the error for `names`, with the nearest of the `known` ones, or of the summaries."""
    by_lower_case = spellings() if known is None else {name.lower(): name for name in known}
    problems = []
    for name in names[:_MAX_REPORTED]:
        near = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=3, cutoff=0.5)
        hint = f" (nearest: {', '.join(by_lower_case[match] for match in near)})" if near else ""
        problems.append(f"'{name[:100]}'{hint}")
    if len(names) > _MAX_REPORTED:
        problems.append(f"and {len(names) - _MAX_REPORTED} more")
    return UndulaError(
        f"No feature is called {'; '.join(problems)}. Run `undula names all+yemini` for every name."
    )


def describe(name: str, *, length_unit: str = "um") -> Description:
    """Explain a summary or a time series in words.

    Returns
    -------
    Description
        Its name, unit and meaning.

    Examples
    --------
    >>> describe("speed_norm_90th").unit
    'L/s'
    """
    if entry := find_summary(name):
        owner, index = entry
        summary = _entries(owner)[index]
        unit = summary.unit.text(length_unit)
        return _description(name, unit, summary.meaning, name in yemini_summaries())
    quantity = find_quantity(name)
    if quantity is None:
        raise unknown_names([name], every_name())
    words = quantity.meaning
    if quantity.states:
        words += ": " + ", ".join(f"{n} is {state}" for n, state in quantity.states.items())
    return _description(name, quantity.unit.text(length_unit), words, name in YEMINI)


@lru_cache(maxsize=8192)
def _entries(owner: Distribution | Group) -> Sequence[Summary]:
    return owner.entries


def _description(name: str, unit: str, words: str, is_yemini: bool) -> Description:
    source = " (Yemini et al. 2013)" if is_yemini else ""
    return Description(name, unit, f"{words[0].upper()}{words[1:]}{source}.")


def glossary(names: Sequence[str] | None = None, *, length_unit: str = "um") -> list[Description]:
    """Explain each of `names`, or by default every summary of the set ``all``.

    Returns
    -------
    list of Description

    Examples
    --------
    >>> glossary(["length_50th"])[0].meaning
    'Median of the length of the midline.'
    """
    chosen = summaries() if names is None else names
    return [describe(name, length_unit=length_unit) for name in chosen]


def display_unit(name: str, unit: str) -> tuple[float, str]:
    """Return the factor and the unit with which a summary that is stored in `unit` is shown.

    Papers give the rates of bends, reversals and other bouts per minute.

    Examples
    --------
    >>> display_unit("reversal_frequency", "1/s"), display_unit("bend_frequency_50th", "1/s")
    ((60, '1/min'), (1, '1/s'))
    """
    entry = summaries().get(name)
    is_count_rate = unit == "1/s" and entry is not None and isinstance(entry[0], Group)
    return (60, "1/min") if is_count_rate else (1, unit)


def is_unaffected(name: str, aspect: str) -> bool:
    """Return whether a summary is known not to depend on a property of the recording.

    Examples
    --------
    >>> is_unaffected("speed_50th", "duration_s"), is_unaffected("area_50th", "um_per_px")
    (True, False)
    """
    if entry := find_summary(name):
        owner, index = entry
        return aspect in _entries(owner)[index].unaffected_by
    # Motifs are matched on postures that are resampled in time, in spans of equal length.
    return aspect in ("fps", "duration_s") and bool(_MOTIF_SUMMARY.fullmatch(name))


def feature_classes(name: str) -> set[str] | None:
    """Return the classes that a summary is declared in, or None if it is not in the catalogue.

    Examples
    --------
    >>> sorted(feature_classes("d_length_w_forward_50th"))
    ['derivatives', 'morphology', 'motion-states']
    """
    entry = find_summary(name)
    if entry is None:
        return None
    owner = entry[0]
    quantity = find_quantity(owner.needs[0])
    assert quantity is not None
    is_member = {
        quantity.family: True,
        "derivatives": quantity.derived_from is not None,
        "events": bool(quantity.states),
        "yemini": name in yemini_summaries(),
    }
    if isinstance(owner, Distribution):
        is_member["normalised"] = owner.normalised
        is_member["motion-states"] = "motion_mode" in owner.needs
    return {feature_class for feature_class, applies in is_member.items() if applies}


def feature_names(set_name: str = "all") -> list[str]:
    """List the summaries of one of `SET_NAMES`, or of sets and summaries joined by ``+``.

    ``all`` is Tierpsy's summaries followed by Undula's own. It does not include ``yemini``.

    Returns
    -------
    list of str

    Examples
    --------
    >>> len(feature_names("tierpsy_8+speed_50th"))
    9
    """
    parts = (_one_set(part.strip().lower()) for part in set_name.split("+"))
    return list(dict.fromkeys(chain(*parts)))


def _one_set(name: str) -> Iterable[str]:
    match name:
        case "all":
            return summaries()
        case "tierpsy_all":
            return tierpsy_summaries()
        case "tierpsy_2k":
            return filter(_in_2k, tierpsy_summaries())
        case "tierpsy_16":
            return _TIERPSY_16
        case "tierpsy_8":
            return _TIERPSY_16[:8]
        case "yemini":
            return yemini_summaries()
    if name in spellings():
        return [spellings()[name]]
    raise UndulaError(f"No feature set is called '{name}'. Choose {', '.join(SET_NAMES)}.")


def _in_2k(name: str) -> bool:
    owner = summaries()[name][0]
    if isinstance(owner, Distribution) and Form.ABS in owner.quantity.forms and not owner.absolute:
        return False
    return not _NOT_IN_2K.search(name)


def series_names() -> list[str]:
    """List the time series that `measure` gives by default.

    Returns
    -------
    list of str

    Examples
    --------
    >>> "bend_angle" in series_names()
    True
    """
    return [name for name in QUANTITIES if stored_as(name) == name]


def check_names(names: Iterable[str]) -> list[str]:
    """Check a user's list of summaries. Letter case, spaces and empty names do not matter.

    Returns
    -------
    list of str
        The names as the catalogue spells them, in order and without repeats.

    Raises
    ------
    UndulaError
        If the list is empty, or a name is unknown. The message gives the nearest known names.

    Examples
    --------
    >>> check_names([" Speed_iqr", "speed_IQR"])
    ['speed_IQR']
    """
    typed = filter(None, (name.strip() for name in names))
    cleaned = list(dict.fromkeys(spellings().get(name.lower(), name) for name in typed))
    if unknown := [name for name in cleaned if not find_summary(name)]:
        raise unknown_names(unknown)
    if not cleaned:
        raise UndulaError("The list of features is empty. Name at least one, such as speed_50th.")
    return cleaned
