"""Labels that are spelled in several ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from undula.io.tabular.named_rows import tidy

_DASH = re.compile("[\u2010-\u2015\u2212]")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0{1,2}")
_NUMBER = re.compile(r"\d{1,12}([.,]\d+)?")


def one_spelling(column: str, cells: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Return the label that each cell stands for, and sentences on those that are nearly the same.

    Cells are one label if only a keyboard or a spreadsheet made them differ: in the spaces around
    them, the width of characters, the kind of dash, or as 10 and 10.0. Letter case may matter, and
    plate 1.1 is not plate 1.10, so those stay apart.

    Examples
    --------
    >>> one_spelling("dose", ["10", "10.0", "0.10"])[0]
    {'10': '10', '10.0': '10', '0.10': '0.10'}
    """
    counts = Counter(cells)
    plain = {cell: _plain(cell) for cell in counts}
    usual: dict[str, str] = {}
    # The plain spelling is preferred, and then the most frequent.
    for cell in sorted(counts, key=lambda cell: (tidy(cell) != plain[cell], -counts[cell], cell)):
        usual.setdefault(plain[cell], tidy(cell))
    labels = {cell: usual[plain[cell]] for cell in counts}

    similar = defaultdict(list)
    for cell in counts:
        if folded := "".join(plain[cell].casefold().split()):
            key = float(folded.replace(",", ".")) if _NUMBER.fullmatch(folded) else folded
            similar[key].append(cell)
    notes = [_note(column, sorted(own), labels) for own in similar.values() if len(own) > 1]
    return labels, sorted(notes)


def _plain(cell: str) -> str:
    text = tidy(cell)
    if not text.isascii():
        text = _DASH.sub("-", unicodedata.normalize("NFKC", text))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def _note(column: str, cells: list[str], labels: dict[str, str]) -> str:
    count = len({labels[cell] for cell in cells})
    taken = "different labels" if count == len(cells) else f"{count} different labels"
    listed = f"{', '.join(map(repr, cells[:-1]))} and {cells[-1]!r}"
    return f"in `{column}`, {listed} are taken as {taken if count > 1 else 'one label'}."
