"""The charts of figures that are stored in a compact form, or that the page makes interactive.

A file or a notebook gets a still chart of what such a figure opens with.
"""

import base64
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from undula.model.figures import (
    CONTROL_COLOUR,
    INK,
    LEGEND_ABOVE,
    PALETTE,
    Chart,
    axis,
    band,
    colour_bar,
    group_colours,
    in_words,
    literal,
    shortened,
)
from undula.report.sections import Block, packed_array

Content = dict[str, Any]

_MAX_NAMED_NODES = 60
_MAX_NUMBERED_GROUPS = 12
_LINK_SHADES = 5
_POSTURES = 5
_FAINT = "#c6ced6"


def charts_of_widget(block: Block) -> list[Chart]:
    """Return the still charts of a widget; none if its script is not known here."""
    if block["script"] not in _CHARTS:
        return []
    texts = {"title": block["title"], "note": block["caption"]}
    return [texts | chart for chart in _CHARTS[block["script"]](block)]


def interactive_content(block: Block) -> Content | None:
    """Return what a widget's script is given, or None if its chart alone shows all of it."""
    script, content = block["script"], block["content"]
    if script == "chart" or (script == "network" and "links" not in content):
        return None
    if script == "responses":
        return _explorer(content) if "shares" in content["groups"][0] else None
    if script == "embedding":
        colourings = [
            each | {"groups": _map_groups(content, each)} if "texts" in each else each
            for each in content["colourings"]
        ]
        return content | {"colourings": colourings}
    return content


def _bytes(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype)


def _responses(block: Block) -> Iterator[Chart]:
    content = block["content"]
    group, *cell = content["start"]
    curves = _response_curves(content, group, *cell)
    if "shares" not in content["groups"][0]:
        yield curves | {"title": block["title"], "note": f"{block['caption']} {curves['note']}"}
        return
    yield curves
    for index in _with_control(content, group):
        yield _response_histogram(content, index, *cell)


def _explorer(content: Content) -> Content:
    """Return the menus of ``responses.js``, and the charts of each group, pulse and series."""
    groups, offered = content["groups"], content["offered"]
    kinds, measures = range(len(content["kinds"])), range(len(content["measures"]))

    def every(chart: Callable[..., Chart], count: int) -> list[Any]:
        return [[[chart(content, g, k, m) for m in measures] for k in kinds] for g in range(count)]

    menus = {"Group": groups[:offered], "Pulse": content["kinds"], "Series": content["measures"]}
    return {
        "menus": [[title, [item["name"] for item in items]] for title, items in menus.items()],
        "start": content["start"],
        "curves": every(_response_curves, offered),
        "histograms": every(_response_histogram, len(groups)),
        "pairs": [_with_control(content, group) for group in range(offered)],
    }


def _with_control(content: Content, group: int) -> list[int]:
    control = content["groups"][group]["control"]
    return [group] if control is None else [group, control]


def _response_layout(pulse: Content, measure: Content) -> dict[str, Any]:
    span = [pulse["edges_s"][0], pulse["edges_s"][-1]]
    return {
        "height": 290,
        "xaxis": axis("Time from the start of the pulse (s)", range=span, zeroline=False),
        "yaxis": axis(measure["axis"]),
    }


