"""The report's section on the curves: a figure for each feature, and a table of parameters."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from undula.analyses.curve.findings import PARAMETER_NAMES, Summary, feature_name, with_interval
from undula.analyses.curve.fitted import PARAMETERS
from undula.analyses.curve.result import GroupCurve
from undula.model.figures import PALETTE, axis, dose_axis, group_colours, literal
from undula.model.wording import unit_noun
from undula.report.sections import Block, figure, heading, lead, paragraph, table

_MAX_FIGURES = 12
_MAX_LEADING = 2
_MAX_ROWS = 50


def curve_blocks(summary: Summary) -> list[Block]:
    """Return the figures, of which the first lead the report, and the tables."""
    plan = summary.plan
    legend = (
        f"Each dot is one {unit_noun(plan.unit)}. Lines are the fitted curves, and a "
        "dashed line is the mean of a group that does not change."
    )
    if plan.axis.kind != "stimulus":
        legend += (
            f" A diamond marks the {PARAMETER_NAMES[summary.midpoint]}, with its 95% interval."
        )
    panels = [panel for feature in summary.features for panel in _panels(summary, feature)]
    figures = [_figure(summary, panel) for panel in panels[:_MAX_FIGURES]]
    blocks = [*(lead(each, legend) for each in figures[:_MAX_LEADING]), *figures[_MAX_LEADING:]]
    for feature in summary.features[:_MAX_FIGURES]:
        blocks += [heading(_capitalised(feature)), _table(summary, feature)]
    advice = (
        "Brackets hold 95% confidence intervals. A bound is given where the data do not determine "
        "a value. Every curve and test is in tables/curves.csv."
    )
    return [*blocks, paragraph(advice, quiet=True)]


def _capitalised(feature: str) -> str:
    name = feature_name(feature)
    return name[:1].upper() + name[1:]


def _panels(summary: Summary, feature: str) -> Iterator[list[GroupCurve]]:
    """Yield the curves of each condition: as many as there are colours, the clearest first."""
    curves = summary.ranked(feature)
    for condition in dict.fromkeys(curve.key[1:] for curve in curves):
        yield [curve for curve in curves if curve.key[1:] == condition][: len(PALETTE)]


def _figure(summary: Summary, curves: list[GroupCurve]) -> Block:
    plan, first = summary.plan, curves[0]
    groups = [*dict.fromkeys(key[0] for key in plan.rows)]
    colours = group_colours(groups, shown=[curve.key[0] for curve in curves])
    levels = np.unique(np.concatenate([curve.fitted.points.levels for curve in curves]))
    x_axis, zero = axis(plan.axis.title, zeroline=False), 0.0
    if plan.axis.kind == "dose":
        x_axis, zero = dose_axis(plan.axis.title, levels)
    traces = [
        trace for curve in curves for trace in _traces(summary, curve, colours[curve.key[0]], zero)
    ]
    name, unit = _capitalised(first.feature), first.display[1]
    layout = {
        "xaxis": x_axis,
        "yaxis": axis(f"{name} ({unit})" if unit else name),
        "showlegend": bool(plan.by),
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    }
    title = ", ".join(filter(None, [f"{name} over {plan.axis.noun}", plan.condition(first.key)]))
    return figure(title, traces, layout)


def _traces(summary: Summary, curve: GroupCurve, colour: str, zero: float) -> list[dict[str, Any]]:
    fitted, plan = curve.fitted, summary.plan
    points, name, factor = fitted.points, literal(curve.key[0]), curve.display[0]
    shared = {"type": "scatter", "name": name, "legendgroup": name, "showlegend": False}
    x = np.linspace(points.levels[0], points.levels[-1], 100)
    if plan.axis.kind == "dose":
        x = np.geomspace(points.levels[points.levels > 0][0], points.levels[-1], 100)
    dash = "solid" if fitted.responds else "dash"
    line = {
        "x": x,
        "y": factor * fitted.predict(x),
        "line": {"color": colour, "width": 2, "dash": dash},
    }
    dots = {
        "x": np.where(points.x == 0, zero, points.x),
        "y": factor * points.y,
        "text": [*map(literal, plan.names[points.row].tolist())],
        "marker": {"color": colour, "size": 5, "opacity": 0.6},
    }
    traces = [
        shared | dots | {"mode": "markers"},
        shared | line | {"mode": "lines", "showlegend": True, "hoverinfo": "skip"},
    ]
    midpoint = fitted.parameters[summary.midpoint]
    if plan.axis.kind != "stimulus" and math.isfinite(midpoint.estimate):
        centre = np.array([midpoint.estimate])
        # An interval that is wider than the tested range ends at the edge of that range.
        low, high = np.nan_to_num([midpoint.low, midpoint.high], nan=centre[0]).clip(x[0], x[-1])
        bars = {"array": high - centre, "arrayminus": centre - low, "color": colour, "width": 3}
        mark = {
            "x": centre,
            "y": factor * fitted.predict(centre),
            "error_x": bars | {"thickness": 1.2},
        }
        style = {"color": colour, "symbol": "diamond", "size": 9}
        traces.append(shared | mark | {"mode": "markers", "marker": style})
    return traces


def _table(summary: Summary, feature: str) -> Block:
    plan, curves = summary.plan, summary.ranked(feature)[:_MAX_ROWS]
    names = sorted(PARAMETERS[plan.axis.kind], key=lambda name: name != summary.midpoint)
    units = dict.fromkeys(names, curves[0].display[1]) | {
        summary.midpoint: summary.midpoint_unit,
        "hill": "",
    }
    columns = [plan.by or "group", "n"]
    columns += [
        PARAMETER_NAMES[name] + (f" ({units[name]})" if units[name] else "") for name in names
    ]
    rows: list[list[Any]] = []
    for curve in curves:
        parameters = [curve.shown(name) for name in names]
        cells = [with_interval(each.estimate, each.low, each.high) for each in parameters]
        rows.append([plan.name(curve.key), curve.fitted.points.count, *cells])
    if any(summary.midpoint in curve.contrasts for curve in curves):
        columns += [f"{PARAMETER_NAMES[summary.midpoint]} ÷ that of {summary.control}", "its q"]
        for row, curve in zip(rows, curves, strict=True):
            ratio, q = (
                curve.contrasts.get(summary.midpoint),
                curve.q.get(summary.midpoint, math.nan),
            )
            row.append(with_interval(ratio.value, ratio.low, ratio.high) if ratio else "")
            row.append(float(q) if math.isfinite(q) else None)
    return table(columns, rows)
