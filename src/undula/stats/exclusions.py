"""The rows that every analysis excludes: those flagged as bad, and duplicates."""

from collections.abc import Mapping

import numpy as np

from undula.model.label_names import can_flag, marks_as_bad
from undula.model.profiles import GROUPING_LABELS
from undula.model.wording import counted, some_of
from undula.stats.grouping import codes, rows_by, spaced_columns

_MAX_FEATURES = 200
_MAX_EXPECTED_COINCIDENCES = 0.1  # in a whole table; with more, equal rows are not duplicates


def excluded_rows(
    labels: Mapping[str, np.ndarray], values: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return which rows of `values` (rows, features) to leave out, and a sentence per reason."""
    excluded, reasons = np.zeros(len(values), bool), []
    for name in filter(can_flag, labels):
        marks = {cell: marks_as_bad(name, cell) for cell in dict.fromkeys(labels[name].tolist())}
        is_bad = np.isin(labels[name], [cell for cell, mark in marks.items() if mark])
        if len(is_bad) and is_bad.all():
            reasons.append(f"`{name}` marks every row as bad, so it is ignored.")
        elif is_bad.any():
            reasons.append(f"Left out as `{name}` says: {counted(is_bad.sum(), 'row')}.")
            excluded |= is_bad
        if unclear := [repr(cell) for cell, mark in marks.items() if mark is None]:
            reasons.append(f"Rows with {some_of(unclear)} under `{name}` stay in. Write yes or no.")
    # A control's row may be listed again for each dose, for use in that dose's comparison.
    groups = (labels[name] for name in (*GROUPING_LABELS, "window") if name in labels)
    is_repeat = np.ones(len(values), bool)
    is_repeat[np.unique(codes(copies(values), excluded, *groups), return_index=True)[1]] = False
    count = (is_repeat & ~excluded).sum()
    if count:
        reasons.append(
            f"Left out for repeating the measurements of an earlier row: {counted(count, 'row')}."
        )
    return excluded | is_repeat, reasons


def copies(values: np.ndarray) -> np.ndarray:
    """Return codes that are equal for duplicate rows: those unlikely to be equal by chance."""
    number = np.arange(len(values))
    first: dict[bytes, int] = {}
    # Few rows share a sum, and only those need a closer look.
    sums = codes(np.nansum(values, axis=1))
    for row in np.flatnonzero(np.bincount(sums)[sums] > 1).tolist():
        number[row] = first.setdefault(values[row].tobytes(), row)
    distinct = spaced_columns(values, _MAX_FEATURES)[np.unique(number)]
    if len(distinct) == len(values):
        return number
    # Integers are no evidence, because zeros and counts often coincide in many columns at once.
    chance = np.ones(len(distinct))
    for column in distinct.T:
        code = codes(column)
        chance *= np.where(column % 1 > 0, np.bincount(code)[code] / len(code), 1)
    sets = rows_by(codes(number))
    is_table_repeated = len({*map(len, sets)}) == 1 and len(sets) > 3
    for rows, probability in zip(sets, chance, strict=True):
        if probability * len(distinct) ** 2 >= _MAX_EXPECTED_COINCIDENCES and not is_table_repeated:
            number[rows] = rows
    return codes(number)