def _response_curves(content: Content, group: int, kind: int, series: int) -> Chart:
    pulse, measure = content["kinds"][kind], content["measures"][series]
    x = np.convolve(pulse["edges_s"], [0.5, 0.5], "valid").round(3)
    line = {"x": x, "mode": "lines", "connectgaps": True, "showlegend": False}
    traces, taken = [], ""
    for index, default in zip(
        _with_control(content, group), (PALETTE[0], CONTROL_COLOUR), strict=False
    ):
        own = content["groups"][index]
        colour = own.get("colour", default)  # the first release stored no colours
        colour = taken = INK if colour == taken else colour
        mean, error = (np.array(own[key][kind][series], float) for key in ("curve", "error"))
        for replicate in own["replicates"]:
            thin = {"line": {"color": colour + "66", "width": 0.8}, "hoverinfo": "text"}
            values = {"y": replicate["curve"][kind][series], "text": literal(replicate["name"])}
            traces.append(line | thin | values)
        edge = line | {"line": {"width": 0}, "hoverinfo": "skip"}
        name = literal(f"{shortened(own['name'])} (n = {own['units'][kind][series]})")
        thick = {"name": name, "showlegend": True, "line": {"color": colour, "width": 2.5}}
        traces += [
            edge | {"y": (mean - error).round(9)},
            edge | {"y": (mean + error).round(9), "fill": "tonexty", "fillcolor": colour + "33"},
            line | thick | {"y": mean},
        ]
    layout = _response_layout(pulse, measure) | LEGEND_ABOVE
    layout["legend"] = layout["legend"] | {"traceorder": "normal"}
    words = in_words(measure["name"])
    return {
        "title": f"{words} of {content['groups'][group]['name']}, {pulse['name']}",
        "note": "Thick lines are means of the independent replicates, bands one standard error, "
        "and any thin lines single replicates. The stimulus is shaded.",
        "traces": traces,
        "layout": layout | {"shapes": [band(0, pulse["duration_s"])]},
    }


def _response_histogram(content: Content, group: int, kind: int, series: int) -> Chart:
    pulse, measure, groups = content["kinds"][kind], content["measures"][series], content["groups"]
    stored = _bytes(groups[group]["shares"][kind][series], "u1")
    levels = stored.reshape(len(pulse["edges_s"]) - 1, -1).T
    trace = {
        "type": "heatmap",
        "x": pulse["edges_s"],
        "y": np.linspace(measure["range"][0], measure["range"][1], len(levels) + 1),
        "z": packed_array(levels, "u1", step=0.5),
        "zmin": 0,
        "zmax": _largest_percentage(groups, kind, series),
        "colorscale": [[0, "#ffffff"], [0.25, "#8fc3e0"], [1, "#003654"]],
        "colorbar": colour_bar("Frames (%)"),
        "hovertemplate": "%{z}% of frames<extra></extra>",
    }
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": PALETTE[1]}}
    shapes = [line | {"x0": time_s, "x1": time_s} for time_s in (0, pulse["duration_s"])]
    return {
        "title": f"Histograms of {measure['name']} of {groups[group]['name']}, {pulse['name']}",
        "note": "Each column is a histogram of all frames at that time. Lines mark the stimulus.",
        "traces": [trace],
        "layout": _response_layout(pulse, measure) | {"shapes": shapes},
    }


def _largest_percentage(groups: list[Content], kind: int, series: int) -> float:
    """Return the top of the colour scale, which all groups share."""
    return max(2, *(max(base64.b64decode(each["shares"][kind][series])) for each in groups)) / 2


def _network(block: Block) -> Iterator[Chart]:
    content = block["content"]
    yield _links(content) if "links" in content else _distances(content)


def _distances(content: Content) -> Chart:
    names, missing = [*map(literal, content["names"])], 2**16 - 1
    levels = np.full((len(names), len(names)), missing, np.uint16)
    rows, columns = np.triu_indices(len(names), 1)
    stored = _bytes(content["distances"], "<u2").clip(max=missing - 1)
    levels[rows, columns] = levels[columns, rows] = stored
    trace = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": packed_array(levels, "u2", step=content["largest"] / missing, missing=missing),
        "zmin": 0,
        "zmax": content["largest"],
        "colorscale": "Cividis",
        "colorbar": colour_bar(content["unit"]),
        "hoverongaps": False,
        "hovertemplate": "%{y}<br>%{x}<br>distance %{z:.3~r}<extra></extra>",
        "texttemplate": "%{z:.3~r}" if len(names) <= _MAX_NUMBERED_GROUPS else "",
    }
    groups = {"type": "category", "showgrid": False, "constrain": "domain"}
    layout = {
        "height": content["height"],
        "xaxis": axis("", **groups),
        "yaxis": axis("", autorange="reversed", **groups),
    }
    note = "Darker is more alike. Groups are in the order of their clusters."
    return {"traces": [trace], "layout": layout, "note": note}


