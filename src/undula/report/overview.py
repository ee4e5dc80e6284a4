"""The report's summary of all recordings: totals, quality checks and a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from undula.model.profiles import GROUPING_LABELS
from undula.model.track import FLAG_MEANINGS, Flag
from undula.model.wording import counted
from undula.report.markup import data, quiet, table, tag, with_code
from undula.report.page import CHECKS, Failure, RecordingPage, page_warnings
from undula.report.quantities import duration, number, percent
from undula.report.recording_section import step_table

Pages = Sequence[RecordingPage]

_MAX_LINKS = 6
_MAX_WORMS = 9


class WormGallery:
    """Collects close-ups of tracked worms from the first recording of each group."""

    def __init__(self, control: str | None) -> None:
        self._control = control
        self._groups: dict[str, list[dict[str, Any]]] = {}

    def add(self, page: RecordingPage, index: int) -> None:
        """Keep the worms of a page's middle frame, if its group has none yet."""
        labels = [page.labels[name] for name in GROUPING_LABELS if page.labels.get(name)]
        # The wells of one plate can hold different groups, so the plate's name stands for them.
        name = page.id if page.well_labels or not labels else " · ".join(labels)
        is_control = self._control in labels
        frames = page.figures["frames"]
        if name in self._groups or not frames:
            return
        if len(self._groups) >= _MAX_WORMS and not is_control:
            return
        scale = page.calibration["um_per_px"]
        worms = [
            each | {"name": name, "index": index, "side_um": scale and scale * each["box"][2]}
            for each in frames[len(frames) // 2]["close_ups"]
            if each["worm"]["kind"] == "midline"
        ]
        if worms:
            own = {name: worms}
            self._groups = own | self._groups if is_control else self._groups | own

    def markup(self) -> Iterator[Markup]:
        """Yield a row of close-ups, which ``frames.js`` draws."""
        groups = list(self._groups.values())[:_MAX_WORMS]
        if not groups:
            return
        worms = [worm for group in groups for worm in group[: _MAX_WORMS // len(groups)]]
        has_scale = all(worm["side_um"] for worm in worms)
        yield tag("div.gallery", id="gallery")
        yield data(
            worms if has_scale else [worm | {"side_um": 1} for worm in worms], id="gallery-data"
        )
        yield quiet(
            "Some of the tracked worms",
            has_scale and len(groups) > 1 and ", all at one scale",
            ". The line is the midline and the dot is the head. Click one to open its recording.",
        )


def totals(pages: Pages, failures: Sequence[Failure]) -> Iterator[Markup]:
    """Yield four totals for the study, then the files that failed or have no worms."""
    worms, rows = sum(page.worms for page in pages), sum(page.worm_frames for page in pages)
    fraction = sum(page.midlines for page in pages) / rows if rows else None
    warned = len(failures) + sum(bool(page.notes or page_warnings(page)) for page in pages)
    warning = tag("a", "failed or with a warning", href="#trust")
    yield tag(
        "div.totals",
        tag("p", tag("b", number(len(pages))), " recording", len(pages) != 1 and "s"),
        tag("p", tag("b", number(worms)), " worm", worms != 1 and "s", " tracked at once"),
        tag("p", tag("b", percent(fraction)), " of worm-frames have a midline"),
        tag("p.bad" if warned else "p", tag("b", number(warned)), " ", warning),
    )
    if failures:
        title = f"{counted(len(failures), 'file')} could not be processed"
        yield _alarm("failures", title, [(file.source, file.cause) for file in failures])
    cut = [(_link(page, index), page.damage) for index, page in enumerate(pages) if page.damage]
    if cut:
        yield _alarm(
            "incomplete", f"{counted(len(cut), 'recording')} could be read only in part", cut
        )
    empty = [
        (_link(page, index), " ".join([page.empty_step_message, *page.notes]))
        for index, page in enumerate(pages)
        if not page.tracks
    ]
    if empty:
        yield _alarm("empty", f"No worms were found in {counted(len(empty), 'recording')}", empty)


def _alarm(id: str, title: str, entries: Sequence[tuple[Any, Any]]) -> Markup:
    return tag("div.alarm", tag("h3", title), _definitions(entries), id=id)


def _definitions(entries: Sequence[tuple[Any, Any]]) -> Markup:
    return tag("dl.scroll", [(tag("dt", term), tag("dd", text)) for term, text in entries])


def _link(page: RecordingPage, index: int) -> Markup:
    return tag("a", page.id, href=f"#recording-{index}")


def _bar(fraction: float | None, classes: str = "") -> list[str]:
    filled = tag("i", style=f"width:{fraction or 0:.1%}")
    return [percent(fraction), " ", tag(f"span.bar{classes}", filled)]


def trust(pages: Pages, failures: Sequence[Failure], notes: Sequence[str]) -> Markup:
    """Return the quality checks, beside a table of why midlines are missing."""
    problems = list(_problems(pages, failures))
    study_notes = (tag("span.tag", "The study"), [tag("div", with_code(note)) for note in notes])
    checks = tag(
        "div.card",
        tag("h4", "Checks"),
        _definitions([*problems, study_notes] if notes else problems),
        not problems
        and tag(
            "p",
            "Every recording has worms, a known scale, few missed worms or broken tracks, and "
            "midlines on most worm-frames. Whether groups can be compared is checked by each "
            "analysis.",
        ),
        quiet(
            "The count of missed worms is an estimate, and no check can detect debris that was "
            "tracked as a worm. Look at the frames of ",
            tag("a", "a few recordings", href="#recordings"),
            ".",
        ),
    )
    has_worms = any(page.worm_frames for page in pages)
    return tag("div.pair", checks, has_worms and tag("div.card", _midline_counts(pages)))


def _problems(pages: Pages, failures: Sequence[Failure]) -> Iterator[tuple[Any, str]]:
    def links(indices: list[int]) -> Any:
        if len(indices) == len(pages) > 1:
            return " every recording"
        named = Markup(", ").join(_link(pages[index], index) for index in indices[:_MAX_LINKS])
        more = len(indices) - _MAX_LINKS
        return " ", named, more > 0 and f" and {more:,} more"

    if failures:
        files = tag("a", counted(len(failures), "file"), href="#failures")
        advice = "Nothing in this report comes from a file that failed."
        yield (tag("span.tag.bad", "Failed"), " ", files), advice
    for check in CHECKS:
        indices = [index for index, page in enumerate(pages) if check.applies(page)]
        if indices:
            title = tag("span.tag.bad" if check.is_warning else "span.tag", check.title)
            yield (title, links(indices)), check.advice
    if len({page.unit for page in pages if page.tracks}) > 1:
        advice = (
            "Some recordings are in micrometres and some in pixels. They are drawn on separate "
            "axes and cannot be compared."
        )
        yield tag("span.tag.bad", "Mixed units"), advice
    indices = [index for index, page in enumerate(pages) if page.notes and page.tracks]
    if indices:
        yield (tag("span.tag", "Notes"), links(indices)), "Read them at the top of each recording."


def _midline_counts(pages: Pages) -> Iterator[Markup]:
    total = sum(page.worm_frames for page in pages)
    midlines, lost = sum(page.midlines for page in pages), Counter[str]()
    for page in pages:
        lost.update(page.outcomes)
    rows = [["Has a midline", number(midlines), _bar(midlines / total)]]
    for name, count in (+lost).most_common():
        why = FLAG_MEANINGS[Flag[name]] if name else "the tracks give no reason"
        rows.append([f"None: {why}", number(count), _bar(count / total, ".lost")])
    yield tag("h4", f"Midlines in {counted(total, 'worm-frame')}")
    yield table([":", "n:", "n:"], rows)
    yield quiet(
        "An uncertain midline is left out. The worm keeps its position, and features "
        "of posture skip that frame."
    )
    if len(pages) > 1 and (steps := _summed_steps(pages)):
        yield tag("h4", "Found and lost at each step, over recordings with worms")
        yield step_table(steps)


def _summed_steps(pages: Pages) -> list[dict[str, Any]]:
    """Add up the steps of the recordings that have worms; the others ended at an earlier step."""
    sums: dict[str, dict[str, Any]] = {}
    for step in (step for page in pages if page.tracks for step in page.steps):
        total = sums.setdefault(step["name"], {**step, "kept": 0, "lost": 0})
        total["kept"] += step["kept"]
        total["lost"] += step["lost"]
    return list(sums.values())


def recording_table(pages: Pages) -> Iterator[Markup]:
    """Yield a row for each recording, which the page's script can search and sort."""
    labels = [name for name in GROUPING_LABELS if any(page.labels.get(name) for page in pages)]
    numbers = ("Duration", "Worms", "Found", "Tracks", "With midline", "Length", "Speed")
    columns = ["name:Recording", *(f":{name.capitalize()}" for name in labels)]
    columns += [*(f"n:{name}" for name in numbers), ":Warnings"]
    rows = [
        [_link(page, index), *(page.labels.get(name) for name in labels), *_row_cells(page)]
        for index, page in enumerate(pages)
    ]
    yield tag("div.scroll.card", table(columns, rows, classes="listing"), id="overview")
    yield quiet(
        tag("i", "Worms"),
        " is the median number tracked at once, and ",
        tag("i", "Found"),
        " the estimated percentage of the worms in view that have a track. One worm can give "
        "several tracks. A worm-frame is one worm in one frame. Length and speed are medians over "
        "worm-frames; speed ignores direction.",
    )


def _row_cells(page: RecordingPage) -> list[Any]:
    length = duration(page.duration_s) if page.duration_s else counted(page.frames, "frame")
    warnings = [tag("span.tag.bad", check.title) for check in page_warnings(page)]
    if page.notes:
        notes = counted(len(page.notes), "note")
        warnings.append(tag("span.tag", notes, title=" ".join(page.notes)))
    return [
        tag("data", length, value=page.duration_s or 0),  # to sort minutes among seconds
        number(page.worms),
        percent(page.found_fraction),
        number(page.tracks),
        _bar(page.midline_fraction),
        number(page.length, page.unit),
        number(page.speed, f"{page.unit}/s"),
        tag("data", warnings or tag("span.quiet", "none"), value=-len(warnings)),
    ]
