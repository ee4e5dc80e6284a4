"""The parts of the report that show analyses. Each can be replaced in a finished report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from undula.model.wording import counted
from undula.report.charts import charts_of_block
from undula.report.markup import (
    breakable,
    chart_data,
    chart_element,
    data,
    quiet,
    script,
    table,
    tag,
    with_code,
)
from undula.report.methods import FEATURES_PAPER, unique_references
from undula.report.quantities import number
from undula.report.sections import Block, Section
from undula.report.widget_charts import interactive_content

_ANALYSES = Path(__file__).parents[1] / "analyses"


def analysis_parts(sections: Sequence[Section], *, has_recordings: bool) -> dict[str, Markup]:
    """Return the parts by name, each between the comments ``<!--name-->`` and ``<!--/name-->``.

    Stored reports contain these names, so they must not change.
    """
    parts = {
        "findings": [tag("div.findings", map(_finding, sections))],
        "doubts": _warnings([each for each in sections if each.findings]),
        "details": _details([each for each in sections if each.blocks], has_recordings),
        "methods": _methods(sections, has_recordings),
    }
    return {
        name: Markup(f"<!--{name}-->{''.join(part)}<!--/{name}-->") for name, part in parts.items()
    }


def _finding(section: Section) -> Markup:
    title = tag("a", section.title, href=f"#{section.name}") if section.blocks else section.title
    count = counted(len(section.warnings), "warning")
    has_warnings = section.findings and section.warnings
    leads = [block for block in section.blocks if block.get("lead")]
    return tag(
        "div.card.finding",
        tag(
            "h4", title, has_warnings and tag("a.tag.bad", count, href=f"#warnings-{section.name}")
        ),
        [tag("p", with_code(text)) for text in section.findings]
        or [tag("p.notice", with_code(text)) for text in section.warnings],
        tag("div.blocks", map(_block, leads)),
        map(quiet, dict.fromkeys(block["lead"] for block in leads)),
    )


def _warnings(sections: Sequence[Section]) -> Iterator[Markup]:
    if sections and not any(section.warnings for section in sections):
        yield tag("p", "No analysis gave a warning.")
    for section in sections:
        if section.warnings:
            yield tag(
                "div.card.warnings",
                tag("h4", tag("span.tag.bad", "Warning"), " ", section.title),
                tag("ul", [tag("li", with_code(text)) for text in section.warnings]),
                id=f"warnings-{section.name}",
            )


def _details(sections: Sequence[Section], has_recordings: bool) -> Iterator[Markup]:
    # An analysis that is alone in the report is shown unfolded.
    fold = ".fold" if len(sections) > 1 or has_recordings else ""
    for section in sections:
        yield tag(
            f"section.analysis{fold}",
            tag("h2", section.title),
            tag("div.blocks", [_block(each) for each in section.blocks if not each.get("lead")]),
            id=section.name,
            data_short=section.label or section.name.capitalize(),
        )
    yield script("widgets.js")
    used = {f"{block.get('script')}.js" for section in sections for block in section.blocks}
    for path in sorted(_ANALYSES.glob("*/*.js")):
        if path.name in used:
            yield tag("script", Markup('"use strict";\n' + path.read_text("utf-8")))


def _block(block: Block) -> Markup:
    if block["kind"] == "heading":
        return tag("h3", block["text"])
    if block["kind"] == "paragraph":
        return tag("p.quiet" if block["quiet"] else "p", with_code(block["text"]))
    if block["kind"] == "table":
        return tag(f"div.scroll.card.{_width(block)}", _listing(block["columns"], block["rows"]))
    charts, content = charts_of_block(block), interactive_content(block)
    if content is None:
        body = chart_element(charts[0])
    else:
        container = tag("div", data_widget=block["script"], data_title=block["title"])
        body = [container, data(content), *map(chart_data, charts)]
    caption = tag("figcaption", tag("b", breakable(block["title"])), tag("span", block["caption"]))
    return tag(f"figure.card.{_width(block)}", caption, body)


def _width(block: Block) -> str:
    return block["width"] if block["width"] in ("quarter", "half") else "full"


def _listing(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> Markup:
    is_text = [all(isinstance(row[i], str) for row in rows) for i in range(len(titles))]
    return table(
        [f"{'' if text else 'n'}:{title}" for title, text in zip(titles, is_text, strict=True)],
        [[(breakable if isinstance(cell, str) else number)(cell) for cell in row] for row in rows],
        classes="listing",
    )


def _methods(sections: Sequence[Section], has_recordings: bool) -> Iterator[Markup]:
    # A network may be made from motifs or embeddings, so it is described after them.
    for section in sorted(sections, key=lambda each: each.name == "network"):
        if section.methods:
            yield tag("p", section.methods)
    cited = [text for section in sections for text in section.references]
    if has_recordings:
        cited.append(FEATURES_PAPER)
    if cited:
        yield tag("h4", "References")
        yield tag("ul.references", [tag("li", text) for text in unique_references(cited)])