def _links(content: Content) -> Chart:
    names, points = content["names"], np.column_stack([content["x"], content["y"]])
    starts, ends, counts = _bytes(content["links"], "<u2").reshape(-1, 3).T
    shades = np.ceil(_LINK_SHADES * (counts / content["bootstraps"]))
    is_few = len(names) <= _MAX_NAMED_NODES
    traces: list[dict[str, Any]] = []
    for shade in np.unique(shades).tolist():
        start, end = points[starts[shades == shade]], points[ends[shades == shade]]
        x, y = np.stack([start, end, start * np.nan], axis=1).reshape(-1, 2).T
        style = {"color": CONTROL_COLOUR, "width": 0.4 + 0.4 * shade if is_few else 0.5}
        opacity = shade / _LINK_SHADES * (0.9 if is_few else 0.35)
        line = {"mode": "lines", "line": style, "opacity": opacity, "hoverinfo": "skip"}
        traces.append(line | {"x": x, "y": y})
    nodes = {"x": points[:, 0], "y": points[:, 1], "mode": "markers", "hoverinfo": "text"}
    size = 11 if is_few else 6
    marker = {"color": content["colours"], "size": size}
    traces.append(nodes | {"hovertext": [*map(literal, names)], "marker": marker})
    if content["control"] is not None:
        x, y = points[[content["control"]]].T
        ring = {"symbol": "circle-open", "color": INK, "size": size + 3, "line": {"width": 2}}
        traces.append({"x": x, "y": y, "mode": "markers", "marker": ring, "hoverinfo": "skip"})
    named = np.array(content["priority"])[:_MAX_NAMED_NODES]
    traces.append(
        {"x": points[named, 0], "y": points[named, 1], "mode": "text", "hoverinfo": "skip"}
        | {"text": [literal(shortened(names[index])) for index in named]}
        | {"textposition": "top center"}
    )
    as_on_page = {"visible": False, "scaleanchor": "x", "autorange": "reversed"}
    axes = {"xaxis": {"visible": False}, "yaxis": as_on_page}
    note = (
        "A line joins groups that cluster together when their replicates are resampled; the darker "
        "it is, the more often. Colour shows the cluster, pale grey a group that is in none, and a "
        "black ring any control. Positions only approximate the distances."
    )
    layout = axes | {"height": 340 if len(names) <= _MAX_NUMBERED_GROUPS else 600}
    return {"traces": traces, "layout": layout, "note": note}


