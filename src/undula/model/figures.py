"""The style of charts, which the report, notebooks and saved files share.

A chart is defined once, as plain plotly traces and a layout. Users' text in it has passed
`literal`.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.model.amounts import in_order
from undula.model.label_names import usual_control

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Chart = dict[str, Any]
"""``traces`` and a ``layout``. One that can be saved also has a ``title`` and a ``note``."""

INK = "#1D2730"
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", INK, "#999933")
"""Colours that colour-blind readers can tell apart."""
CONTROL_COLOUR = "#6B7681"
DIVERGING = [[0, "#08457e"], [0.25, "#56A4D9"], [0.5, "#fafafa"], [0.75, "#EDA04A"], [1, "#9c3d00"]]
LEGEND_ABOVE: dict[str, Any] = {
    "showlegend": True,
    "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
}

_GROUP_COLOURS = (*PALETTE, "#882255", "#332288", "#44AA99", "#8C510A")
_LENGTH_UNIT = re.compile(r"(?<![A-Za-z])(um|µm|px)(?![A-Za-z])")
_TITLE_COLUMNS = 42
_MAX_DOSE_TICKS = 8


def group_colours(groups: Iterable[str], *, shown: Iterable[str] | None = None) -> dict[str, str]:
    """Return the colour of each group.

    It depends on the labels alone, and not on which is the control, so that a group has the same
    colour in every analysis. A usual name for a control, such as N2 or vehicle, is grey.

    Parameters
    ----------
    groups
        All labels of the column, whether or not they are drawn.
    shown
        The groups of a figure that tells them apart by colour alone. Among more than twelve groups
        colours repeat, and one of these whose colour is taken then gets a free one.

    Examples
    --------
    >>> group_colours(["unc-9", "N2", "dpy-5"])
    {'N2': '#6B7681', 'dpy-5': '#0072B2', 'unc-9': '#E69F00'}
    """
    names = in_order(sorted({*groups} - {""}))
    control = usual_control(names)
    colours = {control: CONTROL_COLOUR} if control else {}
    colours |= dict(zip([name for name in names if name not in colours], cycle(_GROUP_COLOURS)))
    if shown is None:
        return colours
    return made_distinct({name: colours.get(name, CONTROL_COLOUR) for name in shown})


def made_distinct(colours: Mapping[str, str]) -> dict[str, str]:
    """Replace each colour that an earlier entry has by a free one, while there are any."""
    free = [colour for colour in _GROUP_COLOURS if colour not in colours.values()]
    distinct: dict[str, str] = {}
    for name, colour in colours.items():
        distinct[name] = free.pop() if free and colour in distinct.values() else colour
    return distinct


def literal(text: str) -> str:
    """Return a user's text for plotly, which reads tags, entities and templates in strings."""
    return text.translate({ord(character): f"&#{ord(character)};" for character in "&<>%"})


def shortened(name: str, most: int = 30) -> str:
    """Return a name of at most `most` characters, leaving out its middle."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def pretty_unit(unit: str, length_unit: str = "") -> str:
    """Return `unit` as it is printed, with lengths in `length_unit`: ``um^2/s`` is ``µm²/s``."""
    unit = _LENGTH_UNIT.sub(lambda own: "px" if (length_unit or own[0]) == "px" else "µm", unit)
    unit = re.sub(r"(?<!body )\blength\b(?! unit)", "length unit", unit)  # if a table does not say
    unit = re.sub(r"(?<!g/)(?<!mol/)\bL\b", "body length", unit)  # in mg/L it is a litre
    return unit.replace("^2", "²").replace("^3", "³").replace("*", "·")


def title_lines(title: str, columns: int = _TITLE_COLUMNS) -> list[str]:
    """Wrap an axis title between words, but not within the unit at its end."""
    joined = re.sub(r"\([^()]*\)$", lambda unit: unit[0].replace(" ", "\xa0"), title)
    lines = textwrap.wrap(joined, columns, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\xa0", " ") for line in lines]


def axis(title: str, wrap: int = _TITLE_COLUMNS, /, **more: Any) -> dict[str, Any]:
    """Return a plotly axis in the report's style. Its title is wrapped at `wrap` characters."""
    return {
        "title": {
            "text": "<br>".join(map(literal, title_lines(title, wrap))),
            "standoff": 6,
            "font": {"size": 12},
        },
        "automargin": True,
        "gridcolor": "#edf0f3",
        "zerolinecolor": "#c6ced6",
        "exponentformat": "power",
        "minexponent": 6,
    } | more


def colour_bar(title: str) -> dict[str, Any]:
    """Return a plotly colour bar in the report's style."""
    return {"title": {"text": literal(title), "side": "right"}, "thickness": 10, "outlinewidth": 0}


def in_words(name: str) -> str:
    """Return a measurement's name for the start of an axis title.

    Examples
    --------
    >>> in_words("tail_speed"), in_words("pH")
    ('Tail speed', 'pH')
    """
    words = name.replace("_", " ")
    return words[0].upper() + words[1:] if words.partition(" ")[0].islower() else words


def feature_title(name: str, words: str) -> str:
    """Return the title of a feature's figure: its `words`, or a user's own column as it is.

    Examples
    --------
    >>> feature_title("length_50th", "length"), feature_title("my_score", "my_score")
    ('Length', 'my_score')
    """
    return name if words == name else in_words(words)


