"""The figures of `classify`."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from undula.analyses.classify.outcome import Outcome, Selection, Transfer
from undula.model.wording import some_of
from undula.report.sections import CONTROL_COLOUR, PALETTE, Block, Width, axis, figure, literal
from undula.stats.classifiers.elimination import Elimination

_MOST_NAMED = 40
_MOST_BESIDE = 8
_SHADES = [[0, "#ffffff"], [0.15, "#CFE6F5"], [1, "#0072B2"]]
_DASHED = {"color": CONTROL_COLOUR, "width": 1, "dash": "dash"}


def confusion_matrix(groups: np.ndarray, counts: np.ndarray, by: str) -> Block:
    """Show what each group was taken for. With many groups, only the cells that are not empty."""
    names = [literal(name) for name in groups.tolist()]
    shares = np.round(100 * counts / counts.sum(axis=1, keepdims=True), 1)
    bar = {"title": {"text": "Share of the row (&#37;)", "side": "right"}, "thickness": 12}
    trace: dict[str, Any]
    if len(names) <= _MOST_NAMED:
        trace = {
            "type": "heatmap", "x": names, "y": names, "z": shares, "zmin": 0, "zmax": 100,
            "text": np.where(counts > 0, counts.astype(str), "").tolist(),
            "texttemplate": "%{text}", "colorscale": _SHADES, "colorbar": bar, "xgap": 1, "ygap": 1,
            "hovertemplate": "%{y} taken for %{x}: %{z}%<extra></extra>",
        }  # fmt: skip
    else:
        rows, columns = np.nonzero(counts)
        trace = {
            "type": "scatter", "mode": "markers",
            "x": [names[at] for at in columns], "y": [names[at] for at in rows],
            "marker": {
                "symbol": "square", "size": max(3, 600 // len(names)), "cmin": 0, "cmax": 100,
                "color": shares[rows, columns], "colorscale": _SHADES, "colorbar": bar,
            },
            "hovertemplate": "%{y} taken for %{x}: %{marker.color}%<extra></extra>",
        }  # fmt: skip
    is_small = len(names) <= _MOST_BESIDE
    common = {"type": "category", "categoryarray": names, "showgrid": False, "constrain": "domain"}
    layout = {
        "height": int(np.clip(150 + 22 * len(names), 320, 820)),
        "xaxis": axis(f"Predicted {by}", tickangle=None if is_small else -90, **common),
        "yaxis": axis(f"True {by}", autorange="reversed", scaleanchor="x", **common),
    }
    caption = "The diagonal is correct. Each row was predicted by a model that never saw it."
    width: Width = "half" if is_small else "full"
    return figure("What each group was taken for", [trace], layout, caption=caption, width=width)


def elimination(selection: Selection, chance: float) -> Block:
    """Show accuracy against the number of features."""
    chosen = {
        "x": [selection.size], "y": [100 * selection.accuracy], "name": "selected",
        "mode": "markers",
        "marker": {"size": 15, "symbol": "circle-open", "color": PALETTE[5], "line": {"width": 2}},
    }  # fmt: skip
    ends = selection.curve.sizes[[0, -1]]
    level = {"x": ends, "y": [100 * chance] * 2, "name": "chance", "mode": "lines", "line": _DASHED}
    return figure(
        "Accuracy against the number of features",
        [_curve(selection.curve, "logistic regression", PALETTE[0]), chosen, level],
        _curve_layout(selection.curve),
        caption="Mean and standard deviation over the repeats, each scored on rows that took no "
        "part in its selection. The best point is a little flattered by being the best.",
        width="full",
    )


def curves(own: Elimination, others: Mapping[str, Elimination]) -> Block:
    """Show eliminations that start from different sets of features."""
    traces = [
        _curve(curve, literal(name), colour)
        for (name, curve), colour in zip(others.items(), cycle(PALETTE))
    ]
    traces.append(_curve(own, "all features", CONTROL_COLOUR))
    caption = "Each is scored on the same splits."
    return figure(
        "Other sets of features", traces, _curve_layout(own), caption=caption, width="full"
    )


def transfer(result: Transfer) -> Block:
    """Show how features that were chosen on some groups do on the others."""
    traces = [
        _curve(result.own, "chosen on the same groups", PALETTE[0]),
        _curve(result.borrowed, "chosen on the other groups", PALETTE[1]),
    ]
    caption = f"Scored on {some_of(result.tested)}. The others: {some_of(result.sources)}."
    title = "Features chosen on other groups"
    return figure(title, traces, _curve_layout(result.own), caption=caption)


def omissions(outcome: Outcome) -> Block:
    """Show the change in accuracy without each class of features."""
    changes = [each.validation.gain_over(outcome.main) for each in outcome.omissions]
    gain, _, high = 100 * np.transpose(changes)
    trace = {
        "x": gain.round(1),
        "y": [f"{each.name} ({each.features:,})" for each in outcome.omissions],
        "error_x": {"array": (high - gain).round(1), "thickness": 1, "width": 0},
        "mode": "markers",
        "marker": {"color": PALETTE[0], "size": 8},
    }
    layout = {
        "xaxis": axis("Change in accuracy (percentage points)"),
        "yaxis": axis("Class left out (features)", type="category", autorange="reversed", dtick=1),
    }
    caption = "On the same folds, with 95% intervals. Left of zero, the class is missed."
    return figure("Without each class of features", [trace], layout, caption=caption)


def _curve(curve: Elimination, name: str, colour: str) -> dict[str, Any]:
    spread = np.nan_to_num(100 * curve.spread).round(1)
    return {
        "x": curve.sizes,
        "y": (100 * curve.mean).round(1),
        "error_y": {"array": spread, "thickness": 1, "width": 3},
        "name": name,
        "mode": "lines+markers",
        "line": {"color": colour},
    }


def _curve_layout(curve: Elimination) -> dict[str, Any]:
    # The number of all features may lie just beside a power of two.
    most = curve.sizes.max()
    sizes = curve.sizes[(curve.sizes == most) | (curve.sizes < most / 1.5)]
    ticks = {"tickvals": sizes, "ticktext": [str(size) for size in sizes]}
    return {
        "xaxis": axis("Features (count)", type="log", **ticks),
        "yaxis": axis("Accuracy (%)", range=[0, 104]),
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
    }
