"""Labels that are amounts, such as doses and ages. They stay text, but are ordered as numbers."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


_NUMBER = r"[1-9]\d{0,2}(?:[\s']\d{3})+|-?\d*[.,]?\d+(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"(\D*?)\s*({_NUMBER})\s*(\D*)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d\d0")
_PREFIXED = re.compile(r"([pnuμm]?)(m|molar|mol/l|g/ml|g/l)")
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
# In "unc-38" or "A10" the number is part of a name; in "day 10" it is not.
_PLAIN_AMOUNT = re.compile(r"(\w+\s+)?[-.,]?\d.*")
_SECONDS = {"s": 1, "min": 60, "h": 3600, "days": 86400, "weeks": 604800}
TIME_UNITS = {
    spelling: unit
    for unit, spellings in {
        "s": "s sec secs second seconds",
        "min": "min mins minute minutes",
        "h": "h hr hrs hour hours",
        "days": "d day days",
        "weeks": "week weeks",
    }.items()
    for spelling in spellings.split()
}
AMOUNT = re.compile(rf"(?P<before>[^\W\d]*)\s*(?P<number>{_NUMBER})\s*(?P<unit>[^\d:]*)")


def _thousands_mark(labels: Iterable[str]) -> str:
    """Return the point or comma that groups thousands in one column's numbers, if either does.

    In ``300`` and ``1,000`` it does, since only a fixed count of decimals would end in a zero, and
    then ``300`` would have decimals too.
    """
    numbers = {number for label in labels for number in re.findall(_NUMBER, label)} - {"0"}
    for mark in ",.":
        marked = {number for number in numbers if mark in number}
        if marked and marked < numbers and all(map(_THOUSANDS.fullmatch, marked)):
            return mark
    return ""


def _value(number: str, thousands_mark: str) -> float:
    return float(re.sub(rf"[\s'{thousands_mark}]", "", number).replace(",", "."))


def amounts(labels: Iterable[str]) -> dict[str, float]:
    """Return the labels that are amounts of one kind, as ``500 nM`` and ``1 µM``, as numbers."""
    numbers, kinds, distinct = {}, set(), set(labels)
    mark = _thousands_mark(distinct)
    for label in distinct:
        match = _QUANTITY.fullmatch(label.casefold())
        if not match:
            continue
        number, unit = _value(match[2], mark), match[3].strip()
        if prefixed := _PREFIXED.fullmatch(unit):
            number, unit = number * _PREFIXES[prefixed[1]], prefixed[2]
        numbers[label] = float(f"{number:.9g}")
        if number:
            kinds.add((match[1], unit.rstrip("s")))
    return numbers if len(kinds) == 1 else {}


def read_amounts(labels: Iterable[str]) -> tuple[dict[str, float], str]:
    """Return the labels that are amounts as numbers in their commonest unit, and that unit.

    Nothing is returned if their units cannot be converted into each other.

    Examples
    --------
    >>> read_amounts(["0", "30 min", "60 min", "2 h", "late"])
    ({'0': 0.0, '30 min': 30.0, '60 min': 60.0, '2 h': 120.0}, 'min')
    >>> read_amounts(["500 nM", "1 uM", "10 µM"])
    ({'500 nM': 0.5, '1 uM': 1.0, '10 µM': 10.0}, 'µM')
    >>> read_amounts(["300", "1,000"])[0], read_amounts(["0,3", "1,000"])[0]
    ({'300': 300.0, '1,000': 1000.0}, {'0,3': 0.3, '1,000': 1.0})
    >>> read_amounts(["2,5", "1.000", "5 000"])[0], read_amounts(["0", "2.500"])[0]
    ({'2,5': 2.5, '1.000': 1000.0, '5 000': 5000.0}, {'0': 0.0, '2.500': 2.5})
    """
    typed, distinct = {}, dict.fromkeys(labels)
    mark = _thousands_mark(distinct)
    for label in distinct:
        if match := AMOUNT.fullmatch(label):
            unit = match["unit"].strip() or TIME_UNITS.get(match["before"].casefold(), "")
            unit = re.sub(r"^[uμ](?=[mMg])", "µ", TIME_UNITS.get(unit.casefold(), unit))
            typed[label] = _value(match["number"], mark), unit
    units = Counter(unit for number, unit in typed.values() if number)
    if not units:
        return dict.fromkeys(typed, 0.0), ""
    common = units.most_common(1)[0][0]
    sizes: Mapping[str, float] = _SECONDS
    if not units.keys() <= _SECONDS.keys():
        in_base_unit = amounts(f"1 {unit}" for unit in units)
        sizes = {unit: in_base_unit.get(f"1 {unit}", math.nan) for unit in units}
    numbers = {
        label: float(f"{number and number * sizes[unit] / sizes[common]:.9g}")
        for label, (number, unit) in typed.items()
    }
    return ({}, "") if any(map(math.isnan, numbers.values())) else (numbers, common)


def in_order(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels as they first appear, except that amounts come last, by size.

    Examples
    --------
    >>> in_order(["10 µM", "vehicle", "500 nM", "2 µM"])
    ['vehicle', '500 nM', '2 µM', '10 µM']
    >>> in_order(["unc-38", "unc-1"])
    ['unc-38', 'unc-1']
    """
    distinct = list(dict.fromkeys(labels))
    numbers = _plain_amounts(distinct)
    return sorted(distinct, key=lambda label: (label in numbers, numbers.get(label, 0)))


def with_ordered_amounts(table: pd.DataFrame) -> pd.DataFrame:
    """Make ordered categories of the text columns that hold amounts which would sort wrongly.

    Examples
    --------
    >>> table = with_ordered_amounts(pd.DataFrame({"dose": ["100", "2", "10"]}))
    >>> table.sort_values("dose")["dose"].tolist()
    ['2', '10', '100']
    """
    import pandas as pd

    ordered = {}
    for name, column in table.select_dtypes("str").items():
        as_text = sorted(column.dropna().unique())
        numbers = _plain_amounts(as_text)
        sizes = [numbers[label] for label in as_text if label in numbers]
        if sizes != sorted(sizes):
            ordered[name] = pd.CategoricalDtype(in_order(as_text), ordered=True)
    return table.astype(ordered) if ordered else table


def _plain_amounts(labels: Iterable[str]) -> dict[str, float]:
    numbers = amounts(filter(_PLAIN_AMOUNT.fullmatch, labels))
    return numbers if len(numbers) > 1 else {}
