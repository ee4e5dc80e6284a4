"""``checked.json``: what a person has looked at in one recording and found to be right.

It changes no measurement, so it is kept apart from the edits, and outdates nothing.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson

from undula.io.atomic import write_bytes
from undula.io.stored.field_types import checked
from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError


@dataclass(frozen=True)
class Check:
    """One item that was checked. It names no track, as edits change their numbers.

    Attributes
    ----------
    places
        For each of its worms, x and y in the `first` frame and then in the `last`.
    """

    kind: str
    first: int
    last: int
    places: list[list[float]]


@dataclass
class Checks:
    """A recording's checks. If none is left to make, `finished` marks its tracks and edits."""

    items: list[Check] = field(default_factory=list)
    finished: str = ""


def read_checks(path: Path) -> Checks:
    """Read a recording's checks; without a file there are none."""
    if not path.exists():
        return Checks()
    try:
        content = orjson.loads(path.read_bytes())
        check_format(path, "checks", content)
        return Checks([checked(Check(**item)) for item in content["items"]], content["finished"])
    except (ValueError, TypeError, KeyError, AttributeError):
        remedy = "Restore it, or delete it to check this recording afresh"
        raise InputError(path, "it is damaged", remedy) from None


def write_checks(path: Path, checks: Checks) -> None:
    """Write a recording's checks, while `holding` its edits."""
    write_bytes(path, orjson.dumps(format_of("checks") | asdict(checks)))
