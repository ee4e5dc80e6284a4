"""The preview as one HTML document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from undula.report.markup import data, document, encoded, quiet, script, tag
from undula.report.recording_section import missed_section

if TYPE_CHECKING:
    from undula.report.preview import Glimpse

PREVIEW_MARK = "<title>Undula preview</title>"
"""Stands near the start of every preview."""


def render_preview(glimpses: Sequence[Glimpse], notes: Sequence[str], errors: Sequence[str]) -> str:
    """Return the page."""
    main = tag(
        "main",
        quiet(
            "A run will use these settings. It sees each worm for longer, so it may keep or drop "
            "a few more, or turn a head. Click a frame to enlarge it."
        ),
        [tag("p", note) for note in notes],
        [tag("p.alarm", error) for error in errors],
        map(_section, glimpses),
    )
    return document("Undula preview", encoded(main, script("frames.js", "preview.js"))).decode()


def _section(glimpse: Glimpse) -> str:
    facts = [tag("div", tag("dt", name), tag("dd", text)) for name, text in glimpse.facts()]
    figures = dict(glimpse.page.figures)
    missed = figures.pop("missed")
    return tag(
        "section.glimpse",
        tag("h2", glimpse.page.id, " ", tag("span.quiet", glimpse.page.source)),
        tag("dl.card.inferred", facts),
        [tag("p.notice", text) for text in glimpse.all_doubts()],
        tag("div", data_figure="frames"),
        data(figures),
        missed_section(missed),
    )
