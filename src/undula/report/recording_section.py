"""The section of the report on one recording."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from undula.model.figures import Chart
from undula.model.profiles import GROUPING_LABELS
from undula.model.recording import ORIGINS
from undula.model.track import FLAG_MEANINGS, Flag
from undula.model.tracking import FOREGROUNDS
from undula.model.wording import counted
from undula.report.markup import chart_element, data, quiet, table, tag
from undula.report.overlay import flag_names
from undula.report.page import RecordingPage, page_warnings
from undula.report.quantities import duration, number, percent
from undula.report.recording_charts import paths_chart, speed_chart, worm_charts


def recording_section(page: RecordingPage, index: int) -> Markup:
    """Return a recording's section. A page without `figures` gets only its tables.

    It is wrapped in ``noscript``, which a browser with JavaScript holds as plain text, at almost
    no cost. The report's script turns it into elements when the reader opens the recording.
    """
    labels = [page.labels[name] for name in GROUPING_LABELS if page.labels.get(name)]
    summary = [*labels, counted(page.worms, "worm"), counted(page.frames, "frame")]
    body = tag(
        "div.card.recording",
        tag(
            "h3",
            tag("b", page.id),
            tag("span.quiet", " · ".join(summary)),
            [tag("span.tag.bad", check.title) for check in page_warnings(page)],
        ),
        page.damage and tag("p.alarm", page.damage),
        _notes(page),
        _figures(page),
        tag("div.pair", tag("div", _facts(page), _settings(page)), tag("div", _counts(page))),
    )
    return tag("noscript", body, id=f"recording-{index}")


def step_table(steps: Sequence[Mapping[str, Any]]) -> Markup:
    """Return what each step of tracking kept and lost."""
    rows = [
        [
            [step["name"], step["lost"] and tag("div.quiet", step["why_lost"])],
            number(step["kept"]),
            number(step["lost"]),
        ]
        for step in steps
    ]
    return table([":Step", "n:Kept", "n:Lost"], rows)


def _notes(page: RecordingPage) -> Any:
    if page.tracks:
        return [tag("p.notice", note) for note in page.notes]
    return tag(
        "div.alarm",
        tag("h3", "No worms were found"),
        page.empty_step_message and tag("p", tag("b", page.empty_step_message)),
        [tag("p", note) for note in page.notes],
    )


def _figures(page: RecordingPage) -> Iterator[Markup]:
    figures = page.figures
    if not figures:
        command = tag("code", "undula view")
        yield quiet("The report is too large to hold these figures. ", command, " shows them.")
        return
    if figures["frames"]:
        yield tag("h4", "Midlines on sample frames" if page.tracks else "Sample frames")
        yield tag("div", data_figure="frames")
        yield data({name: figures[name] for name in ("frames", "regions")})
    elif page.tracks:
        yield quiet("These tracks came without images, so they cannot be checked against frames.")
    yield from missed_worms(figures["missed"])
    if figures["paths"] or figures["speed"] or figures["worms"]:
        paths = figures["paths"] and [tag("h4", "Paths on the plate"), _chart(paths_chart(page))]
        yield tag("div.pair", paths and tag("div", paths), tag("div", _over_time(page)))


def _chart(chart: Chart) -> Markup:
    return tag("figure", chart_element(chart), quiet(chart["note"]))


def missed_worms(jpeg: str) -> Iterator[Markup]:
    """Yield the close-ups of possible worms without a track. `jpeg` is in base 64, or empty."""
    if jpeg:
        yield tag("h4", "Possible worms without a track")
        yield tag("img.missed", src=f"data:image/jpeg;base64,{jpeg}", alt="Close-ups")
        yield quiet("Each close-up is centred on a detection that no track covers.")


def _over_time(page: RecordingPage) -> Iterator[Markup]:
    if page.figures["speed"]:
        yield tag("h4", "Speed of all worms")
        yield _chart(speed_chart(page))
    if page.figures["worms"]:
        yield tag("div.toolbar.tracks", tag("h4", "One worm over time"))
    for worm in page.figures["worms"]:
        yield tag("div.track", map(_chart, worm_charts(page, worm)), data_track=worm["id"])
    if not page.position_known:
        yield quiet("There is no path or speed: the worm’s position on the plate is unknown.")
    elif page.duration_s is None:
        yield quiet("There is no speed: the frame rate is unknown. Give --fps.")
    elif not page.speed_column:
        yield quiet("There is no speed: no track was long enough to measure it.")
    if not page.midlines:
        yield quiet("There is no kymograph: no worm has a midline.")


def _fact_table(title: str, facts: Sequence[tuple[str, Any]]) -> list[Markup]:
    rows = [tag("tr", tag("th", name), tag("td", value)) for name, value in facts]
    return [tag("h4", title), tag("table.facts", rows)]


def _facts(page: RecordingPage) -> list[Markup]:
    def calibrated(name: str, unit: str) -> list[str] | None:
        value, origin = page.calibration[name], ORIGINS.get(page.calibration[f"{name}_origin"])
        return [number(value, unit, 5), " ", tag("span.quiet", origin)] if value else None

    frames = [
        number(page.frames),
        page.frame_size and " of {} × {} px".format(*page.frame_size),
        page.duration_s and f", over {duration(page.duration_s)}",
    ]
    no_scale = {"um": "the tracks came in micrometres", "px": "unknown, so lengths are in pixels"}
    facts = [
        ("Source", page.source),
        ("Frames", frames),
        ("Frame rate", calibrated("fps", "frames/s") or "unknown"),
        ("Scale", calibrated("um_per_px", "µm per pixel") or no_scale[page.unit]),
    ]
    if page.found_fraction is not None:
        facts.append(("Found", f"about {percent(page.found_fraction)} of the worms in view"))
    labels = [(name, value) for name, value in page.labels.items() if value]
    return _fact_table("The recording", facts + labels)


def _settings(page: RecordingPage) -> list[Markup]:
    scene = page.scene
    if not scene:
        return []
    shade = "darker" if scene["polarity"] == "dark" else "brighter"
    length, width = (number(scene[name], "px") for name in ("worm_length_px", "worm_width_px"))
    threshold, contrast, noise = (number(scene[key]) for key in ("threshold", "contrast", "noise"))
    camera, position = "moves" if scene["camera_moves"] else "is still", "known"
    if not page.position_known:
        camera, position = "follows the worm", "unknown, so only posture is measured"
    facts = [
        ("Worms are", [f"{shade} than the background ", tag("code", "--polarity")]),
        ("Typical worm", [f"{length} long, {width} wide ", tag("code", "--worm-length-px")]),
        ("Detected by", FOREGROUNDS[scene["foreground"]]),
        ("Threshold", [f"{threshold} of a worm's contrast ", tag("code", "--threshold")]),
        ("Contrast", f"{contrast}, against noise of {noise}"),
        ("Camera", camera),
        ("Position on the plate", position),
        ("Wells", [f"{sum(map(bool, page.wells)) or 'none'} ", tag("code", "--wells")]),
    ]
    advice = quiet("Each is inferred from the frames, unless the option beside it was given.")
    return [*_fact_table("Settings used by the tracker", facts), advice]


def _counts(page: RecordingPage) -> Iterator[Markup]:
    wells = [*page.wells, *page.absent_wells]
    if wells:
        yield tag("h4", "Wells")
        rows = [_well(page, well) for well in wells]
        yield tag("div.scroll", table(["whole:Well", "n:Tracks", "name:Plate map"], rows))
        yield quiet(
            "The wells are named after the sheet's plate map and rotation. Without those, A1 is "
            "the top left well in view. Check the names on the sample frames."
        )
    if page.steps:
        yield tag("h4", "Found and lost at each step")
        yield step_table(page.steps)
        yield quiet("Counts are objects, summed over frames.")
    if page.tracks:
        yield tag("h4", "Flagged worm-frames")
        yield from _flags(page)


def _well(page: RecordingPage, well: str) -> list[Any]:
    count = number(page.wells[well]) if well in page.wells else tag("span.tag.bad", "not in view")
    text = " · ".join(
        f"{name}: {value}"
        for name, value in page.well_labels.get(well, {}).items()
        if name != "well" and name not in page.labels
    )
    if well in page.well_labels:
        labels = text or tag("span.quiet", "as the whole plate")
    else:
        labels = well and tag("span.quiet", "no row")
    return [well or "outside every well", count, labels]


def _flags(page: RecordingPage) -> Iterator[Markup]:
    rows = [
        [
            [flag_names(Flag[name]), tag("div.quiet", FLAG_MEANINGS[Flag[name]])],
            number(count),
            number(count - fitted),
        ]
        for name, (count, fitted) in page.flags.items()
        if count
    ]
    if not rows:
        yield tag("p", f"None of {page.worm_frames:,}.")
        return
    yield table([":Flag", "n:Flagged", "n:No midline"], rows)
    touching, separated = page.flags["TOUCHING"]
    merged = touching - separated
    yield quiet(
        f"Out of {page.worm_frames:,}; one can carry several flags.",
        merged
        and f" Touching worms could not be separated in {counted(merged, 'worm-frame')} "
        f"({percent(merged / page.worm_frames)}).",
    )
