"""The column that a curve runs over: its kind, its unit and its numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from undula.analyses.curve.fitted import MIN_LEVELS, Kind
from undula.io.tabular.column_roles import columns_meaning
from undula.model.amounts import amounts
from undula.model.label_names import are_readings, kind_of, words_of

WINDOW = "window"

_SECONDS = {"s": 1, "min": 60, "h": 3600, "days": 86400, "weeks": 604800}
_TIME_UNITS = {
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
_DOSE_UNITS = {"pm": "pM", "nm": "nM", "um": "µM", "mm": "mM"}
_DOSE_WORDS = {"dose", "dosage", "concentration", "conc"}
_STIMULUS_WORDS = {"stimulus", "stim", "tap", "pulse"}
_TIME_WORDS = {"time", "timepoint", "t", "age", WINDOW, *_TIME_UNITS.keys() - {"s", "d"}}
_AMOUNT = re.compile(
    r"(?P<before>[^\W\d]*)\s*(?P<number>-?\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*(?P<unit>[^\d:]*)"
)


@dataclass(frozen=True)
class Axis:
    """What a response is followed over. `unit` is empty if it is unknown."""

    column: str
    kind: Kind
    unit: str

    @property
    def noun(self) -> str:
        """What one of its values is called."""
        is_age = self.kind == "time" and columns_meaning("age", [self.column])
        return "age" if is_age else self.kind

    @property
    def title(self) -> str:
        """Its name on a figure."""
        if self.kind == "stimulus":
            return "Stimulus number"
        return f"{self.noun.capitalize()} ({self.unit or 'unit not given'})"


def kind_named(column: str) -> Kind | None:
    """Return the kind of axis that a column's name suggests, if any.

    Examples
    --------
    >>> [kind_named(name) for name in ("Levamisole (uM)", "time_min", "tap", "plate")]
    ['dose', 'time', 'stimulus', None]
    """
    words = words_of(column)
    if {"unit", "units"} & {*words}:
        return None
    if _DOSE_WORDS & {*words} or columns_meaning("dose", [column]):
        return "dose"
    if _TIME_WORDS & {*words} or columns_meaning("age", [column]):
        return "time"
    if _STIMULUS_WORDS & {*words}:
        return "stimulus"
    return "dose" if re.search(r"[\W_][pnuµμm]M\b", column) else None


def read_amounts(labels: Iterable[str]) -> tuple[dict[str, float], str]:
    """Return the labels that are amounts as numbers in their commonest unit, and that unit.

    Nothing is returned if their units cannot be converted into each other.

    Examples
    --------
    >>> read_amounts(["0", "30 min", "60 min", "2 h", "late"])
    ({'0': 0.0, '30 min': 30.0, '60 min': 60.0, '2 h': 120.0}, 'min')
    >>> read_amounts(["500 nM", "1 uM", "10 µM"])
    ({'500 nM': 0.5, '1 uM': 1.0, '10 µM': 10.0}, 'µM')
    """
    typed = {}
    for label in dict.fromkeys(labels):
        if match := _AMOUNT.fullmatch(label):
            unit = match["unit"].strip() or _TIME_UNITS.get(match["before"].casefold(), "")
            unit = re.sub(r"^[uμ](?=[mMg])", "µ", _TIME_UNITS.get(unit.casefold(), unit))
            typed[label] = float(match["number"].replace(",", ".")), unit
    units = Counter(unit for number, unit in typed.values() if number)
    if not units:
        return dict.fromkeys(typed, 0.0), ""
    common = units.most_common(1)[0][0]
    sizes: Mapping[str, float] = _SECONDS
    if not units.keys() <= _SECONDS.keys():
        in_base_unit = amounts(f"1 {unit}" for unit in units)
        sizes = {unit: in_base_unit.get(f"1 {unit}", np.nan) for unit in units}
    numbers = {
        label: float(f"{number and number * sizes[unit] / sizes[common]:.9g}")
        for label, (number, unit) in typed.items()
    }
    return ({}, "") if np.isnan([*numbers.values()]).any() else (numbers, common)


def unit_in_name(column: str, kind: Kind) -> str:
    """Return the unit in a column's name, such as ``time_min`` or ``Dose (mg/ml)``."""
    known = _DOSE_UNITS if kind == "dose" else _TIME_UNITS
    words = re.split(r"[\W_]+", column.casefold().replace("μ", "u"))
    named = [known[word] for word in words if word in known]
    bracketed = re.findall(r"[(\[]([^)\]]+)[)\]]", column)
    return next(iter([*named, *bracketed]), "")


def candidate_columns(labels: Mapping[str, Iterable[str]], ignored: Iterable[str]) -> list[str]:
    """Return the columns with enough doses, times or stimuli, those with the most first."""
    sizes = {}
    for name in (name for name in labels if name not in ignored):
        kind, cells = kind_named(name), {*labels[name]}
        is_setting = kind_of(name) in ("remark", "batch") and not columns_meaning("age", [name])
        if kind and not (is_setting and kind != "dose") and not are_readings(cells):
            # A vehicle's dose is often left blank.
            has_vehicle = kind == "dose" and 0 not in read_amounts(cells)[0].values()
            sizes[name] = sum(bool(_AMOUNT.fullmatch(cell)) for cell in cells) + has_vehicle
    enough = [name for name in sizes if sizes[name] >= MIN_LEVELS]
    return sorted(enough, key=lambda name: -sizes[name])


def amount_in_header(header: str) -> tuple[str, str] | None:
    """Divide the name of a column in a wide table into its measurement and its dose or time.

    Examples
    --------
    >>> [amount_in_header(name) for name in ("mean size, 0.5 µM", "30", "speed_50th")]
    [('mean size', '0.5 µM'), ('', '30'), None]
    """
    match = re.fullmatch(r"(.*?)[\s,_(]*(?<![\d.])(\d+(?:\.\d+)?\s*([^\d\s)]*))\)?", header)
    if not match:
        return None
    unit = match[3].casefold()
    is_unit = unit in _TIME_UNITS or re.fullmatch(r"|%|[pnuμm]?(m|g/ml|g/l)", unit)
    return (match[1], match[2]) if is_unit else None
