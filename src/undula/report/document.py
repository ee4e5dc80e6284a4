"""Joins the pages of a study into one HTML file that needs no network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

from undula.model.profiles import GROUPING_LABELS, Profiles
from undula.model.track import FLAG_MEANINGS, Flag
from undula.report.checks import doubts_about, findings
from undula.report.key_features import feature_panels
from undula.report.marks import flag_names
from undula.report.methods import FEATURES_PAPER, Procedure, one_list, study_methods
from undula.report.page import Failure, RecordingPage
from undula.report.sections import Section
from undula.report.templates import ASSETS, render, template

_SHORT_TITLES = {
    "compare": "Comparison", "classify": "Classification", "stimulus": "Stimuli", "live": "Strains",
    "network": "Network", "motifs": "Motifs", "embed": "Embeddings",
}  # fmt: skip

FULL_DETAIL_RECORDINGS = 100
"""A larger study keeps one sample frame and one worm's charts for each recording."""


def render_report(
    pages: Sequence[RecordingPage],
    *,
    failures: Sequence[Failure] = (),
    profiles: Profiles | None = None,
    meanings: Mapping[str, str] | None = None,
    control: str | None = None,
    key_features: Sequence[str] | None = None,
    title: str = "Undula report",
    notes: Sequence[str] = (),
    sections: Sequence[Section] = (),
    procedure: Procedure | None = None,
) -> str:
    """Return the report of a study as one HTML document, to be saved as UTF-8.

    Parameters
    ----------
    pages
        From `build_page`, in the order in which to list them. Each is read once.
    failures
        The files that gave no page.
    profiles
        A row per replicate. Where its ``length_unit`` label differs between rows, it replaces
        the ``um`` or ``px`` in each unit, and the two are drawn apart.
    meanings
        A short description of each feature.
    control
        The strain or treatment to list first and draw as the reference.
    key_features
        The columns of `profiles` to draw. By default length, speed and the first few others.
    notes
        Sentences about the whole study, such as how its folder was read.
    sections
        The analyses of the study.
    procedure
        With it, the methods also say how the recordings were tracked and measured.
    """
    # One pass, as `pages` may read each from disk, and most of a large study's figures are dropped.
    abridge = len(pages) > FULL_DETAIL_RECORDINGS
    pages = [_abridged(page) if abridge else page for page in pages]
    features = None
    if profiles is not None and len(profiles.labels["recording"]):
        features = feature_panels(
            profiles,
            names=key_features,
            meanings=meanings or {},
            control=control,
            length_units={page.id: page.unit for page in pages},
        )
    outcomes: Counter[str] = Counter()
    for page in pages:
        outcomes.update(page.outcomes)
    return render(
        "report.html",
        title=title,
        notes=notes,
        pages=pages,
        failures=failures,
        features=features,
        labels=[name for name in GROUPING_LABELS if any(page.labels.get(name) for page in pages)],
        doubts=[doubts_about(page) for page in pages],
        warned=len(failures) + sum(bool(page.notes or doubts_about(page)) for page in pages),
        noted=[place for place, page in enumerate(pages) if page.notes and page.tracks],
        findings=findings(pages),
        steps=_summed_steps(pages),
        outcomes=[(name, count) for name, count in outcomes.most_common() if count],
        flags={flag.name: (flag_names(flag), FLAG_MEANINGS[flag]) for flag in Flag},
        methods=study_methods(pages, procedure) if procedure else [],
        sections=sections,
        analyses=_analyses(sections, has_recordings=bool(pages)),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )


def with_sections(html: str | None, sections: Sequence[Section], *, title: str) -> str:
    """Return a report with these analyses in place of its own; with none, one of only them."""
    if html is None:
        return render_report([], title=title, sections=sections)
    for name, part in _analyses(sections, has_recordings="<main data-recordings>" in html).items():
        before, found, rest = html.partition(f"<!--{name}-->")
        if found:
            html = before + part + rest.partition(f"<!--/{name}-->")[2]
    return html


def _analyses(sections: Sequence[Section], *, has_recordings: bool) -> dict[str, str]:
    """Return the parts of the page that show analyses, each between its own marks."""
    scripts = {block.get("script", "chart") for each in sections for block in each.blocks}
    known = {path.name.removesuffix(".js") for path in (ASSETS / "widgets").iterdir()}
    cited = [text for each in sections for text in each.references]
    macros = template("sections.html").make_module(
        {
            "sections": sections,
            "scripts": sorted(scripts & known),
            "references": one_list(cited + [FEATURES_PAPER] * has_recordings),
            "has_recordings": has_recordings,
            "short_titles": _SHORT_TITLES,
        }
    )
    return {
        name: f"<!--{name}-->{getattr(macros, name)()}<!--/{name}-->"
        for name in ("findings", "doubts", "details", "methods")
    }


def _abridged(page: RecordingPage) -> RecordingPage:
    frames, worms = page.figures["frames"], page.figures["worms"]
    kept = {"frames": frames[len(frames) // 2 :][:1], "worms": worms[:1]}
    return replace(page, figures=page.figures | kept)


def _summed_steps(pages: Sequence[RecordingPage]) -> list[dict[str, Any]]:
    """Add up the steps of the recordings that have worms; the others stopped at their own."""
    sums: dict[str, dict[str, Any]] = {}
    for step in (step for page in pages if page.tracks for step in page.steps):
        total = sums.setdefault(step["name"], {**step, "kept": 0, "lost": 0})
        total["kept"] += step["kept"]
        total["lost"] += step["lost"]
    return list(sums.values())
