"""A section's charts as plotly figures."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.model.figures import CONTROL_COLOUR, PALETTE, as_figure, axis, literal
from undula.report.sections import Block, Section

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def charts_of(section: Section) -> dict[str, Block]:
    """Return the figures that need no script of the report's own, by title."""
    charts: dict[str, Block] = {}
    titles = []
    for block in section.blocks:
        if block.get("script") in _READERS:
            title = block["title"]
            titles.append(title)
            charts[f"{title} ({titles.count(title)})" if title in charts else title] = block
    return charts


def figure_of(block: Block) -> Figure:
    """Return one of `charts_of` as a plotly figure."""
    return as_figure(**{"title": block["title"]} | _READERS[block["script"]](block["content"]))


def _response(content: dict[str, Any]) -> dict[str, Any]:
    """Return the means and standard errors with which a stimulus widget opens."""
    group, kind, measure = content["start"]
    own, pulse = content["groups"][group], content["kinds"][kind]
    control = [] if own["control"] is None else [content["groups"][own["control"]]]
    x = np.convolve(pulse["edges_s"], [0.5, 0.5], "valid")
    traces = []
    for each, colour in zip([own, *control], (PALETTE[0], CONTROL_COLOUR), strict=False):
        y, error = (np.array(each[name][kind][measure], float) for name in ("curve", "error"))
        name = literal(f"{each['name']} (n = {each['units'][kind][measure]})")
        bars = {"array": error, "thickness": 0.7, "width": 0}
        traces.append({"x": x, "y": y, "error_y": bars, "name": name, "line": {"color": colour}})
    band = {"type": "rect", "yref": "paper", "x0": 0, "x1": pulse["duration_s"], "y0": 0, "y1": 1}
    layout = {
        "showlegend": True,
        "shapes": [band | {"fillcolor": "#F0E44266", "line": {"width": 0}, "layer": "below"}],
        "xaxis": axis("Time from the start of the pulse (s)", zeroline=False),
        "yaxis": axis(content["measures"][measure]["axis"]),
    }
    title = f"{content['measures'][measure]['name']}: mean and standard error"
    return {"title": title, "traces": traces, "layout": layout}


_READERS: dict[str, Callable[[Any], dict[str, Any]]] = {"chart": dict, "responses": _response}
