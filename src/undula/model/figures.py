"""The style of plotly charts, which the report and notebooks share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#1D2730", "#999933")
"""Colours that colour-blind readers can tell apart."""
CONTROL_COLOUR = "#6B7681"
DIVERGING = [[0, "#08457e"], [0.25, "#56A4D9"], [0.5, "#fafafa"], [0.75, "#EDA04A"], [1, "#9c3d00"]]

_LENGTH_UNIT = re.compile(r"(?<![A-Za-z])(um|µm|px)(?![A-Za-z])")


def group_colours(groups: Iterable[str], control: str | None) -> dict[str, str]:
    """Return grey for the control, and the palette's colours for the others, by their names."""
    names = list(groups)
    colours = dict(zip(sorted({*names} - {control or ""}), cycle(PALETTE)))
    return {name: colours.get(name, CONTROL_COLOUR) for name in names}


def literal(text: str) -> str:
    """Return a user's text for plotly, which reads tags, entities and templates in strings."""
    return text.translate({ord(character): f"&#{ord(character)};" for character in "&<>%"})


def pretty_unit(unit: str, length_unit: str = "") -> str:
    """Return `unit` as it is printed, with lengths in `length_unit`: ``um^2/s`` is ``µm²/s``."""
    unit = _LENGTH_UNIT.sub(lambda own: "px" if (length_unit or own[0]) == "px" else "µm", unit)
    unit = re.sub(r"\bL\b", "body length", unit)
    return unit.replace("^2", "²").replace("^3", "³").replace("*", "·")


def axis(title: str, **more: Any) -> dict[str, Any]:
    """Return a plotly axis in the report's style."""
    return {
        "title": {"text": literal(title), "standoff": 6, "font": {"size": 12}},
        "automargin": True,
        "gridcolor": "#edf0f3",
        "zerolinecolor": "#c6ced6",
        "exponentformat": "power",
    } | more


def colour_bar(title: str) -> dict[str, Any]:
    """Return a plotly colour bar in the report's style."""
    return {"title": {"text": literal(title), "side": "right"}, "thickness": 10, "outlinewidth": 0}


def measure_axis(name: str, unit: str, **more: Any) -> dict[str, Any]:
    """Return the axis of a measurement. The unit ``1`` is that of a pure number."""
    return axis(f"{name} ({'no unit' if unit == '1' else unit or 'unit not given'})", **more)


def as_figure(title: str, traces: Sequence[dict[str, Any]], layout: dict[str, Any]) -> Figure:
    """Return a chart for a notebook. Users' text in `traces` and `layout` has passed `literal`."""
    from plotly.graph_objects import Figure

    style = {"template": "none", "colorway": PALETTE, "showlegend": False, "hovermode": "closest"}
    heading = {"text": literal(title), "x": 0, "xref": "paper", "font": {"size": 15}}
    room = {"title": heading, "margin": {"l": 60, "r": 20, "t": 60, "b": 50}}
    return Figure([*traces], style | layout | room | {"height": layout.get("height", 360) + 60})
