"""Charts as matplotlib draws them: what is where."""

import io

import numpy as np
import pytest
from PIL import Image

from undula.model.figures import axis, band, group_colours
from undula.report import figure_files
from undula.report.charts import unpacked
from undula.report.quantities import percent
from undula.report.sections import packed_array

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


@pytest.fixture
def colour_at(monkeypatch):
    """Draws a chart, and gives a function for the colour at fractions of its width and height."""
    monkeypatch.setattr(figure_files, "_DPI", 100)

    def draw(traces, x, y, **layout):
        hidden = {"visible": False}
        layout |= {"xaxis": axis("", **x, **hidden), "yaxis": axis("", **y, **hidden)}
        chart = {"traces": traces, "layout": layout}
        file = figure_files.draw(chart, "png", width_mm=89, bare=True, warn=pytest.fail)
        pixels = np.array(Image.open(io.BytesIO(file)).convert("RGB"))[::-1]
        height, width, _ = pixels.shape
        return lambda x, y: tuple(pixels[int(y * height), int(x * width)].tolist())

    return draw


def test_a_stepped_band_a_shape_and_a_dot_on_a_logarithmic_axis(colour_at):
    edge = {"x": [1, 100, 10_000], "mode": "lines", "line": {"width": 0, "shape": "hv"}}
    traces = [
        edge | {"y": [0, 0, 0]},
        edge | {"y": [8, 2, 2], "fill": "tonexty", "fillcolor": "rgba(255,0,0,1)"},
        {"x": [1000], "y": [5], "mode": "markers", "marker": {"color": "#0000ff", "size": 30}},
    ]
    x, y = {"type": "log", "range": [0, 4]}, {"range": [0, 10]}
    at = colour_at(traces, x, y, shapes=[band(1, 10, "#00ff00")])
    assert [at(0.45, 0.7), at(0.6, 0.1), at(0.6, 0.3), at(0.74, 0.5)] == [RED, RED, WHITE, BLUE]
    assert [at(0.2, 0.9), at(0.3, 0.9)] == [GREEN, WHITE]


def test_a_heat_map_keeps_its_rows_columns_and_gaps(colour_at):
    z = packed_array(np.array([[0, 2], [255, 0]]), "u1", step=0.5, missing=255)
    np.testing.assert_array_equal(unpacked(z), [[0, 1], [np.nan, 0]])
    trace = {"type": "heatmap", "x": ["a", "b"], "y": ["c", "d"], "z": z}
    trace["colorscale"] = [[0, "#ff0000"], [1, "#0000ff"]]
    at = colour_at([trace], {}, {"autorange": "reversed"}, plot_bgcolor="#00ff00")
    assert [at(0.2, 0.8), at(0.7, 0.8), at(0.2, 0.2), at(0.7, 0.2)] == [RED, BLUE, GREEN, RED]


def test_a_groups_colour_depends_only_on_the_labels_of_its_column():
    names = [f"s{at:02}" for at in range(30)]
    colours = group_colours(names)
    assert group_colours(names[::-1] * 2) == colours
    assert group_colours(names, shown=["s03", "s20"]) == {n: colours[n] for n in ("s03", "s20")}
    assert colours["s00"] == colours["s12"]
    assert len({*group_colours(names, shown=["s00", "s12", "s24"]).values()}) == 3


def test_no_percentage_is_minus_zero():
    assert percent(-1e-9) == "0%"
