"""What an analysis adds to the report, as plain values that can be stored."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from undula.model.figures import CONTROL_COLOUR as CONTROL_COLOUR
from undula.model.figures import PALETTE as PALETTE
from undula.model.figures import axis as axis
from undula.model.figures import literal as literal

if TYPE_CHECKING:
    import pandas as pd


Block = dict[str, Any]
Width = Literal["quarter", "half", "full"]


@dataclass(frozen=True, kw_only=True)
class Section:
    """One analysis in the report. Arrays may stand wherever lists do.

    Attributes
    ----------
    name
        The command that made it, which is filled in when the analysis is stored.
    title, label
        The heading, and a word or two for the report's menu.
    findings
        The answer in a few sentences, for the top of the report.
    warnings
        Warnings about that answer.
    blocks
        The details, from the functions of this module.
    methods, references
        Sentences for a paper's methods, and the works that they cite.
    """

    name: str = ""
    title: str
    label: str = ""
    findings: Sequence[str] = ()
    warnings: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    methods: str = ""
    references: Sequence[str] = field(default_factory=tuple)


def heading(text: str) -> Block:
    """Start a part of a section."""
    return {"kind": "heading", "text": text}


def paragraph(text: str, *, quiet: bool = False) -> Block:
    """Show text; `quiet` suits advice on how to read a figure."""
    return {"kind": "paragraph", "text": text, "quiet": quiet}


def table(
    columns: Sequence[str], rows: Sequence[Sequence[str | float | None]], *, width: Width = "full"
) -> Block:
    """Show rows of text and numbers, the numbers to three figures."""
    return {"kind": "table", "columns": columns, "rows": rows, "width": width}


def frame_table(frame: pd.DataFrame, titles: Mapping[str, str], *, width: Width = "full") -> Block:
    """Show some columns of a data frame, given the title of each by its name."""
    rows = frame[list(titles)].to_numpy(object).tolist()
    return table(list(titles.values()), rows, width=width)


def figure(
    title: str,
    traces: Sequence[dict[str, Any]],
    layout: dict[str, Any],
    *,
    caption: str = "",
    note: str = "",
    width: Width = "half",
) -> Block:
    """Show a plotly chart. Users' text in `traces` and `layout` must have passed `literal`.

    A saved file has the `note` after the caption. It is for what the page says once for several
    figures, such as the meaning of a star.
    """
    content = {"traces": traces, "layout": {"height": 340} | layout}
    return widget("chart", title, content, caption=caption, width=width) | {"note": note}


def widget(
    script: str, title: str, content: Any, *, caption: str = "", width: Width = "full"
) -> Block:
    """Show what ``<script>.js`` in the analysis's folder draws.

    That file sets ``WIDGETS.<script>`` to a function of an element and `content`.
    """
    display = {"title": title, "caption": caption, "width": width}
    return {"kind": "widget", "script": script, "content": content} | display


def lead(block: Block, legend: str) -> Block:
    """Show a figure beside the findings, not among the details. Figures may share a legend."""
    return block | {"lead": legend}


def packed(values: np.ndarray, dtype: str = "<f4") -> str:
    """Return `values` as base64, which is smaller than JSON numbers and can hold NaN."""
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def packed_array(
    levels: np.ndarray, dtype: str = "f4", *, step: float = 1, missing: int | None = None
) -> dict[str, Any]:
    """Return a compact form of a trace's numbers, which are the `levels` times `step`."""
    rows = len(levels) if levels.ndim == 2 else 0
    form = {"dtype": dtype, "rows": rows, "step": step, "missing": missing}
    return {"packed": packed(levels, dtype)} | form


def reading_blocks(notes: Sequence[str]) -> list[Block]:
    """Return the closing part of a section, which says how the labels were read."""
    texts = [paragraph(text, quiet=True) for text in notes]
    return [heading("How the table was read"), *texts] if texts else []
