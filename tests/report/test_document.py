"""The report as text, and as a browser draws it."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from undula.model.profiles import Profiles
from undula.model.recording import Recording
from undula.model.track import Flag
from undula.model.tracking import Region, StepCount, Tracking
from undula.report import Failure, build_page, document, render_report
from undula.report.charts import charts_in_report

MARKUP = '</script><b>&amp; %{x} <a href="x">"é"'


def words(report):
    """Return the text that a reader sees without running any script."""
    body = re.sub(r"<(script|style)\b.*?</\1>", "", report.decode(), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.fixture(scope="module")
def study(plates):
    """A report with one recording of every awkward kind."""
    usual = plates.tracking()
    plates.lose(usual.tracks[1], slice(30, 60), Flag.TOUCHING)
    well = Region(MARKUP, np.array([[5, 5], [400, 5], [400, 300]], float))
    imported = replace(plates.track(0, 2000), unit="um", space="plate")
    centroids = plates.tracking()
    for track in centroids.tracks:
        plates.lose(track, slice(None), Flag.TOO_SMALL)
    empty = replace(
        plates.tracking(worms=0),
        scene=None,
        steps=[
            StepCount("noticed", 90, 0, ""),
            StepCount("shaped like a worm", 0, 90, "they were round"),
        ],
        notes=["Try --polarity."],
    )
    pages = [
        plates.page(
            replace(usual, wells=[well], notes=[MARKUP]),
            id=MARKUP,
            um_per_px=10,
            labels={"strain": "<i>unc</i>", MARKUP: MARKUP},
            stimuli=((1, 2),),
        ),
        plates.page(plates.tracking(fps=None), id="untimed"),
        plates.page(plates.tracking(frames=1, fps=None), id="still", series=[]),
        plates.page(Tracking(tracks=[imported], time_s=imported.time_s), id="imported"),
        plates.page(centroids, id="centroids"),
        plates.page(empty, id="empty"),
    ]
    labels = pd.DataFrame({"recording": [MARKUP, "untimed"], "strain": ["<i>unc</i>", "N2"]})
    return render_report(
        pages,
        failures=[Failure(f"{MARKUP}.avi", "The file is empty.")],
        profiles=Profiles(labels, pd.DataFrame({"length": [600.0, 60.0]}), {"length": "um"}),
        meanings={"length": MARKUP},
        control="N2",
        title=MARKUP,
    )


@pytest.fixture
def opened(study, tab, tmp_path):
    (tmp_path / "report.html").write_bytes(study)
    tab.goto((tmp_path / "report.html").as_uri())
    return tab


def test_failures_and_empty_results_come_first(study):
    top = words(study).split("Can it be trusted?")[0]
    assert "The file is empty." in top
    assert "No worms were found in 1 recording empty" in top
    assert "shaped like a worm" in top
    assert "Try --polarity." in top


def test_the_report_explains_its_numbers(study):
    text = words(study)
    for phrase in [
        "4 s 3 – 3 90% 600 µm 110 µm/s",
        "10 µm per pixel from the study sheet",
        "unknown, so lengths are in pixels",
        "Touching worms could not be separated in 30 worm-frames (10%)",
        "the worm covers too few pixels for a midline",
        "60 px long, 5 px wide",
        "No frame rate untimed Speed and other timed features are empty. Give --fps",
        "Few midlines centroids",
        "Mixed units",
        "with worms Step Kept Lost noticed they were too faint 903 28",
    ]:
        assert phrase in text


def test_users_text_stays_text(study):
    assert f"{MARKUP}.avi" in words(study)
    assert MARKUP.encode() not in study
    chart = next(iter(charts_in_report(study).values()))
    assert html.unescape(chart["traces"][0]["text"][0]) == MARKUP


def test_a_file_name_in_another_encoding_can_be_saved(plates):
    assert b"caf?.mp4" in render_report([plates.page(id="caf\udce9")])


def test_one_replicate_gets_numbers_in_place_of_plots(plates):
    values = pd.DataFrame({"bend": [0.012345], "share": [0.5], "speed": [np.nan]})
    profiles = Profiles(pd.DataFrame({"recording": ["plate"]}), values, {"bend": "1/um"})
    text = words(render_report([plates.page()], profiles=profiles, meanings={"bend": "How bent."}))
    assert "bend 0.0123 1/px How bent. share 0.5 No replicate has a value for: speed." in text


def test_a_study_of_failures_alone():
    text = words(render_report([], failures=[Failure("a.mp4", "It is cut short.")]))
    assert "a.mp4 It is cut short." in text
    assert "No recording was processed." in text


def test_a_large_study_keeps_less_of_each_recording(plates):
    page = plates.page()
    nothing, few, many = (render_report([page] * count) for count in (0, 10, 200))
    assert many.count(b"plotly.js v") == nothing.count(b"plotly.js v")
    assert (len(many) - len(nothing)) / 200 < 0.5 * (len(few) - len(nothing)) / 10


def test_a_very_large_study_keeps_figures_for_a_spread_of_recordings_and_those_with_warnings(
    plates, monkeypatch
):
    page = plates.page()
    size = len(render_report([page] * 2)) - len(render_report([page]))
    monkeypatch.setattr(document, "MAX_RECORDING_BYTES", 4.5 * size)
    pages = [replace(page, midlines=0 if place == 7 else page.midlines) for place in range(20)]
    sections = render_report(iter(pages), count=20).split(b'<noscript id="recording-')[1:]
    assert [place for place, own in enumerate(sections) if b"jpeg" in own] == [0, 5, 7, 9, 14, 18]
    assert "undula view shows them. The recording Source plate.mp4" in words(sections[1])


def test_recordings_can_be_searched_sorted_and_stepped_through(plates, tab, tmp_path):
    page = plates.page(plates.tracking(frames=1), series=[])
    pages = [
        replace(page, id=f"r{at}", labels={"strain": f"s{at % 50}"}, duration_s=10.0 * at)
        for at in range(1, 151)
    ]
    labels = pd.DataFrame([{"recording": each.id} | each.labels for each in pages])
    profiles = Profiles(labels, pd.DataFrame({"length": np.arange(1.0, 151) % 50}), {})
    (path := tmp_path / "report.html").write_bytes(
        render_report(pages, profiles=profiles, control="s20")
    )
    tab.goto(path.as_uri())
    extremes = [f"s{at}" for at in (20, *range(49, 37, -1), *range(11, -1, -1))]
    expect(tab.locator(".features .ytick")).to_have_text(extremes)
    tab.goto(f"{path.as_uri()}#recording-139")
    names, shown = tab.locator("#overview td.name"), tab.locator(".recording h3 b")
    expect(shown).to_have_text("r140")
    assert names.count() == 100
    tab.get_by_role("searchbox").fill("S11")
    tab.get_by_role("button", name="Duration").dblclick()
    assert names.all_text_contents() == ["r111", "r61", "r11"]
    tab.get_by_role("link", name="r61").click()
    expect(shown).to_have_text("r61")
    tab.get_by_role("button", name="Next").click()
    expect(shown).to_have_text("r11")
    assert tab.url.endswith("#recording-10")


def test_each_recording_draws_what_it_has_with_units_while_it_is_shown(opened):
    found = []
    for link in opened.locator("#overview td.name a").all():
        link.dispatch_event("click")
        recording = opened.locator(".recording")
        expect(recording.locator("h3 b")).to_have_text(link.text_content())
        for button in recording.locator("button[aria-pressed]").all():
            button.dispatch_event("click")
        parts = {
            "axes": ".xtitle, .ytitle",
            "pictures": "svg[role=img]",
            "midlines": ".view .midline",
            "labels": ".view text",
        }
        found.append(
            {key: recording.locator(own).all_text_contents() for key, own in parts.items()}
        )
    expect(opened.locator(".recording .main-svg")).to_have_count(0)

    usual, untimed, still, imported, centroids, empty = found
    assert {"x (µm)", "y (µm)", "Time (s)", "Speed (µm/s)"} < set(usual["axes"])
    assert (len(usual["pictures"]), len(usual["midlines"])) == (4, 3)
    assert MARKUP in usual["labels"]
    assert {"x (px)", "Frame"} < set(untimed["axes"])
    assert "Time (s)" not in untimed["axes"]
    assert (still["axes"], len(still["midlines"])) == ([], 3)
    assert (imported["pictures"], len(imported["axes"])) == ([], 6)
    assert (centroids["midlines"], centroids["axes"]) == ([], ["x (px)", "y (px)"])
    assert len(empty["pictures"]) == 1


def test_users_text_stays_text_in_figures(opened):
    opened.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(opened.locator(".features .ytick")).to_have_text(["N2", "<i>unc</i>"] * 2)
    expect(opened.locator(".features .xtitle")).to_have_text(
        [re.compile(r"\(µm\)"), re.compile(r"\(px\)")]
    )
    point = "[{curveNumber: 0, pointNumber: 0}]"
    opened.locator(".features [data-widget]").first.evaluate(
        f"chart => Plotly.Fx.hover(chart, {point})"
    )
    expect(opened.locator(".hovertext")).to_have_text("600" + MARKUP)


def test_a_drawn_scale_says_so(plates):
    page = plates.page(um_per_px=10)
    page = replace(page, calibration=page.calibration | {"um_per_px_origin": "drawn"})
    assert "10 µm per pixel drawn in the viewer" in words(render_report([page]))


def test_a_followed_worm_has_no_path_speed_or_region(plates):
    tracking = plates.tracking()
    tracking = replace(tracking, scene=replace(tracking.scene, position_known=False))
    region = Region("test", np.array([[5, 5], [400, 5], [400, 300]], float))
    page = build_page(Recording(id="a", source="a"), tracking, regions=[region])
    assert not any(page.figures[name] for name in ("paths", "speed", "regions"))
    assert page.figures["worms"][0]["kymograph"]
    text = words(render_report([page]))
    assert "Position on the plate unknown" in text
    assert "Posture only" in text


def test_the_first_screen_shows_worms_of_each_group_at_one_scale(plates, tab, tmp_path):
    scales = {MARKUP: 5, "N2": 10}
    pages = [
        plates.page(id=f"plate{index}", um_per_px=scale, labels={"strain": strain})
        for index, (strain, scale) in enumerate([*scales.items()] * 2)
    ]
    (tmp_path / "report.html").write_bytes(render_report(pages, control="N2"))
    tab.goto((tmp_path / "report.html").as_uri())
    worms = tab.locator("#gallery a")
    expect(worms).to_have_text(["N2"] * 3 + [MARKUP] * 3)
    expect(worms.last.locator(".midline")).to_be_in_viewport()
    widths = [worm.bounding_box()["width"] for worm in (worms.first, worms.last)]
    assert widths[0] == pytest.approx(2 * widths[1], rel=0.05)
