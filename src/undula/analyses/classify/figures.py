"""The tables and figures in the report's section of `classify`."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.classify.fits import Fits, Selection
from undula.model.figures import CONTROL_COLOUR, PALETTE, axis, colour_bar, literal
from undula.model.wording import some_of
from undula.report.sections import Block, Width, figure, frame_table, heading, paragraph
from undula.stats.classifiers.elimination import Elimination

_MAX_LISTED_FEATURES = 32
_MAX_LISTED_GROUPS = 500
_MAX_HEAT_MAP_GROUPS = 40
_MAX_HALF_WIDTH_GROUPS = 8
_BLUES = [[0, "#ffffff"], [0.15, "#CFE6F5"], [1, "#0072B2"]]


def classification_blocks(fits: Fits) -> list[Block]:
    """Return the scores, the confusion matrix, the selection and any further figures."""
    blocks = [_scores(fits.scores()), *_groups(fits.confusion(), fits.data.by)]
    if fits.selection:
        blocks += _selection(fits.selection, fits.main.score().chance)
    if fits.selection and fits.curves:
        curves = fits.curves | {"all features": fits.selection.curve}
        caption = "Each is scored on the same splits."
        blocks.append(_curves("Other sets of features", curves, caption, "full"))
    if len(fits.omissions) or fits.transfer:
        blocks.append(heading("What the accuracy depends on"))
    if len(fits.omissions):
        blocks.append(_omissions(fits.omissions))
    if transfer := fits.transfer:
        curves = {"chosen on the same groups": transfer.own}
        curves["chosen on the other groups"] = transfer.borrowed
        caption = f"Scored on {some_of(transfer.tested)}. The others: {some_of(transfer.sources)}."
        blocks.append(_curves("Features chosen on other groups", curves, caption, "half"))
    return blocks


def _scores(scores: pd.DataFrame) -> Block:
    percentages = {
        "accuracy": "Accuracy (%)",
        "low": "From (%)",
        "high": "To (%)",
        "chance": "Chance (%)",
        "balanced": "Balanced accuracy (%)",
    }
    scores[list(percentages)] *= 100
    titles = {"split": "Split", "scored": "Rows scored", "rows": "Rows"}
    return frame_table(scores, titles | percentages)


def _groups(confusion: pd.DataFrame, by: str) -> list[Block]:
    """Return the confusion matrix, and a table of the groups with the least accurate first."""
    counts = confusion.to_numpy()
    mistakes = confusion - np.diag(counts.diagonal())
    commonest = mistakes.idxmax(axis=1) + " (" + mistakes.max(axis=1).astype(str) + ")"
    groups = confusion.sum(axis=1).reset_index(name="rows")
    groups["correct"] = 100 * counts.diagonal() / groups["rows"]
    groups["mistake"] = np.where(mistakes.any(axis=1), commonest, "")
    groups = groups.sort_values("correct", kind="stable").head(_MAX_LISTED_GROUPS)
    titles = {"truth": by, "rows": "Rows", "correct": "Correct (%)", "mistake": "Commonest mistake"}
    matrix = _confusion_matrix([*map(literal, confusion.index)], counts, by)
    return [matrix, frame_table(groups, titles, width=matrix["width"])]


def _confusion_matrix(names: list[str], counts: np.ndarray, by: str) -> Block:
    percentages = np.round(100 * counts / counts.sum(axis=1, keepdims=True), 1)
    colours = {"colorscale": _BLUES, "colorbar": colour_bar("Rows of the true group (%)")}
    trace: dict[str, Any]
    if len(names) <= _MAX_HEAT_MAP_GROUPS:
        trace = {"type": "heatmap", "x": names, "y": names, "z": percentages, "xgap": 1, "ygap": 1}
        trace |= colours | {"zmin": 0, "zmax": 100, "texttemplate": "%{text}"}
        trace["text"] = np.where(counts > 0, counts.astype(str), "").tolist()
        trace["hovertemplate"] = "%{y} classified as %{x}: %{z}%<extra></extra>"
    else:  # only the cells that are not empty, which keeps the page small
        rows, columns = np.nonzero(counts)
        marker = {"symbol": "square", "size": max(3, 600 // len(names)), "cmin": 0, "cmax": 100}
        trace = {"x": np.take(names, columns), "y": np.take(names, rows), "mode": "markers"}
        trace["marker"] = marker | colours | {"color": percentages[rows, columns]}
        trace["hovertemplate"] = "%{y} classified as %{x}: %{marker.color}%<extra></extra>"
    is_small = len(names) <= _MAX_HALF_WIDTH_GROUPS
    common = {"type": "category", "categoryarray": names, "showgrid": False, "constrain": "domain"}
    layout = {
        "height": int(np.clip(150 + 22 * len(names), 320, 820)),
        "xaxis": axis(f"Predicted {by}", tickangle=None if is_small else -90, **common),
        "yaxis": axis(f"True {by}", autorange="reversed", scaleanchor="x", **common),
    }
    caption = "The diagonal is correct. Each row was predicted by a model trained without it."
    width: Width = "half" if is_small else "full"
    return figure("Confusion matrix", [trace], layout, caption=caption, width=width)


def _selection(selection: Selection, chance: float) -> list[Block]:
    curve = _curves(
        "Accuracy against the number of features",
        {"logistic regression": selection.curve},
        "Mean and standard deviation over the repeats, each scored on rows that took no part in "
        "its selection. The highest point is slightly optimistic, because it is the best of many.",
        "full",
    )
    ring = {"size": 15, "symbol": "circle-open", "color": PALETTE[5], "line": {"width": 2}}
    dashed = {"color": CONTROL_COLOUR, "width": 1, "dash": "dash"}
    chosen = {"x": [selection.size], "y": [100 * selection.accuracy], "name": "selected"}
    level = {"x": selection.curve.sizes[[0, -1]], "y": [100 * chance] * 2, "name": "chance"}
    curve["content"]["traces"] += [
        chosen | {"mode": "markers", "marker": ring},
        level | {"mode": "lines", "line": dashed},
    ]
    shown = selection.features.head(_MAX_LISTED_FEATURES)
    titles = {"rank": "Rank", "feature": "Feature", "percentage": "Chosen in repeats (%)"}
    if shown["meaning"].any():
        titles["meaning"] = "Meaning"
    advice = (
        "Similar features can replace each other, so one that was seldom chosen, or is absent "
        "here, may still differ between the groups. tables/selected_features.csv lists them all."
    )
    table = frame_table(shown.assign(percentage=100 * shown["kept_share"]), titles)
    return [heading("Selected features"), curve, table, paragraph(advice, quiet=True)]


def _curves(title: str, curves: Mapping[str, Elimination], caption: str, width: Width) -> Block:
    """Show accuracy against the number of features. The last curve gives the ticks."""
    traces = []
    for (name, curve), colour in zip(curves.items(), cycle(PALETTE)):
        errors = {"array": np.nan_to_num(100 * curve.spread).round(1), "thickness": 1, "width": 3}
        points = {"x": curve.sizes, "y": (100 * curve.mean).round(1), "error_y": errors}
        style = {"name": literal(name), "mode": "lines+markers", "line": {"color": colour}}
        traces.append(points | style)
    # The number of all features may lie just beside a power of two, where two ticks would overlap.
    sizes = list(curves.values())[-1].sizes
    ticks = sizes[(sizes == sizes.max()) | (sizes < sizes.max() / 1.5)]
    layout = {
        "xaxis": axis("Features (count)", type="log", tickvals=ticks, ticktext=ticks.astype(str)),
        "yaxis": axis("Accuracy (%)", range=[0, 104]),
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
    }
    return figure(title, traces, layout, caption=caption, width=width)


def _omissions(omissions: pd.DataFrame) -> Block:
    change, high = 100 * omissions[["change", "change_high"]].to_numpy().T
    trace = {
        "x": change.round(1),
        "y": [f"{row.without} ({row.features:,})" for row in omissions.itertuples()],
        "error_x": {"array": (high - change).round(1), "thickness": 1, "width": 0},
        "mode": "markers",
        "marker": {"color": PALETTE[0], "size": 8},
    }
    layout = {
        "xaxis": axis("Change in accuracy (percentage points)"),
        "yaxis": axis("Class left out (features)", type="category", autorange="reversed", dtick=1),
    }
    caption = (
        "On the same folds, with 95% intervals. Left of zero, accuracy falls without the class."
    )
    return figure("Without each class of features", [trace], layout, caption=caption)
