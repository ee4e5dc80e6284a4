"""Phrases that messages share."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

# The keywords whose flags are not simply the same words. A flag that is repeated is singular.
_IRREGULAR_FLAGS = {
    "alleles": "--allele",
    "curves": "--curve",
    "duration_s": "--duration",
    "genes": "--gene",
    "labels": "--label",
    "measurements": "--measurement",
    "pairs": "--pair",
    "recordings": "--recording",
    "strains": "--strain",
    "tables": "--table",
}
# --strain and --recording are also the flags of keywords in the singular.
_KEYWORDS = {
    flag: keyword
    for keyword, flag in _IRREGULAR_FLAGS.items()
    if keyword not in ("strains", "recordings")
}
# A whole command in backticks, or a value in quotes, is left as it is.
_FLAG = re.compile(
    r"`[^`]*`|(?<!\w)'[^']*'|(?<![^\s(])(?P<flag>-o\b(?: (?:DIR|FOLDER))?|--[a-z][a-z0-9-]*)"
)


def flag(keyword: str) -> str:
    """Return how the command line spells a keyword."""
    return _IRREGULAR_FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def with_keywords(message: str) -> str:
    """Return a message with Python's keywords in place of the command line's flags.

    Examples
    --------
    >>> with_keywords("Give --table or -o DIR, or run `undula features --per-track`.")
    'Give `tables` or `output`, or run `undula features --per-track`.'
    """

    def keyword(match: re.Match[str]) -> str:
        name = match["flag"]
        if name is None:
            return match[0]
        if name.startswith("-o"):
            return "`output`"
        return f"`{_KEYWORDS.get(name, name[2:].replace('-', '_'))}`"

    return _FLAG.sub(keyword, message)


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
    for spelling in dict.fromkeys(known):
        spellings.setdefault(spelling.casefold(), []).append(spelling)
    close = get_close_matches(name.casefold(), spellings, n=3, cutoff=0)
    return ", ".join(repr(spelling) for key in close for spelling in spellings[key])


def typed(name: str) -> str:
    """Return a name as it is typed after an option, in any shell.

    Examples
    --------
    >>> print(typed("batch"), typed("Time (min)"))
    batch "Time (min)"
    """
    return name if re.fullmatch(r"[\w./-]+", name) else f'"{name}"'
