"""The animals of a survival assay, and the reading of times that tables and sheets share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from undula.analyses.survival.options import Outcome
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.cell_text import MISSING, letters, tidy
from undula.io.tabular.column_roles import columns_meaning
from undula.model.amounts import TIME_UNITS, read_amounts
from undula.model.errors import InputError
from undula.model.label_names import holds_own_animals, words_of
from undula.model.wording import nearest, some_of, typed
from undula.stats.design_draft import quoted
from undula.study.labelled_rows import Labelled

DEAD = "dead death deaths died paralysed paralyzed"
ALIVE = "alive live living surviving survivors moving"
REMOVED = "censored lost missing bagged bagging exploded burst ruptured escaped contaminated"

_EVENT_CELL = re.compile(rf"d|event|{DEAD.replace(' ', '|')}")
_CENSORED_CELL = re.compile(rf"c|(cens|crawl|{f'{REMOVED} {ALIVE}'.replace(' ', '|')}).*")
_YES_NO = {"yes": 1, "y": 1, "true": 1, "x": 1, "no": 0, "n": 0, "false": 0}
_LIFESPAN_WORDS = {"lifespan", "life", "lifetime", "longevity", "lived"}
_TIME_WORDS = {"time", "timepoint", "t", "age", "duration", *TIME_UNITS.keys() - {"s", "d"}}
_EVENT_WORDS = {"death", "died", "alive", "survival", "survived", "paralysis", "event"}
_OTHER_WORDS = {"span", "of", "at", "to", "in", "on", "point", "worm", "adult", "adulthood"}
_EARLIEST_DATE_NUMBER = 19_000  # spreadsheets count days from 1900


@dataclass(eq=False, kw_only=True)
class Animals(Labelled):
    """A row per animal.

    Attributes
    ----------
    time, event
        When each died or was censored, and whether it died.
    time_unit
        Empty if it is unknown.
    folder, inputs
        Where the result is stored, if anywhere, and what it depends on there.
    calls
        If the animals were recorded, the tables of their calls, by name.
    """

    time: np.ndarray
    event: np.ndarray
    time_unit: str
    outcome: Outcome
    folder: ResultsFolder | None
    inputs: list[str]
    calls: dict[str, pd.DataFrame] = field(default_factory=dict)
    failures: list[InputError] = field(default_factory=list)


def named_column(source: str, names: Iterable[str], given: str) -> str:
    """Return the column that the user means, whatever its case and punctuation."""
    names = list(names)
    for name in [given, *names]:
        if name in names and letters(name) == letters(given):
            return name
    raise InputError(
        source, f"it has no column {given!r}", f"The nearest are {nearest(given, names)}"
    )


def time_rank(name: str) -> int:
    """Return how surely a column's name is that of the time, from 0 to 4.

    Examples
    --------
    >>> [time_rank(name) for name in ("Day of death", "time_min", "age", "day", "imaging_day")]
    [4, 3, 2, 1, 0]
    """
    words = {*words_of(name)}
    known = _LIFESPAN_WORDS | _TIME_WORDS | _EVENT_WORDS | _OTHER_WORDS | TIME_UNITS.keys()
    if not words <= known or not words & (_LIFESPAN_WORDS | _TIME_WORDS):
        return 0
    if words & (_LIFESPAN_WORDS | _EVENT_WORDS):
        return 4
    if words & {"time", "timepoint", "t"}:
        return 3
    return 1 if words == {"day"} else 2


def time_column(source: str, names: Sequence[str], given: str | None) -> str:
    """Return the column of the times, or refuse if there is none or more than one."""
    if given:
        return named_column(source, names, given)
    best = max(map(time_rank, names), default=0)
    if not best:
        cause = f"none of its columns ({some_of(names, 8)}) is named like a time or an age"
        raise InputError(source, cause, "Name that column with --time")
    found = [name for name in names if time_rank(name) == best]
    if len(found) > 1:
        cause = f"any of {quoted(found)} could be the time"
        raise InputError(source, cause, f"Choose one, as in --time {typed(found[0])}")
    return found[0]


def read_times(source: str, column: str, cells: Sequence[str]) -> tuple[np.ndarray, str]:
    """Return the times, with NaN for empty cells, and their unit if it is known."""
    filled = [cell for cell in dict.fromkeys(cells) if cell.casefold() not in MISSING]
    numbers, unit = read_amounts(filled)
    remedy = "Give the age or the time since the start, as a number such as 12 or 30 min"
    if unit and unit not in TIME_UNITS.values():
        numbers = {}
    if invalid := [cell for cell in filled if not numbers.get(cell, -1) >= 0]:
        examples = some_of([*map(repr, invalid)], 3)
        raise InputError(source, f"`{column}` does not hold times of one kind: {examples}", remedy)
    if not numbers:
        raise InputError(source, f"`{column}` is empty", remedy)
    if columns_meaning("day", [column]) and min(numbers.values()) > _EARLIEST_DATE_NUMBER:
        raise InputError(source, f"`{column}` holds dates", remedy)
    in_name = [TIME_UNITS[word] for word in words_of(column) if word in TIME_UNITS]
    times = np.array([numbers.get(cell, np.nan) for cell in cells])
    return times, unit or next(iter(in_name), "")


def read_status(name: str, cells: pd.Series, role: str) -> pd.Series:
    """Return counts, or 1 and 0 for words such as ``dead`` and ``yes``. Empty cells are NaN."""
    numbers = {}
    for cell in cells.unique():
        word = unicodedata.normalize("NFKC", tidy(cell)).casefold().rstrip(".")
        if word in MISSING:
            numbers[cell] = np.nan
        elif word in _YES_NO:
            numbers[cell] = _YES_NO[word]
        elif re.fullmatch(r"\d+([.,]0*)?", word):
            numbers[cell] = float(word.replace(",", "."))
        elif _EVENT_CELL.fullmatch(word):
            numbers[cell] = role == "event"
        elif _CENSORED_CELL.fullmatch(word):
            numbers[cell] = role != "event"
        else:
            cause = f"row {(cells == cell).idxmax()} has {cell!r} under `{cells.name}`"
            raise InputError(name, cause, "Write 1 or 0, dead or censored, or a number of animals")
    return cells.map(numbers).astype(float)


def trial_columns(names: Iterable[str]) -> list[str]:
    """Return the columns that are named like repeats of the whole assay, with new animals."""
    trials = (name for name in names if holds_own_animals(name) or "trial" in words_of(name))
    return [name for name in trials if not columns_meaning("day", [name])]


def speaks_of_paralysis(texts: Iterable[str]) -> bool:
    """Return whether any column name or label has a word such as ``paralysed``."""
    return any(re.search(r"(?i)paraly[sz]", text) for text in texts)
