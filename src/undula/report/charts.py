"""The charts of a section or of a finished report, for notebooks and files."""

from __future__ import annotations

import base64
import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.model.figures import Chart, as_figure
from undula.report.sections import Block, Section
from undula.report.widget_charts import charts_of_widget

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

COLUMN_MM = {"single": 89, "double": 183}
"""The widths of figures in most journals."""

_MAX_NAMES, _MAX_NAME_LENGTH = 12, 24
_IN_REPORT = re.compile(rb'<script type="application/json" class="chart">([^<]*)</script>')


def charts_of_block(block: Block) -> list[Chart]:
    """Return a figure's chart. An interactive figure gives those that it opens with."""
    if block["kind"] != "widget":
        return []
    if block["script"] != "chart":
        return charts_of_widget(block)
    sentences = [block["caption"], block.get("note") or block.get("lead", "")]
    note = " ".join(filter(None, sentences))
    return [block["content"] | {"title": block["title"], "note": note}]


def charts_of(section: Section) -> dict[str, Chart]:
    """Return a section's charts by title."""
    return _by_title(chart for block in section.blocks for chart in charts_of_block(block))


def charts_in_report(html: bytes) -> dict[str, Chart]:
    """Return all charts of a report by title, in the order of the page."""
    return _by_title(json.loads(match[1]) for match in _IN_REPORT.finditer(html))


def _by_title(charts: Iterable[Chart]) -> dict[str, Chart]:
    """Number the titles that repeat, as the page numbers the names of saved files."""
    found, counts = {}, Counter[str]()
    for chart in charts:
        title = chart["title"]
        counts[title] += 1
        found[f"{title} ({counts[title]})" if counts[title] > 1 else title] = chart
    return found


def traces_of(chart: Chart) -> list[dict[str, Any]]:
    """Return a chart's traces, with any `packed_array` as an array."""
    return [{key: unpacked(value) for key, value in trace.items()} for trace in chart["traces"]]


def unpacked(value: Any) -> Any:
    """Return the array that `packed_array` holds, and any other value as it is."""
    if not (isinstance(value, dict) and "packed" in value):
        return value
    levels = np.frombuffer(base64.b64decode(value["packed"]), value["dtype"])
    array = np.where(levels == value["missing"], np.nan, levels * value["step"])
    return array.reshape(value["rows"], -1) if value["rows"] else array


def has_named_cells(chart: Chart) -> bool:
    """Return whether a chart is a heat map with a name for each row."""
    return bool(_row_names(chart))


def _row_names(chart: Chart) -> list[str]:
    first: dict[str, Any] = next(iter(chart["traces"]), {})
    if first.get("type") != "heatmap":
        return []
    rows = chart["layout"]["yaxis"].get("ticktext", first.get("y", ()))
    return [name for name in rows if isinstance(name, str)]


def columns_for(chart: Chart) -> str:
    """Return ``single``, or ``double`` for a heat map or network whose names need the room."""
    if names := _row_names(chart):
        cells = unpacked(chart["traces"][0]["z"])
        is_wide = len(cells[0]) > _MAX_NAMES or max(map(len, names)) > _MAX_NAME_LENGTH
    else:
        texts = (trace["text"] for trace in chart["traces"] if "textposition" in trace)
        is_wide = len(next(texts, ())) > _MAX_NAMES
    return "double" if is_wide else "single"


def figure_of(chart: Chart) -> Figure:
    """Return a chart as a plotly figure."""
    return as_figure(chart["title"], traces_of(chart), chart["layout"])
