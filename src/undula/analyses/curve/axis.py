"""The column that a curve runs over: its kind, its unit and its numbers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from undula.analyses.curve.fitted import MIN_LEVELS, Kind
from undula.io.tabular.column_roles import columns_meaning
from undula.model.amounts import AMOUNT, TIME_UNITS, read_amounts
from undula.model.label_names import are_readings, kind_of, words_of

WINDOW = "window"

_DOSE_UNITS = {"pm": "pM", "nm": "nM", "um": "µM", "mm": "mM"}
_DOSE_WORDS = {"dose", "dosage", "concentration", "conc"}
_STIMULUS_WORDS = {"stimulus", "stim", "tap", "pulse"}
_TIME_WORDS = {"time", "timepoint", "t", "age", WINDOW, *TIME_UNITS.keys() - {"s", "d"}}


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


def unit_in_name(column: str, kind: Kind) -> str:
    """Return the unit in a column's name, such as ``time_min`` or ``Dose (mg/ml)``."""
    known = _DOSE_UNITS if kind == "dose" else TIME_UNITS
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
            sizes[name] = sum(bool(AMOUNT.fullmatch(cell)) for cell in cells) + has_vehicle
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
    is_unit = unit in TIME_UNITS or re.fullmatch(r"|%|[pnuμm]?(m|g/ml|g/l)", unit)
    return (match[1], match[2]) if is_unit else None
