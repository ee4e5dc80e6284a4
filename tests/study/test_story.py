"""A study with every analysis and awkward labels: its report, and its results in a notebook."""

import html
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import imagesize
import numpy as np
import pytest
from playwright.sync_api import expect

import undula
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.csv_files import write_cells
from undula.model.figures import group_colours, shortened
from undula.model.tracking import Tracking
from undula.report.charts import charts_in_report
from undula.simulate import Rig, simulate

MARKUP = '=</script><img src=x onerror="alert(1)"> &amp; %{x}'
STRAINS = {"NA": 1.0, MARKUP: 0.7, "0.10": 1.3}

CUT_OFF = """() => {
  const page = document.body.getBoundingClientRect();
  const isOutside = (part, whole) => part.width && (part.left < whole.left - 2 || part.right > whole.right + 2);
  const beyondPage = [...document.querySelectorAll("td, th, figure, .main-svg")]
    .filter((part) => isOutside(part.getBoundingClientRect(), page));
  const beyondChart = [...document.querySelectorAll(".main-svg text")]
    .filter((text) => isOutside(text.getBoundingClientRect(), text.closest("svg").getBoundingClientRect()));
  const scrolled = [...document.querySelectorAll("main :is(div, ul, dl, figure)")]
    .filter((part) => getComputedStyle(part).overflow === "auto" && part.scrollHeight > part.clientHeight + 2);
  const found = [...beyondPage, ...beyondChart, ...scrolled];
  return page.width > 186 / 25.4 * 96 ? ["the page"] : found.map((part) => part.textContent.slice(0, 60));
}"""  # noqa: E501
"""Lists what a print on A4 would lose."""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("story"), [["file", "strain", "day", "um_per_px"]]
    for seed, strain in enumerate([*STRAINS] * 6):
        truth = simulate(rig=Rig(fps=10, um_per_px=14), worms=1, duration_s=12, seed=seed).truth
        scale = np.float32(STRAINS[strain])
        tracks = [replace(each, midline=each.midline * scale) for each in truth.tracks]
        write_tracks(folder / f"{seed}.h5", replace(truth, tracks=tracks))
        rows.append([f"{seed}.h5", strain, f"0{seed % 2}", "14"])
    write_cells(folder / "sheet.csv", rows)
    out, given = folder / "out", {"by": "strain", "jobs": 1}
    results = undula.run(
        sheet=folder / "sheet.csv", output=out, control="NA", fps=10, jobs=1,
        feature_set="tierpsy_16",
    )  # fmt: skip
    return {
        "results": results,
        "compare": undula.compare(out, control="NA", **given),
        "classify": undula.classify(out, **given),
        "stimulus": undula.stimulus(out, stimuli="5-7", shuffles=199, jobs=1),
        "motifs": undula.find_motifs(out, **given),
    }


@pytest.fixture
def results(found):
    return found["results"]


def test_the_whole_report_works_offline(results, tab):
    requests, complaints = [], []
    tab.context.set_offline(True)
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    tab.goto(results.report_path.as_uri())
    order = tab.locator("main > section").evaluate_all("all => all.map(each => each.id)")
    analyses = ["compare", "classify", "stimulus", "network", "motifs"]
    assert order == ["found", "trust", *analyses, "methods", "recordings"]

    # No analysis is taller than the screen until it is asked for.
    assert all(tab.locator(f"#{name}").bounding_box()["height"] < 768 for name in analyses)
    tab.locator("#motifs .unfold").click()
    assert tab.locator("#motifs").bounding_box()["height"] > 1500

    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(tab.locator("[data-widget]:empty:visible")).to_have_count(0)
    boxed = tab.locator("#found figcaption > :first-child, #compare figcaption > b")
    assert len(titles := boxed.all_text_contents()) == len(set(titles)) > 16
    unnamed = tab.evaluate(
        """[...document.querySelectorAll(".js-plotly-plot")].flatMap((chart) =>
          [chart._fullLayout.xaxis, chart._fullLayout.yaxis]
            .filter((axis) => axis?.visible && axis.type !== "category" && !axis.ticktext)
            .filter((axis) => axis.showticklabels && !chart.layout[axis._name].title?.text)
            .map(() => chart.dataset.title))"""
    )
    assert unnamed == []

    assert tab.evaluate(CUT_OFF) == []

    assert MARKUP in tab.locator("#compare td").all_text_contents()
    assert MARKUP in tab.locator("#classify .ytick").all_text_contents()
    assert tab.locator("img[src=x]").count() == 0

    tab.evaluate("dispatchEvent(new Event('afterprint'))")
    # Each figure has its own buttons, and a file name that no other has.
    assert tab.locator(":is(.blocks, .features) > figure:not(:has(.save))").count() == 0
    saved = {}
    length = "90th percentile of the length of the midline"
    for title, format in (length, "SVG"), ("Network", "SVG"), ("Confusion matrix", "PNG"):
        figure = tab.locator("figure", has=tab.locator(f'[data-title="{title}"]'))
        with tab.expect_download() as saving:
            figure.get_by_role("button", name=format).dispatch_event("click")
        saved[saving.value.suggested_filename] = saving.value.path()
    length_file = f"{length.replace(' ', '_')}.svg"
    assert list(saved) == [length_file, "Network.svg", "Confusion_matrix.png"]
    svg = ElementTree.parse(saved[length_file]).getroot()
    text = " ".join(svg.itertext())
    assert svg.get("width") == "89mm" and "(µm)" in text and "A star marks" in text
    # With a name as long as this study's, a heat map takes two columns.
    assert imagesize.get(str(saved["Confusion_matrix.png"]))[0] == round(183 / 25.4 * 600)
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [tab.url]
    assert complaints == []