def _motif(block: Block) -> Iterator[Chart]:
    """Yield each worm's postures at a few times, above the traces of its amplitudes."""
    content = block["content"]
    worms, eigenworms = content["worms"], np.array(content["eigenworms"])
    amplitudes = np.array([worm["amplitudes"] for worm in worms])
    limit = max(1, int(np.ceil(np.abs(amplitudes).max())))
    time_s = np.arange(amplitudes.shape[1]) * content["step_s"]
    lanes, samples = np.arange(len(eigenworms)), np.linspace(0, len(time_s) - 1, _POSTURES)
    traces = []
    for row, (worm, own) in enumerate(zip(worms, amplitudes, strict=True)):
        steps = -np.exp(1j * own[samples.round().astype(int)] @ eigenworms) / eigenworms.shape[1]
        bodies = steps.cumsum(axis=1)
        bodies += (1.15 * np.arange(_POSTURES) - 0.4j * row - bodies.mean(axis=1))[:, None]
        x, y = _joined(bodies.real), _joined(bodies.imag)
        style = {"mode": "lines", "line": {"color": worm["colour"], "width": 3}}
        traces.append(style | {"x": x, "y": y, "xaxis": "x2", "yaxis": "y2", "showlegend": False})
        x, y = _joined(np.tile(time_s, (len(lanes), 1))), _joined((lanes - own / (2 * limit)).T)
        style = {"mode": "lines", "line": {"color": worm["colour"], "width": 1.1 if row else 2}}
        traces.append(style | {"x": x, "y": y, "name": literal(shortened(worm["name"]))})
    postures_px, lanes_px = 26 * len(worms) + 10, 170
    border = lanes_px / (lanes_px + postures_px)
    ticks = {"tickvals": lanes, "ticktext": [str(lane + 1) for lane in lanes], "zeroline": False}
    span = {"range": [len(lanes) - 0.5, -0.5], "domain": [0, border]}
    layout = {
        "height": 70 + lanes_px + postures_px,
        "xaxis": axis("Time (s)", range=[0, time_s[-1]], zeroline=False),
        "yaxis": axis(f"Eigenworm (±{limit} rad each)", **ticks, **span),
        "xaxis2": {"visible": False, "anchor": "y2"},
        "yaxis2": {"visible": False, "domain": [border, 1], "scaleanchor": "x2"},
    }
    note = (
        f"{block['caption']} Above, {_POSTURES} postures from its start to its end, head to the "
        "right. Black is the motif, and colours are mean best matches."
    )
    yield {"traces": traces, "layout": layout | LEGEND_ABOVE, "note": note}


def _joined(lines: np.ndarray) -> np.ndarray:
    """Return the rows as one line with gaps."""
    return np.pad(lines, [(0, 0), (0, 1)], constant_values=np.nan).ravel().round(3)


def _map_groups(content: Content, colouring: Content) -> list[Content]:
    """Return the largest groups of a map and then the rest, given each replicate's label."""
    labels = colouring["texts"]
    # A group without dots still takes its colour, as in the other sections.
    every = colouring.get("every") or labels
    counts = Counter(labels[owner] for owner in content["owner"])
    named = sorted(label for label, _ in counts.most_common(len(PALETTE)))
    groups = [
        (label or "no label", colour, np.isin(labels, [label]))
        for label, colour in group_colours(every, shown=named).items()
    ]
    if len(named) < len(counts):
        groups.append((f"{len(counts) - len(named)} others", _FAINT, ~np.isin(labels, named)))
    return [
        {"name": literal(name), "colour": colour, "owners": np.flatnonzero(rows).tolist()}
        for name, colour, rows in groups
    ]


def _embedding(block: Block) -> Iterator[Chart]:
    """Yield the first two axes of a map, coloured by its first label."""
    content = block["content"]
    x, y, _ = np.array(content["places"])
    by_label = [each for each in content["colourings"] if "texts" in each]
    by_label.append({"texts": ["all"] * len(content["owners"])})
    traces = []
    for group in _map_groups(content, by_label[0]):
        rows = np.isin(content["owner"], group["owners"])
        marker = {"color": group["colour"], "size": 4, "opacity": 0.8}
        points = {"x": x[rows], "y": y[rows], "name": group["name"]}
        traces.append(points | {"mode": "markers", "marker": marker})
    bare = {"showticklabels": False, "showgrid": False, "zeroline": False}
    layout = {
        "height": 380,
        "xaxis": axis("UMAP 1 (no unit)", **bare),
        "yaxis": axis("UMAP 2 (no unit)", **bare),
    }
    note = (
        f"{block['caption'].partition('. ')[0]}. These are two of the map's three axes. UMAP "
        "distorts the gaps between clusters, and dots are not replicates."
    )
    yield {"traces": traces, "layout": layout | (LEGEND_ABOVE if by_label else {}), "note": note}


_CHARTS = {"responses": _responses, "network": _network, "motif": _motif, "embedding": _embedding}
