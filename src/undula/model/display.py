"""How an object shows itself: one short description, as text or in a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from types import ModuleType
from typing import TYPE_CHECKING

from undula.model.errors import UndulaError
from undula.model.wording import nearest

if TYPE_CHECKING:
    import pandas as pd

_MAX_SENTENCES = 8
_MAX_ROWS = _MAX_COLUMNS = 10


@dataclass(frozen=True)
class Card:
    """What is shown of an object. All of it is plain text, so it may hold a user's own.

    Attributes
    ----------
    summary
        Follows the class's name, as in ``Track 3: 150 frames``.
    more
        The attributes and methods to try next.
    """

    summary: str
    findings: Sequence[str] = ()
    warnings: Sequence[str] = ()
    more: str = ""


class Shown(ABC):
    """Gives a class a short `repr` and a notebook's display. A dataclass needs ``repr=False``."""

    @abstractmethod
    def _card(self) -> Card: ...

    def _shown_table(self) -> pd.DataFrame | None:
        """Return a table of which a notebook shows the first rows and columns."""
        return None

    def __repr__(self) -> str:
        card = self._card()
        notes = (f"Note: {text}" for text in _first_few(card.warnings))
        return "\n".join(
            [f"<{type(self).__name__} {card.summary}>", *_first_few(card.findings), *notes]
        )

    def _repr_html_(self) -> str:
        card, table = self._card(), self._shown_table()
        warning = "border-left:4px solid #E69F00;padding-left:8px"
        parts = [
            f"<p><b>{type(self).__name__}</b> {escape(card.summary)}</p>",
            *(f"<p>{escape(text)}</p>" for text in _first_few(card.findings)),
            *(f'<p style="{warning}">{escape(text)}</p>' for text in _first_few(card.warnings)),
            "" if table is None or table.empty else _first_rows(table),
        ]
        if card.more:
            parts.append(f'<p style="opacity:0.7">See <code>{escape(card.more)}</code></p>')
        # The classes keep a notebook from reading a label's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _first_few(sentences: Sequence[str]) -> list[str]:
    if len(sentences) <= _MAX_SENTENCES:
        return list(sentences)
    return [*sentences[:_MAX_SENTENCES], f"And {len(sentences) - _MAX_SENTENCES:,} more."]


def _first_rows(table: pd.DataFrame) -> str:
    corner = table.iloc[:_MAX_ROWS, :_MAX_COLUMNS]
    html = corner.to_html(index=False, border=0, na_rep="", float_format="{:.5g}".format)
    html = f'<div style="overflow-x:auto">{html}</div>'
    if corner.shape != table.shape:
        html += f"<p>The first of {len(table):,} rows and {table.shape[1]:,} columns.</p>"
    return html


def one_of(name: str, known: Iterable[str], noun: str) -> str:
    """Return `name` if it is known; otherwise say what there is."""
    names = list(known)
    if name in names:
        return name
    listed = f"Give one of {', '.join(map(repr, names))}." if names else "There are none."
    hint = listed if len(names) <= 12 else f"The nearest are {nearest(str(name), names)}."
    raise UndulaError(f"There is no {noun} {name!r}. {hint}")


def load_xarray() -> ModuleType:
    """Return xarray, which is optional."""
    try:
        import xarray
    except ImportError:
        raise UndulaError("This needs xarray. Install it with `pip install xarray`.") from None
    return xarray
