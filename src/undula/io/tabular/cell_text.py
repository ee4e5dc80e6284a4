"""The text of single cells: labels, missing values, and numbers in any locale."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from undula.model.errors import InputError

NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—", "?"})
MISSING = NO_VALUE | {"#div/0!", "#value!", "#num!", "#ref!", "#nv", "n.a.", "nd", "n.d.", "."}
NUMBER = re.compile(r"(?i)[-+−]?((\d[\d.,' \u202f]*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)")
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 1.200, which has three decimals or is in the thousands."""

_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|mean|average|count):?")


def tidy(cell: str) -> str:
    """Return a cell without the invisible characters around it."""
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return text.strip().strip("\0\u200b\ufeff")


def letters(cell: str) -> str:
    """Return a header in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", cell.casefold().replace("μ", "u"))


def is_word(cell: str) -> bool:
    """Return whether a cell is neither a number nor a missing value."""
    text = tidy(cell)
    return text.casefold() not in MISSING and not NUMBER.fullmatch(text)


def is_total(cell: str) -> bool:
    """Return whether a cell is a word such as "Total", which marks a row of sums."""
    return bool(_TOTAL.fullmatch(cell))


def totals_error(path: Path, line: int, word: str) -> InputError:
    """Return the error for a row that sums up those above it."""
    return InputError(path, f"row {line} is a row of totals ({word!r})", "Delete that row")


def cell_error(path: Path, column: str, line: int, text: str, remedy: str) -> InputError:
    """Return the error for one cell."""
    return InputError(path, f"row {line} has {text!r} as its `{column}`", remedy)


def decimal_separator(cells: Iterable[str], separator: str) -> str:
    """Return the decimal separator that the cells use; empty if they do not show it."""
    clear = [cell for cell in map(str.strip, cells) if not AMBIGUOUS_NUMBER.fullmatch(cell)]
    for decimal in ".," if separator == "," else ",.":
        pattern = re.compile(rf"[-+−]?\d*[{decimal}]\d+([eE][-+]?\d+)?")
        if any(map(pattern.fullmatch, clear)):
            return decimal
    return ""


def read_numbers(cells: Sequence[str], decimal: str) -> tuple[np.ndarray, list[int]]:
    """Return the cells' numbers, with NaN where there is none, and the indices of invalid cells."""
    parsed = {cell: _number(tidy(cell), decimal) for cell in set(cells)}
    numbers = [parsed[cell] for cell in cells]
    return np.array(numbers, float), [row for row, number in enumerate(numbers) if number is None]


def ambiguity_remedy(text: str, decimal: str) -> str:
    """Return what to do about an `AMBIGUOUS_NUMBER`."""
    fraction, whole = re.sub("[.,]", decimal or ".", text), re.sub("[.,]", "", text)
    return f"Write {fraction}0 or {whole}, whichever is meant"


def number_in(
    path: Path, column: str, line: int, text: str, *, unit: str, decimal_comma: bool
) -> float:
    """Return a cell's number, or NaN. `unit` is a pattern for what may follow the digits."""
    digits = re.sub(rf"\s*({unit})$", "", text)
    # No rate or scale is in the thousands, but pixels and seconds are.
    decimal = "," if decimal_comma and ("," in digits or unit in ("px", "s")) else "."
    number = _number(digits, decimal)
    if number is None and AMBIGUOUS_NUMBER.fullmatch(digits):
        raise cell_error(path, column, line, text, ambiguity_remedy(digits, decimal))
    return np.nan if number is None else number


def _number(text: str, decimal: str) -> float | None:
    if text.casefold() in MISSING:
        return np.nan
    if not NUMBER.fullmatch(text):
        return None
    text = re.sub(r"[' \u202f](?=\d{3})", "", text.replace("−", "-"))
    if AMBIGUOUS_NUMBER.fullmatch(text) and text[-4] != decimal:
        return None
    if "," in text and "." in text:  # the earlier one separates thousands
        thousands = min(",.", key=text.rfind)
        if not re.fullmatch(rf"[-+]?\d{{1,3}}([{thousands}]\d{{3}})+[.,]\d+", text):
            return None
        text = text.replace(thousands, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