def feature_caption(name: str, words: str, meaning: str) -> str:
    """Return a feature's column and its meaning, as far as `feature_title` does not give them."""
    title = feature_title(name, words)
    texts = [text for text in (name, meaning.rstrip(".")) if text not in ("", title)]
    return f"{': '.join(texts)}." if texts else ""


def measure_title(words: str, unit: str) -> str:
    """Return a measurement with its unit. The unit ``1`` is that of a pure number."""
    header = re.fullmatch(r"(.+?) ?[(\[](.+)[)\]]", words)
    if header and pretty_unit(header[2]) == unit:  # the unit was read from the column's name
        words = header[1]
    return f"{words} ({'no unit' if unit == '1' else unit or 'unit not given'})"


def measure_axis(words: str, unit: str, **more: Any) -> dict[str, Any]:
    """Return the axis of a measurement."""
    return axis(measure_title(words, unit), **more)


def dose_axis(title: str, levels: np.ndarray) -> tuple[dict[str, Any], float]:
    """Return a logarithmic axis for rising doses, and the position on it that stands for 0."""
    doses = levels[levels > 0]
    span = doses[-1] / doses[0]
    zero = doses[0] / span**0.2
    # Ticks are at the tested doses, except where their labels would collide.
    ticks = [doses[0]]
    for dose in doses[1:]:
        if dose >= ticks[-1] * span ** (1 / _MAX_DOSE_TICKS):
            ticks.append(dose)
    texts = [f"{dose:.3g}" if dose < 1000 else f"{dose:.0f}" for dose in ticks]
    if levels[0] == 0:
        ticks, texts = [zero, *ticks], ["0", *texts]
    return axis(title, type="log", tickvals=ticks, ticktext=texts, zeroline=False), zero


def band(
    start: float, end: float, colour: str = "#F0E44266", edge: str = "#D4BE00"
) -> dict[str, Any]:
    """Return a shape that shades a span of the x axis; by default, that of a stimulus.

    Its `edge` shows a span that is too short to shade, such as a tap.
    """
    corners = {"x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
    line = {"color": edge, "width": 1}
    # Between the grid and the traces, as a grid line would hide a tap at a round time.
    return corners | {"type": "rect", "fillcolor": colour, "line": line, "layer": "between"}


def kymograph(x: Any, body: Any, curvature: Any, *, is_timed: bool) -> Chart:
    """Return a heat map of (body, times) curvature, in radians per body length."""
    trace = {
        "type": "heatmap",
        "x": x,
        "y": body,
        "z": curvature,
        "zmin": -12,
        "zmax": 12,
        "colorscale": DIVERGING,
        "colorbar": colour_bar("Curvature (rad/body)"),
        "hoverongaps": False,
        "hovertemplate": "%{z:.1f} rad per body length<extra></extra>",
    }
    bare = {"showgrid": False, "zeroline": False}
    layout = {
        "plot_bgcolor": "#aab2ba",
        "xaxis": axis("Time (s)" if is_timed else "Frame", **bare),
        "yaxis": axis("Head to tail (%)", autorange="reversed", **bare),
    }
    return {"traces": [trace], "layout": layout}


def lines_on_plate(
    lines: Sequence[tuple[int, np.ndarray]], dots: np.ndarray, unit: str, *, y_down: bool = True
) -> Chart:
    """Return the (n, 2) line of each track, given with its number, and some (n, 2) dots."""
    traces: list[dict[str, Any]] = []
    # There is one trace for each colour, since hundreds of traces are slow.
    for index, colour in enumerate(PALETTE[: len(lines)]):
        own = [(id, np.vstack([xy, [np.nan] * 2])) for id, xy in lines[index :: len(PALETTE)]]
        x, y = np.concatenate([xy for _, xy in own]).T
        ids = np.concatenate([np.full(len(xy), id) for id, xy in own])
        hover = {"customdata": ids, "hovertemplate": "Track %{customdata}<extra></extra>"}
        style = {"mode": "lines", "line": {"color": colour, "width": 1.3}}
        traces.append({"x": x, "y": y} | style | hover)
    markers = {"mode": "markers", "marker": {"color": INK, "size": 4}, "hoverinfo": "skip"}
    traces.append({"x": dots[:, 0], "y": dots[:, 1]} | markers)
    plain = {"zeroline": False, "exponentformat": "none"}
    upright = {"scaleanchor": "x", "autorange": "reversed" if y_down else True}
    layout = {
        "height": 500,
        "xaxis": axis(f"x ({pretty_unit(unit)})", **plain),
        "yaxis": axis(f"y ({pretty_unit(unit)})", **plain, **upright),
    }
    return {"traces": traces, "layout": layout}


def as_figure(title: str, traces: Sequence[dict[str, Any]], layout: dict[str, Any]) -> Figure:
    """Return a chart for a notebook."""
    from plotly.graph_objects import Figure

    style = {"template": "none", "colorway": PALETTE, "showlegend": False, "hovermode": "closest"}
    heading = {"text": literal(title), "x": 0, "xref": "paper", "font": {"size": 15}}
    room = {"title": heading, "margin": {"l": 60, "r": 20, "t": 60, "b": 50}}
    return Figure([*traces], style | layout | room | {"height": layout.get("height", 360) + 60})
