"""`undula plot` on users' own tables."""

import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import undula
from undula.cli import main
from undula.model.figures import CONTROL_COLOUR, group_colours

MARKUP = r"unc-$9^$ <b>&amp;\x"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plates():
    """Three plates of four worms for each strain and treatment."""
    random = np.random.default_rng(0)
    rows = [
        (strain, treatment, f"{index}{treatment}{plate}", worm, random.normal(200, 20))
        for index, strain in enumerate([MARKUP, "N2"])
        for treatment in ("drug", "water")
        for plate in range(3)
        for worm in range(4)
    ]
    return pd.DataFrame(rows, columns=["genotype", "treatment", "plate", "worm", "Speed (um/s)"])


def command(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["plot", *arguments])
    return ended.value.code


def dots(figure):
    return [trace for trace in figure.data if trace.type == "scatter" and trace.mode == "markers"]


def test_each_format_has_a_columns_width_and_text_stays_text():
    plates().to_csv("t.csv", index=False)
    given = ["t.csv", "--feature", "speed (um/s)", "--by", "genotype", "--split", "treatment"]
    assert command(*given, "-o", "a.svg") == command(*given, "-o", "a.PDF") == 0
    assert command(*given, "-o", "new/a.png", "--width", "double", "--bare") == 0
    assert sorted(map(str, Path().rglob("*.*"))) == ["a.PDF", "a.svg", "new/a.png", "t.csv"]

    svg = ElementTree.parse("a.svg").getroot()
    assert float(svg.get("width").removesuffix("pt")) == pytest.approx(89 / 25.4 * 72)
    texts = [each.text for each in svg.iter("{http://www.w3.org/2000/svg}text")]
    assert {"Speed (µm/s)", "N2, water (n = 3)", f"{MARKUP}, drug (n = 3)"} < set(texts)
    assert any(text.startswith("Each dot is one plate.") for text in texts)
    pdf = Path("a.PDF").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert float(re.search(rb"MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(89 / 25.4 * 72)
    with Image.open(io.BytesIO(Path("new/a.png").read_bytes())) as png:
        assert png.width / png.info["dpi"][0] * 25.4 == pytest.approx(183, abs=0.1)


def test_a_dot_is_an_independent_replicate_and_treatments_are_not_pooled():
    table = plates()
    figure = undula.plot(table, feature="Speed (um/s)")
    means = table.groupby(["genotype", "treatment", "plate"])["Speed (um/s)"].mean()
    cells = [("N2", "water"), ("N2", "drug"), (MARKUP, "water"), (MARKUP, "drug")]
    for trace, cell in zip(dots(figure), cells, strict=True):
        assert sorted(trace.x) == pytest.approx(sorted(means[cell]), rel=1e-5)
    pooled = undula.plot(table, feature="Speed (um/s)", split="none", control=MARKUP)
    assert [text[-7:] for text in pooled.layout.yaxis.ticktext] == ["(n = 6)"] * 2
    assert dots(pooled)[1].marker.color == CONTROL_COLOUR


@pytest.mark.parametrize(
    "given", [{"by": "strain", "split": "dose"}, {"by": "dose", "split": "strain"}]
)
def test_doses_are_on_a_logarithmic_axis_with_the_vehicle_apart(given):
    doses = ["10 µM", "vehicle", "500 nM", "2 µM"]
    table = pd.DataFrame({"strain": np.repeat(["N2", "ric-3"], 12), "dose": doses * 6})
    table["speed"] = np.arange(24) + 0.5
    figure = undula.plot(table, "a.svg", feature="speed", measured_in="speed=um/s", **given)
    axis = figure.layout.xaxis
    assert (axis.type, axis.ticktext) == ("log", ("vehicle", "500 nM", "2 µM", "10 µM"))
    assert np.divide(axis.tickvals[1:], axis.tickvals[1]) == pytest.approx([1, 4, 20])
    lines = {trace.name: trace for trace in figure.data if trace.name}
    np.testing.assert_array_equal(lines["N2"].y, [5.5, np.nan, 6.5, 7.5, 4.5])
    assert {name: line.line.color for name, line in lines.items()} == group_colours(lines)


def test_units_come_from_a_header_a_glossary_or_an_option(capsys):
    table = plates().assign(area=np.arange(48) + 0.5, head_width=np.arange(48) ** 0.5)
    table.to_csv("t.csv", index=False)

    def title(feature, **given):
        return undula.plot("t.csv", feature=feature, **given).layout.xaxis.title.text

    assert title("Speed (um/s)") == "Speed (µm/s)"
    assert title("head_width", measured_in=["*=mg/L", "area=px"]) == "Head width (mg/L)"
    assert title("area", axis_title="Size (mm²)") == "Size (mm²)"
    assert command("t.csv", "--feature", "area", "-o", "a.svg") == 0
    assert "unit of `area` is not known" in capsys.readouterr().err
    Path("t_glossary.csv").write_text("column,role,unit,meaning\narea,measurement,um^2,Size.\n")
    assert title("area") == "Area (µm²)"
    compared = undula.compare("t.csv", "out", by="genotype", control="N2", measured_in="head*=um")
    titles = {compared.plot(name).layout.xaxis.title.text for name in ("area", "head_width")}
    assert titles == {"Area (µm²)", "Head width (µm)"}


def test_a_figure_of_a_report_is_saved_by_its_title(capsys):
    table = plates()
    table.loc[table["genotype"] == "N2", "Speed (um/s)"] += 200
    undula.compare(table, "out", by="genotype", control="N2")
    assert command("out", "--list") == 0
    assert "Speed (um/s)" in capsys.readouterr().out.splitlines()
    assert command("out", "--figure", "Speed (um/s)", "-o", "a.svg") == 0
    text = " ".join(" ".join(ElementTree.parse("a.svg").getroot().itertext()).split())
    assert "Speed (µm/s)" in text and " * " in text
    assert "A star marks a significant difference" in text


def test_characters_that_the_font_lacks_are_reported(capsys):
    plates().replace({"N2": "\U00013000"}).to_csv("t.csv", index=False)
    assert command("t.csv", "--feature", "Speed (um/s)", "-o", "a.pdf") == 0
    assert "Save the figure as .svg" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"feature": "sped"}, "nearest are 'Speed"),
        ({"feature": "plate"}, "taken as a label"),
        ({"feature": None}, "Give either"),
        ({"figure": "Network"}, "Give either"),
        ({"feature": None, "figure": "Network"}, "it has no report"),
        ({"output": "a.jpg"}, "ends in .pdf, .svg or .png"),
        ({"width": "wide"}, "give single, double or 40 to 300"),
        ({"width": 1e6}, "give single, double or 40 to 300"),
        ({"split": "drugs"}, "no label column 'drugs'"),
        ({"control": "WT"}, "no row has the control"),
        ({"measured_in": "um"}, "write it as length=um"),
        ({"measured_in": "size=um"}, "no measurement 'size'"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(given, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.plot(plates(), **{"feature": "Speed (um/s)", "output": "a.pdf"} | given)
    assert not list(Path().iterdir())


def test_too_many_groups_are_refused():
    table = pd.DataFrame({"strain": [f"s{at // 2}" for at in range(200)]})
    with pytest.raises(undula.InputError, match="would make 100 groups"):
        undula.plot(table.assign(speed=np.arange(200) + 0.5), feature="speed")


def test_a_strain_keeps_its_colour_from_the_vehicle_to_the_drug():
    table = pd.DataFrame({"strain": ["N2"] * 8 + ["unc-29"] * 8, "dose": [0, 1, 10, 100] * 4})
    table["treatment"] = ["DMSO", "levamisole", "levamisole", "levamisole"] * 4
    table["speed"] = 200.5 - table.index
    lines = [trace for trace in undula.plot(table, feature="speed").data if trace.name]
    assert len(lines) == 4
    assert len({(trace.name.split(",")[0], trace.line.color) for trace in lines}) == 2
