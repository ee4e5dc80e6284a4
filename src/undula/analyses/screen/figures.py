"""The heat maps, figures and tables of a screen's section."""

from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.compare.sentences import Measure
from undula.analyses.screen.findings import GOOD_Z_PRIME, Comparison, Screen
from undula.features.catalogue import display_unit
from undula.features.plain_names import plain_name
from undula.model.figures import (
    CONTROL_COLOUR,
    DIVERGING,
    LEGEND_ABOVE,
    PALETTE,
    Chart,
    axis,
    colour_bar,
    in_words,
    literal,
    measure_title,
    pretty_unit,
)
from undula.model.plates import well_name
from undula.report import sections
from undula.report.sections import Block, heading, lead, packed, paragraph

_MAX_LISTED = 50
_MAX_NAMED_PLATES = 24
_Z_RANGE = 6
_SEQUENTIAL = [[0, "#fff7d6"], [0.35, "#8fcfb8"], [0.7, "#2b8cbe"], [1, "#0b2c6b"]]
_EMPTY = "#d9dee3"
_KEY = "A cross marks a bad well, a ring a control, and grey a well without a value."


def screen_blocks(screen: Screen) -> list[Block]:
    """Return the plate maps, the hits, the separation of the controls and the edge effects."""
    found = screen.comparison
    blocks = _plate_maps(screen)
    if found and len(found.candidates):
        blocks += [heading("Ranked hits"), *_hits(screen, found)]
    if found and len(found.separation):
        blocks += [heading("How well the controls separate"), *_separation(found)]
    if len(screen.edges):
        blocks += [heading("Edge effects"), *_edges(screen)]
    return blocks


def _scale(measure: Measure, values: np.ndarray) -> dict[str, Any]:
    """Return a feature's title and colour scale, which a few extreme wells do not stretch."""
    factor, unit = display_unit(measure.name, measure.stored_unit)
    known = factor * values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]).tolist() if len(known) else (0, 0)
    title = measure_title(in_words(plain_name(measure.name)), pretty_unit(unit))
    limits = {"zmin": low, "zmax": high if high > low else low + 1}
    return {"title": title, "factor": factor, "colorscale": _SEQUENTIAL} | limits


