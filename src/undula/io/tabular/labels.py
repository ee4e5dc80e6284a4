"""Cleaning labels as people type them: several spellings, blank cells, and dates."""

import datetime
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from undula.io.tabular.cell_text import AMBIGUOUS_NUMBER, letters, tidy
from undula.io.tabular.column_roles import columns_meaning, unit_column
from undula.model.plates import plain_well, position_of
from undula.model.wording import some_of

_DASH = re.compile("[\u2010-\u2015\u2212]")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0{1,2}")
_NUMBER = re.compile(r"\d{1,12}([.,]\d+)?")
_DOSE = re.compile(r"(\d*[.,]?\d+(?:[eE][-+]?\d+)?) ?(\D*)")


def one_spelling(column: str, cells: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Return the label that each cell stands for, and warnings about near duplicates.

    Cells are one label if they differ only in the spaces around them, the width of characters,
    the kind of dash, or as 10 and 10.0 do. Letter case may matter, and plate 1.1 is not
    plate 1.10, so those stay apart. Doses are one if they have the same number and unit, and so
    are the wells A1 and a01.

    Examples
    --------
    >>> one_spelling("dose", ["10", "10.0", "0.1 uM", "0.10µM"])[0]
    {'10': '10', '10.0': '10', '0.1 uM': '0.1 uM', '0.10µM': '0.1 uM'}
    """
    counts = Counter(cells)
    by_meaning = {"dose": _plain_dose, "well": _plain_well}
    spelling = next((by_meaning[n] for n in by_meaning if columns_meaning(n, [column])), _plain)
    plain = {cell: spelling(cell) for cell in counts}
    usual: dict[str, str] = {}
    # The plain spelling is preferred, and then the most frequent.
    for cell in sorted(counts, key=lambda cell: (tidy(cell) != plain[cell], -counts[cell], cell)):
        usual.setdefault(plain[cell], tidy(cell))
    labels = {cell: usual[plain[cell]] for cell in counts}
    groups = near_duplicates(counts)
    return labels, sorted(_spelling_warning(column, group, labels) for group in groups)


def near_duplicates(labels: Iterable[str]) -> list[list[str]]:
    """Return the groups of distinct labels that may be spellings of one.

    Examples
    --------
    >>> near_duplicates(["N2", "unc-13", "n2", "N 2"])
    [['N 2', 'N2', 'n2']]
    """
    similar = defaultdict(list)
    for label in labels:
        if folded := "".join(_plain(label).casefold().split()).rstrip("."):
            key = float(folded.replace(",", ".")) if _NUMBER.fullmatch(folded) else folded
            similar[key].append(label)
    return [sorted(group) for group in similar.values() if len(group) > 1]


def _plain(cell: str) -> str:
    text = tidy(cell)
    if not text.isascii():
        text = _DASH.sub("-", unicodedata.normalize("NFKC", text))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def _plain_dose(cell: str) -> str:
    dose = _DOSE.fullmatch(text := _plain(cell))
    if not dose or AMBIGUOUS_NUMBER.fullmatch(dose[1]):
        return text
    return f"{float(dose[1].replace(',', '.')):.15g} {dose[2].replace('μ', 'u')}".strip()


def _plain_well(cell: str) -> str:
    return plain_well(text) if position_of(text := _plain(cell)) else text


def with_units(amounts: Iterable[str], units: Iterable[str]) -> list[str]:
    """Return amounts with their units, unless they have one already."""
    pairs = zip(amounts, units, strict=True)
    return [f"{cell} {unit}".strip() if cell[-1:].isdigit() else cell for cell, unit in pairs]


def doses_in_mixed_units(columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return the columns of doses `with_units`, if another column gives a drug several units.

    Otherwise 1 µM and 1 mM would be one group.
    """
    doses = columns_meaning("dose", columns)
    if not doses or not (name := unit_column(doses[0], columns)):
        return {}
    units, treatments = columns[name], columns_meaning("treatment", columns)
    drugs = columns[treatments[0]] if treatments else [""] * len(units)
    stated = {(drug, unit) for drug, unit in zip(drugs, units, strict=True) if unit}
    if len(stated) == len(dict(stated)):
        return {}
    same = [dose for dose in doses if columns[dose] == columns[doses[0]]]
    return dict.fromkeys(same, with_units(columns[doses[0]], units))


def wells_by_row_and_column(columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return a column `well` for a table that has only each well's row letter and column number."""
    by_name = {letters(name).removeprefix("well"): cells for name, cells in columns.items()}
    rows, numbers = by_name.get("row"), by_name.get("column") or by_name.get("col")
    if not (rows and numbers) or any(any(columns[n]) for n in columns_meaning("well", columns)):
        return {}
    wells = [row + _plain(number) for row, number in zip(rows, numbers, strict=True)]
    return {"well": wells} if all(map(position_of, filter(None, wells))) else {}


def _spelling_warning(column: str, cells: list[str], labels: dict[str, str]) -> str:
    count = len({labels[cell] for cell in cells})
    taken = "different labels" if count == len(cells) else f"{count} different labels"
    listed = f"{', '.join(map(repr, cells[:-1]))} and {cells[-1]!r}"
    return f"in `{column}`, {listed} are taken as {taken if count > 1 else 'one label'}."


def filled_down(columns: Mapping[str, Sequence[str]]) -> tuple[dict[str, list[str]], list[str]]:
    """Return the columns whose blanks repeat the label above, filled in, and a warning if any.

    Examples
    --------
    >>> filled_down({"day": ["A", "", "B", ""], "treatment": ["", "drug", "", "drug"]})[0]
    {'day': ['A', 'A', 'B', 'B']}
    """
    starts = {name: _block_starts(cells) for name, cells in columns.items()}
    # One label twice in a row shows that blanks mean something else, unless another column
    # starts its blocks on the very same rows.
    changing = [
        rows
        for name, rows in starts.items()
        if rows and all(columns[name][a] != columns[name][b] for a, b in pairwise(rows))
    ]
    treatment = next(iter(columns_meaning("treatment", columns)), "")
    treatments = columns.get(treatment, [])
    # Between the doses of one drug, a blank row is a control.
    if len({*treatments} - {""}) == 1:
        changing = [rows for rows in changing if rows != starts.get(treatment)]
    filled = {name: [*columns[name]] for name, rows in starts.items() if rows in changing}
    # A control has no dose, though the drug above it has.
    new_treatments = {
        row
        for row, (above, cell) in enumerate(pairwise(filled.get(treatment, treatments)), 1)
        if cell not in ("", above)
    }
    for name, cells in filled.items():
        stops = new_treatments if columns_meaning("dose", [name]) else set()
        for row in range(1, len(cells)):
            if not cells[row] and row not in stops:
                cells[row] = cells[row - 1]
    warning = (
        f"Blank cells of {some_of([f'`{name}`' for name in filled])} were filled down, as the "
        "label is typed once per block. If a blank means none, write that."
    )
    return filled, [warning] if filled else []


def _block_starts(cells: Sequence[str]) -> list[int]:
    """Return the rows with a label, if the first has one and most have blank rows below."""
    if all(cells):
        return []
    typed = [row for row, cell in enumerate(cells) if cell]
    longer = sum(end - start > 1 for start, end in pairwise([*typed, len(cells)]))
    return typed if longer >= 2 and 2 * longer > len(typed) and typed[0] == 0 else []


_YEAR = r"((?:19|20)\d\d)"
_YEAR_FIRST = re.compile(rf"(?<!\d){_YEAR}([-_./ ]?)(\d\d)\2(\d\d)(?=\D|$|\d{{6}}(?!\d))")
_LOOSE = re.compile(rf"{_YEAR}[-_./](\d\d?)[-_./](\d\d?)(?!\d)")
_YEAR_LAST = re.compile(rf"(?<!\d)(\d\d?)([-_./])(\d\d?)\2{_YEAR}(?!\d)")
_SHORT = re.compile(r"(\d\d?)([-./])(\d\d?)\2(\d\d)")
_SERIAL = re.compile(r"([345]\d{4})([.,]\d+)?")  # how a spreadsheet counts days
_CLOCK = re.compile(r"[ T,]+\d\d?:\d\d.*")
_WORDED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


def _iso(year: str, month: str, day: str) -> str | None:
    try:
        return datetime.date(int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None


def date_in(text: str) -> str | None:
    """Return the last date within a name or path: as ISO if the year is first, else as written."""
    found = [_iso(match[1], match[3], match[4]) for match in _YEAR_FIRST.finditer(text)]
    if not any(found):
        found = [
            match[0]
            for match in _YEAR_LAST.finditer(text)
            if _iso(match[4], match[3], match[1]) or _iso(match[4], match[1], match[3])
        ]
    return next(filter(None, reversed(found)), None)


def days_of(cells: Iterable[str]) -> dict[str, str]:
    """Return one spelling for the cells that mean one day, without the time of day.

    What is not a date, such as ``Monday``, stays as it is, and so does ``01/02/2024`` unless
    another cell shows whether the day or the month is first.
    """
    bare = {cell: _CLOCK.sub("", cell) for cell in set(cells)}
    numeric = {
        text: match
        for text in bare.values()
        if (match := _YEAR_LAST.fullmatch(text) or _SHORT.fullmatch(text))
    }
    day_first = any(int(match[1]) > 12 for match in numeric.values())
    month_first = any(int(match[3]) > 12 for match in numeric.values())

    def canonical(text: str) -> str | None:
        if match := numeric.get(text):
            year = match[4] if len(match[4]) == 4 else f"20{match[4]}"
            if day_first == month_first:
                return f"{match[1]:0>2}/{match[3]:0>2}/{year}"
            return _iso(year, match[3], match[1]) if day_first else _iso(year, match[1], match[3])
        if match := _LOOSE.match(text):
            return _iso(*match.groups())
        if match := _YEAR_FIRST.match(text):
            return _iso(match[1], match[3], match[4])
        if match := _SERIAL.fullmatch(text):
            return str(datetime.date(1899, 12, 30) + datetime.timedelta(int(match[1])))
        for form in _WORDED:
            try:
                return str(datetime.datetime.strptime(re.sub(r"[\W_]+", " ", text), form).date())
            except ValueError:
                continue
        return None

    return {cell: canonical(text) or text for cell, text in bare.items()}