def test_a_narrow_figure_has_whole_buttons_that_save_it(results, any_tab):
    any_tab.goto(results.report_path.as_uri())
    figure = any_tab.locator("#found .blocks figure").first
    figure.evaluate("figure => { figure.style.width = '200px' }")
    figure.scroll_into_view_if_needed()
    for format in ("SVG", "PNG"):
        button = figure.get_by_role("button", name=format)
        assert button.bounding_box()["height"] < 25
        with any_tab.expect_download() as saving:
            button.click()
        assert saving.value.suggested_filename.endswith(format.lower())


def test_on_a_phone_heat_maps_scroll_and_the_page_does_not(results, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(results.report_path.as_uri())
    widths = tab.locator(".cells").evaluate_all("all => all.map(each => each.clientWidth)")
    assert len(widths) >= 5 and min(widths) >= 560
    assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_a_group_has_one_colour_in_every_figure(results):
    charts = charts_in_report(results.report_path.read_bytes())
    colours = group_colours(STRAINS)
    drawn = []
    for title, chart in charts.items():
        rows = chart["layout"].get("yaxis", {}).get("ticktext")
        for trace in chart["traces"]:
            name = rows[trace["y"][0]] if trace.get("type") == "box" else trace.get("name", "")
            name = re.sub(r" \*$| \(n = .*", "", html.unescape(name))
            for group in (each for each in STRAINS if name in (each, shortened(each))):
                colour = trace.get("line", {}).get("color") or trace["marker"]["color"]
                assert colour == colours[group], title
                drawn.append(title)
    length = "90th percentile of the length of the midline"
    expected = {length, f"{length} by strain", "Principal components", "Eigenworm 1"}
    assert expected < set(drawn)
    notebook = results.plot("length_90th")
    assert {trace.line.color for trace in notebook.data[:3]} == {*colours.values()}


def test_every_kind_of_figure_is_saved_by_its_title(results, tmp_path):
    charts = charts_in_report(results.report_path.read_bytes())
    assert undula.figure_titles(results) == list(charts)
    kinds = {
        frozenset(key for trace in chart["traces"] for key in trace): title
        for title, chart in charts.items()
    }
    assert len(kinds) > 12
    for title in kinds.values():
        undula.plot(results, tmp_path / "a.svg", figure=title)
        text = "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
        axes = (spec for key, spec in charts[title]["layout"].items() if "axis" in key)
        named = [spec["title"]["text"].replace("<br>", "") for spec in axes if "title" in spec]
        for wanted in (charts[title]["title"], *map(html.unescape, named)):
            assert "".join(wanted.split()) in "".join(text.split())


def test_there_is_one_methods_text_with_each_citation_listed_once(results):
    page = results.report_path.read_text("utf-8")
    (methods,) = re.findall(r'<section id="methods">(.*?)</section>', page, re.S)
    text, references = methods.split("References")
    starts = [f"Undula {undula.__version__}", "16 features", "was compared", "was predicted"]
    assert [*map(text.index, starts)] == sorted(map(text.index, starts))
    assert "10 frames/s" in text and "14 µm per pixel" in text
    cited = set(re.findall(r"(\w+) (?:et al\.|and \w+) \(?\d{4}", text))
    assert sorted(cited) == re.findall(r"<li>(\w+)", references)


def test_every_table_is_read_with_its_labels_as_text(results):
    tables = {name: results.table(name) for name in results.tables}
    assert {"motifs", "comparisons", "predictions", "status", "group_distances"} < {*tables}
    for name, table in tables.items():
        for column in {"strain", "group", "truth", "predicted", "group_a", "nearest"} & {*table}:
            assert {*table[column]} <= {*STRAINS, "all"}, name
        assert "day" not in table or {*table["day"]} <= {"00", "01"}, name
    assert {*tables["group_distances"]} == {"group", *STRAINS}
    assert results.comparisons["q"].dtype == float and results.predictions["testable"].dtype == bool
    assert {*results.status["status"]} == {"done"} and len(results.motifs) == 18
    with pytest.raises(undula.InputError, match="Run `undula embed`"):
        _ = results.embeddings


def test_results_of_a_study_that_has_changed_are_not_passed_off(results, tmp_path, caplog):
    copy = undula.load(shutil.copytree(results.path, tmp_path / "out"))
    with (copy.path / "tables/features.csv").open("ab") as table:
        table.write(b"\n")
    _ = copy.comparisons
    assert "changed since `undula compare`" in caplog.text
    with pytest.raises(undula.UndulaError, match="Run it again"):
        copy.analysis("compare")


def showable(found):
    results = found["results"]
    own = [results, results.profiles, results.tracking("0"), results.series("0")[0]]
    stored = map(results.analysis, ["compare", "classify", "stimulus", "network", "motifs"])
    made = map(found.get, ["compare", "classify", "stimulus", "motifs"])
    return [*own, *stored, *made, results.tracking("0").tracks[0], found["motifs"].network]


def test_everything_displays_briefly_converts_and_plots(found):
    for each in showable(found):
        shown = each._repr_html_()
        assert len(repr(each)) < 2500 and "array(" not in repr(each)
        assert len(shown) < 10_000 and "<img" not in shown and "</script" not in shown
        assert len(each.to_frame()) and each.to_xarray().sizes
        for title in getattr(each, "figures", [None]):
            figure = each.plot(*filter(None, [title]))
            assert figure.data and "<img" not in repr(figure.to_dict())
    assert "&lt;img" in found["results"]._repr_html_()


def test_conversions_keep_the_numbers_and_units(results):
    tracking = results.tracking("0", on_plate=True)
    (track,), dataset = tracking.tracks, tracking.to_xarray()
    np.testing.assert_array_equal(dataset.midline.sel(point=0, space="y"), track.midline[:, 0, 1])
    np.testing.assert_array_equal(tracking.to_frame()["tail_x_um"], track.midline[:, -1, 0])
    assert dataset.midline.units == "um"
    assert results.series("0")[0].to_xarray().speed.units == "um/s"
    lengths = results.to_xarray().sel(measurement="length_90th")
    means = results.features.groupby("strain")["length_90th"].mean()
    assert lengths.groupby("strain").mean().sel(strain="NA") == pytest.approx(means["NA"])
    q = results.analysis("compare").to_xarray().q.sel(group="0.10", feature="length_90th")
    assert q == results.comparisons.set_index(["group", "feature"]).q["0.10", "length_90th"]


def test_plots_have_units_and_keep_pixels_apart(results):
    tracking = results.tracking("0", on_plate=True)
    assert tracking.plot("midlines").layout.xaxis.title.text == "x (µm)"
    assert tracking.plot("kymograph").layout.xaxis.title.text == "Time (s)"
    layout = results.series("0")[0].plot("speed", "length").layout
    assert (layout.yaxis.title.text, layout.yaxis2.title.text) == ("speed (µm/s)", "length (µm)")
    profiles = results.profiles
    mixed = replace(profiles, labels=profiles.labels.assign(length_unit=["um", "px"] * 9))
    layout = mixed.plot("length_90th").layout
    titles = {layout.xaxis.title.text, layout.xaxis2.title.text}
    assert titles == {"Length 90th (µm)", "Length 90th (px)"}
    with pytest.raises(undula.UndulaError, match="nearest are 'length_90th'"):
        results.plot("lenght_90th")


def test_no_tracks_still_display_convert_and_plot():
    empty = Tracking(tracks=[], time_s=np.arange(5.0), notes=["<b>None</b>"])
    assert "&lt;b&gt;" in empty._repr_html_()
    assert empty.to_frame().empty and empty.to_xarray().sizes["row"] == 0
    assert empty.plot().data and empty.plot("midlines").data


def test_without_xarray_the_message_says_how_to_get_it(results, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(undula.UndulaError, match="pip install xarray"):
        results.to_xarray()


def test_the_example_of_the_report_page_runs(results, tmp_path, monkeypatch):
    shutil.copytree(results.path.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "out").rename(tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / "report.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.S)
    # One example needs the days of the demo, on which the tests of the manual run it.
    examples = [code for code in examples if '["day"] == "1"' not in code]
    assert examples
    exec("\n".join(examples), {})