def _plate_chart(screen: Screen, wells: pd.DataFrame, scale: dict[str, Any]) -> Chart:
    """Return the first feature on one plate. ``plate_maps.js`` puts other plates in its place."""
    rows, columns = screen.wells.shape
    z = np.full((rows, columns), np.nan)
    z[wells["row"], wells["column"]] = screen.wells.values[wells.index, 0] * scale["factor"]
    heat_map = {"type": "heatmap", "z": z, "xgap": 1, "ygap": 1, "hoverinfo": "skip"}
    heat_map |= {name: scale[name] for name in ("zmin", "zmax", "colorscale")}

    def marks(own: pd.DataFrame, symbol: str, colour: str) -> dict[str, Any]:
        marker = {"symbol": symbol, "color": colour, "size": min(90 / rows, 12)}
        marker["line"] = {"width": 2 if symbol.endswith("-open") else 0}
        points = {"x": own["column"].tolist(), "y": own["row"].tolist(), "marker": marker}
        return points | {"type": "scatter", "mode": "markers", "hoverinfo": "skip"}

    def side(title: str, names: list[str], **more: Any) -> dict[str, Any]:
        step = max(len(names) // 12, 1)
        ticks = {"tickvals": list(range(0, len(names), step)), "ticktext": names[::step]}
        return axis(title, showgrid=False, zeroline=False, constrain="domain", **ticks, **more)

    letters = [well_name(row, 0)[:-1] for row in range(rows)]
    numbers = [str(column + 1) for column in range(columns)]
    traces = [
        heat_map | {"colorbar": colour_bar(scale["title"])},
        marks(wells[wells["is_bad"]], "x", PALETTE[5]),
        marks(wells[screen.is_control[wells.index]], "circle-open", PALETTE[1]),
    ]
    layout = {
        "height": 340,
        "plot_bgcolor": _EMPTY,
        "xaxis": side("Column", numbers, range=[-0.5, columns - 0.5]),
        "yaxis": side("Row", letters, range=[rows - 0.5, -0.5], scaleanchor="x"),
    }
    return {"traces": traces, "layout": layout}


def _plate_maps(screen: Screen) -> list[Block]:
    wells, found = screen.wells, screen.comparison
    labels = wells.labels
    scales = [
        _scale(measure, values)
        for measure, values in zip(wells.measures, wells.values.T, strict=True)
    ]
    first = labels[wells.plates == 0]
    chart = _plate_chart(screen, first, scales[0])
    content = {
        "chart": chart,
        "key": _KEY,
        "shape": wells.shape,
        "features": [measure.name for measure in wells.measures],
        "scales": scales,
        "zScale": {"zmin": -_Z_RANGE, "zmax": _Z_RANGE, "colorscale": DIVERGING, "factor": 1},
        "values": packed(wells.values.T),
        "scores": found and packed(found.scores.z.T),
        "position": (labels["row"] * wells.shape[1] + labels["column"]).tolist(),
        "bad": np.flatnonzero(~wells.is_good).tolist(),
        "controls": np.flatnonzero(screen.is_control).tolist(),
    }
    for name in ("plate", "phase", "well", "contents"):
        indices, texts = pd.factorize(labels[name])
        content[name] = {"texts": texts.tolist(), "indices": indices.tolist()}
    caption = f"All plates share one colour scale. Click a plate to enlarge it. {_KEY}"
    name = ", ".join(filter(None, first[["plate", "phase"]].iloc[0]))
    still = sections.figure(f"Plate {name}", chart["traces"], chart["layout"])
    return [
        lead(still, _KEY),
        sections.widget("plate_maps", "Plate maps", content, caption=caption),
    ]


def _hits(screen: Screen, found: Comparison) -> list[Block]:
    groups = found.candidates.assign(rank=np.arange(len(found.candidates)) + 1)
    traces = []
    for differs, name, colour in [(False, "others", CONTROL_COLOUR), (True, "differ", PALETTE[5])]:
        own = groups[groups["differs"] == differs]
        traces.append(
            {"type": "scatter", "mode": "markers", "name": name, "marker": {"color": colour}}
            | {"x": own["rank"].tolist(), "y": own["z"].round(2).to_numpy()}
            | {"hovertext": [*map(literal, own["name"] + ": " + own["feature"])]}
        )
    axes = {"xaxis": axis("Rank"), "yaxis": axis("Mean z-score of the strongest feature")}
    figure = sections.figure("Groups by rank", traces, axes | LEGEND_ABOVE)
    rows = [
        [
            *(hit[name] for name in ("rank", "name", "feature", "z")),
            screen.measure(hit["feature"]).amount(hit["difference"]),
            *(hit[name] for name in ("wells", "group_q")),
            "yes" if hit["differs"] else "no",
        ]
        for hit in groups.head(_MAX_LISTED).to_dict("records")
    ]
    titles = ["rank", "group", "strongest feature", "z", "difference", "wells", "q", "differs"]
    meaning = (
        f"A z-score is the distance from the {found.control} wells of the same plate, in their "
        "standard deviations."
    )
    advice = f"{meaning} Every group is in tables/screen_hits.csv."
    return [lead(figure, meaning), sections.table(titles, rows), paragraph(advice, quiet=True)]


def _separation(found: Comparison) -> list[Block]:
    plates = found.best_separation
    names = [*map(literal, plates["plate"])]
    dots = {"type": "scatter", "mode": "markers", "x": names, "y": plates["z_prime"].to_numpy()}
    colours = np.where(plates["z_prime"] < 0, PALETTE[5], PALETTE[0]).tolist()
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": GOOD_Z_PRIME}
    line |= {"y1": GOOD_Z_PRIME, "line": {"color": CONTROL_COLOUR, "width": 1, "dash": "dot"}}
    layout = {
        "xaxis": axis("Plate", type="category", showticklabels=len(names) <= _MAX_NAMED_PLATES),
        "yaxis": axis("Z′", range=[min(plates["z_prime"].min(), 0) - 0.1, 1.05]),
        "shapes": [line],
    }
    role = "The positive control" if found.positive else "The strongest group"
    caption = f"{role} against {found.control}, in {plates['feature'].iloc[0]}."
    titles = {"group": "group", "feature": "feature", "z_prime": "Z′", "ssmd": "SSMD"}
    advice = (
        f"With a Z′ of {GOOD_Z_PRIME} or more, one well tells the two groups apart. Below 0 they "
        "overlap, and hits need replicates. An SSMD beyond ±3 is a very strong effect. The table "
        "has medians over the plates, and tables/screen_controls.csv has each plate."
    )
    traces = [dots | {"marker": {"color": colours}}]
    return [
        sections.figure("Z′ of each plate", traces, layout, caption=caption),
        sections.frame_table(found.typical_separation.head(8), titles, width="half"),
        paragraph(advice, quiet=True),
    ]


def _edges(screen: Screen) -> list[Block]:
    rows = []
    for edge in screen.edges.sort_values("p").head(8).to_dict("records"):
        measure = screen.measure(edge["feature"])
        interval = measure.interval(edge["difference_low"], edge["difference_high"])
        rows.append(
            [
                ", ".join(filter(None, [edge["feature"], edge["phase"]])),
                measure.amount(edge["inner_mean"]),
                measure.amount(edge["difference"]) + interval,
                *(edge[name] for name in ("edge_wells", "inner_wells", "q")),
            ]
        )
    titles = ["feature", "inside", "difference at the edge", "edge wells", "inner wells", "q"]
    advice = (
        "The outer rows and columns are compared with inner wells of the same plate and contents. "
        "For gradients, look at the median of all plates above. Every feature is in "
        "tables/screen_edges.csv."
    )
    return [sections.table(titles, rows), paragraph(advice, quiet=True)]
