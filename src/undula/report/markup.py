"""Helpers that build HTML, in which users' text is always escaped."""

import json
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from undula.model.figures import Chart
from undula.report.charts import columns_for, has_named_cells
from undula.report.sections import packed_array

ASSETS = files("undula.report") / "assets"

# From Okabe and Ito's palette, which stays distinct with any common colour blindness.
COLOURS = {
    "midline": "#56B4E9",
    "flagged": "#E69F00",
    "no_midline": "#D55E00",
    "head": "#F0E442",
    "well": "#CC79A7",
    "lawn": "#009E73",
    "region": "#0072B2",
}

_MAX_LISTED = 100
"""Longer arrays are packed."""

_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
<link rel="icon" href="data:,">
"""


def tag(name: str, /, *children: Any, **attributes: object) -> Markup:
    """Return an element. Its classes follow its name, and `_` in an attribute stands for `-`.

    A child is text, markup or an iterable of children. None, False and empty ones are left out.

    Examples
    --------
    >>> print(tag("p.quiet", "a < b", None, [tag("b", "!")], data_at=2))
    <p class="quiet" data-at="2">a &lt; b<b>!</b></p>
    """
    name, _, classes = name.partition(".")
    start = f'{name} class="{classes.replace(".", " ")}"' if classes else name
    for key, value in attributes.items():
        start += f' {key.replace("_", "-")}="{escape(value)}"'
    return Markup(f"<{start}>{_joined(children)}</{name}>")


def _joined(children: Iterable[Any]) -> str:
    present = filter(None, children)
    return "".join(escape(child) if isinstance(child, str) else _joined(child) for child in present)


def quiet(*children: Any) -> Markup:
    """Return a paragraph of small print, such as advice on how to read a figure."""
    return tag("p.quiet", children)


def table(columns: Sequence[str], rows: Iterable[Iterable[Any]], *, classes: str = "") -> Markup:
    """Return a table. A column is its class and its title, as ``n:Kept`` or ``:Step``."""
    kinds, titles = zip(*(column.split(":", 1) for column in columns), strict=True)

    def row_of(cell: str, values: Iterable[Any]) -> Markup:
        cells = zip(kinds, values, strict=True)
        return tag("tr", [tag(f"{cell}.{kind}", value) for kind, value in cells])

    head = any(titles) and tag("thead", row_of("th", titles))
    return tag(f"table.{classes}", head, tag("tbody", [row_of("td", row) for row in rows]))


def with_code(text: str) -> list[str]:
    """Return the parts of a message, with those in backticks as code elements."""
    parts = re.split(r"`([^`]+)`", text)
    return [tag("code", part) if index % 2 else part for index, part in enumerate(parts)]


def breakable(name: str) -> Markup:
    """Return a feature's name, which may wrap at its underscores."""
    return escape(name).replace("_", Markup("_<wbr>"))


def data(values: Any, **attributes: object) -> Markup:
    """Return a script element that holds `values` as JSON."""
    text = json.dumps(values, separators=(",", ":"), allow_nan=False, default=_plain_array)
    text = text.replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", **attributes)


def _plain_array(array: np.ndarray) -> Any:
    if array.dtype.kind == "U":
        return array.tolist()
    if array.size > _MAX_LISTED:
        return packed_array(array)
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def chart_data(chart: Chart) -> Markup:
    """Return a chart as the page's script, and `undula plot`, read it."""
    return data(chart | {"columns": columns_for(chart)}, **{"class": "chart"})


def chart_element(chart: Chart) -> list[Markup]:
    """Return the element in which a chart is drawn, followed by its data."""
    name = "div.cells" if has_named_cells(chart) else "div"
    height = f"height:{chart['layout']['height']}px"
    return [
        tag(name, data_widget="chart", data_title=chart["title"], style=height),
        chart_data(chart),
    ]


def script(*assets: str) -> Markup:
    """Return these files of ``assets`` as one script."""
    sources = ((ASSETS / name).read_text("utf-8") for name in assets)
    return tag("script", Markup("\n".join(['"use strict";', *sources])))


def encoded(*children: Any) -> bytes:
    """Return UTF-8. Lone surrogates, from a file name in another encoding, become ``?``."""
    return _joined(children).encode("utf-8", "replace")


def document(title: str, *body: bytes) -> bytes:
    """Return a whole page."""
    colours = "".join(f"--{name}: {colour}; " for name, colour in COLOURS.items())
    style = Markup(f":root {{ {colours}}}\n{(ASSETS / 'report.css').read_text('utf-8')}")
    start = encoded(
        Markup(_HEAD),
        tag("title", title),
        tag("style", style),
        Markup("</head>\n<body>"),
        tag("header", tag("h1", title)),
    )
    return b"".join([start, *body, b"</body>\n</html>\n"])
