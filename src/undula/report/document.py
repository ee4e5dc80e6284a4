"""Joins the pages of a study into one HTML file that needs no network."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from undula.model.track import FLAG_MEANINGS, Flag
from undula.model.wording import counted
from undula.report.checks import doubts_about, findings
from undula.report.key_features import GROUPING_LABELS, feature_panels, pretty_unit
from undula.report.marks import COLOURS, flag_names
from undula.report.page import Failure, RecordingPage
from undula.report.sections import Section

if TYPE_CHECKING:
    import jinja2

    from undula.model.profiles import Profiles

_ASSETS = files("undula.report") / "assets"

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
    html = _template("report.html").render(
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
        colours=COLOURS,
        sections=sections,
        analyses=_analyses(sections),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )
    # A file name in another encoding holds lone surrogates, which could not be saved.
    return html.encode("utf-8", "replace").decode()


def with_sections(html: str | None, sections: Sequence[Section], *, title: str) -> str:
    """Return a report with these analyses in place of its own; with none, one of only them."""
    if html is None:
        return render_report([], title=title, sections=sections)
    for name, part in _analyses(sections).items():
        before, found, rest = html.partition(f"<!--{name}-->")
        if found:
            html = before + part + rest.partition(f"<!--/{name}-->")[2]
    return html


def _analyses(sections: Sequence[Section]) -> dict[str, str]:
    """Return the two parts of the page that show analyses, each between its own marks."""
    scripts = {block.get("script", "chart") for each in sections for block in each.blocks}
    known = {path.name.removesuffix(".js") for path in (_ASSETS / "widgets").iterdir()}
    macros = _template("sections.html").make_module(
        {"sections": sections, "scripts": sorted(scripts & known)}
    )
    return {
        name: f"<!--{name}-->{getattr(macros, name)()}<!--/{name}-->"
        for name in ("findings", "details")
    }


def _template(name: str) -> jinja2.Template:
    import jinja2  # Workers that only build pages never need it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("undula.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        number=_number, percent=_percent, duration=_duration, unit=pretty_unit, counted=counted
    )
    environment.globals["asset"] = lambda name: (_ASSETS / name).read_text("utf-8")
    return environment.get_template(name)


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


def _number(value: float | None, unit: str = "", digits: int = 3) -> str:
    """Return a count in full or a measurement to `digits` figures; a dash if it is unknown."""
    if value is None:
        return "–"
    if 0 < abs(value) < 1e-4:
        return f"{value:.1e} {pretty_unit(unit)}".strip()
    decimals = 0
    if isinstance(value, float) and value:
        decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    if decimals:
        text = text.rstrip("0").rstrip(".")
    return f"{text} {pretty_unit(unit)}".strip()


def _percent(share: float | None) -> str:
    if share is None:
        return "–"
    # Rounding must not turn "nearly all" into "all", or "a few" into "none".
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def _duration(seconds: float | None) -> str:
    if seconds is None or seconds < 120:
        return _number(seconds, "s")
    return _number(seconds / 60, "min") if seconds < 7200 else _number(seconds / 3600, "h")
