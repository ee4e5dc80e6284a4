"""Phrases that messages share."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def counted(count: int, noun: str) -> str:
    """Return ``1 video`` or ``2 videos``."""
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    """Return ``plates`` or ``batches``."""
    return noun + ("es" if noun.endswith(("ch", "sh", "s", "x")) else "s")


def unit_noun(name: str) -> str:
    """Return what to call one unit or block, whose name may be that of any column."""
    return name if name.isalpha() else f"`{name}` label"


def counted_units(count: int, name: str) -> str:
    """Return ``3 plates``, for a unit that may be any column."""
    return counted(count, unit_noun(name))


def some_of(names: Sequence[str], limit: int = 4) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def nearest(name: str, known: Iterable[str]) -> str:
    """Return the known names that are most like a mistyped one, whatever their letter case."""
    spellings: dict[str, list[str]] = {}
    for each in dict.fromkeys(known):
        spellings.setdefault(each.casefold(), []).append(each)
    close = get_close_matches(name.casefold(), spellings, n=3, cutoff=0)
    return ", ".join(repr(each) for key in close for each in spellings[key])


def typed(name: str) -> str:
    """Return a name as it is typed after an option, in any shell.

    Examples
    --------
    >>> print(typed("batch"), typed("Time (min)"))
    batch "Time (min)"
    """
    return name if re.fullmatch(r"[\w./-]+", name) else f'"{name}"'
