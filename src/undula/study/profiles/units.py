"""The units of a user's table: from its headers, from a glossary beside it, or as typed."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from undula.io.tabular.profiles import read_glossary
from undula.model.errors import InputError, UndulaError
from undula.model.profiles import Profiles
from undula.model.wording import nearest

_IN_BRACKETS = re.compile(r".+[(\[]([^()\[\]]+)[)\]]")
_SYMBOL = r"([pnuµμmck]?(m|s|g|l|L|M)|px|pixels?|microns?|min|h|Hz|rad|deg|°|%|bends|days|a\.u\.)"
_POWER = r"(\^?-?[123]|[²³])?"
_UNIT = re.compile(rf"(1|{_SYMBOL}{_POWER})([/*· ]{_SYMBOL}{_POWER})*")


def unit_in_header(header: str) -> str:
    """Return the unit in brackets at the end of a column's name, or an empty string.

    Examples
    --------
    >>> [unit_in_header(name) for name in ("Speed (µm/s)", "area [um^2]", "speed (forward)")]
    ['µm/s', 'um^2', '']
    """
    match = _IN_BRACKETS.fullmatch(header)
    return match[1] if match and match[1] != "1" and _UNIT.fullmatch(match[1]) else ""


def glossary_beside(table: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the units and the meanings of a table's measurements, if Undula wrote it."""
    try:
        _, units, meanings = read_glossary(table)
    except (OSError, ValueError, csv.Error):  # there is none, or it is somebody else's
        return {}, {}
    return units, meanings


def with_given_units(name: str, profiles: Profiles, given: Sequence[str]) -> Profiles:
    """Set the units that are given as ``length=um`` or ``*_speed=um/s``. Later ones prevail."""
    units = dict(profiles.units)
    for text in given:
        pattern, _, unit = (part.strip() for part in text.rpartition("="))
        if not (pattern and unit):
            raise UndulaError(f"--measured-in is {text!r}; write it as length=um.")
        matcher = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.IGNORECASE)
        columns = [*filter(matcher.fullmatch, units)]
        if not columns:
            remedy = f"The nearest are {nearest(pattern, units)}"
            raise InputError(name, f"it has no measurement {pattern!r}", remedy)
        units |= dict.fromkeys(columns, unit)
    return replace(profiles, units=units)
