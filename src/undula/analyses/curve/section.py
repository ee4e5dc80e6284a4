"""The report's section on the curves: a figure for each feature, and a table of parameters."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from undula.analyses.curve.findings import PARAMETER_NAMES, Summary, with_interval
from undula.analyses.curve.fitted import PARAMETERS
from undula.analyses.curve.result import GroupCurve
from undula.features.plain_names import plain_name
from undula.model.figures import (
    CONTROL_COLOUR,
    LEGEND_ABOVE,
    PALETTE,
    axis,
    dose_axis,
    group_colours,
    in_words,
    literal,
)
from undula.model.wording import unit_noun
from undula.report.sections import Block, figure, heading, lead, paragraph, table

_MAX_FIGURES = 12
_MAX_LEADING = 2
_MAX_ROWS = 50
_SPREAD = 0.25  # of the smallest gap between tested values


def curve_blocks(summary: Summary) -> list[Block]:
    """Return the figures, of which the first lead the report, and the tables."""
    plan = summary.plan
    legend = (
        f"Each dot is one {unit_noun(plan.unit)}, moved a little sideways by group. Lines are the "
        "fitted curves, and a dashed line is the mean of a group that follows no curve."
    )
    if plan.axis.kind != "stimulus":
        legend += (
            f" A diamond marks the {PARAMETER_NAMES[summary.midpoint]}, with its 95% interval."
        )
    panels = [panel for feature in summary.features for panel in _panels(summary, feature)]
    figures = [_figure(summary, panel, legend) for panel in panels[:_MAX_FIGURES]]
    blocks = [*(lead(each, legend) for each in figures[:_MAX_LEADING]), *figures[_MAX_LEADING:]]
    for feature in summary.features[:_MAX_FIGURES]:
        blocks += [heading(in_words(plain_name(feature))), _table(summary, feature)]
    advice = (
        "Brackets hold 95% confidence intervals. A bound is given where the data do not determine "
        "a value. Every curve and test is in tables/curves.csv."
    )
    return [*blocks, paragraph(advice, quiet=True)]


def _panels(summary: Summary, feature: str) -> Iterator[list[GroupCurve]]:
    """Yield the curves of each condition: as many as there are colours, the clearest first."""
    curves = summary.ranked(feature)
    for condition in dict.fromkeys(curve.key[1:] for curve in curves):
        yield [curve for curve in curves if curve.key[1:] == condition][: len(PALETTE)]


def _figure(summary: Summary, curves: list[GroupCurve], legend: str) -> Block:
    plan, first = summary.plan, curves[0]
    colours = group_colours(plan.groups, shown=[curve.key[0] for curve in curves])
    levels = np.unique(np.concatenate([curve.fitted.points.levels for curve in curves]))
    is_dose = plan.axis.kind == "dose"
    x_axis, zero = axis(plan.axis.title, zeroline=False), 0.0
    if is_dose:
        x_axis, zero = dose_axis(plan.axis.title, levels)
    # Each group's dots are moved a little sideways, so that they do not hide another's.
    gap = np.diff(np.log(levels[levels > 0]) if is_dose else levels).min()
    shifts = gap * _SPREAD * (np.arange(len(curves)) - (len(curves) - 1) / 2) / len(curves)
    traces = []
    vehicles: dict[int, float] = {}
    for curve, shift in zip(curves, shifts, strict=True):
        points, colour = curve.fitted.points, colours[curve.key[0]]
        if plan.vehicle:
            is_vehicle = points.x == 0
            vehicles |= dict(zip(points.row[is_vehicle], points.y[is_vehicle], strict=True))
            points = points[~is_vehicle]
        x = np.where(points.x == 0, zero, points.x) * np.exp(shift) if is_dose else points.x + shift
        dots = _dots(x, curve.display[0] * points.y, plan.names[points.row], colour)
        name = literal(curve.key[0])
        shared = {"type": "scatter", "name": name, "legendgroup": name, "showlegend": False}
        traces += [shared | trace for trace in (dots, *_fit_traces(summary, curve, colour))]
    if vehicles:
        y = first.display[0] * np.array([*vehicles.values()])
        dots = _dots(np.full(len(y), zero), y, plan.names[[*vehicles]], CONTROL_COLOUR)
        traces.append(dots | {"type": "scatter", "name": literal(plan.vehicle)})
    name, unit = in_words(plain_name(first.feature)), first.display[1]
    layout = {
        "xaxis": x_axis,
        "yaxis": axis(f"{name} ({unit})" if unit else name),
        **(LEGEND_ABOVE if plan.by else {}),
    }
    title = ", ".join(filter(None, [f"{name} over {plan.axis.noun}", plan.condition(first.key)]))
    return figure(title, traces, layout, note=legend)


def _dots(x: np.ndarray, y: np.ndarray, names: np.ndarray, colour: str) -> dict[str, Any]:
    marker = {"color": colour, "size": 5, "opacity": 0.6}
    texts = [*map(literal, names.tolist())]
    return {"mode": "markers", "x": x, "y": y, "text": texts, "marker": marker}


def _fit_traces(summary: Summary, curve: GroupCurve, colour: str) -> list[dict[str, Any]]:
    """Return the fitted line, and the midpoint with its interval."""
    fitted, plan = curve.fitted, summary.plan
    levels, factor = fitted.points.levels, curve.display[0]
    x = np.linspace(levels[0], levels[-1], 100)
    if plan.axis.kind == "dose":
        x = np.geomspace(levels[levels > 0][0], levels[-1], 100)
    line = {"color": colour, "width": 2, "dash": "solid" if fitted.responds else "dash"}
    trace = {"mode": "lines", "x": x, "y": factor * fitted.predict(x), "line": line}
    traces = [trace | {"showlegend": True, "hoverinfo": "skip"}]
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
        traces.append(mark | {"mode": "markers", "marker": style})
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
            ratio = curve.contrasts.get(summary.midpoint)
            q = curve.q.get(summary.midpoint, math.nan)
            row.append(with_interval(ratio.value, ratio.low, ratio.high) if ratio else "")
            row.append(float(q) if math.isfinite(q) else None)
    return table(columns, rows)
