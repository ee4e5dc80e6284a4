"""Joins the pages of a study into one HTML file that needs no network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

from undula.model.profiles import Profiles
from undula.report import overview
from undula.report.analyses import analysis_parts
from undula.report.key_features import feature_panels, key_feature_part
from undula.report.markup import document, encoded, quiet, script, tag
from undula.report.methods import Procedure, study_methods
from undula.report.page import Failure, RecordingPage, page_warnings
from undula.report.recording_section import recording_section
from undula.report.sections import Section

FULL_DETAIL_RECORDINGS = 100
"""A larger study keeps one sample frame and one worm's charts for each recording."""

MAX_RECORDING_BYTES = 40_000_000
"""Beyond this, some recordings lose their figures. Those with warnings get 50% more."""

_WITH_RECORDINGS = b"<main data-recordings>"


def render_report(
    pages: Iterable[RecordingPage],
    *,
    count: int | None = None,
    failures: Sequence[Failure] = (),
    profiles: Profiles | None = None,
    meanings: Mapping[str, str] | None = None,
    plain_names: Mapping[str, str] | None = None,
    control: str | None = None,
    key_features: Sequence[str] | None = None,
    conditions: Sequence[str] = (),
    title: str = "Undula report",
    notes: Sequence[str] = (),
    sections: Sequence[Section] = (),
    procedure: Procedure | None = None,
) -> bytes:
    """Return the report of a study as one HTML document in UTF-8.

    Parameters
    ----------
    pages
        From `build_page`, in the order in which to list them.
    count
        The number of pages. If it is given, only one is in memory at a time.
    failures
        The files that gave no page.
    profiles
        A row per replicate. Where its ``length_unit`` label differs between rows, it replaces
        the ``um`` or ``px`` in each unit, and the two are drawn apart.
    meanings, plain_names
        A short description of each feature, and what its axis calls it.
    control
        The strain or treatment to list first and draw as the reference.
    key_features
        The columns of `profiles` to draw. By default length, speed and the first few others.
    conditions
        Further labels, such as a time point, by which those are drawn apart.
    notes
        Sentences about the whole study, such as how its folder was read.
    sections
        The analyses of the study.
    procedure
        With it, the methods also say how the recordings were tracked and measured.
    """
    if count is None:
        pages = list(pages)
        count = len(pages)
    gallery = overview.WormGallery(control)
    pages, recordings = _recordings(pages, count, gallery)
    parts = analysis_parts(sections, has_recordings=bool(pages))
    features = None
    if profiles is not None and len(profiles.labels["recording"]):
        features = feature_panels(
            profiles,
            names=key_features,
            meanings=meanings or {},
            plain_names=plain_names,
            control=control,
            conditions=conditions,
            length_units={page.id: page.unit for page in pages},
            incomplete={page.id for page in pages if page.damage},
        )
    found = [
        gallery.markup(),
        (pages or failures) and overview.totals(pages, failures),
        parts["findings"],
        features and key_feature_part(features),
    ]
    trust = [parts["doubts"], (pages or failures) and overview.trust(pages, failures, notes)]
    paragraphs = study_methods(pages, procedure) if procedure else []
    methods = [
        quiet(
            "Ready to adapt for a paper. Add how the worms were grown and recorded. ",
            tag("button", "Copy", type="button", id="copy-methods"),
        ),
        tag("div.card.prose", [tag("p", text) for text in paragraphs], parts["methods"]),
    ]
    listed = overview.recording_table(pages) if pages else tag("p", "No recording was processed.")
    main = encoded(
        tag("noscript", tag("p.notice", "The images and charts need JavaScript. Tables do not.")),
        tag("section", tag("h2", "What was found"), found, id="found"),
        tag("section", tag("h2", "Can it be trusted?"), trust, id="trust"),
        parts["details"],
        tag("section", tag("h2", "Methods"), methods, id="methods"),
        (pages or not sections)
        and tag("section", tag("h2", "Each recording"), listed, id="recordings"),
    )
    return document(
        title,
        b"<nav></nav>",
        _WITH_RECORDINGS if pages else b"<main>",
        main,
        # The large parts come last, so that the rest works while they are loading.
        encoded(script("frames.js", "charts.js", "recordings.js", "report.js")),
        b"<script>",
        (files("plotly") / "package_data" / "plotly.min.js").read_bytes(),
        b"</script><script>startDrawing()</script>",
        *recordings,
        b"</main>",
    )


def _recordings(
    pages: Iterable[RecordingPage], count: int, gallery: overview.WormGallery
) -> tuple[list[RecordingPage], list[bytes]]:
    """Return the pages without their figures, and the section of each. Fill `gallery`."""
    bare, sections = [], []
    used_bytes = {"regular": 0, "warned": 0}
    for index, page in enumerate(pages):
        gallery.add(page, index)
        bare.append(replace(page, figures={}))
        # The budget grows with each recording, so those with figures are spread over the study.
        if used_bytes["regular"] <= MAX_RECORDING_BYTES * index / count:
            budget = "regular"
        elif page_warnings(page) and used_bytes["warned"] < MAX_RECORDING_BYTES / 2:
            budget = "warned"
        else:
            sections.append(encoded(recording_section(bare[-1], index)))
            continue
        shown = _abridged(page) if count > FULL_DETAIL_RECORDINGS else page
        sections.append(encoded(recording_section(shown, index)))
        used_bytes[budget] += len(sections[-1])
    return bare, sections


def _abridged(page: RecordingPage) -> RecordingPage:
    frames, worms = page.figures["frames"], page.figures["worms"]
    kept = {"frames": frames[len(frames) // 2 :][:1], "worms": worms[:1]}
    return replace(page, figures=page.figures | kept)


def with_analyses(html: bytes, sections: Sequence[Section]) -> bytes:
    """Return a report with these analyses in place of its own."""
    pieces, done = [], 0
    for name, part in analysis_parts(sections, has_recordings=_WITH_RECORDINGS in html).items():
        opening, closing = f"<!--{name}-->".encode(), f"<!--/{name}-->".encode()
        start, end = html.find(opening, done), html.find(closing, done)
        if 0 <= start < end:
            pieces += [html[done:start], encoded(part)]
            done = end + len(closing)
    return b"".join([*pieces, memoryview(html)[done:]])
